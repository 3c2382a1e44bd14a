"""Writing single files so that a reader never meets half of one."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, cast

import polars as pl

from locusfit.errors import InputError, is_out_of_space
from locusfit.io.output.leases import Lease, sweep
from locusfit.io.output.ownership import result_holding
from locusfit.parameters import FilePath

_CELLS_AT_ONCE = 1 << 22
_DRAWINGS = (".html", ".pdf", ".png", ".svg")  # drawing one again takes nothing from a result


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Say where the disk was full, which the error of a failed write does not."""
    try:
        yield
    except OSError as error:
        if is_out_of_space(error) and Path(error.filename or path).is_relative_to(path):
            error.filename = str(path)
        raise


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffixes, which becomes `target` if no error is raised."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with Lease(target.parent, "part", f".{target.name[-40:]}", hidden=True) as scratch:
        with writing_to(target.parent):
            yield scratch.path
        scratch.path.replace(target)


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """As `atomically`, for a file that a user named. One that exists keeps its permissions."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file to write.")
    if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
        with writing_to(target):
            yield target
        return
    _refuse_protected(target)
    target = target.resolve()
    sweep(target.parent)
    with atomically(target) as scratch:
        yield scratch
        with suppress(OSError):
            shutil.copymode(target, scratch)


def _refuse_protected(target: Path) -> None:
    if not target.is_file():
        return
    if not target.stat().st_mode & 0o222:
        raise InputError(f"{target} is write-protected. Name another file, or remove it first.")
    if target.suffix not in _DRAWINGS and (folder := result_holding(target.resolve())):
        raise InputError(f"{target} is part of the result in {folder}. Name another file.")


def refuse_overwriting(inputs: Iterable[Path | None], *outputs: Path | None) -> None:
    """No output may be an input, by any link or spelling, another output, or part of a result."""
    sources = [path for path in map(Path.expanduser, filter(None, inputs)) if path.is_file()]
    targets = [path.expanduser() for path in filter(None, outputs)]
    for index, target in enumerate(targets):
        if target.is_file() and any(map(target.samefile, sources)):
            raise InputError(f"{target} is an input, and would be overwritten. Name another file.")
        if target.resolve() in map(Path.resolve, targets[:index]):
            raise InputError(f"{target} is named for two outputs. Name another file for one.")
        _refuse_protected(target)


def write_tsv(table: pl.DataFrame, path: FilePath) -> None:
    rows = max(1, _CELLS_AT_ONCE // max(table.width, 1))
    write_text((table.slice(first, rows) for first in range(0, table.height or 1, rows)), path)


def write_text(parts: Iterable[pl.DataFrame], path: FilePath, separator: str = "\t") -> None:
    """One table at full precision, with `NA` for missing, compressed as the suffix says."""
    from xopen import xopen

    with replacing(path) as scratch, xopen(scratch, "wb", threads=0) as file:
        # Given the file itself, polars would write to its descriptor and bypass the compression.
        for index, part in enumerate(parts):
            text = part.fill_nan(None).write_csv(
                separator=separator, null_value="NA", include_header=not index
            )
            file.write(text.encode())


def write_parquet(table: pl.DataFrame | pl.LazyFrame, path: Path, *, fast: bool = False) -> None:
    """Write a table to a staged or scratch path. `fast` gives up some compression."""
    with writing_to(path.parent), path.open("wb") as file:
        sink = _Sink(file)
        write = table.sink_parquet if isinstance(table, pl.LazyFrame) else table.write_parquet
        write(cast(IO[bytes], sink), compression="snappy" if fast else "zstd")
        if sink.error:
            raise sink.error


class _Sink:
    """Keeps a failed write from polars, which would turn it into an error of its own."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def write(self, content: bytes) -> int:
        try:
            if self.error is None:
                self._file.write(content)
        except OSError as error:
            self.error = error
        return len(content)

    def flush(self) -> None:
        """Closing the file does this."""
