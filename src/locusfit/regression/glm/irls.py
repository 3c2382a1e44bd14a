"""The iteratively reweighted solver that every family and link shares."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.errors import ConvergenceError
from locusfit.regression.glm.families import EPSILON, Counts, Family
from locusfit.regression.glm.links import Link
from locusfit.regression.least_squares import Factorisation, factorise, quick_solve
from locusfit.regression.matrix import DesignMatrix

# Steps are measured in standard errors.
_SETTLED = 1e-11
_NEARLY_SETTLED = 1e-5
_MAX_ITERATIONS = 300
_SAMPLE_EVERY = 12
_MAX_THETA = 1e6  # times the mean: the extra variance is then beyond detection


@dataclass(frozen=True)
class Point:
    """The model at one linear predictor: its means, working weights and working residuals."""

    eta: Floats
    mu: Floats
    weights: Floats
    residuals: Floats


@dataclass(frozen=True)
class Likelihood:
    X: DesignMatrix
    y: Floats
    weights: Floats
    offset: Floats
    family: Family
    link: Link

    def __getitem__(self, rows: slice | Ints) -> "Likelihood":
        parts = self.X[rows], self.y[rows], self.weights[rows], self.offset[rows]
        return Likelihood(*parts, self.family, self.link)

    def at(self, coef: Floats) -> Point:
        return self.at_predictor(self.X @ coef + self.offset)

    def at_predictor(self, eta: Floats) -> Point:
        mu = self.family.confine(self.link.inverse(eta))
        variance = self.family.variance(mu)
        if (self.family.default_link, self.link.name) in (("logit", "logit"), ("log", "log")):
            slope = variance if self.link.name == "logit" else mu
        else:
            slope = self.link.slope(eta)
            if self.family.default_link == "logit":  # the mean was held off 0 and 1
                slope = np.copysign(np.maximum(np.abs(slope), EPSILON), slope)
        return Point(eta, mu, self.weights * slope * (slope / variance), (self.y - mu) / slope)

    def deviance(self, point: Point) -> float:
        return float(self.weights @ self.family.deviances(self.y, point.mu))


@dataclass(frozen=True)
class Maximum:
    likelihood: Likelihood  # on the columns that are not aliased
    coef: Floats
    point: Point
    last_step: Factorisation | None  # a sparse design takes its steps without one
    separated: bool = False  # some coefficient is heading for infinity
    columns: Factorisation | None = None  # says which were aliased, and left out before the fit

    @cached_property
    def information(self) -> Factorisation:
        X, point = self.likelihood.X, self.point
        found = self.last_step or factorise(X, point.residuals, point.weights, find_aliases=False)
        if self.columns is None:
            return found
        return replace(found, kept=self.columns.kept, aliases=self.columns.aliases)


def maximise(likelihood: Likelihood, start: Floats | None = None) -> Maximum:
    """Fisher scoring with a line search. With a `start`, no column may be aliased."""
    with np.errstate(all="ignore"):
        if start is not None:
            return _score(likelihood, start, _SETTLED)
        if (start := _start_from_sample(likelihood)) is not None:
            return _score(likelihood, start, _NEARLY_SETTLED)
        columns = factorise(likelihood.X, likelihood.y, likelihood.weights)
        likelihood = replace(likelihood, X=likelihood.X.keep(columns.kept))
        found = _score(likelihood, _first_guess(likelihood, columns), _SETTLED)
    return replace(found, columns=columns)


def maximise_with_theta(likelihood: Likelihood) -> Maximum:
    """Negative binomial: alternate between the coefficients and θ, from the Poisson fit."""
    first = found = maximise(likelihood)
    family = likelihood.family
    assert isinstance(family, Counts)
    for _ in range(_MAX_ITERATIONS):
        theta = _best_theta(likelihood.y, found.point.mu, likelihood.weights)
        # Compared as variances at the mean, since a large θ is barely determined.
        old, new = (1 + likelihood.y.mean() / value for value in (family.theta, theta))
        if abs(new - old) <= 1e-10 * old:
            return replace(found, columns=first.columns)
        family = replace(family, theta=theta)
        start = None if first.separated else found.coef
        found = maximise(replace(found.likelihood, family=family), start)
    raise ConvergenceError("The negative binomial's theta did not settle. Try quasipoisson.")


def theta_error(y: Floats, mu: Floats, weights: Floats, theta: float) -> float:
    if theta == np.inf:
        return np.nan
    curvature = special.polygamma(1, theta) - special.polygamma(1, theta + y) - 1 / theta
    curvature += 2 / (mu + theta) - (y + theta) / (mu + theta) ** 2
    information = float(weights @ curvature)
    return information**-0.5 if information > 0 else np.nan


def _best_theta(y: Floats, mu: Floats, weights: Floats) -> float:
    from scipy.optimize import brentq

    distinct, index = np.unique(y, return_inverse=True)
    totals = np.bincount(index, weights)

    def score(log_theta: float) -> float:
        theta = np.exp(log_theta)
        rest = weights @ ((mu - y) / (mu + theta) - np.log1p(mu / theta))
        return float(totals @ _digamma_rise(theta, distinct) + rest)

    low = -20.0
    for high in np.arange(-2, np.log(_MAX_THETA * max(1.0, y.mean())), 2):
        if score(float(high)) < 0:
            return float(np.exp(brentq(score, low, high, xtol=1e-13)))
        low = float(high)
    return np.inf


def _digamma_rise(theta: float, y: Floats) -> Floats:
    """ψ(θ + y) - ψ(θ), by the asymptotic series where subtraction would lose it."""
    if theta < 1000:
        return special.digamma(theta + y) - special.digamma(theta)
    a, b = 1 / theta, 1 / (theta + y)
    return np.log1p(y * a) + y * a * b * (0.5 + (a + b) / 12) - (a**4 - b**4) / 120


def _first_guess(likelihood: Likelihood, columns: Factorisation) -> Floats:
    """One scoring step from the data themselves, or failing that a constant mean."""
    X, link, offset = likelihood.X, likelihood.link, likelihood.offset
    means = likelihood.family.start(likelihood.y, likelihood.weights)
    centre = link.link(np.full(1, np.average(means, weights=likelihood.weights)))
    eta = link.link(means)
    point = likelihood.at_predictor(np.where(np.isfinite(eta), eta, centre))
    target = point.eta - offset + point.residuals
    guesses = []
    if np.isfinite(target @ point.weights):
        guesses.append(quick_solve(X, target, point.weights)[0])
    for level in (centre - offset, centre - offset.min(), centre - offset.max()):
        guesses.append(columns.solve_normal(X.transposed_times(likelihood.weights * level)))
    deviances = [likelihood.deviance(likelihood.at(guess)) for guess in guesses[:2]]
    if not np.isfinite(deviances).any():
        deviances += [likelihood.deviance(likelihood.at(guess)) for guess in guesses[2:]]
    if not np.isfinite(deviances).any():
        raise _failure(likelihood)
    return guesses[int(np.nanargmin(deviances))]


def _score(likelihood: Likelihood, coef: Floats, tolerance: float) -> Maximum:
    point, last, found = likelihood.at(coef), np.inf, None
    edge = likelihood.family.on_edge(likelihood.y)
    for _ in range(_MAX_ITERATIONS):
        if not np.isfinite(pearson := float(point.weights @ point.residuals**2)):
            break
        if likelihood.X.is_sparse:
            step, gain = quick_solve(likelihood.X, point.residuals, point.weights)
        else:
            found = factorise(likelihood.X, point.residuals, point.weights, find_aliases=False)
            if not np.diag(found.r).all():
                break
            step, gain = found.coef, float(found.effects @ found.effects)
        change = likelihood.X @ step
        dispersion = pearson / len(edge) if likelihood.family.estimates_dispersion else 1.0
        size = np.sqrt(gain / min(dispersion, 1.0) if edge.any() else gain / dispersion)
        at_rounding = gain <= 1e-29 * (point.weights @ point.eta**2)
        if size < max(tolerance, _NEARLY_SETTLED) or at_rounding or (edge.any() and gain < 1e-12):
            # If no step would carry a row on the edge to its response, a maximum exists.
            escaping = edge & (change / point.residuals > 0.5)
            if escaping.any() and (size < _NEARLY_SETTLED or gain < 1e-12):
                if np.abs(change[escaping]).max() < 1e-3:  # the edge is at a finite predictor
                    break
                return Maximum(likelihood, coef, point, found, separated=True)
            if not escaping.any() and (size < tolerance or size >= last or at_rounding):
                final = likelihood.at_predictor(point.eta + change)
                return Maximum(likelihood, coef + step, final, found)
        length, point = _line_search(likelihood, point, change, gain)
        coef, last = coef + length * step, size
    raise _failure(likelihood)


def _line_search(
    likelihood: Likelihood, point: Point, change: Floats, gain: float
) -> tuple[float, Point]:
    """Shorten a step that raises the deviance, leaves the link's domain or overshoots."""
    deviance, length = likelihood.deviance(point), 1.0
    for _ in range(60):
        trial = likelihood.at_predictor(point.eta + length * change)
        slope = float((trial.weights * trial.residuals) @ change)
        rise = likelihood.deviance(trial) - deviance
        if np.isfinite(rise + slope) and (rise <= 1e-9 * abs(deviance) or slope > -gain):
            if slope < -0.3 * gain:
                length *= max(gain / (gain - slope), 0.1)
                trial = likelihood.at_predictor(point.eta + length * change)
            return length, trial
        length /= 2
    raise _failure(likelihood)


