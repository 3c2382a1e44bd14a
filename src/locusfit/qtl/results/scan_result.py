"""The result of a cis or trans scan: its tables, summary and figures."""

import os
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

import polars as pl

from locusfit import report
from locusfit.io.output.folder import read_run
from locusfit.qtl.engine.analysis import Analysis, plan_scan
from locusfit.qtl.options import CisOptions, ScanOptions
from locusfit.qtl.results.study_result import StudyResult
from locusfit.qtl.results.summary import summarise
from locusfit.qtl.study.study import Study
from locusfit.regression.display import Summary


class ScanResult(StudyResult):
    @cached_property
    def significant_pairs(self) -> pl.DataFrame | None:
        """The pairs that pass their gene's threshold."""
        return self._collected("significant_pairs.parquet")

    @cached_property
    def pairs(self) -> pl.DataFrame | None:
        """Every pair that was written. `scan("pairs/")` reads them lazily."""
        return self._collected("pairs/")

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
    def analyses(self) -> Sequence[Analysis]:
        return self._analyses or plan_scan(self.study, self.options)

    def _write_page(self, path: Any, workers: Any) -> None:
        report.write_scan_page(self, path, workers)

    def summary(self) -> Summary:
        return summarise(self.run)

    def plot(
        self, gene: str, path: str | os.PathLike[str] | None = None, **options: Any
    ) -> "report.Figure":
        """A gene's locus and its expression by genotype, as a matplotlib figure."""
        return report.plot_gene(self, gene, path, **options)


def load_result(folder: str | os.PathLike[str], study: Study | None = None) -> ScanResult:
    """Open a folder that `cis` or `trans` wrote."""
    return ScanResult.load(folder, read_run(folder, "cis", "trans"), study)
