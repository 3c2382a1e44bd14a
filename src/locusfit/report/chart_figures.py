"""Draws a `Chart` with matplotlib."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from locusfit.parameters import FilePath
from locusfit.report import style
from locusfit.report.charts import MLOG10P, Chart, Layer

_MARKERS = {"dot": "o", "ring": "o", "diamond": "D", "square": "s"}
_POINTS_PER_PIXEL = 0.75


def plot_charts(charts: Sequence[Chart], path: FilePath | None, note: str = "") -> Figure:
    """Charts in a grid. A wide one has its own legend, and the others share one."""
    across = min(len(charts), 4 if len(charts) > 4 else 2)
    rows = -(-len(charts) // across)
    with style.new_figure(max(9, 4 * across), 2.9 * rows + 1.1) as figure:
        legend: dict[str, Any] = {}
        for place, chart in enumerate(charts, 1):
            axes = figure.add_subplot(rows, across, place)
            draw_chart(axes, chart, legend=chart.wide)
            handles, labels = axes.get_legend_handles_labels()
            legend.update(zip(labels, handles, strict=True))
        if legend and not chart.wide:
            figure.legend(legend.values(), legend.keys(), loc="outside upper right", ncols=4)
        figure.supxlabel(note, fontsize=10)
    return style.save_figure(figure, path)


def draw_chart(axes: Axes, chart: Chart, legend: bool = True) -> None:
    if not chart.layers:
        axes.text(0.5, 0.5, chart.empty, ha="center", transform=axes.transAxes)
    for layer in chart.layers:
        _draw_layer(axes, layer)
    axes.set(xlim=chart.limits("x"), ylim=chart.limits("y"))
    caption = f"\n({textwrap.fill(chart.caption, 50)})" if chart.caption else ""
    axes.set_xlabel(chart.x.label + caption)
    axes.set_ylabel(chart.y.label.replace(MLOG10P, r"$-\log_{10} p$"), parse_math=True)
    axes.ticklabel_format(useOffset=False)
    for side, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        if axis.ticks is not None:
            side.set_ticks([at for at, _ in axis.ticks], [text for _, text in axis.ticks])
        elif axis.whole:
            side.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.set_title(chart.title, pad=18, fontweight="bold")
    axes.annotate(chart.subtitle, (0, 1), (0, 5), "axes fraction", "offset points", fontsize=8.5)
    if legend and axes.get_legend_handles_labels()[0]:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        if not chart.wide:
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.24), "ncols": 2}
        axes.legend(fontsize=8, handletextpad=0.4, **place)


def _draw_layer(axes: Axes, layer: Layer) -> None:
    x, y, size = layer.values("x"), layer.values("y"), layer.size * _POINTS_PER_PIXEL
    colour = getattr(style, layer.colour.upper())
    look: dict[str, Any] = {"color": colour, "alpha": layer.opacity, "label": layer.label}
    line: dict[str, Any] = look | {"linewidth": size, "linestyle": "--" if layer.dashed else "-"}
    if layer.kind == "points":
        hollow = layer.marker in ("ring", "square")
        look["markersize"] = size * (1.5 if layer.marker == "diamond" else 2)
        look |= {"markerfacecolor": "none" if hollow else colour, "markeredgewidth": float(hollow)}
        axes.plot(x, y, _MARKERS[layer.marker], clip_on=False, in_layout=False, **look)
    elif layer.kind == "line":
        axes.plot(x, y, **line)
    elif layer.kind == "bars":
        axes.bar(x, y, layer.values("x2") - x, align="edge", edgecolor="white", **look)
    elif layer.kind == "band":
        axes.fill_between(x, y, layer.values("y2"), linewidth=0, **look)
    elif layer.kind == "segments":
        axes.hlines(y, x, layer.values("x2"), zorder=3, **line)
    elif layer.kind == "level":
        axes.hlines(y, 0, 1, transform=axes.get_yaxis_transform(), **line)
    elif layer.kind == "rule":
        axes.vlines(x, 0, 1, transform=axes.get_xaxis_transform(), zorder=1, **line)
    else:
        for name, at, height in zip(layer.names, x, y, strict=True):
            text = axes.annotate(name, (at, height), (8, 3), textcoords="offset points", fontsize=9)
            text.set_path_effects([withStroke(linewidth=2.5, foreground="white")])
