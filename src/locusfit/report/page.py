"""One self-contained HTML page: sections of text, tables, charts and a searchable table.

Every string is shown as text. The page's policy lets it run its own script and load nothing.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, Literal

import polars as pl

from locusfit.io.output.atomic import replacing
from locusfit.parameters import FilePath
from locusfit.regression.display import Table
from locusfit.report.charts import Chart
from locusfit.version import __version__


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["plain", "note", "warning", "code"] = "plain"


@dataclass(frozen=True)
class Column:
    """A `pvalue` column holds -log10 p, so that no value underflows."""

    name: str
    title: str
    kind: Literal["text", "whole", "number", "pvalue"] = "text"


@dataclass(frozen=True)
class Detail:
    """What choosing a row shows."""

    title: str
    blocks: Sequence[Text | Chart]


@dataclass(frozen=True)
class Browser:
    """A table to search, sort and export. `details` are by row number.

    `filters` names the text columns that get a menu. `without_detail` is shown for other rows.
    """

    noun: str
    table: pl.DataFrame
    columns: Sequence[Column]
    details: Mapping[int, Detail] = field(default_factory=dict)
    filters: Sequence[str] = ()
    without_detail: str = ""

    def data(self) -> dict[str, Any]:
        details = {
            row: {"title": detail.title, "blocks": [_block_data(b) for b in detail.blocks]}
            for row, detail in self.details.items()
        }
        return {
            "type": "browser",
            "noun": self.noun,
            "rows": len(self.table),
            "columns": [
                vars(c) | {"filter": c.name in self.filters} | _cells(self.table[c.name], c.kind)
                for c in self.columns
            ],
            "details": details,
            "withoutDetail": self.without_detail,
        }


Block = Text | Table | Chart | Browser


def write_page(
    path: FilePath,
    command: str,
    headline: str,
    counts: Mapping[str, int | None],
    sections: Mapping[str, Sequence[Block]],
    opening: Sequence[Text] = (),
) -> None:
    """`counts` are the few numbers under the headline. `sections` are by title; empty ones go."""
    drawn: list[dict[str, Any]] = []
    titles = [title for title, blocks in sections.items() if blocks]
    body = "\n".join(
        f'<section id="part-{k}"><h2>{escape(title)}</h2><div class="blocks">'
        f"{''.join(_block_html(block, drawn) for block in sections[title])}</div></section>"
        for k, title in enumerate(titles)
    )
    style, script = _asset("page.css"), _asset("charts.js") + _asset("page.js")
    data = json.dumps(drawn, separators=(",", ":"), allow_nan=False)
    page = Template(_asset("page.html")).substitute(
        command=escape(command),
        headline=escape(headline),
        figures="".join(
            f"<div><dt>{escape(name)}</dt><dd>{count:,}</dd></div>"
            for name, count in counts.items()
            if count is not None
        ),
        opening="".join(_block_html(text, drawn) for text in opening),
        links="".join(f'<a href="#part-{k}">{escape(title)}</a>' for k, title in enumerate(titles)),
        body=body,
        version=__version__,
        data=data.replace("<", "\\u003c"),
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )
    with replacing(path) as scratch:
        scratch.write_bytes(page.encode(errors="replace"))


def _block_html(block: Block, drawn: list[dict[str, Any]]) -> str:
    """Text and plain tables need no script. The others are added to `drawn`."""
    if isinstance(block, Text):
        return f'<p class="{block.style}">{escape(block.text)}</p>'
    if isinstance(block, Table):
        return _table_html(block)
    drawn.append(block.data())
    return f'<div data-block="{len(drawn) - 1}" hidden></div>'


def _table_html(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        sides = ("text" if place < table.labels else "number" for place in range(len(cells)))
        tags = (
            f'<{tag} class="{s}">{escape(c)}</{tag}>' for s, c in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(tags)}</tr>"

    title = f"<h3>{escape(table.caption)}</h3>" if table.caption else ""
    head = f"<thead>{row(table.header, 'th')}</thead>" if table.header else ""
    body = "".join(row(cells, "td") for cells in table.rows)
    content = f'<div class="scroll"><table>{head}{body}</table></div>'
    prose = not table.header and sum(len(cell) for cells in table.rows for cell in cells) > 250
    wide = " wide" * (len(table.header) > 5 or prose)
    return f'<div class="card facts{wide}">{title}{content}</div>'


def _block_data(block: Text | Chart) -> dict[str, Any]:
    return block.data() if isinstance(block, Chart) else {"type": "text", **vars(block)}


def _cells(column: pl.Series, kind: str) -> dict[str, Any]:
    if kind == "text":
        levels = column.cast(pl.String).fill_null("").unique(maintain_order=True)
        codes = column.cast(pl.String).fill_null("").cast(pl.Enum(levels)).to_physical()
        return {"levels": levels.to_list(), "values": codes.to_list()}
    if kind == "whole":
        return {"values": column.to_list()}
    numbers = column.cast(pl.Float64)
    numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    if kind == "pvalue":
        return {"values": numbers.round(3).to_list()}
    return {"values": [x and float(f"{x:.3g}") for x in numbers.to_list()]}


def _asset(name: str) -> str:
    return (files("locusfit.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