def _start_from_sample(likelihood: Likelihood) -> Floats | None:
    """For tall data, a near-final estimate that spares all but one full X'WX.

    A sample of the rows gives a start and an approximate information matrix. Each quasi-Newton
    step on all rows then costs O(np) and gains a digit or more. None if the sample will not do.
    """
    X = likelihood.X
    if len(X) < _SAMPLE_EVERY * max(200 * X.width, 2000):
        return None
    rows = np.random.default_rng(0).choice(len(X), len(X) // _SAMPLE_EVERY, replace=False)
    sample = likelihood[np.sort(rows)]
    try:
        columns = factorise(sample.X, sample.y, sample.weights)
        if not columns.kept.all():
            return None
        found = _score(sample, _first_guess(sample, columns), 1.0)
    except ConvergenceError:
        return None
    if found.separated:
        return None
    point, root = found.point, found.information.root
    dispersion = float(np.mean(point.weights * point.residuals**2))
    dispersion = dispersion if likelihood.family.estimates_dispersion else 1.0
    inverse: Floats = root @ root.T / _SAMPLE_EVERY
    coef = found.coef
    gradient, last = _gradient(likelihood, coef), 0.0
    for _ in range(20):
        step = inverse @ gradient
        size = float(np.sqrt(step @ gradient / dispersion))
        # Steps shrink at a steady rate, so the size of the next is known without a pass.
        if size * size <= last * _NEARLY_SETTLED / 3:
            return coef + step
        following = _gradient(likelihood, coef + step)
        if not following @ inverse @ following < step @ gradient:
            return None
        inverse = bfgs_update(inverse, step, gradient - following)
        coef, gradient, last = coef + step, following, size
    return coef


def _gradient(likelihood: Likelihood, coef: Floats) -> Floats:
    """In one pass over memory: each block is still in the cache for its second product."""
    total = np.zeros(len(coef))
    for rows in likelihood.X.blocks(400_000):
        part = likelihood[rows]
        point = part.at(coef)
        total += part.X.transposed_times(point.weights * point.residuals)
    return total


def bfgs_update(inverse: Floats, step: Floats, fall: Floats) -> Floats:
    """The inverse curvature after a step along which the gradient fell by `fall`."""
    curvature, moved = step @ fall, inverse @ fall
    if curvature <= 0:
        return inverse
    cross = np.outer(step, (1 + fall @ moved / curvature) / 2 * step - moved) / curvature
    return inverse + cross + cross.T


def _failure(likelihood: Likelihood) -> ConvergenceError:
    safer = "logit" if likelihood.family.default_link == "logit" else "log"
    advice = "fewer terms" if likelihood.link.name == safer else f"--link {safer}"
    return ConvergenceError(
        f"The {likelihood.family.name} model with the {likelihood.link.name} link did not "
        f"converge: its best fit needs means at the edge of what the link allows. Try {advice}."
    )
