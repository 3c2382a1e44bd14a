"""The files that `cis` and `trans` both write."""

from collections.abc import Sequence

import polars as pl

from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.result import REPORT
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.results.significance import GeneResults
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
    calls: GeneResults,
    effects: pl.DataFrame | None,
) -> list[str]:
    """Stage the tables, and return what they found in words."""
    write_tsv(calls.genes, run.folder.stage("genes.tsv"))
    if effects is not None:
        table = calls.labelled(effects, "variant_id", "effect_allele")
        write_tsv(table, run.folder.stage("population_effects.tsv"))
    if not _compares_cnvs(run.study, options):
        return []
    from locusfit.qtl.results.copy_number import snp_and_cnv

    table, findings = snp_and_cnv(run.study, options, analyses, calls, run.workers)
    write_tsv(table, run.folder.stage("snp_and_cnv.tsv"))
    return findings


def _compares_cnvs(study: Study, options: ScanOptions) -> bool:
    return study.copy_numbers is not None and options.permutations > 0
