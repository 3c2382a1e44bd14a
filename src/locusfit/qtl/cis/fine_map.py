"""Credible sets for a significant gene, from SuSiE on its adjusted window."""

import numpy as np
import polars as pl

from locusfit.qtl.cis.locus import CisRegion, Locus, gathered
from locusfit.qtl.results.columns import typed
from locusfit.regression.susie import susie

SET_SCHEMA = typed(
    "_analysis _row cs_id variant_id chrom pos effect_allele other_allele af pip slope "
    "pval_nominal cs_size cs_coverage cs_purity cs_log10_bf converged"
)


def credible_sets(region: CisRegion, locus: Locus) -> pl.DataFrame:
    """A row for each member of a set. Sets are numbered from 1, the best supported first."""
    phenotype, null_model = locus.phenotype, locus.phenotype.null_model
    adjusted = null_model.residuals(locus.columns()[0])
    fit = susie(adjusted.T, null_model.residuals(phenotype.values) / phenotype.length)
    parts = [pl.DataFrame(schema=SET_SCHEMA)]
    for number, found in enumerate(sorted(fit.credible_sets, key=lambda each: -each.log_bf), 1):
        members = region.table(gathered([(locus, found.columns)])[0][0]).with_columns(
            _analysis=None,
            cs_id=number,
            pip=fit.pip[found.columns],
            cs_size=len(found.columns),
            cs_coverage=found.coverage,
            cs_purity=found.purity,
            cs_log10_bf=found.log_bf / np.log(10),
            converged=fit.converged,
        )
        parts.append(members.select(list(SET_SCHEMA)))
    return pl.concat(parts, how="vertical_relaxed")
