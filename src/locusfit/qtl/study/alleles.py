"""Matches another study's variants to ours, by position and alleles, and turns their signs."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, Self

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints

Strand = Literal["same", "opposite", "mixed"]

NO_ALLELE = -1
_CODES = {"A": 0, "C": 1, "G": 2, "T": 3, "I": 4, "D": 5}  # a base's complement is 3 less it
_INSERTED, _DELETED, _FIRST_HASH = 4, 5, 8
_STRAY_SHARE = 0.01  # of variants on the other strand, in a file that is on one strand
_TELLING_MAF = 0.4
_FREQUENCY_GAP = 0.3


class Match(IntEnum):
    """What became of a row of the other study. Of several outcomes, the last listed holds."""

    UNSEEN = 0
    ABSENT = 1
    OTHER_ALLELES = 2
    REPEATED = 3
    AMBIGUOUS = 4
    POSITION = 5
    STRAND = 6
    SWAPPED = 7
    SAME = 8


MATCH_WORDS = {
    Match.SAME: "matched",
    Match.SWAPPED: "matched, alleles swapped",
    Match.STRAND: "matched on the other strand",
    Match.POSITION: "matched, with no alleles to check",
    Match.AMBIGUOUS: "matched, but A/T or C/G of unknown strand, so without a sign",
    Match.REPEATED: "repeated, or fits several variants",
    Match.OTHER_ALLELES: "other alleles",
}


def allele_code(name: str) -> pl.Expr:
    """A number for each allele, whatever its letter case."""
    upper = pl.col(name).cast(pl.String).str.to_uppercase()
    hashed = (upper.hash() % (1 << 30) + _FIRST_HASH).cast(pl.Int32)
    code = upper.replace_strict(_CODES, default=hashed, return_dtype=pl.Int32)
    return pl.when(upper.is_null()).then(NO_ALLELE).otherwise(code).alias(name)


def coded_alleles(table: pl.DataFrame) -> list[pl.Expr]:
    return [
        allele_code(name) if name in table.columns else pl.lit(NO_ALLELE, pl.Int32).alias(name)
        for name in ("effect_allele", "other_allele")
    ]


@dataclass(frozen=True)
class SitePairs:
    """Every pair of one of our `site`s and one of their `row`s at the same position.

    `forward` is 1 where the alleles agree as written, -1 where they are swapped, and else 0.
    `reverse` is the same for their complements.
    """

    site: Ints
    row: Ints
    forward: Ints
    reverse: Ints
    unnamed: Bools

    @classmethod
    def of(cls, sites: pl.DataFrame, theirs: pl.DataFrame) -> Self:
        """`theirs` is in order of `pos`, and has coded alleles."""
        pos, known = sites["pos"].to_numpy(), theirs["pos"].to_numpy()
        first = known.searchsorted(pos)
        counts = known.searchsorted(pos, "right") - first
        site = np.repeat(np.arange(len(pos)), counts)
        row = np.arange(len(site)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        effect, other = (theirs[k].to_numpy()[row] for k in ("effect_allele", "other_allele"))
        own = sites.select("effect_allele", "other_allele")[site]
        ours = [column.to_numpy() for column in own.with_columns(coded_alleles(own))]
        forward = _orientation(effect, other, *ours)
        if (indel := (effect == _INSERTED) | (effect == _DELETED)).any():
            sizes = own.select(pl.all().str.len_bytes().cast(pl.Int64).fill_null(0)).to_numpy()
            longer = np.sign(sizes[:, 0] - sizes[:, 1]) * np.where(effect == _INSERTED, 1, -1)
            forward = np.where(indel & (forward == 0), longer, forward)
        is_snp = (effect >= 0) & (effect < 4) & (other < 4)
        turned = _orientation(3 - effect, np.where(other < 0, other, 3 - other), *ours)
        unnamed = (effect == NO_ALLELE) | ((ours[0] == NO_ALLELE) & (ours[1] == NO_ALLELE))
        return cls(site, row, forward * ~unnamed, turned * is_snp * ~unnamed, unnamed)

    @property
    def fits(self) -> Bools:
        return (self.forward != 0) | (self.reverse != 0) | self.unnamed

    def on_strand(self, strand: Strand) -> Bools:
        """The pairs that fit without a departure from the file's strand."""
        return ((self.reverse if strand == "opposite" else self.forward) != 0) | self.unnamed

    def oriented(self, af: Floats, their_af: Floats, strand: Strand) -> tuple[Ints, Ints]:
        """Each pair's sign, or 0 where that is not known, and its `Match`. The frequencies are
        those of each pair's two effect alleles, or NaN."""
        forward, reverse = self.forward, self.reverse
        usual, unusual = (reverse, forward) if strand == "opposite" else (forward, reverse)
        sign = np.where(usual != 0, usual, unusual)
        palindromic = (forward != 0) & (reverse != 0)
        turned = np.where(sign > 0, their_af, 1 - their_af)
        telling = np.minimum(np.abs(turned - 0.5), np.abs(af - 0.5)) > 0.5 - _TELLING_MAF
        contrary = telling & ((turned > 0.5) != (af > 0.5))
        if strand == "mixed":
            sign = np.where(palindromic, np.where(contrary, -sign, sign) * telling, sign)
        else:
            sign = sign * ~(palindromic & contrary & (np.abs(turned - af) > _FREQUENCY_GAP))
        kind = np.select(
            [self.unnamed, ~self.fits, sign == 0, sign != forward, sign < 0],
            [Match.POSITION, Match.OTHER_ALLELES, Match.AMBIGUOUS, Match.STRAND, Match.SWAPPED],
            Match.SAME,
        ).astype(np.int8)
        return sign, kind


