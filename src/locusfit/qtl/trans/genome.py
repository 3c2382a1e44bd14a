"""All chromosomes laid along one axis, so that a cis region is one interval of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.caching import cached_property
from locusfit.io.chromosomes import chromosome_order
from locusfit.io.genotypes.source import BIN_BP
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.study.variants import AlignedVariants

CHROMOSOME_SPAN = 1 << 42
NOWHERE = 1 << 62  # beyond every variant


@dataclass(frozen=True)
class Spans:
    """Intervals of the axis, inclusive."""

    first: Ints
    last: Ints

    def __getitem__(self, rows: Ints | slice) -> "Spans":
        return Spans(self.first[rows], self.last[rows])

    @classmethod
    def of_tested(cls, design: VariantDesign, offsets: Ints) -> Self:
        """`offsets` has that of each row's chromosome."""
        return cls((design.pos + offsets)[design.tested], (design.end + offsets)[design.tested])

    def count_outside(self, regions: "Spans") -> Ints:
        """For each region, the number of these spans that are clear of it."""
        before = np.sort(self.last).searchsorted(regions.first)
        after = len(self.first) - np.sort(self.first).searchsorted(regions.last, side="right")
        return before + after

    def pooled(self, run: Ints) -> "Spans":
        """Each span of a `run` is then clear of a region if any of them was."""
        starts = np.flatnonzero(np.diff(run, prepend=-1))
        sizes = np.diff(starts, append=len(run))
        first, last = (
            np.maximum.reduceat(self.first, starts),
            np.minimum.reduceat(self.last, starts),
        )
        return Spans(first.repeat(sizes), last.repeat(sizes))

    @property
    def mirrored(self) -> "Spans":
        """What lay after a region lies before it."""
        return Spans(-self.last, -self.first)


@dataclass(frozen=True, eq=False)
class GenomeAxis:
    """The axis of one source of variants. Parts of a chromosome with separate names share it."""

    variants: AlignedVariants

    @cached_property
    def names(self) -> list[str]:
        return sorted(self.variants.source.variant_counts, key=chromosome_order)

    @cached_property
    def offsets(self) -> dict[str, int]:
        offsets = {name: index * CHROMOSOME_SPAN for index, name in enumerate(self.names)}
        for parts in filter(None, self.variants.names.values()):
            offsets |= dict.fromkeys(parts, offsets[parts[0]])
        return offsets

    def chromosomes_of(self, phenotypes: pl.DataFrame) -> Ints:
        """The offset of each phenotype's chromosome. `NOWHERE` if no variant is known on it."""
        known = {key: self.offsets[parts[0]] for key, parts in self.variants.names.items() if parts}
        return np.array([known.get(key, NOWHERE) for key in phenotypes["chrom"]], np.int64)

    def regions(self, phenotypes: pl.DataFrame, reach: int) -> Spans:
        """Each phenotype and `reach` on both sides. A reach of 0 gives no region at all."""
        offset = self.chromosomes_of(phenotypes)
        start, end = (phenotypes[name].fill_null(0).to_numpy() for name in ("start", "end"))
        first, last = (
            np.where(
                (offset == NOWHERE) | (reach == 0),
                NOWHERE,
                offset + np.clip(edge, 0, CHROMOSOME_SPAN - 1),
            )
            for edge in (start - reach, end + reach)
        )
        return Spans(first, last)

    def fewest_outside(self, regions: Spans) -> int:
        """At least so many variants start outside each of these regions."""
        bins = self.variants.source.variant_counts
        starts = np.concatenate([self.offsets[n] + BIN_BP * np.arange(len(bins[n])) for n in bins])
        order = np.argsort(starts, kind="stable")
        before = np.r_[0, np.concatenate([*bins.values()])[order].cumsum()]
        low = starts[order].searchsorted(regions.first - BIN_BP, side="right")
        high = starts[order].searchsorted(regions.last, side="right")
        return int(before[-1] - (before[high] - before[low]).max(initial=0))
