"""The exact elastic-net path of a quadratic loss, by an active-set method.

With the signs of the non-zero coefficients fixed, the optimum solves one linear system. A step
goes toward it and stops where a coefficient reaches zero; columns that break the optimality
conditions then enter. The Cholesky factor follows each entry and exit in O(size²).
"""

import math
from typing import NamedTuple

import numpy as np
from numba import intp  # a bare literal would compile each callee a second time

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels.cholesky import (
    PIVOT_FLOOR,
    delete_column,
    dot,
    dot_rows,
    factorise,
    solve_backward,
    solve_forward,
    subtract_rows,
)
from locusfit.kernels.compiled import borrowing_kernel, scalar_step, vector_step

# Of two columns correlated beyond this, only one enters in a round: the other would soon leave.
RIVAL_CORRELATION = 0.5


class Quadratic(NamedTuple):
    """Half a weighted sum of squares, as data or (when `weights` is empty) as a Gram matrix."""

    rows: Floats  # a row per column of the design; or the Gram matrix
    rough_rows: Floats  # the same data in single precision, each row of length at most 1
    row_length: float  # rows = rough_rows × row_length
    target: Floats  # the centred response; or its products with the columns
    weights: Floats  # sum to 1
    means: Floats
    variances: Floats
    total: float  # the sum of squares with no coefficients


class Workspace(NamedTuple):
    upper: Floats  # Cholesky factor of the active columns
    gram: Floats  # their products, by slot, to factorise again when the ridge changes
    slots: Ints
    active: Ints
    signs: Floats
    forward: Floats  # R'⁻¹ × what is left of the optimality conditions
    step: Floats
    is_active: Array
    pull: Floats  # minus the gradient of the loss
    products: Floats
    residual: Floats
    weighted: Floats
    column: Floats
    rough_residual: Floats
    rough_pull: Floats
    watched: Ints
    entering: Ints


def workspace(loss: Quadratic, capacity: int) -> Workspace:
    """Room for `capacity` non-zero coefficients."""
    p, n = loss.rows.shape
    stride = capacity // 16 * 16 + 24  # an odd number of cache lines, so that rows do not collide
    return Workspace(  # type: ignore[call-arg]
        *np.empty((2, capacity, stride)),
        *np.tile(np.arange(capacity), (2, 1)),
        *np.zeros((3, capacity)),
        np.zeros(p, np.bool_),
        *np.zeros((2, p)),
        *np.zeros((3, n)),
        np.zeros(n, np.float32),
        np.zeros(p, np.float32),
        *np.zeros((2, p), np.int64),
    )


@vector_step
def _products_with(loss: Quadratic, work: Workspace, j: int, others: Ints) -> None:
    """The covariances of column j with `others`, into work.products."""
    row, mean, weights, column = loss.rows[j], loss.means[j], loss.weights, work.column
    if len(weights) == 0:
        for i in range(len(others)):
            work.products[i] = row[others[i]]
        return
    for t in range(len(row)):
        column[t] = weights[t] * (row[t] - mean)
    dot_rows(loss.rows, others, column, work.products)


@vector_step
def _update_residual(loss: Quadratic, work: Workspace, size: int, beta: Floats) -> None:
    residual, weighted, target, weights = work.residual, work.weighted, loss.target, loss.weights
    shift = 0.0
    for i in range(size):
        shift += beta[work.active[i]] * loss.means[work.active[i]]
    for t in range(len(residual)):
        residual[t] = target[t] + shift
    subtract_rows(loss.rows, work.active[:size], beta, residual)
    for t in range(len(weights)):
        weighted[t] = weights[t] * residual[t]


@scalar_step
def _update_pull(loss: Quadratic, work: Workspace, which: Ints) -> None:
    if len(loss.weights):
        dot_rows(loss.rows, which, work.weighted, work.products)
    for i in range(len(which)):
        work.pull[which[i]] = work.products[i] if len(loss.weights) else work.residual[which[i]]


