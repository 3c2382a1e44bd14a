"""The result of a cis or trans scan: a folder, seen as tables."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from locusfit import figures
from locusfit.errors import InputError, listing
from locusfit.io.folder import RUN_FILE, ResultFolder, fingerprint, read_run
from locusfit.qtl import columns
from locusfit.qtl.options import CisOptions, ScanOptions
from locusfit.qtl.runs import Run
from locusfit.qtl.study import IN_MEMORY, Study, read_study
from locusfit.qtl.summary import summarise
from locusfit.regression.display import Summarised, Summary

REPORT = "report.html"
_TEXT_COLUMNS = ("in_population", "snp_id", "cnv_id", "tag_id", "effect")


@dataclass(frozen=True, repr=False, eq=False)
class ScanResult(Summarised):
    """`run` is the content of `run.json`. Each table is None if the options did not call for it."""

    folder: Path
    run: Mapping[str, Any]
    genes: pl.DataFrame
    _study: Study | None = None
    _keeper: Any = field(default=None)

    @cached_property
    def significant_pairs(self) -> pl.DataFrame | None:
        """The pairs that pass their gene's threshold."""
        return _collected(self.scan("significant_pairs.parquet"))

    @cached_property
    def pairs(self) -> pl.DataFrame | None:
        """Every pair that was written. `scan("pairs/")` reads them lazily."""
        return _collected(self.scan("pairs/"))

    @cached_property
    def signals(self) -> pl.DataFrame | None:
        return self.table("signals.tsv")

    @cached_property
    def credible_sets(self) -> pl.DataFrame | None:
        return self.table("credible_sets.tsv")

    @cached_property
    def population_effects(self) -> pl.DataFrame | None:
        return self.table("population_effects.tsv")

    @cached_property
    def snp_and_cnv(self) -> pl.DataFrame | None:
        return self.table("snp_and_cnv.tsv")

    @cached_property
    def hotspots(self) -> pl.DataFrame | None:
        return self.table("hotspots.tsv")

    @cached_property
    def options(self) -> ScanOptions:
        """The options that cis and trans share, and for cis the rest too."""
        kind = CisOptions if self.run["command"] == "cis" else ScanOptions
        return kind(**{option.name: self.run["options"][option.name] for option in fields(kind)})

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

    def summary(self) -> Summary:
        return summarise(self.run)

    def plot(self, gene: str, path: str | os.PathLike[str] | None = None, **options: Any) -> Any:
        """A gene's locus and its expression by genotype, as a matplotlib figure."""
        return figures.draw("gene_figures.plot_gene", self, gene, path, **options)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Copy the result into a folder."""
        names = self._files("")
        with ResultFolder(folder, names) as target:
            for name in names:
                shutil.copyfile(self.folder / name, target.stage(name))
            target.finish(self.run["command"], self.run)

    def scan(self, prefix: str) -> pl.LazyFrame | None:
        paths = [self.folder / name for name in self._files(prefix)]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False) if paths else None

    def table(self, name: str) -> pl.DataFrame | None:
        return _read_tsv(self.folder / name) if self._files(name) else None

    def _files(self, prefix: str) -> list[str]:
        if (self.folder / RUN_FILE).exists() and read_run(self.folder)["digest"] != self.run[
            "digest"
        ]:
            raise InputError(f"Another run has since replaced the result in {self.folder}.")
        return [name for name in self.run["files"] if name.startswith(prefix)]


def load_result(folder: str | os.PathLike[str], study: Study | None = None) -> ScanResult:
    """Open a folder that `cis` or `trans` wrote."""
    record = read_run(folder, "cis", "trans")
    return ScanResult(Path(folder).resolve(), record, _read_tsv(Path(folder) / "genes.tsv"), study)


def publish(run: Run, genes: pl.DataFrame, record: dict[str, Any], report: bool) -> ScanResult:
    """Draw the report from the staged tables, then put everything in place."""
    page = run.folder.stage(REPORT)
    draft = ScanResult(
        page.parent,
        {**record, "command": run.command, "files": run.folder.staged()},
        genes,
        run.study,
    )
    if report:
        try:
            figures.draw("scan_page.write_report", draft, page, run.workers)
        except Exception as error:  # whatever went wrong in drawing, the tables are kept
            page.unlink(missing_ok=True)
            record = {**record, "report_error": f"{type(error).__name__}: {error}"}
    run.finish(record)
    folder = run.folder.path.resolve()
    return replace(draft, folder=folder, run=read_run(folder), _keeper=run.keeper)


def _collected(table: pl.LazyFrame | None) -> pl.DataFrame | None:
    return None if table is None else table.collect()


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
    )
