"""`map_trans`: from a study to a result folder."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from locusfit.errors import InputError
from locusfit.io.output.atomic import write_parquet, write_tsv
from locusfit.parameters import TableSource
from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.options import Model, Test, Transform, TransOptions
from locusfit.qtl.results.populations import population_effects
from locusfit.qtl.results.scan_files import file_names, write_gene_tables
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.results.significance import GeneResults, gene_results
from locusfit.qtl.runner.chunks import ChunkStore
from locusfit.qtl.runner.entry import takes_study
from locusfit.qtl.runner.run import Run
from locusfit.qtl.study.kinship import with_kinship
from locusfit.qtl.study.study import Study
from locusfit.qtl.trans.hotspots import HOTSPOT_SCHEMA, hotspot_table
from locusfit.qtl.trans.leads import chunk_tables, gene_rows
from locusfit.qtl.trans.plan import TransPlan
from locusfit.qtl.trans.record import trans_record
from locusfit.qtl.trans.scan import Rescan, TransScan


@takes_study(TransOptions)
def map_trans(
    study: Study,
    out: str | os.PathLike[str] | None = None,
    *,
    transform: Transform = TransOptions.transform,
    maf: float = TransOptions.maf,
    min_carriers: int = TransOptions.min_carriers,
    expression_pcs: int | Literal["auto"] = TransOptions.expression_pcs,
    genotype_pcs: int = TransOptions.genotype_pcs,
    kinship: TableSource = TransOptions.kinship,
    window: int = TransOptions.window,
    seed: int = TransOptions.seed,
    permutations: int = TransOptions.permutations,
    fdr: float = TransOptions.fdr,
    qvalue_lambda: float = TransOptions.qvalue_lambda,
    gene_alpha: float | None = None,
    model: Model = TransOptions.model,
    test: Test = TransOptions.test,
    pval: float = TransOptions.pval,
    exclude_cis: int | None = None,
    hotspot_bin: int | None = None,
    hotspot_permutations: int | None = None,
    report: bool | None = None,
    replace: bool = False,
    threads: int | None = None,
    shard: str | tuple[int, int] | None = None,
    client: Any = None,
) -> ScanResult:
    """Test every phenotype against every distant variant, with gene-level p-values and hotspots."""
    study, kinship = with_kinship(study, kinship)
    settings = TransOptions.among(locals())
    if study.variable is not None or "group_id" in study.phenotypes.columns:
        raise InputError("Interactions and groups are for cis. Read the study without them.")
    report = out is not None if report is None else report
    names = file_names(study, settings, report, {"hotspots.tsv": True, "pairs/00000.parquet": True})
    with Run("trans", study, settings, names, out, threads, shard, client, replace) as run:
        plan = TransPlan.of(study, settings, run.workers)
        prepared = plan.prepared(run.workers)
        store = run.compute("scan", TransScan(plan), "Mapping")
        if run.shard:
            return run.shard_result()
        results, effects = _call_genes(run, plan, store)
        checks = write_gene_tables(run, settings, plan.analyses, results, effects)
        hotspots = _hotspots(run, plan, store, results)
        write_tsv(hotspots, run.folder.stage("hotspots.tsv"))
        if settings.permutations:
            _write_significant_pairs(run, plan, store, results)
        store.publish("pairs", run.folder.stage)
        written = _scan(store.paths("pairs")).select(pl.len()).collect().item()
        record = run.record() | trans_record(plan, prepared, results, hotspots, written)
        record["options"]["exclude_cis"] = plan.cis_reach
        record |= checks | {"findings": checks["findings"] + record["findings"]}
        return ScanResult.publish(run, results.genes, record, report, plan.analyses)


def _call_genes(
    run: Run, plan: TransPlan, store: ChunkStore
) -> tuple[GeneResults, pl.DataFrame | None]:
    study, options, analyses = plan.study, plan.options, plan.analyses
    parts = [gene_rows(plan, store, k, run.workers) for k in range(len(analyses))]
    rows, effects = pl.concat(parts, how="diagonal_relaxed"), None
    if study.populations is not None and len(leads := rows.filter(status=OK)):
        effects = population_effects(study, options, analyses, leads, run.workers)
    return gene_results(study, options, analyses, rows, store.read("variants"), effects), effects


def _hotspots(run: Run, plan: TransPlan, store: ChunkStore, results: GeneResults) -> pl.DataFrame:
    genes, parts = results.genes.with_columns(results.rows["_analysis"]), []
    for k, prepared in enumerate(plan.prepared(run.workers)):
        leads = genes.filter(pl.col("pval_nominal") <= plan.options.pval, _analysis=k)
        joint, chunks = prepared.joint, chunk_tables(store, "joint", k)
        fullest = joint.fullest_bins(chunks) if joint else np.empty(0)
        tested = [each["bin"].to_numpy() for each in chunk_tables(store, "bins", k)]
        table = hotspot_table(leads, prepared.axis, plan.binning, fullest, tested)
        parts.append(table.select(*HOTSPOT_SCHEMA, **prepared.analysis.labels(plan.study)))
    return pl.concat(parts)


def _write_significant_pairs(
    run: Run, plan: TransPlan, store: ChunkStore, results: GeneResults
) -> None:
    """The pairs that were written serve every gene whose threshold is at most `--pval`."""
    labels = ["phenotype_id", *plan.analyses[0].labels(plan.study)]
    threshold, written = pl.col("pval_nominal_threshold"), store.paths("pairs")
    parts = [_scan(written[:1]).clear()]
    if len(results.significant):
        genes = results.significant.select(*labels, "_analysis", "_row", threshold)
        strict = genes.filter(threshold <= plan.options.pval).select(*labels, threshold)
        parts.append(
            _scan(written)
            .join(strict.lazy(), labels, maintain_order="left")
            .filter(pl.col("pval_nominal") <= threshold)
            .drop("pval_nominal_threshold")
        )
        if len(loose := genes.filter(threshold > plan.options.pval)):
            again = run.compute("rescan", Rescan(plan, loose), "Collecting significant pairs")
            parts.append(_scan(again.paths("pairs")))
    write_parquet(pl.concat(parts), run.folder.stage("significant_pairs.parquet"))


def _scan(paths: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)
