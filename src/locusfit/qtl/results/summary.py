"""What a scan read, left out and found, in words, from its `run.json`."""

from collections.abc import Iterator

from locusfit.errors import counted, listing
from locusfit.io.output.migration import ADJUSTED_SLOPES
from locusfit.io.output.result import Record, record_notes
from locusfit.regression.display import Summary, Table, facts

SLOPE_SCALES = {
    "residual-normal": "units of the covariate-adjusted, rank-normal phenotype",
    "rank-normal": "units of the rank-normal phenotype",
    "none": "the phenotype's own units",
}
_VARIANT_REASONS = {
    "no_variation": "no variation in these samples",
    "below_maf": "minor allele frequency below {maf:g}",
    "too_few_carriers": "fewer than {min_carriers} carriers",
    "explained_by_covariates": "explained by the covariates",
    "outside_every_window": "outside every window",
}
_LOG_FOLD = "natural-log units of the counts"
_NAMED_NUMBERS = 8
_FEW_VALUES = 12
_LONGEST_NAME = 48
_POSITION_NOTES = {
    "cM": "pos is a million times the position in centimorgans.",
    "unknown": "pos is a million times the position in the map, whose unit is not stated.",
    "none": "The markers have no positions, so chrom and pos come from their IDs or order.",
}
_NOUNS = {"snp": "variant", "cnv": "CNV"}


def summarise(record: Record) -> Summary:
    tables = read_and_left_out(record)
    if len(record["analyses"]) > 1:
        tables.append(_by_analysis(record))
    return Summary(headline(record), tables, list(notes(record)))


def read_and_left_out(record: Record) -> list[Table]:
    tables = [facts(dict(what_was_read(record)), "Read")]
    if left_out := list(what_was_left_out(record)):
        tables.append(Table((), left_out, "Left out", labels=2))
    return tables


def main_analysis(record: Record) -> Record:
    """The fitted analysis of SNPs with most samples: the pooled one, or a context."""
    snps = [analysis for analysis in record["analyses"] if analysis["variant_type"] == "snp"]
    return max(reversed(snps), key=lambda analysis: (analysis["fitted"], analysis["samples"]))


def totals(record: Record) -> Record:
    """The counts of the main analysis or, with contexts, of them all, with each gene once."""
    if not (contexts := record.get("contexts")):
        return main_analysis(record)
    return {
        "significant": contexts["significant"],
        "phenotypes_tested": contexts["tested"],
        "pairs_tested": sum(each["pairs_tested"] for each in record["analyses"]),
        "variants_tested": max(each["variants_tested"] for each in record["analyses"]),
        "samples": len(record["samples"]["used"]),
    }


def analysis_name(record: Record, analysis: Record) -> str:
    """Empty where the run has one analysis."""
    kind = f"{analysis['variant_type'].upper()}s" if "cnv" in record["variants"] else None
    return ", ".join(filter(None, (analysis.get("context"), analysis["population"], kind)))


def headline(record: Record) -> str:
    options = record["options"]
    main, name = totals(record), analysis_name(record, main_analysis(record))
    if contexts := record.get("contexts"):
        name = counted(len(contexts["names"]), "context")
    tested = counted(
        main["phenotypes_tested"], "group" if record["arguments"]["groups"] else "gene"
    )
    pairs = counted(main["pairs_tested"], "pair") + (f"; {name}" if name else "")
    scope = f"{tested} in {record['command']} ({pairs})"
    if not options["permutations"]:
        return f"Tested {scope}. Without permutations, none is called."
    level = f"{100 * options['fdr']:g}% FDR"
    if options["gene_alpha"]:
        level = f"gene-level p ≤ {options['gene_alpha']:g}"
    noun = "interaction eGene" if record["interaction"] else "eGene"
    return f"Found {counted(main['significant'], noun)} at {level} among {scope}."


