"""The results of a penalised fit and of its cross-validation."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit import report
from locusfit.arrays import Array, Floats, Ints
from locusfit.errors import InputError, counted, listing
from locusfit.parameters import Values, checked, documented
from locusfit.regression.display import Summarised, Summary, Table, number
from locusfit.regression.numeric import in_fitted_order
from locusfit.regression.penalised import inputs
from locusfit.regression.penalised.losses import LOSSES


@dataclass(frozen=True, repr=False, eq=False)
class PenalisedPath(Summarised):
    """Fits from the largest λ down, on the scale of the original columns.

    `coef` is λ by column and `intercept` has one value per λ. With several classes, responses or
    populations (`outputs`), they are λ by output by column, and λ by output.
    """

    lambdas: Floats
    intercept: Floats
    coef: Floats
    deviance_ratio: Floats  # the share of the null deviance explained: r² for a Gaussian
    null_deviance: float  # with weights scaled to a mean of 1
    certificate: Floats  # per λ, never above the tolerance
    certificate_kind: str
    family: str
    penalty: str
    n: int
    column_sds: Floats
    names: tuple[str, ...] | None
    outputs: tuple[Any, ...] | None  # a binomial fit models the second of its two
    has_offset: bool
    by_population: bool

    def __post_init__(self) -> None:
        for array in (self.lambdas, self.intercept, self.coef, self.certificate):
            array.setflags(write=False)

    @property
    def sizes(self) -> Floats:
        """λ by column: the length of the column's coefficients, per standard deviation."""
        lengths = np.abs(self.coef) if self.coef.ndim == 2 else np.linalg.norm(self.coef, axis=1)
        return lengths * self.column_sds

    @property
    def num_nonzero(self) -> Ints:
        """How many columns each fit uses."""
        return np.count_nonzero(self.sizes, axis=1)

    @property
    def entry_order(self) -> Ints:
        """The columns that ever enter, earliest first; the larger first at the same λ."""
        sizes = self.sizes
        columns = np.flatnonzero(sizes.any(axis=0))
        entry = (sizes[:, columns] > 0).argmax(axis=0)
        return columns[np.lexsort((-sizes[entry, columns], entry))]

    def index(self, lam: float) -> int:
        """The place of a λ that was fitted."""
        index = int(np.abs(self.lambdas - lam).argmin())
        if not abs(self.lambdas[index] - lam) <= 1e-9 * lam:
            raise InputError(
                f"lambda = {lam:g} is not on this path; the nearest is {self.lambdas[index]!s}. "
                "Fit again with lambdas=[...] for an exact answer."
            )
        return index

    @checked
    @documented(inputs.PATH_PARAMETERS)
    def predict(
        self,
        X: Values,
        lam: float | None = None,
        *,
        offset: Values | None = None,
        populations: Values | None = None,
        link: bool = False,
    ) -> Floats:
        """Means or probabilities (with `link`, linear predictors) of each row, at one λ.

        Without `lam`, a leading axis runs over every λ.
        """
        matrix = self._columns_of(X)
        if self.has_offset and offset is None:
            raise InputError("This model was fitted with an offset, so predicting needs one too.")
        chosen = slice(None) if lam is None else slice(self.index(lam), self.index(lam) + 1)
        coef, n = self.coef[chosen], matrix.shape[0]
        flat = matrix @ coef.reshape(-1, coef.shape[-1]).T + self.intercept[chosen].ravel()
        outputs = 1 if coef.ndim == 2 else coef.shape[1]
        eta = flat.reshape(n, len(coef), outputs).transpose(1, 0, 2)
        eta = eta + inputs.as_offset(offset, eta.shape[1:])
        values = eta if link else LOSSES[self.family].mean(eta)
        if self.by_population:
            values = values[:, np.arange(n), self._population_codes(populations, n)]
        elif coef.ndim == 2:
            values = values[:, :, 0]
        return values if lam is None else values[0]

    def _columns_of(self, X: Any) -> Any:
        matrix, names = inputs.as_matrix(in_fitted_order(X, self.names, required=True))
        if matrix.shape[1] != self.coef.shape[-1]:
            raise InputError(
                f"X has {counted(matrix.shape[1], 'column')}, but the model was fitted to "
                f"{self.coef.shape[-1]:,}."
            )
        inputs.require_finite(matrix, "X", names)
        return matrix

    def _population_codes(self, populations: Any, n: int) -> Ints:
        if populations is None:
            raise InputError("Each population has its own model: pass populations=.")
        labels, codes = inputs.as_labels(populations, "populations", n, "rows of X")
        known = list(self.outputs or ())
        if unknown := [label for label in labels.tolist() if label not in known]:
            raise InputError(f"The model has {listing(known)}, but not {listing(unknown)}.")
        return np.array([known.index(label) for label in labels.tolist()], int)[codes]

    def title(self) -> str:
        shape = f"{counted(self.n, 'row')}, {counted(self.coef.shape[-1], 'column')}"
        return f"{self.penalty}, {self.family}: {shape}"

    def certificate_note(self) -> str:
        return f"Largest {self.certificate_kind}: {self.certificate.max():.1e}."

    def summary(self) -> Summary:
        count, nonzero = len(self.lambdas), self.num_nonzero
        shown = np.unique(np.linspace(0, count - 1, 12).round().astype(int))
        rows = [
            (number(float(self.lambdas[i])), str(nonzero[i]), f"{abs(self.deviance_ratio[i]):.4f}")
            for i in shown
        ]
        caption = f"{len(shown)} of {count} lambdas" if len(shown) < count else ""
        table = Table(("lambda", "columns", "deviance explained"), rows, caption, labels=0)
        return Summary(self.title(), [table], [self.certificate_note()])

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """Each coefficient against λ, as a matplotlib figure, saved if `path` is given."""
        return report.plot_path(self, path)


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Summarised):
    """Held-out loss along a path. `coef`, `intercept` and `predict` are at `lambda_min`."""

    path: PenalisedPath  # fitted to all rows
    mean_loss: Floats
    se_loss: Floats
    measure: str
    folds: Array  # each row's fold, numbered from 0
    held_out: Floats  # each row's linear predictor at lambda_min, from the fit that left it out
    certificate: float  # the largest of any fold and of the path

    @property
    def index_min(self) -> int:
        return int(self.mean_loss.argmin())

    @property
    def index_1se(self) -> int:
        """The largest λ whose loss is within one standard error of the minimum."""
        return int((self.mean_loss <= (self.mean_loss + self.se_loss)[self.index_min]).argmax())

    @property
    def lambda_min(self) -> float:
        return float(self.path.lambdas[self.index_min])

    @property
    def lambda_1se(self) -> float:
        return float(self.path.lambdas[self.index_1se])

    @property
    def coef(self) -> Floats:
        return self.path.coef[self.index_min]

    @property
    def intercept(self) -> float | Floats:
        return self.path.intercept[self.index_min]

    @documented(inputs.PATH_PARAMETERS)
    def predict(
        self,
        X: Values,
        lam: float | None = None,
        *,
        offset: Values | None = None,
        populations: Values | None = None,
        link: bool = False,
    ) -> Floats:
        """Means or probabilities of each row, by default at `lambda_min`."""
        lam = self.lambda_min if lam is None else lam
        return self.path.predict(X, lam, offset=offset, populations=populations, link=link)

    def summary(self) -> Summary:
        path, nonzero = self.path, self.path.num_nonzero
        rows = [
            (
                choice,
                *(number(float(each[i])) for each in (path.lambdas, self.mean_loss, self.se_loss)),
                str(nonzero[i]),
            )
            for choice, i in (("minimum", self.index_min), ("one standard error", self.index_1se))
        ]
        header = ("choice", "lambda", self.measure, "se", "columns")
        table = Table(header, rows, f"{self.folds.max() + 1}-fold cross-validation")
        notes = [f"Largest {path.certificate_kind}, folds included: {self.certificate:.1e}."]
        if self.index_min == len(path.lambdas) - 1 > 0:
            notes.append("The loss is lowest at the last lambda: smaller ones may do better.")
        return Summary(path.title(), [table], notes)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """Held-out loss against λ, as a matplotlib figure, saved if `path` is given."""
        return report.plot_cross_validation(self, path)
