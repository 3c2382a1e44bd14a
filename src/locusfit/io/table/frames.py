"""Tables whose columns already have types: pandas and polars frames, Parquet and AnnData."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.errors import InputError, import_extra

Columns = list[pl.Series]  # unlike a frame's, their names may be empty or repeated


def columns_of(table: Any) -> Columns:
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if isinstance(table, pl.Series):
        return [table]
    if isinstance(table, pl.DataFrame):
        return table.get_columns()
    if isinstance(table, Mapping) and all(map(np.iterable, table.values())):
        columns = [_from_values(str(name), values) for name, values in table.items()]
        if len({len(column) for column in columns}) > 1:
            raise InputError("The table's columns differ in length.")
        return columns
    if hasattr(table, "obs_names"):
        return _from_anndata(table)
    if hasattr(table, "iloc"):
        return _from_pandas(table.to_frame() if table.ndim == 1 else table)
    raise InputError(
        f"Expected a table (a path, or a pandas or polars frame), not {type(table).__name__}. "
        "An array has no IDs: give pandas.DataFrame(array, index=row_ids, columns=column_ids)."
    )


def has_default_index(table: Any) -> bool:
    """Whether this is a pandas table whose rows are only numbered from 0."""
    if not hasattr(table, "iloc") or table.index.names != [None]:
        return False
    return np.array_equal(table.index, np.arange(len(table)))


def _from_pandas(frame: Any) -> Columns:
    index, numbered = frame.index, has_default_index(frame)
    levels = [] if numbered else [index.get_level_values(i) for i in range(index.nlevels)]
    named = [("" if level.name is None else level.name, level) for level in levels]
    named = [(name, level) for name, level in named if name not in frame.columns]
    return [_from_pandas_column(str(name), values) for name, values in [*named, *frame.items()]]


def _from_pandas_column(name: str, values: Any) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return _from_values(name, values.to_numpy())
    cells = [None if gap else cell for cell, gap in zip(values, values.isna(), strict=True)]
    column = _from_values(name, cells)
    return as_text(column).cast(pl.Categorical) if values.dtype.name == "category" else column


def _from_values(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series) or (isinstance(values, np.ndarray) and values.dtype != object):
        return pl.Series(name, values)
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values]
    cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
    kinds = {type(cell) for cell in cells if cell is not None}
    if kinds <= {int, float} or kinds == {bool}:
        return pl.Series(name, cells, dtype=pl.Float64 if float in kinds else None, strict=False)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)


def as_text(column: pl.Series) -> pl.Series:
    """The column as a file would spell it. A whole number has no `.0`, so IDs still match."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = column.cast(pl.String)
    return text.str.to_uppercase() if column.dtype == pl.Boolean else text


def read_parquet(path: Path) -> Columns:
    """The columns of a Parquet file, with the index first where pandas wrote one."""
    try:
        frame = pl.read_parquet(path, glob=False)
        with path.open("rb") as file:
            written = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise InputError(f"{path} is a truncated or damaged Parquet file ({error}).") from error
    index = [name for name in written.get("index_columns", []) if name in frame.columns]
    columns = [frame[name] for name in frame.columns if name not in index]
    for name in reversed(index):
        columns.insert(0, frame[name].alias("" if name.startswith("__index_level_") else name))
    return columns


def read_h5ad(path: Path) -> Columns:
    anndata = import_extra("anndata", "h5ad", f"Reading {path}")
    try:
        data = anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a complete AnnData (.h5ad) file ({error}).") from error
    return _from_anndata(data)


def _from_anndata(data: Any) -> Columns:
    """`X` with a row for each variable (gene) and a column for each observation (sample)."""
    if data.X is None:
        raise InputError("The AnnData object has no X. Copy the layer to analyse into X.")
    values = data.X.toarray() if hasattr(data.X, "toarray") else np.asarray(data.X)
    samples = [pl.Series(str(name), row) for name, row in zip(data.obs_names, values, strict=True)]
    return [pl.Series("", [str(name) for name in data.var_names], pl.String), *samples]


def read_workbook(path: Path) -> pl.DataFrame:
    """Every cell of the first visible sheet that has any, as text."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible == "visible" and sheet.width:
                exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
                return _with_all_digits(sheet.to_polars(), exact.to_polars())
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is not a readable Excel workbook ({cause}).") from error
    raise InputError(f"{path} is empty.")


def _with_all_digits(text: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """fastexcel rounds the numbers that it turns into text."""
    columns = []
    for shown, exact in zip(text, numbers, strict=True):
        rounded = (shown.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(rounded, shown))
    return pl.DataFrame(columns)
