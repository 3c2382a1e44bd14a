"""Runs a program from `kernels.differences` in double precision, for exact statistics."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import brief_kernel, kernel, vector_kernel
from locusfit.kernels.differences import DIFFERENCE_END, REMAINDER_END
from locusfit.kernels.lanes import LANES, add_scaled, load, store
from locusfit.kernels.maxima import Program, run_whole_part

WIDTH = LANES // 2


@kernel
def products(program: Program, fills: Floats, work: Floats, out: Floats) -> None:
    """Steps by the `WIDTH` columns that the first rows of `work` hold, for hard calls.

    Their only remainders are missing calls, whose exact value in each step is in `fills`.
    """
    steps, rows, weights = program
    for i in range(len(steps)):
        total = run_whole_part(steps, rows, weights, i, work)
        for term in range(steps[i, DIFFERENCE_END], steps[i, REMAINDER_END]):
            remainder = fills[i] - np.rint(fills[i] - weights[term])
            total = add_scaled(total, remainder, load(work, rows[term]))
        store(out, i, total)


@vector_kernel
def add_squares(found: Floats, totals: Floats) -> None:
    for i in range(len(found)):
        total = 0.0
        for lane in range(WIDTH):
            total += found[i, lane] * found[i, lane]
        totals[i] += total


@brief_kernel
def pick(found: Floats, lane: int, step: Ints, sign: Floats, rows: Ints, out: Floats) -> None:
    """One column of `products` for some variants, each of which is a step times its sign."""
    for k in range(len(rows)):
        row = np.uint64(rows[k])
        out[k] = found[np.uint64(step[row]), lane] * sign[row]
