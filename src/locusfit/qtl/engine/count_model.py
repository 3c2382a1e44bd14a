"""The negative binomial null model of a gene's counts.

At the fitted means, the score test of a variant is weighted least squares on the working response
(y − μ) / μ, whose whitened values are the Pearson residuals. Their own spread sets the scale, so a
misjudged dispersion costs little. Among relatives, those residuals get a mixed model in turn.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.kernels import permuted
from locusfit.qtl.engine.association import Gram
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.mixed_model import MixedModel, Spectra
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.study.counts import CountScale, as_counts
from locusfit.stats.basis import row_dots
from locusfit.stats.count_slopes import NullFit
from locusfit.stats.negative_binomial import fit_counts
from locusfit.stats.ranks import rank_normal

_FEWEST_EXPRESSING = 10
_VALUES_AT_ONCE = 1 << 16


class Reads(NamedTuple):
    """A gene's counts and their library sizes, and among relatives the spectra of the kinship."""

    counts: Floats
    sizes: Floats
    spectra: Spectra | None


class Unadjusted(NullModel):
    """The model behind the kinship of counts, whose covariates each gene weights for itself.

    It lacks even an intercept. Among Pearson residuals a constant follows the weights, so it would
    take up a part of any effect that has moved them.
    """

    def __init__(self, plain: NullModel) -> None:
        super().__init__(plain.columns, plain.covariates[:, :0], plain.strata)
        self._basis = self._basis[:, :0]


