"""PrediXcan's model database and covariance file."""

import errno
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import polars as pl
from xopen import xopen

_SCHEMA = """
CREATE TABLE weights (
    gene TEXT, rsid TEXT, varID TEXT, ref_allele TEXT, eff_allele TEXT, weight REAL
);
CREATE TABLE extra (
    gene TEXT, genename TEXT, "n.snps.in.model" INTEGER,
    "pred.perf.R2" REAL, "pred.perf.pval" REAL, "pred.perf.qval" REAL
);
CREATE INDEX weights_gene ON weights (gene);
CREATE INDEX weights_rsid ON weights (rsid);
"""


def write_database(path: Path, weights: pl.DataFrame, models: pl.DataFrame) -> None:
    """`weights` is as in weights.tsv. `models` has `num_weights`, `cv_r2`, `cv_pval` and `qval`."""
    place = pl.concat_str(
        "chrom", "pos", "other_allele", "effect_allele", separator="_", ignore_nulls=True
    )
    rows = weights.select(
        "phenotype_id", "variant_id", place, "other_allele", "effect_allele", "weight"
    )
    extra = models.select(
        "phenotype_id",
        pl.col("phenotype_id").alias("name"),
        "num_weights",
        "cv_r2",
        "cv_pval",
        "qval",
    )
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(_SCHEMA)
            database.executemany("INSERT INTO weights VALUES (?, ?, ?, ?, ?, ?)", rows.iter_rows())
            database.executemany("INSERT INTO extra VALUES (?, ?, ?, ?, ?, ?)", extra.iter_rows())
    except sqlite3.OperationalError as error:  # such as a full disk
        full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
        raise OSError(errno.ENOSPC if full else errno.EIO, str(error), str(path)) from error


def write_covariances(path: Path, parts: Iterable[pl.DataFrame]) -> None:
    with xopen(path, "wb", threads=0) as file:
        file.write(b"GENE RSID1 RSID2 VALUE\n")
        for part in parts:
            rows = part.select("phenotype_id", "RSID1", "RSID2", "VALUE")
            file.write(rows.write_csv(separator=" ", include_header=False).encode())
