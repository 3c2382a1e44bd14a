"""Evaluating a variable such as `log(x + 1)`: columns, arithmetic and the functions listed here."""

import inspect
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit.arrays import Array, Bools, Floats
from locusfit.errors import InputError, listing
from locusfit.regression.formula.columns import Columns, Factor, as_factor
from locusfit.regression.formula.syntax import Node, number_label

MAX_DEGREE = 30

Value = Array | Factor  # a matrix, for poly() and cbind()
Learnt = dict[str, list[float]]  # by call: what it took from the training rows, such as a mean

_ARITHMETIC: dict[str, Any] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "%%": np.mod, "%/%": np.floor_divide, "&": np.logical_and, "|": np.logical_or,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_ELEMENTWISE = {
    "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "expm1": np.expm1,
    "sqrt": np.sqrt, "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceiling": np.ceil,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "asinh": np.arcsinh,
    "tanh": np.tanh, "as.numeric": np.positive,
}  # fmt: skip
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    "mean": np.mean, "median": np.median, "min": np.min, "max": np.max,
    "sd": lambda x: np.std(x, ddof=1),
}  # fmt: skip


class _MisuseError(Exception):
    """What is wrong with an argument; the evaluator adds where."""


@dataclass(frozen=True)
class Evaluator:
    """With `training`, functions such as scale() record in `learnt` what prediction will reuse."""

    columns: Columns
    learnt: Learnt
    training: bool = False

    def variable(self, node: Node, rows: Bools) -> Value:
        """The values in `rows`, all of which are checked to be usable."""
        with np.errstate(all="ignore"):
            value = self._value(node)
        if isinstance(value, str | tuple):
            raise InputError(f"{node.source} is not a column. Quote column names with `backticks`.")
        if not isinstance(value, Factor) and np.ndim(value) == 0:
            value = np.full(self.columns.size, value)
        if not (node.kind == "name" and node.value in self.columns.finite):
            self._check_defined(node, value, rows)
        return value if rows.all() else value[rows]

    def numbers(self, node: Node, rows: Bools) -> Floats:
        value = self.variable(node, rows)
        if isinstance(value, Factor):
            raise InputError(
                f"{node.label} holds categories ({listing(value.levels, 3)}), and must be numbers."
            )
        if value.ndim != 1:
            raise InputError(f"{node.label} must be one number for each row.")
        return np.asarray(value, float)

    def _check_defined(self, node: Node, value: Value, rows: Bools) -> None:
        good = value.codes >= 0 if isinstance(value, Factor) else np.isfinite(value)
        bad = np.flatnonzero(rows & ~(good if good.ndim == 1 else good.all(axis=1)))
        if bad.size:
            inputs = (f"{name} = {_cell(self.columns[name], bad[0])}" for name in node.columns())
            others = f" and {bad.size - 1:,} more" if bad.size > 1 else ""
            raise InputError(
                f"{node.label} is infinite or undefined in row {bad[0] + 1:,} ({listing(inputs)})"
                f"{others} of {self.columns.origin}. Remove those rows or change the expression, "
                "for example log(x + 1) in place of log(x)."
            )

    def _value(self, node: Node) -> Any:
        try:
            return self._dispatch(node)
        except _MisuseError as error:
            raise InputError(f"{node.label}: {error}.") from None

    def _dispatch(self, node: Node) -> Any:
        match node.kind:
            case "name" if node.value == "pi" and "pi" not in self.columns:
                return np.float64(np.pi)
            case "name":
                return self.columns[node.value]
            case "number":
                return np.float64(node.value)
            case "logical":
                return np.bool_(node.value == "TRUE")
            case "text":
                return node.value
            case "call":
                return self._call(node)
            case "group":
                return self._value(node.children[0])
            case "prefix":
                value = _numeric(self._value(node.children[0]))
                return value == 0 if node.value == "!" else -value if node.value == "-" else value
            case "chain":
                value = self._value(node.children[0])
                for sign, child in zip(node.operators, node.children[1:], strict=True):
                    value = _combine(sign, value, self._value(child))
                return value
        raise _MisuseError("this cannot stand inside an expression")

    def _call(self, node: Node) -> Any:
        check_functions(node)
        function = _FUNCTIONS[node.value]
        values = [self._value(child) for child in node.children if child.kind != "keyword"]
        options = {c.value: self._value(*c.children) for c in node.children if c.kind == "keyword"}

        def remember(learn: Callable[[], Any], count: int) -> Floats:
            if self.training and node.source not in self.learnt:
                self.learnt[node.source] = np.ravel(learn()).tolist()
            if node.source not in self.learnt or len(self.learnt[node.source]) != count:
                raise _MisuseError("the model does not record its training values")
            return np.array(self.learnt[node.source], float)

        try:
            inspect.signature(function).bind(remember, *values, **options)
        except TypeError as error:
            raise _MisuseError(str(error)) from None
        return function(remember, *values, **options)


