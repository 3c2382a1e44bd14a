"""The LOESS surface at many points: exact fits at some, and checked interpolation between."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.local_polynomial import local_fits

# Each term after the constant, as (earlier term, predictor), by predictors and then degree.
_TERMS = {1: [(0, 0), (1, 0)], 2: [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1)]}
_EXACT_PAIRS = 25_000_000  # of a target and a point: up to here nothing is interpolated
_CELL_PAIRS = 100_000  # a cell with less work than this is not worth dividing
_BATCH_PAIRS = 1_000_000
_PATCH_DEGREE = 4
_GRID = {1: 8, 2: 6}  # a cell is probed once in each box of a grid with this many to a side
_LOG_VARIANCE_TOLERANCE = 0.01
_MOST_LEVERAGE = 3.0  # beyond this, a target is too far from the probes to trust the patch


def term_count(predictors: int, degree: int) -> int:
    return (1, 1 + predictors, 1 + len(_TERMS[predictors]))[degree]


@dataclass(frozen=True)
class Neighbourhoods:
    """The data of one pass, with `x` as predictor by point.

    A radius reaches the `neighbours`-th point, and its square is multiplied by `stretch`.
    """

    x: Floats
    y: Floats
    robust: Floats
    neighbours: int
    stretch: float
    degree: int

    def exact(self, targets: Floats, rows: Floats | None = None) -> Floats:
        """Target by (fit, variance per unit of σ², leverage). `rows` receives the smoother."""
        out = np.empty((targets.shape[1], 3))
        terms = np.array(_TERMS[len(self.x)])[: term_count(len(self.x), self.degree) - 1]
        step = max(_BATCH_PAIRS // len(self.y), 1)
        for start in range(0, len(out), step):
            part = slice(start, start + step)
            batch = np.ascontiguousarray(targets[:, part])
            squared = self._squared_distances(batch)
            reach = self._squared_radius(squared) * self.stretch
            kept = np.empty((0, 0)) if rows is None else rows[part]
            local_fits(self.x, self.y, self.robust, batch, squared, reach, terms, out[part], kept)
        return out

    def around(self, centre: Floats, extent: float) -> tuple[Self, float]:
        """The points that can weigh on a target within `extent` of `centre`, and its radius."""
        squared = self._squared_distances(centre[:, None])
        radius = float(np.sqrt(self._squared_radius(squared)[0]))
        near = np.flatnonzero(squared[0] <= (radius + 2 * extent) ** 2 * (1 + 1e-9))
        if len(near) > 0.9 * len(self.y):
            return self, radius
        x = self.x.take(near, axis=1)
        return replace(self, x=x, y=self.y[near], robust=self.robust[near]), radius

    def _squared_distances(self, targets: Floats) -> Floats:
        squared = self.x[0] - targets[0][:, None]
        squared *= squared
        if len(self.x) == 2:
            squared += np.square(self.x[1] - targets[1][:, None])
        return squared

    def _squared_radius(self, squared: Floats) -> Floats:
        return np.partition(squared, self.neighbours - 1, axis=1)[:, self.neighbours - 1]


@dataclass(frozen=True)
class Targets:
    """Distinct points, as predictor by point, and which of them each original point is."""

    points: Floats
    index: Ints

    @classmethod
    def of(cls, points: Floats) -> Self:
        """The order is a fixed shuffle, so that the first few in any cell are a fair sample."""
        keys = points[0] if len(points) == 1 else points[0] + 1j * points[1]
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(first))
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        return cls(points.take(first[order], axis=1), place[index])


def evaluate(data: Neighbourhoods, targets: Targets, tolerance: float) -> tuple[Floats, bool]:
    """What `Neighbourhoods.exact` gives at each point, and whether none of it is interpolated.

    Cells are halved until a polynomial passes within `tolerance` of exact fits spread over them.
    """
    points = targets.points
    out = np.full((points.shape[1], 3), np.nan)
    if len(out) * len(data.y) <= _EXACT_PAIRS:
        tolerance = 0.0
    exact = True
    cells = [(np.arange(len(out)), data)] if len(out) else []
    while cells:
        members, data = cells.pop()
        inside = points.take(members, axis=1)
        low, high = inside.min(axis=1), inside.max(axis=1)
        extent = float(np.linalg.norm(high - low)) / 2
        data, radius = data.around((low + high) / 2, extent)
        few = len(members) <= 3 * _GRID[len(points)] ** len(points)
        if few or len(members) * len(data.y) <= _CELL_PAIRS:
            _fill_exactly(out, data, points, members)
            continue
        if tolerance and extent <= radius / 3:
            unit = (inside - low[:, None]) / np.where(high > low, high - low, 1)[:, None]
            if _interpolate(out, data, points, members, unit, tolerance):
                exact = False
                continue
        axis = np.argmax(high - low)
        middle = (low[axis] + high[axis]) / 2
        lower = inside[axis] < middle if middle > low[axis] else inside[axis] <= middle
        cells += [(members[lower], data), (members[~lower], data)]
    return out[targets.index], exact


def _fill_exactly(out: Floats, data: Neighbourhoods, points: Floats, members: Ints) -> None:
    wanted = members[np.isnan(out[members, 0])]
    out[wanted] = data.exact(points[:, wanted])


def _interpolate(
    out: Floats, data: Neighbourhoods, points: Floats, members: Ints, unit: Floats, tolerance: float
) -> bool:
    """Fill a cell from one polynomial patch, if that agrees with every exact fit in the cell."""
    _fill_exactly(out, data, points, members[_probes(unit)])
    known = ~np.isnan(out[members, 0])
    values = out[members[known]]
    values[:, 1:] = np.log(values[:, 1:])
    left, singular, right = np.linalg.svd(_monomials(unit[:, known]), full_matrices=False)
    left = left * (singular > 1e-9)
    whiten = right.T / np.maximum(singular, 1e-9)
    coefficients = left.T @ values
    # A probe pulls the patch towards itself, so its residual understates the error near it.
    slack = np.maximum(1 - np.sum(left**2, axis=1), 0.1)[:, None]
    allowed = np.array([tolerance, _LOG_VARIANCE_TOLERANCE, _LOG_VARIANCE_TOLERANCE])
    too_few = len(values) < len(whiten) + 3
    if too_few or np.any(np.abs(values - left @ coefficients) > allowed * slack):
        return False
    basis = _monomials(unit[:, ~known]) @ whiten
    remote = np.einsum("ij,ij->i", basis, basis) > _MOST_LEVERAGE
    if remote.sum() > 2 * len(values):
        return False
    patch = basis @ coefficients
    patch[remote] = np.nan
    patch[:, 1:] = np.exp(patch[:, 1:])
    out[members[~known]] = patch
    _fill_exactly(out, data, points, members)
    return True


def _probes(unit: Floats) -> Ints:
    """The extreme targets, one in each box of a grid, and a few wherever they are dense."""
    side, count = _GRID[len(unit)], unit.shape[1]
    boxes = np.minimum(unit * side, side - 1).astype(np.intp)
    first = np.full(side ** len(unit), count)
    np.minimum.at(first, side ** np.arange(len(unit)) @ boxes, np.arange(count))
    dense = np.arange(max(len(first) // 2, len(first) - np.sum(first < count), 6))
    return np.unique(np.r_[first[first < count], unit.argmin(axis=1), unit.argmax(axis=1), dense])


def _monomials(unit: Floats) -> Floats:
    powers = [np.vander(2 * axis - 1, _PATCH_DEGREE + 1, increasing=True) for axis in unit]
    if len(powers) == 1:
        return powers[0]
    degrees = range(_PATCH_DEGREE + 1)
    return np.hstack([powers[0][:, [k]] * powers[1][:, : len(degrees) - k] for k in degrees])
