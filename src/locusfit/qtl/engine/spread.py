"""Evens out a phenotype's spread between ancestries.

Every test assumes one residual variance. Where one ancestry has more, the variants that are
commoner in it look too significant, and no covariate or kinship mends that.
"""

import numpy as np
from scipy import special

from locusfit.arrays import Floats

_UNEVEN_PVAL = 0.01
_ROUNDS, _LARGEST_LOG_RATIO = 10, 3.0  # of a sample's variance to the typical one


def evenly_spread(residuals: Floats, ancestry: Floats) -> Floats:
    """Phenotypes by samples, with NaN for missing, each divided about its trend along the axes of
    `ancestry` by a log-linear fit of its spread there. Most have no need, and stay as they are."""
    seen = ~np.isnan(residuals)
    basis = np.linalg.qr(np.c_[np.ones(seen.shape[1]), ancestry.T])[0]
    rest = np.where(seen, residuals, 0)
    for _ in range(1 if seen.all() else _ROUNDS):
        rest -= rest @ basis @ basis.T * seen
    counts = seen.sum(axis=1, keepdims=True)
    squares = rest**2 / np.maximum((rest**2).sum(axis=1, keepdims=True) / counts, 1e-300)
    # Koenker's form of the Breusch-Pagan test, which heavy tails do not mislead.
    excess = (squares - 1) * seen
    statistic = ((excess @ basis) ** 2).sum(axis=1) * seen.shape[1]
    uneven = statistic > special.chdtri(len(ancestry), _UNEVEN_PVAL) * (excess**2).sum(axis=1)
    squares, seen = squares[uneven], seen[uneven]
    log_variance = np.zeros(squares.shape)
    for _ in range(_ROUNDS):
        step = ((squares * np.exp(-log_variance) - 1) * seen) @ basis @ basis.T
        log_variance += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        log_variance = log_variance.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
    evened = residuals.copy()
    evened[uneven] += rest[uneven] * np.expm1(-log_variance / 2)
    return evened
