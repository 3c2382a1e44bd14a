"""Any table as a header and a stream of row blocks. Every table reader is built on this.

A block's cells are one long column of text, row after row. Work on it takes the same few
polars calls however wide the table is.
"""

import csv
import os
import unicodedata
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.errors import InputError, listing
from locusfit.io.table import frames
from locusfit.io.table.cells import looks_numeric
from locusfit.io.table.ids import is_counter
from locusfit.io.table.layout import HEAD_ROWS, Layout, find_layout, find_separator
from locusfit.io.table.text import CHUNK, existing_file, iter_lines
from locusfit.io.table.workbooks import read_workbook

Source = Any  # a path, or a pandas or polars frame
_JOINT = "\0"  # between cells that have been unquoted; no text file holds it
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Block:
    lines: Ints  # each row's line in the file
    rows: pl.Series  # each row's cells, joined by `joint`
    joint: str

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self) -> pl.Series:
        cells = self.rows.str.split(self.joint).explode()
        return cells.str.strip_chars() if self.rows.str.contains("[ \u00a0]").any() else cells

    def take(self, chosen: Any) -> "Block":
        positions = np.arange(len(self))[chosen]
        return Block(self.lines[positions], self.rows.gather(positions), self.joint)


@dataclass(frozen=True)
class Sheet:
    name: str  # for messages
    header: tuple[str, ...]  # "" for a column without a name
    blocks: Iterator[Block]  # the rows, each as wide as the header
    separator: str = ""
    titles: tuple[list[str], ...] = ()  # the rows above the data, apart from the header
    header_line: int = 0
    columns: frames.Columns | None = None  # where the source has types of its own
    kinds: tuple[str, ...] = ()  # an Oxford sample file's type for each column

    def is_numbered(self, first_cells: list[str]) -> bool:
        """Whether the first column is the row numbers that pandas and R put ahead of a table."""
        if self.header[0]:
            return False
        if self.columns is not None:  # a filtered or reordered frame keeps its old numbers
            return self.columns[0].dtype.is_integer()
        return is_counter(first_cells)

    def peek(self, rows: int) -> tuple["Sheet", pl.Series]:
        """A sheet that still has all its rows, and the cells of at most so many at the top."""
        blocks = list(islice(self.blocks, 1))
        cells = blocks[0].take(slice(rows)).cells() if blocks else pl.Series(dtype=pl.String)
        return replace(self, blocks=chain(iter(blocks), self.blocks)), cells

    def lowered(self, rows: int) -> "Sheet":
        """For formats whose first rows describe the columns: those rows join the titles."""
        blocks, titles, width = self.blocks, list(self.titles), len(self.header)
        while rows and (block := next(blocks, None)) is not None:
            cells = block.take(slice(rows)).cells().to_list()
            titles += [cells[at : at + width] for at in range(0, len(cells), width)]
            if rows < len(block):
                blocks = chain([block.take(slice(rows, None))], blocks)
            rows = max(0, rows - len(block))
        return replace(self, blocks=blocks, titles=tuple(titles))

    def place(self, line: int, column: int | None = None) -> str:
        where = f"{self.name}, {'line' if self.separator else 'row'} {line}"
        if column is None:
            return where
        name = self.header[column]
        return f"{where}, column {repr(name) if name else column + 1}"


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def source_name(source: Source) -> str:
    return os.fspath(source) if is_path(source) else "the table"


def paths_of(*sources: Source) -> tuple[Path, ...]:
    return tuple(Path(source).expanduser() for source in sources if is_path(source))


def refuse_repeats(ids: Sequence[str], noun: str, name: str) -> None:
    if len(set(ids)) < len(ids):
        column = pl.Series(ids, dtype=pl.String)
        repeated = column.filter(column.is_duplicated()).unique(maintain_order=True)
        raise InputError(f"{name}: repeated {noun}: {listing(repeated)}. Each must appear once.")


