"""Negative binomial fits of one gene with each of many variants, started from its null fit.

`fit_counts` inverts a matrix of the covariates at every step. Here the null fit's information
stands in for each variant's, so a step costs two products with the covariates, in float32.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from locusfit.arrays import Floats
from locusfit.stats.basis import row_dots
from locusfit.stats.negative_binomial import (
    DISPERSIONS,
    LARGEST_EFFECT,
    LOG_MEANS,
    dispersion_information,
)

_TOLERANCE = 0.1  # of a standard error, for the last step; what is left is far less
_MOST_STEPS, _LONGEST_STEP = 30, 2.0
_DISPERSION_STEP = 0.1  # in its logarithm: variants on one grid share their digamma functions
_SETTLED_INFORMATION = 0.01
_TINY = 1e-30


class VariantFits(NamedTuple):
    """Each variant's slope, and as variants by samples its Pearson `residuals` and its `column`,
    which is scaled by the roots of the fit's weights and has the covariates projected out."""

    slopes: Floats
    residuals: Floats
    columns: Floats


class NullFit:
    """A gene's fit without any variant. `basis` spans the covariates, scaled by the roots of the
    fit's weights, and is orthonormal."""

    def __init__(self, counts: Floats, means: Floats, dispersion: float, basis: Floats) -> None:
        weights = means / (1 + dispersion * means)
        self._dispersion = dispersion
        self._values, self._repeats = np.unique(counts, return_counts=True)
        self._counts, self._log_means, self._weights, self._leverage, self._basis = (
            each.astype(np.float32)
            for each in (
                counts,
                np.log(means),
                weights,
                row_dots(basis, basis),
                basis / np.sqrt(weights)[:, None],
            )
        )

    def with_each(self, variants: Floats, start: Floats) -> VariantFits:
        """The fits with each row of `variants`, from a first guess at their slopes."""
        columns = variants.astype(np.float32)
        columns -= self._along_covariates(columns * self._weights)
        slopes = _shortened(start, start * np.abs(columns).max(1)).astype(np.float32)
        log_means = self._log_means + slopes[:, None] * columns
        dispersions = np.full(len(slopes), self._dispersion)
        active = np.arange(len(slopes))
        for _ in range(_MOST_STEPS):
            own = log_means[active]
            change, shift, fitted, moved = self._step(
                own, columns[active], slopes[active], dispersions[active]
            )
            log_means[active] = (own + shift).clip(*LOG_MEANS)
            slopes[active] += change
            unsettled = (moved > _TOLERANCE) | (fitted != dispersions[active])
            dispersions[active] = fitted
            if not len(active := active[unsettled]):
                break
        means = np.exp(log_means)
        weights = means / (1 + dispersions.astype(np.float32)[:, None] * means)
        roots = np.sqrt(weights)
        residuals = (self._counts / means - 1) * roots
        return VariantFits(slopes, residuals, self._adjusted(columns, weights) * roots)

    def _along_covariates(self, scores: Floats) -> Floats:
        """The change in the log means that these scores would ask for under the null's weights."""
        return scores @ self._basis @ self._basis.T

    def _step(
        self, log_means: Floats, columns: Floats, slopes: Floats, dispersions: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Newton's step in the plane of the variant and the covariates' best direction: the change
        of slope and of log means, the next dispersion, and the step's length in standard errors."""
        means, dispersion = np.exp(log_means), dispersions.astype(np.float32)[:, None]
        shrink = 1 / (1 + dispersion * means)
        scores, weights = (self._counts - means) * shrink, means * shrink
        excess = dispersion * scores
        curvature = weights * (1 + excess)
        others = self._along_covariates(scores)
        bent = curvature * columns
        own, cross, theirs, score, their_score = (
            row_dots(first, second).astype(float)
            for first, second in (
                (bent, columns),
                (bent, others),
                (curvature * others, others),
                (scores, columns),
                (scores, others),
            )
        )
        theirs += _TINY
        change = (score - their_score * cross / theirs) / np.maximum(
            own - cross**2 / theirs, 1e-6 * own + _TINY
        )
        # Where the carriers have no reads, the score fades as the slope falls without end.
        unbounded = np.abs(score) > own / 2
        change = (slopes + change).clip(-LARGEST_EFFECT, LARGEST_EFFECT) - slopes
        along = (their_score - cross * change) / theirs
        moved = np.sqrt(np.abs(change * score + along * their_score))
        moved = np.maximum(moved, np.abs(change) * unbounded)
        shift = change.astype(np.float32)[:, None] * columns
        shift += along.astype(np.float32)[:, None] * others
        share = _shortened(np.ones(len(shift), np.float32), np.abs(shift).max(1))
        shift *= share[:, None]
        return change * share, shift, self._next_dispersions(dispersions, excess, weights), moved

    def _next_dispersions(self, dispersions: Floats, excess: Floats, weights: Floats) -> Floats:
        """Fisher scoring on the Cox-Reid adjusted likelihood, with its terms that do not depend on
        the means set apart. `excess` is φ (y − μ) / (1 + φμ)."""
        levels, level = np.unique(dispersions, return_inverse=True)
        size = 1 / levels[:, None]
        gammas = special.digamma(self._values + size) - special.digamma(size)
        fixed = (gammas - np.log1p(self._values / size)) @ self._repeats
        varying = (excess - np.log1p(np.maximum(excess, 1e-7 - 1))).sum(1)
        score = (varying - fixed[level]) / dispersions**2
        score += (weights @ self._leverage + weights.mean(1)) / 2
        ratio = (
            1 + score / dispersion_information(weights, dispersions, self._leverage) / dispersions
        )
        wanted = (dispersions * ratio.clip(0.25, 2)).clip(*DISPERSIONS)
        # It stays where it is once it would move by under a step, or hardly change any weight.
        steps = np.trunc(np.log(wanted / dispersions) / _DISPERSION_STEP)
        steps *= np.abs(wanted - dispersions) * weights.max(1) > _DISPERSION_STEP / 4
        return dispersions * np.exp(steps * _DISPERSION_STEP)

    def _adjusted(self, columns: Floats, weights: Floats) -> Floats:
        """Less the covariates under each row's own weights, by steepest descent, in place."""
        active = np.arange(len(columns))
        for _ in range(_MOST_STEPS):
            own, weight = columns[active], weights[active]
            weighted = own * weight
            others = self._along_covariates(weighted)
            shared = row_dots(weighted, others)
            along = shared / (row_dots(others * weight, others) + _TINY)
            columns[active] = own - along[:, None] * others
            active = active[along * shared > _SETTLED_INFORMATION * row_dots(weighted, own)]
            if not len(active):
                break
        return columns


def _shortened(steps: Floats, reach: Floats) -> Floats:
    """Steps that move a log mean by `reach`, cut so that none moves it too far."""
    return steps / np.maximum(np.abs(reach) / _LONGEST_STEP, 1)
