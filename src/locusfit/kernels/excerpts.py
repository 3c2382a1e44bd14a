"""Cuts a program from `kernels.differences` down to some of its variants.

That is far cheaper than writing those variants as a program of their own.
"""

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.kernels.compiled import inlined, kernel
from locusfit.kernels.differences import (
    DIFFERENCE_END,
    DIFFERENCE_ROW,
    EXTRA_ROWS,
    OWN_ROW,
    PARENT,
    REMAINDER_END,
    SPARE,
    ZERO,
)
from locusfit.kernels.lanes import SLOTS
from locusfit.kernels.maxima import Program


@kernel
def excerpt(program: Program, n: int, wanted: Bools) -> tuple[Ints, Ints, Floats, Bools]:
    """The program for `n` samples with only the terms that `wanted` steps need, and those steps.

    The other steps are left empty. Results that are read later move to as few slots as possible,
    which keeps them in the cache.
    """
    steps, rows, weights = program
    new_steps, new_rows, needed = steps.copy(), rows.copy(), wanted.copy()
    moved = np.full(EXTRA_ROWS, -1, np.int32)  # the new slot of each result that is awaited
    free, spare = np.arange(SLOTS), SLOTS
    moved[ZERO] = ZERO
    for i in range(len(steps) - 1, -1, -1):
        step = new_steps[i]
        for field in (OWN_ROW, DIFFERENCE_ROW):
            slot, step[field] = step[field] - n, n + SPARE
            if moved[slot] >= 0:
                needed[i], step[field], free[spare] = True, n + moved[slot], moved[slot]
                moved[slot], spare = -1, spare + 1
        if not wanted[i] and step[OWN_ROW] == n + SPARE:
            step[PARENT] = n + ZERO
        if not needed[i]:
            continue
        step[PARENT], spare = _await(step[PARENT], n, moved, free, spare)
        for term in range(steps[i - 1, REMAINDER_END] if i else 0, step[DIFFERENCE_END]):
            if rows[term] >= n:
                new_rows[term], spare = _await(rows[term], n, moved, free, spare)
    new_weights, terms = np.empty_like(weights), 0
    for i in range(len(steps)):
        first = steps[i - 1, REMAINDER_END] if i else 0
        new_steps[i, DIFFERENCE_END] = terms + needed[i] * (steps[i, DIFFERENCE_END] - first)
        for term in range(first, steps[i, REMAINDER_END] if needed[i] else first):
            new_rows[terms], new_weights[terms] = new_rows[term], weights[term]
            terms += 1
        new_steps[i, REMAINDER_END] = terms
    return new_steps, new_rows[:terms], new_weights[:terms], needed


@inlined
def _await(row: int, n: int, moved: Ints, free: Ints, spare: int) -> tuple[int, int]:
    """The new row of an earlier result, and the number of slots that are then free."""
    if moved[row - n] < 0:
        spare -= 1
        moved[row - n] = free[spare]
    return n + moved[row - n], spare
