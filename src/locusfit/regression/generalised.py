"""A fitted generalised linear model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from locusfit.arrays import Floats
from locusfit.errors import ConvergenceError, InputError
from locusfit.regression.display import number, pvalue
from locusfit.regression.glm.families import Binomial, Counts, Family
from locusfit.regression.glm.firth import Profile, firth_fit
from locusfit.regression.glm.irls import (
    Likelihood,
    Maximum,
    Point,
    maximise,
    maximise_with_theta,
    theta_error,
)
from locusfit.regression.glm.links import Link
from locusfit.regression.influence import Influence
from locusfit.regression.least_squares import factorise
from locusfit.regression.matrix import DesignMatrix, with_gaps
from locusfit.regression.model import Comparison, Model, check_nested, coefficient_tests
from locusfit.regression.predictor import Predictor
from locusfit.regression.problem import Problem
from locusfit.regression.single import SingleModel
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
        df = round(self.parameters - reduced.parameters)
        if self.predictor.dof is None:
            change = max(2 * (self.loglik - reduced.loglik), 0.0)
            return Comparison(change, df, None, change)
        change = max(reduced.deviance - self.deviance, 0.0)
        return Comparison(change / df / getattr(self, "dispersion", 1), df, self.df_resid, change)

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
        if self.family == "negbin":
            return {"theta": self.theta, "se_theta": self.se_theta}
        log_p = self.overdispersion_log_p
        return {} if np.isnan(log_p) else {"overdispersion_pval": np.exp(log_p)}

    def _more_notes(self) -> list[str]:
        notes = self._firth_notes() or super()._more_notes()
        if self.overdispersion_log_p < np.log(0.05) and not self.robust:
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
    found = maximum_of(problem, family, link)
    likelihood, coef, point = found.likelihood, found.coef, found.point
    information, profile = found.information, None
    kept, family = information.kept, likelihood.family
    if found.separated or firth:
        if robust:
            raise InputError(
                "Firth's fit, which separation needs, has no robust errors. Drop --robust."
            )
        profile = firth_fit(likelihood)
        coef, point = profile.coef, likelihood.at(profile.coef)
        information = factorise(likelihood.X, point.residuals, point.weights, find_aliases=False)
    pearson = point.residuals * np.sqrt(point.weights)
    dof = problem.n - len(coef) if family.estimates_dispersion else None
    dispersion = float(pearson @ pearson) / dof if dof else 1.0
    influence = Influence(likelihood.X, information, point.weights, pearson)
    root = influence.robust_root(problem.rows) if robust else information.root * dispersion**0.5
    statistic = None if profile is None else profile.statistics() / dispersion**0.5
    deviance = likelihood.deviance(point)
    return GeneralisedModel(
        problem=problem,
        predictor=Predictor.of(problem, coef, found.information, link=link, root=root, dof=dof),
        family=family.name,
        **coefficient_tests(kept, coef, root, dof, statistic),
        fitted=point.mu,
        loglik=log_likelihood(problem, likelihood, point, deviance),
        parameters=len(coef) + family.extra_parameters,
        influence=influence,
        dispersion=dispersion,
        deviance=deviance,
        robust=robust,
        profile=profile,
        separated=found.separated,
        likelihood=likelihood,
        pearson_chi2=float(pearson @ pearson),
    )
