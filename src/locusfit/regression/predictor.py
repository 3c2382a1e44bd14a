"""The part of a fitted model that applies to new rows. It holds none of the training data."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from locusfit.arrays import Array, Bools, Floats
from locusfit.errors import InputError, counted, listing
from locusfit.parameters import TableSource, Values, documented
from locusfit.regression.formula.columns import Columns, as_columns, matrix_columns, with_column
from locusfit.regression.formula.design import Design
from locusfit.regression.formula.evaluate import Evaluator, needed_columns
from locusfit.regression.formula.syntax import Node
from locusfit.regression.glm.links import LINKS, Link
from locusfit.regression.glm.multinomial import log_probabilities
from locusfit.regression.least_squares import Factorisation
from locusfit.regression.matrix import DesignMatrix, with_gaps
from locusfit.regression.parameters import PREDICT_PARAMETERS
from locusfit.regression.problem import Problem, as_expression
from locusfit.stats.tails import critical_value

if TYPE_CHECKING:
    from locusfit.regression.mixed.effects import RandomEffects

NewRows = TableSource | Values | float | Columns
_AFTER_SELECTION = (
    "se, lower and upper are withheld: after a selection of terms they would be too narrow. For "
    "intervals, fit all the terms, or fit the chosen ones to other rows."
)


@dataclass(frozen=True)
class Aliasing:
    """How the columns that were left out depended on the others in the training rows."""

    kept: Bools
    recipes: Floats  # kept by aliased
    sizes: Floats  # each aliased column's largest value

    def estimable(self, X: DesignMatrix) -> Bools:
        """Rows that obey the same dependence: for others, the prediction would be arbitrary."""
        dependences = np.zeros((len(self.kept), len(self.sizes)))
        dependences[self.kept], dependences[~self.kept] = -self.recipes, np.eye(len(self.sizes))
        estimable = np.empty(len(X), bool)
        for rows in X.blocks():
            scale = DesignMatrix(abs(X.values[rows]), X.intercept) @ np.abs(dependences)
            gaps = np.abs(X[rows] @ dependences)
            estimable[rows] = np.all(gaps <= 1e-7 * (scale + self.sizes), axis=1)
        return estimable


@dataclass(frozen=True)
class Noise:
    """The standard deviation of a new observation in a linear model."""

    sigma: float
    weights: Node | None = None
    variance: Design | None = None
    variance_coef: Floats | None = None

    def at(self, columns: Columns, rows: Bools, weights: Any) -> Floats:
        columns, node = as_expression("weights", weights, columns)
        node = node or self.weights
        names = needed_columns([node], columns) if node else []
        if absent := [name for name in names if name not in columns]:
            raise InputError(
                f"A prediction interval needs each new row's weight, from {listing(absent)}. Add "
                "that column, or give weights."
            )
        known = rows & columns.complete(
            names + (self.variance.inputs(columns) if self.variance else [])
        )
        spread = np.full(columns.size, np.nan)
        spread[known] = self.sigma
        if node is not None:
            given = Evaluator(columns, {}, True).numbers(node, known)
            spread[known] /= np.sqrt(np.where(given > 0, given, np.nan))
        if self.variance is not None and self.variance_coef is not None:
            spread[known] *= np.exp(self.variance.matrix(columns, known) @ self.variance_coef / 2)
        return spread[rows]


@dataclass(frozen=True)
class Predictor:
    design: Design
    coef: Floats  # 0 where aliased; a column for each class of a multinomial
    link: Link = LINKS["identity"]
    root: Floats | None = None  # root @ root.T is the covariance of the coefficients not aliased
    dof: float | None = None
    classes: tuple[str, ...] = ()
    aliasing: Aliasing | None = None
    noise: Noise | None = None
    array_columns: tuple[str, ...] = ()
    random: "RandomEffects | None" = None

    @classmethod
    def of(cls, problem: Problem, coef: Floats, columns: Factorisation, **parts: Any) -> Self:
        """From the coefficients of the `columns` that are not aliased, along the last axis."""
        X, kept = problem.X, columns.kept
        if not kept.all():
            sizes = X.column_sizes()[~kept]
            parts["aliasing"] = Aliasing(kept, columns.aliases, sizes)
        if np.isnan(parts.get("root", 0)).any():  # some errors are unknown, so any interval may be
            parts |= {"root": None, "noise": None}
        parts |= {"classes": problem.classes, "array_columns": problem.array_columns}
        return cls(problem.design, with_gaps(kept, coef, 0.0).T, **parts)

    def read(self, data: Any, copied: Sequence[str] = ()) -> Columns:
        """Those `copied` columns that the model does not use stay text, so IDs are not respelt."""
        if isinstance(data, str | os.PathLike | Mapping | Columns) or hasattr(data, "columns"):
            text = [name for design in self._designs() for name in design.text_columns]
            labels = set(copied) - self._inputs() if copied else ()
            return as_columns(data, (*text, *labels))
        names = self.array_columns or self.design.inputs(Columns({}, 0))
        if not self.array_columns and len(names) != 1:
            raise InputError(f"Give a data frame or a dict with the columns {listing(names, 10)}.")
        data = [data] if np.ndim(data) == 0 or (np.ndim(data) == 1 and len(names) > 1) else data
        if (width := np.shape(data)[1] if np.ndim(data) > 1 else 1) != len(names):
            raise InputError(f"X has {width} columns, but the model was fitted on {len(names)}.")
        return matrix_columns(data, names)

    def _designs(self) -> list[Design]:
        slopes = [term.design for term in self.random.designs] if self.random else []
        variance = [self.noise.variance] if self.noise and self.noise.variance else []
        return [self.design, *variance, *slopes]

    def _inputs(self) -> set[str]:
        names = {name for design in self._designs() for name in design.inputs(Columns({}, 0))}
        if self.noise and self.noise.weights:
            names.update(self.noise.weights.columns())
        return names

    def linear(self, data: Any, offset: Any) -> tuple[Columns, Bools, DesignMatrix, Floats]:
        columns = self.read(data)
        by_array = Node("name", "(offset)") in self.design.terms.offsets
        if offset is not None and not by_array:
            raise InputError("Give offset= only to a model whose offset was given as an array.")
        if offset is not None:
            columns = with_column(columns, "(offset)", offset)
        elif by_array and "(offset)" not in columns:
            raise InputError("The model was fitted with an offset. Give offset= for the new rows.")
        rows = columns.complete(self.design.inputs(columns))
        if self.random:
            rows &= self.random.complete(columns)
        X = self.design.matrix(columns, rows)
        if self.aliasing and not (estimable := self.aliasing.estimable(X)).all():
            aliased = listing(np.array(self.design.names)[~self.aliasing.kept])
            warnings.warn(
                f"No prediction for {counted(int(np.sum(~estimable)), 'row')}: it would depend on "
                f"the effect of {aliased}, which the training data could not estimate.",
                stacklevel=3,
            )
            rows[rows], X = estimable, X[estimable]
        eta = X @ self.coef
        if (shift := self.design.offset(columns, rows)) is not None:
            eta += shift
        if self.random:
            eta += self.random.contribution(columns, rows)
        return columns, rows, X, eta

    def on_scale(self, eta: Floats, scale: str) -> Floats:
        if scale not in ("response", "link"):
            raise InputError(f"The scale is response or link, not {scale!r}.")
        if scale == "link":
            return eta
        with np.errstate(all="ignore"):
            return np.exp(log_probabilities(eta)) if eta.ndim == 2 else self.link.inverse(eta)

    def limits(self, eta: Floats, se: Floats, reach: Floats, scale: str) -> dict[str, Floats]:
        """The interval is symmetric on the link scale; `se` follows by the delta method."""
        with np.errstate(all="ignore"):
            slope = self.link.slope(eta) if scale == "response" else np.ones_like(eta)
        fit = self.on_scale(eta, scale)
        lower, upper = (
            self.on_scale(eta + side * np.sign(slope) * reach, scale) for side in (-1, 1)
        )
        # An end that has crossed a pole of the link, such as 0 for 1/μ, is no limit.
        lower, upper = np.where(lower <= fit, lower, np.nan), np.where(upper >= fit, upper, np.nan)
        return {"se": se * np.abs(slope), "lower": lower, "upper": upper}

    def most_probable(self, means: Floats) -> Array:
        means = np.column_stack([1 - means, means]) if means.ndim == 1 else means
        choice = np.where(np.isnan(means[:, 0]), -1, means.argmax(axis=1))
        return np.array([*self.classes, None], object)[choice]


class Predicting:
    """The prediction methods of fitted and of loaded models."""

    predictor: Predictor

    @documented(PREDICT_PARAMETERS)
    def predict(
        self, data: NewRows | None = None, *, scale: str = "response", offset: Values | None = None
    ) -> Floats:
        """The mean for each row (rows by classes if multinomial); NaN where an input is missing."""
        _, rows, _, eta = self.predictor.linear(self._or_own(data), offset)
        return with_gaps(rows, self.predictor.on_scale(eta, scale).T).T

    @documented(PREDICT_PARAMETERS)
    def predict_table(
        self,
        data: NewRows | None = None,
        *,
        interval: str = "confidence",
        level: float = 0.95,
        scale: str = "response",
        offset: Values | None = None,
        weights: Values | None = None,
    ) -> pl.DataFrame:
        """`fit se lower upper`, with a `confidence` interval for the mean or a `prediction` one."""
        predictor = self.predictor
        if interval not in ("confidence", "prediction"):
            raise InputError(f"The interval is confidence or prediction, not {interval!r}.")
        if interval == "prediction" and predictor.noise is None:
            raise InputError(
                "Prediction intervals exist only for unpenalised linear models in which every "
                "coefficient has an error."
            )
        columns, rows, X, eta = predictor.linear(self._or_own(data), offset)
        fit = predictor.on_scale(eta, scale)
        if fit.ndim == 2:
            prefix = "p" if scale == "response" else "link"
            parts = {f"{prefix}_{name}": fit[:, k] for k, name in enumerate(predictor.classes)}
        else:
            parts = {"fit": fit}
        if predictor.root is not None:
            X = X.keep(predictor.aliasing.kept) if predictor.aliasing else X
            se = X.row_norms(predictor.root)
            unfitted = np.zeros_like(se)
            if predictor.random:
                se, unfitted = predictor.random.errors(columns, rows, X, predictor.root)
            reach = se
            if interval == "prediction" and predictor.noise is not None:
                reach = np.hypot(np.hypot(se, unfitted), predictor.noise.at(columns, rows, weights))
            reach = reach * critical_value(level, predictor.dof)
            if self._was_selected:
                warnings.warn(_AFTER_SELECTION, stacklevel=2)
                se = reach = np.full_like(se, np.nan)
            parts |= predictor.limits(eta, se, reach, scale)
        frame = pl.DataFrame({name: with_gaps(rows, part) for name, part in parts.items()})
        if predictor.classes:
            labels = predictor.most_probable(
                with_gaps(rows, predictor.on_scale(eta, "response").T).T
            )
            frame = frame.with_columns(pl.Series("class", labels.tolist(), pl.String))
        return frame.fill_nan(None)

    @documented(PREDICT_PARAMETERS)
    def classify(self, data: NewRows | None = None, *, offset: Values | None = None) -> Array:
        """The most probable class of each row."""
        if not self.predictor.classes:
            raise InputError("Only a model of a categorical response can classify.")
        return self.predictor.most_probable(self.predict(data, offset=offset))

    @property
    def _was_selected(self) -> bool:
        """Were the terms chosen on the data that they were then fitted to?"""
        return False

    def _or_own(self, data: Any) -> Any:
        if data is None:
            raise InputError("A saved model holds no data. Give the rows to predict.")
        return data
