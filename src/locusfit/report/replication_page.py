"""The charts and the page of `replicate`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from locusfit.parameters import FilePath
from locusfit.qtl.gwas.results import ReplicationResult
from locusfit.report.charts import Axis, Chart, Colour, Layer, histogram, scatter
from locusfit.report.command import typed_command
from locusfit.report.page import Block, Browser, Column, Text, status_or, write_page

_MOST_ROWS, _BINS = 80_000, 20
_COLUMNS = (
    Column("phenotype_id", "Gene"),
    Column("gene_name", "Name"),
    Column("population", "Population"),
    Column("context", "Context"),
    Column("variant_id", "Variant"),
    Column("result", "Result"),
    Column("slope", "Slope", "number"),
    Column("replication_slope", "Slope there", "number"),
    Column("replication_mlog10p", "p there", "pvalue", limits=(0.05,)),
)


def write_replication_page(result: ReplicationResult, path: FilePath) -> None:
    signs = {True: "same sign", False: "opposite sign"}
    outcome = pl.col("same_sign").replace_strict(signs, default="sign unknown")
    table = result.table.sort("replication_pval", nulls_last=True, maintain_order=True)
    table = table.head(_MOST_ROWS).with_columns(status_or(outcome))
    summary, run = result.summary(), result.run
    sections: dict[str, Sequence[Block]] = {
        "Replication": [*summary.tables, *replication_charts(result), *typed_command(run)],
        "Pairs": [Browser("pair", table, _COLUMNS, filters=("result",))],
    }
    counts = {
        "with p < 0.05 there": run["num_nominal"],
        "pairs compared": run["num_pairs"],
        "lead pairs": run["num_leads"],
    }
    write_page(path, "replicate", summary.title, counts, sections, [*map(Text, summary.notes)])


def replication_charts(result: ReplicationResult) -> list[Chart]:
    pairs = result.main.filter(status="ok")
    counts = [histogram(pairs["replication_pval"], np.linspace(0, 1, _BINS + 1))]
    if result.pi1 is not None:
        level = [(1 - result.pi1) * len(pairs) / _BINS]
        counts.append(Layer("level", (), level, "black", "Without an effect", size=1, dashed=True))
    measure = "slope" if pairs["replication_slope"].count() else "z"
    groups: tuple[tuple[bool, Colour, str], ...] = (
        (True, "blue", "Same sign"),
        (False, "vermilion", "Opposite sign"),
    )
    points = [
        scatter(
            own["slope"],
            own[f"replication_{measure}"],
            own["phenotype_id"].to_list(),
            colour=colour,
            label=label,
        )
        for same, colour, label in groups
        if len(own := pairs.filter(same_sign=same))
    ]
    zeros = [Layer("level", y=[0], colour="grey", size=1), Layer("rule", [0], (), "grey", size=1)]
    agreement = result.sign_agreement
    return [
        Chart(
            "The leads' p-values in the other study",
            Axis("p", [0, 1]),
            Axis("Pairs", [0], whole=True),
            counts,
            subtitle="" if result.pi1 is None else f"π₁ = {result.pi1:.2f}",
        ),
        Chart(
            "Effects of the same allele",
            Axis("Slope here"),
            Axis(f"{measure.replace('slope', 'Slope')} there"),
            [*zeros, *points] if points else [],
            subtitle="" if agreement is None else f"{agreement:.1%} have the same sign",
            empty="The other study's signs are not known.",
        ),
    ]
