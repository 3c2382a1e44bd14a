"""Large text files, compressed or not, as blocks of whole lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from locusfit.errors import InputError

BLOCK_BYTES = 1 << 23
MAX_LINE_BYTES = 1 << 28
_BGZF_EOF = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is truncated or damaged ({cause}). Copy or write it again.")


def check_bgzip_is_whole(path: Path) -> None:
    """A bgzip file cut between two blocks is valid gzip: only its end marker gives it away."""
    with path.open("rb") as file:
        head = file.read(16)
        if head[:4] == _BGZF_EOF[:4] and head[12:14] == b"BC":
            file.seek(max(0, file.seek(0, io.SEEK_END) - len(_BGZF_EOF)))
            if file.read() != _BGZF_EOF:
                raise damaged(path, "bgzip's end-of-file marker is missing")


@contextmanager
def _decompressed(path: Path) -> Iterator[BinaryIO]:
    from xopen import xopen

    try:
        with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
            yield file
    except Exception as error:
        # Each compression library has its own errors. Those of the system have a number.
        if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
            raise
        raise damaged(path, error) from error


def first_bytes(path: Path, size: int) -> bytes:
    with _decompressed(path) as file:
        return file.read(size)


def line_blocks(path: Path) -> Iterator[bytes]:
    check_bgzip_is_whole(path)
    with _decompressed(path) as file:
        mark = b"\xef\xbb\xbf"
        while block := file.read(BLOCK_BYTES):
            rest = file.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                raise InputError(f"{path} has a line over the limit of {MAX_LINE_BYTES >> 20} MB.")
            yield (block + rest).removeprefix(mark)
            mark = b""


def split_header(blocks: Iterator[bytes]) -> tuple[bytes, int, Iterator[bytes]]:
    """The last of the leading `#` lines, the number of lines up to the body, and the body."""
    last, lines = b"", 0
    for block in blocks:
        file = io.BytesIO(block)
        for line in file:
            if line.strip() and not line.startswith(b"#"):
                return last, lines, _chain(block[file.tell() - len(line) :], blocks)
            if line.strip() and not last.upper().startswith(b"#CHROM"):
                last = line.strip()
            elif line.upper().startswith(b"#CHROM"):  # a second header is for the body to refuse
                return last, lines, _chain(block[file.tell() - len(line) :], blocks)
            lines += 1
    return last, lines, iter(())


def _chain(first: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    yield first
    del first
    yield from rest
