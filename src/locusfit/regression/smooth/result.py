"""What every smoother's result offers: predictions, a summary and a figure."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit import report
from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError, counted
from locusfit.parameters import Values
from locusfit.regression.display import Summarised, Summary, Table, facts, number
from locusfit.regression.numeric import in_fitted_order
from locusfit.regression.paired import finite_or_missing
from locusfit.stats.tails import critical_value

_SHOWN_POINTS = 11
_FARTHEST = 1e8  # in ranges of the data; beyond, rounding makes all rows equally distant


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Summarised):
    """A smoother's values at `x`, and their standard errors on `df` degrees of freedom."""

    x_names: tuple[str, ...]
    y_name: str
    x: Floats
    fitted: Floats
    se: Floats
    df: float

    def conf_int(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Pointwise limits. They allow for noise, not for the bias of smoothing."""
        margin = critical_value(level, self.df) * self.se
        return self.fitted - margin, self.fitted + margin

    def table(self, rows: Ints | None = None) -> Table:
        cells = np.column_stack([self.x, self.fitted, self.se, *self.conf_int()])
        header = [*self.x_names, "fitted", "se", "2.5%", "97.5%"]
        shown = cells if rows is None else cells[rows]
        return Table(header, [[number(cell, 5) for cell in row] for row in shown], labels=0)

    def summary(self) -> Summary:
        return Summary(f"Smoothed {self.y_name}", [self.table()])


@dataclass(frozen=True, repr=False, eq=False)
class Smooth(Curve):
    """A smoother at its own data. `rows` are the input's complete rows, in their order."""

    y: Floats
    rows: Ints
    n_missing: int
    sigma: float
    trace_hat: float

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def residuals(self) -> Floats:
        return self.y - self.fitted

    def predict(self, at: float | Values) -> Curve:
        """The smoother at new points, given as the data were. A missing point gives NaN."""
        points, width = (
            finite_or_missing(in_fitted_order(at, self.x_names), "at"),
            len(self.x_names),
        )
        if np.asarray(at).ndim == 1 and len(points) == width:
            points = points.T
        if points.shape[1] != width:
            raise InputError(f"Each point needs a value for {' and '.join(self.x_names)}.")
        low, high = self.x.min(axis=0), self.x.max(axis=0)
        if (remote := np.abs(points - low) > _FARTHEST * (high - low)).any():
            raise InputError(
                f"{points[remote][0]:g} is too far outside the data to smooth at. Check its units."
            )
        complete = ~np.isnan(points).any(axis=1)
        fitted, variance = np.full((2, len(points)), np.nan)
        fitted[complete], variance[complete] = self._at(points[complete])
        x = points[:, 0] if width == 1 else points
        return Curve(self.x_names, self.y_name, x, fitted, self.sigma * np.sqrt(variance), self.df)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """The fit with its 95% band, and the residuals, saved if a path is given."""
        return report.plot_smooth(self, path)

    def to_dict(self, curve: Curve | None = None) -> dict[str, Any]:
        """The settings, with the values at the data or along `curve`."""
        shown = curve or self
        statistics = {"sigma": self.sigma, "trace_hat": self.trace_hat, "df": self.df}
        values = {"x": shown.x, "fitted": shown.fitted, "se": shown.se}
        return {"n": self.n, **self._settings(), **statistics, **values}

    def summary(self, curve: Curve | None = None) -> Summary:
        values = {
            "n": f"{self.n:,}",
            "effective parameters": number(self.trace_hat),
            "residual SD": number(self.sigma),
        }
        notes = []
        if self.n_missing:
            notes.append(f"Left out {counted(self.n_missing, 'row')} with a missing value.")
        if curve is None:
            first = self.x.reshape(self.n, -1)[:, 0]
            spread = np.quantile(first, np.linspace(0, 1, _SHOWN_POINTS), method="nearest")
            table = self.table(np.array([np.argmax(first == x) for x in np.unique(spread)]))
            notes.append(f"The rows shown are at the deciles of {self.x_names[0]}.")
        else:
            table = curve.table()
            if np.any((curve.x < self.x.min(axis=0)) | (curve.x > self.x.max(axis=0))):
                notes.append("Some points lie outside the data, where a smoother says little.")
        title = f"{self.y_name} ~ {' + '.join(self.x_names)}: {self.description}"
        return Summary(title, [facts(values), table], notes)

    @property
    def description(self) -> str:
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        raise NotImplementedError

    def _at(self, points: Floats) -> tuple[Floats, Floats]:
        """The fit, and its variance per unit of σ²."""
        raise NotImplementedError


def residual_scale(residuals: Floats, dof: float) -> float:
    """NaN where the smoother passes through every point, and so says nothing about the noise."""
    return float(np.sqrt(residuals @ residuals / dof)) if dof > 1e-8 * len(residuals) else np.nan
