"""A design matrix whose column of ones is implied, so that a user's array is never copied."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Floats

_CACHED_CELLS = 100_000


@dataclass(frozen=True)
class DesignMatrix:
    values: Any  # an array; or for factors with many levels, a sparse matrix by rows
    intercept: bool

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: Any) -> "DesignMatrix":
        return DesignMatrix(self.values[rows], self.intercept)

    def __matmul__(self, coef: Floats) -> Floats:
        if not self.intercept:
            return self.values @ coef
        product = self.values @ coef[1:]
        product += coef[0]
        return product

    @property
    def width(self) -> int:
        return self.values.shape[1] + self.intercept

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def combined(self, sums: Any) -> Floats:
        """sums @ X, for a sparse matrix of `sums` by rows."""
        product = DesignMatrix(sums @ self.values, False).dense()
        return np.column_stack([sums.sum(axis=1), product]) if self.intercept else product

    def transposed_times(self, vector: Floats) -> Floats:
        product = vector @ self.values
        return np.concatenate([[vector.sum()], product]) if self.intercept else product

    def keep(self, columns: Bools) -> "DesignMatrix":
        """The intercept, if any, stays."""
        if columns.all():
            return self
        return DesignMatrix(self.values[:, columns[self.intercept :]], self.intercept)

    def dense(self) -> Floats:
        values = self.values.toarray() if self.is_sparse else self.values
        return np.column_stack([np.ones(len(self)), values]) if self.intercept else values

    def with_intercept(self) -> Any:
        """Every column of a sparse design, as one sparse matrix."""
        from scipy import sparse

        ones = sparse.csr_array(np.ones((len(self), int(self.intercept))))
        return sparse.hstack([ones, self.values], format="csr")

    def column_sizes(self) -> Floats:
        """Each column's largest absolute value."""
        sizes = abs(self.values).max(axis=0)
        sizes = sizes.toarray().ravel() if self.is_sparse else sizes
        return np.concatenate([[1.0] * self.intercept, sizes])

    def blocks(self, cells: int = _CACHED_CELLS) -> Iterator[slice]:
        """Runs of rows that stay in the cache while they are worked on."""
        step = max(cells // (self.width + 1), 2 * self.width, 256)
        return (slice(start, start + step) for start in range(0, len(self), step))

    def row_norms(self, root: Floats) -> Floats:
        """Each row's length in X @ root: a standard error, if root @ root.T is a covariance."""
        if self.is_sparse:
            return _sparse_row_norms(self.with_intercept(), root)
        norms = np.empty(len(self))
        for rows in self.blocks():
            product = self[rows] @ root
            norms[rows] = np.sqrt(np.einsum("ij,ij->i", product, product))
        return norms


def _sparse_row_norms(rows: Any, root: Floats) -> Floats:
    """From the covariances of each row's few columns, or directly where those would cancel."""
    covariance, counts = root @ root.T, np.diff(rows.indptr)
    filled = np.arange(counts.max(initial=0)) < counts[:, None]
    places, values = np.zeros(filled.shape, np.intp), np.zeros(filled.shape)
    places[filled], values[filled] = rows.indices, rows.data
    squares = np.zeros(len(counts))
    for place, value in zip(places.T, values.T, strict=True):
        squares += value * np.einsum("ij,ij->i", covariance[place[:, None], places], values)
    doubtful = np.flatnonzero(squares < 1e-5 * (abs(rows) @ np.sqrt(covariance.diagonal())) ** 2)
    for part in np.array_split(doubtful, len(doubtful) // 500 + 1):
        squares[part] = np.sum((rows[part] @ root) ** 2, axis=1)
    return np.sqrt(squares)


def with_gaps(kept: Bools, values: Floats, gap: float = np.nan) -> Floats:
    """Values of the kept columns, along the last axis, in their places among all columns."""
    full = np.full((*values.shape[:-1], len(kept)), gap)
    full[..., kept] = values
    return full
