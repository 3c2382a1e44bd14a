"""LOESS: local polynomials with tricube weights, in one or two predictors."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.parameters import Values, checked, documented
from locusfit.regression.paired import complete_pairs
from locusfit.regression.parameters import SMOOTH_PARAMETERS
from locusfit.regression.smooth.result import Smooth, residual_scale
from locusfit.regression.smooth.surface import Neighbourhoods, Targets, evaluate, term_count

ROBUST_REFITS = 3
_TOLERANCE = 1.25e-4  # in SDs of y, at the probes; an eighth of what is promised everywhere
_FINEST_TOLERANCE = 1e-7
_FULL_MATRIX_ROWS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Loess(Smooth):
    """`exact` says that no value was interpolated. `divisor` scales each predictor.

    `trace_hat`, `one_delta` and `two_delta` describe the smoother before robustness weights.
    """

    span: float
    degree: int
    robust: bool
    robust_weights: Floats
    divisor: Floats
    one_delta: float
    two_delta: float
    exact: bool
    _data: Neighbourhoods
    _origin: Floats
    _tolerance: float

    @property
    def description(self) -> str:
        return f"{'robust ' * self.robust}LOESS, span {self.span:g}, degree {self.degree}"

    def _settings(self) -> dict[str, Any]:
        return {"method": "loess", "span": self.span, "degree": self.degree, "robust": self.robust}

    def _at(self, points: Floats) -> tuple[Floats, Floats]:
        targets = Targets.of(((points - self._origin) / self.divisor).T)
        values, _ = evaluate(self._data, targets, self._tolerance)
        return values[:, 0] + self.y.mean(), values[:, 1]


@checked
@documented(SMOOTH_PARAMETERS)
def loess(
    x: Values,
    y: Values,
    span: float = 0.75,
    degree: int = 2,
    robust: bool = False,
    *,
    exact: bool = False,
) -> Loess:
    """Fit a polynomial of `degree` to the nearest `span` of the data around each point.

    Rows with a missing value are left out.
    """
    too_many = "LOESS takes one or two predictors, not {}."
    predictors, response, rows, n_missing, x_names, y_name = complete_pairs(x, y, 2, too_many)
    n = len(rows)
    neighbours = _neighbour_count(n, len(x_names), span, degree)
    divisor = _divisor(predictors)
    # Differences of unscaled values are exact as they stand; scaling would round a large offset.
    origin = np.median(predictors, axis=0) * (len(x_names) > 1)
    order = np.argsort(predictors[:, 0])
    scaled = np.ascontiguousarray(((predictors.take(order, axis=0) - origin) / divisor).T)
    centred = response[order] - response.mean()
    data = Neighbourhoods(scaled, centred, np.ones(n), neighbours, max(span, 1.0), int(degree))
    passes = _Passes(Targets.of(scaled), float(centred.std()), exact)
    values = passes.smooth(data)
    trace_hat = float(values[:, 2].sum())
    one_delta = n - 2 * trace_hat + float(values[:, 1].sum())
    two_delta = _two_delta(data) if n <= _FULL_MATRIX_ROWS else one_delta
    residuals = centred - values[:, 0]
    if robust:
        data, values, residuals = _refit_robustly(passes, data, values)
    sigma = residual_scale(residuals, one_delta)
    place = np.empty_like(order)
    place[order] = np.arange(n)
    values = values.take(place, axis=0)
    return Loess(
        x_names=x_names,
        y_name=y_name,
        x=predictors[:, 0] if len(x_names) == 1 else predictors,
        fitted=values[:, 0] + response.mean(),
        se=sigma * np.sqrt(values[:, 1]),
        df=math.nan if math.isnan(sigma) else one_delta**2 / two_delta,
        y=response,
        rows=rows,
        n_missing=n_missing,
        sigma=sigma,
        trace_hat=trace_hat,
        span=span,
        degree=int(degree),
        robust=bool(robust),
        robust_weights=data.robust[place],
        divisor=divisor,
        one_delta=one_delta,
        two_delta=two_delta,
        exact=passes.exact,
        _data=data,
        _origin=origin,
        _tolerance=passes.tolerance,
    )


class _Passes:
    """Smooths at the data, with interpolation error kept small beside the residuals too."""

    def __init__(self, targets: Targets, spread: float, exact: bool) -> None:
        self.targets, self.spread = targets, spread
        self.tolerance = 0.0 if exact else _TOLERANCE * spread
        self.exact = True

    def smooth(self, data: Neighbourhoods) -> Floats:
        while True:
            values, exact = evaluate(data, self.targets, self.tolerance)
            typical = float(np.median(np.abs(data.y - values[:, 0])))
            wanted = max(0.002 * typical, _FINEST_TOLERANCE * self.spread)
            if exact or self.tolerance <= 2 * wanted:
                self.exact &= exact
                return values
            self.tolerance = wanted


def _neighbour_count(n: int, predictors: int, span: float, degree: int) -> int:
    if degree not in (0, 1, 2):
        raise InputError(f"degree must be 0, 1 or 2, not {degree}.")
    if not 0 < span < math.inf:
        raise InputError(f"span is the share of the data in each fit: above 0, not {span}.")
    neighbours = min(n, math.floor(n * span + 1e-5))
    needed = term_count(predictors, int(degree)) + 1  # the farthest neighbour has no weight
    if neighbours < needed:
        raise InputError(
            f"A span of {span:g} puts {neighbours} of the {n:,} rows in each fit, and degree "
            f"{degree} needs at least {needed}. Raise the span or lower the degree."
        )
    return neighbours


def _divisor(predictors: Floats) -> Floats:
    """Two predictors are put on one scale by their 10% trimmed SDs, or plain SDs if mostly tied."""
    n, width = predictors.shape
    if width == 1:
        return np.ones(1)
    trim = math.ceil(0.1 * n)
    middle = np.sort(predictors, axis=0)[trim : n - trim]
    if len(middle) < 2:
        return predictors.std(axis=0, ddof=1)
    varies = middle[-1] > middle[0]
    return np.where(varies, middle.std(axis=0, ddof=1), predictors.std(axis=0, ddof=1))


def _two_delta(data: Neighbourhoods) -> float:
    """tr (R R')², where R takes the response to its residuals."""
    n = len(data.y)
    smoother = np.zeros((n, n))
    data.row_by_row(data.x, smoother)
    residual_maker = np.eye(n) - smoother
    return float(np.sum((residual_maker @ residual_maker.T) ** 2))


def _refit_robustly(
    passes: _Passes, plain: Neighbourhoods, values: Floats
) -> tuple[Neighbourhoods, Floats, Floats]:
    """The weighted data, their fit, and the residuals of Cleveland's pseudo-values."""
    data = plain
    for _ in range(ROBUST_REFITS):
        residuals = plain.y - values[:, 0]
        u = np.abs(residuals) / _cutoff(residuals, passes.spread)
        weights = np.select([u <= 0.001, u <= 0.999], [1.0, (1 - u**2) ** 2], 0.0)
        data = replace(plain, robust=weights)
        values = passes.smooth(data)
    residuals = plain.y - values[:, 0]
    slope = (1 - 5 * (residuals / _cutoff(residuals, passes.spread)) ** 2) * np.sqrt(data.robust)
    pseudo = values[:, 0] + data.robust * residuals / slope.mean()
    refitted, _ = evaluate(replace(plain, y=pseudo), passes.targets, passes.tolerance)
    return data, values, pseudo - refitted[:, 0]


def _cutoff(residuals: Floats, spread: float) -> float:
    """Six median residuals. If most points are fitted exactly there is no scale, and no cut-off."""
    typical = float(np.median(np.abs(residuals)))
    return 6 * typical if typical > 1e-12 * spread else math.inf
