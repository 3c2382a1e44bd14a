"""What every figure shares: its look, and how it is saved. Nothing here touches pyplot."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import AutoLocator

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.io.output.atomic import replacing
from locusfit.parameters import FilePath

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, YELLOW, BLACK = "#CC79A7", "#56B4E9", "#F0E442", "#000000"
GREY = "#7F7F7F"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK, YELLOW)
FORMATS = ("png", "svg", "pdf")

_STYLE: Any = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "font.size": 10,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # text stays editable, as journals ask
    "svg.hashsalt": "locusfit",  # the same figure gives the same bytes
    "text.usetex": False,
}
_UNDATED: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


@contextmanager
def new_figure(width: float = 6.4, height: float = 4.4) -> Iterator[Figure]:
    """A figure of this size in inches. Text added inside the block is never read as mathtext.

    The ticks of a logarithmic axis are mathtext, so give such an axis a plain formatter.
    """
    with matplotlib.rc_context(_STYLE | {"text.parse_math": False}):
        figure = _NotebookFigure(figsize=(width, height), layout="constrained")
        yield figure
        for axes in figure.axes:  # tick labels are made late: make them while the setting holds
            widest = max((len(label.get_text()) for label in axes.get_xticklabels()), default=0)
            if widest > 4 and isinstance(axes.xaxis.get_major_locator(), AutoLocator):
                axes.locator_params(
                    "x", nbins=max(3, 28 // widest)
                )  # the default allows for 3 digits
            axes.get_yticklabels()


def draw_points(axes: Axes, x: Floats, y: Floats, colour: str = BLUE, faint: bool = False) -> None:
    """The more points, the smaller and fainter."""
    size, alpha = (4.5, 0.7) if len(x) < 500 else (2.5, 0.35) if len(x) < 20_000 else (1, 0.2)
    alpha *= 0.5 if faint else 1
    style: dict[str, Any] = {"markersize": size, "alpha": alpha, "markeredgewidth": 0}
    axes.plot(x, y, "o", color=colour, rasterized=len(x) > 2000, **style)


def figure_format(path: FilePath) -> str:
    """The format that the suffix asks for. Call it early to refuse a bad name before any work."""
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise InputError(f"{path}: a figure's name must end in .png, .svg or .pdf.")
    return suffix


def save_figure(figure: Figure, path: FilePath | None) -> Figure:
    """Write the figure whole or not at all, unless `path` is None, and return it."""
    if path is not None:
        kind = figure_format(path)
        with matplotlib.rc_context(_STYLE), replacing(path) as scratch:
            figure.savefig(scratch, format=kind, dpi=200, metadata=_UNDATED[kind])
    return figure
