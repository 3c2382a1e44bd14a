"""Samples whose expression is unusual, or whose covariates nearly decide their own fit."""

from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.transform import transformed
from locusfit.qtl.study.study import Study

FEWEST_GENES = 20
OUTLYING_RATIO = 2.0
_OUTLYING_DEVIATIONS = 5
_MAD_TO_SD = 1.4826
_MOST_VALUES = 1 << 19
_LEAST_HIGH_LEVERAGE = 0.2


@dataclass(frozen=True)
class SampleChecks:
    """`samples` are indices in the study. `spread` is NaN where it cannot be measured.

    It is the mean square of a sample's adjusted normal scores over that of the median sample.
    """

    samples: Ints
    genes: int
    leverage: Floats
    leverage_limit: float
    spread: Floats
    spread_limit: float

    @property
    def outlying(self) -> Bools:
        return self.spread > self.spread_limit

    @property
    def influential(self) -> Bools:
        return self.leverage > self.leverage_limit


def check_samples(study: Study, analysis: Analysis) -> SampleChecks:
    null_model = analysis.null_model
    assert null_model is not None
    leverage = null_model.leverage
    mean = float(leverage.mean())
    leverage_limit = min(max(3 * mean, _LEAST_HIGH_LEVERAGE), (1 + mean) / 2)

    wanted = min(len(study.values), max(_MOST_VALUES // len(leverage), 5 * FEWEST_GENES))
    rows = np.linspace(0, len(study.values) - 1, wanted).astype(int)
    values = study.values[np.ix_(rows, analysis.samples)]
    values = values[np.isfinite(values).mean(1) > 0.5]
    seen = np.isfinite(values)
    for row in np.flatnonzero(~seen.all(1)):
        values[row, ~seen[row]] = np.median(values[row, seen[row]])
    spread, limit, genes = np.full(len(leverage), np.nan), OUTLYING_RATIO, 0
    if len(values) >= FEWEST_GENES:
        rest, length = null_model.unit_residuals(transformed(values, null_model, "rank-normal")[0])
        seen &= length[:, None] > 0
        known = (seen.sum(0) >= FEWEST_GENES) & (leverage < 1 - 1e-6)
        if known.any():
            squares = (rest**2 * seen).sum(0)[known] / seen.sum(0)[known] / (1 - leverage[known])
            spread[known] = squares / np.median(squares)
            deviation = _MAD_TO_SD * np.median(np.abs(np.log(np.maximum(spread[known], 1e-12))))
            limit = max(limit, float(np.exp(_OUTLYING_DEVIATIONS * deviation)))
            genes = int(np.count_nonzero(length))
    return SampleChecks(analysis.samples, genes, leverage, leverage_limit, spread, limit)
