"""Tables whose columns already have types: pandas and polars frames, Parquet and AnnData."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.errors import InputError, import_extra
from locusfit.io.table.cells import name_key
from locusfit.io.table.columns import GENE_NAME
from locusfit.io.table.hdf5 import check_hdf5

MAX_OBSERVATIONS, MAX_DENSE_VALUES = 100_000, 1_000_000_000
_SYMBOLS = (*GENE_NAME, "featurename")  # the latter is CELLxGENE's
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
    return text.str.to_uppercase() if column.dtype == pl.Boolean else text.str.normalize("NFC")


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
    import h5py

    check_hdf5(path)
    try:
        with h5py.File(path) as file, warnings.catch_warnings(action="ignore"):
            if "obs" not in file or "var" not in file:
                raise ValueError("it has no obs or no var, like a loom or a Cell Ranger file")
            if (x := file.get("X")) is not None:
                _check_size(getattr(x, "shape", x.attrs.get("shape", (0,))), path)
            if isinstance(file["obs"], h5py.Dataset):  # the layout of anndata 0.6
                return _from_anndata(anndata.read_h5ad(path), path)
            # Only these are read: the other parts may be large, or in encodings of a later version.
            parts = {
                key: anndata.io.read_elem(file[key]) for key in ("obs", "var", "X") if key in file
            }
            return _from_anndata(anndata.AnnData(**parts), path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # h5py and anndata have errors of many kinds
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is not a complete AnnData (.h5ad) file ({cause}).") from error


def _check_size(shape: Sequence[int], name: object) -> None:
    if shape[0] > MAX_OBSERVATIONS or math.prod(map(int, shape)) > MAX_DENSE_VALUES:
        raise InputError(
            f"{name} has {shape[0]:,} observations of {shape[-1]:,} variables, past the limit of "
            f"{MAX_OBSERVATIONS:,} observations or {MAX_DENSE_VALUES:,} values. If they are "
            "cells, sum those of each donor."
        )


def _from_anndata(data: Any, name: object = "The AnnData object") -> Columns:
    """`X` with a row for each variable (gene) and a column for each observation (sample)."""
    if data.X is None:
        raise InputError(f"{name} has no X. Copy the layer to analyse into X.")
    _check_size(data.shape, name)
    if hasattr(data.X, "check_format"):  # SciPy trusts a sparse matrix's indices, and would crash
        data.X.check_format(full_check=True)
    values = data.X.toarray() if hasattr(data.X, "toarray") else np.asarray(data.X)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name}: X holds {values.dtype} in place of numbers.")
    values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    symbols = [key for key in data.var if name_key(str(key)).removesuffix("s") in _SYMBOLS][:1]
    labels = [_from_pandas_column("gene_name", data.var[key]) for key in symbols]
    samples = [pl.Series(str(id_), row) for id_, row in zip(data.obs_names, values, strict=True)]
    return [pl.Series("", [str(id_) for id_ in data.var_names], pl.String), *labels, *samples]
