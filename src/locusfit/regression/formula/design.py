"""From terms and data to a design matrix, in a way that can be repeated on new data."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from locusfit.arrays import Array, Bools, Floats
from locusfit.caching import cached_property
from locusfit.errors import InputError, listing
from locusfit.regression.formula.columns import Columns, Factor, as_factor
from locusfit.regression.formula.evaluate import Evaluator, Learnt, Value, needed_columns
from locusfit.regression.formula.syntax import Node
from locusfit.regression.formula.terms import Terms
from locusfit.regression.matrix import DesignMatrix

MAX_CELLS = 1_000_000_000
_SPARSE_WIDTH = 100  # past this, a design with a tenth of its cells filled is kept sparse
INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Coding:
    """What a variable is: categories, the columns of a matrix, or (with neither) one number."""

    levels: tuple[str, ...] = ()
    width: int = 0

    def suffixes(self, every_level: bool) -> tuple[str, ...]:
        if self.levels:
            return self.levels if every_level else self.levels[1:]
        return tuple(str(j + 1) for j in range(self.width)) if self.width > 1 else ("",)


@dataclass(frozen=True)
class Design:
    terms: Terms
    codings: Mapping[Node, Coding]
    learnt: Learnt
    text_columns: tuple[str, ...] = ()

    @classmethod
    def learn(cls, terms: Terms, columns: Columns, rows: Bools) -> "Design":
        evaluator = Evaluator(columns, {}, training=True)
        codings = {node: _coding(node, evaluator.variable(node, rows)) for node in terms.variables}
        for offset in terms.offsets:
            evaluator.numbers(offset, rows)
        used = needed_columns(codings, columns)
        text = tuple(name for name in used if isinstance(columns[name], Factor))
        return cls(terms, codings, evaluator.learnt, text)

    def inputs(self, columns: Columns) -> list[str]:
        return needed_columns((*self.terms.variables, *self.terms.offsets), columns)

    @cached_property
    def slices(self) -> list[slice]:
        """Each term's coefficients."""
        widths = (math.prod(map(len, term)) for term in self.suffixes)
        edges = itertools.accumulate(widths, initial=int(self.terms.intercept))
        return [slice(start, end) for start, end in itertools.pairwise(edges)]

    @property
    def width(self) -> int:
        return self.slices[-1].stop if self.slices else int(self.terms.intercept)

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = [INTERCEPT] if self.terms.intercept else []
        for term, suffixes in zip(self.terms.terms, self.suffixes, strict=True):
            parts = [[v.label + s for s in own] for v, own in zip(term, suffixes, strict=True)]
            names += [":".join(choice[::-1]) for choice in itertools.product(*parts[::-1])]
        return tuple(names)

    @cached_property
    def is_sparse(self) -> bool:
        filled = (math.prod(self.codings[v].width or 1 for v in term) for term in self.terms.terms)
        return self.width > _SPARSE_WIDTH and self.width > 10 * sum(filled)

    def size_hint(self) -> str:
        """Names a factor with so many levels that it is probably an identifier."""
        sizes = {node.label: len(self.codings[node].levels) for node in self.terms.variables}
        name = max(sizes, key=sizes.__getitem__, default="")
        if sizes.get(name, 0) < max(5, self.width // 4):
            return ""
        return (
            f" {name} is a category with {sizes[name]:,} levels. If it is an identifier, leave it "
            f"out, as in 'y ~ . - {name}'."
        )

    def matrix(self, columns: Columns, rows: Bools) -> DesignMatrix:
        size, intercept = int(np.count_nonzero(rows)), self.terms.intercept
        if columns.block is not None and rows.all() and self._is_leading(columns):
            return DesignMatrix(columns.block, intercept)
        if self.is_sparse:
            return DesignMatrix(self._sparse(Evaluator(columns, self.learnt), rows), intercept)
        if size * self.width > MAX_CELLS:
            raise InputError(
                f"The design matrix would have {size:,} rows and {self.width:,} columns, past the "
                f"limit of {MAX_CELLS:,} cells. Use fewer terms.{self.size_hint()}"
            )
        values = np.empty((size, self.width - intercept), order="F")
        for place, column in enumerate(self._columns(Evaluator(columns, self.learnt), rows)):
            values[:, place] = column
        return DesignMatrix(values, intercept)

    def offset(self, columns: Columns, rows: Bools) -> Floats | None:
        evaluator = Evaluator(columns, self.learnt)
        parts = [evaluator.numbers(node, rows) for node in self.terms.offsets]
        return reduce(np.add, parts) if parts else None

    def _is_leading(self, columns: Columns) -> bool:
        assert columns.block is not None
        leading = itertools.islice(columns.raw, columns.block.shape[1])
        plain = self.width - self.terms.intercept == len(self.terms.terms) and not self.text_columns
        return plain and self.terms.terms == tuple((Node("name", name),) for name in leading)

    @cached_property
    def suffixes(self) -> list[list[tuple[str, ...]]]:
        """R's rule: a factor loses its first level if the rest of its term came earlier."""
        earlier: dict[Node, list[frozenset[Node]]] = defaultdict(list)
        needs_baseline = not self.terms.intercept
        result = []
        for term in self.terms.terms:
            suffixes = []
            for variable in term:
                coding, every_level = self.codings[variable], False
                if coding.levels:
                    rest = frozenset(term) - {variable}
                    covered = not rest or any(rest <= seen for seen in earlier[next(iter(rest))])
                    every_level, needs_baseline = needs_baseline or not covered, False
                suffixes.append(coding.suffixes(every_level))
            result.append(suffixes)
            for variable in term:
                earlier[variable].append(frozenset(term))
        return result

    def _columns(self, evaluator: Evaluator, rows: Bools) -> Iterator[Array]:
        for term, suffixes in zip(self.terms.terms, self.suffixes, strict=True):
            values = [self._checked(node, evaluator.variable(node, rows)) for node in term]
            for choice in itertools.product(*(range(-len(own), 0) for own in suffixes[::-1])):
                yield reduce(np.multiply, map(_column, values, choice[::-1]))

    def _sparse(self, evaluator: Evaluator, rows: Bools) -> Any:
        """Each row has one entry for a factor, which is zero at a baseline level."""
        from scipy import sparse

        size, cells, places = int(np.count_nonzero(rows)), [], []
        for term, suffixes, part in zip(self.terms.terms, self.suffixes, self.slices, strict=True):
            entries, stride = [(np.ones(size), np.full(size, part.start - self.terms.intercept))], 1
            for node, names in zip(term, suffixes, strict=True):
                value = self._checked(node, evaluator.variable(node, rows))
                own: list[tuple[Array, Any]]
                if isinstance(value, Factor):
                    column = value.codes + len(names) - len(value.levels)
                    own = [(column >= 0, np.maximum(column, 0))]
                else:
                    own = [(_column(value, j - len(names)), j) for j in range(len(names))]
                entries = [(a * b, i + stride * j) for b, j in own for a, i in entries]
                stride *= len(names)
            cells += [cell for cell, _ in entries]
            places += [place for _, place in entries]
        parts = np.ravel(cells, "F"), np.ravel(places, "F"), np.arange(size + 1) * len(cells)
        matrix = sparse.csr_array(parts, (size, self.width - self.terms.intercept))
        matrix.eliminate_zeros()
        return matrix

    def _checked(self, node: Node, value: Value) -> Value:
        levels = self.codings[node].levels
        if not levels:
            if isinstance(value, Factor):
                raise InputError(
                    f"{node.label} was numeric when the model was fitted, but now holds text such "
                    f"as {listing(value.levels, 3)}."
                )
            return value
        factor = as_factor(value)
        recoded = factor.recoded(levels)
        if (unseen := recoded.codes < 0).any():
            raise InputError(
                f"{node.label} has the category {listing(map(repr, factor[unseen].observed()))}, "
                f"which the model was not fitted on. It knows {listing(levels, 10)}."
            )
        return recoded


def _column(value: Value, from_end: int) -> Array:
    if isinstance(value, Factor):
        return value.codes == len(value.levels) + from_end
    return value if value.ndim == 1 else value[:, from_end]


def _coding(node: Node, value: Value) -> Coding:
    if not isinstance(value, Factor) and value.dtype != bool:
        return Coding(width=value.shape[1] if value.ndim == 2 else 0)
    levels = as_factor(value).observed()
    if len(levels) < 2:
        raise InputError(
            f"{node.label} is {levels[0]!r} in every row used, so it has no effect to estimate. "
            "Leave it out of the formula."
        )
    return Coding(levels)
