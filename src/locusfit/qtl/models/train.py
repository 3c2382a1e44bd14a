"""`train`: from a study to a folder of expression models."""

import dataclasses
import os
import re
from collections import Counter
from typing import Any, Literal

import polars as pl

from locusfit.errors import InputError
from locusfit.io.formats.predixcan import with_keys, write_covariances, write_database
from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.result import REPORT
from locusfit.parallel import Workers
from locusfit.parameters import TableSource
from locusfit.qtl.cis.plan import plan_chunks
from locusfit.qtl.engine.planning import plan_analyses
from locusfit.qtl.models.job import WEIGHT_SCHEMA, Training
from locusfit.qtl.models.nested import FEWEST_PER_POPULATION, FEWEST_SAMPLES
from locusfit.qtl.models.options import TrainOptions
from locusfit.qtl.models.result import ExpressionModels
from locusfit.qtl.options import Transform
from locusfit.qtl.results.covariates import write_covariates
from locusfit.qtl.results.findings import count_findings, relatedness_findings
from locusfit.qtl.results.names import with_gene_names
from locusfit.qtl.results.significance import gene_results
from locusfit.qtl.runner.chunks import ChunkStore
from locusfit.qtl.runner.entry import takes_study
from locusfit.qtl.runner.run import Run
from locusfit.qtl.study.kinship import with_kinship
from locusfit.qtl.study.study import POOLED, Study
from locusfit.stats.fdr import storey

_COVARIANCES = {"rsid": ".cov.txt.gz", "varID": ".varID.cov.txt.gz"}
_FILES = (
    "genes.tsv",
    "weights.tsv",
    "predixcan.db",
    *(f"predixcan{end}" for end in _COVARIANCES.values()),
)
_GENES_PER_CHUNK = 32  # a gene takes far longer to train than to read
_GENE_COLUMNS = (
    "phenotype_id",
    "^gene_name$",
    "status",
    "num_weights",
    "cv_r2",
    "cv_pval",
    "n",
    "num_var",
)


@takes_study(TrainOptions)
def train(
    study: Study,
    out: str | os.PathLike[str] | None = None,
    *,
    transform: Transform = TrainOptions.transform,
    maf: float = TrainOptions.maf,
    min_carriers: int = TrainOptions.min_carriers,
    expression_pcs: int | Literal["auto"] = TrainOptions.expression_pcs,
    genotype_pcs: int = TrainOptions.genotype_pcs,
    kinship: TableSource = TrainOptions.kinship,
    window: int = TrainOptions.window,
    seed: int = TrainOptions.seed,
    l1_ratio: float = TrainOptions.l1_ratio,
    infer_populations: int = 0,
    report: bool | None = None,
    replace: bool = False,
    threads: int | None = None,
    shard: str | tuple[int, int] | None = None,
    client: Any = None,
) -> ExpressionModels:
    """Fit each gene to its cis variants: an elastic net, or with populations a group lasso."""
    study, kinship = with_kinship(study, kinship)
    settings = TrainOptions.among(locals())
    _check(study, settings)
    report = out is not None if report is None else report
    names = [*_FILES, *[REPORT] * report, *["populations.tsv"] * bool(settings.infer_populations)]
    with Run("train", study, settings, names, out, threads, shard, client, replace) as run:
        if settings.infer_populations:
            from locusfit.qtl.models import ancestry

            inferred = ancestry.infer_populations(study, settings.infer_populations, settings.seed)
            study = dataclasses.replace(study, populations=inferred)
        job, left_out = _plan(study, settings, run.workers)
        store = run.compute("train", job, "Training")
        if run.shard:
            return run.shard_result()
        scanned, counts = store.read("genes"), store.read("variants")
        results = gene_results(study, settings.as_scan, [job.analysis], scanned, counts)
        models = store.read("models")
        if models is None:
            reasons = ", ".join(
                f"{len(ids):,} {why}"
                for why, ids in results.analyses[0]["phenotypes_left_out"].items()
            )
            raise InputError(f"No gene can be trained ({reasons}).")
        labels = [] if study.populations is None else study.populations.tolist()
        sizes = dict(sorted(Counter(labels[k] for k in job.analysis.samples if labels).items()))
        genes = results.rows.select(_GENE_COLUMNS)
        for name in sizes:
            own = models.filter(population=name).select(
                "phenotype_id", pl.col("cv_r2").alias(f"cv_r2_{name}")
            )
            genes = genes.join(own, "phenotype_id", "left", maintain_order="left")
        write_tsv(genes, run.folder.stage("genes.tsv"))
        if settings.infer_populations:
            table = pl.DataFrame({"sample": study.samples, "population": labels})
            write_tsv(table, run.folder.stage("populations.tsv"))
        write_covariates(run, job.analysis)
        named = models.join(
            genes.select("^(phenotype_id|gene_name)$"), "phenotype_id", maintain_order="left"
        )
        _write_models(run, store, named, list(sizes))
        record = run.record()
        findings = [*relatedness_findings(study, [job.analysis]), *count_findings(study)]
        record.update(analyses=results.analyses, populations=sizes, findings=findings)
        record["samples"]["left_out"] |= left_out
        record["samples"]["used"] = sorted(study.samples[k] for k in job.analysis.samples)
        return ExpressionModels.publish(run, genes, record, report)


