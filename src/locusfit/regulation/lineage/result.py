"""The result of the lineage analysis."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self
from urllib.parse import quote

import polars as pl

from locusfit import report
from locusfit.errors import InputError, counted, listing
from locusfit.regression.display import Summary, Table
from locusfit.regulation.result import FLAG, REAL, TEXT, WHOLE, Drawings, RegulationResult

ERRORS = ("error_no_fusion", "error_chosen_fusion", "error_complete_fusion")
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
    },
    "profiles": {
        "module": TEXT, "cell_type": TEXT, "expression": REAL, "fitted": REAL, "held_out": REAL,
    },
    "tuning": {"lambda": REAL, "error": REAL, "chosen": FLAG},
    "tree": {"parent": TEXT, "child": TEXT},
}  # fmt: skip
MOST_FIGURES = 6


@dataclass(frozen=True, repr=False, eq=False)
class LineageResult(RegulationResult):
    """Each table is the file of that name in the folder; `record` is its `run.json`.

    `regulators` ranks those that each module uses, and `weights` has them in every cell type.
    `fit` has each module's held-out errors, as shares of its variance. `switches` lists changes
    of weight, for the modules where allowing them beat complete fusion.
    """

    command = "lineage"
    columns = COLUMNS
    figures: ClassVar[dict[str, str]] = {"held_out.png": "plot_errors"}

    modules: pl.DataFrame
    weights: pl.DataFrame
    regulators: pl.DataFrame
    switches: pl.DataFrame
    fit: pl.DataFrame
    profiles: pl.DataFrame
    tuning: pl.DataFrame
    tree: pl.DataFrame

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

    def _write_page(self, path: Any) -> None:
        report.write_lineage_page(self, path)

    def summary(self) -> Summary:
        rows = [
            (
                fit["module"],
                self.leaders(fit["module"]),
                f"{fit['num_genes']:,}",
                *(f"{fit[name]:.3f}" for name in ERRORS),
                "yes" if fit["switches_supported"] else "no",
            )
            for fit in self.fit.iter_rows(named=True)
        ]
        rows.append(
            ("mean", "", "", *(f"{x:.3f}" for x in self.fit[list(ERRORS)].mean().row(0)), "")
        )
        header = (
            "module",
            "first regulators",
            "genes",
            "no fusion",
            "chosen",
            "complete",
            "switches",
        )
        chosen, fusions = self.record["chosen"], self.fit["fusion"].value_counts().sort("fusion")
        spread = ", ".join(f"{x:g} in {counted(n, 'module')}" for x, n in fusions.rows())
        notes = [
            "Errors are on held-out cell types, as shares of a module's variance, with no fusion, "
            "the chosen fusion and complete fusion. They serve to compare these, and are low for a "
            "new cell type. + rises with the module and - falls.",
            f"Lambda is {chosen['lambda']:g} of its maximum. Fusion, as a multiple of lambda, is "
            f"{spread}. Expression was "
            f"{'taken as log2' if chosen['log'] else 'used as given, without a logarithm'}.",
            *self._run_notes(),
        ]
        sizes = (
            counted(len(self.fit), "module"),
            counted(len(self.record["candidates"]), "candidate regulator"),
            counted(self.num_cell_types, "cell type"),
        )
        return Summary(f"Lineage: {', '.join(sizes)}", [Table(header, rows, labels=2)], notes)

    @property
    def num_cell_types(self) -> int:
        """Those with expression."""
        return self.profiles.drop_nulls("expression")["cell_type"].n_unique()

    def leaders(self, module: str) -> str:
        """The first four regulators, each with the sign of its mean weight."""
        first = self.strongest(module, 4).select("regulator", "mean_weight").rows()
        return " ".join(f"{'+' if weight > 0 else '-'}{name}" for name, weight in first)

    def plot(
        self, module: str | int, path: str | os.PathLike[str] | None = None
    ) -> "report.Figure":
        """Each strong regulator's contribution along the tree, for a module or a gene's module."""
        return report.plot_contributions(self, self.module_of(module), path)

    def plot_errors(self, path: str | os.PathLike[str] | None = None) -> "report.Figure":
        """Each module's held-out error with no, the chosen and complete fusion."""
        return report.plot_held_out_errors(self, path)

    def save(
        self, folder: str | os.PathLike[str], plot: Any = None, *, report: bool = True
    ) -> Self:
        """As for any result, with `plot` naming the modules or genes to draw."""
        with self.folder(folder, report) as target:
            return self.write(target, report, self.drawings(plot))

    def drawings(self, names: Any = None) -> Drawings:
        """The figure of each of these modules or genes, or else of the largest modules."""
        if names is None:
            largest = self.fit.sort("num_genes", descending=True, maintain_order=True)
            names = largest["module"].head(MOST_FIGURES)
        modules = map(self.module_of, [names] if isinstance(names, str | int) else names)
        return {_figure_name(module): partial(self.plot, module) for module in modules}


def _figure_name(module: str) -> str:
    return f"figures/module_{quote(module, safe='')[:200]}.png"
