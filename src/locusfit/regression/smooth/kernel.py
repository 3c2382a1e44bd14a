"""Kernel regression: the Gaussian-weighted mean of Nadaraya and Watson."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError
from locusfit.kernels.gauss_sums import gauss_sums
from locusfit.parameters import Values, checked, documented
from locusfit.regression.display import number
from locusfit.regression.paired import complete_pairs
from locusfit.regression.parameters import SMOOTH_PARAMETERS
from locusfit.regression.smooth.result import Smooth, residual_scale

_MOST_HALVINGS = 60
_CACHED_ROWS = 8192


def _blocks(size: int) -> list[slice]:
    return [slice(start, start + _CACHED_ROWS) for start in range(0, size, _CACHED_ROWS)]


@dataclass(frozen=True)
class _Groups:
    """The distinct values of x, with the count and sum of centred y at each, and its scatter."""

    x: Floats
    charges: Floats
    scatter: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats) -> tuple[Self, Ints]:
        """The groups, and the group of each row."""
        order = np.argsort(x)
        x, y = x[order], y[order]
        is_first = np.r_[True, x[1:] != x[:-1]]
        group, index = np.cumsum(is_first) - 1, np.empty_like(order)
        index[order] = group
        charges = np.array([np.bincount(group), np.bincount(group, y)], float)
        y -= (charges[1] / charges[0])[group]
        return cls(x[is_first], charges, np.bincount(group, y * y).astype(float)), index

    def smooth(self, targets: Floats, bandwidth: float) -> Floats:
        """Sorted target by (fit, variance per unit of σ², total weight)."""
        out = gauss_sums(self.x, self.charges, bandwidth, targets, 0)
        narrow = gauss_sums(self.x, self.charges, bandwidth / math.sqrt(2), targets, 0)
        for rows in _blocks(len(out)):
            (weight, total, log_factor), (squares, _, square_factor) = out[rows].T, narrow[rows].T
            # Where both sums were rescaled, it was by one nearest point, and the factors cancel.
            rescaled = (log_factor < 0) & (square_factor < 0)
            variance = squares / weight**2 * np.exp((square_factor - 2 * log_factor) * ~rescaled)
            out[rows] = np.column_stack([total / weight, variance, weight * np.exp(log_factor)])
        return out

    def loo_mse(self, bandwidth: float) -> float:
        """The mean squared error of predicting each row from all the others."""
        without_own, error = gauss_sums(self.x, self.charges, bandwidth, self.x, 1), 0.0
        for rows in _blocks(len(self.x)):
            (weight, total, log_factor), (counts, sums) = without_own[rows].T, self.charges[:, rows]
            factor = np.exp(log_factor * (counts > 1))
            weight, total = weight * factor, total * factor
            others = weight + (counts - 1)
            shift = (weight * sums / counts - total) / others
            error += counts @ shift**2 + self.scatter[rows] @ (1 + 1 / others) ** 2
        return float(error / self.charges[0].sum())


@dataclass(frozen=True, repr=False, eq=False)
class KernelRegression(Smooth):
    """`bandwidth` is the kernel's SD, and `loo_mse` its leave-one-out mean squared error."""

    bandwidth: float
    automatic: bool
    loo_mse: float
    _groups: _Groups

    @property
    def description(self) -> str:
        how = " (least leave-one-out error)" * self.automatic
        return f"kernel regression, bandwidth {number(self.bandwidth)}{how}"

    def _settings(self) -> dict[str, Any]:
        return {"method": "kernel", "bandwidth": self.bandwidth, "loo_mse": self.loo_mse}

    def _at(self, points: Floats) -> tuple[Floats, Floats]:
        targets, index = np.unique(points[:, 0], return_inverse=True)
        fitted, variance, _ = self._groups.smooth(targets, self.bandwidth)[index].T
        return fitted + self.y.mean(), variance


@checked
@documented(SMOOTH_PARAMETERS)
def kernel_regression(x: Values, y: Values, bandwidth: float | None = None) -> KernelRegression:
    """The mean of y weighted by exp(−(distance / bandwidth)² / 2).

    Rows with a missing value are left out.
    """
    too_many = "Kernel regression takes one predictor, not {}. Use LOESS."
    predictors, response, rows, n_missing, x_names, y_name = complete_pairs(x, y, 1, too_many)
    if bandwidth is not None and not 1e-100 * np.ptp(predictors) < bandwidth < math.inf:
        raise InputError(f"bandwidth must be a positive distance in {x_names[0]}, not {bandwidth}.")
    centred = response - response.mean()
    groups, index = _Groups.of(predictors[:, 0], centred)
    width = _best_bandwidth(groups) if bandwidth is None else float(bandwidth)
    fitted, variance, weight = groups.smooth(groups.x, width).take(index, axis=0).T
    trace_hat = float(np.sum(1 / weight))
    dof = len(rows) - 2 * trace_hat + float(variance.sum())
    sigma = residual_scale(centred - fitted, dof)
    return KernelRegression(
        x_names=x_names,
        y_name=y_name,
        x=predictors[:, 0],
        fitted=fitted + response.mean(),
        se=sigma * np.sqrt(variance),
        df=math.nan if math.isnan(sigma) else dof,
        y=response,
        rows=rows,
        n_missing=n_missing,
        sigma=sigma,
        trace_hat=trace_hat,
        bandwidth=width,
        automatic=bandwidth is None,
        loo_mse=groups.loo_mse(width),
        _groups=groups,
    )


def _best_bandwidth(groups: _Groups) -> float:
    """Try a grid from twice the range to half a typical gap, then refine the best point."""
    from scipy.optimize import minimize_scalar

    widest = 2 * float(groups.x[-1] - groups.x[0])
    halvings = min(math.log2(2 * widest / np.median(np.diff(groups.x))), _MOST_HALVINGS)

    def error(halved: float) -> float:
        return groups.loo_mse(widest * 2.0 ** -float(halved))

    steps_per_halving = 4 if len(groups.x) <= 10_000 else 1  # small samples have rougher errors
    grid = np.linspace(0, halvings, math.ceil(halvings * steps_per_halving) + 1)
    errors = [error(halved) for halved in grid]
    best = int(np.argmin(errors))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    refined = minimize_scalar(error, bounds=bounds, method="bounded", options={"xatol": 1e-3})
    return widest * 2.0 ** -float(refined.x if refined.fun < errors[best] else grid[best])
