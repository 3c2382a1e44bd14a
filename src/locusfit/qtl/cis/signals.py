"""Independent signals of a significant gene, by forward selection and a backward pass."""

from functools import cache

import numpy as np
import polars as pl
from scipy import special

from locusfit.qtl.cis.locus import CisRegion, PhenotypeGroup
from locusfit.qtl.cis.permutation import OwnNull, Plans, summarised
from locusfit.qtl.cis.scan import lead_rows
from locusfit.qtl.engine.gene_level import score_thresholds
from locusfit.qtl.engine.permutations import Permutations

MOST_SIGNALS = 20
_EARLY_ERROR = 1e-6  # the chance of stopping a step that all the permutations would have passed


def independent_signals(
    region: CisRegion,
    group: PhenotypeGroup,
    marginal: pl.DataFrame,
    permutations: Permutations,
    cutoff: float,
) -> pl.DataFrame:
    """Each signal given the others, ranked by order of entry. `marginal` is the gene's own row."""
    group = group.narrowed()
    null = OwnNull(group, Plans(group.loci, region.workers), region.workers)
    unpromising = (
        score_thresholds(marginal, min(2.5 * cutoff, 1))[0] if len(permutations.batches) > 1 else 0
    )

    @cache
    def test_given(variants: frozenset[int]) -> tuple[PhenotypeGroup, pl.DataFrame] | None:
        """The best remaining variant and its permutation test, if that passes."""
        loci = [locus.given(sorted(variants)) for locus in group.loci]
        rest = PhenotypeGroup([locus for locus in loci if len(locus.rows)])
        if not rest.loci:
            return None
        if rest.score < unpromising and _fails_early(
            rest, null, permutations.first_batch(), cutoff
        ):
            return None
        test = summarised([rest], null.maxima(rest, permutations), 0)
        return (rest, test) if test["pval_beta"][0] <= cutoff else None

    chosen = [_lead(group)]
    while len(chosen) < MOST_SIGNALS and (found := test_given(frozenset(chosen))):
        chosen.append(_lead(found[0]))
    kept: dict[int, pl.DataFrame] = {}
    for variant in chosen if len(chosen) > 1 else ():
        if found := test_given(frozenset(chosen) - {variant}):
            row = (
                lead_rows(region, [found[0]], best_models=False)
                .filter(status="ok")
                .hstack(found[1])
            )
            kept.setdefault(_lead(found[0]), row)
    signals = pl.concat(kept.values()) if kept else marginal
    return signals.with_columns(rank=pl.int_range(1, pl.len() + 1))


def _fails_early(
    group: PhenotypeGroup, null: OwnNull, permutations: Permutations, cutoff: float
) -> bool:
    """Do so many of the first permutations beat the lead that the rest cannot matter?"""
    beaten = np.count_nonzero(null.maxima(group, permutations) > group.score)
    return bool(special.bdtrc(beaten - 1, permutations.count, min(1.2 * cutoff, 1)) < _EARLY_ERROR)


def _lead(group: PhenotypeGroup) -> int:
    return int(group.loci[group.strongest].rows[group.leads[group.strongest]])
