"""Weighted least squares: Cholesky where that is accurate, otherwise QR with exact residuals."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from locusfit.arrays import Bools, Floats
from locusfit.caching import cached_property
from locusfit.errors import InputError
from locusfit.regression import double_double
from locusfit.regression.matrix import DesignMatrix

_GRAM_CONDITION = 1e5  # of the centred and scaled X'X: Cholesky then keeps about 11 digits
_SMALL_WORK = 1e6  # below this n p², the careful route costs nothing worth saving
_NEGLIGIBLE = 1e-9  # of a column's spread; a raw polynomial of degree 10 leaves 5e-8
_ROUNDING = 2e-14  # of the columns that were combined to reproduce it
_REFINEMENTS = 10


@dataclass(frozen=True)
class Factorisation:
    """√W X = QR over the `kept` columns, with `effects` = Q'√W y."""

    r: Floats
    effects: Floats
    kept: Bools
    aliases: Floats  # kept by aliased: each aliased column as a combination of the kept ones
    by_cholesky: bool

    @cached_property
    def root(self) -> Floats:
        """R⁻¹, so that (X'WX)⁻¹ = root @ root.T."""
        return lapack.dtrtri(self.r)[0]

    @property
    def coef(self) -> Floats:
        return linalg.solve_triangular(self.r, self.effects, check_finite=False)

    def solve_normal(self, gradient: Floats) -> Floats:
        return linalg.cho_solve((self.r, False), gradient, check_finite=False)


@dataclass(frozen=True)
class Solution:
    factorisation: Factorisation
    matrix: DesignMatrix  # the kept columns
    coef: Floats
    residuals: Floats


def least_squares(X: DesignMatrix, y: Floats, weights: Floats | None = None) -> Solution:
    """Of dependent columns, the later ones are left out."""
    factorisation = factorise(X, y, weights)
    X = X.keep(factorisation.kept)
    coef = factorisation.coef
    if factorisation.by_cholesky:
        residuals: Floats = np.empty(len(X))
        gradient: Floats = np.zeros(X.width)
        for rows in X.blocks():
            part = np.subtract(y[rows], X[rows] @ coef, out=residuals[rows])
            gradient += X[rows].transposed_times(part if weights is None else part * weights[rows])
        return Solution(factorisation, X, coef + factorisation.solve_normal(gradient), residuals)
    last = np.inf
    for _ in range(_REFINEMENTS):
        residuals, gradient = double_double.residuals_and_gradient(X, y, weights, coef)
        step = factorisation.solve_normal(gradient)
        size = np.max(np.abs(step) / np.maximum(np.abs(coef), 1e-300))
        coef = coef + step
        if size < 1e-13 or size > last / 2:
            break
        last = size
    return Solution(factorisation, X, coef, residuals - X @ step)


def factorise(
    X: DesignMatrix, y: Floats, weights: Floats | None = None, *, find_aliases: bool = True
) -> Factorisation:
    if X.is_sparse:
        from locusfit.regression.sparse_squares import SparseGram

        parts = SparseGram.of(X, y, weights).triangle()
        if parts is not None and (find_aliases or parts[2].all()):
            return Factorisation(*parts, by_cholesky=True)
    shift = _rough_centre(X, y, weights)
    quick = len(X) * X.width**2 > _SMALL_WORK and not X.is_sparse
    r = _by_cholesky(X, y, weights, shift) if quick else None
    by_cholesky = r is not None
    r = _by_qr(X, y, weights, shift) if r is None else r
    r[0] += r[0, 0] * shift
    kept: Bools = np.ones(X.width, bool)
    aliases: Floats = np.empty((X.width, 0))
    if find_aliases:
        r, kept, aliases = _drop_aliased(r, X.intercept)
    rank = int(kept.sum())
    return Factorisation(r[:rank, :rank], r[:rank, rank], kept, aliases, by_cholesky)


def quick_solve(X: DesignMatrix, y: Floats, weights: Floats) -> tuple[Floats, float]:
    """Unrefined coefficients, and the squares that they explain. No column may be aliased."""
    if X.is_sparse:
        from locusfit.regression.sparse_squares import SparseGram

        with suppress(RuntimeError):  # SuperLU found the matrix singular
            return SparseGram.of(X, y, weights).solve()
    found = factorise(X, y, weights, find_aliases=False)
    return found.coef, float(found.effects @ found.effects)


def triangle(X: DesignMatrix, y: Floats, weights: Floats | None = None) -> Floats:
    """R of √W [X y] = QR. Any subset of its columns has the data's sums of squares."""
    shift = _rough_centre(X, y, weights)
    r = _by_qr(X, y, weights, shift)
    r[0] += r[0, 0] * shift
    return r


