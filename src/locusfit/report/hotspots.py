"""The hotspots of a trans scan, each of which leads to its genes in the page's table."""

from urllib.parse import urlencode

import polars as pl

from locusfit.errors import counted
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.regression.display import Table, number
from locusfit.report.page import Block, LinkedTable, Text
from locusfit.report.scan_comparisons import rows_of

HOTSPOT_P = 0.05
_FULLEST_BINS = 10


def listed_bins(result: ScanResult) -> pl.DataFrame:
    """The hotspots, or without any the fullest bins, the largest first, with a `hotspot` name."""
    assert result.hotspots is not None
    bins = rows_of(result.hotspots).sort("num_genes", descending=True, maintain_order=True)
    hotspots = bins.filter(pl.col("pval") <= HOTSPOT_P)
    listed = hotspots if len(hotspots) else bins.head(_FULLEST_BINS)
    return listed.with_columns(hotspot=pl.format("{}:{}-{}", "chrom", "start", "end"))


def link_to(hotspot: str) -> str:
    return "#" + urlencode({"hotspot": hotspot}, safe=":")


def with_hotspots(result: ScanResult, genes: pl.DataFrame) -> pl.DataFrame:
    """The genes, with the name of the listed bin that counts each in its `num_genes`."""
    if result.hotspots is None or (bins := listed_bins(result)).is_empty():
        return genes.with_columns(hotspot=pl.lit(None, pl.String))
    width = bins["end"][0] - bins["start"][0] + 1
    start = (pl.col("pos") - 1).clip(0) // width * width + 1
    passing = pl.col("pval_nominal") <= result.run["options"]["pval"]
    keys = ["chrom", "start", *(name for name in ("population", "variant_type") if name in bins)]
    placed = genes.with_columns(start=pl.when(passing).then(start))
    return placed.join(bins.select(*keys, "hotspot"), keys, "left", maintain_order="left")


def hotspot_list(result: ScanResult) -> Block:
    bins = listed_bins(result)
    if bins.is_empty():
        return Text("No hotspot was found.", "note")
    title = "No hotspot is significant. The fullest bins"
    if (bins["pval"] <= HOTSPOT_P).any():
        title = f"{counted(len(bins), 'hotspot')} at p ≤ {HOTSPOT_P}"
    rows = [
        (f"{chrom}:{start:,}–{end:,}", f"{genes:,}", number(pval, 2))
        for chrom, start, end, genes, pval in bins[
            "chrom", "start", "end", "num_genes", "pval"
        ].rows()
    ]
    table = Table(("Region", "Genes", "p"), rows, f"{title}. Choose one to list its genes")
    return LinkedTable(table, [link_to(name) for name in bins["hotspot"]])
