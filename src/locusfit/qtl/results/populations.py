"""A lead variant's effect in every population, and whether those effects differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.coding import Verdict
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.results.columns import typed
from locusfit.qtl.results.refit import refit_leads
from locusfit.qtl.study.study import POOLED, Study
from locusfit.stats import tails

EFFECT_SCHEMA = typed("_analysis _row in_population n af slope_raw slope_raw_se pval_raw")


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
    plain = replace(options, maf=0, test="pearson", transform="none")
    parts = [pl.DataFrame(schema=EFFECT_SCHEMA)]
    for analysis in analyses:
        same_type = [
            k for k, other in enumerate(analyses) if other.variant_type == analysis.variant_type
        ]
        own = leads.filter(pl.col("_analysis").is_in(same_type))
        if analysis.population != POOLED and analysis.null_model is not None and len(own):
            parts += _effects_in(study, plain, analysis, own, workers)
    return pl.concat(parts, how="vertical_relaxed")


def _effects_in(
    study: Study, options: ScanOptions, analysis: Analysis, leads: pl.DataFrame, workers: Workers
) -> list[pl.DataFrame]:
    phenotypes, parts = analysis.adjust(study, leads["_row"].unique().sort(), options)[0], []
    for refit in refit_leads(analysis, options, leads, phenotypes, workers):
        design, found = refit.pairs.design, refit.pairs.fits.statistics(refit.pairs.lengths)
        usable = np.where(design.verdict == Verdict.TESTED, 1, np.nan)
        numbers = {
            "af": design.coded.af,
            "slope_raw": found["slope"] * usable,
            "slope_raw_se": found["slope_se"] * usable,
            "pval_raw": found["pval_nominal"] * usable,
        }
        labels = leads[refit.places].select(
            "_analysis",
            "_row",
            in_population=pl.lit(analysis.population),
            n=len(refit.samples),
        )
        parts.append(labels.hstack(pl.DataFrame(numbers, nan_to_null=True)))
    return parts


def heterogeneity(effects: pl.DataFrame) -> pl.DataFrame:
    """Cochran's Q for each lead with an effect in two or more populations."""
    keys = ["_analysis", "_row"]
    table = effects.filter(pl.col("slope_raw_se") > 0).sort(*keys, "in_population")
    leads = table.group_by(keys, maintain_order=True).len()
    size = leads["len"].to_numpy().astype(np.int64)
    lead = np.repeat(np.arange(len(leads)), size)
    slope, weight = table["slope_raw"].to_numpy(), table["slope_raw_se"].to_numpy() ** -2
    common = np.bincount(lead, weight * slope) / np.bincount(lead, weight)
    q = np.bincount(lead, weight * (slope - common[lead]) ** 2).astype(float)
    return (
        leads.select(keys)
        .with_columns(
            heterogeneity_q=q,
            heterogeneity_df=size - 1,
            heterogeneity_pval=np.exp(tails.log_p_of_chi2(q, np.maximum(size - 1, 1))),
        )
        .filter(pl.col("heterogeneity_df") > 0)
    )
