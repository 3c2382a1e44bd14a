"""Losses: what a family says about a linear predictor `eta` of rows by outputs."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from locusfit.arrays import Array, Floats, Ints


@dataclass(frozen=True)
class Loss:
    """Half the deviance of each row. Methods also take a stack of `eta` along leading axes."""

    y: Floats  # rows by outputs
    name: ClassVar[str]
    measure: ClassVar[str] = "deviance"

    @staticmethod
    def mean(eta: Floats) -> Floats:
        """The inverse link."""
        raise NotImplementedError

    def values(self, eta: Floats) -> Floats:
        raise NotImplementedError

    def gradient(self, eta: Floats) -> Floats:
        return self.mean(eta) - self.y

    def curvature(self, eta: Floats) -> dict[tuple[int, int], Floats]:
        """Each row's second derivative for outputs (k, m), k ≤ m. Absent pairs are zero."""
        raise NotImplementedError

    def start(self, weights: Floats, offset: Floats) -> Floats:
        """Intercepts near those of the model without predictors."""
        return np.zeros(self.y.shape[1])

    def unseen(self, weights: Floats) -> int | None:
        """A class that no weighted row has, which would send an intercept to infinity."""
        return None

    def strata(self) -> Array | None:
        """What folds should each have their share of."""
        return None

    def subset(self, rows: Ints) -> Self:
        return replace(self, **{name: value[rows] for name, value in vars(self).items()})


class GaussianLoss(Loss):
    name = "gaussian"
    measure = "mean squared error"

    @staticmethod
    def mean(eta: Floats) -> Floats:
        return eta

    def values(self, eta: Floats) -> Floats:
        return 0.5 * np.square(self.gradient(eta)).sum(axis=-1)

    def curvature(self, eta: Floats) -> dict[tuple[int, int], Floats]:
        return {(k, k): np.ones(len(eta)) for k in range(eta.shape[1])}

    def start(self, weights: Floats, offset: Floats) -> Floats:
        return weights @ (self.y - offset)


@dataclass(frozen=True)
class ByPopulation(GaussianLoss):
    """Squared error in which each row sees only the output of its own population."""

    member: Floats  # rows by populations, 0 or 1

    def gradient(self, eta: Floats) -> Floats:
        return (eta - self.y) * self.member

    def curvature(self, eta: Floats) -> dict[tuple[int, int], Floats]:
        return {(k, k): self.member[:, k] for k in range(eta.shape[1])}

    def start(self, weights: Floats, offset: Floats) -> Floats:
        return weights @ ((self.y - offset) * self.member) / (weights @ self.member)

    def unseen(self, weights: Floats) -> int | None:
        return _first_empty(weights @ self.member)

    def strata(self) -> Array:
        return self.member.argmax(axis=1)


class BinomialLoss(Loss):
    name = "binomial"

    @staticmethod
    def mean(eta: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -eta))

    def values(self, eta: Floats) -> Floats:
        saturated = _x_log_x(self.y) + _x_log_x(1 - self.y)
        return (np.logaddexp(0, eta) - self.y * eta + saturated)[..., 0]

    def curvature(self, eta: Floats) -> dict[tuple[int, int], Floats]:
        odds = np.exp(-np.abs(eta[:, 0]))
        return {(0, 0): odds / (1 + odds) ** 2}

    def start(self, weights: Floats, offset: Floats) -> Floats:
        return np.log(weights @ self.y / (weights @ (1 - self.y))) - weights @ offset

    def unseen(self, weights: Floats) -> int | None:
        return _first_empty(weights @ np.hstack([1 - self.y, self.y]))

    def strata(self) -> Array:
        return self.y[:, 0] > 0.5


class MultinomialLoss(Loss):
    name = "multinomial"

    @staticmethod
    def mean(eta: Floats) -> Floats:
        odds = np.exp(eta - eta.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def values(self, eta: Floats) -> Floats:
        return np.logaddexp.reduce(eta, axis=-1) - (self.y * eta).sum(axis=-1)

    def curvature(self, eta: Floats) -> dict[tuple[int, int], Floats]:
        share, count = self.mean(eta).T, eta.shape[1]
        return {
            (k, m): share[k] * ((k == m) - share[m]) for k in range(count) for m in range(k, count)
        }

    def start(self, weights: Floats, offset: Floats) -> Floats:
        return np.log(weights @ self.y) - weights @ offset

    def unseen(self, weights: Floats) -> int | None:
        return _first_empty(weights @ self.y)

    def strata(self) -> Array:
        return self.y.argmax(axis=1)


class PoissonLoss(Loss):
    name = "poisson"

    @staticmethod
    def mean(eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 700))

    def values(self, eta: Floats) -> Floats:
        return (self.mean(eta) - self.y * (eta + 1) + _x_log_x(self.y))[..., 0]

    def curvature(self, eta: Floats) -> dict[tuple[int, int], Floats]:
        return {(0, 0): self.mean(eta[:, 0])}

    def start(self, weights: Floats, offset: Floats) -> Floats:
        return np.log(weights @ self.y / (weights @ self.mean(offset)))

    def unseen(self, weights: Floats) -> int | None:
        return _first_empty(weights @ self.y)


def _x_log_x(x: Floats) -> Floats:
    return x * np.log(np.where(x > 0, x, 1))


def _first_empty(totals: Floats) -> int | None:
    return None if totals.all() else int(totals.argmin())


LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (GaussianLoss, BinomialLoss, MultinomialLoss, PoissonLoss)
}