@scalar_step
def _watch(loss: Quadratic, work: Workspace, l1: Floats, level: float) -> int:
    """List every inactive column whose pull may exceed level × l1, and make that pull exact."""
    rough, count, unit, margin = len(loss.weights) > 0, 0, 0.0, 0.0
    is_active, watched, rough_pull = work.is_active, work.watched, work.rough_pull
    if rough:
        length = math.sqrt(dot(work.weighted, work.weighted)) + 1e-300
        for t in range(len(work.weighted)):
            work.rough_residual[t] = work.weighted[t] / length
        unit = length * loss.row_length
        # The worst rounding of a single-precision product of two unit vectors, in any order.
        margin = (len(work.weighted) + 4) * 6.1e-8
    for j in range(len(l1)):
        watched[count] = j
        count += not is_active[j]
    if rough:
        dot_rows(loss.rough_rows, watched[:count], work.rough_residual, rough_pull)
    kept = 0
    for i in range(count):
        j = watched[i]
        most = (abs(rough_pull[i]) + margin) * unit if rough else abs(work.residual[j])
        watched[kept] = j
        kept += most > level * l1[j]
    _update_pull(loss, work, watched[:kept])
    return kept


@scalar_step
def _record(loss: Quadratic, work: Workspace, size: int, j: int) -> None:
    """Put column j at position `size`, leaving its products with the others in work.products."""
    _products_with(loss, work, j, work.active[:size])
    gram, slots, products = work.gram, work.slots, work.products
    slot = slots[size]
    for i in range(size):
        gram[slot, slots[i]] = products[i]
    gram[slot, slot] = loss.variances[j]
    work.active[size] = j


@scalar_step
def _refactorise(work: Workspace, size: int, l2: Floats, lam: float) -> None:
    upper, gram, slots = work.upper, work.gram, work.slots
    for i in range(size):
        for m in range(i, size):
            upper[i, m] = gram[slots[m], slots[i]]
        upper[i, i] += lam * l2[work.active[i]]
    factorise(upper, size, work.step)


@scalar_step
def _descend(work: Workspace, size: int, beta: Floats) -> int:
    """Go to the optimum of the active columns, dropping those that reach zero on the way."""
    active, signs, step, slots = work.active, work.signs, work.step, work.slots
    while True:
        solve_backward(work.upper, size, work.forward, step)
        share, leaving = 1.0, intp(-1)
        for i in range(size):
            if step[i] * signs[i] < 0:
                room = max(beta[active[i]] * signs[i], 0.0)
                if room <= share * abs(step[i]):
                    share, leaving = room / abs(step[i]), i
        for i in range(size):
            beta[active[i]] += share * step[i]
            work.forward[i] *= 1 - share
        if leaving < 0:
            return size
        beta[active[leaving]] = 0.0
        work.is_active[active[leaving]] = False
        delete_column(work.upper, size, leaving, work.forward, step)
        size -= 1
        freed = slots[leaving]
        for i in range(leaving, size):
            active[i], signs[i], slots[i] = active[i + 1], signs[i + 1], slots[i + 1]
        slots[size] = freed


@scalar_step
def _admit(
    loss: Quadratic, work: Workspace, size: int, count: int, l1: Floats, l2: Floats, lam: float
) -> int:
    """Add the first `count` of work.entering, the worst violation first. Returns the new size."""
    entering, pull, products, first = work.entering, work.pull, work.products, size
    while count and size < len(work.active):
        j, worst = entering[0], -1.0
        for i in range(count):
            excess = (abs(pull[entering[i]]) - lam * l1[entering[i]]) / l1[entering[i]]
            if excess > worst:
                j, worst = entering[i], excess
        _record(loss, work, size, j)
        solve_forward(work.upper, size, products)
        diagonal = loss.variances[j] + lam * l2[j]
        pivot = diagonal - dot(products[:size], products[:size])
        dependent = pivot < 10 * PIVOT_FLOOR * diagonal
        if dependent and size > first:
            break
        for i in range(size):
            work.upper[i, size] = products[i]
        work.upper[size, size] = root = math.sqrt(max(pivot, PIVOT_FLOOR * diagonal))
        work.signs[size] = sign = 1.0 if pull[j] > 0 else -1.0
        left = pull[j] - sign * lam * l1[j] - dot(products[:size], work.forward[:size])
        work.forward[size] = left / root
        work.is_active[j] = True
        size += 1
        if dependent:
            break
        _products_with(loss, work, j, entering[:count])
        kept = 0
        for i in range(count):
            m = entering[i]
            limit = RIVAL_CORRELATION**2 * diagonal * (loss.variances[m] + lam * l2[m])
            entering[kept] = m
            kept += m != j and (len(loss.weights) == 0 or products[i] ** 2 < limit)
        count = kept
    return size


