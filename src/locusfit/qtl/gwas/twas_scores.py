"""One gene's association with a trait, from its weights and the z-scores of a GWAS."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from locusfit.arrays import Floats, Ints
from locusfit.stats.basis import row_dots

_RIDGE = 0.1  # on the diagonal of the LD matrix (Pasaniuc et al. 2014)
_NEIGHBOURS, REACH_BP = 20, 250_000  # on each side of a variant that the GWAS lacks


class GeneScore(NamedTuple):
    """`coverage` is the r² between the prediction that was tested and the whole model's."""

    z: float
    coverage: float


def observed_score(weights: Floats, covariance: Floats, z: Floats) -> GeneScore:
    """S-PrediXcan's statistic (Barbeira et al. 2018), over the variants whose z is not NaN."""
    return _score(np.where(np.isnan(z), 0, weights), weights, covariance, z)


def score_within_model(weights: Floats, covariance: Floats, z: Floats) -> GeneScore:
    """As `observed_score`, with each absent variant's weight moved to those that predict it."""
    known, variances = ~np.isnan(z), covariance.diagonal()
    among = covariance[np.ix_(known, known)] + _RIDGE * np.diag(variances[known])
    target = covariance[np.ix_(known, ~known)] @ weights[~known]
    moved = np.where(known, weights, 0)
    moved[known] += np.linalg.lstsq(among, target)[0]
    return _score(moved, weights, covariance, z)


def _score(used: Floats, weights: Floats, covariance: Floats, z: Floats) -> GeneScore:
    along, sd = covariance @ used, np.sqrt(covariance.diagonal())
    total = (used * sd)[used != 0] @ z[used != 0]
    return _standardised(total, used @ along, weights @ along, weights @ covariance @ weights)


def _standardised(total: Any, variance: Any, shared: Any, whole: Any) -> GeneScore:
    """From the variance of the tested prediction, of the whole model's, and their covariance."""
    if not variance > 1e-12 * whole > 0:
        return GeneScore(np.nan, 0.0)
    return GeneScore(total / np.sqrt(variance), min(max(shared, 0) ** 2 / (variance * whole), 1))


def neighbours(absent: Ints, present: Ints) -> Ints:
    """The places among the sorted positions `present` that lie beside the `absent` ones."""
    near = present.searchsorted(absent)[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS)
    near = near.clip(0, len(present) - 1)
    return np.unique(near[np.abs(present[near] - absent[:, None]) <= REACH_BP])


def imputed_score(
    weights: Floats, own: Floats, z: Floats, others: Floats, others_z: Floats
) -> GeneScore:
    """The part of the prediction that the GWAS lacks is regressed on variants that it has.

    `own` are the model's variants and `others` those nearby, as centred rows of genotypes. A fit
    to more variants than people would overstate both its variance and its coverage, so each is
    measured on predictions that leave the person out.
    """
    known, n = ~np.isnan(z), own.shape[1]
    present, absent = weights[known] @ own[known], weights[~known] @ own[~known]
    unit = others / np.sqrt(row_dots(others, others))[:, None]
    if len(unit) < n:
        solved = linalg.solve(unit @ unit.T + _RIDGE * np.eye(len(unit)), unit, assume_a="pos")
        moved, leverage = solved @ absent, np.einsum("ij,ij->j", unit, solved)
    else:
        inverse = np.linalg.inv(unit.T @ unit + _RIDGE * np.eye(n))
        moved, leverage = unit @ (inverse @ absent), 1 - _RIDGE * inverse.diagonal()
    whole = present + absent
    held_out = whole - (absent - moved @ unit) / (1 - 1 / n - leverage)
    held_out -= held_out.mean()
    lengths = np.sqrt(row_dots(own[known], own[known]))
    total = (weights[known] * lengths) @ z[known] + moved @ others_z
    return _standardised(total, held_out @ held_out, held_out @ whole, whole @ whole)
