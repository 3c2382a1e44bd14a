"""The rules for variants' positions and IDs, the same for every format."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from locusfit.arrays import Array, Ints
from locusfit.errors import InputError
from locusfit.io.chromosomes import chromosome_key, chromosome_order
from locusfit.io.genotypes.source import SITE_SCHEMA

MAX_POSITION = 1 << 33
UNPLACED = "no position"
DUPLICATE = "duplicate of another record"
SITE_ORDER = ("pos", "end", "variant_id")

_ID = pl.col("variant_id")
_ALLELES = pl.concat_str("other_allele", "effect_allele", separator=":", ignore_nulls=True)
_PLACE = pl.concat_str(
    "chrom", "pos", pl.coalesce("label", _ALLELES), separator=":"
).str.strip_suffix(":")


def _named(text: pl.Series, *placeholders: str) -> pl.Series:
    """With null for each placeholder. Most columns have none, and are not copied."""
    for word in ("", ".", *placeholders):
        if (found := text == word).any():
            text = text.set(found.fill_null(False), None)
    return text


def placed_sites(sites: pl.DataFrame, first_row: int, where: object) -> pl.DataFrame:
    """The sites that have a position, each with an ID and the `row` that holds its values."""
    schema = {**SITE_SCHEMA, "label": pl.String}
    sites = sites.select(
        *(
            (pl.col(name) if name in sites.columns else pl.lit(None)).cast(kind).alias(name)
            for name, kind in schema.items()
        ),
        row=pl.int_range(first_row, first_row + sites.height, dtype=pl.Int64),
    )
    chroms = sites["chrom"].rle().struct.field("value").unique()
    if nowhere := [name for name in chroms.drop_nulls() if chromosome_key(name) in ("", ".", "0")]:
        sites = sites.filter(~pl.col("chrom").is_in(nowhere))
    sites = sites.filter(pl.col("pos") > 0, pl.col("chrom").is_not_null())
    sites = sites.with_columns(
        _named(sites["variant_id"]),
        _named(sites["effect_allele"], "0"),
        _named(sites["other_allele"], "0"),
        end=pl.max_horizontal("pos", "end"),
    )
    if (far := sites.filter(pl.col("end") > MAX_POSITION)).height:
        raise InputError(
            f"{where} has a variant at {far['chrom'][0]}:{far['end'][0]}, past the limit of "
            f"{MAX_POSITION:,} bases. Check its position."
        )
    return sites.with_columns(_ID.fill_null(_PLACE)) if sites["variant_id"].has_nulls() else sites


def told_apart(
    sites: pl.DataFrame, repeated: pl.Series, values_of: Callable[[Ints], Array]
) -> pl.DataFrame:
    """Add the place and alleles to each repeated ID.

    Records that still agree are dropped if their values do too. Otherwise they are numbered in
    the order of their values, which does not depend on the order of the file.
    """
    if not repeated.any():
        return sites
    longer = pl.when(_ID != _PLACE).then(pl.concat_str(_ID, _PLACE, separator=":")).otherwise(_ID)
    renamed, others = (
        sites.filter(repeated).with_columns(variant_id=longer),
        sites.filter(~repeated),
    )
    taken = others["variant_id"].is_in(renamed["variant_id"].implode())
    renamed, others = pl.concat([renamed, others.filter(taken)]), others.filter(~taken)
    clashes = renamed["variant_id"].is_duplicated()
    if not clashes.any():
        return pl.concat([others, renamed])
    twins = renamed.filter(clashes)
    content = [row.tobytes() for row in values_of(twins["row"].to_numpy())]
    number = pl.int_range(1, pl.len() + 1).over(_ID)
    twins = (
        twins.with_columns(content=pl.Series(content, dtype=pl.Binary))
        .unique(["variant_id", "content"])
        .sort("content")
        .with_columns(
            variant_id=pl.when(number > 1).then(pl.format("{}#{}", _ID, number)).otherwise(_ID)
        )
    )
    return pl.concat([others, renamed.filter(~clashes), twins.drop("content")])


def overlapping(sites: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    """The sites of one chromosome that overlap a region, in the order of a block."""
    sites = sites.filter(pl.col("pos") <= end, pl.col("end") >= start)
    return sites if (np.diff(sites["pos"].to_numpy()) > 0).all() else sites.sort(SITE_ORDER)


def block_sites(sites: pl.DataFrame, chrom: str) -> pl.DataFrame:
    return sites.with_columns(chrom=pl.lit(chrom, pl.String)).select(*SITE_SCHEMA)


def chromosome_names(spellings: Counter[str]) -> dict[str, str]:
    """For each chromosome's key, its commonest spelling; in the order of the genome."""
    names = {
        chromosome_key(name): name for name in sorted(spellings, key=lambda n: (spellings[n], n))
    }
    return {key: names[key] for key in sorted(names, key=chromosome_order)}
