"""Tables of numbers with an ID for each row and column."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.io.table import columns as names
from locusfit.io.table.blocks import Block
from locusfit.io.table.cells import (
    decimal_mark,
    is_word,
    looks_numeric,
    name_key,
    parse_numbers,
    shape,
    why_not_a_number,
)
from locusfit.io.table.frames import as_text
from locusfit.io.table.ids import best_id_column, is_counter, lies_in_rows, respelt
from locusfit.io.table.layout import GCT_VERSIONS
from locusfit.io.table.sheets import Sheet, Source, open_sheet, refuse_repeats
from locusfit.io.table.tables import column_names
from locusfit.io.table.text import CHUNK
from locusfit.parallel import map_behind

UNNAMED = " "  # a first column of labels that has no name; no cell of a header is a space
_MOST_LEADING, _HEAD_ROWS = 30, 200
_Parts = Iterator[tuple[list[pl.Series], Floats]]  # the columns of text, and the numbers
_Head = dict[int, list[str]]  # the first cells of the columns that could be text


@dataclass(frozen=True)
class Matrix:
    """`values` is rows by columns, float64 with NaN for missing.

    `labels` holds the other columns, as text: the IDs and any annotation. It is None for a matrix
    that has been turned round. `aliases` are other names for the columns, such as GEO's titles.
    """

    name: str  # for messages
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    values: Floats
    labels: pl.DataFrame | None = None
    aliases: tuple[tuple[str, ...], ...] = ()

    def transposed(self) -> "Matrix":
        return Matrix(self.name, self.columns, self.rows, np.ascontiguousarray(self.values.T))

    def without(self, columns: Collection[str]) -> "Matrix":
        kept = [j for j, name in enumerate(self.columns) if name not in columns]
        if len(kept) == len(self.columns):
            return self
        header = tuple(self.columns[j] for j in kept)
        return replace(self, columns=header, values=self.values[:, kept], aliases=())

    def possible_ids(self) -> list[str]:
        """Everything that could be an ID, on either side."""
        labels = [] if self.labels is None else self.labels.get_columns()
        labels = [column for column in labels if name_key(column.name) not in names.PLACE]
        return [*chain(self.columns, *self.aliases, *labels)]

    def facing(self, ids: Collection[str] | None) -> "Matrix":
        """With these IDs as its columns, wherever it has them: in a header, or down any column."""
        known = set(() if ids is None else ids)
        if not known or self.labels is None:
            return self
        across = max((self.columns, *self.aliases), key=lambda row: len(known.intersection(row)))
        if not any(lies_in_rows(cells, across, known) for _, cells in self._sides(known, across)):
            has_any = any(not known.isdisjoint(cells) for cells in self.labels)
            return replace(self, columns=across if has_any else respelt(across, known))
        header, sides = zip(*self._sides(known, across), strict=True)
        best = best_id_column(header, dict(enumerate(sides)), known, self.name) or 0
        return replace(self.without([header[best]]), rows=tuple(sides[best])).transposed()

    def _sides(self, known: set[str], across: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        """The columns that could hold `known`: text, and distinct whole numbers."""
        for column in () if self.labels is None else self.labels:
            yield "" if column.name == UNNAMED else column.name, column.to_list()
        spelt = {float(name): name for name in known if name.isdecimal()}
        if spelt and 2 * len(known.intersection(across)) <= len(across):
            head = np.sort(self.values[:_HEAD_ROWS], axis=0)
            for j in np.flatnonzero((head == np.floor(head)).all(0) & np.diff(head, axis=0).all(0)):
                yield self.columns[j], [spelt.get(v, f"{v:.0f}") for v in self.values[:, j]]

    def checked(self, row_noun: str = "IDs", column_noun: str = "IDs") -> "Matrix":
        """Itself, if each row and column has an ID of its own."""
        for ids, noun in ((self.rows, row_noun), (self.columns, column_noun)):
            if "" in ids:
                raise InputError(f"{self.name}: row {ids.index('') + 1:,} of the data has no ID.")
            refuse_repeats(ids, noun, self.name)
        return self


def read_matrix(source: Source, *, columns_among: Collection[str] | None = None) -> Matrix:
    """Read a matrix from any table, GCT or AnnData, skipping annotation such as gene names.

    It is turned round if `columns_among` names its rows rather than its columns.
    """
    with open_sheet(source) as sheet:
        return collect_matrix(matrix_batches(sheet)).facing(columns_among).checked()


def iter_matrix(source: Source, leading: int | None = None) -> Iterator[Matrix]:
    with open_sheet(source) as sheet:
        yield from matrix_batches(sheet, leading)


def collect_matrix(parts: Iterator[Matrix]) -> Matrix:
    """All the batches as one matrix, whose IDs may repeat."""
    batches = list(parts)
    rows = tuple(chain.from_iterable(batch.rows for batch in batches))
    labels = pl.concat([batch.labels for batch in batches if batch.labels is not None])
    values, stop = np.empty((len(rows), len(batches[0].columns))), len(rows)
    matrix = replace(batches[0], rows=rows, values=values, labels=labels)
    while batches:  # each batch is freed as it is copied, so the matrix is never held twice
        part = batches.pop().values
        values[stop - len(part) : stop] = part
        stop -= len(part)
    return matrix


def matrix_batches(
    sheet: Sheet,
    leading: int | None = None,
    skipped: Collection[str] = (),
    codes: Mapping[str, str] | None = None,
) -> Iterator[Matrix]:
    """A matrix in batches of rows, in memory that does not grow with a text file's length.

    The first `leading` columns are its `labels`; None finds those wherever they stand. Row IDs
    are the first label (in a BED file, the fourth). `codes` gives the numbers that words mean.
    """
    expected = None
    if sheet.titles and sheet.titles[0][0] in GCT_VERSIONS:
        sheet, leading, expected = _gct(sheet)
    sheet, head = _with_head(sheet, codes or {})
    header = sheet.header
    text = _label_columns(header, head) if leading is None else [*range(leading)][: len(header)]
    data = [j for j, name in enumerate(header) if j not in text and name not in skipped]
    columns = tuple(header[j] for j in data)
    if not columns:
        raise InputError(f"{sheet.name} has no columns of numbers after its IDs.")
    if "" in columns:
        raise InputError(f"{sheet.name}: column {data[columns.index('')] + 1} has no name.")
    if len(set(columns)) < len(columns) and all(map(looks_numeric, columns)):
        raise no_header(sheet.name, header[0])
    refuse_repeats(columns, "IDs in the header", sheet.name)
    named = tuple(header[j] or UNNAMED * (j == 0) for j in text)
    label_names, count = column_names(replace(sheet, header=named)), 0
    id_column = _id_column(named, [head.get(j, []) for j in text], sheet.is_numbered(head[0]))
    aliases = tuple(tuple(row[j] for j in data) for row in sheet.titles if len(row) == len(header))
    typed = sheet.columns and all(sheet.columns[j].dtype.is_numeric() for j in data)
    parts = _typed_parts(sheet, text, data) if typed else _parsed_parts(sheet, text, data, codes)
    for cells, values in parts:
        labels = pl.DataFrame(dict(zip(label_names, cells, strict=True)))
        count += len(values)
        yield Matrix(
            sheet.name, tuple(cells[id_column].to_list()), columns, values, labels, aliases
        )
    if expected not in (None, count):
        raise InputError(
            f"{sheet.name} has {count:,} rows, but its second line promises {expected:,}. "
            "If the file is complete, correct that line."
        )


def no_header(name: str, first: str) -> InputError:
    return InputError(
        f"{name} has no header: its first line is the data of {first}. Add a line that names "
        "every column."
    )


def _with_head(sheet: Sheet, codes: Mapping[str, str]) -> tuple[Sheet, _Head]:
    """The sheet, still whole, and the top of its first columns and of those with words."""
    width = len(sheet.header)
    if sheet.columns is not None:
        head = {
            j: as_text(column.head(_HEAD_ROWS)).fill_null("").to_list()
            for j, column in enumerate(sheet.columns)
            if j < _MOST_LEADING or not column.dtype.is_numeric()
        }
    else:
        sheet, cells = sheet.peek(min(_HEAD_ROWS, 5 + 20_000 // width))
        wordy = parse_numbers(cells.replace(codes), ".")[1].reshape(-1, width).any(axis=0)
        wordy = wordy | (np.arange(width) < _MOST_LEADING)
        head = {j: cells.gather_every(width, j).to_list() for j in np.flatnonzero(wordy).tolist()}
    if not head[0]:
        raise InputError(f"{sheet.name} has a header but no rows.")
    has_ids_first = name_key(sheet.header[0]) in ("", *names.FEATURE, *names.SAMPLE)
    for j in [*head][has_ids_first:] if codes else ():
        head[j] = [codes.get(cell, cell) for cell in head[j]]
    return sheet, head


def _label_columns(header: tuple[str, ...], head: _Head) -> list[int]:
    """The columns that are not data: those that lead, and any later ones of IDs or of words."""
    keys, bed = [name_key(name) for name in header], names.bed_offset(header)
    leading = 1 if bed is None else min(bed + 4, len(header))
    if bed is not None and bed + 5 in head:
        is_strand = keys[bed + 5] in names.STRAND or set(head[bed + 5]) <= {"+", "-", "."}
        leading += 2 * is_strand
    while leading in head:
        words = [cell for cell in head[leading] if is_word(cell)]
        is_text = 2 * len(words) > len(head[leading]) > 1 and len(set(words)) > 1
        if not (is_text and _is_annotation(words, words)) and keys[leading] not in names.ANNOTATION:
            break
        leading += 1
    labels = {*range(leading), *names.pedigree_columns(header)}
    labels.update(j for j, key in enumerate(keys) if key in names.SAMPLE)
    place = [
        names.find_column(header, n) for n in (names.CHROM, names.START + names.POSITION, names.END)
    ]
    if None not in place[:2]:
        labels.update(j for j in place if j is not None and keys[j] in names.ANNOTATION)
    for j, cells in head.items():
        if j not in labels and (words := [cell for cell in cells if is_word(cell)]):
            is_named = keys[j] in names.ANNOTATION or keys[j] in names.ALLELE
            if is_named or (len(cells) > 1 and _is_annotation(words, cells)):
                labels.add(j)
    if len(labels) > 1 and keys[0] not in names.ANNOTATION and _is_data(header, head[0], labels):
        labels.remove(0)
    first = [j for j in place if j is not None and j in labels]
    is_moved_bed = len(first) == 3 and header[first[0]].startswith("#")
    return list(dict.fromkeys([*first * is_moved_bed, *sorted(labels)]))


def _is_annotation(words: list[str], cells: list[str]) -> bool:
    """No numbers, nor what stands for one, such as `<LOD` and `#REF!`."""
    return not any(map(looks_numeric, cells)) and not any(word[0] in "#<>" for word in words)


def _is_data(header: tuple[str, ...], cells: list[str], labels: set[int]) -> bool:
    """Whether the first column is one of the columns of numbers, because the IDs stand later."""
    keys = [name_key(header[j]) for j in sorted(labels)]
    is_id = keys[0] in (*names.ROW_NUMBER, *names.SAMPLE, "id1") or keys[0].endswith("id")
    if is_id or any(map(is_word, cells)):
        return False
    others = {shape(name) for j, name in enumerate(header[:_MOST_LEADING]) if j not in labels}
    has_id = not {*names.FEATURE, *names.SAMPLE, *names.CHROM}.difference(
        names.GENE_NAME
    ).isdisjoint(keys)
    is_number = has_id or not all(map(str.isdecimal, cells))
    return shape(header[0]) in others or (1 not in labels and is_number)


def _id_column(header: tuple[str, ...], head: list[list[str]], is_numbered: bool) -> int:
    bed = names.bed_offset(header)
    if bed is not None and len(header) > bed + 3:
        return bed + 3
    for j, key in enumerate(map(name_key, header)):
        # GTEx's GCT files have pandas' row numbers under `id`.
        counts = (is_numbered and not j) or (head[j][:1] == ["0"] and is_counter(head[j]))
        if not counts and key not in (*names.PLACE, "fid", "id1", "unnamed0"):
            return j
    return 0


def _typed_parts(sheet: Sheet, text: list[int], data: list[int]) -> _Parts:
    columns = sheet.columns or []
    numbers, step = pl.DataFrame([columns[j] for j in data]), max(1, CHUNK // len(columns))
    for start in range(0, numbers.height, step):
        labels = [as_text(columns[j].slice(start, step)).fill_null("") for j in text]
        yield labels, numbers.slice(start, step).to_numpy(order="c").astype(np.float64)


def _parsed_parts(
    sheet: Sheet, text: list[int], data: list[int], codes: Mapping[str, str] | None
) -> _Parts:
    width, mark = len(sheet.header), ""
    is_data = np.isin(np.arange(width), data)

    def parsed(block: Block) -> tuple[list[pl.Series], Floats]:
        nonlocal mark
        cells = block.cells()
        numeric = cells.filter(np.tile(is_data, len(block)))
        numeric = numeric.replace(codes) if codes else numeric
        mark = mark or decimal_mark(numeric, sheet.separator)
        values, words = parse_numbers(numeric, mark)
        if words.any():
            at = int(words.argmax())
            row, column = divmod(at, len(data))
            place = sheet.place(block.lines[row], data[column])
            raise InputError(f"{place}: {why_not_a_number(numeric[at])}")
        # Copied, because a polars string keeps alive the whole block that it points into.
        labels = [cells.gather_every(width, j).to_list() for j in text]
        return [pl.Series(t, dtype=pl.String) for t in labels], values.reshape(len(block), -1)

    return map_behind(parsed, sheet.blocks)


def _gct(sheet: Sheet) -> tuple[Sheet, int, int]:
    """The sheet with its sample annotation among its titles, its text columns and its row count."""
    sizes = [cell for row in sheet.titles[1:2] for cell in " ".join(row).split()]
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise InputError(f"{sheet.name}: a GCT file's second line gives its rows and columns.")
    rows, _, annotations, above = [*map(int, sizes), 1, 0][:4]
    return sheet.lowered(above), 1 + annotations, rows
