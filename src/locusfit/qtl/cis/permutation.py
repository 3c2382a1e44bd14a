"""The null maxima of cis windows: one null for every gene that it suits, and else a gene's own."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.caching import cached_property
from locusfit.progress import Advance
from locusfit.qtl.cis.locus import Locus, PhenotypeGroup
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.engine.association import within_share
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.count_model import CountModel
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.gene_level import gene_pvalues
from locusfit.qtl.engine.maxima import WindowPlan
from locusfit.qtl.engine.permutations import (
    Permutations,
    Tables,
    is_lost_in_rounding,
    rounded,
    sorted_within_strata,
)
from locusfit.qtl.engine.shapes import FEWEST_SAMPLES, OWN, Standards

_GENES_PER_FIT = 128
_PLANS_KEPT = 4
_MANY_PERMUTATIONS = 1000
_OTHER_VARIANTS = 0.15  # the share by which a gene's variants may differ from those of its null
_ENOUGH_BEATEN = 200  # permutations that beat the lead: its p-value is then known within 7%


def permutation_tests(
    region: CisRegion,
    groups: Sequence[PhenotypeGroup],
    permutations: Permutations,
    loosest: float,
    advance: Advance = lambda _: None,
) -> pl.DataFrame:
    """Each group's gene-level columns, in order."""
    workers, loci = region.workers, [locus for group in groups for locus in group.loci]
    standards = Standards.of(region.whole.null_model, region.options.test == "spearman")
    matches, lopsided = standards.match([locus.phenotype for locus in loci])
    first = np.cumsum([0] + [len(group.loci) for group in groups[:-1]])
    distrusted = np.logical_or.reduceat(lopsided, first) & (region.whole.form is not Form.PRODUCT)
    sharing: dict[int, list[int]] = defaultdict(list)
    alone: list[int] = []
    for k, (group, standard) in enumerate(zip(groups, matches[first].tolist(), strict=True)):
        shares = standard != OWN and not region.analysis.negbin and _may_share(group, region.whole)
        (sharing[standard] if shares else alone).append(k)
    planned = [locus for k in alone for locus in groups[k].loci if _in_all_samples(locus, region)]
    plans = _Plans(region, planned + [groups[k].loci[0] for own in sharing.values() for k in own])
    nulls: dict[int, Floats] = {}

    def permute(task: int) -> None:
        if task < len(sharing):
            standard, members = sorted(sharing.items())[task]
            design = plans.design
            values, coarse = (
                standards.values[standard],
                _may_be_coarse(region, design, permutations),
            )
            tables = permutations.permuted(values, design.null_model, keep=True, coarse=coarse)
            plan = plans.of([groups[k].loci[0] for k in members])
            found = plan.maxima(design, permutations, tables, workers)
            for k, maxima in zip(members, found, strict=True):
                nulls[k] = _on_own_scale(maxima, design, groups[k].loci[0])
        else:
            members = [alone[task - len(sharing)]]
            nulls[members[0]] = _own_null(region, groups[members[0]], plans, permutations)
        advance(sum(len(groups[k].loci) for k in members))

    def summarise(members: list[int]) -> pl.DataFrame:
        null = np.array([nulls.pop(k) for k in members])
        observed, scales = (
            np.array([groups[k].score for k in members]),
            [groups[k].scale for k in members],
        )
        tests = gene_pvalues(null, observed, scales, loosest, distrusted[members])
        return tests.with_columns(_place=np.array(members))

    workers.map(permute, range(len(sharing) + len(alone)))
    by_count = defaultdict(list)
    for k in range(len(groups)):
        by_count[len(nulls[k])].append(k)
    parts = [
        members[start : start + _GENES_PER_FIT]
        for members in by_count.values()
        for start in range(0, len(members), _GENES_PER_FIT)
    ]
    return pl.concat(workers.map(summarise, parts)).sort("_place").drop("_place")


def _may_be_coarse(region: CisRegion, design: VariantDesign, permutations: Permutations) -> bool:
    """Large runs take coarse values, which halve the kernel's time, far within sampling error."""
    samples, counts = len(design.null_model.columns), region.analysis.variant_type == "snp"
    large = samples >= FEWEST_SAMPLES and permutations.count >= _MANY_PERMUTATIONS
    suits = large and counts and design.suits_coarse_tables
    return suits and not design.may_have_singletons(region.options)


def _may_share(group: PhenotypeGroup, whole: VariantDesign) -> bool:
    locus = group.loci[0]
    if len(group.loci) > 1 or locus.conditioning or whole.form is Form.PRODUCT:
        return False
    if len(locus.phenotype.scores) == len(whole.null_model.columns):
        return True
    expected = len(whole.window(locus.start, locus.end))
    return abs(len(locus.rows) - expected) <= _OTHER_VARIANTS * expected


