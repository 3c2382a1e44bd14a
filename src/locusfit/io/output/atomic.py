"""Writing single files so that a reader never meets half of one."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from locusfit.errors import InputError
from locusfit.parameters import FilePath

_CELLS_AT_ONCE = 1 << 22


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path with the same suffixes, which becomes `path` if no error is raised."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file to write.")
    if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
        yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def refuse_overwriting(inputs: Iterable[Path | None], *outputs: Path | None) -> None:
    """No output may be an input, by any link or spelling, or another output."""
    sources = [path for path in map(Path.expanduser, filter(None, inputs)) if path.is_file()]
    targets = [path.expanduser() for path in filter(None, outputs)]
    for index, target in enumerate(targets):
        if target.is_file() and any(map(target.samefile, sources)):
            raise InputError(f"{target} is an input, and would be overwritten. Name another file.")
        if target.resolve() in map(Path.resolve, targets[:index]):
            raise InputError(f"{target} is named for two outputs. Name another file for one.")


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
