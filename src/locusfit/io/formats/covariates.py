"""Covariates, with samples in rows or in columns."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.formats.samples import id_column
from locusfit.io.table.cells import (
    PADDED,
    as_levels,
    decimal_mark,
    name_key,
    null_if_missing,
    parse_numbers,
    why_not_a_number,
)
from locusfit.io.table.matrices import lies_in_rows
from locusfit.io.table.sheets import Source, refuse_repeats
from locusfit.io.table.tables import TextTable, column_names, read_text, type_column

_PEDIGREE = ("fid", "sid", "pat", "mat")  # PLINK's columns that are neither the ID nor covariates


def read_covariates(source: Source, samples: Collection[str]) -> pl.DataFrame:
    """A `sample` column, then a Float64 or String (categorical) column for each covariate.

    Missing values are null. `samples` tells which way round the table lies; every sample in the
    file is returned, in file order.
    """
    table, known = read_text(source), set(samples)
    name, header = table.sheet.name, table.sheet.header
    key = id_column(table, known)
    down, across = table.column(key).to_list(), header[1:]
    if known.isdisjoint(down) and known.isdisjoint(across):
        raise InputError(
            f"{name} names none of the samples. Its rows are {listing(down, 3) or 'absent'} and "
            f"its columns {listing(across, 3) or 'absent'}; the study has {listing(samples, 3)}."
        )
    if lies_in_rows(down, across, known) or not across:
        if header[key] in known and table.sheet.columns is None:
            return _without_header(table, key)
        return _typed(table, down, dict(_in_columns(table, key)))
    first = 0 if header[0] in known else 1 + (table.is_numbered and header[1] not in known)
    labels = table.column(first - 1).to_list() if first else [""] * len(down)
    refuse_repeats([label for label in labels if label], "covariates", name)
    rows = {label or f"row_{i + 1}": table.row(i)[first:] for i, label in enumerate(labels)}
    return _typed(table, list(header[first:]), rows)


def _in_columns(table: TextTable, key: int) -> Iterator[tuple[str, pl.Series]]:
    header = table.sheet.header
    is_plink = name_key(header[key]) == "iid"
    for j, name in enumerate(column_names(table.sheet)):
        unnamed = not header[j] and (j < key or (table.column(j) == "").all())
        if j != key and not unnamed and not (is_plink and name_key(name) in _PEDIGREE):
            yield name, _without_plink_missing(table.column(j)) if is_plink else table.column(j)


def _without_plink_missing(text: pl.Series) -> pl.Series:
    """PLINK writes -9 for missing. Among other negative values it is a value."""
    is_code = text.str.contains(r"^-9(\.0*)?$")
    if (text.str.starts_with("-") & ~is_code).any():
        return text
    return text.set(is_code, "NA")


def _without_header(table: TextTable, key: int) -> pl.DataFrame:
    """PLINK 1's eigenvec files and tensorQTL's interaction files have none."""
    header, table = table.sheet.header, table.with_header_as_row()
    has_family = key == 0 and len(header) > 2 and table.column(0).equals(table.column(1))
    columns = range(key + 1 + has_family, len(header))
    named = {f"covariate_{i}": table.column(j) for i, j in enumerate(columns, 1)}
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
    padded = cells.str.contains(PADDED).to_numpy().reshape(len(text), -1)
    factors = {c.name for c in sheet.columns or [] if c.dtype in (pl.Categorical, pl.Enum)}
    columns = {"sample": pl.Series(ids, dtype=pl.String)}
    for i, (name, spelt) in enumerate(text.items()):
        where = f"{sheet.name}, covariate {name!r}"

        def place(row: int, name: str = name) -> str:
            return f"{sheet.name}, {name} of sample {ids[row]}"

        if name in factors:
            column = null_if_missing(spelt)
        elif padded[i].any() and not (values[i] > np.floor(values[i])).any():
            column = as_levels(spelt, where)
        else:
            column = type_column(spelt, values[i], words[i], where, place)
        if column.dtype.is_float() and len(rows := column.is_infinite().arg_true()):
            raise InputError(f"{place(rows[0])}: {why_not_a_number(spelt[rows[0]])}")
        while name in columns:
            name += "_"
        columns[name] = column
    return pl.DataFrame(columns)
