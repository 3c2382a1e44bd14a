"""One condition's regression on the motif counts, with every choice repeated inside each fold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from locusfit.arrays import Floats, Ints
from locusfit.parallel import Workers
from locusfit.regression.penalised.cross_validation import make_folds
from locusfit.regression.penalised.elastic_net import elastic_net, elastic_net_cv
from locusfit.regression.stepwise import stepwise
from locusfit.regulation.options import MotifOptions

INNER_FOLDS = 5
_PENALTIES = 50
_LEAST_PENALTY = 0.003  # as a share of the first that selects nothing
_DEPENDENT = 1e-9  # of a column's sum of squares


@dataclass(frozen=True)
class NestedModels:
    """Models of growing size, step by motif, and the one that the method picks.

    Each has the intercept that makes it pass through the training means.
    """

    steps: Floats
    order: Ints
    chosen: Floats


@dataclass(frozen=True)
class ConditionFit:
    """`held_out` predicts each gene from a model that was chosen and fitted without it."""

    models: NestedModels
    intercept: float
    held_out: Floats
    train_r2: float
    cv_r2: float
    cv_r2_se: float
    train_curve: Floats
    held_out_curve: Floats


def fit_condition(X: Floats, y: Floats, options: MotifOptions, workers: Workers) -> ConditionFit:
    method, folds, seed = options.method, options.folds, options.seed
    fold_of = make_folds(len(y), folds, seed=seed)
    learn: Callable[[Floats, Floats], NestedModels]
    if method == "elastic-net":
        learn = partial(_penalised, l1_ratio=options.l1_ratio, seed=seed)
    else:
        # Stepwise selection stops well short of fitting every training gene.
        fewest = len(y) - np.bincount(fold_of).max()
        most = min(X.shape[1], fewest - 2 if method == "ols" else fewest // 2)
        learn = partial(_least_squares, most=int(most), select=method == "stepwise")

    def run(fold: int) -> tuple[NestedModels, Floats]:
        """Predictions by the chosen model and then by each step. Fold -1 is all the genes."""
        train = fold_of != fold
        known, response = X[train], y[train]
        models = learn(known, response) if _can_learn(known, response) else None
        models = models or _no_models(len(whole.steps), X.shape[1])
        centred = X[~train if fold >= 0 else train] - known.mean(axis=0)
        return models, response.mean() + centred @ np.vstack([models.chosen, models.steps]).T

    whole, fitted = run(-1)
    held_out = np.empty_like(fitted)
    for fold, (_, predictions) in enumerate(workers.map(run, range(folds))):
        held_out[fold_of == fold] = predictions
    total = (y - y.mean()) ** 2
    train_r2, held_out_r2 = (
        1 - np.mean((y[:, None] - predicted) ** 2, axis=0) / total.mean()
        for predicted in (fitted, held_out)
    )
    train_r2[np.abs(train_r2) < 1e-12] = 0  # the empty model, but for rounding
    influence = ((y - held_out[:, 0]) ** 2 - (1 - held_out_r2[0]) * total) / total.mean()
    return ConditionFit(
        models=whole,
        intercept=float(y.mean() - X.mean(axis=0) @ whole.chosen),
        held_out=held_out[:, 0].copy(),
        train_r2=float(train_r2[0]),
        cv_r2=float(held_out_r2[0]),
        cv_r2_se=float(influence.std(ddof=1) / np.sqrt(len(y))),
        train_curve=train_r2[1:],
        held_out_curve=held_out_r2[1:],
    )


def _can_learn(X: Floats, y: Floats) -> bool:
    return bool(np.ptp(y) > 0 and np.ptp(X, axis=0).any())


def _no_models(steps: int, width: int) -> NestedModels:
    return NestedModels(np.zeros((steps, width)), np.empty(0, np.intp), np.zeros(width))


def _penalised(X: Floats, y: Floats, l1_ratio: float, seed: int) -> NestedModels:
    path = elastic_net(X, y, l1_ratio, n_lambdas=_PENALTIES, lambda_min_ratio=_LEAST_PENALTY)
    cv = elastic_net_cv(
        X, y, l1_ratio, INNER_FOLDS, lambdas=path.lambdas, stop_early=True, seed=seed, threads=1
    )
    return NestedModels(path.coef, path.entry_order, path.coef[cv.index_min])


def _least_squares(X: Floats, y: Floats, most: int, select: bool) -> NestedModels:
    steps, order = forward_path(X, y, most)
    if not select:
        return NestedModels(steps, order, steps[-1])
    fit = stepwise(X, y, max_terms=most)
    ranked = dict.fromkeys([*fit.selected, *order.tolist()])
    return NestedModels(steps, np.array(list(ranked), np.intp), fit.coef)


def forward_path(X: Floats, y: Floats, most: int) -> tuple[Floats, Ints]:
    """Least-squares coefficients with 0 to `most` columns, each the best addition, and their order.

    It is a Cholesky factorisation that pivots on the fall in the residual sum of squares.
    """
    centred = X - X.mean(axis=0)
    gram, pull = centred.T @ centred, (y - y.mean()) @ centred
    left = gram.diagonal().copy()
    factor, effects = np.zeros((most, len(left))), np.zeros(most)
    order: list[int] = []
    for k in range(most):
        usable = left > _DEPENDENT * gram.diagonal()
        if not usable.any():
            break
        gains = np.where(usable, pull**2 / np.where(usable, left, 1), -1)
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-10)))  # the earlier of equal columns
        root = np.sqrt(left[best])
        factor[k], effects[k] = (
            (gram[best] - factor[:k, best] @ factor[:k]) / root,
            pull[best] / root,
        )
        left -= factor[k] ** 2
        pull -= effects[k] * factor[k]
        order.append(best)
    count = len(order)
    nested = np.triu(np.tile(effects[:count, None], most + 1), 1)
    steps = np.zeros((most + 1, len(left)))
    steps[:, order] = linalg.solve_triangular(factor[:count, order], nested).T
    return steps, np.array(order, np.intp)
