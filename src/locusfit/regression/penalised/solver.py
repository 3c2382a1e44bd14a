"""The path of any loss with any penalty, on a working set that grows until nothing violates."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import ConvergenceError
from locusfit.regression.penalised.design import ScaledDesign
from locusfit.regression.penalised.losses import GaussianLoss, Loss
from locusfit.regression.penalised.penalties import Penalty, SparseGroup
from locusfit.regression.penalised.steps import Restricted, accelerated_descent, newton

GAP = "relative duality gap"
VIOLATION = "optimality violation"
# Past this many coefficients, a Hessian costs more than many gradient steps.
MOST_NEWTON_COEFFICIENTS = 1500
MOST_NEWTON_ENTRIES = 50_000_000


@dataclass(frozen=True)
class PathSegment:
    """Solutions at consecutive λ, on the design's scale."""

    eta: Floats  # λ by row by output, offset included
    certificate: Floats
    kind: str
    coef: Floats | None  # λ by column by output, where asked for


class Solver(Protocol):
    def lambda_max(self) -> float: ...

    def solve(self, lambdas: Floats, keep_coef: bool) -> list[PathSegment]:
        """Continue the path from the last solution."""


class WorkingSetSolver:
    """Certifies each λ by the largest violation of the optimality conditions, relative to λ."""

    def __init__(
        self,
        design: ScaledDesign,
        loss: Loss,
        offset: Floats,
        penalty: Penalty,
        tolerance: float,
        redundant: Bools | None = None,
    ) -> None:
        """`redundant` columns copy others, so they are checked but need never enter."""
        self.eligible = design.factors > 0
        if redundant is not None:
            self.eligible &= ~redundant
        self.design, self.loss, self.offset = design, loss, offset
        self.penalty, self.tolerance = penalty, tolerance
        self.free = penalty.free & self.eligible
        self.coef: Floats = np.zeros((len(design.means), offset.shape[1]))
        self.intercept = loss.start(design.weights, offset)
        self.eta: Floats = offset + self.intercept

        bend = max(design.weights @ values for values in loss.curvature(self.eta).values())
        widest = np.zeros(penalty.group.max() + 1)
        np.maximum.at(widest, penalty.group, (design.sds * design.factors) ** 2)
        self.steps = 1 / (bend * np.where(widest > 0, widest, 1)[penalty.group])
        # What counts as a small gradient when λ is about zero.
        spread = np.sqrt(design.weights @ loss.gradient(self.eta) ** 2).max()
        self.floor = 1e-4 * spread + 1e-7 * np.sqrt(design.weights @ loss.y**2).max() + 1e-300

        self._minimise(np.flatnonzero(self.free), 0.0, tolerance * self.floor)
        self.null_gradient = self.gradient
        if self.free.any():
            self._refuse_divergence(np.flatnonzero(self.free))
        self.previous = 0.0

    def lambda_max(self) -> float:
        return self.penalty.lambda_max(self.null_gradient)

    def start_from(self, coef: Floats) -> None:
        self.coef = coef.copy()
        self.eta = self.offset + self.intercept + self.design.times(coef)
        self._update_gradient()

    def solve(self, lambdas: Floats, keep_coef: bool) -> list[PathSegment]:
        etas, certificates = np.empty((len(lambdas), *self.eta.shape)), np.empty(len(lambdas))
        coefs = np.empty((len(lambdas), *self.coef.shape)) if keep_coef else None
        for index, lam in enumerate(lambdas):
            certificates[index] = self._solve_one(float(lam))
            etas[index] = self.eta
            if coefs is not None:
                coefs[index] = self.coef
        return [PathSegment(etas, certificates, VIOLATION, coefs)]

    def _solve_one(self, lam: float) -> float:
        scale = max(lam * self.penalty.sparsity, self.floor)
        strong = min(max(2 * lam - self.previous, 0.85 * lam), lam)
        self.previous = lam
        working, stalls = self.free | self.coef.any(axis=1), 0
        violation = np.inf if self.coef[~self.free].any() else self._violation(lam) / scale
        while not violation <= self.tolerance:
            grown = self._grow(working, strong)
            stalls += int(grown.sum() == working.sum())
            if stalls > 3:
                raise ConvergenceError(
                    f"The fit at lambda = {lam:.4g} stopped at an {VIOLATION} of {violation:.1e}, "
                    f"above the tolerance {self.tolerance:g}. Use larger lambdas, standardised "
                    "columns, or a larger tolerance."
                )
            working = grown
            self._minimise(np.flatnonzero(working), lam, 0.5 * self.tolerance * scale)
            violation = self._violation(lam) / scale
        if lam == 0:
            self._refuse_divergence(np.flatnonzero(working))
        return violation

    def _grow(self, working: Bools, lam: float) -> Bools:
        """Add the groups that would move most at this λ, at most doubling the set."""
        group = self.penalty.group
        moves = self.penalty.prox(-self.gradient, np.full(len(group), lam))
        score = np.bincount(group, np.einsum("jk,jk->j", moves, moves) * self.eligible)
        chosen = np.bincount(group, working) > 0
        room = max(20, int(chosen.sum())) if lam * self.penalty.sparsity else len(score)
        candidates = np.flatnonzero((score > 0) & ~chosen)
        chosen[candidates[np.argsort(-score[candidates], kind="stable")[:room]]] = True
        return chosen[group] & self.eligible

    def _violation(self, lam: float) -> float:
        steps = self.steps[:, None]
        moved = self.penalty.prox(self.coef - steps * self.gradient, lam * self.steps)
        return float(np.max(np.abs(moved - self.coef) / steps, initial=self.intercept_violation))

    def _minimise(self, columns: Ints, lam: float, tolerance: float) -> None:
        columns = columns[np.argsort(self.penalty.group[columns], kind="stable")]
        penalty = self.penalty.subset(columns)
        problem = Restricted(
            self.design, columns, self.loss, self.offset, penalty, lam, self.steps[columns]
        )
        small = (
            len(columns) * self.coef.shape[1] <= MOST_NEWTON_COEFFICIENTS
            and len(columns) * len(self.eta) <= MOST_NEWTON_ENTRIES
        )
        method = newton if small and isinstance(penalty, SparseGroup) else accelerated_descent
        point: Floats = np.vstack([self.intercept, self.coef[columns]])
        point, self.eta = method(problem, point, tolerance)
        self.intercept, self.coef[columns] = point[0], point[1:]
        self._update_gradient()

    def _update_gradient(self) -> None:
        weighted = self.design.weights[:, None] * self.loss.gradient(self.eta)
        self.gradient = self.design.correlate(weighted)
        self.intercept_violation = np.abs(weighted.sum(axis=0)).max()

    def _refuse_divergence(self, columns: Ints) -> None:
        """Without a penalty, a gradient also vanishes on the way to infinity."""
        if isinstance(self.loss, GaussianLoss):
            return
        before = self.eta
        self._minimise(columns, 0.0, 1e-3 * self.tolerance * self.floor)
        if np.abs(self.eta - before)[self.design.weights > 0].max() > 0.5:
            raise ConvergenceError(
                "Columns that are not penalised separate the response, so their coefficients "
                "are infinite. Use a lambda and penalty factors above zero."
            )
