"""The meanings of the arguments that `coloc`, `twas` and `replicate` take, and their columns."""

from collections.abc import Mapping

SUMSTAT_PARAMETERS = {
    "gwas": "Summary statistics as downloaded: GWAS Catalog, GWAS-VCF, FinnGen, METAL, PLINK, "
    "regenie, SAIGE, BOLT-LMM, fastGWA or any table with such column names.",
    "out": "The folder for the results.",
    "effect_allele": "The column of the allele that effects count, where the header does not tell.",
    "columns": "The names of columns that are not recognised, by role, such as `se` or `pval`.",
    "column": "ROLE=NAME, for a column that is not recognised, such as se=SE_EUR. Repeat it for "
    "several.",
    "by_id": "Match variants by ID and alleles, not by position, as between genome builds.",
    "inputs": "A folder that the run's input files have moved to, or several.",
    "report": "Write report.html, if there is a folder.",
    "replace": "Let the result take the place of another command's, or of edited files.",
    "threads": "How many to run at once. By default, every core.",
}
COLOC_PARAMETERS = SUMSTAT_PARAMETERS | {
    "result": "A result of `cis`.",
    "samples_gwas": "The size of the GWAS. It is needed where the file has no standard errors.",
    "cases": "How many of those are cases. It marks the trait as a disease.",
    "sd_gwas": "The standard deviation of a quantitative trait, in the units of its effects.",
    "p1": "The prior chance that a variant affects the trait alone.",
    "p2": "The prior chance that a variant affects the gene alone.",
    "p12": "The prior chance that a variant affects both.",
    "pval": "Try the genes in whose window the GWAS reaches this p-value. 1 tries all.",
    "genes": "Try these genes alone, by ID or name, whatever the GWAS reaches.",
}
TWAS_PARAMETERS = SUMSTAT_PARAMETERS | {
    "models": "A result of `train`, or a PrediXcan database.",
    "covariance": "The covariance file that goes with a PrediXcan database.",
    "impute": "Fill in a model's variants that the GWAS lacks, from LD.",
    "min_coverage": "Give no z where the GWAS's variants carry less than this share of a model's "
    "predicted variance. 0 gives every z that S-PrediXcan does.",
}
REPLICATE_PARAMETERS = SUMSTAT_PARAMETERS | {
    "result": "A result of `cis` or `trans`.",
    "table": "The other study's gene-variant pairs, significant or not: a table from GTEx, the "
    "eQTL Catalogue or tensorQTL, or a folder that `cis --all-pairs` wrote.",
}


def named_columns(columns: Mapping[str, str] | None, effect_allele: str | None) -> dict[str, str]:
    return {**(columns or {}), **({"effect_allele": effect_allele} if effect_allele else {})}
