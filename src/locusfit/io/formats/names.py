"""Lists of gene or variant names, typed out or in a file."""

import os
import re
from collections.abc import Sequence
from typing import Any

from locusfit.errors import InputError
from locusfit.io.table.cells import name_key
from locusfit.io.table.columns import find_column
from locusfit.io.table.tables import read_text
from locusfit.io.table.text import iter_lines, rereadable

_GROUPED_POSITION = re.compile(r"(?<=:)\d{1,3}(,\d{3})+(?![\w:])")


def read_names(given: Any, headings: Sequence[str], option: str) -> list[str]:
    """Distinct names, in order, from text, a file, or a sequence of either.

    Names are parted by commas, semicolons or white space. A file that has one of `headings`
    (as `name_key` spells them) is a table, and gives that column.
    """
    names = []
    for item in [given] if isinstance(given, str | os.PathLike) else given:
        text = str(item)
        is_file = os.path.exists(text) and not os.path.isdir(text)
        names += _from_file(text, headings) if is_file or hasattr(item, "open") else _words(text)
    if not names:
        raise InputError(f"{option} names nothing. Give names, or a file of them.")
    return list(dict.fromkeys(names))


def _from_file(path: str, headings: Sequence[str]) -> list[str]:
    path = rereadable(path)
    lines = [line for chunk in iter_lines(path) for line in chunk]
    for at, line in enumerate(lines[:6]):
        words = _words(line)
        if len(words) == 1 and name_key(words[0]) in headings:
            lines = lines[at + 1 :]
            break
        if any(name_key(word) in headings for word in words) and not line.startswith("# "):
            table = read_text(path)
            if (column := find_column(table.sheet.header, headings)) is not None:
                return [name for name in table.column(column) if name not in ("", "NA")]
    return [word for line in lines if not line.startswith("#") for word in _words(line)]


def _words(text: str) -> list[str]:
    text = _GROUPED_POSITION.sub(lambda found: found[0].replace(",", ""), text)
    return re.findall(r"[^\s,;\"]+", text)
