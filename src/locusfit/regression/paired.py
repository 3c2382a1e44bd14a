"""Paired observations from arrays, series or frames, as the smoothers and correlation take them."""

from typing import Any

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError
from locusfit.regression.numeric import as_rows, frame_names


def finite_or_missing(values: Any, name: str) -> Floats:
    array = as_rows(values, name)
    if np.isinf(array).any():
        row = np.isinf(array).any(axis=1).argmax() + 1
        raise InputError(f"{name} is infinite in row {row:,}. Correct it, or mark it as missing.")
    return array


def _read(values: Any, default: str) -> tuple[Floats, tuple[str, ...]]:
    """The numbers, and the names that they carry, or else `default`, numbered if need be."""
    names = frame_names(values) or (str(getattr(values, "name", None) or default),)
    array = finite_or_missing(values, ", ".join(names))
    numbered = tuple(f"{default}{column + 1}" for column in range(array.shape[1]))
    return array, names if len(names) == len(numbered) else numbered


def complete_pairs(
    x: Any, y: Any, most_columns: int, too_many: str
) -> tuple[Floats, Floats, Ints, int, tuple[str, ...], str]:
    """The complete rows of x and y, their places, the number left out, and the names."""
    (predictors, x_names), (response, y_names) = _read(x, "x"), _read(y, "y")
    if not 1 <= len(x_names) <= most_columns:
        raise InputError(too_many.format(len(x_names)))
    if response.shape[1] != 1:
        raise InputError(f"The response must be one column, not {response.shape[1]}.")
    x_name, y_name = ", ".join(x_names), y_names[0]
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
    if n_missing := len(response) - len(rows):
        predictors, response = predictors[rows], response[rows]
    response = response[:, 0]
    for name, values in zip((*x_names, y_name), (*predictors.T, response), strict=True):
        if np.ptp(values) <= 4 * np.spacing(abs(values[0])):
            raise InputError(f"{name} is {values[0]:g} in every complete row. It must vary.")
    return predictors, response, rows, n_missing, x_names, y_name
