"""`fit`: from a formula and a table, or from plain arrays, to the right kind of model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.io.formats.covariance import read_covariance
from locusfit.io.stamps import steady_inputs
from locusfit.parallel import keeps_to_threads
from locusfit.parameters import FilePath, TableSource, Values, checked, documented
from locusfit.regression.formula.columns import Columns, as_columns, matrix_columns, with_column
from locusfit.regression.generalised import fit_generalised
from locusfit.regression.glm.families import FAMILIES
from locusfit.regression.glm.links import Link, find_link
from locusfit.regression.gls import Whitener
from locusfit.regression.linear import fit_linear
from locusfit.regression.model import Model
from locusfit.regression.multinomial_model import fit_multinomial
from locusfit.regression.numeric import as_floats
from locusfit.regression.parameters import FIT_PARAMETERS
from locusfit.regression.problem import Problem, build_problem
from locusfit.regression.response import settle_family
from locusfit.regression.selection import select_terms

if TYPE_CHECKING:
    from locusfit.regression.generalised import GeneralisedModel
    from locusfit.regression.linear import LinearModel
    from locusfit.regression.mixed_model import LinearMixedModel
    from locusfit.regression.penalised_model import PenalisedModel

    class FittedModel(LinearModel, GeneralisedModel, PenalisedModel, LinearMixedModel):  # type: ignore[misc]
        """The data decide the kind of model, so a type checker is shown the members of all."""
else:
    FittedModel = Model

# Each option, and those that it cannot be combined with.
_EXCLUDES = {
    "covariance": ("weights", "variance", "robust"),
    "known-scale": ("variance", "robust", "select"),
    "select": ("variance", "anova", "pairwise"),
    "cluster": ("covariance", "known-scale", "robust", "firth", "select", "penalty"),
    "anova": ("penalty",),
    "pairwise": ("penalty",),
    "penalty": ("link", "covariance", "variance", "known-scale", "robust", "firth", "select"),
}
_NEEDS = dict.fromkeys(("direction", "start", "keep"), "select") | dict.fromkeys(
    ("l1-ratio", "lambda", "folds"), "penalty"
)


@checked
@documented(
    FIT_PARAMETERS,
    formula="A formula in R's notation; or X, an array or frame of predictors.",
    data="A path, a pandas or polars frame or a dict of columns; or after X, the response.",
    names="For `fit(X, y)`: the names of the columns.",
    intercept="For `fit(X, y)`: whether to add an intercept.",
)
@steady_inputs
@keeps_to_threads
def fit(
    formula: TableSource | Values,
    data: TableSource | Values,
    *,
    family: str | None = None,
    link: str | Link | None = None,
    weights: str | Values | None = None,
    offset: str | Values | None = None,
    covariance: FilePath | Values | None = None,
    variance: str | None = None,
    known_scale: bool = False,
    robust: bool = False,
    cluster: str | None = None,
    firth: bool = False,
    anova: bool = False,
    pairwise: str | None = None,
    select: str | None = None,
    direction: str | None = None,
    start: str | None = None,
    keep: str | None = None,
    penalty: str | None = None,
    l1_ratio: float | None = None,
    lambda_: float | str | None = None,
    folds: int | str | Values | None = None,
    seed: int = 1,
    threads: int | None = None,
    names: Iterable[str] | None = None,
    intercept: bool = True,
) -> FittedModel:
    """Fit a regression model: `fit("y ~ x + group", table)` or `fit(X, y)`.

    Terms such as `(1 | donor)` and `(day | donor)` are random intercepts and slopes, by REML.
    `weights`, `offset` and `folds` may also be arrays, `covariance` a file, and `link` a `Link`.
    """
    options = {
        "link": link, "weights": weights, "covariance": covariance, "variance": variance,
        "known-scale": known_scale, "robust": robust, "firth": firth, "select": select,
        "direction": direction, "start": start, "keep": keep, "penalty": penalty,
        "l1-ratio": l1_ratio, "lambda": lambda_, "folds": folds, "cluster": cluster,
        "anova": anova, "pairwise": pairwise,
    }  # fmt: skip
    given = {name for name, value in options.items() if value is not None and value is not False}
    _check_combination(given)
    formula, columns, array_columns = _inputs(formula, data, names, intercept)
    matrix = None if covariance is None else _covariance(covariance, columns)
    if matrix is not None and matrix.ndim == 1:
        weights, matrix = 1 / matrix, None
    fold_column = [folds] if isinstance(folds, str) else []
    problem = build_problem(formula, columns, weights, offset, variance, fold_column, cluster)
    problem, family = settle_family(replace(problem, array_columns=array_columns), family)
    if problem.random:
        _check_mixed(family, link, given)
    if penalty is not None:
        from locusfit.regression.penalised_model import fit_penalised

        shrunk = fit_penalised(problem, family, penalty, l1_ratio, lambda_, folds, seed, threads)
        return cast(FittedModel, shrunk)

    found_link = _link(family, link, given)
    problem.check_size(0 if _grouped(problem, family) else 1, max(len(problem.classes) - 1, 1))
    whitener = None if matrix is None else Whitener.of(matrix, problem.rows)
    selection = None
    if select is not None:
        problem, selection = select_terms(
            problem, family, found_link, whitener,
            criterion=select.lower(), direction=direction or "backward", start=start, keep=keep,
        )  # fmt: skip
    model: Model
    if problem.random:
        from locusfit.regression.mixed_model import fit_mixed

        model = fit_mixed(problem)
    elif family == "multinomial":
        model = fit_multinomial(problem, firth=firth)
    elif (family, found_link.name) == ("gaussian", "identity") and not firth:
        model = fit_linear(problem, whitener, robust=robust, known_scale=known_scale)
    else:
        model = fit_generalised(problem, FAMILIES[family], found_link, robust=robust, firth=firth)
    if selection is not None:
        withheld = np.full(model.coef.shape, np.nan)
        model = replace(model, selection=selection, statistic=withheld, log_p=withheld)
    if anova or pairwise is not None:
        tests = {"anova": model.term_tests()} if anova else {}
        tests |= {} if pairwise is None else {"pairwise": model.pairwise(pairwise)}
        model = replace(model, tests=tests, compared_factor=pairwise)
    return cast(FittedModel, model)


def _grouped(problem: Problem, family: str) -> bool:
    """Whether each row carries its own noise estimate, as in a saturated table of counts."""
    return family == "poisson" or (
        family in ("binomial", "multinomial") and problem.total_weights.max() > 1
    )


def _check_combination(given: set[str]) -> None:
    for option in sorted(given):
        for other in sorted(given.intersection(_EXCLUDES.get(option, ()))):
            raise InputError(f"--{option} and --{other} cannot be used together. Choose one.")
        if option in _NEEDS and _NEEDS[option] not in given:
            raise InputError(f"--{option} has no effect without --{_NEEDS[option]}. Add that too.")


def _check_mixed(family: str, link: str | Link | None, given: set[str]) -> None:
    if family != "gaussian" or find_link(link or "identity").name != "identity":
        raise InputError(
            "Random terms need the gaussian family with the identity link. For other responses, "
            "allow for the groups with --cluster, or as a fixed factor."
        )
    for option in sorted(given - {"link", "weights", "anova", "pairwise"} - _NEEDS.keys()):
        raise InputError(f"--{option} cannot be used with random terms. Choose one.")


def _link(family: str, link: str | Link | None, given: set[str]) -> Link:
    default = "logit" if family == "multinomial" else FAMILIES[family].default_link
    found = find_link(link or default)
    if family == "multinomial" and (found.name != default or given & {"robust", "cluster"}):
        raise InputError("A multinomial model has only the logit link, and no robust errors.")
    if (family, found.name) != ("gaussian", "identity"):
        for option in sorted(given & {"covariance", "variance", "known-scale"}):
            raise InputError(f"--{option} needs the gaussian family with the identity link.")
    if default != "logit" and family != "gaussian" and found.name in ("logit", "probit", "cloglog"):
        raise InputError(f"The {found.name} link is for probabilities, not the {family} family.")
    return found


def _inputs(
    first: Any, second: Any, names: Iterable[str] | None, intercept: bool
) -> tuple[str, Columns, tuple[str, ...]]:
    """The formula, the table, and the names of the columns if they came as plain X."""
    if isinstance(second, str) and "~" in second and not (isinstance(first, str) and "~" in first):
        first, second = second, first  # the order of the command line
    if isinstance(first, str):
        if names is not None or not intercept:
            raise InputError(
                "names and intercept are for fit(X, y). In a formula, write 'y ~ 0 + x'."
            )
        return first, as_columns(second), ()
    is_table = isinstance(first, Mapping) or hasattr(first, "columns")
    columns = as_columns(first) if is_table else matrix_columns(first, names)
    response = "y"
    while response in columns:
        response += "_"
    formula = f"{response} ~ ." if intercept else f"{response} ~ 0 + ."
    return formula, with_column(columns, response, second), tuple(columns.dot())


def _covariance(covariance: Any, columns: Columns) -> Floats:
    if isinstance(covariance, str | os.PathLike) or hasattr(covariance, "columns"):
        series = {name: raw for name, raw in columns.raw.items() if isinstance(raw, pl.Series)}
        values = read_covariance(covariance, series)
    else:
        values = as_floats(covariance, "covariance")
    if values.ndim == 1 and (len(values) != columns.size or np.any(values <= 0)):
        raise InputError(f"Give one positive variance for each of the {columns.size:,} rows.")
    return values
