"""PrediXcan's model database and covariance file."""

import errno
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from xopen import xopen

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError, listing
from locusfit.io.table.cells import parse_numbers, why_not_a_number
from locusfit.io.table.sheets import open_sheet
from locusfit.io.table.text import existing_file

_WEIGHTS = {
    "gene": "phenotype_id",
    "rsid": "variant_id",
    "varid": "place",
    "eff_allele": "effect_allele",
    "ref_allele": "other_allele",
    "weight": "weight",
}
_EXTRA = {
    "gene": "phenotype_id",
    "genename": "gene_name",
    "pred.perf.r2": "cv_r2",
    "pred.perf.pval": "cv_pval",
}
_NUMBERS = ("weight", "cv_r2", "cv_pval")
_PLACE = r"^(.+?)[_:](\d+)(?:[_:][^\d_:][^_:]*)*$"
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


def with_keys(weights: pl.DataFrame) -> pl.DataFrame:
    """Weights as in weights.tsv, with PrediXcan's `gene`, `rsid` and `varID`, which hold no spaces.

    `rsid` is the ID that the genotypes gave, without what told it from others of that name. Where
    a model has two of them, the one with the larger weight keeps it.
    """
    own, place = pl.col("variant_id"), pl.format(":{}:{}", "chrom", "pos")
    alleles = pl.concat_str("chrom", "pos", "other_allele", "effect_allele", separator="_")
    keys = {"rsid": own.str.split(place).list.first(), "varID": alleles.fill_null(own)}
    keyed = weights.with_columns(gene="phenotype_id", **keys)
    for key in keys:
        rank = pl.col("weight").abs().rank("ordinal", descending=True).over("gene", key)
        keyed = keyed.with_columns(pl.when(rank == 1).then(key).otherwise(own).alias(key))
    return keyed.with_columns(unspaced("gene", *keys))


def unspaced(*names: str) -> pl.Expr:
    return pl.col(*names).str.replace_all(r'[\s"]', "_")


def write_database(path: Path, weights: pl.DataFrame, models: pl.DataFrame) -> None:
    """`weights` is from `with_keys`. `models` has `num_weights`, `cv_r2`, `cv_pval` and `qval`."""
    rows = weights.select("gene", "rsid", "varID", "other_allele", "effect_allele", "weight")
    name = pl.coalesce("^gene_name$", "phenotype_id").alias("genename")
    extra = models.select(unspaced("phenotype_id"), name, "num_weights", "cv_r2", "cv_pval", "qval")
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(_SCHEMA)
            database.executemany("INSERT INTO weights VALUES (?, ?, ?, ?, ?, ?)", rows.iter_rows())
            database.executemany("INSERT INTO extra VALUES (?, ?, ?, ?, ?, ?)", extra.iter_rows())
    except sqlite3.OperationalError as error:  # such as a full disk
        full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
        raise OSError(errno.ENOSPC if full else errno.EIO, str(error), str(path)) from error


def write_covariances(
    path: Path, parts: Iterable[pl.DataFrame], weights: pl.DataFrame, key: str
) -> None:
    """With variants named by `key`, which is `rsid` or `varID`."""
    with xopen(path, "wb", threads=0) as file:
        file.write(b"GENE RSID1 RSID2 VALUE\n")
        for part in parts:
            for side in ("RSID1", "RSID2"):
                names = weights.select("phenotype_id", pl.col("variant_id").alias(side), new=key)
                part = part.join(names, ["phenotype_id", side], maintain_order="left")
                part = part.drop(side).rename({"new": side})
            rows = part.select(unspaced("phenotype_id"), "RSID1", "RSID2", "VALUE")
            file.write(rows.write_csv(separator=" ", include_header=False).encode())


