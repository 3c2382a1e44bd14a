"""`twas`: tests each gene's predicted expression against a trait, from a GWAS's statistics."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import chromosome_order, match_chromosomes
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.output.invocation import command_line
from locusfit.io.table.sheets import paths_of
from locusfit.parallel import Workers
from locusfit.parameters import FilePath, TableSource, checked, documented
from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.gwas import twas_scores as scores
from locusfit.qtl.gwas.cohort import frequencies, meet, study_of
from locusfit.qtl.gwas.parameters import TWAS_PARAMETERS, named_columns
from locusfit.qtl.gwas.results import (
    LOW_COVERAGE,
    NO_SHARED_VARIANTS,
    TWAS_COLUMNS,
    TWAS_FDR,
    ZERO_PVAL,
    TwasResult,
    gene_label,
    written_to,
)
from locusfit.qtl.gwas.sumstats import Gwas
from locusfit.qtl.gwas.weights import UNPLACED, WeightedVariants
from locusfit.qtl.models.result import USEFUL, ExpressionModels, load_models
from locusfit.qtl.results.findings import Finding, finding
from locusfit.qtl.study.regions import variants_per_region
from locusfit.qtl.study.study import Study
from locusfit.qtl.study.variants import AlignedVariants
from locusfit.stats import tails
from locusfit.stats.fdr import storey

_MODELS = "the models"
_MOST_REFERENCE_SAMPLES = 2_000  # more would add time, and next to no accuracy

Tested = tuple[int, float, float, int, int]  # a gene, its z and coverage, variants used and imputed


@checked
@documented(TWAS_PARAMETERS)
def twas(
    models: ExpressionModels | FilePath,
    gwas: TableSource,
    out: FilePath | None = None,
    *,
    covariance: FilePath | None = None,
    impute: bool = False,
    min_coverage: float = 0.5,
    effect_allele: str | None = None,
    columns: Mapping[str, str] | None = None,
    by_id: bool = False,
    inputs: Sequence[FilePath] | FilePath = (),
    report: bool = True,
    replace: bool = False,
    threads: int | None = None,
) -> TwasResult:
    """Test each gene's predicted expression for association with the trait of a GWAS.

    To impute, a result of `train` reads its genotypes again. A database has only the LD among each
    model's own variants, and so gains less.
    """
    if not 0 <= min_coverage <= 1:
        raise InputError(f"--min-coverage must be from 0 to 1, not {min_coverage}.")
    source = models if isinstance(models, ExpressionModels) else Path(models).expanduser()
    if isinstance(source, Path) and source.is_dir():
        source = load_models(source)
    with (
        written_to(TwasResult, out, report, replace, paths_of(gwas, models, covariance)) as finish,
        Workers(threads) as workers,
    ):
        trained = WeightedVariants.read(source, next(iter(paths_of(covariance)), None))
        chromosomes = trained.sites["chrom"].unique().to_list()
        given, by_id = named_columns(columns, effect_allele), by_id or not trained.has_positions
        found = Gwas(gwas, given, chromosomes, by_id, needs_sign="twas")
        if impute and isinstance(source, ExpressionModels):
            study = study_of(source, inputs)
            tested = _with_reference(trained, found, study, source.run["samples"]["used"], workers)
            unmatched = "not among the genotypes", "not near a model"
        else:
            tested, unmatched = _from_covariances(trained, found, impute), ("in no model",) * 2
        if found.lacks_alleles:
            raise InputError(
                f"twas needs the direction of each effect, but {found.reader.name} and the models "
                "share no variant for which both name an effect allele."
            )
        table = _table(trained, tested, min_coverage)
        record = {
            "command_line": command_line(),
            "options": {"impute": impute, "min_coverage": min_coverage},
            "models": [str(path.resolve()) for path in trained.paths],
            **found.record(*unmatched),
            "findings": list(_findings(table)),
        }
        return finish(TwasResult.of(record, table=table))


def _findings(table: pl.DataFrame) -> Iterator[Finding]:
    poor = table.filter(pl.col("qval") <= TWAS_FDR, ~USEFUL).sort("qval")
    if names := [gene_label(row) for row in poor.to_dicts()]:
        yield finding(
            "poor_models",
            f"Expression cannot be predicted (cv_r2 ≤ 0.01 or cv_pval ≥ 0.05) for "
            f"{counted(len(names), 'associated gene')} ({listing(names, 3)}). Such a z shows that "
            "the model's variants affect the trait, and not that expression does.",
        )


def _from_covariances(trained: WeightedVariants, gwas: Gwas, impute: bool) -> list[Tested]:
    if gwas.by_id:
        gwas.place([trained.sites], _MODELS)
    parts = [(part["chrom"][0], part) for part in trained.sites.partition_by("chrom")]
    gwas.check(parts, _MODELS)
    by_site = np.concatenate([gwas.signed_z(c, part, part["af"].to_numpy()) for c, part in parts])
    every, weights = (
        by_site[trained.weights["site"].to_numpy()],
        trained.weights["weight"].to_numpy(),
    )
    tested = []
    for gene, covariance in enumerate(trained.covariances):
        listed = np.flatnonzero(covariance.diagonal() > 0)  # a variant may be missing from the file
        rows = trained.bounds[gene] + listed
        z, used = every[rows], int(np.count_nonzero(~np.isnan(every[rows])))
        imputed = (len(rows) - used) * bool(impute and used)
        score = scores.score_within_model if imputed else scores.observed_score
        with np.errstate(invalid="ignore"):
            found = score(weights[rows], covariance[np.ix_(listed, listed)], z)
        whole = weights[trained.bounds[gene] : trained.bounds[gene + 1]]
        coverage = found.coverage * np.abs(weights[rows]).sum() / np.abs(whole).sum()
        tested.append((gene, np.inf if np.isinf(z).any() else found.z, coverage, used, imputed))
    return tested


def _with_reference(
    trained: WeightedVariants, gwas: Gwas, study: Study, names: Sequence[str], workers: Workers
) -> list[Tested]:
    """The training genotypes give the LD between a model's variants and all of the GWAS's."""
    source, chromosomes = study.genotypes.source, trained.sites["chrom"].unique().to_list()
    variants = dataclasses.replace(
        study.genotypes, names=match_chromosomes(chromosomes, source.variant_counts)
    )
    meet(gwas, variants)
    people = np.flatnonzero(np.isin(study.samples, names))
    people = people[np.sort(np.unique(variants.columns[people], return_index=True)[1])]
    people = people[:: -(-len(people) // _MOST_REFERENCE_SAMPLES)]
    weights, bounds = trained.weights["weight"].to_numpy(), trained.bounds

    def test(region: tuple[str, int, int, Ints]) -> list[Tested]:
        chrom, start, end, genes = region
        block = variants.read(chrom, start - scores.REACH_BP, end + scores.REACH_BP, people)
        z = gwas.signed_z(chrom, block.sites, frequencies(block, variants.source.ploidy))
        varies = np.nanmax(block.values, axis=1) > np.min(
            block.values, axis=1, initial=2, where=block.values >= 0
        )
        typed = np.flatnonzero(np.isfinite(z) & varies)
        rows = np.concatenate([np.arange(bounds[gene], bounds[gene + 1]) for gene in genes])
        sites = (
            trained.weights[rows]
            .select("variant_id")
            .join(block.sites.with_row_index("at"), "variant_id", "left", maintain_order="left")[
                "at"
            ]
            .to_numpy()
        )
        tested = []
        for gene, own in zip(
            genes, np.split(sites, np.cumsum(np.diff(bounds)[genes])), strict=False
        ):
            w, absent = weights[bounds[gene] : bounds[gene + 1]], np.isnan(z[own])
            near = own[:0]
            if absent.any() and len(typed):
                near = typed[scores.neighbours(block.pos[own[absent]], block.pos[typed])]
            if np.isinf(z[own]).any():
                found = scores.GeneScore(np.inf, 0.0)
            elif len(near):
                near = np.union1d(near, np.intersect1d(own, typed))
                calls = _centred(block.values[own]), _centred(block.values[near])
                found = scores.imputed_score(w, calls[0], z[own], calls[1], z[near])
            else:
                found = scores.observed_score(w, trained.covariances[gene], z[own])
            counts = int((~absent).sum()), int(absent.sum()) * bool(len(near))
            tested.append((int(gene), *found, *counts))
        return tested

    regions = list(_regions(trained, variants, len(people)))
    return [row for part in workers.track("Imputing", test, regions) for row in part]


def _regions(
    trained: WeightedVariants, variants: AlignedVariants, people: int
) -> Iterator[tuple[str, int, int, Ints]]:
    """Runs of genes whose variants are few enough to read together."""
    spans = _spans(trained).with_row_index("gene").sort("start")
    for part in spans.partition_by("chrom"):
        chrom = part["chrom"][0]
        gene, start, end = part.select("gene", "start", "end").to_numpy().T
        run = variants.count(chrom, 0, start) // variants_per_region(2 * people)
        gaps = start[1:] > np.maximum.accumulate(end)[:-1] + 2 * scores.REACH_BP
        for rows in np.split(np.arange(len(gene)), np.flatnonzero(np.diff(run) | gaps) + 1):
            yield chrom, int(start[rows[0]]), int(end[rows].max()), gene[rows]


def _spans(trained: WeightedVariants) -> pl.DataFrame:
    """Where each model's variants lie. `pos` is that of its largest weight."""
    pos = pl.col("pos")
    largest = pos.get(pl.col("weight").abs().arg_max())
    by_gene = trained.weights.group_by("phenotype_id", maintain_order=True)
    return by_gene.agg(pl.first("chrom"), largest, start=pos.min(), end=pos.max())


