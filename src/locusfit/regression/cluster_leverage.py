"""The CR2 correction of clustered errors, and the degrees of freedom of tests that use it.

Each cluster's weighted rows are rotated until its block of the hat matrix is diagonal. Bell and
McCaffrey's correction then divides each rotated residual by √(1 − leverage), as HC2 does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.errors import InputError
from locusfit.regression.influence import Influence
from locusfit.regression.matrix import DesignMatrix
from locusfit.stats.basis import row_dots

WHOLE = 1 - 1e-8  # a leverage that leaves no residual
_CELLS_AT_ONCE, _DOF_CELLS = 1 << 20, 1 << 23
_MOST_SPARSE_WORK = 2e11
_MOST_PAIRED, _FEWEST_PAIRED, _PAIRED_CONTRASTS, _PAIRING_WORK = 200, 12, 2000, 1e10

# Clusters, the columns that they use, then clusters by rows by those columns and the residual.
_Batch = tuple[Ints, Ints, Floats]


@dataclass(frozen=True)
class RotatedClusters:
    """A cluster keeps no more rows than it has columns. `gains` is 0 where leverage is whole."""

    X: DesignMatrix
    clusters: Ints
    gains: Floats
    residuals: Floats
    root: Floats  # of the inverse of X'WX

    @classmethod
    def of(cls, influence: Influence, clusters: Ints) -> Self:
        root, is_sparse = influence.factorisation.root, influence.X.is_sparse
        parts, entries = [], []
        batches = _sparse_batches if is_sparse else _dense_batches
        for labels, columns, rows in batches(influence, clusters):
            if rows.shape[1] > len(columns):
                rows = np.asarray(np.linalg.qr(rows, mode="r"))[:, : len(columns)]
            q = rows[..., :-1] @ root[columns]
            leverage, turn = np.linalg.eigh(q @ q.swapaxes(1, 2))
            rows = (turn.swapaxes(1, 2) @ rows).reshape(leverage.size, len(columns) + 1)
            gains = np.where(leverage < WHOLE, 1 - leverage, np.inf).ravel() ** -0.5
            parts.append((labels.repeat(leverage.shape[1]), gains, rows[:, -1]))
            entries.append((rows[:, :-1], columns))
        X = _scattered(entries, len(root)) if is_sparse else np.vstack([x for x, _ in entries])
        labels, gains, residuals = map(np.concatenate, zip(*parts, strict=True))
        return cls(DesignMatrix(X, False), labels, gains, residuals, root)

    @property
    def scores(self) -> Floats:
        """Clusters by coefficients: the corrected scores, in the coordinates of `root`."""
        from scipy import sparse

        places = self.clusters, np.arange(len(self.X))
        return self.X.combined(sparse.csr_array((self.gains * self.residuals, places))) @ self.root

    def dof(self, contrasts: Floats) -> Floats:
        """Satterthwaite's degrees of freedom of each contrast, if errors were independent."""
        from scipy import sparse

        directions = contrasts @ self.root
        loads = directions / np.linalg.norm(directions, axis=1, keepdims=True) @ self.root.T
        affordable = _PAIRING_WORK / (max(len(loads), 1) * self.root.size)
        paired = int(np.clip(affordable, _FEWEST_PAIRED, _MOST_PAIRED))
        rows, found = np.arange(len(self.X)), np.empty(len(loads))
        members = sparse.csr_array((np.ones(len(rows)), (self.clusters, rows)))
        step = _DOF_CELLS // max(len(rows), paired * max(paired, len(self.root))) + 1
        for own in (slice(first, first + step) for first in range(0, len(loads), step)):
            weights = members @ (self.X @ loads[own].T) ** 2
            found[own] = self._wishart(loads[own, None], weights.T, paired)
        return found

    def joint_dof(self, contrasts: Floats) -> float:
        """Those of the Wishart matrix that varies as much as the contrasts' covariance does."""
        loads = self.root @ np.linalg.qr((contrasts @ self.root).T)[0]
        weights = np.bincount(self.clusters, self.X.row_norms(loads) ** 2).astype(float)
        paired = int(np.clip(_PAIRED_CONTRASTS / len(contrasts), 2, _MOST_PAIRED))
        return float(self._wishart(loads.T[None], weights[None], paired)[0])

    def _wishart(self, loads: Floats, weights: Floats, paired: int) -> Floats:
        """For each test, from a sum over pairs of clusters in which the weightiest stand for all.

        `loads` is tests by contrasts by columns, and `X` turns each test's into orthonormal
        vectors. `weights` is tests by clusters: each cluster's sum of squares in those vectors.
        """
        tests, count, width = loads.shape
        paired = min(paired, weights.shape[1])
        chosen = np.argpartition(-weights, paired - 1, axis=1)[:, :paired]
        within, overlaps = np.zeros(tests), np.zeros((tests, paired, count, width))
        for cluster in np.unique(chosen):
            rows, (test, place) = self._rows[cluster], np.nonzero(chosen == cluster)
            block = self.X[rows].dense()
            used = np.flatnonzero(block.any(axis=0))
            block, shape = block[:, used], (len(test), count, -1)
            along = loads[test][..., used].reshape(len(test) * count, -1) @ block.T
            overlap = (along * self.gains[rows]) @ block @ self.root[used]
            overlaps[test, place], along = overlap.reshape(shape), along.reshape(shape)
            within[test] += np.sum((along @ along.swapaxes(1, 2)) ** 2, axis=(1, 2))
        stacked = overlaps.reshape(tests, -1, width)
        pairs = (stacked @ stacked.swapaxes(1, 2)).reshape(tests, paired, count, paired, count)
        between = np.einsum("kgsht,kgths->kgh", pairs, pairs) + np.einsum("kgshs->kgh", pairs) ** 2
        between = np.triu(between, 1).sum(axis=(1, 2)) * 2
        same, other = _pair_weights(weights)
        same_chosen, other_chosen = _pair_weights(np.take_along_axis(weights, chosen, 1))
        variance = same + within * same / same_chosen
        return count * (count + 1) / (variance + between * other / other_chosen.clip(1e-300))

    @cached_property
    def _rows(self) -> dict[int, slice]:
        found = np.unique(self.clusters, return_index=True, return_counts=True)
        return {k: slice(first, first + size) for k, first, size in zip(*found, strict=True)}


