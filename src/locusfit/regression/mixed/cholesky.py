"""Cholesky factors of sparse matrices that share one pattern, with a part of their inverse."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError
from locusfit.kernels.sparse_cholesky import eliminate, fill_pattern, invert, substitute

MAX_CROSSED = 12_000  # the side of the dense corner, which then takes 1.2 GB


@dataclass(frozen=True)
class FillPattern:
    """Where a factor's entries are stored in one vector: sparse columns, then a dense corner.

    Columns with the fewest entries go first. Nested groups then cause no fill, and of crossed
    groups only those with fewer levels become dense.
    """

    order: Ints
    edges: Ints
    rows: Ints

    @classmethod
    def of(cls, size: int, first: Ints, second: Ints) -> Self:
        """For symmetric matrices with entries at (first, second), which include the diagonal."""
        both = np.concatenate([first, second]), np.concatenate([second, first])
        matrix = sparse.csr_array((np.ones(len(both[0]), bool), both), (size, size))
        order = np.argsort(np.diff(matrix.indptr), kind="stable")
        matrix = matrix[order][:, order]
        columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        edges, count, room = np.zeros(size + 1, np.int64), -1, matrix.nnz + size
        while count < 0:
            rows = np.empty(room := 2 * room, np.int64)
            count = fill_pattern(*columns, edges, rows, np.full((3, size), -1))
        if size - count > MAX_CROSSED:
            raise InputError(
                f"Beyond the largest grouping, {size - count:,} random effects are crossed with "
                f"each other, and the limit is {MAX_CROSSED:,}. Leave out a grouping or a slope."
            )
        edges = edges[: count + 1]
        starts = np.repeat(np.arange(count) * size, np.diff(edges))
        return cls(order, edges, np.sort(starts + rows[: edges[-1]]) - starts)

    @property
    def side(self) -> int:
        """Of the dense corner."""
        return len(self.order) - len(self.edges) + 1

    @property
    def length(self) -> int:
        return len(self.rows) + self.side**2

    def places(self, first: Ints, second: Ints) -> Ints:
        """Where these entries of the matrix are stored."""
        size, count, rank = len(self.order), len(self.edges) - 1, np.argsort(self.order)
        column, row = np.minimum(rank[first], rank[second]), np.maximum(rank[first], rank[second])
        keys = np.repeat(np.arange(count) * size, np.diff(self.edges)) + self.rows
        dense = len(self.rows) + (column - count) * self.side + row - count
        return np.where(column < count, np.searchsorted(keys, column * size + row), dense)

    def corner(self, values: Floats) -> Floats:
        return values[len(self.rows) :].reshape(self.side, self.side)


class SparseCholesky:
    """The factor of the matrix with these `values`, which it overwrites."""

    def __init__(self, pattern: FillPattern, values: Floats) -> None:
        self.pattern, self.corner = pattern, pattern.corner(values)
        self.columns = pattern.edges, pattern.rows, values
        eliminate(*self.columns, self.corner)
        failed = linalg.lapack.dpotrf(self.corner.T, lower=True, overwrite_a=True, clean=False)[1]
        diagonal = np.concatenate([values[pattern.edges[:-1]], self.corner.diagonal()])
        if failed or not np.all(diagonal > 0):
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        self.log_determinant = 2 * float(np.log(diagonal).sum())

    def solve(self, right: Floats) -> Floats:
        order, side = self.pattern.order, self.pattern.side
        work, solved = np.ascontiguousarray(right[order]), np.empty(right.shape)
        substitute(*self.columns, work, True)
        work[-side:] = linalg.cho_solve((self.corner.T, True), work[-side:], check_finite=False)
        substitute(*self.columns, work, False)
        solved[order] = work
        return solved

    def inverse(self) -> Floats:
        """The entries of the inverse that lie in the pattern, stored in the same places."""
        inverse = np.zeros(self.pattern.length)
        corner = self.pattern.corner(inverse)
        corner[:] = self.corner
        linalg.lapack.dpotri(corner.T, lower=True, overwrite_c=True)
        invert(*self.columns, corner, inverse)
        return inverse
