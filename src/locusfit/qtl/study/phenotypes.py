"""A study's table of phenotypes: their order, their groups, and which lie in the region."""

from dataclasses import replace
from typing import Any

import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.chromosomes import (
    chromosome_key,
    chromosome_order,
    match_chromosomes,
)
from locusfit.io.formats.samples import read_labels
from locusfit.qtl.study.arguments import NO_GROUPS, OWN_GROUPS
from locusfit.qtl.study.study import Study


def arranged(table: pl.DataFrame, region: tuple[str, int, int] | None, groups: Any) -> pl.DataFrame:
    names = table["chrom"].drop_nulls().unique().to_list()
    keys = {name: chromosome_key(name) for name in names}
    ordered = sorted(set(keys.values()), key=chromosome_order)
    selected = pl.lit(True)
    if region:
        there = [keys[name] for name in match_chromosomes([region[0]], names)[region[0]]]
        overlaps = (pl.col("end") >= region[1]) & (pl.col("start") <= region[2])
        selected = (pl.col("chrom").is_in(there) & overlaps).fill_null(False)
    table = (
        table.with_columns(pl.col("chrom").replace(keys))
        .with_row_index("row")
        .with_columns(selected=selected)
        .sort(
            pl.col("chrom").cast(pl.Enum(ordered)), "start", "end", "phenotype_id", nulls_last=True
        )
    )
    if not table["selected"].any():
        raise InputError(
            f"No phenotype lies in the --region. The phenotypes are on {listing(ordered, 8)}."
        )
    if groups is not None and str(groups) == NO_GROUPS:
        return table.drop("gid", strict=False)
    return table if groups is None else _grouped(table, groups)


def _grouped(table: pl.DataFrame, groups: Any) -> pl.DataFrame:
    """A phenotype that the file leaves out is a group of its own, with no `group_id`."""
    ids = table["phenotype_id"].to_list()
    if "gid" in table.columns and str(groups) == OWN_GROUPS:
        # A name that several chromosomes share is no one gene's, and must not stop a run.
        is_gene = pl.col("chrom").drop_nulls().n_unique().over("gid") < 2
        table = table.with_columns(group_id=pl.when(is_gene).then("gid"))
    else:
        labels = read_labels(groups, "group_id", ids)
        table = table.with_columns(
            group_id=pl.Series([labels[id_] for id_ in ids], dtype=pl.String)
        )
        if table["group_id"].is_null().all():
            raise InputError(f"The groups name none of the phenotypes, which are {listing(ids)}.")
    split = table.drop_nulls(["group_id", "chrom"]).filter(
        pl.col("chrom").n_unique().over("group_id") > 1
    )
    if len(split):
        raise InputError(
            f"The group {listing(split['group_id'].unique(maintain_order=True))} has phenotypes on "
            "several chromosomes. A group is tested against one region of variants."
        )
    whole_groups = pl.col("selected").any().over("group_id") & pl.col("group_id").is_not_null()
    return table.with_columns(pl.col("selected") | whole_groups)


def with_own_groups(study: Study) -> Study:
    """For `cis`: a QTLtools file's `gid` gives the groups, if any has several phenotypes."""
    table = study.phenotypes
    if "gid" not in table.columns or "group_id" in table.columns:
        return study
    table = _grouped(table, OWN_GROUPS)
    if table["group_id"].drop_nulls().is_unique().all():
        return study
    return replace(study, phenotypes=table, arguments={**study.arguments, "groups": OWN_GROUPS})
