"""Figures of a penalised path and of its cross-validation."""

import os
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from locusfit.errors import InputError
from locusfit.regression.penalised.path import CrossValidation, Path
from locusfit.report.style import BLUE, GREY, PALETTE, VERMILION, new_figure, save_figure

MOST_PANELS = 6


def plot_path(fits: Path, path: str | os.PathLike[str] | None = None) -> Figure:
    """A line per column, and a panel per output. The first columns to enter are named."""
    coef = fits.coef if fits.coef.ndim == 3 else fits.coef[:, None]
    titles = [str(output) for output in fits.outputs or ()] if fits.coef.ndim == 3 else [""]
    label = "Coefficient per standard deviation"
    if len(titles) > MOST_PANELS:
        coef, titles, label = np.linalg.norm(coef, axis=1, keepdims=True), [""], f"{label} (length)"
    x, shown = _log_lambdas(fits)
    named, others = np.split(fits.entry_order, [len(PALETTE) - 1])
    with new_figure(3.2 + 3.6 * len(titles)) as figure:
        panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for k, (axes, title) in enumerate(zip(panels, titles, strict=True)):
            values = coef[shown, k] * fits.column_sds
            if len(others):
                axes.plot(x, values[:, others], color=GREY, linewidth=0.5, alpha=0.4)
            marker = "o" if len(x) == 1 else ""
            lines = [axes.plot(x, values[:, j], marker=marker)[0] for j in named]
            axes.set_title(title)
            _lambda_axis(axes, fits)
        panels[0].set_ylabel(label)
        names = [fits.names[j] if fits.names else f"column {j}" for j in named]
        figure.legend(lines, names, loc="outside right center", title="First to enter")
        figure.suptitle(fits.title(), fontsize=11)
    return save_figure(figure, path)


def plot_cross_validation(
    cv: CrossValidation, path: str | os.PathLike[str] | None = None
) -> Figure:
    """Held-out loss with one standard error either side, and the two choices of λ."""
    x, shown = _log_lambdas(cv.path)
    choices = (("minimum", cv.lambda_min, "-"), ("one standard error", cv.lambda_1se, "--"))
    with new_figure() as figure:
        axes = figure.subplots()
        style: dict[str, Any] = {"color": BLUE, "ecolor": GREY, "elinewidth": 0.6, "markersize": 3}
        axes.errorbar(x, cv.mean_loss[shown], cv.se_loss[shown], fmt="o", **style)
        for name, lam, dashes in choices:
            if lam > 0:
                label = f"{name}: λ = {lam:.3g}"
                axes.axvline(np.log10(lam), color=VERMILION, linestyle=dashes, label=label)
        axes.set_ylabel(f"Held-out {cv.measure}")
        axes.set_title(cv.path.title())
        _lambda_axis(axes, cv.path)
        figure.legend(loc="outside lower center", ncols=2)
    return save_figure(figure, path)


def _log_lambdas(fits: Path) -> tuple[Any, Any]:
    shown = fits.lambdas > 0
    if not shown.any():
        raise InputError("A path is drawn against log lambda, so it needs a lambda above zero.")
    return np.log10(fits.lambdas[shown]), shown


def _lambda_axis(axes: Any, fits: Path) -> None:
    """Models grow from left to right, with their sizes along the top."""
    x, shown = _log_lambdas(fits)
    axes.set_xlabel("log₁₀ λ")
    axes.invert_xaxis()
    marked = np.unique(np.linspace(0, len(x) - 1, 7).round().astype(int))
    top = axes.secondary_xaxis("top")
    top.set_xticks(x[marked], [str(count) for count in fits.num_nonzero[shown][marked]])
    top.set_xlabel("Columns used")
