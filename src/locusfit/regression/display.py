"""Summaries that read well in a terminal and a notebook, and results as JSON."""

import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

NOTE_WIDTH = 100


def number(value: float | None, digits: int = 4) -> str:
    """At least `digits` significant digits, or `NA`."""
    if value is None or math.isnan(value):
        return "NA"
    if 10**digits <= abs(value) + 0.5 < 1e9:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def pvalue(log_p: float | None) -> str:
    """A p-value from its natural logarithm, so that 1e-728 is shown as that and not as 0."""
    if log_p is None or math.isnan(log_p):
        return "NA"
    if log_p == -math.inf:
        return "0"
    if log_p > math.log(1e-4):
        return f"{math.exp(log_p):.3g}"
    exponent, fraction = divmod(log_p / math.log(10), 1)
    mantissa, carry = f"{10**fraction:.1e}".split("e")
    return f"{mantissa}e{int(exponent) + int(carry):03d}"


@dataclass(frozen=True)
class Table:
    """Cells that are already text. The first `labels` columns align left, the others right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    labels: int = 1

    def text(self) -> str:
        rows = [[_printable(cell) for cell in row] for row in (self.header, *self.rows) if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if place < self.labels else cell.rjust(width)
                for place, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        return "\n".join([_printable(self.caption), *lines] if self.caption else lines)

    def html(self) -> str:
        caption = f"<caption>{escape(self.caption)}</caption>" if self.caption else ""
        head = f"<thead>{self._html_row(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(self._html_row(row, "td") for row in self.rows)
        return f"<table>{caption}{head}<tbody>{body}</tbody></table>"

    def _html_row(self, row: Sequence[str], tag: str) -> str:
        sides = ("left" if place < self.labels else "right" for place in range(len(row)))
        cells = (
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, row, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"


def facts(values: Mapping[str, str], caption: str = "") -> Table:
    """Named values, one to a line, without a header."""
    return Table((), list(values.items()), caption, labels=2)


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, tables and notes. `print` shows text; a notebook shows HTML."""

    title: str
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        notes = "\n".join(
            textwrap.fill(_printable(note), NOTE_WIDTH, break_on_hyphens=False)
            for note in self.notes
        )
        parts = [_printable(self.title), *(table.text() for table in self.tables), notes]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        tables = "".join(table.html() for table in self.tables)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes keep notebooks from typesetting text between dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.title)}</strong></p>{tables}{notes}</div>"
        )


class Summarised:
    """A result that prints as its summary. Declare the dataclass with `repr=False`."""

    def summary(self) -> Summary:
        """What `print` shows, as a table in a notebook."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def plain(value: Any) -> Any:
    """Python's own types throughout, with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    """Strict JSON at full precision."""
    return json.dumps(plain(value), indent=2, allow_nan=False)


def _printable(text: str) -> str:
    """Control characters in a user's names are spelt out, so that a terminal never acts on them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
