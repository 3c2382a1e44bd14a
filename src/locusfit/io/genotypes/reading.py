"""What a format's reader hands over: its samples, then its variants in batches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.arrays import Array, Bools
from locusfit.errors import InputError, listing
from locusfit.io.chromosomes import BASE_PAIRS
from locusfit.io.genotypes.source import MISSING_CALL, VariantBlock

BATCH_CELLS = 1 << 23
POLYPLOID = "calls with more than two alleles"
_ROUNDING = 0.005  # imputation tools round probabilities, then add them up


@dataclass(frozen=True)
class Reading:
    """One file being read. `skipped` is complete once `batches` is exhausted.

    The batches are in file order, with sites as the file gives them. A structural variant also
    has a `label`, which tells it from others at its position.
    """

    format: str
    samples: Sequence[str]
    batches: Iterator[VariantBlock]
    skipped: Counter[str] = field(default_factory=Counter)
    packed_file: Path | None = None  # a .bed file, whose rows stand in for the batches' values
    males: Sequence[str] | None = None  # where ploidy follows from sex, and not from the calls
    states_ploidy: bool = True  # if not, a study with no value above 1 is haploid
    unit: str = BASE_PAIRS  # of the positions


def batch_rows(samples: int) -> int:
    return max(1, min(BATCH_CELLS // max(samples, 1), 1 << 17))


def split_alleles(table: pl.DataFrame, column: str) -> pl.DataFrame:
    """A row for each ALT allele: `effect_allele`, which is number `allele` of `alleles`."""
    alts = pl.col(column)
    if not table[column].str.contains(",", literal=True).any():
        return table.with_columns(effect_allele=alts, allele=1, alleles=1)
    count = alts.str.count_matches(",", literal=True) + 1
    return table.with_columns(
        effect_allele=alts.str.split(","), allele=pl.int_ranges(1, count + 1), alleles=count
    ).explode("effect_allele", "allele")


def check_samples(samples: Sequence[str], where: object) -> None:
    if not samples:
        raise InputError(f"{where} has no samples, so there are no genotypes to analyse.")
    if repeated := [name for name, times in Counter(samples).items() if times > 1]:
        raise InputError(
            f"{where} repeats the sample ID {listing(repeated)}. Give each sample its own ID."
        )


def is_called(values: Array) -> Bools:
    return values != MISSING_CALL if values.dtype == np.int8 else ~np.isnan(values)


def as_floats(values: Array) -> Array:
    if values.dtype != np.int8:
        return values
    return np.where(values == MISSING_CALL, np.float32("nan"), values)


def as_calls_if_whole(values: Array) -> Array:
    """Dosages that are all 0, 1 or 2 are hard calls."""
    if values.dtype == np.int8 or any((v > np.trunc(v)).any() for v in (values[:8], values)):
        return values
    return np.where(np.isnan(values), MISSING_CALL, values).astype(np.int8)


def without_sentinels(copies: Array, *, may_be_ratios: bool) -> Array:
    """Callers such as Delly write -1 copies for no call. Among log ratios, -1 is a value."""
    is_code = (copies == -1) | (copies == -9)
    is_code &= ~((copies < 0) & ~is_code).any(axis=1, keepdims=True)
    if may_be_ratios:  # copy numbers centre on 2, and ratios on 0
        is_code &= ((copies > 1.5).sum(axis=1) > (abs(copies) < 0.5).sum(axis=1))[:, None]
    return np.where(is_code, np.float32("nan"), copies)


def checked_dosages(
    batch: VariantBlock, samples: Sequence[str], where: object, most: int = 2
) -> Array:
    """The batch's values, refused unless they lie between 0 and `most` within rounding."""
    values = batch.values
    outside = ((values < -_ROUNDING) | (values > most + _ROUNDING)) & is_called(values)
    if outside.any():
        row, sample = (int(index) for index in np.unravel_index(outside.argmax(), values.shape))
        site = batch.sites.row(row, named=True)
        name = site["variant_id"] if site["pos"] is None else f"{site['chrom']}:{site['pos']}"
        ploidy = 1 if batch.haploid is not None and batch.haploid[row, sample] else most
        raise InputError(
            f"{where}: sample {samples[sample]} has {values[row, sample] * ploidy / most:g} "
            f"copies of the variant at {name}, outside 0 to {ploidy}. Write a missing genotype "
            "as NA (in VCF a dot; among floats NaN), and give copy numbers with --cnv."
        )
    return values if values.dtype == np.int8 else values.clip(0, most)
