"""Positions of genes or variants, from a table, a BED file or an annotation."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.chromosomes import BASE_PAIRS, CENTIMORGANS, UNKNOWN_UNIT, require_base_pairs
from locusfit.io.formats.annotation import is_annotation, parse_genes
from locusfit.io.table import columns as names
from locusfit.io.table.cells import MISSING, decimal_mark, name_key, null_if_missing, parse_numbers
from locusfit.io.table.sheets import Source, file_format, source_name, text_sheet
from locusfit.io.table.tables import TextTable, collect_text, read_text
from locusfit.io.table.text import iter_lines

MAX_POSITION = 10**11
_MOST_COLUMNS, _HEAD_ROWS = 30, 100
Place = Callable[[int, int], str]  # words for a row and column, for messages

ENSEMBL_VERSION = r"^(ENS[A-Z]*\d+)\.\d+$"
# An accession's version, and any symbol that RSEM has appended. A copy on Y is another gene.
_SUFFIXED = r"^(?:gene:)?(ENS[A-Z]*\d+|[NX][MR]_\d+)(?:\.\d+)?(?:_.*?)??(_PAR_Y)?$"
_AFTER_BAR = r"\|.*"  # StringTie writes id|symbol
_STRANDS = {
    **dict.fromkeys(("+", "1", "+1", "1.0", "plus", "forward", "fwd", "f", "watson", "w"), "+"),
    **dict.fromkeys(("-", "−", "-1", "-1.0", "minus", "reverse", "rev", "r", "crick", "c"), "-"),
    **dict.fromkeys(("*", "?", "0"), None),
}


@dataclass(frozen=True)
class Positions:
    """`spans` has `chrom start end strand`, 1-based and inclusive, and any of `gene_name`,
    `effect_allele` and `other_allele`. `candidates` are the columns that could be its IDs.
    """

    name: str
    spans: pl.DataFrame
    candidates: list[pl.Series]
    unit: str = BASE_PAIRS

    @classmethod
    def read(cls, source: Source) -> "Positions":
        table = read_genes_or_table(source)
        if isinstance(table, TextTable):
            return _from_table(table)
        spans = table.drop("id").rename({"name": "gene_name"})
        return cls(source_name(source), spans, [table["id"], table["name"]])

    def matches(self, ids: Collection[str]) -> list[int]:
        """How many of `ids` the candidates hold, in their order."""
        wanted = pl.Series(list(ids), dtype=pl.String).unique()
        if wanted.is_in(self.candidates[0].implode()).all():  # no other can do better
            return [len(wanted)]
        stems = _stems(wanted.str.replace(_AFTER_BAR, ""))
        return [
            int((wanted.is_in(c.implode()) | stems.is_in(_stems(c).implode())).sum())
            for c in self.candidates
        ]

    def of(self, ids: Collection[str] | None) -> pl.DataFrame:
        """`id` and its span, in file order. An ID repeats if the file gives it several.

        The ID column is the one that holds most of `ids`, and only their rows are returned, spelt
        as in `ids`. One that is not there as it is spelt may be there without its suffix.
        """
        found = [1] if ids is None else self.matches(ids)
        if not any(found):
            raise InputError(
                f"{self.name} has a position for none of the IDs. It has "
                f"{listing(self.candidates[0].drop_nulls(), 3) or 'no rows'}; "
                f"the data have {listing(dict.fromkeys(ids or ()), 3)}."
            )
        written = self.candidates[found.index(max(found))].alias("id")
        rows = self.spans.select(written, pl.all())
        if ids is not None:
            wanted = pl.Series("id", list(ids), dtype=pl.String).unique(maintain_order=True)
            rest = wanted.filter(~wanted.is_in(written.implode()))
            asked = pl.DataFrame({"id": rest, "stem": _stems(rest.str.replace(_AFTER_BAR, ""))})
            rows = rows.with_row_index()
            others = rows.drop("id").with_columns(stem=_stems(written)).join(asked, "stem")
            exact = rows.filter(written.is_in(wanted.implode()))
            rows = pl.concat([exact, others.select(rows.columns)]).sort("index", "id").drop("index")
        return rows.drop_nulls(["id", "chrom", "start"]).unique(maintain_order=True)


def read_positions(source: Source, ids: Collection[str] | None = None) -> pl.DataFrame:
    """`id chrom start end strand` in base pairs, as `Positions.of` gives them."""
    positions = Positions.read(source)
    require_base_pairs(positions.unit, positions.name)
    return positions.of(ids).select("id", "chrom", "start", "end", "strand")


def _stems(ids: pl.Series) -> pl.Series:
    return ids.str.replace(_SUFFIXED, "$1$2")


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


def _from_table(table: TextTable) -> Positions:
    sheet = table.sheet
    header: Sequence[str] = sheet.header
    is_bed = re.search(r"\.bed(\.\w{2,3})?$", sheet.name.lower()) is not None
    if sheet.name.lower().endswith((".bim", ".map")) and not names.has_positions(header):
        table, rest = table.with_header_as_row(), ("a1", "a2") if len(header) > 4 else ()
        header = ("chrom", "id", *["cm"] * (len(header) % 2 == 0), "pos", *rest)
    elif len(header) > 3 and (header[1] + header[2]).isdecimal():
        is_bed = is_bed or not header[3].isdecimal()
        if is_bed:
            table = table.with_header_as_row()
            header = ("chrom", "start", "end", "id", *[""] * (len(header) - 4))
    is_bed = names.bed_offset(header) == 0 and (is_bed or header[0].startswith("#"))
    is_bed = is_bed or "chromstart" in map(name_key, header) or "txstart" in map(name_key, header)
    unit = position_unit(header, table.column, sheet.separator)
    spans, used = parse_spans(
        header, table.column, is_bed, sheet.name, lambda i, j: sheet.place(table.lines[i], j), unit
    )
    others = [j for j in range(min(len(header), _MOST_COLUMNS)) if j not in used]
    named = names.find_column(header, names.FEATURE)
    if not others:
        raise InputError(f"{sheet.name} has no column of IDs beside its positions.")
    others.sort(key=lambda j: j != named)
    has_id = named is not None and name_key(header[named]) != "name"
    if (symbols := names.find_column(header, names.GENE_NAME + ("name",) * has_id)) is not None:
        spans = spans.with_columns(gene_name=null_if_missing(table.column(symbols)))
    return Positions(sheet.name, spans, [table.column(j).replace("", None) for j in others], unit)


def position_unit(header: Sequence[str], column: Callable[[int], pl.Series], separator: str) -> str:
    """Base pairs, unless the column is named in centimorgans or holds small decimals."""
    first = names.position_column(header)
    key = "" if first is None else name_key(header[first])
    if first is None or key in names.SCALES:
        return CENTIMORGANS if key.endswith("cm") else BASE_PAIRS
    text, mark = column(first).head(100_000), "," if separator == ";" else "."
    is_small = text.str.contains(rf"^\d{{1,4}}([{mark}]\d+)?$") | text.is_in(MISSING)
    is_map = is_small.all() and text.str.contains(rf"[{mark}]\d*[1-9]").any()
    return UNKNOWN_UNIT if is_map else BASE_PAIRS


def parse_spans(
    header: Sequence[str],
    column: Callable[[int], pl.Series],
    is_bed: bool,
    name: str,
    place: Place,
    unit: str,
) -> tuple[pl.DataFrame, set[int | None]]:
    """`chrom start end strand` from columns of text, and which columns cannot be the IDs."""
    chrom = names.find_column(header, (*names.CHROM, "xchr"))
    first = names.position_column(header)
    if chrom is None or first is None:
        raise InputError(
            f"{name} needs a header with chrom, and either pos or start and end. "
            f"Its columns are: {listing(header, 8)}."
        )
    last = None if name_key(header[first]) in names.TSS else names.find_column(header, names.END)
    scale = names.SCALES.get(name_key(header[first]), 1 if unit == BASE_PAIRS else 1e6)
    start = end = _coordinates(column(first), first, place, scale)
    if last is not None:
        end = _coordinates(column(last), last, place, scale).fill_null(start)
    if is_bed and last is not None:
        if len(backwards := (start > end).arg_true()):
            raise InputError(f"{place(backwards[0], last)}: the end is before the start.")
        start = start + 1
    strand = _strand_column(header, column, is_bed, name)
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
    # Beside PLINK's COUNTED, ALT is the allele that is not counted.
    rest = ["" if j == effect else name for j, name in enumerate(header)]
    other = names.find_column(rest, (*names.OTHER_ALLELE, "alt"))
    alleles = {"effect_allele": effect, "other_allele": other} if effect is not None else {}
    spans = spans.with_columns(
        null_if_missing(column(j)).alias(key) for key, j in alleles.items() if j is not None
    )
    return spans, {chrom, first, last, strand, effect, other}


def _coordinates(text: pl.Series, j: int, place: Place, scale: float) -> pl.Series:
    if (
        scale == 1 and not text.str.contains(r"\d{4}[.,]").any()
    ):  # positions are whole, so 1.000 is a thousand
        grouped = text.str.contains(r"^[1-9]\d{0,2}([.,]\d{3})+$")
        text = text.str.replace_all("[.,]", "").zip_with(grouped, text)
    is_comma = scale > 1e3 and text.str.contains(",", literal=True).any()
    values, wrong = parse_numbers(text, "," if is_comma else decimal_mark(text, ""))
    if scale != 1:  # a map starts at 0, which among bases means no position
        values = np.where(values == 0, 1, np.rint(values * scale))
    wrong |= (values < 0) | (values > MAX_POSITION) | (values > np.floor(values))
    decimals = text.str.extract(r"^\d[.,](\d{1,5})E\+\d+$").str.len_bytes().to_numpy()
    wrong |= (scale == 1) & (values >= 10.0 ** (decimals + 1))  # Excel has dropped digits
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(
            f"{place(at, j)}: {text[at]!r} is not a position. "
            "Write a whole number of base pairs with all its digits, or NA. For other units, "
            "name the column Mb, kb or cM."
        )
    return pl.Series(values, nan_to_null=True).cast(pl.Int64)


def _strand_column(
    header: Sequence[str], column: Callable[[int], pl.Series], is_bed: bool, name: str
) -> int | None:
    """The column that is named for the strand, or else the one that holds strands."""
    if (named := names.find_column(header, names.STRAND)) is not None:
        return named

    def signs(cells: pl.Series) -> set[str]:
        return {cell.lower() for cell in null_if_missing(cells.unique()).drop_nulls()}

    def holds_strands(j: int) -> bool:
        if not signs(column(j).head(_HEAD_ROWS)) <= _STRANDS.keys():
            return False
        spelt = signs(column(j))
        has_both = {_STRANDS.get(sign) for sign in spelt} >= {"+", "-"}
        # Alone, a dash may mean that a value is missing.
        is_sign = "+" in spelt or (spelt == {"-"} and is_bed and j in (4, 5))
        return is_sign or (has_both and spelt <= _STRANDS.keys())

    found = [j for j in range(min(len(header), _MOST_COLUMNS)) if holds_strands(j)]
    if is_bed and len(header) > 5 and not header[5] and (5 in found or not found):
        return 5
    if len(found) > 1:
        raise InputError(
            f"{name}: columns {listing(repr(header[j] or j + 1) for j in found)} could each hold "
            "the strand. Put the heading 'strand' over the one that does."
        )
    return found[0] if found else None


def _strands(text: pl.Series, j: int, place: Place) -> pl.Series:
    spelt = null_if_missing(text).str.to_lowercase()
    if len(wrong := (~spelt.is_in(list(_STRANDS))).arg_true()):
        raise InputError(f"{place(wrong[0], j)}: {text[wrong[0]]!r} is not a strand. Write + or -.")
    return spelt.replace_strict(_STRANDS, default=None, return_dtype=pl.String)
