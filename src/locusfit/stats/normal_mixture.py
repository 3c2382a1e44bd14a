"""Empirical Bayes for effects in several conditions (Urbut et al. 2019, Nat Genet 51:187).

Each row of estimates is its true effects plus normal errors of known covariance. The true effects
come from a mixture of zero-mean normals, with a point at zero and a covariance ω²U for each shape
U and scale ω. An estimate may be missing (NaN).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use
from scipy import special

from locusfit.arrays import Floats, Ints

_NULL_ROWS = 9  # imagined rows without an effect, which settle any doubt in favour of none
_TOLERANCE, _MOST_STEPS, _ENTERING = 1e-7, 300, 25
_COMPONENTS, _DECONVOLUTION_STEPS, _RIDGE = 3, 60, 0.01


class Posterior(NamedTuple):
    """Rows by conditions. `lfsr` is the chance that the effect is 0 or has the other sign."""

    mean: Floats
    sd: Floats
    lfsr: Floats


@dataclass(frozen=True)
class NormalMixture:
    """`weights` is shapes by scales. With the `null` weight it sums to 1."""

    shapes: Floats
    scales: Floats
    weights: Floats
    null: float

    @classmethod
    def fit(
        cls,
        estimates: Floats,
        errors: Floats,
        shapes: Floats,
        scales: Floats,
        null_rows: float = _NULL_ROWS,
    ) -> Self:
        """The likeliest weights. `errors` is one covariance for all rows, or one for each."""
        table = _log_likelihoods(estimates, errors, shapes, scales)
        table -= table.max(1, keepdims=True)
        weights = _likeliest_weights(np.exp(table, out=table), null_rows)
        return cls(shapes, scales, weights[1:].reshape(len(shapes), -1), float(weights[0]))

    def log_likelihood(self, estimates: Floats, errors: Floats) -> float:
        table = _log_likelihoods(estimates, errors, self.shapes, self.scales)
        return float(special.logsumexp(table, 1, np.r_[self.null, self.weights.ravel()]).sum())

    def posterior(self, estimates: Floats, errors: Floats) -> Posterior:
        used = self.weights.any(1)
        shapes, weights = self.shapes[used], self.weights[used]
        shape, scale = np.nonzero(weights)
        size = self.scales[scale, None] ** 2
        with np.errstate(divide="ignore"):
            log_prior = np.log(np.r_[self.null, weights[shape, scale]])
        prior_variance = size * shapes.diagonal(0, 1, 2)[shape]
        found = Posterior(*np.empty((3, *estimates.shape)))
        for rows, rotation in _rotations(estimates, errors, shapes):
            spread = 1 + size * rotation.values[shape]
            along, loads = rotation.estimates[shape], rotation.loadings[shape]
            pulled = along / spread[:, None]
            fit = -((along * pulled).sum(2) + np.log(spread).sum(1)[:, None]) / 2
            share = special.softmax(np.vstack([-rotation.squares / 2, fit]).T + log_prior, axis=1)
            null, share = share[:, :1], share.T[1:, :, None]
            mean = size[:, None] * pulled @ loads.swapaxes(1, 2)
            variance = prior_variance - size**2 * (loads**2 / spread[:, None]).sum(2)
            sd = np.sqrt(np.maximum(variance, 0))[:, None]
            found.mean[rows] = overall = (share * mean).sum(0)
            second = (share * (sd**2 + (mean - overall) ** 2)).sum(0) + null * overall**2
            found.sd[rows] = np.sqrt(second)
            z, zero = mean / np.maximum(sd, 1e-150), prior_variance[:, None] == 0
            sides = [(share * np.where(zero, 1, special.ndtr(side))).sum(0) for side in (z, -z)]
            found.lfsr[rows] = np.minimum(null + np.minimum(*sides), 1)
        return found


class _Rotation(NamedTuple):
    """For each shape, the axes along which both the errors and that shape are independent."""

    values: Floats
    estimates: Floats  # shapes by rows by axes
    loadings: Floats  # shapes by conditions by axes
    squares: Floats
    constant: float


def _rotations(
    estimates: Floats, errors: Floats, shapes: Floats
) -> Iterator[tuple[Ints, _Rotation]]:
    """For each set of rows that have the same errors. One rotation serves every scale."""
    seen = ~np.isnan(estimates)
    sets = np.arange(len(seen))[:, None].tolist()
    if errors.ndim == 2:
        patterns = np.ascontiguousarray(np.packbits(seen, axis=1))
        pattern = np.unique(patterns.view(f"V{patterns.shape[1]}"), return_inverse=True)[1].ravel()
        sets = np.split(np.argsort(pattern, kind="stable"), np.cumsum(np.bincount(pattern))[:-1])
    for rows in map(np.asarray, sets):
        kept = np.flatnonzero(seen[rows[0]])
        root = np.linalg.cholesky((errors if errors.ndim == 2 else errors[rows[0]])[kept][:, kept])
        whitener = np.linalg.inv(root)
        half = shapes[:, :, kept] @ whitener.T
        values, axes = np.linalg.eigh(whitener @ half[:, kept])
        white = estimates[rows][:, kept] @ whitener.T
        constant = -np.log(root.diagonal()).sum() - len(kept) * np.log(2 * np.pi) / 2
        parts = np.maximum(values, 0), white @ axes, half @ axes, (white**2).sum(1), constant
        yield rows, _Rotation(*parts)


def _log_likelihoods(estimates: Floats, errors: Floats, shapes: Floats, scales: Floats) -> Floats:
    """Rows by components: the null, then each shape at each scale."""
    table = np.empty((len(estimates), 1 + len(shapes) * len(scales)))
    for rows, rotation in _rotations(estimates, errors, shapes):
        spread = 1 + rotation.values[:, :, None] * scales**2
        deviance = rotation.estimates**2 @ (1 / spread) + np.log(spread).sum(1, keepdims=True)
        table[rows, 0] = rotation.constant - rotation.squares / 2
        table[rows, 1:] = rotation.constant - deviance.swapaxes(0, 1).reshape(len(rows), -1) / 2
    return table


def _likeliest_weights(likelihoods: Floats, null_rows: float) -> Floats:
    """Newton steps on the few components that are in use or would help (Wang 2007, JRSS B 69:185).

    The sum of the weights is subtracted from the mean log likelihood, which makes it 1 at the top.
    """
    table = likelihoods
    counts = np.ones(len(table))
    if null_rows:
        table, counts = np.vstack([table, np.eye(1, table.shape[1])]), np.r_[counts, null_rows]
    counts /= counts.sum()
    weights = np.bincount(table.argmax(1), counts, table.shape[1]).astype(float)

    def objective(fitted: Floats, weights: Floats) -> float:
        return float(counts @ np.log(np.maximum(fitted, 1e-300)) - weights.sum())

    for _ in range(_MOST_STEPS):
        fitted = table @ weights
        gain = counts / fitted @ table
        if gain.max() < 1 + _TOLERANCE:
            break
        free = np.union1d(np.flatnonzero(weights), np.argsort(-gain)[:_ENTERING])
        part = table.take(free, axis=1)
        scaled = part * (np.sqrt(counts) / fitted)[:, None]
        curvature = scaled.T @ scaled
        unit = 1 / np.sqrt(np.maximum(curvature.diagonal(), 1e-100))
        root = np.linalg.cholesky(curvature * unit * unit[:, None] + 1e-10 * np.eye(len(free)))
        target = np.linalg.solve(root, (2 * gain[free] - 1) * unit)
        solved = scipy.optimize.nnls(root.T, target, maxiter=100 * len(free))[0]
        step = solved * unit - weights[free]
        change, before = part @ step, objective(fitted, weights)
        for length in 0.5 ** np.arange(30):
            after = objective(fitted + length * change, weights[free] + length * step)
            # A row that lost nearly all of its likelihood would take many steps to win it back.
            if after > before and (length * change > -0.99 * fitted).all():
                break
        else:
            break
        weights[free] = np.maximum(weights[free] + length * step, 0)
    return weights / weights.sum()


def scale_grid(estimates: Floats, standard_errors: Floats) -> Floats:
    """From a tenth of the least error to twice the largest effect, in steps of √2."""
    least = np.nanmin(standard_errors) / 10
    most = 2 * np.sqrt(max(np.nanmax(estimates**2 - standard_errors**2), 16 * least**2))
    return most / np.sqrt(2) ** np.arange(np.ceil(2 * np.log2(most / least)), -1, -1)


def canonical_shapes(conditions: int) -> Floats:
    """Effects that are equally correlated, from independent to equal; and in one condition."""
    identity = np.eye(conditions)
    alike = [r + (1 - r) * identity for r in (0, 0.25, 0.5, 0.75, 1)]
    return np.array([*alike, *map(np.diag, identity)] if conditions > 1 else [identity])


def learned_shapes(strong: Floats, errors: Floats) -> Floats:
    """Shapes seen in rows with clear effects: their principal components, and a mixture that
    starts from those and is deconvolved from the errors (Bovy et al. 2011, Ann Appl Stat 5:1657).

    A ridge keeps a shape of low rank from lending one condition's certainty to all the others.
    """
    conditions = strong.shape[1]
    if conditions < 2 or len(strong) < 2 * conditions:
        return np.empty((0, conditions, conditions))
    rows = np.nan_to_num(strong)
    whole = rows.T @ rows / len(rows)
    values, axes = np.linalg.eigh(whole)
    parts = [values[k] * np.outer(axes[:, k], axes[:, k]) for k in range(conditions)][-_COMPONENTS:]
    shapes = np.array([whole, *parts]) + _RIDGE * values[-1] * np.eye(conditions)
    weights = np.full(len(shapes), 1 / len(shapes))
    for _ in range(_DECONVOLUTION_STEPS):
        precision = np.linalg.inv(shapes + errors)
        pulled = rows @ precision
        fit = (np.linalg.slogdet(precision)[1][:, None] - (pulled * rows).sum(2)) / 2
        share = special.softmax(fit + np.log(weights)[:, None], axis=0) + 1e-12
        mean, weights = pulled @ shapes, share.mean(1)
        second = (mean * (share / share.sum(1, keepdims=True))[:, :, None]).swapaxes(1, 2) @ mean
        shapes = second + shapes - shapes @ precision @ shapes
        shapes = (shapes + shapes.swapaxes(1, 2)) / 2
    shapes = np.array([*shapes, whole, *parts])
    largest = np.maximum(shapes.diagonal(0, 1, 2).max(1), 1e-100)
    return shapes / largest[:, None, None] + _RIDGE * np.eye(conditions)
