"""Independent signals of a significant gene, by forward selection and a backward pass."""

from functools import cache

import polars as pl

from locusfit.qtl.cis.locus import Stretch, Unit
from locusfit.qtl.cis.permutation import OwnNull, summarised
from locusfit.qtl.cis.scan import lead_rows
from locusfit.qtl.draws import Draws

MOST_SIGNALS = 20


def independent_signals(
    stretch: Stretch, unit: Unit, marginal: pl.DataFrame, draws: Draws, cutoff: float
) -> pl.DataFrame:
    """Each signal given the others, ranked by order of entry. `marginal` is the gene's own row."""
    null = OwnNull(unit, draws, stretch.workers)

    @cache
    def test_given(variants: frozenset[int]) -> tuple[Unit, pl.DataFrame] | None:
        """The best remaining variant and its permutation test, if that passes."""
        loci = [locus.given(sorted(variants)) for locus in unit.loci]
        rest = Unit([locus for locus in loci if len(locus.rows)])
        if not rest.loci:
            return None
        test = summarised([rest], null.maxima(rest), 0)
        return (rest, test) if test["pval_beta"][0] <= cutoff else None

    chosen = [_lead(unit)]
    while len(chosen) < MOST_SIGNALS and (found := test_given(frozenset(chosen))):
        chosen.append(_lead(found[0]))
    kept: dict[int, pl.DataFrame] = {}
    for variant in chosen if len(chosen) > 1 else ():
        if found := test_given(frozenset(chosen) - {variant}):
            row = lead_rows(stretch, [found[0]]).filter(status="ok").hstack(found[1])
            kept.setdefault(_lead(found[0]), row)
    signals = pl.concat(kept.values()) if kept else marginal
    return signals.with_columns(rank=pl.int_range(1, pl.len() + 1))


def _lead(unit: Unit) -> int:
    return int(unit.loci[unit.strongest].rows[unit.leads[unit.strongest]])
