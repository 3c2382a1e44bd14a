"""Finds, from a kinship alone, the groups of close kin who may also share an environment."""

import numpy as np

from locusfit.arrays import Floats, Ints

CLOSE_KIN = 0.2
_MEAN_WITHIN = 0.15  # a parent has 0.25 with a spouse and their child
_LEAST_WITH_KIN = 0.05  # of the samples
_NOISE_SDS, _NOISE_ROWS = 4, 200
_SURELY_ONE = 40  # samples; a larger group may be an ancestry with households inside it


def correlations(kinship: Floats) -> Floats:
    size = np.sqrt(np.maximum(np.diag(kinship), 1e-12))
    return kinship / size / size[:, None]


def find_households(kinship: Floats, donors: Ints) -> Ints | None:
    """A label for each sample, or None where hardly any has kin that stand clear of chance.

    Groups are joined by their mean kinship, so one pair that is alike by chance joins no two.
    """
    alike = correlations(kinship)
    if not _has_kin_above(CLOSE_KIN, alike, donors):
        return None
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    tree = linkage(np.maximum(1 - squareform(alike, checks=False), 0), "average")
    labels = fcluster(tree, 1 - _MEAN_WITHIN, "distance")
    some = alike[:: -(-len(alike) // _NOISE_ROWS)]
    noise = np.median(np.abs(some - np.median(some))) / 0.6745  # ancestries raise it too
    found = _has_kin_above(_NOISE_SDS * noise, alike, donors)
    for label in np.flatnonzero(np.bincount(labels) > _SURELY_ONE):
        own = np.flatnonzero(labels == label)
        if len(own) == len(labels):
            break
        within = kinship[np.ix_(own, own)]
        within += within.mean() - within.mean(0) - within.mean(1, keepdims=True)
        if (inner := find_households(within, donors[own])) is not None:
            labels[own], found = labels.max() + inner, True
    return labels if found else None


def _has_kin_above(least: float, alike: Floats, donors: Ints) -> bool:
    close = (alike > least) & (donors != donors[:, None])
    return bool(close.any(axis=1).mean() >= _LEAST_WITH_KIN)
