"""Runs independent chunks on threads or a cluster, and keeps each result as it finishes."""

import json
import re
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from locusfit.errors import InputError
from locusfit.io.output.atomic import atomically, write_parquet
from locusfit.parallel import Workers
from locusfit.progress import progress_bar
from locusfit.qtl.runner.cluster import run_on_cluster
from locusfit.qtl.runner.job import ChunkTables, Job

_MOST_IN_MEMORY = 8  # further threads work inside these chunks


@dataclass(frozen=True)
class Shard:
    """Job `number` of `count`, from 1."""

    number: int
    count: int

    @classmethod
    def parse(cls, shard: "str | tuple[int, int]") -> Self:
        text = shard if isinstance(shard, str) else "/".join(map(str, shard))
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard must be I/N with I from 1 to N, such as 3/20, not {text!r}.")
        return cls(int(match[1]), int(match[2]))

    def of(self, chunks: int) -> range:
        return range(self.number - 1, chunks, self.count)


@dataclass(frozen=True)
class ChunkStore:
    """Finished chunks of one job. A marker with the size of each table follows the last of them."""

    folder: Path

    def has(self, index: int) -> bool:
        try:
            sizes = json.loads(self._marker(index).read_bytes())
            return all(self._path(name, index).stat().st_size == sizes[name] for name in sizes)
        except (FileNotFoundError, ValueError):
            return False

    def put(self, index: int, tables: ChunkTables) -> None:
        sizes = {}
        for name, table in tables.items():
            with atomically(self._path(name, index)) as scratch:
                write_parquet(table, scratch, fast=True)
                sizes[name] = scratch.stat().st_size
        with atomically(self._marker(index)) as scratch:
            scratch.write_text(json.dumps(sizes))

    def paths(self, name: str) -> list[Path]:
        return sorted((self.folder / name).glob("[0-9]*.parquet"))

    def scan(self, name: str) -> pl.LazyFrame | None:
        """All chunks' tables of this name, in order. None if no chunk gave one."""
        parts = [
            pl.scan_parquet(path, glob=False, hive_partitioning=False) for path in self.paths(name)
        ]
        return pl.concat(parts, how="diagonal_relaxed") if parts else None

    def read(self, name: str) -> pl.DataFrame | None:
        table = self.scan(name)
        return None if table is None else table.collect()

    def publish(self, name: str, target: Callable[[str], Path]) -> None:
        """Give each chunk's table its place in the result. The store's own copy stays valid."""
        for path in self.paths(name):
            destination = target(f"{name}/{path.name}")
            try:
                destination.hardlink_to(path)
            except OSError:  # a file system without links
                shutil.copyfile(path, destination)

    def _marker(self, index: int) -> Path:
        return self.folder / f"{index:05}.done"

    def _path(self, name: str, index: int) -> Path:
        return self.folder / name / f"{index:05}.parquet"


def run_chunks(
    job: Job,
    store: ChunkStore,
    label: str,
    workers: Workers,
    client: Any = None,
    shard: Shard | None = None,
) -> int:
    """Compute the chunks that the store lacks. Returns how many were there already."""
    sizes = job.sizes
    wanted = shard.of(len(sizes)) if shard else range(len(sizes))
    missing = [index for index in wanted if not store.has(index)]
    with progress_bar(label, sum(sizes[index] for index in missing)) as advance:

        def run_here(index: int) -> None:
            reported: list[float] = []

            def report(amount: float) -> None:
                reported.append(amount)
                advance(amount)

            store.put(index, job.run(index, workers, report))
            advance(sizes[index] - sum(reported))

        if client is None:
            workers.map(run_here, missing, _MOST_IN_MEMORY)
        else:
            with closing(run_on_cluster(job, missing, client)) as finished:
                for index, tables in finished:
                    store.put(index, tables)
                    advance(sizes[index])
    if not shard and not all(map(store.has, wanted)):
        raise InputError(f"Something removed files from {store.folder} during the run. Run again.")
    return len(wanted) - len(missing)
