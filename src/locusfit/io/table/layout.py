"""Where a table lies in a file: its separator, its header and the columns in use."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from locusfit.errors import InputError
from locusfit.io.table.cells import is_word, looks_numeric

HEAD_ROWS = 50
GCT_VERSIONS = ("#1.2", "#1.3")
_SEPARATORS = "\t;,| "
_PLAIN_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 12, 2000


@dataclass(frozen=True)
class Layout:
    header_row: int  # among the rows that are not empty
    header: tuple[str, ...]  # "" for a column without a name
    first: int  # columns to the left of this are empty


def find_separator(lines: list[str]) -> str:
    """The mark that parts the most lines in a row alike. A space stands for any run of them."""
    filled = [line for line in lines if line.strip(_SEPARATORS)]
    body = [line for line in filled if not line.startswith("#")] or filled
    sample = [re.sub("  +", " ", line.strip(" ")) for line in _mask_quoted(body[:HEAD_ROWS])]
    last = sample[-_SNIFFED_LINES:]  # below any titles
    lines_with = {mark: sum(mark in line for line in last) for mark in _SEPARATORS}
    candidates = [mark for mark, n in lines_with.items() if n and 2 * n >= len(last)]
    if len(candidates) < 2 or "\t" in candidates:  # no cell holds a tab
        return candidates[0] if candidates else "\t"

    sample = [re.sub(r"(?<=[;,|]) | (?=[;,|])", "", line) for line in sample]  # only padding

    def merit(mark: str) -> tuple[float, int]:
        """Where lines agree as well under two marks, the one that leaves more numbers wins."""
        counts = [line.count(mark) for line in sample]
        runs = [(len(list(run)), count) for count, run in groupby(counts) if count]
        longest, count = max(runs, default=(0, 0))
        short_header = count > 1 and (1, count - 1) in runs[:2]  # as R writes it
        cells = (
            cell.strip() for line in last[1:] for cell in line[:_SNIFFED_CHARACTERS].split(mark)
        )
        return longest + short_header / 2, sum(map(bool, map(_PLAIN_NUMBER.fullmatch, cells)))

    return max(candidates, key=merit)


def _mask_quoted(lines: list[str]) -> list[str]:
    """The lines with quoted cells, which may span lines, replaced by a letter."""
    return re.sub(rf'(?<![^\n{_SEPARATORS}])("[^"]*")+', "x", "\n".join(lines)).split("\n")


def find_layout(rows: list[list[str]], numbers: list[int], name: str) -> Layout:
    """Find the header among the first rows, which are not empty and have these line numbers."""
    body = [row for row in rows if not row[0].startswith("#")] or rows
    widths = Counter(len(row) for row in reversed(body))  # a tie goes to the lower rows
    width = widths.most_common(1)[0][0]
    regular = [row for row in body if len(row) == width]
    used = max(_extent(row) for row in regular)
    start = 2 if rows[0][0] in GCT_VERSIONS and len(rows) > 2 else 0
    # NumPy writes its header as a comment, whose mark is a field where spaces separate.
    marked = {i for i, row in enumerate(rows[:-1]) if row[0] == "#" and len(row) == width + 1}
    rows = [
        row[1:] if i in marked and not _is_header(rows[i + 1 : i + 5]) else row
        for i, row in enumerate(rows)
    ]
    at = next((i for i in range(start, len(rows)) if not _is_title(rows, i, used)), 0)
    header, below = rows[at], [row for row in rows[at + 1 :] if len(row) == width]
    if len(header) == width - 1 and any(row[-1] for row in below):
        header = ["", *header]  # R leaves out the name of the row names
    extent = max(_extent(row) for row in [header, *below])
    if len(header) < extent:
        raise InputError(
            f"{name}, line {numbers[at]}: the header has {len(rows[at]):,} fields but the rows "
            f"below have {width:,}. Give every column a name."
        )
    first = next(j for j in range(extent) if any(row[j] for row in [header, *below] if row[j:]))
    return Layout(at, tuple(header[first:extent]), first)


def _extent(row: list[str]) -> int:
    return next((j for j in range(len(row), 0, -1) if row[j - 1]), 0)


def _is_title(rows: list[list[str]], at: int, width: int) -> bool:
    row, below = rows[at], rows[at + 1 : at + HEAD_ROWS]
    if not below:
        return False
    filled = sum(map(bool, row))
    comment = row[0].startswith("#")
    if row[0].startswith("##") or (comment and _extent(row) != width):
        return True
    if row[0].startswith("# ") and filled == 1:
        return True
    if filled == len(row) == width and not comment:
        return False
    # A header may lack the name of its first column, but not most of its names.
    margin = min(next(j for j, cell in enumerate(other) if cell) for other in below)
    if filled < width - margin - 1 and 2 * filled <= width - margin:
        return True
    if _extent(row) == 1 and len(row) > 1 and width > 1:
        return True
    if _extent(row) == width and not comment:
        return False
    return _is_header(below) or (len(below[0]) != width and _is_title(rows, at + 1, width))


def _is_header(rows: list[list[str]]) -> bool:
    """Whether the first row is distinct words, with numbers beneath."""
    names = [cell for cell in rows[0] if cell]
    if rows[0][0].startswith("#"):
        return not looks_numeric(rows[0][0][1:])
    return (
        len(set(names)) == len(names)
        and all(map(is_word, names))
        and any(looks_numeric(cell) for row in rows[1:4] for cell in row)
    )
