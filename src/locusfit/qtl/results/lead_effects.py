"""Leads' effects on a scale that populations or contexts have in common, and their errors'
correlation where those share donors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.genotypes.reading import as_floats
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.coding import Form, Verdict
from locusfit.qtl.engine.count_model import Reads, has_enough_counts, under_count_model
from locusfit.qtl.engine.null_model import AdjustedPhenotype, by_null_model
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.results.refit import Refit, refit_leads
from locusfit.qtl.study.counts import as_counts
from locusfit.qtl.study.study import Study
from locusfit.stats import tails
from locusfit.stats.basis import row_dots
from locusfit.stats.negative_binomial import LARGEST_EFFECT, Effect, allelic, fit_counts, per_allele

_LEAST_EIGENVALUE = 1e-6
_ENOUGH_DOF, _SMALL_SHARE = 20, 0.25


@dataclass(frozen=True)
class LeadEffects:
    """One analysis's fit of each lead. `n` is 0 without a fit, and `slope` NaN without a test.

    `leverage` and `errors` are leads by donors: each donor's weight in the slope, and residual.
    """

    n: Ints
    af: Floats
    slope: Floats
    slope_se: Floats
    pval: Floats
    dof: Floats
    leverage: Floats
    errors: Floats

    @classmethod
    def fit(
        cls,
        study: Study,
        analysis: Analysis,
        options: ScanOptions,
        leads: pl.DataFrame,
        workers: Workers,
        effect: Effect | None = None,
        donors: Ints | None = None,
    ) -> Self:
        """On untransformed values or, with an `effect`, on the counts behind them.

        `donors` numbers the donor of each of the study's samples.
        """
        plain = replace(options, maf=0, test="pearson", transform="none")
        width = 0 if donors is None else int(donors.max()) + 1
        numbers, by_donor = np.full((5, len(leads)), np.nan), np.zeros((2, len(leads), width))
        found = cls(np.zeros(len(leads), np.int32), *numbers, *by_donor)
        phenotypes = analysis.adjust(study, leads["_row"].unique().sort(), plain)[0]
        fitting = analysis.unmodelled if effect else analysis
        for refit in refit_leads(fitting, plain, leads, phenotypes, workers):
            design, own = refit.pairs.design, refit.pairs.phenotypes
            found.n[refit.places], found.af[refit.places] = len(refit.samples), design.coded.af
            kept = design.verdict == Verdict.TESTED
            if effect:
                kept &= has_enough_counts(np.array([y.raw for y in own]))
            if not len(rows := np.flatnonzero(kept)):
                continue
            places, columns = refit.places[rows], design.columns(rows)
            own = [own[row] for row in rows.tolist()]
            if effect:
                chroms = leads["chrom"].gather(places)
                own, columns = _on_counts(analysis, refit, rows, chroms, effect)
            found._fill(
                places, design.form, own, columns, None if donors is None else donors[refit.samples]
            )
        return found

    def _fill(
        self,
        places: Ints,
        form: Form,
        phenotypes: Sequence[AdjustedPhenotype],
        columns: Sequence[Floats],
        donors: Ints | None,
    ) -> None:
        for model, rows in by_null_model(phenotypes, np.arange(len(places))).items():
            if model.dof < len(columns):
                continue
            own, at, parts = [phenotypes[k] for k in rows], places[rows], [c[rows] for c in columns]
            fits = model.fit(form, parts, np.array([y.residual for y in own]))
            found = fits.statistics(np.array([y.length for y in own]))
            usable = np.where(found["slope_se"] > 0, 1, np.nan)
            self.slope[at], self.slope_se[at] = found["slope"] * usable, found["slope_se"] * usable
            self.pval[at], self.dof[at] = found["pval_nominal"] * usable, fits.residual_dof
            if donors is None:
                continue
            w, adjusted = fits.weights.T[:, :, None], [model.residuals(part) for part in parts]
            axes = [w[0] * adjusted[0]]
            leverage, errors = axes[0], model.residuals(np.array([y.values for y in own]))
            if len(parts) == 2:
                axes.append(w[1] * adjusted[0] + w[2] * adjusted[1])
                leverage = axes[1] if form is Form.PRODUCT else w[0] * axes[0] + w[1] * axes[1]
            for axis in axes:
                errors -= row_dots(errors, axis)[:, None] * axis
            np.add.at(self.leverage, (at[:, None], donors), model.by_sample(leverage))
            np.add.at(self.errors, (at[:, None], donors), model.by_sample(errors))


def _on_counts(
    analysis: Analysis, refit: Refit, rows: Ints, chroms: pl.Series, effect: Effect
) -> tuple[list[AdjustedPhenotype], list[Floats]]:
    """The working responses and columns of negative binomial fits that include the variant."""
    assert analysis.count_scale is not None and analysis.library_sizes is not None
    design, own = refit.pairs.design, [refit.pairs.phenotypes[row] for row in rows]
    sizes = analysis.library_sizes[design.null_model.columns]
    counts = as_counts(np.array([y.raw for y in own]), analysis.count_scale, sizes)
    genotypes = design.columns(rows)[0]
    if effect is allelic:
        mean = np.nanmean(as_floats(refit.genotypes[rows]), axis=1, keepdims=True, dtype=float)
        genotypes = ((genotypes + mean) / analysis.variants.source.ploidy).clip(0, 1)
    fits = fit_counts(counts, design.null_model.basis, sizes, genotypes, effect)
    column = effect(fits.effects, genotypes)[1]
    working = fits.effects[:, None] * column + counts / fits.means - 1
    reads = (
        Reads(row, sizes, analysis.spectra(chromosome_key(chrom)))
        for row, chrom in zip(counts, chroms, strict=True)
    )
    fitted = list(map(under_count_model, own, fits.means, fits.dispersions, working, reads))
    return fitted, [column - column.mean(1, keepdims=True)]


def fold_changes(
    study: Study, analysis: Analysis, options: ScanOptions, genes: pl.DataFrame, workers: Workers
) -> pl.DataFrame:
    """Add each lead's `log2_afc`: how much more a haplotype with the effect allele is expressed.

    A count model's leads also get the slope of their full fit.
    """
    leads, numbers = genes.drop_nulls("_site"), {}
    if analysis.variant_type == "snp" and options.model == "additive" and analysis.terms == 1:
        found = LeadEffects.fit(study, analysis, options, leads, workers, allelic)
        numbers["log2_afc"] = found.slope.clip(-LARGEST_EFFECT, LARGEST_EFFECT) / np.log(2)
        numbers["log2_afc_se"] = found.slope_se / np.log(2)
    if analysis.negbin:
        found = LeadEffects.fit(study, analysis, options, leads, workers, per_allele)
        squares = (found.slope / found.slope_se) ** 2
        numbers |= {"slope_raw": found.slope, "slope_raw_se": found.slope_se}
        for name, full in (("slope", found.slope), ("slope_se", found.slope_se)):
            numbers[name] = np.where(np.isnan(full), leads[name], full)
        numbers["r2_raw"] = squares / (squares + found.dof)
    table = leads.select("_row").with_columns(**numbers).fill_nan(None)
    return genes.drop(numbers, strict=False).join(table, "_row", "left", maintain_order="left")


@dataclass(frozen=True)
class JointEffects:
    """Leads by analyses, with each lead's `correlation` of their errors."""

    slope: Floats
    slope_se: Floats
    dof: Floats
    correlation: Floats

    @classmethod
    def of(cls, effects: Sequence[LeadEffects]) -> Self:
        """The correlation is that of shared donors' residuals, times their share in the slopes."""
        slope, slope_se, dof, leverage, errors = (
            np.stack([getattr(each, name) for each in effects], axis=1)
            for name in ("slope", "slope_se", "dof", "leverage", "errors")
        )
        present = (errors != 0).swapaxes(1, 2).astype(float)
        spread, weight = errors**2 @ present, leverage**2 @ present
        weight /= np.maximum(weight.diagonal(0, 1, 2), 1e-300)[:, :, None]
        factor = np.sqrt(weight / np.maximum(spread, 1e-300))
        correlation = errors @ errors.swapaxes(1, 2) * factor * factor.swapaxes(1, 2)
        correlation[:, *np.diag_indices(len(effects))] = 1
        return cls(slope, slope_se, dof, positive_definite(correlation))

    def without_smallest(self) -> Self:
        """Less the analyses whose few samples would leave Hotelling's test of all the others with
        hardly any degrees of freedom. The choice is blind to the effects, and keeps two."""
        slope_se = self.slope_se.copy()
        for errors, dof in zip(slope_se, self.dof, strict=True):
            kept = sorted(np.flatnonzero(errors > 0), key=dof.__getitem__, reverse=True)
            while (
                len(kept) > 2
                and dof[kept[-1]] < _SMALL_SHARE * dof[kept[0]]
                and len(kept) / np.sum(1 / dof[kept]) - len(kept) + 2 < _ENOUGH_DOF
            ):
                errors[kept.pop()] = np.nan
        return replace(self, slope_se=slope_se)

    def common_weights(self, lead: int) -> tuple[Ints, Floats, Floats]:
        """The analyses that tested a lead; the weights on their z-scores that give the z-score of
        a common effect; and the part of those z-scores that such an effect does not explain."""
        kept = np.flatnonzero(self.slope_se[lead] > 0)
        unit = 1 / self.slope_se[lead, kept]
        weights = np.linalg.solve(self.correlation[lead][kept][:, kept], unit)
        size, z = np.sqrt(weights @ unit) or 1, self.slope[lead, kept] * unit
        return kept, weights / size, z - unit * (weights @ z) / size**2

    def heterogeneity(self, lead: int) -> tuple[float, int, float]:
        """Cochran's Q for correlated estimates, its degrees of freedom, and those of the errors."""
        kept, _, rest = self.common_weights(lead)
        q = rest @ np.linalg.solve(self.correlation[lead][kept][:, kept], rest)
        return float(q), len(kept) - 1, len(kept) / (np.sum(1 / self.dof[lead, kept]) or 1)


def log_p_of_difference(q: float, df: int, error_dof: float) -> float:
    """Hotelling's test, since the errors' covariance is estimated. NaN if it cannot be."""
    left = error_dof - df + 1
    if df < 1 or left < 1:
        return np.nan
    return float(tails.log_p_of_f(max(q, 0) * left / (df * error_dof), df, left))


def positive_definite(correlations: Floats) -> Floats:
    """Matrices whose entries come from different donors need not be."""
    values, axes = np.linalg.eigh(correlations)
    floor = np.maximum(-values[..., :1], _LEAST_EIGENVALUE)
    mended = axes * np.maximum(values, floor)[..., None, :] @ axes.swapaxes(-1, -2)
    size = np.sqrt(mended.diagonal(0, -2, -1))
    return mended / size[..., None] / size[..., None, :]
