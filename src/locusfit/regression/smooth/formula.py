"""The columns that a smoother's formula, or a correlation's two expressions, stand for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from locusfit.errors import InputError
from locusfit.regression.formula.columns import Columns, as_columns
from locusfit.regression.formula.evaluate import Evaluator, needed_columns
from locusfit.regression.formula.syntax import Node, parse_expression, parse_formula
from locusfit.regression.formula.terms import expand


def formula_columns(formula: str, data: Any) -> tuple[pl.DataFrame, pl.Series]:
    """The predictors and the response of `y ~ x` or `y ~ x + z`, with NaN in incomplete rows."""
    columns = as_columns(data)
    response, right = parse_formula(formula, columns)
    if response is None:
        raise InputError("The formula needs a response, as in 'y ~ x'.")
    terms = expand(
        right, [name for name in columns.dot() if name not in response.columns()], response
    )
    if terms.offsets or not terms.intercept or len(terms.variables) not in (1, 2):
        raise InputError(
            f"A smoother takes one or two predictors, as in 'y ~ x' or 'y ~ x + z', not "
            f"'{terms.text[:80]}'."
        )
    y, *x = _evaluate([response, *terms.variables], columns)
    return pl.DataFrame(x), y


def expression_columns(expressions: Sequence[str], data: Any) -> list[pl.Series]:
    """Each is a column's name as it stands, or an expression such as `log(x)`."""
    columns = as_columns(data)
    return _evaluate([parse_expression(text, columns) for text in expressions], columns)


def _evaluate(nodes: Sequence[Node], columns: Columns) -> list[pl.Series]:
    rows = columns.complete(needed_columns(nodes, columns))
    evaluator = Evaluator(columns, {}, training=True)
    values = np.full((len(nodes), columns.size), np.nan)
    for column, node in zip(values, nodes, strict=True):
        column[rows] = evaluator.numbers(node, rows)
    return [pl.Series(node.label, column) for node, column in zip(nodes, values, strict=True)]
