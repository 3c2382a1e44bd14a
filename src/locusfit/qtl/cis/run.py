"""`map_cis`: from a study to a result folder."""

import os
from typing import Any, Literal

import polars as pl

from locusfit.errors import counted
from locusfit.io.output.atomic import write_parquet, write_tsv
from locusfit.parameters import TableSource
from locusfit.qtl.cis.scan import CisScan
from locusfit.qtl.contexts.sharing import contexts_record, sharing
from locusfit.qtl.contexts.tally import SharingTally
from locusfit.qtl.engine.planning import plan_scan
from locusfit.qtl.options import CisOptions, Family, Model, Test, Transform
from locusfit.qtl.results import columns
from locusfit.qtl.results.findings import Finding, finding, flank_findings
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
        scanned = store.read("genes"), store.read("variants"), effects
        results = gene_results(study, settings, scan.analyses, *scanned)
        findings: list[Finding] = []
        if (peaks := _peaks(run, scan, results)) is not None:
            results = gene_results(study, settings, scan.analyses, *scanned, peaks)
            findings += flank_findings(peaks)
        if settings.independent or settings.fine_map:
            findings += _resolve(run, scan, results)
        checks = write_gene_tables(run, settings, scan.analyses, results, effects)
        checks["findings"] += findings
        if study.contexts:
            table, correlation = sharing(study, store.read("leads"), store.read("random_pairs"))
            write_tsv(with_gene_names(table, study.phenotypes), run.folder.stage("sharing.tsv"))
            checks["contexts"] = contexts_record(study, results.genes, correlation)
            if tally := SharingTally.of(table, results.genes, len(study.contexts)):
                checks["findings"].append(tally.finding())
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


def _peaks(run: Run, scan: CisScan, results: GeneResults) -> pl.DataFrame | None:
    """In a cross, whether each window that passes holds a signal of its own."""
    linked = [k for k, analysis in enumerate(scan.analyses) if analysis.has_flanks]
    if not (linked and scan.options.permutations):
        return None
    from locusfit.qtl.cis.follow_up import Peaks

    genes = results.significant.filter(pl.col("_analysis").is_in(linked))
    return run.compute("peaks", Peaks(scan, genes), "Locating peaks").read("peaks")


def _resolve(run: Run, scan: CisScan, results: GeneResults) -> list[Finding]:
    from locusfit.qtl.cis.fine_map import SET_SCHEMA
    from locusfit.qtl.cis.follow_up import Resolution

    # A high share of eGenes loosens the cut-off, but says nothing about further signals.
    loosest = scan.options.gene_alpha or 2 * scan.options.fdr
    cutoffs = [min(analysis.get("pval_cutoff", 0.0), loosest) for analysis in results.analyses]
    store = run.compute(
        "follow-up", Resolution(scan, results.significant, cutoffs), "Resolving signals"
    )
    findings = []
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
    return findings
