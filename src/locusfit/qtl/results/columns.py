"""The columns of the result tables, in order, with their types. docs/reference.md has each."""

from typing import Any

import polars as pl

LOCAL, FLANK = "local", "flank"  # the values of `peak`
TESTED_UNIT = pl.coalesce(pl.col("^group_id$"), "phenotype_id")  # a group, or a phenotype alone

LABELS: dict[str, Any] = {
    "phenotype_id": pl.String,
    "gene_name": pl.String,
    "context": pl.String,
    "population": pl.String,
    "variant_type": pl.String,
    "group_id": pl.String,
}
PAIR: dict[str, Any] = {
    "variant_id": pl.String,
    "chrom": pl.String,
    "pos": pl.Int64,
    "effect_allele": pl.String,
    "other_allele": pl.String,
    "start_distance": pl.Int64,
    "n": pl.Int32,
    "af": pl.Float64,
    "ma_samples": pl.Int32,
    "ma_count": pl.Int32,
    **dict.fromkeys(("slope", "slope_se", "r2", "pval_nominal", "mlog10p"), pl.Float64),
}
PAIR_OPTIONAL: dict[str, Any] = {
    "end": pl.Int64,
    **dict.fromkeys(("slope_dominance", "slope_dominance_se", "pval_robust"), pl.Float64),
    **dict.fromkeys(("b_g", "b_g_se", "pval_g", "b_i", "b_i_se", "pval_i"), pl.Float64),
}
GENE: dict[str, Any] = {
    "slope_raw": pl.Float64,
    "slope_raw_se": pl.Float64,
    "r2_raw": pl.Float64,
    "num_var": pl.Int64,
    **dict.fromkeys(
        ("true_df", "beta_shape1", "beta_shape2", "pval_perm", "pval_beta"), pl.Float64
    ),
    "mlog10p_beta": pl.Float64,
    "pval_method": pl.String,
    **dict.fromkeys(("qval", "r2_threshold", "pval_nominal_threshold"), pl.Float64),
    "significant": pl.Boolean,
}
GENE_OPTIONAL: dict[str, Any] = {
    "qval_overall": pl.Float64,
    "significant_overall": pl.Boolean,
    "log2_afc": pl.Float64,
    "log2_afc_se": pl.Float64,
    "h2": pl.Float64,
    "best_model": pl.String,
    "peak": pl.String,
    "peak_variant_id": pl.String,
    "peak_pos": pl.Int64,
    "group_size": pl.Int64,
    "heterogeneity_q": pl.Float64,
    "heterogeneity_df": pl.Int64,
    "heterogeneity_pval": pl.Float64,
    "phenotype_chrom": pl.String,
    "phenotype_start": pl.Int64,
    "phenotype_end": pl.Int64,
}
SIGNAL = dict.fromkeys([*PAIR, *list(GENE)[: list(GENE).index("qval")]])
NOT_IN_SIGNALS = ["status", *(name for name in (*GENE, *GENE_OPTIONAL) if name not in SIGNAL)]
TYPES = {
    **LABELS,
    "rank": pl.Int64,
    "status": pl.String,
    **PAIR,
    **PAIR_OPTIONAL,
    **GENE,
    **GENE_OPTIONAL,
}

# With the columns of the other tables, and the keys that join the chunks' rows to their genes.
ALL: dict[str, Any] = {
    **TYPES,
    **dict.fromkeys(("_analysis", "_row"), pl.Int64),
    **dict.fromkeys(("cs_id", "cs_size", "start", "num_genes", "num_weights"), pl.Int64),
    **dict.fromkeys(("pip", "cs_coverage", "cs_purity", "cs_log10_bf", "pval"), pl.Float64),
    **dict.fromkeys(("pval_raw", "weight", "cv_r2*", "cv_pval"), pl.Float64),
    **dict.fromkeys(("posterior_mean", "posterior_sd", "lfsr", "pval_difference"), pl.Float64),
    **dict.fromkeys(("common_slope", "common_slope_se"), pl.Float64),
    **dict.fromkeys(("snp_r2", "cnv_r2", "joint_r2", "tag_r2"), pl.Float64),
    **dict.fromkeys(("snp_pval_given_cnv", "cnv_pval_given_snp"), pl.Float64),
    **dict.fromkeys(("_swapped", "converged", "snp_survives", "cnv_survives"), pl.Boolean),
    **dict.fromkeys(("in_population", "snp_id", "cnv_id", "tag_id"), pl.String),
    **dict.fromkeys(("effect", "group_effect", "snp_status", "cnv_status"), pl.String),
}
# A phenotype or a population is never missing, so there NA is its name.
OPTIONAL_TEXT = frozenset(ALL) - {"phenotype_id", "context", "population", "in_population"}


def typed(names: str) -> dict[str, Any]:
    """The schema of these columns, which are separated by spaces."""
    return {name: ALL[name] for name in names.split()}


def arranged(table: pl.LazyFrame, required: dict[str, Any]) -> pl.LazyFrame:
    """The known columns in order, with any of `required` that are absent as missing values."""
    present = table.collect_schema()
    return table.select(
        (pl.col(name) if name in present else pl.lit(None)).cast(kind).alias(name)
        for name, kind in TYPES.items()
        if name in present or name in required
    )