def check_functions(tree: Node, also: tuple[str, ...] = ()) -> None:
    for node in tree.walk():
        if node.kind == "call" and node.value not in _FUNCTIONS and node.value not in also:
            raise InputError(
                f"{node.value}() is not available here. Compute it as a column first, or use one "
                f"of: {', '.join(sorted(_FUNCTIONS, key=str.lower))}."
            )


def needed_columns(nodes: Iterable[Node], columns: Columns) -> list[str]:
    names = dict.fromkeys(name for node in nodes for name in node.columns())
    return [name for name in names if name != "pi" or name in columns]


def _cell(value: Value, row: int) -> str:
    return value.levels[value.codes[row]] if isinstance(value, Factor) else f"{value[row]:g}"


def _numeric(value: Any) -> Floats:
    if isinstance(value, Factor):
        raise _MisuseError(f"this needs numbers, but found text such as {listing(value.levels, 2)}")
    if isinstance(value, str | tuple) or np.ndim(value) > 1:
        raise _MisuseError("this needs a number or a column of numbers")
    return np.asarray(value, float)


def _constant(value: Any) -> float:
    if _numeric(value).ndim:
        raise _MisuseError("this option takes a single value, not a column")
    return float(value)


def _observed(value: Any) -> Floats:
    values = np.atleast_1d(_numeric(value))
    if not np.isfinite(values).any():
        raise _MisuseError("there are no values")
    return values[np.isfinite(values)]


def _name(value: Any) -> str:
    return value if isinstance(value, str) else number_label(_constant(value))


def _combine(sign: str, left: Any, right: Any) -> Any:
    if sign == "%in%":
        members = right if isinstance(right, tuple) else (right,)
        return np.any([_combine("==", left, member) for member in members], axis=0)
    if sign in ("==", "!=") and (isinstance(left, Factor) or isinstance(right, Factor)):
        factor, other = (left, right) if isinstance(left, Factor) else (right, left)
        other = other if isinstance(other, Factor) else Factor(np.zeros(1, int), (_name(other),))
        return _ARITHMETIC[sign](factor.codes, other.recoded(factor.levels).codes)
    if sign not in _ARITHMETIC:
        raise _MisuseError(f"'{sign}' joins terms, and has no meaning inside a function")
    return _ARITHMETIC[sign](_numeric(left), _numeric(right))


def _factor(_: Any, x: Any, levels: Any = None) -> Factor:
    if (not isinstance(x, Factor) and np.ndim(x) != 1) or isinstance(x, tuple):
        raise _MisuseError("this needs a column")
    factor = as_factor(x)
    if levels is None:
        return factor
    names = list(dict.fromkeys(map(_name, levels if isinstance(levels, tuple) else [levels])))
    if unlisted := [level for level in factor.observed() if level not in names]:
        raise _MisuseError(f"the data also hold {listing(unlisted)}; list every level")
    return factor.recoded(names)


