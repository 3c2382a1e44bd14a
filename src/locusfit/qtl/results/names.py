"""Finds a gene in a result's table by any of its names."""

import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.formats.positions import ENSEMBL_VERSION
from locusfit.qtl.study.lookup import near_matches

_NAMING = ("phenotype_id", "group_id", "gene_name")


def unversioned(ids: pl.Expr) -> pl.Expr:
    """ENSG00000185651.10 as ENSG00000185651. Other IDs keep their dots."""
    return ids.str.replace(ENSEMBL_VERSION, "$1")


def with_gene_names(table: pl.DataFrame, genes: pl.DataFrame) -> pl.DataFrame:
    """With `gene_name` after `phenotype_id`, if `genes` has one."""
    if "gene_name" not in genes.columns:
        return table
    names = genes.select("phenotype_id", "gene_name").unique("phenotype_id")
    named = table.join(names, "phenotype_id", "left", maintain_order="left")
    return table.clone().insert_column(
        table.get_column_index("phenotype_id") + 1, named["gene_name"]
    )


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
    known = [x for name in columns for x in table[name].drop_nulls().unique(maintain_order=True)]
    near = near_matches(gene, known)
    hint = f"The closest are {listing(near)}." if near else f"It has {listing(known) or 'none'}."
    raise InputError(f"The result has no gene {gene!r}. {hint}")
