"""The section on contexts: how eQTLs are shared, and single genes' effects across them."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats
from locusfit.errors import shortened
from locusfit.io.output.result import Record
from locusfit.qtl.contexts.tally import LFSR, SharingTally
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.regression.display import Table, number
from locusfit.report.charts import Axis, Chart, Colour, Layer, diagonal, scatter
from locusfit.report.page import Block, Text

_MOST_ROWS, _MOST_SCATTERS, _MOST_GENES = 12, 3, 3
_Z95 = 1.96
_INTERVALS: list[tuple[str, str, float, Colour, str]] = [
    ("slope", "slope_se", 0.14, "grey", "Alone"),
    ("posterior_mean", "posterior_sd", -0.14, "blue", "Shrunk"),
]


def contexts(result: ScanResult) -> list[Block]:
    table = result.sharing
    if table is None or len(names := result.run["contexts"]["names"]) < 2:
        return []
    if (tally := SharingTally.of(table, result.genes, len(names))) is None:
        return [Text("There is no eGene, and so nothing to compare.", "note")]
    mean, slope = (
        tally.table[name].to_numpy().reshape(-1, len(names))
        for name in ("posterior_mean", "common_slope")
    )
    genes, found, differs = tally.table.gather_every(len(names)), tally.found, tally.differs
    text = "An effect that is not found in a context may only lack power there."
    blocks: list[Block] = [Text(text), _breadth(found), _pairs(result, names, mean, found)]
    pairs = list(combinations(range(len(names)), 2))[:_MOST_SCATTERS]
    blocks += [_scatter(names, pair, slope, genes["phenotype_id"], differs) for pair in pairs]
    shown = [k for k in np.argsort(tally.pvals, kind="stable") if differs[k]][:_MOST_GENES]
    lfsr = tally.table["lfsr"].to_numpy().reshape(found.shape)
    for gene in genes["phenotype_id"].gather(shown or [np.nanargmin(np.fmin.reduce(lfsr, axis=1))]):
        blocks += across_contexts(result, gene)
    return blocks


def about_samples(run: Record) -> Iterator[Text]:
    if len(names := run.get("contexts", {}).get("names", ())) > 1:
        text = f"These charts show the context {names[-1]}. Swaps were looked for in every context."
        yield Text(text, "note")


def across_contexts(result: ScanResult, gene: str) -> Iterator[Chart]:
    """One gene's best variant in each context, as it was measured and after shrinkage."""
    if result.sharing is None or (rows := result.sharing.filter(phenotype_id=gene)).is_empty():
        return
    y, layers = -np.arange(len(rows)), [Layer("rule", [0], (), "grey", size=1)]
    for centre, spread, shift, colour, label in _INTERVALS:
        x, reach = rows[centre].to_numpy(), _Z95 * rows[spread].to_numpy()
        x, reach, at = (values[np.isfinite(x)] for values in (x, reach, y + shift))
        layers.append(Layer("segments", x - reach, at, colour, x2=x + reach, size=1.5))
        layers.append(Layer("points", x, at, colour, label, size=3.5))
    ticks = [(-k, shortened(name)) for k, name in enumerate(rows["context"])]
    pval = rows["pval_difference"][0]
    yield Chart(
        f"{gene} across contexts",
        Axis("Slope, with its 95% interval"),
        Axis("", [0.4, 0.6 - len(rows)], ticks),
        layers,
        subtitle=rows["variant_id"][0] + (f"; difference p = {number(pval, 2)}" if pval else ""),
        height=max(250, 70 + 18 * len(rows)),
    )


def _breadth(found: Bools) -> Chart:
    counts = np.bincount(found.sum(1), minlength=found.shape[1] + 1)
    x = np.arange(len(counts))
    return Chart(
        "In how many contexts?",
        Axis("Contexts with an effect", whole=True),
        Axis("eGenes", [0], whole=True),
        [Layer("bars", x - 0.4, counts, x2=x + 0.4)],
        f"Each eGene's best variant, at a local false sign rate under {LFSR}.",
    )


def _pairs(result: ScanResult, names: list[str], mean: Floats, found: Bools) -> Table:
    """Sharing by sign and by size, among the effects found in either context."""
    errors, rows = result.run["contexts"]["error_correlation"], []
    for a, b in combinations(range(len(names)), 2):
        either = (found[:, a] | found[:, b]) & np.isfinite(mean[:, a] + mean[:, b])
        if either.any():
            x, y = mean[either, a], mean[either, b]
            alike = (x * y > 0) & (abs(x) < 2 * abs(y)) & (abs(y) < 2 * abs(x))
            both = (found[either, a] & found[either, b] & (x * y > 0)).mean()
            cells = f"{either.sum():,}", f"{both:.0%}", f"{alike.mean():.0%}", f"{errors[a][b]:.2f}"
            rows.append((alike.mean(), (f"{names[a]} and {names[b]}", *cells)))
    rows.sort(reverse=True)
    caption = "Sharing between contexts"
    if len(rows) > _MOST_ROWS:
        rows, caption = rows[: _MOST_ROWS // 2] + rows[-_MOST_ROWS // 2 :], "Most and least alike"
    header = ("Contexts", "In either", "In both", "Within 2-fold", "Errors' r")
    return Table(header, [row for _, row in rows], caption)


def _scatter(
    names: list[str], pair: tuple[int, int], slope: Floats, genes: pl.Series, differs: Bools
) -> Chart:
    x, y = slope[:, pair].T
    a, b = (names[k] for k in pair)
    ends = np.nan_to_num([x, y])
    layers = [diagonal(min(ends.min(), 0), max(ends.max(), 0))]
    for kept, colour, label in ((~differs, "blue", "Alike"), (differs, "vermilion", "Differ")):
        ids = genes.filter(kept).to_list()
        layers.append(scatter(x[kept], y[kept], ids, size=3, colour=colour, label=label))
    caption = "Each eGene's best variant, on the scale that the contexts have in common."
    return Chart(
        f"Effects in {a} and {b}", Axis(f"Slope in {a}"), Axis(f"Slope in {b}"), layers, caption
    )
