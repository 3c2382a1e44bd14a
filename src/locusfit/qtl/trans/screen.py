"""Finds a block's leads and strong pairs in a region: a float32 screen, then float64 fits.

The screen gives each gene's top score in each *cell*, a run of variants. Only the cells that
could hold its lead or a strong pair are fitted.
"""

from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.kernels.trans_scan import pair_dots
from locusfit.parallel import Workers
from locusfit.qtl.engine.association import Fits
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.maxima import SegmentPlan
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.trans.genome import Spans
from locusfit.qtl.trans.phenotypes import GENES_PER_TABLE, PhenotypeBlock, as_table

TIED = 1e-11
_CELL = 64
_FEWEST_TO_SCREEN = 12  # for fewer genes, planning the screen costs more than fitting every pair
_BLOCK_VALUES = 1 << 17
# The screen's r is within about 1e-6 of the fit's, times the factor by which adjusting shrinks
# the variant. A cell with a variant that shrinks more than `_MOST_SHRINKAGE` is always fitted.
_MARGIN_IN_R, _MARGIN_IN_SCORE = 3e-4, 1e-5
_MOST_SHRINKAGE = 10


@dataclass(frozen=True)
class Found:
    """Pairs in order of gene and position. `variant` counts among the design's tested rows."""

    gene: Ints
    variant: Ints
    score: Floats
    fits: Fits

    def __getitem__(self, chosen: Array) -> "Found":
        kept = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Found(self.gene[kept], self.variant[kept], self.score[kept], self.fits[kept])

    def at_the_top(self, genes: int) -> Bools:
        top = np.zeros(genes)
        np.maximum.at(top, self.gene, self.score)
        return self.score >= top[self.gene] * (1 - TIED)

    def leads(self, genes: int) -> "Found":
        """The lowest position wins a tie."""
        tied = self[self.at_the_top(genes)]
        return tied[np.diff(tied.gene, prepend=-1) > 0]

    def pairs(self, design: VariantDesign, block: PhenotypeBlock) -> Pairs:
        return Pairs(design, block.phenotypes, self.gene, design.tested[self.variant], self.fits)


def find_pairs(
    design: VariantDesign,
    variants: Spans,
    block: PhenotypeBlock,
    cis: Spans,
    floors: Floats,
    workers: Workers,
) -> Found:
    """Outside each gene's `cis` region: its top pairs, and all that reach its floor."""
    genes, tested, residuals = len(block.phenotypes), design.tested, block.residuals
    weights = design.weights_under(list(block.members), workers)
    cell, gene = _cells_to_fit(design, weights, variants, block, cis, floors, workers)
    cells_per_block = max(1, _BLOCK_VALUES // (_CELL * residuals.shape[1]))

    def fit(first_cell: int) -> Found:
        own = slice(*cell.searchsorted([first_cell, first_cell + cells_per_block]))
        start = first_cell * _CELL
        variant = (cell[own, None] * _CELL + np.arange(_CELL)).ravel()
        which = np.repeat(gene[own], _CELL)
        kept = (variant < len(tested)) & (
            (variants.last.take(variant, mode="clip") < cis.first[which])
            | (variants.first.take(variant, mode="clip") > cis.last[which])
        )
        variant, which = variant[kept], which[kept]
        columns = design.columns(tested[start : start + cells_per_block * _CELL])
        dots = np.array([pair_dots(each, variant - start, residuals, which) for each in columns])
        fits = Fits(design.form, weights[block.model_of[which], tested[variant]], dots, design.dof)
        found = Found(which, variant, fits.scores(design.scale), fits)
        return found[found.at_the_top(genes) | (found.score >= floors[which])]

    parts = workers.map(fit, (np.unique(cell // cells_per_block) * cells_per_block).tolist() or [0])
    gene, variant, score = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("gene", "variant", "score")
    )
    found = Found(gene, variant, score, Fits.joined([part.fits for part in parts]))
    return found[np.argsort(found.gene, kind="stable")]


def _cells_to_fit(
    design: VariantDesign,
    weights: Floats,
    variants: Spans,
    block: PhenotypeBlock,
    cis: Spans,
    floors: Floats,
    workers: Workers,
) -> tuple[Ints, Ints]:
    """Cells, in order, and the gene for each. `weights` are for each of the block's models."""
    tested, genes = design.tested, len(block.phenotypes)
    starts = np.arange(0, len(tested), _CELL)
    if genes < _FEWEST_TO_SCREEN:
        return np.divmod(np.arange(len(starts) * genes), genes)
    plan = SegmentPlan(design, tested, np.arange(len(tested)) // _CELL, workers)
    scales = [plan.weights(design, own) for own in weights]
    shrinkage = weights.max(0)[tested, ::2] * np.sqrt(design.gram.before[tested])
    unreliable = np.maximum.reduceat(shrinkage.max(1), starts) > _MOST_SHRINKAGE
    lowest_pos, lowest_end = (
        np.minimum.reduceat(edge, starts) for edge in (variants.first, variants.last)
    )
    highest_pos, highest_end = (
        np.maximum.reduceat(edge, starts) for edge in (variants.first, variants.last)
    )

    def screen(own: Ints) -> Ints:
        low, high = cis.first[own, None], cis.last[own, None]
        best = plan.maxima(design, scales[block.model_of[own[0]]], as_table(block.residuals[own]))
        best = best.swapaxes(1, 2).reshape(-1, len(starts))[: len(low)]
        near = np.flatnonzero((low <= highest_end.max()) & (high >= lowest_pos[0]))
        touched = (highest_end >= low[near]) & (lowest_pos <= high[near])
        covered = (lowest_end >= low[near]) & (highest_pos <= high[near])
        best[:, unreliable] = 0
        best[near] *= ~touched
        floor = np.sqrt(np.minimum(best.max(1), floors[own]))
        floor = np.maximum(floor - _MARGIN_IN_R, 0) ** 2 - _MARGIN_IN_SCORE
        wanted = best >= floor.astype(np.float32)[:, None]
        wanted[:, unreliable] = True
        wanted[near] = (wanted[near] | touched) & ~covered
        gene, cell = np.divmod(np.flatnonzero(wanted), len(starts))
        return cell * genes + own[gene]

    tables = [
        members[first : first + GENES_PER_TABLE]
        for members in block.members.values()
        for first in range(0, len(members), GENES_PER_TABLE)
    ]
    places = np.concatenate(workers.map(screen, tables))
    return np.divmod(np.sort(places), genes)
