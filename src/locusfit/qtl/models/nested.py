"""One gene's model, and how well that way of fitting predicts people whom it has not seen."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from locusfit.arrays import Floats, Ints
from locusfit.regression.penalised.cross_validation import make_folds
from locusfit.regression.penalised.elastic_net import elastic_net_cv
from locusfit.regression.penalised.group_lasso import population_lasso_cv
from locusfit.regression.penalised.path import CrossValidation
from locusfit.stats import tails

OUTER_FOLDS, INNER_FOLDS = 5, 10
_DIFFERENCE_P = 0.2  # with less evidence the joint model seldom wins, and it is much the slower
_JOINT_PENALTIES = 8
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
    centred = _centred(X, population)
    outer = make_folds(len(y), OUTER_FOLDS, strata=population, groups=_enough(families), seed=seed)
    held_out = np.empty((count, len(y)))
    for fold in range(OUTER_FOLDS):
        seen = outer != fold
        kin = None if families is None else families[seen]
        present, among = np.unique(population[seen], return_inverse=True)
        predicted = fit_weights(X[seen], y[seen], among, l1_ratio, seed, kin) @ centred[~seen].T
        # A population that is one family is held out whole, and the others predict it.
        held_out[:, ~seen] = np.bincount(among) @ predicted / len(among)
        held_out[np.ix_(present, ~seen)] = predicted
    return GeneModel(fit_weights(X, y, population, l1_ratio, seed, families), held_out)


def fit_weights(
    X: Floats, y: Floats, population: Ints, l1_ratio: float, seed: int, families: Ints | None = None
) -> Floats:
    """Populations by variants: pooled, or each one's own, whichever cross-validates better."""
    count = population.max() + 1
    if count > 1:
        X, y = _centred(X, population), _centred(y, population)
    if not (np.ptp(y) > 0 and np.ptp(X, axis=0).any()):
        return np.zeros((count, X.shape[1]))
    folds = make_folds(len(y), INNER_FOLDS, strata=population, groups=_enough(families), seed=seed)
    pooled = elastic_net_cv(X, y, l1_ratio, folds, stop_early=True, threads=1)
    errors = y - pooled.held_out
    # A population's own weights cannot be judged if one fold holds all of it.
    spread = all(np.ptp(folds[population == k]) for k in range(count))
    if count > 1 and spread and _difference_p(X, errors, population) < _DIFFERENCE_P:
        joint = _joint_model(X, y, population, folds, float(errors.std()))
        if np.sum((y - joint.held_out) ** 2) < errors @ errors:
            return joint.coef
    return np.tile(pooled.coef, (count, 1))


def _centred(values: Floats, population: Ints) -> Floats:
    """Less each population's mean. What is constant in a population becomes exactly 0 there."""
    centred = np.empty(values.shape)
    for k in range(population.max() + 1):
        own = values[population == k]
        own = own - own[0]
        centred[population == k] = own - own.mean(axis=0)
    return centred


def _difference_p(X: Floats, errors: Floats, population: Ints) -> float:
    """Cochran's Q for each variant's slopes on the errors: the least p, by Bonferroni."""
    member = np.eye(population.max() + 1)[population].T
    scores, information = (member * errors) @ X, member @ X**2
    dof = np.count_nonzero(information, axis=0) - 1
    scores, information = scores[:, dof > 0], information[:, dof > 0]
    apart = (scores**2 / np.where(information > 0, information, 1)).sum(axis=0)
    q = (apart - scores.sum(axis=0) ** 2 / information.sum(axis=0)) / (errors.var() or 1)
    return float(special.chdtrc(dof[dof > 0], q.clip(0)).min(initial=1) * max(len(q), 1))


def _joint_model(
    X: Floats, y: Floats, population: Ints, folds: Ints, noise: float
) -> CrossValidation:
    """The group lasso, down to the pull of a variant with no effect, given the SD of the `noise`.

    Below that pull noise floods in, and nearly all of a full path's time would go there.
    """
    member, spread = np.eye(population.max() + 1)[population].T, X.std(axis=0)
    pulls = np.linalg.norm((member * y) @ X, axis=0) / np.where(spread > 0, spread, 1) / len(y)
    least = min(1.1 * noise / np.sqrt(len(y)), pulls.max() / 2)
    lambdas = np.geomspace(pulls.max(), least, _JOINT_PENALTIES)
    fit = population_lasso_cv(X, y, population, folds, lambdas=lambdas, tolerance=1e-3, threads=1)
    left = float(np.std(y - fit.held_out))
    if fit.index_min == len(lambdas) - 1 and 0.01 * y.std() < left < 0.7 * noise:
        return _joint_model(X, y, population, folds, left)  # most of the noise was signal
    return fit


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
