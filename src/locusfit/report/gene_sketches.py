"""The sketches that a scan's page holds, thinned to fit its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from locusfit.kernels.locus_plot import OUTLINE_BINS
from locusfit.qtl.inspect.genotype_groups import GROUP
from locusfit.qtl.inspect.leads import Leads
from locusfit.qtl.inspect.loci import sketches_of
from locusfit.qtl.inspect.sketches import FULL_HEIGHT, FULL_OUTLINE, POINT, POINTS_PER_NAME
from locusfit.report.disclosure import shareable_groups

_FEWEST_POINTS = 24
_BYTES_OF_NUMBERS, _BYTES_OF_NAME, _BYTES_OF_END = 60, 25, 10
_BASE64 = 4 / 3


def thinnest_bytes(populations: int) -> float:
    """About the size of a sketch with the fewest points, and three groups in each population."""
    packed = OUTLINE_BINS + _FEWEST_POINTS * POINT.itemsize + 3 * populations * GROUP.itemsize
    return _BYTES_OF_NUMBERS + _BYTES_OF_NAME * _FEWEST_POINTS // POINTS_PER_NAME + _BASE64 * packed


def page_sketches(
    context: Leads, wanted: pl.DataFrame, keys: Sequence[str], room: float
) -> dict[int, list[Any]]:
    """By `row`, what sketch.js unpacks, in about `room` bytes.

    All are thinned alike. If even the thinnest are too many, the last of `wanted` go without.
    """
    wanted = wanted.head(int(room / thinnest_bytes(0)))
    if wanted.is_empty():
        return {}
    table = _found(context, wanted, keys)
    table = table.with_columns(groups=shareable_groups(table))
    fixed = _BYTES_OF_NUMBERS + _BASE64 * (OUTLINE_BINS + table["groups"].bin.size().to_numpy())
    name = np.mean(table["variant_id"].str.len_bytes().to_numpy()) + 3
    ends = _BYTES_OF_END * table["ends"].is_not_null().to_numpy()
    per_point = _BASE64 * POINT.itemsize + name / POINTS_PER_NAME + ends
    count = table["count"].to_numpy()
    most = int(count.max())
    while most > _FEWEST_POINTS and (fixed + np.minimum(count, most) * per_point).sum() > room:
        most = max(most - 4, _FEWEST_POINTS)
    table = table.filter(np.cumsum(fixed + np.minimum(count, most) * per_point) <= room)
    kept = pl.col("count").clip(upper_bound=most)
    entries = table.with_columns(outline=_outlines(table, most)).select(
        "first",
        "last",
        pl.col("mlog10p").round(3),
        (-pl.col("pval_nominal_threshold").clip(1e-300).log10()).round(3),
        pl.col("points").bin.head(most * POINT.itemsize).bin.encode("base64"),
        pl.col("outline", "groups").bin.encode("base64"),
        pl.col("names").list.head(most // POINTS_PER_NAME).list.head(kept),
        pl.col("ends").list.head(kept),
    )
    return dict(zip(table["row"], map(list, entries.rows()), strict=True))


def _found(context: Leads, wanted: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The rows beside their sketches: the scan's own where it left them, and otherwise new."""
    wanted, parts = wanted.with_row_index("_order"), []
    if (made := context.result._sketches) is not None:
        parts.append(wanted.join(made.drop("group_id", strict=False), keys))
        wanted = wanted.join(made, keys, "anti", maintain_order="left")
    if len(wanted):
        parts.append(wanted.hstack(sketches_of(context, wanted.to_dicts())))
    no_ends = pl.DataFrame(schema={"ends": pl.List(pl.Int64)})
    return pl.concat([*parts, no_ends], how="diagonal_relaxed").sort("_order")


def _outlines(table: pl.DataFrame, most: int) -> pl.Series:
    """Each outline, raised to cover the points after the first `most`."""
    dropped = [points[most * POINT.itemsize :] for points in table["points"].to_list()]
    points = np.frombuffer(b"".join(dropped), POINT)
    row = np.repeat(np.arange(len(table)), np.maximum(table["count"].to_numpy() - most, 0))
    span = (table["last"] - table["first"] + 1).to_numpy()
    outlines = np.frombuffer(bytearray().join(table["outline"].to_list()), np.uint8)
    heights = np.ceil(points["height"] * (FULL_OUTLINE / FULL_HEIGHT) - 1e-9).astype(np.uint8)
    bins = points["offset"].astype(np.int64) * OUTLINE_BINS // span[row]
    np.maximum.at(outlines, row * OUTLINE_BINS + bins, heights)
    return pl.Series([own.tobytes() for own in outlines.reshape(-1, OUTLINE_BINS)], dtype=pl.Binary)
