"""Figures of the lineage analysis."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from locusfit.parameters import FilePath
from locusfit.regulation.lineage.result import LineageResult
from locusfit.report.style import BLACK, GREY, new_figure, save_figure

_ROW_INCHES, _MOST_LABELS = 0.135, 250


def plot_contributions(result: LineageResult, module: str, path: FilePath | None) -> Figure:
    """The tree as an outline, beside the module and weight × activity of its first regulators."""
    profile = result.profiles.filter(module=module)
    edges, depth = result.tree.rows(), result.depths
    row = {node: index for index, node in enumerate(depth)}
    strongest = result.strongest(module)["regulator", "mean_weight"].rows()
    names = [name for name, _ in strongest]
    signed = [f"{'+' if weight > 0 else '−'} {name}" for name, weight in strongest]
    weights = result.weights.filter(module=module)

    def column(table: pl.DataFrame, name: str) -> np.ndarray:
        return table[name].to_numpy()[np.argsort([row[node] for node in table["cell_type"]])]

    totals = np.column_stack([column(profile, name) for name in ("expression", "fitted")])
    parts = [column(weights.filter(regulator=name), "contribution") for name in names]
    with new_figure(8.5, 2.2 + _ROW_INCHES * min(len(row), _MOST_LABELS)) as figure:
        tree, whole, each = figure.subplots(1, 3, width_ratios=(4, 1.1, 5.5))
        _draw_tree(tree, edges, depth, row)
        _heat(figure, whole, totals, ["module", "fitted"], "SD")
        if names:
            _heat(figure, each, np.column_stack(parts), signed, "contribution (weight × activity)")
        else:
            each.set_axis_off()
        if len(row) <= _MOST_LABELS:
            whole.set_yticks(range(len(row)), list(row), fontsize=7)
        switches = result.switches.filter(pl.col("regulator").is_in(names), module=module)
        places = [
            (names.index(name), row[node]) for name, node in switches["regulator", "child"].rows()
        ]
        if places:
            each.scatter(
                *np.transpose(places), s=14, color=BLACK, edgecolors="white", linewidths=0.5
            )
        genes = result.fit.filter(module=module)["num_genes"][0]
        note = "dots mark a change of weight from the parent" if places else "no switch shown"
        figure.suptitle(f"Module {module} ({genes:,} genes); {note}", x=0.01, ha="left")
    return save_figure(figure, path)


def _draw_tree(
    axes: Axes, edges: Sequence[tuple[str, str]], depth: dict[str, int], row: dict[str, int]
) -> None:
    right = max(depth.values()) + 1
    elbows = [[(depth[a], row[a]), (depth[a], row[b]), (depth[b], row[b])] for a, b in edges]
    axes.hlines(list(row.values()), list(depth.values()), right, color="0.9", linewidth=0.5)
    axes.add_collection(LineCollection(elbows, colors=GREY, linewidths=0.9))
    axes.scatter(list(depth.values()), list(row.values()), s=7, color=BLACK, zorder=3)
    axes.set(xlim=(-0.5, right), ylim=(len(row) - 0.5, -0.5))
    axes.set_axis_off()


def _heat(figure: Figure, axes: Axes, values: np.ndarray, names: Sequence[str], unit: str) -> None:
    limit = np.nanmax(np.abs(values)) or 1.0
    image = axes.imshow(
        values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    axes.set_facecolor("0.75")  # shows through where a cell type was not measured
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks([])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    bar = axes.inset_axes((0, -0.025, 1, 0.012))
    figure.colorbar(image, cax=bar, orientation="horizontal", label=unit)
