"""Ranks, and the rank-based transforms of a phenotype."""

import math

import numpy as np
from scipy import special

from locusfit.arrays import Floats

# Values this close, relative to their size, differ by rounding alone.
_ROUNDING = 1e-13


def average_ranks(values: Floats, tolerance: float = 0.0) -> Floats:
    """Ranks from 1 along the last axis. Values within `tolerance` of the next one are tied."""
    values = np.asarray(values, float)
    # NumPy's fast sort does not take NaN.
    order = np.argsort(np.fmin(values, np.inf), axis=-1)
    # As places in the flattened array, which are far faster than `take_along_axis`.
    count = values.shape[-1]
    order += count * np.arange(math.prod(values.shape[:-1])).reshape(*values.shape[:-1], 1)
    ordered, ranks = values.take(order), np.empty(values.shape)
    close = np.diff(ordered, axis=-1) <= tolerance + _ROUNDING * np.abs(ordered[..., 1:])
    if not close.any():
        ranks.put(order, np.arange(1.0, count + 1))
        return ranks
    starts_tie = np.ones(values.shape, bool)
    starts_tie[..., 1:] = ~close
    first = np.flatnonzero(starts_tie)
    size = np.diff(first, append=values.size)
    ranks.put(order, np.repeat(first % count + (size + 1) / 2, size))
    return ranks


def relative_ranks(values: Floats, tolerance: float = 0.0) -> Floats:
    """rank / (n + 1) along the last axis. NaN stays, and is not counted."""
    seen = ~np.isnan(values)
    return np.where(seen, average_ranks(values, tolerance), np.nan) / (
        seen.sum(-1, keepdims=True) + 1
    )


def rank_normal(values: Floats, tolerance: float = 0.0) -> Floats:
    """The rank-based inverse normal transform, Φ⁻¹(rank / (n + 1)), along the last axis."""
    if np.isnan(values).any():
        return special.ndtri(relative_ranks(values, tolerance))
    n = values.shape[-1]
    score_of_double_rank = special.ndtri(np.arange(2 * n + 1) / (2 * n + 2))
    return score_of_double_rank[(2 * average_ranks(values, tolerance)).astype(np.intp)]
