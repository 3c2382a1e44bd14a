"""The list of variants on disk, cut into pieces by position so that a region is quick to find.

Only the table of pieces stays in memory, whether or not the input was sorted.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby, pairwise
from operator import attrgetter
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from locusfit.arrays import Array, Ints
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.genotypes import sites as rules
from locusfit.io.genotypes.source import BIN_BP, SITE_SCHEMA

BUCKET_BP = 256 * BIN_BP
PENDING_ROWS = 1 << 17
_MOST_RUNS = 128  # beyond this, sorting a batch costs less than writing its runs one by one
_COLUMNS = (*SITE_SCHEMA, "label", "row")
_HASH_EDGES = np.arange(256, dtype=np.uint64) << np.uint64(56)


class Piece(NamedTuple):
    """Where some sites lie in the genome and in the file.

    With a `chrom`, all of them have that one and are plain: no label, and an end at their position.
    Those three columns are then not stored.
    """

    start: int
    end: int
    offset: int
    size: int
    chrom: str | None


def read_pieces(file: BinaryIO, pieces: Iterable[Piece]) -> pl.DataFrame:
    def read(piece: Piece) -> pl.DataFrame:
        file.seek(piece.offset)
        return pl.read_ipc_stream(file.read(piece.size))

    frames = []
    for chrom, alike in groupby(pieces, attrgetter("chrom")):
        sites = pl.concat(map(read, alike))
        implied = {"chrom": pl.lit(chrom), "end": pl.col("pos"), "label": pl.lit(None, pl.String)}
        frames.append((sites if chrom is None else sites.with_columns(**implied)).select(_COLUMNS))
    return pl.concat(frames)


class IndexWriter:
    """Writes pieces to `file`. `hashes` is working space for finding repeated IDs."""

    def __init__(self, file: BinaryIO, hashes: BinaryIO) -> None:
        self._file, self._hashes = file, hashes
        self._pending: list[pl.DataFrame] = []
        self._pending_rows = 0
        self._buckets: dict[tuple[str, int], list[Piece]] = defaultdict(list)
        self.counts: dict[str, Ints] = {}  # by chromosome key, as in `variant_counts`
        self._hash_offsets: list[Ints] = []
        self.spellings: Counter[str] = Counter()
        self.duplicates = 0

    def add(self, sites: pl.DataFrame) -> None:
        self._pending.append(sites)
        self._pending_rows += sites.height
        if self._pending_rows >= PENDING_ROWS:
            self._flush()

    def finish(self, values_of: Callable[[Ints], Array]) -> dict[str, list[Piece]]:
        """Make IDs unique and join scattered pieces. Returns each chromosome key's pieces."""
        self._flush()
        repeated = self._repeated_hashes()
        chromosomes: dict[str, list[Piece]] = defaultdict(list)
        for bucket in sorted(self._buckets):
            pieces = self._buckets[bucket]
            if len(repeated) or len(pieces) > 2:
                sites = read_pieces(self._file, pieces)
                clashes = _among(sites["variant_id"].hash().to_numpy(), repeated)
                if clashes.any() or len(pieces) > 2:
                    kept = rules.told_apart(sites, pl.Series(clashes), values_of)
                    self.duplicates += sites.height - kept.height
                    self._count(bucket[0], sites.join(kept, "row", "anti"), -1)
                    pieces = [self._write(kept.sort("pos"))]
            chromosomes[bucket[0]] += pieces
        return dict(chromosomes)

    def _flush(self) -> None:
        pending, rows = self._pending, self._pending_rows
        self._pending, self._pending_rows = [], 0
        if not rows:
            return
        sites = pl.concat(pending)
        hashes = np.sort(sites["variant_id"].hash().to_numpy())
        edges = np.append(np.searchsorted(hashes, _HASH_EDGES), len(hashes))
        self._hash_offsets.append(self._hashes.tell() + edges * hashes.itemsize)
        self._hashes.write(hashes.data)
        starts = _run_starts(sites)
        if len(starts) > _MOST_RUNS:
            sites = sites.sort("chrom", "pos")
            starts = _run_starts(sites)
        for start, stop in pairwise([*starts.tolist(), sites.height]):
            chrom = sites["chrom"][start]
            self.spellings[chrom] += stop - start
            bucket = (chromosome_key(chrom), sites["pos"][start] // BUCKET_BP)
            self._count(bucket[0], sites[start:stop], 1)
            self._buckets[bucket].append(self._write(sites[start:stop], chrom))

    def _count(self, key: str, sites: pl.DataFrame, sign: int) -> None:
        before = self.counts.get(key, np.zeros(0, np.int64))
        self.counts[key] = sign * np.bincount(sites["pos"].to_numpy() // BIN_BP, None, len(before))
        self.counts[key][: len(before)] += before

    def _write(self, sites: pl.DataFrame, chrom: str | None = None) -> Piece:
        """`chrom` is given where all of the sites have it."""
        positions, ends = sites["pos"].to_numpy(), sites["end"].to_numpy()
        plain = chrom and sites["label"].null_count() == len(sites) and (positions == ends).all()
        sites = sites.drop("chrom", "end", "label") if plain else sites
        buffer = io.BytesIO()
        # The oldest layout copies only this piece's text, not the batch's shared buffers.
        sites.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
        offset = self._file.seek(0, io.SEEK_END)
        size = self._file.write(buffer.getbuffer())
        return Piece(int(positions.min()), int(ends.max()), offset, size, chrom if plain else None)

    def _repeated_hashes(self) -> Array:
        """The hashes of IDs seen more than once, ascending, found one range at a time."""
        found = [np.zeros(0, np.uint64)]
        ranges = len(_HASH_EDGES)
        step = max(1, ranges // max(1, len(self._hash_offsets)))
        for first in range(0, ranges, step):
            parts = []
            for offsets in self._hash_offsets:
                self._hashes.seek(offsets[first])
                parts.append(self._hashes.read(offsets[min(first + step, ranges)] - offsets[first]))
            hashes = np.sort(np.frombuffer(b"".join(parts), np.uint64))
            found.append(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]))
        return np.concatenate(found)


def _run_starts(sites: pl.DataFrame) -> Ints:
    """Where the chromosome or the bucket changes."""
    changes = np.diff(sites["pos"].to_numpy() // BUCKET_BP) != 0
    changes[sites["chrom"].rle().struct.field("len").to_numpy().cumsum()[:-1] - 1] = True
    return np.append(0, np.flatnonzero(changes) + 1)


def _among(values: Array, ascending: Array) -> Array:
    if not len(ascending):
        return np.zeros(len(values), bool)
    return ascending[np.searchsorted(ascending, values).clip(max=len(ascending) - 1)] == values
