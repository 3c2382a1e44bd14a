"""Two ways to minimise over a working set. A point is the intercepts above the coefficients."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.active_set import Quadratic, active_set_path, workspace
from locusfit.kernels.group_newton import Blocks, minimise_blocks
from locusfit.regression.penalised.design import ScaledDesign
from locusfit.regression.penalised.losses import Loss
from locusfit.regression.penalised.penalties import Penalty, SparseGroup

MOST_NEWTON_STEPS = 60
MOST_GRADIENT_STEPS = 20_000


@dataclass(frozen=True)
class Restricted:
    design: ScaledDesign
    columns: Ints  # each group's are adjacent
    loss: Loss
    offset: Floats
    penalty: Penalty  # on `columns`
    lam: float
    steps: Floats  # the inverse of each column's curvature

    def objective(self, point: Floats, eta: Floats) -> float:
        fit = self.design.weights @ self.loss.values(eta)
        return float(fit + self.lam * self.penalty.value(point[1:]))

    def row_gradient(self, eta: Floats) -> Floats:
        return self.design.weights[:, None] * self.loss.gradient(eta)

    def proximal_step(self, point: Floats, gradient: Floats, steps: Floats) -> Floats:
        moved = point - steps[:, None] * gradient
        moved[1:] = self.penalty.prox(moved[1:], self.lam * steps[1:])
        return moved

    def violation(self, point: Floats, gradient: Floats) -> float:
        moved = self.proximal_step(point, gradient, np.concatenate([[0.0], self.steps]))
        columns = np.abs(moved - point)[1:] / self.steps[:, None]
        return float(columns.max(initial=np.abs(gradient[0]).max()))


def gram_quadratic(gram: Floats, products: Floats, total: float) -> Quadratic:
    """The loss total / 2 − products · β + β' gram β / 2."""
    no_rows, means = np.empty((0, 0), np.float32), np.zeros(len(gram))
    return Quadratic(
        gram, no_rows, 0.0, products, np.empty(0), means, gram.diagonal().copy(), total
    )


def newton(problem: Restricted, point: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Proximal Newton: minimise the loss's quadratic model with the penalty, then backtrack."""
    rows = np.ones((len(point), len(problem.offset)))
    problem.design.rows_of(problem.columns, rows[1:])
    eta = problem.offset + rows.T @ point
    value = problem.objective(point, eta)
    blocks = _blocks(cast(SparseGroup, problem.penalty), problem.lam, point.shape[1])
    for _ in range(MOST_NEWTON_STEPS):
        gradient = rows @ problem.row_gradient(eta)
        if problem.violation(point, gradient) <= tolerance:
            break
        hessian = _hessian(rows, problem.design.weights, problem.loss, eta)
        target = _minimise_model(hessian, gradient.ravel(), point.ravel(), blocks, tolerance)
        target = target.reshape(point.shape)
        for _ in range(60):
            new_eta = problem.offset + rows.T @ target
            new_value = problem.objective(target, new_eta)
            # The last steps gain less than the objective's rounding.
            negligible = np.abs(new_eta - eta).max() < 1e-4
            if new_value <= value * (1 + 1e-13) or negligible:
                break
            target = (point + target) / 2
        point, eta, value = target, new_eta, new_value
    return point, eta


def _blocks(penalty: SparseGroup, lam: float, outputs: int) -> Blocks:
    sizes = np.concatenate([[0, 1], np.bincount(penalty.group)]) * outputs
    levels = np.concatenate([[0.0], lam * penalty.factors])
    norms = penalty.norm * levels * np.concatenate([[0.0], penalty.widths])
    return Blocks(np.cumsum(sizes), penalty.l1 * levels, norms, penalty.ridge * levels)


def _hessian(rows: Floats, weights: Floats, loss: Loss, eta: Floats) -> Floats:
    count, outputs = len(rows), eta.shape[1]
    hessian = np.zeros((count, outputs, count, outputs))
    for (k, m), curvature in loss.curvature(eta).items():
        if k == m:
            scaled = rows * np.sqrt(weights * curvature)
            hessian[:, k, :, k] = scaled @ scaled.T
        else:
            hessian[:, k, :, m] = hessian[:, m, :, k] = (rows * (weights * curvature)) @ rows.T
    square = hessian.reshape(count * outputs, -1)
    # Slight damping keeps flat directions, such as a shift of all classes, where they are.
    square.flat[:: len(square) + 1] = square.diagonal() * (1 + 1e-10) + 1e-20 * square[0, 0]
    return square


def _minimise_model(
    hessian: Floats, gradient: Floats, start: Floats, blocks: Blocks, tolerance: float
) -> Floats:
    beta = start.copy()
    if blocks.norm.any():
        minimise_blocks(hessian, blocks, 0.1 * tolerance, beta, -gradient)
        return beta
    sizes, nothing = np.diff(blocks.starts), np.empty((0, 0))
    l1, l2 = np.repeat(blocks.l1, sizes), np.repeat(blocks.ridge, sizes)
    products = hessian @ start - gradient
    # The model has no sum of squares to measure a gap against; the caller checks the result.
    model = gram_quadratic(hessian, products, float(2 * abs(products @ start) + 1))
    slack = min(tolerance / max(l1.max(), tolerance), 1e-6)
    work = workspace(model, len(beta))
    active_set_path(model, work, l1, l2, np.ones(1), slack, beta, nothing, nothing, np.empty(1))
    return beta


def accelerated_descent(
    problem: Restricted, point: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Proximal gradient steps with momentum and restarts. It never forms a dense matrix."""
    design = problem.design.subset(problem.columns)
    bend = max(
        design.weights @ c for c in problem.loss.curvature(problem.offset + point[0]).values()
    )
    steps = np.concatenate([[1 / bend], problem.steps])

    def predict(at: Floats) -> Floats:
        return problem.offset + at[0] + design.times(at[1:])

    eta = predict(point)
    ahead, ahead_eta, age, share = point, eta, 0, 1.0
    for _ in range(MOST_GRADIENT_STEPS):
        by_row = problem.row_gradient(ahead_eta)
        gradient = np.vstack([by_row.sum(axis=0), design.correlate(by_row)])
        for _ in range(100):
            new = problem.proximal_step(ahead, gradient, share * steps)
            new_eta, move = predict(new), new - ahead
            force = move / (share * steps[:, None])
            # Gradients show the curvature met long after the loss's changes drown in rounding.
            met = np.vdot(problem.row_gradient(new_eta) - by_row, new_eta - ahead_eta)
            if met <= np.vdot(force, move):
                break
            share /= 2
        if np.abs(force).max() <= 0.5 * tolerance:
            return new, new_eta
        age = 0 if np.vdot(force, new - point) < 0 else age + 1
        momentum = age / (age + 3)
        ahead, ahead_eta = new + momentum * (new - point), new_eta + momentum * (new_eta - eta)
        point, eta, share = new, new_eta, share * 1.02
    return point, eta
