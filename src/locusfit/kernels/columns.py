"""Single passes over the columns of a dense matrix, in either memory order."""

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import kernel, vector_kernel


@vector_kernel
def shifted_moments(
    matrix: Floats, by_row: bool, weights: Floats, origin: int, first: Floats, second: Floats
) -> None:
    """Add up the weighted moments of each column (or row) about its entry at `origin`.

    A constant gives exactly zero, and a large mean costs no precision.
    """
    for i in range(len(matrix)):
        row = matrix[i]
        if by_row:
            shift, total, squares = row[origin], 0.0, 0.0
            for t in range(len(row)):
                total += weights[t] * (row[t] - shift)
                squares += weights[t] * (row[t] - shift) ** 2
            first[i], second[i] = total, squares
        else:
            weight, shifts = weights[i], matrix[origin]
            for t in range(len(row)):
                difference = row[t] - shifts[t]
                first[t] += weight * difference
                second[t] += weight * difference**2


@kernel
def gather_columns(
    matrix: Floats, columns: Ints, means: Floats, factors: Floats, out: Floats
) -> None:
    """out[i] = the centred and scaled column columns[i], in strips that stay in cache."""
    for start in range(0, len(matrix), 32):
        strip = matrix[start : start + 32]
        for i in range(len(columns)):
            j, row = columns[i], out[i, start:]
            mean, factor = means[j], factors[j]
            for t in range(len(strip)):
                row[t] = (strip[t, j] - mean) * factor


@kernel
def column_distances(
    matrix: Floats, left: Ints, right: Ints, slopes: Floats, shifts: Floats, out: Floats
) -> None:
    """Add up |column left[i] − slopes[i] × column right[i] − shifts[i]|."""
    for t in range(len(matrix)):
        for i in range(len(left)):
            out[i] += abs(matrix[t, left[i]] - slopes[i] * matrix[t, right[i]] - shifts[i])
