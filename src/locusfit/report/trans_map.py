"""The section of a trans scan that maps genes against their variants."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import counted
from locusfit.io.chromosomes import chromosome_key, chromosome_order
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.report.charts import Axis, Chart, Colour, Layer, scatter
from locusfit.report.hotspots import HOTSPOT_P, hotspot_list, link_to, listed_bins
from locusfit.report.page import Block
from locusfit.report.scan_comparisons import rows_of

_MAP_CELLS = 180
_MAP_BIN_BP = 10_000
_MOST_MAP_POINTS = 500_000


@dataclass(frozen=True)
class _Genome:
    """Chromosomes laid end to end, by their keys."""

    lengths: dict[str, int]

    @property
    def edges(self) -> Floats:
        return np.r_[0.0, np.cumsum(list(self.lengths.values()))]

    def place(self, chrom: pl.Series, pos: pl.Series) -> Floats:
        offset = dict(zip(self.lengths, self.edges.tolist(), strict=False))
        known = {name: offset[chromosome_key(name)] for name in chrom.unique()}
        return np.array([known[name] for name in chrom]) + pos.to_numpy()

    def axis(self, label: str) -> Axis:
        middles = ((self.edges[1:] + self.edges[:-1]) / 2).tolist()
        ticks = [
            (middle, name)
            for middle, (name, length) in zip(middles, self.lengths.items(), strict=True)
            if length > self.edges[-1] / 100
        ]
        return Axis(label, [0, self.edges[-1]], ticks, grid=False)

    @staticmethod
    def covering(*tables: pl.DataFrame) -> "_Genome":
        """Each table is a chromosome column and a position column."""
        lengths: dict[str, int] = {}
        for table in tables:
            for name, last in table.group_by(table.columns[0]).max().rows():
                lengths[chromosome_key(name)] = max(lengths.get(chromosome_key(name), 1), last)
        return _Genome({name: lengths[name] for name in sorted(lengths, key=chromosome_order)})


def trans_map(result: ScanResult) -> list[Block]:
    if result.hotspots is None:
        return []
    hotspots = listed_bins(result).filter(pl.col("pval") <= HOTSPOT_P)
    return [_map(result, hotspots.reverse()), hotspot_list(result)]


def _map(result: ScanResult, hotspots: pl.DataFrame) -> Chart:
    genes = rows_of(result.genes)
    placed = genes.select("phenotype_id", "phenotype_chrom", "phenotype_start").drop_nulls()
    leads = genes.filter("significant").select("phenotype_id", "chrom", "pos")
    pairs, stored = leads.clear(), result.scan("pairs/")
    if stored is not None:
        place = pl.col("pos") // _MAP_BIN_BP * _MAP_BIN_BP
        binned = rows_of(stored).select("phenotype_id", "chrom", place)
        pairs = binned.unique().collect(engine="streaming").sort(pl.all())
        pairs = pairs.gather_every(len(pairs) // _MOST_MAP_POINTS + 1)
    spots = leads[:0, 1:] if hotspots.is_empty() else hotspots["chrom", "end"]
    variants = _Genome.covering(genes["chrom", "pos"].drop_nulls(), pairs["chrom", "pos"], spots)
    targets = _Genome.covering(placed["phenotype_chrom", "phenotype_start"])
    layers = []
    looks: list[tuple[pl.DataFrame, Colour, str, float]] = [
        (pairs, "grey", f"Pairs with p ≤ {result.run['options']['pval']:g}", 0.35),
        (leads, "blue", "Leads of eGenes", 0.8),
    ]
    for table, colour, label, opacity in looks:
        if len(part := table.join(placed, "phenotype_id", maintain_order="left")):
            x = variants.place(part["chrom"], part["pos"])
            y = targets.place(part["phenotype_chrom"], part["phenotype_start"])
            names = part["phenotype_id"].to_list() if table is leads else []
            look = {"colour": colour, "label": label, "opacity": opacity, "size": 1.8}
            layers.append(scatter(x, y, names, _MAP_CELLS, **look))
    if layers:
        layers.insert(0, Layer("rule", variants.edges, (), "grey", size=1, opacity=0.25))
        layers.insert(0, Layer("level", (), targets.edges, "grey", size=1, opacity=0.25))
    if layers and len(hotspots):
        x = variants.place(hotspots["chrom"], (hotspots["start"] + hotspots["end"]) // 2)
        names = [f"{at}\n{counted(n, 'gene')}" for at, n in hotspots["hotspot", "num_genes"].rows()]
        links = [link_to(name) for name in hotspots["hotspot"]]
        top = np.full(len(x), targets.edges[-1] * 1.03)
        layers.append(
            Layer("points", x, top, "vermilion", "Hotspot", (), (), names, links, "diamond", size=6)
        )
    return Chart(
        "Gene position against variant position",
        variants.axis("Variant's chromosome"),
        targets.axis("Gene's chromosome"),
        layers,
        "A vertical stripe is a locus that affects many genes. Any cis pairs lie on the diagonal.",
        empty="No pair passed the threshold." if len(placed) else "The genes have no positions.",
        wide=True,
        height=520,
    )
