"""The result rows of chosen pairs of a phenotype and a variant."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from locusfit.arrays import Array, Floats, Ints
from locusfit.qtl.engine.association import Fits, fit_rows
from locusfit.qtl.engine.coding import CODES, Form, recoded_channel
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.interaction import full_model
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.stats.basis import unit_residuals


@dataclass(frozen=True)
class Pairs:
    """`traits[trait[k]]` against row `rows[k]` of a design. `dots` is columns by pairs."""

    design: VariantDesign
    traits: Sequence[AdjustedPhenotype]
    trait: Ints
    rows: Ints
    dots: Floats

    @property
    def fits(self) -> Fits:
        design = self.design
        return Fits(design.form, design.gram.weights[self.rows], self.dots, design.dof)

    def table(self, sites: pl.DataFrame, phenotypes: pl.DataFrame) -> pl.DataFrame:
        """`sites` are the block's, and `phenotypes` the study's."""
        design, coded, rows, fits = self.design, self.design.coded, self.rows, self.fits
        phenotype = np.array([trait.phenotype for trait in self.traits], np.int64)[self.trait]
        length = np.array([trait.length for trait in self.traits])[self.trait]
        numbers = {
            "_row": phenotype,
            "_site": design.sites[rows],
            "_swapped": coded.swapped[rows],
            "_dof": fits.residual_dof,
            "_terms": fits.tested_terms,
            "n": np.full(len(rows), len(design.cohort.columns), np.int32),
            "af": coded.af[rows],
            "ma_samples": coded.ma_samples[rows].astype(np.int32),
            "ma_count": coded.ma_count[rows],
            **fits.statistics(length),
        }
        if design.form is Form.PRODUCT:
            numbers |= full_model(design, rows, self.traits, self.trait)
        swapped = pl.col("_swapped")
        return (
            pl.DataFrame(numbers, nan_to_null=True)
            .hstack(phenotypes.select("phenotype_id", _start="start")[phenotype])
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
        raw = np.array([self.traits[k].raw for k in self.trait])
        residual, length = unit_residuals(raw, design.basis)
        fits = fit_rows(
            design.form, design.columns(self.rows, ranked=False), residual, design.basis
        )
        return {"slope_raw": fits.effects(length)["slope"], "r2_raw": fits.r2}

    def best_models(self, min_carriers: int) -> Array:
        """For additive fits, the one-term coding with the largest r². A tie goes to additive."""
        design, counts = self.design, self.design.coded.unranked
        residual = np.array([self.traits[k].residual for k in self.trait])
        minor_is_ref, each = design.coded.af[self.rows] > 0.5, np.arange(len(self.rows))
        r2 = [
            fit_rows(Form.SINGLE, [counts.centred(self.rows)], residual, design.basis).r2
            * (1 + 1e-9)
        ]
        for model in CODES:
            channel, classes = recoded_channel(counts.values[self.rows], model, minor_is_ref)
            fits = fit_rows(Form.SINGLE, [channel.centred(each)], residual, design.basis)
            r2.append(fits.r2 * (classes[:, :2].min(1) >= min_carriers))
        return np.array(["additive", *CODES])[np.argmax(r2, axis=0)]
