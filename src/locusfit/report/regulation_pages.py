"""The pages of the motif and lineage analyses."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from locusfit import report
from locusfit.errors import counted, shortened
from locusfit.parameters import FilePath
from locusfit.regression.display import facts
from locusfit.regulation.lineage.result import LineageResult
from locusfit.regulation.motifs.result import MotifResult
from locusfit.report.charts import COLOURS, Axis, Chart, Layer, diagonal, scatter, signed_bars
from locusfit.report.command import typed_command
from locusfit.report.motif_charts import effects_chart, overfitting_chart
from locusfit.report.page import Block, Browser, Column, Detail, Text, write_page

_MOST_DETAILS = 100
_MOST_ROWS = 50_000
_MOST_LINES = 5
_LONGEST_LABEL = 16
_ABOUT_MOTIFS = (
    "A motif enters by its number of matches, or by its affinity summed over strong and weak "
    "sites. With a reach, sites count for less with distance from the gene, and for nothing beyond "
    "it. The coefficient is the change in expression per site."
)


def write_motif_page(result: MotifResult, path: FilePath) -> None:
    fits = result.fit.sort("cv_r2", descending=True, nulls_last=True, maintain_order=True)
    fitted = fits.filter(status="ok")
    details = {
        row: Detail(fit["condition"], [effects_chart(result, fit), overfitting_chart(result, fit)])
        for row, fit in enumerate(fits.head(_MOST_DETAILS).to_dicts())
        if fit["status"] == "ok"
    }
    columns = [
        Column("condition", "Condition"),
        Column("status", "Status"),
        Column("n", "Genes", "whole"),
        Column("num_motifs", "Motifs selected", "whole"),
        Column("train_r2", "Training r²", "number"),
        Column("cv_r2", "Held-out r²", "number"),
        Column("cv_r2_se", "SE", "number"),
    ]
    selected = result.motifs.filter(pl.col("coefficient") != 0).sort("rank", maintain_order=True)
    motif_columns = [
        Column("name", "Motif"),
        Column("motif", "ID"),
        Column("condition", "Condition"),
        Column("rank", "Rank", "whole"),
        Column("feature", "Feature"),
        Column("reach", "Reach (bp)", "whole"),
        Column("coefficient", "Coefficient", "number"),
        Column("standardised", "Standardised", "number"),
    ]
    headline = "No condition could be fitted."
    if len(fitted):
        best = fitted.row(0, named=True)
        headline = f"Motifs explain no held-out variance in {counted(len(fitted), 'condition')}."
        if best["cv_r2"] > 0:
            among = f", the best of {len(fitted):,} conditions" * (len(fitted) > 1)
            where = best["condition"] + among
            headline = f"Motifs explain {best['cv_r2']:.1%} of held-out variance in {where}."
    sizes = {"conditions": len(fits), "motifs": len(result.library), "genes": len(result.counts)}
    note = "This page has plots for the best-explained conditions, which are in blue."
    sections: dict[str, list[Block]] = {
        "Conditions": [Browser("condition", fits, columns, details, without_detail=note)],
        "Selected motifs": [
            Text(_ABOUT_MOTIFS, "note"),
            *_listed("motif", selected, motif_columns, "condition"),
        ],
    }
    write_page(path, "motifs", headline, sizes, sections | _run(result))


def write_lineage_page(result: LineageResult, path: FilePath) -> None:
    first = pl.Series([result.leaders(module) for module in result.fit["module"]])
    fits = result.fit.with_columns(*result.held_out_r2, regulator=first)
    fits = fits.sort("num_genes", descending=True, maintain_order=True)
    columns = [
        Column("module", "Module"),
        Column("regulator", "First regulators"),
        Column("num_genes", "Genes", "whole"),
        Column("num_regulators", "Regulators", "whole"),
        Column("tree", "Held-out r²", "number"),
        Column("shuffled_tree", "Shuffled tree", "number"),
        Column("no_tree", "No tree", "number"),
    ]
    details = dict(enumerate(_module(result, name) for name in fits["module"].head(_MOST_DETAILS)))
    error = float(np.mean(fits["error_chosen_fusion"].to_numpy()))
    share = f"{1 - error:.0%}" if error < 1 else "none"
    headline = (
        f"On average, regulators explain {share} of the variance of "
        f"{counted(len(fits), 'module')} in held-out cell types."
    )
    sizes = {
        "modules": len(fits),
        "genes": len(result.modules),
        "regulators used": result.regulators["regulator"].n_unique(),
        "cell types": result.num_cell_types,
    }
    note = "This page has plots for the largest modules, which are in blue."
    genes = [Column("gene", "Gene"), Column("module", "Module")]
    sections: dict[str, list[Block]] = {
        "Modules": [Browser("module", fits, columns, details, without_detail=note)],
        "Does the tree help?": [*_control_charts(result)],
        "Genes": _listed("gene", result.modules, genes, "module"),
    }
    write_page(path, "lineage", headline, sizes, sections | _run(result), [Text(result.verdict())])


def plot_held_out_errors(result: LineageResult, path: FilePath | None) -> "report.Figure":
    return report.plot_charts(_control_charts(result), path)


def _control_charts(result: LineageResult) -> list[Chart]:
    scores, charts = result.held_out_r2, []
    for name, control in (("shuffled_tree", "a shuffled tree"), ("no_tree", "no tree")):
        x, y = 1 - scores[name].to_numpy(), 1 - scores["tree"].to_numpy()
        if np.isfinite(x).any():
            points = scatter(x, y, [f"Module {module}" for module in scores["module"]], size=3.4)
            charts.append(
                Chart(
                    f"Against {control}",
                    Axis(f"Held-out error with {control}"),
                    Axis("Error with the tree"),
                    [diagonal(0, max(x.max(), y.max())), points],
                    "Each point is a module. Below the line, the tree predicts it better.",
                )
            )
    return charts


def _module(result: LineageResult, name: str) -> Detail:
    regulators, profile = result.strongest(name), result.profiles.filter(module=name)
    cells, seen = profile["cell_type"].to_list(), profile["expression"].to_numpy()
    place = {cell: k for k, cell in enumerate(result.depths)}
    layers = []
    for regulator, colour in zip(regulators["regulator"][:_MOST_LINES], COLOURS, strict=False):
        own = result.weights.filter(module=name, regulator=regulator)
        known = [row for row in own["cell_type", "contribution"].rows() if row[0] in place]
        x, y = [place[cell] for cell, _ in known], [value for _, value in known]
        layers.append(Layer("points", x, y, colour, regulator, names=[cell for cell, _ in known]))
    ticks = [(k, shortened(cell, _LONGEST_LABEL)) for cell, k in place.items()]
    charts = [
        signed_bars("Regulators", "Mean weight", regulators["regulator", "mean_weight"].rows()),
        Chart(
            "Held-out cell types",
            Axis("Module expression"),
            Axis("Predicted"),
            [diagonal(np.nanmin(seen), np.nanmax(seen)), scatter(seen, profile["held_out"], cells)],
        ),
        Chart(
            "Contribution in each cell type",
            Axis("Cell type, in the order of the tree", ticks=ticks),
            Axis("Contribution"),
            layers,
            "Point at a mark for its cell type.",
            empty="No regulator was selected.",
            wide=True,
        ),
    ]
    return Detail(f"Module {name}", charts)


def _listed(noun: str, table: pl.DataFrame, columns: Sequence[Column], menu: str) -> list[Block]:
    if table.is_empty():
        return [Text(f"There is no {noun} to list.", "note")]
    browser = Browser(noun, table.head(_MOST_ROWS), columns, filters=[menu])
    cut = Text(f"The first {_MOST_ROWS:,} of {len(table):,} rows.", "note")
    return [cut, browser] if len(table) > _MOST_ROWS else [browser]


def _run(result: MotifResult | LineageResult) -> dict[str, list[Block]]:
    options = {
        name: ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in result.run["options"].items()
        if value is not None
    }
    summary, command = result.summary(), typed_command(result.run)
    notes = [Text(note, "note") for note in summary.notes]
    return {"The run": [*summary.tables, facts(options, "Options"), *command, *notes]}
