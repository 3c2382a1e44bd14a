"""A fitted multinomial model."""

import os
from dataclasses import dataclass

import numpy as np

from locusfit import report
from locusfit.arrays import Bools, Floats
from locusfit.regression.display import number
from locusfit.regression.estimates import coefficient_tests
from locusfit.regression.generalised import LikelihoodModel
from locusfit.regression.glm.firth import MAX_WORK, Profile, check_work
from locusfit.regression.glm.links import LINKS
from locusfit.regression.glm.multinomial import Multinomial
from locusfit.regression.least_squares import Factorisation, factorise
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
) -> tuple[Multinomial, Factorisation, Floats]:
    """The likelihood, the columns' aliases, and what takes a class's position to coefficients."""
    X = problem.X if chosen is None else problem.X.keep(chosen)
    columns, others = factorise(X, problem.y, problem.weights), len(problem.classes) - 1
    X = X.keep(columns.kept)
    if X.is_sparse and problem.n * (X.width * others) ** 3 > MAX_WORK:  # Firth's fit needs dense
        from locusfit.regression.sparse_squares import SparseGram

        Z, basis = SparseGram.of(X, problem.y, problem.weights).unit_columns()
    else:
        Z, basis = X @ columns.root, columns.root
    return Multinomial(Z, problem.y.astype(int), problem.total_weights, others), columns, basis


def _lacks_a_class(problem: Problem) -> bool:
    """Whether a column that is never negative, such as a level's, is zero in all of some class."""
    values = problem.X.values
    totals = values.T @ np.eye(len(problem.classes))[problem.y.astype(int)]
    one_sided = (values < 0).sum(axis=0) == 0
    return bool(np.any(one_sided & totals.any(axis=1) & ~totals.all(axis=1)))


def fit_multinomial(problem: Problem, *, firth: bool = False) -> MultinomialModel:
    if problem.X.is_sparse and _lacks_a_class(problem):  # spare a long climb to infinity
        check_work(problem.n, problem.X.width * (len(problem.classes) - 1))
    likelihood, columns, basis = multinomial_of(problem)
    kept, others = columns.kept, likelihood.others
    position, inner_root = likelihood.maximise()
    basis, profile, separated = np.kron(np.eye(others), basis), None, inner_root is None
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
