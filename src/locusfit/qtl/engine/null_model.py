"""The model of a phenotype without any variant, which every test and refit goes through.

A null model maps values to a *whitened* space, where errors are independent and equally spread,
and there projects out the covariates. With W for both steps, a variant g and a phenotype y have
the partial r² (Wg·Wy)² / (|Wg|² |Wy|²). The numerator is g·(WᵀWy), so once WᵀWy is known, raw
genotypes serve every model, and only the variant's variance |Wg|² differs between them.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.caching import cached_property
from locusfit.qtl.engine.association import Fits, Gram
from locusfit.qtl.engine.coding import Form
from locusfit.stats import basis as bases
from locusfit.stats.basis import row_dots


class NullModel:
    """Least squares on the covariates. Other models override `whiten` and `whiten_transposed`.

    `columns` are places among an analysis's samples, and every argument has those samples on its
    last axis. Permutations stay within `strata`. `variable` is that of an interaction.
    """

    _plain: "NullModel | None" = None
    heritability: float | None = None
    scans_all_samples = False  # `grams` also takes columns that have the samples which it lacks
    # The share of the residual directions that estimate a typical variant's error.
    informative_share = 1.0

    def __init__(
        self, columns: Ints, covariates: Floats, strata: Ints, variable: Floats | None = None
    ) -> None:
        self.columns, self._covariates = columns, covariates
        self.strata, self.variable = strata, variable
        # The variable goes first, so that a covariate which repeats it is the one dropped.
        first = () if variable is None else (variable,)
        self._basis, redundant = bases.orthonormal_basis(np.column_stack([*first, covariates]))
        # The covariates that add nothing. -1 is the interaction variable.
        self.redundant = [index - len(first) for index in redundant]

    @property
    def least_squares(self) -> "NullModel":
        """The plain model of the same samples. It filters the variants and permutes."""
        return self._plain or self

    @property
    def covariates(self) -> Floats:
        return self._covariates

    @property
    def basis(self) -> Floats:
        """Orthonormal in the whitened space: the intercept, the variable and the covariates."""
        return self._basis

    @property
    def dof(self) -> int:
        """Residual degrees of freedom with one term for the variant."""
        return len(self.basis) - self.basis.shape[1] - 1

    @property
    def leverage(self) -> Floats:
        return row_dots(self.basis, self.basis)

    @cached_property
    def samples_key(self) -> bytes:
        """Equal for models of the same samples, which filter and code variants alike."""
        return self.columns.tobytes()

    @cached_property
    def stratum_members(self) -> list[Ints]:
        return [np.flatnonzero(self.strata == k) for k in np.flatnonzero(np.bincount(self.strata))]

    @cached_property
    def stratum_models(self) -> list["NullModel"]:
        if len(self.stratum_members) == 1:
            return [self]
        return [self.subset(members) for members in self.stratum_members]

    @cached_property
    def variable_weights(self) -> tuple[Floats, float]:
        """The weights that give the variable's coefficient in a fit without the variant, and that
        coefficient's variance for errors of variance 1."""
        assert self.variable is not None
        others = bases.orthonormal_basis(np.delete(self.covariates, self.redundant, axis=1))[0]
        rest = bases.residuals(self.variable - self.variable.mean(), others)
        return rest / (rest @ rest), 1 / float(rest @ rest)

    def subset(self, kept: Ints) -> "NullModel":
        variable = None if self.variable is None else self.variable[kept]
        return NullModel(self.columns[kept], self.covariates[kept], self.strata[kept], variable)

    def given(self, variants: Sequence[Floats]) -> Self:
        """This model with the columns of some variants among its covariates."""
        model = copy.copy(self)
        if len(variants):
            model._plain = self.least_squares
            model._extend(np.array(variants))
        return model

    def _extend(self, columns: Floats) -> None:
        self._basis = bases.extend_basis(self._basis, self.whiten(columns).T)[0]

    def observed(self, samples: int) -> Bools:
        """Which of the analysis's samples this model has."""
        return self.widened(np.ones(len(self.columns), bool), samples)

    def narrowed(self, rows: Floats) -> Floats:
        """This model's samples, from rows that have those or all of the analysis's."""
        return rows if rows.shape[-1] == len(self.columns) else rows.take(self.columns, axis=-1)

    def widened(self, rows: Array, samples: int) -> Array:
        """The reverse, with 0 for the samples that this model lacks."""
        if samples == len(self.columns):
            return rows
        wide = np.zeros((*rows.shape[:-1], samples), rows.dtype)
        wide[..., self.columns] = rows
        return wide

    def whiten(self, rows: Floats) -> Floats:
        return rows

    def whiten_transposed(self, rows: Floats) -> Floats:
        """For whitened x, the weights whose product with any raw g is `whiten(g) @ x`."""
        return rows

    def by_sample(self, whitened: Floats) -> Floats:
        """The whitened values that belong to this model's samples."""
        return whitened

    def residuals(self, rows: Floats) -> Floats:
        """Whitened, and with the covariates projected out."""
        return bases.residuals(self.whiten(rows), self.basis)

    def unit_residuals(self, rows: Floats) -> tuple[Floats, Floats]:
        """WᵀWy / |Wy| and |Wy| for each phenotype y. Both are 0 where nothing is left of it."""
        unit, length = bases.unit_residuals(self.whiten(rows), self.basis)
        return self.whiten_transposed(unit), length

    def gram(self, columns: Sequence[Floats]) -> Gram:
        """The variances of variants, from their one or two centred columns."""
        return Gram.of([self.whiten(column) for column in columns], self.basis)

    @classmethod
    def grams(cls, models: Sequence["NullModel"], columns: Sequence[Floats]) -> list[Gram]:
        """`gram` for several models of one kind and the same samples, which may share work."""
        return [model.gram(columns) for model in models]

    def fit(self, form: Form, columns: Sequence[Floats], residual: Floats) -> Fits:
        """Each row of the centred columns against the same row of unit residuals."""
        dots = np.array([row_dots(column, residual) for column in columns])
        return Fits(form, self.gram(columns).weights, dots, self.dof)


