"""A covariance matrix, or a column of variances, in the order of a table's rows."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError, listing
from locusfit.io.table.cells import decimal_mark, looks_numeric, parse_numbers, why_not_a_number
from locusfit.io.table.frames import as_text
from locusfit.io.table.sheets import Source, refuse_repeats
from locusfit.io.table.tables import TextTable, read_text

_COUNTER = re.compile(r"(?:V|X|column_)?(\d+)")
_IDENTIFIER = re.compile(r"(?i)[fi]?id|sample|.*[_. ]id")


def read_covariance(source: Source, table: Mapping[str, pl.Series]) -> Floats:
    """Names along the matrix's edges are matched to the column of `table` that holds them."""
    text, labels, first = _layout(read_text(source))
    sheet, width = text.sheet, len(text.sheet.header)
    numeric = np.tile(np.arange(width) >= first, len(text.lines))
    cells = text.cells.filter(numeric)
    values = parse_numbers(cells, decimal_mark(cells, sheet.separator))[0]
    if np.isnan(values).any():
        place = int(np.isnan(values).argmax())
        row, column = divmod(place, width - first)
        cause = why_not_a_number(cells[place]).partition(" Correct it")[0]
        raise InputError(f"{sheet.place(text.lines[row], column + first)}: {cause} Correct it.")
    values = values.reshape(-1, width - first)
    order = _order(labels, table, sheet.name) if labels else np.arange(len(values))
    return values[order, 0] if values.shape[1] == 1 else values[np.ix_(order, order)]


def _layout(text: TextTable) -> tuple[TextTable, list[str], int]:
    """The rows of numbers, their labels, and the first column of numbers."""
    header, rows = list(text.sheet.header), len(text.lines)
    names = text.column(0).to_list()
    if len(header) == 1:
        return (text.with_header_as_row() if looks_numeric(header[0]) else text), [], 0
    if len(header) == rows + 1 and not all(map(looks_numeric, header)):
        if header[1:] != names and set(header[1:]) == set(names):
            raise InputError(f"{text.sheet.name}: put the rows in the same order as the columns.")
        return text, names, 1
    if len(header) == rows + 1:
        return text.with_header_as_row(), [], 0
    if len(header) == rows + 2 and not looks_numeric(header[0]):
        return text.with_header_as_row(), [header[0], *names], 1
    if len(header) == rows and (_is_counter(header) or not all(map(looks_numeric, header))):
        return text, header, 0
    if len(header) == 2 and rows > 2 and not looks_numeric(header[1]):
        return text, names, 1
    raise InputError(
        f"{text.sheet.name} has {rows + 1:,} lines of {len(header):,} values. Give a square "
        "matrix, with or without sample names on its edges, or one column of variances."
    )


def _is_counter(labels: Sequence[str]) -> bool:
    """Whether these are the numbers that R, pandas and polars give to unnamed columns."""
    numbers = [int(found[1]) if (found := _COUNTER.fullmatch(label)) else -1 for label in labels]
    return any(numbers == list(range(start, start + len(labels))) for start in (0, 1))


def _order(labels: list[str], table: Mapping[str, pl.Series], name: str) -> Ints:
    refuse_repeats(labels, "sample names", name)
    place, counter = {label: i for i, label in enumerate(labels)}, _is_counter(labels)
    partial, orders = "", {}
    for heading, column in table.items():
        if column.dtype.is_float() or (counter and not _IDENTIFIER.fullmatch(heading)):
            continue
        ids = as_text(column).to_list()
        unknown = [one for one in ids if one not in place]
        if not unknown and len(set(ids)) == len(ids):
            orders[tuple(place[one] for one in ids)] = heading
        elif len(unknown) < len(ids) and not counter and not partial:
            fault = f"also holds {listing(unknown)}" if unknown else "repeats some of them"
            partial = f"{name} names the samples of column {heading!r}, but that column {fault}."
    if len(orders) > 1:
        raise InputError(f"{name} could name the samples of {listing(orders.values())}. Keep one.")
    if partial and not orders:
        raise InputError(f"{partial} Give one row and column for each row of the table.")
    return np.array(next(iter(orders), range(len(labels))))