class CountModel(NullModel):
    """One gene's weights on the covariates of a `plain` model, which may hold some variants."""

    scans_all_samples = True

    def __init__(
        self, plain: NullModel, means: Floats, dispersion: float, working: Floats, reads: Reads
    ) -> None:
        weights = means / (1 + dispersion * means)  # the precision of each sample's log count
        self._plain, self._roots = plain.least_squares, np.sqrt(weights / weights.mean())
        self.reads, spectra = reads, reads.spectra
        self.columns, self.strata = plain.columns, plain.strata
        self.variable, self.redundant = None, plain.redundant
        self._basis = np.linalg.qr(plain.basis * self._roots[:, None])[0]
        self._fitted = means, dispersion, self._basis
        self._mixed: MixedModel | None = None
        if spectra is not None:
            self._mixed = spectra.model_given(self._plain, self._basis.T, working * self._roots)
            self._basis, self.heritability = self._mixed.basis, self._mixed.heritability
            self.informative_share = self._mixed.informative_share

    @property
    def covariates(self) -> Floats:
        return self.least_squares.covariates

    def whiten(self, rows: Floats) -> Floats:
        weighted = rows * self._roots
        return weighted if self._mixed is None else self._mixed.whiten(weighted)

    def whiten_transposed(self, rows: Floats) -> Floats:
        return self._roots * (rows if self._mixed is None else self._mixed.whiten_transposed(rows))

    def by_sample(self, whitened: Floats) -> Floats:
        return self.narrowed(whitened)

    def unit_residuals(self, rows: Floats) -> tuple[Floats, Floats]:
        rest = self.residuals(rows)
        length = np.linalg.norm(rest, axis=-1, keepdims=True)
        return self.whiten_transposed(rest) / np.where(length > 0, length, np.inf), length[..., 0]

    def gram(self, columns: Sequence[Floats]) -> Gram:
        weighted = [self.narrowed(column) * self._roots for column in columns]
        if self._mixed is None:
            return Gram.of(weighted, self.basis)
        added = self.basis[:, self._mixed.rank :]
        gram = self._mixed.gram(weighted)
        if added.size:
            loads = self._mixed.whiten_transposed(added.T).T
            gram = gram.less([column @ loads for column in weighted])
        return gram

    @classmethod
    def grams(cls, models: Sequence[NullModel], columns: Sequence[Floats]) -> list[Gram]:
        """Without relatives, the variants are never weighted: two products serve every gene."""
        own = [model for model in models if isinstance(model, CountModel)]
        if len(columns) > 1 or own[0]._mixed is not None:
            return super().grams(models, columns)
        (column,), grams = columns, []
        samples, before = column.shape[1], row_dots(column, column)[:, None]
        squares = np.array([each.widened(each._roots**2, samples) for each in own]) @ (column**2).T
        for model, total in zip(own, squares, strict=True):
            along = model.widened(model.basis.T * model._roots, samples) @ column.T
            after = total - np.einsum("ij,ij->j", along, along)
            grams.append(Gram(before, after[:, None], after))
        return grams

    def full_slopes(self, variants: Floats, start: Floats) -> tuple[Floats, Floats]:
        """Each variant's slope and standard error at the fit that includes it, from the slope of
        one step. Among relatives, that fit's residuals get the null's mixed model."""
        null, slopes, errors = NullFit(self.reads.counts, *self._fitted), *np.empty((2, len(start)))
        step = max(1, _VALUES_AT_ONCE // len(self.columns))
        for own in (slice(first, first + step) for first in range(0, len(start), step)):
            fitted, residuals, columns = null.with_each(variants[own], start[own])
            if self._mixed is not None:
                residuals, columns = map(self._mixed.residuals, (residuals, columns))
            information = row_dots(columns, columns)
            further = row_dots(columns, residuals) / information
            squares = row_dots(residuals, residuals) - further**2 * information
            slopes[own] = fitted + further
            errors[own] = np.sqrt(np.maximum(squares, 0) / self.dof / information)
        return slopes, errors

    def normal_scores(self, working: Floats) -> Floats:
        """The working response whose Pearson residuals are rank-based inverse normal."""
        return rank_normal(working * self._roots) / self._roots

    def independent(self, values: Floats) -> Floats:
        """The whitened residuals by sample, of length 1, which permutations exchange."""
        errors = self.by_sample(self.residuals(values))
        return errors / np.linalg.norm(errors)

    def as_residuals(self, errors: Floats) -> Floats:
        """`unit_residuals` for such errors, as samples by permutations in float32."""
        basis = self.basis.astype(np.float32)
        rest = np.ascontiguousarray(self.widened(errors.T, len(basis)).T)
        permuted.unit_residuals(rest, basis @ (basis.T @ rest))
        if self._mixed is not None:
            rest = np.ascontiguousarray(self._mixed.whiten_transposed(rest.T).T, np.float32)
        rest *= self._roots.astype(np.float32)[:, None]
        return rest


def has_enough_counts(values: Floats) -> Bools:
    """For each row, do enough samples have a read for the covariates not to single them out?"""
    return (values > 0).sum(1) >= np.minimum(_FEWEST_EXPRESSING, np.isfinite(values).sum(1) / 2)


def under_count_model(
    phenotype: AdjustedPhenotype,
    means: Floats,
    dispersion: float,
    working: Floats,
    reads: Reads,
    given: Sequence[Floats] = (),
) -> AdjustedPhenotype:
    """The phenotype as its working response, which is in natural logarithms."""
    plain = phenotype.null_model.least_squares.given(given)
    model = CountModel(plain, means, dispersion, working, reads)
    residual, length = model.unit_residuals(working)
    return AdjustedPhenotype(phenotype.row, model, working, working, 1, residual, float(length))


def conditioned(phenotype: AdjustedPhenotype, variants: Sequence[Floats]) -> AdjustedPhenotype:
    """With the columns of some variants among the covariates, in any null model.

    Counts are fitted again, since those variants move the means, and so the weights.
    """
    model = phenotype.null_model
    if not isinstance(model, CountModel):
        return phenotype.under(model.given(variants))
    counts, sizes, _ = model.reads
    fit = fit_counts(counts[None], model.least_squares.given(variants).basis, sizes)
    working = counts / fit.means[0] - 1
    return under_count_model(
        phenotype, fit.means[0], fit.dispersions[0], working, model.reads, variants
    )


def full_fit(
    phenotype: AdjustedPhenotype, given: Sequence[Floats], variant: Floats
) -> tuple[float, float, float]:
    """A variant's slope, standard error and r² at the fit of the counts that includes it."""
    model = phenotype.null_model
    assert isinstance(model, CountModel)
    counts, sizes, _ = model.reads
    fit = fit_counts(counts[None], model.least_squares.given(given).basis, sizes, variant[None])
    working = fit.effects[0] * variant + counts / fit.means[0] - 1
    fitted = under_count_model(
        phenotype, fit.means[0], fit.dispersions[0], working, model.reads, given
    )
    fits = fitted.null_model.fit(Form.SINGLE, [variant[None]], fitted.residual[None])
    found = fits.effects(np.array(fitted.length))
    return found["slope"][0], found["slope_se"][0], fits.r2[0]


def fit_null_models(
    phenotypes: Sequence[AdjustedPhenotype],
    scale: CountScale,
    sizes: Floats,
    spectra: Spectra | None,
) -> list[AdjustedPhenotype]:
    """Phenotypes that least squares has adjusted, each in its own count model."""
    by_samples, fitted = defaultdict(list), {}
    for phenotype in phenotypes:
        by_samples[phenotype.null_model.samples_key].append(phenotype)
    for own in by_samples.values():
        plain = own[0].null_model.least_squares
        depths = sizes[plain.columns]
        counts = as_counts(np.array([y.raw for y in own]), scale, depths)
        fits = fit_counts(counts, plain.basis, depths)
        for y, row, means, spread in zip(own, counts, fits.means, fits.dispersions, strict=True):
            reads = Reads(row, depths, spectra)
            fitted[y] = under_count_model(y, means, spread, row / means - 1, reads)
    return [fitted[phenotype] for phenotype in phenotypes]
