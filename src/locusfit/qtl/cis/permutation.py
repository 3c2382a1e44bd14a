"""The null maxima of cis windows, shared between genes wherever that is exact."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.cis.locus import Locus, PhenotypeGroup
from locusfit.qtl.engine.association import within_share
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.gene_level import gene_pvalues
from locusfit.qtl.engine.maxima import WindowPlan
from locusfit.qtl.engine.permutations import (
    Permutations,
    Tables,
    is_lopsided,
    sorted_within_strata,
)

_GENES_PER_FIT = 64
_PLANS_KEPT = 4


def permutation_tests(
    groups: Sequence[PhenotypeGroup],
    permutations: Permutations,
    loosest: float,
    workers: Workers,
    advance: Advance,
) -> pl.DataFrame:
    """Each group's gene-level columns, in order."""
    null = np.empty((len(groups), permutations.count), np.float32)
    sharing = sorted(_sharing_a_null(groups), key=len, reverse=True)
    plans = Plans([locus for group in groups for locus in group.loci], workers)

    def permute(sharers: list[int]) -> None:
        if len(sharers) == 1:
            group = groups[sharers[0]]
            null[sharers] = OwnNull(group, plans, workers).maxima(group, permutations)
        else:
            loci = [groups[k].loci[0] for k in sharers]
            tables = _tables(loci[0], loci[0].design, permutations, False, sharers is sharing[0])
            null[sharers] = plans.of(loci).maxima(loci[0].design, permutations, tables, workers)
        advance(sum(len(groups[k].loci) for k in sharers))

    def summarise(first: int) -> pl.DataFrame:
        part = slice(first, first + _GENES_PER_FIT)
        return summarised(groups[part], null[part], loosest)

    workers.map(permute, sharing)
    return pl.concat(workers.map(summarise, range(0, len(groups), _GENES_PER_FIT)))


def summarised(groups: Sequence[PhenotypeGroup], null: Floats, loosest: float) -> pl.DataFrame:
    observed = np.array([group.score for group in groups])
    for maxima, group in zip(null, groups, strict=True):
        share = max(locus.phenotype.null_model.informative_share for locus in group.loci)
        maxima[:] = within_share(maxima, share)
    distrusted = [
        group.loci[0].design.form is not Form.PRODUCT
        and any(is_lopsided(locus.phenotype.scores) for locus in group.loci)
        for group in groups
    ]
    return gene_pvalues(null, observed, [g.scale for g in groups], loosest, np.array(distrusted))


class Plans:
    """The windows of many loci are planned together, so that no variant is planned twice.

    A design that serves one locus is planned when asked for: a group may have hundreds of those.
    """

    def __init__(self, loci: Sequence[Locus], workers: Workers) -> None:
        self._workers = workers
        self._windows: dict[VariantDesign, dict[tuple[int, int], int]] = defaultdict(dict)
        for locus in loci:
            windows = self._windows[locus.design]
            windows.setdefault((locus.start, locus.end), len(windows))
        uses = Counter(locus.design for locus in loci)
        self._shared = {design: self._whole(design) for design in uses if uses[design] > 1}

    def of(self, loci: Sequence[Locus]) -> WindowPlan:
        """For loci that share a design."""
        design = loci[0].design
        if design not in self._shared:
            return self._whole(design)
        return self._shared[design].excerpt([self._windows[design][x.start, x.end] for x in loci])

    def _whole(self, design: VariantDesign) -> WindowPlan:
        return WindowPlan(design, np.array(list(self._windows[design])), self._workers)


class OwnNull:
    """The null of one group, also after further variants have joined its covariates."""

    def __init__(self, group: PhenotypeGroup, plans: Plans, workers: Workers) -> None:
        self._workers, self._jointly = workers, len(group.loci) > 1
        loci = {locus.phenotype.row: locus for locus in group.loci}
        # A plan may hold a dense copy of its window, so a large group cannot keep them all.
        self._plan = lru_cache(_PLANS_KEPT)(lambda row: plans.of([loci[row]]))

    def maxima(self, group: PhenotypeGroup, permutations: Permutations) -> Floats:
        """1 by permutations. A group's phenotypes move together, which keeps their correlation."""
        best = np.zeros((1, permutations.count), np.float32)
        for locus in group.loci:
            design = locus.design
            if locus.conditioning:
                design = design.given(np.array(locus.conditioning))
            tables = _tables(locus, design, permutations, self._jointly)
            own = self._plan(locus.phenotype.row).maxima(
                design, permutations, tables, self._workers
            )
            np.maximum(best, group.scale.approximate_score_of(own, design.scale), out=best)
        return best


def _sharing_a_null(groups: Sequence[PhenotypeGroup]) -> list[list[int]]:
    sharing: dict[object, list[int]] = defaultdict(list)
    for k, group in enumerate(groups):
        phenotype, design = group.loci[0].phenotype, group.loci[0].design
        if len(group.loci) > 1 or design.form is Form.PRODUCT:
            sharing[k].append(k)
        else:
            ordered = sorted_within_strata(phenotype.scores, design.null_model)
            sharing[design, ordered.tobytes()].append(k)
    return list(sharing.values())


def _tables(
    locus: Locus,
    design: VariantDesign,
    permutations: Permutations,
    jointly: bool,
    keep: bool = False,
) -> Tables:
    """Under a mixed model too the null is that of least squares, since it depends on LD alone."""
    phenotype, plain = locus.phenotype, design.null_model
    if design.form is Form.PRODUCT:
        lead = np.abs(locus.dots[0] * locus.fits().weights[:, 0]).argmax()
        return permutations.wild(
            phenotype.independent_errors, plain, locus.columns(np.array([lead]))[0][0]
        )
    scores = phenotype.scores if jointly else sorted_within_strata(phenotype.scores, plain)
    return permutations.permuted(scores, plain, keep)
