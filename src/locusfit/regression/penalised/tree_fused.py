"""Regression whose weights may change along a tree, and pay for each change."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.errors import ConvergenceError, InputError, counted
from locusfit.kernels.tree_prox import fused_descent, prox_rows, scratch_for
from locusfit.regression.display import Summarised, Summary, Table, number
from locusfit.regression.penalised import inputs
from locusfit.regression.penalised.solver import GAP
from locusfit.regression.penalised.tree import Tree

MOST_ROUNDS = 150
STEPS_PER_ROUND = 3000


@dataclass(frozen=True, repr=False, eq=False)
class TreeFit(Summarised):
    coef: Floats  # node by column
    fitted: Floats  # per node, with the node's own weights
    observed: Bools
    objective: float
    certificate: float  # the relative duality gap
    lam: float
    fusion: float
    ridge: float
    steps: int  # proximal gradient steps taken
    tree: Tree
    names: tuple[str, ...] | None

    @property
    def inherited_coef(self) -> Floats:
        """`coef`, with a node without a response taking its nearest observed ancestor's weights."""
        nearest = self.tree.nearest_ancestors(self.observed)
        return self.coef[np.where(nearest < 0, np.arange(len(nearest)), nearest)]

    @property
    def switches(self) -> Floats:
        """Edge by column: the child's weight minus the parent's, with rounding set to zero."""
        change = self.coef[self.tree.edges[:, 1]] - self.coef[self.tree.edges[:, 0]]
        return change * (np.abs(change) > 1e-9 * np.abs(self.coef).max())

    def predict(self, X: Any) -> Floats:
        """The response at every node, by `inherited_coef`."""
        matrix = _dense(X)[0]
        if matrix.shape != self.coef.shape:
            raise InputError(f"X must have the shape {self.coef.shape}, not {matrix.shape}.")
        return (matrix * self.inherited_coef).sum(axis=1)

    def summary(self) -> Summary:
        sizes, switches = np.abs(self.coef).sum(axis=0), np.count_nonzero(self.switches, axis=0)
        rows = [
            (self.names[j] if self.names else str(j), number(sizes[j]), str(switches[j]))
            for j in np.argsort(-sizes, kind="stable")[:10]
            if sizes[j]
        ]
        title = (
            f"Tree-fused lasso: {counted(len(self.coef), 'node')}, {np.count_nonzero(sizes)} of "
            f"{counted(len(sizes), 'column')} used"
        )
        note = (
            f"lambda {number(self.lam)}, fusion {number(self.fusion)}, ridge {number(self.ridge)}; "
            f"{GAP} {self.certificate:.1e}."
        )
        return Summary(title, [Table(("column", "total |weight|", "switches"), rows)], [note])


def tree_fused_lasso(
    X: Any,
    y: Any,
    tree: Any,
    lam: float,
    fusion: float,
    *,
    ridge: float | None = None,
    observed: Any = None,
    start: "TreeFit | None" = None,
    tolerance: float = 1e-6,
) -> TreeFit:
    """Minimise Σₜ (yₜ − Xₜ·wₜ)² / 2 + lam ‖w‖₁ + ridge ‖w‖² / 2 + fusion Σ_edges ‖wₜ − w_parent‖₁.

    X has one row per node and y one value; neither is centred or scaled here. `tree` is a `Tree`,
    or (parent, child) pairs of row numbers. `fusion` runs from 0 to infinity, which gives each
    connected tree one set of weights. `ridge` is `lam` unless given. Nodes that are False in
    `observed` keep their weights and penalties but add no error, and their y may be NaN.
    `start` is a fit to a similar problem, which saves steps.
    """
    tree, activity, target, seen, names = _read(X, y, tree, observed)
    ridge = lam if ridge is None else ridge
    if not (0 <= lam < np.inf and 0 <= ridge < np.inf and fusion >= 0 and lam + ridge > 0):
        raise InputError("lam, ridge and fusion must not be negative, nor lam and ridge both zero.")
    if start is not None and start.coef.shape != activity.T.shape:
        raise InputError("start was fitted to other nodes or columns.")
    problem = _Fused(tree, activity, target, float(lam), float(ridge), float(fusion))
    weights = np.zeros(activity.shape)
    if start is not None:
        weights[:] = start.coef[tree.order].T
    objective, gap, steps = problem.minimise(weights, tolerance)
    coef = np.empty(activity.T.shape)
    coef[tree.order] = weights.T
    coef.setflags(write=False)
    fitted = (_dense(X)[0] * coef).sum(axis=1)
    return TreeFit(coef, fitted, seen, objective, gap, lam, fusion, ridge, steps, tree, names)


