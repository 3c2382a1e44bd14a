"""The sections that only some scans have: populations and CNVs."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import TypeVar

import numpy as np
import polars as pl

from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.study.study import POOLED
from locusfit.regression.display import Table, number
from locusfit.report.charts import Axis, Chart, Colour, diagonal, scatter
from locusfit.report.page import Block, Text

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

_MOST_COMPARISONS = 6
_MOST_ROWS = 10
_REPLICATION_P = 0.05


def populations(result: ScanResult) -> list[Block]:
    genes, effects = rows_of(result.genes, None), result.population_effects
    if "population" not in genes.columns:
        return []
    egenes = genes.filter("significant")
    if egenes.is_empty():
        return [Text("No population has an eGene, so there is nothing to compare.", "note")]
    blocks: list[Block] = [_sharing(egenes)]
    if effects is not None:
        keys = ["phenotype_id", "population"]
        effects = rows_of(effects, None).drop_nulls("slope_raw")
        effects = effects.join(egenes.select(keys), keys, maintain_order="left")
        blocks += [*_replication(effects), *islice(_effect_pairs(effects), _MOST_COMPARISONS)]
    return blocks


def rows_of(table: Frame, population: str | None = POOLED, kind: str | None = "snp") -> Frame:
    """The rows of one population and variant type, where the table has several. None takes all."""
    labels = {"population": population, "variant_type": kind}
    names = [name for name in table.collect_schema() if labels.get(name) is not None]
    return table.filter(True, **{name: labels[name] for name in names})


def _sharing(egenes: pl.DataFrame) -> Table:
    alone = pl.col("population").filter(pl.col("population") != POOLED).sort().str.join(" + ")
    patterns = (
        egenes.group_by("phenotype_id")
        .agg(alone)
        .group_by("population")
        .len()
        .sort("len", "population", descending=[True, False])
        .rows()
    )
    rows = [
        (names if " + " in names else f"{names or 'Pooled'} only", f"{n:,}")
        for names, n in patterns[:_MOST_ROWS]
    ]
    if rest := sum(n for _, n in patterns[_MOST_ROWS:]):
        rows.append(("Other combinations", f"{rest:,}"))
    return Table(("eGene in", "Genes"), rows, "Sharing of eGenes")


def _replication(effects: pl.DataFrame) -> Iterator[Table]:
    """Significance depends on power, so each lead is also looked up in the other populations."""
    home = pl.col("population") == pl.col("in_population")
    found = effects.filter(home).select("phenotype_id", "population", first="slope_raw")
    agrees = pl.col("slope_raw") * pl.col("first") > 0
    counts = (
        effects.filter(~home)
        .join(found, ["phenotype_id", "population"])
        .group_by("population", "in_population")
        .agg(
            pl.len(),
            same=agrees.mean(),
            again=(agrees & (pl.col("pval_raw") < _REPLICATION_P)).mean(),
        )
        .sort("len", "population", "in_population", descending=[True, False, False])
        .head(_MOST_ROWS)
    )
    if len(counts):
        rows = [(f"{a} → {b}", f"{n:,}", f"{s:.0%}", f"{r:.0%}") for a, b, n, s, r in counts.rows()]
        header = ("Found → tested", "Leads", "Same sign", f"and p\N{NBSP}<\N{NBSP}{_REPLICATION_P}")
        yield Table(header, rows, "Replication of leads")


def _effect_pairs(effects: pl.DataFrame) -> Iterator[Chart]:
    pooled = effects.filter(population=POOLED).select("phenotype_id", "in_population", "slope_raw")
    parts = pooled.partition_by("in_population", as_dict=True)
    for ((a,), first), ((b,), second) in combinations(sorted(parts.items()), 2):
        both = first.join(second, "phenotype_id", maintain_order="left")
        if len(both):
            x, y = both["slope_raw"].to_numpy(), both["slope_raw_right"].to_numpy()
            line = diagonal(min(x.min(), y.min(), 0), max(x.max(), y.max(), 0))
            yield Chart(
                f"Effects in {a} and {b}",
                Axis(f"Slope in {a}"),
                Axis(f"Slope in {b}"),
                [line, scatter(x, y, both["phenotype_id"].to_list(), size=3)],
                "The leads of the pooled eGenes, in the phenotypes' own units.",
            )


def snps_and_cnvs(result: ScanResult) -> list[Block]:
    if "variant_type" not in result.genes.columns:
        return []
    genes = rows_of(result.genes, kind=None)
    noun = "Groups" if "group_id" in genes.columns else "Genes"
    if noun == "Groups":  # one phenotype may lead its group's SNPs, and another its CNVs
        genes = genes.sort(pl.col("status") != OK, maintain_order=True).with_columns(
            phenotype_id=pl.coalesce("group " + pl.col("group_id"), "phenotype_id")
        )
    snp, cnv = (
        genes.filter(variant_type=kind)
        .unique("phenotype_id", keep="first", maintain_order=True)
        .select("phenotype_id", pl.col("r2").fill_null(0), pl.col("significant").fill_null(False))
        for kind in ("snp", "cnv")
    )
    both = snp.join(cnv, "phenotype_id", suffix="_cnv", maintain_order="left")
    kinds: list[tuple[str, bool, bool, Colour]] = [
        ("Neither", False, False, "grey"),
        ("SNP only", True, False, "blue"),
        ("CNV only", False, True, "vermilion"),
        ("Both", True, True, "black"),
    ]
    rows, layers = [], []
    for label, by_snp, by_cnv, colour in kinds:
        part = both.filter(significant=by_snp, significant_cnv=by_cnv)
        x, y = part["r2"].to_numpy(), part["r2_cnv"].to_numpy()
        medians = (
            f"{np.median(r2):.2f}" if found and len(part) else ""
            for r2, found in ((x, by_snp), (y, by_cnv))
        )
        rows.append((label, f"{len(part):,}", *medians))
        if len(part):
            layers.append(scatter(x, y, part["phenotype_id"].to_list(), colour=colour, label=label))
    header = ("Significant by", noun, "SNP r²", "CNV r²")
    return [
        Table(header, rows[::-1], f"{noun} by kind of effect, with the median r² of their leads"),
        Chart(
            "Variance explained",
            Axis("r² of the lead SNP", [0]),
            Axis("r² of the lead CNV", [0]),
            layers,
            "Each lead on its own, and 0 where none was tested. A SNP that tags a CNV explains the "
            "same variance, so snp_and_cnv.tsv fits the two together.",
        ),
        *_cnv_hits(result.snp_and_cnv),
    ]


def _cnv_hits(table: pl.DataFrame | None) -> Iterator[Table]:
    if table is None:
        return
    numbers = ("cnv_r2", "snp_r2", "joint_r2", "tag_r2")
    hits = (
        rows_of(table)
        .filter(pl.col("effect").is_in(["cnv", "both"]))
        .sort("cnv_r2", descending=True, nulls_last=True, maintain_order=True)
    )
    rows = [
        (row["phenotype_id"], row["cnv_id"], *(number(row[name], 2) for name in numbers))
        for row in hits.head(_MOST_ROWS).to_dicts()
    ]
    if rows:
        header = ("Gene", "CNV", "CNV r²", "SNP r²", "Joint r²", "LD with best tag")
        yield Table(header, rows, "The strongest CNV effects", labels=2)
