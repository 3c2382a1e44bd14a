"""What fitted models share: a table of coefficients, a summary, a plot and a file."""

import os
import textwrap
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import polars as pl

from locusfit import report
from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError, listing
from locusfit.parameters import FilePath, checked
from locusfit.regression.display import Summarised, Summary, Table, facts, number, plain, pvalue
from locusfit.regression.least_squares import least_squares
from locusfit.regression.matrix import with_gaps
from locusfit.regression.predictor import Predicting, Predictor
from locusfit.regression.problem import Problem
from locusfit.regression.stepwise import Selection
from locusfit.stats import tails
from locusfit.stats.tails import critical_value


@dataclass(frozen=True)
class Comparison(Summarised):
    """A test that some coefficients are all zero: F if `df_resid` is set, otherwise chi-squared."""

    statistic: float
    df: int
    df_resid: int | None = None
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
        name = f"χ²({self.df})" if self.df_resid is None else f"F({self.df}, {self.df_resid})"
        return f"{name} = {number(self.statistic)}, p = {pvalue(self.log_p)}"

    def summary(self) -> Summary:
        return Summary(repr(self))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Model(Summarised, Predicting):
    """Arrays of coefficients follow `terms`, with NaN where aliased; a multinomial's have a row for
    each class after the first. Arrays over observations follow `rows`.
    """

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
    notes: tuple[str, ...] = ()
    selection: Selection | None = None

    _MEASURES: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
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
        if self.predictor.root is None:
            raise InputError("This model has no covariance matrix of its coefficients.")
        return self.predictor.root @ self.predictor.root.T

    def conf_int(self, level: float = 0.95) -> Floats:
        """Lower and upper limits, in a last axis. NaN after selection, where they are not valid."""
        reach = critical_value(level, self.predictor.dof) * self.se
        reach = reach if self.selection is None else reach * np.nan
        return np.stack([self.coef - reach, self.coef + reach], axis=-1)

    @property
    def coefficients(self) -> pl.DataFrame:
        """`term estimate se statistic pval mlog10p lower upper`, and a multinomial's `class`."""
        return pl.DataFrame(self._coefficient_columns()).fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """Everything that `--json` prints."""
        record = {"formula": self.formula, "family": self.family, "n": self.n}
        record |= {"link": self.predictor.link.name, "coefficients": self.coefficients.to_dicts()}
        record |= {"classes": self.classes} if self.classes else {}
        record |= {name: getattr(self, name) for name in self._MEASURES} | self._extras()
        if self.selection is not None:
            record["selected"] = self.problem.design.terms.labels
            record["steps"] = [vars(step) for step in self.selection.steps]
        return plain(record | {"aliased": self.aliased, "notes": self._all_notes()})

    def summary(self) -> Summary:
        formula = textwrap.shorten(self.formula, 300, placeholder=" ...")
        tables = [self._coefficient_table(), *self._more_tables()]
        tables += [facts({"Rows": f"{self.n:,}"} | self._facts())]
        tables += [self.selection.table()] if self.selection else []
        return Summary(f"{self._title()}: {formula}", tables, self._all_notes())

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """A matplotlib figure of the fit and its diagnostics, saved if `path` is given."""
        raise NotImplementedError

    @checked
    def save(self, path: FilePath) -> None:
        """Write versioned JSON for `load_model` and `locusfit predict`. It holds no data rows."""
        from locusfit.regression.saved import save_model

        save_model(self.predictor, self.to_dict(), path)

    @property
    def _kept(self) -> Bools:
        return ~np.isnan(np.atleast_2d(self.coef)[0])

    def _or_own(self, data: Any) -> Any:
        return self.problem.columns if data is None else data

    def _title(self) -> str:
        raise NotImplementedError

    def _facts(self) -> dict[str, str]:
        return {}

    def _extras(self) -> dict[str, Any]:
        return {}

    def _more_tables(self) -> list[Table]:
        return []

    def _more_notes(self) -> list[str]:
        return []

    def _statistic_name(self) -> str:
        return "z" if self.predictor.dof is None else "t"

    def _shown_limits(self) -> Floats:
        return self.conf_int()

    def _likelihood_facts(self) -> dict[str, str]:
        if np.isnan(self.loglik):
            return {}
        return {"Log-likelihood": f"{self.loglik:.2f} (AIC {self.aic:.2f}, BIC {self.bic:.2f})"}

    def _all_notes(self) -> list[str]:
        notes = [*self.problem.notes, *self.notes, *self._more_notes()]
        if len(self.classes) == 2 and self.coef.ndim == 1:
            notes.append(
                f"The model gives the probability of {self.classes[1]}, not {self.classes[0]}."
            )
        if self.aliased:
            notes.append(
                f"Aliased, and so not estimated: {listing(self.aliased, 20)}. Each is an exact "
                "combination of the columns before it."
            )
        if self.selection is not None:
            notes.append(
                "These terms were chosen on the same data, so p-values and intervals would not be "
                "valid and are not shown. Estimates are biased away from zero and standard errors "
                "are too small. Test the chosen model on new data."
            )
        return notes

    def _coefficient_columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"term": list(self.terms)}
        if self.coef.ndim == 2:
            names = np.repeat(self.classes[-len(self.coef) :], len(self.terms)).tolist()
            columns = {"class": names, "term": columns["term"] * len(self.coef)}
        limits = self._shown_limits()
        values = {"estimate": self.coef, "se": self.se, "statistic": self.statistic}
        values |= {"pval": self.pval, "mlog10p": self.mlog10p}
        values |= {"lower": limits[..., 0], "upper": limits[..., 1]}
        return columns | {name: value.ravel() for name, value in values.items()}

    def _coefficient_table(self) -> Table:
        columns = self._coefficient_columns()
        cells: dict[str, Any] = {
            name: columns[name] for name in ("class", "term") if name in columns
        }
        labels = len(cells)
        cells["estimate"] = ["aliased" if np.isnan(b) else number(b) for b in columns["estimate"]]
        for heading, values, show in (
            ("se", columns["se"], number),
            ("95% from", columns["lower"], number),
            ("to", columns["upper"], number),
            (self._statistic_name(), columns["statistic"], number),
            ("p", self.log_p.ravel(), pvalue),
        ):
            if not np.isnan(values).all():
                cells[heading] = ["" if np.isnan(value) else show(float(value)) for value in values]
        return Table(list(cells), list(zip(*cells.values(), strict=True)), labels=labels)


