"""`ld`, from files to a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import chromosome_order, match_chromosomes
from locusfit.io.formats.names import read_names
from locusfit.io.formats.samples import read_sample_list
from locusfit.io.genotypes.open import Genotypes, open_copy_numbers, open_genotypes
from locusfit.io.genotypes.source import GenotypeSource, VariantBlock
from locusfit.io.output.parts import write_parts
from locusfit.io.table.sheets import paths_of
from locusfit.parallel import Workers
from locusfit.parameters import FilePath, TableSource, Values, checked, documented
from locusfit.progress import Advance, progress_bar
from locusfit.qtl.engine.coding import Verdict, code_copy_numbers
from locusfit.qtl.ld.pairs import PAIR_SCHEMA, pairs_within, proxies_of
from locusfit.qtl.ld.reference import ROUNDING, LdReference
from locusfit.qtl.ld.tags import WELL_TAGGED, best_tags
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.study.lookup import VARIANT_HEADINGS, find_variants
from locusfit.qtl.study.parameters import LD_PARAMETERS
from locusfit.qtl.study.regions import parse_region, variant_regions
from locusfit.qtl.study.variants import AlignedVariants, sample_columns
from locusfit.regression.display import Summarised, Summary

MOST_ROWS = 50_000_000
_EVERYWHERE = (0, 10**15)
_NONE_PASS = "No variant passes --maf and --min-carriers"
Span = tuple[str, int, int]


@dataclass(frozen=True, repr=False, eq=False)
class LdResult(Summarised):
    """`table` is None where it went to a file. `share_tagged` is of the CNVs that pass filters."""

    table: pl.DataFrame | None
    rows: int
    samples: tuple[str, ...]
    description: str
    share_tagged: float | None
    notes: tuple[str, ...]

    def summary(self) -> Summary:
        sizes = f"{counted(self.rows, 'row')}, from {counted(len(self.samples), 'sample')}"
        return Summary(f"{self.description}: {sizes}", notes=self.notes)


@checked
@documented(LD_PARAMETERS)
def ld(
    genotypes: Genotypes,
    out: FilePath | None = None,
    *,
    frequencies: bool = False,
    proxies: FilePath | Values | None = None,
    cnv: Genotypes | None = None,
    window: int = 1_000_000,
    min_r2: float = 0.2,
    maf: float = 0.01,
    min_carriers: int = 1,
    region: str | int | None = None,
    samples: TableSource | Values | None = None,
    variant_positions: TableSource | None = None,
    max_rows: int = MOST_ROWS,
    threads: int | None = None,
) -> LdResult:
    """Pairs of variants within `window` whose r² is at least `min_r2`, with their frequencies.

    r is Pearson's, of allele counts in the samples where both are called. With `out`, the table
    is streamed there.
    """
    filters = ScanOptions(maf=maf, min_carriers=min_carriers, window=window)
    if not 0 <= min_r2 <= 1 or max_rows < 1:
        raise InputError("--min-r2 must be from 0 to 1, and --max-rows at least 1.")
    if frequencies + (proxies is not None) + (cnv is not None) > 1:
        raise InputError("--frequencies, --proxies and --cnv each give a table. Choose one.")
    span = parse_region(region)
    with Workers(threads) as workers:
        with progress_bar("Reading", None):
            source = open_genotypes(genotypes, positions=variant_positions)
            cnvs = None if cnv is None else open_copy_numbers(cnv, samples=source.samples)
        kept, notes = _choose_samples(source, cnvs, samples)
        reference = LdReference(source, sample_columns(source, kept), filters)
        job = _Job(reference, _spans(cnvs or source, span), min_r2, notes)
        variants = None if span or proxies is not None else (cnvs or source).total
        with progress_bar("Computing", variants) as advance:
            if cnvs is not None:
                title, parts = "Tag SNPs of CNVs", job.tags(cnvs, kept, advance)
            elif frequencies:
                title, parts = "Allele frequencies", job.frequencies(advance)
            elif proxies is not None:
                title, parts = f"Proxies with r² ≥ {min_r2:g}", job.proxies(proxies)
            else:
                title, parts = f"Pairs with r² ≥ {min_r2:g}", job.pairs(workers, advance)
            parts = job.limited(parts, max_rows)
            table = pl.concat(parts) if out is None else None
            if out is not None:
                lists = proxies if isinstance(proxies, list) else [proxies]
                inputs = [*source.paths, *(cnvs.paths if cnvs else ()), *paths_of(samples, *lists)]
                write_parts(parts, out, inputs)
    return LdResult(table, job.rows, kept, title, job.share_tagged, tuple(notes))


def _choose_samples(
    source: GenotypeSource, cnvs: GenotypeSource | None, samples: Any
) -> tuple[tuple[str, ...], list[str]]:
    kept, left_out = set(source.samples), {}
    listed = None if samples is None else read_sample_list(samples, source.samples)
    for what, names in (("--samples", listed), ("the copy numbers", cnvs and cnvs.samples)):
        if not names:
            continue
        if kept.isdisjoint(names):
            raise InputError(
                f"The genotypes and {what} have no sample in common: {listing(sorted(kept))} "
                f"against {listing(names)}."
            )
        left_out[f"in {what} but not in the genotypes"] = set(names) - set(source.samples)
        left_out[f"not in {what}"] = kept - set(names)
        kept &= set(names)
    notes = [f"Left out, {why}: {listing(sorted(who))}." for why, who in left_out.items() if who]
    return tuple(sorted(kept)), notes


def _spans(source: GenotypeSource, region: Span | None) -> list[Span]:
    names = sorted(source.variant_counts, key=chromosome_order)
    if region is None:
        return [(name, *_EVERYWHERE) for name in names]
    if not (there := match_chromosomes([region[0]], names)[region[0]]):
        raise InputError(f"No variant lies in the --region. They are on {listing(names, 8)}.")
    return [(name, region[1], region[2]) for name in there]


@dataclass
class _Job:
    """Each table comes in parts. What a summary needs is gathered on the way."""

    reference: LdReference
    spans: Sequence[Span]
    min_r2: float
    notes: list[str] = field(default_factory=list)
    rows: int = 0
    share_tagged: float | None = None

    def limited(self, parts: Iterator[pl.DataFrame], most: int) -> Iterator[pl.DataFrame]:
        for part in parts:
            self.rows += len(part)
            if self.rows > most:
                raise InputError(
                    f"The table passes the limit of {counted(most, 'row')}. Raise --min-r2 or "
                    "--maf, narrow --window or --region, or raise --max-rows."
                )
            yield part

    def frequencies(self, advance: Advance) -> Iterator[pl.DataFrame]:
        for span in self.spans:
            for variants in self.reference.read(*span):
                advance(len(variants))
                yield variants.sites.drop("end")
        self._require_rows(_NONE_PASS)

    def pairs(self, workers: Workers, advance: Advance) -> Iterator[pl.DataFrame]:
        if not any(len(variants) for span in self.spans for variants in self.reference.read(*span)):
            self._require_rows(_NONE_PASS)
        for span in self.spans:
            yield from pairs_within(
                self.reference, span, self.reference.filters.window, self.min_r2, workers, advance
            )

    def proxies(self, given: Any) -> Iterator[pl.DataFrame]:
        reference, names = self.reference, read_names(given, VARIANT_HEADINGS, "--proxies")
        sites = pl.concat(find_variants([reference.source], names).values()).unique(
            maintain_order=True
        )
        aligned = AlignedVariants(reference.source, reference.columns, {})
        variants, _ = reference.measured(aligned.read_sites(sites, np.arange(len(aligned.columns))))
        yield pl.DataFrame(schema=PAIR_SCHEMA)
        alone = []
        for k, (name, chrom) in enumerate(sites.select("variant_id", "chrom").rows()):
            before, spans = self.rows, [span for span in self.spans if span[0] == chrom]
            for span in spans:
                yield proxies_of(
                    reference, variants[k : k + 1], span, reference.filters.window, self.min_r2
                )
            if self.rows == before:
                inside = any(start <= variants.pos[k] <= end for _, start, end in spans)
                why = "" if inside else " (outside --region)"
                alone.append(name + (why if variants.sites["maf"][k] else " (does not vary)"))
        if alone:
            self.notes.append(f"No proxy was found for {listing(alone)}.")

    def tags(
        self, source: GenotypeSource, samples: Sequence[str], advance: Advance
    ) -> Iterator[pl.DataFrame]:
        names = match_chromosomes(source.variant_counts, self.reference.source.variant_counts)
        if not any(names.values()):
            raise InputError(
                f"The copy numbers are on {listing(names, 8)} and the genotypes on "
                f"{listing(self.reference.source.variant_counts, 8)}: no chromosome is in common."
            )
        tested = tagged = alone = 0
        for cnvs in self._copy_numbers(source, samples):
            own = names[cnvs.sites["chrom"][0]]
            table = _tag_table(self.reference, cnvs, own)
            tested += len(table.filter(pl.col("status").is_in(["ok", "no_snp_in_window"])))
            alone += len(table.filter(status="no_snp_in_window"))
            tagged += len(table.filter(pl.col("r2") >= WELL_TAGGED - ROUNDING))
            advance(len(cnvs))
            yield table
        self._require_rows("There is no CNV")
        if tested:
            self.share_tagged = tagged / tested
            self.notes.append(
                f"{tagged:,} of {counted(tested, 'CNV')} ({tagged / tested:.1%}) have a tag SNP "
                f"with r² ≥ {WELL_TAGGED}; {alone:,} have no SNP within the window."
            )
        if tested < self.rows:
            few = counted(self.rows - tested, "CNV")
            self.notes.append(f"Not counted: {few} with no variation or too few carriers.")

    def _copy_numbers(
        self, source: GenotypeSource, samples: Sequence[str]
    ) -> Iterator[VariantBlock]:
        columns = sample_columns(source, samples)
        spans = {chrom: (start, end) for chrom, start, end in self.spans}
        for chrom, first, last in variant_regions(source, 4 * len(samples)):
            if chrom in spans and first <= spans[chrom][1]:
                cnvs = source.read(chrom, first, min(last, spans[chrom][1]), columns)
                inside = (cnvs.pos >= first) & (cnvs.sites["end"].to_numpy() >= spans[chrom][0])
                if inside.any():
                    yield cnvs[np.flatnonzero(inside)]

    def _require_rows(self, problem: str) -> None:
        if not self.rows:
            raise InputError(f"{problem} in these samples and this region.")


def _tag_table(reference: LdReference, cnvs: VariantBlock, names: Sequence[str]) -> pl.DataFrame:
    coded = code_copy_numbers(cnvs.values, reference.filters)
    passing = pl.lit(pl.Series(coded.verdict == Verdict.TESTED))
    verdicts = pl.Series([Verdict(verdict).name.lower() for verdict in coded.verdict])
    found = pl.when(pl.col("tag_id").is_null()).then(pl.lit("no_snp_in_window"))
    return (
        best_tags(reference, cnvs, names, reference.filters.window)
        .select(pl.when(passing).then(pl.all()))
        .hstack(cnvs.sites)
        .select(
            pl.col("variant_id").alias("cnv_id"),
            *("tag_id", "r2", "chrom", "pos", "end", "tag_pos"),
            carriers=coded.ma_samples,
            status=pl.when(passing).then(found.otherwise(pl.lit("ok"))).otherwise(verdicts),
        )
    )
