"""Lists of samples, maps between two sets of IDs, and a label for each ID."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.table import columns as names
from locusfit.io.table.cells import MISSING, as_levels, name_key, null_if_missing
from locusfit.io.table.ids import best_id_column, is_counter
from locusfit.io.table.sheets import Source, is_path, refuse_repeats
from locusfit.io.table.tables import TextTable, read_text

_MOST_ID_COLUMNS, _MOST_TITLES = 50, 6
_HEADING = re.compile(r"(genotype|phenotype|expression|rna|rnaseq|dna|vcf)(sample)?(id|name)?")


def id_column(table: TextTable, ids: Collection[str] | None, other: int | None = None) -> int:
    """The column, not `other`, that best matches `ids`. Else one named like an ID, or the first."""
    header, known = table.sheet.header, set(() if ids is None else ids)
    # In a wide table, only the columns that hold one of the IDs are worth a closer look.
    found = table.cells.is_in(list(known)).to_numpy().reshape(-1, len(header)).any(axis=0)
    columns = {j: table.column(j).to_list() for j in np.flatnonzero(found).tolist() if j != other}
    if any(table.lacks_header(j, known) for j in list(columns)[:3]):
        columns = {j: [header[j], *cells] for j, cells in columns.items()}
    best = best_id_column(header, columns, known, table.sheet.name)
    if best is None:
        best = next((j for j, name in enumerate(header[:2]) if name in known), None)
    return (names.find_column(header, names.SAMPLE) or 0) if best is None else best


def read_sample_list(source: Source, ids: Collection[str] | None = None) -> list[str]:
    """Sample IDs from a sequence, or from a file with or without a header.

    In a wider table they are the column that holds most of `ids`, or is named like a sample ID;
    else the second of PLINK's two, or the first.
    """
    if not is_path(source) and not hasattr(source, "columns"):
        found, name = [str(sample) for sample in source], "the sample list"
    else:
        table = read_text(source)
        header, name = table.sheet.header, table.sheet.name
        key = id_column(table, ids) if len(table.lines) else 0
        named = names.find_column(header, names.SAMPLE) is not None
        if ids is None and not named and len(header) > 1 and _has_family_ids(table):
            key = 1
        if len(header) > 1 and not len(table.lines) and not named:  # all on one line
            found = list(header)
        else:
            found = _listed(_data_rows(table, key, ids), key, ids)
    found = [sample for sample in found if sample]
    if not found:
        raise InputError(f"{name} names no samples.")
    refuse_repeats(found, "sample IDs", name)
    return found


def _listed(table: TextTable, key: int, ids: Collection[str] | None) -> list[str]:
    """A column without its comments, titles and rules. An unknown ID stays, to be reported."""
    known, found = set(() if ids is None else ids), []
    unspaced = bool(known) and not any(" " in sample for sample in known)
    for line, start, cell in zip(table.lines, table.column(0), table.column(key), strict=True):
        if start.startswith("#") and start not in known:
            continue
        words = re.split(r"[\s,;]+", cell)
        if cell in known:
            found.append(cell)
        elif unspaced and not known.isdisjoint(words):
            raise InputError(
                f"{table.sheet.place(line)}: {cell!r} holds more than a sample ID. "
                "Write one ID on each line, and start a line of notes with #."
            )
        elif cell not in MISSING and name_key(cell) and not (unspaced and len(words) > 1):
            found.append(cell)
    return found


def _has_family_ids(table: TextTable) -> bool:
    first = table.column(0)
    return table.is_numbered or (first.is_duplicated().any() and table.column(1).is_unique().all())


def _data_rows(table: TextTable, key: int, ids: Collection[str] | None) -> TextTable:
    """The rows below the heading, which may be absent, or lie under a title as wide as it."""
    if table.sheet.columns is not None:
        return table
    table, known = table.with_header_as_row(), set(() if ids is None else ids)
    top = [table.row(i).to_list() for i in range(min(len(table.lines), _MOST_TITLES))]
    headings = (
        i for i, row in enumerate(top) if row[key] not in known and _is_heading(row, key, i)
    )
    start = next(headings, -1) + 1
    return TextTable(table.sheet, table.cells[start * len(top[0]) :], table.lines[start:])


def _is_heading(row: list[str], column: int, line: int) -> bool:
    """`sample_id` is a heading, as is R's `x` on the first line; `sample1` is a sample."""
    keys = [name_key(name) for name in row]
    if line == 0 and (row[0] in ("", "x", "V1") or row == ["0"] or keys[column] in names.SUBJECT):
        return True
    return any(key in names.SAMPLE or _HEADING.fullmatch(key) for key in keys)


