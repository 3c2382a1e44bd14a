"""Total variation on a tree: its exact proximal step."""

import math
from typing import NamedTuple

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import borrowing_kernel, scalar_step


class Forest(NamedTuple):
    """Nodes in post-order: each subtree is a run that ends with its root."""

    parent: Ints  # −1 for a root
    extra: Ints  # pairs of nodes: the edges that close cycles
    cost: Floats  # of a change from the parent, as a multiple of the fusion; 1 on extra edges


@scalar_step
def _fuses_completely(
    forest: Forest, values: Floats, fusion: float, work: Floats, out: Floats
) -> bool:
    """Put each tree's mean in `out`. It is the answer if no edge must carry more than it costs."""
    parent, total, size = forest.parent, work[0], work[1]
    for t in range(len(values)):
        total[t], size[t] = values[t], 1.0
    for t in range(len(values)):
        if parent[t] >= 0:
            total[parent[t]] += total[t]
            size[parent[t]] += size[t]
    for t in range(len(values) - 1, -1, -1):
        out[t] = total[t] / size[t] if parent[t] < 0 else out[parent[t]]
        if parent[t] >= 0 and abs(total[t] - size[t] * out[t]) > fusion * forest.cost[t]:
            return False
    return True


@scalar_step
def forest_prox(forest: Forest, values: Floats, fusion: float, work: Floats, out: Floats) -> None:
    """argmin Σ (outₜ − valuesₜ)² / 2 + fusion Σ costₜ |outₜ − out_parent|, by dynamic programming.

    A subtree's cost has a piecewise linear derivative in its root's value. Its parent sees that
    derivative clipped to ±fusion × cost. The knots of the subtrees still open are on one stack.
    """
    if _fuses_completely(forest, values, fusion, work, out):
        return
    parent, n = forest.parent, len(values)
    low, high, carried, owned, knots, bends = work[0], work[1], work[2], work[3], work[4], work[5]
    for t in range(n):
        carried[t] = owned[t] = 0.0
    top = 0
    for t in range(n):
        start = top - int(owned[t])
        for i in range(start + 1, top):  # merge the children's knots
            knot, bend, j = knots[i], bends[i], i
            while j > start and knots[j - 1] > knot:
                knots[j], bends[j] = knots[j - 1], bends[j - 1]
                j -= 1
            knots[j], bends[j] = knot, bend
        limit = fusion * forest.cost[t] if parent[t] >= 0 else 0.0
        first, left_slope, level = start, 1.0, -values[t] - carried[t]
        while first < top and left_slope * knots[first] + level < -limit:
            left_slope += bends[first]
            level -= bends[first] * knots[first]
            first += 1
        low[t] = (-limit - level) / left_slope
        last, right_slope, level = top, 1.0, -values[t] + carried[t]
        while last > first and right_slope * knots[last - 1] + level > limit:
            last -= 1
            right_slope -= bends[last]
            level += bends[last] * knots[last]
        high[t] = (limit - level) / right_slope
        top = start
        if parent[t] >= 0:
            kept, shift = last - first, start + 1 - first
            for m in range(kept if shift else 0):
                i = last - 1 - m if shift > 0 else first + m
                knots[i + shift], bends[i + shift] = knots[i], bends[i]
            top = start + kept + 2
            knots[start], bends[start] = low[t], left_slope
            knots[top - 1], bends[top - 1] = high[t], -right_slope
            carried[parent[t]] += limit
            owned[parent[t]] += kept + 2
    for t in range(n - 1, -1, -1):
        out[t] = low[t] if parent[t] < 0 else min(max(out[parent[t]], low[t]), high[t])


@scalar_step
def graph_prox(
    forest: Forest, values: Floats, fusion: float, flows: Floats, work: Floats, out: Floats
) -> None:
    """The same step with extra edges, each of which carries a flow of ±fusion × flows[e].

    Given the flows, the forest's step is exact. Each flow is then a root of a monotone piecewise
    linear function. `values` is changed, and `flows` carries over to the next call.
    """
    extra, largest = forest.extra, 0.0
    if not 0 < fusion < np.inf:
        for t in range(len(values)):
            out[t] = values[t]
        if fusion > 0:
            forest_prox(forest, values, fusion, work, out)
        return
    for e in range(len(extra)):
        values[extra[e, 0]] -= fusion * flows[e]
        values[extra[e, 1]] += fusion * flows[e]
    forest_prox(forest, values, fusion, work, out)
    for t in range(len(values) if len(extra) else 0):
        largest = max(largest, abs(values[t]))
    for _ in range(200):
        moved = False
        for e in range(len(extra)):
            i, j, below, above = extra[e, 0], extra[e, 1], -np.inf, np.inf
            for _ in range(60):
                difference = out[i] - out[j]
                if abs(difference) <= 1e-13 * largest or flows[e] == math.copysign(1, difference):
                    break
                below, above = (flows[e], above) if difference > 0 else (below, flows[e])
                with_i = with_j = 0
                for t in range(len(out)):
                    with_i += out[t] == out[i]
                    with_j += out[t] == out[j]
                flow = flows[e] + difference / (fusion * (1 / with_i + 1 / with_j))
                flow = min(max(flow, -1.0), 1.0)
                if flow == flows[e]:
                    break
                if not below < flow < above:
                    flow = (below + above) / 2
                values[i] -= fusion * (flow - flows[e])
                values[j] += fusion * (flow - flows[e])
                flows[e], moved = flow, True
                forest_prox(forest, values, fusion, work, out)
        if not moved:
            return


def prox_rows(forest: Forest, values: Floats, fusion: float, flows: Floats) -> Floats:
    """The step for each row of `values`, which is changed."""
    out = np.empty(values.shape)
    _prox_rows(forest, values, fusion, flows, np.empty((6, 2 * values.shape[1] + 2)), out)
    return out


@borrowing_kernel
def _prox_rows(
    forest: Forest, values: Floats, fusion: float, flows: Floats, work: Floats, out: Floats
) -> None:
    for r in range(len(values)):
        graph_prox(forest, values[r], fusion, flows[r], work, out[r])


@borrowing_kernel
def label_groups(forest: Forest, weights: Floats, groups: Ints, sizes: Ints) -> None:
    """Label the neighbours that share a weight with one of their nodes, row by row.

    `sizes` starts at zero, and counts at that node the members of a group whose weight is not zero.
    """
    parent, extra, n = forest.parent, forest.extra, weights.shape[1]
    for r in range(len(weights)):
        for t in range(n - 1, -1, -1):
            joined = parent[t] >= 0 and weights[r, t] == weights[r, parent[t]]
            groups[r, t] = groups[r, parent[t]] if joined else t
        for e in range(len(extra)):
            i, j = groups[r, extra[e, 0]], groups[r, extra[e, 1]]
            if abs(weights[r, i] - weights[r, j]) < 1e-9 * abs(weights[r, i]):
                for t in range(n):
                    groups[r, t] = i if groups[r, t] == j else groups[r, t]
        for t in range(n):
            sizes[r, groups[r, t]] += weights[r, t] != 0
