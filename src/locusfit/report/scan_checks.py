"""The checks of a scan's page: its p-values, its leads and its samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from locusfit.errors import counted
from locusfit.io.output.result import Record
from locusfit.qtl.inspect.samples import FEWEST_GENES, SampleChecks
from locusfit.qtl.results.summary import analysis_name, main_analysis
from locusfit.qtl.results.swaps import SwapCheck
from locusfit.regression.display import Table
from locusfit.report.charts import (
    COLOURS,
    MLOG10P,
    Axis,
    Chart,
    Layer,
    diagonal,
    histogram,
    scatter,
)
from locusfit.report.page import Block, Text
from locusfit.report.scan_comparisons import rows_of

_NO_PERMUTATIONS = "This needs gene-level p-values, which need permutations."
_NO_GENES = "No gene was tested."
_BINS = 20
_MOST_NAMED = 20
_USEFUL_POWER = 0.5
_EVEN_LEVERAGE = 0.01  # within this range, a plot against leverage is one line of points


def tested_in(genes: pl.DataFrame, analysis: Record) -> pl.DataFrame:
    if context := analysis.get("context"):
        genes = genes.filter(context=context)
    return rows_of(genes.filter(status="ok"), analysis["population"], analysis["variant_type"])


def gene_checks(run: Record, genes: pl.DataFrame) -> list[Block]:
    main = main_analysis(run)
    tested = tested_in(genes, main)
    blocks: list[Block] = []
    if name := analysis_name(run, main):
        blocks.append(Text(f"The QQ plot shows each analysis. The others show: {name}.", "note"))
    if run["options"]["permutations"]:
        blocks += [_pvalue_histogram(tested), _qq(run, genes), _beta_against_empirical(run, tested)]
    else:
        blocks = [Text(f"There is no p-value histogram or QQ plot. {_NO_PERMUTATIONS}", "note")]
    if run["command"] == "cis":
        blocks.append(_distances(tested))
    return [*blocks, _effect_by_frequency(run, tested)]


def _pvalue_histogram(tested: pl.DataFrame) -> Chart:
    p = tested["pval_beta"].drop_nulls().to_numpy()
    flat = Layer(
        "level", (), [len(p) / _BINS], "black", "If no gene had an eQTL", size=1, dashed=True
    )
    return Chart(
        "Gene-level p-values",
        Axis("Gene-level p"),
        Axis("Genes", [0]),
        [histogram(p, np.linspace(0, 1, _BINS + 1)), flat] if len(p) else [],
        "Expect a peak at 0 on a flat floor. A slope means many weak eQTLs or a missing covariate.",
        empty=_NO_GENES,
    )


def _qq(run: Record, genes: pl.DataFrame) -> Chart:
    analyses = run["analyses"][-len(COLOURS) :]
    layers, most = [], 0
    for analysis, colour in zip(analyses[::-1], cycle(COLOURS)):
        observed = np.sort(tested_in(genes, analysis)["mlog10p_beta"].drop_nulls().to_numpy())[::-1]
        if n := len(observed):
            expected = -np.log10(np.arange(1, n + 1) / (n + 1))
            label = analysis_name(run, analysis) or None
            layers.append(scatter(expected, observed, cells=150, colour=colour, label=label))
            most = max(most, n)
    if layers:
        rank = np.unique(np.geomspace(1, most, 60).round())
        low, high = (
            -np.log10(special.betaincinv(rank, most + 1 - rank, q)) for q in (0.975, 0.025)
        )
        x = -np.log10(rank / (most + 1))
        band = Layer("band", x, low, "grey", "95% under the null", y2=high, opacity=0.25)
        layers = [band, diagonal(0, x[0]), *layers]
    return Chart(
        "QQ plot",
        Axis(f"Expected {MLOG10P}", [0]),
        Axis(f"Observed {MLOG10P}", [0]),
        layers,
        "Genes with an eQTL rise above the band. The weakest should start on the line.",
        empty=_NO_GENES,
    )


def _beta_against_empirical(run: Record, tested: pl.DataFrame) -> Chart:
    fitted = tested.filter(pval_method="beta")
    points = scatter(fitted["pval_perm"], fitted["pval_beta"], fitted["phenotype_id"].to_list())
    return Chart(
        "Beta against empirical p-values",
        Axis(f"p from {counted(run['options']['permutations'], 'permutation')}", [0, 1]),
        Axis("p from the Beta fit", [0, 1]),
        [diagonal(0, 1), points] if len(fitted) else [],
        "The fit extends the permutations into the far tail. The points should follow the line.",
        empty="No gene has a Beta fit.",
    )


def _by_significance(tested: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, dict[str, Any]]]:
    egenes = tested["significant"].fill_null(False)
    if not egenes.all():
        label = "Other genes" if egenes.any() else "Genes"
        yield tested.filter(~egenes), {"colour": "grey", "label": label, "opacity": 0.45}
    if egenes.any():
        yield tested.filter(egenes), {"colour": "blue", "label": "eGenes", "opacity": 0.7}


def _distances(tested: pl.DataFrame) -> Chart:
    reach = max(np.abs(tested["start_distance"].to_numpy()).max(initial=0) / 999, 1)
    edges = np.linspace(-reach, reach, 2 * _BINS + 2)
    layers = []
    for part, look in _by_significance(tested):
        if look["colour"] == "grey":
            part = tested  # the eGenes are drawn over their share
        else:
            look["opacity"] = 1
        layers.append(histogram(part["start_distance"] / 1000, edges, **look))
    return Chart(
        "Distance to the TSS",
        Axis("Lead position − TSS (kb)"),
        Axis("Genes", [0]),
        layers,
        "True leads gather at the TSS. If they do not, check that the genome builds agree.",
        empty=_NO_GENES,
    )


def _effect_by_frequency(run: Record, tested: pl.DataFrame) -> Chart:
    layers = []
    for part, look in _by_significance(tested.drop_nulls("af")):
        af = part["af"].to_numpy()
        names = part["phenotype_id"].to_list()
        layers.append(scatter(np.minimum(af, 1 - af), part["slope"].abs(), names, **look))
    return Chart(
        "Effect size against allele frequency",
        Axis("Minor allele frequency of the lead", [0, 0.5]),
        Axis("Absolute slope" + (" of the interaction" if run["interaction"] else ""), [0]),
        layers,
        "A rare allele needs a large effect to be seen. Many rare leads suggest outliers.",
        empty="There is no allele frequency to show." if len(tested) else _NO_GENES,
    )


@dataclass(frozen=True)
class SampleReport:
    """The `verdict` opens the page, and the `blocks` are its section on samples."""

    verdict: list[Text]
    blocks: list[Block]


def sample_report(
    names: Sequence[str], checks: SampleChecks, swaps: SwapCheck | None
) -> SampleReport:
    rows = []
    if swaps is not None:
        for k in _worst(swaps.suspect, swaps.evidence):
            sample = int(swaps.samples[k])
            fits = "no other sample's genotypes fit"
            if sample in swaps.matches:
                fits = f"its expression fits the genotypes of {names[swaps.matches[sample]]}"
            rows.append((names[sample], f"Likely swap: {fits} (evidence {swaps.evidence[k]:.1f})"))
    for k in _worst(checks.outlying, checks.spread):
        finding = f"Outlying expression: {checks.spread[k]:.1f} times the usual variance"
        rows.append((names[checks.samples[k]], finding))
    for k in _worst(checks.influential, checks.leverage):
        rows.append((names[checks.samples[k]], f"High leverage: {checks.leverage[k]:.2f}"))
    blocks: list[Block] = [_swap_chart(swaps), _sample_chart(checks)]
    flagged = (
        checks.outlying.sum() + checks.influential.sum() + (swaps.suspect.sum() if swaps else 0)
    )
    if rows:
        title = "Samples to look at" + (f" (the worst {len(rows)})" if flagged > len(rows) else "")
        blocks.append(Table(("Sample", "Finding"), rows, title, labels=2))
    return SampleReport(_verdict(checks, swaps), blocks)


def _worst(flagged: np.ndarray, score: np.ndarray) -> list[int]:
    return sorted(np.flatnonzero(flagged).tolist(), key=lambda k: -score[k])[:_MOST_NAMED]


def _verdict(checks: SampleChecks, swaps: SwapCheck | None) -> list[Text]:
    """Likely swaps are among the run's own findings."""
    text = "No sample looks swapped."
    if swaps is not None and swaps.suspect.any():
        text = ""
    elif swaps is None or swaps.power < _USEFUL_POWER:
        text = "There are too few strong eQTLs to rule out swapped samples."
    if outlying := int(checks.outlying.sum()):
        text += f" Expression is outlying in {counted(outlying, 'sample')}."
    if influential := int(checks.influential.sum()):
        text += f" The covariates give {counted(influential, 'sample')} high leverage."
    return [Text(text.strip())] if text else []


