"""Errors that are correlated or of unequal variance: known, or estimated from a formula."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from locusfit.arrays import Bools, Floats
from locusfit.errors import InputError
from locusfit.regression.display import Table, number
from locusfit.regression.formula.design import Design
from locusfit.regression.least_squares import factorise, least_squares
from locusfit.regression.matrix import DesignMatrix, with_gaps
from locusfit.regression.problem import Problem

_MAX_ITERATIONS = 1000


@dataclass(frozen=True, eq=False)
class Whitener:
    """The Cholesky factor of a covariance matrix, whose inverse makes errors independent."""

    lower: Floats

    @classmethod
    def of(cls, covariance: Floats, rows: Bools) -> "Whitener":
        if covariance.shape != (len(rows), len(rows)):
            raise InputError(
                f"The covariance matrix is {' by '.join(map(str, covariance.shape))}, but the "
                f"table has {len(rows):,} rows. Give one row and one column for each."
            )
        used = covariance[np.ix_(rows, rows)]
        if not np.isfinite(used).all() or np.diag(used).min() <= 0:
            raise InputError("The covariance matrix needs finite values and a positive diagonal.")
        spread = np.sqrt(np.diag(used))
        used /= spread
        used /= spread[:, None]
        if not linalg.issymmetric(used, atol=1e-6):
            raise InputError("The covariance matrix is not symmetric. Give both of its triangles.")
        lower, failed = linalg.lapack.dpotrf(used.T, lower=True, overwrite_a=True)
        if failed or np.diag(lower).min() < 1e-6:
            row = np.flatnonzero(rows)[failed - 1 if failed else np.diag(lower).argmin()] + 1
            raise InputError(
                f"The covariance matrix is not positive definite, first at row {row:,}. Remove "
                "duplicate samples, or add the independent noise variance to its diagonal."
            )
        lower *= spread[:, None]
        return cls(lower)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Whitener) and np.array_equal(self.lower, other.lower)

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(np.diag(self.lower)).sum())

    def apply(self, X: DesignMatrix, y: Floats) -> tuple[DesignMatrix, Floats]:
        both = np.column_stack([X.dense(), y])
        both = linalg.solve_triangular(self.lower, both, lower=True, check_finite=False)
        return DesignMatrix(both[:, :-1], False), both[:, -1]


@dataclass(frozen=True)
class VarianceModel:
    """log variance = Z coef, by maximum likelihood."""

    design: Design
    coef: Floats  # NaN where aliased
    se: Floats
    relative: Floats  # coef for variances whose geometric mean is 1

    def records(self) -> list[dict[str, Any]]:
        rows = zip(self.design.names, self.coef, self.se, strict=True)
        return [{"term": term, "estimate": estimate, "se": se} for term, estimate, se in rows]

    def table(self) -> Table:
        rows = [(r["term"], number(r["estimate"]), number(r["se"])) for r in self.records()]
        return Table(("term", "estimate", "se"), rows, "Model of the log variance")


def estimate_variances(problem: Problem, y: Floats) -> tuple[VarianceModel, Floats]:
    """Alternate between the mean and the variance. Returns the model and the rows' weights."""
    assert problem.variance is not None
    design = Design.learn(problem.variance, problem.columns, problem.rows)
    if design.width + problem.design.width >= problem.n:
        raise InputError(
            f"{problem.n:,} rows cannot support {problem.design.width:,} coefficients for the mean "
            f"and {design.width:,} for the variance. Use fewer terms.{design.size_hint()}"
        )
    Z = design.matrix(problem.columns, problem.rows)
    columns, prior = factorise(Z, y), problem.total_weights
    basis = Z.keep(columns.kept) @ columns.root
    X = problem.X.keep(factorise(problem.X, y, prior).kept)
    y = least_squares(X, y, prior).residuals  # so that a large mean costs the loop no digits
    weights, position = prior, None
    for _ in range(_MAX_ITERATIONS):
        squares = prior * (y - X @ factorise(X, y, weights, find_aliases=False).coef) ** 2
        if squares.max() <= 1e-28 * np.mean(prior * problem.y**2):
            raise InputError("The fit is exact, so there are no variances to estimate.")
        if position is None:
            position = basis.sum(axis=0) * np.log(squares.mean())
        step = _variance_step(basis, squares * np.exp(-basis @ position))
        position = position + step
        log_variance = basis @ position
        weights = prior * np.exp(log_variance.mean() - log_variance)
        if np.ptp(log_variance) > 50:
            break
        if np.abs(basis @ step).max() < 1e-9:
            coef = columns.root @ position
            se = np.sqrt(2) * np.linalg.norm(columns.root, axis=1)
            relative = with_gaps(columns.kept, coef, 0.0)
            relative[0] -= log_variance.mean()
            coef, se = with_gaps(columns.kept, coef), with_gaps(columns.kept, se)
            return VarianceModel(design, coef, se, relative), weights
    raise InputError(
        "The variances did not settle: the model can fit some rows exactly and shrink their "
        "variance without end. Use a simpler --variance formula, or --robust."
    )


def _variance_step(basis: Floats, ratios: Floats) -> Floats:
    """A scoring step for the log variance, given squared residuals over current variances."""
    step = (ratios - 1) @ basis
    step /= max(1.0, np.abs(basis @ step).max() / 2)
    change = basis @ step
    # Halve while the likelihood at the step's end falls nearly as fast as it rose at its start.
    while (ratios * np.exp(-change) - 1) @ change < -0.5 * abs((ratios - 1) @ change):
        step, change = step / 2, change / 2
    return step
