"""One gene's locus and its expression by genotype, as a figure for publication."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from matplotlib.figure import Figure

from locusfit.errors import InputError, listing
from locusfit.parallel import Workers
from locusfit.parameters import FilePath
from locusfit.qtl.inspect.effects import effect_views
from locusfit.qtl.inspect.leads import Lead, Leads
from locusfit.qtl.inspect.loci import locus_views, stored_locus
from locusfit.qtl.inspect.moved import moved_study
from locusfit.qtl.results.names import rows_of_gene
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.report import style
from locusfit.report.chart_figures import draw_chart
from locusfit.report.charts import Chart
from locusfit.report.context_charts import across_contexts
from locusfit.report.gene_charts import effect_charts, gene_title, locus_chart

_PANELS_PER_ROW = 4


def plot_gene(
    result: ScanResult,
    gene: str,
    path: FilePath | None,
    population: str | None,
    variant_type: str | None,
    inputs: Sequence[FilePath] | FilePath,
    context: str | None = None,
) -> Figure:
    if path is not None:
        style.figure_format(path)
    lead = _find(
        result.genes, gene, context=context, population=population, variant_type=variant_type
    )
    if inputs:
        folders = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        result = replace(result, _study=moved_study(result, folders))
    locus, *panels = *_charts(result, lead), *across_contexts(result, lead["phenotype_id"])
    locus = replace(locus, title=gene_title(lead))
    across = min(len(panels), _PANELS_PER_ROW) or 1
    rows = 1 - (-len(panels) // across)
    size = (11, 4.2) if len(panels) == 1 else (max(8, 3.1 * across), 3.7 * rows)
    with style.new_figure(*size) as figure:
        if len(panels) == 1:
            left, right = figure.subplots(1, 2, width_ratios=[2, 1])
            draw_chart(left, locus)
            draw_chart(right, panels[0])
        else:
            grid = figure.add_gridspec(rows, across)
            draw_chart(figure.add_subplot(grid[0, :]), locus)
            for k, chart in enumerate(panels):
                axes = figure.add_subplot(grid[1 + k // across, k % across])
                # A wide chart has its legend at the right.
                draw_chart(
                    axes, replace(chart, wide=True), legend=k == across - 1 or not chart.y.label
                )
                if k % across and chart.y.label:
                    axes.set_ylabel("")
    return style.save_figure(figure, path)


def _find(genes: pl.DataFrame, gene: str, **labels: str | None) -> Lead:
    rows = rows_of_gene(genes, str(gene))
    if gene not in rows["phenotype_id"] and "group_id" in rows and gene in rows["group_id"]:
        keys = [name for name in ("group_id", *labels) if name in genes.columns]
        rows = rows.sort(pl.col("status") != "ok").unique(keys, keep="first")
    for name, value in labels.items():
        if value is None or (name not in rows.columns and (name, value) == ("variant_type", "snp")):
            continue
        known = rows[name].unique(maintain_order=True).to_list() if name in rows.columns else []
        if value not in known:
            choices = f" It has {listing(known, 30)}." if known else ""
            raise InputError(f"The result has no {name.replace('_', ' ')} {value!r}.{choices}")
        rows = rows.filter(pl.col(name) == value)
    tested = rows.drop_nulls("variant_id")
    if tested.is_empty():
        reasons = listing(status.replace("_", " ") for status in rows["status"].unique().sort())
        raise InputError(f"{gene} was not tested ({reasons}), so there is nothing to draw.")
    order = ["mlog10p_beta", "mlog10p"]
    return tested.sort(order, descending=True, nulls_last=True).row(0, named=True)


def _charts(result: ScanResult, lead: Lead) -> list[Chart]:
    try:
        result.study  # noqa: B018 (read now, to learn whether it can be)
    except InputError as problem:
        warnings.warn(
            f"{problem} Drawing only the pairs in the result, without LD or genotypes. If the "
            "files have moved, name their folder with --inputs.",
            stacklevel=4,
        )
        return [locus_chart(result.run, lead, stored_locus(result, lead))]
    with Workers(1) as workers:
        context = Leads(result, workers)
        view, panels = locus_views(context, [lead])[0], effect_views(context, [lead])[0]
    return [locus_chart(result.run, lead, view), *effect_charts(result.run, lead, panels)]