def _swap_chart(swaps: SwapCheck | None) -> Chart:
    layers, caption = [], ""
    if swaps is not None:
        both = np.r_[swaps.evidence, swaps.if_swapped, swaps.limit]
        edges = np.linspace(both.min(), both.max(), 2 * _BINS + 1)
        layers = [
            histogram(swaps.if_swapped, edges, "grey", label="If mislabelled", opacity=0.35),
            histogram(swaps.evidence, edges, label="As labelled", opacity=0.85),
            Layer("rule", [swaps.limit], (), "black", "Limit", size=1, dashed=True),
        ]
        if len(found := np.sort(swaps.evidence[swaps.suspect])):
            layers.append(Layer("points", found, 0 * found, "vermilion", "Likely swap", size=5))
        share = f"at least {swaps.power:.0%} of" if swaps.power >= 0.05 else "few"
        eqtls = counted(swaps.eqtls, "strong, unlinked eQTL")
        caption = f"From {eqtls}, which would reveal {share} swaps."
    return Chart(
        "Does expression fit the genotypes?",
        Axis("Evidence of a swap (log₁₀ ratio)"),
        Axis("Samples", [0]),
        layers,
        caption,
        empty="There are too few strong eQTLs to tell.",
    )


def _sample_chart(checks: SampleChecks) -> Chart:
    title, label = "Outlying and high-leverage samples", "Variance ÷ the median's"
    genes = counted(checks.genes, "gene")
    caption = f"Each sample's variance of adjusted expression, over {genes}."
    if checks.genes and not checks.influential.any() and np.ptp(checks.leverage) < _EVEN_LEVERAGE:
        spread = checks.spread[np.isfinite(checks.spread)]
        edges = np.linspace(0, max(spread.max(), checks.spread_limit), 2 * _BINS + 1)
        limit = Layer("rule", [checks.spread_limit], (), "black", "Limit", size=1, dashed=True)
        caption += " No sample has high leverage."
        bars = histogram(spread, edges)
        return Chart(title, Axis(label), Axis("Samples", [0]), [bars, limit], caption)
    order = np.lexsort((checks.spread, checks.leverage.round(6)))
    x, y = checks.leverage[order], checks.spread[order]
    flagged = (checks.outlying | checks.influential)[order]
    layers = [
        Layer("rule", [checks.leverage_limit], (), "black", "Limits", size=1, dashed=True),
        Layer("level", (), [checks.spread_limit], "black", size=1, dashed=True),
        scatter(x[~flagged], y[~flagged], label="Samples", opacity=0.5),
    ]
    if flagged.any():
        layers.append(
            scatter(x[flagged], y[flagged], colour="vermilion", label="Flagged", size=3.5)
        )
    return Chart(
        title,
        Axis("Leverage of the covariates", [0]),
        Axis(label, [0]),
        layers if checks.genes else [],
        caption,
        empty=f"Judging a sample's expression needs at least {FEWEST_GENES} genes.",
    )