def file_format(source: Source) -> str:
    """`frame`, `Parquet`, `AnnData`, `Excel` or `text`, by content rather than by name."""
    if not is_path(source):
        return "frame"
    path = existing_file(source)
    if not path.is_file():  # a pipe can be read only once
        return "text"
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(b"PAR1\x15"):
        return "Parquet"
    if magic.startswith(b"\x89HDF"):
        return "AnnData"
    return "Excel" if magic.startswith(_WORKBOOK) else "text"


@contextmanager
def open_sheet(source: Source) -> Iterator[Sheet]:
    name, kind = source_name(source), file_format(source)
    if kind == "text":
        with closing(iter_lines(source)) as chunks:
            yield text_sheet(chunks, name)
    elif kind == "Excel":
        yield _find_table(_joined(read_workbook(existing_file(source))), name, "")
    else:
        read = {"Parquet": frames.read_parquet, "AnnData": frames.read_h5ad}.get(kind)
        columns = read(existing_file(source)) if read else frames.columns_of(source)
        if not columns:
            raise InputError(f"{name} is empty.")
        header = tuple(unicodedata.normalize("NFC", column.name) for column in columns)
        yield Sheet(name, header, _typed_blocks(columns), columns=columns)


def _typed_blocks(columns: frames.Columns) -> Iterator[Block]:
    step = max(1, CHUNK // len(columns))
    for start in range(0, len(columns[0]), step):
        part = {str(j): frames.as_text(column[start:][:step]) for j, column in enumerate(columns)}
        yield from _joined(pl.DataFrame(part), start + 1)


def _joined(text: pl.DataFrame, first_line: int = 1) -> Iterator[Block]:
    rows = text.select(pl.concat_str(pl.all().fill_null(""), separator=_JOINT)).to_series()
    yield Block(np.arange(len(rows)) + first_line, rows.str.normalize("NFC"), _JOINT)


def text_sheet(chunks: Iterator[list[str]], name: str) -> Sheet:
    head: list[str] = []
    first = next(chunks, [""])
    chunks = chain(iter([first]), chunks)
    if first[0].startswith(("!Series_", "!Sample_", "!series_", "^DATABASE")):
        chunks = map(_without_geo_marks, chunks)
    for chunk in chunks:
        head += chunk
        if sum(bool(line) and line[0] != "#" for line in head[-HEAD_ROWS:]) >= 4:
            break
    comments = next((i for i, line in enumerate(head) if line[:1] not in ("", "#")), 0)
    separator = find_separator(head[: comments + 4 * HEAD_ROWS])
    if separator == "," and _is_one_column_of_decimals(head[:HEAD_ROWS]):
        separator = ";"
    return _find_table(_text_blocks(chain([head], chunks), separator, name), name, separator)


def _without_geo_marks(lines: list[str]) -> list[str]:
    """GEO describes a series on lines that start with `!`, in which quotes need not pair up."""
    return ["##" + line.replace('"', "") if line[:1] in ("!", "^", "#") else line for line in lines]


def _is_one_column_of_decimals(lines: list[str]) -> bool:
    header, *rows = [line for line in lines if line.strip()] or [""]
    return "," not in header and all(looks_numeric(row) or "," not in row for row in rows)


def _text_blocks(chunks: Iterator[list[str]], separator: str, name: str) -> Iterator[Block]:
    first = 1
    for lines in chunks:
        rows = pl.Series(lines, dtype=pl.String)
        if rows.str.contains('"', literal=True).any():
            yield _unquoted(lines, chunks, separator, first, name)
        else:
            if separator == " ":
                rows = rows.str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ")
            yield Block(np.arange(len(lines)) + first, rows, separator)
        first += len(lines)


def _unquoted(
    lines: list[str], chunks: Iterator[list[str]], separator: str, first: int, name: str
) -> Block:
    """Parse lines with quotes. A cell that runs past their end extends them by the next chunk."""

    def feed() -> Generator[str, None, None]:
        part = lines.copy()
        while part:
            yield from ((line.strip() if separator == " " else line) + "\n" for line in part)
            part = next(chunks, [])
            lines.extend(part)

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
    numbers, rows = [], []
    while reader.line_num < len(lines):
        numbers.append(first + reader.line_num)
        try:
            rows.append(_JOINT.join(next(reader)))
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(
                    f"{name}, line {numbers[-1]}: a cell is longer than the limit of "
                    f"{csv.field_size_limit():,} characters. Shorten it or, if a quotation mark "
                    "is not closed, close it."
                ) from error
            raise InputError(
                f"{name}, line {numbers[-1]}: a quotation mark is not closed at the end of its "
                'cell. Close it, or remove it; a mark inside a quoted cell is written "".'
            ) from error
    return Block(np.array(numbers), pl.Series(rows, dtype=pl.String), _JOINT)


def _without_empty_rows(blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        filled = block.rows.str.contains(rf"[^\s\x{ord(block.joint):02x}\x1a]").to_numpy()
        if filled.any():
            yield block if filled.all() else block.take(filled)


def _find_table(blocks: Iterator[Block], name: str, separator: str) -> Sheet:
    blocks = _without_empty_rows(blocks)
    top = next(blocks, None)
    if top is None:
        raise InputError(f"{name} is empty.")
    comments = int(top.rows.str.starts_with("#").arg_min() or 0)
    texts = top.rows.head(comments + HEAD_ROWS)
    rows = [[cell.strip() for cell in text.split(top.joint)] for text in texts]
    rows = [row if any(row) else ["#"] for row in rows]
    layout = find_layout(rows, top.lines[: len(rows)].tolist(), name)
    at = layout.header_row
    below = chain([top.take(slice(at + 1, None))], blocks)
    trimmed = (_trimmed(block, layout, rows[at], name, separator) for block in below)
    body = (block for block in trimmed if len(block))
    sheet = Sheet(name, layout.header, body, separator, tuple(rows[:at]), int(top.lines[at]))
    if at + 1 < len(rows) and _is_oxford(layout.header, kinds := rows[at + 1], separator):
        return replace(sheet.lowered(1), kinds=tuple(kinds))
    return sheet


def _is_oxford(header: Sequence[str], row: list[str], separator: str) -> bool:
    """In an Oxford sample file, the row below the header gives each column's type."""
    is_typed = row[0] == "0" and len(row) == len(header) and set(row) <= set("0DCPB")
    return is_typed and (
        header[0].upper() == "ID_1" or (header[0] == "ID" and separator == " " and row[-1] != "0")
    )


def _trimmed(block: Block, layout: Layout, header: list[str], name: str, separator: str) -> Block:
    """Drop comments, repeats of the header and empty margins, and refuse ragged rows."""
    width, end = len(layout.header), layout.first + len(layout.header)
    counts = block.rows.str.count_matches(block.joint, literal=True).to_numpy() + 1
    comment = block.rows.str.starts_with("#").to_numpy() & (counts < end)
    repeat = (block.rows == block.joint.join(header)).to_numpy() & (width > 1)
    if (dropped := comment | repeat).any():
        block, counts = block.take(~dropped), counts[~dropped]
    wrong = counts < end
    if len(block) and (layout.first or (counts > end).any()):
        cells = block.rows.str.split(block.joint).list
        for margin in (cells.head(layout.first), cells.slice(end)):
            wrong |= (margin.list.join("").str.strip_chars() != "").to_numpy()
        rows = cells.slice(layout.first, width).list.join(block.joint)
        block = Block(block.lines, rows, block.joint)
    if wrong.any():
        row = int(wrong.argmax())
        cause = "is cut short or lacks a cell" if counts[row] < end else "has a cell too many"
        raise InputError(
            f"{name}, {'line' if separator else 'row'} {block.lines[row]}: {counts[row]:,} fields "
            f"where the header has {end:,}. The row {cause}. Write NA for a missing value, "
            "and quote text that holds the separator."
        )
    _refuse_total(block, name)
    return block


def _refuse_total(block: Block, name: str) -> None:
    pattern = rf"(?i)^ *((grand )?totals?|sum):? *\x{ord(block.joint):02x}"
    if (
        block.rows.tail(1).str.contains(pattern).any()
        and block.rows.str.contains(pattern).sum() == 1
    ):
        raise InputError(
            f"{name}: row {block.lines[-1]} is a total, which would be analysed as data. "
            "Delete it, or rename it if it is data."
        )
