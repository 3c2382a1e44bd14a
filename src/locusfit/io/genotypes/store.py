"""One pass over the input files, which leaves a store that any region can be read from."""

import hashlib
import json
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from locusfit.errors import InputError, listing
from locusfit.io.genotypes import sites as rules
from locusfit.io.genotypes.index import IndexWriter
from locusfit.io.genotypes.reading import Reading, as_calls_if_whole, check_samples, is_called
from locusfit.io.genotypes.rows import SPOOL, Rows, RowWriter
from locusfit.io.genotypes.stored import MANIFEST, SITES, StoredGenotypes
from locusfit.io.output.atomic import writing_to
from locusfit.io.output.leases import Lease, in_use, lock, mark_in_use, temporary_folder
from locusfit.io.stamps import stamp, unchanged
from locusfit.version import __version__

STORE_VERSION = 4
_POLL_SECONDS = 0.5
Readings = Iterator[tuple[object, Reading]]  # opened on demand, each with its name for messages


def open_store(
    readings: Readings,
    paths: Sequence[Path],
    *,
    copy_numbers: bool,
    scratch: Path | None,
    reusable: bool = True,
) -> StoredGenotypes:
    """Build the store, or find it finished in `scratch`. Frames cannot be `reusable`."""
    if scratch is not None:
        scratch = Path(scratch).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
    with unchanged(paths):
        if scratch is None or not reusable:
            private = _build(readings, paths, copy_numbers, scratch)
            return StoredGenotypes(private.path, paths, private)

        name = "store-" + _digest(copy_numbers, [str(path.resolve()) for path in paths])
        folder = scratch / f"{name}-{_digest(STORE_VERSION, __version__, [*map(stamp, paths)])}"
        # The lock only saves work. A store appears whole, so two builders cannot harm each other.
        while not (folder / MANIFEST).exists():
            if (held := lock(scratch)) is None:
                time.sleep(_POLL_SECONDS)
                continue
            with held:
                for stale in scratch.glob(f"{name}-*"):
                    wanted = stale == folder and (folder / MANIFEST).exists()
                    if not wanted and (stale == folder or not in_use(stale)):
                        shutil.rmtree(stale, ignore_errors=True)
                if not (folder / MANIFEST).exists():
                    with _build(readings, paths, copy_numbers, scratch) as built:
                        _publish(built.path, folder)
        return StoredGenotypes(folder, paths, mark_in_use(folder))


def _publish(built: Path, folder: Path) -> None:
    try:
        built.rename(folder)
    except OSError:
        if not (folder / MANIFEST).exists():
            raise


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _build(
    readings: Readings, paths: Sequence[Path], copy_numbers: bool, parent: Path | None
) -> Lease:
    with writing_to(parent or Path(tempfile.gettempdir())), ExitStack() as on_failure:
        lease = on_failure.enter_context(temporary_folder(parent))
        with (
            unchanged(paths),
            (lease.path / SPOOL).open("wb") as spool,
            (lease.path / SITES).open("w+b") as sites,
            tempfile.TemporaryFile(dir=lease.path) as hashes,
        ):
            study = _Study(RowWriter(spool), IndexWriter(sites, hashes), copy_numbers)
            for where, reading in readings:
                study.add(where, reading)
            spool.flush()
            (lease.path / MANIFEST).write_text(json.dumps(study.finish(lease.path)))
        on_failure.pop_all()
    return lease


@dataclass
class _Study:
    """What has been learnt so far from the files of one study."""

    rows: RowWriter
    index: IndexWriter
    copy_numbers: bool
    files: list[object] = field(default_factory=list)
    first: Reading | None = None
    orders: list[list[int]] = field(default_factory=list)
    males: set[str] = field(default_factory=set)
    skipped: Counter[str] = field(default_factory=Counter)
    num_rows: int = 0
    diploid: bool = False
    from_one: bool = True  # every value is 1 or 2, as a cross's two classes may be coded

    def add(self, where: object, reading: Reading) -> None:
        check_samples(reading.samples, where)
        self.files.append(where)
        order = self._sample_order(where, reading)
        self.males.update(reading.males or ())
        self.diploid |= self.copy_numbers or reading.males is not None
        if reading.packed_file:
            self.rows.add_bed(self.num_rows, reading.packed_file, order)
        for batch in reading.batches:
            if batch.sites.is_empty():
                continue
            if not reading.packed_file:
                values = batch.values if self.copy_numbers else as_calls_if_whole(batch.values)
                self.rows.add(self.num_rows, values, batch.haploid, order)
                self.from_one = self.from_one and values.dtype == np.int8 and bool(values.all())
                if not self.diploid:
                    paired = is_called(values) if reading.states_ploidy else values > 1
                    self.diploid = bool(
                        (paired if batch.haploid is None else paired & ~batch.haploid).any()
                    )
            placed = rules.placed_sites(batch.sites, self.num_rows, where)
            self.index.add(placed)
            self.skipped[rules.UNPLACED] += batch.sites.height - placed.height
            self.num_rows += batch.sites.height
        self.skipped.update(reading.skipped)

    def _sample_order(self, where: object, reading: Reading) -> int:
        first = self.first = self.first or reading
        if reading.format != first.format:
            raise InputError(
                f"{self.files[0]} is {first.format} but {where} is {reading.format}. "
                "Give every chromosome in the same format."
            )
        if odd := set(first.samples) ^ set(reading.samples):
            raise InputError(
                f"{self.files[0]} and {where} have different samples: {listing(sorted(odd))} "
                "in only one. Give every file the same samples, or analyse them separately."
            )
        columns = {name: column for column, name in enumerate(reading.samples)}
        order = [columns[name] for name in first.samples]
        if order not in self.orders:
            self.orders.append(order)
        return self.orders.index(order)

    def finish(self, folder: Path) -> dict[str, Any]:
        assert self.first is not None
        samples = list(self.first.samples)
        rows, by_name = Rows(folder, self.rows.segments, self.orders), np.argsort(samples)
        pieces = self.index.finish(lambda wanted: rows.fetch(wanted, by_name)[0])
        self.skipped[rules.DUPLICATE] += self.index.duplicates
        skipped = dict(sorted((+self.skipped).items()))
        if not pieces:
            reasons = "; ".join(f"{reason}: {number:,}" for reason, number in skipped.items())
            raise InputError(
                f"There are no usable {'copy numbers' if self.copy_numbers else 'variants'} in "
                f"{listing(self.files)}." + (f" Records left out ({reasons})." if reasons else "")
            )
        shifted = self.from_one and self.diploid and not self.first.states_ploidy
        self.diploid &= not shifted
        kind = "hard calls" if rows.are_calls else "dosages"
        words = [self.first.format, "copy numbers" if self.copy_numbers else kind]
        words += [] if self.diploid else ["haploid, coded 1 and 2" if shifted else "haploid"]
        words += [f"{len(self.files)} files"] if len(self.files) > 1 else []
        return {
            "format_version": STORE_VERSION,
            "description": ", ".join(words),
            "samples": samples,
            "males": None if self.first.males is None else [s in self.males for s in samples],
            "ploidy": 2 if self.diploid else 1,
            "halved": shifted or (not self.diploid and self.first.states_ploidy),
            "unit": self.first.unit,
            "skipped": skipped,
            "names": rules.chromosome_names(self.index.spellings),
            "counts": {key: bins.tolist() for key, bins in self.index.counts.items()},
            "pieces": pieces,
            "segments": [astuple(segment) for segment in self.rows.segments],
            "orders": self.orders,
        }
