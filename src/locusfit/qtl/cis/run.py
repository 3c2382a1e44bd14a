"""`map_cis`: from a study to a result folder."""

import os
from typing import Any, overload

import polars as pl

from locusfit.errors import InputError, counted
from locusfit.io.output.atomic import write_tsv
from locusfit.qtl.cis.scan import CisScan
from locusfit.qtl.engine.analysis import plan_scan
from locusfit.qtl.options import CisOptions
from locusfit.qtl.results import columns
from locusfit.qtl.results.scan_files import file_names, write_gene_tables
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.results.significance import GeneResults, call
from locusfit.qtl.runner.chunks import ChunkStore
from locusfit.qtl.runner.run import Run, ShardResult
from locusfit.qtl.study.study import Study

Out = str | os.PathLike[str] | None


@overload
def map_cis(study: Study, out: Out = None, *, shard: None = None, **options: Any) -> ScanResult: ...
@overload
def map_cis(
    study: Study, out: Out, *, shard: str | tuple[int, int], **options: Any
) -> ShardResult: ...
def map_cis(
    study: Study,
    out: Out = None,
    *,
    report: bool | None = None,
    threads: int | None = None,
    shard: str | tuple[int, int] | None = None,
    client: Any = None,
    **options: Any,
) -> ScanResult | ShardResult:
    """Test the variants near each phenotype, with permutations and a false discovery rate.

    `options` are those of `locusfit cis`, such as `transform` and `permutations`; `CisOptions`
    lists them. With `out`, the result is written there, with a report unless `report=False`,
    and an interrupted run carries on. `client` is a `dask.distributed.Client`.
    """
    settings = CisOptions.named(options)
    _check(study, settings)
    report = out is not None if report is None else report
    optional = {
        "pairs/00000.parquet": settings.all_pairs,
        "signals.tsv": settings.independent,
        "credible_sets.tsv": settings.fine_map,
    }
    names = file_names(study, settings, report, optional)
    with Run("cis", study, settings, names, out, threads, shard, client) as run:
        scan = CisScan.plan(study, settings, plan_scan(study, settings))
        store = run.compute("scan", scan, "Mapping")
        if run.shard:
            return run.shard_result()
        effects = store.read("effects")
        calls = call(
            study, settings, scan.analyses, store.read("genes"), store.read("variants"), effects
        )
        findings = write_gene_tables(run, settings, scan.analyses, calls, effects)
        if settings.permutations:
            _write_significant_pairs(run, store, calls)
        store.publish("pairs", run.folder.stage)
        if settings.independent or settings.fine_map:
            findings += _follow_up(run, scan, calls)
        record = run.record() | {"analyses": calls.analyses, "findings": findings}
        return ScanResult.publish(run, calls.genes, record, report, scan.analyses)


def _check(study: Study, options: CisOptions) -> None:
    if study.variable is not None and (options.independent or options.fine_map):
        raise InputError(
            "--independent and --fine-map work on main effects, so not with --interaction."
        )


def _write_significant_pairs(run: Run, store: ChunkStore, calls: GeneResults) -> None:
    candidates = store.scan("candidates")
    if candidates is None:
        passing = calls.genes.select("^(phenotype_id|population|variant_type)$").lazy().clear()
    elif calls.significant.is_empty():
        passing = candidates.clear()
    else:
        thresholds = calls.significant.lazy().select(
            "_analysis", "_score_threshold", _lead_row="_row"
        )
        passing = candidates.join(
            thresholds, ["_analysis", "_lead_row"], maintain_order="left"
        ).filter(pl.col("_score") >= pl.col("_score_threshold"))
    with run.folder.stage("significant_pairs.parquet").open("wb") as file:
        columns.arranged(passing, columns.PAIR).sink_parquet(file)


def _follow_up(run: Run, scan: CisScan, calls: GeneResults) -> list[str]:
    from locusfit.qtl.cis.fine_map import SET_SCHEMA
    from locusfit.qtl.cis.follow_up import FollowUp

    # A high share of eGenes loosens the cut-off, but says nothing about further signals.
    loosest = scan.options.gene_alpha or 2 * scan.options.fdr
    cutoffs = [min(analysis.get("pval_cutoff", 0.0), loosest) for analysis in calls.analyses]
    store = run.compute(
        "follow-up", FollowUp(scan, calls.significant, cutoffs), "Resolving signals"
    )
    findings = []
    if scan.options.independent:
        found = store.read("signals")
        signals = calls.labelled(
            calls.rows.clear().with_columns(rank=0) if found is None else found
        )
        table = columns.arranged(signals.lazy(), columns.SIGNAL).drop(
            columns.NOT_IN_SIGNALS, strict=False
        )
        write_tsv(table.collect(), run.folder.stage("signals.tsv"))
        several = counted(len(signals.filter(rank=2)), "gene")
        findings.append(
            f"{counted(len(signals), 'independent signal')}; {several} with more than one."
        )
    if scan.options.fine_map:
        found = store.read("credible_sets")
        sets = pl.DataFrame(schema=SET_SCHEMA) if found is None else found
        write_tsv(calls.labelled(sets), run.folder.stage("credible_sets.tsv"))
        genes = counted(sets.n_unique(["_analysis", "_row"]), "gene")
        findings.append(
            f"{counted(sets.n_unique(['_analysis', '_row', 'cs_id']), 'credible set')} in {genes}."
        )
    return findings
