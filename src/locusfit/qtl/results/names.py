"""Finds a gene in a result's table by any of its names."""

from difflib import get_close_matches

import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.formats.positions import ENSEMBL_VERSION

_NAMING = ("phenotype_id", "group_id", "gene_name")


def unversioned(ids: pl.Expr) -> pl.Expr:
    """ENSG00000185651.10 as ENSG00000185651. Other IDs keep their dots."""
    return ids.str.replace(ENSEMBL_VERSION, "$1")


def rows_of_gene(table: pl.DataFrame, gene: str) -> pl.DataFrame:
    """By ID, group or name; failing those, in any letter case and Ensembl version."""
    columns = [name for name in _NAMING if name in table.columns]
    loosely = unversioned(pl.lit(gene.upper()))
    for same in (
        *(pl.col(name) == gene for name in columns),
        *(unversioned(pl.col(name).str.to_uppercase()) == loosely for name in columns),
    ):
        if len(rows := table.filter(same)):
            return rows
    known = [name for column in columns for name in table[column].drop_nulls().unique().sort()]
    near = get_close_matches(gene, known, 3)
    hint = f"Did you mean {listing(near)}?" if near else f"It has {listing(known, 3) or 'none'}."
    raise InputError(f"The result has no gene {gene!r}. {hint}")
