"""Charts of motif regression: overfitting as motifs are added, and the leading effects."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from locusfit import report
from locusfit.errors import InputError
from locusfit.parameters import FilePath
from locusfit.regulation.motifs.result import MotifResult
from locusfit.report.charts import Axis, Chart, Layer, signed_bars

Fit = Mapping[str, Any]  # a row of fit.tsv
_MOST_CONDITIONS = 20


def overfitting_chart(result: MotifResult, fit: Fit) -> Chart:
    steps = result.path.filter(condition=fit["condition"])
    sizes, size, r2, se = steps["num_motifs"], fit["num_motifs"], fit["cv_r2"], fit["cv_r2_se"]
    held_out, floor = steps["held_out_r2"], min(-0.5, r2 - 0.1)
    layers = [
        Layer("level", (), [0], "grey", size=0.7),
        Layer("line", sizes, steps["train_r2"], "blue", "Training", size=2),
        Layer("line", sizes, held_out.clip(floor), "vermilion", "Held out", size=2),
        Layer("line", [size, size], [r2 - se, r2 + se], "black", size=2),
        Layer("points", [size], [r2], "black", "Chosen model ± SE", size=3),
    ]
    note = f"Values below {floor:.2g} are drawn there." if (held_out < floor).any() else ""
    caption = (
        "The variance explained as motifs are added. Trust the held-out line, which is for genes "
        "that the model never saw: where it stops rising, further motifs only fit noise."
    )
    return Chart(
        "Overfitting", Axis("Motifs in the model", whole=True), Axis("r²"), layers, caption, note
    )


def effects_chart(result: MotifResult, fit: Fit) -> Chart:
    effects = result.groups(fit["condition"])["names", "standardised"].rows()
    bars = signed_bars("The first motifs to enter", "SDs of expression per SD of sites", effects)
    caption = (
        "The motifs that best explain this condition, from the top. Genes with more sites are "
        "higher if the bar points right, and lower if it points left. A/B bind the same sites."
    )
    return replace(bars, y=replace(bars.y, label="In order of entry"), caption=caption)


def plot_conditions(
    result: MotifResult,
    chart_of: Callable[[MotifResult, Fit], Chart],
    path: FilePath | None,
    condition: str | None,
) -> "report.Figure":
    """The chart of one condition, or of each of the best explained."""
    fits = result.fit.filter(status="ok")
    if condition is not None and (fits := fits.filter(condition=condition)).is_empty():
        raise InputError(f"The result has no fit for a condition named {condition!r}.")
    shown = fits.filter(pl.col("cv_r2").rank("ordinal", descending=True) <= _MOST_CONDITIONS)
    charts = []
    for fit in shown.to_dicts():
        chart, title = chart_of(result, fit), textwrap.fill(fit["condition"], 28)
        x = replace(chart.x, label="")
        # A grid has no room to repeat the caption, but keeps a note about its own chart.
        score = f"cv r² {fit['cv_r2']:.3f}"
        charts.append(replace(chart, title=title, x=x, subtitle=score, caption=chart.subtitle))
    best = f" (the best {len(shown)} of {len(fits)} conditions)" * (len(shown) < len(fits))
    return report.plot_charts(charts, path, chart.x.label + best)
