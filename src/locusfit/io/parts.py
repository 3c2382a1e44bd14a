"""Writes a table that comes in parts, in the format that the file's name asks for."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl
from xopen import xopen

from locusfit.errors import InputError
from locusfit.io.atomic import replacing


def write_parts(
    parts: Iterable[pl.DataFrame], path: str | os.PathLike[str], inputs: Iterable[Path] = ()
) -> None:
    """Parquet, CSV or else tab-separated text; whole or not at all, and never over an input."""
    target = Path(path)
    if target.is_file() and any(each.exists() and target.samefile(each) for each in inputs):
        raise InputError(f"{target} is an input. Give -o another name.")
    suffixes = [suffix.lower() for suffix in target.suffixes[-2:]]
    if suffixes[-1:] == [".xlsx"]:
        raise InputError(f"{target}: name a .tsv, .csv or .parquet file.")
    with replacing(target) as scratch:
        if suffixes[-1:] == [".parquet"]:
            _write_parquet(parts, scratch)
            return
        separator = "," if ".csv" in suffixes and suffixes[-1] != ".tsv" else "\t"
        with xopen(scratch, "wb", threads=0) as file:
            for index, part in enumerate(parts):
                text = part.write_csv(
                    separator=separator, null_value="NA", include_header=not index
                )
                file.write(text.encode())


def _write_parquet(parts: Iterable[pl.DataFrame], path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, path.open("wb") as file:
        pieces = []
        for index, part in enumerate(parts):
            pieces.append(Path(folder, f"{index}.parquet"))
            part.write_parquet(pieces[-1])
        pl.scan_parquet(pieces, glob=False).sink_parquet(file)
