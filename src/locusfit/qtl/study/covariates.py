"""Turns a table of covariates, or an interaction variable, into numbers."""

from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError, listing
from locusfit.regression.formula.columns import collation_key


def encode_covariates(table: pl.DataFrame) -> tuple[Floats, tuple[str, ...]]:
    """Samples by columns, and their names. Text gets an indicator for each level but the first."""
    columns, names = [], []
    for series in table.iter_columns():
        if series.dtype.is_numeric():
            columns.append(series.to_numpy().astype(float))
            names.append(series.name)
            continue
        levels = sorted(series.unique(), key=collation_key)
        if len(levels) >= max(len(series) - 1, 3):
            raise InputError(
                f"The covariate {series.name!r} has {len(levels):,} different text values in "
                f"{len(series):,} samples ({listing(levels, 3)}), which leaves no degrees of "
                "freedom. Remove it if it is an ID."
            )
        columns += [(series == level).to_numpy().astype(float) for level in levels[1:]]
        names += [f"{series.name}={level}" for level in levels[1:]]
    return np.array(columns).T, tuple(names)


def describe_covariates(table: pl.DataFrame) -> tuple[dict[str, Any], ...]:
    """How each was read: its `name`, its `type`, and any `levels`, with the reference first."""
    return tuple(
        {"name": series.name, "type": "numeric", "distinct": series.n_unique()}
        if series.dtype.is_numeric()
        else {
            "name": series.name,
            "type": "categorical",
            "levels": sorted(series.unique(), key=collation_key),
        }
        for series in table.iter_columns()
    )


def encode_variable(table: pl.DataFrame) -> tuple[Floats, str]:
    """A number as it is; two levels as 0 and 1, in the order that `fit` gives them."""
    if table.width != 1:
        raise InputError(
            f"The interaction file must hold one variable, but has {table.width}: "
            f"{listing(table.columns)}."
        )
    series = table.to_series()
    levels = series.unique().sort()
    if len(levels) < 2:
        raise InputError(
            f"The interaction variable {series.name!r} is {levels[0]} in every sample."
        )
    if len(levels) > 2 and not series.dtype.is_numeric():
        raise InputError(
            f"The interaction variable {series.name!r} has {len(levels)} levels "
            f"({listing(levels)}). It must be numeric or have two."
        )
    values, names = encode_covariates(table)
    if series.dtype.is_numeric():
        return values[:, 0], names[0]
    return values[:, 0], f"{names[0]} (reference: {min(levels, key=collation_key)})"
