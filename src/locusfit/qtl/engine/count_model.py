"""The negative binomial null model of a gene's counts.

At the fitted means, the score test of a variant is weighted least squares on the working response
(y − μ) / μ, whose whitened values are the Pearson residuals. Their own spread sets the scale, so a
misjudged dispersion costs little. Among relatives, those residuals get a mixed model in turn.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.kernels import permuted
from locusfit.qtl.engine.association import Gram
from locusfit.qtl.engine.mixed_model import MixedModel, Spectrum
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.study.counts import CountScale, as_counts
from locusfit.stats.basis import row_dots
from locusfit.stats.negative_binomial import fit_counts

_FEWEST_EXPRESSING = 10


class CountModel(NullModel):
    """One gene's weights on the covariates of a `plain` model."""

    scans_all_samples = True

    def __init__(
        self, plain: NullModel, weights: Floats, working: Floats, spectrum: Spectrum | None
    ) -> None:
        self._plain, self._roots = plain, np.sqrt(weights / weights.mean())
        self.columns, self.strata = plain.columns, plain.strata
        self.variable, self.redundant = None, plain.redundant
        self._basis = np.linalg.qr(plain.basis * self._roots[:, None])[0]
        self._mixed: MixedModel | None = None
        if spectrum is not None:
            self._mixed = spectrum.model_given(plain, self._basis.T, working * self._roots)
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
    phenotype: AdjustedPhenotype, weights: Floats, working: Floats, spectrum: Spectrum | None
) -> AdjustedPhenotype:
    """The phenotype as its working response, which is in natural logarithms."""
    model = CountModel(phenotype.null_model.least_squares, weights, working, spectrum)
    residual, length = model.unit_residuals(working)
    return AdjustedPhenotype(phenotype.row, model, working, working, 1, residual, float(length))


def fit_null_models(
    phenotypes: Sequence[AdjustedPhenotype],
    scale: CountScale,
    sizes: Floats,
    spectrum: Spectrum | None,
) -> list[AdjustedPhenotype]:
    """Phenotypes that least squares has adjusted, each in its own count model."""
    by_samples, fitted = defaultdict(list), {}
    for phenotype in phenotypes:
        by_samples[phenotype.null_model.samples_key].append(phenotype)
    for own in by_samples.values():
        plain = own[0].null_model.least_squares
        counts = as_counts(np.array([y.raw for y in own]), scale, sizes[plain.columns])
        fits = fit_counts(counts, plain.basis, sizes[plain.columns])
        for y, *fit in zip(own, fits.weights, counts / fits.means - 1, strict=True):
            fitted[y] = under_count_model(y, fit[0], fit[1], spectrum)
    return [fitted[phenotype] for phenotype in phenotypes]
