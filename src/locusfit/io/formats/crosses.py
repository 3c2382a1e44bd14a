"""R/qtl's files: genotypes as letters, and one table that holds a whole cross."""

from collections.abc import Collection

import polars as pl

from locusfit.io.table import columns as names
from locusfit.io.table.sheets import Sheet

# Copies of B. D (not BB) and C (not AA) do not say how many.
_LETTERS = {"A": "0", "H": "1", "B": "2", "C": "", "D": "", "-": "", "U": ""}
_PAIRS = {"AA": "0", "AB": "1", "BA": "1", "BB": "2", "-": "", "--": "", "NC": "", "NoCall": ""}


def letter_codes(cells: Collection[str]) -> dict[str, str]:
    """What the letters among a matrix's cells stand for. Empty if it has numbers or bases."""
    for codes in (_LETTERS, _PAIRS):
        found = [cell for cell in cells if codes.get(cell)]
        numbers = sum(cell in ("0", "1", "2") for cell in cells)
        # Without A, a letter may be a strain's initial, as B and D are in BXD mice.
        is_other = "0" not in map(codes.get, found) and ("D" in cells or "C" in cells)
        if len(found) > numbers and {codes[cell] for cell in found} - {"0"} and not is_other:
            return codes
    return {}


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
