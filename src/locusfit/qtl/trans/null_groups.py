"""Groups genes whose permutations are alike, so that one genome-wide null serves each group."""

import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.kernels import permuted
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.permutations import Permutations, is_lost_in_rounding, sorted_within_strata
from locusfit.qtl.engine.shapes import FEWEST_SAMPLES, OWN, Standards, is_lopsided, shape
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.trans.phenotypes import PreparedPhenotypes

FEWEST_VARIANTS = 1000  # for a null that is not quite that of the gene's own values
_FEWEST_WITH_GAPS = 250  # below this, a few variants more or less would change the null
# A group is not split once its genes' sorted values lie this near one's, in standard deviations.
_TYPICAL_GAP, _WIDEST_GAP = 0.1, 0.25
_MOST_GROUPS = 128  # in the same samples
# The share of each stratum that a gene needs for the null of all samples, and in a large study.
_LEAST_MEASURED, _LEAST_OF_MANY = 0.75, 0.5
_LARGE_GROUP = 0.05  # of all genes
_FEWEST_PERMUTATIONS = 1000
_VALUES_AT_ONCE = 1 << 16
_GOLDEN = (5**0.5 - 1) / 2  # any run of its multiples spreads evenly, modulo 1


@dataclass(frozen=True, eq=False)
class NullGroup:
    """The study's `rows` share `permutations`, which are numbered from `first`.

    The `shapes` of those genes take turns at being permuted. The null is then right for the group
    as a whole, however much they differ.
    """

    null_model: NullModel
    shapes: Floats
    rows: Ints
    first: int
    permutations: int

    @cached_property
    def lopsided(self) -> bool:
        return bool(is_lopsided(*shape(self.shapes, self.null_model.stratum_members)).any())

    @cached_property
    def is_lost_in_rounding(self) -> bool:
        return any(is_lost_in_rounding(values, self.null_model) for values in self.shapes)

    def table(self, permutations: Permutations, batch: int) -> Floats:
        """Samples by permutations, adjusted for the covariates."""
        model, (count, samples) = self.null_model, self.shapes.shape
        if count == 1:
            table = permutations.gathered(self.shapes[0], model.columns, batch)
        else:
            order = permutations.gathered(np.arange(samples, dtype="f4"), model.columns, batch)
            number = batch * permutations.width + np.arange(permutations.width)
            turn = (number * _GOLDEN % 1 * count).astype(np.intp)
            table = self.shapes.take(turn * samples + order.astype(np.intp))
        basis = model.basis.astype(np.float32)
        permuted.unit_residuals(table, basis @ (basis.T @ table))
        return table


