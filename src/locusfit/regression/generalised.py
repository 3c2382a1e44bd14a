"""A fitted generalised linear model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from locusfit.arrays import Bools, Floats
from locusfit.caching import cached_property
from locusfit.errors import ConvergenceError, InputError
from locusfit.regression.display import number, pvalue
from locusfit.regression.estimates import Comparison, check_nested, coefficient_tests
from locusfit.regression.glm.families import Binomial, Counts, Family
from locusfit.regression.glm.firth import MAX_WORK, Profile, firth_fit
from locusfit.regression.glm.irls import (
    Likelihood,
    Maximum,
    Point,
    maximise,
    maximise_with_theta,
    theta_error,
)
from locusfit.regression.glm.links import Link
from locusfit.regression.hypotheses import column_span
from locusfit.regression.influence import Influence
from locusfit.regression.matrix import DesignMatrix, with_gaps
from locusfit.regression.model import Model
from locusfit.regression.predictor import Predictor
from locusfit.regression.problem import Problem
from locusfit.regression.response import without_settled_levels
from locusfit.regression.single import SingleModel, coefficient_errors
from locusfit.stats.tails import critical_value

_QUICK_PROFILE = 2e7  # rows times coefficients cubed, up to which a summary finds the intervals


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LikelihoodModel(Model):
    """A model fitted by maximum likelihood, or under separation by Firth's penalised likelihood."""

    deviance: float
    profile: Profile | None = None
    separated: bool = False

    @property
    def firth(self) -> bool:
        return self.profile is not None

    @property
    def method(self) -> str:
        return "firth" if self.firth else "maximum likelihood"

    def conf_int(self, level: float = 0.95) -> Floats:
        """Wald limits, or for Firth's fit the limits of the penalised likelihood's profile."""
        if self.profile is None or self.selection:
            return super().conf_int(level)
        reach = critical_value(level, self.predictor.dof) * getattr(self, "dispersion", 1) ** 0.5
        limits = self.profile.limits(reach).T.reshape(2, *self.coef.shape[:-1], -1)
        return np.moveaxis(with_gaps(self._kept, limits), 0, -1)

    def compare(self, reduced: "LikelihoodModel") -> Comparison:
        """The likelihood-ratio test against a smaller model; F if dispersion is estimated."""
        check_nested(self, reduced)
        if self.firth or reduced.firth:
            raise InputError("Firth's fits have different penalties, and cannot be compared.")
        if self.problem.cluster:
            raise InputError("A likelihood ratio ignores the clusters. Use term_tests().")
        df = round(self.parameters - reduced.parameters)
        if self.predictor.dof is None:
            return self._test_of_change(2 * (self.loglik - reduced.loglik), df)
        return self._test_of_change(reduced.deviance - self.deviance, df)

    def _term_test(self, smaller: Bools, larger: Bools) -> Comparison:
        """The likelihood ratio; for Firth's fit, under the penalty of the whole model."""
        (low, few), (high, many) = self._deviance_with(smaller), self._deviance_with(larger)
        return self._test_of_change(low - high, many - few)

    def _test_of_change(self, deviance: float, df: int) -> Comparison:
        change = max(deviance, 0.0) if df > 0 else np.nan
        if self.predictor.dof is None:
            return Comparison(change, df, None, change)
        scale = max(df, 1) * getattr(self, "dispersion", 1)
        return Comparison(change / scale, df, self.df_resid, change)

    def _deviance_with(self, columns: Bools) -> tuple[float, int]:
        """The least deviance with only these columns, and its number of coefficients."""
        outputs = len(np.atleast_2d(self.coef))
        if self.profile is not None:
            span = np.kron(np.eye(outputs), column_span(self._columns, columns))
            return -2 * self.profile.best_within(span), span.shape[1]
        return (self.deviance, self.rank * outputs) if columns.all() else self._refit(columns)

    def _refit(self, columns: Bools) -> tuple[float, int]:
        raise NotImplementedError

    @cached_property
    def _limits(self) -> Floats:
        return np.full((*self.coef.shape, 2), np.nan) if self._slow_profile else self.conf_int()

    @property
    def _slow_profile(self) -> bool:
        return self.firth and max(self.n, 1000) * self.coef.size**3 > _QUICK_PROFILE

    def _shown_limits(self) -> Floats:
        return self._limits

    def _statistic_name(self) -> str:
        return "±√LR" if self.firth else super()._statistic_name()

    def _firth_notes(self) -> list[str]:
        if not self.firth:
            return []
        cause = (
            "Separation: the predictors determine some outcomes perfectly, so ordinary estimates "
            "would be infinite. "
        )
        rest = " Profile intervals are left to conf_int() in Python." if self._slow_profile else ""
        return [
            f"{cause if self.separated else ''}These are Firth's estimates, with p-values and "
            f"intervals from the penalised likelihood ratio (LR), not from the se.{rest}"
        ]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GeneralisedModel(LikelihoodModel, SingleModel):
    """A generalised linear model of one response, as `fit` returns it."""

    likelihood: Likelihood
    pearson_chi2: float

    _MEASURES = (
        "method", "separated", "rank", "df_resid", "dispersion", "deviance", "null_deviance",
        "pearson_chi2", "loglik", "aic", "bic", "robust",
    )  # fmt: skip

    @property
    def theta(self) -> float:
        """Of a negative binomial, whose variance is μ + μ²/θ."""
        return (
            getattr(self.likelihood.family, "theta", np.nan) if self.family == "negbin" else np.nan
        )

    @property
    def se_theta(self) -> float:
        return theta_error(self.problem.y, self.fitted, self.likelihood.weights, self.theta)

    @cached_property
    def null_deviance(self) -> float:
        """Of the model with only the intercept and the offset."""
        null = replace(self.likelihood, X=DesignMatrix(np.empty((self.n, 0)), True))
        with np.errstate(all="ignore"):
            if not self.likelihood.X.intercept:
                return null.deviance(null.at_predictor(null.offset))
            if not null.offset.any():
                mean = np.full(self.n, np.average(null.y, weights=null.weights))
                return float(null.weights @ null.family.deviances(null.y, mean))
            try:
                return null.deviance(maximise(null).point)
            except ConvergenceError:
                return np.nan

    @property
    def standardised_residuals(self) -> Floats:
        """Deviance residuals, as in R."""
        squares = self.likelihood.family.deviances(self.problem.y, self.fitted)
        signed = np.sign(self.residuals) * np.sqrt(self.likelihood.weights * np.abs(squares))
        return self.influence.standardised(self.dispersion, signed)

    @cached_property
    def overdispersion_log_p(self) -> float:
        """ln p of the score test that Poisson or binomial counts vary more than they should."""
        y, mu, m = self.problem.y, self.fitted, self.likelihood.weights
        if self.family == "poisson" and self.df_resid:
            y, mu = m * y, m * mu
            excess, variance = np.sum((y - mu) ** 2 - y + self.leverage * mu), 2 * float(mu @ mu)
        elif (
            self.family == "binomial"
            and self.df_resid
            and not self.likelihood.family.on_edge(y).all()
        ):
            spread = mu * (1 - mu)
            terms = (m * (y - mu)) ** 2 + m * (y - mu) * (2 * mu - 1) - m * spread
            excess, variance = (
                np.sum(terms / spread + m * self.leverage),
                2 * float(m @ np.maximum(m - 1, 0)),
            )
        else:
            return np.nan
        return float(special.log_ndtr(-excess / np.sqrt(variance))) if variance else np.nan

    def _term_test(self, smaller: Bools, larger: Bools) -> Comparison:
        kind = SingleModel if self.robust or self.clusters else LikelihoodModel
        return kind._term_test(self, smaller, larger)

    def _refit(self, columns: Bools) -> tuple[float, int]:
        """A negative binomial keeps its θ, as in R."""
        likelihood = replace(self.likelihood, X=self.problem.X.keep(columns))
        if not columns.any():
            return likelihood.deviance(likelihood.at_predictor(likelihood.offset)), 0
        found = maximise(likelihood)
        return likelihood.deviance(found.point), len(found.coef)

    def _title(self) -> str:
        name = {"negbin": "Negative binomial"}.get(self.family, self.family.capitalize())
        fit = ", Firth's fit" if self.firth else ""
        return f"{name} regression ({self.predictor.link.name} link{fit})"

    def _facts(self) -> dict[str, str]:
        shown = {
            "Deviance": f"{number(self.deviance)} on {self.df_resid:,} degrees of freedom "
            f"(null model {number(self.null_deviance)})"
        }
        if self.likelihood.family.estimates_dispersion:
            shown["Dispersion"] = f"{number(self.dispersion)} (Pearson)"
        elif not np.isnan(self.overdispersion_log_p):
            shown["Dispersion"] = (
                f"taken as 1; observed {number(self.pearson_chi2 / self.df_resid)}, "
                f"p = {pvalue(self.overdispersion_log_p)} for over-dispersion"
            )
        if self.family == "negbin":
            shown["θ"] = f"{number(self.theta)} (se {number(self.se_theta)}); variance is μ + μ²/θ"
        return shown | self._likelihood_facts()

    def _extras(self) -> dict[str, Any]:
        extras = super()._extras()
        if self.family == "negbin":
            return extras | {"theta": self.theta, "se_theta": self.se_theta}
        log_p = self.overdispersion_log_p
        return extras if np.isnan(log_p) else extras | {"overdispersion_pval": np.exp(log_p)}

    def _more_notes(self) -> list[str]:
        notes = self._firth_notes() or super()._more_notes()
        if self.overdispersion_log_p < np.log(0.05) and not (self.robust or self.clusters):
            better = "negbin" if self.family == "poisson" else "quasibinomial"
            notes.append(
                f"Warning: the counts are over-dispersed, so these p-values are too small. Use "
                f"--family {better}."
            )
        if self.theta == np.inf:
            notes.append("The counts vary no more than Poisson counts, so this is the Poisson fit.")
        return notes


