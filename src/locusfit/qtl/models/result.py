"""The result of `train`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import polars as pl

from locusfit import report
from locusfit.errors import counted
from locusfit.io.output.result import Record, RequiredTable
from locusfit.parallel import Workers
from locusfit.parameters import FilePath, checked
from locusfit.qtl.models.options import TrainOptions
from locusfit.qtl.results import columns
from locusfit.qtl.results.study_result import StudyResult
from locusfit.qtl.results.summary import SLOPE_SCALES, findings_of, read_and_left_out, run_notes
from locusfit.regression.display import Summary, Table, number

# PrediXcan's rule for a model that is worth using.
USEFUL = (pl.col("cv_r2") > 0.01) & (pl.col("cv_pval") < 0.05) & (pl.col("num_weights") > 0)


class ExpressionModels(StudyResult):
    """`genes` says how well each model predicts, and `weights` holds the models."""

    commands = ("train",)
    weights = RequiredTable("weights.tsv", columns.ALL)

    @classmethod
    def _defaults(cls, command: str) -> Mapping[str, Record]:
        return {**super()._defaults(command), "options": asdict(TrainOptions())}

    def _write_page(self, path: Path, workers: Workers | None = None) -> None:
        report.write_train_page(self, path)

    def summary(self) -> Summary:
        fitted, useful = self.genes.filter(status="ok"), self.genes.filter(USEFUL)
        tables = read_and_left_out(self.run)
        if populations := self.run["populations"]:
            rows = [
                (name, f"{size:,}", number(fitted[[f"cv_r2_{name}"]].mean().item(), 3))
                for name, size in populations.items()
            ]
            tables.append(Table(("", "Samples", "Mean cv_r2"), rows, "Populations"))
        scale = SLOPE_SCALES[self.run["options"]["transform"]]
        return Summary(
            f"Trained {counted(len(fitted), 'gene')}. {len(useful):,} can be predicted "
            "(cv_r2 > 0.01 and cv_pval < 0.05).",
            tables,
            [
                *findings_of(self.run),
                f"Weights are in {scale}, per copy of effect_allele.",
                *run_notes(self.run),
            ],
        )

    def plot(self, gene: str | None = None, path: FilePath | None = None) -> "report.Figure":
        """A gene's weights along its window, or without one the accuracy of all models."""
        return report.plot_models(self, gene, path)


@checked
def load_models(folder: FilePath) -> ExpressionModels:
    """Open a folder that `train` wrote."""
    return ExpressionModels.load(folder)
