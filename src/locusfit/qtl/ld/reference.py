"""Variants in a chosen set of samples, read a region at a time, and their correlations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.caching import cached_property
from locusfit.io.genotypes.reading import is_called
from locusfit.io.genotypes.source import GenotypeSource, VariantBlock
from locusfit.qtl.engine.coding import Verdict, code_genotypes
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.study.regions import variant_regions
from locusfit.stats.basis import row_dots

ROUNDING = 1e-12
_TILE_VALUES, _LARGEST_TILE = 1 << 22, 1024


def tiles(variants: VariantBlock) -> list[VariantBlock]:
    """Parts that are small enough to hold as floats."""
    size = min(_LARGEST_TILE, max(1, _TILE_VALUES // variants.values.shape[1]))
    return [variants[first : first + size] for first in range(0, len(variants), size)]


@dataclass(frozen=True, eq=False)
class LdReference:
    """`columns` are the samples in use. `filters` has the `maf` and `min_carriers` of a scan."""

    source: GenotypeSource
    columns: Ints
    filters: ScanOptions

    @cached_property
    def regions(self) -> list[tuple[str, int, int]]:
        return list(variant_regions(self.source, len(self.columns)))

    def read(self, chrom: str, start: int, end: int) -> Iterator[VariantBlock]:
        """The variants from `start` to `end` that pass the filters, a region at a time."""
        for name, first, last in self.regions:
            if name == chrom and first <= end and last >= start:
                first = max(first, start)
                block = self.source.read(chrom, first, min(last, end), self.columns)
                if len(block.values):
                    variants, passing = self.measured(block)
                    yield variants[np.flatnonzero(passing & (variants.pos >= first))]

    def measured(self, block: VariantBlock) -> tuple[VariantBlock, Bools]:
        """With each variant's frequency, and whether it passes the filters."""
        coded = code_genotypes(block.values, block.haploid, self.source.ploidy, self.filters)
        sites = block.sites.with_columns(
            n=is_called(block.values).sum(1),
            af=coded.af,
            maf=np.minimum(coded.af, 1 - coded.af),
            ma_samples=coded.ma_samples,
            ma_count=coded.ma_count.astype(np.int64),
        )
        return VariantBlock(sites, block.values), coded.verdict == Verdict.TESTED


class Centred:
    """Rows less their means, with zero in the gaps. `populations` has the places of the samples
    of each, where they are to have means of their own."""

    def __init__(self, values: Array, populations: Sequence[Ints] = ()) -> None:
        called = is_called(values)
        self.gaps, self.count = ~called, called.sum(1)
        self.values = np.where(called, values, 0).astype(float)
        parts: Sequence[Ints | slice] = populations if len(populations) > 1 else [slice(None)]
        for own in parts:
            means = self.values[:, own].sum(1) / np.maximum(called[:, own].sum(1), 1)
            self.values[:, own] -= means[:, None]
        self.values *= called
        self.squares = row_dots(self.values, self.values)
        self.gapped_samples = np.flatnonzero(self.gaps.any(0))

    def correlations(self, other: "Centred") -> Floats:
        """Pearson's r in the samples where both are called; NaN where either is constant there."""
        products = self.values @ other.values.T
        if not len(self.gapped_samples) and not len(other.gapped_samples):
            products *= _inverse_root(self.squares, self.squares)[:, None]
            products *= _inverse_root(other.squares, other.squares)
            return products
        sums, squares, shared = self._within(other)
        other_sums, other_squares, _ = (part.T for part in other._within(self))
        shared = np.maximum(shared, 1)
        products -= sums * other_sums / shared
        products *= _inverse_root(squares - sums**2 / shared, self.squares[:, None])
        products *= _inverse_root(other_squares - other_sums**2 / shared, other.squares)
        return products

    def _within(self, other: "Centred") -> tuple[Floats, Floats, Floats]:
        """Sums, squares and counts over each other row's calls: the whole, less its gaps."""
        samples = other.gapped_samples
        gaps, part = other.gaps[:, samples].T.astype(float), self.values[:, samples]
        counts = self.count[:, None] - ~self.gaps[:, samples] @ gaps
        return -part @ gaps, self.squares[:, None] - part**2 @ gaps, counts


def _inverse_root(squares: Floats, whole: Floats) -> Floats:
    return np.where(squares > 1e-10 * whole, squares, np.nan) ** -0.5
