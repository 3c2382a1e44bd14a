"""The result of motif regression."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from locusfit import report
from locusfit.errors import InputError, counted, listing, shortened
from locusfit.io.output.result import (
    REAL,
    TEXT,
    WHOLE,
    Drawings,
    FolderResult,
    OptionalTable,
    Record,
    RequiredTable,
    record_notes,
)
from locusfit.parameters import FilePath, checked
from locusfit.regression.display import Summarised, Summary, Table, number
from locusfit.regulation.options import MotifOptions

COLUMNS: dict[str, dict[str, Any]] = {
    "motifs": {
        "condition": TEXT, "motif": TEXT, "coefficient": REAL, "rank": WHOLE, "name": TEXT,
        "standardised": REAL, "group": TEXT, "similar": TEXT, "feature": TEXT, "reach": WHOLE,
    },
    "fit": {
        "condition": TEXT, "n": WHOLE, "cv_r2": REAL, "cv_r2_se": REAL, "train_r2": REAL,
        "num_motifs": WHOLE, "intercept": REAL, "status": TEXT,
    },
    "path": {
        "condition": TEXT, "step": WHOLE, "num_motifs": WHOLE, "train_r2": REAL,
        "held_out_r2": REAL,
    },
    "library": {
        "motif": TEXT, "name": TEXT, "consensus": TEXT, "group": TEXT, "matches": WHOLE,
        "genes_matched": WHOLE, "threshold": REAL,
    },
    "frequencies": {"motif": TEXT, "position": WHOLE, "A": REAL, "C": REAL, "G": REAL, "T": REAL},
}  # fmt: skip


class MotifResult(FolderResult, Summarised):
    """Each table is the file of that name in the folder; `run` is its `run.json`.

    `motifs` ranks the motifs in each condition, and `fit` scores each condition. `path` has the
    training and held-out r² as motifs are added. `library` and `frequencies` describe the motifs.
    `counts` and `affinity` are gene by motif. `predictions` has each gene's held-out prediction.
    """

    commands = ("motifs",)
    figure_files = ("overfitting.png", "effects.png")
    optional_text = frozenset({"similar"})
    motifs = RequiredTable("motifs.tsv", COLUMNS["motifs"])
    fit = RequiredTable("fit.tsv", COLUMNS["fit"])
    path = RequiredTable("path.tsv", COLUMNS["path"])
    library = RequiredTable("library.tsv", COLUMNS["library"])
    frequencies = RequiredTable("frequencies.tsv", COLUMNS["frequencies"])
    counts = RequiredTable("counts.parquet")
    affinity = OptionalTable("affinity.parquet")
    predictions = RequiredTable("predictions.parquet")

    @classmethod
    def _defaults(cls, command: str) -> Mapping[str, Record]:
        return {"options": asdict(MotifOptions())}

    def _figures(self) -> Drawings:
        return dict(zip(self.figure_files, (self.plot, self.plot_effects), strict=True))

    def groups(self, condition: str) -> pl.DataFrame:
        """The selected motifs of one condition, with those that bind alike in one row, by rank.

        `standardised` is summed over the members, among which the fit divides their effect.
        """
        if condition not in self.fit["condition"]:
            known = listing(self.fit["condition"])
            raise InputError(f"There is no condition {condition!r}. The result has {known}.")
        selected = self.motifs.filter(pl.col("condition") == condition, pl.col("coefficient") != 0)
        return selected.group_by("group", maintain_order=True).agg(
            pl.col("rank").min(),
            pl.col("name").unique(maintain_order=True).str.join("/").alias("names"),
            pl.col("motif").alias("motifs"),
            pl.col("standardised").sum(),
        )

    def _write_page(self, path: Path) -> None:
        report.write_motif_page(self, path)

    def summary(self) -> Summary:
        rows = [
            (
                fit["condition"],
                self._leaders(fit["condition"]) if fit["status"] == "ok" else f"({fit['status']})",
                f"{fit['n']:,}",
                "NA" if fit["num_motifs"] is None else str(fit["num_motifs"]),
                *("NA" if fit[k] is None else f"{fit[k]:.3f}" for k in ("train_r2", "cv_r2")),
                number(fit["cv_r2_se"], 2),
            )
            for fit in self.fit.iter_rows(named=True)
        ]
        header = ("condition", "first motifs", "genes", "selected", "training r²", "cv r²", "se")
        notes = ["+ raises expression and - lowers it. A/B bind the same sites."]
        if (self.fit["cv_r2"] < self.fit["cv_r2_se"]).any():
            notes.append("Where cv r² is not above its standard error, the motifs may be noise.")
        notes += record_notes(self.run)
        sizes = f"{counted(len(self.library), 'motif')}, {counted(len(self.counts), 'gene')}"
        title = f"Motif regression ({self.run['options']['method']}): {sizes}"
        return Summary(title, [Table(header, rows, labels=2)], notes)

    def _leaders(self, condition: str) -> str:
        first = self.groups(condition).head(3).select("names", "standardised").iter_rows()
        return ", ".join(
            f"{'+' if effect > 0 else '-'}{shortened(names)}" for names, effect in first
        )

    def plot(self, path: FilePath | None = None, condition: str | None = None) -> "report.Figure":
        """Training and held-out r² as motifs are added."""
        return report.plot_conditions(self, report.overfitting_chart, path, condition)

    def plot_effects(
        self, path: FilePath | None = None, condition: str | None = None
    ) -> "report.Figure":
        """The signed effects of the first motifs."""
        return report.plot_conditions(self, report.effects_chart, path, condition)


@checked
def load_motifs(folder: FilePath) -> MotifResult:
    """Open a folder that `motifs` wrote."""
    return MotifResult.load(folder)
