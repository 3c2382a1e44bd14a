"""The LOESS surface at many points: exact fits at some, and checked interpolation between."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.kernels.local_polynomial import local_fits
from locusfit.regression.smooth.line import Line
from locusfit.regression.smooth.radii import (
    bounding_ball,
    handovers,
    kth_smallest,
    radii_in_plane,
    radii_on_line,
    squared_distances,
)

# Each term after the constant, as (earlier term, predictor), by predictors and then degree.
_TERMS = {1: [(0, 0), (1, 0)], 2: [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1)]}
_EXACT_PAIRS = 25_000_000  # of a target and a point: up to here nothing is interpolated
_CELL_PAIRS = 100_000  # a cell with less work than this is not worth dividing
_BATCH_PAIRS = 1_000_000
_MANY_NEIGHBOURS = 5000  # from here, a fit along one predictor is quicker by blocks than by rows
_RUN = 50_000  # targets along one predictor that are worked on together, to stay in the cache
_PATCH_DEGREE = 4
_GRID = {1: 10, 2: 6}  # a cell is probed once in each box of a grid with this many to a side
_LOG_VARIANCE_TOLERANCE = 0.01
_LEAST_SINGULAR = 1e-7
_MOST_RADII = 20_000  # targets in a cell of the plane whose radii cost less than dividing it
_MOST_LEVERAGE = 3.0  # beyond this, a target is too far from the probes to trust the patch


def term_count(predictors: int, degree: int) -> int:
    return (1, 1 + predictors, 1 + len(_TERMS[predictors]))[degree]


@dataclass(frozen=True)
class Neighbourhoods:
    """The data of one pass, with `x` as predictor by point, and sorted if there is one predictor.

    A radius reaches the `neighbours`-th point, and its square is multiplied by `stretch`.
    """

    x: Floats
    y: Floats
    robust: Floats
    neighbours: int
    stretch: float
    degree: int

    @cached_property
    def _line(self) -> Line | None:
        wanted = len(self.x) == 1 and self.neighbours >= _MANY_NEIGHBOURS
        return Line.of(self.x[0], self.y, self.robust) if wanted else None

    @cached_property
    def _handovers(self) -> Floats:
        return handovers(self.x[0], self.neighbours)

    def radii(self, targets: Floats) -> Floats:
        if len(self.x) == 2:
            return radii_in_plane(self.x, targets, self.neighbours)
        return radii_on_line(self.x[0], self._handovers, targets[0], self.neighbours)

    def exact(self, targets: Floats) -> Floats:
        """Target by (fit, variance per unit of σ², leverage)."""
        if self._line is None:
            return self.row_by_row(targets)
        out = np.empty((targets.shape[1], 3))
        for t, radius in enumerate(self.radii(targets) * self.stretch**0.5):
            out[t] = self._line.fit(targets[0, t], radius, self.degree)
        weightless = np.isnan(out[:, 0])
        out[weightless] = self.row_by_row(targets[:, weightless])
        return out

    def row_by_row(self, targets: Floats, rows: Floats | None = None) -> Floats:
        """The same as `exact`, from every row in turn. `rows` receives the smoother."""
        out = np.empty((targets.shape[1], 3))
        terms = np.array(_TERMS[len(self.x)])[: term_count(len(self.x), self.degree) - 1]
        step = max(_BATCH_PAIRS // len(self.y), 1)
        for start in range(0, len(out), step):
            part = slice(start, start + step)
            batch = np.ascontiguousarray(targets[:, part])
            squared = squared_distances(self.x, batch)
            reach = kth_smallest(squared, self.neighbours) * self.stretch
            kept = np.empty((0, 0)) if rows is None else rows[part]
            local_fits(self.x, self.y, self.robust, batch, squared, reach, terms, out[part], kept)
        return out

    def around(self, centre: Floats, extent: float) -> tuple[Self, float]:
        """The points that can weigh on a target within `extent` of `centre`, and its radius."""
        if self._line is not None:
            return self, float(self.radii(centre[:, None])[0])
        squared = squared_distances(self.x, centre[:, None])
        radius = float(np.sqrt(kth_smallest(squared, self.neighbours)[0]))
        near = np.flatnonzero(squared[0] <= (radius + 2 * extent) ** 2 * (1 + 1e-9))
        if len(near) > 0.9 * len(self.y):
            return self, radius
        x = self.x.take(near, axis=1)
        return replace(self, x=x, y=self.y[near], robust=self.robust[near]), radius


@dataclass(frozen=True)
class Targets:
    """Distinct points, as predictor by point, and which of them each original point is."""

    points: Floats
    index: Ints
    runs: Sequence[Ints]

    @classmethod
    def of(cls, points: Floats) -> Self:
        """Each run is in a fixed random order, so the first few in a cell are a fair sample."""
        keys = points[0] if len(points) == 1 else points[0] + 1j * points[1]
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        count = 1 + len(first) // _RUN if len(points) == 1 else 1
        runs, rng = np.array_split(np.arange(len(first)), count), np.random.default_rng(0)
        order = np.concatenate([rng.permutation(run) for run in runs])
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        return cls(points.take(first[order], axis=1), place[index], runs)


def evaluate(data: Neighbourhoods, targets: Targets, tolerance: float) -> tuple[Floats, bool]:
    """What `Neighbourhoods.exact` gives at each point, and whether none of it is interpolated.

    Cells are halved until a polynomial passes within `tolerance` of exact fits spread over them.
    """
    points = targets.points
    surface = _Surface(points, tolerance if points.shape[1] * len(data.y) > _EXACT_PAIRS else 0.0)
    cells = [(run, data) for run in targets.runs if len(run)]
    while cells:
        members, data = cells.pop()
        inside = points.take(members, axis=1)
        centre, extent = bounding_ball(inside)
        data, radius = data.around(centre, extent)
        few = len(members) <= 2 * _GRID[len(points)] ** len(points)
        if few or len(members) * len(data.y) <= _CELL_PAIRS:
            surface.fill_exactly(data, members)
        elif not (surface.tolerance and extent <= radius / 3 and surface.patch(data, members)):
            axis = np.ptp(inside, axis=1).argmax()
            lower = inside[axis] < centre[axis]
            lower = lower if lower.any() else inside[axis] <= centre[axis]
            cells += [(members[lower], data), (members[~lower], data)]
    return surface.values.take(targets.index, axis=0), surface.exact


class _Surface:
    """The values found so far, with NaN for the others."""

    def __init__(self, points: Floats, tolerance: float) -> None:
        self.points, self.tolerance = points, tolerance
        self.values = np.full((points.shape[1], 3), np.nan)
        self.radii = np.full(points.shape[1], np.nan)
        self.exact = True

    def fill_exactly(self, data: Neighbourhoods, members: Ints) -> None:
        wanted = members[np.isnan(self.values[members, 0])]
        self.values[wanted] = data.exact(self.points[:, wanted])

    def patch(self, data: Neighbourhoods, members: Ints) -> bool:
        """Fill a cell from one polynomial, if that agrees with every exact fit in the cell.

        The fit is smooth in position and radius together, but the radius is rough in position.
        So the radius is a variable of the polynomial wherever it is affordable.
        """
        inside = self.points.take(members, axis=1)
        unit = _unit_range(inside)
        self.fill_exactly(data, members[_probes(unit)])
        terms = _monomials(unit)
        if np.isnan(self.radii[members[0]]):
            if len(inside) == 2 and self._interpolate(data, members, terms):
                return True
            if len(inside) == 2 and len(members) > _MOST_RADII:
                return False
            self.radii[members] = data.radii(inside)
        reach = self.radii[members] / self.radii[members].max()
        reach -= terms @ np.linalg.lstsq(terms[:500], reach[:500])[0]
        self.fill_exactly(data, members[[reach.argmin(), reach.argmax()]])
        reach /= max(np.abs(reach).max(), 1e-4)
        terms = np.column_stack([terms, reach, reach**2, *(reach * unit)])
        return self._interpolate(data, members, terms)

    def _interpolate(self, data: Neighbourhoods, members: Ints, terms: Floats) -> bool:
        known = ~np.isnan(self.values[members, 0])
        values = self.values[members[known]]
        values[:, 1:] = np.log(values[:, 1:])
        left, singular, right = np.linalg.svd(terms[known], full_matrices=False)
        left = left * (singular > _LEAST_SINGULAR)
        coefficients = left.T @ values
        # A probe pulls the patch towards itself, so its residual understates the error near it.
        slack = np.sqrt(np.maximum(1 - np.sum(left**2, axis=1), 0.04))[:, None]
        allowed = np.array([self.tolerance, _LOG_VARIANCE_TOLERANCE, _LOG_VARIANCE_TOLERANCE])
        too_few = len(values) < terms.shape[1] + 4
        if too_few or np.any(np.abs(values - left @ coefficients) > allowed * slack):
            return False
        basis = terms[~known] @ (right.T / np.maximum(singular, _LEAST_SINGULAR))
        remote = np.einsum("ij,ij->i", basis, basis) > _MOST_LEVERAGE
        if remote.sum() > 2 * len(values):
            return False
        patch = basis @ coefficients
        patch[remote] = np.nan
        patch[:, 1:] = np.exp(patch[:, 1:])
        self.values[members[~known]] = patch
        self.fill_exactly(data, members)
        self.exact = False
        return True


def _unit_range(points: Floats) -> Floats:
    width = np.ptp(points, axis=1, keepdims=True)
    return (points - points.min(axis=1, keepdims=True)) / np.where(width > 0, width, 1)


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
