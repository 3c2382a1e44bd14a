"""A fitted model's estimates, and tests of its terms and of pairs of levels."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError
from locusfit.parameters import checked, documented
from locusfit.regression import hypotheses
from locusfit.regression.display import Summarised, Summary, number, pvalue
from locusfit.regression.least_squares import Factorisation, least_squares
from locusfit.regression.matrix import DesignMatrix, with_gaps
from locusfit.regression.predictor import Predicting, Predictor
from locusfit.regression.problem import Problem
from locusfit.regression.stepwise import Selection
from locusfit.stats import tails
from locusfit.stats.tails import critical_value
from locusfit.stats.tukey import log_p_of_range

_SELECTED = "A test is not valid for terms that were selected on the same data."


@dataclass(frozen=True)
class Comparison(Summarised):
    """A test that some coefficients are all zero: F if `df_resid` is set, otherwise chi-squared."""

    statistic: float
    df: int
    df_resid: float | None = None
    change: float = np.nan  # in the residual sum of squares or the deviance

    @property
    def log_p(self) -> float:
        if self.df_resid is None:
            return float(tails.log_p_of_chi2(self.statistic, self.df))
        return float(tails.log_p_of_f(self.statistic, self.df, self.df_resid))

    @property
    def pval(self) -> float:
        return float(np.exp(self.log_p))

    @property
    def mlog10p(self) -> float:
        return float(tails.mlog10(self.log_p))

    def __repr__(self) -> str:
        dof = self.df_resid
        name = f"χ²({self.df})" if dof is None else f"F({self.df}, {round(dof, 1):.12g})"
        return f"{name} = {number(self.statistic)}, p = {pvalue(self.log_p)}"

    def summary(self) -> Summary:
        return Summary(repr(self))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Estimates(Predicting):
    """The numbers of a `Model`, and the tests that follow from them."""

    problem: Problem
    predictor: Predictor
    family: str
    coef: Floats
    se: Floats
    statistic: Floats
    log_p: Floats
    fitted: Floats
    loglik: float
    parameters: float  # as counted by AIC
    selection: Selection | None = None

    def __post_init__(self) -> None:
        for part in fields(self):
            if isinstance(value := getattr(self, part.name), np.ndarray):
                value.flags.writeable = False

    @property
    def n(self) -> int:
        return self.problem.n

    @property
    def formula(self) -> str:
        return self.problem.formula

    @property
    def terms(self) -> tuple[str, ...]:
        return self.problem.design.names

    @property
    def classes(self) -> tuple[str, ...]:
        return self.problem.classes

    @property
    def rows(self) -> Ints:
        """The rows of the table that were fitted, counted from 0."""
        return np.flatnonzero(self.problem.rows)

    @property
    def aliased(self) -> tuple[str, ...]:
        return tuple(name for name, kept in zip(self.terms, self._kept, strict=True) if not kept)

    @property
    def rank(self) -> int:
        return int(self._kept.sum())

    @property
    def df_resid(self) -> int:
        return self.n - self.rank

    @property
    def pval(self) -> Floats:
        return np.exp(self.log_p)

    @property
    def mlog10p(self) -> Floats:
        return tails.mlog10(self.log_p)

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.n) * self.parameters - 2 * self.loglik)

    @property
    def covariance(self) -> Floats:
        """Of the coefficients that are not aliased."""
        return self._root @ self._root.T

    def conf_int(self, level: float = 0.95) -> Floats:
        """Lower and upper limits, in a last axis. NaN after selection, where they are not valid."""
        if (dof := self._coefficient_dof) is None:
            reach = critical_value(level, self.predictor.dof) * self.se
        else:
            reach = np.array([critical_value(level, each) for each in dof]) * self.se
        reach = reach if self.selection is None else reach * np.nan
        return np.stack([self.coef - reach, self.coef + reach], axis=-1)

    def term_tests(self) -> pl.DataFrame:
        """`term df df_resid statistic pval mlog10p`: each term after all that do not contain it.

        The statistic is F where there is a `df_resid`, and otherwise chi-squared.
        """
        self._require_tests()
        rows = []
        for label, smaller, larger in hypotheses.nested_columns(self.problem.design):
            test = self._term_test(smaller, larger)
            rows.append((label, test.df, test.df_resid, test.statistic, test.pval, test.mlog10p))
        numbers = dict.fromkeys(("df_resid", "statistic", "pval", "mlog10p"), pl.Float64)
        schema = {"term": pl.String, "df": pl.Int64, **numbers}
        return pl.DataFrame(rows, schema, orient="row").fill_nan(None)

    @checked
    @documented(factor="A categorical variable of the formula.")
    def pairwise(self, factor: str) -> pl.DataFrame:
        """`contrast estimate se df statistic pval mlog10p` for each pair of levels, after Tukey.

        Estimates are on the scale of the link, averaged equally over the levels of other factors.
        """
        self._require_tests()
        if self.coef.ndim == 2:
            raise InputError("--pairwise is not for a multinomial response. Use --anova.")
        levels, means = hypotheses.marginal_means(self.problem, factor)
        first, second = np.triu_indices(len(levels), 1)
        contrasts = means[second] - means[first]
        if aliasing := self.predictor.aliasing:
            contrasts[~aliasing.estimable(DesignMatrix(contrasts, False))] = np.nan
        contrasts = contrasts[:, self._kept]
        estimate = contrasts @ self.coef[self._kept]
        se = np.linalg.norm(contrasts @ self._root, axis=1)
        se[self._untestable(contrasts)] = np.nan
        dof = None if self.predictor.dof is None else self._contrast_dof(contrasts)
        log_p = log_p_of_range(estimate / se, len(levels), dof)
        columns: dict[str, Any] = {
            "contrast": [f"{levels[b]} - {levels[a]}" for a, b in zip(first, second, strict=True)],
            "estimate": estimate,
            "se": se,
            "df": se * np.nan if dof is None else dof,
            "statistic": estimate / se,
            "pval": np.exp(log_p),
            "mlog10p": tails.mlog10(log_p),
        }
        return pl.DataFrame(columns).fill_nan(None)

    @property
    def _kept(self) -> Bools:
        return ~np.isnan(np.atleast_2d(self.coef)[0])

    @property
    def _root(self) -> Floats:
        if self.predictor.root is None:
            raise InputError("This model has no covariance matrix of its coefficients.")
        return self.predictor.root

    @property
    def _columns(self) -> Factorisation:
        raise NotImplementedError

    @property
    def _coefficient_dof(self) -> Floats | None:
        """Each coefficient's degrees of freedom, where they differ."""
        return None

    @property
    def _was_selected(self) -> bool:
        return self.selection is not None

    def _require_tests(self) -> None:
        if self.selection:
            raise InputError(_SELECTED)
        if np.isnan(self.se).all():
            raise InputError("Shrunken estimates have no tests. Fit the model without a penalty.")

    def _term_test(self, smaller: Bools, larger: Bools) -> Comparison:
        return self._wald(hypotheses.term_contrasts(self._columns, smaller, larger, self._root))

    def _wald(self, contrasts: Floats) -> Comparison:
        df = len(contrasts)
        if not df or self._untestable(contrasts).any():
            return Comparison(np.nan, df, self.predictor.dof)
        statistic = hypotheses.wald_statistic(contrasts, self.coef[self._kept], self._root)
        if self.predictor.dof is None:
            return Comparison(statistic, df)
        return self._f_test(statistic, contrasts)

    def _f_test(self, chi2: float, contrasts: Floats) -> Comparison:
        return Comparison(chi2 / len(contrasts), len(contrasts), self._joint_dof(contrasts))

    def _untestable(self, contrasts: Floats) -> Bools:
        """The contrasts that involve a coefficient without a test."""
        shares = np.abs(contrasts) * np.linalg.norm(self._columns.root, axis=1)
        untested = shares[:, np.isnan(self.log_p[self._kept])]
        return untested.max(axis=1, initial=0) > 1e-8 * shares.max(axis=1)

    def _contrast_dof(self, contrasts: Floats) -> Floats:
        return np.full(len(contrasts), self.predictor.dof, float)

    def _joint_dof(self, contrasts: Floats) -> float | None:
        return self.predictor.dof


