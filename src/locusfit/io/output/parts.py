"""Writes a table that comes in parts, in the format that the file's name asks for."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from locusfit.errors import InputError
from locusfit.io.output.atomic import (
    refuse_overwriting,
    replacing,
    write_parquet,
    write_text,
    writing_to,
)
from locusfit.io.output.leases import temporary_folder
from locusfit.parameters import FilePath


def write_parts(parts: Iterable[pl.DataFrame], path: FilePath, inputs: Iterable[Path] = ()) -> None:
    """Parquet, CSV or else tab-separated text; whole or not at all, and never over an input."""
    target = Path(path)
    refuse_overwriting(inputs, target)
    suffixes = [suffix.lower() for suffix in target.suffixes[-2:]]
    if suffixes[-1:] == [".xlsx"]:
        raise InputError(f"{target}: name a .tsv, .csv or .parquet file.")
    if suffixes[-1:] == [".parquet"]:
        with replacing(target) as scratch:
            _write_parquet(parts, scratch)
    else:
        write_text(parts, target, "," if ".csv" in suffixes and suffixes[-1] != ".tsv" else "\t")


def _write_parquet(parts: Iterable[pl.DataFrame], path: Path) -> None:
    with temporary_folder() as folder:
        pieces = []
        for index, part in enumerate(parts):
            pieces.append(folder.path / f"{index}.parquet")
            with writing_to(folder.path.parent):
                write_parquet(part, pieces[-1])
        write_parquet(pl.scan_parquet(pieces, glob=False), path)
