"""A smoother's figure: the curve or surface, and its residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from locusfit.arrays import Ints
from locusfit.errors import shortened
from locusfit.parameters import FilePath
from locusfit.regression.smooth.result import Smooth
from locusfit.report.style import BLUE, GREY, VERMILION, draw_points, new_figure, save_figure

_MOST_POINTS = 20_000


def plot_smooth(fit: Smooth, path: FilePath | None) -> Figure:
    shown = np.random.default_rng(0).permutation(fit.n)[:_MOST_POINTS]
    with new_figure(10, 4.2) as figure:
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        if fit.x.ndim == 1:
            draw_points(left, fit.x[shown], fit.y[shown], GREY)
            _draw_curve(left, fit)
        else:
            _draw_surface(figure, left, fit, shown)
        left.set_title(fit.description[0].upper() + fit.description[1:])
        draw_points(right, fit.fitted[shown], fit.residuals[shown], GREY)
        right.axhline(0, color=VERMILION, linewidth=1)
        sample = f" ({len(shown):,} of {fit.n:,} rows)" if len(shown) < fit.n else ""
        right.set(
            title=f"Residuals{sample}",
            xlabel=f"Fitted {shortened(fit.y_name, 30)}",
            ylabel="Residual",
        )
    return save_figure(figure, path)


def _draw_curve(axes: Axes, fit: Smooth) -> None:
    even = np.linspace(fit.x.min(), fit.x.max(), 200)
    curve = fit.predict(np.union1d(even, np.quantile(fit.x, np.linspace(0, 1, 200))))
    band = curve.conf_int()
    axes.fill_between(
        curve.x, *band, color=BLUE, alpha=0.25, linewidth=0, label="95% band", zorder=2
    )
    axes.plot(curve.x, curve.fitted, color=BLUE, label="Fit")
    axes.set(xlabel=shortened(fit.x_names[0], 45), ylabel=shortened(fit.y_name, 40))
    axes.legend(loc="best" if fit.n < 2000 else "upper left")


def _draw_surface(figure: Figure, axes: Axes, fit: Smooth, shown: Ints) -> None:
    """Colour the data by their fit: a grid would mostly show extrapolation."""
    size = 30 if fit.n < 1000 else 6
    x, z = fit.x[shown].T
    points = axes.scatter(x, z, c=fit.fitted[shown], s=size, linewidths=0, rasterized=fit.n > 2000)
    figure.colorbar(points, ax=axes, label=f"Fitted {shortened(fit.y_name, 30)}")
    axes.set(xlabel=shortened(fit.x_names[0], 45), ylabel=shortened(fit.x_names[1], 40))
