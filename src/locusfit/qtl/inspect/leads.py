"""Rows of `genes.tsv`, joined again to the study that they came from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.results.refit import LeadFit, fits_by_sample
from locusfit.qtl.results.scan_result import ScanResult

Lead = dict[str, Any]  # a row of genes.tsv that has a variant


def analysis_name_of(lead: Lead) -> str | None:
    return lead.get("context") or lead.get("population")


class Leads:
    """Finds the analysis and the phenotype of each of a result's leads, and fits them again."""

    def __init__(self, result: ScanResult, workers: Workers) -> None:
        self.result, self.study, self.workers = result, result.study, workers
        self.options = result.options
        self.analyses = result.analyses
        self._row = {name: row for row, name in enumerate(self.study.phenotypes["phenotype_id"])}

    def analysis_of(self, lead: Lead) -> Analysis:
        key = analysis_name_of(lead), lead.get("variant_type", "snp")
        return next(each for each in self.analyses if (each.name, each.variant_type) == key)

    def by_analysis(self, leads: Sequence[Lead]) -> Iterator[tuple[Analysis, list[int]]]:
        places = defaultdict(list)
        for place, lead in enumerate(leads):
            places[self.analysis_of(lead)].append(place)
        yield from places.items()

    def phenotypes(self, analysis: Analysis, leads: Sequence[Lead]) -> list[AdjustedPhenotype]:
        """Each lead's phenotype as it was tested in its own analysis."""
        rows = [self._row[lead["phenotype_id"]] for lead in leads]
        found = analysis.adjust(self.study, sorted(set(rows)), self.options)[0]
        return [found[row] for row in rows]

    def fits(
        self, analysis: Analysis, leads: Sequence[Lead], swapped: Sequence[bool] | None = None
    ) -> dict[int, LeadFit]:
        """By place, those that this analysis can fit. `swapped` fixes each one's counted allele."""
        table = {key: [lead[key] for lead in leads] for key in ("variant_id", "chrom", "pos")}
        table["_row"] = [self._row[lead["phenotype_id"]] for lead in leads]
        if swapped is not None:
            table["_swapped"] = list(swapped)
        return fits_by_sample(self.study, analysis, self.options, pl.DataFrame(table), self.workers)
