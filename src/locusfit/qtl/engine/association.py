"""Least-squares tests of one or two adjusted columns, from their sums of squares and products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.caching import cached_property
from locusfit.qtl.engine.coding import Form
from locusfit.stats import tails
from locusfit.stats.basis import row_dots

_EXPLAINED = 1e-8  # a column with a smaller share of its variance left cannot be tested
LARGEST_R2 = 1 - 2e-16
_GRID = 512


class Scale(NamedTuple):
    """An F test. A *score* is the partial r² at which this test would give a pair's p-value."""

    dof: int
    terms: int

    @classmethod
    def of(cls, form: Form, dof: int) -> "Scale":
        """The test whose r² ranks variants of this form, given a null model's `dof`."""
        if form in (Form.SINGLE, Form.RANKED):
            return cls(dof, 1)
        return cls(dof - 1, 2 if form is Form.JOINT else 1)

    def log_p(self, score: Floats) -> Floats:
        return tails.log_p_of_r2(score, self.dof, self.terms)

    def score_of(self, r2: Floats, scale: "Scale") -> Floats:
        """Other tests are only ever moved to a scale of two terms, which has a closed form."""
        if scale == self:
            return r2
        assert self.terms == 2
        return -np.expm1(scale.log_p(r2) * 2 / self.dof)

    def with_equal_p(self, scores: Any, drawn_on: "Scale") -> Floats:
        """Scores from another number of samples, moved to this scale.

        Bartlett's statistic, -(dof + terms / 2 - 1) log(1 - r²), is chi-squared on both.
        """
        power = (drawn_on.dof + drawn_on.terms / 2 - 1) / (self.dof + self.terms / 2 - 1)
        return scores if self == drawn_on else _powered(scores, power)

    def approximate_score_of(self, r2: Floats, scale: "Scale") -> Floats:
        """As `score_of`, for many permutations, to the precision that they are held in."""
        if scale == self:
            return r2
        r = np.sqrt(np.minimum(r2, 1))
        step = max(float(r.max()), 1e-9) / _GRID
        known = self.score_of(np.minimum((step * np.arange(_GRID + 2)) ** 2, LARGEST_R2), scale)
        below = (place := r / step).astype(np.intp)  # even steps need no search, unlike `interp`
        return known[below] + (place - below) * np.diff(known)[below]


def within_share(scores: Floats, share: float) -> Floats:
    """Null maxima as they would be if only this share of the directions estimated the error.

    A mixed model is fitted without the variant, so a chance effect raises its own error, and
    the more so the fewer directions tell that error: with repeats, only those between donors.
    """
    return scores if share == 1 else share * _powered(scores, 1 / share)


def _powered(r2: Floats, power: float) -> Floats:
    return -np.expm1(np.log1p(-np.minimum(r2, 1 - 1e-7)) * power)


@dataclass(frozen=True)
class Gram:
    """The variances that turn a variant's products with a phenotype into a test.

    For each variant's one or two columns g (variants by columns), `before` is |g|² and `after` is
    |Wg|², with the covariates projected out. `cross` is the adjusted columns' product.
    """

    before: Floats
    after: Floats
    cross: Floats

    @classmethod
    def zeros(cls, variants: int, terms: int) -> Self:
        after = np.zeros((variants, terms))
        return cls(np.zeros(after.shape), after, np.zeros(variants) if terms == 2 else after[:, 0])

    @classmethod
    def of(cls, columns: Sequence[Floats], basis: Floats) -> "Gram":
        squares = np.column_stack([row_dots(column, column) for column in columns])
        cross = row_dots(*columns) if len(columns) == 2 else squares[:, 0]
        return cls(squares, squares, cross).less([column @ basis for column in columns])

    def less(self, projections: Sequence[Floats] | Floats) -> "Gram":
        """Without each column's part along orthonormal vectors (variants by vectors)."""
        if self.terms == 1:
            after = self.after - row_dots(projections[0], projections[0])[:, None]
            return Gram(self.before, after, after[:, 0])
        lost = np.column_stack([row_dots(part, part) for part in projections])
        shared = row_dots(projections[0], projections[1])
        return Gram(self.before, self.after - lost, self.cross - shared)

    def __getitem__(self, rows: Ints | slice) -> "Gram":
        if isinstance(rows, slice):
            return Gram(self.before[rows], self.after[rows], self.cross[rows])
        return Gram(*(part.take(rows, axis=0) for part in (self.before, self.after, self.cross)))

    def fill(self, rows: Ints | slice, part: "Gram") -> None:
        self.before[rows], self.after[rows], self.cross[rows] = part.before, part.after, part.cross

    @property
    def terms(self) -> int:
        return self.before.shape[1]

    @cached_property
    def weights(self) -> Floats:
        """Columns a and b give the orthonormal u = w₀a and v = w₁a + w₂b. 0 marks an absent one."""
        weights = np.zeros((len(self.cross), 2 * self.terms - 1))
        weights[:, 0] = _inverse_root(self.after[:, 0], self.before[:, 0])
        if self.terms == 2:
            along = self.cross * weights[:, 0] ** 2
            second = _inverse_root(self.after[:, 1] - along * self.cross, self.before[:, 1])
            weights[:, 2] = second * (weights[:, 0] > 0)
            weights[:, 1] = -along * weights[:, 2]
        return weights

    @property
    def estimable(self) -> Bools:
        return (
            self.after > _EXPLAINED * self.before if self.terms == 1 else self.weights[:, ::2] > 0
        )