def _check(study: Study, options: TrainOptions) -> None:
    if options.infer_populations and study.populations is not None:
        raise InputError("Give either --populations or --infer-populations, not both.")
    if study.copy_numbers or study.variable is not None or "group_id" in study.phenotypes.columns:
        raise InputError(
            "train uses SNPs alone: read the study without cnv, interaction or groups."
        )
    if len(study.samples) < FEWEST_SAMPLES:
        raise InputError(
            f"Nested cross-validation needs at least {FEWEST_SAMPLES} samples, and the study has "
            f"{len(study.samples)}."
        )


def _plan(
    study: Study, options: TrainOptions, workers: Workers
) -> tuple[Training, dict[str, list[str]]]:
    """The job, and the samples whose populations are too small to take part."""
    *parts, analysis = plan_analyses(study, options, workers, fewest=FEWEST_PER_POPULATION)
    left_out = {
        f"population {part.population} is too small": [study.samples[k] for k in part.samples]
        for part in parts
        if part.null_model is None
    }
    chunks = plan_chunks(study, options.as_scan, _GENES_PER_CHUNK)
    return Training(study, options, analysis, chunks), left_out


def _write_models(
    run: Run, store: ChunkStore, models: pl.DataFrame, populations: list[str]
) -> None:
    stored = store.read("weights")
    assert stored is not None
    weights = stored.select(*WEIGHT_SCHEMA, "population")
    own = (
        weights.filter(pl.col("population") != POOLED)
        if populations
        else weights.drop("population")
    )
    write_tsv(with_gene_names(own, run.study.phenotypes), run.folder.stage("weights.tsv"))
    stems = {POOLED: "predixcan"} | {
        name: f"populations/{k}-{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[:60]}"
        for k, name in enumerate(populations, 1)
    }
    for name, stem in stems.items():
        fitted = models.filter(population=name)
        fitted = fitted.with_columns(qval=storey(fitted["cv_pval"].to_numpy(), 0.05, 0).qvalues)
        keyed = with_keys(weights.filter(population=name))
        write_database(
            run.folder.stage(f"{stem}.db"), keyed, fitted.filter(pl.col("num_weights") > 0)
        )
        for key, ending in _COVARIANCES.items():
            parts = (
                pl.read_parquet(path.read_bytes()).filter(population=name)
                for path in store.paths("covariances")
            )
            write_covariances(run.folder.stage(stem + ending), parts, keyed, key)
