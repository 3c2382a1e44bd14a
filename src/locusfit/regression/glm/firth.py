"""Firth's penalised likelihood, log L + ½ log|I|, which has a finite maximum under separation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from locusfit.arrays import Floats
from locusfit.errors import ConvergenceError, InputError
from locusfit.regression.glm.irls import Likelihood, bfgs_update
from locusfit.regression.least_squares import factorise
from locusfit.regression.matrix import DesignMatrix

MAX_WORK = 1e11  # rows times coefficients cubed: each coefficient's test is a fit of its own

# The value, its gradient, and the root of the inverse information; None where it is undefined.
Evaluation = tuple[float, Floats, Floats]
Objective = Callable[[Floats], Evaluation | None]
# The log-likelihood; and by row its slope in η, the working weight, and the slope of its log.
RowTerms = tuple[float, Floats, Floats, Floats]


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
        check_work(rows, len(start))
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
        falls = [self.likelihood_ratio(j, 0.0) for j in range(len(self.best))]
        return np.sign(self.coef) * np.sqrt(falls)

    def limits(self, z: float) -> Floats:
        """For each coefficient, the two values at which that statistic reaches ±z."""
        errors = np.linalg.norm(self.root, axis=1)
        return np.array(
            [[self._limit(j, side * z * se, z) for side in (-1, 1)] for j, se in enumerate(errors)]
        )

    def best_within(self, span: Floats) -> float:
        """The objective's maximum over coefficients that are combinations of these columns."""
        if span.shape[1] == len(self.best):
            return self.value
        axes = np.linalg.qr(np.linalg.solve(self.basis, span))[0]

        def restricted(inner: Floats) -> Evaluation | None:
            if (whole := self.objective(axes @ inner)) is None:
                return None
            upper = np.linalg.qr(linalg.solve_triangular(whole[2], axes), mode="r")
            return whole[0], whole[1] @ axes, np.linalg.inv(upper)

        for share in 0.5 ** np.arange(30):  # far from zero, the information can be singular
            if restricted(start := share * self.best @ axes) is not None:
                return _climb(restricted, start, None, 1e-12)[1][0]
        raise _failure()

    def _limit(self, j: int, reach: float, z: float) -> float:
        from scipy.optimize import brentq

        def excess(share: float) -> float:
            return (
                np.sqrt(self.likelihood_ratio(j, self.coef[j] + share * reach)) - z if share else -z
            )

        low, high = 0.0, 1.0
        try:
            while excess(high) < 0:
                low, high = high, 1.6 * high
            return float(self.coef[j] + reach * brentq(excess, low, high, xtol=1e-7))
        except ConvergenceError:  # the limit lies where the information is numerically singular
            return np.nan

    def likelihood_ratio(self, j: int, target: float) -> float:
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


def check_work(rows: int, coefficients: int) -> None:
    if rows * coefficients**3 > MAX_WORK:
        raise InputError(
            f"The outcomes are separated, and {coefficients:,} coefficients on {rows:,} rows are "
            "too many for Firth's fit. Use fewer terms, or --penalty."
        )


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
    check_work(len(likelihood.X), likelihood.X.width)
    basis = factorise(likelihood.X, likelihood.y, likelihood.weights, find_aliases=False).root
    Z = likelihood.X @ basis
    inner = replace(likelihood, X=DesignMatrix(Z, False))
    family, link = likelihood.family, likelihood.link

    row_terms = _binary_terms if link.name in _LOG_TAILS else _general_terms

    @np.errstate(all="ignore")
    def objective(position: Floats) -> Evaluation | None:
        loglik, score, weights, weight_slope = row_terms(inner, Z @ position + inner.offset)
        root = inverse_root(Z.T @ (Z * weights[:, None]))
        if root is None:
            return None
        value = loglik - np.log(np.diag(root)).sum()
        score = score + weights * inner.X.row_norms(root) ** 2 * weight_slope / 2
        return (float(value), score @ Z, root) if np.isfinite(value + score.sum()) else None

    centre = link.link(np.full(1, np.mean(family.start(inner.y, inner.weights))))
    start = (inner.weights * (centre - inner.offset)) @ Z
    return Profile.find(objective, basis, start, len(Z))


def _binary_terms(likelihood: Likelihood, eta: Floats) -> RowTerms:
    """On the log scale, which stays exact where a probability rounds to 0 or 1."""
    log_p, log_q, log_density, bend = _LOG_TAILS[likelihood.link.name](eta)
    y, m = likelihood.y, likelihood.weights
    up, down = np.exp(log_density - log_p), np.exp(log_density - log_q)
    loglik = float(m @ (y * log_p + (1 - y) * log_q))
    return loglik, m * (y * up - (1 - y) * down), m * up * down, 2 * bend - up + down


def _general_terms(likelihood: Likelihood, eta: Floats) -> RowTerms:
    point = likelihood.at_predictor(eta)
    if (likelihood.family.default_link, likelihood.link.name) == ("log", "log"):
        weight_slope = point.mu / likelihood.family.variance(point.mu)
    else:
        above, below = (likelihood.at_predictor(eta + h).weights for h in (1e-4, -1e-4))
        weight_slope = np.log(above / below) / 2e-4
    score = point.weights * point.residuals
    return -likelihood.deviance(point) / 2, score, point.weights, weight_slope


def _logit_tails(eta: Floats) -> tuple[Floats, ...]:
    log_p, log_q = special.log_expit(eta), special.log_expit(-eta)
    return log_p, log_q, log_p + log_q, -np.tanh(eta / 2)


def _probit_tails(eta: Floats) -> tuple[Floats, ...]:
    return special.log_ndtr(eta), special.log_ndtr(-eta), -(eta**2 + np.log(2 * np.pi)) / 2, -eta


def _cloglog_tails(eta: Floats) -> tuple[Floats, ...]:
    rate = np.exp(np.minimum(eta, 300))
    return np.where(eta < -40, eta, np.log(-np.expm1(-rate))), -rate, eta - rate, 1 - rate


# log μ, log(1 - μ), log dμ/dη, and the slope of that in η.
_LOG_TAILS = {"logit": _logit_tails, "probit": _probit_tails, "cloglog": _cloglog_tails}


def _failure() -> ConvergenceError:
    return ConvergenceError(
        "The outcomes are separated, and Firth's fit did not converge. Use fewer terms, or "
        "--penalty."
    )
