"""Finds a block's leads and strong pairs in a region: a float32 screen, then float64 fits.

The screen gives each gene's top score in each *cell*, a run of variants. Only the cells that
could hold its lead or a strong pair are fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.kernels.lanes import LANES
from locusfit.kernels.trans_scan import pair_dots
from locusfit.parallel import Workers
from locusfit.qtl.engine.association import Fits
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.maxima import SegmentPlan
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.trans.genome import Spans
from locusfit.qtl.trans.phenotypes import GENES_PER_TABLE, PhenotypeBlock, as_table

TIED = 1e-11
CELL = LANES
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

    @classmethod
    def joined(cls, parts: Sequence["Found"]) -> "Found":
        """From parts in which each gene's pairs follow one another in order."""
        gene, variant, score = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("gene", "variant", "score")
        )
        found = cls(gene, variant, score, Fits.joined([part.fits for part in parts]))
        return found[np.argsort(gene, kind="stable")]

    def at_the_top(self, genes: int) -> Bools:
        top = np.zeros(genes)
        np.maximum.at(top, self.gene, self.score)
        return self.score >= top[self.gene] * (1 - TIED)

    def leads(self, genes: int) -> "Found":
        """The lowest position wins a tie."""
        tied = self[self.at_the_top(genes)]
        return tied[np.diff(tied.gene, prepend=-1) > 0]

    def pairs(self, design: VariantDesign, block: PhenotypeBlock) -> Pairs:
        genes, which = np.unique(self.gene, return_inverse=True)
        phenotypes = [block.phenotypes[k] for k in genes.tolist() or [0]]  # one gives the columns
        return Pairs(design, phenotypes, which, design.tested[self.variant], self.fits)


def find_pairs(
    design: VariantDesign,
    variants: Spans,
    block: PhenotypeBlock,
    cis: Spans,
    floors: Floats,
    workers: Workers,
) -> tuple[Found, Ints]:
    """Each gene's top pairs outside `cis`, all that reach its floor, and its number of variants."""
    genes, tested, (residuals, place) = len(block.phenotypes), design.tested, block.stacked
    weights = design.weights_under(list(block.members), workers)
    cell, gene = _cells_to_fit(design, weights, variants, block, cis, floors, workers)
    cells_per_block = max(1, _BLOCK_VALUES // (CELL * residuals.shape[1]))

    def fit(first_cell: int) -> Found:
        own = slice(*cell.searchsorted([first_cell, first_cell + cells_per_block]))
        start = first_cell * CELL
        variant = (cell[own, None] * CELL + np.arange(CELL)).ravel()
        which = np.repeat(gene[own], CELL)
        kept = (variant < len(tested)) & (
            (variants.last.take(variant, mode="clip") < cis.first[which])
            | (variants.first.take(variant, mode="clip") > cis.last[which])
        )
        variant, which = variant[kept], which[kept]
        columns = design.columns(tested[start : start + cells_per_block * CELL])
        dots = np.array(
            [pair_dots(each, variant - start, residuals, place[which]) for each in columns]
        )
        fits = Fits(design.form, weights[block.model_of[which], tested[variant]], dots, design.dof)
        found = Found(which, variant, fits.scores(design.scale), fits)
        return found[found.at_the_top(genes) | (found.score >= floors[which])]

    firsts = (np.unique(cell // cells_per_block) * cells_per_block).tolist()
    return Found.joined(workers.map(fit, firsts or [0])), variants.count_outside(cis)


class CellScreen:
    """The float32 scan of a design's cells. `weights` are for each of some null models."""

    def __init__(
        self, design: VariantDesign, weights: Floats, variants: Spans, workers: Workers
    ) -> None:
        tested, starts = design.tested, np.arange(0, len(design.tested), CELL)
        self.design, self.cells = design, len(starts)
        self._plan = SegmentPlan(design, tested, np.arange(len(tested)) // CELL, workers)
        self._scales = [self._plan.weights(design, own) for own in weights]
        self._unreliable = np.logical_or.reduceat(is_unreliable(design, weights, tested), starts)
        self._lowest, self._highest = (
            Spans(end.reduceat(variants.first, starts), end.reduceat(variants.last, starts))
            for end in (np.minimum, np.maximum)
        )

    def scores(self, residuals: Floats, cis: Spans, model: int = 0) -> tuple[Floats, Bools, Bools]:
        """Genes by cells: the top score, where that is unknown and so 0, and which of those cells
        lie wholly inside the gene's region."""
        best = self._plan.maxima(self.design, self._scales[model], as_table(residuals))
        best = best.swapaxes(1, 2).reshape(-1, self.cells)[: len(residuals)]
        lowest, highest = self._lowest, self._highest
        near = np.flatnonzero((cis.first <= highest.last.max()) & (cis.last >= lowest.first.min()))
        low, high = cis.first[near, None], cis.last[near, None]
        unknown, covered = np.tile(self._unreliable, (len(best), 1)), np.zeros(best.shape, bool)
        unknown[near] |= (highest.last >= low) & (lowest.first <= high)
        covered[near] = (lowest.last >= low) & (highest.first <= high)
        best[unknown] = 0
        return best, unknown, covered


def is_unreliable(design: VariantDesign, weights: Floats, rows: Ints) -> Bools:
    """Do the covariates magnify the screen's rounding too much, under any of these weights?"""
    shrinkage = weights.take(rows, axis=1)[..., ::2].max(0) * np.sqrt(design.gram.before[rows])
    return shrinkage.max(1) > _MOST_SHRINKAGE


def with_margin(scores: Floats) -> Floats:
    """The largest |r| that a fit can have where the screen gave these scores."""
    return np.sqrt(scores + _MARGIN_IN_SCORE) + _MARGIN_IN_R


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
    genes = len(block.phenotypes)
    if genes < _FEWEST_TO_SCREEN:
        return np.divmod(np.arange(-(-len(design.tested) // CELL) * genes), genes)
    cells, (residuals, place) = CellScreen(design, weights, variants, workers), block.stacked

    def screen(own: Ints) -> Ints:
        best, unknown, covered = cells.scores(
            residuals[place[own]], cis[own], block.model_of[own[0]]
        )
        floor = np.sqrt(np.minimum(best.max(1), floors[own]))
        floor = np.maximum(floor - _MARGIN_IN_R, 0) ** 2 - _MARGIN_IN_SCORE
        wanted = ((best >= floor.astype(np.float32)[:, None]) | unknown) & ~covered
        gene, cell = np.divmod(np.flatnonzero(wanted), cells.cells)
        return cell * genes + own[gene]

    tables = [
        members[first : first + GENES_PER_TABLE]
        for members in block.members.values()
        for first in range(0, len(members), GENES_PER_TABLE)
    ]
    places = np.concatenate(workers.map(screen, tables))
    return np.divmod(np.sort(places), genes)
