"""The linear mixed model: errors with the covariance h·K + d·D + (1 − h − d)·I, up to scale.

K is the kinship and D marks samples of one donor. With the covariates projected out, K is
diagonalised once. Each phenotype's REML fit is then a search over weighted sums, on a grid of
*levels* of h and d, and phenotypes of one level share a model.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.qtl.engine.association import Gram
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.stats.basis import extend_basis, residuals, row_dots

# A little heritability matters where ancestry gives K a few very large eigenvalues.
_HERITABILITIES = np.r_[0, 0.001, 0.002, 0.005, 0.01, np.arange(1, 50) / 50]
_DONOR_SHARES = np.array([0, 0.2, 0.4, 0.6, 0.8, 0.92, 0.98])  # of what K does not explain
_CAPPED_LOADS, _LEAST_SHARE, _FEWEST_DIRECTIONS = 0.9, 0.1, 5
_SPARE_DIRECTIONS = 2
_LEAST_REPEATS = 0.03
_COARSE_STEP = 6
_NOTHING_LEFT, _TIED = 1e-7, 1e-6


class _LevelFits(NamedTuple):
    """Each phenotype's likeliest level of a spectrum, and the directions that they all lack."""

    levels: Ints
    deviances: Floats
    gaps: Floats


class Spectrum:
    """The `axes` (samples by directions) that the covariates leave, and that diagonalise K.

    `variances` is levels by directions. D is diagonal there if every donor has equally many
    samples, and is otherwise taken by its diagonal.
    """

    def __init__(self, kinship: Floats, null_model: NullModel, donors: Ints) -> None:
        self.null_model, self.donors, basis = null_model, donors, null_model.basis
        if not basis.size:  # with no intercept to take it, what all samples share is taken here
            kinship = kinship - kinship.mean(0) - kinship.mean(1, keepdims=True) + kinship.mean()
        along = kinship @ basis
        # The covariates' own directions are sent far below 0, and so come first.
        corner = basis.T @ along - np.abs(np.diag(kinship)).sum() * np.eye(basis.shape[1])
        shift = (along - basis @ corner / 2) @ basis.T
        values, axes = np.linalg.eigh(kinship - shift - shift.T)
        values = np.maximum(values[basis.shape[1] :], 0)
        self.axes = np.ascontiguousarray(axes[:, basis.shape[1] :])
        size = values.mean() or 1.0
        self.eigenvalues = values / size
        # A few repeats say too little about d, and K already makes them alike.
        repeats = np.mean(donors != np.arange(len(donors))) >= _LEAST_REPEATS
        shares = _DONOR_SHARES if repeats else _DONOR_SHARES[:1]
        self.h = np.tile(_HERITABILITIES, len(shares))
        self.d = np.repeat(shares, len(_HERITABILITIES)) * (1 - self.h)
        self.variances = self.h[:, None] * self.eigenvalues + (1 - self.h - self.d)[:, None]
        if repeats:
            self.variances += self.d[:, None] * (_donor_sums(self.axes, donors) ** 2).sum(0)
        self.weights, self._log_determinants = 1 / self.variances, np.log(self.variances).sum(1)
        # A variant varies along each direction as its eigenvalue does. Satterthwaite's count
        # fails for the few very large ones, so those are capped.
        load = self.eigenvalues * self.weights
        load = np.minimum(load, np.quantile(load, _CAPPED_LOADS, axis=1, keepdims=True)) + 1e-12
        informative = np.maximum(load.mean(1) ** 2 / (load**2).mean(1), _LEAST_SHARE)
        # With a handful of donors, a lead can exceed the bound that such a share sets on the null.
        enough = informative * len(values) >= _FEWEST_DIRECTIONS
        # The count is itself estimated, and among a dozen donors a low one would be liberal.
        informative = np.minimum(informative + _SPARE_DIRECTIONS / len(values), 1)
        self.informative_shares = np.where(enough, informative, 1)
        self._kinship = None if null_model.variable is None else kinship / size
        self._complete: dict[int, MixedModel] = {}

    def likeliest(
        self, plain: NullModel, values: Floats, covariates: Floats | None = None
    ) -> "_LevelFits":
        """For rows of `values`, which may have rows of further `covariates`."""
        axes, gaps = self.axes_of(plain), self._gaps(plain)
        if covariates is not None:
            gaps = extend_basis(gaps, (covariates @ axes).T)[0]
        rotated = values @ axes
        tried = self._promising(rotated, gaps)
        deviances = self._deviances(rotated, gaps, tried)
        return _LevelFits(tried[deviances.argmin(1)], deviances.min(1), gaps)

    def model(self, level: int, plain: NullModel, gaps: Floats) -> "MixedModel":
        known = {} if gaps.size else self._complete
        return known.get(level) or known.setdefault(level, MixedModel(self, level, plain, gaps))

    def axes_of(self, plain: NullModel) -> Floats:
        return self.axes if len(plain.columns) == len(self.axes) else self.axes[plain.columns]

    def covariance_times(self, level: int, vector: Floats) -> Floats:
        assert self._kinship is not None
        h, d = self.h[level], self.d[level]
        of_donors = _donor_sums(vector, self.donors)[self.donors]
        return h * self._kinship @ vector + d * of_donors + (1 - h - d) * vector

    def _gaps(self, plain: NullModel) -> Floats:
        """A missing sample's indicator is one more covariate. These, as orthonormal directions."""
        missing = np.delete(self.axes, plain.columns, axis=0).T
        lost = self.null_model.dof - plain.dof  # fewer, if some covariate marks only those samples
        lost = min(lost, missing.shape[1])  # a count model has more covariates than its spectrum
        if lost == missing.shape[1]:
            return np.linalg.qr(missing)[0]
        return np.linalg.svd(missing, full_matrices=False)[0][:, :lost]

    def _promising(self, rotated: Floats, gaps: Floats) -> Ints:
        """The levels among which the likeliest of these phenotypes lie."""
        every = np.arange(len(self.h))
        if not gaps.size:
            return every
        coarse = every[2::_COARSE_STEP]  # with gaps, each level costs a factorisation
        best = coarse[self._deviances(rotated, gaps, coarse).argmin(1)]
        first = best - best % len(_HERITABILITIES)
        steps = best[:, None] + np.arange(1 - _COARSE_STEP, _COARSE_STEP)
        return np.unique(steps.clip(first[:, None], first[:, None] + len(_HERITABILITIES) - 1))

    def _deviances(self, rotated: Floats, gaps: Floats, levels: Ints) -> Floats:
        """Phenotypes by levels: -2 times the restricted log likelihood, less a constant."""
        weights, determinants = self.weights[levels], self._log_determinants[levels]
        squares = rotated**2 @ weights.T
        if gaps.size:
            scaled = np.sqrt(weights)[:, None, :] * gaps.T
            root = np.linalg.cholesky(scaled @ scaled.swapaxes(1, 2))
            along = gaps.T @ (weights[:, :, None] * rotated.T)
            squares -= (np.linalg.solve(root, along) ** 2).sum(1).T
            determinants = determinants + 2 * np.log(root.diagonal(0, 1, 2)).sum(1)
        return (len(gaps) - gaps.shape[1]) * np.log(np.maximum(squares, 1e-300)) + determinants


