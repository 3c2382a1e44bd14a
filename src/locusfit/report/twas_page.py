"""The charts and the page of `twas`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from locusfit.io.chromosomes import chromosome_order
from locusfit.parameters import FilePath
from locusfit.qtl.gwas.results import TWAS_FDR, TwasResult
from locusfit.report.charts import MLOG10P, Axis, Chart, Colour, Layer, histogram, scatter
from locusfit.report.command import typed_command
from locusfit.report.page import Block, Browser, Column, Text, status_or, write_page

_MOST_ROWS, _MOST_LABELS = 80_000, 10
_LABEL_WIDTH, _LABEL_HEIGHT = 0.011, 0.07  # of a letter and a line, as shares of the axes
_COLUMNS = (
    Column("phenotype_id", "Gene"),
    Column("gene_name", "Name"),
    Column("result", "Result"),
    Column("zscore", "z", "number"),
    Column("mlog10p", "p", "pvalue"),
    Column("coverage", "Coverage", "number"),
    Column("num_used", "Variants used", "whole"),
    Column("num_weights", "In the model", "whole"),
    Column("cv_r2", "Model r²", "number"),
)


def write_twas_page(result: TwasResult, path: FilePath) -> None:
    called = pl.col("qval") <= TWAS_FDR
    outcome = pl.when(called).then(pl.lit("associated")).otherwise(pl.lit("not associated"))
    table = result.table.sort("mlog10p", descending=True, nulls_last=True, maintain_order=True)
    table = table.head(_MOST_ROWS).with_columns(status_or(outcome))
    summary = result.summary()
    sections: dict[str, Sequence[Block]] = {
        "Associations": [manhattan_chart(result)],
        "Genes": [Browser("gene", table, _COLUMNS, filters=("result",))],
        "The run": [
            _coverage_chart(result),
            *(each for each in summary.tables if not each.header),
            *typed_command(result.run),
        ],
    }
    counts = {
        "associated genes": len(result.significant),
        "genes tested": result.table["zscore"].count(),
        "models": len(result.table),
    }
    write_page(path, "twas", summary.title, counts, sections, [*map(Text, summary.notes)])


def manhattan_chart(result: TwasResult) -> Chart:
    name = pl.coalesce("^gene_name$", "phenotype_id").alias("name")
    table, axis = _along_genome(result.table.with_columns(name))
    table = table.drop_nulls("zscore")
    called, z = pl.col("qval") <= TWAS_FDR, pl.col("zscore")
    groups: list[tuple[pl.Expr, Colour, str | None]] = [
        (~called & ~pl.col("odd"), "grey", None),
        (~called & pl.col("odd"), "black", None),
        (called & (z > 0), "vermilion", "More expression, more trait"),
        (called & (z < 0), "blue", "More expression, less trait"),
    ]
    layers = [
        scatter(
            own["x"],
            own["mlog10p"],
            own["name"].to_list(),
            300,
            colour=colour,
            label=label,
            size=3.4 if label else 2.6,
        )
        for chosen, colour, label in groups
        if len(own := table.filter(chosen))
    ]
    if len(strong := table.filter(called)):
        level = [-np.log10(TWAS_FDR * len(strong) / len(table))]
        layers.append(
            Layer("level", (), level, "black", f"{TWAS_FDR:.0%} FDR", size=1, dashed=True)
        )
        layers.append(_labels(strong, float(np.ptp(axis.include)) or 1))
    top = table["mlog10p"].to_numpy().max(initial=0)
    return Chart(
        "Predicted expression against the trait",
        axis,
        Axis(MLOG10P, [0, top * 1.05]),
        layers,
        subtitle=result.run["gwas"]["name"],
        empty="No gene has a z.",
        wide=True,
        height=320,
    )


def _along_genome(table: pl.DataFrame) -> tuple[pl.DataFrame, Axis]:
    """With each gene's `x`, and whether its chromosome is an `odd` one along the axis."""
    names = sorted(table["chrom"].drop_nulls().unique(), key=chromosome_order)
    if not names:
        axis = Axis("Genes, whose positions the models do not give", [0, len(table)], ticks=[])
        return table.with_columns(x=pl.int_range(pl.len()), odd=False), axis
    ends = [table.filter(chrom=name)["pos"].to_numpy().max() / 1e6 for name in names]
    starts = np.cumsum([0, *ends[:-1]]) + 0.004 * sum(ends) * np.arange(len(names))
    chrom = pl.col("chrom")
    table = table.with_columns(
        x=pl.col("pos") / 1e6 + chrom.replace_strict(names, starts.tolist()),
        odd=chrom.is_in(names[1::2]),
    )
    span = [table["x"].to_numpy().min(), table["x"].to_numpy().max()]
    if len(names) == 1:
        return table, Axis(f"Position on chromosome {names[0]} (Mb)", span)
    ticks: list[tuple[float, str]] = []
    for name, middle in (
        table.group_by("chrom").agg((pl.min("x") + pl.max("x")) / 2).sort("x").rows()
    ):
        if not ticks or middle - ticks[-1][0] > 0.025 * (span[1] - span[0]):
            ticks.append((middle, name))
    return table, Axis("Chromosome", span, ticks, grid=False)


def _labels(strong: pl.DataFrame, width: float) -> Layer:
    """The strongest genes' names, where they do not overlap."""
    ranked = strong.sort("mlog10p", descending=True).select("x", "mlog10p", "name").rows()
    shown: list[tuple[float, float, str]] = []
    for x, y, name in ranked[: 20 * _MOST_LABELS]:
        crowded = any(
            abs(y - height) < _LABEL_HEIGHT * ranked[0][1]
            and abs(x - at) < _LABEL_WIDTH * width * (2 + len(name if x < at else other))
            for at, height, other in shown
        )
        if not crowded and len(shown) < _MOST_LABELS:
            shown.append((x, y, name))
    across, up, names = zip(*shown, strict=True)
    return Layer("text", across, up, "black", names=names)


def _coverage_chart(result: TwasResult) -> Chart:
    least = result.run["options"]["min_coverage"]
    return Chart(
        "How much of each model the GWAS covers",
        Axis("Share of the predicted variance", [0, 1]),
        Axis("Genes", [0], whole=True),
        [
            histogram(result.table["coverage"], np.linspace(0, 1, 21)),
            Layer("rule", [least], (), "black", "Least for a z", size=1, dashed=True),
        ],
        "A z is about the root of this share times what the whole model would give.",
    )
