"""Firth's penalised likelihood, log L + ½ log|I|, which has a finite maximum under separation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.regression.glm.irls import ConvergenceError, Likelihood, bfgs_update
from locusfit.regression.least_squares import factorise
from locusfit.regression.matrix import Matrix

MAX_WORK = 1e11  # rows times coefficients cubed: each coefficient's test is a fit of its own

# The value, its gradient, and the root of the inverse information; None where it is undefined.
Evaluation = tuple[float, Floats, Floats]
Objective = Callable[[Floats], Evaluation | None]


@dataclass(frozen=True)
class Profile:
    """The penalised maximum, in coordinates that `basis` takes to the coefficients."""

    objective: Objective
    basis: Floats
    best: Floats
    value: float
    inner_root: Floats

    @classmethod
    def find(cls, objective: Objective, basis: Floats, start: Floats, rows: int) -> "Profile":
        if rows * len(start) ** 3 > MAX_WORK:
            raise InputError(
                f"The outcomes are separated, and {len(start):,} coefficients on {rows:,} rows are "
                "too many for Firth's fit. Use fewer terms, or --penalty."
            )
        best, (value, _, root) = _climb(objective, start, None, 1e-18)
        return cls(objective, basis, best, value, root)

    @property
    def coef(self) -> Floats:
        return self.basis @ self.best

    @property
    def root(self) -> Floats:
        return self.basis @ self.inner_root

    def statistics(self) -> Floats:
        """Each coefficient's penalised likelihood ratio against zero, as a signed square root."""
        falls = [self._fall(j, 0.0) for j in range(len(self.best))]
        return np.sign(self.coef) * np.sqrt(falls)

    def limits(self, z: float) -> Floats:
        """For each coefficient, the two values at which that statistic reaches ±z."""
        errors = np.linalg.norm(self.root, axis=1)
        return np.array(
            [[self._limit(j, side * z * se, z) for side in (-1, 1)] for j, se in enumerate(errors)]
        )

    def _limit(self, j: int, reach: float, z: float) -> float:
        from scipy.optimize import brentq

        def excess(share: float) -> float:
            return np.sqrt(self._fall(j, self.coef[j] + share * reach)) - z if share else -z

        low, high = 0.0, 1.0
        while excess(high) < 0:
            low, high = high, 1.6 * high
        return float(self.coef[j] + reach * brentq(excess, low, high, xtol=1e-7))

    def _fall(self, j: int, target: float) -> float:
        """Twice the loss in the objective when coefficient j is held at `target`."""
        constraint, position, root = self.basis[j], self.best, self.inner_root
        for _ in range(200):
            direction = root @ (constraint @ root)
            move = direction * (target - constraint @ position) / (constraint @ direction)
            share = 1.0  # a long jump can land where the information is singular
            while share > 1e-6 and self.objective(position + share * move) is None:
                share /= 2
            position, (value, _, root) = _climb(
                self.objective, position + share * move, constraint, 1e-12
            )
            if share == 1:
                return max(2 * (self.value - value), 0.0)
        raise _failure()


def _climb(
    objective: Objective, position: Floats, constraint: Floats | None, tolerance: float
) -> tuple[Floats, Evaluation]:
    """BFGS from the Fisher information, keeping constraint @ position as it is."""
    current = objective(position)
    if current is None:
        raise _failure()
    for iteration in range(2000):
        value, gradient, root = current
        if iteration % 50 == 0:
            free = root
            if constraint is not None:
                normal = constraint @ root
                free = root - np.outer(root @ normal, normal) / (normal @ normal)
            inverse: Floats = free @ free.T
        step = inverse @ gradient
        if constraint is not None:
            step -= constraint * (constraint @ step) / (constraint @ constraint)
        gain = step @ gradient
        if gain < tolerance or (gain < 1e-9 and iteration > 200):
            return position, current
        for _ in range(80):
            trial = objective(position + step)
            if trial and trial[0] >= value + 1e-4 * (step @ gradient) - 1e-12 * (1 + abs(value)):
                break
            step /= 2
        else:
            break
        inverse = bfgs_update(inverse, step, gradient - trial[1])
        position, current = position + step, trial
    raise _failure()


def inverse_root(information: Floats) -> Floats | None:
    """U⁻¹, where U'U is the information, or None if that is numerically singular."""
    if not np.isfinite(information).all():
        return None
    upper, failed = linalg.lapack.dpotrf(information)
    if failed or np.diag(upper).min() < 1e-7 * np.diag(upper).max():
        return None
    return linalg.lapack.dtrtri(upper)[0]


def firth_fit(likelihood: Likelihood) -> Profile:
    """Works on orthonormal columns, so that their units and overlap do not matter."""
    basis = factorise(likelihood.X, likelihood.y, likelihood.weights, find_aliases=False).root
    Z = likelihood.X @ basis
    inner = replace(likelihood, X=Matrix(Z, False))
    family, link = likelihood.family, likelihood.link

    def log_weight(eta: Floats) -> Floats:
        return np.log(inner.at_predictor(eta).weights)

    def weight_slope(eta: Floats, mu: Floats) -> Floats:
        if (family.default_link, link.name) == ("logit", "logit"):
            return 1 - 2 * mu
        if (family.default_link, link.name) == ("log", "log"):
            return mu / family.variance(mu)
        return (log_weight(eta + 1e-4) - log_weight(eta - 1e-4)) / 2e-4

    @np.errstate(all="ignore")
    def objective(position: Floats) -> Evaluation | None:
        point = inner.at(position)
        root = inverse_root(Z.T @ (Z * point.weights[:, None]))
        if root is None:
            return None
        value = -deviance(point.eta, point.mu) / 2 - np.log(np.diag(root)).sum()
        leverage = point.weights * inner.X.row_norms(root) ** 2
        score = point.weights * point.residuals + leverage * weight_slope(point.eta, point.mu) / 2
        return (float(value), score @ Z, root) if np.isfinite(value + score.sum()) else None

    def deviance(eta: Floats, mu: Floats) -> float:
        log_mean = {"logit": special.log_expit, "probit": special.log_ndtr}.get(link.name)
        if log_mean is None:
            return float(inner.weights @ family.deviances(inner.y, mu))
        # Up to a constant, and exact where the mean rounds to 0 or 1.
        return -2 * float(
            inner.weights @ (inner.y * log_mean(eta) + (1 - inner.y) * log_mean(-eta))
        )

    centre = link.link(np.full(1, np.mean(family.start(inner.y, inner.weights))))
    start = (inner.weights * (centre - inner.offset)) @ Z
    return Profile.find(objective, basis, start, len(Z))


def _failure() -> ConvergenceError:
    return ConvergenceError(
        "The outcomes are separated, and Firth's fit did not converge. Use fewer terms, or "
        "--penalty."
    )
