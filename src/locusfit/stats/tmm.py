"""Normalisation by the trimmed mean of M-values (Robinson and Oshlack 2010)."""

import numpy as np

from locusfit.arrays import Bools, Floats

RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05


def tmm_factors(counts: Floats) -> Floats:
    """A factor for each column of a genes-by-samples matrix, with geometric mean 1.

    A sample's effective library size is its total times its factor. Every total must be positive.
    """
    counts = counts[counts.any(axis=1)]
    totals = counts.sum(axis=0)
    quartiles = np.quantile(counts, 0.75, axis=0) / totals
    if np.median(quartiles) < 1e-20:  # mostly zeros: the quartiles cannot tell samples apart
        reference = np.sqrt(counts).sum(axis=0).argmax()
    else:
        reference = np.abs(quartiles - quartiles.mean()).argmin()
    against = counts[:, reference].copy()
    logs = np.array([_log2_factor(sample.copy(), against) for sample in counts.T])
    return np.exp2(logs - logs.mean())


def _log2_factor(sample: Floats, reference: Floats) -> float:
    total, reference_total = sample.sum(), reference.sum()
    seen = (sample > 0) & (reference > 0)
    sample, reference = sample[seen], reference[seen]
    share, reference_share = sample / total, reference / reference_total
    ratio = np.log2(share / reference_share)
    if not seen.any() or np.abs(ratio).max() < 1e-6:
        return 0.0
    abundance = (np.log2(share) + np.log2(reference_share)) / 2
    kept = _central(ratio, RATIO_TRIM) & _central(abundance, ABUNDANCE_TRIM)
    variance = (1 - share) / sample + (1 - reference_share) / reference
    return float(np.average(ratio[kept], weights=1 / variance[kept])) if kept.any() else 0.0


def _central(values: Floats, trim: float) -> Bools:
    """Those not trimmed from either end. Ties share their mean rank, and so their fate."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(sizes) - (sizes - 1) / 2)[group]
    cut = np.floor(len(values) * trim)
    return (ranks >= cut + 1) & (ranks <= len(values) - cut)
