"""Matching variants: swaps, strands, palindromes, indels and repeats."""

import numpy as np
import polars as pl
import pytest

from locusfit.qtl.study.alleles import Match, SitePairs, align, coded_alleles, strand_of


def table(pairs, **more):
    effect, other = zip(*(pair.split("/") for pair in pairs), strict=True)
    frame = pl.DataFrame({"effect_allele": effect, "other_allele": other, "pos": 1, **more})
    return frame.with_columns(pl.col("^.*allele$").replace("", None))


def aligned(ours, theirs, strand="same", af=0.2, their_af=np.nan):
    rows = table(theirs, z=np.arange(len(theirs)) + 1.0, af=their_af)
    return align(
        table(ours), np.full(len(ours), af), rows.with_columns(coded_alleles(rows)), strand
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "sign", "outcome"),
    [
        ("A/G", "a/g", 1, Match.SAME),
        ("A/G", "G/A", -1, Match.SWAPPED),
        ("A/G", "T/C", 1, Match.STRAND),
        ("A/G", "C/T", -1, Match.STRAND),
        ("A/G", "A/C", 0, Match.OTHER_ALLELES),
        ("A/G", "G/", -1, Match.SWAPPED),
        ("A/G", "/", 0, Match.POSITION),
        ("/", "A/G", 0, Match.POSITION),
        ("A/T", "T/A", -1, Match.SWAPPED),
        ("TG/T", "T/TG", -1, Match.SWAPPED),
        ("TG/T", "TGG/T", 0, Match.OTHER_ALLELES),
        ("TG/T", "I/D", 1, Match.SAME),
        ("T/TG", "I/D", -1, Match.SWAPPED),
        ("A/G", "I/D", 0, Match.OTHER_ALLELES),
    ],
)
def test_one_variant(ours, theirs, sign, outcome):
    found = aligned([ours], [theirs])
    assert (found.sign[0], found.outcome[0]) == (sign, outcome)
    assert (found.row[0] < 0) == (outcome == Match.OTHER_ALLELES)


@pytest.mark.parametrize(
    ("strand", "af", "their_af", "sign"),
    [
        ("same", 0.5, 0.5, 1),
        ("same", 0.2, 0.8, 0),
        ("opposite", 0.2, 0.8, -1),
        ("mixed", 0.2, 0.25, 1),
        ("mixed", 0.2, 0.75, -1),
        ("mixed", 0.45, 0.45, 0),
        ("mixed", 0.2, np.nan, 0),
    ],
)
def test_palindromes(strand, af, their_af, sign):
    found = aligned(["A/T"], ["A/T"], strand, af, their_af)
    assert (found.row[0], found.sign[0]) == (0, sign)


def test_each_allele_of_a_site_finds_its_own_row():
    found = aligned(["C/A", "G/A"], ["A/G", "T/C", "C/A"])
    assert found.row.tolist() == [2, 0] and found.sign.tolist() == [1, -1]


def test_what_could_be_either_is_left_out():
    assert aligned(["A/G"], ["A/G", "A/G"]).outcome.tolist() == [Match.REPEATED] * 2
    assert aligned(["TG/T", "T/TG"], ["TG/T"]).row.tolist() == [-1, -1]


@pytest.mark.parametrize(("flipped", "strand"), [(1, "same"), (50, "mixed"), (200, "opposite")])
def test_strand(flipped, strand):
    ours = table(["A/G"] * 200, pos=range(200))
    theirs = table(["T/C"] * flipped + ["A/G"] * (200 - flipped), pos=range(200))
    assert strand_of([SitePairs.of(ours, theirs.with_columns(coded_alleles(theirs)))]) == strand
