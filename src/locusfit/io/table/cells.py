"""What a cell's text means: a number, a missing value or a word."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats
from locusfit.errors import InputError

MISSING = ["", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", ".", "<NA>", "#NV"]
# Among numbers these can be nothing else; among words "None" is a level and "Na" an element.
_MISSING_NUMBER = sorted({word.lower() for word in MISSING} | {"none", "null"})
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234: a little over one, or over a thousand
_LEDGER_NEGATIVE = r"^(\(\d+[.,]\d+\)|\d+[.,]\d+-)$"  # (0.5) and 0.5-
CODE = r"^(0\d+|\d{16,})$"  # a number would not keep the zeros of 007, nor so many digits
UNCALCULATED = "#UNCALCULATED!"
_SPREADSHEET_ERROR = r"^#[A-Z/0]+[!?]$"
_MOST_LEVELS = 50  # beyond this a column holds names rather than categories
_ALLELES = re.compile(r"[^mfyn]|((.)[/|]?\2)+")  # A and a, or AaBb, differ by case on purpose
_OTHER = {".": ",", ",": "."}


def looks_numeric(cell: str) -> bool:
    """Whether the text is a number in any notation."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not looks_numeric(cell) and cell.lower() not in _MISSING_NUMBER


@lru_cache(1 << 17)  # a header of every gene is searched several times
def name_key(name: str) -> str:
    """`#Gene ID`, `gene_id` and `gene.id` are the same column name."""
    return "".join(filter(str.isalnum, name.lower()))


def shape(name: str) -> str:
    """The same for names that differ only in their numbers."""
    return re.sub(r"\d+", "0", name)


def null_if_missing(text: pl.Series) -> pl.Series:
    return text.set(text.is_in(MISSING).fill_null(False), None)


def is_plink_missing(variables: Floats) -> Bools:
    """PLINK writes -9 for missing. In a row with other values within 1 of it, it is a value."""
    is_code = variables == -9
    return is_code & ~((np.abs(variables + 9) <= 1) & ~is_code).any(axis=-1, keepdims=True)


def decimal_mark(cells: pl.Series, separator: str) -> str:
    """The mark that most of the numbers which can be read only one way use."""
    if separator != ";" and not cells.str.contains(",", literal=True).any():
        return "."
    either = cells.str.contains(_EITHER_MARK)
    sure = cells.filter(~either)
    points, commas = (
        sure.str.contains(rf"^[-+−]?\d*[{mark}]\d+([eE][-+]?\d+)?$|{_grouped(mark)}").sum()
        for mark in ".,"
    )
    if points == commas == 0 and separator == ";" and either.any():  # as where commas are taken
        return ","
    return "," if commas > points else "."


def _grouped(mark: str) -> str:
    """Matches numbers whose thousands are set apart."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{_OTHER[mark]}'’ \u00a0\u202f]\d{{3}})+([{mark}]\d+)?$"


def parse_numbers(cells: pl.Series, mark: str) -> tuple[Floats, Bools]:
    """The cells' values, NaN where there is none, and which are neither numbers nor missing."""
    numbers = _cast(cells, mark)
    values = numbers.to_numpy(writable=True)
    words = np.zeros(len(cells), dtype=bool)
    if numbers.has_nulls():
        unread = numbers.is_null().arg_true()
        rest = cells.gather(unread).str.replace("−", "-", literal=True)
        grouped = rest.str.contains(_grouped(mark))
        if (grouped & ~rest.str.contains(_EITHER_MARK)).any():
            rest = rest.str.replace_all(rf"[^-\d{mark}]", "").zip_with(grouped, rest)
        retried = _cast(rest, mark)
        missing = rest.str.to_lowercase().is_in(_MISSING_NUMBER)
        values[unread.to_numpy()] = retried.to_numpy()
        words[unread.to_numpy()] = (retried.is_null() & ~missing).to_numpy()
    return values, words


def _cast(cells: pl.Series, mark: str) -> pl.Series:
    if mark == ",":
        cells = cells.str.replace_many([",", "."], [".", ","])
    return cells.cast(pl.Float64, strict=False)


def is_other_notation(cells: pl.Series) -> pl.Series:
    """Which of these unread cells are numbers with another decimal mark or sign, or percentages."""
    forms = r"^[-+]?\d+([.,]\d+|([.,]\d+)? ?%)$", _LEDGER_NEGATIVE, _grouped("."), _grouped(",")
    return cells.str.contains("|".join(forms))


def why_not_a_number(cell: str) -> str:
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "…")
    if cell == UNCALCULATED:
        return "this formula has no result, so is not a number. Open the workbook and save it."
    if looks_numeric(cell):
        return (
            f"{shown} is ambiguous in this file, where its mark could set off decimals or "
            "thousands. Save all numbers with one decimal mark and no thousands separators."
        )
    return f"{shown} is not a number. Correct it, or write NA if the value is missing."


def level_key(level: str) -> str:
    """Equal for spellings that people take for the same label."""
    return unicodedata.normalize("NFKC", level).casefold().strip().removesuffix(".")


def as_levels(text: pl.Series, place: str) -> pl.Series:
    """Text as categories. `male` beside `Male` is refused: it would silently split one in two."""
    text = null_if_missing(text)
    levels = text.drop_nulls().unique(maintain_order=True)
    if len(errors := levels.filter(levels.str.contains(_SPREADSHEET_ERROR))):
        raise InputError(f"{place}: {why_not_a_number(errors[0])}")
    if len(levels) <= _MOST_LEVELS:
        refuse_two_spellings(levels, place)
    return text


def refuse_two_spellings(levels: Iterable[str], place: str) -> None:
    """For labels that put rows into groups, such as donors, however many there are."""
    first_spelling: dict[str, str] = {}
    for level in levels:
        key = level_key(level)
        earlier = first_spelling.setdefault(key, level)
        if earlier != level and not _ALLELES.fullmatch(key):
            raise InputError(
                f"{place} has both {earlier!r} and {level!r}. Spell them alike if they are one "
                "category, or rename one if they are two."
            )
