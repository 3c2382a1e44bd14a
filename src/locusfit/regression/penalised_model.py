"""A lasso, ridge or elastic net from a formula, at one λ."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit import report
from locusfit.arrays import Floats
from locusfit.errors import InputError, counted
from locusfit.regression.display import Table, number
from locusfit.regression.formula.columns import as_factor, with_column
from locusfit.regression.glm.families import FAMILIES
from locusfit.regression.glm.links import LINKS
from locusfit.regression.model import Model
from locusfit.regression.penalised.cross_validation import UnlearntClassError
from locusfit.regression.penalised.elastic_net import elastic_net, elastic_net_cv
from locusfit.regression.penalised.path import CrossValidation, PenalisedPath
from locusfit.regression.predictor import Predictor
from locusfit.regression.problem import Problem

_L1_RATIOS = {"lasso": 1.0, "ridge": 0.0, "elastic-net": 0.5}
_MOST_SHOWN = 100
_MOST_DENSE_CELLS = 10_000_000  # up to here the solvers for dense columns are the quicker


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PenalisedModel(Model):
    """Estimates are on the columns' own scale. A multinomial has a row for every class."""

    penalty: str
    l1_ratio: float
    path: PenalisedPath
    index: int  # of the chosen λ on the path
    cv: CrossValidation | None

    @property
    def lambda_(self) -> float:
        return float(self.path.lambdas[self.index])

    @property
    def certificate(self) -> float:
        return float(self.path.certificate[self.index])

    @property
    def deviance_ratio(self) -> float:
        return float(self.path.deviance_ratio[self.index])

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """A matplotlib figure of the coefficient paths and, if it was run, cross-validation."""
        return report.plot_penalised(self, path)

    def _title(self) -> str:
        return f"{self.path.penalty}, {self.family}"

    def _facts(self) -> dict[str, str]:
        used = int(self.path.num_nonzero[self.index])
        return {
            "λ": number(self.lambda_),
            "Columns used": f"{used:,} of {len(self.terms) - 1:,}",
            "Deviance explained": f"{number(self.deviance_ratio)} in the fitted rows",
            "Certificate": f"{self.certificate:.1e} ({self.path.certificate_kind})",
        }

    def _extras(self) -> dict[str, Any]:
        extras: dict[str, Any] = {
            "penalty": self.penalty,
            "l1_ratio": self.l1_ratio,
            "lambda": self.lambda_,
        }
        extras |= {"certificate": self.certificate, "deviance_ratio": self.deviance_ratio}
        extras["deviance"] = self.path.null_deviance * (1 - self.deviance_ratio)
        if self.family == "gaussian":
            extras["r2"] = self.deviance_ratio
        if cv := self.cv:
            extras |= {"lambda_min": cv.lambda_min, "lambda_1se": cv.lambda_1se}
            losses = {"mean_loss": cv.mean_loss, "se_loss": cv.se_loss}
            extras["cv"] = {"measure": cv.measure, "lambdas": cv.path.lambdas} | losses
        return extras

    def _more_tables(self) -> list[Table]:
        return list(self.cv.summary().tables) if self.cv else []

    def _coefficient_table(self) -> Table:
        table = super()._coefficient_table()
        sizes = np.where(self.coef != 0, np.abs(self.coef) * np.r_[1, self.path.column_sds], -1)
        sizes[..., 0] = np.inf
        used = int(np.sum(sizes >= 0))
        shown = np.sort(np.argsort(-sizes.ravel(), kind="stable")[: min(used, _MOST_SHOWN)])
        zeros = sizes.size - used
        caption = f"Not shown: {counted(zeros, 'coefficient')} of zero" if zeros else ""
        if used > _MOST_SHOWN:
            caption = f"The {_MOST_SHOWN} largest per SD, of {used:,} not zero; --json has them all"
        return Table(table.header, [table.rows[i] for i in shown], caption, table.labels)

    def _more_notes(self) -> list[str]:
        notes = ["Columns were standardised for the penalty. Shrunken estimates have no p-values."]
        if self.cv and self.cv.index_min == len(self.path.lambdas) - 1:
            notes.append("The held-out loss is lowest at the last λ tried: less may do better.")
        return notes


