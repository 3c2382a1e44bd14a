"""Finds the leads and strong pairs of phenotypes with missing values, on the design of all samples.

The screen scores them on the variances of all samples. Gaps only lower a variance, by at most the
gene's `stretch` times the variant's squared residuals there, which bounds each pair's true score.
The pairs that this bound cannot rule out are fitted exactly.
"""

from dataclasses import replace

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.io.genotypes.reading import as_floats
from locusfit.kernels import trans_gaps, variant_rows
from locusfit.kernels.trans_scan import pair_dots
from locusfit.parallel import Workers
from locusfit.qtl.engine.association import Fits, Gram
from locusfit.qtl.engine.coding import Recoder, Verdict
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.trans.genome import Spans
from locusfit.qtl.trans.phenotypes import GENES_PER_TABLE, UpdatedBlock
from locusfit.qtl.trans.screen import CELL, CellScreen, Found, with_margin
from locusfit.stats.basis import row_dots

_SCORES_AT_ONCE = 1 << 24
_TILE_VALUES, _TILE_PAIRS = 1 << 18, 1 << 23
_NEARLY_EXPLAINED = 1e-6
_SHARE_MARGIN = 1 + 1e-3  # for sums in float32


def with_candidates(
    design: VariantDesign, recoder: Recoder, most_gaps: int, workers: Workers
) -> VariantDesign:
    """The design, also testing the variants that may pass the filters in some gene's samples."""
    coded, share_kept = design.coded, 1 - most_gaps / len(design.null_model.columns)
    wanted = recoder.could_pass(coded, share_kept)
    verdict = np.where(wanted, Verdict.TESTED, coded.verdict)
    if np.array_equal(verdict, coded.verdict):
        return design
    places, coded = (design.sites, design.pos, design.end), replace(coded, verdict=verdict)
    return VariantDesign.measured(design.null_model, coded, places, design.recoder, workers)


