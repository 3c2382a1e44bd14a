"""What every genotype reader provides: cheap facts up front, and any region on request."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from locusfit.arrays import Array, Bools, Ints
from locusfit.caching import cached_property
from locusfit.io.chromosomes import BASE_PAIRS
from locusfit.io.stamps import Stamps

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

    def __len__(self) -> int:
        return len(self.sites)

    def __getitem__(self, rows: slice | Ints) -> "VariantBlock":
        haploid = None if self.haploid is None else self.haploid[rows]
        return VariantBlock(self.sites[rows], self.values[rows], haploid)

    @cached_property
    def pos(self) -> Ints:
        return self.sites["pos"].to_numpy()


class GenotypeSource(ABC):
    """Picklable and thread-safe. Its memory does not grow with the number of variants."""

    paths: tuple[Path, ...]  # every input file, for fingerprints; none for data in memory
    stamps: Stamps  # of those files, as they were read
    description: str  # for the summary, such as `VCF, dosages`
    samples: tuple[str, ...]
    ploidy: int  # 1 where every call is haploid and so counts 0 or 1; otherwise 2
    variant_counts: dict[str, Ints]  # for each chromosome, by the value of `pos // BIN_BP`
    skipped: dict[str, int]  # records that yield no variant, counted by reason
    unit: str = BASE_PAIRS  # of the positions, as `io.chromosomes` names them

    @property
    def total(self) -> int:
        return sum(int(counts.sum()) for counts in self.variant_counts.values())

    @abstractmethod
    def read(self, chrom: str, start: int, end: int, samples: Ints, step: int = 1) -> VariantBlock:
        """Every `step`-th variant that overlaps `start` to `end` inclusive, for these samples."""