def is_negligible(unexplained: Any, spread: Any, combined: Any) -> Bools:
    """Whether what other columns leave of a column is no more than rounding."""
    return unexplained <= np.maximum(_NEGLIGIBLE * spread, _ROUNDING * combined)


def _rough_centre(X: DesignMatrix, y: Floats, weights: Floats | None) -> Floats:
    """Centring removes most ill conditioning, and a sample's mean does it without a pass."""
    if not X.intercept:
        return np.zeros(X.width + 1)
    rows = slice(None, None, len(X) // 1000 + 1)
    sample = np.column_stack([X[rows].dense()[:, 1:], y[rows]])
    share = np.ones(len(sample)) if weights is None else weights[rows] + 1e-300
    return np.concatenate([[0], (share / share.sum()) @ sample])


def _centred_blocks(
    X: DesignMatrix, y: Floats, weights: Floats | None, shift: Floats, cells: int
) -> Iterator[Floats]:
    first, buffer = int(X.intercept), None
    for rows in X.blocks(cells):
        values = X.values[rows].toarray() if X.is_sparse else X.values[rows]
        if buffer is None or len(buffer) != len(values):
            buffer = np.empty_like(values, shape=(len(values), X.width + 1))
        buffer[:, :first] = 1
        buffer[:, first:-1] = values
        buffer[:, -1] = y[rows]
        if X.intercept:
            buffer -= shift
        if weights is not None:
            buffer *= np.sqrt(weights[rows])[:, None]
        yield buffer


def _by_cholesky(
    X: DesignMatrix, y: Floats, weights: Floats | None, shift: Floats
) -> Floats | None:
    """The triangle from one pass over X, or None if it would not be accurate."""
    gram = np.zeros((X.width + 1, X.width + 1))
    with np.errstate(over="ignore", invalid="ignore"):
        for block in _centred_blocks(X, y, weights, shift, 50_000):
            gram += block.T @ block
    scale = np.sqrt(np.diag(gram)[:-1])
    if not (np.isfinite(gram).all() and scale.min() > 1e-140):
        return None
    scaled = gram[:-1, :-1] / np.outer(scale, scale)
    upper, failed = lapack.dpotrf(scaled)
    if failed or lapack.dpocon(upper, np.abs(scaled).sum(axis=0).max())[0] < 1 / _GRAM_CONDITION:
        return None
    effects = linalg.solve_triangular(upper, gram[:-1, -1] / scale, trans="T")
    return np.vstack([np.column_stack([upper * scale, effects]), np.zeros(X.width + 1)])


def _by_qr(X: DesignMatrix, y: Floats, weights: Floats | None, shift: Floats) -> Floats:
    r: Floats = np.empty((0, X.width + 1))
    for block in _centred_blocks(X, y, weights, shift, 100_000):
        r = np.asarray(np.linalg.qr(np.vstack([r, block]), mode="r"))
    sizes = np.abs(r).max(axis=0)
    if not np.all((sizes == 0) | ((sizes > 1e-140) & (sizes < 1e140))):
        raise InputError(
            "A column's values are too large or too small to square (beyond 1e±140). Rescale it."
        )
    return r


def _drop_aliased(r: Floats, intercept: bool) -> tuple[Floats, Bools, Floats]:
    width = r.shape[1] - 1
    r = whole = np.vstack([r, np.zeros((width + 1 - len(r), width + 1))])
    norms, spreads = np.linalg.norm(r, axis=0), np.linalg.norm(r[int(intercept) :], axis=0)
    kept, rank = np.zeros(width, bool), 0
    for column in range(width):
        unexplained, combined = np.abs(r[rank, rank]), norms[column]
        if rank and unexplained < 1e-3 * combined:
            recipe = linalg.solve_triangular(r[:rank, :rank], r[:rank, rank])
            combined = combined + np.abs(recipe) @ norms[:-1][kept]
        if is_negligible(unexplained, spreads[column], combined):
            r = linalg.qr_delete(np.eye(len(r)), r, rank, which="col", check_finite=False)[1]
        else:
            kept[column], rank = True, rank + 1
    if not rank:
        raise InputError("Every column of the model is zero, so there is nothing to fit.")
    if kept.all():
        return r, kept, np.empty((width, 0))
    q, upper = np.linalg.qr(whole[:, :-1][:, kept])
    return r, kept, linalg.solve_triangular(upper, q.T @ whole[:, :-1][:, ~kept])
