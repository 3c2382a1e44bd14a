"""Large text files, compressed or not, as blocks of whole lines."""

import io
from collections.abc import Iterator
from pathlib import Path

from locusfit.errors import InputError
from locusfit.io.table.compression import decompressed

BLOCK_BYTES = 1 << 23
MAX_LINE_BYTES = 1 << 28


def first_bytes(path: Path, size: int) -> bytes:
    with decompressed(path) as file:
        return file.read(size)


def line_blocks(path: Path) -> Iterator[bytes]:
    with decompressed(path) as file:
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
