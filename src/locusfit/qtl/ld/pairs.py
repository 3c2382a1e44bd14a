"""Pairs of variants in linkage disequilibrium, and the proxies of one variant."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from locusfit.io.genotypes.source import VariantBlock
from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.ld.reference import ROUNDING, Centred, LdReference, tiles

_SIDE = {
    "variant_id": pl.String,
    "pos": pl.Int64,
    "effect_allele": pl.String,
    "other_allele": pl.String,
    "af": pl.Float64,
}
PAIR_SCHEMA = {
    "chrom": pl.String,
    **{f"{name}_{side}": kind for side in "ab" for name, kind in _SIDE.items()},
    "r": pl.Float64,
    "r2": pl.Float64,
}


def pairs_within(
    reference: LdReference,
    span: tuple[str, int, int],
    window: int,
    min_r2: float,
    workers: Workers,
    advance: Advance,
) -> Iterator[pl.DataFrame]:
    """Each pair once, in order of position. Only the tiles of one window are held."""
    upcoming = (tile for variants in reference.read(*span) for tile in tiles(variants))
    held: list[VariantBlock] = []

    def from_tile(index: int) -> pl.DataFrame:
        return _linked(held[index], held[index:], window, min_r2, later_only=True)

    while True:
        while len(held) <= workers.threads or _reaches(held[workers.threads - 1], held[-1], window):
            if (tile := next(upcoming, None)) is None:
                break
            held.append(tile)
        if not held:
            return
        yield from workers.map(from_tile, range(min(workers.threads, len(held))))
        advance(sum(map(len, held[: workers.threads])))
        del held[: workers.threads]


def _reaches(tile: VariantBlock, later: VariantBlock, window: int) -> bool:
    return bool(later.pos[-1] - tile.pos[-1] <= window)


def proxies_of(
    reference: LdReference,
    variant: VariantBlock,
    span: tuple[str, int, int],
    window: int,
    min_r2: float,
) -> pl.DataFrame:
    """The others within the window and the span, strongest first and then nearest."""
    chrom, start, end = span
    pos = int(variant.pos[0])
    parts = [
        _linked(variant, tiles(others), window, min_r2, later_only=False)
        for others in reference.read(chrom, max(start, pos - window), min(end, pos + window))
    ]
    return (
        pl.concat([pl.DataFrame(schema=PAIR_SCHEMA), *parts])
        .filter(pl.col("variant_id_a") != pl.col("variant_id_b"))
        .sort(-pl.col("r2").round(12), (pl.col("pos_b") - pos).abs(), maintain_order=True)
    )


def _linked(
    tile: VariantBlock, others: Sequence[VariantBlock], window: int, min_r2: float, later_only: bool
) -> pl.DataFrame:
    centred = Centred(tile.values)
    parts, order = [pl.DataFrame(schema=PAIR_SCHEMA)], [np.zeros(0, np.intp)]
    for whole in others:
        other = whole[: int(whole.pos.searchsorted(tile.pos[-1] + window, "right"))]
        if not len(other):
            break
        r = centred.correlations(Centred(other.values))
        a, b = np.nonzero(r * r >= min_r2 - ROUNDING)
        kept = np.abs(other.pos[b] - tile.pos[a]) <= window
        if later_only and whole is tile:
            kept &= b > a
        a, b = a[kept], b[kept]
        found = r[a, b].clip(-1, 1)
        sides = (
            tile.sites.select("chrom", pl.col(*_SIDE).name.suffix("_a"))[a],
            other.sites.select(pl.col(*_SIDE).name.suffix("_b"))[b],
        )
        parts.append(sides[0].hstack(sides[1]).with_columns(r=found, r2=found**2))
        order.append(a)
    return pl.concat(parts)[np.argsort(np.concatenate(order), kind="stable")]
