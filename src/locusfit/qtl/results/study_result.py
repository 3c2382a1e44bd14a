"""The result of a run on a study: a folder, seen as tables."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.output.folder import RUN_FILE, ResultFolder, fingerprint, full_path, read_run
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.results import columns
from locusfit.qtl.runner.run import Run
from locusfit.qtl.study.study import IN_MEMORY, Study, read_study
from locusfit.regression.display import Summarised

REPORT = "report.html"
_TEXT_COLUMNS = ("in_population", "snp_id", "cnv_id", "tag_id", "effect", "sample")
_SCANNED: set[Any] = set()  # a lazy table may outlive its result, so its temporary folder must too


@dataclass(frozen=True, repr=False, eq=False)
class StudyResult(Summarised):
    """`run` is the content of `run.json`. Each table is None if the options did not call for it."""

    folder: Path
    run: Mapping[str, Any]
    genes: pl.DataFrame
    _study: Study | None = None
    _analyses: Sequence[Analysis] = ()
    _keeper: Any = field(default=None)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], record: Mapping[str, Any], study: Study | None
    ) -> Self:
        return cls(full_path(folder), record, _read_tsv(full_path(folder) / "genes.tsv"), study)

    @classmethod
    def publish(
        cls,
        run: Run,
        genes: pl.DataFrame,
        record: dict[str, Any],
        report: bool,
        analyses: Sequence[Analysis] = (),
    ) -> Self:
        """Draw the report from the staged tables, then put everything in place."""
        page = run.folder.stage(REPORT)
        draft = cls(
            page.parent,
            {**record, "command": run.command, "files": run.folder.staged()},
            genes,
            run.study,
            analyses,
        )
        if report:
            try:
                draft._write_page(page, run.workers)
            except Exception as error:  # whatever went wrong in drawing, the tables are kept
                page.unlink(missing_ok=True)
                record = {**record, "report_error": f"{type(error).__name__}: {error}"}
        run.finish(record)
        folder = run.folder.path.resolve()
        return replace(draft, folder=folder, run=read_run(folder), _keeper=run.keeper)

    def _write_page(self, path: Path, workers: Any) -> None:
        raise NotImplementedError

    @cached_property
    def study(self) -> Study:
        """The study that was mapped. A loaded result reads it again, if its files are unchanged."""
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

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Copy the result into a folder."""
        names = self._files("")
        with ResultFolder(folder, names) as target:
            for name in names:
                shutil.copyfile(self.folder / name, target.stage(name))
            target.finish(self.run["command"], self.run)

    def scan(self, prefix: str) -> pl.LazyFrame | None:
        """The Parquet files whose names start with `prefix`, read lazily."""
        _SCANNED.add(self._keeper)
        return self._scan(prefix)

    def _collected(self, prefix: str) -> pl.DataFrame | None:
        table = self._scan(prefix)
        return None if table is None else table.collect()

    def _scan(self, prefix: str) -> pl.LazyFrame | None:
        paths = [self.folder / name for name in self._files(prefix)]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False) if paths else None

    def table(self, name: str) -> pl.DataFrame | None:
        return _read_tsv(self.folder / name) if self._files(name) else None

    def _files(self, prefix: str) -> list[str]:
        finished = (self.folder / RUN_FILE).exists()
        if finished and read_run(self.folder).get("digest") != self.run["digest"]:
            raise InputError(f"Another run has since replaced the result in {self.folder}.")
        return [name for name in self.run["files"] if name.startswith(prefix)]


def _read_tsv(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:
        header = file.readline().decode().rstrip("\n").split("\t")
    types = {**columns.TYPES, **dict.fromkeys(_TEXT_COLUMNS, pl.String)}
    known = {name: types[name] for name in header if name in types}
    return pl.read_csv(
        path.read_bytes(),
        separator="\t",
        null_values="NA",
        schema_overrides=known,
        infer_schema_length=None,
    ).with_columns(pl.col("^phenotype_id$").fill_null("NA"))  # never missing, so that is its name
