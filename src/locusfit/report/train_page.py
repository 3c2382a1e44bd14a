"""The page and the figures of `train`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from locusfit import report
from locusfit.parameters import FilePath
from locusfit.qtl.models.result import USEFUL, ExpressionModels
from locusfit.qtl.results.names import rows_of_gene
from locusfit.report.charts import COLOURS, Axis, Chart, Layer, histogram, scatter
from locusfit.report.command import typed_command
from locusfit.report.factor_charts import factor_charts
from locusfit.report.page import Block, Browser, Column, Detail, Text, status_or, write_page

_DETAILED_GENES = 100
_MOST_ROWS = 80_000
_COLUMNS = (
    Column("phenotype_id", "Gene"),
    Column("gene_name", "Name"),
    Column("result", "Result"),
    Column("num_weights", "Weights", "whole"),
    Column("cv_r2", "Cross-validated r²", "number", limits=(0.01,)),
    Column("mlog10p", "p", "pvalue", limits=(0.05,)),
)


def write_train_page(result: ExpressionModels, path: FilePath) -> None:
    outcome = pl.when(USEFUL).then(pl.lit("predictable")).otherwise(pl.lit("not predictable"))
    table = result.genes.with_columns(status_or(outcome), mlog10p=-pl.col("cv_pval").log10())
    table = table.sort("cv_r2", descending=True, nulls_last=True, maintain_order=True)
    table = table.head(_MOST_ROWS)
    details = {
        row: Detail(gene, [weight_chart(result, gene)])
        for row, gene in enumerate(table.filter(status="ok")["phenotype_id"].head(_DETAILED_GENES))
    }
    elsewhere = "This page holds the best models, which are in blue. weights.tsv has them all."
    summary = result.summary()
    counts = {
        "predictable genes": len(result.genes.filter(USEFUL)),
        "genes trained": len(result.genes.filter(status="ok")),
        "samples": len(result.run["samples"]["used"]),
    }
    sections: dict[str, Sequence[Block]] = {
        "The run": [*summary.tables, *typed_command(result.run)],
        "Genes": [Browser("gene", table, _COLUMNS, details, ("result",), elsewhere)],
        "Accuracy": accuracy_charts(result.genes),
        "Checks": factor_charts(result.run),
    }
    write_page(path, "train", summary.title, counts, sections, [*map(Text, summary.notes)])


def plot_models(
    result: ExpressionModels, gene: str | None, path: FilePath | None
) -> "report.Figure":
    if gene is None:
        return report.plot_charts(accuracy_charts(result.genes), path)
    best = rows_of_gene(result.genes, gene).sort("cv_r2", descending=True, nulls_last=True)
    return report.plot_charts([weight_chart(result, best["phenotype_id"][0])], path)


def accuracy_charts(genes: pl.DataFrame) -> list[Chart]:
    fitted = genes.filter(status="ok")
    r2, label = fitted["cv_r2"].to_numpy(), "Cross-validated r²"
    edges = np.linspace(0, max(r2.max(), 0.1), 31)
    return [
        Chart(
            "How well genes are predicted",
            Axis(label),
            Axis("Genes", [0]),
            [histogram(r2, edges)],
            "Each person is predicted by a model that was tuned and fitted without them.",
        ),
        Chart(
            "Size of the models",
            Axis("Variants with a weight", [0], whole=True),
            Axis(label, [0]),
            [scatter(fitted["num_weights"], r2, fitted["phenotype_id"].to_list())],
            "Variants in strong LD share an effect, so a model has more weights than causes.",
        ),
    ]


def weight_chart(result: ExpressionModels, gene: str) -> Chart:
    weights = result.weights.filter(phenotype_id=gene)
    labelled = "population" in weights.columns
    parts = weights.partition_by("population") if labelled else [weights]
    layers = [
        Layer(
            "points",
            part["pos"] / 1e6,
            part["weight"],
            COLOURS[k % len(COLOURS)],
            part["population"][0] if labelled else None,
            names=part["variant_id"].to_list(),
            size=3.4,
            opacity=0.8,
        )
        for k, part in enumerate(parts)
        if len(part)
    ]
    where = f" on {weights['chrom'][0]}" if layers else ""
    return Chart(
        f"Weights of {gene}",
        Axis(f"Position{where} (Mb)"),
        Axis("Weight per effect allele", [0]),
        [Layer("level", y=[0], colour="grey", size=1), *layers] if layers else [],
        empty="No variant has a weight.",
        wide=True,
    )
