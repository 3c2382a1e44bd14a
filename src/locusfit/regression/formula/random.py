"""Random terms such as `(x | donor)`: their groups, and their columns within each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError
from locusfit.regression.formula.columns import Columns, Factor
from locusfit.regression.formula.design import Design
from locusfit.regression.formula.syntax import Node
from locusfit.regression.formula.terms import Terms, expand
from locusfit.regression.least_squares import factorise

MAX_SLOPES = 12  # columns of one term: their covariance has 78 parameters


@dataclass(frozen=True)
class RandomTerm:
    """The effects of `terms` differ between the combinations of the columns in `grouping`."""

    terms: Terms
    grouping: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"({self.terms.text} | {':'.join(self.grouping)})"


@dataclass(frozen=True)
class RandomDesign:
    """A random term as it was fitted. Its columns times `basis` are orthogonal, of mean square 1.

    Variances on that scale do not depend on the units or the origin of a slope's variable.
    """

    design: Design
    grouping: tuple[str, ...]
    levels: tuple[str, ...]
    basis: Floats

    @classmethod
    def learn(cls, term: RandomTerm, columns: Columns, rows: Bools) -> Self:
        design, n = Design.learn(term.terms, columns, rows), int(rows.sum())
        levels = groups_of(term.grouping, columns)[rows].observed()
        if len(levels) < 2:
            raise InputError(f"{term.label} has only one group, so it has no variance to estimate.")
        if design.width > MAX_SLOPES:
            raise InputError(
                f"{term.label} has {design.width:,} effects in each group, and the limit is "
                f"{MAX_SLOPES}. For a factor f within groups g, write (1 | g) + (1 | g:f)."
            )
        if len(levels) * design.width >= n:
            raise InputError(
                f"{term.label} has {len(levels) * design.width:,} random effects for {n:,} rows, "
                "so they cannot be told from the noise. Groups need more rows than effects."
            )
        found = factorise(design.matrix(columns, rows), np.zeros(n))
        if not found.kept.all():
            name = design.names[found.kept.argmin()]
            raise InputError(f"In {term.label}, {name} adds nothing to the columns before it.")
        return cls(design, term.grouping, levels, found.root * n**0.5)

    @property
    def group(self) -> str:
        return ":".join(self.grouping)

    @property
    def label(self) -> str:
        return RandomTerm(self.design.terms, self.grouping).label

    @property
    def shape(self) -> tuple[int, int]:
        """Groups by effects in each."""
        return len(self.levels), self.design.width

    def codes(self, columns: Columns, rows: Bools) -> Ints:
        """Each row's group, or −1 where that was not fitted or is not given."""
        if not all(name in columns for name in self.grouping):
            return np.full(np.count_nonzero(rows), -1)
        return groups_of(self.grouping, columns)[rows].recoded(self.levels).codes

    def values(self, columns: Columns, rows: Bools) -> Floats:
        return self.design.matrix(columns, rows) @ self.basis


def random_terms(bars: Sequence[Node]) -> tuple[RandomTerm, ...]:
    """As in lme4, `g/h` stands for `h:g` and `g`, and `||` gives each term a variance alone."""
    found = []
    for bar in bars:
        if len(bar.children) != 2:
            raise InputError(f"({bar.label}) has two bars. Write (1 | a) + (1 | b), or (1 | a/b).")
        terms = expand(bar.children[0], ())
        if terms.offsets or not (terms.terms or terms.intercept):
            raise InputError(f"({bar.label}) needs 1 or a variable before the bar, and no offset.")
        parts = [terms]
        if bar.operators == ("||",):
            parts = [replace(terms, terms=())] * terms.intercept
            parts += [Terms((term,), intercept=False) for term in terms.terms]
        groupings = list(_groupings(bar.children[1], bar))
        found += [RandomTerm(part, grouping) for grouping in groupings for part in parts]
    return tuple(found)


def groups_of(grouping: Sequence[str], columns: Columns) -> Factor:
    """The combinations of these columns' labels that occur, named like `A:a`."""
    groups, *others = map(columns.labels, grouping)
    for other in others:
        known, count = (groups.codes >= 0) & (other.codes >= 0), len(other.levels)
        codes = np.full(columns.size, -1)
        pairs, codes[known] = np.unique(
            (groups.codes * count + other.codes)[known], return_inverse=True
        )
        names = tuple(f"{groups.levels[k // count]}:{other.levels[k % count]}" for k in pairs)
        if len(set(names)) < len(names):
            raise InputError(f"Colons in the labels make the groups of {':'.join(grouping)} alike.")
        groups = Factor(codes, names)
    return groups


def _groupings(node: Node, bar: Node) -> Iterator[tuple[str, ...]]:
    outer: tuple[str, ...] = ()
    for part in node.children if set(node.operators) == {"/"} else [node]:
        yield (outer := (*_names(part, bar), *outer))


def _names(node: Node, bar: Node) -> list[str]:
    wraps = node.kind == "group" or (node.kind == "call" and node.value in ("factor", "as.factor"))
    if set(node.operators) == {":"} or (wraps and len(node.children) == 1):
        return [name for child in node.children for name in _names(child, bar)]
    if node.kind != "name":
        raise InputError(
            f"In ({bar.label}), the groups must be a column, or a:b or a/b of columns."
        )
    return [node.value]
