"""The predictors as solvers see them: centred and scaled, without a copy, dense or sparse."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.columns import column_distances, gather_columns, shifted_moments


def moments(matrix: Any, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's weighted mean and variance. A constant's variance is exactly zero."""
    if not isinstance(matrix, np.ndarray):
        return _sparse_moments(matrix, weights)
    first, second = np.zeros((2, matrix.shape[1]))
    origin, by_row = int(weights.argmax()), not matrix.flags.c_contiguous
    shifted_moments(matrix.T if by_row else matrix, by_row, weights, origin, first, second)
    with np.errstate(invalid="ignore", over="ignore"):
        return matrix[origin] + first, np.maximum(second - first**2, 0)


def _sparse_moments(matrix: Any, weights: Floats) -> tuple[Floats, Floats]:
    count = matrix.shape[1]
    column = np.repeat(np.arange(count), np.diff(matrix.indptr))
    stored = weights[matrix.indices]
    means = matrix.T @ weights
    has_zeros = np.bincount(column, stored > 0, count) < np.count_nonzero(weights)
    of_zeros = has_zeros * np.maximum(1 - np.bincount(column, stored, count), 0)
    with np.errstate(invalid="ignore", over="ignore"):
        variances = np.bincount(column, stored * (matrix.data - means[column]) ** 2, count)
        variances = variances + of_zeros * means**2
        return means, np.where(variances < (1e-13 * means) ** 2, 0, variances)


@dataclass(frozen=True)
class ScaledDesign:
    """(matrix − means) × factors, under row weights that sum to 1. Constants have factor 0."""

    matrix: Any
    weights: Floats
    standardize: bool
    means: Floats
    sds: Floats
    factors: Floats
    removed: Floats | float = 0.0  # already taken from the user's matrix

    @classmethod
    def of(cls, matrix: Any, weights: Floats, standardize: bool) -> "ScaledDesign":
        weights = weights / weights.sum()
        means, variances = moments(matrix, weights)
        sds = np.sqrt(variances)
        # Variation in the last bits of a constant is rounding, not a predictor.
        varies = sds > 1e-14 * np.abs(means)
        factors = varies / (np.where(varies, sds, 1) if standardize else 1.0)
        return cls(matrix, weights, standardize, means, sds, factors)

    @property
    def is_dense(self) -> bool:
        return isinstance(self.matrix, np.ndarray)

    def recentred(self) -> "ScaledDesign":
        """On a centred copy, for means so large that products with the matrix would lose digits."""
        centred = ScaledDesign.of(self.matrix - self.means, self.weights, self.standardize)
        return replace(centred, factors=centred.factors * (self.factors > 0), removed=self.means)

    def reweighted(self, weights: Floats) -> "ScaledDesign":
        return ScaledDesign.of(self.matrix, weights, self.standardize)

    def subset(self, columns: Ints) -> "ScaledDesign":
        parts = (self.means[columns], self.sds[columns], self.factors[columns])
        return ScaledDesign(self.matrix[:, columns], self.weights, self.standardize, *parts)

    def rows_of(self, columns: Ints, out: Floats | None = None) -> Floats:
        """These columns as the rows of a dense array."""
        n = self.matrix.shape[0]
        out = np.empty((len(columns), n)) if out is None else out
        if self.is_dense and self.matrix.flags.c_contiguous:
            gather_columns(self.matrix, columns, self.means, self.factors, out)
            return out
        raw = self.matrix.T[columns] if self.is_dense else self.matrix[:, columns].T.toarray()
        raw -= self.means[columns, None]
        np.multiply(raw, self.factors[columns, None], out=out[:, :n])
        return out

    def times(self, coef: Floats) -> Floats:
        """Rows by outputs, from columns by outputs."""
        raw = coef * self.factors[:, None]
        return self.matrix @ raw - self.means @ raw

    def correlate(self, vectors: Floats) -> Floats:
        """Columns by outputs, from rows by outputs."""
        raw = (vectors.T @ self.matrix).T
        return (raw - np.outer(self.means, vectors.sum(axis=0))) * self.factors[:, None]

    def representatives(self, labels: Floats) -> tuple[Ints, Floats]:
        """For each column, the first that equals it up to sign and has its label; and the sign."""
        n, p = self.matrix.shape
        probe = np.random.default_rng(0).standard_normal((n, 1))
        prints = self.correlate(probe)[:, 0]
        order = np.argsort(np.abs(prints))
        ranked = np.abs(prints[order])
        opens = np.r_[True, np.diff(ranked) > 1e-10 * ranked[1:]]
        first = np.empty(p, np.int64)
        first[order] = np.minimum.reduceat(order, np.flatnonzero(opens))[np.cumsum(opens) - 1]
        signs = np.where(prints * prints[first] < 0, -1.0, 1.0)

        # Equal fingerprints only propose a match; the columns themselves confirm it.
        same = (first != np.arange(p)) & (labels == labels[first]) & (prints != 0)
        left = np.flatnonzero(same)
        right = first[left]
        slopes = signs[left] * self.factors[right] / self.factors[left]
        shifts, distances = self.means[left] - slopes * self.means[right], np.zeros(len(left))
        column_distances(self.matrix, left, right, slopes, shifts, distances)
        same[left] = distances <= 1e-13 * n * self.sds[left]
        return np.where(same, first, np.arange(p)), np.where(same, signs, 1.0)
