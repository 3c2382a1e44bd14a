"""The user's data as named columns of numbers, logicals or categories."""

import difflib
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.errors import InputError, listing
from locusfit.io.table.cells import refuse_two_spellings
from locusfit.io.table.sheets import refuse_repeats
from locusfit.io.table.tables import hold_table, read_table
from locusfit.regression.formula.syntax import number_label
from locusfit.regression.numeric import as_rows

_ACCENT = re.compile("[\u0300-\u036f]")
_SIGNS_FIRST = {ord(sign): i for i, sign in enumerate(" _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}


@dataclass(frozen=True)
class Factor:
    """A category for each row: an index into `levels`, or -1 where it is missing."""

    codes: Ints
    levels: tuple[str, ...]

    def __getitem__(self, rows: Any) -> "Factor":
        return Factor(self.codes[rows], self.levels)

    def observed(self) -> tuple[str, ...]:
        return tuple(compress(self.levels, np.bincount(self.codes + 1)[1:].tolist()))

    def recoded(self, levels: Sequence[str]) -> "Factor":
        """The same categories against other levels, with -1 for those not among them."""
        place = {level: code for code, level in enumerate(levels)}
        lookup = np.array([*(place.get(level, -1) for level in self.levels), -1])
        return Factor(lookup[self.codes], tuple(levels))


def as_factor(values: Array | Factor) -> Factor:
    if isinstance(values, Factor):
        return values
    if values.dtype == bool:
        return Factor(values.astype(np.intp), ("FALSE", "TRUE"))
    distinct = np.unique(values[np.isfinite(values)])
    codes = np.where(np.isfinite(values), np.searchsorted(distinct, values), -1)
    return Factor(codes, tuple(map(number_label, distinct)))


def collation_key(level: str) -> tuple[str, str]:
    """R's order in an English locale: signs, digits, then letters with case only as a tie-break."""
    letters = level if level.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", level))
    return letters.lower().translate(_SIGNS_FIRST), level.swapcase()


@dataclass(frozen=True)
class Untyped:
    """Columns kept as text because some have faults. `read` types those named, or refuses them."""

    names: Collection[str] = ()
    read: Callable[[list[str]], Mapping[str, Any]] = dict.fromkeys


@dataclass(eq=False, repr=False)
class Columns:
    """Columns are converted when first used, so the others may hold anything."""

    raw: Mapping[str, Any]
    size: int
    origin: str = "the table"
    text: Collection[str] = ()
    row_labels: Collection[str] = ()
    untyped: Untyped = field(default_factory=Untyped)
    block: Floats | None = None  # the leading columns as one matrix, if all are finite
    finite: set[str] = field(default_factory=set)
    spelt: Callable[[str], Any] | None = None  # gives a column of text as it was written
    _labels: dict[str, Factor] = field(default_factory=dict, init=False)
    _converted: dict[str, tuple[Array | Factor, Bools | None]] = field(
        default_factory=dict, init=False
    )

    def __contains__(self, name: object) -> bool:
        return name in self.raw

    def __getitem__(self, name: str) -> Array | Factor:
        return self._column(name)[0]

    def dot(self) -> list[str]:
        """The columns that `.` can stand for."""
        return [name for name in self.raw if name not in self.row_labels]

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.raw:
                lower = {known.lower(): known for known in self.raw}
                close = [lower[key] for key in difflib.get_close_matches(name.lower(), lower, 3)]
                hint = f"Did you mean {listing(close)}?" if close else ""
                hint = hint or f"Its columns are {listing(self.raw, 12)}."
                raise InputError(f"There is no column {name!r} in {self.origin}. {hint}")

    def labels(self, name: str) -> Factor:
        """A column of IDs. Numbers are not rounded or respelt, and may be mixed with words."""
        if name not in self._labels:
            self.require([name])
            factor = _label_factor(self.spelt(name) if self.spelt else self.raw[name])
            refuse_two_spellings(factor.observed(), f"Column {name!r} of {self.origin}")
            self._labels[name] = factor
        return self._labels[name]

    def complete(self, names: Iterable[str], labels: Iterable[str] = ()) -> Bools:
        """The rows that have a value in all these columns, of which `labels` hold IDs."""
        present, names = np.ones(self.size, bool), list(names)
        self._prepare(names)
        for name in names:
            if (missing := self._column(name)[1]) is not None:
                present &= ~missing
        for name in labels:
            present &= self.labels(name).codes >= 0
        return present

    def _column(self, name: str) -> tuple[Array | Factor, Bools | None]:
        if name not in self._converted:
            self._prepare([name])
        return self._converted[name]

    def _prepare(self, names: list[str]) -> None:
        names = [name for name in names if name not in self._converted]
        self.require(names)
        untyped = [name for name in names if name in self.untyped.names]
        typed = self.untyped.read(untyped) if untyped else {}
        for name in names:
            raw = typed[name] if name in self.untyped.names else self.raw[name]
            self._converted[name] = self._convert(name, raw)

    def _convert(self, name: str, raw: Any) -> tuple[Array | Factor, Bools | None]:
        if isinstance(raw, pl.Series):
            if raw.dtype == pl.Boolean:
                return raw.fill_null(False).to_numpy(), raw.is_null().to_numpy()
            if raw.dtype in (pl.String, pl.Categorical, pl.Enum):
                factor = _text_factor(raw)
                if raw.dtype == pl.String and name not in self.text and _is_logical(factor):
                    return self._convert(name, raw.str.to_uppercase() == "TRUE")
                return factor, factor.codes < 0
            if not (raw.dtype.is_numeric() or raw.dtype == pl.Null):
                raise InputError(f"Column {name!r} holds {raw.dtype}. Give numbers or text.")
            raw = raw.cast(pl.Float64).to_numpy()
        values = np.asarray(raw, float)
        if name in self.finite or np.isfinite(values).all():
            self.finite.add(name)
            return values, None
        return values, np.isnan(values)


def _is_logical(factor: Factor) -> bool:
    return all(level.upper() in ("TRUE", "FALSE") for level in factor.levels)


def _label_factor(raw: Any) -> Factor:
    series = pl.Series(raw)
    if series.dtype.is_float():
        factor = as_factor(series.to_numpy())
        return replace(
            factor, levels=tuple(f"{float(x):.17g}" if "e+" in x else x for x in factor.levels)
        )
    if series.dtype.is_integer():
        levels = series.drop_nulls().unique().sort().cast(pl.String)
        series = series.cast(pl.String).cast(pl.Enum(levels))
    return _text_factor(series)


def _text_factor(series: pl.Series) -> Factor:
    if isinstance(series.dtype, pl.Enum):
        levels = series.dtype.categories.to_list()
    else:
        series = series.cast(pl.String)
        levels = sorted(series.drop_nulls().unique(), key=collation_key)
        series = series.cast(pl.Enum(levels))
    return Factor(series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy(), tuple(levels))


def as_columns(data: Any, text_columns: Sequence[str] = ()) -> Columns:
    """From a path, a pandas or polars frame, or a mapping of names to arrays."""
    if isinstance(data, Columns):
        return data
    if isinstance(data, str | os.PathLike):
        return _file_columns(data, text_columns)
    if not isinstance(data, Mapping) and not hasattr(data, "columns"):
        raise InputError("Give the data as a file name, a data frame or a dict of columns.")
    data = data.collect() if isinstance(data, pl.LazyFrame) else data
    items = list((data.to_dict() if isinstance(data, pl.DataFrame) else data).items())
    names = [str(name) for name, _ in items]
    refuse_repeats(names, "column names", "the table")
    # Column by column, so that numbers are not copied and categories keep their order.
    raw, faulty = {}, {}
    for name, (_, cells) in zip(names, items, strict=True):
        try:
            raw[name] = _vector(name, cells, name in text_columns)
        except InputError:
            raw[name], faulty[name] = _vector(name, cells, is_text=True), cells
    if len({len(values) for values in raw.values()}) != 1:
        lengths = listing(f"{name} has {len(values):,}" for name, values in raw.items())
        raise InputError(f"The columns must have one length: {lengths or 'there are none'}.")
    if hasattr(data, "iloc") and (data.index.name or data.index.dtype.kind == "O"):
        index = str(data.index.name or "id")
        raw.setdefault(index, _vector(index, data.index.to_series(), data.index.dtype.kind == "O"))
    untyped = Untyped(faulty, lambda used: {name: _vector(name, faulty[name]) for name in used})
    given = {name: cells for name, (_, cells) in zip(names, items, strict=True)}

    def spelt(name: str) -> Any:
        is_text = name in given and np.asarray(given[name]).dtype.kind in "OU"
        return _vector(name, given[name], is_text=True) if is_text else raw[name]

    size, row_labels = len(raw[names[0]]), raw.keys() - names
    return Columns(raw, size, "the table", text_columns, row_labels, untyped, spelt=spelt)


def _file_columns(path: str | os.PathLike[str], text_columns: Sequence[str]) -> Columns:
    table = hold_table(path)

    def read(names: list[str] | None) -> dict[str, pl.Series]:
        return table.typed(text_columns, names).to_dict()

    try:
        raw, untyped = read(None), Untyped()
    except InputError:
        raw = read([])
        untyped = Untyped(raw.keys(), read)
    first = next(iter(raw), "")
    row_names = {"id"} & {first}  # the reader's name for an unnamed first column
    columns = Columns(raw, len(raw.get(first, ())), str(path), text_columns, row_names, untyped)
    return replace(columns, spelt=lambda name: table.typed([name], [])[name])


def matrix_columns(X: Any, names: Iterable[str] | None = None) -> Columns:
    """The columns of an array, named x1, x2 and so on, without copying it."""
    block = as_rows(X, "X")
    names = [f"x{j + 1}" for j in range(block.shape[1])] if names is None else list(names)
    if not len(set(names)) == len(names) == block.shape[1]:
        raise InputError(f"X has {block.shape[1]} columns, but {len(set(names))} distinct names.")
    columns = Columns(dict(zip(names, block.T, strict=True)), len(block), "X")
    with np.errstate(invalid="ignore", over="ignore"):
        if np.isfinite(block @ np.ones(len(names))).all():  # one pass, at the speed of memory
            columns.block, columns.finite = block, set(names)
    return columns


def with_column(columns: Columns, name: str, values: Any) -> Columns:
    values = _vector(name, values)
    if len(values) != columns.size:
        raise InputError(f"{name} has {len(values):,} values for {columns.size:,} rows.")
    return replace(columns, raw={**columns.raw, name: values}, finite=columns.finite - {name})


def _vector(name: str, values: Any, is_text: bool = False) -> Array | pl.Series:
    if isinstance(values, pl.Series):
        if isinstance(values.dtype, pl.Enum) or (values.dtype.is_numeric() and not is_text):
            return values
        return read_table({name: values}, text_columns=[name] if is_text else [])[name]
    categorical = getattr(values, "cat", values)
    if hasattr(categorical, "categories"):  # from pandas
        levels = [_level(level) for level in categorical.categories]
        cells = np.array([*levels, None], object)[np.asarray(categorical.codes)]
        return pl.Series(name, cells.tolist(), pl.Enum(levels))
    if hasattr(values, "iloc"):  # its index is no part of the values
        values = (
            values.to_numpy(object, na_value=None) if np.any(values.isna()) else values.to_numpy()
        )
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise InputError(f"{name} must have one value for each row; its shape is {array.shape}.")
    if array.dtype.kind == "f" and not is_text:
        return array
    return read_table({name: array}, text_columns=[name] if is_text else [])[name]


def _level(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return number_label(float(value)) if isinstance(value, float) else str(value)
