"""An upper Cholesky factor R, with R'R = H, that gains and loses columns.

R is the top left `size` by `size` corner of a larger array. Loops take four rows at a time, which
shares the loads of the vector they are combined with.
"""

import math

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import vector_step

# A column that depends on the earlier ones gets this share of its diagonal as a pivot. A Newton
# step then runs far along the flat direction, until a coefficient reaches zero and leaves.
PIVOT_FLOOR = 1e-11
STRIP = 8


@vector_step
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@vector_step
def dot_rows(rows: Floats, which: Ints, vector: Floats, out: Floats) -> None:
    """out[i] = rows[which[i]] · vector, in the precision of `vector`."""
    last = len(which) - 1
    for i in range(0, last + 1, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = rows[which[i]], rows[which[j]], rows[which[k]], rows[which[m]]
        sa = sb = sc = sd = vector.dtype.type(0)
        for t in range(len(vector)):
            sa += a[t] * vector[t]
            sb += b[t] * vector[t]
            sc += c[t] * vector[t]
            sd += d[t] * vector[t]
        out[i], out[j], out[k], out[m] = sa, sb, sc, sd


@vector_step
def subtract_rows(rows: Floats, which: Ints, amounts: Floats, out: Floats) -> None:
    """out −= Σ amounts[j] · rows[j] over j in `which`."""
    whole = len(which) // 4 * 4
    for i in range(0, whole, 4):
        h, j, k, m = which[i], which[i + 1], which[i + 2], which[i + 3]
        a, b, c, d = rows[h], rows[j], rows[k], rows[m]
        wa, wb, wc, wd = amounts[h], amounts[j], amounts[k], amounts[m]
        for t in range(len(out)):
            out[t] -= wa * a[t] + wb * b[t] + wc * c[t] + wd * d[t]
    for i in range(whole, len(which)):
        a, wa = rows[which[i]], amounts[which[i]]
        for t in range(len(out)):
            out[t] -= wa * a[t]


@vector_step
def factorise(upper: Floats, size: int, diagonal: Floats) -> None:
    """Replace the upper triangle of H by R. `diagonal` is scratch."""
    for start in range(0, size, STRIP):
        end = min(start + STRIP, size)
        for i in range(start, end):
            diagonal[i - start] = upper[i, i]
            for m in range(start, i):  # unused, but passed over: keep it an ordinary number
                upper[i, m] = 0.0
        for m in range(0, start, 4):  # finished rows are fetched once for the whole strip
            a, b = upper[m, start:size], upper[m + 1, start:size]
            c, d = upper[m + 2, start:size], upper[m + 3, start:size]
            for i in range(end - start):
                row, wa, wb, wc, wd = upper[start + i, start:size], a[i], b[i], c[i], d[i]
                for t in range(len(row)):
                    row[t] = row[t] - wa * a[t] - wb * b[t] - wc * c[t] - wd * d[t]
        for i in range(start, end):
            row = upper[i, i:size]
            for m in range(start, i):
                a = upper[m, i:size]
                wa = a[0]
                for t in range(len(row)):
                    row[t] -= wa * a[t]
            row[0] = max(row[0], PIVOT_FLOOR * diagonal[i - start] + 1e-300)
            inverse = 1 / math.sqrt(row[0])
            for t in range(len(row)):
                row[t] *= inverse


@vector_step
def solve_forward(upper: Floats, size: int, x: Floats) -> None:
    """x ← R'⁻¹x."""
    for i in range(0, size, 4):
        end = min(i + 4, size)
        for j in range(i, end):
            x[j] /= upper[j, j]
            for m in range(j + 1, end):
                x[m] -= x[j] * upper[j, m]
        if end < size:
            a, b = upper[i, end:size], upper[i + 1, end:size]
            c, d = upper[i + 2, end:size], upper[i + 3, end:size]
            wa, wb, wc, wd, rest = x[i], x[i + 1], x[i + 2], x[i + 3], x[end:size]
            for t in range(len(rest)):
                rest[t] -= wa * a[t] + wb * b[t] + wc * c[t] + wd * d[t]


@vector_step
def solve_backward(upper: Floats, size: int, x: Floats, out: Floats) -> None:
    """out = R⁻¹x."""
    for j in range(size):
        out[j] = x[j]
    for i in range((size - 1) // 4 * 4, -1, -4):
        end = min(i + 4, size)
        if end < size:
            a, b = upper[i, end:size], upper[i + 1, end:size]
            c, d = upper[i + 2, end:size], upper[i + 3, end:size]
            rest = out[end:size]
            sa = sb = sc = sd = 0.0
            for t in range(len(rest)):
                sa += a[t] * rest[t]
                sb += b[t] * rest[t]
                sc += c[t] * rest[t]
                sd += d[t] * rest[t]
            out[i] -= sa
            out[i + 1] -= sb
            out[i + 2] -= sc
            out[i + 3] -= sd
        for j in range(end - 1, i - 1, -1):
            for m in range(j + 1, end):
                out[j] -= upper[j, m] * out[m]
            out[j] /= upper[j, j]


@vector_step
def delete_column(upper: Floats, size: int, position: int, forward: Floats, carry: Floats) -> None:
    """Remove a column by Givens rotations, which also keep `forward` equal to R'⁻¹b."""
    for i in range(position):
        row = upper[i, position:size]
        for t in range(len(row) - 1):
            row[t] = row[t + 1]
    # Each rotation finishes row i and leaves the rest of it in `carry`, so nothing moves twice.
    for i in range(position + 1, size):
        carry[i] = upper[position, i]
    for i in range(position, size - 1):
        above, below = carry[i + 1 : size], upper[i + 1, i + 1 : size]
        done = upper[i, i : size - 1]
        inverse = 1 / math.sqrt(above[0] ** 2 + below[0] ** 2)
        cos, sin = above[0] * inverse, below[0] * inverse
        for t in range(len(done)):
            a, b = above[t], below[t]
            done[t] = cos * a + sin * b
            above[t] = cos * b - sin * a
        a, b = forward[i], forward[i + 1]
        forward[i], forward[i + 1] = cos * a + sin * b, cos * b - sin * a