@dataclass(frozen=True, eq=False)
class AdjustedPhenotype:
    """A `row` of a study's phenotypes, in the samples of its null model.

    `raw` is as it was read and `values` as it is tested: its `scores` times a `scale`, which
    sets the slope's units alone. `residual` and `length` are the model's `unit_residuals` of the
    values.
    """

    row: int
    null_model: NullModel
    raw: Floats
    scores: Floats
    scale: float
    residual: Floats
    length: float

    @property
    def values(self) -> Floats:
        return self.scores * self.scale

    @property
    def independent_errors(self) -> Floats:
        """A unit residual whose entries may be permuted, as those of least squares may."""
        model = self.null_model
        if model is model.least_squares:
            return self.residual
        return model.least_squares.unit_residuals(model.by_sample(model.residuals(self.values)))[0]

    def under(self, null_model: NullModel) -> "AdjustedPhenotype":
        """The same values in another model of the same samples."""
        return self.all_under([self], null_model)[0]

    @classmethod
    def all_under(cls, phenotypes: Sequence[Self], null_model: NullModel) -> list[Self]:
        residuals, lengths = null_model.unit_residuals(np.array([y.values for y in phenotypes]))
        return [
            cls(y.row, null_model, y.raw, y.scores, y.scale, residual, length)
            for y, residual, length in zip(phenotypes, residuals, lengths.tolist(), strict=True)
        ]


def by_null_model(phenotypes: Sequence[AdjustedPhenotype], which: Ints) -> dict[NullModel, Ints]:
    """For each model, the places in `which` whose phenotype has it."""
    number = {model: k for k, model in enumerate(dict.fromkeys(y.null_model for y in phenotypes))}
    own = np.array([number[y.null_model] for y in phenotypes], np.intp)[which]
    order = np.argsort(own, kind="stable")
    edges = own[order].searchsorted(np.arange(len(number) + 1)).tolist()
    return {m: order[edges[k] : edges[k + 1]] for m, k in number.items() if edges[k] < edges[k + 1]}