@scalar_step
def _relative_gap(
    loss: Quadratic, work: Workspace, size: int, beta: Floats, l1: Floats, l2: Floats, lam: float,
    worst: float,
) -> float:  # fmt: skip
    """(primal − dual) / primal, given the largest |pull| / (λ l1) of the inactive columns."""
    squares = dot(work.weighted, work.residual) if len(loss.weights) else loss.total
    penalty = aligned = 0.0
    for i in range(size):
        j = work.active[i]
        if len(loss.weights) == 0:
            squares -= beta[j] * (loss.target[j] + work.pull[j])
        net = work.pull[j] - lam * l2[j] * beta[j]
        squares += lam * l2[j] * beta[j] ** 2
        penalty += lam * l1[j] * abs(beta[j])
        aligned += net * beta[j]
        if l1[j] > 0:
            worst = max(worst, abs(net) / (lam * l1[j]))
    squares, shrink = max(squares, 0.0), 1 / max(worst, 1.0)
    gap = 0.5 * (1 - shrink) ** 2 * squares + penalty - shrink * aligned
    return abs(gap) / (0.5 * squares + penalty + 1e-300)


@borrowing_kernel
def active_set_path(
    loss: Quadratic,
    work: Workspace,
    l1: Floats,
    l2: Floats,
    lambdas: Floats,
    tolerance: float,
    beta: Floats,
    betas: Floats,
    residuals: Floats,
    gaps: Floats,
) -> int:
    """Minimise loss + λ Σ (l1 |β| + l2 β² / 2) for each λ in turn, starting from `beta`.

    Fills `gaps`, and `betas` (given as zeros) and `residuals` unless they are empty. Returns how
    many λ were solved before the workspace ran out or a gap stayed above the tolerance.
    """
    size, has_ridge = intp(0), False
    active, pull, watched = work.active, work.pull, work.watched
    for j in range(len(beta)):
        has_ridge |= l2[j] > 0
        work.is_active[j] = beta[j] != 0 or l1[j] == 0
        if work.is_active[j]:
            if size == len(active):
                return 0
            _record(loss, work, size, j)
            work.signs[size] = 0.0 if l1[j] == 0 else 1.0 if beta[j] > 0 else -1.0
            size += 1
    _update_residual(loss, work, size, beta)
    _update_pull(loss, work, active[:size])
    count = intp(0)
    for index in range(len(lambdas)):
        lam, following = lambdas[index], lambdas[min(index + 1, len(lambdas) - 1)]
        if index == 0 or has_ridge:
            _refactorise(work, size, l2, lam)
        gap, restart, refinements = np.inf, True, 0
        for _ in range(200 + 20 * len(active)):
            if restart:
                for i in range(size):
                    j = active[i]
                    work.forward[i] = pull[j] - lam * (l1[j] * work.signs[i] + l2[j] * beta[j])
                solve_forward(work.upper, size, work.forward)
            size = _descend(work, size, beta)
            _update_residual(loss, work, size, beta)
            _update_pull(loss, work, watched[:count])
            entering, worst = intp(0), 0.0
            for everywhere in range(2):
                if everywhere:  # the strong rule picks the columns to watch at the next λ
                    count = _watch(loss, work, l1, max(2 * following - lam, 0.85 * lam))
                for i in range(count):
                    j = watched[i]
                    if not work.is_active[j]:
                        worst = max(worst, abs(pull[j]) / (lam * l1[j]))
                        if abs(pull[j]) > lam * l1[j] * (1 + 0.01 * tolerance):
                            work.entering[entering] = j
                            entering += 1
                if entering:
                    break
            restart = entering == 0
            if entering:
                if size == len(active):
                    return index
                size = _admit(loss, work, size, entering, l1, l2, lam)
                continue
            _update_pull(loss, work, active[:size])
            gap = _relative_gap(loss, work, size, beta, l1, l2, lam, worst)
            refinements += 1
            if gap <= tolerance or refinements == 5:
                break
        if not gap <= tolerance:
            return index
        gaps[index] = gap
        for i in range(size if len(betas) else 0):
            betas[index, active[i]] = beta[active[i]]
        for t in range(residuals.shape[1]):
            residuals[index, t] = work.residual[t]
    return len(lambdas)
