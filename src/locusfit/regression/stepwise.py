"""Stepwise selection by AIC or BIC, on an orthogonal factorisation that is updated, not redone."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import linalg

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.regression.display import Summarised, Summary, Table, number
from locusfit.regression.least_squares import is_negligible, least_squares, triangle
from locusfit.regression.matrix import DesignMatrix
from locusfit.regression.numeric import as_floats, as_rows
from locusfit.regression.penalised.inputs import as_vector, require_finite


@dataclass(frozen=True)
class Score:
    misfit: float  # minus twice the log-likelihood, up to a constant
    rank: int
    deviance: float  # for least squares, the residual sum of squares
    outputs: int = 1  # coefficients for each column

    def criterion(self, price: float) -> float:
        return self.misfit + price * self.rank * self.outputs


@dataclass(frozen=True)
class Step:
    move: str  # "+ term", "- term", or nothing for the starting model
    df_resid: int
    deviance: float
    criterion: float


@dataclass(frozen=True)
class Selection:
    criterion: str
    direction: str
    selected: tuple[int, ...]  # in order of entry
    steps: tuple[Step, ...]
    candidates: int  # the number of terms to choose from
    declined: Step | None  # the best move at the end, which would not have lowered the criterion

    def table(self) -> Table:
        rows = [
            (
                step.move or "start",
                str(step.df_resid),
                number(step.deviance),
                f"{step.criterion:.2f}",
            )
            for step in self.steps
        ]
        caption = f"Selection by {self.criterion.upper()} ({self.direction})"
        return Table(("step", "residual df", "deviance", "criterion"), rows, caption)


class Candidates(Protocol):
    """A current model, and those one term away from it."""

    def toggle(self, term: int) -> None: ...
    def score(self) -> Score: ...
    def neighbours(self, terms: Sequence[int]) -> list[Score]: ...


def search(
    models: Candidates,
    labels: Sequence[str],
    n: int,
    criterion: str,
    direction: str,
    *,
    margins: Sequence[set[int]] | None = None,
    start: Sequence[int] | None = None,
    keep: Collection[int] = (),
    max_terms: int | None = None,
    sample_size: float | None = None,
) -> Selection:
    """Make the best single move until none helps. `models` begins with no terms."""
    if criterion not in ("aic", "bic"):
        raise InputError(f"Select by aic or bic, not {criterion!r}.")
    if direction not in ("forward", "backward", "both"):
        raise InputError(f"The direction is forward, backward or both, not {direction!r}.")
    if start is None:
        start = range(len(labels)) if direction == "backward" else ()
    chosen = dict.fromkeys([*keep, *start])
    margins = margins or [set()] * len(labels)
    for term in chosen:
        models.toggle(term)
    price = 2.0 if criterion == "aic" else float(np.log(sample_size or n))
    steps, move = [], ""

    def named(term: int) -> str:
        return f"{'-' if term in chosen else '+'} {labels[term]}"

    while True:
        now = models.score()
        steps.append(Step(move, n - now.rank, now.deviance, now.criterion(price)))
        held = set(keep).union(*(margins[term] for term in chosen))
        terms = [term for term in chosen if term not in held] if direction != "forward" else []
        if direction != "backward" and (max_terms is None or len(chosen) < max_terms):
            terms += [t for t, m in enumerate(margins) if t not in chosen and m <= chosen.keys()]
        scores = dict(zip(terms, models.neighbours(terms), strict=True))
        redundant = [term for term in terms if term in chosen and scores[term].rank == now.rank]
        values = {t: s.criterion(price) for t, s in scores.items() if now.rank != s.rank < n}
        least = min(values.values(), default=np.inf)
        if not redundant and not least < steps[-1].criterion - 1e-7:
            declined = None
            if np.isfinite(least):
                best = min(values, key=values.__getitem__)
                declined = Step(named(best), n - scores[best].rank, scores[best].deviance, least)
            return Selection(criterion, direction, (*chosen,), (*steps,), len(labels), declined)
        # Of equal terms the earlier is preferred, whatever the rounding.
        best = redundant[-1] if redundant else next(t for t in values if values[t] <= least + 1e-9)
        move = named(best)
        chosen = {t: None for t in chosen if t != best} if best in chosen else chosen | {best: None}
        models.toggle(best)


class LinearModels:
    """Q'[X y], rotated so that the active columns form a triangle in its first rows."""

    def __init__(
        self, X: DesignMatrix, y: Floats, weights: Floats | None, slices: Sequence[slice]
    ) -> None:
        self.n, self.rotated = len(X), triangle(X, y, weights)
        self.columns: list[Sequence[int]] = [range(part.start, part.stop) for part in slices]
        self.norms = np.linalg.norm(self.rotated, axis=0)
        self.spreads = np.linalg.norm(self.rotated[int(X.intercept) :], axis=0)
        self.active = list(range(slices[0].start if slices else X.width))  # the intercept
        self.aliased: list[int] = []
        self.terms: set[int] = set()

    def score(self) -> Score:
        residuals = self.rotated[len(self.active) :, -1]
        return self._score(float(residuals @ residuals), len(self.active))

    def toggle(self, term: int) -> None:
        entering: Sequence[int] = self.columns[term]
        if term in self.terms:
            for column in self.columns[term]:
                if column in self.active:
                    self._remove(column)
            entering, self.aliased = [c for c in self.aliased if c not in self.columns[term]], []
        for column in entering:
            self._append(column)
        self.terms ^= {term}

    def neighbours(self, terms: Sequence[int]) -> list[Score]:
        rank, now = len(self.active), self.score()
        below = self.rotated[rank:]
        lengths = np.sqrt(np.einsum("ij,ij->j", below, below))
        useless = is_negligible(lengths, self.spreads, self.norms)
        gains = (below[:, -1] @ below / np.where(useless, np.inf, lengths)) ** 2
        root = linalg.solve_triangular(self.rotated[:rank, self.active], np.eye(rank))
        coef = root @ self.rotated[:rank, -1]
        losses = coef**2 / np.einsum("ij,ij->i", root, root)
        place = {column: i for i, column in enumerate(self.active)}
        scores = []
        for term in terms:
            columns, inside = self.columns[term], term in self.terms
            if inside and self.aliased:  # an aliased column may take the term's place
                scores.append(self._after(term))
            elif inside and len(columns) == 1:
                scores.append(self._score(now.deviance + losses[place[columns[0]]], rank - 1))
            elif inside:
                basis = np.linalg.qr(root[[place[column] for column in columns]].T)[0]
                loss = np.sum((self.rotated[:rank, -1] @ basis) ** 2)
                scores.append(self._score(now.deviance + loss, rank - len(columns)))
            elif len(columns) == 1 and gains[columns[0]] < 0.999 * now.deviance:
                added = int(not useless[columns[0]])
                scores.append(self._score(now.deviance - gains[columns[0]], rank + added))
            else:
                scores.append(self._after(term))
        return scores

    def _score(self, rss: float, rank: int) -> Score:
        floor = (1e-14 * self.norms[-1]) ** 2  # below rounding, all exact fits are equally good
        return Score(float(self.n * np.log(max(rss, floor) / self.n)), rank, float(rss))

    def _after(self, term: int) -> Score:
        """Make the move on a copy of just the columns involved."""
        used = [*dict.fromkeys([*self.active, *self.aliased, *self.columns[term]]), -1]
        place = {column: i for i, column in enumerate(used)}
        trial = copy.copy(self)
        trial.rotated, trial.terms = self.rotated[:, used], {0} if term in self.terms else set()
        trial.norms, trial.spreads = self.norms[used], self.spreads[used]
        trial.active, trial.aliased = ([place[c] for c in cs] for cs in (self.active, self.aliased))
        trial.columns = [[place[column] for column in self.columns[term]]]
        trial.toggle(0)
        return trial.score()

    def _append(self, column: int) -> None:
        below = self.rotated[len(self.active) :]
        mirror = below[:, column].copy()
        length = np.linalg.norm(mirror)
        if is_negligible(length, self.spreads[column], self.norms[column]):
            self.aliased.append(column)
            return
        if mirror[1:].any():
            mirror[0] += np.copysign(length, mirror[0])
            below -= np.outer(mirror, (mirror @ below) * (2 / (mirror @ mirror)))
            below[1:, column] = 0
        self.active.append(column)

    def _remove(self, column: int) -> None:
        place = self.active.index(column)
        rows = self.rotated[place : len(self.active)]
        if len(rows) > 1:
            upper = rows[:, self.active[place:]]
            rotation = linalg.qr_delete(np.eye(len(rows)), upper, 0, which="col")[0]
            rows[:] = rotation.T @ rows
        self.active.remove(column)


