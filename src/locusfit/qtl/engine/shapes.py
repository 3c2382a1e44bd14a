"""Which phenotypes may borrow the permutation null of a standard set of values.

The null of a window's largest r² depends on its LD, and on the values only through how heavy
their tails are. `validation/shared_null.py` measures the borders that are set here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.qtl.engine.count_model import CountModel
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.stats.ranks import rank_normal, relative_ranks

OWN = -1
FEWEST_SAMPLES = 100  # below this the borders narrow, and an own null is cheap
_TIED_SHARES = (0, 0.43, 0.57)  # at the bottom, as zeros are
_SKEW_SQUARED, _LIGHTER, _HEAVIER = 0.26, 0.45, 0.3  # how far a shape may be from a standard
_LEAST_MEASURED = 0.5
_LOPSIDED_SKEW, _LOPSIDED_KURTOSIS = 1.0, 4.3


@dataclass(frozen=True, eq=False)
class Standards:
    """Rows of `values`, sorted within strata: untied scores first, then ever more of them tied."""

    values: Floats
    null_model: NullModel

    @classmethod
    def of(cls, null_model: NullModel, ranked: bool) -> Self:
        values = np.empty((len(_TIED_SHARES), len(null_model.columns)))
        for members in null_model.stratum_members:
            places = np.arange(len(members), dtype=float)
            tied = np.maximum(places, np.floor(np.array(_TIED_SHARES)[:, None] * len(members)))
            scores = relative_ranks(tied) if ranked else rank_normal(tied)
            values[:, members] = scores
        return cls(values, null_model)

    def match(self, phenotypes: Sequence[AdjustedPhenotype]) -> tuple[Ints, Bools]:
        """Each one's standard or `OWN`, and whether no Beta curve has its null's far tail."""
        strata = self.null_model.stratum_members
        scores = np.full((len(phenotypes), self.values.shape[1]), np.nan)
        for row, phenotype in zip(scores, phenotypes, strict=True):
            model = phenotype.null_model
            counts = isinstance(model, CountModel)
            row[model.columns] = phenotype.independent_errors if counts else phenotype.scores
        skew, kurtosis = shape(scores, strata)
        standard_skew, standard_kurtosis = shape(self.values, strata)
        apart = np.abs(skew[:, None] ** 2 - standard_skew**2)
        nearest = apart.argmin(1)
        heavier = kurtosis - standard_kurtosis[nearest]
        measured = np.array([np.isfinite(scores[:, members]).sum(1) for members in strata]).T
        close = (
            (apart.min(1) <= _SKEW_SQUARED)
            & (heavier >= -_LIGHTER) & (heavier <= _HEAVIER)
            & (measured >= _LEAST_MEASURED * np.array([len(members) for members in strata])).all(1)
            & (measured.sum(1) >= FEWEST_SAMPLES)
        )  # fmt: skip
        for k in np.flatnonzero(~close):  # the very values of the first standard need no border
            close[k] = all((np.sort(scores[k, m]) == self.values[0, m]).all() for m in strata)
        return np.where(close, nearest, OWN), is_lopsided(skew, kurtosis)


def shape(scores: Floats, strata: Sequence[Ints]) -> tuple[Floats, Floats]:
    """Each row's skewness and kurtosis about its strata's means, leaving out NaN."""
    seen = np.isfinite(scores)
    z = np.where(seen, scores, 0)
    for members in strata:
        z[:, members] -= (z[:, members].sum(1) / np.maximum(seen[:, members].sum(1), 1))[:, None]
    z *= seen
    z /= np.maximum(np.abs(z).max(1, keepdims=True), 1e-300)
    squares, count = z * z, seen.sum(1)
    variance = np.maximum(squares.sum(1) / count, 1e-100)
    return (squares * z).sum(1) / count / variance**1.5, (squares**2).sum(1) / count / variance**2


def is_lopsided(skew: Floats, kurtosis: Floats) -> Bools:
    return (np.abs(skew) > _LOPSIDED_SKEW) | (kurtosis > _LOPSIDED_KURTOSIS)
