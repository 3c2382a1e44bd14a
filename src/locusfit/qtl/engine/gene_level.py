"""Gene-level p-values from null maxima, the genes called, and each one's threshold for pairs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.qtl.engine.association import Scale
from locusfit.qtl.options import ScanOptions
from locusfit.stats import tails
from locusfit.stats.beta_fit import fit_beta
from locusfit.stats.fdr import largest_called_p, storey

# Null scores are float32 sums. One this close to another is equal to it.
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 2e-5, 1e-11
_FEWEST_DISTINCT = 50
_SMALLEST_P = 5e-324
_FAR_TAIL = 0.02

# Columns that start with an underscore pass between the stages of a run, and are not written.
GENE_LEVEL_SCHEMA: dict[str, Any] = {
    "true_df": pl.Float64,
    "beta_shape1": pl.Float64,
    "beta_shape2": pl.Float64,
    "pval_perm": pl.Float64,
    "pval_beta": pl.Float64,
    "mlog10p_beta": pl.Float64,
    "pval_method": pl.String,
    "_score": pl.Float64,
    "_scale_dof": pl.Int64,
    "_scale_terms": pl.Int64,
    "_tail_scores": pl.List(pl.Float64),
    "_tail_pvals": pl.List(pl.Float64),
}


def loosest_cutoff(options: ScanOptions) -> float:
    return options.gene_alpha or largest_called_p(options.fdr)


def gene_pvalues(
    null: Floats,
    observed: Floats,
    scales: Sequence[Scale],
    loosest: float,
    distrusted: Bools,
    which: Ints | None = None,
) -> pl.DataFrame:
    """One row for each observed score. Each row of null maxima has one of the `scales`,
    and is sorted in place.

    `which` gives each score's row of maxima, where they share rows.
    Where the Beta fit is not used, the null's tail is kept down to the `loosest` p-value.
    The curve's far tail is too thin for `distrusted` rows, those of skewed or tied values. There
    no p-value is smaller than the permutations' own, as far as they reach.
    """
    null.sort(axis=1)
    permutations = null.shape[1]
    which = np.arange(len(null)) if which is None else which
    dof, terms = np.array(scales).reshape(-1, 2).T
    as_extreme = observed * (1 - _RELATIVE_ROUNDING) - _ABSOLUTE_ROUNDING
    below = np.array(
        [null[k].searchsorted(np.float32(x)) for k, x in zip(which, as_extreme, strict=True)]
    )
    pval_perm = (1 + permutations - below) / (1 + permutations)
    fits = np.full((3, len(null)), np.nan)
    smooth = np.flatnonzero(_count_distinct(null) >= _FEWEST_DISTINCT)
    if len(smooth):
        fit = fit_beta(
            null if len(smooth) == len(null) else null[smooth], dof[smooth], terms[smooth]
        )
        fits[:, smooth] = fit.true_df, fit.shape1, fit.shape2
    fitted = np.isfinite(fits[0])
    steps = [
        _far_tail(row) if ok and doubt else ([], []) if ok else _tail(row, loosest)
        for row, ok, doubt in zip(null, fitted, distrusted, strict=True)
    ]
    fits, fitted, dof, terms = fits[:, which], fitted[which], dof[which], terms[which]
    log_p = _log_beta_p(observed, terms, *fits)
    least = np.where(
        distrusted[which] & (below < permutations), np.minimum(pval_perm, _FAR_TAIL), 0
    )
    smooth_p = np.maximum(np.exp(log_p), _SMALLEST_P)
    by_curve = fitted & (smooth_p >= least)
    pval = np.where(fitted, np.maximum(smooth_p, least), pval_perm)
    log_p = np.where(by_curve, log_p, np.log(pval))
    columns = (
        *fits,
        pval_perm,
        pval,
        tails.mlog10(log_p),
        np.where(by_curve, "beta", "permutation"),
        observed,
        dof,
        terms,
        *(_lists([step[side] for step in steps]).gather(which) for side in range(2)),
    )
    return pl.DataFrame(dict(zip(GENE_LEVEL_SCHEMA, columns, strict=True)), GENE_LEVEL_SCHEMA)


def _lists(rows: Sequence[list[float]]) -> pl.Series:
    """Most are empty, and polars is slow to take in a list at a time."""
    filled = [k for k, row in enumerate(rows) if row]
    place = np.zeros(len(rows), np.int64)
    place[filled] = np.arange(1, len(filled) + 1)
    return pl.Series([[], *(rows[k] for k in filled)], dtype=pl.List(pl.Float64)).gather(place)


def _count_distinct(ordered: Floats) -> Array:
    """Steps larger than rounding, among all values or among a spaced few if those are enough."""
    spaced = ordered[:, :: max(1, ordered.shape[1] // (4 * _FEWEST_DISTINCT))]
    counts = _steps(spaced)
    unsure = counts < _FEWEST_DISTINCT
    counts[unsure] = _steps(ordered[unsure])
    return counts


def _steps(ordered: Floats) -> Array:
    rounding = ordered[:, 1:] * _RELATIVE_ROUNDING + _ABSOLUTE_ROUNDING
    return 1 + np.count_nonzero(np.diff(ordered, axis=1) > rounding, axis=1)


def _log_beta_p(score: Floats, terms: Array, true_df: Floats, a: Floats, b: Floats) -> Floats:
    log_x = tails.log_p_of_r2(score, true_df, terms)
    leading_term = a * log_x - np.log(a) - special.betaln(a, b)  # all there is once x underflows
    return np.where(log_x < -600, leading_term, tails.log_beta_cdf(np.exp(log_x), a, b))


def _tail(ordered: Floats, loosest: float) -> tuple[list[float], list[float]]:
    """Falling scores, each the least that has the matching permutation p-value."""
    scores, first = np.unique(ordered, return_index=True)
    beyond = len(ordered) - np.r_[first[1:], len(ordered)]
    pvals = ((1 + beyond) / (1 + len(ordered)))[::-1]
    just_above = np.nextafter(scores, np.float32(2)).astype(float)
    least = ((just_above + _ABSOLUTE_ROUNDING) / (1 - _RELATIVE_ROUNDING))[::-1]
    return least[pvals <= loosest].tolist(), pvals[pvals <= loosest].tolist()


def _far_tail(ordered: Floats) -> tuple[list[float], list[float]]:
    """As `_tail`. Beyond the largest maximum, the permutations set no bound."""
    scores, pvals = _tail(ordered, max(_FAR_TAIL, 1 / len(ordered)))
    return scores, [0.0, *pvals[1:]]


def score_thresholds(genes: pl.DataFrame, cutoff: float) -> Floats:
    """The score at which each gene's p-value would equal `cutoff`. 1 where none would."""
    true_df, a, b, terms = (
        genes[name].to_numpy() for name in ("true_df", "beta_shape1", "beta_shape2", "_scale_terms")
    )
    thresholds = tails.r2_of_p(special.betaincinv(a, b, cutoff), true_df, terms)
    bounded = (genes["_tail_pvals"].list.len() > 0).to_numpy() & (cutoff < _FAR_TAIL)
    for row in np.flatnonzero(np.isnan(true_df) | bounded).tolist():
        reached = genes["_tail_pvals"][row].to_numpy() <= cutoff
        least = genes["_tail_scores"][row].to_numpy()[reached].min(initial=1)
        thresholds[row] = np.fmax(thresholds[row], least)
    return thresholds


