"""The sparse columns of a Cholesky factor whose last columns are dense, and left to LAPACK.

Column j has `values` in the ascending `rows[edges[j]:edges[j + 1]]`, its diagonal first. The dense
corner is the upper triangle of `corner`. Below its diagonal, a column's rows are among those of
each column that it updates, so one forward walk finds them.
"""

import math

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import borrowing_kernel

_DENSE_SHARE = 1 / 6  # of the rows left: a fuller column is quicker in LAPACK


@borrowing_kernel
def fill_pattern(starts: Ints, entries: Ints, edges: Ints, rows: Ints, work: Ints) -> int:
    """Fill `edges` and unsorted `rows` from a symmetric matrix's columns. `work` starts at −1.

    Returns the number of sparse columns, or −1 if `rows` is too short.
    """
    size, seen, child, sibling = len(edges) - 1, work[0], work[1], work[2]
    for j in range(size):
        top, parent = edges[j] + 1, size
        if top + size > len(rows):
            return -1
        rows[top - 1] = seen[j] = j
        source, earlier = entries[starts[j] : starts[j + 1]], child[j]
        while True:
            for i in source:
                if i > j and seen[i] != j:
                    rows[top], seen[i], parent = i, j, min(parent, i)
                    top += 1
            if earlier < 0:
                break
            source, earlier = rows[edges[earlier] : edges[earlier + 1]], sibling[earlier]
        if top - edges[j] > _DENSE_SHARE * (size - j):
            return j
        edges[j + 1] = top
        if parent < size:
            sibling[j], child[parent] = child[parent], j
    return size


@borrowing_kernel
def eliminate(edges: Ints, rows: Ints, values: Floats, corner: Floats) -> None:
    """Factorise the sparse columns in place, leaving their Schur complement in `corner`."""
    count = len(edges) - 1
    for j in range(count):
        first, end = edges[j], edges[j + 1]
        values[first] = math.sqrt(values[first])
        for a in range(first + 1, end):
            values[a] /= values[first]
        for a in range(first + 1, end):
            if rows[a] >= count:
                for b in range(a, end):
                    corner[rows[a] - count, rows[b] - count] -= values[a] * values[b]
                continue
            place = edges[rows[a]]
            for b in range(a, end):
                while rows[place] != rows[b]:
                    place += 1
                values[place] -= values[a] * values[b]


@borrowing_kernel
def substitute(edges: Ints, rows: Ints, values: Floats, right: Floats, forward: bool) -> None:
    """The sparse columns' part in solving L x = right, or else L'x = right, in place."""
    count = len(edges) - 1
    for step in range(count):
        j = step if forward else count - 1 - step
        for t in range(right.shape[1] if forward else 0):
            right[j, t] /= values[edges[j]]
        for a in range(edges[j] + 1, edges[j + 1]):
            target, source = (rows[a], j) if forward else (j, rows[a])
            for t in range(right.shape[1]):
                right[target, t] -= values[a] * right[source, t]
        for t in range(0 if forward else right.shape[1]):
            right[j, t] /= values[edges[j]]


@borrowing_kernel
def invert(edges: Ints, rows: Ints, values: Floats, corner: Floats, out: Floats) -> None:
    """The inverse on the factor's pattern, from its own `corner`, by Takahashi's recurrence.

    `out` starts at zero.
    """
    count = len(edges) - 1
    for j in range(count - 1, -1, -1):
        first, end = edges[j], edges[j + 1]
        for a in range(first + 1, end):
            place = edges[min(rows[a], count)]
            for b in range(a, end):
                if rows[a] >= count:
                    known = corner[rows[a] - count, rows[b] - count]
                else:
                    while rows[place] != rows[b]:
                        place += 1
                    known = out[place]
                out[a] -= known * values[b]
                if b > a:
                    out[b] -= known * values[a]
        diagonal = 1 / values[first]
        for a in range(first + 1, end):
            out[a] /= values[first]
            diagonal -= values[a] * out[a]
        out[first] = diagonal / values[first]
