"""Groups genes whose shuffles are alike, so that one genome-wide null serves each group."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.permutations import sorted_within_strata
from locusfit.qtl.trans.phenotypes import Genes, samples_key

# How far a gene's sorted values may lie from its family's, in standard deviations.
_TYPICAL_GAP, _WIDEST_GAP = 0.1, 0.25
_LEAST_MEASURED = 0.9  # of each stratum, for a gene to use the null of all samples
_FEWEST_VARIANTS = 1000  # below this, a few variants more or less would change the null
_LARGE_FAMILY = 0.05  # of all genes
_FEWEST_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class NullGroup:
    """The study's `rows` share `draws` shuffles of `values`. These are numbered from `first`."""

    cohort: NullModel
    values: Floats
    rows: Ints
    first: int
    draws: int


def plan_families(analysis: Analysis, genes: Genes, permutations: int) -> list[NullGroup]:
    """The largest comes first. Small families get a tenth of the shuffles."""
    if analysis.cohort is None or not permutations:
        return []
    by_samples = defaultdict(list)
    for trait in genes.traits.values():
        cohort = analysis.cohort if _nearly_complete(trait, analysis) else trait.cohort
        by_samples[samples_key(cohort)].append((cohort, trait))
    groups = []
    for members in by_samples.values():
        cohort = members[0][0]
        rows = np.array([trait.phenotype for _, trait in members])
        shapes = np.array([_shape(trait, cohort) for _, trait in members])
        groups += [(cohort, shapes[k].copy(), rows[alike]) for k, alike in _clusters(shapes)]
    families: list[NullGroup] = []
    first, fewer = 0, min(permutations, max(_FEWEST_DRAWS, permutations // 10))
    for cohort, values, rows in sorted(groups, key=lambda group: -len(group[2])):
        large = not families or len(rows) >= _LARGE_FAMILY * len(genes.traits)
        families.append(NullGroup(cohort, values, rows, first, permutations if large else fewer))
        first += families[-1].draws
    return families


def _nearly_complete(trait: AdjustedPhenotype, analysis: Analysis) -> bool:
    """Are so few values missing that the smallest p-value has the null of all samples?"""
    assert analysis.cohort is not None
    if trait.cohort is analysis.cohort:
        return True
    sizes = np.bincount(analysis.cohort.strata)
    measured = np.bincount(trait.cohort.strata, minlength=len(sizes))
    return (
        analysis.variants.total >= _FEWEST_VARIANTS
        and bool((measured >= _LEAST_MEASURED * sizes).all())
        and 2 * len(np.unique(trait.raw)) > len(trait.raw)
    )


def _shape(trait: AdjustedPhenotype, cohort: NullModel) -> Floats:
    """Sorted and centred in each stratum, stretched to the cohort's size, with variance 1."""
    ordered = sorted_within_strata(trait.values, trait.cohort)
    shape = np.empty(len(cohort.columns))
    for own, members in zip(trait.cohort.stratum_members, cohort.stratum_members, strict=True):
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
