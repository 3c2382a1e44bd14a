"""The table of genes on a scan's page, with what the page's script needs to open each."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from locusfit.qtl.inspect.effects import halves
from locusfit.qtl.inspect.genotype_groups import FEWEST_PEOPLE, population_names
from locusfit.qtl.inspect.leads import Leads
from locusfit.qtl.results.columns import FLANK
from locusfit.report.gene_charts import expression_label, fit_label, locus_label
from locusfit.report.gene_sketches import page_sketches, thinnest_bytes
from locusfit.report.gene_tables import EFFECT_TITLES, RELATED_BYTES, related_tables
from locusfit.report.hotspots import with_hotspots
from locusfit.report.page import Block, Browser, Column, Text, status_or

_TABLE_BYTES, _ALL_BYTES = 9_000_000, 22_500_000
_BYTES_PER_CELL = 6
_PLOTTED_WITHOUT_PERMUTATIONS = 100
_KEYS = ("context", "population", "variant_type")
_COLUMNS = (
    Column("phenotype_id", "Gene"),
    Column("gene_name", "Name"),
    Column("group_id", "Group"),
    Column("context", "Context"),
    Column("population", "Population"),
    Column("variant_type", "Type"),
    Column("mlog10p_beta", "Gene p", "pvalue"),
    Column("mlog10q", "q", "pvalue"),
    Column("result", "Result"),
    Column("heterogeneity", "Heterogeneity p", "pvalue", limits=(0.05, 0.01, 0.001, 0.00001)),
    Column("variant_id", "Lead variant"),
    Column("chrom", "Chr"),
    Column("pos", "Position", "whole"),
    Column("effect_allele", "Allele"),
    Column("af", "AF", "number"),
    Column("slope", "Slope", "number"),
    Column("log2_afc", "log₂ aFC", "number"),
    Column("h2", "h²", "number"),
    Column("peak", "Peak"),
    Column("r2", "r²", "number"),
    Column("mlog10p", "Lead p", "pvalue"),
    Column("hotspot", "Hotspot", hidden=True),
    Column("slope_se", "SE", "number", hidden=True),
    *(Column(name, "", hidden=True) for name in ("other_allele", "best_model", "phenotype_chrom")),
    *(Column(n, "", "whole", hidden=True) for n in ("phenotype_start", "phenotype_end", "num_var")),
)
_REASONS = {
    "no position": "the table of positions does not list it",
    "no variants in window": "no variant in its window passes the filters",
    "no variants outside cis": "no variant outside its cis window passes the filters",
    "constant": "it has the same value in every sample",
    "too few samples": "too few samples have a value to fit the covariates and a variant",
    "explained by covariates": "the covariates fit it exactly",
    "not estimable": "the covariates fit every variant in its window, or the interaction "
    "variable is constant in its samples",
    "population too small": "this population has too few samples to fit the covariates",
    "not in context": "this context's file does not have it",
    "too few counts": "too few samples have a read of it for the count model",
    "not group lead": "another phenotype carries its group's test",
}
_ABOUT_BOXES = (
    "Boxes span the quartiles, and whiskers the 10th to 90th percentiles. Each is a rounded mean "
    "of several people, and small groups show less, so the page holds no one's own values."
)
_ABOUT_WITHHELD = (
    " Some group sizes and allele frequencies are left out: their sets of people differ by so few "
    "that subtracting them would give away genotypes."
)


@dataclass(frozen=True)
class GeneBrowser(Browser):
    """A `Browser` whose details gene.js draws, from `genes`."""

    genes: Mapping[str, Any] = field(default_factory=dict)

    def data(self) -> dict[str, Any]:
        return super().data() | {"genes": self.genes}


def gene_blocks(context: Leads, genes: pl.DataFrame, with_sharing: bool = True) -> list[Block]:
    """`genes` are the result's `shareable_genes`."""
    result, options = context.result, context.result.run["options"]
    ranked = _ranked(with_hotspots(result, genes), options)
    columns = _columns(ranked, options)
    egenes = ranked.filter("significant")["phenotype_id"].n_unique()
    plots = egenes * thinnest_bytes(len(population_names(context.study)) or 1)
    table, size = _within_budget(ranked, columns, _ALL_BYTES - plots - RELATED_BYTES)
    keys = [name for name in _KEYS if name in table]
    wanted = table.filter("significant")
    if not options["permutations"]:
        wanted = table.filter(status="ok").head(_PLOTTED_WITHOUT_PERMUTATIONS)
    wanted = wanted.sort(~pl.col("phenotype_id").is_first_distinct(), maintain_order=True)
    related = related_tables(result, wanted, ["phenotype_id", *keys])
    if not with_sharing:
        related.pop("contexts", None)
    room = _ALL_BYTES - size - len(json.dumps(related, separators=(",", ":")))
    sketches = page_sketches(context, wanted, ["phenotype_id", *keys], room)

    note = "Choose a gene to see its numbers."
    note += " Those in blue have plots here." * bool(sketches)
    if len(table) < len(ranked):
        note += f" To stay small, this page has {len(table):,} of {len(ranked):,} rows."
    if table["withheld"].any():
        note += _ABOUT_WITHHELD
    without = "This page has plots for the eGenes."
    if not options["permutations"]:
        without = f"This page has plots for the {len(sketches):,} strongest genes."
    elif len(sketches) < len(wanted):
        without = f"There is room to plot {len(sketches):,} of {len(wanted):,} significant rows."
    settings = _settings(context) | {
        "withoutPlots": without,
        "effectTables": {name: title for name, title in EFFECT_TITLES.items() if name in related},
    }
    browser = GeneBrowser(
        "gene",
        table,
        columns,
        filters=(*keys, "result", "heterogeneity", "hotspot"),
        keys=keys,
        hint="Gene, variant, chr1:100-200, or a list",
        genes={"sketches": sketches, "related": related, "settings": settings},
    )
    return [Text(f"{note} genes.tsv has every row and column in full.", "note"), browser]


