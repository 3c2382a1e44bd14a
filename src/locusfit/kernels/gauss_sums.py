"""Sums of Gaussians in linear time: the fast Gauss transform of Greengard and Strain (1991)."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import vector_kernel

_BOX = 0.5  # in bandwidths, as is every distance here
_TERMS = 14  # the series' remainder is below 1e-13 of a box's weight
_REACH = 10.0  # exp(-50) of a weight is lost in any sum
_DIRECT_PAIRS = 1500  # for a box of targets; about the cost of gathering its series
_FAINT = 1e-2  # a smaller sum is added up directly, to keep its relative accuracy


@vector_kernel
def _box_starts(x: Floats, h: float) -> Ints:
    starts = np.zeros(len(x) + 1, np.int64)
    count = 0
    for i in range(1, len(x) + 1):
        if i == len(x) or x[i] - x[starts[count]] > _BOX * h:
            count += 1
            starts[count] = i
    return starts[: count + 1]


@vector_kernel
def _add_directly(
    x: Floats, charges: Floats, h: float, target: float, above: int, skip: int, out: Floats
) -> None:
    """Work outwards from x[above], the first point not below the target, leaving out `skip`."""
    nearest = np.inf
    if above > 0:
        nearest = target - x[above - 1]
    if above + skip < len(x):
        nearest = min(nearest, x[above + skip] - target)
    nearest /= h
    weight, total = 0.0, 0.0
    for step in range(-1, 2, 2):
        i = above - 1 if step < 0 else above + skip
        while 0 <= i < len(x):
            distance = abs(x[i] - target) / h
            excess = (distance - nearest) * (distance + nearest)
            if excess > _REACH**2:
                break
            kernel = np.exp(-excess / 2)
            weight += kernel * charges[0, i]
            total += kernel * charges[1, i]
            i += step
    out[0], out[1], out[2] = weight, total, -nearest * nearest / 2


@vector_kernel
def _fill_moments(
    x: Floats, charges: Floats, h: float, start: int, stop: int, moments: Floats
) -> None:
    centre = (x[start] + x[stop - 1]) / 2
    for k in range(_TERMS):
        moments[0, k] = moments[1, k] = 0.0
    for i in range(start, stop):
        offset, power = (x[i] - centre) / h, 1.0
        for k in range(_TERMS):
            moments[0, k] += power * charges[0, i]
            moments[1, k] += power * charges[1, i]
            power *= offset
    factorial = 1.0
    for k in range(1, _TERMS):
        factorial *= k
        moments[0, k] /= factorial
        moments[1, k] /= factorial


@vector_kernel
def _translate(moments: Floats, distance: float, hermite: Floats, series: Floats) -> None:
    """Add a box's Hermite expansion to the derivatives of the sums `distance` from its centre."""
    hermite[0] = np.exp(-distance * distance / 2)
    hermite[1] = distance * hermite[0]
    for k in range(1, 2 * _TERMS - 2):
        hermite[k + 1] = distance * hermite[k] - k * hermite[k - 1]
    for order in range(_TERMS):
        weight, total = 0.0, 0.0
        for k in range(_TERMS):
            weight += moments[0, k] * hermite[k + order]
            total += moments[1, k] * hermite[k + order]
        series[0, order] += weight
        series[1, order] += total


@vector_kernel
def gauss_sums(x: Floats, charges: Floats, h: float, targets: Floats, skip: int) -> Floats:
    """Σ_i charges[c, i] exp(−((t − x_i) / h)² / 2) for c = 0, 1, at each target t.

    A row of the result holds the two sums and the log of a factor taken out of both, so that
    they never underflow. `x` and `targets` are sorted, and charges[0] counts points. With
    `skip` = 1 the targets are `x` itself, and each leaves its own term out.
    """
    out = np.zeros((len(targets), 3))
    boxes, groups = _box_starts(x, h), _box_starts(targets, h)
    ring = int(2 * _REACH / _BOX) + 8  # more boxes than a group of targets can reach
    moments, series = np.empty((ring, 2, _TERMS)), np.empty((2, _TERMS))
    hermite, inverse = np.empty(2 * _TERMS), 1 / np.arange(1.0, _TERMS + 1)
    first = last = expanded = above = 0
    for group in range(len(groups) - 1):
        start, stop = groups[group], groups[group + 1]
        centre = (targets[start] + targets[stop - 1]) / 2
        while last < len(boxes) - 1 and x[boxes[last]] - targets[stop - 1] < _REACH * h:
            last += 1
        while first < last and targets[start] - x[boxes[first + 1] - 1] > _REACH * h:
            first += 1
        crowded = (stop - start) * (boxes[last] - boxes[first]) > _DIRECT_PAIRS
        if crowded:
            for k in range(_TERMS):
                series[0, k] = series[1, k] = 0.0
            for box in range(first, last):
                if box >= expanded:
                    _fill_moments(x, charges, h, boxes[box], boxes[box + 1], moments[box % ring])
                source = (x[boxes[box]] + x[boxes[box + 1] - 1]) / 2
                _translate(moments[box % ring], (centre - source) / h, hermite, series)
            expanded = last
        for t in range(start, stop):
            if crowded:
                offset, weight, total = (centre - targets[t]) / h, 0.0, 0.0
                for k in range(_TERMS - 1, -1, -1):
                    step = offset * inverse[k]
                    weight = weight * step + series[0, k]
                    total = total * step + series[1, k]
                if skip:
                    weight, total = weight - charges[0, t], total - charges[1, t]
                out[t, 0], out[t, 1] = weight, total
            if out[t, 0] < _FAINT:
                while above < len(x) and x[above] < targets[t]:
                    above += 1
                _add_directly(x, charges, h, targets[t], above, skip, out[t])
    return out
