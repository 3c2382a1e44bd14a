"""The weighted local polynomial of LOESS, solved by orthogonalising its terms one at a time."""

import numpy as np

from locusfit.arrays import Floats
from locusfit.kernels.cholesky import dot
from locusfit.kernels.compiled import vector_kernel

ON_THE_RIM = 1 - 1e-12  # a distance this near the radius equals it but for rounding
DEPENDENT = 1e-20  # of a term's squared norm
_CANCELLED = 1e-4


@vector_kernel
def _neighbours(
    squared: Floats, reach: float, robust: Floats, members: Floats, roots: Floats
) -> int:
    """List the points of positive weight, with the square roots of their weights.

    Where ties leave every neighbour on the rim, they weigh the same. Where the robustness
    weights reject every neighbour, they are ignored.
    """
    count, inside = 0, reach * ON_THE_RIM
    for attempt in range(4):
        flat, plain = attempt >= 2, attempt % 2 == 1
        limit = reach / ON_THE_RIM + 1e-300 if flat else inside
        for i in range(len(squared)):
            members[count] = i
            roots[count] = squared[i]
            count += (squared[i] < limit) & (plain | (robust[i] > 0))
        if count == 0:
            continue
        for k in range(count):
            u2 = 0.0 if flat else roots[k] / reach
            root = 1 - u2 * np.sqrt(u2)
            roots[k] = root * root * root
        if not plain:
            for k in range(count):
                roots[k] *= robust[members[k]]
        for k in range(count):
            roots[k] = np.sqrt(roots[k])
        break
    return count


@vector_kernel
def _orthonormalise(basis: Floats, at_target: Floats, term: int, count: int) -> None:
    """Make a term orthonormal to the earlier ones, or zero if the neighbours cannot tell it."""
    column = basis[term, :count]
    first = size = dot(column, column)
    for _ in range(2):
        before = size
        for earlier in range(term):
            other = basis[earlier]
            overlap = dot(column, other)
            for i in range(count):
                column[i] -= overlap * other[i]
            at_target[term] -= overlap * at_target[earlier]
        size = dot(column, column)
        if size > _CANCELLED * before:
            break
    scale = 1 / np.sqrt(size) if size > DEPENDENT * first else 0.0
    for i in range(count):
        column[i] *= scale
    at_target[term] *= scale


@vector_kernel
def local_fits(
    x: Floats,
    y: Floats,
    robust: Floats,
    targets: Floats,
    squared: Floats,
    reach: Floats,
    terms: Floats,
    out: Floats,
    rows: Floats,
) -> None:
    """For each target: the fit, its row's squared norm, and the leverage of a point lying there.

    `x` and `targets` are predictor by point. `squared` holds the squared distances, target by
    point, and `reach` each squared radius. Each row of `terms` makes a term as (earlier term,
    predictor to multiply it by). The smoother's rows go to `rows`, unless that is empty.
    """
    size = len(y) + 1
    members, roots, row = np.empty(size, np.int64), np.empty(size), np.empty(size)
    basis, at_target = np.empty((len(terms) + 1, size)), np.empty(len(terms) + 1)
    for t in range(targets.shape[1]):
        count = _neighbours(squared[t], reach[t], robust, members, roots)
        for i in range(count):
            basis[0, i] = roots[i]
            row[i] = 0.0
        leverage = 0.0
        for term in range(len(basis)):
            column = basis[term]
            at_target[term] = 0.0 if term else 1.0
            if term:
                parent, axis = basis[terms[term - 1, 0]], terms[term - 1, 1]
                values, centre = x[axis], targets[axis, t]
                for i in range(count):
                    column[i] = parent[i] * (values[members[i]] - centre)
            _orthonormalise(basis, at_target, term, count)
            value = at_target[term]
            leverage += value * value
            for i in range(count):
                row[i] += value * column[i]
        fit = 0.0
        for i in range(count):
            row[i] *= roots[i]
            fit += row[i] * y[members[i]]
        out[t, 0], out[t, 1], out[t, 2] = fit, dot(row[:count], row), leverage
        if len(rows):
            for i in range(count):
                rows[t, members[i]] = row[i]
