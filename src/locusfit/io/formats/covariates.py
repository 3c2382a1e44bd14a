"""Covariates, with samples in rows or in columns."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.formats.samples import id_column
from locusfit.io.table import columns as names
from locusfit.io.table.cells import (
    CODE,
    as_levels,
    decimal_mark,
    is_plink_missing,
    name_key,
    null_if_missing,
    parse_numbers,
    why_not_a_number,
)
from locusfit.io.table.ids import is_counter, lies_in_rows, respelt
from locusfit.io.table.sheets import Source, refuse_repeats
from locusfit.io.table.tables import LABEL_NAME, TextTable, column_names, read_text, type_column

_ROW_LABELS = (*names.SAMPLE, "no", "nr", "sno", "row", "rownumber")  # wherever they stand
_COUNTERS = (*names.ROW_NUMBER, *_ROW_LABELS, "number")
# What R, readr and pandas call the row names of a table that they read and save again.
_OLD_ROW_NAMES = re.compile(r"X(\.\d+)?|\.\.\.\d+|Unnamed: 0(\.\d+)?|index|level_0")


def read_covariates(source: Source, samples: Collection[str]) -> pl.DataFrame:
    """A `sample` column, then a Float64 or String (categorical) column for each covariate.

    Missing values are null. `samples` tells which way round the table lies; every sample in the
    file is returned, in file order.
    """
    table, known = read_text(source), set(samples)
    name, header = table.sheet.name, table.sheet.header
    is_across = len(known.intersection(header)) >= max(len(table.lines), 2)
    key = 0 if is_across else id_column(table, known)
    down = table.column(key).to_list()
    header = respelt(header, known) if known.isdisjoint(down) else header
    across = header[1:]
    if known.isdisjoint(down) and known.isdisjoint(across):
        raise InputError(
            f"{name} names none of the samples. Its rows are {listing(down, 3) or 'absent'} and "
            f"its columns {listing(across, 3) or 'absent'}; the study has {listing(samples, 3)}."
        )
    if lies_in_rows(down, across, known) or not across:
        if table.lacks_header(key, known):
            return _without_header(table, key)
        return _typed(table, down, dict(_in_columns(table, key)))
    return _in_rows(table, header, known)


def _in_rows(table: TextTable, header: tuple[str, ...], known: set[str]) -> pl.DataFrame:
    """The covariates' names lead, or are a later column of words. Other such columns are notes."""
    first = 0 if header[0] in known else 1 + (table.is_numbered and header[1] not in known)
    unknown = [j for j, name in enumerate(header) if j >= first and name not in known]
    numeric = table.cells.str.contains(r"^[-+\d.,eE]+$").to_numpy().reshape(-1, len(header)).sum(0)
    text = [j for j in unknown if not numeric[j] and 2 * np.count_nonzero(numeric) > len(header)]
    named = first - 1 if first or not text else text[0]
    labels = table.column(named).to_list() if named >= 0 else [""] * len(table.lines)
    refuse_repeats([label for label in labels if label], "covariates", table.sheet.name)
    kept = [j for j in range(first, len(header)) if j not in text]
    rows = {label or f"row_{i + 1}": table.row(i)[kept] for i, label in enumerate(labels)}
    return _typed(table, [header[j] for j in kept], rows)


def _in_columns(table: TextTable, key: int) -> Iterator[tuple[str, pl.Series]]:
    header, kinds = table.sheet.header, table.sheet.kinds
    pedigree = names.pedigree_columns(header)
    for j, name in enumerate(column_names(table.sheet)):
        text = table.column(j)
        unnamed = not header[j] and (j < key or (text == "").all())
        labels_rows = (j < key or name_key(name) in _ROW_LABELS) and _labels_rows(name, text)
        # An Oxford file's covariates are discrete or continuous; its other columns are not.
        if j in (key, *pedigree) or unnamed or labels_rows or (kinds and kinds[j] not in "DC"):
            continue
        yield name, _without_plink_missing(text, name) if pedigree else text


def _labels_rows(name: str, text: pl.Series) -> bool:
    """Whether a column beside the IDs holds families, or row names, perhaps since sorted."""
    if _OLD_ROW_NAMES.fullmatch(name):
        return text.is_unique().all() and not text.str.contains(r"^-|^\d*[.,]\d").any()
    return name_key(name) == "fid" or (name_key(name) in _COUNTERS and is_counter(text.to_list()))


def _without_plink_missing(text: pl.Series, name: str = "") -> pl.Series:
    """PLINK writes -9 for a missing number, NONE for a missing level and 0 for an unknown sex."""
    codes = ["NONE", *["0"] * (name_key(name) == "sex" and {"1", "2"} <= set(text))]
    numbers = text.cast(pl.Float64, strict=False).to_numpy()
    return text.set(text.is_in(codes) | pl.Series(is_plink_missing(numbers)), "NA")


def _without_header(table: TextTable, key: int) -> pl.DataFrame:
    """PLINK 1's eigenvec files and tensorQTL's interaction files have none."""
    header, table = table.sheet.header, table.with_header_as_row()
    key += key == 0 and len(header) > 2 and table.column(0).equals(table.column(1))
    columns = [table.column(j) for j in range(key + 1, len(header))]
    columns = [_without_plink_missing(text) for text in columns] if key else columns
    named = {f"covariate_{i}": text for i, text in enumerate(columns, 1)}
    return _typed(table, table.column(key).to_list(), named)


def _typed(table: TextTable, ids: list[str], text: dict[str, pl.Series]) -> pl.DataFrame:
    sheet = table.sheet
    if not text:
        raise InputError(f"{sheet.name} has sample IDs but no covariates.")
    if "" in ids:
        raise InputError(f"{sheet.name}: sample {ids.index('') + 1:,} has no ID.")
    refuse_repeats(ids, "sample IDs", sheet.name)
    cells = pl.concat(text.values())
    parsed = parse_numbers(cells, decimal_mark(cells, sheet.separator))
    values, words = (part.reshape(len(text), -1) for part in parsed)
    coded = cells.str.contains(CODE).to_numpy().reshape(len(text), -1)
    factors = {c.name for c in sheet.columns or [] if c.dtype in (pl.Categorical, pl.Enum)}
    factors |= {name for name, kind in zip(sheet.header, sheet.kinds, strict=False) if kind == "D"}
    columns = {"sample": pl.Series(ids, dtype=pl.String)}
    for i, (name, spelt) in enumerate(text.items()):
        where = f"{sheet.name}, covariate {name!r}"

        def place(row: int, name: str = name) -> str:
            return f"{sheet.name}, {name} of sample {ids[row]}"

        if name in factors:
            column = null_if_missing(spelt)
        elif (coded[i].any() or (words[i].any() and LABEL_NAME.fullmatch(name))) and not (
            values[i] > np.floor(values[i])
        ).any():
            column = as_levels(spelt, where)
        else:
            column = type_column(spelt, values[i], words[i], where, place)
        if column.dtype.is_float() and len(rows := column.is_infinite().arg_true()):
            raise InputError(f"{place(rows[0])}: {why_not_a_number(spelt[rows[0]])}")
        while name in columns:
            name += "_"
        columns[name] = column
    return pl.DataFrame(columns)
