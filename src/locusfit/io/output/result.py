"""The base of every result that is saved as a folder: its tables, record and drawings."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import filter as matching
from inspect import getmembers_static
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl

from locusfit.errors import InputError, is_out_of_space, listing
from locusfit.io.output.atomic import write_parquet, write_tsv
from locusfit.io.output.folder import HEADER, ResultFolder, full_path, read_run, set_aside_notes
from locusfit.io.output.ownership import RUN_FILE
from locusfit.parameters import FilePath, check_argument

Record = Mapping[str, Any]  # the content of run.json
Drawings = dict[str, Callable[[Path], object]]  # each file, and what draws it

REPORT = "report.html"
TEXT, WHOLE, REAL, FLAG = pl.String, pl.Int64, pl.Float64, pl.Boolean
_FAILURE = "report_error"


@dataclass(frozen=True, eq=False)
class OptionalTable:
    """An attribute of a result that is read from `file` on first use, or None without that file.

    `columns` types a TSV file's columns, by name or by a pattern such as `cv_r2_*`. A `file`
    that ends in a slash is a folder of Parquet files.
    """

    file: str
    columns: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __get__(self, result: "FolderResult", owner: type) -> pl.DataFrame | None:
        return self if result is None else result._table(self)


class RequiredTable(OptionalTable):
    """A table that every result of its kind has, and that loading reads at once."""

    def __get__(self, result: "FolderResult", owner: type) -> pl.DataFrame:
        table = super().__get__(result, owner)
        if table is None:
            raise InputError(f"The result in {result.folder} has no {self.file}.")
        return table


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class FolderResult:
    """`run` is the content of `run.json`, and `folder` is where the result is, if it was saved.

    A subclass names its `commands`, declares each table as an attribute, and writes its page.
    `_tables` holds those that are in memory, by file name.
    """

    commands: ClassVar[tuple[str, ...]]
    figure_files: ClassVar[tuple[str, ...]] = ()
    optional_text: ClassVar[frozenset[str]] = frozenset()  # in other text columns, NA is a name

    run: Record
    folder: Path | None = None
    _tables: dict[str, pl.DataFrame] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Record, **tables: pl.DataFrame) -> Self:
        """A result that is not yet saved, from its tables by attribute."""
        files = {getattr(cls, name).file: table for name, table in tables.items()}
        return cls(run={"command": cls.commands[0], **run}, _tables=files)

    @classmethod
    def load(cls, folder: FilePath, **fields: Any) -> Self:
        """Open a finished folder. What its record is too old to hold takes its default."""
        run = read_run(folder, *cls.commands)
        for section, defaults in cls._defaults(run["command"]).items():
            run[section] = {**defaults, **run.get(section, {})}
        result = cls(run=run, folder=full_path(folder), **fields)
        for name, table in cls._declared():
            if isinstance(table, RequiredTable):
                getattr(result, name)
        return result

    @classmethod
    def destination(
        cls, folder: FilePath, report: bool, replace: bool = False, inputs: Iterable[Path] = ()
    ) -> ResultFolder:
        """Entered before the work starts, it refuses a folder that could not take the result."""
        check_argument("folder", folder, FilePath)
        tables = [table.file for _, table in cls._declared()]
        names = [*tables, *cls.figure_files, *[REPORT] * report]
        return ResultFolder(folder, cls.commands[0], names, replace=replace, inputs=inputs)

    def save(self, folder: FilePath, *, report: bool = True, replace: bool = False) -> Self:
        """Write the result to a folder, and return it as saved, noting any failure to draw.

        With `replace`, another command's result or edited files in the folder give way to it.
        """
        with self.destination(folder, report, replace, recorded_inputs(self.run)) as target:
            return self.write(target, report)

    def write(self, target: ResultFolder, report: bool, more: Drawings | None = None) -> Self:
        """Fill and finish a folder that has been entered. `more` draws further figures."""
        for name, declared in self._declared():
            if (table := getattr(self, name)) is not None:
                writer = write_tsv if declared.file.endswith(".tsv") else write_parquet
                writer(table, target.stage(declared.file))
        record = {k: value for k, value in self.run.items() if k not in (*HEADER, _FAILURE)}
        page: Drawings = {REPORT: replace(self, run=record)._write_page} if report else {}
        record |= draw_into(target, self._figures() | page | (more or {}))
        target.finish(record)
        return replace(self, run=read_run(target.path), folder=target.path)

    @classmethod
    def _defaults(cls, command: str) -> Mapping[str, Record]:
        """The sections of the record that may gain entries, such as `options`, with defaults."""
        return {}

    def _figures(self) -> Drawings:
        """What draws each of `figure_files`."""
        return {}

    def _write_page(self, path: Path) -> None:
        raise NotImplementedError

    @classmethod
    def _declared(cls) -> list[tuple[str, OptionalTable]]:
        return getmembers_static(cls, lambda member: isinstance(member, OptionalTable))

    def _table(self, table: OptionalTable) -> pl.DataFrame | None:
        if table.file not in self._tables and (paths := self._paths(table.file)):
            self._tables[table.file] = (
                _read_tsv(paths[0], table.columns, self.optional_text)
                if table.file.endswith(".tsv")
                else pl.read_parquet(paths, glob=False, hive_partitioning=False)
            )
        return self._tables.get(table.file)

    def _paths(self, prefix: str) -> list[Path]:
        if self.folder is None:
            return []
        finished = (self.folder / RUN_FILE).exists()
        if finished and read_run(self.folder).get("digest") != self.run.get("digest"):
            raise InputError(f"Another run has since replaced the result in {self.folder}.")
        return [self.folder / name for name in self.run["files"] if name.startswith(prefix)]


def draw_into(target: ResultFolder, drawings: Drawings) -> dict[str, str]:
    """Stage each drawing. Returns what the record gains: any that failed, with the first cause."""
    failed = {}
    for name, drawing in drawings.items():
        path = target.stage(name)
        try:
            drawing(path)
        except Exception as error:  # whatever went wrong in drawing, the tables are kept
            if is_out_of_space(error):
                raise
            path.unlink(missing_ok=True)
            failed[name] = f"{type(error).__name__}: {error}"
    return {_FAILURE: f"{listing(failed)}: {next(iter(failed.values()))}"} if failed else {}


def record_notes(run: Record) -> list[str]:
    """What a run lists under `excluded`, and any failure to draw, in words."""
    notes = [
        f"{reason.replace('_', ' ').capitalize()} ({len(names):,}): {listing(names, 8)}."
        for reason, names in run.get("excluded", {}).items()
        if names
    ]
    if failure := run.get(_FAILURE):
        notes.append(f"The tables are complete, but drawing failed: {failure}")
    return notes + set_aside_notes(run)


def recorded_inputs(run: Record) -> list[Path]:
    """The files that a run read, which its record lists, or names by argument."""
    inputs = run.get("inputs", ())
    groups = inputs.values() if isinstance(inputs, Mapping) else inputs
    entries = (entry for each in groups for entry in (each if isinstance(each, list) else [each]))
    return [Path(entry["path"]) for entry in entries]


def _read_tsv(path: Path, columns: Mapping[str, Any], optional: frozenset[str]) -> pl.DataFrame:
    text = path.read_bytes()
    header = pl.read_csv(text, separator="\t", n_rows=0, infer_schema=False).columns
    types = {name: kind for pattern, kind in columns.items() for name in matching(header, pattern)}
    missing = {name: "NA" for name in header if types.get(name) != TEXT or name in optional}
    return pl.read_csv(
        text,
        separator="\t",
        null_values=missing or None,
        schema_overrides=types,
        infer_schema_length=None,
    )
