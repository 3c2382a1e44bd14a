"""The linear mixed model: fixed effects, with intercepts and slopes that vary between groups."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from locusfit import report
from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.errors import InputError, listing
from locusfit.regression.display import Table, number
from locusfit.regression.estimates import Comparison, check_nested, coefficient_tests
from locusfit.regression.formula.random import RandomDesign
from locusfit.regression.least_squares import Factorisation, least_squares
from locusfit.regression.linear import LinearModel
from locusfit.regression.matrix import with_gaps
from locusfit.regression.mixed.effects import RandomEffects
from locusfit.regression.mixed.equations import EffectLayout
from locusfit.regression.mixed.reml import MixedLikelihood, MixedOptimum, minimise_criterion
from locusfit.regression.model import Model
from locusfit.regression.predictor import Noise, Predictor
from locusfit.regression.problem import Problem

_SINGULAR = 1e-4  # an SD relative to the residual's, as in lme4
_FEW_GROUPS = 5


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LinearMixedModel(Model):
    """Fitted by REML. `fitted` includes each row's groups, and `df` is Satterthwaite's."""

    df: Floats
    effects: RandomEffects
    _likelihood: MixedLikelihood
    _optimum: MixedOptimum
    _weight_unit: float  # the mean weight, which the likelihood's weights were divided by

    _MEASURES = ("method", "rank", "sigma", "reml_criterion", "loglik", "aic", "bic", "singular")

    @property
    def method(self) -> str:
        return "REML"

    @property
    def sigma(self) -> float:
        return self.effects.sigma * self._weight_unit**0.5

    @property
    def reml_criterion(self) -> float:
        return -2 * self.loglik

    @property
    def singular(self) -> bool:
        """Whether a variance is zero, or a correlation ±1."""
        return bool(self._singular_terms())

    @property
    def residuals(self) -> Floats:
        """The response less its fitted mean, which includes the groups' effects."""
        return self.problem.y - self.fitted

    @property
    def standardised_residuals(self) -> Floats:
        """Over the residual SD, as in lme4."""
        return self._optimum.point.residuals / self.effects.sigma

    @property
    def variances(self) -> pl.DataFrame:
        """`group term variance`, with the group `Residual` last."""
        rows: list[tuple[str, str | None, float]] = [
            (term.group, name, variance)
            for term, matrix in self._covariances()
            for name, variance in zip(term.design.names, matrix.diagonal(), strict=True)
        ]
        rows.append(("Residual", None, self.sigma**2))
        return pl.DataFrame(rows, ["group", "term", "variance"], orient="row")

    @property
    def covariances(self) -> pl.DataFrame:
        """`group term term2 covariance correlation`, for effects that share a random term."""
        rows = []
        for term, matrix in self._covariances():
            for (i, first), (j, second) in itertools.combinations(enumerate(term.design.names), 2):
                scale = np.sqrt(matrix[i, i] * matrix[j, j])
                correlation = float(np.clip(matrix[i, j] / scale, -1, 1)) if scale else None
                rows.append((term.group, first, second, matrix[i, j], correlation))
        labels = dict.fromkeys(("group", "term", "term2"), pl.String)
        numbers = dict.fromkeys(("covariance", "correlation"), pl.Float64)
        return pl.DataFrame(rows, {**labels, **numbers}, orient="row")

    @cached_property
    def random_effects(self) -> pl.DataFrame:
        """`group term level mode sd`: each group's effect, and its SD given all the estimates."""
        effects, equations, parts = self.effects, self._likelihood.equations, []
        for t, modes in enumerate(effects.layout.split(effects.modes)):
            term, places = effects.designs[t], equations.places[equations.pairs.index((t, t))]
            blocks = self._optimum.point.inverse[places].reshape(*term.shape, -1)
            root = term.basis @ effects.factors[t] * effects.sigma
            for name, row, spread in zip(term.design.names, term.basis, root, strict=True):
                sd = np.sqrt(np.maximum(blocks @ spread @ spread, 0))
                columns = {"group": term.group, "term": name, "level": term.levels}
                parts.append(pl.DataFrame(columns | {"mode": modes[:, :, 0] @ row, "sd": sd}))
        return pl.concat(parts)

    def compare(self, reduced: Model) -> Comparison:
        """The likelihood-ratio test against a smaller mixed or linear model, both refitted by ML.

        For a variance, whose null value is on a boundary, it is conservative.
        """
        plain = isinstance(reduced, LinearModel) and reduced.is_ordinary
        if not (plain or isinstance(reduced, LinearMixedModel)):
            raise InputError("Compare a mixed model with another, or with plain least squares.")
        check_nested(self, reduced, same_kind=False)
        smaller = reduced.effects.designs if isinstance(reduced, LinearMixedModel) else ()
        if not _free_pairs(smaller) <= _free_pairs(self.effects.designs):
            raise InputError(f"{reduced.formula} has random terms that {self.formula} lacks.")
        null = reduced.ml_loglik if isinstance(reduced, LinearMixedModel) else reduced.loglik
        change = max(2 * (self.ml_loglik - null), 0.0)
        return Comparison(change, round(self.parameters - reduced.parameters), None, change)

    @cached_property
    def ml_loglik(self) -> float:
        """The log-likelihood after refitting by maximum likelihood, as comparisons need."""
        return minimise_criterion(replace(self._likelihood, restricted=False)).point.criterion / -2

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """A matplotlib figure of the fit, its residuals and the groups' effects."""
        return report.plot_mixed(self, path)

    @property
    def _columns(self) -> Factorisation:
        return self._likelihood.fixed.factorisation

    @property
    def _coefficient_dof(self) -> Floats:
        return self.df

    def _contrast_dof(self, contrasts: Floats) -> Floats:
        return _satterthwaite(contrasts, self._likelihood, self._optimum)

    def _joint_dof(self, contrasts: Floats) -> float:
        """Fai and Cornelius's match to the mean of F, from independent contrasts."""
        rotation = np.linalg.eigh(contrasts @ self.covariance @ contrasts.T)[1]
        dof = self._contrast_dof(rotation.T @ contrasts)
        if dof.min() <= 2:
            return float(dof.min())
        mean = np.sum(dof / (dof - 2))
        return float(2 * mean / (mean - len(dof)))

    def _covariances(self) -> Iterator[tuple[RandomDesign, Floats]]:
        for term, factor in zip(self.effects.designs, self.effects.factors, strict=True):
            root = term.basis @ factor * self.effects.sigma
            yield term, root @ root.T

    def _singular_terms(self) -> list[str]:
        pairs = zip(self.effects.designs, self.effects.factors, strict=True)
        return [term.label for term, factor in pairs if np.linalg.norm(factor, -2) < _SINGULAR]

    def _groups(self) -> dict[str, int]:
        return {term.group: len(term.levels) for term in self.effects.designs}

    def _title(self) -> str:
        return "Linear mixed model (REML)"

    def _facts(self) -> dict[str, str]:
        groups = ", ".join(f"{count:,} of {name}" for name, count in self._groups().items())
        return {"Groups": groups, "REML criterion": f"{self.reml_criterion:.2f}"}

    def _extras(self) -> dict[str, Any]:
        tables = {"variances": self.variances, "covariances": self.covariances}
        tables["random_effects"] = self.random_effects
        return {"groups": self._groups()} | {name: t.to_dicts() for name, t in tables.items()}

    def _more_tables(self) -> list[Table]:
        rows = [(g, term or "", number(v), number(v**0.5)) for g, term, v in self.variances.rows()]
        tables = [Table(("group", "term", "variance", "SD"), rows, "Random effects", labels=2)]
        if pairs := [(g, f"{a}, {b}", number(r, 3)) for g, a, b, _, r in self.covariances.rows()]:
            tables.append(Table(("group", "terms", "correlation"), pairs, labels=2))
        return tables

    def _more_notes(self) -> list[str]:
        notes = ["Degrees of freedom are Satterthwaite's."]
        if singular := self._singular_terms():
            notes.append(
                f"A variance is zero, or a correlation ±1, in {listing(singular)}. That is the "
                "best estimate, and a simpler random term fits as well."
            )
        elif self._optimum.flat:
            notes.append("The data cannot tell some variances apart: other values fit as well.")
        if few := [name for name, count in self._groups().items() if count < _FEW_GROUPS]:
            notes.append(
                f"With under {_FEW_GROUPS} groups, the variance of {listing(few)} is poorly known. "
                "A fixed term may serve better."
            )
        return notes


