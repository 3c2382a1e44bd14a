"""The result of the lineage analysis."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import polars as pl

from locusfit import report
from locusfit.caching import cached_property
from locusfit.errors import InputError, counted, listing
from locusfit.io.output.result import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Drawings,
    FolderResult,
    Record,
    RequiredTable,
    record_notes,
    recorded_inputs,
)
from locusfit.parameters import FilePath, checked
from locusfit.regression.display import Summarised, Summary, Table
from locusfit.regulation.options import LineageOptions

ERRORS = ("error_no_fusion", "error_chosen_fusion", "error_complete_fusion")
CONTROLS = ("error_shuffled_tree", "error_no_tree")
COMPARED = ("error_chosen_fusion", *CONTROLS)
COLUMNS: dict[str, dict[str, Any]] = {
    "modules": {"gene": TEXT, "module": TEXT, "is_regulator": FLAG},
    "weights": {
        "module": TEXT, "regulator": TEXT, "cell_type": TEXT, "weight": REAL, "activity": REAL,
        "contribution": REAL,
    },
    "regulators": {
        "module": TEXT, "regulator": TEXT, "rank": WHOLE, "total_weight": REAL,
        "mean_weight": REAL, "num_switches": WHOLE,
    },
    "switches": {
        "module": TEXT, "regulator": TEXT, "parent": TEXT, "child": TEXT, "parent_weight": REAL,
        "child_weight": REAL,
    },
    "fit": {
        "module": TEXT, "num_genes": WHOLE, "num_regulators": WHOLE, "lambda": REAL,
        "fusion": REAL, **dict.fromkeys(ERRORS, REAL), "switches_supported": FLAG,
        **dict.fromkeys(CONTROLS, REAL),
    },
    "profiles": {
        "module": TEXT, "cell_type": TEXT, "expression": REAL, "fitted": REAL, "held_out": REAL,
        "baseline": REAL,
    },
    "tuning": {"lambda": REAL, "error": REAL, "chosen": FLAG},
    "tree": {"parent": TEXT, "child": TEXT},
}  # fmt: skip
MOST_FIGURES = 6
Names = Iterable[str | int] | str | int | None  # of modules or genes


class LineageResult(FolderResult, Summarised):
    """Each table is the file of that name in the folder; `run` is its `run.json`.

    `regulators` ranks those that each module uses, and `weights` has them in every cell type.
    `fit` has each module's held-out errors, as shares of its variance. `switches` lists changes
    of weight, for the modules where allowing them beat complete fusion.
    """

    commands = ("lineage",)
    figure_files = ("held_out.png",)
    modules = RequiredTable("modules.tsv", COLUMNS["modules"])
    weights = RequiredTable("weights.tsv", COLUMNS["weights"])
    regulators = RequiredTable("regulators.tsv", COLUMNS["regulators"])
    switches = RequiredTable("switches.tsv", COLUMNS["switches"])
    fit = RequiredTable("fit.tsv", COLUMNS["fit"])
    profiles = RequiredTable("profiles.tsv", COLUMNS["profiles"])
    tuning = RequiredTable("tuning.tsv", COLUMNS["tuning"])
    tree = RequiredTable("tree.tsv", COLUMNS["tree"])

    @classmethod
    def _defaults(cls, command: str) -> Mapping[str, Record]:
        return {"options": LineageOptions().recorded()}

    def _figures(self) -> Drawings:
        return dict.fromkeys(self.figure_files, self.plot_errors)

    def module_of(self, name: str | int) -> str:
        """The module of this name, or the one that holds this gene."""
        name = str(name)
        found = [name] if name in self.fit["module"] else self.modules.filter(gene=name)["module"]
        if not len(found) or found[0] not in self.fit["module"]:
            raise InputError(
                f"{name!r} is neither a fitted module nor a gene in one. The modules are "
                f"{listing(self.fit['module'])}."
            )
        return str(found[0])

    def strongest(self, name: str | int, count: int = 10) -> pl.DataFrame:
        """The first regulators of a module, or of a gene's module."""
        return self.regulators.filter(module=self.module_of(name)).head(count)

    def _write_page(self, path: Path) -> None:
        report.write_lineage_page(self, path)

    @cached_property
    def held_out_r2(self) -> pl.DataFrame:
        """Each module's r² in held-out cell types: with the tree, a shuffled tree and no tree.

        A folder of format 1 has no controls, and shows complete fusion for no tree.
        """
        errors = {
            "tree": pl.col("error_chosen_fusion"),
            "shuffled_tree": pl.coalesce("^error_shuffled_tree$", pl.lit(None, REAL)),
            "no_tree": pl.coalesce("^error_no_tree$", "error_complete_fusion"),
        }
        return self.fit.select("module", **{name: 1 - error for name, error in errors.items()})

    def verdict(self) -> str:
        """Whether the tree helped to predict, in words."""
        if "tree_beats" not in self.run:
            return "This result has no controls. Run it again to see whether the tree helps."
        tree, shuffled, none = self.held_out_r2.drop("module").mean().row(0)
        scores = (
            f"mean held-out r² is {tree:.3f} with it, {shuffled:.3f} with its cell types shuffled "
            f"and {none:.3f} without it."
        )
        if all(self.run["tree_beats"].values()):
            return f"The tree helps: {scores}"
        cause = (
            " With more regulators than cell types, their expression can already say where a cell "
            "type lies. A shorter list leaves the tree more to add."
        )
        crowded = len(self.run["candidates"]) > self.num_cell_types
        return f"The tree does not clearly help: {scores}{cause * crowded}"

    def summary(self) -> Summary:
        def shown(values: Iterable[float | None]) -> list[str]:
            return ["NA" if r2 is None else f"{r2:.3f}" for r2 in values]

        scores = self.held_out_r2.drop("module")
        fits = self.fit["module", "num_genes", "switches_supported"].rows()
        rows = [
            (module, self.leaders(module), f"{genes:,}", *shown(r2), "yes" if switches else "no")
            for (module, genes, switches), r2 in zip(fits, scores.rows(), strict=True)
        ]
        rows.append(("mean", "", "", *shown(scores.mean().row(0)), ""))
        header = ("module", "first regulators", "genes", "r²", "shuffled", "no tree", "switches")
        chosen, fusions = self.run["chosen"], self.fit["fusion"].value_counts().sort("fusion")
        spread = ", ".join(f"{x:g} in {counted(n, 'module')}" for x, n in fusions.rows())
        notes = [
            self.verdict(),
            "r² is in held-out cell types. It serves to compare the tree with its controls, and is "
            "high for a new cell type. + rises with the module and - falls.",
            *self._unexplained(),
            f"Lambda is {chosen['lambda']:g} of its maximum. Fusion, as a multiple of lambda, is "
            f"{spread}. Expression was "
            f"{'taken as log2' if chosen['log'] else 'used as given, without a logarithm'}.",
            *record_notes(self.run),
        ]
        sizes = (
            counted(len(self.fit), "module"),
            counted(len(self.run["candidates"]), "candidate regulator"),
            counted(self.num_cell_types, "cell type"),
        )
        return Summary(f"Lineage: {', '.join(sizes)}", [Table(header, rows, labels=2)], notes)

    def _unexplained(self) -> list[str]:
        """The penalty always lets some regulators in, even where they fit only noise."""
        failed = self.held_out_r2.filter(pl.col("tree") <= 0)["module"]
        note = f"In {counted(len(failed), 'module')} ({listing(failed)}) r² is not above 0"
        return [f"{note}, so the regulators may be noise."] if len(failed) else []

    @property
    def num_cell_types(self) -> int:
        """Those with expression."""
        return self.profiles.drop_nulls("expression")["cell_type"].n_unique()

    @cached_property
    def depths(self) -> dict[str, int]:
        """Each cell type's depth, in the order of an outline. It goes under its first parent."""
        children = dict(self.tree.group_by("parent").agg("child").rows())
        nodes, below = self.profiles["cell_type"].unique(maintain_order=True), {*self.tree["child"]}
        depth: dict[str, int] = {}
        stack = [(node, 0) for node in nodes.reverse() if node not in below]
        while stack:
            node, level = stack.pop()
            if node not in depth:
                depth[node] = level
                stack += [(child, level + 1) for child in reversed(children.get(node, []))]
        return depth

    def leaders(self, module: str) -> str:
        """The first four regulators, each with the sign of its mean weight."""
        first = self.strongest(module, 4).select("regulator", "mean_weight").rows()
        return " ".join(f"{'+' if weight > 0 else '-'}{name}" for name, weight in first)

    def plot(self, module: str | int, path: FilePath | None = None) -> "report.Figure":
        """Each strong regulator's contribution along the tree, for a module or a gene's module."""
        return report.plot_contributions(self, self.module_of(module), path)

    def plot_errors(self, path: FilePath | None = None) -> "report.Figure":
        """Each module's held-out error with the tree, against that of each control."""
        return report.plot_held_out_errors(self, path)

    def save(
        self, folder: FilePath, plot: Names = None, *, report: bool = True, replace: bool = False
    ) -> Self:
        """As for any result, with `plot` naming the modules or genes to draw."""
        with self.destination(folder, report, replace, recorded_inputs(self.run)) as target:
            return self.write(target, report, self.drawings(plot))

    def drawings(self, names: Names = None) -> Drawings:
        """The figure of each of these modules or genes, or else of the largest modules."""
        if names is None:
            largest = self.fit.sort("num_genes", descending=True, maintain_order=True)
            names = largest["module"].head(MOST_FIGURES)
        modules = map(self.module_of, [names] if isinstance(names, str | int) else names)
        return {
            f"figures/module_{quote(module, safe='')[:200]}.png": partial(self.plot, module)
            for module in modules
        }


@checked
def load_lineage(folder: FilePath) -> LineageResult:
    """Open a folder that `lineage` wrote."""
    return LineageResult.load(folder)
