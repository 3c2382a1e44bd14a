"""What every model starts from: a formula applied to the complete rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.caching import cached_property
from locusfit.errors import InputError, counted, listing
from locusfit.regression.formula.columns import Columns, Factor, as_factor, with_column
from locusfit.regression.formula.design import Design
from locusfit.regression.formula.evaluate import Evaluator, check_functions, needed_columns
from locusfit.regression.formula.random import RandomTerm, random_terms
from locusfit.regression.formula.syntax import Node, parse_expression, parse_formula
from locusfit.regression.formula.terms import Terms, expand
from locusfit.regression.matrix import DesignMatrix

MAX_COEFFICIENTS = 10_000  # without a penalty
MAX_CLASSES = 100
_ONE_RESPONSE = (
    "cbind(successes, failures) takes whole counts, for a binomial model. Several responses at "
    "once (MANOVA) are not supported: fit each on its own."
)


@dataclass(frozen=True)
class Problem:
    response: Node
    design: Design
    columns: Columns
    rows: Bools  # of the table: those in the model
    y: Floats  # numbers, proportions, or indices into `classes`
    classes: tuple[str, ...] = ()
    trials: Floats | None = None
    weights: Floats | None = None
    weights_node: Node | None = None
    variance: Terms | None = None
    notes: tuple[str, ...] = ()
    array_columns: tuple[str, ...] = ()  # the names given to the columns of a plain X
    random: tuple[RandomTerm, ...] = ()
    cluster: str | None = None

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def formula(self) -> str:
        return f"{self.response.label} ~ {self.design.terms.text}"

    @cached_property
    def X(self) -> DesignMatrix:
        return self.design.matrix(self.columns, self.rows)

    @cached_property
    def offset(self) -> Floats:
        offset = self.design.offset(self.columns, self.rows)
        return np.zeros(self.n) if offset is None else offset.copy()

    @property
    def total_weights(self) -> Floats:
        weights = np.ones(self.n) if self.weights is None else self.weights
        return weights if self.trials is None else weights * self.trials

    def with_terms(self, terms: Terms) -> "Problem":
        """Another model of the same rows."""
        return replace(self, design=Design.learn(terms, self.columns, self.rows))

    def with_rows(self, kept: Bools) -> "Problem":
        """The same model of some of its rows."""
        rows = self.rows.copy()
        rows[rows] = kept
        parts = {name: getattr(self, name) for name in ("y", "trials", "weights")}
        subsets = {name: part[kept] for name, part in parts.items() if part is not None}
        return replace(self, rows=rows, **subsets).with_terms(self.design.terms)

    def refuse_rows(self, bad: Bools, need: str) -> None:
        if bad.any():
            first = int(bad.argmax())
            raise InputError(
                f"{self.response.label} is {self.y[first]:g} in row "
                f"{np.flatnonzero(self.rows)[first] + 1:,} of {self.columns.origin}, but {need}"
            )

    def check_size(self, spare_rows: int, outputs: int = 1) -> None:
        """Refuse, before the matrix is built, a model that only a penalty could fit."""
        width = self.design.width
        if width + spare_rows > self.n or width * outputs > MAX_COEFFICIENTS:
            cause = (
                f"only {counted(self.n, 'complete row')}, so it could fit any data exactly"
                if width + spare_rows > self.n
                else f"the limit without a penalty is {MAX_COEFFICIENTS:,}"
            )
            raise InputError(
                f"The model has {counted(width * outputs, 'coefficient')} and {cause}. Use fewer "
                "terms, or add --penalty lasso (penalty='lasso' in Python)."
                f"{self.design.size_hint()}"
            )


def build_problem(
    formula: str,
    columns: Columns,
    weights: Any = None,
    offset: Any = None,
    variance: str | None = None,
    not_in_dot: Sequence[str] = (),
    cluster: str | None = None,
) -> Problem:
    response, side = parse_formula(formula, columns)
    if response is None:
        raise InputError(f"The formula {formula!r} needs a response before '~'.")
    check_functions(response)
    check_functions(side, also=("offset",))
    columns.require(needed_columns([response, side], columns))
    dot = [name for name in columns.dot() if name not in {*response.columns(), *not_in_dot}]
    terms = expand(side, dot, response, mixed=True)
    random = random_terms(terms.bars)
    labels = [*(name for term in random for name in term.grouping), *filter(None, [cluster])]
    if labels:
        dot = [name for name in dot if name not in labels]
        terms = expand(side, dot, response, mixed=True)
    variance_terms = None if variance is None else _variance_terms(variance, columns, dot)
    columns, weights_node = as_expression("weights", weights, columns)
    columns, offset_node = as_expression("offset", offset, columns)
    if offset_node is not None:
        terms = replace(terms, offsets=(*terms.offsets, offset_node))
    if not (terms.terms or terms.intercept):
        raise InputError(f"The formula {formula!r} has no fixed terms to fit.")

    nodes = [response, *terms.variables, *terms.offsets, *filter(None, [weights_node])]
    nodes += variance_terms.variables if variance_terms else []
    nodes += [node for term in random for node in term.terms.variables]
    names = needed_columns(nodes, columns)
    complete = columns.complete(names, labels)
    rows = _rows_with_weight(response, weights_node, columns, complete)
    notes = _omissions(columns, names, labels, complete, rows)
    if not rows.any():
        raise InputError(f"No row of {columns.origin} can be used. {' '.join(notes)}".strip())
    y, classes, trials = _response(response, columns, rows)
    prior = (
        Evaluator(columns, {}, True).numbers(weights_node, rows).copy() if weights_node else None
    )
    design = Design.learn(terms, columns, rows)
    return Problem(
        response,
        design,
        columns,
        rows,
        y,
        classes,
        trials,
        prior,
        weights_node,
        variance_terms,
        notes,
        random=random,
        cluster=cluster,
    )


def as_expression(role: str, given: Any, columns: Columns) -> tuple[Columns, Node | None]:
    """Weights and offsets are expressions. An array becomes a column named `(role)`."""
    if given is None or isinstance(given, str):
        return columns, None if given is None else parse_expression(given, columns)
    return with_column(columns, f"({role})", given), Node("name", f"({role})")


def with_classes(problem: Problem) -> Problem:
    """Numbers as class labels."""
    if problem.classes:
        return problem
    if problem.trials is not None:
        raise InputError("A multinomial response is one column of classes, not cbind().")
    factor = as_factor(problem.y)
    _check_classes(problem.response, factor.levels, problem.n)
    return replace(problem, y=factor.codes.astype(float), classes=factor.levels)


def _variance_terms(formula: str, columns: Columns, dot: list[str]) -> Terms:
    side = parse_formula(formula if "~" in formula else f"~ {formula}", columns)[1]
    terms = expand(side, dot)
    if terms.offsets or not terms.intercept:
        raise InputError("The variance formula keeps its intercept and takes no offset.")
    return terms


def _rows_with_weight(response: Node, weights: Node | None, columns: Columns, rows: Bools) -> Bools:
    evaluator, kept = Evaluator(columns, {}, True), rows.copy()
    if weights is not None and rows.any():
        values = evaluator.numbers(weights, rows)
        if values.min() < 0:
            row = np.flatnonzero(rows)[values.argmin()] + 1
            raise InputError(f"Weights cannot be negative, but row {row:,} has {values.min():g}.")
        kept[rows] = values > 0
    if response.kind == "call" and response.value == "cbind" and rows.any():
        kept[rows] &= np.any(evaluator.variable(response, rows) != 0, axis=1)
    return kept


def _omissions(
    columns: Columns, names: list[str], labels: list[str], complete: Bools, rows: Bools
) -> tuple[str, ...]:
    notes = []
    if not complete.all():
        gaps = [name for name in names if not columns.complete([name]).all()]
        gaps += [name for name in labels if not columns.complete([], [name]).all()]
        gapped = listing(dict.fromkeys(gaps))
        notes.append(
            f"Left out {counted(int(np.sum(~complete)), 'row')} with no value for {gapped}."
        )
    if empty := int(np.count_nonzero(complete & ~rows)):
        notes.append(f"Left out {counted(empty, 'row')} with zero weight or no trials.")
    return tuple(notes)


def _response(
    node: Node, columns: Columns, rows: Bools
) -> tuple[Floats, tuple[str, ...], Floats | None]:
    value = Evaluator(columns, {}, True).variable(node, rows)
    if isinstance(value, Factor) or value.dtype == bool:
        factor = as_factor(value)
        classes = factor.observed()
        _check_classes(node, classes, len(factor.codes))
        return factor.recoded(classes).codes.astype(float), classes, None
    if value.ndim == 1:
        return value.copy(), (), None
    if value.shape[1] != 2:
        raise InputError(f"{node.label} has {value.shape[1]} columns. {_ONE_RESPONSE}")
    if (not_counts := (value < 0) | (np.abs(value - np.rint(value)) > 1e-7)).any():
        row, column = np.argwhere(not_counts)[0]
        fault = "is negative" if value[row, column] < 0 else f"holds {value[row, column]:g}"
        raise InputError(
            f"{node.label} {fault} in row {np.flatnonzero(rows)[row] + 1:,}. {_ONE_RESPONSE} For "
            "fractional counts, fit their proportion with --family quasibinomial and their total "
            "as --weights."
        )
    return value[:, 0] / value.sum(axis=1), (), value.sum(axis=1)


def _check_classes(node: Node, classes: tuple[str, ...], n: int) -> None:
    if len(classes) == 1:
        raise constant_response(node, repr(classes[0]))
    if len(classes) > MAX_CLASSES or len(classes) == n > 2:
        raise InputError(
            f"The response {node.label} has {len(classes):,} classes in {n:,} rows, such as "
            f"{listing(classes, 3)}. Classes must repeat, and the limit is {MAX_CLASSES}. If it is "
            "a measurement, make the column numeric."
        )


def constant_response(node: Node, value: str) -> InputError:
    return InputError(
        f"The response {node.label} is constant ({value} in every row used), so there is nothing "
        "to explain. Check the column, and which rows are left out for missing values."
    )
