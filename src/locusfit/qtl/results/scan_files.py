"""The files that `cis` and `trans` both write."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.result import REPORT
from locusfit.qtl.engine.analysis import Analysis, main_place
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.results.copy_number import snp_and_cnv
from locusfit.qtl.results.covariates import write_covariates
from locusfit.qtl.results.findings import (
    count_findings,
    finding,
    genome_build_findings,
    relatedness_findings,
    swap_findings,
)
from locusfit.qtl.results.names import with_gene_names
from locusfit.qtl.results.populations import HETEROGENEITY
from locusfit.qtl.results.significance import GeneResults
from locusfit.qtl.results.swaps import check_swaps
from locusfit.qtl.runner.run import Run
from locusfit.qtl.study.study import Study


def file_names(study: Study, options: ScanOptions, report: bool, own: dict[str, bool]) -> list[str]:
    """All that a run will write. `own` says which of a command's further files it will."""
    wanted = {
        "genes.tsv": True,
        "significant_pairs.parquet": options.permutations,
        **own,
        "population_effects.tsv": study.populations is not None,
        "snp_and_cnv.tsv": _compares_cnvs(study, options),
        REPORT: report,
    }
    return [name for name, written in wanted.items() if written]


def write_gene_tables(
    run: Run,
    options: ScanOptions,
    analyses: Sequence[Analysis],
    results: GeneResults,
    effects: pl.DataFrame | None,
) -> dict[str, Any]:
    """Stage the tables, check the samples, and return what `run.json` says about both."""
    write_tsv(results.genes, run.folder.stage("genes.tsv"))
    if effects is not None:
        table = results.labelled(effects.drop(HETEROGENEITY), "variant_id", "effect_allele")
        write_tsv(table, run.folder.stage("population_effects.tsv"))
    main = main_place(analyses)
    study, genes = run.study, results.rows.filter(_analysis=main)
    findings = [*(genome_build_findings(genes) if run.command == "cis" else ())]
    checked = [k for k, each in enumerate(analyses) if each.context and each.null_model] or [main]
    swaps = {}
    for k in checked:
        write_covariates(run, analyses[k])
        own = results.rows.filter(_analysis=k)
        swaps[k] = check_swaps(study, analyses[k], options, own, run.workers)
        findings += swap_findings(study, swaps[k])
    findings += relatedness_findings(study, analyses)
    findings += count_findings(study)
    if _compares_cnvs(study, options):
        table, sentences = snp_and_cnv(study, options, analyses, results, run.workers)
        write_tsv(with_gene_names(table, study.phenotypes), run.folder.stage("snp_and_cnv.tsv"))
        findings += [finding("copy_number", sentence) for sentence in sentences]
    shown = swaps[main]
    return {"findings": findings, "swap_check": shown and shown.record()}


def _compares_cnvs(study: Study, options: ScanOptions) -> bool:
    return study.copy_numbers is not None and options.permutations > 0
