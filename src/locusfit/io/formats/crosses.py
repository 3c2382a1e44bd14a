"""R/qtl's files: genotypes as letters, and one table that holds a whole cross."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.table import columns as names
from locusfit.io.table.cells import MISSING
from locusfit.io.table.sheets import Sheet

# Copies of B. D (not BB) and C (not AA) do not say how many.
_LETTERS = {"A": "0", "H": "1", "B": "2", "C": "", "D": "", "-": "", "U": ""}
_PAIRS = {"AA": "0", "AB": "1", "BA": "1", "BB": "2", "-": "", "--": "", "NC": "", "NoCall": ""}
_MOST_CODES = 20


def letter_codes(cells: Collection[str]) -> dict[str, str]:
    """What the letters among a matrix's cells stand for. Empty if it has numbers or bases."""
    if strains := _strain_pairs(cells):
        return strains
    for codes in (_LETTERS, _PAIRS):
        found = [cell for cell in cells if codes.get(cell)]
        numbers = sum(cell in ("0", "1", "2") for cell in cells)
        # Without A, a letter may be a strain's initial, as B and D are in BXD mice.
        is_other = "0" not in map(codes.get, found) and ("D" in cells or "C" in cells)
        if len(found) > numbers and {codes[cell] for cell in found} - {"0"} and not is_other:
            return codes
    return {}


def _strain_pairs(cells: Collection[str]) -> dict[str, str]:
    """Two strains' initials, as in BB, BR and RR. The later letter is counted."""
    pairs = [cell for cell in cells if re.fullmatch("[A-Z]{2}", cell) and cell not in ("NA", "NC")]
    letters = "".join(sorted(set("".join(pairs))))
    # Two of the bases may be all that the first variants show.
    if len(letters) != 2 or set(letters) <= set("ACGTN") or 2 * len(pairs) < len(cells):
        return {}
    spelling = str.maketrans("AB", letters)
    return {pair.translate(spelling): copies for pair, copies in _PAIRS.items()}


def coded_alleles(codes: Mapping[str, str]) -> tuple[str, str]:
    """The letter that `codes` count, and the other one."""
    letter = {copies: code[0] for code, copies in codes.items()}
    return letter["2"], letter["0"]


def refuse_other_letters(cells: Collection[str], codes: Collection[str], name: str) -> None:
    """A few words that fill a matrix are genotypes, and many must not lie outside the `codes`."""
    words = Counter(cell for cell in cells if cell[:1].isalpha() and cell not in MISSING)
    is_code = len(words) <= _MOST_CODES and words.total() > max(0.75 * len(cells), 3 * _MOST_CODES)
    if is_code and 3 * sum(words[word] for word in words if word not in codes) > len(cells):
        raise InputError(
            f"{name} has genotypes such as {listing(sorted(words), 4)}, which do not say what to "
            "count. Write the copies of one allele: 0, 1 and 2, or 0 and 1 in a haploid. A, H and "
            "B are read too, and pairs of two strains' initials, such as BB, BR and RR."
        )


def split_cross(sheet: Sheet) -> tuple[Sheet, pl.DataFrame | None]:
    """The sheet without the rows that place its markers, and those as `id chrom` and `pos`.

    Below the header come the chromosomes and then, if known, the positions. Both rows are empty
    under the phenotypes, which come first and include the IDs.
    """
    header, key = sheet.header, names.find_column(sheet.header, names.SAMPLE)
    if sheet.columns is not None or key is None:
        return sheet, None
    sheet, cells = sheet.peek(2)
    rows = [cells.slice(at, len(header)).to_list() for at in range(0, len(cells), len(header))]
    first = rows[0].count("") if rows else 0
    rows = [row for row in rows if key < first and not any(row[:first]) and all(row[first:])]
    if not rows or any("." in chrom for chrom in rows[0]):
        return sheet, None
    columns = zip(("id", "chrom", "pos"), (header, *rows), strict=False)
    return sheet.lowered(len(rows)), pl.DataFrame({name: row[first:] for name, row in columns})
