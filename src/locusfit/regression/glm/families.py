"""Response distributions: each gives a variance, a deviance and a likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaln, xlog1py, xlogy

from locusfit.arrays import Bools, Floats
from locusfit.errors import InputError

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Family:
    """The Gaussian family, from which the others depart."""

    name: str = "gaussian"
    default_link: str = "identity"
    estimates_dispersion: bool = True
    extra_parameters: int = 1  # counted by AIC beside the coefficients

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def deviances(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    def start(self, y: Floats, weights: Floats) -> Floats:
        return y

    def confine(self, mu: Floats) -> Floats:
        """NaN for an impossible mean, and one just inside the range for a mean on its edge."""
        return mu

    def on_edge(self, y: Floats) -> Bools:
        """Responses that a mean can approach without end."""
        return np.zeros(len(y), bool)

    def loglik(self, y: Floats, mu: Floats, weights: Floats, trials: Floats | None) -> float:
        variance = weights @ self.deviances(y, mu) / len(y)
        return float(np.log(weights).sum() - len(y) * (np.log(2 * np.pi * variance) + 1)) / 2


@dataclass(frozen=True)
class Binomial(Family):
    """The response is a proportion, and the weights include the number of trials."""

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def deviances(self, y: Floats, mu: Floats) -> Floats:
        if self.on_edge(y).all():
            return -2 * np.log(np.abs(1 - y - mu))
        return 2 * (xlog1py(y, (y - mu) / mu) + xlog1py(1 - y, (mu - y) / (1 - mu)))

    def start(self, y: Floats, weights: Floats) -> Floats:
        return (weights * y + 0.5) / (weights + 1)

    def confine(self, mu: Floats) -> Floats:
        if mu.min() >= EPSILON and mu.max() <= 1 - EPSILON:
            return mu
        return np.where((mu >= 0) & (mu <= 1), np.clip(mu, EPSILON, 1 - EPSILON), np.nan)

    def on_edge(self, y: Floats) -> Bools:
        return (y == 0) | (y == 1)

    def loglik(self, y: Floats, mu: Floats, weights: Floats, trials: Floats | None) -> float:
        m = weights if trials is None else trials
        ways = -np.log1p(m) - betaln(m * y + 1, m * (1 - y) + 1)
        return float(weights @ (ways / m + xlogy(y, mu) + xlog1py(1 - y, -mu)))


@dataclass(frozen=True)
class Gamma(Family):
    def variance(self, mu: Floats) -> Floats:
        return mu**2

    def deviances(self, y: Floats, mu: Floats) -> Floats:
        return 2 * ((y - mu) / mu - np.log(y / mu))

    def confine(self, mu: Floats) -> Floats:
        return np.where(mu > 0, mu, np.nan)

    def loglik(self, y: Floats, mu: Floats, weights: Floats, trials: Floats | None) -> float:
        shape = weights.sum() / (weights @ self.deviances(y, mu))
        scaled = shape * y / mu
        return float(weights @ (shape * np.log(scaled) - scaled - np.log(y) - gammaln(shape)))


@dataclass(frozen=True)
class Counts(Family):
    """Variance μ + μ²/θ: negative binomial, or Poisson where θ is infinite."""

    theta: float = np.inf

    def variance(self, mu: Floats) -> Floats:
        return mu if self.theta == np.inf else mu + mu**2 / self.theta

    def deviances(self, y: Floats, mu: Floats) -> Floats:
        gap = y - mu
        if self.theta == np.inf:
            return 2 * (y * np.log(np.maximum(y / mu, 1e-300)) - gap)
        return 2 * (xlogy(y, y / mu) - (y + self.theta) * np.log1p(gap / (mu + self.theta)))

    def start(self, y: Floats, weights: Floats) -> Floats:
        return y + 0.1 * min(1.0, y.mean())

    def confine(self, mu: Floats) -> Floats:
        return mu if mu.min() >= 1e-100 else np.where(mu >= 0, np.maximum(mu, 1e-100), np.nan)

    def on_edge(self, y: Floats) -> Bools:
        return y == 0

    def loglik(self, y: Floats, mu: Floats, weights: Floats, trials: Floats | None) -> float:
        if self.theta == np.inf:
            return float(weights @ (y * np.log(mu) - mu - gammaln(y + 1)))
        theta = self.theta
        ways = -np.log(y + theta) - betaln(y + 1, theta)
        return float(weights @ (ways + xlogy(y, mu / (mu + theta)) - theta * np.log1p(mu / theta)))


FAMILIES = {
    family.name: family
    for family in (
        Family(),
        Binomial("binomial", "logit", False, 0),
        Binomial("quasibinomial", "logit", True, 0),
        Counts("negbin", "log", False, 1),
        Counts("poisson", "log", False, 0),
        Counts("quasipoisson", "log", True, 0),
        Gamma("gamma", "inverse"),
    )
}


def family_name(name: str) -> str:
    known = [*FAMILIES, "multinomial"]
    if str(name).lower() not in known:
        raise InputError(f"There is no family {name!r}. Choose {', '.join(known)}.")
    return name.lower()
