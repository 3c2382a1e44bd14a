"""The scree plots behind `--expression-pcs auto`."""

import numpy as np

from locusfit.errors import counted
from locusfit.io.output.result import Record
from locusfit.qtl.results.summary import factor_choices
from locusfit.report.charts import Axis, Chart, Layer


def factor_charts(run: Record) -> list[Chart]:
    return [_scree(name, choice) for name, choice in factor_choices(run)]


def _scree(name: str, choice: Record) -> Chart:
    """On a log scale, or the first components would flatten the place of the cut."""
    percent, kept = 100 * np.array(choice["shares"]), choice["count"]
    y, noise = np.log10(percent[percent > 0]), np.log10(100 * choice["noise"])
    x = np.arange(1, len(y) + 1)
    layers = [
        Layer("level", (), [noise], "black", "Limit of noise", size=1, dashed=True),
        Layer("line", x, y, "grey", size=1),
        Layer("points", x[:kept], y[:kept], label="Kept"),
        Layer("points", x[kept:], y[kept:], "grey", "Left out"),
    ]
    marks = np.outer(10.0 ** np.arange(-8, 3), [1, 2, 5]).ravel()
    places = np.log10(marks)
    shown = (places > y.min(initial=noise) - 0.4) & (places < y.max(initial=noise) + 0.4)
    ticks = [(float(np.log10(mark)), f"{mark:g}") for mark in marks[shown]]
    caption = f"--expression-pcs auto kept {counted(kept, 'component')}"
    if choice["above_noise"] > kept:
        caption += f", a quarter of the samples, of the {choice['above_noise']:,}"
    return Chart(
        "Latent factors" + f" in {name}" * bool(name),
        Axis("Principal component of expression", whole=True),
        Axis("Share of the variance (%)", [place for place, _ in ticks], ticks),
        [layer for layer in layers if len(layer.values("y"))] if len(y) else [],
        f"{caption} above the most that noise would explain (the Marchenko-Pastur edge).",
        empty="No phenotype varies.",
    )
