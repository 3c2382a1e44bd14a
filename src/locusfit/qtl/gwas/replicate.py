"""`replicate`: looks up each eGene's lead variant in another study."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import chromosome_key, match_chromosomes
from locusfit.io.formats.sumstats import SumstatReader, open_sumstats
from locusfit.io.output.invocation import command_line
from locusfit.io.table.sheets import Source, is_path, paths_of
from locusfit.parameters import FilePath, TableSource, checked, documented
from locusfit.progress import progress_bar
from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.gwas.parameters import REPLICATE_PARAMETERS, named_columns
from locusfit.qtl.gwas.results import ReplicationResult, main_analysis, written_to
from locusfit.qtl.gwas.sumstats import file_facts, fingerprints
from locusfit.qtl.results.findings import Finding, finding
from locusfit.qtl.results.names import unversioned
from locusfit.qtl.results.scan_result import ScanResult, load_result
from locusfit.qtl.study.alleles import SitePairs, align, coded_alleles, strand_of
from locusfit.stats import tails

_LAMBDA = 0.5
_NOMINAL = 0.05
_FEW_PAIRS = 100
_LEAST_FOUND = 0.04
_ANALYSIS = ("population", "context", "variant_type")
_OURS = (
    *("phenotype_id", "gene_name", *_ANALYSIS, "variant_id", "chrom", "pos"),
    *("effect_allele", "other_allele", "slope", "slope_se", "pval_nominal"),
)


@checked
@documented(REPLICATE_PARAMETERS)
def replicate(
    result: ScanResult | FilePath,
    table: TableSource | ScanResult,
    out: FilePath | None = None,
    *,
    effect_allele: str | None = None,
    columns: Mapping[str, str] | None = None,
    by_id: bool = False,
    report: bool = True,
    replace: bool = False,
) -> ReplicationResult:
    """Estimate the share of eQTLs that another study also has (π₁), and compare their signs."""
    scan = result if isinstance(result, ScanResult) else load_result(result)
    leads = scan.genes.filter(pl.col("significant").fill_null(False))
    if leads.is_empty():
        raise InputError(f"{scan.folder} has no significant gene to look up.")
    with written_to(ReplicationResult, out, report, replace, paths_of(table)) as finish:
        other = _OtherStudy(leads, by_id)
        with progress_bar("Reading", None):
            for source in _sources(table):
                given = named_columns(columns, effect_allele)
                with open_sumstats(source, given, with_log_p=True) as reader:
                    other.read(reader)
        compared = other.compared()
        labels = [name for name in _ANALYSIS if name in compared.columns]
        parts = compared.partition_by(labels, as_dict=True) if labels else {}
        facts = file_facts(reader) | {"rows": other.rows}
        if isinstance(folder := getattr(table, "folder", table), str | Path):
            facts["name"] = Path(folder).name
        record = {
            "command_line": command_line(),
            "result": {"path": str(scan.folder), "digest": scan.run.get("digest")},
            "inputs": fingerprints(paths_of(table)),
            "other_study": facts,
            **_measures(main_analysis(compared), other.is_selected),
            "analyses": {", ".join(k): _measures(v, other.is_selected) for k, v in parts.items()},
        }
        record["findings"] = list(_findings(record, reader, other.is_selected))
        return finish(ReplicationResult.of(record, table=compared))


def _sources(table: Any) -> Iterator[Source]:
    """A table, or the parts of a result's pairs: pooled SNPs, where it has other analyses too."""
    if not isinstance(table, ScanResult):
        if not (is_path(table) and Path(table).expanduser().is_dir()):
            yield table
            return
        table = load_result(table)
    if len(table.run.get("contexts", {}).get("names", ())) > 1:
        raise InputError(
            f"{table.folder} has several contexts. Give a table of one context's pairs."
        )
    if not (names := [name for name in table.run["files"] if name.startswith("pairs/")]):
        raise InputError(f"{table.folder} does not hold every pair. Map it with --all-pairs.")
    for name in names:
        if len(pairs := main_analysis(pl.read_parquet((table.folder / name).read_bytes()))):
            yield pairs


