"""Groups genes whose permutations are alike, so that one genome-wide null serves each group."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.permutations import sorted_within_strata
from locusfit.qtl.engine.shapes import OWN, Standards
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.trans.phenotypes import PreparedPhenotypes

# How far a gene's sorted values may lie from its group's, in standard deviations.
_TYPICAL_GAP, _WIDEST_GAP = 0.1, 0.25
_LEAST_MEASURED = 0.9  # of each stratum, for a gene to use the null of all samples
_FEWEST_VARIANTS = 1000  # below this, a few variants more or less would change the null
_LARGE_GROUP = 0.05  # of all genes
_FEWEST_PERMUTATIONS = 1000
_VALUES_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class NullGroup:
    """The study's `rows` share `permutations` of `values`. These are numbered from `first`."""

    null_model: NullModel
    values: Floats
    rows: Ints
    first: int
    permutations: int


def plan_null_groups(
    analysis: Analysis, genes: PreparedPhenotypes, options: ScanOptions
) -> list[NullGroup]:
    """The largest comes first. Small groups get a tenth of the permutations."""
    permutations = options.permutations
    if analysis.null_model is None or not permutations:
        return []
    phenotypes, found = list(genes.phenotypes.values()), []
    if phenotypes and analysis.variants.total >= _FEWEST_VARIANTS:
        standards = Standards.of(analysis.null_model, options.test == "spearman")
        size = max(1, _VALUES_AT_ONCE // len(analysis.samples))
        batches = (phenotypes[first : first + size] for first in range(0, len(phenotypes), size))
        matched = np.concatenate([standards.match(batch)[0] for batch in batches])
        for k in np.unique(matched[matched != OWN]):
            found.append((analysis.null_model, standards.values[k], genes.rows[matched == k]))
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
        shapes = np.array([_shape(phenotype, null_model) for _, phenotype in members])
        found += [(null_model, shapes[k].copy(), rows[alike]) for k, alike in _clusters(shapes)]
    groups: list[NullGroup] = []
    first, fewer = 0, min(permutations, max(_FEWEST_PERMUTATIONS, permutations // 10))
    for null_model, values, rows in sorted(found, key=lambda each: -len(each[2])):
        large = not groups or len(rows) >= _LARGE_GROUP * len(genes.phenotypes)
        groups.append(NullGroup(null_model, values, rows, first, permutations if large else fewer))
        first += groups[-1].permutations
    return groups


def _nearly_complete(phenotype: AdjustedPhenotype, analysis: Analysis) -> bool:
    """Are so few values missing that the smallest p-value has the null of all samples?"""
    assert analysis.null_model is not None
    if phenotype.null_model is analysis.null_model:
        return True
    sizes = np.bincount(analysis.null_model.strata)
    measured = np.bincount(phenotype.null_model.strata, minlength=len(sizes))
    return (
        analysis.variants.total >= _FEWEST_VARIANTS
        and bool((measured >= _LEAST_MEASURED * sizes).all())
        and 2 * len(np.unique(phenotype.raw)) > len(phenotype.raw)
    )


def _shape(phenotype: AdjustedPhenotype, null_model: NullModel) -> Floats:
    """Sorted and centred in each stratum, stretched to the null model's size, with variance 1."""
    ordered = sorted_within_strata(phenotype.scores, phenotype.null_model)
    shape = np.empty(len(null_model.columns))
    for own, members in zip(
        phenotype.null_model.stratum_members, null_model.stratum_members, strict=True
    ):
        if len(own) < len(members):
            own = own[((np.arange(len(members)) + 0.5) * len(own) / len(members)).astype(int)]
        part = ordered[own]
        shape[members] = part - part.sum() / len(part)
    shape /= np.abs(shape).max()
    return shape / np.sqrt(shape @ shape / len(shape))


def _clusters(shapes: Floats) -> Iterator[tuple[int, Ints]]:
    """The commonest shape that is left leads, and takes all those close to it."""
    copies = defaultdict(list)
    for k, shape in enumerate(shapes):
        copies[shape.tobytes()].append(k)
    groups = sorted(copies.values(), key=len, reverse=True)
    distinct = shapes[[group[0] for group in groups]]
    left = np.arange(len(groups))
    while len(left):
        leader = distinct[left[0]]
        ends_agree = np.abs(distinct[left[:, None], [0, -1]] - leader[[0, -1]]).max(1)
        near = left[ends_agree <= _WIDEST_GAP]
        gaps = np.abs(distinct[near] - leader)
        near = near[(gaps.max(1) <= _WIDEST_GAP) & ((gaps**2).mean(1) <= _TYPICAL_GAP**2)]
        yield groups[left[0]][0], np.sort(np.concatenate([groups[k] for k in near]))
        left = np.setdiff1d(left, near, assume_unique=True)