def coefficient_tests(
    kept: Bools, coef: Floats, root: Floats, dof: float | None, statistic: Floats | None = None
) -> dict[str, Any]:
    """The coefficient fields of a model. The `statistic` is Wald's unless another is given."""
    se = np.linalg.norm(root, axis=1).reshape(coef.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = coef / se if statistic is None else statistic.reshape(coef.shape)
    log_p = tails.log_p_of_z(statistic) if dof is None else tails.log_p_of_t(statistic, dof)
    values = {"coef": coef, "se": se, "statistic": statistic, "log_p": log_p}
    return {name: with_gaps(kept, value) for name, value in values.items()}


def check_nested(full: Model, reduced: Model) -> None:
    a, b = full.problem, reduced.problem
    if full.selection or reduced.selection:
        raise InputError("A test is not valid for terms that were selected on the same data.")
    if type(full) is not type(reduced) or (full.family, full.predictor.link.name) != (
        reduced.family,
        reduced.predictor.link.name,
    ):
        raise InputError("Only models of the same family and link can be compared.")
    pairs = (a.y, b.y), (a.total_weights, b.total_weights), (a.offset, b.offset)
    if not all(np.array_equal(*pair) for pair in pairs):
        raise InputError(
            f"The models differ in their rows ({a.n:,} and {b.n:,}), response, weights or offset. "
            "Drop rows with missing values first, so that both use the same ones."
        )
    # A random mixture of the smaller model's columns lies in the larger one only if all do.
    sizes = np.linalg.norm(b.X.dense(), axis=0)
    probe = b.X @ (np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes, sizes, 1))
    if reduced.rank >= full.rank or np.linalg.norm(least_squares(a.X, probe).residuals) > 1e-7:
        raise InputError(f"{reduced.formula} is not a smaller model nested in {full.formula}.")
