"""Credible sets for a significant gene, from the joint posterior of effects in its window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Array, Floats, Ints
from locusfit.qtl.cis.locus import Locus, gathered
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.results.columns import typed
from locusfit.regression.credible_sets import sample_sets
from locusfit.regression.single_effects import ColumnGroups

SET_SCHEMA = typed(
    "_analysis _row cs_id variant_id chrom pos effect_allele other_allele af pip slope "
    "pval_nominal cs_size cs_coverage cs_purity cs_log10_bf converged"
)


_SAME = 1e-11  # between two variants' products with the phenotype, and their variances


@dataclass(frozen=True)
class AdjustedVariants(ColumnGroups):
    """A window's distinct variants, as `places` in a `design`. `factors` give each length 1.

    The null model adjusts the few vectors that they meet, instead of every variant.
    """

    design: VariantDesign
    places: Ints
    factors: Floats
    null_model: NullModel

    @classmethod
    def of_locus(cls, locus: Locus) -> Self:
        weights = locus.fits().weights[:, 0]
        r = locus.dots[0] * weights
        order = np.argsort(np.abs(r))
        steps = (np.abs(np.diff(each[order])) for each in (np.abs(r), np.log(weights)))
        differs = np.maximum(*steps) > _SAME
        starts, lowest = np.r_[True, differs], np.empty(len(r), np.intp)
        lowest[order] = np.minimum.reduceat(order, np.flatnonzero(starts))[starts.cumsum() - 1]
        is_first, model = lowest == np.arange(len(r)), locus.phenotype.null_model
        first, group = np.flatnonzero(is_first), (is_first.cumsum() - 1)[lowest]
        return cls(np.arange(len(r)), group, *locus.coded(first), weights[first], model)

    def rows(self, members: Ints) -> Floats:
        columns = self.null_model.narrowed(self.design.columns(self.places[members])[0])
        return self.null_model.residuals(columns) * self.factors[members, None]

    def scores(self, residual: Floats) -> Floats:
        weights = self.null_model.whiten_transposed(residual)[None]
        weights = self.null_model.widened(weights, len(self.design.null_model.columns))
        return self.design.products(self.places, weights)[0, 0] * self.factors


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
    fitted = locus.with_normal_errors()
    phenotype = fitted.phenotype
    response = phenotype.null_model.residuals(phenotype.values) / phenotype.length
    variants, weights = AdjustedVariants.of_locus(fitted), np.ones(len(locus.rows))
    pip, found = sample_sets(variants, response, weights, phenotype.null_model.dof + 1)
    sets = []
    for number, each in enumerate(found, 1):
        facts = {
            "cs_id": number,
            "pip": pip[each.members],
            "cs_size": len(each.members),
            "cs_coverage": each.shares.sum(),
            "cs_purity": each.purity,
            "cs_log10_bf": each.log_bf / np.log(10),
            "converged": each.converged,
        }
        numbers = {name: np.full(len(each.members), value) for name, value in facts.items()}
        sets.append((locus, each.members, numbers))
    return sets