def _ranked(genes: pl.DataFrame, options: Mapping[str, Any]) -> pl.DataFrame:
    outcome = (
        pl.when(pl.col("peak") == FLANK if "peak" in genes else False)
        .then(pl.lit(FLANK))
        .when(pl.col("significant"))
        .then(pl.lit("eGene"))
        .when(pl.col("significant").is_null())
        .then(pl.lit("tested"))
        .otherwise(pl.lit("not significant"))
    )
    # A logarithm would lose the last bit, by which a q-value can miss the limit.
    mlog10q = -pl.col("qval").log10() - 1e-13 * (pl.col("qval") > options["fdr"])
    if "heterogeneity_pval" in genes:
        genes = genes.with_columns(heterogeneity=-pl.col("heterogeneity_pval").log10())
    return genes.with_columns(status_or(outcome), mlog10q=mlog10q).sort(
        "mlog10p_beta", "mlog10p", descending=True, nulls_last=True, maintain_order=True
    )


def _columns(table: pl.DataFrame, options: Mapping[str, Any]) -> list[Column]:
    """The column that decides significance is never rounded across its limit. Under
    `--gene-alpha` that is the p-value, and the q-value would only seem to contradict it."""
    alpha = options["gene_alpha"]
    deciding, limit = ("mlog10p_beta", alpha) if alpha else ("mlog10q", options["fdr"])
    return [
        replace(column, limits=(limit,)) if column.name == deciding else column
        for column in _COLUMNS
        if column.name in table
        and table[column.name].null_count() < len(table)
        and not (alpha and column.name == "mlog10q")
    ]


def _within_budget(
    table: pl.DataFrame, columns: list[Column], spare: float
) -> tuple[pl.DataFrame, int]:
    """The rows that fit, numbered by `row`, and about how many bytes they take.

    Every gene keeps its strongest row, and hotspots their genes, before any gene gets a second.
    Those further rows must also fit in what the plots can `spare`.
    """
    cost = _BYTES_PER_CELL * len(columns) + pl.sum_horizontal(
        (pl.col(c.name).str.len_bytes().fill_null(0) + 3) * pl.col(c.name).is_first_distinct()
        for c in columns
        if c.kind == "text"
    )
    first = pl.col("phenotype_id").is_first_distinct() | pl.col("hotspot").is_not_null()
    kept = (
        table.with_row_index("row")
        .with_columns(further=~first)
        .sort("further", maintain_order=True)
        .with_columns(size=cost.cum_sum())
        .filter(pl.col("size") <= _TABLE_BYTES, ~pl.col("further") | (pl.col("size") <= spare))
    )
    size = kept["size"].to_numpy().max(initial=0)
    return kept.sort("row").drop("row", "size", "further").with_row_index("row"), int(size)


def _settings(context: Leads) -> dict[str, Any]:
    run, study = context.result.run, context.study
    sides = [] if study.variable is None else halves(study, np.arange(0))
    return {
        "cis": run["command"] == "cis",
        "reach": run["options"]["window"],
        "ploidy": run["variants"]["snp"]["ploidy"],
        "populations": population_names(study),
        "halves": [name for name, _ in sides],
        "fewest": FEWEST_PEOPLE,
        "slopeName": "interaction slope" if run["interaction"] else "slope",
        "locusLabel": locus_label(run),
        "expressionLabel": expression_label(run),
        "fitLabel": fit_label(run, "snp"),
        "copyNumberFitLabel": fit_label(run, "cnv"),
        "reasons": _REASONS,
        "aboutBoxes": _ABOUT_BOXES,
    }
