"""The solver of tree-fused regression: proximal points, each found by Newton steps on its dual.

The dual has one variable a node, the residual, however many columns there are. It is piecewise
quadratic, and its curvature follows from which neighbours share a weight (Li, Sun and Toh 2018).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.caching import cached_property
from locusfit.errors import ConvergenceError
from locusfit.kernels.tree_prox import label_groups, prox_rows
from locusfit.regression.penalised.solver import GAP
from locusfit.regression.penalised.tree import Tree

MOST_ROUNDS = 100
STEPS_PER_ROUND = 100
_MOST_RETREATS = 30
_FEWEST_ENTERING = 30
# The pull towards the last round's weights, as a share of the mean squared activity.
_FIRST_PULL, _LEAST_PULL, _EASING = 1.0, 1e-5, 5


class _Point(NamedTuple):
    """A residual, the weights that it implies, and the negative dual's value and slope there."""

    residual: Floats
    weights: Floats
    value: float
    slope: Floats


@dataclass(frozen=True)
class FusedProblem:
    """`activity` and weights are columns by nodes, with the nodes in `tree.order`."""

    tree: Tree
    activity: Floats
    target: Floats
    lam: float
    ridge: float
    fusion: float

    def minimise(self, weights: Floats, tolerance: float) -> tuple[float, float, int]:
        """Improve `weights` in place. Returns their objective and gap, and the steps taken."""
        scale = float(np.mean(self.activity**2)) or 1.0
        residual, pull, steps = self._residual(weights), _FIRST_PULL, 0
        for _ in range(MOST_ROUNDS):
            primal, dual, excess = self._bounds(weights)
            gap = abs(primal - dual) / primal if 0 < primal < np.inf else float(primal > 0)
            if gap <= tolerance:
                return primal, gap, steps
            working = _working_set(weights, excess)
            part = replace(self, activity=self.activity[working])
            point, taken = part._proximal_point(residual, weights[working], pull * scale)
            residual, weights[working], steps = point.residual, point.weights, steps + taken
            pull = max(pull / _EASING, _LEAST_PULL)
        raise ConvergenceError(
            f"The tree-fused fit stopped at a {GAP} of {gap:.1e}, above the tolerance "
            f"{tolerance:g}. Use a larger lam or ridge, or standardised columns."
        )

    @cached_property
    def _flows(self) -> Floats:
        return np.zeros((len(self.activity), len(self.tree.forest.extra)))

    def _fused(self, forces: Floats) -> Floats:
        return prox_rows(self.tree.forest, forces, self.fusion, self._flows)

    def _residual(self, weights: Floats) -> Floats:
        return self.target - np.einsum("rt,rt->t", self.activity, weights)

    def _proximal_point(self, residual: Floats, anchor: Floats, pull: float) -> tuple[_Point, int]:
        """Minimise the objective + pull ‖w − anchor‖² / 2, more exactly as w moves less."""
        stiffness, pulled = self.ridge + pull, pull * anchor

        def at(residual: Floats) -> _Point:
            # Soft-thresholding after the total-variation step is the exact step of their sum.
            fused = self._fused(self.activity * residual + pulled)
            weights = (fused - fused.clip(-self.lam, self.lam)) / stiffness
            value = residual @ (residual / 2 - self.target)
            value += stiffness * np.vdot(weights, weights) / 2
            return _Point(residual, weights, float(value), residual - self._residual(weights))

        point = at(residual)
        for taken in range(STEPS_PER_ROUND):
            moved = point.weights - anchor
            if point.slope @ point.slope <= pull * np.vdot(moved, moved):
                return point, taken
            step = self._newton_step(point, stiffness)
            promised, length = float(point.slope @ step), 1.0
            rounding = 1e-13 * (abs(point.value) + self.target @ self.target)
            for _ in range(_MOST_RETREATS):
                trial = at(point.residual - length * step)
                gained = point.value - trial.value
                if gained >= 1e-4 * length * promised - rounding:
                    break
                length *= max(0.1, 0.5 / (1 - gained / (length * promised)))
            point = trial
            if promised <= rounding:
                return point, taken + 1
        return point, STEPS_PER_ROUND

    def _newton_step(self, point: _Point, stiffness: float) -> Floats:
        """The curvature is I + Σ aaᵀ / (size × stiffness), over groups that share a weight."""
        labels, sizes = np.zeros((2, *point.weights.shape), np.int64)
        label_groups(self.tree.forest, point.weights, labels, sizes)
        # A group of one node adds only to the diagonal.
        alone = self.activity * (sizes == 1)
        root = np.sqrt(1 + np.einsum("rt,rt->t", alone, alone) / stiffness)
        column, label = np.nonzero(sizes > 1)
        groups = self.activity[column] * (labels[column] == label[:, None])
        groups /= np.sqrt(sizes[column, label] * stiffness)[:, None]
        return _solve_shifted(groups / root, point.slope / root) / root

    def _bounds(self, weights: Floats) -> tuple[float, float, Floats]:
        """The objective, a lower bound on its minimum, and how far each column exceeds lam."""
        residual = self._residual(weights)
        parent, extra, cost = self.tree.forest
        used = weights[weights.any(axis=1)]
        variation = np.abs(used - used[:, parent]).sum(axis=0) @ (cost * (parent >= 0))
        variation += np.abs(used[:, extra[:, 0]] - used[:, extra[:, 1]]).sum()
        primal = 0.5 * residual @ residual + (self.fusion * variation if variation else 0.0)
        primal += self.lam * np.abs(used).sum() + 0.5 * self.ridge * np.vdot(used, used)

        # The residual is a dual point. What fusion cannot absorb of its pull is paid for through
        # the ridge, or removed by shrinking the residual.
        left = np.abs(self._fused(self.activity * residual))
        excess = (np.maximum(left - self.lam, 0) ** 2).sum(axis=1)
        aligned, squares = residual @ self.target, residual @ residual
        shrink = self.lam / left.max() if left.max() > self.lam else 1.0
        dual = shrink * aligned - 0.5 * shrink**2 * squares
        if self.ridge:
            dual = max(dual, aligned - 0.5 * squares - excess.sum() / (2 * self.ridge))
        return float(primal), float(dual), excess


def _working_set(weights: Floats, excess: Floats) -> Bools:
    """The columns in use, and at most as many again of the worst violators."""
    used = np.count_nonzero(weights, axis=1) > 0
    waiting = np.flatnonzero(~used & (excess > 0))
    room = max(_FEWEST_ENTERING, int(used.sum()))
    used[waiting[np.argsort(-excess[waiting], kind="stable")[:room]]] = True
    return used


def _solve_shifted(rows: Floats, right: Floats) -> Floats:
    """(I + rowsᵀ rows)⁻¹ right, through the smaller of the two Gram matrices."""
    if len(rows) >= len(right):
        return np.linalg.solve(rows.T @ rows + np.eye(len(right)), right)
    return right - np.linalg.solve(rows @ rows.T + np.eye(len(rows)), rows @ right) @ rows
