"""Bins of the genome that hold the leads of many genes, and how many chance would put in one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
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
_PAIR_BUDGET = 1e10
_FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS = 20, 1000


@dataclass(frozen=True)
class Binning:
    """Bins are `width` bases wide, from base 1. Each joint permutation scans every pair again."""

    width: int
    permutations: int

    @classmethod
    def choose(cls, study: Study, options: TransOptions) -> Self:
        counts, variants = study.genotypes.source.variant_counts, study.genotypes.total
        filled = [np.flatnonzero(bins) for bins in counts.values() if bins.any()]
        length = BIN_BP * sum(int(bins[-1] - bins[0]) + 1 for bins in filled)
        # Markers are placed to suit LD, so sparse ones mean that a lead can wander far.
        wanted = max(
            min(max(length / _BINS, _NARROWEST), _WIDEST), _VARIANTS_PER_BIN * length / variants
        )
        power = 10 ** int(np.log10(wanted))
        width = power * max(step for step in (1, 2, 5) if step * power <= wanted)
        genes = max(int(study.phenotypes["selected"].sum()), GENES_PER_TABLE)
        cost = genes * (variants + 4 * len(study.samples) * len(filled))
        affordable = min(max(int(_PAIR_BUDGET / cost), _FEWEST_PERMUTATIONS), _MOST_PERMUTATIONS)
        asked = options.hotspot_permutations
        count = min(affordable, options.permutations) if asked is None else asked
        return cls(options.hotspot_bin or width, count)

    def starts(self, offset: Ints | int, pos: Ints) -> Ints:
        """The place on the axis of the first base of each position's bin."""
        return offset + np.maximum(pos - 1, 0) // self.width * self.width + 1


@dataclass(frozen=True, eq=False)
class JointPermutations:
    """All genes' residuals, moved between samples together. A missing value counts as 0."""

    genes: PreparedPhenotypes
    analysis: Analysis
    null_model: NullModel
    count: int
    seed: int

    @cached_property
    def _tables(self) -> list[Floats]:
        phenotypes, tables = list(self.genes.phenotypes.values()), []
        for first in range(0, len(phenotypes), GENES_PER_TABLE):
            own = self.analysis.modelled(phenotypes[first : first + GENES_PER_TABLE], None)
            residuals = np.zeros((len(own), len(self.null_model.columns)))
            for row, phenotype in zip(residuals, own, strict=True):
                row[phenotype.null_model.columns] = phenotype.independent_errors
            tables.append(as_table(residuals))
        return tables

    @cached_property
    def orders(self) -> Ints:
        orders = np.empty((self.count, len(self.null_model.columns)), np.intp)
        rng = np.random.default_rng([self.seed, 0, 1])  # apart from the genes' own permutations
        for members in self.null_model.stratum_members:
            orders[:, members] = rng.permuted(np.tile(members, (self.count, 1)), axis=1)
        return orders

    def leads(self, segments: Segments, cis: Spans, pval: float, workers: Workers) -> pl.DataFrame:
        """The leads in a region that pass `pval`. `slot` numbers each permutation of each gene."""
        floor = tails.r2_of_p(pval, *segments.design.scale)
        basis, rows = self.null_model.basis.astype(np.float32), self.genes.rows
        only_means = basis.shape[1] == len(self.null_model.stratum_members)
        tables, orders, spans = self._tables, self.orders, segments.spans

        def scan(part: tuple[int, int]) -> tuple[Ints, Floats, Ints]:
            batch, permutation = part
            first, table = batch * GENES_PER_TABLE, tables[batch].take(orders[permutation], axis=0)
            if not only_means:
                permuted.unit_residuals(table, basis @ (basis.T @ table))
            own = cis[rows[first : first + GENES_PER_TABLE]]
            best = segments.maxima(table)
            score, where = best_outside(best, spans.first, spans.last, own.first, own.last)
            gene = np.flatnonzero((score >= floor) & (score > 0))
            return permutation * len(rows) + first + gene, score[gene], segments.bins[where[gene]]

        parts = workers.map(scan, np.ndindex(len(tables), self.count))
        columns = (np.concatenate(column) for column in zip(*parts, strict=True))
        return pl.DataFrame(dict(zip(("slot", "score", "bin"), columns, strict=True)))


def fullest_bins(chunks: Iterable[pl.DataFrame], permutations: int, genes: int) -> Ints:
    """For each joint permutation, the most genome-wide leads in one bin."""
    top, bins = np.zeros(permutations * genes, np.float32), np.zeros(permutations * genes, np.int64)
    for chunk in chunks:
        slot, score, start = (chunk[name].to_numpy() for name in ("slot", "score", "bin"))
        wins = score > top[slot]
        top[slot[wins]], bins[slot[wins]] = score[wins], start[wins]
    return np.array(
        [
            np.unique(row[row > 0], return_counts=True)[1].max(initial=0)
            for row in bins.reshape(permutations, genes)
        ]
    )


def hotspot_table(
    leads: pl.DataFrame, axis: GenomeAxis, binning: Binning, fullest: Ints
) -> pl.DataFrame:
    """A row for each bin that holds one of the leads, in the genome's order."""
    offset = np.array([axis.offsets[name] for name in leads["chrom"]], np.int64)
    starts, counts = np.unique(binning.starts(offset, leads["pos"].to_numpy()), return_counts=True)
    chromosome, start = np.divmod(starts, CHROMOSOME_SPAN)
    as_full = len(fullest) - np.sort(fullest).searchsorted(counts)
    columns = (
        [axis.names[k] for k in chromosome],
        start,
        start + binning.width - 1,
        counts,
        (1 + as_full) / (1 + len(fullest)) if len(fullest) else [None] * len(counts),
    )
    return pl.DataFrame(dict(zip(HOTSPOT_SCHEMA, columns, strict=True)), HOTSPOT_SCHEMA)
