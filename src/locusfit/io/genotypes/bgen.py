"""BGEN files, through the bgen package. The first allele is the reference; the rest are counted."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from locusfit.arrays import Array, Bools
from locusfit.errors import InputError, import_extra
from locusfit.io.genotypes.reading import POLYPLOID, Reading, batch_rows, checked_dosages
from locusfit.io.genotypes.source import VariantBlock
from locusfit.io.table.compression import damaged
from locusfit.io.table.text import iter_lines

_COLUMNS = ["variant_id", "chrom", "pos", "effect_allele", "other_allele"]
_LIBRARY_ERRORS = (ValueError, RuntimeError, IndexError, OverflowError, MemoryError)
_PRECISION = 1e-6  # scaling stored integers to float32 can leave a certain call just off whole
Variant = tuple[tuple[object, ...], Array, Bools]


def read_bgen(path: Path, sample_file: Path | None = None) -> Reading:
    bgen = import_extra("bgen", "bgen", f"Reading {path}")
    try:
        reader = bgen.BgenReader(str(path.resolve()), delay_parsing=True)
    except _LIBRARY_ERRORS as error:
        raise damaged(path, error) from error
    samples = _samples(reader, path, sample_file)
    skipped: Counter[str] = Counter()

    def batches() -> Iterator[VariantBlock]:
        variants = _variants(reader, path, skipped)
        while some := list(islice(variants, batch_rows(len(samples)))):
            sites, dosages, single = zip(*some, strict=True)
            values = np.array(dosages, np.float32)
            haploid = np.array(single) & ~np.isnan(values)
            values[haploid] *= 2
            whole = np.rint(values)
            values = np.where(abs(values - whole) < _PRECISION, whole, values)
            table = pl.DataFrame(sites, _COLUMNS, orient="row")
            batch = VariantBlock(table, values, haploid if haploid.any() else None)
            yield VariantBlock(batch.sites, checked_dosages(batch, samples, path), batch.haploid)

    return Reading("BGEN", samples, batches(), skipped)


def _samples(reader: Any, path: Path, sample_file: Path | None) -> list[str]:
    """IDs from the .sample file, which keeps family and individual apart, or else from within."""
    within = (
        [normalize("NFC", name) for name in reader.samples] if reader.header.has_sample_ids else []
    )
    if sample_file is None:
        if not within:
            raise InputError(f"{path} holds no sample IDs. Put {path.stem}.sample beside it.")
        return within
    lines = chain.from_iterable(iter_lines(sample_file))
    rows = [fields for line in lines if (fields := line.split())]
    if len(rows) != reader.header.nsamples + 2 or len({len(row) for row in rows}) != 1:
        raise InputError(
            f"{sample_file} should have two header lines, then a full line for each of the "
            f"{reader.header.nsamples:,} samples in {path.name}."
        )
    column = int([name.upper() for name in rows[0][1:2]] == ["ID_2"])
    listed = [row[column] for row in rows[2:]]
    return within if set(within) == set(listed) else listed


def _variants(reader: Any, path: Path, skipped: Counter[str]) -> Iterator[Variant]:
    records = 0
    try:
        with reader:
            expected = reader.header.nvariants
            for record in reader:
                records += 1
                ploidy, (reference, *alts) = record.ploidy, record.alleles
                if ploidy.max() > 2:
                    skipped[POLYPLOID] += 1
                    continue
                name = record.rsid if record.rsid not in ("", ".") else record.varid
                for allele, alt in enumerate(alts, 1):
                    site = (name, record.chrom, record.pos, alt, reference)
                    yield site, _dosage(record, allele, len(alts) + 1), ploidy == 1
    except _LIBRARY_ERRORS as error:
        raise damaged(path, error) from error
    if records != expected:
        raise damaged(path, f"{records:,} of its {expected:,} variants are there")


def _dosage(record: Any, allele: int, alleles: int) -> Array:
    ploidy = record.ploidy
    if alleles == 2 and not record.is_phased and ploidy.min() == 2:
        return np.asarray(record.alt_dosage)
    chances = record.probabilities
    dosage = np.where(ploidy == 1, chances[:, allele], np.nan) if ploidy.any() else ploidy * np.nan
    if (paired := ploidy == 2).any():
        if record.is_phased:  # each haplotype's alleles in turn
            copies = np.arange(2 * alleles) % alleles == allele
        else:  # genotypes in the order 00, 01, 11, 02, 12, 22
            copies = (np.array(np.tril_indices(alleles)) == allele).sum(axis=0)
        dosage[paired] = chances[paired] @ copies
    return dosage
