"""A lineage: nodes joined by parent-child edges, with several roots or parents allowed."""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Ints
from locusfit.errors import InputError, listing
from locusfit.kernels.tree_prox import Forest
from locusfit.parameters import checked, documented


@dataclass(frozen=True, eq=False)
class Tree:
    """The nodes and edges along which weights are fused. Make one with `from_edges`."""

    nodes: tuple[Any, ...]
    edges: Ints  # (parent, child) as places in `nodes`
    order: Ints  # the nodes in the post-order of a spanning forest
    forest: Forest  # in that order

    @classmethod
    @checked
    @documented(
        edges="(parent, child) pairs.",
        nodes="The names of the data's rows in order, or their count.",
    )
    def from_edges(
        cls, edges: Iterable[Sequence[Hashable]], nodes: int | Iterable[Hashable]
    ) -> "Tree":
        """Build a tree from its edges. A node without edges is a tree of its own."""
        names = tuple(range(nodes) if isinstance(nodes, int | np.integer) else nodes)
        place = {name: index for index, name in enumerate(names)}
        if twice := [name for index, name in enumerate(names) if place[name] != index]:
            raise InputError(f"These nodes are named more than once: {listing(twice)}.")
        pairs = list(dict.fromkeys(tuple(e) if isinstance(e, Iterable) else () for e in edges))
        if any(len(pair) != 2 for pair in pairs):
            raise InputError("Each edge of the tree must be a (parent, child) pair.")
        if unknown := dict.fromkeys(name for pair in pairs for name in pair if name not in place):
            raise InputError(f"The tree names nodes that the data lack: {listing(unknown)}.")
        _refuse_cycles(pairs)
        numbered = np.array([[place[name] for name in pair] for pair in pairs], np.int64)
        numbered = numbered.reshape(-1, 2)
        return cls(names, numbered, *_spanning_forest(numbered, len(names)))

    def with_stiff_twigs(self, counted: Bools, fewest: int, cost: float) -> "Tree":
        """A change costs `cost` times more on edges that cut off under `fewest` `counted` nodes."""
        below = counted[self.order].astype(int)
        for node, parent in enumerate(self.forest.parent):
            if parent >= 0:
                below[parent] += below[node]
        twigs = np.minimum(below, counted.sum() - below) < fewest
        return replace(self, forest=self.forest._replace(cost=np.where(twigs, cost, 1.0)))

    def nearest_ancestors(self, known: Bools) -> Ints:
        """For each node, itself if `known`, or else its nearest known ancestor, or −1."""
        children: list[list[int]] = [[] for _ in self.nodes]
        for parent, child in self.edges:
            children[parent].append(child)
        nearest = np.where(known, np.arange(len(self.nodes)), -1)
        queue = deque(np.flatnonzero(known).tolist())
        while queue:
            parent = queue.popleft()
            for child in children[parent]:
                if nearest[child] < 0:
                    nearest[child] = nearest[parent]
                    queue.append(child)
        return nearest


def _refuse_cycles(pairs: list[tuple[Any, ...]]) -> None:
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for parent, child in pairs:
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise InputError(f"The tree has a cycle: {cycle}. Remove one of these edges.") from error


def _spanning_forest(edges: Ints, count: int) -> tuple[Ints, Forest]:
    """The penalty ignores direction, so only edges that close an undirected cycle are extra."""
    neighbours: list[list[int]] = [[] for _ in range(count)]
    for a, b in edges.tolist():
        neighbours[a].append(b)
        neighbours[b].append(a)
    above, visited = np.full(count, -2), []
    for root in np.argsort(np.isin(np.arange(count), edges[:, 1]), kind="stable"):
        stack = [] if above[root] > -2 else [root]
        above[stack] = -1
        while stack:
            node = stack.pop()
            visited.append(node)
            new = [other for other in neighbours[node] if above[other] == -2]
            above[new] = node
            stack += new
    order = np.array(visited[::-1], np.int64)
    rank = np.append(np.argsort(order), -1)
    closing = (above[edges[:, 0]] != edges[:, 1]) & (above[edges[:, 1]] != edges[:, 0])
    return order, Forest(rank[above[order]], rank[edges[closing]], np.ones(count))