def fit_mixed(problem: Problem) -> LinearMixedModel:
    columns, rows = problem.columns, problem.rows
    designs = [RandomDesign.learn(term, columns, rows) for term in problem.random]
    designs.sort(key=lambda term: -len(term.levels))
    layout, codes = (
        EffectLayout([t.shape for t in designs]),
        [t.codes(columns, rows) for t in designs],
    )
    _refuse_repeats(designs, codes)
    Z = layout.matrix(layout.effects(codes), np.hstack([t.values(columns, rows) for t in designs]))
    unit = float(problem.total_weights.mean())
    weights = problem.total_weights / unit
    fixed = least_squares(problem.X, problem.y - problem.offset, weights)
    if np.abs(fixed.residuals).max() <= 1e-14 * np.abs(problem.y).max():
        raise InputError("The fixed terms fit exactly, so there are no variances to estimate.")
    likelihood = MixedLikelihood(layout, Z, fixed, weights)
    _refuse_absorbed(designs, likelihood)
    optimum = minimise_criterion(likelihood)
    point, basis, kept = optimum.point, fixed.factorisation.root, fixed.factorisation.kept
    inner_root, sigma = np.linalg.cholesky(point.covariance), point.variance**0.5
    coef, root = fixed.coef + basis @ point.shift, basis @ inner_root
    dof = _satterthwaite(np.eye(len(coef)), likelihood, optimum)
    products = likelihood.products[:, :-1] @ inner_root
    effects = RandomEffects(designs, point.factors, sigma, point.modes, likelihood.gram, products)
    noise = Noise(sigma * unit**0.5, problem.weights_node)
    parts = {"root": root, "dof": float(dof.min()), "noise": noise, "random": effects}
    return LinearMixedModel(
        problem=problem,
        predictor=Predictor.of(problem, coef, fixed.factorisation, **parts),
        family="gaussian",
        **coefficient_tests(kept, coef, root, dof),
        fitted=problem.y - point.residuals / np.sqrt(weights),
        loglik=point.criterion / -2,
        parameters=len(coef) + len(point.position) + 1,
        df=with_gaps(kept, dof),
        effects=effects,
        _likelihood=likelihood,
        _optimum=optimum,
        _weight_unit=unit,
    )


