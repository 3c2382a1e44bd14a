"""Figures of a penalised path and of its cross-validation."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError, shortened
from locusfit.parameters import FilePath
from locusfit.regression.penalised.path import CrossValidation, PenalisedPath
from locusfit.report.style import BLUE, GREY, PALETTE, VERMILION, new_figure, save_figure

MOST_PANELS = 6


def plot_path(fits: PenalisedPath, path: FilePath | None) -> Figure:
    """A line per column, and a panel per output. The first columns to enter are named."""
    coef = fits.coef if fits.coef.ndim == 3 else fits.coef[:, None]
    titles = (
        [shortened(str(output)) for output in fits.outputs or ()] if fits.coef.ndim == 3 else [""]
    )
    label = "Coefficient per standard deviation"
    if len(titles) > MOST_PANELS:
        coef, titles, label = np.linalg.norm(coef, axis=1, keepdims=True), [""], f"{label} (length)"
    with new_figure(3.2 + 3.6 * len(titles)) as figure:
        panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for k, (axes, title) in enumerate(zip(panels, titles, strict=True)):
            lines = draw_paths(axes, fits, coef[:, k] * fits.column_sds, fits.entry_order)
            axes.set_title(title)
        panels[0].set_ylabel(label)
        names = [
            shortened(fits.names[j]) if fits.names else f"column {j}"
            for j in fits.entry_order[: len(lines)]
        ]
        figure.legend(lines, names, loc="outside right center", title="First to enter")
        figure.suptitle(fits.title(), fontsize=11)
    return save_figure(figure, path)


def plot_cross_validation(cv: CrossValidation, path: FilePath | None) -> Figure:
    """Held-out loss with one standard error either side, and the two choices of λ."""
    with new_figure() as figure:
        axes = figure.subplots()
        draw_losses(axes, cv)
        mark_lambda(axes, cv.lambda_min, "-", f"minimum: λ = {cv.lambda_min:.3g}")
        mark_lambda(axes, cv.lambda_1se, "--", f"one standard error: λ = {cv.lambda_1se:.3g}")
        axes.set_title(cv.path.title())
        figure.legend(loc="outside lower center", ncols=2)
    return save_figure(figure, path)


def draw_paths(axes: Axes, fits: PenalisedPath, values: Floats, order: Ints) -> list[Line2D]:
    """Draw these columns of `values`, λ by column. Returns the first few, which get colours."""
    x, shown = _lambda_axis(axes, fits)
    named, others = np.split(order, [len(PALETTE) - 1])
    if len(others):
        axes.plot(x, values[:, others][shown], color=GREY, linewidth=0.5, alpha=0.4)
    return [axes.plot(x, values[shown, j], marker="o" if len(x) == 1 else "")[0] for j in named]


def draw_losses(axes: Axes, cv: CrossValidation) -> None:
    x, shown = _lambda_axis(axes, cv.path)
    style: dict[str, Any] = {"color": BLUE, "ecolor": GREY, "elinewidth": 0.6, "markersize": 3}
    axes.errorbar(x, cv.mean_loss[shown], cv.se_loss[shown], fmt="o", **style)
    axes.set_ylabel(f"Held-out {cv.measure}")


def mark_lambda(axes: Axes, lam: float, dashes: str = "--", label: str | None = None) -> None:
    if lam > 0:
        axes.axvline(np.log10(lam), color=VERMILION, linestyle=dashes, label=label)


def _lambda_axis(axes: Axes, fits: PenalisedPath) -> tuple[Floats, Bools]:
    """Models grow from left to right, with their sizes on top. Returns log λ, and where λ > 0."""
    shown = fits.lambdas > 0
    if not shown.any():
        raise InputError("A path is drawn against log lambda, so it needs a lambda above zero.")
    x = np.log10(fits.lambdas[shown])
    axes.set_xlabel("log₁₀ λ")
    axes.invert_xaxis()
    axes.locator_params("x", nbins=5)
    axes.yaxis.set_major_formatter("{x:.6g}")  # a common factor would stand among the sizes
    marked = np.unique(np.linspace(0, len(x) - 1, 7).round().astype(int))
    top = axes.secondary_xaxis("top")
    top.set_xticks(x[marked], [str(count) for count in fits.num_nonzero[shown][marked]])
    top.set_xlabel("Columns used")
    return x, shown
