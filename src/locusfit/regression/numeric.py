"""The one reader of a user's array, series or frame as NumPy numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import InputError, listing


def as_floats(values: Any, name: str, *, keep_width: bool = False, dates: bool = False) -> Floats:
    """Convert to float64 with NaN for missing, without a copy where none is needed.

    With `keep_width` an array of calls stays at its own width, which can be an eighth of that.
    With `dates`, times and durations count in their own unit.
    """
    try:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
        if dates and array.dtype.kind in "mM":
            return np.where(np.isnat(array), np.nan, array.astype(float))
        if array.dtype.kind in "cmM" or values is None:
            raise TypeError(f"it holds {'nothing' if values is None else array.dtype}")
        return array if keep_width and array.dtype.kind in "fiub" else np.asarray(array, float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be numeric: an array, series or frame of only real numbers ({error})."
        ) from error


def as_rows(values: Any, name: str) -> Floats:
    """Convert to a matrix with a row for each observation. A vector is one column."""
    array = as_floats(values, name, dates=True)
    if array.ndim > 2:
        raise InputError(f"{name} must be a vector or a table, not of shape {array.shape}.")
    return array if array.ndim == 2 else array.reshape(-1, 1)


def frame_names(values: Any) -> tuple[str, ...] | None:
    return tuple(map(str, values.columns)) if hasattr(values, "columns") else None


def in_fitted_order(X: Any, names: Sequence[str] | None, *, required: bool = False) -> Any:
    """Pick a frame's columns by name. If some are absent and not `required`, places count."""
    if not names or frame_names(X) in (None, names):
        return X
    present = {str(name): name for name in X.columns}
    absent = [name for name in names if name not in present]
    if absent and required:
        raise InputError(f"X lacks columns that the model uses: {listing(absent)}.")
    return X if absent else X[[present[name] for name in names]]
