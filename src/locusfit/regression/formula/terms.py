"""Expanding `a * b`, `(a + b)^2` and `.` into terms, in R's order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from locusfit.errors import InputError
from locusfit.regression.formula.syntax import Node

MAX_TERMS = 200_000

Term = tuple[Node, ...]  # the variables that are multiplied
_Terms = dict[frozenset[int], None]  # an ordered set


@dataclass(frozen=True)
class Terms:
    """The right-hand side of a formula."""

    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Node, ...] = ()
    bars: tuple[Node, ...] = ()  # random terms, such as x | donor

    @property
    def labels(self) -> list[str]:
        return [term_label(term) for term in self.terms]

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def text(self) -> str:
        parts = [*self.labels, *(f"offset({offset.label})" for offset in self.offsets)]
        parts += [f"({bar.label})" for bar in self.bars]
        return " + ".join(parts if self.intercept else ["0", *parts]) or "1"

    def subset(self, chosen: Iterable[int]) -> "Terms":
        """These terms, ordered and named as R would after writing them out in this order."""
        terms = sorted((self.terms[index] for index in chosen), key=len)
        order = {variable: i for i, variable in enumerate(Terms(tuple(terms)).variables)}
        renamed = tuple(tuple(sorted(term, key=order.__getitem__)) for term in terms)
        return Terms(renamed, self.intercept, self.offsets)

    def margins(self) -> list[set[int]]:
        """For each term, the other terms that it contains: `a` and `b` for `a:b`."""
        sets = [frozenset(term) for term in self.terms]
        starting_with = defaultdict(list)
        for index, term in enumerate(self.terms):
            starting_with[term[0]].append(index)
        return [{i for v in term for i in starting_with[v] if sets[i] < term} for term in sets]


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term)


def is_bar(node: Node) -> bool:
    return node.kind == "chain" and node.operators[0] in ("|", "||")


def expand(
    side: Node, dot: Sequence[str], response: Node | None = None, *, mixed: bool = False
) -> Terms:
    """`dot` holds the columns that `.` stands for. Only a `mixed` formula has random terms."""
    expansion = _Expansion(dot)
    if response is not None:
        expansion.variable(response)
    found = sorted(expansion.expand(side), key=len)
    variables = list(expansion.numbers)
    terms, offsets, bars = [], [], []
    for numbers in found:
        term = tuple(variables[number] for number in sorted(numbers))
        if term == (response,):
            raise InputError(f"{term[0].label} is on both sides of the formula. Remove one.")
        if bar := next(filter(is_bar, term), None):
            if not mixed or len(term) > 1:
                raise InputError(f"({bar.label}): a random term is added alone, in fit's formula.")
            bars.append(bar)
        elif not any(node.kind == "call" and node.value == "offset" for node in term):
            terms.append(term)
        elif len(term) == 1 and len(term[0].children) == 1:
            offsets.append(term[0].children[0])
        else:
            raise InputError(f"{term_label(term)}: an offset stands alone, as + offset(log(x)).")
    return Terms(tuple(terms), expansion.intercept, tuple(offsets), tuple(bars))


class _Expansion:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.numbers: dict[Node, int] = {}
        self.intercept = True

    def variable(self, node: Node) -> frozenset[int]:
        return frozenset([self.numbers.setdefault(node, len(self.numbers))])

    def expand(self, node: Node, adding: bool = True) -> _Terms:
        match node.kind:
            case "name" | "call":
                return {self.variable(node): None}
            case "dot":
                return dict.fromkeys(self.variable(Node("name", name)) for name in self.dot)
            case "number" if node.value in ("0", "1"):
                self.intercept = (node.value == "1") == adding
                return {}
            case "prefix" if node.value == "-":
                self.expand(node.children[0], not adding)
                return {}
            case "group" if is_bar(node.children[0]):
                return {self.variable(node.children[0]): None}
            case "group" | "prefix" if node.value != "!":
                return self.expand(node.children[0], adding)
            case "chain" if node.operators[0] == "^":
                return self._power(node, adding)
            case "chain" if node.operators[0] in ("==", "!=", "<", ">", "<=", ">=", "&"):
                return {self.variable(node): None}
            case "chain" if set(node.operators) <= {"+", "-", "*", "/", ":", "%in%"}:
                return self._chain(node, adding)
            case "chain" if is_bar(node):
                raise InputError(f"{node.label}: put a random term in parentheses, as in (1 | g).")
        raise InputError(
            f"{node.source} is not a model term. Put arithmetic inside I(), as in I(2 * x), and "
            "a column name that looks like a number or has spaces in `backticks`."
        )

    def _chain(self, node: Node, adding: bool) -> _Terms:
        terms = self.expand(node.children[0], adding)
        for operator, child in zip(node.operators, node.children[1:], strict=True):
            right = self.expand(child, adding != (operator == "-"))
            if operator == "+":
                terms |= right
            elif operator == "-":
                for term in right:
                    terms.pop(term, None)
            elif operator == ":":
                terms = _products(terms, right)
            elif operator == "*":
                terms = terms | right | _products(terms, right)
            elif operator == "/":
                terms |= _products({frozenset().union(*terms): None}, right)
            else:
                terms = _products(terms, {frozenset().union(*right): None})
            _check_count(len(terms))
        return terms

    def _power(self, node: Node, adding: bool) -> _Terms:
        base, exponent = node.children
        if exponent.kind != "number" or float(exponent.value) % 1 or exponent.value == "0":
            raise InputError(f"{node.label}: for arithmetic write I({node.label}).")
        single = terms = self.expand(base, adding)
        if len(single) == 1 and base.kind != "dot":  # R would quietly fit x for x^2
            raise InputError(
                f"In a formula, {node.label} means {base.label} crossed with itself, which is just "
                f"{base.label}. For the power write I({node.label})."
            )
        for _ in range(min(int(float(exponent.value)), len(single)) - 1):
            terms = _products(single, terms)
        return terms


def _products(left: _Terms, right: _Terms) -> _Terms:
    _check_count(len(left) * len(right) // 2)  # a:b and b:a may be one term
    return dict.fromkeys(a | b for a in left for b in right)


def _check_count(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(
            f"The formula expands past the limit of {MAX_TERMS:,} terms. Use fewer interactions."
        )
