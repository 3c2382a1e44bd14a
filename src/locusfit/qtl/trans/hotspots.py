"""Bins of the genome that hold the leads of many genes, and how many chance would put in one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import special

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.io.chromosomes import NO_POSITIONS
from locusfit.io.genotypes.source import BIN_BP
from locusfit.kernels import permuted
from locusfit.kernels.trans_scan import best_outside
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.options import TransOptions
from locusfit.qtl.results.columns import typed
from locusfit.qtl.study.study import Study
from locusfit.qtl.trans.genome import CHROMOSOME_SPAN, GenomeAxis, Spans
from locusfit.qtl.trans.null import Segments
from locusfit.qtl.trans.phenotypes import GENES_PER_TABLE, PreparedPhenotypes, as_table
from locusfit.stats import tails

HOTSPOT_SCHEMA = typed("chrom start end num_genes pval")
_BINS, _VARIANTS_PER_BIN = 500, 4
_NARROWEST, _WIDEST = 20_000, 1_000_000
_WIDEST_GAP = 5  # times the usual one. A longer gap, such as a centromere, holds few QTLs.
# Work is counted in products of a gene, a variant and a sample. This much takes a few seconds.
_BUDGET = 3e12
# Permuting and adjusting a gene, in each chunk, is as much work as this many variants.
_WORK_TO_PERMUTE, _WORK_PER_COVARIATE = 1000, 40
_FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS = 100, 1000
_LEAST_SHARE_OF_GENES, _FEWEST_TABLES = 0.1, 2  # halved for a test that is slow to scan


@dataclass(frozen=True)
class Binning:
    """Bins are `width` bases wide, from base 1. A joint permutation scans a sample of so many
    `genes`, or all of them."""

    width: int
    permutations: int
    genes: int | None = None

    @classmethod
    def choose(cls, study: Study, options: TransOptions, chunks: int) -> Self:
        counts, variants = study.genotypes.source.variant_counts, study.genotypes.total
        filled = [np.flatnonzero(bins) for bins in counts.values() if bins.any()]
        length = BIN_BP * sum(int(bins[-1] - bins[0]) + 1 for bins in filled)
        # Markers are placed to suit LD, so sparse ones mean that a lead can wander far.
        wanted = max(
            min(max(length / _BINS, _NARROWEST), _WIDEST), _VARIANTS_PER_BIN * length / variants
        )
        power = 10 ** int(np.log10(wanted))
        width = power * max(step for step in (1, 2, 5) if step * power <= wanted)
        width = 1 if study.genotypes.source.unit == NO_POSITIONS else width  # a bin for each marker
        width = options.hotspot_bin or width
        if options.hotspot_permutations is not None:
            return cls(width, options.hotspot_permutations)
        genes = int(study.phenotypes["selected"].sum())
        per_chunk = _WORK_TO_PERMUTE + _WORK_PER_COVARIATE * len(study.covariate_names)
        work = max(genes, GENES_PER_TABLE) * len(study.samples) * (variants + chunks * per_chunk)
        two_columns = options.model == "genotypic" or options.test == "spearman"
        slowness = 2 if two_columns or "dosages" in study.genotypes.source.description else 1
        affordable = int(_BUDGET / work / slowness)
        count = min(max(affordable, _FEWEST_PERMUTATIONS), _MOST_PERMUTATIONS, options.permutations)
        share = max(affordable / max(count, 1), _LEAST_SHARE_OF_GENES / slowness)
        tables = max(round(share * genes / GENES_PER_TABLE), _FEWEST_TABLES // slowness)
        sample = GENES_PER_TABLE * tables
        # Leaving out a few genes would cost power and save little.
        return cls(width, count, sample if count and 2 * sample <= genes else None)

    def starts(self, offset: Ints | int, pos: Ints) -> Ints:
        """The place on the axis of the first base of each position's bin."""
        return offset + np.maximum(pos - 1, 0) // self.width * self.width + 1