def read_sample_map(
    source: Source,
    phenotype_ids: Collection[str] | None = None,
    genotype_ids: Collection[str] | None = None,
) -> dict[str, str]:
    """Phenotype sample ID to genotype sample ID, from a mapping or a table of two columns.

    The phenotype IDs come first, unless the header or the known IDs show otherwise.
    """
    if isinstance(source, Mapping):
        pairs, name = [(str(a), str(b)) for a, b in source.items()], "the sample map"
    else:
        table = read_text(source)
        name = table.sheet.name
        left, right = _map_columns(table, phenotype_ids, genotype_ids)
        table = _data_rows(table, left, phenotype_ids)
        rows = zip(table.column(left), table.column(right), strict=True)
        pairs = list(dict.fromkeys((a, b) for a, b in rows if a and b not in MISSING))
    if not pairs:
        raise InputError(
            f"{name} pairs no samples. Give a phenotype ID and a genotype ID on each line."
        )
    refuse_repeats([a for a, _ in pairs], "phenotype sample IDs", name)
    return dict(pairs)


def _map_columns(
    table: TextTable, phenotype_ids: Collection[str] | None, genotype_ids: Collection[str] | None
) -> tuple[int, int]:
    header = table.sheet.header
    columns = _data_columns(table)[:_MOST_ID_COLUMNS]
    if len(columns) < 2:
        raise InputError(f"{table.sheet.name} needs two columns: phenotype ID, then genotype ID.")

    def merits(ids: Collection[str] | None, words: tuple[str, ...]) -> dict[int, float]:
        known = set(() if ids is None else ids)
        return {
            j: len(known.intersection([header[j], *table.column(j)]))
            + (name_key(header[j]).isalpha() and name_key(header[j]).startswith(words)) / 2
            for j in columns
        }

    left = merits(phenotype_ids, ("pheno", "expression", "rna"))
    right = merits(genotype_ids, ("geno", "vcf", "dna"))
    pairs = [(a, b) for a in columns for b in columns if a != b]
    first, second = max(pairs, key=lambda pair: left[pair[0]] + right[pair[1]])
    if len(columns) > 2:  # a column that counts the rows matches numbered samples by chance
        if phenotype_ids and is_counter(table.column(first).to_list()):
            first = id_column(table, phenotype_ids, second)
        elif genotype_ids and is_counter(table.column(second).to_list()):
            second = id_column(table, genotype_ids, first)
    return first, second


def _data_columns(table: TextTable) -> list[int]:
    """All but the row numbers that R and pandas write."""
    header = table.sheet.header
    counter = len(header) > 2 and table.is_numbered
    return list(range(counter, len(header)))


def read_labels(source: Source, column: str | None, ids: Collection[str]) -> dict[str, str | None]:
    """The label of each of `ids`, such as its population; None where it has none.

    The source is a mapping, two columns with or without a header, or a wider table in which
    `column` is named, in any letter case.
    """
    if isinstance(source, Mapping):
        name = "the labels"
        pairs = [
            (str(key), None if label is None or str(label) in MISSING else str(label))
            for key, label in source.items()
        ]
    else:
        table = read_text(source)
        named = names.find_column(table.sheet.header, _headings(column))
        name, key = table.sheet.name, id_column(table, ids, named)
        chosen = _label_column(table, key, column)
        if table.sheet.columns is None and table.sheet.header[key] in ids:
            table = table.with_header_as_row()
        pairs = list(zip(table.column(key), null_if_missing(table.column(chosen)), strict=True))
    known = set(ids)
    wanted = list(dict.fromkeys(pair for pair in pairs if pair[0] in known))
    if not wanted:
        has = listing([a for a, _ in pairs if a], 3) or "no IDs"
        raise InputError(
            f"{name} labels none of the IDs. It has {has}; the study has {listing(ids, 3)}."
        )
    refuse_repeats([a for a, _ in wanted], "IDs with different labels", name)
    labels = dict(wanted)
    as_levels(pl.Series(list(labels.values()), dtype=pl.String), name)
    return {key: labels.get(key) for key in ids}


def _headings(column: str | None) -> list[str]:
    """QTLtools calls a group `gid`."""
    return [name_key(column), *["gid"] * (column == "group_id")] if column else []


def _label_column(table: TextTable, key: int, column: str | None) -> int:
    header = table.sheet.header
    if column and column in header and header.index(column) != key:
        return header.index(column)
    named = names.find_column(header, _headings(column))
    if named is not None and named != key:
        return named
    others = [j for j in _data_columns(table) if j != key and name_key(header[j]) != "fid"]
    if len(others) == 1:
        return others[0]
    if not others:
        raise InputError(f"{table.sheet.name} needs two columns: ID and label.")
    wanted = f"no column {column!r}" if column else "no single column of labels"
    raise InputError(
        f"{table.sheet.name} has {wanted}. Its columns are: {listing(header, 10)}. "
        "Name one of them, or give a table of two columns: ID and label."
    )