def coefficient_tests(
    kept: Bools,
    coef: Floats,
    root: Floats,
    dof: Floats | float | None,
    statistic: Floats | None = None,
) -> dict[str, Any]:
    """The coefficient fields of a model. The `statistic` is Wald's unless another is given."""
    se = np.linalg.norm(root, axis=1).reshape(coef.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = coef / se if statistic is None else statistic.reshape(coef.shape)
    log_p = tails.log_p_of_z(statistic) if dof is None else tails.log_p_of_t(statistic, dof)
    values = {"coef": coef, "se": se, "statistic": statistic, "log_p": log_p}
    return {name: with_gaps(kept, value) for name, value in values.items()}


def check_nested(full: Estimates, reduced: Estimates, same_kind: bool = True) -> None:
    a, b = full.problem, reduced.problem
    if full.selection or reduced.selection:
        raise InputError(_SELECTED)
    kinds = {(m.family, m.predictor.link.name, same_kind and type(m)) for m in (full, reduced)}
    if len(kinds) > 1:
        raise InputError("Only models of the same family and link can be compared.")
    pairs = (a.y, b.y), (a.total_weights, b.total_weights), (a.offset, b.offset)
    if not all(np.array_equal(*pair) for pair in pairs):
        raise InputError(
            f"The models differ in their rows ({a.n:,} and {b.n:,}), response, weights or offset. "
            "Drop rows with missing values first, so that both use the same ones."
        )
    # A random mixture of the smaller model's columns lies in the larger one only if all do.
    sizes = b.X.column_sizes() * b.n**0.5
    probe = b.X @ (np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes, sizes, 1))
    smaller = reduced.parameters < full.parameters if a.random else reduced.rank < full.rank
    if not smaller or np.linalg.norm(least_squares(a.X, probe).residuals) > 1e-7:
        raise InputError(f"{reduced.formula} is not a smaller model nested in {full.formula}.")
