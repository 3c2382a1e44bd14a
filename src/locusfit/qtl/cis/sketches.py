"""The report's sketches of the genes in a chunk that may turn out to be significant."""

from collections.abc import Sequence

import polars as pl

from locusfit.arrays import Floats
from locusfit.qtl.cis.locus import PhenotypeGroup
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.engine.gene_level import loosest_cutoff
from locusfit.qtl.inspect.sketches import TestedWindow, sketch_table
from locusfit.stats.fdr import storey

_MARGIN = 2  # over the cut-off that these genes alone would get


def sketches(
    region: CisRegion, groups: Sequence[PhenotypeGroup], pvalues: Floats
) -> dict[str, pl.DataFrame]:
    """The table `sketches`, if there are any. The report makes any that were not foreseen."""
    options, windows = region.options, []
    expected = storey(pvalues, options.fdr, options.qvalue_lambda).cutoff
    foreseen = min(max(options.fdr, _MARGIN * expected), loosest_cutoff(options))
    wanted = pvalues <= (options.gene_alpha or foreseen)
    for group in (group for group, kept in zip(groups, wanted, strict=True) if kept):
        k = group.strongest
        locus, scores, lead = group.loci[k], group.scores[k], group.leads[k]
        window = locus.phenotype, locus.design, locus.rows, scores, group.scale
        windows.append(TestedWindow(*window, lead, locus.fits(slice(lead, lead + 1))))
    if not windows:
        return {}
    return {"sketches": sketch_table(region.study, region.analysis, region.block, windows)}
