"""`map_cis`: from a study to a result folder."""

import os
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from locusfit.errors import counted
from locusfit.io.output.atomic import write_parquet, write_tsv
from locusfit.parameters import TableSource
from locusfit.qtl.cis.scan import CisScan
from locusfit.qtl.contexts.sharing import contexts_record, sharing
from locusfit.qtl.engine.planning import plan_scan
from locusfit.qtl.options import CisOptions, Family, Model, Test, Transform
from locusfit.qtl.results import columns
from locusfit.qtl.results.findings import Finding, finding
from locusfit.qtl.results.names import with_gene_names
from locusfit.qtl.results.scan_files import file_names, write_gene_tables
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.results.significance import KEYS, GeneResults, gene_results
from locusfit.qtl.runner.chunks import ChunkStore
from locusfit.qtl.runner.entry import takes_study
from locusfit.qtl.runner.run import Run
from locusfit.qtl.study.conflicts import refuse_conflicts
from locusfit.qtl.study.counts import from_counts
from locusfit.qtl.study.kinship import with_kinship
from locusfit.qtl.study.phenotypes import with_own_groups
from locusfit.qtl.study.study import Study


@takes_study(CisOptions)
def map_cis(
    study: Study,
    out: str | os.PathLike[str] | None = None,
    *,
    transform: Transform = CisOptions.transform,
    maf: float = CisOptions.maf,
    min_carriers: int = CisOptions.min_carriers,
    expression_pcs: int | Literal["auto"] = CisOptions.expression_pcs,
    genotype_pcs: int = CisOptions.genotype_pcs,
    kinship: TableSource = CisOptions.kinship,
    window: int = CisOptions.window,
    seed: int = CisOptions.seed,
    permutations: int = CisOptions.permutations,
    fdr: float = CisOptions.fdr,
    qvalue_lambda: float = CisOptions.qvalue_lambda,
    gene_alpha: float | None = None,
    model: Model = CisOptions.model,
    test: Test = CisOptions.test,
    family: Family = CisOptions.family,
    all_pairs: bool = False,
    cnv_window: int = CisOptions.cnv_window,
    independent: bool = False,
    fine_map: bool = False,
    report: bool | None = None,
    replace: bool = False,
    threads: int | None = None,
    shard: str | tuple[int, int] | None = None,
    client: Any = None,
) -> ScanResult:
    """Test the variants near each phenotype, with permutations and a false discovery rate."""
    study, kinship = with_kinship(with_own_groups(study), kinship)
    settings = CisOptions.among(locals())
    refuse_conflicts(study.arguments, settings)
    if family == "negbin":
        study = from_counts(study)
    report = out is not None if report is None else report
    optional = {
        "pairs/00000.parquet": settings.all_pairs,
        "signals.tsv": settings.independent,
        "credible_sets.tsv": settings.fine_map,
        "sharing.tsv": bool(study.contexts),
    }
    names = file_names(study, settings, report, optional)
    with Run("cis", study, settings, names, out, threads, shard, client, replace) as run:
        scan = CisScan.plan(study, settings, plan_scan(study, settings, run.workers), report)
        store = run.compute("scan", scan, "Mapping")
        if run.shard:
            return run.shard_result()
        effects = store.read("effects")
        results = gene_results(
            study, settings, scan.analyses, store.read("genes"), store.read("variants"), effects
        )
        findings: list[Finding] = []
        flanked = settings.permutations and any(each.has_flanks for each in scan.analyses)
        if settings.independent or settings.fine_map or flanked:
            results, findings = _follow_up(run, scan, results)
        checks = write_gene_tables(run, settings, scan.analyses, results, effects)
        checks["findings"] += findings
        if study.contexts:
            table, correlation = sharing(study, store.read("leads"), store.read("random_pairs"))
            write_tsv(with_gene_names(table, study.phenotypes), run.folder.stage("sharing.tsv"))
            checks["contexts"] = contexts_record(study, results.genes, correlation)
        if settings.permutations:
            _write_significant_pairs(run, store, results)
        store.publish("pairs", run.folder.stage)
        record = run.record() | {"analyses": results.analyses} | checks
        made = store.read("sketches") if report else None
        sketches = None if made is None else results.labelled(made)
        return ScanResult.publish(run, results.genes, record, report, scan.analyses, sketches)


def _write_significant_pairs(run: Run, store: ChunkStore, results: GeneResults) -> None:
    candidates = store.scan("candidates")
    if candidates is None:
        passing = (
            results.genes.select("^(phenotype_id|gene_name|context|population|variant_type)$")
            .lazy()
            .clear()
        )
    elif results.significant.is_empty():
        passing = candidates.clear()
    else:
        thresholds = results.significant.lazy().select(
            "_analysis", "_score_threshold", _lead_row="_row"
        )
        passing = candidates.join(
            thresholds, ["_analysis", "_lead_row"], maintain_order="left"
        ).filter(pl.col("_score") >= pl.col("_score_threshold"))
    write_parquet(
        columns.arranged(passing, columns.PAIR), run.folder.stage("significant_pairs.parquet")
    )


def _follow_up(run: Run, scan: CisScan, results: GeneResults) -> tuple[GeneResults, list[Finding]]:
    from locusfit.qtl.cis.fine_map import SET_SCHEMA
    from locusfit.qtl.cis.follow_up import FollowUp

    # A high share of eGenes loosens the cut-off, but says nothing about further signals.
    loosest = scan.options.gene_alpha or 2 * scan.options.fdr
    cutoffs = [min(analysis.get("pval_cutoff", 0.0), loosest) for analysis in results.analyses]
    store = run.compute(
        "follow-up", FollowUp(scan, results.significant, cutoffs), "Resolving signals"
    )
    findings = []
    if (peaks := store.read("peaks")) is not None:
        rows = results.rows.join(peaks, KEYS, "left", maintain_order="left")
        flanks = peaks.filter(peak=columns.FLANK)
        analyses = [
            each | {"flanks": len(flanks.filter(_analysis=k))}
            for k, each in enumerate(results.analyses)
        ]
        results = replace(results, rows=rows, analyses=analyses)
        if len(flanks):
            message = (
                f"In {len(flanks):,} of {counted(len(peaks), 'significant gene')}, the window "
                "holds only the flank of a stronger QTL further along the chromosome (peak in "
                "genes.tsv). Those are not counted as eGenes, and get no credible set."
            )
            findings.append(finding("flank", message))
    over = f", across {len(scan.analyses)} analyses" * (len(scan.analyses) > 1)
    if scan.options.independent:
        found = store.read("signals")
        signals = results.labelled(
            results.rows.clear().with_columns(rank=0) if found is None else found
        )
        table = columns.arranged(signals.lazy(), columns.SIGNAL).drop(
            columns.NOT_IN_SIGNALS, strict=False
        )
        write_tsv(table.collect(), run.folder.stage("signals.tsv"))
        several = counted(signals.filter(rank=2)["phenotype_id"].n_unique(), "gene")
        total = counted(len(signals), "independent signal")
        message = f"{total}{over}; {several} with more than one."
        findings.append(finding("signals", message))
    if scan.options.fine_map:
        found = store.read("credible_sets")
        sets = pl.DataFrame(schema=SET_SCHEMA) if found is None else found
        write_tsv(results.labelled(sets), run.folder.stage("credible_sets.tsv"))
        genes = counted(sets["_row"].n_unique(), "gene")
        found_sets = counted(sets.n_unique([*KEYS, "cs_id"]), "credible set")
        findings.append(finding("credible_sets", f"{found_sets} in {genes}{over}."))
    return results, findings
