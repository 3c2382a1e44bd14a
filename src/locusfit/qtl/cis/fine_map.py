"""Credible sets for a significant gene, from SuSiE on its adjusted window."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from locusfit.arrays import Array, Ints
from locusfit.qtl.cis.locus import Locus, gathered
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.results.columns import typed
from locusfit.regression.susie import susie

SET_SCHEMA = typed(
    "_analysis _row cs_id variant_id chrom pos effect_allele other_allele af pip slope "
    "pval_nominal cs_size cs_coverage cs_purity cs_log10_bf converged"
)


def credible_sets(region: CisRegion, loci: Sequence[Locus]) -> pl.DataFrame:
    """A row for each member of a set. A gene's sets count from 1, the best supported first."""
    found = [member for own in region.workers.map(_sets, loci) for member in own]
    parts = [pl.DataFrame(schema=SET_SCHEMA)]
    for pairs, chosen in gathered((locus, places) for locus, places, _ in found):
        facts = [found[k][2] for k in chosen]
        numbers = {name: np.concatenate([own[name] for own in facts]) for name in facts[0]}
        table = region.table(pairs).with_columns(_analysis=None, **numbers)
        parts.append(table.select(list(SET_SCHEMA)))
    return pl.concat(parts, how="vertical_relaxed")


def _sets(locus: Locus) -> list[tuple[Locus, Ints, dict[str, Array]]]:
    """Each set's places in the window, and its columns."""
    phenotype, null_model = locus.phenotype, locus.phenotype.null_model
    adjusted = null_model.residuals(locus.columns()[0])
    fit = susie(adjusted.T, null_model.residuals(phenotype.values) / phenotype.length)
    sets = []
    for number, found in enumerate(sorted(fit.credible_sets, key=lambda each: -each.log_bf), 1):
        facts = {
            "cs_id": number,
            "pip": fit.pip[found.columns],
            "cs_size": len(found.columns),
            "cs_coverage": found.coverage,
            "cs_purity": found.purity,
            "cs_log10_bf": found.log_bf / np.log(10),
            "converged": fit.converged,
        }
        numbers = {name: np.full(len(found.columns), value) for name, value in facts.items()}
        sets.append((locus, found.columns, numbers))
    return sets