def what_was_read(record: Record) -> Iterator[tuple[str, str]]:
    yield "Samples", f"{len(record['samples']['used']):,}"
    if contexts := record.get("contexts"):
        yield (
            "Contexts",
            f"{listing(contexts['names'], 12)} ({counted(contexts['donors'], 'donor')})",
        )
    for kind, source in record["variants"].items():
        yield "Variants" if kind == "snp" else "CNVs", f"{source['read']:,} ({source['format']})"
    yield "Phenotypes", f"{record['phenotypes']['read']:,}"
    used = max((analysis["covariates"] for analysis in record["analyses"]), key=len)
    added = len(set(used) - set(record["covariates"]))
    extra = f", and {added} added ({listing(n for n in used if n not in record['covariates'])})"
    yield "Covariates", f"{len(record['covariates']):,}{extra if added else ''}"
    yield from _covariates_read(record.get("covariates_read", []))
    if record["interaction"]:
        yield "Interaction", record["interaction"]


def _covariates_read(covariates: list[Record]) -> Iterator[tuple[str, str]]:
    """A number with few values may be a code for a batch, so those show how many they have."""
    numeric = [each for each in covariates if each["type"] == "numeric"]
    few = [each["distinct"] <= _FEW_VALUES for each in numeric]
    numbers = [
        _end_of(each["name"]) + f" ({each['distinct']} values)" * (is_few and each["distinct"] > 2)
        for place, (each, is_few) in enumerate(zip(numeric, few, strict=True))
        if is_few or place < _NAMED_NUMBERS
    ]
    if unnamed := len(numeric) - len(numbers):
        numbers.append(f"and {unnamed:,} more with over {_FEW_VALUES} values")
    if numbers:
        yield "Read as numeric", ", ".join(numbers)
    factors = [
        f"{each['name']} ({counted(len(levels), 'level')}: {listing(levels)})"
        for each in covariates
        if (levels := each.get("levels"))
    ]
    if factors:
        yield "Read as categorical", "; ".join(factors)


