"""Fits a Beta distribution to the smallest p-value of each permutation (Ongen et al. 2016)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from locusfit.arrays import Bools, Floats, Ints
from locusfit.kernels.sorted_bins import root_moments

_BINS = 36
_SECANT_STEPS, _NEWTON_STEPS = 20, 30
_ENOUGH_DOF = 100  # for the approximate p-values to be right to five digits
_SETTLED = 1e-5
_P_RANGE = (1e-300, 1 - 1e-12)


@dataclass(frozen=True)
class BetaFits:
    """One entry for each row of maxima, NaN where the fit failed."""

    true_df: Floats
    shape1: Floats
    shape2: Floats


def fit_beta(sorted_r2: Floats, dof: Floats, terms: Floats) -> BetaFits:
    """`true_df` makes the moment estimate of the first shape 1; the shapes are then the MLE."""
    with np.errstate(all="ignore"):
        nodes, weights = _nodes(sorted_r2)
        true_df, p, found = _effective_dof(nodes, weights, dof, terms)
        shape1, shape2, converged = _likeliest_shapes(p, weights)
    return BetaFits(*(np.where(found & converged, x, np.nan) for x in (true_df, shape1, shape2)))


def _nodes(sorted_r2: Floats) -> tuple[Floats, Floats]:
    """Two weighted values of r² for each bin of ranks, with the bin's mean and variance of |r|.

    The bins narrow towards both ends, where the logarithms in the likelihood change fastest.
    """
    count = sorted_r2.shape[1]
    logits = np.linspace(-1, 1, _BINS + 1) ** 3 * 0.45 + np.linspace(-1, 1, _BINS + 1) * 0.55
    edges = np.unique(np.r_[0, np.rint(count * special.expit(logits * np.log(count))), count])
    mean, spread = root_moments(sorted_r2, edges.astype(np.int64))
    size, ends = np.diff(edges), np.sqrt(sorted_r2[:, [0, -1]])
    nodes = np.clip(np.c_[mean - spread, mean + spread], ends[:, :1], ends[:, 1:])
    return np.minimum(nodes**2, 1), np.r_[size, size] / (2 * count)


def _moment_shapes(p: Floats, weights: Floats) -> tuple[Floats, Floats]:
    mean = (p * weights).sum(1)
    variance = ((p - mean[:, None]) ** 2 * weights).sum(1)
    shape1 = mean * (mean * (1 - mean) / variance - 1)
    return shape1, shape1 * (1 / mean - 1)


def _effective_dof(
    nodes: Floats, weights: Floats, dof: Floats, terms: Floats
) -> tuple[Floats, Floats, Bools]:
    """Exact p-values are costly. Few degrees of freedom need them, after an approximate start."""
    x, slope, logs = np.log(dof), np.full(len(dof), -1.5), -np.log1p(-nodes)

    def approximate(rows: Ints, half_dof: Floats) -> Floats:
        """The first two terms of Hill's normal score for Student's t (1970, Algorithm 395)."""
        half = np.maximum(half_dof - 0.25, 1e-9)
        squared = half * logs[rows]
        return special.erfc(np.sqrt(squared) * (1 + (2 * squared + 3) / (192 * half**2)))

    def exact(rows: Ints, half_dof: Floats) -> Floats:
        return special.betainc(half_dof, terms[rows, None] / 2, 1 - nodes[rows])

    start, near_slope, p, found = _secant(approximate, np.arange(len(x)), weights, x, slope)
    near = found & (terms == 1)
    x, slope = np.where(near, start, x), np.where(near, near_slope, slope)
    if len(rough := np.flatnonzero(~near | (x < np.log(_ENOUGH_DOF)))):
        x[rough], _, p[rough], found[rough] = _secant(exact, rough, weights, x[rough], slope[rough])
    return np.exp(x), np.clip(p, *_P_RANGE), found


def _secant(
    pvalues: Callable[[Ints, Floats], Floats],
    rows: Ints,
    weights: Floats,
    x: Floats,
    slope: Floats,
) -> tuple[Floats, Floats, Floats, Bools]:
    """The secant method on log degrees of freedom, `x`. Each row stops on its own."""
    p, x, slope = np.empty((len(rows), len(weights))), x.copy(), slope.copy()
    error, step = np.full(len(x), np.nan), np.zeros(len(x))
    active = np.arange(len(x))
    for attempt in range(_SECANT_STEPS):
        x[active] += step[active]
        p[active] = pvalues(rows[active], np.exp(x[active, None]) / 2)
        latest = np.log(_moment_shapes(p[active], weights)[0])
        if attempt:
            slope[active] = (latest - error[active]) / step[active]
        error[active] = latest
        step[active] = np.clip(-latest / slope[active], -1, 1)
        active = active[np.abs(latest) > _SETTLED]
        if not len(active):
            break
    return x, slope, p, np.abs(error) <= _SETTLED


def _likeliest_shapes(p: Floats, weights: Floats) -> tuple[Floats, Floats, Bools]:
    """Newton's method, from the moment estimates."""
    mean_log, mean_log_rest = (np.log(p) * weights).sum(1), (np.log1p(-p) * weights).sum(1)
    a, b = _moment_shapes(p, weights)
    moving = np.ones(len(p), bool)
    for _ in range(_NEWTON_STEPS):
        both, shared = special.digamma(a + b), special.zeta(2, a + b)
        slope_a = special.digamma(a) - both - mean_log
        slope_b = special.digamma(b) - both - mean_log_rest
        curve_a, curve_b = special.zeta(2, a) - shared, special.zeta(2, b) - shared
        determinant = curve_a * curve_b - shared**2
        step_a = moving * (curve_b * slope_a + shared * slope_b) / determinant
        step_b = moving * (shared * slope_a + curve_a * slope_b) / determinant
        a, b = np.maximum(a - step_a, a / 2), np.maximum(b - step_b, b / 2)
        moving &= np.abs(step_a / a) + np.abs(step_b / b) > _SETTLED
        if not moving.any():
            break
    return a, b, ~moving & np.isfinite(a + b)