def tree_lambda_max(
    X: Any, y: Any, tree: Any, fusion: float = np.inf, *, observed: Any = None
) -> float:
    """The smallest `lam` at which every weight is zero; by default under complete fusion."""
    tree, activity, target, _, _ = _read(X, y, tree, observed)
    flows = np.zeros((len(activity), len(tree.forest.extra)))
    return float(np.abs(prox_rows(tree.forest, activity * target, float(fusion), flows)).max())


def _dense(X: Any) -> tuple[Floats, tuple[str, ...] | None]:
    matrix, names = inputs.as_matrix(X.toarray() if hasattr(X, "toarray") else X)
    inputs.require_finite(matrix, "X", names)
    return matrix, names


def _read(
    X: Any, y: Any, tree: Any, observed: Any
) -> tuple[Tree, Floats, Floats, Bools, tuple[str, ...] | None]:
    """Columns by nodes, in the kernel's order, with zeros where there is no response."""
    matrix, names = _dense(X)
    n = len(matrix)
    tree = tree if isinstance(tree, Tree) else Tree.from_edges(tree, n)
    if len(tree.nodes) != n:
        raise InputError(f"X has {counted(n, 'row')}, but the tree has {len(tree.nodes)} nodes.")
    seen = inputs.as_weights(observed, "observed", n, "nodes") > 0
    values = inputs.as_floats(y, "y")
    values = np.where(seen, values.ravel(), 0) if values.size == n else values
    target = inputs.as_vector(values, "y", n, "nodes")[tree.order]
    activity = np.ascontiguousarray((matrix * seen[:, None])[tree.order].T)
    return tree, activity, target, seen, names


@dataclass(frozen=True)
class _Fused:
    tree: Tree
    activity: Floats
    target: Floats
    lam: float
    ridge: float
    fusion: float

    def minimise(self, weights: Floats, tolerance: float) -> tuple[float, float, int]:
        """Descend on the columns in use and the worst violators, until the gap closes."""
        flows, dual_flows = np.zeros((2, len(weights), len(self.tree.forest.extra)))
        steps, precision = 0, np.inf
        for _ in range(MOST_ROUNDS):
            primal, dual, excess = self._bounds(weights, dual_flows)
            gap = abs(primal - dual) / primal if 0 < primal < np.inf else float(primal > 0)
            if gap <= tolerance:
                return primal, gap, steps
            used = np.count_nonzero(weights, axis=1) > 0
            waiting = np.flatnonzero(~used & (excess > 0))
            room = max(10, int(used.sum()) // 2)
            used[waiting[np.argsort(-excess[waiting], kind="stable")[:room]]] = True
            # Solve roughly while columns are still entering, and more exactly each time after.
            rough = 0.1 * np.sqrt(excess[waiting].max() if len(waiting) else np.inf)
            precision = min(rough, 0.1 * precision, 0.01 * (self.lam + self.ridge))
            activity, part, part_flows = self.activity[used], weights[used], flows[used]
            curvature = (activity**2).sum(axis=0).max() + self.ridge + 1e-300
            steps += fused_descent(
                self.tree.forest, activity, self.target, self.lam, self.ridge, self.fusion,
                curvature, precision, STEPS_PER_ROUND, part, part_flows,
                part.copy(), np.empty(part.shape), scratch_for(len(self.target)),
            )  # fmt: skip
            weights[used], flows[used] = part, part_flows
            if len(waiting) > 0:
                precision *= 5
        raise ConvergenceError(
            f"The tree-fused fit stopped at a {GAP} of {gap:.1e}, above the tolerance "
            f"{tolerance:g}. Use a larger lam or ridge, or standardised columns."
        )

    def _bounds(self, weights: Floats, flows: Floats) -> tuple[float, float, Floats]:
        """The objective, a lower bound on its minimum, and how far each column exceeds lam."""
        residual = self.target - np.einsum("rt,rt->t", self.activity, weights)
        ends = np.argsort(self.tree.order)[self.tree.edges]
        used = weights[weights.any(axis=1)]
        variation = np.abs(used[:, ends[:, 0]] - used[:, ends[:, 1]]).sum()
        primal = 0.5 * residual @ residual + (self.fusion * variation if variation else 0.0)
        primal += self.lam * np.abs(used).sum() + 0.5 * self.ridge * np.vdot(used, used)

        # The residual is a dual point. What fusion cannot absorb of its pull is paid for through
        # the ridge, or removed by shrinking the residual.
        left = np.abs(prox_rows(self.tree.forest, self.activity * residual, self.fusion, flows))
        excess = (np.maximum(left - self.lam, 0) ** 2).sum(axis=1)
        aligned, squares = residual @ self.target, residual @ residual
        shrink = self.lam / left.max() if left.max() > self.lam else 1.0
        dual = shrink * aligned - 0.5 * shrink**2 * squares
        if self.ridge:
            dual = max(dual, aligned - 0.5 * squares - excess.sum() / (2 * self.ridge))
        return float(primal), float(dual), excess
