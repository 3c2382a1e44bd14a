"""One condition's regression on the motifs, with every choice repeated inside each fold."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from locusfit.arrays import Bools, Floats, Ints
from locusfit.parallel import Workers
from locusfit.regression.penalised.cross_validation import make_folds
from locusfit.regression.penalised.elastic_net import elastic_net
from locusfit.regression.stepwise import stepwise
from locusfit.regulation.options import MotifOptions

INNER_FOLDS = 5
_PENALTIES = 50
_FIRST_TRIED = 30  # the rest are slow, and tried only if the error is still falling
_LEAST_PENALTY = 0.003  # as a share of the first that selects nothing
_DEPENDENT = 1e-9  # of a column's sum of squares


@dataclass(frozen=True)
class NestedModels:
    """Models of growing size, step by motif, and the one that the method picks.

    Each has the intercept that makes it pass through the training means. `features` says by which
    of its features each motif enters.
    """

    features: Ints
    steps: Floats
    order: Ints
    chosen: Floats


@dataclass(frozen=True)
class ConditionFit:
    """`held_out` predicts each gene from a model that was chosen and fitted without it."""

    models: NestedModels
    standardised: Floats
    intercept: float
    held_out: Floats
    train_r2: float
    cv_r2: float
    cv_r2_se: float
    train_curve: Floats
    held_out_curve: Floats


def fit_condition(
    values: Floats, y: Floats, options: MotifOptions, workers: Workers
) -> ConditionFit:
    """`values` is feature by motif by gene."""
    method, folds, width = options.method, options.folds, values.shape[1]
    fold_of = make_folds(len(y), folds, seed=options.seed)
    # Stepwise selection stops well short of fitting every training gene.
    fewest = len(y) - int(np.bincount(fold_of).max())
    most = min(width, fewest - 2 if method == "ols" else fewest // 2)

    def run(fold: int) -> tuple[NestedModels, Floats]:
        """Predictions by the chosen model and then by each step. Fold -1 is all the genes."""
        train = fold_of != fold
        if method == "elastic-net":
            models = _penalised(values, y, train, options)
        else:
            models = _least_squares(values, y, train, most, method == "stepwise")
        known, new = _split(values, models.features, train, ~train if fold >= 0 else train)
        coef = np.vstack([models.chosen, models.steps])
        return models, y[train].mean() + (new - known.mean(axis=0)) @ coef.T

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
    X = values[whole.features, np.arange(width)].T.astype(float)
    return ConditionFit(
        models=whole,
        standardised=whole.chosen * X.std(axis=0) / y.std(),
        intercept=float(y.mean() - X.mean(axis=0) @ whole.chosen),
        held_out=held_out[:, 0].copy(),
        train_r2=float(train_r2[0]),
        cv_r2=float(held_out_r2[0]),
        cv_r2_se=float(influence.std(ddof=1) / np.sqrt(len(y))),
        train_curve=train_r2[1:],
        held_out_curve=held_out_r2[1:],
    )


def best_features(values: Floats, y: Floats, subsets: Bools) -> Ints:
    """Subset of genes by motif: the feature that correlates most with y there, or the earliest."""
    shares = subsets / subsets.sum(axis=1, keepdims=True)
    centred = shares * (y - (shares @ y)[:, None])
    strengths = []
    for feature in values:
        block = feature.T.astype(float)
        means, products = shares @ block, centred @ block
        squares = shares @ np.square(block, out=block)
        variances = squares - means**2
        strengths.append(
            products**2 / np.where(variances > _DEPENDENT * squares, variances, np.inf)
        )
    return np.argmax(strengths >= np.max(strengths, axis=0) * (1 - 1e-9), axis=0)


def _split(values: Floats, features: Ints, train: Bools, test: Bools) -> tuple[Floats, Floats]:
    """Gene by motif, for training and testing. The latter stay within the range of the former.

    Otherwise the only strong site of a rare motif, held out, is extrapolated from traces.
    """
    rows = values[features, np.arange(len(features))]
    known, new = (rows.compress(genes, axis=1).astype(float).T for genes in (train, test))
    return known, new.clip(known.min(axis=0), known.max(axis=0))


def _can_learn(X: Floats, y: Floats) -> bool:
    return bool(np.ptp(y) > 0 and (X[0] != X).any())


def _no_models(features: Ints, steps: int) -> NestedModels:
    zeros = np.zeros((steps, len(features)))
    return NestedModels(features, zeros, np.empty(0, np.intp), zeros[0])


def _penalised(values: Floats, y: Floats, train: Bools, options: MotifOptions) -> NestedModels:
    """The inner folds choose their own features, or the best of several would pass for signal."""
    inner = np.full(len(y), -1)
    inner[train] = make_folds(int(train.sum()), INNER_FOLDS, seed=options.seed)
    subsets = np.array([train, *(train & (inner != fold) for fold in range(INNER_FOLDS))])
    features, *of_folds = best_features(values, y, subsets)
    X = _split(values, features, train, ~train)[0]
    if not _can_learn(X, y[train]):
        return _no_models(features, _PENALTIES)
    path = elastic_net(
        X, y[train], options.l1_ratio, n_lambdas=_PENALTIES, lambda_min_ratio=_LEAST_PENALTY
    )
    for count in (_FIRST_TRIED, _PENALTIES):
        errors, lambdas = np.zeros(count), path.lambdas[:count]
        for own, seen in zip(of_folds, subsets[1:], strict=True):
            known, new = _split(values, own, seen, train & ~seen)
            if _can_learn(known, y[seen]):
                fit = elastic_net(known, y[seen], options.l1_ratio, lambdas=lambdas)
                errors += ((y[train & ~seen] - fit.predict(new)) ** 2).sum(axis=1)
        if errors.argmin() < count - 1:
            break
    return NestedModels(features, path.coef, path.entry_order, path.coef[errors.argmin()])


def _least_squares(
    values: Floats, y: Floats, train: Bools, most: int, select: bool
) -> NestedModels:
    [features] = best_features(values, y, train[None])
    X, y = _split(values, features, train, ~train)[0], y[train]
    if not _can_learn(X, y):
        return _no_models(features, most + 1)
    steps, order = forward_path(X, y, most)
    if not select:
        return NestedModels(features, steps, order, steps[-1])
    fit = stepwise(X, y, max_terms=most)
    ranked = dict.fromkeys([*fit.selected, *order.tolist()])
    return NestedModels(features, steps, np.array(list(ranked), np.intp), fit.coef)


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
