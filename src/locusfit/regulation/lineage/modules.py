"""Modules of co-expressed genes, by k-means."""

import numpy as np
from scipy.cluster import vq

from locusfit.arrays import Floats, Ints
from locusfit.parallel import Workers
from locusfit.stats.basis import row_dots

_STARTS = 10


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
    """The sum of squares within modules, and the modules, once no row changes its module."""
    labels, distances = vq.vq(profiles, vq.kmeans(profiles, centres, thresh=0)[0])
    return float(distances @ distances), labels