@dataclass(frozen=True, eq=False)
class JointPermutations:
    """All genes' residuals, moved between samples together. A missing value counts as 0."""

    genes: PreparedPhenotypes
    analysis: Analysis
    null_model: NullModel
    binning: Binning
    seed: int

    @cached_property
    def rows(self) -> Ints:
        """The genes in the order of their tables, at which sampled permutations take turns."""
        rows = self.genes.rows
        if self.scanned == len(rows):
            return rows
        rng = np.random.default_rng([self.seed, 0, 2])
        return rng.permutation(rows)[: len(rows) - len(rows) % GENES_PER_TABLE]

    @property
    def scanned(self) -> int:
        """The number of genes in each permutation."""
        return min(self.binning.genes or len(self.genes.rows), len(self.genes.rows))

    @cached_property
    def _tables(self) -> list[Floats]:
        phenotypes, tables = [self.genes.phenotypes[row] for row in self.rows.tolist()], []
        for first in range(0, len(phenotypes), GENES_PER_TABLE):
            own = self.analysis.modelled(phenotypes[first : first + GENES_PER_TABLE], None)
            residuals = np.zeros((len(own), len(self.null_model.columns)))
            for row, phenotype in zip(residuals, own, strict=True):
                row[phenotype.null_model.columns] = phenotype.independent_errors
            tables.append(as_table(residuals))
        return tables

    @cached_property
    def orders(self) -> Ints:
        count = self.binning.permutations
        orders = np.empty((count, len(self.null_model.columns)), np.intp)
        rng = np.random.default_rng([self.seed, 0, 1])  # apart from the genes' own permutations
        for members in self.null_model.stratum_members:
            orders[:, members] = rng.permuted(np.tile(members, (count, 1)), axis=1)
        return orders

    def leads(self, segments: Segments, cis: Spans, pval: float, workers: Workers) -> pl.DataFrame:
        """The leads in a region that pass `pval`. `slot` numbers each permutation of each gene."""
        floor = tails.r2_of_p(pval, *segments.design.scale)
        basis, rows = self.null_model.basis.astype(np.float32), self.rows
        only_means = basis.shape[1] == len(self.null_model.stratum_members)
        tables, orders, spans = self._tables, self.orders, segments.spans
        turns = -(-self.scanned // GENES_PER_TABLE)

        def scan(part: tuple[int, int]) -> tuple[Ints, Floats, Ints]:
            turn, permutation = part
            batch = (permutation * turns + turn) % len(tables) if self.scanned < len(rows) else turn
            first, table = batch * GENES_PER_TABLE, tables[batch].take(orders[permutation], axis=0)
            if not only_means:
                permuted.unit_residuals(table, basis @ (basis.T @ table))
            own = cis[rows[first : first + GENES_PER_TABLE]]
            best = segments.maxima(table)
            score, where = best_outside(best, spans.first, spans.last, own.first, own.last)
            gene = np.flatnonzero((score >= floor) & (score > 0))
            slot = permutation * self.scanned + turn * GENES_PER_TABLE + gene
            return slot, score[gene], segments.bins[where[gene]]

        parts = workers.map(scan, np.ndindex(turns, len(orders)))
        columns = (np.concatenate(column) for column in zip(*parts, strict=True))
        return pl.DataFrame(dict(zip(("slot", "score", "bin"), columns, strict=True)))

    def fullest_bins(self, chunks: Iterable[pl.DataFrame]) -> Floats:
        """For each permutation, the most genome-wide `leads` in one bin, scaled to all genes."""
        shape = self.binning.permutations, self.scanned
        top, bins = np.zeros(math.prod(shape), np.float32), np.zeros(math.prod(shape), np.int64)
        for chunk in chunks:
            slot, score, start = (chunk[name].to_numpy() for name in ("slot", "score", "bin"))
            wins = score > top[slot]
            top[slot[wins]], bins[slot[wins]] = score[wins], start[wins]
        fullest = [
            np.unique(row[row > 0], return_counts=True)[1].max(initial=0)
            for row in bins.reshape(shape)
        ]
        return np.array(fullest) * len(self.genes.rows) / self.scanned


def hotspot_table(
    leads: pl.DataFrame, axis: GenomeAxis, binning: Binning, fullest: Floats, tested: Sequence[Ints]
) -> pl.DataFrame:
    """A row for each bin that holds one of the leads, in the genome's order.

    A count must beat both the `fullest` bins of the joint permutations, where no gene has a QTL,
    and those of unrelated QTLs. `tested` has each chunk's bins in which a lead could fall.
    """
    offset = np.array([axis.offsets[name] for name in leads["chrom"]], np.int64)
    starts, counts = np.unique(binning.starts(offset, leads["pos"].to_numpy()), return_counts=True)
    chromosome, start = np.divmod(starts, CHROMOSOME_SPAN)
    pvals = [None] * len(counts)
    if len(fullest):
        as_full = len(fullest) - np.sort(fullest).searchsorted(counts)
        scattered = _scattered_pvalues(counts, np.unique(np.concatenate([starts, *tested])))
        pvals = np.maximum((1 + as_full) / (1 + len(fullest)), scattered).tolist()
    columns = [axis.names[k] for k in chromosome], start, start + binning.width - 1, counts, pvals
    return pl.DataFrame(dict(zip(HOTSPOT_SCHEMA, columns, strict=True)), HOTSPOT_SCHEMA)


def _scattered_pvalues(counts: Ints, bins: Ints) -> Floats:
    """Bonferroni's bound on the chance that any bin reaches each count, if all these leads were
    independent. Each falls evenly along the genome, and into the nearest of the `bins`."""
    gaps, adjacent = np.diff(bins), np.diff(bins // CHROMOSOME_SPAN) == 0
    usual = np.median(gaps[adjacent]) if adjacent.any() else 1.0
    gaps = np.r_[usual, np.where(adjacent, np.minimum(gaps, _WIDEST_GAP * usual), usual), usual]
    lengths, how_many = np.unique(gaps[:-1] + gaps[1:], return_counts=True)
    distinct, place = np.unique(counts, return_inverse=True)
    reached = special.bdtrc(distinct[:, None] - 1, counts.sum(), lengths / (lengths @ how_many))
    return np.minimum(reached @ how_many, 1)[place]
