"""Leverage, sandwich errors and variance inflation, for any weighted least-squares fit."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from locusfit.arrays import Bools, Floats
from locusfit.caching import cached_property
from locusfit.errors import InputError
from locusfit.regression.least_squares import Factorisation
from locusfit.regression.matrix import DesignMatrix

_FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True)
class Influence:
    """Each quantity costs a pass over X, and is computed when first asked for."""

    X: DesignMatrix  # the columns that are not aliased
    factorisation: Factorisation
    weights: Floats | None
    residuals: Floats  # times the root of the weight

    _fingerprint: bytes = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_fingerprint", self._sample())

    def _sample(self) -> bytes:
        return self.X[:: len(self.X) // 200 + 1].dense().tobytes()

    @property
    def scores(self) -> Floats:
        """What each row of X is multiplied by in the gradient."""
        return self.residuals if self.weights is None else self.residuals * np.sqrt(self.weights)

    @cached_property
    def leverage(self) -> Floats:
        leverage = self.X.row_norms(self.factorisation.root) ** 2
        leverage = leverage if self.weights is None else leverage * self.weights
        # X may be the caller's own array. Leverages sum to the rank while it is unchanged.
        if self._sample() != self._fingerprint or abs(leverage.sum() - self.X.width) > 0.01:
            raise InputError("X has been changed since the model was fitted. Fit it again.")
        return np.where(leverage > _FULL_LEVERAGE, 1.0, leverage)

    def standardised(self, dispersion: float, residuals: Floats | None = None) -> Floats:
        spread = np.sqrt(dispersion * (1 - self.leverage))
        return (self.residuals if residuals is None else residuals) / np.where(
            spread, spread, np.nan
        )

    def cooks_distance(self, dispersion: float) -> Floats:
        with np.errstate(divide="ignore"):
            odds = self.leverage / (1 - self.leverage)
        return self.standardised(dispersion) ** 2 * odds / self.X.width

    @cached_property
    def hc3_root(self) -> Floats:
        """A root of the HC3 covariance; NaN if some row alone decides a coefficient."""
        root, width = self.factorisation.root, self.X.width
        if self.leverage.max() == 1:
            return np.full_like(root, np.nan)
        scale = self.scores / (1 - self.leverage)
        if self.X.is_sparse:
            columns = self.X.with_intercept()
            return root @ matrix_root(root.T @ ((columns.T * scale**2) @ columns @ root))
        meat = np.zeros((width, width))
        for rows in self.X.blocks():
            scaled = (self.X[rows] @ root) * scale[rows, None]
            meat += scaled.T @ scaled
        return root @ matrix_root(meat)

    def robust_root(self, rows: Bools) -> Floats:
        if self.leverage.max() == 1:
            row = np.flatnonzero(rows)[self.leverage.argmax()] + 1
            raise InputError(
                f"Robust errors are undefined: row {row:,} "
                "alone decides a coefficient, as the only member of a category does. Merge or drop "
                "that category, or leave out --robust."
            )
        return self.hc3_root

    def inflation(self, part: slice) -> float:
        """The generalised variance inflation factor of these columns (Fox and Monette 1992)."""
        columns, first = np.arange(self.X.width)[part], int(self.X.intercept)
        if 2 * len(columns) > self.X.width:  # it is the same for the rest, which are fewer
            columns = np.setdiff1d(np.arange(first, self.X.width), columns)
        own, inverse = self.factorisation.r[first:, columns], self.factorisation.root[columns].T
        diagonals = (np.diag(np.linalg.qr(part, mode="r")) for part in (own, inverse))
        return float(np.prod(np.multiply(*diagonals) ** 2))


def matrix_root(square: Floats) -> Floats:
    """A with AA' equal to this positive semi-definite matrix, by pivoted Cholesky."""
    lower, pivots, rank, _ = lapack.dpstrf(square, lower=True)
    return (np.tril(lower) * (np.arange(len(lower)) < rank))[np.argsort(pivots)]
