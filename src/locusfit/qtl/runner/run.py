"""One run of a command: its threads, its finished chunks and its result folder."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from locusfit.errors import InputError, counted
from locusfit.io.output.atomic import writing_to
from locusfit.io.output.folder import WORK_FOLDER, ResultFolder, fingerprint
from locusfit.io.output.invocation import command_line
from locusfit.io.output.leases import in_use, mark_in_use, temporary_folder
from locusfit.io.stamps import changed_error
from locusfit.memory import return_freed_memory
from locusfit.parallel import Workers
from locusfit.qtl.options import PreparationOptions
from locusfit.qtl.runner.chunks import ChunkStore, Shard, run_chunks
from locusfit.qtl.runner.job import Job
from locusfit.qtl.study.arguments import IN_MEMORY
from locusfit.qtl.study.study import Study
from locusfit.regression.display import Summarised, Summary
from locusfit.version import __version__

_SHARDED = "sharded"


@dataclass(frozen=True, repr=False)
class ShardResult(Summarised):
    """What one job of an array did. The results come from the run that merges them."""

    shard: Shard
    chunks: int
    total: int

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"A shard has no {name}. Call again without shard= to merge them all.")

    def summary(self) -> Summary:
        return Summary(
            f"Shard {self.shard.number} of {self.shard.count} is done: {self.chunks:,} of "
            f"{counted(self.total, 'chunk')}.",
            notes=["When all shards have finished, run the same command without --shard to merge."],
        )


class Run:
    """Without `out`, the folder is a temporary one that lasts as long as `keeper` does.

    Chunks are kept under a digest of the inputs, the options and the version until `finish`, so
    only an identical run can take them up. Shards add chunks and touch nothing else.
    """

    def __init__(
        self,
        command: str,
        study: Study,
        options: PreparationOptions,
        names: Iterable[str],
        out: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        shard: str | tuple[int, int] | None = None,
        client: Any = None,
        replace: bool = False,
    ) -> None:
        if shard is not None and out is None:
            raise InputError("A shard needs an output folder that all shards share.")
        self.command, self.study, self.options, self.client = command, study, options, client
        self.shard = None if shard is None else Shard.parse(shard)
        self.workers = Workers(threads)
        self.keeper = temporary_folder() if out is None else None
        place = self.keeper.path if self.keeper else out or "."
        self.folder = ResultFolder(place, command, names, replace=replace, inputs=study.paths)
        self.chunks = self.reused = 0
        self._chunk_folder = self.folder.path / WORK_FOLDER / "chunks"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self.shard:
                self.folder.check()
                stack.enter_context(writing_to(self.folder.path))
            else:
                stack.enter_context(self.folder)
            stack.enter_context(self.workers)
            self.inputs = self.workers.map(self._fingerprint, self.study.paths)
            self.digest = self._digest()
            if self.shard:
                stack.enter_context(mark_in_use(self._chunk_folder / self.digest))
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stack.__exit__(kind, error, traceback)

    def compute(self, stage: str, job: Job, label: str) -> ChunkStore:
        """Run a job's missing chunks, or under a shard its share of them."""
        store = ChunkStore(self._chunk_folder / self.digest / stage)
        if self.shard:
            store.folder.mkdir(parents=True, exist_ok=True)
            (store.folder.parent / _SHARDED).touch()
        self.chunks += len(job.sizes)
        self.reused += run_chunks(job, store, label, self.workers, self.client, self.shard)
        return_freed_memory()
        return store

    def shard_result(self) -> Any:
        """It stands in for the command's result, whose type the public signatures give."""
        assert self.shard is not None
        return ShardResult(self.shard, len(self.shard.of(self.chunks)), self.chunks)

    def record(self) -> dict[str, Any]:
        """The part of `run.json` that every command has."""
        study, selected = self.study, int(self.study.phenotypes["selected"].sum())
        return {
            "command_line": command_line(),
            "digest": self.digest,
            "options": asdict(self.options),
            "arguments": dict(study.arguments),
            "inputs": self.inputs,
            "chunks": {
                "total": self.chunks,
                "reused": self.reused,
                "of_other_shards": len(self._other_arrays()),
            },
            "samples": {"used": list(study.samples), "left_out": dict(study.samples_left_out)},
            "phenotypes": {
                "read": len(study.phenotypes),
                "outside_region": len(study.phenotypes) - selected,
            },
            "variants": {
                kind: {
                    "format": variants.source.description,
                    "ploidy": variants.source.ploidy,
                    "read": variants.total,
                    "position_unit": variants.source.unit,
                    "records_skipped": dict(variants.source.skipped),
                }
                for kind, variants in (("snp", study.genotypes), ("cnv", study.copy_numbers))
                if variants is not None
            },
            "covariates": list(study.covariate_names),
            "covariates_read": list(study.covariates_read),
            "interaction": study.variable_name,
        }

    def finish(self, record: Mapping[str, Any]) -> None:
        self.folder.finish(record)
        for folder in set(self._chunk_folder.glob("*")) - self._other_arrays():
            if not in_use(folder):
                shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self._chunk_folder.rmdir()

    def _other_arrays(self) -> set[Path]:
        """A merge with a mistyped option must not cost a job array its work."""
        marked = {marker.parent for marker in self._chunk_folder.glob(f"*/{_SHARDED}")}
        return marked - {self._chunk_folder / self.digest}

    def _fingerprint(self, path: Path) -> dict[str, Any]:
        entry = fingerprint(path, self.study.stamps.get(path))
        if self.shard and entry["sha256"] is None:  # no merge could tell which version this read
            raise changed_error(path)
        return entry

    def _digest(self) -> str:
        study = self.study
        sources = [v.source for v in (study.genotypes, study.copy_numbers) if v is not None]
        from_files = (
            all(source.paths for source in sources)
            and study.arguments["variant_positions"] != IN_MEMORY
        )
        facts = [
            __version__,
            self.command,
            asdict(self.options),
            [entry["sha256"] or secrets.token_hex() for entry in self.inputs],
            None if from_files else secrets.token_hex(),  # data in memory has no fingerprint
            study.samples,
            study.genotypes.columns.tolist(),
            study.phenotypes.rows(),
            None if study.populations is None else study.populations.tolist(),
            len(sources),
            study.count_scale,
        ]
        digest = hashlib.sha256(json.dumps(facts).encode())
        parts = study.contexts.values() or [study]
        own = (array for part in parts for array in (part.covariates, part.kinship))
        for array in (study.values, study.variable, study.library_sizes, *own):
            digest.update(b"none" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()[:24]
