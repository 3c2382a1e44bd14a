"""Variants' values on disk, as rows of fixed width: in a spool of ours, or in a .bed file."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from locusfit.arrays import Array, Bools, Ints
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.stamps import Stamp, changed_error, stamp
from locusfit.kernels.packed_calls import pack_calls, unpack_calls

SPOOL = "values.bin"
BED_HEADER_BYTES = 3
_SLICE_BYTES = 1 << 24


@dataclass(frozen=True)
class Segment:
    """Consecutive rows with one layout: 2-bit calls or float32, then any haploid bits."""

    first_row: int
    file: str  # within the store, or absolute
    offset: int
    packed: bool
    masked: bool
    order: int  # which of the sample orders its columns follow
    stamp: Stamp = None  # of a file that is read in place

    def widths(self, samples: int) -> tuple[int, int]:
        return -(-samples // 4) if self.packed else 4 * samples, -(-samples // 8) * self.masked


class RowWriter:
    def __init__(self, spool: BinaryIO) -> None:
        self._spool = spool
        self.segments: list[Segment] = []

    def add(self, first_row: int, values: Array, haploid: Bools | None, order: int) -> None:
        packed = values.dtype == np.int8
        rows = pack_calls(values) if packed else np.ascontiguousarray(values, np.float32)
        if haploid is not None:
            rows = np.hstack([rows.view(np.uint8), np.packbits(haploid, axis=1)])
        layout = (packed, haploid is not None, order)
        if not any((s.packed, s.masked, s.order) == layout for s in self.segments[-1:]):
            self.segments.append(Segment(first_row, SPOOL, self._spool.tell(), *layout))
        self._spool.write(rows.data)

    def add_bed(self, first_row: int, bed: Path, order: int) -> None:
        self.segments.append(
            Segment(first_row, str(bed.resolve()), BED_HEADER_BYTES, True, False, order, stamp(bed))
        )


class Rows:
    """`orders[k][i]` is the column of sample `i` in the segments that follow order `k`."""

    def __init__(self, folder: Path, segments: list[Segment], orders: list[list[int]]) -> None:
        self._folder = folder
        self._segments = segments
        self._first_rows = np.array([segment.first_row for segment in segments])
        self._orders = np.array(orders)
        self.are_calls = all(segment.packed for segment in segments)

    def fetch(self, rows: Ints, samples: Ints) -> tuple[Array, Bools | None]:
        """The values of these rows, and which are haploid."""
        shape = (len(rows), len(samples))
        values = np.empty(shape, np.int8 if self.are_calls else np.float32)
        haploid = None
        order = np.argsort(rows, kind="stable")
        edges = np.append(np.searchsorted(rows[order], self._first_rows), len(rows))
        for number in np.flatnonzero(np.diff(edges)):
            segment = self._segments[number]
            columns = self._orders[segment.order][samples]
            width, mask_width = segment.widths(self._orders.shape[1])
            step = max(1, _SLICE_BYTES // width)
            for first in range(edges[number], edges[number + 1], step):
                places = order[first : min(first + step, edges[number + 1])]
                raw = self._read(segment, rows[places] - segment.first_row, width + mask_width)
                if segment.packed:
                    part = unpack_calls(raw, columns)
                else:
                    part = np.ascontiguousarray(raw[:, :width]).view(np.float32)
                    part = (
                        part
                        if np.array_equal(columns, np.arange(width // 4))
                        else part.take(columns, 1)
                    )
                part = part if self.are_calls else as_floats(part)
                if len(places) == len(rows) and (np.diff(places) > 0).all():
                    values = part
                else:
                    values[places] = part
                if segment.masked:
                    haploid = np.zeros(shape, bool) if haploid is None else haploid
                    haploid[places] = np.unpackbits(raw[:, width:], axis=1)[:, columns]
        return values, haploid

    def _read(self, segment: Segment, rows: Ints, width: int) -> Array:
        """Ascending rows, with one read for each run. Mapping the file would count as memory."""
        raw = np.empty((len(rows), width), np.uint8)
        runs = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
        path = self._folder / segment.file
        with path.open("rb", buffering=0) as file:
            for first, stop in pairwise(runs):
                file.seek(segment.offset + int(rows[first]) * width)
                if file.readinto(raw[first:stop].data) != (stop - first) * width:
                    raise changed_error(path)
            if segment.stamp and stamp(file.fileno()) != segment.stamp:
                raise changed_error(path)
        return raw
