"""Independent signals of significant genes, by forward selection and a backward pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from locusfit.qtl.cis.locus import PhenotypeGroup
from locusfit.qtl.cis.permutation import permutation_tests
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.cis.scan import lead_rows
from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.engine.count_model import full_fit
from locusfit.qtl.engine.gene_level import score_thresholds
from locusfit.qtl.engine.permutations import Permutations
from locusfit.qtl.engine.shapes import FEWEST_SAMPLES

MOST_SIGNALS = 20
# With fewer effective tests, conditioning changes the null: what is left of near twins is rare.
_TESTS_PER_SIGNAL = 20


def independent_signals(
    region: CisRegion,
    groups: Sequence[PhenotypeGroup],
    genes: pl.DataFrame,
    permutations: Permutations,
    cutoff: float,
) -> pl.DataFrame:
    """Each signal given its gene's others, ranked by order of entry. `genes` has their own rows."""
    rows = pl.DataFrame({"_row": [group.lead_locus.phenotype.row for group in groups]})
    marginal = rows.join(genes, "_row", maintain_order="left")
    thresholds, tests = score_thresholds(marginal, cutoff), marginal["beta_shape2"].to_numpy()

    def resolve(k: int) -> list[PhenotypeGroup]:
        group = groups[k]

        @cache
        def test_given(variants: frozenset[int]) -> PhenotypeGroup | None:
            """The group given these variants, if its best remaining one passes."""
            loci = [locus.given(sorted(variants)) for locus in group.loci]
            if not (loci := [locus for locus in loci if len(locus.rows)]):
                return None
            many = min(len(locus.phenotype.scores) for locus in loci) >= FEWEST_SAMPLES
            rest = PhenotypeGroup(loci)
            if (
                many
                and not region.analysis.negbin  # other weights give another null
                and tests[k] >= _TESTS_PER_SIGNAL * len(variants)
                and rest.scale.terms == group.scale.terms
            ):
                # The gene's own null still holds, so its threshold decides.
                rest = PhenotypeGroup([replace(locus, conditioning=()) for locus in loci])
                return (
                    rest
                    if rest.score >= rest.scale.with_equal_p(thresholds[k], group.scale)
                    else None
                )
            test = permutation_tests(region, [rest], permutations, 0)
            return rest if test["pval_beta"][0] <= cutoff else None

        chosen = [group.lead]
        while len(chosen) < MOST_SIGNALS and (found := test_given(frozenset(chosen))):
            chosen.append(found.lead)
        kept: dict[int, PhenotypeGroup] = {}
        for variant in chosen if len(chosen) > 1 else ():
            if found := test_given(frozenset(chosen) - {variant}):
                kept.setdefault(found.lead, found)
        return list(kept.values())

    resolved = region.workers.map(resolve, range(len(groups)))
    tables = [marginal.filter(np.array([not own for own in resolved])).with_columns(rank=1)]
    if signals := [signal for own in resolved for signal in own]:
        table = lead_rows(region, signals, best_models=False).filter(status=OK)
        table = table.hstack(permutation_tests(region, signals, permutations, 0))
        if region.analysis.negbin:
            table = _with_full_fits(table, signals)
        ranks = [rank for own in resolved for rank in range(1, len(own) + 1)]
        tables.append(table.with_columns(rank=np.array(ranks)))
    return pl.concat(tables, how="diagonal_relaxed")


def _with_full_fits(table: pl.DataFrame, signals: Sequence[PhenotypeGroup]) -> pl.DataFrame:
    """As for a gene's lead, the slope of counts is that of a full fit, and not of one step."""
    fits = []
    for signal in signals:
        locus = signal.lead_locus
        lead, *others = locus.covariates([signal.lead, *locus.conditioning])
        fits.append(full_fit(locus.phenotype, others, lead))
    slope, error, r2 = np.array(fits).T
    return table.with_columns(
        slope=slope, slope_se=error, slope_raw=slope, slope_raw_se=error, r2_raw=r2
    )
