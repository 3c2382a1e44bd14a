"""Least squares on the sparse columns of a factor with many levels, from their Gram matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from locusfit.arrays import Bools, Floats
from locusfit.regression.matrix import DesignMatrix

_LEAST_PIVOT = 1e-10  # of a unit diagonal. Below it, a column is checked for being aliased
_WORST_CONDITION = 1e11  # in the 1-norm, which overstates the loss of digits by about the width


@dataclass(frozen=True)
class SparseGram:
    """The products of columns that have unit length under the weights, after `shift` is taken off.

    Only columns that are mostly filled are shifted, so that the others stay sparse.
    """

    columns: Any
    gram: Any
    products: Floats  # with the response
    shift: Floats
    lengths: Floats

    @classmethod
    def of(cls, X: DesignMatrix, y: Floats, weights: Floats | None) -> Self:
        weights = np.ones(len(X)) if weights is None else weights
        columns, shift = X.with_intercept(), np.zeros(X.width)
        if X.intercept:
            filled = np.bincount(columns.indices, minlength=X.width) > len(X) / 2
            shift[1:] = (filled * (weights @ columns) / weights.sum())[1:]
            ones = sparse.csr_array(np.ones((len(X), 1)))
            columns = columns - ones @ sparse.csr_array(shift[None])
        weighted = (columns.T * weights).tocsr()
        gram = weighted @ columns
        lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        scale = sparse.diags_array(1 / lengths)
        return cls(columns, scale @ gram @ scale, weighted @ y / lengths, shift, lengths)

    def unit_columns(self) -> tuple[Any, Floats]:
        """The columns at unit length, and the matrix that takes their coefficients to X's."""
        basis = np.diag(1 / self.lengths)
        basis[0] -= self.shift / self.lengths
        return (self.columns / self.lengths).tocsr(), basis

    def solve(self) -> tuple[Floats, float]:
        """The coefficients and the sum of squares that they explain, without a dense matrix."""
        from scipy.sparse.linalg import splu

        order = np.argsort(np.diff(self.gram.indptr), kind="stable")  # levels first: little fill
        factors = splu(self.gram[order][:, order].tocsc(), "NATURAL", diag_pivot_thresh=0)
        solved = np.empty(len(order))
        solved[order] = factors.solve(self.products[order])
        coef = solved / self.lengths
        coef[0] -= self.shift @ coef
        return coef, max(float(solved @ self.products), 0.0)

    def triangle(self) -> tuple[Floats, Floats, Bools, Floats] | None:
        """R, Q'y, the kept columns and the aliases; None where only QR would be accurate."""
        if not np.isfinite(self.gram.data).all():
            return None
        upper, kept = _cholesky_in_order(self.gram.toarray())
        if not kept.any():
            return None
        r = upper if kept.all() else upper[:, kept]
        if lapack.dpocon(r, abs(self.gram).sum(axis=0).max())[0] < 1 / _WORST_CONDITION:
            return None
        aliases = linalg.solve_triangular(r, upper[:, ~kept], check_finite=False)
        if not (kept.all() or self._reproduces(kept, aliases)):
            return None
        effects = linalg.solve_triangular(r, self.products[kept], trans="T", check_finite=False)
        aliases *= self.lengths[~kept] / self.lengths[kept, None]
        aliases[0] += self.shift[~kept] - self.shift[kept] @ aliases
        r *= self.lengths[kept]
        r[0] += r[0, 0] * self.shift[kept]
        return r, effects, kept, aliases

    def _reproduces(self, kept: Bools, aliases: Floats) -> bool:
        """Whether a random mixture of the dependences holds in the rows, and not just nearly."""
        mixture = np.zeros(len(kept))
        mixture[~kept] = np.random.default_rng(0).uniform(1, 2, aliases.shape[1])
        mixture[kept] = -aliases @ mixture[~kept]
        mixture /= self.lengths
        gap, size = self.columns @ mixture, abs(self.columns) @ np.abs(mixture)
        return bool(np.linalg.norm(gap) <= 1e-9 * np.linalg.norm(size))


def _cholesky_in_order(gram: Floats) -> tuple[Floats, Bools]:
    """The factor's rows for the columns that add to those before them, and which those are."""
    upper, failed = lapack.dpotrf(gram)
    if not failed and np.diag(upper).min() ** 2 > _LEAST_PIVOT:
        return upper, np.ones(len(gram), bool)
    if len(gram) == 1 or gram.diagonal().max() <= _LEAST_PIVOT:
        return np.empty((0, len(gram))), np.zeros(len(gram), bool)
    half = len(gram) // 2
    top, first = _cholesky_in_order(gram[:half, :half])
    side = linalg.solve_triangular(top[:, first], gram[:half, half:][first], trans="T")
    bottom, second = _cholesky_in_order(gram[half:, half:] - side.T @ side)
    return np.block([[top, side], [np.zeros((len(bottom), half)), bottom]]), np.r_[first, second]
