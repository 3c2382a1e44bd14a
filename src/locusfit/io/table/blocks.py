"""Rows of a table in blocks: made from lines or columns, and trimmed to the table's layout.

A block's cells are one long column of text, row after row. Work on it takes the same few
polars calls however wide the table is.
"""

import csv
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.errors import InputError
from locusfit.io.table import frames
from locusfit.io.table.layout import Layout
from locusfit.io.table.text import CHUNK

_JOINT = "\0"  # between cells that have been unquoted; no text file holds it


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


def typed_blocks(columns: frames.Columns) -> Iterator[Block]:
    step = max(1, CHUNK // len(columns))
    for start in range(0, len(columns[0]), step):
        part = {str(j): frames.as_text(column[start:][:step]) for j, column in enumerate(columns)}
        yield from joined_blocks(pl.DataFrame(part), start + 1)


def joined_blocks(text: pl.DataFrame, first_line: int = 1) -> Iterator[Block]:
    rows = text.select(pl.concat_str(pl.all().fill_null(""), separator=_JOINT)).to_series()
    yield Block(np.arange(len(rows)) + first_line, rows.str.normalize("NFC"), _JOINT)


def text_blocks(chunks: Iterator[list[str]], separator: str, name: str) -> Iterator[Block]:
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


def without_empty_rows(blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        filled = block.rows.str.contains(rf"[^\s\x{ord(block.joint):02x}\x1a]").to_numpy()
        if filled.any():
            yield block if filled.all() else block.take(filled)


def trimmed(block: Block, layout: Layout, header: list[str], name: str, separator: str) -> Block:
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
