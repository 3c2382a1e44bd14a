"""Storey's q-values, and the p-value cut-off that they imply."""

from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Floats

LARGEST_CALLED_P = 0.25


@dataclass(frozen=True)
class Discoveries:
    """A test is called exactly when its p-value is at most `cutoff`."""

    qvalues: Floats
    pi0: float
    cutoff: float


def storey(pvalues: Floats, fdr: float, lambda_: float) -> Discoveries:
    """π₀ = min(1, (1 + #{p > λ}) / (m (1 - λ))). λ = 0 is Benjamini and Hochberg's procedure."""
    m = len(pvalues)
    if m == 0:
        return Discoveries(np.empty(0), 1.0, 0.0)
    above = np.count_nonzero(pvalues > lambda_)
    pi0 = min(1.0, (1 + above) / (m * (1 - lambda_))) if lambda_ else 1.0
    order = np.argsort(pvalues)
    ratios = pi0 * m * pvalues[order] / np.arange(1, m + 1)
    qvalues = np.empty(m)
    qvalues[order] = np.minimum.accumulate(ratios[::-1])[::-1]
    called = (qvalues <= fdr) & (pvalues <= LARGEST_CALLED_P)
    level = fdr * max(1, int(np.count_nonzero(qvalues <= fdr))) / (pi0 * m)
    # The bounds only settle a p-value that equals the level within rounding.
    lowest = pvalues[called].max(initial=0)
    highest = np.nextafter(pvalues[~called].min(initial=2), 0)
    return Discoveries(qvalues, pi0, float(np.clip(min(level, LARGEST_CALLED_P), lowest, highest)))
