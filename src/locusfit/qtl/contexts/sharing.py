"""`sharing.tsv`: each gene's best variant in every context, with the effects shrunk together."""

from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.results import columns
from locusfit.qtl.results.lead_effects import positive_definite
from locusfit.qtl.study.study import Study
from locusfit.stats import tails
from locusfit.stats.normal_mixture import (
    NormalMixture,
    canonical_shapes,
    learned_shapes,
    scale_grid,
)

SHARING_SCHEMA = columns.typed(
    "phenotype_id variant_id context slope slope_se posterior_mean posterior_sd lfsr "
    "pval_difference chrom pos effect_allele common_slope common_slope_se"
)
_STRONG_P = 0.05  # after Bonferroni's correction for the gene's tests


def sharing(
    study: Study, leads: pl.DataFrame | None, random_pairs: pl.DataFrame | None
) -> tuple[pl.DataFrame, Floats]:
    """The table, from those of the chunks, and the usual correlation of the contexts' errors."""
    names = list(study.contexts)
    if leads is None or random_pairs is None:
        return pl.DataFrame(schema=SHARING_SCHEMA), np.eye(len(names))
    leads = leads.sort("_row")
    slope, slope_se, z = (leads[name].to_numpy() for name in ("slope", "slope_se", "z"))
    samples = np.array([len(part.samples) for part in study.contexts.values()])
    usual, correlations = _correlations(leads, samples)
    # Equal effects give z-scores that grow with the sample, so the prior is for those scaled back.
    unit = np.sqrt(samples.mean() / samples)
    estimates, errors = z * unit, usual * np.outer(unit, unit)
    log_p = tails.log_p_of_z(np.nanmax(np.abs(z), axis=1))
    strong = estimates[log_p < np.log(_STRONG_P / leads["num_var"].to_numpy())]
    shapes = np.concatenate([canonical_shapes(len(names)), learned_shapes(strong, errors)])
    sample = random_pairs["z"].to_numpy() * unit
    prior = NormalMixture.fit(sample, errors, shapes, scale_grid(estimates, unit))
    found = prior.posterior(estimates, correlations * np.outer(unit, unit))
    per_z = np.divide(slope, z, out=slope_se.copy(), where=z != 0)
    numbers = {
        "slope": slope,
        "slope_se": slope_se,
        "posterior_mean": found.mean / unit * per_z,
        "posterior_sd": found.sd / unit * slope_se,
        "lfsr": np.where(np.isnan(z), np.nan, found.lfsr),
        **{name: leads[name].to_numpy() for name in ("common_slope", "common_slope_se")},
    }
    genes = leads.select("variant_id", "chrom", "pos", "effect_allele", "pval_difference")
    genes = genes.with_columns(study.phenotypes["phenotype_id"].gather(leads["_row"]))
    table = genes[np.repeat(np.arange(len(genes)), len(names))].with_columns(
        context=pl.Series(names * len(genes)), **{name: a.ravel() for name, a in numbers.items()}
    )
    return table.select(list(SHARING_SCHEMA)).fill_nan(None), usual


def _correlations(leads: pl.DataFrame, samples: Floats) -> tuple[Floats, Floats]:
    """The mean over genes, and each gene's own, shrunk to that as far as chance explains it."""
    own = leads["correlation"].to_numpy().reshape(-1, len(samples), len(samples))
    fitted = leads["common_slope_se"].to_numpy() > 0
    both = fitted[:, :, None] & fitted[:, None] & ~np.eye(len(samples), dtype=bool)
    usual = (own * both).sum(0) / np.maximum(both.sum(0), 1) + np.eye(len(samples))
    deviations = (own - usual) * both
    chance = (both * (1 - own**2) ** 2 / np.maximum.outer(samples, samples)).sum()
    kept = max(0.0, 1 - chance / max((deviations**2).sum(), 1e-12))
    return positive_definite(usual), positive_definite(usual + kept * deviations)


def contexts_record(study: Study, genes: pl.DataFrame, correlation: Floats) -> dict[str, Any]:
    """What `run.json` says of the contexts together. A group counts as one gene."""
    called = pl.col("significant_overall") if "significant_overall" in genes else False
    tested = genes.filter(status=OK).select(name=columns.TESTED_UNIT, significant=called)
    return {
        "names": list(study.contexts),
        "donors": len(np.unique(study.genotypes.columns)),
        "tested": tested["name"].n_unique(),
        "significant": tested.filter("significant")["name"].n_unique(),
        "error_correlation": correlation.round(4).tolist(),
    }
