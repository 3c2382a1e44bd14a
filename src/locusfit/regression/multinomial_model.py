"""A fitted multinomial model."""

import os
from dataclasses import dataclass

import numpy as np

from locusfit import report
from locusfit.arrays import Bools, Floats
from locusfit.regression.display import number
from locusfit.regression.generalised import LikelihoodModel
from locusfit.regression.glm.firth import Profile
from locusfit.regression.glm.links import LINKS
from locusfit.regression.glm.multinomial import Multinomial
from locusfit.regression.least_squares import Factorisation, factorise
from locusfit.regression.model import coefficient_tests
from locusfit.regression.predictor import Predictor
from locusfit.regression.problem import Problem


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MultinomialModel(LikelihoodModel):
    """`fitted` holds probabilities, rows by classes. `covariance` goes class by class."""

    root: Floats
    columns: Factorisation

    _MEASURES = ("method", "separated", "deviance", "null_deviance", "loglik", "aic", "bic")

    @property
    def bic(self) -> float:
        """Weights are frequencies, so the sample size is their sum."""
        return float(np.log(self.problem.total_weights.sum()) * self.parameters + self.deviance)

    @property
    def null_deviance(self) -> float:
        totals = np.bincount(self.problem.y.astype(int), self.problem.total_weights)
        shares = totals if self.problem.design.terms.intercept else np.ones(len(totals))
        return float(-2 * totals @ np.log(shares / shares.sum()))

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """A matplotlib figure of observed against predicted classes, and of calibration."""
        return report.plot_classes(self, path)

    @property
    def _root(self) -> Floats:
        return self.root

    @property
    def _columns(self) -> Factorisation:
        return self.columns

    def _refit(self, columns: Bools) -> tuple[float, int]:
        if not columns.any():
            return self.null_deviance, 0
        likelihood = multinomial_of(self.problem, columns)[0]
        position = likelihood.maximise()[0]
        return -2 * likelihood.loglik(likelihood.log_means(position)), len(position)

    def _title(self) -> str:
        return "Multinomial regression (Firth's fit)" if self.firth else "Multinomial regression"

    def _facts(self) -> dict[str, str]:
        deviance = f"{number(self.deviance)} (null model {number(self.null_deviance)})"
        return {"Baseline class": self.classes[0], "Deviance": deviance} | self._likelihood_facts()

    def _more_notes(self) -> list[str]:
        return self._firth_notes()


def multinomial_of(
    problem: Problem, chosen: Bools | None = None
) -> tuple[Multinomial, Factorisation]:
    X = problem.X if chosen is None else problem.X.keep(chosen)
    columns = factorise(X, problem.y, problem.weights)
    Z = X.keep(columns.kept) @ columns.root
    others = len(problem.classes) - 1
    return Multinomial(Z, problem.y.astype(int), problem.total_weights, others), columns


def fit_multinomial(problem: Problem, *, firth: bool = False) -> MultinomialModel:
    likelihood, columns = multinomial_of(problem)
    kept, others = columns.kept, likelihood.others
    position, inner_root = likelihood.maximise()
    basis, profile, separated = np.kron(np.eye(others), columns.root), None, inner_root is None
    if inner_root is None or firth:
        profile = Profile.find(likelihood.firth_objective, basis, 0 * position, problem.n)
        position, inner_root = profile.best, profile.inner_root
    coef, root = (basis @ position).reshape(others, -1), basis @ inner_root
    with_baseline = np.vstack([np.zeros(coef.shape[1]), coef])
    log_means = likelihood.log_means(position)
    return MultinomialModel(
        problem=problem,
        predictor=Predictor.of(problem, with_baseline, columns, link=LINKS["logit"]),
        family="multinomial",
        **coefficient_tests(kept, coef, root, None, profile.statistics() if profile else None),
        fitted=np.exp(log_means),
        loglik=likelihood.loglik(log_means),
        parameters=coef.size,
        deviance=-2 * likelihood.loglik(log_means),
        profile=profile,
        separated=separated,
        root=root,
        columns=columns,
    )
