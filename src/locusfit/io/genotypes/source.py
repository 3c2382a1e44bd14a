"""What every genotype reader provides: cheap facts up front, and any region on request."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl

from locusfit.arrays import Array, Bools, Ints

BIN_BP = 16_384
MISSING_CALL = -1
SITE_SCHEMA = {
    "variant_id": pl.String,  # unique in the source
    "chrom": pl.String,  # as the file spells it
    "pos": pl.Int64,  # 1-based
    "end": pl.Int64,  # the last base of a copy-number variant; otherwise `pos`
    "effect_allele": pl.String,  # the counted allele (ALT); null where the file names none
    "other_allele": pl.String,
}


@dataclass(frozen=True)
class VariantBlock:
    """Variants of one chromosome, ordered by position, end and ID whatever the file's order.

    `values` is variants by samples, C-contiguous: int8 hard calls with `MISSING_CALL`, or
    floats (dosages, copy numbers) with NaN. In a diploid study `haploid` marks the calls that
    have one allele (X in males), which count 0 or 2. It is None where there are none.
    """

    sites: pl.DataFrame
    values: Array
    haploid: Bools | None = None


class GenotypeSource(Protocol):
    """Picklable and thread-safe. Its memory does not grow with the number of variants."""

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every input file, for fingerprints. Empty for data given in memory."""

    @property
    def description(self) -> str:
        """For the summary, such as `VCF, dosages`."""

    @property
    def samples(self) -> tuple[str, ...]: ...

    @property
    def ploidy(self) -> int:
        """1 where every call is haploid and so counts 0 or 1; otherwise 2."""

    @property
    def variant_counts(self) -> Mapping[str, Ints]:
        """For each chromosome, the number of variants with each value of `pos // BIN_BP`."""

    @property
    def skipped(self) -> Mapping[str, int]:
        """Records that yield no variant, counted by reason."""

    def read(self, chrom: str, start: int, end: int, samples: Ints) -> VariantBlock:
        """The variants that overlap `start` to `end` inclusive, for these sample indices."""
