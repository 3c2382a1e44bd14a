"""The columns of the result tables, in order, with their types. docs/results.md explains each."""

from typing import Any

import polars as pl

LABELS: dict[str, Any] = {
    "phenotype_id": pl.String,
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
    "best_model": pl.String,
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

# What the other tables add to TYPES.
CREDIBLE_SET: dict[str, Any] = {
    **dict.fromkeys(("cs_id", "cs_size"), pl.Int64),
    **dict.fromkeys(("pip", "cs_coverage", "cs_purity", "cs_log10_bf"), pl.Float64),
    "converged": pl.Boolean,
}
EFFECT = {"in_population": pl.String, "slope_raw_se": pl.Float64, "pval_raw": pl.Float64}
SNP_AND_CNV: dict[str, Any] = {
    **dict.fromkeys(("effect", "group_effect", "snp_id", "cnv_id", "tag_id"), pl.String),
    **dict.fromkeys(("snp_status", "cnv_status"), pl.String),
    **dict.fromkeys(("*_r2", "*_pval_given_*"), pl.Float64),
    "*_survives": pl.Boolean,
}
HOTSPOT = {"start": pl.Int64, "num_genes": pl.Int64, "pval": pl.Float64}
MODEL = {"num_weights": pl.Int64, **dict.fromkeys(("weight", "cv_r2*", "cv_pval"), pl.Float64)}
# A phenotype or a population is never missing, so there NA is its name.
OPTIONAL_TEXT = frozenset(TYPES | SNP_AND_CNV) - {"phenotype_id", "population"}


def arranged(table: pl.LazyFrame, required: dict[str, Any]) -> pl.LazyFrame:
    """The known columns in order, with any of `required` that are absent as missing values."""
    present = table.collect_schema()
    return table.select(
        (pl.col(name) if name in present else pl.lit(None)).cast(kind).alias(name)
        for name, kind in TYPES.items()
        if name in present or name in required
    )
