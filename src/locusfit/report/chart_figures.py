"""Draws a `Chart` with matplotlib."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from locusfit.report import style
from locusfit.report.charts import MLOG10P, Chart, Layer

_MARKERS = {"dot": "o", "ring": "o", "diamond": "D", "square": "s"}
_POINTS_PER_PIXEL = 0.75


def draw_chart(axes: Axes, chart: Chart) -> None:
    for layer in chart.layers:
        _draw_layer(axes, layer)
    axes.set(xlim=chart.limits("x"), ylim=chart.limits("y"), xlabel=chart.x.label)
    axes.set_ylabel(chart.y.label.replace(MLOG10P, r"$-\log_{10} p$"), parse_math=True)
    axes.ticklabel_format(useOffset=False)
    if chart.x.ticks:
        axes.set_xticks(*zip(*chart.x.ticks, strict=True))
    axes.set_title(chart.title, pad=18, fontweight="bold")
    note = "   ".join(filter(None, (chart.subtitle, chart.caption)))
    axes.annotate(note, (0, 1), (0, 5), "axes fraction", "offset points", fontsize=8.5)
    if axes.get_legend_handles_labels()[0]:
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
