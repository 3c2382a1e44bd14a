"""Held-out r² on every yeast array, beside plain counts and with the genes shuffled."""

import sys

import polars as pl

from benchmarks.harness import SHARED, print_table
from locusfit import explain_by_motifs

DATA = SHARED / "data/yeast_motifs"
STUDIES = (
    "gasch2000_heat_shock",
    "ogawa2000_phosphate",
    "yoshimoto2002_calcium",
    "zhou2011_phosphate",
)


def scores(table, **options):
    files = DATA / "promoters_1000bp.fa.gz", DATA / "yetfasco.meme"
    return explain_by_motifs(*files, table, upstream=600, folds=5, **options).fit


def main():
    rows, passed = [], True
    for study in STUDIES:
        table = pl.read_csv(
            DATA / f"{study}.tsv.gz", separator="\t", null_values="NA", infer_schema_length=None
        )
        fit, plain = scores(table), scores(table, features="matches", threshold=0.8)["cv_r2"]
        shuffled = scores(table[:, :3].with_columns(pl.col("orf").shuffle(1)))["cv_r2"]
        gains = fit["cv_r2"] - plain
        passed &= (gains > -fit["cv_r2_se"]).all() and shuffled.abs().max() < 0.005
        figures = fit["cv_r2"].mean(), plain.mean(), gains.min(), shuffled.mean()
        rows.append([study, len(fit), *(f"{x:.3f}" for x in figures)])
    print_table(["Study", "Arrays", "Mean cv_r2", "Plain counts", "Least gain", "Shuffled"], rows)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
