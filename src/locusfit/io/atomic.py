"""Writing single files so that a reader never meets half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from locusfit.errors import InputError

_CELLS_AT_ONCE = 1 << 22


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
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


def write_tsv(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Tab-separated at full precision, `NA` for missing, compressed as the suffix says."""
    from xopen import xopen

    with replacing(path) as scratch, xopen(scratch, "wb", threads=0) as file:
        # Given the file itself, polars would write to its descriptor and bypass the compression.
        rows = max(1, _CELLS_AT_ONCE // max(table.width, 1))
        for first in range(0, max(table.height, 1), rows):
            part = table.slice(first, rows).fill_nan(None)
            text = part.write_csv(separator="\t", null_value="NA", include_header=not first)
            file.write(text.encode())