def with_significance(
    genes: pl.DataFrame, options: ScanOptions
) -> tuple[pl.DataFrame, dict[str, float]]:
    """Add q-values, significance and thresholds to the tested genes of one analysis.

    Beside `GENE_LEVEL_SCHEMA`, it needs each lead's `r2`, `pval_nominal`, `_dof` and `_terms`.
    """
    pvalues = genes["pval_beta"].to_numpy()
    found = storey(pvalues, options.fdr, options.qvalue_lambda)
    cutoff = options.gene_alpha or found.cutoff
    called = pvalues <= cutoff

    def agreeing(threshold: Floats, lead: Floats) -> Floats:
        """A lead on the very edge passes exactly when its gene is called."""
        return np.where(
            called, np.minimum(threshold, lead), np.maximum(threshold, np.nextafter(lead, 2))
        )

    score, r2, pval, scale_dof, scale_terms, dof, terms = (
        genes[name].to_numpy()
        for name in ("_score", "r2", "pval_nominal", "_scale_dof", "_scale_terms", "_dof", "_terms")
    )
    threshold = agreeing(score_thresholds(genes, cutoff), score)
    nominal = np.exp(tails.log_p_of_r2(np.minimum(threshold, 1), scale_dof, scale_terms))
    same_test = (dof == scale_dof) & (terms == scale_terms)
    table = genes.with_columns(
        qval=found.qvalues,
        r2_threshold=agreeing(
            np.where(same_test, threshold, tails.r2_of_p(nominal, dof, terms)), r2
        ),
        pval_nominal_threshold=0.0 - agreeing(-nominal, -pval),
        significant=called,
        _score_threshold=threshold,
    )
    return table, {"pi0": found.pi0, "pval_cutoff": cutoff}
