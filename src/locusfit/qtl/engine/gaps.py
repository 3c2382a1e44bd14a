"""Tests a phenotype with missing values on the variants of all samples, with no copy of them.

A missing sample is one more covariate, its indicator. A variant's variance in the samples that
remain is therefore a low-rank update of its variance in all. The results equal those of a fit in
those samples alone.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.qtl.engine.association import Gram
from locusfit.qtl.engine.null_model import NullModel
from locusfit.stats.basis import row_dots

_WELL_CONDITIONED = 0.03


class GappedModel(NullModel):
    """Least squares without the samples `gaps` of a `whole` model, from that model's basis."""

    scans_all_samples = True

    def __init__(self, whole: NullModel, observed: Bools) -> None:
        """Raises LinAlgError where the samples that remain barely tell the covariates apart."""
        self.whole, self.gaps, self.columns = (
            whole,
            np.flatnonzero(~observed),
            np.flatnonzero(observed),
        )
        self.strata, self.variable, self.redundant = whole.strata[observed], None, whole.redundant
        lost = whole.basis[self.gaps]
        self._basis = whole.basis[observed] @ _inverse_root(lost.T @ lost).T
        self._update = _inverse_root(lost @ lost.T)

    @property
    def covariates(self) -> Floats:
        return self.whole.covariates[self.columns]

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
            gram.less([(model._update @ rest.take(model.gaps, axis=0)).T for rest in rests])
            for model in gapped
        ]


def _inverse_root(lost: Floats) -> Floats:
    root = np.linalg.cholesky(np.eye(len(lost)) - lost)
    if root.diagonal().min() < _WELL_CONDITIONED:
        raise np.linalg.LinAlgError
    return np.linalg.inv(root)


def without_gaps(whole: NullModel, observed: Bools) -> NullModel:
    """The model of the observed samples: as an update of the whole one, where that is cheaper."""
    samples, covariates = whole.basis.shape
    gaps = samples - np.count_nonzero(observed)
    if whole.variable is None and gaps**2 <= 2 * samples * (covariates + 30):
        with suppress(np.linalg.LinAlgError):
            return GappedModel(whole, observed)
    return whole.subset(np.flatnonzero(observed))
