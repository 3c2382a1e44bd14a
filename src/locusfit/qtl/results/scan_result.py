"""The result of a cis or trans scan: its tables, summary and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from locusfit import report
from locusfit.caching import cached_property
from locusfit.io.output.result import OptionalTable, Record
from locusfit.parallel import Workers
from locusfit.parameters import FilePath, checked
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.planning import plan_scan
from locusfit.qtl.options import CisOptions, ScanOptions, TransOptions, fits_counts
from locusfit.qtl.results import columns
from locusfit.qtl.results.study_result import StudyResult
from locusfit.qtl.results.summary import summarise
from locusfit.qtl.study.counts import from_counts
from locusfit.qtl.study.study import Study
from locusfit.regression.display import Summary

_OPTIONS: dict[str, type[ScanOptions]] = {"cis": CisOptions, "trans": TransOptions}


class ScanResult(StudyResult):
    """The tables of a cis or trans scan, each None if the options did not call for it.

    `genes` has each gene's lead variant, and `significant_pairs` the pairs that pass their gene's
    threshold. `pairs` has every pair that was written; `scan("pairs/")` reads them lazily.
    """

    commands = tuple(_OPTIONS)
    significant_pairs = OptionalTable("significant_pairs.parquet")
    pairs = OptionalTable("pairs/")
    signals = OptionalTable("signals.tsv", columns.ALL)
    credible_sets = OptionalTable("credible_sets.tsv", columns.ALL)
    population_effects = OptionalTable("population_effects.tsv", columns.ALL)
    sharing = OptionalTable("sharing.tsv", columns.ALL)
    snp_and_cnv = OptionalTable("snp_and_cnv.tsv", columns.ALL)
    hotspots = OptionalTable("hotspots.tsv", columns.ALL)

    @classmethod
    def _defaults(cls, command: str) -> Mapping[str, Record]:
        return {**super()._defaults(command), "options": asdict(_OPTIONS[command]())}

    @cached_property
    def options(self) -> ScanOptions:
        """The options that the scan ran with."""
        return _OPTIONS[self.run["command"]].among(self.run["options"])

    @cached_property
    def study(self) -> Study:
        """The study that was mapped. Under `negbin`, its values are log2(CPM + 1)."""
        study = self._as_read()
        return from_counts(study) if fits_counts(self.options) else study

    @cached_property
    def analyses(self) -> Sequence[Analysis]:
        return self._analyses or plan_scan(self.study, self.options, Workers(1))

    def _write_page(self, path: Path, workers: Workers | None = None) -> None:
        report.write_scan_page(self, path, workers or Workers(1))

    def summary(self) -> Summary:
        return summarise(self.run)

    @checked
    def plot(
        self,
        gene: str | int,
        path: FilePath | None = None,
        *,
        context: str | None = None,
        population: str | None = None,
        variant_type: Literal["snp", "cnv"] | None = None,
        inputs: Sequence[FilePath] | FilePath = (),
    ) -> "report.Figure":
        """Draw a gene's locus and its expression by genotype, as a matplotlib figure.

        Parameters
        ----------
        gene
            A phenotype or a group.
        path
            Also save the figure here, as PNG, SVG or PDF.
        context, population, variant_type
            Draw this result of the gene, instead of its strongest.
        inputs
            The folders that the run's input files have moved to. Without those files, this warns
            and draws the pairs that the result holds.
        """
        return report.plot_gene(self, str(gene), path, population, variant_type, inputs, context)


@checked
def load_result(folder: FilePath, study: Study | None = None) -> ScanResult:
    """Open a `folder` that `cis` or `trans` wrote. Give its `study` if that came from memory."""
    return ScanResult.load(folder, _study=study)