def fit_penalised(
    problem: Problem,
    family: str,
    penalty: str,
    l1_ratio: float | None,
    lambda_: float | str | None,
    folds: Any,
    seed: int,
    threads: int | None,
) -> PenalisedModel:
    penalty, l1_ratio = _penalty(penalty, l1_ratio)
    _check(problem, family)
    X = problem.X.values
    if problem.X.is_sparse and problem.n * problem.design.width <= _MOST_DENSE_CELLS:
        X = X.toarray()
    options: dict[str, Any] = {"family": family, "weights": problem.total_weights}
    y, offset, rows = problem.y, problem.offset, np.arange(problem.n)
    if family == "binomial" and not np.isin(y, (0, 1)).all():
        # A proportion is a row of successes and a row of failures, each with its weight.
        rows = np.repeat(rows, 2)
        options["weights"] = (np.column_stack([1 - y, y]) * problem.total_weights[:, None]).ravel()
        X, y, offset = X[rows], np.tile([0.0, 1.0], problem.n), offset[rows]
    elif problem.classes:
        y = y.astype(int)
    options["offset"] = offset if problem.design.terms.offsets else None
    cv, choice = None, _choice(lambda_)
    if isinstance(choice, float):
        if folds is not None:
            raise InputError("--folds is for choosing λ, but --lambda fixes it. Give one of them.")
        lambdas = choice * np.geomspace(100, 1, 30) if choice else [0.0]
        path, index = elastic_net(X, y, l1_ratio, lambdas=lambdas, **options), len(lambdas) - 1
    else:
        labels = _folds(problem, folds)
        if isinstance(labels, int) and len(rows) > problem.n:
            options["fold_groups"] = rows
        labels = labels if isinstance(labels, int) else labels[rows]
        try:
            cv = elastic_net_cv(X, y, l1_ratio, labels, seed=seed, threads=threads, **options)
        except UnlearntClassError as error:  # the solver knows the classes only by number
            fold, place = error.fold, error.place
            raise (
                UnlearntClassError(fold, place, problem.classes) if problem.classes else error
            ) from None
        path, index = cv.path, cv.index_min if choice == "min" else cv.index_1se
    coef: Floats = np.concatenate([path.intercept[index][..., None], path.coef[index]], axis=-1)
    link = LINKS["logit" if family == "multinomial" else FAMILIES[family].default_link]
    predictor = Predictor(
        problem.design, coef.T, link, classes=problem.classes, array_columns=problem.array_columns
    )
    eta = problem.X @ coef.T if coef.ndim == 2 else problem.X @ coef + problem.offset
    absent = np.full(coef.shape, np.nan)
    return PenalisedModel(
        problem=problem,
        predictor=predictor,
        family=family,
        coef=coef,
        se=absent,
        statistic=absent,
        log_p=absent,
        fitted=predictor.on_scale(eta, "response"),
        loglik=np.nan,
        parameters=np.nan,
        penalty=penalty,
        l1_ratio=l1_ratio,
        path=path,
        index=index,
        cv=cv,
    )


def _penalty(name: str, l1_ratio: float | None) -> tuple[str, float]:
    name = str(name).lower().replace("_", "-")
    if name not in _L1_RATIOS:
        raise InputError(f"There is no penalty {name!r}. Choose lasso, ridge or elastic-net.")
    if name != "elastic-net" and l1_ratio not in (None, _L1_RATIOS[name]):
        raise InputError(
            f"--l1-ratio is {_L1_RATIOS[name]:g} for {name}. Use --penalty elastic-net."
        )
    return name, _L1_RATIOS[name] if l1_ratio is None else l1_ratio


def _check(problem: Problem, family: str) -> None:
    if family not in ("gaussian", "binomial", "multinomial", "poisson"):
        raise InputError(
            f"A penalty takes gaussian, binomial, multinomial or poisson, not {family}."
        )
    if not (problem.design.terms.intercept and problem.design.terms.terms):
        raise InputError("A penalised model needs an intercept and at least one other term.")
    for node, coding in problem.design.codings.items():
        if len(coding.levels) == problem.n:
            raise InputError(
                f"{node.label} has a different category in every row, so it can predict nothing. "
                f"Leave it out, as in 'y ~ . - {node.source}'."
            )


def _choice(lambda_: float | str | None) -> float | str:
    if lambda_ is None or lambda_ in ("min", "1se"):
        return lambda_ or "min"
    try:
        if 0 <= float(lambda_) < 1e300:
            return float(lambda_)
    except (TypeError, ValueError):
        pass
    raise InputError(f"--lambda is a number that is not negative, 'min' or '1se', not {lambda_!r}.")


def _folds(problem: Problem, folds: Any) -> Any:
    """A count, or a label for each fitted row."""
    if folds is None:
        return min(10, problem.n)
    if isinstance(folds, int | np.integer) or (isinstance(folds, str) and folds.isdecimal()):
        return int(folds)
    name = folds if isinstance(folds, str) else "(folds)"
    columns = (
        problem.columns if isinstance(folds, str) else with_column(problem.columns, name, folds)
    )
    if not columns.complete([name])[problem.rows].all():
        raise InputError(f"The folds in {name} have missing values. Give every row a fold.")
    return as_factor(columns[name][problem.rows]).codes
