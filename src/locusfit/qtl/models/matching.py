"""Finds the variants of expression models among new genotypes, and which allele those count."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from locusfit.errors import InputError, counted, listing
from locusfit.io.genotypes.reading import is_called
from locusfit.io.genotypes.source import VariantBlock
from locusfit.qtl.study.alleles import Match, SitePairs, Strand, coded_alleles, strand_of

OUTCOME_SCHEMA = {
    "variant_id": pl.String,
    "match": pl.String,
    "used": pl.Boolean,
    # Both are null where the alleles are named, or the frequency is too near a half to tell.
    "other_side": pl.Boolean,  # of a half
    "mirrored": pl.Boolean,  # near 1 less the model's; also null with too few calls
}
_WORDS = {
    Match.SAME: "found",
    Match.SWAPPED: "found with alleles swapped",
    Match.STRAND: "found on the other strand",
    Match.POSITION: "matched by ID, with no alleles to check",
    Match.AMBIGUOUS: "left out: A/T or C/G of unknown strand",
}
_MIRRORED = "left out: no alleles, and the other allele's frequency"
_FEWEST_CALLS = 25  # for a frequency that says something by itself
_TELLING_MAF, _NEAR = 0.35, 0.1
_MOST_MIRRORED = 0.1  # drift between ancestries mirrors fewer
_FEWEST_VARIANTS = 20  # for the frequencies of a few samples to say something together

# PLINK writes no first allele for a variant that nobody in the file carries.
_ONE_ALLELE = pl.col("effect_allele").is_null() & pl.col("other_allele").is_not_null()


def with_frequencies(block: VariantBlock, ploidy: int) -> pl.DataFrame:
    """The variants that have any call, with their `site` in the block, `calls` and `af`."""
    called = is_called(block.values)
    calls, copies = called.sum(1), block.values.sum(1, dtype=float, where=called)
    sites = block.sites.with_columns(calls=calls, af=copies / np.maximum(calls, 1) / ploidy)
    return sites.with_row_index("site").filter(pl.col("calls") > 0)


def strand_of_genotypes(regions: Iterable[tuple[pl.DataFrame, pl.DataFrame]]) -> Strand:
    """From each region's weights and the genotypes' sites there."""
    return strand_of(_pairs(weights.unique("variant_id"), sites) for weights, sites in regions)


def match(weights: pl.DataFrame, sites: pl.DataFrame, strand: Strand) -> pl.DataFrame:
    """`OUTCOME_SCHEMA` for each variant that some `site` fits, and whether that is `swapped`.

    Where a side names no alleles, the IDs must agree.
    """
    variants = weights.unique("variant_id", maintain_order=True)
    pairs = _pairs(variants, sites)
    ours, theirs = variants[pairs.site], sites[pairs.row]
    af, their_af = ours["af"].to_numpy(), theirs["af"].to_numpy()
    enough, turned = theirs["calls"].to_numpy() >= _FEWEST_CALLS, theirs.select(_ONE_ALLELE)
    turn = 1 - 2 * turned.to_series().to_numpy()
    # On one strand frequencies are not asked, so that a prediction does not depend on the others.
    asked = np.where(enough & (strand == "mixed"), 0.5 + turn * (their_af - 0.5), np.nan)
    sign, kind = pairs.oriented(af, asked, strand)
    sign = sign * turn
    kind = np.where(kind >= Match.SWAPPED, np.where(sign < 0, Match.SWAPPED, Match.SAME), kind)
    table = pl.DataFrame(
        {
            "variant_id": ours["variant_id"],
            "site": theirs["site"],
            "kind": kind,
            "swapped": sign < 0,
            "same_id": ours["variant_id"] == theirs["variant_id"],
            "on_strand": pairs.on_strand(strand) & ~pairs.unnamed,
            "telling": pairs.unnamed & (np.minimum(af, 1 - af) < _TELLING_MAF),
            "enough": enough,
            "other_side": (af - 0.5) * (their_af - 0.5) < 0,
            "mirrored": np.abs(their_af - (1 - af)) < _NEAR,
        }
    )
    mirrored, words = pl.col("mirrored").fill_null(False), {int(k): v for k, v in _WORDS.items()}
    return (
        table.filter(pairs.fits & (~pairs.unnamed | table["same_id"].to_numpy()))
        .sort("on_strand", "kind", "same_id", descending=True, maintain_order=True)
        .unique("variant_id", keep="first", maintain_order=True)
        .with_columns(
            pl.when("telling").then("other_side"), pl.when("telling", "enough").then("mirrored")
        )
        .with_columns(
            match=pl.when(mirrored)
            .then(pl.lit(_MIRRORED))
            .otherwise(pl.col("kind").replace_strict(words, return_dtype=pl.String)),
            used=~mirrored & (pl.col("kind") != int(Match.AMBIGUOUS)),
        )
        .select(*OUTCOME_SCHEMA, "site", "swapped")
    )


def refuse_other_coding(outcomes: pl.DataFrame) -> None:
    """Where frequencies show that files without alleles count different ones, the variants whose
    frequency cannot show it are in doubt too."""
    mirrored, other_side = outcomes["mirrored"], outcomes["other_side"]
    if mirrored.sum() > max(1, _MOST_MIRRORED * mirrored.count()):
        contrary = mirrored
    elif other_side.count() >= _FEWEST_VARIANTS and other_side.sum() > other_side.count() / 2:
        contrary = other_side
    else:
        return
    names = outcomes["variant_id"].filter(contrary)
    raise InputError(
        f"By their frequencies, the genotypes count the other allele than the models at "
        f"{len(names):,} of {counted(contrary.count(), 'variant')} ({listing(names, 3)}), and one "
        "of the two names no alleles. Add ref and alt to --variant-positions, for train too if "
        "it had none."
    )


def _pairs(variants: pl.DataFrame, sites: pl.DataFrame) -> SitePairs:
    """A site with one allele is compared as if it counted that."""
    alleles = sites.select(
        "pos",
        effect_allele=pl.coalesce("effect_allele", "other_allele"),
        other_allele=pl.when(~_ONE_ALLELE).then("other_allele"),
    )
    return SitePairs.of(variants, alleles.with_columns(coded_alleles(alleles)))