def _pair_weights(weights: Floats) -> tuple[Floats, Floats]:
    """For each row, the sums of the products of each weight with itself, and with the others."""
    return row_dots(weights, weights), row_dots(weights, weights.sum(1, keepdims=True) - weights)


def _dense_batches(influence: Influence, clusters: Ints) -> Iterator[_Batch]:
    X, sizes, order = influence.X, np.bincount(clusters), np.argsort(clusters, kind="stable")
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        alike, step = np.flatnonzero(sizes == size), _CELLS_AT_ONCE // (size * X.width) + 1
        for labels in np.split(alike, range(step, len(alike), step)):
            rows = order[(starts[labels, None] + np.arange(size)).ravel()]
            values = _weighted(influence, rows, X[rows].dense())
            yield labels, np.arange(X.width), values.reshape(len(labels), size, -1)


def _sparse_batches(influence: Influence, clusters: Ints) -> Iterator[_Batch]:
    from scipy import sparse

    X, sizes = influence.X.with_intercept(), np.bincount(clusters)
    members = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    used = members @ abs(X)
    widths = np.diff(used.indptr).astype(float)
    if np.sum(sizes * widths * np.minimum(sizes, widths)) > _MOST_SPARSE_WORK:
        raise InputError(
            f"--cluster is too slow for clusters that each span up to {widths.max():,.0f} "
            "coefficients. Give the clusters a random intercept instead, as in (1 | donor)."
        )
    lists = (np.split(each.indices, each.indptr[1:-1]) for each in (members, used))
    for label, (rows, columns) in enumerate(zip(*lists, strict=True)):
        columns = columns if len(columns) else np.zeros(1, int)  # every cluster keeps a row
        values = _weighted(influence, rows, X[rows][:, columns].toarray())
        yield np.array([label]), columns, values[None]


def _weighted(influence: Influence, rows: Ints, values: Floats) -> Floats:
    """These rows' `values` times the roots of their weights, and then their residuals."""
    roots = 1 if influence.weights is None else np.sqrt(influence.weights[rows, None])
    return np.column_stack([values * roots, influence.residuals[rows]])


def _scattered(blocks: list[tuple[Floats, Ints]], width: int) -> Any:
    """Blocks of rows, each with the columns that it fills, as one matrix: sparse if that pays."""
    from scipy import sparse

    values = np.concatenate([block.ravel() for block, _ in blocks])
    places = np.concatenate([np.tile(columns, len(block)) for block, columns in blocks])
    lengths = np.concatenate([np.full(len(block), len(columns)) for block, columns in blocks])
    X = sparse.csr_array((values, places, np.r_[0, lengths.cumsum()]), (len(lengths), width))
    return X.toarray() if lengths.mean() > width / 2 else X
