"""Summaries of runs of sorted null maxima."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import vector_kernel


@vector_kernel
def root_moments(squares: Floats, edges: Ints) -> tuple[Floats, Floats]:
    """In each row, the mean and standard deviation of the square roots between the edges."""
    mean = np.empty((len(squares), len(edges) - 1))
    spread = np.empty_like(mean)
    for i in range(len(squares)):
        for k in range(len(edges) - 1):
            first, after = np.uint64(edges[k]), np.uint64(edges[k + 1])
            lowest, total, squared = np.sqrt(squares[i, first]), 0.0, 0.0
            for j in range(first, after):
                above = np.float64(np.sqrt(squares[i, j]) - lowest)
                total += above
                squared += above * above
            shift = total / (after - first)
            mean[i, k] = lowest + shift
            spread[i, k] = np.sqrt(max(squared / (after - first) - shift * shift, 0))
    return mean, spread