def _satterthwaite(contrasts: Floats, likelihood: MixedLikelihood, found: MixedOptimum) -> Floats:
    """For each contrast, twice the square of its variance over the variance of that estimate."""
    inner = contrasts @ likelihood.fixed.factorisation.root
    matrices = (found.point.covariance, *found.sensitivities)
    variance, *changes = (np.einsum("ij,ij->i", inner @ matrix, inner) for matrix in matrices)
    return 2 / (
        2 / likelihood.dof + np.sum((np.reshape(changes, (-1, len(inner))) / variance) ** 2, 0)
    )


def _free_pairs(designs: Sequence[RandomDesign]) -> set[tuple[frozenset[str], str, str]]:
    """The variances and covariances that these terms estimate."""
    return {
        (frozenset(term.grouping), *pair)
        for term in designs
        for pair in itertools.combinations_with_replacement(sorted(term.design.names), 2)
    }


def _refuse_repeats(designs: Sequence[RandomDesign], codes: Sequence[Ints]) -> None:
    for (a, first), (b, second) in itertools.combinations(zip(designs, codes, strict=True), 2):
        count, shared = len(a.levels), set(a.design.names) & set(b.design.names)
        if shared and len(b.levels) == count == len(np.unique(first * count + second)):
            raise InputError(
                f"{a.label} and {b.label} both give {min(shared)} to the same groups of rows, so "
                "their variances cannot be told apart. Keep one; (0 + x | g) has no intercept."
            )


def _refuse_absorbed(designs: Sequence[RandomDesign], likelihood: MixedLikelihood) -> None:
    """A term needs an effect that the fixed columns do not already fit in every group."""
    explained = np.sum(likelihood.products[:, :-1] ** 2, axis=1)
    sums = likelihood.layout.split(np.column_stack([explained, likelihood.gram.diagonal()]))
    for term, part in zip(designs, sums, strict=True):
        fitted, total = part.sum(axis=0).T
        if np.any(absorbed := fitted > (1 - 1e-9) * total):
            raise InputError(
                f"The fixed terms already give every group of {term.group} its own "
                f"{term.design.names[absorbed.argmax()]}, so {term.label} has no variance to "
                "estimate. Make it either fixed or random."
            )
