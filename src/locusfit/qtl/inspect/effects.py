"""Expression by genotype at a lead, with a point for each sample, for a figure."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.inspect.leads import Lead, Leads, analysis_name_of
from locusfit.qtl.results.refit import LeadFit
from locusfit.qtl.study.study import Study

_MOST_CLASSES = 12
_GENOTYPE_STEPS = 20


@dataclass(frozen=True)
class Cloud:
    """Points sorted by genotype and then by value, the model's fit, and each genotype's mean.

    `classes`, `sizes` and `means` are empty where genotypes are not near a few whole numbers.
    """

    name: str | None
    genotype: Floats
    value: Floats
    levels: Floats
    fit: Floats
    classes: Floats
    sizes: Ints
    means: Floats


@dataclass(frozen=True)
class EffectView:
    """One population. It has two clouds under an interaction, and otherwise one.

    The fit has `n` samples. The clouds lack those that have no genotype.
    """

    population: str | None
    n: int
    not_shown: int
    r2: float | None
    mlog10p: float | None
    clouds: list[Cloud]


def effect_views(context: Leads, leads: Sequence[Lead]) -> list[list[EffectView]]:
    """For each lead, a view of its `partial_residuals` in each population."""
    own: dict[int, LeadFit] = {}
    for analysis, places in context.by_analysis(leads):
        found = context.fits(analysis, [leads[k] for k in places])
        own |= {places[k]: fit for k, fit in found.items()}
    swapped = {k: fit.swapped for k, fit in own.items()}
    views: list[list[EffectView]] = [[] for _ in leads]
    for analysis in context.analyses:
        places = [
            k for k in swapped if leads[k].get("variant_type", "snp") == analysis.variant_type
        ]
        guests = [k for k in places if analysis_name_of(leads[k]) != analysis.name]
        found = context.fits(analysis, [leads[k] for k in guests], [swapped[k] for k in guests])
        fits = {k: own[k] for k in places if k not in guests}
        fits |= {guests[k]: fit for k, fit in found.items()}
        for k in places:
            if fit := fits.get(k):
                shown = ~np.isnan(fit.genotype)
                clouds, absent = _clouds(context.study, fit, shown), int((~shown).sum())
                views[k].append(
                    EffectView(analysis.name, len(shown), absent, fit.r2, fit.mlog10p, clouds)
                )
    return views


def partial_residuals(
    study: Study,
    samples: Ints,
    phenotypes: Sequence[AdjustedPhenotype],
    columns: Floats,
    slopes: Floats,
) -> tuple[Floats, Floats]:
    """Leads by `samples`: the phenotype less the covariates' part of the full fit, and the fit.

    `columns` is terms by leads by samples, and `slopes` terms by leads. Both results are NaN where
    a phenotype is missing. Under an interaction, the fit is at the mean of the sample's half.
    """
    curve = np.einsum("tl,tls->ls", slopes, columns)
    value, line = np.full((2, *curve.shape), np.nan)
    by_model = defaultdict(list)
    for k, phenotype in enumerate(phenotypes):
        by_model[phenotype.null_model.least_squares].append(k)
    for model, own in by_model.items():
        seen, values = model.observed(len(samples)), np.array([phenotypes[k].values for k in own])
        cells, centre = np.ix_(np.array(own), np.flatnonzero(seen)), values.mean(1, keepdims=True)
        fitted = curve[cells]
        value[cells] = centre + model.residuals(values - fitted) + fitted
        if model.variable is not None:
            centred, shift = model.variable - model.variable.mean(), np.zeros(len(model.variable))
            for _, half in halves(study, samples[seen]):
                shift[half] = centred[half].mean() if half.any() else 0
            fitted = columns[0][cells] * (slopes[0, own, None] + slopes[1, own, None] * shift)
        line[cells] = centre + fitted
    return value, line


def halves(study: Study, samples: Ints) -> list[tuple[str, Bools]]:
    """An interaction variable's two levels, or the sides of its median, and who is in each."""
    variable, name = study.variable, study.variable_name
    assert variable is not None
    levels, own = np.unique(variable), variable[samples]
    if named := re.fullmatch(r"(.+?)=(.+) \(reference: (.+)\)", name or ""):
        return [(f"{named[1]}: {named[3]}", own == 0), (f"{named[1]}: {named[2]}", own == 1)]
    if len(levels) == 2:
        return [(f"{name}: {level:g}", own == level) for level in levels]
    cut = min(np.median(variable), levels[-2])
    return [(f"{name} ≤ {cut:.3g}", own <= cut), (f"{name} > {cut:.3g}", own > cut)]


def near_whole(genotype: Floats) -> bool:
    """Are these mostly counts, as log ratios and uncertain dosages are not?"""
    return bool(np.mean(np.abs(genotype - np.rint(genotype)) < 0.2) > 0.6 and genotype.min() > -0.2)


def _clouds(study: Study, fit: LeadFit, shown: Bools) -> list[Cloud]:
    (value,), (line,) = partial_residuals(
        study, fit.samples, [fit.phenotype], fit.columns[:, None], fit.coefficients[:, None]
    )
    parts: list[tuple[str | None, Bools]] = [(None, shown)]
    if study.variable is not None:
        parts = [(name, half & shown) for name, half in halves(study, fit.samples)]
    genotype = _coarse(fit.genotype)
    return [_cloud(name, genotype[own], value[own], line[own]) for name, own in parts if own.any()]


def _coarse(genotype: Floats) -> Floats:
    """Dosages and log ratios in a few steps, at each of which the fit is drawn."""
    called = genotype[~np.isnan(genotype)]
    if (called == np.rint(called)).all() or not np.ptp(called):
        return genotype
    step = 2.0 ** np.rint(np.log2(np.ptp(called) / _GENOTYPE_STEPS))
    return np.rint(genotype / step) * step


def _cloud(name: str | None, genotype: Floats, value: Floats, fit: Floats) -> Cloud:
    order = np.lexsort((value, genotype))
    genotype, value, fit = genotype[order], value[order], fit[order]
    levels, first, counts = np.unique(genotype, return_index=True, return_counts=True)
    classes, starts, sizes = np.unique(np.rint(genotype), return_index=True, return_counts=True)
    means = np.add.reduceat(value, starts) / sizes
    if len(classes) > _MOST_CLASSES or not near_whole(genotype):
        classes, sizes, means = classes[:0], sizes[:0], means[:0]
    line = np.add.reduceat(fit, first) / counts
    return Cloud(name, genotype, value, levels, line, classes, sizes, means)
