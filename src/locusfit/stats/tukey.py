"""Tukey's p-value for the largest difference among several means.

SciPy's studentised range takes milliseconds for each value and has no digits below about 1e-12,
where this one stays accurate.
"""

import numpy as np
from scipy import special

from locusfit.arrays import Floats
from locusfit.stats.tails import log_p_of_t, log_p_of_z

_WIDEST = 30.0  # past this range of normal means, Bonferroni's factor is exact
_NODES = 600


def log_p_of_range(t: Floats, means: int, dof: Floats | None) -> Floats:
    """ln P(some pair of `means` differs by |t| standard errors), for a known variance if no `dof`.

    It is the two-sided p of t times a factor from 1 to the number of pairs, which is tabulated for
    a known variance and then averaged over the estimate of the variance.
    """
    from scipy.interpolate import CubicSpline

    ranges = np.linspace(0, _WIDEST, 1501)
    spline, t = CubicSpline(ranges, _log_factor(ranges, means)), np.abs(t)

    def log_factor(z: Floats) -> Floats:
        return spline(np.minimum(np.sqrt(2) * z, _WIDEST))

    if dof is None:
        return np.minimum(log_p_of_z(t) + log_factor(t), 0)
    log_p = np.array(log_p_of_t(t, dof))
    for start in range(0, len(t), 1000):
        part = slice(start, start + 1000)
        size, df = t[part, None], dof[part, None]
        # The log of the estimated SD, given |t|, has about this centre and a long left tail.
        centre, width = -np.log1p(size**2 / df) / 2, (2 * df) ** -0.5
        low, high = np.maximum(10 * width, 30 / df), np.minimum(10 * width, 3.5)
        log_sd = centre - low + (low + high) * np.linspace(0, 1, _NODES)
        z = size * np.exp(log_sd)
        weights = special.log_softmax(df * (log_sd - np.expm1(2 * log_sd) / 2) + log_p_of_z(z), 1)
        log_p[part] += special.logsumexp(weights + log_factor(z), axis=1)
    return np.minimum(log_p, 0)


def _log_factor(ranges: Floats, means: int) -> Floats:
    """P(the range of normal means exceeds each of these) over the same for one pair."""
    step = 0.05
    largest = ranges[:, None] / 2 + np.arange(-10, 10, step)
    below = special.log_ndtr(largest)
    far_below = np.exp(special.log_ndtr(largest - ranges[:, None]) - below)
    some_far = -np.expm1(special.xlog1py(means - 1, -np.minimum(far_below, 1)))
    density = means * np.exp((means - 1) * below - largest**2 / 2) / np.sqrt(2 * np.pi)
    return np.log(step * np.sum(density * some_far, axis=1)) - log_p_of_z(ranges / np.sqrt(2))
