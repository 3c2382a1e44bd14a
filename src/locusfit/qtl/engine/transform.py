"""The transforms of a phenotype, from the values that were read to those that are tested."""

from locusfit.arrays import Floats
from locusfit.qtl.engine.coding import halves
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.options import Transform
from locusfit.stats.ranks import average_ranks, rank_normal

_RESIDUAL_ROUNDING = 1e-10
_OUTLIER_SD, _CLIPPING_ROUNDS = 4, 5


def transformed(
    raw: Floats, null_model: NullModel, transform: Transform, ranked: bool = False
) -> Floats:
    """Phenotypes by samples. Each stratum is transformed on its own."""
    if null_model.variable is not None:
        values = _for_interaction(raw, null_model, transform)
        return average_ranks(values) / (values.shape[1] + 1) if ranked else values
    values = raw.copy()
    for members, own in zip(null_model.stratum_members, null_model.stratum_models, strict=True):
        part = raw[:, members]
        if transform != "none":
            part = rank_normal(part)
        if transform == "residual-normal":
            part = rank_normal(own.residuals(part), _RESIDUAL_ROUNDING)
        values[:, members] = average_ranks(part) / (len(members) + 1) if ranked else part
    return values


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
