"""Paired observations from arrays, series or frames, as the smoothers and correlation take them."""

from typing import Any

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError


def as_columns(values: Any, name: str) -> Floats:
    """A row for each observation, with NaN for missing."""
    try:
        array = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric: {error}.") from None
    if array.ndim > 2:
        raise InputError(f"{name} must be a vector or a table, not of shape {array.shape}.")
    array = array if array.ndim == 2 else array.reshape(-1, 1)
    if np.isinf(array).any():
        row = np.isinf(array).any(axis=1).argmax() + 1
        raise InputError(f"{name} is infinite in row {row:,}. Correct it, or mark it as missing.")
    return array


def names_of(values: Any, default: str) -> tuple[str, ...]:
    """The names that a frame or a series carries, or else `default`, numbered if need be."""
    if hasattr(values, "columns"):
        return tuple(map(str, values.columns))
    shape = np.shape(values)
    if len(shape) == 2 and shape[1] != 1:
        return tuple(f"{default}{column + 1}" for column in range(shape[1]))
    return (str(getattr(values, "name", None) or default),)


def complete_pairs(
    x: Any, y: Any, x_names: tuple[str, ...], y_name: str
) -> tuple[Floats, Floats, Ints]:
    """x as a matrix and y as a vector, without incomplete rows, and the rows that were kept."""
    x_name = ", ".join(x_names)
    predictors, response = as_columns(x, x_name), as_columns(y, y_name)
    if response.shape[1] != 1:
        raise InputError(f"The response must be one column, not {response.shape[1]}.")
    if len(predictors) != len(response):
        raise InputError(
            f"{x_name} has {len(predictors):,} values and {y_name} has {len(response):,}. "
            "They must be paired."
        )
    rows = np.flatnonzero(~(np.isnan(predictors).any(axis=1) | np.isnan(response[:, 0])))
    if len(rows) < 3:
        raise InputError(
            f"At least 3 rows must have values for {x_name} and {y_name}; there are {len(rows)}."
        )
    if len(rows) < len(response):
        predictors, response = predictors[rows], response[rows]
    response = response[:, 0]
    for name, values in zip((*x_names, y_name), (*predictors.T, response), strict=True):
        if np.ptp(values) <= 4 * np.spacing(abs(values[0])):
            raise InputError(f"{name} is {values[0]:g} in every complete row. It must vary.")
    return predictors, response, rows
