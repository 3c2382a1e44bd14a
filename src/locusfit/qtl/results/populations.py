"""A lead variant's effect in every population, and whether those effects differ."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.results.columns import typed
from locusfit.qtl.results.lead_effects import JointEffects, LeadEffects, log_p_of_difference
from locusfit.qtl.study.study import POOLED, Study
from locusfit.stats import tails
from locusfit.stats.negative_binomial import per_allele

HETEROGENEITY = typed("heterogeneity_q heterogeneity_df heterogeneity_pval")
EFFECT_SCHEMA = (
    typed("_analysis _row in_population n af slope_raw slope_raw_se pval_raw") | HETEROGENEITY
)
_VALUES_AT_ONCE = 1 << 23


def population_effects(
    study: Study,
    options: ScanOptions,
    analyses: Sequence[Analysis],
    leads: pl.DataFrame,
    workers: Workers,
) -> pl.DataFrame:
    """A row for each lead and population, on untransformed values, which populations share.

    Leads have `_analysis`, `_row`, `_swapped` and their variant's columns. The effect is missing
    where too few in that population carry the variant.
    """
    parts = [pl.DataFrame(schema=EFFECT_SCHEMA)]
    for pooled in (each for each in analyses if each.population == POOLED):
        same_type = [
            k for k, each in enumerate(analyses) if each.variant_type == pooled.variant_type
        ]
        fitted = [analyses[k] for k in same_type[:-1] if analyses[k].null_model is not None]
        own, donors = (
            leads.filter(pl.col("_analysis").is_in(same_type)),
            _shared_donors(study, pooled),
        )
        step = max(1, _VALUES_AT_ONCE // (len(study.samples) * len(analyses)))
        for some in own.iter_slices(len(own) + 1 if donors is None else step) if fitted else ():
            parts += _effects_in(study, options, fitted, some, donors, workers)
    return pl.concat(parts, how="vertical_relaxed")


def _shared_donors(study: Study, pooled: Analysis) -> Ints | None:
    """A number for each sample's donor, or None if no donor is in two populations."""
    if pooled.relatedness is None or pooled.null_model is None:
        return None
    first, strata = pooled.relatedness.donors, pooled.null_model.strata
    donors = np.zeros(len(study.samples), np.intp)
    donors[pooled.samples] = first
    return donors if (strata[first] != strata).any() else None


def _effects_in(
    study: Study,
    options: ScanOptions,
    analyses: Sequence[Analysis],
    leads: pl.DataFrame,
    donors: Ints | None,
    workers: Workers,
) -> list[pl.DataFrame]:
    """Each population's rows, which all carry the lead's test of heterogeneity."""
    effect = per_allele if analyses[0].negbin else None
    found = [LeadEffects.fit(study, a, options, leads, workers, effect, donors) for a in analyses]
    comparison = JointEffects.of(found)
    tests = [comparison.heterogeneity(lead) for lead in range(len(leads))]
    q, df = np.array(tests)[:, :2].T
    if donors is None:
        log_p = tails.log_p_of_chi2(q, np.maximum(df, 1))
    else:
        log_p = np.array([log_p_of_difference(*test) for test in tests])
    return [
        leads.select("_analysis", "_row")
        .with_columns(
            in_population=pl.lit(analysis.population),
            n=own.n,
            af=own.af,
            slope_raw=own.slope,
            slope_raw_se=own.slope_se,
            pval_raw=own.pval,
            heterogeneity_q=q,
            heterogeneity_df=df.astype(np.int64),
            heterogeneity_pval=np.exp(log_p),
        )
        .filter(pl.col("n") > 0)
        .fill_nan(None)
        for analysis, own in zip(analyses, found, strict=True)
    ]


def heterogeneity(effects: pl.DataFrame) -> pl.DataFrame:
    """The test of each lead with an effect in two or more populations."""
    tests = effects.filter(pl.col("heterogeneity_df") > 0).unique(["_analysis", "_row"])
    return tests.select("_analysis", "_row", *HETEROGENEITY)
