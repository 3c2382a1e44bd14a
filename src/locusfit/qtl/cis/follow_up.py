"""The second pass, over significant genes alone: flanks, signals and credible sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.cis.fine_map import credible_sets
from locusfit.qtl.cis.flanks import peaks
from locusfit.qtl.cis.locus import PhenotypeGroup
from locusfit.qtl.cis.plan import first_of_group
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.cis.scan import CisScan
from locusfit.qtl.cis.signals import independent_signals
from locusfit.qtl.results.columns import FLANK
from locusfit.qtl.runner.job import ChunkTables, combined


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A `Job` over the scan's chunks. Its tables are `peaks`, `signals` and `credible_sets`."""

    scan: CisScan
    significant: pl.DataFrame
    cutoffs: Sequence[float]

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
            tables, loci = {}, [group.lead_locus for group in groups]
            if region.analysis.has_flanks:
                tables["peaks"] = peaks(region, groups)
                flanks = set(tables["peaks"].filter(peak=FLANK)["_row"])
                loci = [locus for locus in loci if locus.phenotype.row not in flanks]
            if options.independent:
                permutations, cutoff = self.scan.permutations[k], self.cutoffs[k]
                tables["signals"] = independent_signals(region, groups, genes, permutations, cutoff)
            if options.fine_map:
                tables["credible_sets"] = credible_sets(region, loci)
            advance(len(groups))
            return tables

        return combined(region.map_groups(follow), _analysis=k)
