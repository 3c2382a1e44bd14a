"""Expression by genotype at a lead, as points that carry nothing of whose they are."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.qtl.inspect.leads import Lead, Leads
from locusfit.qtl.results.refit import LeadFit
from locusfit.qtl.study.study import Study

_DECOYS = 5
_SECRET_PHENOTYPES = 100
_MOST_CLASSES = 12
_GENOTYPE_STEPS = 20
_FEWEST_SHOWN = 25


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

    The fit has `n` samples. The clouds lack those that are withheld or have no genotype.
    """

    population: str | None
    n: int
    not_shown: int
    r2: float | None
    mlog10p: float | None
    clouds: list[Cloud]


def effect_views(
    context: Leads, leads: Sequence[Lead], withheld: Sequence[int] = (), most: int | None = None
) -> list[list[EffectView]]:
    """For each lead, a view for each population, with about `most` points among them all.

    Values are partial residuals: the phenotype as tested, less the covariates' part of the full
    fit. The `withheld` samples are in the fit, but not in the points, counts or means.
    """
    own: dict[int, LeadFit] = {}
    for analysis, places in context.by_analysis(leads):
        found = context.fits(analysis, [leads[k] for k in places])
        own |= {places[k]: fit for k, fit in found.items()}
    swapped = {k: fit.swapped for k, fit in own.items()}
    hidden = _hidden(context.study, withheld)
    views: list[list[EffectView]] = [[] for _ in leads]
    share = most and most // len({analysis.population for analysis in context.analyses})
    for analysis in context.analyses:
        places = [
            k for k in swapped if leads[k].get("variant_type", "snp") == analysis.variant_type
        ]
        guests = [k for k in places if leads[k].get("population") != analysis.population]
        found = context.fits(analysis, [leads[k] for k in guests], [swapped[k] for k in guests])
        fits = {k: own[k] for k in places if k not in guests}
        fits |= {guests[k]: fit for k, fit in found.items()}
        for k in places:
            if fit := fits.get(k):
                shown = ~np.isnan(fit.genotype) & ~hidden[fit.samples]
                clouds, absent = _clouds(context, fit, shown, share), int((~shown).sum())
                views[k].append(
                    EffectView(analysis.population, len(shown), absent, fit.r2, fit.mlog10p, clouds)
                )
    return views


def _hidden(study: Study, withheld: Sequence[int]) -> Bools:
    """The withheld samples, and a few more of their populations.

    Without those, the allele frequency less the points would give the withheld genotypes. They
    are the same for every gene, or genes that share a lead would let them be averaged away, and
    are drawn from exact phenotypes, which no page holds.
    """
    hidden = np.zeros(len(study.samples), bool)
    groups = np.zeros(len(hidden)) if study.populations is None else study.populations
    secret = hashlib.sha256(study.values[:_SECRET_PHENOTYPES].tobytes()).digest()
    order = np.random.default_rng(list(secret)).permutation(len(hidden))
    hidden[list(withheld)] = True
    for group in np.unique(groups[hidden]):
        hidden[order[((groups == group) & ~hidden)[order]][:_DECOYS]] = True
    return hidden


def _clouds(context: Leads, fit: LeadFit, shown: Bools, most: int | None) -> list[Cloud]:
    phenotype, variable = fit.phenotype, fit.phenotype.null_model.variable
    centre, curve = phenotype.values.mean(), fit.terms.sum(0)
    value = centre + fit.adjusted - fit.explained + curve
    parts: list[tuple[str | None, Bools, Floats]] = [(None, shown, curve)]
    if variable is not None:  # only its half is shown: the variable itself would link the genes
        parts = []
        for name, half in _halves(context, fit.samples):
            if half.any():
                shift = variable[half].mean() - variable.mean()
                parts.append((name, half & shown, fit.main * (fit.coefficients @ [1, shift])))
    genotype = _coarse(fit.genotype)
    return [
        _cloud(name, genotype[kept], value[kept], centre + line[kept], most and most // len(parts))
        for name, kept, line in parts
        if kept.any()
    ]


def _halves(context: Leads, samples: Ints) -> list[tuple[str, Bools]]:
    variable, name = context.study.variable, context.study.variable_name
    assert variable is not None
    levels, own = np.unique(variable), variable[samples]
    if len(levels) == 2:
        return [(f"{name}: {level:g}", own == level) for level in levels]
    cut = min(np.median(variable), levels[-2])
    return [(f"{name} ≤ {cut:.3g}", own <= cut), (f"{name} > {cut:.3g}", own > cut)]


def _coarse(genotype: Floats) -> Floats:
    """An exact dosage or log ratio would mark its owner in every gene that shares the lead."""
    called = genotype[~np.isnan(genotype)]
    if (called == np.rint(called)).all() or not np.ptp(called):
        return genotype
    step = 2.0 ** np.rint(np.log2(np.ptp(called) / _GENOTYPE_STEPS))
    return np.rint(genotype / step) * step


def _cloud(
    name: str | None, genotype: Floats, value: Floats, fit: Floats, most: int | None
) -> Cloud:
    order = np.lexsort((value, genotype))
    genotype, value, fit = genotype[order], value[order], fit[order]
    levels, first, counts = np.unique(genotype, return_index=True, return_counts=True)
    classes, starts, sizes = np.unique(np.rint(genotype), return_index=True, return_counts=True)
    means = np.add.reduceat(value, starts) / sizes
    whole = np.mean(np.abs(genotype - np.rint(genotype)) < 0.2) > 0.6 and genotype[0] > -0.2
    if len(classes) > _MOST_CLASSES or not whole:
        classes, sizes, means = classes[:0], sizes[:0], means[:0]
    kept = np.arange(len(value))
    if most is not None and len(value) > most:  # evenly spaced quantiles of each genotype
        fewest = min(_FEWEST_SHOWN, max(most // len(levels), 1))
        wanted = np.minimum(counts, np.maximum(counts * most // len(value), fewest))
        spans = zip(first, first + counts - 1, wanted, strict=True)
        kept = np.rint(np.concatenate([np.linspace(*span) for span in spans])).astype(int)
    line = np.add.reduceat(fit, first) / counts
    return Cloud(name, genotype[kept], value[kept], levels, line, classes, sizes, means)
