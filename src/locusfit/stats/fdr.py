"""Storey's q-values, and the p-value cut-off that they imply."""

from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Floats

_LARGEST_CALLED_P = 0.25


@dataclass(frozen=True)
class Discoveries:
    """A test is called exactly when its p-value is at most `cutoff`."""

    qvalues: Floats
    pi0: float
    cutoff: float


def largest_called_p(fdr: float) -> float:
    return max(_LARGEST_CALLED_P, fdr)


def storey(pvalues: Floats, fdr: float, lambda_: float) -> Discoveries:
    """π₀ = min(1, (1 + #{p > λ}) / (m (1 - λ))). λ = 0 is Benjamini and Hochberg's procedure.

    Where nearly every test is real, that π₀ would call any p-value at all. It is then raised
    just so far that none above `largest_called_p` is called.
    """
    m = len(pvalues)
    if m == 0:
        return Discoveries(np.empty(0), 1.0, 0.0)
    above = np.count_nonzero(pvalues > lambda_)
    pi0 = min(1.0, (1 + above) / (m * (1 - lambda_))) if lambda_ else 1.0
    order = np.argsort(pvalues)
    ratios, largest = m * pvalues[order] / np.arange(1, m + 1), largest_called_p(fdr)
    weakest = ratios[pvalues[order] > largest].min(initial=np.inf)
    pi0 = min(1.0, max(pi0, float(fdr / weakest) * (1 + 1e-9)))
    qvalues = np.empty(m)
    qvalues[order] = pi0 * np.minimum.accumulate(ratios[::-1])[::-1]
    called = qvalues <= fdr
    level = fdr * max(1, int(np.count_nonzero(called))) / (pi0 * m)
    # The bounds only settle a p-value that equals the level within rounding.
    lowest = pvalues[called].max(initial=0)
    highest = np.nextafter(pvalues[~called].min(initial=2), 0)
    return Discoveries(qvalues, pi0, float(np.clip(min(level, largest), lowest, highest)))