def find_gapped_pairs(
    design: VariantDesign,
    variants: Spans,
    block: UpdatedBlock,
    cis: Spans,
    floors: Floats,
    workers: Workers,
) -> tuple[Found, Ints]:
    """As `find_pairs`, for a design `with_candidates`, and how many variants each gene met."""
    screen, genes = CellScreen(design, design.gram.weights[None], variants, workers), len(floors)
    tested, size = (
        variants.count_outside(cis),
        max(GENES_PER_TABLE, _SCORES_AT_ONCE // screen.cells),
    )
    parts = []
    for own in np.array_split(np.arange(genes), -(-genes // size)):
        search = _Search(design, variants, block, cis, slice(own[0], own[-1] + 1), workers)
        found, failing = search.run(screen, floors[own])
        parts += found
        tested[own] -= failing
    return Found.joined(parts), tested


class _Search:
    """The search for a run of the block's genes, a tile of a few cells at a time."""

    def __init__(
        self,
        design: VariantDesign,
        variants: Spans,
        block: UpdatedBlock,
        cis: Spans,
        genes: slice,
        workers: Workers,
    ) -> None:
        self.design, self.variants, self.block, self.cis = design, variants, block, cis
        self.genes, self.workers = genes, workers
        self.gaps = block.gaps, block.starts[genes.start : genes.stop + 1]

    def run(self, screen: CellScreen, floors: Floats) -> tuple[list[Found], Ints]:
        """The pairs, and how many variants outside each gene's region its samples cannot test."""
        block, first, count = self.block, self.genes.start, len(floors)
        top, top_cell = self._screened(screen)
        per_cell = block.residuals.shape[1] * CELL
        step = max(1, min(_TILE_VALUES // per_cell, _TILE_PAIRS // (count * CELL)))

        def fit_top_cells(cell: int) -> Found:
            gene = np.flatnonzero(top_cell // step == cell // step)
            rows = ((top_cell[gene, None] - cell) * CELL + np.arange(CELL)).ravel()
            return _Tile(self, cell, step).fit(rows, np.repeat(gene + first, CELL), 0 * floors)[0]

        # Only an exact fit shows how high a lead is: the cell's best may fail the gene's filters.
        least = np.zeros(count)
        for found in self.workers.map(fit_top_cells, np.unique(top_cell // step) * step):
            np.maximum.at(least, found.gene - first, found.score)
        floors = np.minimum(floors, least * (1 - 1e-9))
        in_r = np.sqrt(floors).astype(np.float32)
        stretch = (block.stretch[self.genes] * _SHARE_MARGIN).astype(np.float32)

        def fit_the_rest(cell: int) -> tuple[Found, Ints]:
            tile = _Tile(self, cell, step)
            rows, gene = trans_gaps.within_reach(
                top[cell : cell + step], in_r, *tile.bounds(), *self.gaps, stretch
            )
            found, explained = tile.fit(rows, gene + first, floors)
            failing = tile.failing() + np.bincount(explained - first, minlength=count)
            return found[found.score >= floors[found.gene - first]], failing.astype(np.int32)

        parts = self.workers.map(fit_the_rest, range(0, screen.cells, step))
        return [found for found, _ in parts], np.sum([failing for _, failing in parts], axis=0)

    def _screened(self, screen: CellScreen) -> tuple[Floats, Ints]:
        """`top` as `within_reach` takes it, and each gene's best cell."""
        genes = np.arange(self.genes.start, self.genes.stop)
        top = np.empty((screen.cells, len(genes)), np.float32)

        def scan(first: int) -> Ints:
            own = genes[first : first + GENES_PER_TABLE]
            best, unknown, covered = screen.scores(self.block.residuals[own], self.cis[own])
            bound = with_margin(best)
            bound[unknown], bound[covered] = 1, -1
            top[:, first : first + len(own)] = bound.T
            return best.argmax(1)

        return top, np.concatenate(self.workers.map(scan, range(0, len(genes), GENES_PER_TABLE)))


class _Tile:
    """The variants of a few cells, with their residuals in the model of all samples."""

    def __init__(self, search: _Search, cell: int, cells: int) -> None:
        design, self.search, self.start = search.design, search, cell * CELL
        assert design.recoder is not None
        own = slice(self.start, self.start + cells * CELL)
        rows, main = design.tested[own], design.coded.main
        self.recoder, self.pos = design.recoder, search.variants.first[own]
        self.values, self.mean = as_floats(main.values[rows]).astype(float), main.mean[rows]
        self.classes, self.total = variant_rows.tally_dosages(self.values)
        self.absent = self.values.shape[1] - self.classes.sum(1)
        self.centred, self.gram = main.centred(rows), design.gram[rows]
        self.rest = design.null_model.residuals(self.centred)

    @cached_property
    def absent_rest(self) -> Floats:
        """A missing call takes the mean of the gene's own samples, which this column adds."""
        return self.search.design.null_model.residuals(np.isnan(self.values).astype(float))

    def bounds(self) -> tuple[Floats, Floats]:
        """The `shares` and `drifts` of `within_reach`."""
        shares = _by_cell(self.rest**2 / self.gram.after)
        if not self.absent.any():
            return shares, shares[:0]
        called = np.maximum(self.classes.sum(1) - self.search.block.most_gaps, 1)
        scale = _SHARE_MARGIN * np.sqrt(self.absent / self.gram.after[:, 0]) / called
        return shares, _by_cell(self.centred * scale[:, None])

    def failing(self) -> Ints:
        """For each gene, the variants outside its region that fail the filters in its samples."""
        search, ploidy, options = self.search, self.recoder.ploidy, self.recoder.options
        most, called = search.block.most_gaps, self.classes.sum(1)
        minor = np.minimum(self.total, ploidy * called - self.total)
        carriers = called - self.classes[:, [0, ploidy]].max(1)
        doubtful = (minor - ploidy * most < options.maf * ploidy * called) | (
            carriers - most < options.min_carriers
        )
        by_sample, cis = np.ascontiguousarray(self.values[doubtful].T), search.cis[search.genes]
        filters = ploidy, float(options.maf), options.min_carriers
        return trans_gaps.count_failing(
            by_sample, *search.gaps, filters, self.pos[doubtful], cis.first, cis.last
        )

    def fit(self, rows: Ints, gene: Ints, floors: Floats) -> tuple[Found, Ints]:
        """The pairs that are tested, and the gene of each that the covariates explain.

        A score below its gene's floor may be too low.
        """
        block, cis, pos = self.search.block, self.search.cis, self.pos.take(rows, mode="clip")
        kept = (rows < len(self.pos)) & ((pos < cis.first[gene]) | (pos > cis.last[gene]))
        rows, gene = rows[kept], gene[kept]
        classes, total = trans_gaps.tally_gaps(self.values, rows, gene, block.gaps, block.starts)
        classes, total = self.classes.T.take(rows, axis=1) - classes, self.total[rows] - total
        shift = total / np.maximum(classes.sum(0), 1) - self.mean[rows]
        kept = self.recoder.passes(classes, total)
        rows, gene = rows[kept], gene[kept]
        shift = shift[kept] * (self.absent[rows] > 0)
        dots, after = pair_dots(self.rest, rows, block.residuals, gene), self.gram.after[rows, 0]
        second = self.rest
        if len(moved := np.flatnonzero(shift)):
            second = self.absent_rest
            dots[moved] += shift[moved] * pair_dots(
                second, rows[moved], block.residuals, gene[moved]
            )
            cross, square = row_dots(self.rest, second)[rows], row_dots(second, second)[rows]
            after += shift * (2 * cross + shift * square)
        with np.errstate(divide="ignore", invalid="ignore"):  # at a floor of 0, nothing is harmless
            spare = after / _SHARE_MARGIN - dots**2 / floors[gene - self.search.genes.start]
        spare -= _NEARLY_EXPLAINED * self.gram.before[rows, 0]
        gaps = block.gaps, block.starts, *block.updates
        after -= trans_gaps.lost_to_gaps(
            (self.rest, second), shift, rows, gene, *gaps, spare / block.stretch[gene]
        )
        gram = Gram(self.gram.before[rows], after[:, None], after)
        fits = Fits(self.search.design.form, gram.weights, dots[None], block.dof[gene])
        estimable = gram.estimable[:, 0]
        return Found(gene, rows + self.start, fits.r2, fits)[estimable], gene[~estimable]


def _by_cell(rows: Floats) -> Floats:
    """Variants by samples as cells by samples by lanes, padded with 0, in float32."""
    padded = np.zeros((-(-len(rows) // CELL) * CELL, rows.shape[1]), np.float32)
    padded[: len(rows)] = rows
    return np.ascontiguousarray(padded.reshape(-1, CELL, rows.shape[1]).swapaxes(1, 2))
