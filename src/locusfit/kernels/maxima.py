"""Runs a program from `kernels.differences` against many permutations, keeping the largest r².

A table is samples by permutations, a whole number of `LANES` wide, and each column sums to zero.
`best` is blocks of lanes by segments by lanes, and is raised in place.
"""

import math
from typing import Any

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels.compiled import inlined, kernel
from locusfit.kernels.differences import (
    DIFFERENCE_END,
    DIFFERENCE_ROW,
    EXTRA_ROWS,
    OWN_ROW,
    PARENT,
    REMAINDER_END,
)
from locusfit.kernels.lanes import (
    LANES,
    add,
    add_scaled,
    divide,
    filled,
    filled_like,
    larger,
    load,
    multiply,
    store,
)

Program = tuple[Ints, Ints, Floats]
_CACHE_LINE = 64
_LEAST_UNEXPLAINED = 1e-6


def aligned_zeros(*shape: int) -> Floats:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    raw = np.zeros(size + _CACHE_LINE // 4, np.float32)
    return raw[-raw.ctypes.data % _CACHE_LINE // 4 :][:size].reshape(shape)


def workspace(samples: int) -> Floats:
    return aligned_zeros(samples + EXTRA_ROWS, LANES)


@inlined
def take_block(table: Array, block: int, work: Array) -> None:
    blocks = table.shape[1] // work.shape[1]
    for s in range(len(table)):
        store(work, s, load(table, s * blocks + block))


@inlined
def run_whole_part(steps: Ints, rows: Ints, weights: Array, i: int, work: Array) -> Any:
    """As `run_step`, without the terms for values that are not whole."""
    total = filled_like(work, 0)
    first = np.uint32(steps[i - 1, REMAINDER_END] if i else 0)
    for term in range(first, np.uint32(steps[i, DIFFERENCE_END])):
        total = add_scaled(total, weights[term], load(work, rows[term]))
    parent = load(work, steps[i, PARENT])
    store(work, steps[i, DIFFERENCE_ROW], total)
    total = add(total, parent)
    store(work, steps[i, OWN_ROW], total)
    return total


@inlined
def run_step(steps: Ints, rows: Ints, weights: Floats, i: int, work: Floats) -> Any:
    """The dot products of variant `i` with the block of columns in `work`."""
    total = run_whole_part(steps, rows, weights, i, work)
    for term in range(np.uint32(steps[i, DIFFERENCE_END]), np.uint32(steps[i, REMAINDER_END])):
        total = add_scaled(total, weights[term], load(work, rows[term]))
    return total


@kernel
def single_maxima(
    program: Program, table: Floats, work: Floats, scale: Floats, segment: Ints, best: Floats
) -> None:
    """r² is the squared dot product times `scale`."""
    steps, rows, weights = program
    for block in range(len(best)):
        take_block(table, block, work)
        first = block * best.shape[1]
        for i in range(len(steps)):
            dot = run_step(steps, rows, weights, i, work)
            r2 = multiply(multiply(dot, dot), filled(scale[i]))
            store(best, first + segment[i], larger(r2, load(best, first + segment[i])))


@kernel
def pair_maxima(
    programs: tuple[Program, Program],
    tables: tuple[Floats, Floats],
    works: tuple[Floats, Floats],
    mix: Floats,
    partial: bool,
    segment: Ints,
    best: Floats,
) -> None:
    """Two dot products a and b give u = mix₀a + mix₁b and v = mix₂a + mix₃b.

    r² is u² + v², or with `partial` v² / (1 - u²).
    """
    (steps_a, rows_a, weights_a), (steps_b, rows_b, weights_b) = programs
    work_a, work_b = works
    for block in range(len(best)):
        take_block(tables[0], block, work_a)
        take_block(tables[1], block, work_b)
        first = block * best.shape[1]
        for i in range(len(steps_a)):
            a = run_step(steps_a, rows_a, weights_a, i, work_a)
            b = run_step(steps_b, rows_b, weights_b, i, work_b)
            u = add_scaled(multiply(a, filled(mix[i, 0])), mix[i, 1], b)
            v = add_scaled(multiply(a, filled(mix[i, 2])), mix[i, 3], b)
            if partial:
                unexplained = add_scaled(filled(1), -1, multiply(u, u))
                r2 = divide(multiply(v, v), larger(unexplained, filled(_LEAST_UNEXPLAINED)))
            else:
                r2 = add(multiply(u, u), multiply(v, v))
            store(best, first + segment[i], larger(r2, load(best, first + segment[i])))


@kernel
def dense_maxima(dots: Floats, scale: Floats, segment: Ints, best: Floats) -> None:
    """As `single_maxima`, from dot products (variants by permutations) that BLAS computed."""
    for i in range(len(dots)):
        for block in range(len(best)):
            dot, at = load(dots, i * len(best) + block), block * best.shape[1] + segment[i]
            store(best, at, larger(multiply(multiply(dot, dot), filled(scale[i])), load(best, at)))


@kernel
def window_maxima(best: Floats, ends: Ints, segments: Ints, out: Floats, first: int) -> None:
    """Window k's maxima over `segments[ends[k] : ends[k + 1]]`, from block `first` of `out`."""
    for block in range(len(best)):
        for window in range(len(out)):
            top = filled(0)
            for k in range(ends[window], ends[window + 1]):
                top = larger(load(best, block * best.shape[1] + segments[k]), top)
            store(out, window * (out.shape[1] // LANES) + first + block, top)
