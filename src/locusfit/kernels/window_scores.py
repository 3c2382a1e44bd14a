"""One phenotype's scores at the variants of its window."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import brief_kernel


@brief_kernel
def r2(dots: Floats, weights: Floats, rows: Ints, largest: float) -> Floats:
    """For tests of one term, whose `weights` are variants by 1."""
    out = np.empty(len(rows))
    for k in range(len(rows)):
        out[k] = min((dots[k] * weights[np.uint64(rows[k]), 0]) ** 2, largest)
    return out


@brief_kernel
def first_best(scores: Floats, tied: float) -> int:
    """The first score that is within the share `tied` of the largest."""
    top = 0.0
    for score in scores:
        if score > top:
            top = score
    for k in range(len(scores)):
        if scores[k] >= top * (1 - tied):
            return k
    return 0