def _centred(values: np.ndarray) -> Floats:
    """A missing call is at its variant's mean."""
    floats = as_floats(values).astype(float)
    return np.nan_to_num(floats - np.nanmean(floats, axis=1, keepdims=True), copy=False)


def _table(trained: WeightedVariants, tested: list[Tested], min_coverage: float) -> pl.DataFrame:
    _, z, coverage, used, imputed = np.array(sorted(tested)).T
    status = np.select(
        [np.isinf(z), used + imputed == 0, np.isnan(z) | (coverage < min_coverage - 1e-9)],
        [ZERO_PVAL, NO_SHARED_VARIANTS, LOW_COVERAGE],
        OK,
    )
    z = np.where(status == OK, z, np.nan)
    log_p, qval = tails.log_p_of_z(z), np.full(len(z), np.nan)
    qval[status == OK] = storey(np.exp(log_p[status == OK]), TWAS_FDR, 0).qvalues
    numbers = {
        "zscore": z,
        "pval": np.exp(log_p),
        "qval": qval,
        "num_used": used,
        "coverage": coverage,
        "status": status,
        "num_imputed": imputed,
        "mlog10p": tails.mlog10(log_p),
    }
    places = _spans(trained).select(
        pl.when(pl.col("chrom") != UNPLACED).then(name) for name in ("chrom", "pos")
    )
    table = trained.genes.hstack(pl.DataFrame(numbers, nan_to_null=True)).hstack(places)
    order = pl.Enum(sorted(places["chrom"].drop_nulls().unique(), key=chromosome_order))
    return (
        table.select("phenotype_id", "^gene_name$", *TWAS_COLUMNS)
        .cast(pl.Schema(TWAS_COLUMNS))
        .sort(pl.col("chrom").cast(order), "pos", "phenotype_id")
    )
