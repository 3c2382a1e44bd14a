"""Exact LOESS fits along one predictor, at a cost each of √n rather than n.

On either side of a target, every sum in a fit is a sum of polynomials of degree at most 22. So
23 weighted nodes can stand for a whole block of rows, with no error but rounding.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from locusfit.arrays import Bools, Floats
from locusfit.kernels.local_polynomial import DEPENDENT, ON_THE_RIM

_DEGREE = 22  # a squared tricube weight times a squared quadratic
_NODES = chebyshev.chebpts1(_DEGREE + 1)
_TO_NODES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_LEAST_SPREAD = 1e-5


@dataclass(frozen=True)
class Line:
    """The distinct values of x, as block by value.

    The charges of a value or a node are its sums of r, r² and ry, for robustness weights r.
    """

    x: Floats
    charges: Floats
    node_charges: Floats
    spread_out: Bools  # in other blocks the values huddle, and nodes would lose their detail

    @classmethod
    def of(cls, x: Floats, y: Floats, robust: Floats) -> Self:
        """`x` is sorted."""
        starts = np.flatnonzero(np.r_[True, x[1:] != x[:-1]])
        size = 2 * math.isqrt(len(starts))
        padding = -len(starts) % size
        blocks = np.pad(x[starts], (0, padding), "edge").reshape(-1, size)
        charges = np.zeros((3, *blocks.shape))
        for sums, charge in zip(charges, (robust, robust * robust, robust * y), strict=True):
            np.add.reduceat(charge, starts, out=sums.reshape(-1)[: len(starts)])
        moments, grams = np.empty((3, len(blocks), len(_NODES))), np.empty((len(blocks), 3, 3))
        for b, block in enumerate(blocks):
            unit = 2 * (block - block[0]) / (block[-1] - block[0] or 1) - 1
            terms = chebyshev.chebvander(unit, _DEGREE)
            moments[:, b] = charges[:, b] @ terms
            grams[b] = terms[:, :3].T * charges[0, b] @ terms[:, :3]
        spread_out = np.linalg.eigvalsh(grams)[:, 0] >= _LEAST_SPREAD * grams[:, 0, 0]
        return cls(blocks, charges, moments @ _TO_NODES, spread_out)

    def fit(self, target: float, radius: float, degree: int) -> tuple[float, float, float]:
        """The fit, its variance per unit of σ², and the leverage. NaN if no row has weight."""
        offsets, (masses, squares, totals) = self._near(target, radius)
        u = np.clip(offsets / (radius or 1), -1, 1)
        root = (1 - u * u * np.abs(u)) * (u * u < ON_THE_RIM)
        tricube = root * root * root
        if not (radius and tricube @ masses > 0):
            return math.nan, math.nan, math.nan
        basis, at_target = _orthonormal_terms(u, tricube * masses, degree)
        row = at_target @ basis * tricube
        return float(row @ totals), float(row * row @ squares), float(at_target @ at_target)

    def _near(self, target: float, radius: float) -> tuple[Floats, Floats]:
        """Offsets and charges: of nodes, or of values where a block meets the target or the rim."""
        low, high = self.x[:, 0] - target, self.x[:, -1] - target
        width = self.x[:, -1] - self.x[:, 0]
        clear_of_rim = np.maximum(-low, high) + width < radius * ON_THE_RIM
        whole = self.spread_out & clear_of_rim & ((low >= 0) | (high <= 0))
        split = ~whole & (low < radius) & (high > -radius)
        nodes = low[whole, None] + width[whole, None] * (_NODES + 1) / 2
        charges = [self.node_charges[:, whole], self.charges[:, split]]
        offsets = np.concatenate([nodes, self.x[split] - target], axis=None)
        return offsets, np.hstack([part.reshape(3, -1) for part in charges])


def _orthonormal_terms(u: Floats, weights: Floats, degree: int) -> tuple[Floats, Floats]:
    """Each polynomial at `u` and at 0. One that the points cannot tell from the others is 0."""
    basis, at_target = np.ones((degree + 1, len(u))), np.zeros(degree + 1)
    at_target[0] = 1
    for term, column in enumerate(basis):
        if term:
            column[:] = basis[term - 1] * u
        first = column * column @ weights
        for _ in range(2 if term else 0):
            overlaps = basis[:term] @ (column * weights)
            column -= overlaps @ basis[:term]
            at_target[term] -= overlaps @ at_target[:term]
        size = column * column @ weights
        scale = size**-0.5 if size > DEPENDENT * abs(first) else 0.0
        column *= scale
        at_target[term] *= scale
    return basis, at_target