def plan_null_groups(
    analysis: Analysis, genes: PreparedPhenotypes, options: ScanOptions
) -> list[NullGroup]:
    """The largest comes first. Small groups get a tenth of the permutations."""
    permutations = options.permutations
    if analysis.null_model is None or not permutations:
        return []
    phenotypes, found = list(genes.phenotypes.values()), []
    if phenotypes and analysis.variants.total >= FEWEST_VARIANTS:
        standards = Standards.of(analysis.null_model, options.test == "spearman")
        size = max(1, _VALUES_AT_ONCE // len(analysis.samples))
        batches = (phenotypes[first : first + size] for first in range(0, len(phenotypes), size))
        matched = np.concatenate([standards.match(batch)[0] for batch in batches])
        for k in np.unique(matched[matched != OWN]):
            shapes = _standardised(standards.values[[k]], analysis.null_model)
            found.append((analysis.null_model, shapes, genes.rows[matched == k]))
        phenotypes = [phenotypes[k] for k in np.flatnonzero(matched == OWN)]
    by_samples = defaultdict(list)
    for phenotype in phenotypes:
        null_model = (
            analysis.null_model if _nearly_complete(phenotype, analysis) else phenotype.null_model
        )
        by_samples[null_model.samples_key].append((null_model, phenotype))
    for members in by_samples.values():
        null_model = members[0][0]
        rows = np.array([phenotype.row for _, phenotype in members])
        scores = np.array([_filled(phenotype, null_model) for _, phenotype in members])
        shapes = _standardised(sorted_within_strata(scores, null_model), null_model)
        for alike in _clusters(shapes, null_model):
            same = (shapes[alike] == shapes[alike[0]]).all()
            found.append((null_model, shapes[alike[:1] if same else alike], rows[alike]))
    groups: list[NullGroup] = []
    first, fewer = 0, min(permutations, max(_FEWEST_PERMUTATIONS, permutations // 10))
    for null_model, shapes, rows in sorted(found, key=lambda each: -len(each[2])):
        large = not groups or len(rows) >= _LARGE_GROUP * len(genes.phenotypes)
        unit = (shapes / np.sqrt(shapes.shape[1])).astype(np.float32)
        groups.append(NullGroup(null_model, unit, rows, first, permutations if large else fewer))
        first += groups[-1].permutations
    return groups


def _nearly_complete(phenotype: AdjustedPhenotype, analysis: Analysis) -> bool:
    """Are so few values missing that the smallest p-value has the null of all samples?"""
    assert analysis.null_model is not None
    if phenotype.null_model is analysis.null_model:
        return True
    sizes = np.bincount(analysis.null_model.strata)
    measured = np.bincount(phenotype.null_model.strata, minlength=len(sizes))
    least = _LEAST_OF_MANY if measured.sum() >= FEWEST_SAMPLES else _LEAST_MEASURED
    enough = bool((measured >= least * sizes).all())
    return enough and analysis.variants.total >= _FEWEST_WITH_GAPS


def _filled(phenotype: AdjustedPhenotype, null_model: NullModel) -> Floats:
    """The scores in the null model's samples. A gap takes its stratum's mean, and so adds nothing
    to a variant's product, as in the gene's own test."""
    own, scores = phenotype.null_model, phenotype.scores
    if len(scores) == len(null_model.columns):
        return scores
    means = np.bincount(own.strata, scores) / np.maximum(np.bincount(own.strata), 1)
    return own.widened(scores - means[own.strata], len(null_model.columns))


def _standardised(shapes: Floats, null_model: NullModel) -> Floats:
    """Each row centred in each stratum, with variance 1. The rows are overwritten."""
    for members in null_model.stratum_members:
        shapes[:, members] -= shapes[:, members].mean(1, keepdims=True)
    shapes /= np.maximum(np.abs(shapes).max(1, keepdims=True), 1e-300)
    shapes /= np.maximum(shapes.std(1, keepdims=True), 1e-300)
    return shapes


def _clusters(shapes: Floats, null_model: NullModel) -> list[Ints]:
    """The cluster whose tails vary most is halved, until all are tight or there are too many."""
    squares = shapes**2
    tails = [np.log((squares**power).mean(1) + 1e-300) / (2 * power) for power in (1.5, 2)]
    spreads = [np.sqrt(squares[:, members].mean(1)) for members in null_model.stratum_members]
    traits = np.transpose([*tails, *spreads])

    def entry(own: Ints) -> tuple[float, int, Ints]:
        gaps = np.abs(shapes[own] - shapes[own[0]])
        tight = gaps.max() <= _WIDEST_GAP and (gaps**2).mean(1).max() <= _TYPICAL_GAP**2
        return 0 if tight else -traits[own].var(0).sum() * len(own), own[0], own

    heap = [entry(np.arange(len(shapes)))]
    while heap[0][0] < -1e-12 and len(heap) < _MOST_GROUPS:
        own = heapq.heappop(heap)[2]
        centred = traits[own] - traits[own].mean(0)
        upper = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        heapq.heappush(heap, entry(own[upper]))
        heapq.heappush(heap, entry(own[~upper]))
    return [own for _, _, own in sorted(heap, key=lambda each: each[1])]
