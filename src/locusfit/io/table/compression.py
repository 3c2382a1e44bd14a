"""Opens a file, compressed or not, and refuses one that is cut short or damaged."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from locusfit.errors import InputError

MAX_EXPANSION, _ALWAYS_ALLOWED, _READ_AHEAD = 300, 1 << 24, 1 << 14
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7z", b"\x28\xb5\x2f\xfd")
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is truncated or damaged ({cause}). Copy or write it again.")


def refuse_expansion(path: Path, expanded: int, compressed: int) -> None:
    """A table is held in memory, so a small file must not be able to fill it."""
    if expanded > _ALWAYS_ALLOWED + MAX_EXPANSION * compressed:
        raise InputError(
            f"{path} expands past the limit of {MAX_EXPANSION} times its size, as real tables "
            "do not. If it is sound, decompress it first."
        )


class _Metered(io.BufferedReader):
    """Counts the bytes that a decompressor takes, and lets it take only a few ahead."""

    taken = 0

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(memoryview(buffer)[:_READ_AHEAD])
        self.taken += size
        return size

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(min(size or 0, _READ_AHEAD))
        self.taken += len(data)
        return data


class _Limited(io.RawIOBase):
    """Decompressed bytes, checked as they come against the compressed ones that gave them."""

    def __init__(self, file: Any, raw: _Metered, path: Path) -> None:
        self._file, self._raw, self._path, self._size = file, raw, path, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._file.readinto(buffer)
        self._size += size
        refuse_expansion(self._path, self._size, self._raw.taken)
        return size


@contextmanager
def decompressed(path: Path, *, limited: bool = False) -> Iterator[Any]:
    from xopen import xopen

    try:
        with path.open("rb") as raw:
            _check_bgzip_end(raw, path)
            is_limited = limited and raw.peek(4).startswith(_COMPRESSED)
            source = _Metered(raw) if is_limited else raw
            with xopen(source, "rb", threads=0) as file:
                yield _Limited(file, source, path) if isinstance(source, _Metered) else file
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
