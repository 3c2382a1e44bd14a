"""Variants as sparse programs, in which linked ones share their sums and twins count once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels import call_bits, differences, maxima, products, variant_rows
from locusfit.parallel import Workers
from locusfit.qtl.engine.association import Gram
from locusfit.qtl.engine.coding import Channel

DENSE_ADVANTAGE = 4  # BLAS does a multiply-add this many times faster than the sparse kernel
_PIECE = 4096  # distinct variants


class EncodedRows(NamedTuple):
    """A program, with the row and the signature of each of its steps."""

    program: maxima.Program
    rows: Ints
    signature: Ints


@dataclass(frozen=True, eq=False)
class CallPrograms:
    """Some `rows` of hard calls, in pieces whose sums serve exact statistics and the null alike.

    For each row of the channel, `twin` is the one that stands for it and `step` is that one's
    place in its piece. Piece k serves the rows from `edges[k]` up to `edges[k + 1]`.
    """

    channel: Channel
    pieces: Sequence[EncodedRows]
    edges: Ints
    twin: Ints
    step: Ints

    @classmethod
    def of(cls, channel: Channel, rows: Ints, segment: Ints, workers: Workers) -> Self | None:
        """Twins count once within a `segment`. None where linkage is too weak to gain by."""
        twin, step = np.arange(len(channel.mean)), np.zeros(len(channel.mean), np.int32)
        parts = max(1, round(len(rows) / (2 * _PIECE)))
        # A cut moves on to the next segment, if that is near, and so parts no twins.
        wanted = np.arange(parts + 1) * len(rows) // parts
        cuts = np.minimum(segment.searchsorted(segment[wanted - 1], "right"), wanted + _PIECE // 4)
        cuts[0] = 0

        def plan(span: tuple[int, int]) -> EncodedRows:
            own = rows[slice(*span)]
            signature = signatures(channel, own)
            first, place = variant_rows.distinct(signature, segment[slice(*span)])
            order = encoding_order(channel, own[first])
            chosen = own[first[order]]
            step[chosen] = np.arange(len(chosen))
            twin[own] = own[first][place]
            step[own] = step[twin[own]]
            return EncodedRows(encode(channel, chosen), chosen, signature[first[order]])

        pieces = workers.map(plan, pairwise(cuts.tolist()))
        edges = np.r_[rows[cuts[:-1]], rows[-1] + 1]
        sparse = all(len(piece.program[0]) for piece in pieces)
        return cls(channel, pieces, edges, twin, step) if sparse else None

    def gram(self, basis: Floats, workers: Workers) -> Gram:
        """For every row, with the orthonormal columns of `basis` projected out."""
        assert self.channel.classes is not None
        none, one, two = self.channel.classes.T
        mean, lost = self.channel.mean, np.zeros(len(self.twin))
        before = none * mean**2 + one * (1 - mean) ** 2 + two * (2 - mean) ** 2

        def measure(piece: EncodedRows) -> None:
            along = np.zeros(len(piece.rows))
            for _, found in self._products(piece, basis.T):
                products.add_squares(found, along)
            lost[piece.rows] = along

        workers.map(measure, self.pieces)
        after = before[self.twin] - lost[self.twin]
        return Gram(before[:, None], after[:, None], after)

    def dots(self, vectors: Floats, windows: Sequence[Ints], workers: Workers) -> Sequence[Floats]:
        """Each vector's products with the centred variants in its own ascending rows."""
        dots, sign = [np.empty(len(rows)) for rows in windows], self.channel.sign
        cuts = np.array([rows.searchsorted(self.edges) for rows in windows]).T

        def measure(index: int) -> None:
            low, high = cuts[index : index + 2]
            here = np.flatnonzero(low < high)
            for first, found in self._products(self.pieces[index], vectors[here]):
                for lane, k in enumerate(here[first : first + products.WIDTH].tolist()):
                    part = slice(low[k], high[k])
                    products.pick(found, lane, self.step, sign, windows[k][part], dots[k][part])

        workers.map(measure, range(len(self.pieces)))
        return dots

    def _products(self, piece: EncodedRows, vectors: Floats) -> Iterator[tuple[int, Floats]]:
        """For each run of vectors, its first one and a buffer of steps by vectors."""
        channel, samples = self.channel, vectors.shape[1]
        fills = (channel.mean[piece.rows] - channel.origin[piece.rows]) * channel.sign[piece.rows]
        steps, terms, weights = piece.program
        program, work = (steps, terms, weights.astype(float)), maxima.workspace(samples).view(float)
        found = np.empty((len(steps), products.WIDTH))
        for first in range(0, len(vectors), products.WIDTH):
            some = vectors[first : first + products.WIDTH].T
            work[:samples] = 0
            work[:samples, : some.shape[1]] = some - some.mean(0)  # the same as centring the calls
            products.products(program, fills, work, found)
            yield first, found


def signatures(channel: Channel, rows: Ints) -> Ints:
    """Equal for identical variants."""
    values = channel.values
    if values.dtype == np.int8:
        return call_bits.signatures(values, rows, channel.origin)
    probe = np.random.default_rng(0).random(values.shape[1]) - 0.5
    sums = variant_rows.dots(values, np.nan, rows, channel.origin, channel.mean, probe)
    return np.abs(sums).view(np.uint64)


def encoding_order(channel: Channel, rows: Ints) -> Ints:
    return differences.rarer_first(np.abs(channel.mean[rows] - channel.origin[rows]))


def pieces_of(chosen: Ints) -> list[Ints]:
    return np.array_split(chosen, max(1, round(len(chosen) / _PIECE))) if len(chosen) else []


def encode(channel: Channel, rows: Ints) -> maxima.Program:
    """It has no steps where a dense product would be faster."""
    if channel.values.dtype == np.float64:  # the sums are float32, and one kernel serves both
        part, rows = channel[rows], np.arange(len(rows))
        values = (part.values - part.origin[:, None]).astype(np.float32)
        channel = Channel(values, part.mean - part.origin, 0 * part.origin, part.sign)
    budget = channel.values.shape[1] // DENSE_ADVANTAGE + 4
    return differences.encode(
        channel.values, channel.missing, rows, channel.mean, channel.origin, channel.sign, budget
    )