class _OtherStudy:
    """Keeps the rows of a table that could be a lead's, and what the rest say about the table."""

    def __init__(self, leads: pl.DataFrame, by_id: bool) -> None:
        self.leads, self.by_id = leads, by_id
        names = [name for name in ("phenotype_id", "gene_name") if name in leads.columns]
        numbered = leads.with_row_index("lead")
        self._keys = pl.concat(
            numbered.select("lead", "variant_id", "chrom", "pos", gene=unversioned(pl.col(name)))
            for name in names
        ).unique()
        self._kept: list[pl.DataFrame] = []
        self._genes: set[str] = set()
        self.rows = self._weak = self._paired = 0

    def read(self, reader: SumstatReader) -> None:
        self.reader, self.by_id = reader, self.by_id or not reader.has_positions
        for role in ("phenotype_id", *["variant_id"] * self.by_id):
            if role not in reader.columns:
                raise InputError(
                    f"{reader.name} has no column for the {role}. Give --column {role}=NAME."
                )
        key = "variant_id" if self.by_id else "pos"
        for frame in reader:
            self._genes.update(frame["phenotype_id"].drop_nulls().unique())
            self._weak += int((frame["log_p"] > np.log(_LAMBDA)).sum())
            self._kept.append(frame.filter(pl.col(key).is_in(self._keys[key].implode())))
        self.rows += reader.rows

    @property
    def is_selected(self) -> bool:
        """Whether the table holds significant pairs alone: it has many, and hardly a weak one."""
        # A table of just our leads is strong throughout if they replicate, and no less honest.
        return self.rows >= max(20, 1.5 * self._paired) and self._weak < 0.01 * self.rows

    def compared(self) -> pl.DataFrame:
        leads, theirs = self.leads, self._by_lead()
        sites = leads.select("effect_allele", "other_allele", pos=pl.int_range(pl.len()))
        coded = theirs.with_columns(coded_alleles(theirs))
        strand = strand_of([SitePairs.of(sites, coded)])
        found = align(sites, leads["af"].fill_null(np.nan).to_numpy(), coded, strand)
        known = pl.DataFrame({"gene": list(self._genes)}, {"gene": pl.String})
        with_gene = self._keys.join(known.select(unversioned(pl.col("gene"))), "gene", "semi")
        every = np.arange(len(leads))
        has_gene, has_site = np.isin(every, with_gene["lead"]), np.isin(every, theirs["pos"])
        self._paired = int((found.row >= 0).sum())
        self._check(int(has_gene.sum()), int(has_site.sum()))

        def column(name: str) -> Floats:
            values = theirs[name].to_numpy() if name in theirs else np.full(len(theirs), np.nan)
            return np.append(values, np.nan)[found.row]

        sign = np.where((found.sign != 0) & (self.reader.doubt is None), found.sign, np.nan)
        numbers = {
            "replication_slope": column("beta") * sign,
            "replication_slope_se": column("se"),
            "replication_z": column("z") * sign,
            "replication_pval": np.exp(column("log_p")),
            "replication_mlog10p": tails.mlog10(column("log_p")),
        }
        status = np.select(
            [found.row >= 0, ~has_gene, ~has_site],
            [OK, "gene_not_found", "variant_not_found"],
            "other_alleles_or_repeated",
        )
        product = pl.col("slope") * pl.col("replication_z")
        return (
            leads.select(name for name in _OURS if name in leads.columns)
            .hstack(pl.DataFrame(numbers, nan_to_null=True))
            .with_columns(same_sign=pl.when(product != 0).then(product > 0), status=status)
        )

    def _by_lead(self) -> pl.DataFrame:
        """Their rows for our pairs, with the number of the lead as `pos`."""
        theirs = pl.concat(self._kept, how="diagonal_relaxed").with_columns(
            gene=unversioned(pl.col("phenotype_id"))
        )
        keys, on = self._keys, ["gene", "variant_id"]
        if not self.by_id:
            met = match_chromosomes(keys["chrom"].unique(), theirs["chrom"].unique())
            ours = {name: chromosome_key(own) for own, names in met.items() for name in names}
            own = {name: chromosome_key(name) for name in met}
            theirs = theirs.with_columns(pl.col("chrom").replace(ours))
            keys, on = keys.with_columns(pl.col("chrom").replace(own)), ["gene", "chrom", "pos"]
        paired = theirs.join(keys.select("lead", *on), on)
        return paired.with_columns(pos=pl.col("lead").cast(pl.Int64)).sort("pos")

    def _check(self, with_gene: int, with_site: int) -> None:
        name, leads = self.reader.name, self.leads
        if not with_gene:
            raise InputError(
                f"{name} has none of the {counted(len(leads), 'eGene')}. Its genes are "
                f"{listing(sorted(self._genes), 3)}, and ours {listing(leads['phenotype_id'], 3)}."
            )
        if self._paired < _LEAST_FOUND * with_gene:
            cause = (
                "Give it chromosomes and positions, or the same variant IDs."
                if self.by_id
                else "It may be on another genome build. If both have rsIDs, give --by-id."
            )
            if with_site >= _LEAST_FOUND * with_gene:
                cause = (
                    "It has their places, but with other alleles, or in several rows that differ. "
                    "If it holds several tissues or transcripts, keep the rows of one."
                )
            raise InputError(
                f"{name} has {with_gene:,} of the eGenes, but the lead variant of only "
                f"{self._paired:,}. {cause}"
            )


def _measures(table: pl.DataFrame, is_selected: bool) -> dict[str, Any]:
    """π₁ is 1 less Storey's π₀, at λ = 0.5."""
    pairs = table.filter(status=OK)
    nominal = pairs.filter(pl.col("replication_pval") < _NOMINAL)
    weak = (pairs["replication_pval"] > _LAMBDA).sum()
    estimable = len(pairs) and not is_selected
    return {
        "num_leads": len(table),
        "num_pairs": len(pairs),
        "num_nominal": len(nominal),
        "pi1": max(1 - int(weak) / (len(pairs) * (1 - _LAMBDA)), 0.0) if estimable else None,
        "sign_agreement": pairs["same_sign"].mean(),
        "sign_agreement_nominal": nominal["same_sign"].mean(),
    }


def _findings(
    record: Mapping[str, Any], reader: SumstatReader, is_selected: bool
) -> Iterator[Finding]:
    if is_selected:
        yield finding(
            "selected",
            "The other study's table seems to hold its significant pairs alone, which would "
            "overstate π₁, so none is given. Use a table of all its pairs.",
        )
    elif record["num_pairs"] < _FEW_PAIRS:
        yield finding("few_pairs", f"π₁ is rough with {counted(record['num_pairs'], 'pair')}.")
    if reader.doubt:
        yield finding("unsigned", f"Signs were not compared with the table's: {reader.doubt}.")
    elif record["num_nominal"] >= 20 and (record["sign_agreement_nominal"] or 0) < 0.25:
        message = "Most signs are opposite, as if one study's effects counted the other allele."
        yield finding("opposite", message)
