"""The later passes, over significant genes alone: flanks, signals and credible sets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from locusfit.caching import cached_property
from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.cis.fine_map import credible_sets
from locusfit.qtl.cis.flanks import peaks
from locusfit.qtl.cis.locus import PhenotypeGroup
from locusfit.qtl.cis.plan import first_of_group
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.cis.scan import CisScan
from locusfit.qtl.cis.signals import independent_signals
from locusfit.qtl.runner.job import ChunkTables, combined


@dataclass(frozen=True, eq=False)
class FollowUp(ABC):
    """A `Job` over the `significant` genes in each of the scan's chunks."""

    scan: CisScan
    significant: pl.DataFrame

    @cached_property
    def sizes(self) -> list[float]:
        return [len(self._genes_of(index)) for index in range(len(self.scan.chunks))]

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        parts = self._genes_of(index).partition_by("_analysis")
        return combined(self._analyse(genes, workers, advance) for genes in parts)

    def _genes_of(self, index: int) -> pl.DataFrame:
        return self.significant.filter(pl.col("_row").is_in(self.scan.chunks[index].rows.tolist()))

    def _analyse(self, genes: pl.DataFrame, workers: Workers, advance: Advance) -> ChunkTables:
        study, options, k = self.scan.study, self.scan.options, genes["_analysis"][0]
        first = first_of_group(study.phenotypes)
        placed = study.phenotypes["chrom"].is_not_null().to_numpy()
        members = np.flatnonzero(np.isin(first, first[genes["_row"].to_numpy()]) & placed)
        region = CisRegion(study, options, self.scan.analyses[k], members, workers)

        def follow(groups: list[PhenotypeGroup]) -> ChunkTables:
            tables = self._tables(region, groups, genes)
            advance(len(groups))
            return tables

        return combined(region.map_groups(follow), _analysis=k)

    @abstractmethod
    def _tables(
        self, region: CisRegion, groups: list[PhenotypeGroup], genes: pl.DataFrame
    ) -> ChunkTables:
        """Those of some groups of one analysis. `genes` has their rows."""


class Peaks(FollowUp):
    """Its table is `peaks`."""

    def _tables(
        self, region: CisRegion, groups: list[PhenotypeGroup], genes: pl.DataFrame
    ) -> ChunkTables:
        return {"peaks": peaks(region, groups)}


@dataclass(frozen=True, eq=False)
class Resolution(FollowUp):
    """Its tables are `signals` and `credible_sets`. Each analysis has one of the `cutoffs`."""

    cutoffs: Sequence[float]

    def _tables(
        self, region: CisRegion, groups: list[PhenotypeGroup], genes: pl.DataFrame
    ) -> ChunkTables:
        tables, k = {}, genes["_analysis"][0]
        if region.options.independent:
            permutations, cutoff = self.scan.permutations[k], self.cutoffs[k]
            tables["signals"] = independent_signals(region, groups, genes, permutations, cutoff)
        if region.options.fine_map:
            tables["credible_sets"] = credible_sets(region, [group.lead_locus for group in groups])
        return tables
