"""`impute`: predicts expression in new people from trained models."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Array, Floats
from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import match_chromosomes
from locusfit.io.formats.samples import read_labels
from locusfit.io.genotypes.open import Genotypes, open_genotypes
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.output.ownership import RUN_FILE
from locusfit.io.output.parts import write_parts
from locusfit.io.stamps import steady_inputs
from locusfit.io.table.sheets import paths_of
from locusfit.parameters import FilePath, TableSource, checked, documented
from locusfit.progress import progress_bar
from locusfit.qtl.models.matching import (
    OUTCOME_SCHEMA,
    match,
    refuse_other_coding,
    strand_of_genotypes,
    with_frequencies,
)
from locusfit.qtl.models.result import ExpressionModels, load_models
from locusfit.qtl.results.names import with_gene_names
from locusfit.qtl.study.parameters import IMPUTE_PARAMETERS
from locusfit.qtl.study.regions import variant_regions
from locusfit.qtl.study.study import POOLED
from locusfit.regression.display import Summarised, Summary, facts

_MOSTLY_MISSING = (
    "Most of the weight was not found, so cv_r2 overstates these predictions. Check the genome "
    "build."
)


@dataclass(frozen=True, repr=False)
class Imputed(Summarised):
    """`expression` has a row for each gene with a model, missing where none of it was found.

    `coverage` has the `num_weights` of each model, `num_found`, and the `share_found` of its
    absolute weight.
    """

    expression: pl.DataFrame
    coverage: pl.DataFrame
    matches: Mapping[str, int]
    notes: tuple[str, ...]
    inputs: tuple[Path, ...]

    def summary(self) -> Summary:
        found, whole = pl.col("num_found"), pl.col("num_weights")
        models = {
            "complete": len(self.coverage.filter(found == whole)),
            "partly found": len(self.coverage.filter(found > 0, found < whole)),
            "not found (NA)": len(self.coverage.filter(found == 0)),
        }
        share = self.coverage.select(pl.mean("share_found")).item()
        return Summary(
            f"Predicted {counted(len(self.coverage) - models['not found (NA)'], 'gene')} in "
            f"{counted(self.expression.width - 1, 'sample')}, from {share:.0%} of each model's "
            "weight on average.",
            [
                facts({name: f"{count:,}" for name, count in table.items()}, title)
                for title, table in (("Models", models), ("Variants", self.matches))
            ],
            [*self.notes, *[_MOSTLY_MISSING] * (share < 0.5)],
        )

    @checked
    def save(self, path: FilePath) -> Path | None:
        """Write the predictions as the name asks, never over an input, and the coverage beside.

        Returns the latter's path, or None if `path` is a pipe.
        """
        target = Path(path).expanduser()
        write_parts([self.expression], target, self.inputs)
        if not target.is_file():
            return None
        beside = Path(f"{target}.coverage.tsv")
        write_parts([self.coverage], beside, self.inputs)
        return beside


@checked
@documented(IMPUTE_PARAMETERS, models="What `train` returned, or its folder.")
@steady_inputs
def impute(
    models: ExpressionModels | FilePath,
    genotypes: Genotypes,
    *,
    variant_positions: TableSource | None = None,
    populations: TableSource | None = None,
    population_column: str = "population",
) -> Imputed:
    """Each prediction is the sum of weight times copies of the effect allele.

    Variants are matched by position and alleles, on either strand. With models trained in
    populations, a sample gets the weights of its label in `populations`, or else their mean.
    """
    trained = models if isinstance(models, ExpressionModels) else load_models(models)
    if trained.weights.is_empty():
        raise InputError(f"No gene in {trained.folder} has a model with any weight.")
    source = open_genotypes(genotypes, positions=variant_positions)
    if "phenotype_id" in source.samples:
        raise InputError("A sample is named phenotype_id, as the first column is. Rename it.")
    labels, notes = _labels(trained, source, populations, population_column)
    weights = _with_pooled(trained).filter(pl.col("population").is_in([POOLED, *labels]))
    genes = weights["phenotype_id"].unique(maintain_order=True)
    weights = weights.with_columns(gene=pl.col("phenotype_id").cast(pl.Enum(genes)).to_physical())
    frequencies = trained.weights.group_by("variant_id").agg(af=pl.col("af").dot("n") / pl.sum("n"))
    weights = weights.drop("af", strict=False).join(
        frequencies, "variant_id", maintain_order="left"
    )
    predicted, outcomes = _predict(weights, source, np.array(labels), len(genes))
    refuse_other_coding(outcomes)
    found = outcomes.filter("used")
    variants = weights.unique("variant_id", maintain_order=True).join(
        outcomes, "variant_id", "left", maintain_order="left"
    )
    if found.is_empty():
        examples = (
            f"{chrom}:{pos}" for chrom, pos in variants.select("chrom", "pos").head(3).rows()
        )
        raise InputError(
            f"None of the models' {counted(len(variants), 'variant')} (such as "
            f"{listing(examples)}) is in the genotypes with the same position and alleles. Check "
            "that both use the same genome build, and the same IDs if either names no alleles."
        )
    size, present = (
        pl.col("weight").abs(),
        pl.col("variant_id").is_in(found["variant_id"].implode()),
    )
    coverage = (
        weights.filter(population=POOLED)
        .group_by("phenotype_id", maintain_order=True)
        .agg(
            num_weights=pl.len(),
            num_found=present.sum(),
            share_found=(size * present).sum() / size.sum(),
        )
    )
    coverage = with_gene_names(coverage, trained.genes)
    predicted[coverage["num_found"].to_numpy() == 0] = np.nan
    expression = pl.DataFrame(predicted, list(source.samples), orient="row", nan_to_null=True)
    how = variants["match"].fill_null("not found").value_counts().sort("match")
    own = (trained.folder / name for name in (*trained.run["files"], RUN_FILE))
    inputs = *own, *source.paths, *paths_of(variant_positions), *paths_of(populations)
    return Imputed(expression.insert_column(0, genes), coverage, dict(how.rows()), notes, inputs)


def _labels(
    trained: ExpressionModels, source: GenotypeSource, populations: Any, column: str
) -> tuple[list[str], tuple[str, ...]]:
    known = trained.run["populations"]
    if populations is not None and not known:
        raise InputError(
            "These models were trained without populations, so --populations does not apply."
        )
    given = {} if populations is None else read_labels(populations, column, source.samples)
    labels = [
        label if (label := given.get(name)) and label in known else POOLED
        for name in source.samples
    ]
    others = [name for name, label in zip(source.samples, labels, strict=True) if label == POOLED]
    note = (
        f"{counted(len(others), 'sample')} ({listing(others, 3)}) had no label among "
        f"{listing(known)}, and got the mean of those populations' weights."
    )
    return labels, (note,) if known and others else ()


def _with_pooled(trained: ExpressionModels) -> pl.DataFrame:
    """The weights of each population, and their mean by sample size.

    A population in which a gene was not measured takes that mean, rather than predict 0.
    """
    weights = trained.weights
    if "population" not in weights.columns:
        return weights.with_columns(population=pl.lit(POOLED))
    share = pl.col("n") / pl.col("total")
    pooled = (
        weights.join(
            trained.genes.select("phenotype_id", total="n"), "phenotype_id", maintain_order="left"
        )
        .group_by("phenotype_id", "variant_id", maintain_order=True)
        .agg(
            pl.first("effect_allele", "other_allele", "chrom", "pos"),
            weight=(pl.col("weight") * share).sum(),
        )
        .with_columns(population=pl.lit(POOLED))
    )
    borrowed = (
        pooled.join(
            trained.genes.filter(trained.genes[f"cv_r2_{name}"].is_null()),
            "phenotype_id",
            "semi",
            maintain_order="left",
        ).with_columns(population=pl.lit(name))
        for name in trained.run["populations"]
    )
    return pl.concat([pooled, weights.select(pooled.columns), *borrowed])


def _predict(
    weights: pl.DataFrame, source: GenotypeSource, labels: np.ndarray, genes: int
) -> tuple[Floats, pl.DataFrame]:
    """Genes by samples, and what became of each variant that the genotypes have."""
    predicted = np.zeros((genes, len(labels)))
    found = [pl.DataFrame(schema=OUTCOME_SCHEMA)]
    parts = list(_by_region(weights, source))
    strand = strand_of_genotypes(
        (here, source.read(*span, np.arange(1)).sites) for span, here in parts
    )
    with progress_bar("Predicting", len(parts)) as advance:
        for span, here in parts:
            block = source.read(*span, np.arange(len(labels)))
            sites = with_frequencies(block, source.ploidy)
            matched = match(here, sites, strand)
            found.append(matched.drop("site", "swapped"))
            matched = matched.filter("used")
            counts = _effect_copies(block.values, sites, matched, source.ploidy)
            matched = matched.select("variant_id").with_row_index("row")
            for part in here.join(matched, "variant_id", maintain_order="left").partition_by(
                "gene", "population"
            ):
                members = np.flatnonzero(labels == part["population"][0])
                copies = counts[part["row"].to_numpy()]
                predicted[part["gene"][0], members] += (
                    part["weight"].to_numpy() @ copies[:, members]
                )
            advance(1)
    return predicted, pl.concat(found)


def _by_region(
    weights: pl.DataFrame, source: GenotypeSource
) -> Iterator[tuple[tuple[str, int, int], pl.DataFrame]]:
    """Each span of the genotypes that is to be read at once, and the weights that lie in it."""
    names = match_chromosomes(weights["chrom"].unique().to_list(), list(source.variant_counts))
    for chrom, start, end in variant_regions(source, len(source.samples)):
        ours = [name for name, theirs in names.items() if chrom in theirs]
        here = weights.filter(pl.col("chrom").is_in(ours), pl.col("pos").is_between(start, end))
        if len(here):
            pos = here["pos"].to_numpy()
            yield (chrom, int(pos.min()), int(pos.max())), here


def _effect_copies(
    values: Array, sites: pl.DataFrame, matched: pl.DataFrame, ploidy: int
) -> Floats:
    """Copies of each matched variant's effect allele, with a missing call at the variant's mean."""

    def filled(rows: pl.Series) -> Floats:
        copies = as_floats(values[rows.to_numpy()]).astype(float)
        return np.where(np.isnan(copies), np.nanmean(copies, axis=1, keepdims=True), copies)

    copies, swapped = filled(matched["site"]), matched["swapped"].to_numpy()
    copies[swapped] = ploidy - copies[swapped]
    # The reference allele is what every alternative leaves. An indel does not change a SNP.
    is_snp = pl.concat_str("effect_allele", "other_allele").str.len_bytes() == 2
    alleles = sites.with_columns(is_snp=is_snp)
    keys = ["pos", "other_allele", "is_snp"]
    thirds = (
        matched.with_row_index("row")
        .filter("swapped")
        .join(alleles, "site")
        .join(alleles.unique([*keys, "effect_allele"], keep="first"), keys, suffix="_third")
        .filter(pl.col("effect_allele").ne_missing(pl.col("effect_allele_third")))
    )
    np.subtract.at(copies, thirds["row"].to_numpy(), filled(thirds["site_third"]))
    return copies.clip(min=0)
