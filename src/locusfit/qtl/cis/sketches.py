"""The report's sketches of the genes in a chunk that may turn out to be significant."""

from collections.abc import Sequence

import polars as pl

from locusfit.qtl.cis.locus import PhenotypeGroup
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.inspect.sketches import TestedWindow, sketch_table


def sketches(
    region: CisRegion, groups: Sequence[PhenotypeGroup], wanted: Sequence[bool]
) -> dict[str, pl.DataFrame]:
    """The chunk's table `sketches`, if any group is wanted."""
    windows = []
    for group in (group for group, kept in zip(groups, wanted, strict=True) if kept):
        k = group.strongest
        locus, scores, lead = group.loci[k], group.scores[k], group.leads[k]
        window = locus.phenotype, locus.design, locus.rows, scores, group.scale
        windows.append(TestedWindow(*window, lead, locus.fits(slice(lead, lead + 1))))
    if not windows:
        return {}
    return {"sketches": sketch_table(region.study, region.analysis, region.block, windows)}
