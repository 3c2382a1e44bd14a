"""The posterior of one effect among many columns, in a single pass over them."""

import numpy as np

from locusfit.arrays import Floats
from locusfit.kernels.compiled import vector_kernel

_NEGLIGIBLE = 1e-20  # of the largest weight so far


@vector_kernel
def posterior_pass(
    columns: Floats,
    residual: Floats,
    log_prior: Floats,
    sharpness: float,
    scores: Floats,
    fitted: Floats,
) -> float:
    """Weigh each row x of `columns` by prior × exp(sharpness × (x·residual)²).

    Fills `scores` with x·residual, and `fitted` with the weighted mean of score × x. Returns the
    log of the weights' sum. Each row is added while it is still in cache, so the sums are
    rescaled whenever a larger weight turns up.
    """
    n = len(residual)
    for i in range(n):
        fitted[i] = 0.0
    largest, total = -np.inf, 0.0
    for j in range(len(columns)):
        column, score = columns[j], 0.0
        for i in range(n):
            score += column[i] * residual[i]
        scores[j] = score
        log_weight = log_prior[j] + sharpness * score * score
        if log_weight > largest:
            factor, largest = np.exp(largest - log_weight), log_weight
            total *= factor
            for i in range(n):
                fitted[i] *= factor
        weight = np.exp(log_weight - largest)
        total += weight
        if weight > _NEGLIGIBLE:
            share = weight * score
            for i in range(n):
                fitted[i] += share * column[i]
    for i in range(n):
        fitted[i] /= total
    return largest + np.log(total)
