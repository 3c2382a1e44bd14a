"""Ranks, and the rank-based transforms of a phenotype."""

import numpy as np
from scipy import special

from locusfit.arrays import Floats

# Values this close, relative to their size, differ by rounding alone.
_ROUNDING = 1e-13


def average_ranks(values: Floats, tolerance: float = 0.0) -> Floats:
    """Ranks from 1 along the last axis. Values within `tolerance` of the next one are tied."""
    values = np.asarray(values, float)
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(values, order, -1)
    close = np.diff(ordered, axis=-1) <= tolerance + _ROUNDING * np.abs(ordered[..., 1:])
    starts_tie = np.ones(values.shape, bool)
    starts_tie[..., 1:] = ~close
    first = np.flatnonzero(starts_tie)
    size = np.diff(first, append=values.size)
    shared_rank = first % max(values.shape[-1], 1) + (size + 1) / 2
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, np.repeat(shared_rank, size).reshape(values.shape), -1)
    return ranks


def rank_normal(values: Floats, tolerance: float = 0.0) -> Floats:
    """Φ⁻¹(rank / (n + 1)) along the last axis."""
    n = values.shape[-1]
    score_of_double_rank = special.ndtri(np.arange(2 * n + 1) / (2 * n + 2))
    return score_of_double_rank[(2 * average_ranks(values, tolerance)).astype(np.intp)]
