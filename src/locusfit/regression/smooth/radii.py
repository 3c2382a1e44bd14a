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


def handovers(line: Floats, k: int) -> Floats:
    """The places along a sorted line at which the nearest k points move on by one."""
    return (line[: len(line) - k] + line[k:]) / 2


def radii_on_line(line: Floats, places: Floats, at: Floats, k: int) -> Floats:
    """`places` are the line's `handovers`."""
    first = np.searchsorted(places, at)
    return np.maximum(at - line[first], line[first + k - 1] - at)


def radii_in_plane(x: Floats, targets: Floats, k: int) -> Floats:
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
        out[half] = radii_in_plane(ring, targets[:, half], k)
    return out
