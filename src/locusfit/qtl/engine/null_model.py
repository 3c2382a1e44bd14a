"""The samples in which a phenotype is tested, and the phenotype as it is tested there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.qtl.options import Transform
from locusfit.stats.basis import orthonormal_basis, residuals
from locusfit.stats.ranks import average_ranks, rank_normal

_RESIDUAL_ROUNDING = 1e-10
_OUTLIER_SD, _CLIPPING_ROUNDS = 4, 5


@dataclass(frozen=True, eq=False)
class NullModel:
    """`columns` are places among an analysis's samples. Shuffles stay within `strata`."""

    columns: Ints
    covariates: Floats
    strata: Ints
    variable: Floats | None = None

    @cached_property
    def _factorisation(self) -> tuple[Floats, list[int]]:
        # The variable goes first, so that a covariate which repeats it is the one dropped.
        first = () if self.variable is None else (self.variable,)
        basis, redundant = orthonormal_basis(np.column_stack([*first, self.covariates]))
        return basis, [index - len(first) for index in redundant]

    @property
    def basis(self) -> Floats:
        """Orthonormal: the intercept, the interaction variable and the covariates."""
        return self._factorisation[0]

    @property
    def redundant(self) -> list[int]:
        """The covariates that add nothing. -1 is the interaction variable."""
        return self._factorisation[1]

    @property
    def dof(self) -> int:
        """Residual degrees of freedom with one term for the variant."""
        return len(self.columns) - self.basis.shape[1] - 1

    @cached_property
    def variable_weights(self) -> Floats:
        """The weights that give the variable's coefficient in a fit without the variant."""
        assert self.variable is not None
        others = orthonormal_basis(np.delete(self.covariates, self.redundant, axis=1))[0]
        rest = residuals(self.variable - self.variable.mean(), others)
        return rest / (rest @ rest)

    @cached_property
    def stratum_members(self) -> list[Ints]:
        return [np.flatnonzero(self.strata == stratum) for stratum in np.unique(self.strata)]

    @cached_property
    def _stratum_bases(self) -> list[Floats]:
        if len(self.stratum_members) == 1:
            return [self.basis]
        return [self.subset(members).basis for members in self.stratum_members]

    def subset(self, kept: Ints) -> "NullModel":
        variable = None if self.variable is None else self.variable[kept]
        return NullModel(self.columns[kept], self.covariates[kept], self.strata[kept], variable)

    def transformed(self, raw: Floats, transform: Transform, ranked: bool = False) -> Floats:
        """Phenotypes by samples. Each stratum is transformed on its own."""
        if self.variable is not None:
            values = self._transformed_for_interaction(raw, transform)
            return average_ranks(values) / (len(self.columns) + 1) if ranked else values
        values = raw.copy()
        for members, basis in zip(self.stratum_members, self._stratum_bases, strict=True):
            part = raw[:, members]
            if transform != "none":
                part = rank_normal(part)
            if transform == "residual-normal":
                part = rank_normal(residuals(part, basis), _RESIDUAL_ROUNDING)
            values[:, members] = average_ranks(part) / (len(members) + 1) if ranked else part
        return values

    def _transformed_for_interaction(self, raw: Floats, transform: Transform) -> Floats:
        """Ranking, or rescaling each stratum, turns equal slopes into unequal ones.

        So the default keeps the phenotype's own scale, and only pulls in its outliers.
        """
        if transform != "residual-normal":
            return raw if transform == "none" else rank_normal(raw)
        values = raw.copy()
        for half in halves(self.variable):
            for members in self.stratum_members:
                if len(cell := members[half[members]]):
                    values[:, cell] = _without_outliers(raw[:, cell])
        return values


@dataclass(frozen=True, eq=False)
class AdjustedPhenotype:
    """Row `phenotype` of a study, in its cohort. `residual` has length 1, and had `length`."""

    phenotype: int
    cohort: NullModel
    raw: Floats
    values: Floats
    residual: Floats
    length: float


def halves(variable: Floats | None) -> list[Bools]:
    """The samples with low and high values. A product term needs carriers in both."""
    if variable is None:
        return []
    middle = np.median(variable)
    high = min(variable > middle, variable >= middle, key=lambda half: abs(half.mean() - 0.5))
    return [~high, high]


def _without_outliers(values: Floats) -> Floats:
    """Repeated, because an outlier inflates the standard deviation that it is judged by."""
    for _ in range(_CLIPPING_ROUNDS):
        mean, reach = values.mean(1, keepdims=True), _OUTLIER_SD * values.std(1, keepdims=True)
        values = values.clip(mean - reach, mean + reach)
    return values
