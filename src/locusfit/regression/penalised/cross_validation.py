"""Making folds, and scoring a path on the rows that each one leaves out."""

from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError
from locusfit.parallel import Workers
from locusfit.regression.penalised import inputs
from locusfit.regression.penalised.losses import ByPopulation
from locusfit.regression.penalised.path import CrossValidation
from locusfit.regression.penalised.problem import PathProblem
from locusfit.regression.penalised.solver import Solver

LAMBDAS_PER_ROUND = 8


class UnlearntClassError(InputError):
    """One fold holds every row of the class at `place` among `outputs`, or every count."""

    def __init__(self, fold: int, place: int, outputs: tuple[Any, ...] | None) -> None:
        super().__init__(fold, place, outputs)
        self.fold, self.place, self.outputs = fold, place, outputs

    def __str__(self) -> str:
        what = f"of {self.outputs[self.place]!r}" if self.outputs else "with a count above zero"
        return (
            f"Fold {self.fold + 1} holds every row {what}, so the other folds cannot learn it. "
            "Spread such rows over at least two folds, or leave them out."
        )


def make_folds(
    n: int, folds: Any = 10, *, strata: Any = None, groups: Any = None, seed: int = 1
) -> Ints:
    """Each row's fold, from 0. `folds` is a count, or a label for each row.

    Each of the `strata` is spread evenly over the folds; each of the `groups` stays in one fold.
    """
    if np.ndim(folds):
        if groups is not None:
            raise InputError("Give either a fold for each row or fold_groups, not both.")
        labels, codes = inputs.as_labels(folds, "folds", n, "rows")
        if len(labels) < 2:
            raise InputError("Cross-validation needs at least 2 folds.")
        return codes
    unit = np.arange(n) if groups is None else inputs.as_labels(groups, "fold_groups", n, "rows")[1]
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= unit.max() + 1:
        raise InputError(
            f"folds must be a whole number from 2 to the number of "
            f"{'rows' if groups is None else 'groups'} ({unit.max() + 1:,}), not {folds}."
        )
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    stratum = (
        np.zeros(n, int) if strata is None else inputs.as_labels(strata, "strata", n, "rows")[1]
    )
    order = np.random.default_rng(seed).permutation(unit.max() + 1)
    if groups is not None:
        return _deal_groups(unit, stratum, order, int(folds))
    assigned = np.empty(n, np.int64)
    assigned[order[np.argsort(stratum[order], kind="stable")]] = np.arange(n) % folds
    return assigned


def _deal_groups(group: Ints, stratum: Ints, order: Ints, folds: int) -> Ints:
    """Largest group first, each to an empty fold or to the one with the least of its strata."""
    counts = np.zeros((len(order), stratum.max() + 1))
    np.add.at(counts, (group, stratum), 1)
    shares = counts / counts.sum(axis=0)
    held, fold_of = np.zeros((folds, counts.shape[1])), np.empty(len(order), np.int64)
    for turn, g in enumerate(order[np.argsort(-shares.max(axis=1)[order], kind="stable")]):
        fold_of[g] = turn if turn < folds else (held @ shares[g]).argmin()
        held[fold_of[g]] += shares[g]
    return fold_of[group]


@dataclass
class _Fold:
    """One fold's progress along the path."""

    problem: PathProblem
    rows: Ints  # held out
    solver: Solver | None = None
    etas: list[Floats] = field(default_factory=list)
    certificate: float = 0.0

    def training_weights(self) -> Floats:
        weights = self.problem.data.design.weights.copy()
        weights[self.rows] = 0
        return weights / (weights.sum() or 1.0)

    def advance(self, lambdas: Floats, resumable: bool) -> Floats:
        """The weighted sum of held-out deviances at each of these λ."""
        solver = self.solver or self.problem.solver(self.training_weights())
        self.solver = solver if resumable else None
        data, totals = self.problem.data, []
        loss = data.loss.subset(self.rows)
        for segment in self.problem.segments(solver, lambdas, False):
            self.etas.append(segment.eta[:, self.rows])
            self.certificate = max(self.certificate, float(segment.certificate.max()))
            totals.append(2 * loss.values(self.etas[-1]) @ data.design.weights[self.rows])
        return np.concatenate(totals)


def cross_validate(
    problem: PathProblem,
    lambdas: Floats,
    folds: Any,
    strata: Any,
    fold_groups: Any,
    seed: int,
    threads: int | None,
    stop_early: bool,
) -> CrossValidation:
    data = problem.data
    assigned = make_folds(
        len(data.offset),
        folds,
        strata=data.loss.strata() if strata is None else strata,
        groups=fold_groups,
        seed=seed,
    )
    parts = [_Fold(problem, np.flatnonzero(assigned == k)) for k in range(assigned.max() + 1)]
    for number, part in enumerate(parts):
        _require_every_class(part, number)
    parts_weights = np.array([data.design.weights[part.rows].sum() for part in parts])

    with Workers(threads) as workers:
        path = None if stop_early else problem.path(lambdas)
        problem.prepare_for_folds()
        totals, size = np.empty((len(parts), 0)), LAMBDAS_PER_ROUND if stop_early else len(lambdas)
        for start in range(0, len(lambdas), size):
            advance = methodcaller("advance", lambdas[start : start + size], stop_early)
            totals = np.hstack([totals, workers.map(advance, parts)])
            if stop_early and _past_minimum(totals, parts_weights, lambdas):
                break
        path = path or problem.path(lambdas[: totals.shape[1]])
    mean, se = _mean_and_error(totals, parts_weights)
    certificate = max(float(path.certificate.max()), *(part.certificate for part in parts))
    held_out = _held_out(problem, parts, int(mean.argmin()))
    return CrossValidation(path, mean, se, data.loss.measure, assigned, held_out, certificate)


def _require_every_class(fold: _Fold, number: int) -> None:
    data, weights = fold.problem.data, fold.training_weights()
    if not weights.any():
        raise InputError("Every row with a positive weight is in the same fold.")
    unseen = data.loss.unseen(weights)
    if unseen is not None:
        raise UnlearntClassError(number, unseen, data.outputs)


def _mean_and_error(totals: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of the folds' mean losses, and its standard error."""
    means, weights = totals[weights > 0] / weights[weights > 0, None], weights[weights > 0]
    mean = weights @ means
    return mean, np.sqrt(weights @ (means - mean) ** 2 / (len(weights) - 1))


def _past_minimum(totals: Floats, weights: Floats, lambdas: Floats) -> bool:
    """λ has halved since the minimum, and the loss has risen by two paired standard errors."""
    best, last = int(totals.sum(axis=0).argmin()), totals.shape[1] - 1
    rise, error = _mean_and_error(totals[:, [last]] - totals[:, [best]], weights)
    return bool(lambdas[last] <= lambdas[best] / 2 and rise[0] > 2 * error[0])


def _held_out(problem: PathProblem, folds: list[_Fold], index: int) -> Floats:
    loss, eta = problem.data.loss, np.empty_like(problem.data.offset, order="C")
    for fold in folds:
        eta[fold.rows] = np.concatenate(fold.etas)[index]
    if isinstance(loss, ByPopulation):
        return (eta * loss.member).sum(axis=1)
    return eta[:, 0] if eta.shape[1] == 1 else eta
