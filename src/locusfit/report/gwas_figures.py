"""The figures of `coloc`, `twas` and `replicate`, for publication."""

from dataclasses import replace

import polars as pl
from matplotlib.figure import Figure

from locusfit.errors import InputError
from locusfit.parameters import FilePath
from locusfit.qtl.gwas.results import ColocResult, ReplicationResult, TwasResult, gene_label
from locusfit.qtl.results.names import rows_of_gene
from locusfit.report import style
from locusfit.report.chart_figures import draw_chart, plot_charts
from locusfit.report.coloc_page import coloc_charts, variants_of
from locusfit.report.replication_page import replication_charts
from locusfit.report.twas_page import manhattan_chart


def plot_coloc(
    result: ColocResult, gene: str | None, path: FilePath | None, **labels: str | None
) -> Figure:
    rows = result.best if gene is None else rows_of_gene(result.best, gene)
    if rows.is_empty():
        raise InputError("No gene was tried, so there is nothing to draw.")
    for name, value in labels.items():
        if value is not None:
            if name not in rows or value not in rows[name]:
                raise InputError(f"The result has no {name} {value!r}.")
            rows = rows.filter(pl.col(name) == value)
    row = rows.row(0, named=True)
    if row["pp_h4"] is None:
        raise InputError(f"{gene_label(row)} has no result to draw: {row['status']}.")
    if (variants := variants_of(result, row)).is_empty():
        raise InputError(
            f"The result keeps the variants of the genes with the highest H4, and not those of "
            f"{gene_label(row)}. Run coloc with --genes {row['phenotype_id']}."
        )
    trait, own, against, prior = coloc_charts(result, row, variants)
    with style.new_figure(12, 6.8) as figure:
        axes = figure.subplots(2, 2, width_ratios=[2, 1])
        draw_chart(axes[0, 0], replace(trait, x=replace(trait.x, label="")))
        draw_chart(axes[1, 0], own, legend=False)
        draw_chart(axes[0, 1], against, legend=False)
        draw_chart(axes[1, 1], prior)
    return style.save_figure(figure, path)


def plot_twas(result: TwasResult, path: FilePath | None) -> Figure:
    return plot_charts([manhattan_chart(result)], path)


def plot_replication(result: ReplicationResult, path: FilePath | None) -> Figure:
    return plot_charts(replication_charts(result), path)
