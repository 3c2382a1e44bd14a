"""Opens a file, compressed or not, and refuses one that is cut short or damaged."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from locusfit.errors import InputError

_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is truncated or damaged ({cause}). Copy or write it again.")


@contextmanager
def decompressed(path: Path) -> Iterator[BinaryIO]:
    from xopen import xopen

    try:
        with path.open("rb") as raw:
            _check_bgzip_end(raw, path)
            with xopen(raw, "rb", threads=0) as file:
                yield file
    except Exception as error:
        # Each compression library has its own errors. Those of the system have a number.
        if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
            raise
        raise damaged(path, error) from error


def _check_bgzip_end(raw: io.BufferedReader, path: Path) -> None:
    """A bgzip file cut between two blocks is valid gzip: only its end marker gives it away."""
    head = raw.peek(16)
    if raw.seekable() and head[:4] == _BGZF_END[:4] and head[12:14] == b"BC":
        raw.seek(max(0, raw.seek(0, io.SEEK_END) - len(_BGZF_END)))
        if raw.read() != _BGZF_END:
            raise damaged(path, "bgzip's end marker is missing")
        raw.seek(0)
