"""`kernels.maxima` for tables of int16, of which twice as many fit in a vector.

Sums wrap round, which is exact as long as each variant's own product fits.
"""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import kernel
from locusfit.kernels.differences import DIFFERENCE_END, REMAINDER_END
from locusfit.kernels.lanes import (
    LANES,
    add,
    filled_like,
    fraction_of,
    larger,
    load,
    scaled_size,
    store,
)
from locusfit.kernels.maxima import Program, run_whole_part, take_block

_ONE = 32767  # the size of a correlation of 1
_SHARES = 1 << 16  # fractions are held in these units


@kernel
def in_steps(exact: Floats, step: float) -> Ints:
    """A table in int16. Each rounding error is carried to the next sample, so columns keep their
    sum of zero even where tied values all err alike."""
    out, owed = np.empty(exact.shape, np.int16), np.zeros(exact.shape[1], np.float32)
    for s in range(len(exact)):
        for k in range(exact.shape[1]):
            wanted = exact[s, k] * np.float32(1 / step) + owed[k]
            out[s, k], owed[k] = np.int32(np.rint(wanted)), wanted - np.rint(wanted)
    return out


def program(exact: Program) -> Program:
    """With int16 weights. Those of remainders, which are at most a half, become fractions."""
    steps, rows, weights = exact
    if (steps[:, DIFFERENCE_END] < steps[:, REMAINDER_END]).any():
        fractions = np.minimum(np.rint(weights * _SHARES), _SHARES // 2 - 1)
        weights = np.where(np.abs(weights) < 1, fractions, weights)
    return steps, rows, weights.astype(np.int16)


def gains(scale: Floats, unit: float) -> Ints:
    """What takes products in steps of `unit` to sizes, as a whole number and a fraction.

    `scale` is what takes their squares to r².
    """
    gain = np.sqrt(scale) * np.float32(unit * _ONE)
    both = np.empty((len(gain), 2), np.uint16)
    both[:, 0] = whole = np.floor(gain) + 1
    both[:, 1] = gain / whole * (_SHARES - 1) + 0.5
    return both


@kernel
def maxima(
    program: Program, table: Ints, work: Ints, gains: Ints, segment: Ints, sizes: Ints
) -> None:
    """Raise `sizes` (blocks by segments by lanes) to the variants' absolute correlations."""
    steps, rows, weights = program
    for block in range(len(sizes)):
        take_block(table, block, work)
        first, current, top = block * sizes.shape[1], segment[0], filled_like(work, 0)
        for i in range(len(steps)):
            dot = run_whole_part(steps, rows, weights, i, work)
            middle, end = np.uint32(steps[i, DIFFERENCE_END]), np.uint32(steps[i, REMAINDER_END])
            if middle < end:
                # Missing calls share a weight. Rounded one by one, tied values would all err alike.
                alike, weight = filled_like(work, 0), weights[middle]
                for term in range(middle, end):
                    if weights[term] != weight:
                        dot = add(dot, fraction_of(alike, weight))
                        alike, weight = filled_like(work, 0), weights[term]
                    alike = add(alike, load(work, rows[term]))
                dot = add(dot, fraction_of(alike, weight))
            if segment[i] != current:
                store(sizes, first + current, larger(top, load(sizes, first + current)))
                current, top = segment[i], filled_like(work, 0)
            top = larger(top, scaled_size(dot, gains[i, 0], gains[i, 1]))
        store(sizes, first + current, larger(top, load(sizes, first + current)))


@kernel
def merge(sizes: Ints, best: Floats) -> None:
    """Raise `best` to the r² of `sizes` from `maxima`, which were rounded down."""
    for block in range(len(best)):
        half = np.uint64(block % 2 * LANES)
        for segment in range(best.shape[1]):
            for lane in range(LANES):
                size = sizes[block // 2, segment, half + np.uint64(lane)]
                r = (np.float32(size) + np.float32(0.5)) * np.float32(1 / _ONE)
                best[block, segment, lane] = max(best[block, segment, lane], r * r)