@dataclass(frozen=True, repr=False)
class StepwiseFit(Summarised):
    """`selected` holds column indices in order of entry. `coef` is 0 for the other columns."""

    selected: tuple[int, ...]
    intercept: float
    coef: Floats
    selection: Selection

    def predict(self, X: Any) -> Floats:
        return as_floats(X, "X") @ self.coef + self.intercept

    def summary(self) -> Summary:
        title = f"Stepwise regression: {len(self.selected)} of {len(self.coef)} columns"
        return Summary(title, [self.selection.table()])


def stepwise(
    X: Any,
    y: Any,
    *,
    criterion: str = "aic",
    direction: str = "both",
    max_terms: int | None = None,
) -> StepwiseFit:
    """Select columns of X for least squares with an intercept.

    `forward` and `both` start from the intercept, and allow more columns than rows if
    `max_terms` bounds the model.
    """
    values = as_rows(X, "X")
    require_finite(values, "X")
    (n, width), y = values.shape, as_vector(y, "y", len(values), "rows of X")
    if (width if max_terms is None or direction == "backward" else min(width, max_terms)) + 1 >= n:
        raise InputError(
            f"{width:,} columns could fit {n:,} rows exactly. Go forward with a smaller "
            "max_terms, or use a penalty."
        )
    if np.ptp(y) == 0:
        raise InputError("y is constant, so there is nothing to explain.")
    models = LinearModels(
        DesignMatrix(values, True), y, None, [slice(j + 1, j + 2) for j in range(width)]
    )
    labels = [f"x{j + 1}" for j in range(width)]
    selection = search(models, labels, n, criterion, direction, max_terms=max_terms)
    chosen = np.array(selection.selected, int)
    solution = least_squares(DesignMatrix(values[:, chosen], True), y)
    coef = np.zeros(width)
    coef[chosen[solution.factorisation.kept[1:]]] = solution.coef[1:]
    return StepwiseFit(selection.selected, float(solution.coef[0]), coef, selection)
