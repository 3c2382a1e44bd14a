"""The result of a run on a study: a folder, seen as tables."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any, Self

import polars as pl

from locusfit.caching import cached_property
from locusfit.errors import InputError, listing
from locusfit.io.output.folder import ResultFolder, fingerprint, read_run
from locusfit.io.output.ownership import is_fitted_covariates
from locusfit.io.output.result import (
    REAL,
    REPORT,
    TEXT,
    FolderResult,
    OptionalTable,
    Record,
    RequiredTable,
    draw_into,
    recorded_inputs,
)
from locusfit.parallel import Workers
from locusfit.parameters import FilePath, checked
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.results import columns
from locusfit.qtl.runner.run import Run
from locusfit.qtl.study.arguments import IN_MEMORY
from locusfit.qtl.study.reading import read_study
from locusfit.qtl.study.study import Study
from locusfit.regression.display import Summarised

_SCANNED: set[Any] = set()  # a lazy table may outlive its result, so its temporary folder must too


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class StudyResult(FolderResult, Summarised):
    """A result that is always in a folder. A table is None if the options did not call for it."""

    optional_text = columns.OPTIONAL_TEXT
    genes = RequiredTable("genes.tsv", columns.ALL)

    folder: Path
    _study: Study | None = None
    _analyses: Sequence[Analysis] = ()
    _keeper: Any = None
    _sketches: pl.DataFrame | None = None  # what the scan left for the page, until that is drawn

    @classmethod
    def publish(
        cls,
        run: Run,
        genes: pl.DataFrame,
        record: dict[str, Any],
        report: bool,
        analyses: Sequence[Analysis] = (),
        sketches: pl.DataFrame | None = None,
    ) -> Self:
        """Draw the report from the staged tables, then put everything in place."""
        types = {name: columns.ALL.get(name, kind) for name, kind in genes.schema.items()}
        draft = cls(
            run={**record, "command": run.command, "files": run.folder.staged()},
            folder=run.folder.stage(REPORT).parent,
            _tables={"genes.tsv": genes.cast(pl.Schema(types))},
            _study=run.study,
            _analyses=analyses,
        )
        sketched = dataclasses.replace(draft, _sketches=sketches)
        page = partial(sketched._write_page, workers=run.workers)
        run.finish(record | draw_into(run.folder, {REPORT: page} if report else {}))
        folder = run.folder.path.resolve()
        return dataclasses.replace(draft, folder=folder, run=read_run(folder), _keeper=run.keeper)

    @classmethod
    def _defaults(cls, command: str) -> Mapping[str, Record]:
        inputs = signature(read_study).parameters.values()
        kept = (
            each for each in inputs if each.default is not each.empty and each.name != "scratch"
        )
        return {"arguments": {each.name: each.default for each in kept}}

    def _write_page(self, path: Path, workers: Workers | None = None) -> None:
        raise NotImplementedError

    @cached_property
    def study(self) -> Study:
        """The study that was mapped. A loaded result reads it again, if its files are unchanged."""
        return self._as_read()

    def _as_read(self) -> Study:
        if self._study is not None:
            return self._study
        arguments = self.run["arguments"]
        if unstored := [name for name, value in arguments.items() if value == IN_MEMORY]:
            raise InputError(
                f"The {listing(unstored)} of this run came from memory, not from files. Use "
                "load_result(folder, study=study) in Python."
            )
        for entry in self.run["inputs"]:
            path = Path(entry["path"])
            if not path.is_file() or fingerprint(path)["sha256"] != entry["sha256"]:
                raise InputError(f"This needs the run's input {path}, which has moved or changed.")
        return read_study(**arguments)

    @cached_property
    def covariates(self) -> pl.DataFrame | None:
        """Samples by the covariates as they were fitted, which `read_study` takes as they are."""
        names = (n for n in self.run["files"] if is_fitted_covariates(n, self.run["command"]))
        name = next(names, None)
        return self._table(OptionalTable(name, {"*": REAL, "sample": TEXT})) if name else None

    @checked
    def save(self, folder: FilePath, *, report: bool = True, replace: bool = False) -> Self:
        """Copy the result into a folder, with any report unless `report=False`, and return it.

        With `replace`, another command's result or edited files in the folder give way to it.
        """
        paths = dict(zip(self.run["files"], self._paths(""), strict=True))
        names = [name for name in paths if report or name != REPORT]
        command, inputs = self.run["command"], recorded_inputs(self.run)
        with ResultFolder(folder, command, names, replace=replace, inputs=inputs) as target:
            for name in names:
                shutil.copyfile(paths[name], target.stage(name))
            target.finish(self.run)
        return dataclasses.replace(
            self, folder=target.path, run={**self.run, **read_run(target.path)}
        )

    def scan(self, prefix: str) -> pl.LazyFrame | None:
        """The Parquet files whose names start with `prefix`, read lazily."""
        _SCANNED.add(self._keeper)
        paths = self._paths(prefix)
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False) if paths else None
