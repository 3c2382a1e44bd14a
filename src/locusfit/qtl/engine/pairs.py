"""The result rows of chosen pairs of a phenotype and a variant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.qtl.engine.association import Fits
from locusfit.qtl.engine.coding import CODES, Form, recoded_channel
from locusfit.qtl.engine.count_model import CountModel
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.gaps import GappedModel, GappedRows
from locusfit.qtl.engine.interaction import full_model
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel, by_null_model

_ONE_STEP_ERROR = 0.15


@dataclass(frozen=True)
class Pairs:
    """`phenotypes[which[k]]` against row `rows[k]` of a design, each in its own null model."""

    design: VariantDesign
    phenotypes: Sequence[AdjustedPhenotype]
    which: Ints
    rows: Ints
    fits: Fits

    @classmethod
    def matched(cls, design: VariantDesign, phenotypes: Sequence[AdjustedPhenotype]) -> Self:
        """Each row of the design against its own phenotype."""
        each, residual = np.arange(len(phenotypes)), np.array([y.residual for y in phenotypes])
        fits = _fit(phenotypes, each, design.form, design.columns(each), residual)
        return cls(design, phenotypes, each, each, fits)

    def in_own_samples(self) -> "Pairs":
        """With each pair's variant coded in its phenotype's samples, where those are fewer."""
        samples = len(self.design.null_model.columns)
        if all(len(y.raw) == samples for y in self.phenotypes):
            return self
        return self.recoded(VariantDesign.masked)

    def recoded(self, code: Callable[[VariantDesign, Ints, Bools], VariantDesign]) -> "Pairs":
        """In the design that `code` makes of these rows, from the samples that each pair has."""
        samples = len(self.design.null_model.columns)
        observed = np.array([y.null_model.observed(samples) for y in self.phenotypes])
        design = code(self.design, self.rows, observed[self.which])
        return replace(self, design=design, rows=np.arange(len(self.rows)))

    @property
    def lengths(self) -> Floats:
        return np.array([phenotype.length for phenotype in self.phenotypes])[self.which]

    def table(self, sites: pl.DataFrame, genes: pl.DataFrame, leads: bool = False) -> pl.DataFrame:
        """`sites` are the block's, and `genes` the study's phenotypes. `leads` of counts keep the
        score test's one step, since they are fitted again later."""
        design, coded, rows, fits = self.design, self.design.coded, self.rows, self.fits
        row = np.array([phenotype.row for phenotype in self.phenotypes], np.int64)[self.which]
        numbers = {
            "_row": row,
            "_site": design.sites[rows],
            "_swapped": coded.swapped[rows],
            "_dof": fits.residual_dof,
            "_terms": fits.tested_terms,
            "n": np.array([len(y.raw) for y in self.phenotypes], np.int32)[self.which],
            "af": coded.af[rows],
            "ma_samples": coded.ma_samples[rows].astype(np.int32),
            "ma_count": coded.ma_count[rows],
            **fits.statistics(self.lengths),
        }
        if isinstance(self.phenotypes[0].null_model, CountModel) and not leads:
            self._finish_fits(numbers["slope"], numbers["slope_se"])
        if design.form is Form.PRODUCT:
            numbers |= full_model(design, rows, fits, self.phenotypes, self.which)
        swapped = pl.col("_swapped")
        return (
            pl.DataFrame(numbers, nan_to_null=True)
            .hstack(genes.select("phenotype_id", "^gene_name$", _start="start")[row])
            .hstack(sites[design.sites[rows]])
            .with_columns(
                pl.col("ma_count").cast(pl.Int32),
                start_distance=pl.col("pos") - pl.col("_start"),
                effect_allele=pl.when(swapped).then("other_allele").otherwise("effect_allele"),
                other_allele=pl.when(swapped).then("effect_allele").otherwise("other_allele"),
            )
        )

    def described(self, min_carriers: int | None) -> pl.DataFrame:
        """What `genes.tsv` adds for a lead. `best_model` needs `min_carriers`."""
        numbers = self._untransformed()
        if min_carriers is not None:
            numbers["best_model"] = self._best_models(min_carriers)
        shares = [self.phenotypes[k].null_model.heritability for k in self.which]
        return pl.DataFrame(numbers | ({} if None in shares else {"h2": np.array(shares)}))

    def _finish_fits(self, slope: Floats, error: Floats) -> None:
        """Replace the score test's one step by the full fit of the counts, where they differ.

        In standard errors, they seldom differ by more than the most that the step moves a log
        mean, times 1 + |z| / 2.
        """
        rows, place = np.unique(self.rows, return_inverse=True)
        reach = [np.abs(self.design.columns(some)[0]).max(1) for some in self.design.blocks(rows)]
        z = np.abs(slope) / np.maximum(error, 1e-300)
        moved = np.abs(slope) * np.concatenate([np.empty(0), *reach])[place]
        unfinished = np.flatnonzero(moved * (1 + z / 2) > _ONE_STEP_ERROR)
        for model, places in by_null_model(self.phenotypes, self.which[unfinished]).items():
            assert isinstance(model, CountModel)
            pairs = unfinished[places]  # variants with the same genotypes are fitted once
            _, first, twin = np.unique(slope[pairs] + 1j * error[pairs], True, True)
            for own in self.design.blocks(pairs[first]):
                variants = model.narrowed(self.design.columns(self.rows[own])[0])
                slope[own], error[own] = model.full_slopes(variants, slope[own])
            slope[pairs], error[pairs] = slope[pairs[first]][twin], error[pairs[first]][twin]

    def _in_design_samples(self, attribute: str) -> Floats:
        samples, own = len(self.design.null_model.columns), (self.phenotypes[k] for k in self.which)
        return np.array([y.null_model.widened(getattr(y, attribute), samples) for y in own])

    def _untransformed(self) -> dict[str, Array]:
        """The same fits on the phenotypes as they were read, and on unranked genotypes."""
        residual, length = self._in_design_samples("raw"), np.empty(len(self.rows))
        for model, places in _fitters(self.phenotypes, self.which, residual.shape[1]):
            own, length[places] = model.unit_residuals(model.narrowed(residual[places]))
            residual[places] = model.widened(own, residual.shape[1])
        columns = self.design.columns(self.rows, ranked=False)
        fits = _fit(self.phenotypes, self.which, self.design.form, columns, residual)
        found = fits.effects(length)
        return {"slope_raw": found["slope"], "slope_raw_se": found["slope_se"], "r2_raw": fits.r2}

    def _best_models(self, min_carriers: int) -> Array:
        """For additive fits, the one-term coding with the largest r². A tie goes to additive."""
        design, counts = self.design, self.design.coded.unranked
        residual = self._in_design_samples("residual")
        minor_is_ref, each = design.coded.af[self.rows] > 0.5, np.arange(len(self.rows))
        columns, allowed = [counts.centred(self.rows)], [np.full(len(each), 1 + 1e-9)]
        for model in CODES:
            channel, classes = recoded_channel(counts.values[self.rows], model, minor_is_ref)
            columns.append(channel.centred(each))
            allowed.append(classes[:, :2].min(1) >= min_carriers)
        which, residual = np.tile(self.which, len(columns)), np.tile(residual, (len(columns), 1))
        fits = _fit(self.phenotypes, which, Form.SINGLE, [np.vstack(columns)], residual)
        r2 = fits.r2.reshape(len(columns), -1) * allowed
        return np.array(["additive", *CODES])[np.argmax(r2, axis=0)]


