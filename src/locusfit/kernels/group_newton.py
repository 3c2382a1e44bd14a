"""A quadratic with a sparse-group penalty: block descent finds the support, Newton finishes."""

import math
from typing import NamedTuple

import numpy as np
from numba import intp  # a bare literal would compile each callee a second time

from locusfit.arrays import Floats, Ints
from locusfit.kernels.cholesky import dot, factorise, solve_backward, solve_forward, subtract_rows
from locusfit.kernels.compiled import borrowing_kernel, scalar_step


class Blocks(NamedTuple):
    """Σ over blocks x = β[starts[g]:starts[g + 1]] of l1 ‖x‖₁ + norm ‖x‖₂ + ridge ‖x‖² / 2."""

    starts: Ints
    l1: Floats
    norm: Floats
    ridge: Floats


@scalar_step
def _sweep(
    hessian: Floats, blocks: Blocks, bounds: Floats, beta: Floats, pull: Floats, work: Floats
) -> float:
    """One proximal step on each block. Returns the largest violation that it met."""
    worst = 0.0
    for g in range(len(bounds)):
        start, end, bound = blocks.starts[g], blocks.starts[g + 1], bounds[g]
        length = 0.0
        for j in range(start, end):
            value = bound * beta[j] + pull[j]
            work[j] = math.copysign(max(abs(value) - blocks.l1[g], 0.0), value)
            length += work[j] ** 2
        length = math.sqrt(length)
        keep = 1 - blocks.norm[g] / length if length > blocks.norm[g] else 0.0
        for j in range(start, end):
            new = keep * work[j] / (bound + blocks.ridge[g])
            change, beta[j] = new - beta[j], new
            if change != 0:
                worst = max(worst, (bound + blocks.ridge[g]) * abs(change))
                for m in range(len(pull)):
                    pull[m] -= change * hessian[j, m]
    return worst


@scalar_step
def _newton_direction(
    hessian: Floats, blocks: Blocks, beta: Floats, pull: Floats, upper: Floats, support: Ints,
    work: Floats, direction: Floats,
) -> int:  # fmt: skip
    """Newton's step on the non-zero coefficients, where the penalty is smooth."""
    size, right, solved = intp(0), work[0], work[1]
    for g in range(len(blocks.l1)):
        start, end, first = blocks.starts[g], blocks.starts[g + 1], size
        length = math.sqrt(dot(beta[start:end], beta[start:end]))
        if length == 0 and blocks.norm[g] > 0:
            continue
        bend = blocks.norm[g] / length if blocks.norm[g] > 0 else 0.0
        for j in range(start, end):
            if beta[j] == 0 and blocks.l1[g] > 0:
                continue
            support[size] = j
            for i in range(size + 1):
                upper[i, size] = hessian[j, support[i]]
            for i in range(first, size + 1 if bend > 0 else 0):
                upper[i, size] -= bend * (beta[j] / length) * (beta[support[i]] / length)
            upper[size, size] += bend + blocks.ridge[g]
            slope = (bend + blocks.ridge[g]) * beta[j] + math.copysign(blocks.l1[g], beta[j])
            right[size] = pull[j] - slope
            size += 1
    factorise(upper, size, solved)
    solve_forward(upper, size, right)
    solve_backward(upper, size, right, solved)
    for j in range(len(beta)):
        direction[j] = 0.0
    for i in range(size):
        direction[support[i]] = solved[i]
    return size


@scalar_step
def _try_step(
    blocks: Blocks, beta: Floats, direction: Floats, share: float, change: Floats
) -> tuple[float, float]:
    """Fill `change` for a step that stops whatever would pass zero.

    Returns the penalty's increase, and the share of the direction at which zero is first reached.
    """
    increase, first_zero = 0.0, np.inf
    for g in range(len(blocks.l1)):
        start, end = blocks.starts[g], blocks.starts[g + 1]
        squares = dot(beta[start:end], beta[start:end])
        outward = dot(beta[start:end], direction[start:end])
        block_zero = -squares / outward if outward < 0 and blocks.norm[g] > 0 else np.inf
        growth = new_squares = 0.0
        for j in range(start, end):
            zero = block_zero
            if blocks.l1[g] > 0 and beta[j] * direction[j] < 0:
                zero = min(zero, -beta[j] / direction[j])
            first_zero = min(first_zero, zero)
            change[j] = -beta[j] if zero <= share else share * direction[j]
            increase += blocks.l1[g] * change[j] * math.copysign(1.0, beta[j])
            growth += change[j] * (2 * beta[j] + change[j])
            new_squares += (beta[j] + change[j]) ** 2
        lengths = math.sqrt(squares) + math.sqrt(new_squares) + 1e-300
        increase += growth * (blocks.norm[g] / lengths + 0.5 * blocks.ridge[g])
    return increase, first_zero


def minimise_blocks(
    hessian: Floats, blocks: Blocks, tolerance: float, beta: Floats, pull: Floats
) -> None:
    """Move `beta` to the minimum. `pull` is minus the quadratic's gradient, and is kept so."""
    scratch = (np.empty(hessian.shape), np.empty((6, len(beta))), np.empty(len(beta), np.int64))
    _minimise(hessian, blocks, tolerance, beta, pull, *scratch)


@borrowing_kernel
def _minimise(
    hessian: Floats, blocks: Blocks, tolerance: float, beta: Floats, pull: Floats, upper: Floats,
    work: Floats, support: Ints,
) -> None:  # fmt: skip
    count, bounds = len(beta), work[5, : len(blocks.l1)]
    direction, change, response = work[2], work[3], work[4]
    for g in range(len(bounds)):  # Gershgorin's bound on the block's largest eigenvalue
        bounds[g] = 1e-300
        for j in range(blocks.starts[g], blocks.starts[g + 1]):
            total = 0.0
            for m in range(blocks.starts[g], blocks.starts[g + 1]):
                total += abs(hessian[j, m])
            bounds[g] = max(bounds[g], total)
    for attempt in range(100):
        for _ in range(3 + attempt + count // 16):  # together about the cost of a Newton step
            if _sweep(hessian, blocks, bounds, beta, pull, work[0]) <= tolerance:
                return
        for _ in range(count):
            size = _newton_direction(hessian, blocks, beta, pull, upper, support, work, direction)
            share, shrunk = 1.0, False
            for _ in range(30):
                increase, first_zero = _try_step(blocks, beta, direction, share, change)
                for j in range(count):
                    response[j] = 0.0
                subtract_rows(hessian, support[:size], change, response)
                if increase <= dot(change, pull) + 0.5 * dot(change, response):
                    for j in range(count):
                        beta[j] += change[j]
                        pull[j] += response[j]
                    shrunk = first_zero <= share
                    break
                stop_at_zero = first_zero < share and (share < 0.1 or first_zero > share / 4)
                share = first_zero if stop_at_zero else share / 4
            if not shrunk:
                break
