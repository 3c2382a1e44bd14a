"""Negative binomial regressions of many genes at once, with the variance μ + φμ².

Each step is one of reweighted least squares for the means, and one of Fisher scoring for the
dispersion φ on the Cox-Reid adjusted likelihood, which allows for the fitted coefficients.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from locusfit.arrays import Floats

# From genes' effects and their genotypes: the term in the log mean, and its derivative.
Effect = Callable[[Floats, Floats], tuple[Floats, Floats]]

LARGEST_EFFECT = float(np.log(100))  # an allele that is never read has no finite estimate
DISPERSIONS = 1e-5, 100.0
LOG_MEANS = -25.0, 50.0
_TOLERANCE = 2e-3  # of a standard error
_MOST_STEPS, _UNDAMPED_STEPS, _LONGEST_STEP = 60, 15, 2.0
_VALUES_AT_ONCE = 1 << 18


class CountFits(NamedTuple):
    """`means` is genes by samples. `effects` are natural logarithms, and 0 without genotypes."""

    means: Floats
    dispersions: Floats
    effects: Floats


def per_allele(effects: Floats, genotypes: Floats) -> tuple[Floats, Floats]:
    """Each copy multiplies the mean."""
    return effects[:, None] * genotypes, genotypes


def allelic(effects: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Haplotypes add their expression, and the `shares` that have the allele are scaled."""
    own = shares * np.exp(effects)[:, None]
    return np.log(1 - shares + own), own / (1 - shares + own)


def fit_counts(
    counts: Floats,
    basis: Floats,
    sizes: Floats,
    genotypes: Floats | None = None,
    effect: Effect = per_allele,
) -> CountFits:
    """Genes by samples, on an orthonormal `basis` that spans the intercept, with library `sizes`
    as the offset. Each gene may have a row of `genotypes` of its own."""
    step = max(1, _VALUES_AT_ONCE // basis.size)
    parts = [
        _fit(counts[own], basis, sizes, None if genotypes is None else genotypes[own], effect)
        for own in (slice(first, first + step) for first in range(0, len(counts), step))
    ]
    return CountFits(*map(np.concatenate, zip(*parts, strict=True)))


def _fit(
    counts: Floats, basis: Floats, sizes: Floats, genotypes: Floats | None, effect: Effect
) -> CountFits:
    means = np.maximum(counts.sum(1, keepdims=True), 0.5) * sizes / sizes.sum()
    linear, effects, covariates = np.log(means), np.zeros(len(counts)), basis.shape[1]
    excess = ((counts - means) ** 2 - means).sum(1) / (means**2).sum(1)
    dispersions, active = excess.clip(0.01, 2), np.arange(len(counts))
    for step in range(_MOST_STEPS):
        y, mean, dispersion = counts[active], means[active], dispersions[active, None]
        design = np.broadcast_to(basis, (len(active), *basis.shape))
        if genotypes is not None:
            slope = effect(effects[active], genotypes[active])[1]
            design = np.concatenate([design, slope[:, :, None]], axis=2)
        weights = mean / (1 + dispersion * mean)
        weighted = design * np.sqrt(weights)[:, :, None]
        information = weighted.swapaxes(1, 2) @ weighted
        ridge = 1e-10 * weights.mean(1)[:, None, None] * np.eye(design.shape[2])
        inverse = np.linalg.inv(information + ridge)
        score = ((weights * (y - mean) / mean)[:, None] @ design)[:, 0]
        change = (inverse @ score[:, :, None])[..., 0]
        if genotypes is not None:  # an effect that presses on its bound stays there
            held = (np.abs(effects[active]) >= LARGEST_EFFECT) & (
                change[:, -1] * effects[active] > 0
            )
            last = inverse[held, -1]
            change[held] -= last * (change[held, -1] / last[:, -1])[:, None]
        moved = np.sqrt(np.abs((change * score).sum(1)))
        damping = 1 if step < _UNDAMPED_STEPS else 0.5
        longest = np.abs(design @ change[:, :, None]).max((1, 2))
        if genotypes is not None:
            longest = np.maximum(longest, np.abs(change[:, -1]))
        change *= (damping / np.maximum(longest / _LONGEST_STEP, 1))[:, None]
        linear[active] += change[:, :covariates] @ basis.T
        log_mean = linear[active]
        if genotypes is not None:
            effects[active] = (effects[active] + change[:, -1]).clip(
                -LARGEST_EFFECT, LARGEST_EFFECT
            )
            log_mean = log_mean + effect(effects[active], genotypes[active])[0]
        means[active] = mean = np.exp(log_mean.clip(*LOG_MEANS))
        leverage = np.einsum("gij,gij->gi", weighted @ inverse, weighted)
        shift, precision = _dispersion_step(y, mean, dispersion, leverage)
        old = dispersion[:, 0]
        dispersions[active] = (
            (old + damping * shift).clip(old / 10, 4 * old + 0.01).clip(*DISPERSIONS)
        )
        moved += np.abs(dispersions[active] - old) * np.sqrt(precision)
        if not len(active := active[moved > _TOLERANCE]):
            break
    return CountFits(means, dispersions, effects)


def _dispersion_step(
    counts: Floats, means: Floats, dispersion: Floats, leverage: Floats
) -> tuple[Floats, Floats]:
    """The adjusted score over the information, and that information."""
    size, spread = 1 / dispersion, 1 + dispersion * means
    gamma = special.digamma(counts + size) - special.digamma(size)
    score = size**2 * (np.log(spread) - gamma) + size * (counts - means) / spread
    weights = means / spread
    information = dispersion_information(weights, dispersion[:, 0], leverage)
    return (score + leverage * weights / 2).sum(1) / information, information


def dispersion_information(weights: Floats, dispersions: Floats, leverage: Floats) -> Floats:
    """The approximate information on the dispersion of each row of weights."""
    information = ((1 - leverage).clip(0.01) * weights**2).sum(1) / 2
    return information * (1 + np.minimum(dispersions / 3, 1))
