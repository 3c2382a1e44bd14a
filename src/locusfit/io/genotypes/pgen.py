"""PLINK 2 file sets, through pgenlib: hard calls or dosages of each ALT allele."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Array
from locusfit.errors import InputError, import_extra
from locusfit.io.genotypes.plink import read_samples, read_variants
from locusfit.io.genotypes.reading import Reading, batch_rows, split_alleles
from locusfit.io.genotypes.source import MISSING_CALL, VariantBlock

_PGEN_MISSING = -9


def read_pgen(pgen: Path, pvar: Path, psam: Path) -> Reading:
    pgenlib = import_extra("pgenlib", "pgen", f"Reading {pgen}")
    samples, males = read_samples(psam)

    def batches() -> Iterator[VariantBlock]:
        variants, offsets = _allele_offsets(pvar)
        if not variants:
            return
        dosages, first = _may_hold_dosages(pgen), 0
        try:
            with pgenlib.PgenReader(
                os.fsencode(pgen), len(samples), variants, allele_idx_offsets=offsets
            ) as reader:
                for sites in read_variants(pvar):
                    numbered = sites.with_row_index("record", first)
                    first += sites.height
                    split = split_alleles(numbered, "effect_allele")
                    for rows in split.iter_slices(batch_rows(len(samples))):
                        yield VariantBlock(rows, _values(reader, rows, len(samples), dosages))
        except RuntimeError as error:
            cause = error.args[0]
            cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
            raise InputError(
                f"{pgen} is truncated or damaged, or does not belong with {pvar.name} and "
                f"{psam.name} ({' '.join(cause.split())})."
            ) from error

    return Reading("PLINK 2", samples, batches(), males=males)


def _allele_offsets(pvar: Path) -> tuple[int, Array | None]:
    """The number of records and, if any has several ALT alleles, pgenlib's index of them."""
    commas = [
        sites["effect_allele"].str.count_matches(",", literal=True).clip(0, 255).cast(pl.UInt8)
        for sites in read_variants(pvar)
    ]
    extra = pl.concat(commas).to_numpy() if commas else np.zeros(0, np.uint8)
    if not extra.any():
        return len(extra), None
    return len(extra), np.append(0, np.cumsum(extra.astype(np.int64) + 2)).astype(np.uintp)


def _may_hold_dosages(pgen: Path) -> bool:
    """Storage mode 2 is plain calls, as is mode 16 when a record's type takes only four bits."""
    with pgen.open("rb") as file:
        header = file.read(12).ljust(12, b"\xff")
    return not (header[2] == 2 or (header[2] == 16 and header[11] & 15 < 4))


def _values(reader: Any, rows: pl.DataFrame, samples: int, dosages: bool) -> Array:
    values = np.empty((rows.height, samples), np.float32 if dosages else np.int8)
    read = reader.read_dosages_list if dosages else reader.read_list
    records, alleles = rows["record"].to_numpy().astype(np.uint32), rows["allele"].to_numpy()
    for allele in np.unique(alleles):
        chosen = alleles == allele
        part = np.empty((chosen.sum(), samples), values.dtype)
        read(records[chosen], part, int(allele))
        values[chosen] = part
    values[values == _PGEN_MISSING] = np.nan if dosages else MISSING_CALL
    return values
