"""Tables of numbers with an ID for each row and column."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.io.table import columns as names
from locusfit.io.table.cells import decimal_mark, is_word, name_key, parse_numbers, why_not_a_number
from locusfit.io.table.frames import as_text
from locusfit.io.table.layout import GCT_VERSIONS
from locusfit.io.table.sheets import Block, Sheet, Source, open_sheet, refuse_repeats
from locusfit.io.table.tables import column_names
from locusfit.io.table.text import CHUNK

_MOST_LEADING = 30
_Parts = Iterator[tuple[list[pl.Series], Floats]]  # the leading columns, and the numbers


@dataclass(frozen=True)
class Matrix:
    """`values` is rows by columns, float64 with NaN for missing.

    `labels` holds the columns ahead of the numbers, as text: the IDs and any annotation. It is
    None for a matrix that has been turned round.
    """

    rows: tuple[str, ...]
    columns: tuple[str, ...]
    values: Floats
    labels: pl.DataFrame | None = None

    def transposed(self) -> "Matrix":
        return Matrix(self.columns, self.rows, np.ascontiguousarray(self.values.T))

    def facing(self, columns_among: Collection[str] | None) -> "Matrix":
        """Turned round if the rows, rather than the columns, carry these IDs."""
        if columns_among is not None and lies_in_rows(self.rows, self.columns, columns_among):
            return self.transposed()
        return self


def lies_in_rows(rows: Collection[str], columns: Collection[str], ids: Collection[str]) -> bool:
    """Whether `ids` name the rows. Both sides can match where IDs are numbers, so shares count."""
    known = set(ids)
    down, across = (len(known.intersection(side)) for side in (rows, columns))
    return down**2 * len(columns) > across**2 * len(rows)


def read_matrix(source: Source, *, columns_among: Collection[str] | None = None) -> Matrix:
    """Read a matrix from any table, GCT or AnnData, skipping annotation such as gene names.

    It is turned round if `columns_among` names its rows rather than its columns.
    """
    with open_sheet(source) as sheet:
        matrix = collect_matrix(sheet).facing(columns_among)
    refuse_repeats(matrix.rows, "IDs", sheet.name)
    return matrix


def iter_matrix(source: Source, leading: int | None = 1) -> Iterator[Matrix]:
    """A matrix in batches of rows, in memory that does not grow with a text file's length.

    The first `leading` columns are text and come back as `labels`; None finds how many there
    are. Row IDs are the first of them (in a BED file, the fourth), and may repeat.
    """
    with open_sheet(source) as sheet:
        yield from _batches(sheet, leading)


def collect_matrix(sheet: Sheet, skipped: Collection[str] = ()) -> Matrix:
    """All rows of an open sheet, whose IDs may repeat, without the `skipped` columns."""
    batches = list(_batches(sheet, None, skipped))
    rows = tuple(chain.from_iterable(batch.rows for batch in batches))
    labels = pl.concat([batch.labels for batch in batches if batch.labels is not None])
    columns = batches[0].columns
    if "" in rows:
        raise InputError(f"{sheet.name}: row {rows.index('') + 1:,} of the data has no ID.")
    values, stop = np.empty((len(rows), len(columns))), len(rows)
    while batches:  # each batch is freed as it is copied, so the matrix is never held twice
        part = batches.pop().values
        values[stop - len(part) : stop] = part
        stop -= len(part)
    return Matrix(rows, columns, values, labels)


def _batches(sheet: Sheet, leading: int | None, skipped: Collection[str] = ()) -> Iterator[Matrix]:
    expected = None
    if sheet.titles and sheet.titles[0][0] in GCT_VERSIONS:
        sheet, leading, expected = _gct(sheet)
    sheet, head = _with_head(sheet)
    leading = _count_leading(sheet.header, head) if leading is None else leading
    data = [j for j, name in enumerate(sheet.header) if j >= leading and name not in skipped]
    columns = tuple(sheet.header[j] for j in data)
    if not columns:
        raise InputError(f"{sheet.name} has no columns of numbers after its IDs.")
    if "" in columns:
        raise InputError(f"{sheet.name}: column {data[columns.index('')] + 1} has no name.")
    refuse_repeats(columns, "IDs in the header", sheet.name)
    label_names = column_names(replace(sheet, header=sheet.header[:leading]))
    id_column, count = _id_column(sheet, leading, head), 0
    typed = sheet.columns and all(sheet.columns[j].dtype.is_numeric() for j in data)
    for text, values in (_typed_parts if typed else _parsed_parts)(sheet, leading, data):
        labels = pl.DataFrame(dict(zip(label_names, text, strict=True)))
        count += len(values)
        yield Matrix(tuple(text[id_column].to_list()), columns, values, labels)
    if expected not in (None, count):
        raise InputError(
            f"{sheet.name} has {count:,} rows, but its second line promises {expected:,}. "
            "If the file is complete, correct that line."
        )


def _with_head(sheet: Sheet) -> tuple[Sheet, list[list[str]]]:
    """The first cells of the first columns, and a sheet that still has all its rows."""
    if sheet.columns is not None:
        first = sheet.columns[:_MOST_LEADING]
        head = [as_text(column.head(200)).fill_null("").to_list() for column in first]
    else:
        blocks = list(islice(sheet.blocks, 1))
        rows = [
            row.split(block.joint, _MOST_LEADING)[:_MOST_LEADING]
            for block in blocks
            for row in block.rows.head(200)
        ]
        head = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
        sheet = replace(sheet, blocks=chain(blocks, sheet.blocks))
    if not head or not head[0]:
        raise InputError(f"{sheet.name} has a header but no rows.")
    return sheet, head


def _count_leading(header: tuple[str, ...], head: list[list[str]]) -> int:
    bed = names.bed_offset(header)
    leading = 1 if bed is None else bed + 4
    if bed is not None and len(head) > bed + 5:
        strands = set(head[bed + 5])
        if name_key(header[bed + 5]) in names.STRAND or strands <= {"+", "-", "."}:
            return bed + 6
    while leading < len(head):
        cells = head[leading]
        words = sum(map(is_word, cells))
        is_text = 2 * words > len(cells) > 1 and len(set(filter(is_word, cells))) > 1
        if not is_text and name_key(header[leading]) not in names.ANNOTATION:
            break
        leading += 1
    return leading


def _id_column(sheet: Sheet, leading: int, head: list[list[str]]) -> int:
    header = sheet.header[:leading]
    bed = names.bed_offset(header)
    if bed is not None and len(header) > bed + 3:
        return bed + 3
    if len(header) > 1 and name_key(header[0]) == "fid":
        return 1
    return int(len(header) > 1 and sheet.is_numbered(head[0]))


def _typed_parts(sheet: Sheet, leading: int, data: list[int]) -> _Parts:
    columns = sheet.columns or []
    numbers, step = pl.DataFrame([columns[j] for j in data]), max(1, CHUNK // len(columns))
    for start in range(0, numbers.height, step):
        text = [as_text(column.slice(start, step)).fill_null("") for column in columns[:leading]]
        yield text, numbers.slice(start, step).to_numpy(order="c").astype(np.float64)


def _parsed_parts(sheet: Sheet, leading: int, data: list[int]) -> _Parts:
    width, mark = len(sheet.header), ""
    is_data = np.isin(np.arange(width), data)
    for block in sheet.blocks:
        cells = block.cells()
        numeric = cells.filter(np.tile(is_data, len(block)))
        mark = mark or decimal_mark(numeric, sheet.separator)
        values, words = parse_numbers(numeric, mark)
        if words.any():
            at = int(words.argmax())
            row, column = divmod(at, len(data))
            place = sheet.place(block.lines[row], data[column])
            raise InputError(f"{place}: {why_not_a_number(numeric[at])}")
        # Copied, because a polars string keeps alive the whole block that it points into.
        text = [cells.gather_every(width, j).to_list() for j in range(leading)]
        yield [pl.Series(t, dtype=pl.String) for t in text], values.reshape(len(block), -1)


def _gct(sheet: Sheet) -> tuple[Sheet, int, int]:
    """The sheet without its rows of sample annotation, its text columns and its row count."""
    sizes = [cell for row in sheet.titles[1:2] for cell in " ".join(row).split()]
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise InputError(f"{sheet.name}: a GCT file's second line gives its rows and columns.")
    rows, _, annotations, skipped = [*map(int, sizes), 1, 0][:4]

    def data(skipped: int) -> Iterator[Block]:
        for block in sheet.blocks:
            if skipped < len(block):
                yield block.take(slice(skipped, None))
            skipped = max(0, skipped - len(block))

    return replace(sheet, blocks=data(skipped)), 1 + annotations, rows
