"""One gene's model, and how well that way of fitting predicts people whom it has not seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.regression.penalised.cross_validation import make_folds
from locusfit.regression.penalised.elastic_net import elastic_net_cv
from locusfit.regression.penalised.group_lasso import population_lasso_cv
from locusfit.stats import tails

OUTER_FOLDS, INNER_FOLDS = 5, 10
_JOINT_PENALTIES = 34  # every third of the usual 100: each costs far more than an elastic net's
FEWEST_SAMPLES, FEWEST_PER_POPULATION = 20, 5


@dataclass(frozen=True)
class GeneModel:
    """`weights` is populations by variants. `held_out` is populations' weights by samples."""

    weights: Floats
    held_out: Floats


def nested_fit(
    X: Floats, y: Floats, population: Ints, l1_ratio: float, seed: int, families: Ints | None = None
) -> GeneModel:
    """λ is chosen inside each outer fold, and no fold parts a family. Populations count from 0."""
    count = int(population.max()) + 1
    # Held-out predictions leave out the intercepts, whose noise opposes the held-out values.
    centred = X - np.array([X[population == k].mean(0) for k in range(count)])[population]
    outer = make_folds(len(y), OUTER_FOLDS, strata=population, groups=_enough(families), seed=seed)
    held_out = np.empty((count, len(y)))
    for fold in range(OUTER_FOLDS):
        seen = outer != fold
        kin = None if families is None else families[seen]
        held_out[:, ~seen] = (
            fit_weights(X[seen], y[seen], population[seen], l1_ratio, seed, kin) @ centred[~seen].T
        )
    return GeneModel(fit_weights(X, y, population, l1_ratio, seed, families), held_out)


def fit_weights(
    X: Floats, y: Floats, population: Ints, l1_ratio: float, seed: int, families: Ints | None = None
) -> Floats:
    """Populations by variants, at the λ with the least cross-validated error."""
    if not (np.ptp(y) > 0 and np.ptp(X, axis=0).any()):
        return np.zeros((population.max() + 1, X.shape[1]))
    search: dict[str, Any] = {"folds": INNER_FOLDS, "stop_early": True, "threads": 1, "seed": seed}
    search["fold_groups"] = _enough(families)
    if population.any():
        return population_lasso_cv(X, y, population, n_lambdas=_JOINT_PENALTIES, **search).coef
    return elastic_net_cv(X, y, l1_ratio, **search).coef[None]


def _enough(families: Ints | None) -> Ints | None:
    return None if families is None or len(np.unique(families)) < INNER_FOLDS else families


def accuracy(predicted: Floats, y: Floats) -> tuple[float, float]:
    """r², which is 0 for a negative correlation, and its one-sided p-value.

    In cross-validation each pair of people counts twice, once with each predicting the other.
    That doubles the variance of the correlation under the null, and the test allows for it.
    """
    if not (np.ptp(predicted) > 0 and np.ptp(y) > 0):
        return 0.0, 1.0
    r, dof = float(np.corrcoef(predicted, y)[0, 1]), len(y) - 2
    half = float(np.exp(tails.log_p_of_t(r * np.sqrt(dof / 2 / max(1 - r * r, 1e-16)), dof))) / 2
    return (r * r, half) if r > 0 else (0.0, 1 - half)
