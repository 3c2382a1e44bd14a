"""Tests a phenotype with missing values on the variants of all samples, with no copy of them.

A missing sample is one more covariate, its indicator. A variant's variance in the samples that
remain is therefore a low-rank update of its variance in all. The results equal those of a fit in
those samples alone.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.caching import cached_property
from locusfit.qtl.engine.association import Fits, Gram
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.null_model import NullModel
from locusfit.stats.basis import row_dots, scaled_residuals

_WELL_CONDITIONED = 0.03


class GappedModel(NullModel):
    """Least squares without the samples `gaps` of a `whole` model.

    With e a vector's residual in the whole model, the gaps take |update · e[gaps]|² from its
    sum of squares.
    """

    scans_all_samples = True

    def __init__(self, whole: NullModel, observed: Bools) -> None:
        """Raises LinAlgError where the samples that remain barely tell the covariates apart."""
        self.whole, self.gaps, self.columns = whole, (~observed).nonzero()[0], observed.nonzero()[0]
        self.strata, self.variable, self.redundant = whole.strata[observed], None, whole.redundant
        lost = whole.basis.take(self.gaps, axis=0)
        self.update = _inverse_root(lost @ lost.T)
        self._dof = whole.dof - len(self.gaps)

    @property
    def covariates(self) -> Floats:
        return self.whole.covariates[self.columns]

    @property
    def dof(self) -> int:
        return self._dof

    @cached_property
    def _basis(self) -> Floats:  # type: ignore[override]
        lost = self.whole.basis[self.gaps]
        root = np.linalg.cholesky(np.eye(lost.shape[1]) - lost.T @ lost)
        return self.whole.basis[self.columns] @ np.linalg.inv(root).T

    def _extend(self, columns: Floats) -> None:
        super()._extend(columns)
        self._dof = super().dof

    def residuals(self, rows: Floats) -> Floats:
        if "_basis" in vars(self) or rows.shape[:-1] != (1,):
            return super().residuals(rows)
        # For one row, the update is far cheaper than a basis of these samples, if none is built.
        wide = self.widened(rows, len(self.whole.columns))
        return GappedRows([self]).residuals(wide)[:, self.columns]

    @classmethod
    def grams(cls, models: Sequence[NullModel], columns: Sequence[Floats]) -> list[Gram]:
        gapped = [model for model in models if isinstance(model, GappedModel)]
        whole = gapped[0].whole
        if columns[0].shape[1] < len(whole.columns):
            return super().grams(models, columns)
        rests = [column.T - whole.basis @ (whole.basis.T @ column.T) for column in columns]
        before = np.column_stack([row_dots(column, column) for column in columns])
        after = np.column_stack([row_dots(rest.T, rest.T) for rest in rests])
        gram = Gram(before, after, row_dots(rests[0].T, rests[-1].T))
        return [
            gram.less([(model.update @ rest.take(model.gaps, axis=0)).T for rest in rests])
            for model in gapped
        ]


class GappedRows:
    """The `GappedModel`s of many rows at once. Rows have every sample, and any value in a gap."""

    def __init__(self, models: Sequence[GappedModel]) -> None:
        self._models, self._whole = models, models[0].whole
        self.variable, self.stratum_models = None, [self]
        self.stratum_members = [self._whole.columns]
        self.observed = np.ones((len(models), len(self._whole.columns)), bool)
        for row, model in zip(self.observed, models, strict=True):
            row[model.gaps] = False

    def residuals(self, rows: Floats) -> Floats:
        """With 0 in the gaps."""
        rest = self._whole.residuals(self._centred(rows))
        shift = np.zeros(rest.shape)
        for own, row, model in zip(shift, rest, self._models, strict=True):
            own[model.gaps] = model.update @ row[model.gaps] @ model.update
        return (rest - self._whole.residuals(shift)) * self.observed

    def unit_residuals(self, rows: Floats) -> tuple[Floats, Floats]:
        return scaled_residuals(self._centred(rows), self.residuals)

    def fit(self, form: Form, columns: Sequence[Floats], residual: Floats) -> Fits:
        """As `NullModel.fit`, for centred columns with 0 in the gaps."""
        rests = [self.residuals(column) for column in columns]
        before, after = (np.column_stack([row_dots(x, x) for x in own]) for own in (columns, rests))
        weights = Gram(before, after, row_dots(rests[0], rests[-1])).weights
        dots = np.array([row_dots(column, residual) for column in columns])
        return Fits(form, weights, dots, np.array([model.dof for model in self._models]))

    def narrowed(self, rows: Floats) -> Floats:
        return rows

    def widened(self, rows: Floats, samples: int) -> Floats:
        return rows

    def _centred(self, rows: Floats) -> Floats:
        mean = rows.mean(1, where=self.observed, keepdims=True)
        return np.where(self.observed, rows - mean, 0)


def _inverse_root(lost: Floats) -> Floats:
    root = np.linalg.cholesky(np.eye(len(lost)) - lost)
    if root.diagonal().min() < _WELL_CONDITIONED:
        raise np.linalg.LinAlgError
    return np.linalg.inv(root)


def without_gaps(whole: NullModel, observed: Bools) -> NullModel:
    """The model of the observed samples: as an update of the whole one, where that is cheaper."""
    samples, covariates = whole.basis.shape
    gaps = samples - np.count_nonzero(observed)
    if whole.variable is None and gaps < whole.dof and gaps**2 <= 2 * samples * (covariates + 30):
        with suppress(np.linalg.LinAlgError):
            return GappedModel(whole, observed)
    return whole.subset(np.flatnonzero(observed))
