"""A table's columns as the page's script reads them. Each number is rounded once, here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

_BEYOND_FLOATS = 324.0  # the -log10 of a p-value that a table holds as 0


def cells(column: pl.Series, kind: str, limits: Sequence[float] = ()) -> dict[str, Any]:
    """The `values` of a `Column` of this kind. Those of text are places in its `levels`."""
    if kind == "text":
        texts = column.cast(pl.String).fill_null("")
        levels = texts.unique(maintain_order=True)
        codes = texts.cast(pl.Enum(levels)).to_physical()
        return {"levels": levels.to_list(), "values": codes.to_list()}
    if kind == "whole":
        return {"values": column.to_list()}
    numbers = column.cast(pl.Float64)
    if kind == "pvalue":
        return _pvalues(numbers.to_numpy(), limits)
    numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    values = numbers.to_list()
    rounded = [x and float(f"{x:.3g}") for x in values]
    for limit in limits:
        for row in ((numbers / limit - 1).abs() < 0.01).arg_true():
            side, longer = (
                np.sign(values[row] - limit),
                (f"{values[row]:.{k}g}" for k in range(3, 18)),
            )
            rounded[row] = next(x for x in map(float, longer) if np.sign(x - limit) == side)
    return {"values": rounded}


def _pvalues(mlog10p: np.ndarray, limits: Sequence[float]) -> dict[str, Any]:
    """The -log10 of each p-value at two digits, from which the script recovers those digits.

    `exact` has the text for rows that need more, to stay on their own side of each limit.
    """
    zero = np.isposinf(mlog10p)
    exact = dict.fromkeys(np.flatnonzero(zero).tolist(), "0")
    mlog10p = np.where(zero, _BEYOND_FLOATS, mlog10p)
    exponent = np.ceil(mlog10p)
    rounded = exponent - np.log10(np.round(10 ** (exponent - mlog10p), 1))
    for limit in limits:
        edge = -np.log10(limit)
        for row in np.flatnonzero((mlog10p - edge) * (rounded - edge) < 1e-12).tolist():
            passes, p = bool(mlog10p[row] >= edge - 1e-14), 10 ** -mlog10p[row]
            texts = (f"{p:#.{digits}g}" for digits in range(2, 11))
            exact[row] = next((t for t in texts if (float(t) <= limit) == passes), f">{limit}")
    return {"values": pl.Series(rounded.round(3) + 0.0).fill_nan(None).to_list(), "exact": exact}
