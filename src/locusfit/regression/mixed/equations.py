"""The matrix Λ'Z'ZΛ + I of a mixed model (Bates, Mächler, Bolker and Walker 2015).

Z has a column for each random effect: term by term, then group by group. Within a term, every
group's effects have the covariance σ² ΛΛ' for one small lower triangle Λ, the term's `factor`.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from locusfit.arrays import Array, Floats, Ints
from locusfit.regression.mixed.cholesky import FillPattern, SparseCholesky


@dataclass(frozen=True)
class EffectLayout:
    shapes: Sequence[tuple[int, int]]  # for each term, groups by effects in each

    @property
    def edges(self) -> list[int]:
        return [0, *itertools.accumulate(groups * width for groups, width in self.shapes)]

    def split(self, values: Array) -> list[Array]:
        """Effects by columns, as each term's groups by effects by columns."""
        parts = np.split(values, self.edges[1:-1])
        return [part.reshape(*shape, -1) for part, shape in zip(parts, self.shapes, strict=True)]

    def times(self, matrices: Sequence[Floats], values: Floats) -> Floats:
        """Multiply each group's rows of `values` by its term's matrix."""
        parts = map(np.matmul, matrices, self.split(values))
        return np.concatenate([part.reshape(-1, *values.shape[1:]) for part in parts])

    def effects(self, codes: Sequence[Ints]) -> Ints:
        """Each row's columns of Z, from its group in each term."""
        parts = zip(self.edges, self.shapes, codes, strict=False)
        return np.hstack([first + own[:, None] * k + np.arange(k) for first, (_, k), own in parts])

    def matrix(self, effects: Ints, values: Floats) -> sparse.csr_array:
        """Z, from each row's columns and its values in them."""
        starts = np.arange(len(values) + 1) * values.shape[1]
        shape = len(values), self.edges[-1]
        return sparse.csr_array((values.ravel(), effects.ravel(), starts), shape, copy=True)


class MixedEquations:
    """Z'Z as blocks between pairs of groups, which is the form that Λ acts on.

    Entries that are not zero in `wanted` are kept in the pattern, so that the inverse has them.
    """

    def __init__(
        self, layout: EffectLayout, gram: sparse.csr_array, wanted: sparse.csr_array | None = None
    ) -> None:
        edges, shapes = layout.edges, layout.shapes
        marks = sparse.eye_array(edges[-1], format="csr")
        marked = gram + 1j * (marks if wanted is None else marks + wanted)
        self.pairs = list(itertools.combinations_with_replacement(range(len(shapes)), 2))
        self.blocks, entries = [], []
        for s, t in self.pairs:
            height, width = shapes[s][1], shapes[t][1]
            part = marked[edges[s] : edges[s + 1], edges[t] : edges[t + 1]].tobsr((height, width))
            down, across = np.divmod(np.arange(height * width), width)
            groups = np.repeat(np.arange(shapes[s][0]), np.diff(part.indptr))
            rows = edges[s] + groups[:, None] * height + down
            entries.append([rows, edges[t] + part.indices[:, None] * width + across])
            self.blocks.append(part.data.real.reshape(rows.shape).copy())
        first, second = (np.concatenate(side, axis=None) for side in zip(*entries, strict=True))
        self.pattern = FillPattern.of(edges[-1], first, second)
        self.places = [self.pattern.places(*pair) for pair in entries]
        self.diagonal = self.pattern.places(np.arange(edges[-1]), np.arange(edges[-1]))

    def factorise(self, factors: Sequence[Floats]) -> SparseCholesky:
        values = np.zeros(self.pattern.length)
        for (s, t), blocks, places in zip(self.pairs, self.blocks, self.places, strict=True):
            values[places] = blocks @ np.kron(factors[s], factors[t])
        values[self.diagonal] += 1
        return SparseCholesky(self.pattern, values)

    def determinant_slopes(self, factors: Sequence[Floats], inverse: Floats) -> list[Floats]:
        """The derivative of the log determinant in each term's factor."""
        slopes: list[Floats] = [np.zeros(factor.shape) for factor in factors]
        for (s, t), blocks, places in zip(self.pairs, self.blocks, self.places, strict=True):
            sums = (blocks.T @ inverse[places]).reshape((len(factors[s]), len(factors[t])) * 2)
            sums *= 1 if s == t else 2
            slopes[s] += np.einsum("abcd,bd->ac", sums, factors[t])
            slopes[t] += np.einsum("abcd,ac->bd", sums, factors[s])
        return slopes
