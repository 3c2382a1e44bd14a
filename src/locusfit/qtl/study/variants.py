"""A source of variants, seen through a study's samples and chromosome names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.caching import cached_property
from locusfit.errors import InputError, listing
from locusfit.io.chromosomes import (
    chromosome_key,
    chromosome_order,
    is_plain_name,
    match_chromosomes,
)
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.genotypes.sites import SITE_ORDER
from locusfit.io.genotypes.source import BIN_BP, SITE_SCHEMA, GenotypeSource, VariantBlock
from locusfit.parallel import Workers
from locusfit.qtl.study.regions import variants_per_region

ABSENT = -1


@dataclass(frozen=True)
class AlignedVariants:
    """`columns` is each study sample's place in the source, or `ABSENT`.

    `names` gives the source's names for each of the phenotypes' chromosomes. Reads within a
    region that is `held`, by the source's name of its chromosome, do not go to the source.
    """

    source: GenotypeSource
    columns: Ints
    names: Mapping[str, list[str]]
    held: Mapping[str, tuple[int, int, VariantBlock]] | None = None

    @classmethod
    def align(
        cls, source: GenotypeSource, samples: Sequence[str], chromosomes: Iterable[str], what: str
    ) -> Self:
        wanted = sorted(set(chromosomes), key=chromosome_order)
        known = sorted(source.variant_counts, key=chromosome_order)
        if not known:
            raise InputError(f"The {what} hold no variants.")
        matches = match_chromosomes(wanted, known)
        names = {chromosome_key(name): found for name, found in matches.items()}
        aligned = cls(source, sample_columns(source, samples), names)
        # Plain names that differ are different chromosomes, which a trans scan can test.
        if not all(any(map(is_plain_name, side)) for side in (wanted, known)):
            aligned.require_shared_chromosome(what)
        return aligned

    def require_shared_chromosome(self, what: str) -> None:
        if self.names and not any(self.names.values()):
            raise InputError(
                f"The phenotypes and the {what} have no chromosome in common. The phenotypes are "
                f"on {listing(self.names, 8)}; the {what} are on "
                f"{listing(self.source.variant_counts, 8)}."
            )

    @property
    def total(self) -> int:
        return self.source.total

    @cached_property
    def _running_counts(self) -> dict[str, Ints]:
        counts = self.source.variant_counts
        return {name: np.r_[0, np.cumsum(bins)] for name, bins in counts.items()}

    def count(self, chrom: str, start: Ints | int, end: Ints | int) -> Ints:
        """The variants that start in each region, or in the bins at its ends."""
        total = np.zeros(np.broadcast(start, end).shape, np.int64)
        for name in self.names.get(chrom, []):
            running = self._running_counts[name]
            total += running.take(end // BIN_BP + 1, mode="clip")
            total -= running.take(start // BIN_BP, mode="clip")
        return total

    @cached_property
    def donors(self) -> tuple[Ints, Ints]:
        """The first sample of each genotyped donor, and each sample's place among those."""
        return np.unique(self.columns, return_index=True, return_inverse=True)[1:]

    def holding(self, spans: Iterable[tuple[str, int, int]]) -> Self:
        """With a region of each chromosome read once in every donor, for several analyses."""
        columns = self.columns[self.donors[0]]
        held = {
            name: (start, end, self.source.read(name, start, end, columns))
            for chrom, start, end in spans
            for name in self.names.get(chrom, [])
        }
        return replace(self, held=held)

    def _read(self, name: str, start: int, end: int, samples: Ints, step: int = 1) -> VariantBlock:
        first, last, block = (self.held or {}).get(name, (0, 0, None))
        if block is None or start < first or end > last or step > 1:
            return self.source.read(name, start, end, self.columns[samples], step)
        if (start, end) != (first, last):
            block = block[
                np.flatnonzero((block.sites["end"] >= start) & (block.sites["pos"] <= end))
            ]
        places = self.donors[1][samples]
        haploid = None if block.haploid is None else block.haploid.take(places, axis=1)
        haploid = haploid if haploid is not None and haploid.any() else None
        return VariantBlock(block.sites, block.values.take(places, axis=1), haploid)

    def read(self, chrom: str, start: int, end: int, samples: Ints, step: int = 1) -> VariantBlock:
        """`chrom` is a key of the phenotypes, and `samples` are indices in the study."""
        blocks = [
            self._read(name, max(start, 0), end, samples, step)
            for name in self.names.get(chrom, [])
        ]
        if not blocks:
            return VariantBlock(pl.DataFrame(schema=SITE_SCHEMA), np.empty((0, len(samples)), "i1"))
        if len(blocks) == 1:
            return blocks[0]
        whole = joined(blocks)  # parts that the file names separately, such as PLINK's 23 and 25
        return whole[whole.sites.select(pl.arg_sort_by(SITE_ORDER)).to_series().to_numpy()]

    def read_sites(
        self, wanted: pl.DataFrame, samples: Ints, workers: Workers | None = None
    ) -> VariantBlock:
        """A row for each row of `wanted`, which has a result's `variant_id`, `chrom` and `pos`."""
        runs = []
        for part in (
            wanted.select("variant_id", "chrom", "pos").unique().sort("pos").partition_by("chrom")
        ):
            chrom, pos = part["chrom"][0], part["pos"].to_numpy()
            before = self._running_counts[chrom].take(pos // BIN_BP, mode="clip")
            region = (before - before[0]) // variants_per_region(4 * len(samples))
            runs += [(part, near) for near in np.split(pos, np.flatnonzero(np.diff(region)) + 1)]

        def read(run: tuple[pl.DataFrame, Ints]) -> VariantBlock:
            part, near = run
            block = self._read(part["chrom"][0], int(near[0]), int(near[-1]), samples)
            there = block[np.flatnonzero(np.isin(block.pos, near))]
            found = there.sites["variant_id"].is_in(part["variant_id"].implode())
            return there[np.flatnonzero(found)]

        whole = joined((workers or Workers(1)).map(read, runs))
        place = {name: row for row, name in enumerate(whole.sites["variant_id"])}
        return whole[np.array([place[name] for name in wanted["variant_id"]])]


def sample_columns(source: GenotypeSource, samples: Sequence[str]) -> Ints:
    place = {name: index for index, name in enumerate(source.samples)}
    return np.array([place.get(name, ABSENT) for name in samples])


def joined(blocks: list[VariantBlock]) -> VariantBlock:
    if len(blocks) == 1:
        return blocks[0]
    values = [block.values for block in blocks]
    if len({part.dtype.kind for part in values}) > 1:
        values = [as_floats(part) for part in values]
    masks = [np.zeros(b.values.shape, bool) if b.haploid is None else b.haploid for b in blocks]
    haploid = np.concatenate(masks) if any(b.haploid is not None for b in blocks) else None
    return VariantBlock(pl.concat(block.sites for block in blocks), np.concatenate(values), haploid)
