"""Joins the chunks' rows into `genes.tsv`, and counts what each analysis found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from locusfit.caching import cached_property
from locusfit.io.formats.phenotypes import NO_POSITION
from locusfit.qtl.engine.analysis import OK, Analysis
from locusfit.qtl.engine.gene_level import with_significance
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.results import columns
from locusfit.qtl.results.findings import kinship_facts
from locusfit.qtl.results.populations import heterogeneity
from locusfit.qtl.study.study import Study
from locusfit.stats.fdr import storey

KEYS = ["_analysis", "_row"]


@dataclass(frozen=True)
class GeneResults:
    """`rows` has every selected phenotype in every analysis, with the engine's own columns too.

    `analyses` describes each one, as `run.json` does.
    """

    rows: pl.DataFrame
    analyses: list[dict[str, Any]]

    @cached_property
    def genes(self) -> pl.DataFrame:
        required = {"status": None, **columns.PAIR, **columns.GENE}
        return columns.arranged(self.rows.lazy(), required).collect()

    @property
    def significant(self) -> pl.DataFrame:
        return self.rows.filter("significant")

    def labelled(self, table: pl.DataFrame, *more: str) -> pl.DataFrame:
        """Rows that have `_analysis` and `_row`, in the order of `genes.tsv`, with its labels."""
        labels = [name for name in (*columns.LABELS, *more) if name in self.rows.columns]
        own = table.drop(labels, strict=False)
        return (
            self.rows.select(*KEYS, *labels).join(own, KEYS, maintain_order="left_right").drop(KEYS)
        )


def gene_results(
    study: Study,
    options: ScanOptions,
    analyses: Sequence[Analysis],
    scanned: pl.DataFrame | None,
    variants: pl.DataFrame | None = None,
    effects: pl.DataFrame | None = None,
    peaks: pl.DataFrame | None = None,
) -> GeneResults:
    """`scanned` has the chunks' gene rows, and `variants` their counts by verdict.

    A flank among the `peaks` is no eGene. It gets no q-value either, since as a discovery it
    would loosen the cut-off for the others.
    """
    if scanned is None:
        scanned = pl.DataFrame(
            schema={"_analysis": pl.Int64, "_row": pl.Int64, "status": pl.String}
        )
    competes = pl.col("status") == OK
    if peaks is not None:
        scanned = scanned.join(peaks, KEYS, "left", maintain_order="left")
        competes &= pl.col("peak").ne_missing(columns.FLANK)
    phenotypes = (
        study.phenotypes.with_columns(_row=pl.int_range(pl.len()))
        .filter("selected")
        .rename({"chrom": "phenotype_chrom", "start": "phenotype_start", "end": "phenotype_end"})
    )
    parts, described = [], []
    for k, analysis in enumerate(analyses):
        own = (
            scanned.filter(_analysis=k)
            .drop("phenotype_id", "gene_name", "_analysis", strict=False)
            .sort("_row")
        )
        level: dict[str, float] = {}
        if options.permutations and len(tested := own.filter(competes)):
            tested, level = with_significance(tested, options)
            own = pl.concat([tested, own.filter(~competes)], how="diagonal")
        rows = phenotypes.join(own, "_row", "left", maintain_order="left").with_columns(
            pl.col("status").fill_null(pl.col("unplaced")).fill_null(NO_POSITION),
            _analysis=pl.lit(k, pl.Int64),
            **analysis.labels(study),
        )
        uncalled = pl.lit(False if options.permutations else None, pl.Boolean)
        rows = rows.with_columns(
            significant=pl.col("significant").fill_null(False) if level else uncalled
        )
        counts = None if variants is None else variants.filter(_analysis=k).drop("_analysis").sum()
        described.append(_describe(analysis, rows, counts) | level)
        parts.append(rows)
    rows = pl.concat(parts, how="diagonal_relaxed")
    if study.contexts and options.permutations:
        rows = _with_overall_calls(rows, options)
    if effects is not None:
        rows = rows.join(heterogeneity(effects), KEYS, "left", maintain_order="left")
    return GeneResults(rows.fill_nan(None), described)


def _with_overall_calls(rows: pl.DataFrame, options: ScanOptions) -> pl.DataFrame:
    """Each gene's call over all its contexts, from Simes' combination of their p-values.

    The genes that some context calls are not enough: the contexts find the same true ones again
    and again, but each finds other false ones.
    """
    if "qval" not in rows.columns:
        return rows.with_columns(significant_overall=False)
    rows, p = rows.with_columns(_unit=columns.TESTED_UNIT), pl.col("pval_beta")
    genes = (
        rows.filter(pl.col("qval").is_not_null())
        .group_by("_unit")
        .agg((p * pl.len() / p.rank("max")).min(), pl.col("significant").any())
    )
    pvalues = genes["pval_beta"].to_numpy()
    found = storey(pvalues, options.fdr, options.qvalue_lambda)
    calls = genes.select(
        "_unit",
        qval_overall=found.qvalues,
        significant_overall=pl.col("significant") & (p <= (options.gene_alpha or found.cutoff)),
    )
    rows = rows.join(calls, "_unit", "left", maintain_order="left").drop("_unit")
    return rows.with_columns(pl.col("significant_overall").fill_null(False))


def _describe(
    analysis: Analysis, rows: pl.DataFrame, counts: pl.DataFrame | None
) -> dict[str, Any]:
    null_model, names = analysis.null_model, analysis.covariate_names
    verdicts = {} if counts is None or null_model is None else counts.row(0, named=True)
    if verdicts:
        verdicts["outside_every_window"] = analysis.variants.total - sum(verdicts.values())
    untested = (
        rows.filter(pl.col("status") != OK)
        .group_by("status", maintain_order=True)
        .agg("phenotype_id")
    )

    def total(column: str, expression: pl.Expr) -> int:
        return int(rows.select(expression.sum()).item()) if column in rows.columns else 0

    return {
        **({"context": analysis.context} if analysis.context else {}),
        "population": analysis.population,
        "variant_type": analysis.variant_type,
        "samples": len(analysis.samples),
        "fitted": null_model is not None,
        **kinship_facts(analysis),
        "covariates": list(names),
        **({"factor_choice": analysis.factor_choice} if analysis.factor_choice else {}),
        "redundant_covariates": [names[k] for k in null_model.redundant if k >= 0]
        if null_model
        else [],
        "residual_dof": null_model.dof + 1 - analysis.terms if null_model else None,
        "variants_tested": verdicts.pop("tested", 0),
        "variants_left_out": {reason: count for reason, count in verdicts.items() if count},
        "phenotypes_tested": total("status", pl.col("status") == OK),
        "phenotypes_left_out": dict(untested.rows()),
        "pairs_tested": total("num_var", pl.col("num_var")),
        "without_beta_fit": total("pval_method", pl.col("pval_method") == "permutation"),
        "significant": total("significant", pl.col("significant")),
    }
