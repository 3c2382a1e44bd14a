"""Null phenotypes, a batch at a time: permutations, or random signs for an interaction.

Permutation k depends on the seed and the samples alone, so every gene, chunk and machine shares it.
"""

from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels import permuted
from locusfit.kernels.coarse import in_steps
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.options import ScanOptions

# Samples by permutations, in float32. Each column is adjusted for the covariates and has length 1.
Tables = Callable[[int], Floats]

_STREAM = 128  # permutations from one random stream, and a multiple of the kernels' lanes
_BATCH_VALUES = 1 << 17
_LARGEST_Z = 7.5  # of a permutation: one in 10¹³ is larger
_FEWEST_STEPS = 20  # of int16, between the median and all but the farthest tenth of the values
_CACHE_BYTES = 400 << 20


class Permutations:
    """`count` permutations for the samples of one analysis, in `batches` that are `width` wide."""

    def __init__(self, strata: Ints, count: int, seed: int) -> None:
        self.strata, self.count, self.seed = strata, count, seed
        streams = min(max(_BATCH_VALUES // (len(strata) * _STREAM), 1), 4, -(-count // _STREAM))
        self.width = _STREAM * max(streams, 1)
        self.batches = range(-(-count // self.width))
        self._cache: dict[Hashable, Array] = {}

    @classmethod
    def of(cls, analysis: Analysis, options: ScanOptions) -> "Permutations":
        strata = (
            np.zeros(1, np.int64) if analysis.null_model is None else analysis.null_model.strata
        )
        return cls(strata, options.permutations, options.seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return Permutations, (self.strata, self.count, self.seed)

    @property
    def stages(self) -> list[range]:
        """The batches in runs that double the total, after each of which a null may stop."""
        ends = [1 << k for k in range(len(self.batches).bit_length()) if 1 << k < len(self.batches)]
        return [range(first, after) for first, after in pairwise([0, *ends, len(self.batches)])]

    def permuted(
        self, values: Floats, null_model: NullModel, keep: bool = False, coarse: bool = False
    ) -> Tables:
        """With `keep`, later calls for the same values in all samples reuse the tables.

        With `coarse` they are `rounded`.
        """
        centred = values.astype(float)
        for members in null_model.stratum_members:
            centred[members] -= centred[members].mean()
        centred /= np.abs(centred).max()
        unit = (centred / np.linalg.norm(centred)).astype(np.float32)
        basis32 = null_model.basis.astype(np.float32)

        def table(batch: int) -> Floats:
            exact = _adjusted(self.gathered(unit, null_model.columns, batch), basis32)
            return rounded(exact, null_model) if coarse else exact

        key = unit.tobytes(), coarse
        if keep and len(null_model.columns) == len(self.strata):
            return lambda batch: self._cached((key, batch), lambda: table(batch))
        return table

    def gathered(self, values: Floats, columns: Ints, batch: int) -> Floats:
        """Samples by permutations, from the float32 values of the samples `columns`."""
        order = self._cached(("order", batch), lambda: self.order(batch))
        if len(columns) < len(self.strata):
            order = permuted.restrict(order, columns)
        out = np.empty(order.shape, np.float32)
        permuted.gather(values, order, out)
        return out

    def wild(self, residual: Floats, null_model: NullModel, main_effect: Floats) -> Tables:
        """The fit of the `main_effect` column, plus its residuals with random signs.

        Each sample keeps the size of its own residual, so unequal variances are kept too.
        """
        with_main = null_model.given([main_effect])
        noise = with_main.residuals(residual)
        fitted = (residual - noise).astype(np.float32)[:, None]
        noise /= np.sqrt(np.maximum(1 - with_main.leverage, 1e-12))
        noise32, basis32 = noise.astype(np.float32)[:, None], null_model.basis.astype(np.float32)

        def table(batch: int) -> Floats:
            signs = self._cached(("signs", batch), lambda: self.signs(batch))
            return _adjusted(fitted + noise32 * signs[null_model.columns], basis32)

        return table

    def _cached(self, key: Hashable, make: Callable[[], Array]) -> Array:
        array = self._cache.get(key)
        if array is None:
            array = make()
            if (len(self._cache) + 1) * array.nbytes <= _CACHE_BYTES:
                self._cache[key] = array
        return array

    def _streams(self, batch: int) -> list[np.random.Generator]:
        first = batch * self.width // _STREAM
        return [np.random.default_rng([self.seed, first + k]) for k in range(self.width // _STREAM)]

    def order(self, batch: int) -> Ints:
        """Samples by permutations: the sample whose value each one takes."""
        kind = np.uint16 if len(self.strata) <= 1 << 16 else np.int32  # fewer bytes to gather
        order = np.empty((len(self.strata), self.width), kind)
        strata = [np.flatnonzero(self.strata == stratum) for stratum in np.unique(self.strata)]
        for k, stream in enumerate(self._streams(batch)):
            for members in strata:
                drawn = stream.permuted(np.tile(members, (_STREAM, 1)), axis=1)
                order[members, k * _STREAM : (k + 1) * _STREAM] = drawn.T
        return order

    def signs(self, batch: int) -> Ints:
        shape = len(self.strata), _STREAM
        return np.hstack(
            [2 * s.integers(2, size=shape, dtype=np.int8) - 1 for s in self._streams(batch)]
        )


def coarse_unit(null_model: NullModel) -> float:
    """The step at which no product of a permutation with counts of 0 to 2 overflows int16."""
    largest_r = min(1, _LARGEST_Z / np.sqrt(null_model.dof))
    return largest_r * np.sqrt(len(null_model.columns)) / np.iinfo(np.int16).max


def rounded(table: Floats, null_model: NullModel) -> Floats:
    """In int16 steps of `coarse_unit`, which move a z-score by about √samples / 10,000."""
    return in_steps(table, coarse_unit(null_model))


def is_lost_in_rounding(values: Floats, null_model: NullModel) -> bool:
    """Do permutations often give a lead's score again, so nearly that rounding hides the tie?

    Mostly tied values do, if no covariate parts them. So do a few extremes that dwarf the rest.
    """
    samples, columns = null_model.basis.shape
    if columns == len(null_model.stratum_members) and 2 * len(np.unique(values)) <= samples:
        return True
    ordered = np.sort(values).astype(float)
    distances = np.sort(np.abs(ordered - ordered[len(values) // 2]))
    step = coarse_unit(null_model) * np.linalg.norm(ordered - ordered.mean())
    return bool(distances[len(values) * 9 // 10] < _FEWEST_STEPS * step)


def sorted_within_strata(values: Floats, null_model: NullModel) -> Floats:
    """Phenotypes that agree in this have the same permutations, and so share their null."""
    ordered = np.empty_like(values)
    for members in null_model.stratum_members:
        ordered[..., members] = np.sort(values[..., members], axis=-1)
    return ordered


def _adjusted(table: Floats, basis: Floats) -> Floats:
    permuted.unit_residuals(table, basis @ (basis.T @ table))
    return table
