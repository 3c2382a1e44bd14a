"""Figures of expression models."""

import os

from matplotlib.figure import Figure

from locusfit.errors import InputError, listing
from locusfit.qtl.models.result import ExpressionModels
from locusfit.report import style
from locusfit.report.chart_figures import draw_chart
from locusfit.report.train_charts import accuracy_charts, weight_chart


def plot_models(
    result: ExpressionModels, gene: str | None, path: str | os.PathLike[str] | None
) -> Figure:
    if gene is None:
        charts = accuracy_charts(result.genes)
    elif gene in result.genes["phenotype_id"]:
        charts = [weight_chart(gene, result.weights.filter(phenotype_id=gene))]
    else:
        raise InputError(
            f"The result has no gene {gene!r}. It has {listing(result.genes['phenotype_id'])}."
        )
    with style.new_figure(9, 4) as figure:
        for axes, chart in zip(
            figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True
        ):
            draw_chart(axes, chart)
    return style.save_figure(figure, path)
