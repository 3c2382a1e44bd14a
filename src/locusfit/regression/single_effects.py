"""Iterative Bayesian stepwise selection: the coordinate ascent that fits SuSiE."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError
from locusfit.kernels.single_effect import posterior_pass

FIRST_PRIOR_VARIANCE = 0.2  # as a share of the variance of y
_SAME = 1e-10  # between the projections of two unit columns
_LEAST_RESIDUAL_VARIANCE = 1e-12  # an exact fit would otherwise drive it to zero


@dataclass(frozen=True)
class ColumnGroups(ABC):
    """Centred columns of unit length, each standing for a `group` of the `kept` columns."""

    kept: Ints
    group: Ints

    def prior(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each group's share of the weights, and each kept column's share of its group's."""
        mass = np.bincount(self.group, weights[self.kept])
        return mass / mass.sum(), weights[self.kept] / mass[self.group]

    @abstractmethod
    def rows(self, members: Ints) -> Floats:
        """Some groups' columns, as rows."""

    @abstractmethod
    def scores(self, residual: Floats) -> Floats:
        """Each group's product with a vector."""


@dataclass(frozen=True)
class DistinctColumns(ColumnGroups):
    """The columns of X that differ after centring and scaling, as rows of unit length.

    Column `kept[k]` of X is `means + scale[k] * unit[group[k]]`, where `scale` may be negative.
    """

    unit: Floats
    scale: Floats
    means: Floats

    @classmethod
    def of(cls, X: Floats, allowed: Floats) -> Self:
        rows = np.array(X.T, float, order="C")
        n = rows.shape[1]
        means = rows.mean(axis=1)
        if not np.isfinite(means).all():
            column = np.isfinite(means).argmin() + 1
            raise InputError(f"Column {column:,} of X has a missing or infinite value. Fill it in.")
        rows -= means[:, None]
        norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        kept = np.flatnonzero((norms > 1e-13 * math.sqrt(n) * np.abs(means)) & (allowed > 0))
        if not len(kept):
            raise InputError("No column of X varies, so there is nothing to select.")
        # Columns are equal up to sign if they agree along several random directions.
        marks = (rows @ np.random.default_rng(0).normal(size=(n, 3)))[kept] / norms[kept, None]
        sign = np.copysign(1.0, marks[:, 0])
        marks *= sign[:, None]
        order = np.argsort(marks[:, 0], kind="stable")
        starts = np.r_[True, np.abs(np.diff(marks[order], axis=0)).max(axis=1) > _SAME]
        group = np.empty(len(kept), np.intp)
        group[order] = np.cumsum(starts) - 1
        scale, first = sign * norms[kept], order[starts]
        unit = rows[kept[first]]
        unit /= scale[first, None]
        return cls(kept, group, unit, scale, means)

    def rows(self, members: Ints) -> Floats:
        return self.unit[members]

    def scores(self, residual: Floats) -> Floats:
        return self.unit @ residual


class SingleEffects:
    """The variational posterior for y of variance 1, on columns of unit length.

    An effect whose prior variance is zero explains nothing, and costs no pass over the columns.
    """

    def __init__(
        self, columns: DistinctColumns, y: Floats, prior: Floats, effects: int, dof: int
    ) -> None:
        self.columns, self.log_prior, self.dof = columns, np.log(prior), dof
        self.residual, self.residual_variance = y.copy(), 1.0
        self.prior_variance = np.full(effects, FIRST_PRIOR_VARIANCE * (len(y) - 1))
        self.alpha = np.tile(prior, (effects, 1))
        self.mean = np.zeros_like(self.alpha)
        self.fitted = np.zeros((effects, len(y)))
        self.log_bf, self._second_moment, self._divergence = np.zeros((3, effects))
        self._null_residual: Floats | None = None
        self.elbo: list[float] = []

    def solve(self, optimise: bool, tolerance: float, max_iterations: int) -> bool:
        """Sweep over the effects until the evidence lower bound settles; say whether it did."""
        for _ in range(max_iterations):
            self._null_residual = None
            for effect in range(len(self.alpha)):
                self._update(effect, optimise)
            spread = self._second_moment.sum() - np.sum(self.fitted**2)
            expected_rss = float(self.residual @ self.residual + max(spread, 0))
            misfit = self.dof * math.log(2 * math.pi * self.residual_variance)
            misfit += expected_rss / self.residual_variance
            self.elbo.append(-misfit / 2 - float(self._divergence.sum()))
            if len(self.elbo) > 1 and self.elbo[-1] - self.elbo[-2] < tolerance:
                return True
            self.residual_variance = max(expected_rss / self.dof, _LEAST_RESIDUAL_VARIANCE)
        return False

    def _update(self, effect: int, optimise: bool) -> None:
        self.residual += self.fitted[effect]
        if optimise:
            self.prior_variance[effect] = self._best_prior_variance(self.prior_variance[effect])
        variance, noise = self.prior_variance[effect], self.residual_variance
        if variance == 0:
            self.fitted[effect] = self.mean[effect] = 0
            self.log_bf[effect] = self._second_moment[effect] = self._divergence[effect] = 0
            return
        shrinkage = variance / (variance + noise)
        sharpness = shrinkage / (2 * noise)
        unit, residual = self.columns.unit, self.residual
        scores, fitted = np.empty(len(unit)), np.empty(len(residual))
        log_total = posterior_pass(unit, residual, self.log_prior, sharpness, scores, fitted)
        self.fitted[effect] = fitted = fitted * shrinkage
        squares = scores**2
        alpha = np.exp(self.log_prior + sharpness * squares - log_total)
        self.alpha[effect] = alpha / alpha.sum()
        self.mean[effect] = shrinkage * scores
        second = shrinkage * noise + shrinkage**2 * float(self.alpha[effect] @ squares)
        self._second_moment[effect] = second
        self.log_bf[effect] = log_total - math.log1p(variance / noise) / 2
        gain = (2 * self.residual @ fitted - second) / (2 * noise)
        self._divergence[effect] = gain - self.log_bf[effect]
        self.residual -= fitted
        if not optimise:
            supported = self._evidence(second / noise, squares / noise) > 0
            self.prior_variance[effect] = second if supported else 0.0

    def _evidence(self, ratio: float, z2: Floats) -> float:
        """The log Bayes factor of one effect whose prior variance is `ratio` times the noise."""
        exponents = self.log_prior + ratio / (2 + 2 * ratio) * z2
        largest = exponents.max()
        return float(largest + np.log(np.exp(exponents - largest).sum()) - math.log1p(ratio) / 2)

    def _best_prior_variance(self, current: float) -> float:
        from scipy.optimize import minimize_scalar

        # Effects in a row that all find nothing see the same residual: one search serves them.
        if current == 0 and np.array_equal(self.residual, self._null_residual):  # type: ignore[arg-type]
            return 0.0
        z2 = self.columns.scores(self.residual) ** 2 / self.residual_variance
        ratios = [0.0, current / self.residual_variance]
        if z2.max() > 1:  # no Bayes factor grows past a ratio of z² − 1
            grid = np.linspace(math.log(z2.max()), math.log(z2.max()) - 10, 11)
            best = max(grid, key=lambda point: self._evidence(math.exp(point), z2))
            found = minimize_scalar(
                lambda point: -self._evidence(math.exp(point), z2),
                bounds=(best - 1, best + 1),
                method="bounded",
            )
            ratios.append(math.exp(found.x))
        ratio = max(ratios, key=lambda ratio: self._evidence(ratio, z2) if ratio else 0.0)
        self._null_residual = None if ratio else self.residual.copy()
        return ratio * self.residual_variance