def read_database(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The genes, with `gene_name` if any has one, and their weights, gene by gene.

    A weight has a `chrom` and a `pos` if its varID or its rsid spells them out.
    """
    address = f"{existing_file(path).resolve().as_uri()}?mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            weights = _read_table(database, "weights", _WEIGHTS, list(_WEIGHTS.keys() - {"varid"}))
            genes = _read_table(database, "extra", _EXTRA, ["gene"])
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} is not a PrediXcan database ({error}). Give one, or a folder from `train`."
        ) from error
    name = pl.col("gene_name")
    genes = genes.unique("phenotype_id", keep="first").with_columns(
        pl.when(name != pl.col("phenotype_id"), name != "NA").then(name)
    )
    place = pl.coalesce("place", "variant_id").str.extract_groups(_PLACE).struct
    weights = (
        weights.filter(pl.col("weight") != 0)
        .with_columns(chrom=place.field("1"), pos=place.field("2").cast(pl.Int64))
        .with_columns(variant_id=pl.coalesce("variant_id", "place"))
        .sort("phenotype_id", maintain_order=True)
    )
    return genes if genes["gene_name"].count() else genes.drop("gene_name"), weights


def _read_table(
    database: sqlite3.Connection, table: str, names: dict[str, str], required: list[str]
) -> pl.DataFrame:
    present = {row[1].lower() for row in database.execute(f"PRAGMA table_info({table})")}
    if absent := sorted(set(required) - present):
        raise sqlite3.DatabaseError(f"its table {table} lacks {listing(absent)}")
    cells = ", ".join(f'CAST("{name}" AS TEXT)' if name in present else "NULL" for name in names)
    cells = cells.replace('CAST("weight" AS TEXT)', 'CAST("weight" AS REAL)')
    cursor = database.execute(f"SELECT {cells} FROM {table}")
    schema = {name: pl.Float64 if name == "weight" else pl.String for name in names.values()}
    parts = [pl.DataFrame(schema=schema)]
    while rows := cursor.fetchmany(100_000):
        parts.append(pl.DataFrame(rows, schema, orient="row"))
    numbers = [name for name in _NUMBERS if name in schema]
    return pl.concat(parts).with_columns(pl.col(numbers).cast(pl.Float64, strict=False))


def read_covariances(path: Path, weights: pl.DataFrame, bounds: Ints) -> list[Floats]:
    """For the gene with the `weights` between each two `bounds`, their variants' covariance.

    The file may name a variant by its rsid or by its varID. What it lacks is 0.
    """
    sizes = np.diff(bounds)
    starts = np.r_[0, np.cumsum(sizes**2)]
    gene = np.repeat(np.arange(len(sizes)), sizes)
    within = np.arange(len(weights)) - bounds[gene]
    keys = np.concatenate(
        [_key(weights["phenotype_id"], weights[k]) for k in ("variant_id", "place")]
    )
    known, first = np.unique(keys, return_index=True)
    owner, values = first % len(weights), np.zeros(starts[-1])
    with open_sheet(path) as sheet:
        if len(sheet.header) != 4:
            raise InputError(f"{path} must have the four columns GENE RSID1 RSID2 VALUE.")
        for block in sheet.blocks:
            cells = block.cells()
            genes, *variants, text = (cells.gather_every(4, j) for j in range(4))
            numbers, words = parse_numbers(text, ".")
            if words.any():
                row = int(words.argmax())
                cause = why_not_a_number(text[row])
                raise InputError(f"{sheet.place(block.lines[row], 3)}: {cause}")
            pair = np.array([_key(genes, side) for side in variants])
            distinct, back = np.unique(pair, return_inverse=True)
            at = known.searchsorted(distinct).clip(max=len(known) - 1)[back]
            kept = (known[at] == pair).all(axis=0) & np.isfinite(numbers)
            i, j = owner[at[:, kept]]
            for a, b in ((i, j), (j, i)):
                values[starts[gene[a]] + within[a] * sizes[gene[a]] + within[b]] = numbers[kept]
    if not values.any():
        raise InputError(f"{path} has none of the models' genes and variants. Give their own file.")
    return [values[starts[k] : starts[k + 1]].reshape(n, n) for k, n in enumerate(sizes.tolist())]


def _key(genes: pl.Series, variants: pl.Series) -> Ints:
    return (genes.hash(1) ^ variants.hash(2)).to_numpy()
