"""Which genes have a SNP effect, a CNV effect or both, and how much each explains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import counted
from locusfit.io.chromosomes import chromosome_key, match_chromosomes
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.count_model import conditioned
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.ld.reference import ROUNDING, LdReference
from locusfit.qtl.ld.tags import WELL_TAGGED, best_tags
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.results.columns import typed
from locusfit.qtl.results.refit import refit_leads
from locusfit.qtl.results.significance import GeneResults
from locusfit.qtl.study.study import Study
from locusfit.stats import tails

_GENES_AT_ONCE = 256
_LEAD = typed("status significant variant_id chrom pos _swapped pval_nominal_threshold")
_FIT = typed("_row n snp_r2 cnv_r2 joint_r2 snp_pval_given_cnv cnv_pval_given_snp")
_TAG = {"cnv_variant_id": pl.String, **typed("tag_id tag_r2")}
# A phenotype without a group stands alone.
_GROUP = (pl.col("group_id"), pl.when(pl.col("group_id").is_null()).then("phenotype_id"))


def snp_and_cnv(
    study: Study,
    options: ScanOptions,
    analyses: Sequence[Analysis],
    results: GeneResults,
    workers: Workers,
) -> tuple[pl.DataFrame, list[str]]:
    """The rows of `snp_and_cnv.tsv`, and sentences about them."""
    place = {(each.population, each.variant_type): k for k, each in enumerate(analyses)}
    tables = []
    findings: list[str] = []
    for population in dict.fromkeys(each.population for each in analyses):
        snp, cnv = place[population, "snp"], place[population, "cnv"]
        genes = _leads(results, snp, "snp").join(
            _leads(results, cnv, "cnv").drop("phenotype_id"), "_row", maintain_order="left"
        )
        both = _Comparison(study, options, analyses[snp], analyses[cnv], workers)
        genes = genes.join(both.fits(genes), "_row", "left", maintain_order="left")
        genes = genes.join(both.tags(genes), "cnv_variant_id", "left", maintain_order="left")
        if "group_id" in study.phenotypes.columns:
            genes = genes.with_columns(study.phenotypes["group_id"].gather(genes["_row"]))
        tables.append(_arranged(genes, population))
        if analyses[snp].null_model is not None:
            findings += _findings(tables[-1], population)
    return pl.concat(tables), findings


def _leads(results: GeneResults, analysis: int, kind: str) -> pl.DataFrame:
    rows = results.rows.filter(_analysis=analysis)
    return rows.select(
        "_row",
        "phenotype_id",
        *(
            (pl.col(name) if name in rows.columns else pl.lit(None))
            .cast(to)
            .alias(f"{kind}_{name}")
            for name, to in _LEAD.items()
        ),
    )


def _sites(genes: pl.DataFrame, kind: str) -> pl.DataFrame:
    return genes.select(
        pl.col(f"{kind}_{name}").alias(name) for name in ("variant_id", "chrom", "pos", "_swapped")
    )


class _Terms(NamedTuple):
    """A lead's columns. Under --interaction its main effect is `adjusted` for, and not tested."""

    tested: list[Floats]
    adjusted: list[Floats]


