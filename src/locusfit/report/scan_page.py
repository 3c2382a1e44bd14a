"""The page of a cis or trans scan."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from locusfit.errors import counted
from locusfit.io.output.result import Record
from locusfit.parallel import Workers
from locusfit.parameters import FilePath
from locusfit.qtl.inspect.effects import EffectView, effect_views
from locusfit.qtl.inspect.leads import Lead, Leads
from locusfit.qtl.inspect.loci import LocusView, Marks, locus_views
from locusfit.qtl.inspect.samples import check_samples
from locusfit.qtl.results.findings import WARNINGS
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.results.summary import main_analysis, summarise
from locusfit.qtl.results.swaps import SwapCheck
from locusfit.regression.display import number
from locusfit.report.command import python_call, typed_command
from locusfit.report.gene_charts import (
    LONGEST_NAMED_ALLELE,
    effect_charts,
    gene_title,
    locus_chart,
    p_text,
)
from locusfit.report.page import Block, Browser, Column, Detail, Text, write_page
from locusfit.report.scan_checks import SampleReport, gene_checks, sample_report
from locusfit.report.scan_comparisons import populations, rows_of, snps_and_cnvs, trans_map

# These limits keep the page small and quick whatever the size of the study.
_DETAILED_GENES = {"snp": 40, "cnv": 10}
_MOST_DETAILS = {"snp": 80, "cnv": 20}
_LOCUS_POINTS = 900
_GENOTYPE_POINTS = 2000
_TABLE_BYTES = 8_000_000
_BYTES_OF_NUMBERS = 64

_COLUMNS = (
    Column("phenotype_id", "Gene"),
    Column("group_id", "Group"),
    Column("population", "Population"),
    Column("variant_type", "Type"),
    Column("mlog10p_beta", "Gene p", "pvalue"),
    Column("mlog10q", "q", "pvalue"),
    Column("result", "Result"),
    Column("variant_id", "Lead variant"),
    Column("chrom", "Chr"),
    Column("pos", "Position", "whole"),
    Column("effect_allele", "Allele"),
    Column("af", "AF", "number"),
    Column("slope", "Slope", "number"),
    Column("h2", "h²", "number"),
    Column("peak", "Peak"),
    Column("r2", "r²", "number"),
    Column("mlog10p", "Lead p", "pvalue"),
)


def write_scan_page(result: ScanResult, path: FilePath, workers: Workers) -> None:
    run, table = result.run, _ranked(result.genes)
    shown = _within_budget(table)
    detailed, context = _detailed(shown), Leads(result, workers)
    steps: list[Callable[[], Any]] = [
        partial(_samples_and_points, context, detailed),
        partial(locus_views, context, detailed, _LOCUS_POINTS),
    ]
    outcomes: list[Any] = workers.map(lambda step: step(), steps)
    (samples, panels), views = outcomes
    note = _about_points(context, len(samples.withheld))
    details = {
        lead["place"]: _detail(run, lead, view, own, note)
        for lead, view, own in zip(detailed, views, panels, strict=True)
    }
    summary = summarise(run)
    tables = sorted(summary.tables, key=lambda table: table.caption == "Left out")
    findings = {each["message"]: each["kind"] for each in run["findings"]}
    notes = [Text(note, "note") for note in summary.notes if note not in findings]
    sections: dict[str, Sequence[Block]] = {
        "The run": [*tables, *(typed_command(run) or python_call(run)), *notes],
        "Genes": _gene_blocks(shown, len(table), details),
        "Across the genome": trans_map(result),
        "Populations": populations(result),
        "SNPs and CNVs": snps_and_cnvs(result),
        "Checks": gene_checks(run, result.genes),
        "Samples": samples.blocks,
    }
    opening = [
        Text(text, "warning" if kind in WARNINGS else "plain") for text, kind in findings.items()
    ]
    opening += samples.verdict
    write_page(path, run["command"], summary.title, _figures(run), sections, opening)


def _figures(run: Record) -> dict[str, int | None]:
    main, noun = main_analysis(run), "groups" if run["arguments"]["groups"] else "genes"
    return {
        "eGenes": main["significant"] if run["options"]["permutations"] else None,
        f"{noun} tested": main["phenotypes_tested"],
        "variants tested": main["variants_tested"],
        "samples": main["samples"],
        "permutations": run["options"]["permutations"],
    }


def _ranked(genes: pl.DataFrame) -> pl.DataFrame:
    status = pl.col("status")
    outcome = (
        pl.when(status != "ok")
        .then(status.str.replace_all("_", " "))
        .when(pl.col("significant"))
        .then(pl.lit("eGene"))
        .when(pl.col("significant").is_null())
        .then(pl.lit("tested"))
        .otherwise(pl.lit("not significant"))
    )
    return genes.with_columns(result=outcome, mlog10q=-pl.col("qval").log10()).sort(
        "mlog10p_beta", "mlog10p", descending=True, nulls_last=True, maintain_order=True
    )


def _within_budget(table: pl.DataFrame) -> pl.DataFrame:
    """Where rows must go, every gene keeps its strongest before any gene gets a second."""
    texts = [c.name for c in _COLUMNS if c.kind == "text" and c.name in table.columns]
    cost = pl.sum_horizontal(
        (pl.col(name).str.len_bytes().fill_null(0) + 3) * pl.col(name).is_first_distinct()
        for name in texts
    )
    leading = pl.col("place") < 10 * _MOST_DETAILS["snp"]
    return (
        table.with_row_index("place")
        .sort(~(pl.col("phenotype_id").is_first_distinct() | leading), maintain_order=True)
        .filter((cost + _BYTES_OF_NUMBERS).cum_sum() <= _TABLE_BYTES)
        .sort("place")
        .drop("place")
    )


def _detailed(table: pl.DataFrame) -> list[Lead]:
    """The strongest genes of each variant type, in as many of their populations as fit."""
    tested = table.with_row_index("place").filter(status="ok")
    leads = []
    for kind, most in _DETAILED_GENES.items():
        if "variant_type" in table.columns or kind == "snp":
            own = rows_of(tested, None, kind)
            genes = own["phenotype_id"].unique(maintain_order=True).head(most)
            own = own.filter(pl.col("phenotype_id").is_in(genes.implode()))
            own = own.sort(~pl.col("phenotype_id").is_first_distinct(), maintain_order=True)
            leads += own.head(_MOST_DETAILS[kind]).to_dicts()
    return leads


def _samples_and_points(
    context: Leads, detailed: Sequence[Lead]
) -> tuple[SampleReport, list[list[EffectView]]]:
    """The samples come first, since those that get named are kept out of the points."""
    main = [analysis for analysis in context.analyses if analysis.variant_type == "snp"][-1]
    checks, swaps = check_samples(context.study, main), SwapCheck.of_record(context.result.run)
    samples = sample_report(context.study.samples, checks, swaps)
    return samples, effect_views(context, detailed, samples.withheld, _GENOTYPE_POINTS)


def _about_points(context: Leads, withheld: int) -> Text:
    note = (
        "The points carry no IDs, and their order differs from gene to gene. Each is still one "
        "sample's genotype and expression, so share this page as the data's consent allows."
    )
    if withheld:
        note += (
            f" The points and means leave out {counted(withheld, 'sample')} named under Samples, "
            "and a few others at random. The fit, and locusfit plot, use every sample."
        )
    panels = len({analysis.population for analysis in context.analyses})
    if len(context.study.samples) * panels > _GENOTYPE_POINTS:
        note += " Large groups are drawn as evenly spaced quantiles."
    return Text(note, "note")


def _detail(
    run: Record, lead: Lead, view: LocusView, panels: list[EffectView], note: Text
) -> Detail:
    charts = [locus_chart(run, lead, view), *effect_charts(run, lead, panels)]
    return Detail(
        gene_title(lead), [Text(_sentence(run, lead) + _about_signals(view.marks)), *charts, note]
    )


def _sentence(run: Record, lead: Lead) -> str:
    allele, kind = lead["effect_allele"], "interaction slope" if run["interaction"] else "slope"
    whose = f" for allele {allele}" if allele and len(allele) <= LONGEST_NAMED_ALLELE else ""
    slope = f"{lead['slope']:#.3g}".rstrip(".").replace("-", "−")
    text = (
        f"{lead['variant_id']} has {kind} {slope}{whose} (standard error "
        f"{number(lead['slope_se'], 2)}) and partial r² {number(lead['r2'], 2)}."
    )
    if lead["mlog10p_beta"] is not None:
        verdict = "an eGene" if lead["significant"] else "not significant"
        text += f" Gene-level p = {p_text(lead['mlog10p_beta'])}: {verdict}."
    if lead.get("best_model") not in (None, "additive"):
        text += f" The {lead['best_model']} model fits better than the additive one."
    if lead.get("heterogeneity_pval") is not None:
        text += f" Difference between populations: p = {number(lead['heterogeneity_pval'], 2)}."
    return text


def _about_signals(marks: Marks) -> str:
    if len(marks.signals) < 2:
        return ""
    signals = ", ".join(f"({rank}) {name}" for name, rank in marks.signals.items())
    return f" Independent signals: {signals}."


def _gene_blocks(table: pl.DataFrame, total: int, details: Mapping[int, Detail]) -> list[Block]:
    columns = [
        column
        for column in _COLUMNS
        if column.name in table.columns and table[column.name].null_count() < len(table)
    ]
    note = "Choose a gene in blue to see its locus and genotypes. " * bool(details)
    if len(table) < total:
        note += f"To stay small, this page has the strongest {len(table):,} of {total:,} rows. "
    browser = Browser(
        "gene",
        table,
        columns,
        details,
        filters=("population", "variant_type", "result"),
        without_detail="This page holds plots for the strongest genes, which are in blue. To draw "
        "any tested gene, run: locusfit plot DIR GENE -o figure.png",
    )
    return [Text(note + "genes.tsv has every row and column in full.", "note"), browser]
