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
_EARLY_ERROR = 1e-6  # the chance of stopping a step that all the shuffles would have passed


def independent_signals(
    stretch: CisRegion,
    unit: PhenotypeGroup,
    marginal: pl.DataFrame,
    draws: Permutations,
    cutoff: float,
) -> pl.DataFrame:
    """Each signal given the others, ranked by order of entry. `marginal` is the gene's own row."""
    unit = unit.narrowed()
    null = OwnNull(unit, Plans(unit.loci, stretch.workers), stretch.workers)
    unpromising = (
        score_thresholds(marginal, min(2.5 * cutoff, 1))[0] if len(draws.batches) > 1 else 0
    )

    @cache
    def test_given(variants: frozenset[int]) -> tuple[PhenotypeGroup, pl.DataFrame] | None:
        """The best remaining variant and its permutation test, if that passes."""
        loci = [locus.given(sorted(variants)) for locus in unit.loci]
        rest = PhenotypeGroup([locus for locus in loci if len(locus.rows)])
        if not rest.loci:
            return None
        if rest.score < unpromising and _fails_early(rest, null, draws.first_batch(), cutoff):
            return None
        test = summarised([rest], null.maxima(rest, draws), 0)
        return (rest, test) if test["pval_beta"][0] <= cutoff else None

    chosen = [_lead(unit)]
    while len(chosen) < MOST_SIGNALS and (found := test_given(frozenset(chosen))):
        chosen.append(_lead(found[0]))
    kept: dict[int, pl.DataFrame] = {}
    for variant in chosen if len(chosen) > 1 else ():
        if found := test_given(frozenset(chosen) - {variant}):
            row = (
                lead_rows(stretch, [found[0]], best_models=False)
                .filter(status="ok")
                .hstack(found[1])
            )
            kept.setdefault(_lead(found[0]), row)
    signals = pl.concat(kept.values()) if kept else marginal
    return signals.with_columns(rank=pl.int_range(1, pl.len() + 1))


def _fails_early(unit: PhenotypeGroup, null: OwnNull, draws: Permutations, cutoff: float) -> bool:
    """Do so many of the first shuffles beat the lead that the rest cannot change the outcome?"""
    beaten = np.count_nonzero(null.maxima(unit, draws) > unit.score)
    return bool(special.bdtrc(beaten - 1, draws.count, min(1.2 * cutoff, 1)) < _EARLY_ERROR)


def _lead(unit: PhenotypeGroup) -> int:
    return int(unit.loci[unit.strongest].rows[unit.leads[unit.strongest]])
