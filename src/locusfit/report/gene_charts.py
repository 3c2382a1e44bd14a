"""The charts of one gene's figure: its locus, and its expression by genotype."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import counted
from locusfit.io.output.result import Record
from locusfit.qtl.inspect.effects import Cloud, EffectView
from locusfit.qtl.inspect.leads import Lead
from locusfit.qtl.inspect.loci import LocusView
from locusfit.regression.display import number, pvalue
from locusfit.report.charts import COLOURS, MLOG10P, Axis, Chart, Colour, Layer

_LONGEST_NAMED_ALLELE = 12
_MB = 1e6
LD_COLOURS: tuple[Colour, ...] = ("grey", "sky", "blue", "orange", "vermilion")
LD_LABELS = ("LD r² < 0.2", "0.2–0.4", "0.4–0.6", "0.6–0.8", "≥ 0.8")
_SET_COLOURS: tuple[Colour, ...] = ("green", "purple", "black", "blue", "orange")
_LONGEST_ALLELE = 4
_GOLDEN = (5**0.5 - 1) / 2
_HEIGHT = 300
_LABEL_WIDTH, _LABEL_HEIGHT = 0.035, 0.06  # as shares of the axes


def gene_title(lead: Lead) -> str:
    kind = "CNVs" if lead.get("variant_type") == "cnv" else None
    group = lead.get("group_id") and f"group {lead['group_id']}"
    where = ", ".join(filter(None, (group, lead.get("context"), lead.get("population"), kind)))
    name = ", ".join(dict.fromkeys(filter(None, (lead.get("gene_name"), lead["phenotype_id"]))))
    return name + (f" ({where})" if where else "")


def p_text(mlog10p: float) -> str:
    return pvalue(-mlog10p * np.log(10)).replace("-", "−")  # a hyphen would let the line break


def locus_chart(run: Record, lead: Lead, view: LocusView) -> Chart:
    x, y = view.pos / _MB, view.mlog10p
    layers = []
    start = lead.get("phenotype_start")
    if run["command"] == "cis" and start is not None:
        ends = sorted({start / _MB, lead["phenotype_end"] / _MB})
        layers.append(Layer("rule", ends, (), "grey", "Gene" if ends[1:] else "TSS", size=1))
    if threshold := lead["pval_nominal_threshold"]:
        level = [-np.log10(threshold)]
        layers.append(Layer("level", (), level, "black", "Threshold", size=1, dashed=True))
    layers += _variants(view)
    at = [lead["pos"] / _MB], [lead["mlog10p"]]
    layers.append(Layer("points", *at, "black", "Lead", marker="diamond", size=5))
    layers += _marks(view)
    caption = ""
    if len(x) < view.tested:
        caption = f"The {len(x):,} of {view.tested:,} variants that the result folder holds."
    return Chart(
        "Locus",
        Axis(
            f"Position on chromosome {lead['chrom'].removeprefix('chr')} (Mb)",
            [edge / _MB for edge in view.window[1:]] if view.ld is None else (),
        ),
        Axis(locus_label(run), [0, y.max() * 1.03]),
        layers,
        caption,
        subtitle=f"Lead {lead['variant_id']}, p = {p_text(lead['mlog10p'])}",
        wide=True,
        height=_HEIGHT,
    )


def _variants(view: LocusView) -> Iterator[Layer]:
    x, end, y = view.pos / _MB, view.end / _MB, view.mlog10p
    if view.ld is None:
        yield Layer("points", x, y, opacity=0.7)
        return
    bins = np.minimum((view.ld * len(LD_COLOURS)).astype(int), len(LD_COLOURS) - 1)
    for k, (colour, label) in enumerate(zip(LD_COLOURS, LD_LABELS, strict=True)):
        own = np.flatnonzero(bins == k)
        if len(long := own[end[own] > x[own]]):
            yield Layer("segments", x[long], y[long], colour, x2=end[long], size=2)
        yield Layer("points", x[own], y[own], colour, label, opacity=0.85 if k else 0.4)


def _marks(view: LocusView) -> Iterator[Layer]:
    row_of = {name: row for row, name in enumerate(view.variant_id)}
    for (cs_id, members), colour in zip(sorted(view.marks.sets.items()), cycle(_SET_COLOURS)):
        if rows := [row_of[name] for name in members if name in row_of]:
            label = f"Credible set {cs_id} ({counted(len(members), 'variant')})"
            x, y = view.pos[rows] / _MB, view.mlog10p[rows]
            yield Layer("points", x, y, colour, label, marker="ring", size=5.6)
    if signals := {name: rank for name, rank in view.marks.signals.items() if name in row_of}:
        rows = [row_of[name] for name in signals]
        x, y = view.pos[rows] / _MB, view.mlog10p[rows]
        yield Layer("points", x, y, "black", "Signal (unconditional p)", marker="square", size=7)
        reach = np.ptp(view.pos) / _MB * _LABEL_WIDTH, view.mlog10p.max() * _LABEL_HEIGHT
        yield _rank_labels(x, y, list(signals.values()), reach)


def _rank_labels(x: Floats, y: Floats, ranks: list[int], reach: tuple[float, float]) -> Layer:
    """Signals within `reach` of each other share a label, beside the rightmost."""
    shared: dict[int, list[int]] = {}
    for k in np.argsort(-x).tolist():
        near = (j for j in shared if x[j] - x[k] <= reach[0] and abs(y[j] - y[k]) <= reach[1])
        shared.setdefault(next(near, k), []).append(ranks[k])
    names = [", ".join(map(str, sorted(group))) for group in shared.values()]
    return Layer("text", x[list(shared)], y[list(shared)], "black", names=names)


def effect_charts(run: Record, lead: Lead, panels: Sequence[EffectView]) -> list[Chart]:
    """The panels share their axes."""
    clouds = [cloud for panel in panels for cloud in panel.clouds]
    if not clouds:
        return []
    values = np.concatenate([cloud.value for cloud in clouds])
    levels = np.unique(np.concatenate([cloud.levels for cloud in clouds]))
    discrete = bool((levels == np.rint(levels)).all())
    copy_number = lead.get("variant_type") == "cnv"
    ploidy = run["variants"]["snp"]["ploidy"]
    low, high = (levels[0], levels[-1]) if copy_number else (0, ploidy)
    margin = 0.45 if discrete else (high - low) / 20
    allele = lead["effect_allele"]
    named = allele and len(allele) <= _LONGEST_NAMED_ALLELE
    label = f"Copies of {allele if named else 'the effect allele'}"
    if copy_number:
        label = "Copy number" if low >= 0 else "Copy number (log ratio)"
    charts = []
    for panel in panels:
        fit = f"n = {panel.n:,}; too few carriers to fit"
        if panel.r2 is not None and panel.mlog10p is not None:
            fit = f"n = {panel.n:,}, r² = {number(panel.r2, 2)}, p = {p_text(panel.mlog10p)}"
        charts.append(
            Chart(
                panel.population or f"By {'copy number' if copy_number else 'genotype'}",
                Axis(label, [low - margin, high + margin], _ticks(lead, panel, ploidy)),
                Axis(expression_label(run), [values.min(), values.max()]),
                list(_effect_layers(run, lead, panel, discrete)),
                f"{counted(panel.not_shown, 'sample')} not shown" if panel.not_shown else "",
                subtitle=fit,
                empty="No genotypes in this population.",
                height=_HEIGHT,
            )
        )
    return charts


def locus_label(run: Record) -> str:
    return MLOG10P + (" of the interaction" if run["interaction"] else "")


def fit_label(run: Record, variant_type: str | None) -> str:
    model = "linear" if variant_type == "cnv" else run["options"]["model"]
    return f"{'Rank' if run['options']['test'] == 'spearman' else model.capitalize()} fit"


def expression_label(run: Record) -> str:
    options = run["options"]
    own_scale = ("none", "residual-normal") if run["interaction"] else ("none",)
    scale = "" if options["transform"] in own_scale else " (inverse normal)"
    scale = " (rank)" if options["test"] == "spearman" else scale
    scale = " (counts / expected − 1)" if options.get("family") == "negbin" else scale
    adjusted = any(analysis["covariates"] for analysis in run["analyses"])
    return f"{'Adjusted expression' if adjusted else 'Expression'}{scale}"


def _ticks(lead: Lead, panel: EffectView, ploidy: int) -> list[tuple[float, str]] | None:
    if not all(len(cloud.classes) for cloud in panel.clouds):
        return None
    copy_number = lead.get("variant_type") == "cnv"
    sizes = {} if copy_number else dict.fromkeys(range(ploidy + 1), 0)
    for cloud in panel.clouds:
        for copies, size in zip(cloud.classes.astype(int).tolist(), cloud.sizes, strict=True):
            sizes[copies] = sizes.get(copies, 0) + size
    other, effect = lead["other_allele"], lead["effect_allele"]
    spelled = (
        not copy_number and other and effect and max(len(other), len(effect)) <= _LONGEST_ALLELE
    )

    def name(copies: int) -> str:
        alleles = "/".join([other] * (ploidy - copies) + [effect] * copies) if spelled else ""
        return f"{copies} ({alleles})" if alleles else str(copies)

    prefix = "n = " if len(sizes) <= 4 else ""
    return [(copies, f"{name(copies)}\n{prefix}{sizes[copies]:,}") for copies in sorted(sizes)]


def _effect_layers(run: Record, lead: Lead, panel: EffectView, discrete: bool) -> Iterator[Layer]:
    count = len(panel.clouds)
    width = 0.6 / max(count, 1) if discrete else 0.0
    for k, (cloud, colour) in enumerate(zip(panel.clouds, COLOURS, strict=False)):
        shift = (k - (count - 1) / 2) * width * 1.1
        x = cloud.genotype + shift + width * _spread(cloud)
        yield Layer("points", x, cloud.value, colour, cloud.name, size=2.3, opacity=0.55)
        if panel.r2 is not None:
            label = None if cloud.name else fit_label(run, lead.get("variant_type"))
            line: Colour = colour if cloud.name else "vermilion"
            yield Layer("line", cloud.levels + shift, cloud.fit, line, label, size=2)
        if len(cloud.classes):
            left, right = (cloud.classes + shift + side * (width or 0.2) / 2 for side in (-1, 1))
            label = "Mean" if k == count - 1 else None
            yield Layer("segments", left, cloud.means, "black", label, x2=right, size=2)


def _spread(cloud: Cloud) -> Floats:
    """Offsets within ±0.5, widest at a genotype's median, from the sorted order alone."""
    _, first, sizes = np.unique(cloud.genotype, return_index=True, return_counts=True)
    rank, size = np.arange(sizes.sum()) - np.repeat(first, sizes), np.repeat(sizes, sizes)
    quantile = (rank + 0.5) / size
    return ((rank * _GOLDEN + 0.5) % 1 - 0.5) * 2 * np.sqrt(quantile * (1 - quantile))
