"""Tail probabilities as natural logarithms, which stay exact where the probability underflows."""

from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from locusfit.arrays import Floats
from locusfit.errors import InputError

_UNDERFLOW = 1e-280
_FRACTION_TERMS = 200  # this far into a tail, the continued fractions settle within a few dozen


def mlog10(log_p: ArrayLike) -> Floats:
    """-log10 p from ln p."""
    return 0.0 - np.asarray(log_p) / np.log(10)


def log_beta_cdf(x: ArrayLike, a: ArrayLike, b: ArrayLike) -> Floats:
    return _log_of(special.betainc(a, b, x), _far_beta_tail, x, a, b)


def log_p_of_r2(r2: ArrayLike, dof: ArrayLike, terms: ArrayLike = 1) -> Floats:
    """The F test of `terms` columns with this partial r² and `dof` residual degrees of freedom."""
    return log_beta_cdf(1 - np.asarray(r2, float), np.divide(dof, 2), np.divide(terms, 2))


def r2_of_p(p: ArrayLike, dof: ArrayLike, terms: ArrayLike = 1) -> Floats:
    return special.betainccinv(np.divide(terms, 2), np.divide(dof, 2), p)


def log_p_of_f(f: ArrayLike, terms: ArrayLike, dof: ArrayLike) -> Floats:
    unexplained = np.divide(dof, np.add(dof, np.multiply(terms, f)))
    return log_beta_cdf(unexplained, np.divide(dof, 2), np.divide(terms, 2))


def log_p_of_t(t: ArrayLike, dof: ArrayLike) -> Floats:
    """Two-sided."""
    p = 2 * special.stdtr(dof, -np.abs(t))
    return _log_of(p, lambda t, dof: _far_beta_tail(dof / (dof + t * t), dof / 2, 0.5), t, dof)


def log_p_of_z(z: ArrayLike) -> Floats:
    """Two-sided."""
    return np.log(2) + special.log_ndtr(-np.abs(z))


def log_p_of_chi2(statistic: ArrayLike, dof: ArrayLike) -> Floats:
    a, x = np.divide(dof, 2), np.divide(statistic, 2)
    return _log_of(special.gammaincc(a, x), _far_gamma_tail, x, a)


def _log_of(p: Floats, far_tail: Callable[..., Floats], *arguments: ArrayLike) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        log_p = np.array(np.log(p))
        far = np.asarray(p < _UNDERFLOW)
        if far.any():
            tail = far_tail(*(np.broadcast_to(x, far.shape)[far].astype(float) for x in arguments))
            log_p[far] = np.where(np.isnan(tail), -np.inf, tail)
    return log_p[()]


def _far_beta_tail(x: Floats, a: Floats, b: Floats | float) -> Floats:
    """The continued fraction of DLMF 8.17.22, evaluated from its far end."""
    fraction = np.ones_like(x)
    for m in range(_FRACTION_TERMS, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    return a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b) - np.log(a * fraction)


def _far_gamma_tail(x: Floats, a: Floats) -> Floats:
    """Legendre's continued fraction for the upper incomplete gamma function."""
    fraction = x + 2 * _FRACTION_TERMS + 1 - a
    for m in range(_FRACTION_TERMS, 0, -1):
        fraction = x + 2 * m - 1 - a - m * (m - a) / fraction
    return a * np.log(x) - x - special.gammaln(a) - np.log(fraction)


def critical_value(level: float, dof: float | None) -> float:
    """Two-sided, from t, or from the normal where there are no degrees of freedom to count."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"The confidence level must lie between 0 and 1, like 0.95, not {level}.")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if dof is None else special.stdtrit(dof, tail))