def _in_all_samples(locus: Locus, region: CisRegion) -> bool:
    return len(locus.phenotype.scores) == len(region.analysis.samples) and not locus.conditioning


class _Plans:
    """The windows of many loci are planned together, so that no variant is planned twice."""

    def __init__(self, region: CisRegion, loci: Sequence[Locus]) -> None:
        self._region = region
        self._windows = {
            span: k for k, span in enumerate(dict.fromkeys((x.start, x.end) for x in loci))
        }
        if loci:
            self._plan = WindowPlan(self.design, np.array(list(self._windows)), region.workers)

    @cached_property
    def design(self) -> VariantDesign:
        whole = self._region.whole
        return whole if len(whole.null_model.columns) < FEWEST_SAMPLES else self._region.called

    def of(self, loci: Sequence[Locus]) -> WindowPlan:
        return self._plan.excerpt([self._windows[locus.start, locus.end] for locus in loci])


def _own_null(
    region: CisRegion, group: PhenotypeGroup, plans: _Plans, permutations: Permutations
) -> Floats:
    """It stops once the lead is clearly unremarkable. A group's phenotypes move together."""

    @lru_cache(_PLANS_KEPT)  # a plan may hold a dense copy of its window
    def prepared(locus: Locus) -> tuple[VariantDesign, WindowPlan, Tables, Floats | None]:
        if _in_all_samples(locus, region):
            design, plan = plans.design, plans.of([locus])
        else:
            design = locus.own_design(region.workers)
            plan = WindowPlan(design, np.array([[locus.start, locus.end]]), region.workers)
        weights = _count_weights(locus, design)
        coarse = _may_be_coarse(region, design, permutations)
        if weights is not None:
            coarse = coarse and design.weights_suit_coarse_tables(weights, np.flatnonzero(weights))
        tables = _tables(locus, design, permutations, len(group.loci) > 1, coarse)
        return design, plan, tables, weights

    null = np.empty(0, np.float32)
    for batches in permutations.stages:
        best = None
        for locus in group.loci:
            design, plan, tables, weights = prepared(locus)
            maxima = plan.maxima(design, permutations, tables, region.workers, batches, weights)[0]
            own = group.scale.approximate_score_of(
                _on_own_scale(maxima, design, locus), locus.scale
            )
            best = own if best is None else np.maximum(best, own)
        null = np.append(null, np.asarray(best, np.float32))
        beaten = np.count_nonzero(null > group.score)
        if beaten >= _ENOUGH_BEATEN and beaten > 2 * len(null) * (region.options.gene_alpha or 0):
            break
    return null


def _count_weights(locus: Locus, design: VariantDesign) -> Floats | None:
    """A count model's null has its own variances: its weights give some variants heavy tails."""
    model = locus.phenotype.null_model
    if not isinstance(model, CountModel):
        return None
    weights = np.zeros_like(design.gram.weights)
    if design is locus.design:
        weights[locus.rows] = locus.fits().weights
    else:
        for rows in design.blocks(design.window(locus.start, locus.end)):
            weights[rows] = model.gram(design.columns(rows)).weights
    return weights


def _on_own_scale(maxima: Floats, design: VariantDesign, locus: Locus) -> Floats:
    """Under a mixed model too the null is that of least squares, since it depends on LD alone."""
    model = locus.phenotype.null_model
    if not isinstance(model, CountModel):
        maxima = locus.scale.with_equal_p(maxima, design.scale)
    return within_share(maxima, model.informative_share)


def _tables(
    locus: Locus, design: VariantDesign, permutations: Permutations, jointly: bool, coarse: bool
) -> Tables:
    phenotype, plain = locus.phenotype, design.null_model
    if isinstance(model := phenotype.null_model, CountModel):
        errors = model.independent(phenotype.values).astype(np.float32)
        coarse = coarse and not is_lost_in_rounding(errors, plain)

        def table(batch: int) -> Floats:
            exact = model.as_residuals(permutations.gathered(errors, model.columns, batch))
            return rounded(exact, plain) if coarse else exact

        return table
    if design.form is Form.PRODUCT:
        lead = np.abs(locus.dots[0] * locus.fits().weights[:, 0]).argmax()
        main_effect = locus.columns(np.array([lead]))[0][0]
        return permutations.wild(phenotype.independent_errors, plain, main_effect)
    scores = phenotype.scores if jointly else sorted_within_strata(phenotype.scores, plain)
    coarse = coarse and not is_lost_in_rounding(scores, plain)
    return permutations.permuted(scores, plain, coarse=coarse)