class Spectra(tuple[Spectrum, ...]):
    """The spectrum of K, then of any other forms of it. Each phenotype takes its likeliest."""

    def fit(
        self, phenotypes: Sequence[AdjustedPhenotype], judged_by: Mapping[int, Floats] | None = None
    ) -> list[AdjustedPhenotype]:
        """Phenotypes that least squares has adjusted, each in its own mixed model.

        `judged_by` gives, by row, other residuals from which to estimate the variances.
        """
        by_samples = defaultdict(list)
        fitted: dict[int, AdjustedPhenotype] = {}
        for phenotype in phenotypes:
            by_samples[phenotype.null_model.samples_key].append(phenotype)
        for own in by_samples.values():
            values = np.array([judged_by[y.row] if judged_by else y.residual for y in own])
            for model, rows in self._models(own[0].null_model.least_squares, values):
                chosen = [own[k] for k in rows]
                fitted |= {each.row: each for each in AdjustedPhenotype.all_under(chosen, model)}
        return [fitted[phenotype.row] for phenotype in phenotypes]

    def model_given(self, plain: NullModel, covariates: Floats, values: Floats) -> "MixedModel":
        """The likeliest model of one phenotype that has rows of further covariates of its own."""
        return next(self._models(plain, values[None], covariates))[0]

    def _models(
        self, plain: NullModel, values: Floats, covariates: Floats | None = None
    ) -> Iterator[tuple["MixedModel", Ints]]:
        """Each model that is the likeliest for some rows of `values`, with those rows."""
        fits = [spectrum.likeliest(plain, values, covariates) for spectrum in self]
        # At h = 0 the forms are one model, and rounding must not choose between them.
        best = np.argmin([fit.deviances + k * _TIED for k, fit in enumerate(fits)], axis=0)
        for k, (spectrum, (levels, _, gaps)) in enumerate(zip(self, fits, strict=True)):
            for level in np.unique(levels[best == k]).tolist():
                rows = np.flatnonzero((best == k) & (levels == level))
                yield spectrum.model(level, plain, gaps), rows


