"""Single passes over a variants-by-samples matrix, in which NaN or `missing` marks a gap."""

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels.compiled import inlined, vector_kernel


@inlined
def _present(value: float, missing: float) -> bool:
    return (value == value) & (value != missing)


@vector_kernel
def tally_calls(calls: Ints) -> tuple[Ints, Floats]:
    """The number of 0s, 1s and 2s in each row, and the sum of those."""
    classes, total = np.empty((len(calls), 3), np.int64), np.empty(len(calls))
    for i in range(len(calls)):
        none = one = two = np.int32(0)
        for s in range(calls.shape[1]):
            none = np.int32(none + (calls[i, s] == 0))
            one = np.int32(one + (calls[i, s] == 1))
            two = np.int32(two + (calls[i, s] == 2))
        classes[i, 0], classes[i, 1], classes[i, 2], total[i] = none, one, two, one + 2 * two
    return classes, total


@vector_kernel
def tally_dosages(dosages: Floats) -> tuple[Ints, Floats]:
    """As `tally_calls`, with each value in its nearest class."""
    classes, total = np.empty((len(dosages), 3), np.int64), np.empty(len(dosages))
    for i in range(len(dosages)):
        called = none = two = 0
        running = 0.0
        for s in range(dosages.shape[1]):
            value = dosages[i, s]
            called += value == value
            none += value <= 0.5
            two += value >= 1.5
            running += value if value == value else 0.0
        classes[i, 0], classes[i, 1], classes[i, 2] = none, called - none - two, two
        total[i] = running
    return classes, total


@vector_kernel
def centred(values: Array, missing: float, rows: Ints, mean: Floats) -> Floats:
    """The rows less their means, in float64, with 0 in the gaps."""
    out = np.empty((len(rows), values.shape[1]))
    for i, row in enumerate(rows):
        centre = mean[row]
        for s in range(values.shape[1]):
            value = np.float64(values[row, s])
            out[i, s] = value - centre if _present(value, missing) else 0.0
    return out


@vector_kernel
def signatures(
    values: Array, missing: float, rows: Ints, origin: Floats, fill: Floats, probe: Floats
) -> Floats:
    """Each row less its origin, times `probe`. Equal rows give equal bits, unlike in BLAS."""
    out = np.empty(len(rows))
    for i, row in enumerate(rows):
        zero, gap, total = origin[row], fill[row], 0.0
        for s in range(values.shape[1]):
            value = np.float64(values[row, s])
            total += ((value if _present(value, missing) else gap) - zero) * probe[s]
        out[i] = total
    return out