def _relevel(remember: Any, x: Any, ref: Any) -> Factor:
    factor, first = _factor(remember, x), _name(ref)

    def check_present() -> list[float]:  # new data need not hold the baseline
        if first not in factor.observed():
            raise _MisuseError(f"{first!r} is not among the levels {listing(factor.levels)}")
        return []

    remember(check_present, 0)
    return factor.recoded([first, *(level for level in factor.levels if level != first)])


def _scale(remember: Any, x: Any, center: Any = True, scale: Any = True) -> Floats:
    def learn() -> list[Any]:
        values = _observed(x)
        middle = values.mean() if is_set(center) else _constant(center)
        spread = np.sqrt(np.sum((values - middle) ** 2) / (values.size - 1))
        return [middle, spread if is_set(scale) else _constant(scale) or 1.0]

    def is_set(option: Any) -> bool:
        return isinstance(option, bool | np.bool_) and bool(option)

    middle, spread = remember(learn, 2)
    return (_numeric(x) - middle) / spread


def _poly(remember: Any, x: Any, degree: Any = 1, raw: Any = False) -> Floats:
    """Orthonormal polynomials by their three-term recurrence, which also serves new values."""
    if _constant(degree) not in range(1, MAX_DEGREE + 1) or _numeric(x).ndim != 1:
        raise _MisuseError(f"this needs a column, and a whole degree from 1 to {MAX_DEGREE}")
    x, degree = _numeric(x), int(degree)
    if _constant(raw):
        return x[:, None] ** np.arange(1, degree + 1)
    first, *steps = remember(lambda: _recurrence(_observed(x), degree), 2 * degree + 1)
    basis, last_norm = [np.zeros_like(x), np.full_like(x, first)], 0.0
    for centre, norm in np.reshape(steps, (degree, 2)):
        basis.append(((x - centre) * basis[-1] - last_norm * basis[-2]) / norm)
        last_norm = norm
    return np.column_stack(basis[2:])


def _recurrence(x: Floats, degree: int) -> list[float]:
    if degree >= (distinct := np.unique(x).size):
        raise _MisuseError(f"the degree must be below the number of distinct values, {distinct}")
    steps, norm = [x.size**-0.5], 0.0
    previous, current = np.zeros_like(x), np.full_like(x, steps[0])
    for _ in range(degree):
        centre = x.mean() + (x - x.mean()) @ current**2
        following = (x - centre) * current - norm * previous
        norm = float(np.linalg.norm(following))
        previous, current = current, following / norm
        steps += [centre, norm]
    return steps


def _cbind(_: Any, *parts: Any) -> Floats:
    if not any(_numeric(part).ndim for part in parts):
        raise _MisuseError("this needs columns")
    return np.column_stack(np.broadcast_arrays(*map(_numeric, parts)))


def _elementwise(function: Any) -> Callable[..., Floats]:
    return lambda _, x: function(_numeric(x))


def _statistic(function: Any) -> Callable[..., Floats]:
    return lambda remember, x: remember(lambda: function(_observed(x)), 1)[0]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    **{name: _statistic(function) for name, function in _STATISTICS.items()},
    **dict.fromkeys(("factor", "as.factor", "C"), _factor),
    "I": lambda _, x: x,
    "c": lambda _, *items: items,
    "cbind": _cbind,
    "ifelse": lambda _, test, yes, no: np.where(_numeric(test) != 0, _numeric(yes), _numeric(no)),
    "log": lambda _, x, base=np.e: np.log(_numeric(x)) / np.log(_numeric(base)),
    "pmax": lambda _, x, y: np.maximum(_numeric(x), _numeric(y)),
    "pmin": lambda _, x, y: np.minimum(_numeric(x), _numeric(y)),
    "poly": _poly,
    "relevel": _relevel,
    "round": lambda _, x: np.round(_numeric(x)),
    "scale": _scale,
}