def _fitters(
    phenotypes: Sequence[AdjustedPhenotype], which: Ints, samples: int
) -> list[tuple[NullModel | GappedRows, Ints]]:
    """The places in `which` that can be fitted together, in a design of so many samples."""
    if len({y.null_model for y in phenotypes}) == 1 and len(phenotypes[0].raw) == samples:
        return [(phenotypes[0].null_model, np.arange(len(which)))]
    models = [phenotypes[k].null_model for k in which.tolist()]
    gapped = {
        place: model
        for place, model in enumerate(models)
        if isinstance(model, GappedModel)
        and model is model.least_squares
        and len(model.columns) < samples
    }
    others = np.delete(np.arange(len(which)), list(gapped))
    found = [(m, others[places]) for m, places in by_null_model(phenotypes, which[others]).items()]
    return [*found, *([(GappedRows([*gapped.values()]), np.array([*gapped]))] if gapped else [])]


def _fit(
    phenotypes: Sequence[AdjustedPhenotype],
    which: Ints,
    form: Form,
    columns: Sequence[Floats],
    residual: Floats,
) -> Fits:
    """Each row of the columns against the same row of residuals, in its phenotype's model."""
    fitters = _fitters(phenotypes, which, residual.shape[1])
    if len(fitters) == 1:  # which needs no copies
        model = fitters[0][0]
        return model.fit(form, [model.narrowed(x) for x in columns], model.narrowed(residual))
    parts = [
        model.fit(
            form,
            [model.narrowed(column[places]) for column in columns],
            model.narrowed(residual[places]),
        )
        for model, places in fitters
    ]
    return Fits.joined(parts, [places for _, places in fitters])
