"""Figures of motif regression: overfitting as motifs are added, and the leading effects."""

import math
import os
import textwrap
from collections.abc import Callable
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from locusfit.errors import InputError
from locusfit.regulation.motifs.result import MotifResult, shortened
from locusfit.report.style import BLACK, BLUE, GREY, VERMILION, new_figure, save_figure

Target = str | os.PathLike[str] | None
_MOST_PANELS = 20
_MOST_EFFECTS = 10


def plot_overfitting(
    result: MotifResult, path: Target = None, condition: str | None = None
) -> Figure:
    def draw(axes: Axes, fit: dict[str, Any]) -> None:
        steps = result.path.filter(pl.col("condition") == fit["condition"])
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.plot(steps["num_motifs"], steps["train_r2"], color=BLUE, label="Training")
        axes.plot(steps["num_motifs"], steps["held_out_r2"], color=VERMILION, label="Held out")
        chosen = fit["num_motifs"], fit["cv_r2"], fit["cv_r2_se"]
        axes.errorbar(*chosen, fmt="o", color=BLACK, markersize=4, label="Chosen model ± SE")
        axes.set_ylim(bottom=max(axes.get_ylim()[0], min(-0.5, fit["cv_r2"] - 0.1)))
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]

    return _panels(result, condition, draw, "Motifs in the model", "r²", path)


def plot_motif_effects(
    result: MotifResult, path: Target = None, condition: str | None = None
) -> Figure:
    def draw(axes: Axes, fit: dict[str, Any]) -> None:
        groups = result.groups(fit["condition"]).head(_MOST_EFFECTS)
        values = groups["standardised"].to_list()
        labels = [shortened(names) for names in groups["names"]]
        axes.barh(range(len(values)), values, color=[VERMILION if v > 0 else BLUE for v in values])
        axes.set_yticks(range(len(values)), labels, fontsize=8)
        axes.set_ylim(max(len(values), 1) - 0.4, -0.6)
        axes.axvline(0, color=GREY, linewidth=0.5)
        if not values:
            axes.text(0.5, 0.5, "No motif was selected", ha="center", transform=axes.transAxes)

    unit = "SDs of expression per SD of matches"
    return _panels(result, condition, draw, unit, "Motifs, in order of entry", path)


def _panels(
    result: MotifResult,
    condition: str | None,
    draw: Callable[[Axes, dict[str, Any]], None],
    xlabel: str,
    ylabel: str,
    path: Target,
) -> Figure:
    fits = result.fit.filter(pl.col("status") == "ok")
    if condition is not None:
        fits = fits.filter(pl.col("condition") == condition)
        if fits.is_empty():
            raise InputError(f"The result has no fit for a condition named {condition!r}.")
    shown = fits.filter(pl.col("cv_r2").rank("ordinal", descending=True) <= _MOST_PANELS)
    columns = min(len(shown), 4 if len(shown) > 4 else 2)
    rows = math.ceil(len(shown) / columns)
    with new_figure(3.2 * columns + 2.2, 2.5 * rows + 1.2) as figure:
        for place, fit in enumerate(shown.iter_rows(named=True), 1):
            axes = figure.add_subplot(rows, columns, place)
            draw(axes, fit)
            axes.set_title(textwrap.fill(f"{fit['condition']} (cv r² {fit['cv_r2']:.3f})", 40))
        handles, labels = axes.get_legend_handles_labels()
        if handles:
            figure.legend(handles, labels, loc="outside upper right", ncols=len(handles))
        best = f" (the best {len(shown)} of {len(fits)} conditions)" * (len(shown) < len(fits))
        figure.supxlabel(xlabel + best, fontsize=10)
        figure.supylabel(ylabel, fontsize=10)
    return save_figure(figure, path)
