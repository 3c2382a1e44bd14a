"""Expression models as a TWAS needs them: weights, their variants and their covariances."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.formats.predixcan import read_covariances, read_database, unspaced
from locusfit.qtl.models.result import ExpressionModels

UNPLACED = "unplaced"


@dataclass(frozen=True)
class WeightedVariants:
    """Gene k has the rows of `weights` from `bounds[k]` to `bounds[k + 1]`.

    A weight's `site` is its row in `sites`, which are in order of position. A database without
    positions has its variants numbered along the chromosome `UNPLACED`.
    """

    genes: pl.DataFrame
    weights: pl.DataFrame
    sites: pl.DataFrame
    bounds: Ints
    covariances: list[Floats]
    paths: tuple[Path, ...]

    @classmethod
    def read(cls, models: ExpressionModels | Path, covariance: Path | None) -> Self:
        if isinstance(models, ExpressionModels):
            database = models.folder / "predixcan.db"
            covariance = covariance or models.folder / "predixcan.cov.txt.gz"
        elif covariance is None:
            raise InputError(f"Give the covariance file that goes with {models}, as --covariance.")
        else:
            database = models
        genes, weights = read_database(database)
        if weights.is_empty():
            raise InputError(f"No gene in {database} has a model with any weight.")
        sizes = weights.group_by("phenotype_id", maintain_order=True).len("num_weights")
        genes = sizes.join(genes, "phenotype_id", "left", maintain_order="left")
        bounds = np.r_[0, np.cumsum(sizes["num_weights"].to_numpy(), dtype=np.int64)]
        matrices = read_covariances(covariance, weights, bounds)
        if isinstance(models, ExpressionModels):
            genes, weights = _as_trained(genes, weights, models)
        else:
            weights = weights.with_columns(af=np.nan)
        weights = _placed(weights)
        site = ["chrom", "pos", "variant_id", "effect_allele", "other_allele"]
        sites = weights.unique(site, keep="first").select(*site, "af").sort(site)
        weights = weights.join(
            sites.select(site).with_row_index("site"), site, nulls_equal=True, maintain_order="left"
        )
        return cls(genes, weights, sites, bounds, matrices, (database, covariance))

    @property
    def has_positions(self) -> bool:
        return self.sites["chrom"][0] != UNPLACED


def _as_trained(
    genes: pl.DataFrame, weights: pl.DataFrame, models: ExpressionModels
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """With the study's own IDs, which the database may simplify, and the allele frequencies."""
    place = pl.concat_str(
        "chrom", "pos", "other_allele", "effect_allele", separator="_", ignore_nulls=True
    )
    known = models.weights.group_by("variant_id", maintain_order=True).agg(
        pl.first("chrom", "pos"), pl.mean("af"), place=place.first()
    )
    known = pl.concat([known, known.with_columns(place="variant_id")]).with_columns(
        unspaced("place")
    )
    weights = weights.drop("variant_id", "chrom", "pos").with_columns(unspaced("place"))
    weights = weights.join(
        known.unique("place", keep="first"), "place", "left", maintain_order="left"
    )
    ids = models.genes.select(unspaced("phenotype_id").alias("key"), "phenotype_id").unique("key")
    return genes.with_columns(pl.col("phenotype_id").replace(*ids.get_columns())), weights


def _placed(weights: pl.DataFrame) -> pl.DataFrame:
    """With a chromosome key and a position for each weight."""
    if weights["pos"].has_nulls():
        number = pl.col("variant_id").rank("dense").cast(pl.Int64)
        return weights.with_columns(chrom=pl.lit(UNPLACED), pos=number)
    keys = {name: chromosome_key(name) for name in weights["chrom"].unique()}
    return weights.with_columns(pl.col("chrom").replace(keys))