def maximum_of(problem: Problem, family: Family, link: Link) -> Maximum:
    likelihood = Likelihood(
        problem.X, problem.y, problem.total_weights, problem.offset, family, link
    )
    return maximise_with_theta(likelihood) if family.name == "negbin" else maximise(likelihood)


def log_likelihood(
    problem: Problem, likelihood: Likelihood, point: Point, deviance: float
) -> float:
    family = likelihood.family
    if family.name.startswith("quasi"):
        return np.nan
    if isinstance(family, Binomial) and family.on_edge(problem.y).all():
        return deviance / -2  # a perfect fit to all-or-nothing responses has a likelihood of 1
    with np.errstate(all="ignore"):
        return family.loglik(problem.y, point.mu, likelihood.weights, problem.trials)


def fit_generalised(
    problem: Problem, family: Family, link: Link, *, robust: bool = False, firth: bool = False
) -> GeneralisedModel:
    if firth and not isinstance(family, Binomial | Counts):
        raise InputError("Firth's fit is for binomial, multinomial and count models.")
    if (
        problem.n * problem.design.width**3 > MAX_WORK
        and not firth
        and link.name in ("log", "logit", "probit", "cloglog")
    ):
        problem = without_settled_levels(problem, family)
    found, profile = maximum_of(problem, family, link), None
    likelihood, family = found.likelihood, found.likelihood.family
    if found.separated or firth:
        if robust or problem.cluster:
            option = "--robust" if robust else "--cluster"
            raise InputError(
                f"Firth's fit, which separation needs, has no robust errors. Drop {option}."
            )
        profile = firth_fit(likelihood)
        found = replace(found, coef=profile.coef, point=likelihood.at(profile.coef), last_step=None)
    coef, point, kept = found.coef, found.point, found.information.kept
    pearson = point.residuals * np.sqrt(point.weights)
    estimated = family.estimates_dispersion and problem.n > len(coef)
    dispersion = float(pearson @ pearson) / (problem.n - len(coef)) if estimated else 1.0
    influence = Influence(likelihood.X, found.information, point.weights, pearson)
    root, dof, clusters = coefficient_errors(
        problem, influence, dispersion if estimated else None, robust
    )
    statistic = None if profile is None else profile.statistics() / dispersion**0.5
    deviance = likelihood.deviance(point)
    return GeneralisedModel(
        problem=problem,
        predictor=Predictor.of(problem, coef, found.information, link=link, root=root, dof=dof),
        family=family.name,
        **coefficient_tests(kept, coef, root, clusters.dof if clusters else dof, statistic),
        fitted=point.mu,
        loglik=log_likelihood(problem, likelihood, point, deviance),
        parameters=len(coef) + family.extra_parameters,
        influence=influence,
        dispersion=dispersion,
        deviance=deviance,
        robust=robust,
        clusters=clusters,
        profile=profile,
        separated=found.separated,
        likelihood=likelihood,
        pearson_chi2=float(pearson @ pearson),
    )
