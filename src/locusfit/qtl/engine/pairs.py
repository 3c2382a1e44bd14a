"""The result rows of chosen pairs of a phenotype and a variant."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Array, Floats, Ints
from locusfit.qtl.engine.association import Fits
from locusfit.qtl.engine.coding import CODES, Form, recoded_channel
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.interaction import full_model
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.stats.basis import row_dots


@dataclass(frozen=True)
class Pairs:
    """`phenotypes[which[k]]` against row `rows[k]` of a design. `dots` is columns by pairs."""

    design: VariantDesign
    phenotypes: Sequence[AdjustedPhenotype]
    which: Ints
    rows: Ints
    dots: Floats

    @classmethod
    def matched(cls, design: VariantDesign, phenotypes: Sequence[AdjustedPhenotype]) -> Self:
        """Each row of the design against its own phenotype."""
        each, residual = np.arange(len(phenotypes)), np.array([y.residual for y in phenotypes])
        dots = np.array([row_dots(column, residual) for column in design.columns(each)])
        return cls(design, phenotypes, each, each, dots)

    @property
    def fits(self) -> Fits:
        return self.design.fits(self.rows, self.dots)

    @property
    def lengths(self) -> Floats:
        return np.array([phenotype.length for phenotype in self.phenotypes])[self.which]

    def table(self, sites: pl.DataFrame, genes: pl.DataFrame) -> pl.DataFrame:
        """`sites` are the block's, and `genes` the study's phenotypes."""
        design, coded, rows, fits = self.design, self.design.coded, self.rows, self.fits
        row = np.array([phenotype.row for phenotype in self.phenotypes], np.int64)[self.which]
        numbers = {
            "_row": row,
            "_site": design.sites[rows],
            "_swapped": coded.swapped[rows],
            "_dof": fits.residual_dof,
            "_terms": fits.tested_terms,
            "n": np.full(len(rows), len(design.null_model.columns), np.int32),
            "af": coded.af[rows],
            "ma_samples": coded.ma_samples[rows].astype(np.int32),
            "ma_count": coded.ma_count[rows],
            **fits.statistics(self.lengths),
        }
        if design.form is Form.PRODUCT:
            numbers |= full_model(design, rows, self.phenotypes, self.which)
        swapped = pl.col("_swapped")
        return (
            pl.DataFrame(numbers, nan_to_null=True)
            .hstack(genes.select("phenotype_id", _start="start")[row])
            .hstack(sites[design.sites[rows]])
            .with_columns(
                pl.col("ma_count").cast(pl.Int32),
                start_distance=pl.col("pos") - pl.col("_start"),
                effect_allele=pl.when(swapped).then("other_allele").otherwise("effect_allele"),
                other_allele=pl.when(swapped).then("effect_allele").otherwise("other_allele"),
            )
        )

    def untransformed(self) -> dict[str, Array]:
        """The same fits on the phenotypes as they were read, and on unranked genotypes."""
        design = self.design
        raw = np.array([self.phenotypes[k].raw for k in self.which])
        residual, length = design.null_model.unit_residuals(raw)
        fits = design.null_model.fit(design.form, design.columns(self.rows, ranked=False), residual)
        return {"slope_raw": fits.effects(length)["slope"], "r2_raw": fits.r2}

    def best_models(self, min_carriers: int) -> Array:
        """For additive fits, the one-term coding with the largest r². A tie goes to additive."""
        design, counts = self.design, self.design.coded.unranked
        residual = np.array([self.phenotypes[k].residual for k in self.which])
        minor_is_ref, each = design.coded.af[self.rows] > 0.5, np.arange(len(self.rows))
        fit = design.null_model.fit
        r2 = [fit(Form.SINGLE, [counts.centred(self.rows)], residual).r2 * (1 + 1e-9)]
        for model in CODES:
            channel, classes = recoded_channel(counts.values[self.rows], model, minor_is_ref)
            fits = fit(Form.SINGLE, [channel.centred(each)], residual)
            r2.append(fits.r2 * (classes[:, :2].min(1) >= min_carriers))
        return np.array(["additive", *CODES])[np.argmax(r2, axis=0)]
