"""A design matrix whose column of ones is implied, so that a user's array is never copied."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Floats

_CACHED_CELLS = 100_000


@dataclass(frozen=True)
class DesignMatrix:
    values: Floats
    intercept: bool

    def __len__(self) -> int:
        return len(self.values)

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

    def transposed_times(self, vector: Floats) -> Floats:
        product = vector @ self.values
        return np.concatenate([[vector.sum()], product]) if self.intercept else product

    def keep(self, columns: Bools) -> "DesignMatrix":
        """The intercept, if any, stays."""
        if columns.all():
            return self
        return DesignMatrix(self.values[:, columns[self.intercept :]], self.intercept)

    def dense(self) -> Floats:
        return np.column_stack([np.ones(len(self)), self.values]) if self.intercept else self.values

    def blocks(self, cells: int = _CACHED_CELLS) -> Iterator[slice]:
        """Runs of rows that stay in the cache while they are worked on."""
        step = max(cells // (self.width + 1), 2 * self.width, 256)
        return (slice(start, start + step) for start in range(0, len(self), step))

    def row_norms(self, root: Floats) -> Floats:
        """Each row's length in X @ root: a standard error, if root @ root.T is a covariance."""
        norms = np.empty(len(self))
        for rows in self.blocks():
            product = self[rows] @ root
            norms[rows] = np.sqrt(np.einsum("ij,ij->i", product, product))
        return norms


def with_gaps(kept: Bools, values: Floats, gap: float = np.nan) -> Floats:
    """Values of the kept columns, along the last axis, in their places among all columns."""
    full = np.full((*values.shape[:-1], len(kept)), gap)
    full[..., kept] = values
    return full
