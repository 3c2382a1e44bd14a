"""Checking what the user passes, and turning it into arrays."""

from typing import Any

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.errors import InputError, listing
from locusfit.regression.numeric import as_floats, frame_names
from locusfit.regression.penalised.losses import LOSSES, Loss

PATH_PARAMETERS = {
    "X": "Rows by columns: an array, a frame or a SciPy sparse matrix.",
    "y": "A response for each row: numbers, classes, or several columns of numbers.",
    "l1_ratio": "The lasso's share of the penalty: 1 for the lasso, 0 for ridge.",
    "groups": "A label for each column. Without it each column is a group.",
    "populations": "A label for each row.",
    "sparsity": "The lasso's share of the penalty. At 0 a group is in or out as a whole.",
    "family": "gaussian, binomial, multinomial or poisson.",
    "lambdas": "The λ to fit, in place of a sequence down from the first that selects nothing.",
    "penalty_factors": "One for each column, or each group in the labels' sorted order. They are "
    "scaled to a mean of 1, and 0 means no penalty.",
    "weights": "One for each row. They are scaled to sum to 1.",
    "offset": "Added to each row's linear predictor.",
    "standardize": "Penalise each coefficient per standard deviation of its column.",
    "grouped": "Keep a column in or out for all outputs together: the default for several "
    "Gaussian responses, but not for classes.",
    "n_lambdas": "The length of the sequence of λ.",
    "lambda_min_ratio": "Its last λ over its first: 0.01, or 0.0001 with more rows than "
    "coefficients.",
    "tolerance": "Every fit has a certificate of at most this, or ConvergenceError is raised.",
    "folds": "A count, or a label for each row. Each fold standardises on its own training rows.",
    "strata": "Labels that each random fold gets its share of; by default the classes.",
    "fold_groups": "Labels, such as families, whose rows stay in one fold.",
    "stop_early": "End the path once the held-out loss is clearly past its minimum.",
    "threads": "How many folds to fit at once. The default is every usable core.",
    "seed": "For drawing the folds.",
    "lam": "A λ of the path.",
    "link": "Give linear predictors, not means or probabilities.",
}


def as_matrix(X: Any) -> tuple[Any, tuple[str, ...] | None]:
    """A contiguous array or a sparse matrix by columns, and a frame's column names."""
    if hasattr(X, "tocsc"):
        from scipy.sparse import csc_array

        matrix = csc_array(X, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
    else:
        matrix = as_floats(X, "X")
        if not matrix.flags.forc:
            matrix = np.ascontiguousarray(matrix)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(f"X must be rows by at least one column, but its shape is {matrix.shape}.")
    return matrix, frame_names(X)


def require_finite(values: Any, name: str, columns: tuple[str, ...] | None = None) -> None:
    if hasattr(values, "tocoo"):
        entries = values.tocoo()
        places = np.column_stack(entries.coords)[~np.isfinite(entries.data)]
    else:
        places = np.argwhere(~np.isfinite(values))
    if len(places):
        row, *column = places[0]
        where = f", column {columns[column[0]] if columns else column[0]}" if column else ""
        raise InputError(
            f"{name} has a missing or infinite value at position {row}{where} (counting from 0; "
            f"{len(places):,} in all). Drop or fill them first."
        )


def _one_each(values: Array, name: str, kind: str, length: int, of: str) -> Array:
    if values.shape not in ((length,), (length, 1)):
        raise InputError(
            f"{name} needs one {kind} for each of the {length:,} {of}, but its shape is "
            f"{values.shape}."
        )
    return values.ravel()


def as_vector(values: Any, name: str, length: int, of: str) -> Floats:
    vector = _one_each(as_floats(values, name), name, "value", length, of)
    require_finite(vector, name)
    return vector


def as_weights(values: Any, name: str, length: int, of: str) -> Floats:
    """Non-negative numbers scaled to a mean of 1; ones when absent."""
    if values is None:
        return np.ones(length)
    weights = as_vector(values, name, length, of)
    if weights.min() < 0 or not weights.any():
        raise InputError(f"{name} must not be negative, and must not all be zero.")
    weights = weights / weights.max()
    return weights / weights.mean()


def as_labels(values: Any, name: str, length: int, of: str) -> tuple[Array, Ints]:
    """The distinct labels in order, and each entry's place among them."""
    labels = _one_each(np.asarray(values), name, "label", length, of)
    try:
        if labels.dtype.kind == "f":
            require_finite(labels, name)
        if any(label is None or label != label for label in labels if labels.dtype == object):
            raise TypeError
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputError(f"{name} has missing labels, or mixes text with numbers.") from error


def as_share(value: float, name: str) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"{name} must be between 0 and 1, not {value}.")
    return float(value)


def as_offset(offset: Any, shape: tuple[int, ...]) -> Floats:
    if offset is None:
        return np.zeros(shape)
    values = as_floats(offset, "offset")
    if values.shape != shape:
        values = as_vector(values, "offset", shape[0], "rows of X")[:, None]
    require_finite(values, "offset")
    return np.broadcast_to(values, shape)


def as_response(y: Any, family: str, n: int) -> tuple[Loss, tuple[Any, ...] | None]:
    """The loss, and the classes or the names of several responses."""
    if family not in LOSSES:
        raise InputError(f"family must be one of {listing(LOSSES)}, not {family!r}.")
    if family in ("binomial", "multinomial"):
        return _classes(y, family, n)
    values = as_floats(y, "y")
    if family == "gaussian" and values.ndim == 2 and len(values) == n and values.shape[1] > 1:
        require_finite(values, "y")
        return LOSSES[family](values), tuple(getattr(y, "columns", range(values.shape[1])))
    values = as_vector(values, "y", n, "rows of X")
    if family == "poisson" and values.min() < 0:
        raise InputError(f"y is negative at position {values.argmin()}: counts cannot be.")
    return LOSSES[family](values[:, None]), None


def _classes(y: Any, family: str, n: int) -> tuple[Loss, tuple[Any, ...]]:
    labels, codes = as_labels(y, "y", n, "rows of X")
    if len(labels) < 2:
        raise InputError(f"y has only one class ({labels[0]}), so there is nothing to tell apart.")
    if family == "multinomial":
        if len(labels) > max(20, n // 2):
            raise InputError(f"y has {len(labels):,} classes in {n:,} rows: is it continuous?")
        return LOSSES[family](np.eye(len(labels))[codes]), tuple(labels.tolist())
    if len(labels) == 2 and not (labels.dtype.kind == "f" and 0 < labels[0] < labels[1] < 1):
        return LOSSES[family](codes[:, None].astype(float)), tuple(labels.tolist())
    if labels.dtype.kind == "f" and labels[0] >= 0 and labels[-1] <= 1:  # proportions
        return LOSSES[family](labels[codes, None].astype(float)), (0, 1)
    raise InputError(
        f"A binomial y needs two classes or proportions, but has {listing(labels)}. "
        "For more classes use family='multinomial'."
    )