def _orientation(effect: Ints, other: Ints, our_effect: Ints, our_other: Ints) -> Ints:
    alone = other == NO_ALLELE
    same = (effect == our_effect) & (alone | (other == our_other))
    swapped = (effect == our_other) & (alone | (other == our_effect))
    return same.astype(np.int8) - swapped


def strand_of(found: Iterable[SitePairs]) -> Strand:
    """The strand that the variants which can show it are on. With none, it is taken as ours."""
    same = opposite = 0
    for each in found:
        plain = (each.forward != 0) & (each.reverse == 0)
        same += int(plain.sum())
        # At a site with three alleles, the third can look like the other strand.
        explained = np.isin(each.site, each.site[plain]) | np.isin(each.row, each.row[plain])
        opposite += int(((each.reverse != 0) & (each.forward == 0) & ~explained).sum())
    if opposite <= _STRAY_SHARE * (same + opposite):
        return "same"
    return "opposite" if same <= _STRAY_SHARE * (same + opposite) else "mixed"


@dataclass(frozen=True)
class Alignment:
    """For each of our sites, their `row` or -1, and the `sign` that turns its z to our effect
    allele, or 0 where that is not known. `outcome` is a `Match` for each of their rows."""

    row: Ints
    sign: Ints
    outcome: Ints


def align(sites: pl.DataFrame, af: Floats, theirs: pl.DataFrame, strand: Strand) -> Alignment:
    """`af` is the frequency of each site's effect allele, or NaN."""
    found = SitePairs.of(sites, theirs)
    site, row = found.site, found.row
    given = theirs["af"].to_numpy()[row] if "af" in theirs.columns else np.full(len(row), np.nan)
    sign, kind = found.oriented(af[site], given, strand)
    kept = np.flatnonzero(found.fits)
    if _repeats(site[kept]).any() or _repeats(row[kept]).any():
        exact = found.on_strand(strand)
        taken = np.isin(site, site[exact]) | np.isin(row, row[exact])
        kind[~exact & taken] = Match.OTHER_ALLELES
        kept = np.flatnonzero(found.fits & (exact | ~taken))
        kind[kept], before = Match.REPEATED, kind.copy()
        z = theirs["z"].to_numpy()[row[kept]] * np.where(sign[kept], sign[kept], 1)
        copies = pl.DataFrame({"site": site[kept], "z": z}).select(pl.struct("site", "z"))
        kept = kept[copies.to_series().is_first_distinct().to_numpy()]
        kept = kept[~(_repeats(site[kept]) | _repeats(row[kept]))]
        kind[kept] = before[kept]
    rows, signs = np.full(len(sites), -1), np.zeros(len(sites), np.int8)
    rows[site[kept]], signs[site[kept]] = row[kept], sign[kept]
    outcome = np.full(len(theirs), Match.ABSENT, np.int8)
    np.maximum.at(outcome, row, kind)
    return Alignment(rows, signs, outcome)


def _repeats(indices: Ints) -> Bools:
    return np.bincount(indices)[indices] > 1
