"""Any table as a header and a stream of row blocks. Every table reader is built on this."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.table import frames
from locusfit.io.table.blocks import (
    Block,
    joined_blocks,
    text_blocks,
    trimmed,
    typed_blocks,
    without_empty_rows,
)
from locusfit.io.table.cells import looks_numeric
from locusfit.io.table.ids import is_counter
from locusfit.io.table.layout import HEAD_ROWS, find_layout, find_separator
from locusfit.io.table.text import existing_file, iter_lines
from locusfit.io.table.workbooks import read_workbook

Source = Any  # a path, or a pandas or polars frame
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
        yield _find_table(joined_blocks(read_workbook(existing_file(source))), name, "")
    else:
        read = {"Parquet": frames.read_parquet, "AnnData": frames.read_h5ad}.get(kind)
        columns = read(existing_file(source)) if read else frames.columns_of(source)
        if not columns:
            raise InputError(f"{name} is empty.")
        header = tuple(unicodedata.normalize("NFC", column.name) for column in columns)
        yield Sheet(name, header, typed_blocks(columns), columns=columns)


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
    return _find_table(text_blocks(chain([head], chunks), separator, name), name, separator)


def _without_geo_marks(lines: list[str]) -> list[str]:
    """GEO describes a series on lines that start with `!`, in which quotes need not pair up."""
    return ["##" + line.replace('"', "") if line[:1] in ("!", "^", "#") else line for line in lines]


def _is_one_column_of_decimals(lines: list[str]) -> bool:
    header, *rows = [line for line in lines if line.strip()] or [""]
    return "," not in header and all(looks_numeric(row) or "," not in row for row in rows)


def _find_table(blocks: Iterator[Block], name: str, separator: str) -> Sheet:
    blocks = without_empty_rows(blocks)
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
    kept = (trimmed(block, layout, rows[at], name, separator) for block in below)
    body = (block for block in kept if len(block))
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
