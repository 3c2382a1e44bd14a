"""The transforms of a phenotype, from the values that were read to those that are tested."""

from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.qtl.engine.coding import halves
from locusfit.qtl.engine.gaps import GappedRows
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.engine.spread import evenly_spread
from locusfit.qtl.options import Transform
from locusfit.stats.basis import row_dots
from locusfit.stats.ranks import rank_normal, relative_ranks

_RESIDUAL_ROUNDING = 1e-10
_MOST_EXPLAINED = 0.02  # of the scores' variance, for their residuals to have their shape
_OUTLIER_SD, _CLIPPING_ROUNDS = 4, 5


def transformed(
    raw: Floats,
    null_model: NullModel | GappedRows,
    transform: Transform,
    ranked: bool = False,
    ancestry: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Phenotypes by samples, with each stratum transformed on its own, and a scale for each.

    The second transform of `residual-normal` stretches the residuals to variance 1. The scale
    undoes that, so that slopes are in the units of the first, as other programs report them.
    It evens out their spread along any axes of `ancestry`, unless strata already part them.
    """
    scale = np.ones(len(raw))
    if isinstance(null_model, NullModel) and null_model.variable is not None:
        scores = _for_interaction(raw, null_model, transform)
        return relative_ranks(scores) if ranked else scores, scale
    once, scores = raw.copy(), np.empty(raw.shape)
    for k, members in enumerate(null_model.stratum_members):
        part = raw[:, members]
        if transform != "none":
            once[:, members] = part = rank_normal(part)
        if transform == "residual-normal":
            part = null_model.stratum_models[k].residuals(part) + 0 * part  # gaps stay NaN
            if ancestry is not None and len(null_model.stratum_members) == 1:
                part = evenly_spread(part, ancestry)
            part = rank_normal(part, _RESIDUAL_ROUNDING)
        scores[:, members] = relative_ranks(part) if ranked else part
    if transform != "residual-normal":
        return scores, scale
    rest = null_model.residuals(scores)
    after = np.linalg.norm(rest, axis=1)
    if not ranked:
        before = np.linalg.norm(null_model.residuals(once), axis=1)
        np.divide(before, after, out=scale, where=(before > 0) & (after > 0))
    # Ties that only the covariates break look normal, but are tied again once adjusted. Residuals
    # give the same tests, and permuting those gives the null its true tails.
    total = _squares(scores, null_model.stratum_members)
    explained = (after**2 < (1 - _MOST_EXPLAINED) * total) & (after**2 > _RESIDUAL_ROUNDING * total)
    scores[explained] = rest[explained] + 0 * scores[explained]
    return scores, scale


def _squares(scores: Floats, strata: Sequence[Ints]) -> Floats:
    """Each row's sum of squares about its strata's means, leaving out NaN."""
    total = np.zeros(len(scores))
    for members in strata:
        seen = np.isfinite(part := scores[:, members])
        part = np.where(seen, part, 0)
        total += row_dots(part, part) - part.sum(1) ** 2 / np.maximum(seen.sum(1), 1)
    return total


def _for_interaction(raw: Floats, null_model: NullModel, transform: Transform) -> Floats:
    """Ranking, or rescaling each stratum, turns equal slopes into unequal ones.

    So the default keeps the phenotype's own scale, and only pulls in its outliers.
    """
    if transform != "residual-normal":
        return raw if transform == "none" else rank_normal(raw)
    values = raw.copy()
    for half in halves(null_model.variable):
        for members in null_model.stratum_members:
            if len(cell := members[half[members]]):
                values[:, cell] = _without_outliers(raw[:, cell])
    return values


def _without_outliers(values: Floats) -> Floats:
    """Repeated, because an outlier inflates the standard deviation that it is judged by."""
    for _ in range(_CLIPPING_ROUNDS):
        mean, reach = values.mean(1, keepdims=True), _OUTLIER_SD * values.std(1, keepdims=True)
        values = values.clip(mean - reach, mean + reach)
    return values