@dataclass(frozen=True)
class _Comparison:
    study: Study
    options: ScanOptions
    snp: Analysis
    cnv: Analysis
    workers: Workers

    def fits(self, genes: pl.DataFrame) -> pl.DataFrame:
        """Both leads in the samples that have copy numbers; a SNP alone in all of its own."""
        has_cnv = pl.col("cnv_variant_id").is_not_null()
        snp_only = ~has_cnv & pl.col("snp_variant_id").is_not_null()
        batches = [
            (analysis, part)
            for analysis, chosen in ((self.cnv, has_cnv), (self.snp, snp_only))
            for part in genes.filter(chosen).iter_slices(_GENES_AT_ONCE)
        ]
        parts = self.workers.map(lambda batch: list(self._fit(*batch)), batches)
        return pl.DataFrame([row for part in parts for row in part], _FIT, orient="row")

    def _fit(self, within: Analysis, genes: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
        phenotypes = within.adjust(self.study, genes["_row"], self.options)[0]
        as_snps = replace(within, variant_type="snp", variants=self.snp.variants)
        snps = self._terms(as_snps, genes, phenotypes)
        cnvs = self._terms(within, genes, phenotypes) if within is self.cnv else {}
        chroms = dict(genes.select("_row", pl.coalesce("cnv_chrom", "snp_chrom")).rows())
        for row, phenotype in phenotypes.items():
            modelled = within.modelled([phenotype], chromosome_key(chroms[row]))[0]
            yield row, len(phenotype.residual), *_compare(modelled, snps.get(row), cnvs.get(row))

    def _terms(
        self, analysis: Analysis, genes: pl.DataFrame, phenotypes: dict[int, AdjustedPhenotype]
    ) -> dict[int, _Terms]:
        kind, terms = analysis.variant_type, {}
        leads = _sites(genes, kind).with_columns(genes["_row"]).drop_nulls("variant_id")
        for refit in refit_leads(analysis, self.options, leads, phenotypes, self.workers):
            pairs, first = refit.pairs, int(refit.pairs.design.form is Form.PRODUCT)
            columns = np.array(pairs.design.columns(pairs.rows)).swapaxes(0, 1)
            for phenotype, own in zip(pairs.phenotypes, columns, strict=True):
                terms[phenotype.row] = _Terms([*own[first:]], [*own[:first]])
        return terms

    def tags(self, genes: pl.DataFrame) -> pl.DataFrame:
        """For each CNV that leads a significant gene."""
        options, samples, snps = self.options, self.cnv.samples, self.study.genotypes
        filters = ScanOptions(maf=options.maf, min_carriers=options.min_carriers)
        reference = LdReference(snps.source, snps.columns[samples], filters)
        names = match_chromosomes(
            self.cnv.variants.source.variant_counts, snps.source.variant_counts
        )
        hits = _sites(genes.filter("cnv_significant"), "cnv").unique(maintain_order=True)

        def tag(sites: pl.DataFrame) -> pl.DataFrame:
            cnvs = self.cnv.variants.read_sites(sites, samples)
            assert self.cnv.null_model is not None
            populations = self.cnv.null_model.stratum_members
            found = best_tags(
                reference, cnvs, names[sites["chrom"][0]], options.window, populations
            )
            return found.select(cnv_variant_id=sites["variant_id"], tag_id="tag_id", tag_r2="r2")

        parts = self.workers.map(tag, hits.partition_by("chrom"))
        return pl.concat([pl.DataFrame(schema=_TAG), *parts])


def _compare(
    phenotype: AdjustedPhenotype, snp: _Terms | None, cnv: _Terms | None
) -> tuple[float | None, ...]:
    """The partial r² of each and of both, then each one's p-value given the other."""
    adjusted = [column for terms in (snp, cnv) if terms for column in terms.adjusted]

    neither = phenotype.under(phenotype.null_model.given(adjusted))

    def pval_given(lead: _Terms | None, other: _Terms | None) -> float | None:
        if not (lead and other):
            return None
        r2, dof, terms = _gain(conditioned(phenotype, adjusted + other.tested), lead)
        if dof < 1 or terms < 1:
            return None
        return float(np.exp(tails.log_p_of_r2(np.array([r2]), dof, terms))[0])

    return (
        _gain(neither, snp)[0] if snp else None,
        _gain(neither, cnv)[0] if cnv else None,
        _gain(neither, snp, cnv)[0],
        pval_given(snp, cnv),
        pval_given(cnv, snp),
    )


def _gain(before: AdjustedPhenotype, *leads: _Terms | None) -> tuple[float, int, int]:
    """The partial r² of these leads, the degrees of freedom that they leave, and their terms."""
    known = before.null_model
    model = known.given([column for lead in leads if lead for column in lead.tested])
    left = before.under(model).length / before.length if before.length else 1
    return max(0.0, 1 - max(left**2, 1e-15)), model.dof + 1, known.dof - model.dof


def _arranged(genes: pl.DataFrame, population: str | None) -> pl.DataFrame:
    def survives(kind: str, other: str) -> pl.Expr:
        """Of two leads that cannot be told apart, neither survives."""
        passes = pl.col(f"{kind}_pval_given_{other}") <= pl.col(f"{kind}_pval_nominal_threshold")
        applies = pl.col(f"{kind}_significant") & pl.col(f"{other}_variant_id").is_not_null()
        return pl.when(applies).then(passes.fill_null(False)).alias(f"{kind}_survives")

    snp, cnv = (pl.col(f"{kind}_significant").cast(pl.Int8) for kind in ("snp", "cnv"))
    effects = [_effect(snp, cnv).alias("effect")]
    if "group_id" in genes.columns:  # one phenotype may lead its group's SNPs, another its CNVs
        whole = _effect(snp.max().over(_GROUP), cnv.max().over(_GROUP))
        effects += [pl.col("group_id"), whole.alias("group_effect")]
    return genes.select(
        "phenotype_id",
        *([] if population is None else [pl.lit(population).alias("population")]),
        *effects,
        pl.col("snp_variant_id").alias("snp_id"),
        pl.col("cnv_variant_id").alias("cnv_id"),
        *("n", "snp_r2", "cnv_r2", "joint_r2"),
        pl.when("cnv_significant").then(pl.col("tag_id", "tag_r2")),
        "cnv_pval_given_snp",
        survives("cnv", "snp"),
        "snp_pval_given_cnv",
        survives("snp", "cnv"),
        *("snp_status", "cnv_status"),
    )


def _effect(snp: pl.Expr, cnv: pl.Expr) -> pl.Expr:
    return (snp + 2 * cnv).replace_strict(dict(enumerate(("none", "snp", "cnv", "both"))))


def _findings(table: pl.DataFrame, population: str | None) -> Iterator[str]:
    label = "" if population is None else f"{population}: "
    effects, noun = table["effect"], "gene"
    if "group_id" in table.columns:
        effects = table.filter(pl.struct(_GROUP).is_first_distinct())["group_effect"]
        noun = "group"
    snp, cnv, both = (int((effects == effect).sum()) for effect in ("snp", "cnv", "both"))
    yield (
        f"{label}{counted(snp, noun)} with a SNP effect only, {cnv:,} with a CNV effect only, "
        f"{both:,} with both."
    )
    hits = table.filter(pl.col("effect").is_in(["cnv", "both"]))
    if len(hits):
        tagged = len(hits.filter(pl.col("tag_r2") >= WELL_TAGGED - ROUNDING))
        yield (
            f"{label}{tagged:,} of {counted(len(hits), 'CNV effect')} tagged by a SNP at r² ≥ "
            f"{WELL_TAGGED}. Of the {hits['cnv_survives'].count():,} whose gene has a lead SNP, "
            f"{hits['cnv_survives'].sum():,} stayed significant after adjusting for it."
        )