def _inverse_root(left: Floats, whole: Floats) -> Floats:
    return 1 / np.sqrt(np.where(left > _EXPLAINED * whole, left, np.inf))


@dataclass(frozen=True)
class Fits:
    """Pairs of a variant and a phenotype. `dots` is columns by pairs, with unit residuals.

    `dof` is that of a fit with one term for the variant: one number, or one for each pair.
    """

    form: Form
    weights: Floats
    dots: Floats
    dof: Any

    @classmethod
    def joined(cls, parts: Sequence["Fits"], places: Sequence[Ints] | None = None) -> "Fits":
        """One after another, or each at its `places`."""
        sizes, dofs = [len(part.weights) for part in parts], [part.dof for part in parts]
        if all(isinstance(dof, int) for dof in dofs):
            dof = np.repeat(dofs, sizes)
        else:
            dof = np.concatenate([*map(np.broadcast_to, dofs, sizes)])
        weights = np.concatenate([part.weights for part in parts])
        whole = cls(parts[0].form, weights, np.concatenate([part.dots for part in parts], 1), dof)
        return whole if places is None else whole[np.argsort(np.concatenate(places))]

    def __getitem__(self, pairs: Ints) -> "Fits":
        dof = self.dof[pairs] if np.ndim(self.dof) else self.dof
        return Fits(self.form, self.weights.take(pairs, axis=0), self.dots.take(pairs, axis=1), dof)

    @property
    def _u(self) -> Floats:
        return self.dots[0] * self.weights[:, 0]

    @property
    def _v(self) -> Floats:
        return self.dots[0] * self.weights[:, 1] + self.dots[1] * self.weights[:, 2]

    @property
    def has_two_terms(self) -> Bools:
        return self.weights[:, -1] > 0 if len(self.dots) == 2 else np.zeros(len(self.weights), bool)

    @cached_property
    def r2(self) -> Floats:
        r2 = self._u**2
        if self.form is Form.JOINT:
            r2 = r2 + self._v**2
        elif self.form is Form.PRODUCT:
            r2 = self._v**2 / np.maximum(1 - r2, 1e-12)
        return np.minimum(r2, LARGEST_R2)

    @property
    def coefficients(self) -> Floats:
        """Columns by pairs, for a phenotype whose residual has length 1."""
        w = self.weights.T
        if len(self.dots) == 1:
            return (self._u * w[0])[None]
        return np.array([self._u * w[0] + self._v * w[1], self._v * w[2]])

    @property
    def residual_dof(self) -> Ints:
        return self.dof - self.has_two_terms

    @property
    def tested_terms(self) -> Ints:
        return 1 + self.has_two_terms * (self.form is Form.JOINT)

    def scores(self, scale: Scale) -> Floats:
        if self.form is not Form.JOINT:
            return scale.score_of(self.r2, Scale(self.dof - (self.form is Form.PRODUCT), 1))
        scores, two = np.empty(len(self.r2)), self.has_two_terms
        scores[two] = scale.score_of(self.r2[two], Scale(self.dof - 1, 2))
        scores[~two] = scale.score_of(self.r2[~two], Scale(self.dof, 1))
        return scores

    def effects(self, length: Floats) -> dict[str, Array]:
        """Slopes for phenotypes whose residuals had this length."""
        w, explained = self.weights.T, self._u**2
        if len(self.dots) == 2:
            explained = explained + self._v**2
        sigma = length * np.sqrt((1 - np.minimum(explained, LARGEST_R2)) / self.residual_dof)
        slopes = length * self.coefficients
        if len(self.dots) == 1:
            return {"slope": slopes[0], "slope_se": sigma * w[0]}
        absent = np.where(self.has_two_terms, 1, np.nan)
        second, second_se = slopes[1] * absent, sigma * w[2] * absent
        if self.form is Form.PRODUCT:
            return {"slope": second, "slope_se": second_se}
        return {
            "slope": slopes[0],
            "slope_se": sigma * np.hypot(w[0], w[1]),
            "slope_dominance": second,
            "slope_dominance_se": second_se,
        }

    def statistics(self, length: Floats) -> dict[str, Array]:
        """The result columns of the test."""
        log_p = tails.log_p_of_r2(self.r2, self.residual_dof, self.tested_terms)
        effects = self.effects(length)
        return {
            "slope": effects.pop("slope"),
            "slope_se": effects.pop("slope_se"),
            "r2": self.r2,
            "pval_nominal": np.exp(log_p),
            "mlog10p": tails.mlog10(log_p),
            **effects,
        }