class MixedModel(NullModel):
    """Generalised least squares at one level of a spectrum.

    Whitening is symmetric, so each whitened value still belongs mostly to one sample. The
    whitened space has a place for every sample of the analysis, also where some are missing.
    """

    scans_all_samples = True

    def __init__(self, spectrum: Spectrum, level: int, plain: NullModel, gaps: Floats) -> None:
        self._plain, self.spectrum, self.level = plain, spectrum, level
        self.columns, self.strata = plain.columns, plain.strata
        self.variable, self.redundant = plain.variable, plain.redundant
        self.heritability = float(spectrum.h[level])
        self.informative_share = float(spectrum.informative_shares[level])
        self._roots = np.sqrt(spectrum.weights[level])
        # Whitened directions, beyond the covariates', that are projected out.
        self._extra = np.linalg.qr(gaps * self._roots[:, None])[0]

    @property
    def covariates(self) -> Floats:
        return self.least_squares.covariates

    @property
    def dof(self) -> int:
        return len(self._extra) - self._extra.shape[1] - 1

    @property
    def rank(self) -> int:
        return len(self.spectrum.axes) - self.dof - 1

    @property
    def basis(self) -> Floats:
        return np.c_[self.spectrum.null_model.basis, self.spectrum.axes @ self._extra]

    def _extend(self, columns: Floats) -> None:
        self._extra = extend_basis(self._extra, self._scaled(columns).T)[0]

    def whiten(self, rows: Floats) -> Floats:
        return self._scaled(rows) @ self.spectrum.axes.T

    def whiten_transposed(self, rows: Floats) -> Floats:
        return (rows @ self.spectrum.axes * self._roots) @ self._axes.T

    def by_sample(self, whitened: Floats) -> Floats:
        return whitened[..., self.columns]

    def residuals(self, rows: Floats) -> Floats:
        return residuals(self._scaled(rows), self._extra) @ self.spectrum.axes.T

    def unit_residuals(self, rows: Floats) -> tuple[Floats, Floats]:
        """As for any model, but without leaving the spectrum's directions in between."""
        plain, size = self.least_squares.unit_residuals(rows)
        rest = residuals(self._scaled(plain), self._extra)
        length = np.linalg.norm(rest, axis=-1, keepdims=True)
        length *= length > _NOTHING_LEFT
        weighted = rest * self._roots / np.where(length > 0, length, np.inf)
        return weighted @ self._axes.T, length[..., 0] * size

    def gram(self, columns: Sequence[Floats]) -> Gram:
        return self.grams([self], columns)[0]

    @classmethod
    def grams(cls, models: Sequence[NullModel], columns: Sequence[Floats]) -> list[Gram]:
        """The variants are rotated once for all the models of a spectrum."""
        by_spectrum = defaultdict(list)
        for model in models:
            assert isinstance(model, MixedModel)
            by_spectrum[model.spectrum].append(model)
        grams: dict[NullModel, Gram] = {}
        for own in by_spectrum.values():
            grams.update(zip(own, cls._grams_of_one_spectrum(own, columns), strict=True))
        return [grams[model] for model in models]

    @staticmethod
    def _grams_of_one_spectrum(
        mixed: Sequence["MixedModel"], columns: Sequence[Floats]
    ) -> list[Gram]:
        spectrum = mixed[0].spectrum
        axes = spectrum.axes if columns[0].shape[1] == len(spectrum.axes) else mixed[0]._axes
        rotated = [column @ axes for column in columns]
        weights = spectrum.weights[[model.level for model in mixed]]
        before = np.column_stack([row_dots(column, column) for column in columns])
        after = np.stack([weights @ (part * part).T for part in rotated], axis=-1)
        cross = weights @ (rotated[0] * rotated[1]).T if len(columns) == 2 else after[..., 0]
        grams = [Gram(before, *sums) for sums in zip(after, cross, strict=True)]
        return [
            gram.less([part @ (model._extra * model._roots[:, None]) for part in rotated])
            if model._extra.size
            else gram
            for gram, model in zip(grams, mixed, strict=True)
        ]

    @cached_property
    def variable_weights(self) -> tuple[Floats, float]:
        """Those of least squares, less what the residuals say about their error."""
        plain, whole = self.least_squares.variable_weights[0], np.zeros(len(self.spectrum.axes))
        whole[self.columns] = plain
        spread = self.spectrum.covariance_times(self.level, whole)[self.columns]
        weights = plain - self.whiten_transposed(self.residuals(spread))
        return weights, float(weights @ spread)

    @property
    def _axes(self) -> Floats:
        return self.spectrum.axes_of(self.least_squares)

    def _scaled(self, rows: Floats) -> Floats:
        return rows @ self._axes * self._roots


def _donor_sums(values: Floats, donors: Ints) -> Floats:
    sums = np.zeros(values.shape)
    np.add.at(sums, donors, values)
    return sums
