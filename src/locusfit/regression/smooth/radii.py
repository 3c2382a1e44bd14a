"""Distances to the k-th nearest point, for many targets and a k that may be most of the data."""

import numpy as np

from locusfit.arrays import Floats

_LEAF_TARGETS = 32


def squared_distances(x: Floats, targets: Floats) -> Floats:
    """Target by point. Both arguments are predictor by point."""
    squared = x[0] - targets[0][:, None]
    squared *= squared
    if len(x) == 2:
        squared += np.square(x[1] - targets[1][:, None])
    return squared


def kth_smallest(values: Floats, k: int) -> Floats:
    return np.partition(values, k - 1, axis=-1)[..., k - 1]


def bounding_ball(points: Floats) -> tuple[Floats, float]:
    low, high = points.min(axis=1), points.max(axis=1)
    return (low + high) / 2, float(np.linalg.norm(high - low)) / 2


def radii(x: Floats, targets: Floats, k: int) -> Floats:
    if len(x) == 2:
        return _radii_in_plane(x, targets, k)
    line, at = np.sort(x[0]), targets[0]
    first = np.searchsorted((line[: len(line) - k] + line[k:]) / 2, at)
    return np.maximum(at - line[first], line[first + k - 1] - at)


def _radii_in_plane(x: Floats, targets: Floats, k: int) -> Floats:
    """Only a ring of points can hold the k-th neighbour, and it thins as the targets are halved."""
    centre, extent = bounding_ball(targets)
    distances = np.sqrt(squared_distances(x, centre[:, None])[0])
    radius = kth_smallest(distances, k)
    margin = 2 * extent + 1e-12 * radius
    k -= int(np.count_nonzero(distances < radius - margin))
    ring = x.compress((distances >= radius - margin) & (distances <= radius + margin), axis=1)
    if targets.shape[1] <= _LEAF_TARGETS:
        return np.sqrt(kth_smallest(squared_distances(ring, targets), k))
    out = np.empty(targets.shape[1])
    for half in np.array_split(np.argsort(targets[np.ptp(targets, axis=1).argmax()]), 2):
        out[half] = _radii_in_plane(ring, targets[:, half], k)
    return out
