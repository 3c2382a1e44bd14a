"""The linear model: ordinary, weighted and generalised least squares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.regression.display import Table, number
from locusfit.regression.estimates import Comparison, check_nested, coefficient_tests
from locusfit.regression.gls import VarianceModel, Whitener, estimate_variances
from locusfit.regression.influence import Influence
from locusfit.regression.least_squares import least_squares
from locusfit.regression.predictor import Noise, Predictor
from locusfit.regression.problem import Problem
from locusfit.regression.single import SingleModel, coefficient_errors


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LinearModel(SingleModel):
    """Sums of squares are weighted, or whitened, wherever the fit is."""

    explained: float  # the sum of squares beyond the intercept
    whitener: Whitener | None = None
    variance_model: VarianceModel | None = None
    known_scale: bool = False
    exact: bool = False  # the residuals are only rounding

    _MEASURES = (
        "rank", "df_resid", "r2", "adj_r2", "sigma", "sigma2", "sigma2_ml", "rss", "deviance",
        "loglik", "aic", "bic", "robust",
    )  # fmt: skip

    @property
    def rss(self) -> float:
        return self.deviance

    @property
    def sigma(self) -> float:
        return self.dispersion**0.5

    @property
    def sigma2(self) -> float:
        """The unbiased estimate, RSS / (n - rank)."""
        return self.rss / self.df_resid

    @property
    def sigma2_ml(self) -> float:
        return self.rss / self.n

    @property
    def r2(self) -> float:
        """Uncentred if there is no intercept."""
        return self.explained / (self.explained + self.rss)

    @property
    def adj_r2(self) -> float:
        return 1 - (1 - self.r2) * (self.n - self._intercept) / self.df_resid

    @property
    def f_test(self) -> Comparison | None:
        """Of all terms together. None if there are none, or if the test would not be valid."""
        df = self.rank - self._intercept
        if not df or self.exact or self.selection:
            return None
        test = self._test(self.explained, df, np.eye(self.rank)[self._intercept :])
        return None if np.isnan(test.statistic) else test

    @property
    def is_ordinary(self) -> bool:
        """Whether the errors are taken as independent, with one unknown scale."""
        return not (self.whitener or self.variance_model or self.known_scale)

    def anova(self) -> pl.DataFrame:
        """Sequential (type I) sums of squares, each term tested after those before it."""
        self._require_tests()
        factorisation, rows = self.influence.factorisation, []
        for label, part in self._term_columns():
            df, squares = part.stop - part.start, float(np.sum(factorisation.effects[part] ** 2))
            test = self._test(squares, df, factorisation.r[part])
            rows.append((label, df, squares, test.statistic, test.pval, test.mlog10p))
        rows.append(("Residuals", self.df_resid, self.rss, np.nan, np.nan, np.nan))
        names = ["term", "df", "sum_sq", "statistic", "pval", "mlog10p"]
        return pl.DataFrame(rows, names, orient="row").fill_nan(None)

    def compare(self, reduced: "LinearModel") -> Comparison:
        """The F test against a smaller model of the same rows."""
        check_nested(self, reduced)
        if self.variance_model or reduced.variance_model or self.whitener != reduced.whitener:
            raise InputError("An F test needs both models to have the same known covariance.")
        squares, df = max(reduced.rss - self.rss, 0.0), self.rank - reduced.rank
        if not (self.robust or self.clusters):
            return self._test(squares, df, np.empty(0))
        # The contrasts are the directions of this model that the smaller one lacks.
        X, weights = self.influence.X, self.problem.total_weights
        products = np.zeros((self.rank, reduced.rank))
        for rows in X.blocks():
            q = X[rows] @ self.influence.factorisation.root * weights[rows, None]
            products += q.T @ reduced.influence.X[rows].dense()
        lacking = np.linalg.qr(products, "complete")[0][:, reduced.rank :]
        return self._test(squares, df, lacking.T @ self.influence.factorisation.r)

    @property
    def _intercept(self) -> int:
        return int(self.problem.design.terms.intercept)

    def _test(self, squares: float, df: int, contrasts: Floats) -> Comparison:
        if self.exact:
            return Comparison(np.nan, df, self.df_resid, squares)
        if self.robust or self.clusters:
            return replace(self._wald(contrasts), change=squares)
        if self.known_scale:
            return Comparison(squares, df, None, squares)
        return Comparison(squares / df / self.dispersion, df, self.df_resid, squares)

    def _title(self) -> str:
        if self.whitener or self.variance_model:
            return "Generalised least squares"
        return "Least squares" if self.problem.weights is None else "Weighted least squares"

    def _facts(self) -> dict[str, str]:
        centred = "" if self._intercept else ", about zero as there is no intercept"
        basis = "(known)" if self.known_scale else f"on {self.df_resid:,} degrees of freedom"
        shown = {
            "r²": f"{number(self.r2)} (adjusted {number(self.adj_r2)}){centred}",
            "σ": f"{number(self.sigma)} {basis}",
            "σ²": f"{number(self.sigma2)} unbiased, {number(self.sigma2_ml)} maximum likelihood",
            "RSS": number(self.rss),
        }
        shown |= {"All terms": repr(self.f_test)} if self.f_test else {}
        return shown | self._likelihood_facts()

    def _extras(self) -> dict[str, Any]:
        extras = super()._extras() | {"vif": self.vif}
        if test := self.f_test:
            extras |= {"f": test.statistic, "f_df": [test.df, test.df_resid], "f_pval": test.pval}
            extras |= {"f_mlog10p": test.mlog10p}
        if self.variance_model:
            extras["variance"] = self.variance_model.records()
        return extras

    def _more_tables(self) -> list[Table]:
        return [self.variance_model.table()] if self.variance_model else []


def fit_linear(
    problem: Problem,
    whitener: Whitener | None = None,
    *,
    robust: bool = False,
    known_scale: bool = False,
) -> LinearModel:
    X, weights = problem.X, problem.weights
    y = problem.y - problem.offset if problem.design.terms.offsets else problem.y
    variance_model = None
    if problem.variance is not None:
        variance_model, weights = estimate_variances(problem, y)
    log_determinant = 0.0 if weights is None else -float(np.log(weights).sum())
    if whitener is not None:
        (X, y), log_determinant = whitener.apply(X, y), whitener.log_determinant
    solution = least_squares(X, y, weights)
    factorisation, coef = solution.factorisation, solution.coef
    kept, n, rank = factorisation.kept, problem.n, len(coef)
    scaled = solution.residuals if weights is None else solution.residuals * np.sqrt(weights)
    rss = float(scaled @ scaled)
    exact = not known_scale and rss**0.5 <= 1e-15 * (
        np.linalg.norm(factorisation.r, axis=0) @ np.abs(coef)
    )
    dispersion = 1.0 if known_scale else rss / (n - rank)

    influence = Influence(solution.matrix, factorisation, weights, scaled)
    root, dof, clusters = coefficient_errors(
        problem, influence, None if known_scale else dispersion, robust
    )
    with np.errstate(divide="ignore"):
        misfit = n * np.log(2 * np.pi) + (rss if known_scale else n * (np.log(rss / n) + 1))
    noise = Noise(dispersion**0.5, problem.weights_node)
    if variance_model is not None:
        noise = replace(
            noise, variance=variance_model.design, variance_coef=variance_model.relative
        )
    predictor = Predictor.of(
        problem, coef, factorisation, root=root, dof=dof, noise=None if whitener else noise
    )
    fitted = (
        problem.X @ predictor.coef + problem.offset if whitener else problem.y - solution.residuals
    )
    return LinearModel(
        problem=problem,
        predictor=predictor,
        family="gaussian",
        **coefficient_tests(
            kept, coef, root, clusters.dof if clusters else dof, coef * np.nan if exact else None
        ),
        fitted=fitted,
        loglik=-float(misfit + log_determinant) / 2,
        parameters=rank + (len(variance_model.coef) if variance_model else not known_scale),
        notes=_notes(problem, exact),
        influence=influence,
        dispersion=dispersion,
        deviance=rss,
        robust=robust,
        clusters=clusters,
        explained=float(np.sum(factorisation.effects[problem.X.intercept :] ** 2)),
        whitener=whitener,
        variance_model=variance_model,
        known_scale=known_scale,
        exact=bool(exact),
    )


def _notes(problem: Problem, exact: bool) -> tuple[str, ...]:
    notes = []
    if exact:
        notes.append("The fit is exact to rounding, so there is no noise to test against.")
    if np.all((problem.y == 0) | (problem.y == 1)):
        notes.append("The response is only 0 or 1. For logistic regression add --family binomial.")
    return tuple(notes)