def _end_of(name: str) -> str:
    """QTLtools names its components by their file's whole path."""
    return name if len(name) <= _LONGEST_NAME else "…" + name[-_LONGEST_NAME // 2 :]


def what_was_left_out(record: Record) -> Iterator[tuple[str, str]]:
    for reason, names in record["samples"]["left_out"].items():
        yield counted(len(names), "sample"), f"{reason}: {listing(names)}"
    if outside := record["phenotypes"]["outside_region"]:
        yield counted(outside, "phenotype"), "outside --region"
    for kind, source in record["variants"].items():
        for reason, count in source["records_skipped"].items():
            yield counted(count, f"{_NOUNS[kind]} record"), reason
    where: dict[tuple[str, str], list[str]] = {}
    for analysis in record["analyses"]:
        for row in _left_out_of(analysis, record["options"]):
            where.setdefault(row, []).append(analysis_name(record, analysis))
    for (what, why), names in where.items():
        yield what, why if len(names) == len(record["analyses"]) else f"[{'; '.join(names)}] {why}"


def _left_out_of(analysis: Record, options: Record) -> Iterator[tuple[str, str]]:
    if not analysis["fitted"]:
        in_pool = analysis["variant_type"] == "snp" and analysis["population"] is not None
        pooled = ", so also left out of pooled" * in_pool
        yield counted(analysis["samples"], "sample"), f"too few to fit the covariates{pooled}"
        return
    for reason, count in analysis["variants_left_out"].items():
        yield (
            counted(count, _NOUNS[analysis["variant_type"]]),
            _VARIANT_REASONS[reason].format(**options),
        )
    for status, names in analysis["phenotypes_left_out"].items():
        if status != "not_group_lead":
            yield (
                counted(len(names), "phenotype"),
                f"{status.replace('_', ' ')}: {listing(names, 3)}",
            )
    if redundant := analysis["redundant_covariates"]:
        yield counted(len(redundant), "covariate"), f"redundant: {listing(redundant)}"


def _by_analysis(record: Record) -> Table:
    keys = ("samples", "variants_tested", "phenotypes_tested", "significant")
    rows = [
        [analysis_name(record, analysis), *(f"{analysis[key]:,}" for key in keys)]
        for analysis in record["analyses"]
    ]
    width = 5 if record["options"]["permutations"] else 4
    return Table(
        ["", "Samples", "Variants", "Genes", "eGenes"][:width],
        [row[:width] for row in rows],
        "Tested",
    )


def slope_scale(record: Record) -> str:
    options = record["options"]
    if options.get("family") == "negbin":
        return _LOG_FOLD
    if options["test"] == "spearman":
        return "ranks, scaled from 0 to 1"
    if record["interaction"] and options["transform"] == "residual-normal":
        return "the phenotype's own units, with outliers pulled in to 4 SD"
    if options["transform"] == "residual-normal" and not record.get(ADJUSTED_SLOPES):
        return SLOPE_SCALES["rank-normal"]
    return SLOPE_SCALES[options["transform"]]


def findings_of(record: Record) -> list[str]:
    return [each["message"] for each in record["findings"]]


def notes(record: Record) -> Iterator[str]:
    yield from findings_of(record)
    if len(record.get("contexts", {}).get("names", ())) > 1 and record["options"]["permutations"]:
        yield (
            "In genes.tsv, significant is each context's own call. The first line counts "
            "significant_overall, which allows for a gene's several contexts."
        )
    shares = [
        f"{analysis['pi0']:.2g}"
        + (f" ({name})" if (name := analysis_name(record, analysis)) else "")
        for analysis in record["analyses"]
        if "pi0" in analysis
    ]
    if shares:
        yield f"π₀, the share of genes taken to have no effect, is {', '.join(shares)}."
    scale = slope_scale(record)
    is_raw = scale in (SLOPE_SCALES["none"], _LOG_FOLD)
    own = "" if is_raw else "; slope_raw is in the phenotype's own units"
    yield f"slope is in {scale}{own}."
    if unfitted := sum(analysis["without_beta_fit"] for analysis in record["analyses"]):
        yield f"For {counted(unfitted, 'gene')} no Beta curve fits, so pval_beta is from pval_perm."
    yield from run_notes(record)


def factor_choices(record: Record) -> list[tuple[str, Record]]:
    """What `--expression-pcs auto` chose, by the name of the population or context."""
    return [
        (each.get("context") or each["population"] or "", each["factor_choice"])
        for each in record["analyses"]
        if "factor_choice" in each
    ]


def _factor_note(choices: list[tuple[str, Record]]) -> str:
    counts = ", ".join(
        counted(choice["count"], "factor") + f" in {name}" * bool(name) for name, choice in choices
    )
    capped = any(choice["above_noise"] > choice["count"] for _, choice in choices)
    limit = ", up to the limit of a quarter of the samples" * capped
    return f"--expression-pcs auto chose {counts}: the components stronger than noise{limit}."


def run_notes(record: Record) -> Iterator[str]:
    if choices := factor_choices(record):
        yield _factor_note(choices)
    main = main_analysis(record)
    if main.get("confounding", 0) is None and not main["mixed_model"]:
        yield "Too few unlinked variants to look for relatives. If there are any, give --kinship."
    if record["variants"]["snp"]["ploidy"] == 1:
        yield "The genotypes are haploid, and count 0 or 1."
    if note := _POSITION_NOTES.get(record["variants"]["snp"].get("position_unit")):
        yield note
    if reused := record["chunks"]["reused"]:
        yield f"{reused:,} of {counted(record['chunks']['total'], 'chunk')} had already finished."
    if record["chunks"]["of_other_shards"]:
        yield "Shards that ran with other inputs or options were not used, and remain in .locusfit."
    yield from record_notes(record)
