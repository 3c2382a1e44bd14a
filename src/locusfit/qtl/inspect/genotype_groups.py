"""Expression by genotype as summaries of groups, from which no one's own value can be read."""

from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.inspect.effects import halves, near_whole, partial_residuals
from locusfit.qtl.study.study import Study

QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
# `population` counts in `population_names`, and `half` in an interaction's `halves`. `people` is
# 0, and the values NaN, for a group of fewer than `FEWEST_PEOPLE`.
GROUP = np.dtype(
    [
        ("population", "<u2"),
        ("half", "u1"),
        ("people", "<u4"),
        ("genotype", "<f4"),
        ("fit", "<f4"),
        ("quantiles", "<f4", len(QUANTILES)),
    ]
)
_FEWEST_AVERAGED = 3
FEWEST_PEOPLE = _FEWEST_AVERAGED + 2
_STEPS_PER_SPREAD = 32
_MOST_CLASSES = 12
_CONTINUOUS_CLASSES = 4


def population_names(study: Study) -> list[str]:
    return [] if study.populations is None else np.unique(study.populations).tolist()


def panels(study: Study, samples: Ints) -> Ints:
    """Twice the number of each sample's population, plus its half of an interaction."""
    panel: Ints = np.zeros(len(samples), np.int64)
    if study.populations is not None:
        panel += 2 * np.searchsorted(population_names(study), study.populations[samples])
    if study.variable is not None:
        panel += halves(study, samples)[1][1]
    return panel


def genotype_groups(
    study: Study, analysis: Analysis, leads: Pairs, genotype: Floats
) -> list[bytes]:
    """The `GROUP` records of each lead. `genotype` is leads by the samples of their design.

    The groups never overlap, so none can be subtracted from another. A quantile is the mean of at
    least three people around it, never with a group's highest or lowest, and is rounded coarsely.
    """
    samples = analysis.samples[leads.design.null_model.columns]
    columns, slopes = leads.design.columns(leads.rows), leads.fits.coefficients * leads.lengths
    value, line = partial_residuals(study, samples, leads.phenotypes, np.array(columns), slopes)
    genotype = np.where(np.isnan(value), np.nan, genotype)
    panel, donor = panels(study, samples), analysis.variants.columns[samples]
    panel, (value, line, genotype) = _by_person(panel, donor, (value, line, genotype))
    value = np.where(np.isnan(value), np.nanmean(value, axis=1, keepdims=True), value)

    classes, copies = _classes(genotype, analysis.variant_type == "cnv")
    per_lead = (int(panel.max()) + 1) * (_MOST_CLASSES + 1)
    label = (panel * (_MOST_CLASSES + 1) + classes).astype(np.min_scalar_type(per_lead))
    order = np.argsort(value, axis=1)
    ranked = np.take_along_axis(value, order, 1)
    middle, step = ranked[:, [ranked.shape[1] // 2]], _rounding_steps(ranked)
    by_group = np.argsort(np.take_along_axis(label, order, 1), axis=1, kind="stable")
    in_steps = np.take_along_axis((ranked - middle) / step[:, None], by_group, 1).ravel()

    group = (label + per_lead * np.arange(len(value))[:, None]).ravel()
    sizes = np.bincount(group)
    found = np.flatnonzero((sizes > 0) & (np.arange(len(sizes)) % (_MOST_CLASSES + 1) > 0))
    lead, size, start = found // per_lead, sizes[found], (np.cumsum(sizes) - sizes)[found]
    shown = size >= FEWEST_PEOPLE

    def mean(values: Floats) -> Floats:
        return np.bincount(group, values.ravel())[found] / size

    quantiles = _smoothed_quantiles(in_steps, start, size) + middle[lead] / step[lead, None]
    records = np.zeros(len(found), GROUP)
    records["population"], records["half"] = np.divmod(found % per_lead // (_MOST_CLASSES + 1), 2)
    records["people"] = size * shown
    placed = shown | (analysis.variant_type == "snp")  # a rare copy number is itself one person's
    records["genotype"] = np.where(placed, mean(copies).round(2), np.nan)
    records["fit"] = np.where(shown, np.rint(mean(line) / step[lead]) * step[lead], np.nan)
    records["quantiles"] = np.rint(quantiles) * step[lead, None]
    edges = (lead.searchsorted(np.arange(len(value) + 1)) * GROUP.itemsize).tolist()
    packed = records.tobytes()
    return [packed[edges[k] : edges[k + 1]] for k in range(len(value))]


def _by_person(
    panel: Ints, donor: Ints, matrices: Sequence[Floats]
) -> tuple[Ints, Sequence[Floats]]:
    """A donor's samples in one panel count once, at their mean."""
    key = panel * (donor.max() + 1) + donor
    order = np.argsort(key, kind="stable")
    first = np.unique(key[order], return_index=True)[1]
    if len(first) == len(key):
        return panel, matrices
    means = []
    for each in (matrix[:, order] for matrix in matrices):
        known = np.add.reduceat(~np.isnan(each), first, axis=1, dtype=float)
        means.append(
            np.add.reduceat(np.nan_to_num(each), first, 1) / np.where(known, known, np.nan)
        )
    return panel[order][first], means


def _classes(genotype: Floats, copy_number: bool) -> tuple[Ints, Floats]:
    """Each person's class from 1, or 0 without a genotype, and where it stands on the axis.

    Dosages go to the nearest genotype. Log ratios, and very many copy numbers, go into quarters.
    """
    copies, called = np.rint(genotype), ~np.isnan(genotype)
    classes = np.where(called, copies + 1, 0)
    for k in range(len(genotype) if copy_number else 0):
        own = genotype[k, called[k]]
        levels, place = np.unique(np.rint(own), return_inverse=True)
        if len(levels) > _MOST_CLASSES or not near_whole(own):
            cuts = np.quantile(own, np.arange(1, _CONTINUOUS_CLASSES) / _CONTINUOUS_CLASSES)
            place, copies[k] = np.searchsorted(cuts, own), genotype[k]
        classes[k, called[k]] = place + 1
    return classes.astype(np.int64), copies


def _rounding_steps(ranked: Floats) -> Floats:
    """A power of two for each sorted row, from a spread that ties do not reduce to nothing."""
    quarter = ranked.shape[1] // 4
    spread = np.maximum(ranked[:, -1 - quarter] - ranked[:, quarter], ranked.std(1) / 16)
    return 2.0 ** np.rint(np.log2(np.maximum(spread, 1e-30) / _STEPS_PER_SPREAD))


def _smoothed_quantiles(values: Floats, start: Ints, size: Ints) -> Floats:
    """Groups by `QUANTILES`, from sorted runs of values. NaN where an extreme would take part."""
    width = np.maximum(size / 10, _FEWEST_AVERAGED)[:, None]
    low = size[:, None] * QUANTILES - width / 2
    inside = np.minimum(low, size[:, None] - low - width) >= 1 - 1e-9
    running = np.r_[0, np.cumsum(values)]

    def total_below(rank: Floats) -> Floats:
        whole, part = np.divmod(start[:, None] + rank * inside, 1)
        return running[whole.astype(int)] + part * values[whole.astype(int)]

    return np.where(inside, (total_below(low + width) - total_below(low)) / width, np.nan)
