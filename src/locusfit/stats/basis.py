"""Orthonormal bases of covariates, and residuals on them."""

from collections.abc import Callable

import numpy as np

from locusfit.arrays import Floats

_DEPENDENT = 1e-7  # of a centred column's length, as in R's lm
_CONSTANT = 1e-13


def orthonormal_basis(columns: Floats) -> tuple[Floats, list[int]]:
    """A basis of the intercept and `columns`, and the columns that add nothing to earlier ones."""
    n = len(columns)
    centred = columns - columns.mean(0)
    length = np.linalg.norm(centred, axis=0)
    varies = length > _CONSTANT * np.linalg.norm(columns, axis=0)
    unit = np.c_[np.full(n, n**-0.5), centred * varies / np.where(varies, length, 1)]
    if unit.shape[1] <= n:
        basis, triangle = np.linalg.qr(unit)
        if (np.abs(np.diag(triangle)) > _DEPENDENT).all():
            return basis, []
    return extend_basis(unit[:, :1], unit[:, 1:])


def extend_basis(basis: Floats, columns: Floats) -> tuple[Floats, list[int]]:
    """Append what is new in each column, and list the columns that hold nothing new."""
    rank = basis.shape[1]
    vectors = np.concatenate([basis.T, np.empty(columns.T.shape)])
    redundant = []
    for index, column in enumerate(columns.T):
        rest = residuals(residuals(column, vectors[:rank].T), vectors[:rank].T)
        length = np.linalg.norm(rest)
        if length > _DEPENDENT * np.linalg.norm(column):
            vectors[rank] = rest / length
            rank += 1
        else:
            redundant.append(index)
    return np.ascontiguousarray(vectors[:rank].T), redundant


def residuals(rows: Floats, basis: Floats) -> Floats:
    return rows - rows @ basis @ basis.T


def unit_residuals(rows: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Residuals scaled to length 1, and their lengths; both 0 where nothing is left.

    The basis must span the intercept.
    """
    return scaled_residuals(rows - rows.mean(-1, keepdims=True), lambda y: residuals(y, basis))


def scaled_residuals(centred: Floats, project: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """As `unit_residuals`, for any projection. The centred rows are overwritten."""
    size = np.abs(centred).max(-1, keepdims=True)
    centred /= np.where(size > 0, size, 1)  # squares then cannot overflow
    rest = project(centred)
    length = np.linalg.norm(rest, axis=-1, keepdims=True)
    length *= length > _DEPENDENT * np.linalg.norm(centred, axis=-1, keepdims=True)
    return rest / np.where(length > 0, length, np.inf), (length * size)[..., 0]


def row_dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i->...", a, b)
