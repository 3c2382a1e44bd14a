"""Penalties on a coefficient array of columns by outputs."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from locusfit.arrays import Bools, Floats, Ints

# Ridge never makes a coefficient zero; like glmnet, start its path where this l1_ratio would.
SMALLEST_L1_RATIO = 1e-3


class Penalty(Protocol):
    """What the solver needs. The value is for λ = 1, and adds up over groups of columns."""

    @property
    def group(self) -> Ints:
        """Each column's group, numbered from 0."""

    @property
    def free(self) -> Bools:
        """The columns that are not penalised."""

    @property
    def sparsity(self) -> float:
        """About the gradient that holds a coefficient at zero when λ is 1."""

    def value(self, coef: Floats) -> float: ...

    def prox(self, coef: Floats, steps: Floats) -> Floats:
        """argmin ‖b − coef‖² / 2 + step × value(b), with a step per column, equal in a group."""

    def lambda_max(self, gradient: Floats) -> float:
        """The smallest λ at which this gradient moves no penalised coefficient from zero."""

    def subset(self, columns: Ints) -> Self:
        """The penalty on these columns, which are whole groups."""


@dataclass(frozen=True)
class SparseGroup:
    """Σ over groups of factor × (l1 ‖B‖₁ + norm × width × ‖B‖₂ + ridge ‖B‖² / 2).

    B is a group's coefficients for all outputs. Lasso, ridge, elastic net and group lasso are
    special cases.
    """

    group: Ints
    factors: Floats  # per group
    widths: Floats  # per group
    l1: float
    norm: float
    ridge: float

    @classmethod
    def by_column(cls, factors: Floats, l1: float, norm: float, ridge: float) -> "SparseGroup":
        return cls(np.arange(len(factors)), factors, np.ones(len(factors)), l1, norm, ridge)

    @property
    def free(self) -> Bools:
        return self.factors[self.group] == 0

    @property
    def sparsity(self) -> float:
        return self.l1 + self.norm

    def _lengths(self, coef: Floats) -> Floats:
        return np.sqrt(np.bincount(self.group, np.einsum("jk,jk->j", coef, coef), len(self.widths)))

    def value(self, coef: Floats) -> float:
        lengths = self._lengths(coef)
        smooth = self.factors @ (lengths * (self.norm * self.widths + 0.5 * self.ridge * lengths))
        return float(smooth + self.l1 * (self.factors[self.group] @ np.abs(coef)).sum())

    def prox(self, coef: Floats, steps: Floats) -> Floats:
        steps = steps * self.factors[self.group]
        keep = 1 / (1 + self.ridge * steps)
        if self.l1:
            limit = self.l1 * steps[:, None]
            coef = coef - np.minimum(np.maximum(coef, -limit), limit)
        if self.norm:
            lengths = (self._lengths(coef) / self.widths)[self.group]
            keep *= np.maximum(lengths - self.norm * steps, 0) / np.maximum(lengths, 1e-300)
        return coef * keep[:, None]

    def lambda_max(self, gradient: Floats) -> float:
        factors = np.where(self.factors > 0, self.factors, np.inf)
        by_entry = float((np.abs(gradient) / factors[self.group, None]).max())
        if not self.norm:
            return by_entry / max(self.l1, SMALLEST_L1_RATIO)
        by_group = float((self._lengths(gradient) / (factors * self.widths)).max())
        if not self.l1:
            return by_group / max(self.norm, SMALLEST_L1_RATIO)
        low, high = 0.0, min(by_group / self.norm, by_entry / self.l1)
        penalised = gradient * ~self.free[:, None]
        for _ in range(40):
            middle = (low + high) / 2
            moves = self.prox(penalised, np.full(len(gradient), middle)).any()
            low, high = (middle, high) if moves else (low, middle)
        return high

    def subset(self, columns: Ints) -> Self:
        kept, group = np.unique(self.group[columns], return_inverse=True)
        return replace(self, group=group, factors=self.factors[kept], widths=self.widths[kept])
