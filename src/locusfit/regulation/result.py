"""What the results of the motif and lineage analyses share: their folder."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl

from locusfit.errors import listing
from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.folder import ResultFolder, read_run
from locusfit.regression.display import Summarised

TEXT, WHOLE, REAL, FLAG = pl.String, pl.Int64, pl.Float64, pl.Boolean
Drawings = dict[str, Callable[[Path], Any]]
_REPORT, _FAILURE = "report.html", "report_error"
_FOLDER_KEYS = ("program", "format_version", "version", "command", "files")


@dataclass(frozen=True, repr=False, eq=False)
class RegulationResult(Summarised):
    """Each table is the file of that name in the folder; `record` is its `run.json`."""

    command: ClassVar[str]
    columns: ClassVar[Mapping[str, Mapping[str, Any]]]  # of each TSV file
    optional_text: ClassVar[tuple[str, ...]] = ()  # in other text columns, NA is a name
    parquet: ClassVar[tuple[str, ...]] = ()
    figures: ClassVar[dict[str, str]]  # each file, and the method that draws it

    record: dict[str, Any] = field(kw_only=True)

    @classmethod
    def folder(cls, path: str | os.PathLike[str], report: bool) -> ResultFolder:
        """Entered before the work starts, it refuses a folder that could not take the result."""
        tables = [f"{name}.tsv" for name in cls.columns] + [f"{n}.parquet" for n in cls.parquet]
        return ResultFolder(path, [*tables, *cls.figures, *[_REPORT] * report])

    def save(self, folder: str | os.PathLike[str], *, report: bool = True) -> Self:
        """Write the tables, figures and page. Returns the result, noting any failure to draw."""
        with self.folder(folder, report) as target:
            return self.write(target, report)

    def write(self, folder: ResultFolder, report: bool, more: Drawings | None = None) -> Self:
        """Fill and finish a folder. `more` draws further figures."""
        for name in self.columns:
            write_tsv(getattr(self, name), folder.stage(f"{name}.tsv"))
        for name in self.parquet:
            getattr(self, name).write_parquet(folder.stage(f"{name}.parquet"))
        record = json.loads(json.dumps(self.record, default=lambda number: number.item()))
        record.pop(_FAILURE, None)
        drawings = {name: getattr(self, method) for name, method in self.figures.items()}
        if report:
            drawings[_REPORT] = replace(self, record=record)._write_page
        if failure := _draw_all(folder, drawings | (more or {})):
            record[_FAILURE] = failure
        folder.finish(self.command, record)
        return replace(self, record=record)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        run, root, tables = read_run(folder, cls.command), Path(folder), {}
        for name, kinds in cls.columns.items():
            missing = {
                k: "NA" for k, kind in kinds.items() if kind != TEXT or k in cls.optional_text
            }
            text = (root / f"{name}.tsv").read_bytes()
            tables[name] = pl.read_csv(
                text, separator="\t", schema=kinds, null_values=missing or None
            )
        for name in cls.parquet:
            tables[name] = pl.read_parquet(root / f"{name}.parquet", glob=False)
        return cls(**tables, record={k: value for k, value in run.items() if k not in _FOLDER_KEYS})

    def _write_page(self, path: Path) -> None:
        raise NotImplementedError

    def _run_notes(self) -> list[str]:
        notes = [
            f"{reason.replace('_', ' ').capitalize()} ({len(names):,}): {listing(names, 8)}."
            for reason, names in self.record["excluded"].items()
            if names
        ]
        if failure := self.record.get(_FAILURE):
            notes.append(f"The tables are complete, but drawing failed for {failure}")
        return notes


def _draw_all(folder: ResultFolder, drawings: Drawings) -> str | None:
    """The files that could not be drawn, with the first cause."""
    failed = {}
    for name, drawing in drawings.items():
        path = folder.stage(name)
        try:
            drawing(path)
        except Exception as error:  # whatever went wrong in drawing, the tables are kept
            path.unlink(missing_ok=True)
            failed[name] = f"{type(error).__name__}: {error}"
    return f"{listing(failed)}: {next(iter(failed.values()))}" if failed else None
