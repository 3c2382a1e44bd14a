"""The small tables under a gene on a scan's page: its signals, credible sets and effects."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from locusfit.qtl.inspect.genotype_groups import FEWEST_PEOPLE
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.report.page import Column, column_data

EFFECT_TITLES = {
    "populations": "This lead in each population, in the phenotype's own units",
    "contexts": "The gene's best variant in each context, alone and shrunk together",
}
RELATED_BYTES = 2_000_000  # for each table
_MOST_MEMBERS = 200
_ROW = Column("row", "", "whole")
_COLUMNS = {
    "signals": (
        Column("rank", "Signal", "whole"),
        Column("variant_id", "Variant"),
        Column("pos", "Position", "whole"),
        Column("slope", "Slope", "number"),
        Column("mlog10p", "p", "pvalue"),
        Column("phenotype_id", "Phenotype"),
        Column("cs_id", "Credible set", "whole"),
    ),
    "sets": (
        Column("cs_id", "Credible set", "whole"),
        Column("cs_size", "Variants", "whole"),
        Column("variant_id", "Variant"),
        Column("pos", "Position", "whole"),
        Column("pip", "PIP", "number"),
        Column("mlog10p", "p", "pvalue"),
    ),
    "contexts": (
        Column("in_context", "Context"),
        Column("variant_id", "Variant"),
        Column("slope", "Slope", "number"),
        Column("slope_se", "SE", "number"),
        Column("posterior_mean", "Shrunk", "number"),
        Column("mlog10_lfsr", "lfsr", "pvalue"),
        Column("mlog10p", "Difference p", "pvalue"),
    ),
    "populations": (
        Column("in_population", "Population"),
        Column("n", "n", "whole"),
        Column("af", "AF", "number"),
        Column("slope_raw", "Slope", "number"),
        Column("slope_raw_se", "SE", "number"),
        Column("mlog10p", "p", "pvalue"),
    ),
}


def related_tables(
    result: ScanResult, genes: pl.DataFrame, keys: Sequence[str]
) -> dict[str, list[dict[str, Any]]]:
    """The columns of each table that the result has, for these `genes`, which have a `row`."""
    tables, sets = {}, _of_rows(result.credible_sets, genes, keys)
    if (signals := _of_rows(result.signals, genes, keys)) is not None:
        if sets is not None:
            members = sets.select("row", "variant_id", "cs_id").unique(["row", "variant_id"])
            signals = signals.join(members, ["row", "variant_id"], "left", maintain_order="left")
        tables["signals"] = signals if "group_id" in genes else signals.drop("phenotype_id")
    if sets is not None:
        tables["sets"] = _likeliest(sets).with_columns(mlog10p=-pl.col("pval_nominal").log10())
    if (effects := _of_rows(result.population_effects, genes, keys)) is not None:
        withheld = pl.col("row").is_in(genes.filter("withheld")["row"].implode())
        tables["populations"] = effects.filter(pl.col("n") >= FEWEST_PEOPLE).with_columns(
            af=pl.when(~withheld).then("af"), mlog10p=-pl.col("pval_raw").log10()
        )
    if result.sharing is not None:
        shared = result.sharing.rename({"context": "in_context"})
        rows = genes.select("row", "phenotype_id").filter(
            pl.col("phenotype_id").is_first_distinct()
        )
        tables["contexts"] = rows.join(
            shared, "phenotype_id", maintain_order="left_right"
        ).with_columns(
            mlog10p=-pl.col("pval_difference").clip(1e-300).log10(),
            mlog10_lfsr=-pl.col("lfsr").clip(1e-300).log10(),
        )
    return {name: _columns(name, table) for name, table in tables.items()}


def _of_rows(
    table: pl.DataFrame | None, genes: pl.DataFrame, keys: Sequence[str]
) -> pl.DataFrame | None:
    """In the order of the genes. A group's signals belong to the row that carries its test."""
    if table is None:
        return None
    on = [pl.col(name) for name in keys]
    if "group_id" in genes and "group_id" in table and "in_population" not in table:
        on[0] = pl.coalesce("group " + pl.col("group_id"), "phenotype_id")
    names = {f"_key{k}": key for k, key in enumerate(on)}
    own = table.with_columns(**names)
    return genes.select("row", **names).join(own, list(names), maintain_order="left_right")


def _bytes(table: pl.DataFrame) -> pl.Expr:
    return pl.col("variant_id").str.len_bytes() + 45 if "pos" in table else pl.lit(40)


def _likeliest(sets: pl.DataFrame) -> pl.DataFrame:
    """As many of each set's likeliest members as there is room for, the same for every set."""
    place = pl.col("pip").rank("ordinal", descending=True).over("row", "cs_id")
    sets = sets.with_columns(place=place).filter(pl.col("place") <= _MOST_MEMBERS)
    fitting = pl.col("place").filter(_bytes(sets).cum_sum() > RELATED_BYTES).min()
    too_many = sets.sort("place").select(fitting).item() or _MOST_MEMBERS + 1
    return sets.filter(pl.col("place") < max(too_many, 2)).sort("row", "cs_id", "place")


def _columns(name: str, table: pl.DataFrame) -> list[dict[str, Any]]:
    """Where they do not all fit, the last genes lose their rows whole."""
    size = (_bytes(table) + 0 * pl.col("row")).cum_sum()
    table = table.with_columns(size=size).filter(pl.col("size").max().over("row") <= RELATED_BYTES)
    return [column_data(table, c) for c in (_ROW, *_COLUMNS[name]) if c.name in table]
