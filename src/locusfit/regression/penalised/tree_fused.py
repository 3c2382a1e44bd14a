"""Regression whose weights may change along a tree, and pay for each change."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.errors import InputError, counted
from locusfit.kernels.tree_prox import prox_rows
from locusfit.parameters import Values, checked, documented
from locusfit.regression.display import Summarised, Summary, Table, number
from locusfit.regression.numeric import as_floats
from locusfit.regression.penalised import inputs
from locusfit.regression.penalised.solver import GAP
from locusfit.regression.penalised.tree import Tree
from locusfit.regression.penalised.tree_newton import FusedProblem

_PARAMETERS = {
    "X": "A row for each node. It is neither centred nor scaled here, and nor is y.",
    "y": "A value for each node.",
    "tree": "A `Tree`, or (parent, child) pairs of row numbers.",
    "lam": "The strength of the lasso penalty.",
    "fusion": "From 0 to infinity, which gives each connected tree one set of weights.",
    "ridge": "The strength of the ridge penalty; `lam` unless given.",
    "observed": "Nodes that are False keep their weights and penalties but add no error, and "
    "their y may be NaN.",
    "start": "A fit to a similar problem, which saves steps.",
    "tolerance": "The largest relative duality gap to accept.",
}


@dataclass(frozen=True, repr=False, eq=False)
class TreeFit(Summarised):
    """The result of `tree_fused_lasso`. `coef` is nodes by columns."""

    coef: Floats  # node by column
    fitted: Floats  # per node, with the node's own weights
    observed: Bools
    objective: float
    certificate: float  # the relative duality gap
    lam: float
    fusion: float
    ridge: float
    steps: int  # Newton steps taken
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


@checked
@documented(_PARAMETERS)
def tree_fused_lasso(
    X: Values,
    y: Values,
    tree: Tree | Values,
    lam: float,
    fusion: float,
    *,
    ridge: float | None = None,
    observed: Values | None = None,
    start: TreeFit | None = None,
    tolerance: float = 1e-6,
) -> TreeFit:
    """Minimise Σₜ (yₜ − Xₜ·wₜ)² / 2 + lam ‖w‖₁ + ridge ‖w‖² / 2 + fusion Σ_edges ‖wₜ − w_parent‖₁.

    Each node t has its own weights wₜ.
    """
    tree, activity, target, seen, names = _read(X, y, tree, observed)
    ridge = lam if ridge is None else ridge
    if not (0 <= lam < np.inf and 0 <= ridge < np.inf and fusion >= 0 and lam + ridge > 0):
        raise InputError("lam, ridge and fusion must not be negative, nor lam and ridge both zero.")
    if start is not None and start.coef.shape != activity.T.shape:
        raise InputError("start was fitted to other nodes or columns.")
    problem = FusedProblem(tree, activity, target, float(lam), float(ridge), float(fusion))
    weights = np.zeros(activity.shape)
    if start is not None:
        weights[:] = start.coef[tree.order].T
    objective, gap, steps = problem.minimise(weights, tolerance)
    coef = np.empty(activity.T.shape)
    coef[tree.order] = weights.T
    coef.setflags(write=False)
    fitted = (_dense(X)[0] * coef).sum(axis=1)
    return TreeFit(coef, fitted, seen, objective, gap, lam, fusion, ridge, steps, tree, names)


@checked
@documented(_PARAMETERS)
def tree_lambda_max(
    X: Values,
    y: Values,
    tree: Tree | Values,
    fusion: float = np.inf,
    *,
    observed: Values | None = None,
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
    values = as_floats(y, "y")
    values = np.where(seen, values.ravel(), 0) if values.size == n else values
    target = inputs.as_vector(values, "y", n, "nodes")[tree.order]
    activity = np.ascontiguousarray((matrix * seen[:, None])[tree.order].T)
    return tree, activity, target, seen, names
