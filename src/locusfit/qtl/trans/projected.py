"""Finds the leads and strong pairs of phenotypes with missing values, under any model.

What a gene's gaps take from a variant's variance is the sum of its squared products with one
direction for each gap. The screen scans those directions as it does genes, and so bounds each
pair's score closely. The pairs that may matter are then coded and fitted in the gene's samples.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.kernels import trans_gaps
from locusfit.kernels.lanes import LANES
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import Fits, Scale
from locusfit.qtl.engine.coding import (
    Form,
    Verdict,
    tally,
)
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.maxima import SegmentPlan
from locusfit.qtl.engine.mixed_model import MixedModel, Spectra
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.trans.genome import Spans
from locusfit.qtl.trans.own_samples import (
    NOT_TESTED,
    CopyNumberFilters,
    GenotypeFilters,
    OwnSamples,
    RankDrift,
)
from locusfit.qtl.trans.phenotypes import GappedBlock
from locusfit.qtl.trans.screen import Found, is_unreliable, with_margin
from locusfit.stats import tails

_TILE, _MOST_DIRECTIONS = 1024, 4096  # variants, and what they meet at once
_SHARE_MARGIN = 2e-3  # for sums in float32


def can_project(analysis: Analysis, design: VariantDesign) -> bool:
    """The ranks of dosages change with the samples, and each mixed model mixes two terms anew."""
    ranked_dosages = design.coded.main is not design.coded.unranked
    return not ranked_dosages and not (design.form is Form.JOINT and analysis.kinship)


class ProjectedSearch:
    """For a design `with_candidates`, and genes that lack at most `most_gaps` of its samples.

    With `spectra`, the genes have mixed models of them.
    """

    def __init__(
        self,
        design: VariantDesign,
        own_samples: OwnSamples,
        variants: Spans,
        spectra: Spectra | None,
        most_gaps: int,
        workers: Workers,
    ) -> None:
        self.design, self.own_samples, self.variants = design, own_samples, variants
        self.spectra, samples = spectra or (), len(design.null_model.columns)
        classes = tally(design.coded.main.values)[0][design.tested]
        called = classes.sum(1)
        # How far a variant moves for each unit by which its centred values sum in the gaps.
        self.drifts = (np.sqrt(samples - called) / np.maximum(called - most_gaps, 1)).astype("f4")
        kind = CopyNumberFilters if own_samples.analysis.variant_type == "cnv" else GenotypeFilters
        self.filters = kind(design, own_samples, classes, most_gaps)
        self.ranks = RankDrift(design) if design.form is Form.RANKED else None
        self.tiles = [slice(k, k + _TILE) for k in range(0, len(design.tested), _TILE)]
        self.plans, self.weights, self.variances = zip(
            *workers.map(self._planned, self.tiles), strict=True
        )

    def _planned(self, tile: slice) -> tuple[SegmentPlan, list[Floats], Floats]:
        """The last is variants by levels: each variance over that of least squares, or 0."""
        design, rows = self.design, self.design.tested[tile]
        plan, variances = SegmentPlan(design, rows, np.arange(len(rows)), Workers(1)), np.ones(1)
        if self.spectra:
            column = design.columns(rows)[0]
            variances = np.hstack([(column @ s.axes) ** 2 @ s.weights.T for s in self.spectra])
            variances /= design.gram.after[rows]
        reliable = ~is_unreliable(design, design.gram.weights[None], rows)
        variances = variances * reliable[:, None] * (1 - _SHARE_MARGIN)
        return plan, plan.weights(design), variances.astype(np.float32)

    def find(self, block: GappedBlock, cis: Spans, floors: Floats) -> tuple[Found, Ints]:
        """As `find_pairs`, and how many variants each gene met."""
        gaps, parts, tested = (~block.observed).sum(1), [], np.empty(len(floors), np.int64)
        variants = self.variants
        width = 1 << int(np.log2(np.clip(_MOST_DIRECTIONS // gaps.max(), 1, LANES)))
        for own in np.split(np.argsort(gaps, kind="stable"), range(width, len(gaps), width)):
            bounds = self._bounds(block, own, width)
            self.filters.apply(bounds, block.observed[own])
            for gene, bound in zip(own.tolist(), bounds, strict=True):
                near = (variants.last >= cis.first[gene]) & (variants.first <= cis.last[gene])
                bound[near] = NOT_TESTED
                found, tested[gene] = self._of_gene(block, gene, bound, floors[gene])
                parts += found
        return Found.joined(parts), tested

    def _bounds(self, block: GappedBlock, own: Ints, width: int) -> Floats:
        """Genes by variants: the largest |r| that a pair can have."""
        models = [block.phenotypes[k].null_model for k in own]
        levels, gain = map(np.array, zip(*map(self._level_and_gain, models), strict=True))
        gaps = ~block.observed[own]
        table = _as_table(
            [
                block.residuals[own, None],
                (gaps - gaps.mean(1, keepdims=True))[:, None] / np.sqrt(gaps.sum(1))[:, None, None],
                [self._directions(*each) for each in zip(models, gaps, strict=True)],
            ],
            width,
        )
        # A missing call takes the mean of the gene's own samples, which moves the variant.
        moves = np.resize(np.sqrt(gaps.sum(1)) * gain, width).astype(np.float32)
        bounds = np.empty((len(own), len(self.design.tested)), np.float32)
        for tile, plan, weights, variances in zip(
            self.tiles, self.plans, self.weights, self.variances, strict=True
        ):
            best = plan.maxima(self.design, weights, table, as_r2=True)
            r, in_gaps = with_margin(best[:2, :, :width])
            drift = in_gaps * moves * self.drifts[tile, None]
            if self.ranks is not None:
                drift[:, : len(own)] += self.ranks.drifts(tile, gaps) * gain
            trans_gaps.bound_correlations(r, drift, variances, levels, best[2:], bounds, tile.start)
        return bounds

    def _level_and_gain(self, model: NullModel) -> tuple[int, float]:
        """Its place among the levels of all the spectra, and the most that whitening stretches."""
        if not isinstance(model, MixedModel):
            return 0, 1.0
        weights = model.spectrum.weights
        first = self.spectra.index(model.spectrum) * len(weights)
        return first + model.level, weights[model.level].max() ** 0.5

    def _directions(self, model: NullModel, gaps: Bools) -> Floats:
        whole = self.design.null_model
        if isinstance(model, MixedModel):
            axes = model.spectrum.axes
            precision = axes[gaps] * model.spectrum.weights[model.level] @ axes.T
        else:
            precision = whole.residuals(1.0 * (np.flatnonzero(gaps)[:, None] == whole.columns))
        values, vectors = np.linalg.eigh(precision[:, gaps])
        # Fewer than the gaps, if some covariate marks only those samples.
        kept = slice(len(values) - (whole.dof - model.dof), None)
        return (vectors[:, kept] / np.sqrt(values[kept])).T @ precision

    def _of_gene(
        self, block: GappedBlock, gene: int, bound: Floats, floor: Any
    ) -> tuple[list[Found], int]:
        phenotype, observed = block.phenotypes[gene], block.observed[gene]
        top = np.array([np.argmax(bound * (bound < 1))])
        # Only an exact fit shows how high a lead is.
        least = self._fit(phenotype, observed, gene, top[bound[top] >= 0]).score.max(initial=0)
        floor = min(floor, least * (1 - 1e-9))
        scale = Scale.of(self.design.form, phenotype.null_model.dof)
        # Where the test may have two terms, one term reaches the same score with the least r².
        r2 = floor if scale.terms == 1 else tails.r2_of_p(np.exp(scale.log_p(floor)), scale.dof + 1)
        wanted = np.flatnonzero(bound >= np.sqrt(r2))
        parts = [
            self._fit(phenotype, observed, gene, some)
            for some in self.design.blocks(wanted) or [wanted]
        ]
        untestable = len(wanted) - sum(len(part.gene) for part in parts)
        return [p[p.score >= floor] for p in parts], int(np.count_nonzero(bound >= 0)) - untestable

    def _fit(self, phenotype: AdjustedPhenotype, observed: Bools, gene: int, some: Ints) -> Found:
        """The pairs with these variants that can be tested."""
        model, rows = phenotype.null_model, self.design.tested[some]
        own = self.own_samples.design(self.design, rows, observed)
        wide = own.columns(np.arange(len(rows)))
        narrow = [model.narrowed(column) for column in wide]
        gram = model.grams([model], wide if model.scans_all_samples else narrow)[0]
        fits = Fits(own.form, gram.weights, np.array(narrow) @ phenotype.residual, model.dof)
        found = Found(
            np.full(len(rows), gene), some, fits.scores(Scale.of(own.form, model.dof)), fits
        )
        return found[(own.coded.verdict == Verdict.TESTED) & gram.estimable[:, 0]]


def _as_table(parts: Sequence[Sequence[Floats] | Floats], width: int) -> Floats:
    """Each part has rows for each gene, and starts a block of lanes. Gene k has every lane that is
    k modulo `width`."""
    sizes = [max(1, -(-max(map(len, part)) * width // LANES)) * LANES // width for part in parts]
    table = np.zeros((parts[0][0].shape[1], sum(sizes), width), np.float32)
    for part, first in zip(parts, np.cumsum([0, *sizes]), strict=False):
        for gene, rows in enumerate(part):
            table[:, first : first + len(rows), gene] = rows.T
    return table.reshape(len(table), -1)
