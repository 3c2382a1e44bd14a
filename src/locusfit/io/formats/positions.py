"""Positions of genes or variants, from a table, a BED file or an annotation."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from itertools import chain

import numpy as np
import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.formats.annotation import is_annotation, parse_genes
from locusfit.io.table import columns as names
from locusfit.io.table.cells import decimal_mark, name_key, null_if_missing, parse_numbers
from locusfit.io.table.sheets import Source, file_format, source_name, text_sheet
from locusfit.io.table.tables import TextTable, collect_text, read_text
from locusfit.io.table.text import iter_lines

MAX_POSITION = 10**11
Place = Callable[[int, int], str]  # words for a row and column, for messages

ENSEMBL_VERSION = r"^(ENS[A-Z]*\d+)\.\d+$"
_STRANDS = {
    **dict.fromkeys(("+", "1", "+1", "1.0", "plus", "forward", "f", "w"), "+"),
    **dict.fromkeys(("-", "−", "-1", "-1.0", "minus", "reverse", "r", "c"), "-"),
    **dict.fromkeys(("*", "?", "0"), None),
}


def read_positions(
    source: Source, ids: Collection[str] | None = None, *, or_else: Collection[str] = ()
) -> pl.DataFrame:
    """`id chrom start end strand` in file order, 1-based and inclusive; `strand` may be null.

    Rows without a position are left out, and an ID repeats if the file gives it several.
    With `ids`, the ID column is the one that holds most of them, with or without Ensembl's
    version suffixes, and only their rows are returned, spelt as in `ids`. If the file has
    none of them, `or_else` takes their place.
    """
    name = source_name(source)
    table = read_genes_or_table(source)
    spans, candidates = _from_table(table) if isinstance(table, TextTable) else _from_genes(table)
    if ids is None:
        found = spans.select(candidates[0].alias("id"), pl.all())
    else:
        found = _match(spans, candidates, [ids, or_else], name)
    return found.drop_nulls(["id", "chrom", "start"]).unique(maintain_order=True)


def read_genes_or_table(source: Source) -> pl.DataFrame | TextTable:
    """The genes of a GTF or GFF3 file, as `parse_genes` gives them, or else the table's text."""
    if file_format(source) != "text":
        return read_text(source)
    with closing(iter_lines(source)) as rest:
        head = next(rest, [""])
        if is_annotation(head):
            return parse_genes(chain([head], rest), source_name(source))
        head = ["" if line.startswith(("track ", "browser ")) else line for line in head]
        return collect_text(text_sheet(chain([head], rest), source_name(source)))


def _from_genes(genes: pl.DataFrame) -> tuple[pl.DataFrame, list[pl.Series]]:
    # A symbol that several genes share (Y_RNA) says nothing about where a phenotype is.
    symbols = genes.select(pl.when(pl.col("name").is_unique()).then("name")).to_series()
    return genes.drop("id", "name"), [genes["id"], symbols]


def _from_table(table: TextTable) -> tuple[pl.DataFrame, list[pl.Series]]:
    """The spans, and the columns that could be their IDs, likeliest first."""
    sheet = table.sheet
    header: Sequence[str] = sheet.header
    is_bed = re.search(r"\.bed(\.\w{2,3})?$", sheet.name.lower()) is not None
    if len(header) > 3 and (header[1] + header[2]).isdecimal():
        is_bed = is_bed or not header[3].isdecimal()
        if is_bed:
            table = table.with_header_as_row()
            header = ("chrom", "start", "end", "id", "score", "strand")[: len(header)]
    is_bed = names.bed_offset(header) == 0 and (is_bed or header[0].startswith("#"))
    is_bed = is_bed or "chromstart" in map(name_key, header) or "txstart" in map(name_key, header)
    spans, used = parse_spans(
        header, table.column, is_bed, sheet.name, lambda i, j: sheet.place(table.lines[i], j)
    )
    others = [j for j in range(min(len(header), 30)) if j not in used]
    named = names.find_column(header, names.FEATURE)
    if not others:
        raise InputError(f"{sheet.name} has no column of IDs beside its positions.")
    others.sort(key=lambda j: j != named)
    return spans, [table.column(j).replace("", None) for j in others]


