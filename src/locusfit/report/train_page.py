"""The page of `train`."""

import polars as pl

from locusfit.parameters import FilePath
from locusfit.qtl.models.result import USEFUL, ExpressionModels
from locusfit.report.command import typed_command
from locusfit.report.page import Browser, Column, Detail, Page, Section, Text
from locusfit.report.train_charts import accuracy_charts, weight_chart

_DETAILED_GENES = 100
_MOST_ROWS = 80_000
_COLUMNS = (
    Column("phenotype_id", "Gene"),
    Column("result", "Result"),
    Column("num_weights", "Weights", "whole"),
    Column("cv_r2", "Cross-validated r²", "number"),
    Column("mlog10p", "p", "pvalue"),
)


def write_train_page(result: ExpressionModels, path: FilePath) -> None:
    outcome = (
        pl.when(pl.col("status") != "ok")
        .then(pl.col("status").str.replace_all("_", " "))
        .otherwise(pl.when(USEFUL).then(pl.lit("predictable")).otherwise(pl.lit("not predictable")))
    )
    table = result.genes.with_columns(result=outcome, mlog10p=-pl.col("cv_pval").log10())
    table = table.sort("cv_r2", descending=True, nulls_last=True, maintain_order=True).head(
        _MOST_ROWS
    )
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
    Page(
        "train",
        summary.title,
        counts,
        [Text(note) for note in summary.notes],
        [
            Section("The run", [*summary.tables, *typed_command(result.run)]),
            Section("Genes", [Browser("gene", table, _COLUMNS, details, ("result",), elsewhere)]),
            Section("Accuracy", accuracy_charts(result.genes)),
        ],
    ).write(path)
