"""One self-contained HTML page: sections of text, tables, charts and a searchable table.

Every string is shown as text. The page's policy lets it run its own script and load nothing.
"""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from itertools import zip_longest
from string import Template
from typing import Any, Literal

import polars as pl

from locusfit.io.output.atomic import replacing
from locusfit.parameters import FilePath
from locusfit.regression.display import Table
from locusfit.report.cells import cells
from locusfit.report.charts import Chart
from locusfit.version import __version__

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["plain", "note", "warning", "code"] = "plain"


@dataclass(frozen=True)
class Column:
    """A `pvalue` column holds -log10 p, so that no value underflows.

    No value is rounded across one of the `limits`. A menu for a p-value offers those.
    """

    name: str
    title: str
    kind: Literal["text", "whole", "number", "pvalue"] = "text"
    limits: Sequence[float] = ()
    hidden: bool = False


@dataclass(frozen=True)
class LinkedTable:
    """A table whose first cells link to states of the page, such as `#result=eGene`."""

    table: Table
    links: Sequence[str]


@dataclass(frozen=True)
class Detail:
    """What choosing a row shows."""

    title: str
    blocks: Sequence[Text | Table | Chart]


@dataclass(frozen=True)
class Browser:
    """A table to search, sort and export. `details` are by row number.

    Any of `columns`, `filters` and `keys` that the table lacks is passed over.
    `filters` names the columns that get a menu. `without_detail` is shown for other rows. In the
    address, the first column names a row, with its `keys` where several rows share that name.
    Columns named `chrom` and `pos` can be searched by position. `hint` stands in the search box.
    """

    noun: str
    table: pl.DataFrame
    columns: Sequence[Column]
    details: Mapping[int, Detail] = field(default_factory=dict)
    filters: Sequence[str] = ()
    without_detail: str = ""
    keys: Sequence[str] = ()
    hint: str = ""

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
                column_data(self.table, c) | {"filter": c.name in self.filters}
                for c in self.columns
                if c.name in self.table
            ],
            "details": details,
            "withoutDetail": self.without_detail,
            "keys": [name for name in self.keys if name in self.table],
            "hint": self.hint,
        }


Block = Text | Table | LinkedTable | Chart | Browser


def status_or(outcome: pl.Expr) -> pl.Expr:
    """A row's `result`: the outcome if its status is `ok`, and otherwise that status in words."""
    status = pl.col("status")
    words = status.str.replace_all("_", " ")
    return pl.when(status != "ok").then(words).otherwise(outcome).alias("result")


def column_data(table: pl.DataFrame, column: Column) -> dict[str, Any]:
    return vars(column) | cells(table[column.name], column.kind, column.limits)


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
    style, script = (
        _asset("page.css"),
        f'"use strict";\n{"".join(_modules("main.js", {}).values())}',
    )
    data = json.dumps(drawn, separators=(",", ":"), allow_nan=False)
    page = Template(_asset("page.html")).substitute(
        command=escape(command),
        headline=escape(headline),
        figures="".join(
            f"<div><dt>{escape(_agreeing(name, count))}</dt><dd>{count:,}</dd></div>"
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


def _agreeing(label: str, count: int) -> str:
    """`genes tested`, or `gene tested` beside a count of 1."""
    return re.sub(r"s\b", "", label, count=1) if count == 1 else label


def _block_html(block: Block, drawn: list[dict[str, Any]]) -> str:
    """Text and plain tables need no script. The others are added to `drawn`."""
    if isinstance(block, Text):
        return f'<p class="{block.style}">{escape(block.text)}</p>'
    if isinstance(block, Table):
        return _table_html(block)
    if isinstance(block, LinkedTable):
        return _table_html(block.table, block.links)
    drawn.append(block.data())
    return f'<div data-block="{len(drawn) - 1}" hidden></div>'


def _table_html(table: Table, links: Sequence[str] = ()) -> str:
    def row(texts: Sequence[str], tag: str, link: str | None = None) -> str:
        inner = [escape(text) for text in texts]
        if link:
            inner[0] = f'<a href="{escape(link)}">{inner[0]}</a>'
        sides = ("text" if place < table.labels else "number" for place in range(len(texts)))
        tags = (f'<{tag} class="{s}">{c}</{tag}>' for s, c in zip(sides, inner, strict=True))
        return f"<tr>{''.join(tags)}</tr>"

    title = f"<h3>{escape(table.caption)}</h3>" if table.caption else ""
    head = f"<thead>{row(table.header, 'th')}</thead>" if table.header else ""
    body = "".join(row(texts, "td", link) for texts, link in zip_longest(table.rows, links))
    content = f'<div class="scroll"><table>{head}{body}</table></div>'
    prose = not table.header and sum(len(text) for texts in table.rows for text in texts) > 250
    wide = " wide" * (len(table.header) > 5 or prose)
    return f'<div class="card facts{wide}">{title}{content}</div>'


def _block_data(block: Text | Table | Chart) -> dict[str, Any]:
    if isinstance(block, Chart):
        return block.data()
    return {"type": "text" if isinstance(block, Text) else "table", **vars(block)}


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """A module of the script after those that it imports, as plain code for one shared scope."""
    if name not in found:
        source = _asset(f"script/{name}")
        for needed in _IMPORT.findall(source):
            _modules(needed, found)
        found[name] = re.sub("^export ", "", _IMPORT.sub("", source), flags=re.MULTILINE)
    return found


def _asset(name: str) -> str:
    return (files("locusfit.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