def parse_spans(
    header: Sequence[str], column: Callable[[int], pl.Series], is_bed: bool, name: str, place: Place
) -> tuple[pl.DataFrame, set[int | None]]:
    """`chrom start end strand` from columns of text, and which columns cannot be the IDs."""
    chrom = names.find_column(header, (*names.CHROM, "xchr"))
    first = names.find_column(header, names.TSS + names.START + names.POSITION)
    if chrom is None or first is None:
        raise InputError(
            f"{name} needs a header with chrom, and either pos or start and end. "
            f"Its columns are: {listing(header, 8)}."
        )
    last = None if name_key(header[first]) in names.TSS else names.find_column(header, names.END)
    start = _coordinates(column(first), first, place)
    end = start if last is None else _coordinates(column(last), last, place).fill_null(start)
    if is_bed and last is not None:
        if len(backwards := (start > end).arg_true()):
            raise InputError(f"{place(backwards[0], last)}: the end is before the start.")
        start = start + 1
    strand = names.find_column(header, names.STRAND)
    low, high = pl.min_horizontal("start", "end"), pl.max_horizontal("start", "end")
    spans = pl.DataFrame({"chrom": null_if_missing(column(chrom)), "start": start, "end": end})
    spans = spans.with_columns(
        pl.col("chrom").str.replace(r"^(\d+)[.,]0$", "$1"),  # pandas, in a column with gaps
        start=pl.when(pl.col("start").is_not_null()).then(low),
        end="end" if is_bed else high,
        strand=pl.lit(None, pl.String)
        if strand is None
        else _strands(column(strand), strand, place),
    )
    effect = names.find_column(header, names.EFFECT_ALLELE)
    other = names.find_column(header, names.OTHER_ALLELE)
    return spans, {chrom, first, last, strand, effect, other}


def _coordinates(text: pl.Series, j: int, place: Place) -> pl.Series:
    if not text.str.contains(r"\d{4}[.,]").any():  # positions are whole, so 1.000 is a thousand
        grouped = text.str.contains(r"^[1-9]\d{0,2}([.,]\d{3})+$")
        text = text.str.replace_all("[.,]", "").zip_with(grouped, text)
    values, wrong = parse_numbers(text, decimal_mark(text, ""))
    wrong |= (values < 0) | (values > MAX_POSITION) | (values > np.floor(values))
    decimals = text.str.extract(r"^\d[.,](\d{1,5})E\+\d+$").str.len_bytes().to_numpy()
    wrong |= values >= 10.0 ** (decimals + 1)  # Excel has dropped digits
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(
            f"{place(at, j)}: {text[at]!r} is not a position. "
            "Write a whole number of base pairs with all its digits, or NA."
        )
    return pl.Series(values, nan_to_null=True).cast(pl.Int64)


def _strands(text: pl.Series, j: int, place: Place) -> pl.Series:
    spelt = null_if_missing(text).str.to_lowercase()
    if len(wrong := (~spelt.is_in(list(_STRANDS))).arg_true()):
        raise InputError(f"{place(wrong[0], j)}: {text[wrong[0]]!r} is not a strand. Write + or -.")
    return spelt.replace_strict(_STRANDS, default=None, return_dtype=pl.String)


def _match(
    spans: pl.DataFrame, candidates: list[pl.Series], choices: list[Collection[str]], name: str
) -> pl.DataFrame:
    for ids in choices:
        wanted = pl.Series("id", list(ids), dtype=pl.String).unique(maintain_order=True)
        bare = wanted.str.replace(ENSEMBL_VERSION, "$1")
        found = [
            bare.is_in(c.str.replace(ENSEMBL_VERSION, "$1").implode()).sum() for c in candidates
        ]
        if any(found):
            break
    else:
        raise InputError(
            f"{name} has a position for none of the IDs. It has "
            f"{listing(candidates[0].drop_nulls(), 3) or 'no rows'}; "
            f"the data have {listing(dict.fromkeys(choices[0]), 3)}."
        )
    written = candidates[found.index(max(found))]
    keyed = spans.with_columns(written=written, key=written.str.replace(ENSEMBL_VERSION, "$1"))
    asked = pl.DataFrame({"id": wanted, "key": bare, "exact": wanted.is_in(written.implode())})
    joined = keyed.join(asked, on="key", maintain_order="left")
    chosen = joined.filter(~pl.col("exact") | (pl.col("id") == pl.col("written")))
    return chosen.select("id", *spans.columns)
