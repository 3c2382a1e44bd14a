"""What the runner needs from an analysis: independent chunks, each of which gives tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import polars as pl

from locusfit.parallel import Workers
from locusfit.progress import Advance

ChunkTables = Mapping[str, pl.DataFrame]


class Job(Protocol):
    """Picklable. A chunk's tables depend on nothing but the job and the chunk's index."""

    @property
    def sizes(self) -> Sequence[float]:
        """Each chunk's share of the work."""

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        """`advance` may be told of progress, in the units of `sizes`."""


def combined(parts: Iterable[ChunkTables], **labels: int) -> dict[str, pl.DataFrame]:
    """The tables of each name, stacked, with a constant column for each label."""
    by_name = defaultdict(list)
    for part in parts:
        for name, table in part.items():
            by_name[name].append(table)
    constants = [pl.lit(value, pl.Int64).alias(name) for name, value in labels.items()]
    return {
        name: pl.concat(tables, how="diagonal_relaxed").with_columns(constants)
        for name, tables in by_name.items()
    }
