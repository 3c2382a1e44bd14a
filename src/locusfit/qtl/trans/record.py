"""What a trans scan adds to the summary and to `run.json`."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from locusfit.errors import counted, listing
from locusfit.io.chromosomes import chromosome_key
from locusfit.qtl.options import WHOLE_CHROMOSOME
from locusfit.qtl.results.findings import finding
from locusfit.qtl.results.significance import GeneResults
from locusfit.qtl.trans.genome import NOWHERE
from locusfit.qtl.trans.plan import PreparedAnalysis, TransPlan

_HOTSPOT_LEVEL = 0.05


def trans_record(
    plan: TransPlan,
    prepared: Sequence[PreparedAnalysis],
    results: GeneResults,
    hotspots: pl.DataFrame,
    pairs: int,
) -> dict[str, Any]:
    unplaced = plan.study.phenotypes.filter("selected", pl.col("chrom").is_null())["phenotype_id"]
    nulls = [_null_facts(plan, each) for each in prepared]
    findings = [
        f"{counted(pairs, 'pair')} with p ≤ {plan.options.pval:g}.",
        *_exclusion(plan, prepared[0], results),
    ]
    if len(unplaced):
        findings.append(
            f"{counted(len(unplaced), 'phenotype')} without a position, and so tested against "
            f"every variant: {listing(unplaced.to_list())}."
        )
    if fewer := [facts for facts in nulls if facts["with_fewer_permutations"]]:
        genes = {gene for facts in fewer for gene in facts["with_fewer_permutations"]}
        findings.append(
            f"{counted(len(genes), 'gene')} with an unusual pattern of values had "
            f"{fewer[0]['fewest_permutations']:,} permutations; run.json names them."
        )
    return {
        "analyses": [old | new for old, new in zip(results.analyses, nulls, strict=True)],
        "pairs_written": pairs,
        "phenotypes_without_position": unplaced.to_list(),
        "hotspots": {"bin_size": plan.binning.width, "permutations": plan.binning.permutations}
        | ({"genes_per_permutation": plan.binning.genes} if plan.binning.genes else {}),
        "findings": [
            *(finding("pairs", message) for message in findings),
            *(finding("hotspots", message) for message in _hotspots(plan, hotspots)),
        ],
    }


def _null_facts(plan: TransPlan, prepared: PreparedAnalysis) -> dict[str, Any]:
    groups, full = prepared.groups, plan.options.permutations
    rows = sorted(row for each in groups if each.permutations < full for row in each.rows.tolist())
    return {
        "null_families": len(groups),
        "fewest_permutations": min((group.permutations for group in groups), default=0),
        "with_fewer_permutations": plan.study.phenotypes["phenotype_id"].gather(rows).to_list(),
    }


def _exclusion(plan: TransPlan, prepared: PreparedAnalysis, results: GeneResults) -> Iterator[str]:
    options, reach = plan.options, plan.cis_reach
    if (prepared.cis.first[prepared.genes.rows] != NOWHERE).any():
        yield (
            "Linkage is long here, as in a cross, so each phenotype's whole chromosome was left "
            "out for it (--exclude-cis)."
            if options.exclude_cis is None and reach == WHOLE_CHROMOSOME
            else f"Variants within {reach:,} bp of a phenotype were left out for it "
            "(--exclude-cis)."
        )
    if options.permutations and reach < options.window:
        genes = results.genes.filter("significant")
        local = len(genes.filter(pl.col("start_distance").abs() <= options.window))
        yield (
            f"{local:,} of {counted(len(genes), 'significant lead')} lie within "
            f"{options.window:,} bp (--window) of the phenotype's start."
        )


def _hotspots(plan: TransPlan, hotspots: pl.DataFrame) -> Iterator[str]:
    if hotspots.is_empty():
        return
    binning, fullest = plan.binning, hotspots.row(hotspots["num_genes"].arg_max() or 0, named=True)
    where = (
        f"{fullest['chrom']}:{fullest['start']}-{fullest['end']}, with the leads of "
        f"{counted(fullest['num_genes'], 'gene')}"
    )
    if 1 / (1 + binning.permutations) > _HOTSPOT_LEVEL:  # too few permutations to call any
        yield f"The fullest bin of {binning.width:,} bp is {where}."
        return
    bins = hotspots.filter(pl.col("pval") <= _HOTSPOT_LEVEL)
    called = len({(chromosome_key(chrom), start) for chrom, start in bins["chrom", "start"].rows()})
    yield (
        f"{counted(called, 'hotspot')} of {binning.width:,} bp at p ≤ {_HOTSPOT_LEVEL}, from "
        f"{counted(binning.permutations, 'joint permutation')}. The fullest bin is {where}."
    )
    if binning.genes:
        yield (
            f"Each joint permutation sampled {binning.genes:,} genes, so a small hotspot can be "
            "missed. --hotspot-permutations scans them all."
        )
