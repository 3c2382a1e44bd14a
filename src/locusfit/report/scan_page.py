"""The page of a cis or trans scan."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl

from locusfit.errors import listing
from locusfit.io.output.result import Record
from locusfit.parallel import Workers
from locusfit.parameters import FilePath
from locusfit.qtl.engine.analysis import main_place
from locusfit.qtl.inspect.leads import Leads
from locusfit.qtl.inspect.samples import check_samples
from locusfit.qtl.results.findings import WARNINGS
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.results.summary import summarise, totals
from locusfit.qtl.results.swaps import SwapCheck
from locusfit.report.command import python_call, typed_command
from locusfit.report.context_charts import about_samples, contexts
from locusfit.report.disclosure import revealing_contexts, shareable_genes
from locusfit.report.factor_charts import factor_charts
from locusfit.report.gene_browser import gene_blocks
from locusfit.report.page import Block, Text, write_page
from locusfit.report.scan_checks import SampleReport, gene_checks, sample_report
from locusfit.report.scan_comparisons import populations, snps_and_cnvs
from locusfit.report.trans_map import trans_map

_ABOUT_HIDDEN = (
    "This page has no genes of {}, and compares no contexts. Contexts that repeat the same "
    "measurements, but for a few donors, would give those donors' genotypes away. The tables have "
    "every result."
)


def write_scan_page(result: ScanResult, path: FilePath, workers: Workers) -> None:
    run, context = result.run, Leads(result, workers)
    shareable, hidden = shareable_genes(context), revealing_contexts(context)
    if hidden:
        shareable = shareable.filter(~pl.col("context").is_in(hidden))
    steps: list[Callable[[], Any]] = [
        partial(gene_blocks, context, shareable, with_sharing=not hidden),
        partial(_samples, context),
    ]
    genes, samples = workers.map(lambda step: step(), steps)
    summary = summarise(run)
    tables = sorted(summary.tables, key=lambda table: table.caption == "Left out")
    findings = {each["message"]: each["kind"] for each in run["findings"]}
    notes = [Text(note, "note") for note in summary.notes if note not in findings]
    sections: dict[str, Sequence[Block]] = {
        "The run": [*tables, *(typed_command(run) or python_call(run)), *notes],
        "Genes": genes,
        "Across the genome": trans_map(result),
        "Populations": populations(result),
        "Contexts": [Text(_ABOUT_HIDDEN.format(listing(hidden)), "note")]
        if hidden
        else contexts(result),
        "SNPs and CNVs": snps_and_cnvs(result),
        "Checks": [*gene_checks(run, shareable), *factor_charts(run)],
        "Samples": [*about_samples(run), *samples.blocks],
    }
    opening = [
        Text(text, "warning" if kind in WARNINGS else "plain") for text, kind in findings.items()
    ]
    opening += samples.verdict
    write_page(path, run["command"], summary.title, _figures(run), sections, opening)


def _figures(run: Record) -> dict[str, int | None]:
    main, noun = totals(run), "groups" if run["arguments"]["groups"] else "genes"
    return {
        "eGenes": main["significant"] if run["options"]["permutations"] else None,
        f"{noun} tested": main["phenotypes_tested"],
        "variants tested": main["variants_tested"],
        "samples": main["samples"],
        "permutations": run["options"]["permutations"],
    }


def _samples(context: Leads) -> SampleReport:
    main = context.analyses[main_place(context.analyses)]
    checks, swaps = check_samples(context.study, main), SwapCheck.of_record(context.result.run)
    return sample_report(context.study.samples, checks, swaps)
