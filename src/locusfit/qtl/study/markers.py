"""An even sample of the genome's common variants, from which relatedness is measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.io.chromosomes import chromosome_key, chromosome_order
from locusfit.io.genotypes.index import BUCKET_BP
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.genotypes.source import BIN_BP, GenotypeSource
from locusfit.parallel import Workers
from locusfit.qtl.study.variants import AlignedVariants

_LEAST_MAF = 0.05
_LEAST_CALLED = 0.8
_STEPS = 120  # a byte holds the share of a sample's alleles in this many steps
_SEX_LINKED = ("X", "Y", "MT")


@dataclass(frozen=True, eq=False)
class Markers:
    """Variants in the genome's order, by samples, with a missing call at the variant's mean.

    `chromosome` is each one's place among `names`, which are chromosome keys.
    """

    codes: Array
    chromosome: Ints
    pos: Ints
    names: tuple[str, ...]

    @classmethod
    def sample(
        cls, variants: AlignedVariants, count: int, most_regions: int, workers: Workers
    ) -> Self:
        """Reads about `count` variants, from regions all over the autosomes."""
        source = variants.source
        names = sorted(source.variant_counts, key=chromosome_order)
        # Sex would pass for ancestry.
        names = [name for name in names if chromosome_key(name) not in _SEX_LINKED] or names
        regions = _spaced_regions(source, names, count, most_regions)
        step = max(1, sum(size for _, _, size in regions) // count)

        def read(region: tuple[int, int, int]) -> tuple[Array, Ints, Ints]:
            place, start, _ = region
            block = source.read(names[place], start, start + BUCKET_BP - 1, variants.columns, step)
            share = as_floats(block.values) / np.float32(source.ploidy)
            absent = np.isnan(share)
            called = share.shape[1] - absent.sum(1)
            if absent.any():
                mean = np.nansum(share, axis=1) / np.maximum(called, 1)
                share = np.where(absent, mean[:, None], share)
            kept = called >= _LEAST_CALLED * share.shape[1]
            codes = np.rint(share[kept] * _STEPS).astype(np.uint8)
            return codes, np.full(len(codes), place), block.sites["pos"].to_numpy()[kept]

        codes, places, pos = map(np.concatenate, zip(*workers.map(read, regions), strict=True))
        return cls(codes, places, pos, tuple(map(chromosome_key, names)))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Markers":
        return Markers(self.codes[rows], self.chromosome[rows], self.pos[rows], self.names)

    def common_in(self, samples: Ints) -> "Markers":
        """In these samples alone, the markers that are common there."""
        codes = self.codes.take(samples, axis=1)
        frequency = codes.sum(1, np.int64) / (_STEPS * len(samples))
        common = np.abs(frequency - 0.5) <= 0.5 - _LEAST_MAF
        kept = common & (codes.min(1) < codes.max(1))
        return Markers(codes, self.chromosome, self.pos, self.names)[kept]

    def standardised(self) -> Floats:
        """Each marker with mean 0 and variance 1, in float32."""
        values = self.codes.astype(np.float32)
        values -= values.mean(1, keepdims=True)
        values /= np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])[:, None]
        return values


def _spaced_regions(
    source: GenotypeSource, names: list[str], count: int, most: int
) -> list[tuple[int, int, int]]:
    """Each one's chromosome, first base and number of variants. Sparse ones may exceed `most`."""
    regions = []
    for place, name in enumerate(names):
        bins = source.variant_counts[name]
        sizes = np.add.reduceat(bins, np.arange(0, len(bins), BUCKET_BP // BIN_BP))
        regions += [(place, int(k) * BUCKET_BP, int(sizes[k])) for k in np.flatnonzero(sizes)]
    ends = np.cumsum([size for _, _, size in regions])
    wanted = max(most, min(8 * most, -(-count * len(regions) // ends[-1])))
    if wanted >= len(regions):
        return regions
    chosen = np.unique(ends.searchsorted((np.arange(wanted) + 0.5) * ends[-1] / wanted))
    return [regions[k] for k in chosen]
