"""Writes a table that comes in parts, in the format that the file's name asks for."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from locusfit.errors import InputError
from locusfit.io.output.atomic import refuse_overwriting, replacing, write_text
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
    with tempfile.TemporaryDirectory() as folder, path.open("wb") as file:
        pieces = []
        for index, part in enumerate(parts):
            pieces.append(Path(folder, f"{index}.parquet"))
            part.write_parquet(pieces[-1])
        pl.scan_parquet(pieces, glob=False).sink_parquet(file)
