"""Charts as plain data. A page draws them as SVG, and `chart_figures` with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from locusfit.arrays import Floats, Ints
from locusfit.errors import shortened

Colour = Literal["blue", "vermilion", "green", "orange", "purple", "sky", "black", "grey"]
COLOURS: tuple[Colour, ...] = ("blue", "vermilion", "green", "orange", "purple", "sky", "black")
MLOG10P = "−log₁₀ p"
_MOST_BARS = 10
_STEPS = 1000  # a page keeps each coordinate to at least this fraction of its axis


@dataclass(frozen=True)
class Axis:
    """The range covers the data and `include`. `ticks` replaces the automatic ones."""

    label: str
    include: Sequence[float] = ()
    ticks: Sequence[tuple[float, str]] | None = None
    grid: bool = True
    whole: bool = False  # a count, with no ticks between whole numbers


@dataclass(frozen=True)
class Layer:
    """Marks of one kind and colour. `label` goes in the legend, and `names` show on hovering.

    `bars` and `segments` run from `x` to `x2`. `level` needs only `y`, and `rule` only `x`. A
    `band` lies between `y` and `y2`. `text` writes the names at the points. On a page, a named
    point follows its entry of `links`.
    """

    kind: Literal["points", "line", "bars", "segments", "band", "level", "rule", "text"]
    x: ArrayLike = ()
    y: ArrayLike = ()
    colour: Colour = "blue"
    label: str | None = None
    x2: ArrayLike = ()
    y2: ArrayLike = ()
    names: Sequence[str] = ()
    links: Sequence[str] = ()
    marker: Literal["dot", "diamond", "ring", "square"] = "dot"
    size: float = 2.6
    opacity: float = 1.0
    dashed: bool = False

    def values(self, name: str) -> Floats:
        return np.asarray(getattr(self, name), float)


@dataclass(frozen=True)
class Chart:
    """Without layers, the chart shows `empty` in their place."""

    title: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    caption: str = ""
    subtitle: str = ""
    empty: str = "Nothing to show."
    wide: bool = False
    height: int = 250

    def limits(self, side: str) -> tuple[float, float]:
        axis: Axis = getattr(self, side)
        parts = [layer.values(name) for layer in self.layers for name in (side, side + "2")]
        values = np.concatenate([np.asarray(axis.include, float), *parts])
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        margin = (high - low) * (0.02 if side == "x" else 0.06) or abs(high) / 10 or 0.5
        return low - margin * (side == "x" or low != 0), high + margin

    def data(self) -> dict[str, Any]:
        limits = {side: self.limits(side) for side in "xy"}
        digits = {s: int(np.ceil(-np.log10((b - a) / _STEPS))) for s, (a, b) in limits.items()}
        limits = {s: (round(a, digits[s]), round(b, digits[s])) for s, (a, b) in limits.items()}
        axes = {
            side: vars(axis) | {"include": None, "limits": limits[side]}
            for side, axis in (("x", self.x), ("y", self.y))
        }
        layers = [_layer_data(layer, digits) for layer in self.layers]
        return vars(self) | axes | {"type": "chart", "layers": layers}


def _layer_data(layer: Layer, digits: dict[str, int]) -> dict[str, Any]:
    places = {name: layer.values(name) for name in ("x", "y", "x2", "y2")}
    places = {name: values for name, values in places.items() if len(values)}
    finite = np.flatnonzero(np.isfinite(list(places.values())).all(0)) if places else np.arange(0)
    data: dict[str, Any] = vars(layer) | dict.fromkeys(("x", "y", "x2", "y2"))
    data |= {name: v[finite].round(digits[name[0]]).tolist() for name, v in places.items()}
    for key, texts in (("names", layer.names), ("links", layer.links)):
        data[key] = [texts[k] for k in finite.tolist()] if len(texts) else []
    return {key: value for key, value in data.items() if value}


def histogram(values: ArrayLike, edges: Floats, colour: Colour = "blue", **style: Any) -> Layer:
    return Layer("bars", edges[:-1], np.histogram(values, edges)[0], colour, x2=edges[1:], **style)


def diagonal(low: float, high: float) -> Layer:
    return Layer("line", [low, high], [low, high], "grey", dashed=True, size=1.2)


def signed_bars(title: str, label: str, rows: Sequence[tuple[str, float]]) -> Chart:
    """A bar for each of the first few names, from the top."""
    x = np.array([value for _, value in rows[:_MOST_BARS]])
    y = -np.arange(len(x))
    ticks = [(-k, shortened(name)) for k, (name, _) in enumerate(rows[:_MOST_BARS])]
    layers = [
        Layer("segments", 0 * x[x > 0], y[x > 0], "vermilion", x2=x[x > 0], size=12),
        Layer("segments", x[x < 0], y[x < 0], "blue", x2=0 * x[x < 0], size=12),
        Layer("rule", [0], (), "grey", size=1),
    ]
    names = Axis("", [0.4, 0.6 - len(x)], ticks)
    return Chart(title, Axis(label), names, layers if len(x) else [], empty="None was selected.")


def visible(x: Floats, y: Floats, cells: int = 80) -> Ints:
    """The first finite point in each cell of a grid: the others would be hidden beneath it."""
    finite = np.flatnonzero(np.isfinite(x + y))
    if len(finite) <= 10 * cells:
        return finite
    across, up = (
        ((v - v.min()) / (np.ptp(v) or 1) * cells).astype(int) for v in (x[finite], y[finite])
    )
    return finite[np.sort(np.unique(across * (cells + 1) + up, return_index=True)[1])]


def scatter(
    x: ArrayLike, y: ArrayLike, names: Sequence[str] = (), cells: int = 80, **style: Any
) -> Layer:
    """Points, without those that would be hidden."""
    across, up = np.asarray(x, float), np.asarray(y, float)
    kept = visible(across, up, cells)
    shown = [names[k] for k in kept.tolist()] if len(names) else []
    return Layer("points", across[kept], up[kept], names=shown, **{"opacity": 0.7, **style})
