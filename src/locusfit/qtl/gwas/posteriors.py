"""The five hypotheses of colocalisation (Giambartolomei et al. 2014), from Bayes factors."""

from typing import NamedTuple

import numpy as np

from locusfit.arrays import Floats

HYPOTHESES = tuple(f"pp_h{k}" for k in range(5))


class Priors(NamedTuple):
    """The chance that a variant affects the trait alone, the gene alone, and both."""

    p1: float
    p2: float
    p12: float


def log_bayes_factors(z: Floats, variance: Floats, prior_sd: float) -> Floats:
    """Wakefield's approximation, for estimates with this variance and a normal prior."""
    total = variance + prior_sd**2
    return (np.log(variance / total) + z * z * (prior_sd**2 / total)) / 2


def posteriors(trait: Floats, gene: Floats, priors: Priors) -> tuple[Floats, Floats]:
    """From each variant's log Bayes factors: H0 to H4, and each variant's share of H4."""
    first, second, both = _log_sum(trait), _log_sum(gene), _log_sum(trait + gene)
    with np.errstate(divide="ignore"):
        apart = first + second + np.log(-np.expm1(min(both - first - second, 0.0)))
    weights = np.log([1, priors.p1, priors.p2, priors.p1 * priors.p2, priors.p12])
    weights += (0, first, second, apart, both)
    return np.exp(weights - _log_sum(weights)), np.exp(trait + gene - both)


def under_other_priors(found: Floats, used: float, p12: Floats) -> Floats:
    """H0 to H4 (columns) for each `p12`, from those that were found with the prior `used`."""
    weights = np.tile(found, (len(p12), 1))
    weights[:, 4] *= p12 / used
    return weights / weights.sum(axis=1, keepdims=True)


def _log_sum(values: Floats) -> float:
    """SciPy's logsumexp takes ten times as long on a window's variants."""
    largest = values.max()
    return float(largest + np.log(np.exp(values - largest).sum()))
