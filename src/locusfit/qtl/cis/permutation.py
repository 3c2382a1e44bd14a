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
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.gene_level import gene_pvalues
from locusfit.qtl.engine.maxima import WindowPlan
from locusfit.qtl.engine.permutations import Permutations, Tables, sorted_within_strata

_GENES_PER_FIT = 64
_PLANS_KEPT = 4


def permutation_tests(
    units: Sequence[PhenotypeGroup],
    draws: Permutations,
    loosest: float,
    workers: Workers,
    advance: Advance,
) -> pl.DataFrame:
    """Each unit's gene-level columns, in order."""
    null = np.empty((len(units), draws.count), np.float32)
    families = sorted(_sharing_a_null(units), key=len, reverse=True)
    plans = Plans([locus for unit in units for locus in unit.loci], workers)

    def draw(family: list[int]) -> None:
        if len(family) == 1:
            unit = units[family[0]]
            null[family] = OwnNull(unit, plans, workers).maxima(unit, draws)
        else:
            loci = [units[k].loci[0] for k in family]
            tables = _tables(loci[0], draws, jointly=False, keep=family is families[0])
            null[family] = plans.of(loci).maxima(loci[0].design, draws, tables, workers)
        advance(sum(len(units[k].loci) for k in family))

    def summarise(first: int) -> pl.DataFrame:
        part = slice(first, first + _GENES_PER_FIT)
        return summarised(units[part], null[part], loosest)

    workers.map(draw, families)
    return pl.concat(workers.map(summarise, range(0, len(units), _GENES_PER_FIT)))


def summarised(units: Sequence[PhenotypeGroup], null: Floats, loosest: float) -> pl.DataFrame:
    observed = np.array([unit.score for unit in units])
    return gene_pvalues(null, observed, [unit.scale for unit in units], loosest)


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
    """The null of one unit, also after further variants have joined its covariates."""

    def __init__(self, unit: PhenotypeGroup, plans: Plans, workers: Workers) -> None:
        self._workers, self._jointly = workers, len(unit.loci) > 1
        loci = {locus.trait.phenotype: locus for locus in unit.loci}
        # A plan may hold a dense copy of its window, so a large group cannot keep them all.
        self._plan = lru_cache(_PLANS_KEPT)(lambda phenotype: plans.of([loci[phenotype]]))

    def maxima(self, unit: PhenotypeGroup, draws: Permutations) -> Floats:
        """1 by draws. A group's phenotypes are shuffled together, which keeps their correlation."""
        best = np.zeros((1, draws.count), np.float32)
        for locus in unit.loci:
            plan, tables = self._plan(locus.trait.phenotype), _tables(locus, draws, self._jointly)
            own = plan.maxima(locus.design, draws, tables, self._workers)
            np.maximum(best, unit.scale.approximate_score_of(own, locus.design.scale), out=best)
        return best


def _sharing_a_null(units: Sequence[PhenotypeGroup]) -> list[list[int]]:
    families: dict[object, list[int]] = defaultdict(list)
    for k, unit in enumerate(units):
        trait, design = unit.loci[0].trait, unit.loci[0].design
        if len(unit.loci) > 1 or design.form is Form.PRODUCT:
            families[k].append(k)
        else:
            families[design, sorted_within_strata(trait.values, trait.cohort).tobytes()].append(k)
    return list(families.values())


def _tables(locus: Locus, draws: Permutations, jointly: bool, keep: bool = False) -> Tables:
    trait, design = locus.trait, locus.design
    if design.form is Form.PRODUCT:
        lead = np.abs(locus.dots[0] * design.gram.weights[locus.rows, 0]).argmax()
        return draws.wild(trait.residual, trait.cohort, design.columns(locus.rows[[lead]])[0][0])
    values = trait.values if jointly else sorted_within_strata(trait.values, trait.cohort)
    return draws.shuffled(values, trait.cohort, design.basis, keep)
