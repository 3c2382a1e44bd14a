"""The one table reader: text, Excel, Parquet or a frame, as a typed polars frame."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError
from locusfit.io.table.blocks import Block
from locusfit.io.table.cells import (
    CODE,
    as_levels,
    decimal_mark,
    is_other_notation,
    looks_numeric,
    null_if_missing,
    parse_numbers,
    shape,
    why_not_a_number,
)
from locusfit.io.table.frames import as_text
from locusfit.io.table.sheets import Sheet, Source, open_sheet, refuse_repeats

_ID_NAME = re.compile(r"(?i:#?([fi]?id|sample|.*[_. ]id))|.*[a-z]I[Dd]")
# Under these names a mixture of numbers and words is normal: chromosomes 1, 2 and X.
LABEL_NAME = re.compile(rf"{_ID_NAME.pattern}|(?i:#?(.*[_. ])?(chr|chrom|chromosome))|.*Chr")
_EXACT_INTEGERS = 2.0**53


def read_table(source: Source, *, text_columns: Iterable[str | int] = ()) -> pl.DataFrame:
    """Read a table from a path, or from a pandas or polars frame.

    Numeric columns come back as Int64 or Float64, the others as String, and missing values as
    null. `text_columns` (names or positions) stay text whatever they hold; those that the table
    lacks are ignored. A first column without a name, such as R's row names, is called `id`; the
    row numbers that a filtered pandas frame keeps are no column.
    """
    return hold_table(source).typed(text_columns)


@dataclass(frozen=True)
class HeldTable:
    """A table in memory, which can be typed more than once though a pipe can be read only once."""

    sheet: Sheet
    blocks: list[Block]

    def typed(
        self, text_columns: Iterable[str | int] = (), columns: Iterable[str] | None = None
    ) -> pl.DataFrame:
        """As `read_table` describes. Given `columns`, the others stay text and go unchecked."""
        sheet, names = self.sheet, column_names(self.sheet)
        labels = _positions(text_columns, names)
        unused = set() if columns is None else set(range(len(names))) - _positions(columns, names)
        text = labels | unused
        if sheet.columns is None:
            typed = _parse_columns(sheet, self.blocks, text, labels)
        else:
            typed = [_tidy(sheet, j, column, j in text) for j, column in enumerate(sheet.columns)]
        return pl.DataFrame(
            {
                name: column
                for name, written, column in zip(names, sheet.header, typed, strict=True)
                if written or column.null_count() < len(column)
            }
        )


def hold_table(source: Source) -> HeldTable:
    with open_sheet(source) as sheet:
        if sheet.columns is None:
            return HeldTable(sheet, list(sheet.blocks))
    if len(sheet.header) > 1 and sheet.is_numbered([]):
        sheet = replace(sheet, header=sheet.header[1:], columns=sheet.columns[1:])
    return HeldTable(sheet, [])


def _positions(chosen: Iterable[str | int], names: list[str]) -> set[int]:
    wanted = {chosen} if isinstance(chosen, str) else set(chosen)
    return {j for j, name in enumerate(names) if wanted & {name, j, j - len(names)}}


def column_names(sheet: Sheet) -> list[str]:
    """The header, with names for the columns that have none."""
    refuse_repeats([name for name in sheet.header if name], "column names", sheet.name)
    names, taken = list(sheet.header), set(sheet.header)
    for j in (j for j, name in enumerate(sheet.header) if not name):
        names[j] = f"column_{j + 1}" if j else "id"
        while names[j] in taken:
            names[j] += "_"
    return names


@dataclass(frozen=True)
class TextTable:
    """A table with no types, for readers that must look at it to know what its columns are."""

    sheet: Sheet
    cells: pl.Series  # row after row
    lines: Ints

    def column(self, j: int) -> pl.Series:
        return self.cells.gather_every(len(self.sheet.header), j)

    def row(self, i: int) -> pl.Series:
        return self.cells.slice(i * len(self.sheet.header), len(self.sheet.header))

    def lacks_header(self, key: int, ids: Collection[str]) -> bool:
        """Whether the header is data: one of `ids`, or a name like theirs beside numbers."""
        header = self.sheet.header
        if self.sheet.columns is not None or not header[key]:
            return False
        is_like_ids = shape(header[key]) in set(map(shape, self.column(key).head(200)))
        return header[key] in ids or (is_like_ids and any(map(looks_numeric, header[key + 1 :])))

    @property
    def is_numbered(self) -> bool:
        return self.sheet.is_numbered(self.column(0).to_list())

    def with_header_as_row(self) -> "TextTable":
        """For a file that turns out to have no header."""
        cells = pl.concat([pl.Series(self.sheet.header, dtype=pl.String), self.cells])
        return TextTable(self.sheet, cells, np.r_[self.sheet.header_line, self.lines])


def read_text(source: Source) -> TextTable:
    with open_sheet(source) as sheet:
        return collect_text(sheet)


def collect_text(sheet: Sheet) -> TextTable:
    blocks = list(sheet.blocks)
    cells = pl.concat([pl.Series(dtype=pl.String), *(block.cells().alias("") for block in blocks)])
    return TextTable(sheet, cells, _lines(blocks))


def _lines(blocks: list[Block]) -> Ints:
    return np.concatenate([np.empty(0, dtype=np.int64), *(block.lines for block in blocks)])


def _parse_columns(
    sheet: Sheet, blocks: list[Block], text: set[int], labels: set[int]
) -> list[pl.Series]:
    """`text` columns get no type. Those that are not `labels` still show the decimal mark."""
    width, lines = len(sheet.header), _lines(blocks)
    values, words = np.empty((width, len(lines))), np.empty((width, len(lines)), dtype=bool)
    fractional, coded = np.zeros(width, dtype=bool), np.zeros(width, dtype=bool)
    mark, start = "", 0
    for block in blocks:
        cells, stop = block.cells(), start + len(block)
        free = np.tile([j not in labels for j in range(width)], len(block))
        mark = mark or decimal_mark(cells.filter(free), sheet.separator)
        parsed = parse_numbers(cells, mark)
        values[:, start:stop], words[:, start:stop] = (a.reshape(-1, width).T for a in parsed)
        for flags, pattern in ((fractional, rf"\d[{mark}]|[{mark}]\d"), (coded, CODE)):
            flags |= cells.str.contains(pattern).to_numpy().reshape(-1, width).any(axis=0)
        start = stop
    codes = set(np.flatnonzero(coded & ~fractional).tolist())
    ids = {j for j, name in enumerate(sheet.header) if _ID_NAME.fullmatch(name)}
    wordy = set(np.flatnonzero(words.any(axis=1)).tolist())
    spelt = _text_columns(blocks, width, text | codes | ids | wordy)
    for j in ids - text - codes - wordy:  # 1e5 and 1.10 are IDs here, but 1, 2, 3 may be a trend
        if null_if_missing(spelt[j]).str.contains(r"^\d+$").all():
            del spelt[j]
    columns = []
    for j in range(width):
        if j not in spelt:
            columns.append(_numeric(values[j], fractional[j]))
            continue
        if j not in text | codes:
            _check_text(sheet, j, lines, spelt[j], values[j], words[j])
        columns.append(null_if_missing(spelt[j]))
    return columns


def _text_columns(blocks: list[Block], width: int, chosen: set[int]) -> dict[int, pl.Series]:
    parts = {int(j): [pl.Series(dtype=pl.String)] for j in chosen}
    for block in blocks if chosen else []:
        cells = block.cells().alias("")
        for j, part in parts.items():
            part.append(cells.gather_every(width, j))
    return {j: pl.concat(part, rechunk=True) for j, part in parts.items()}


def _numeric(values: Floats, fractional: bool) -> pl.Series:
    column = pl.Series(values, nan_to_null=True)
    if fractional:
        return column
    known = values[~np.isnan(values)]
    whole = len(known) and (np.abs(known) < _EXACT_INTEGERS).all() and not (known % 1).any()
    return column.cast(pl.Int64) if whole else column


def type_column(
    text: pl.Series, values: Floats, words: Bools, column: str, place: Callable[[int], str]
) -> pl.Series:
    """Decide whether parsed cells are numbers or categories, for files, frames and covariates.

    Numbers with a stray word among them are refused, as is a category that is spelt two ways.
    `column` and `place(row)` say where, for messages.
    """
    if not words.any():
        return pl.Series(values, nan_to_null=True)
    numbers, unread = values[~np.isnan(values)], text.filter(words)
    misspelt = int(is_other_notation(unread).sum())
    mostly_numbers = len(numbers) + misspelt > len(unread) - misspelt
    finite = numbers[np.isfinite(numbers)]
    measurements = len(np.unique(finite[finite % 1 != 0])) >= unread.n_unique()  # 0.3, <LOD, <LOD
    if mostly_numbers or measurements:
        row = int(words.argmax())
        raise InputError(f"{place(row)}: {why_not_a_number(text[row])}")
    return as_levels(text, column)


def _check_text(
    sheet: Sheet, j: int, lines: Ints, text: pl.Series, values: Floats, words: Bools
) -> None:
    name = sheet.header[j]
    if name and not LABEL_NAME.fullmatch(name):
        column = f"{sheet.name}, column {name!r}"
        type_column(text, values, words, column, lambda row: sheet.place(lines[row], j))


def _tidy(sheet: Sheet, j: int, column: pl.Series, keep_text: bool) -> pl.Series:
    """A frame's column with the types and missing values that a file's would have."""
    if not keep_text and (column.dtype.is_numeric() or column.dtype == pl.Null):
        if column.dtype.is_integer() and column.dtype != pl.UInt64:
            return column.cast(pl.Int64)
        return column.cast(pl.Float64).fill_nan(None)
    text = as_text(column)
    if not keep_text and column.dtype == pl.String:
        cells = text.fill_null("").str.strip_chars()
        values, words = parse_numbers(cells, decimal_mark(cells, ""))
        if not cells.str.contains(CODE).any():
            _check_text(sheet, j, np.arange(len(text)) + 1, cells, values, words)
            # Whole numbers kept as text are codes. Decimals are numbers that were never parsed.
            if not words.any() and (values[np.isfinite(values)] % 1).any():
                return _numeric(values, fractional=True)
    return null_if_missing(text)
