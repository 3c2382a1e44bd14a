"""The charts and the page of `coloc`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from locusfit.errors import counted
from locusfit.io.output.result import Record
from locusfit.parameters import FilePath
from locusfit.qtl.gwas.posteriors import HYPOTHESES, under_other_priors
from locusfit.qtl.gwas.results import SHARED_H4, ColocResult, gene_label
from locusfit.report.charts import MLOG10P, Axis, Chart, Colour, Layer, scatter
from locusfit.report.command import typed_command
from locusfit.report.gene_charts import LD_COLOURS, LD_LABELS
from locusfit.report.page import Block, Browser, Column, Detail, Text, status_or, write_page

_DETAILED_GENES, _MOST_ROWS = 40, 50_000
_PAGE_CELLS = 50
_HYPOTHESES: tuple[tuple[str, Colour], ...] = (
    ("H0: neither", "grey"),
    ("H1: trait only", "green"),
    ("H2: gene only", "purple"),
    ("H3: two variants", "blue"),
    ("H4: one shared", "vermilion"),
)
_KEYS = ("phenotype_id", "population", "context")
_COLUMNS = (
    Column("phenotype_id", "Gene"),
    Column("gene_name", "Name"),
    Column("population", "Population"),
    Column("context", "Context"),
    Column("result", "Result"),
    Column("method", "Method"),
    Column("variant_id", "Variant"),
    Column("num_var", "Variants", "whole"),
    Column("pp_h3", "H3", "number", limits=(SHARED_H4,)),
    Column("pp_h4", "H4", "number", limits=(SHARED_H4,)),
)
_RAISES = {
    1: "More expression goes with more of the trait.",
    -1: "More expression goes with less of the trait.",
}


def write_coloc_page(result: ColocResult, path: FilePath) -> None:
    h3, h4 = pl.col("pp_h3"), pl.col("pp_h4")
    outcome = (
        pl.when(h4 >= SHARED_H4)
        .then(pl.lit("shared"))
        .when(h3 >= SHARED_H4)
        .then(pl.lit("distinct"))
        .otherwise(pl.lit("undecided"))
    )
    table = result.best.head(_MOST_ROWS).with_columns(status_or(outcome))
    details = {}
    for place, row in enumerate(result.best.head(_DETAILED_GENES).to_dicts()):
        if len(variants := variants_of(result, row)):
            charts = coloc_charts(result, row, variants, _PAGE_CELLS)
            details[place] = Detail(gene_label(row), [*_described(result, row), *charts])
    elsewhere = "This page draws the genes with the highest H4. `locusfit plot` draws more."
    filters, keys = ("result", *_KEYS[1:]), _KEYS[1:]
    summary = result.summary()
    sections: dict[str, Sequence[Block]] = {
        "Genes": [Browser("gene", table, _COLUMNS, details, filters, elsewhere, keys)]
        if len(table)
        else [],
        "The run": [
            *(each for each in summary.tables if not each.header),
            *typed_command(result.run),
        ],
    }
    counts = {
        "genes with a shared signal": result.shared["phenotype_id"].n_unique(),
        "genes tried": result.run["genes"]["tried"],
        "variants matched": result.run["gwas"]["matched"],
    }
    write_page(path, "coloc", summary.title, counts, sections, [*map(Text, summary.notes)])


def variants_of(result: ColocResult, row: Record) -> pl.DataFrame:
    return pl.DataFrame() if result.variants is None else _own(result.variants, row)


def _own(table: pl.DataFrame, row: Record) -> pl.DataFrame:
    return table.filter(**{key: row[key] for key in _KEYS if key in row})


def _described(result: ColocResult, row: Record) -> list[Text]:
    whole, *pairs = _own(result.table, row).to_dicts()
    words = [f"Assuming one causal variant in each study, H4 is {whole['pp_h4']:.3f}."]
    if pairs:
        trait, gene = (max(pair[f"{side}_signal"] for pair in pairs) for side in ("gwas", "eqtl"))
        words.append(
            f"SuSiE finds {trait} GWAS and {gene} eQTL signals, and the best pair has "
            f"{max(pair['pp_h4'] for pair in pairs):.3f}."
        )
    if row["pp_h4"] >= 0.5 and row["direction"]:
        words.append(_RAISES[row["direction"]])
    warning = Text("Here the GWAS disagrees with the cohort's LD.", "warning")
    return [Text(" ".join(words)), *[warning] * bool(whole["ld_mismatch"])]


def coloc_charts(
    result: ColocResult, row: Record, variants: pl.DataFrame, cells: int = 400
) -> list[Chart]:
    """The GWAS, the eQTL, one against the other, and the hypotheses as the prior varies."""
    table = variants.with_columns(mb=pl.col("pos") / 1e6)
    position = Axis(f"Position on chromosome {table['chrom'][0].removeprefix('chr')} (Mb)")

    def chart(title: str, x: Axis, across: str, up: str, label: str, **more: str) -> Chart:
        layers = _by_linkage(table, across, up, row["variant_id"], cells)
        return Chart(title, x, Axis(label, [0]), layers, wide=across == "mb", **more)  # type: ignore[arg-type]

    return [
        chart("GWAS", position, "mb", "gwas_mlog10p", MLOG10P, subtitle=result.run["gwas"]["name"]),
        chart("eQTL", position, "mb", "mlog10p", MLOG10P, subtitle=gene_label(row)),
        chart(
            "One against the other",
            Axis(f"eQTL {MLOG10P}", [0]),
            "mlog10p",
            "gwas_mlog10p",
            f"GWAS {MLOG10P}",
            subtitle=f"{counted(len(table), 'variant')} in both",
        ),
        _prior_chart(row, result.run["options"]),
    ]


def _by_linkage(table: pl.DataFrame, x: str, y: str, lead: str, cells: int) -> list[Layer]:
    bins = (pl.col("ld_r2") * len(LD_COLOURS)).cast(pl.Int64).clip(0, len(LD_COLOURS) - 1)
    layers = []
    for k, (colour, label) in enumerate(zip(LD_COLOURS, LD_LABELS, strict=True)):
        own = table.filter(bins == k)
        names = own["variant_id"].to_list() if k > 1 else []
        style = {"colour": colour, "label": label, "opacity": 0.85 if k else 0.4}
        layers.append(scatter(own[x], own[y], names, cells, **style))
    top = table.filter(variant_id=lead)
    return [
        *layers,
        Layer("points", top[x], top[y], "black", lead, names=[lead], marker="diamond", size=5),
    ]


def _prior_chart(row: Record, options: Record) -> Chart:
    used = np.log10(options["p12"])
    low, high = min(-8, used), max(np.log10(min(options["p1"], options["p2"])), used)
    grid = np.linspace(low, high, 60)
    curves = under_other_priors(np.array([row[h] for h in HYPOTHESES]), options["p12"], 10**grid)
    layers = [
        Layer("line", grid, curve, colour, label, size=2.5 if label.startswith("H4") else 1.5)
        for curve, (label, colour) in zip(curves.T, _HYPOTHESES, strict=True)
        if curve.max() >= 0.01 or label.startswith("H4")
    ]
    layers.append(Layer("rule", [used], (), "black", "Prior used", size=1, dashed=True))
    ticks = [(k, f"1e−{-k}") for k in range(int(np.ceil(low)), int(np.floor(high + 1e-9)) + 1)]
    return Chart(
        "As the prior varies",
        Axis("Prior chance that a variant is shared (p12)", ticks=ticks),
        Axis("Posterior probability", [0, 1]),
        layers,
        subtitle=f"H4 = {row['pp_h4']:.3f} by {row['method']}",
    )
