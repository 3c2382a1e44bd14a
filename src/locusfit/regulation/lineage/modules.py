"""Modules of co-expressed genes, by k-means."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.parallel import Workers
from locusfit.stats.basis import row_dots

_STARTS, _MOST_ROUNDS = 10, 100


def cluster(profiles: Floats, count: int, seed: int, workers: Workers) -> Ints:
    """Each row's module, numbered from 1 by falling size. The tightest of several starts wins."""
    starts = np.random.default_rng(seed).spawn(_STARTS)
    runs = workers.map(lambda rng: _lloyd(profiles, _spread_out(profiles, count, rng)), starts)
    labels = min(runs, key=lambda run: run[0])[1]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels] + 1


def _spread_out(profiles: Floats, count: int, rng: np.random.Generator) -> Floats:
    """k-means++: each centre is drawn by its squared distance from the earlier ones."""
    squares = row_dots(profiles, profiles)
    distance, chances = np.full(len(profiles), np.inf), np.ones(len(profiles))
    chosen: list[int] = []
    while len(chosen) < count and chances.any():
        k = rng.choice(len(profiles), p=chances / chances.sum())
        chosen.append(k)
        distance = np.minimum(distance, squares + squares[k] - 2 * (profiles @ profiles[k]))
        chances = distance * (distance > 1e-9)
    return profiles[chosen]


def _lloyd(profiles: Floats, centres: Floats) -> tuple[float, Ints]:
    """The sum of squares within modules, less a constant, and the modules."""
    labels = np.full(len(profiles), -1)
    for _ in range(_MOST_ROUNDS):
        distances = row_dots(centres, centres) - profiles @ (2 * centres.T)
        labels, before = distances.argmin(1), labels
        if np.array_equal(labels, before):
            break
        members = labels == np.unique(labels)[:, None]
        centres = members @ profiles / members.sum(1, keepdims=True)
    return float(distances.min(1).sum()), labels
