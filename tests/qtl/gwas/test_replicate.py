"""Replication between two halves of a simulated study."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf


@pytest.fixture(scope="module")
def halves():
    """In the second half, every other gene's expression is shuffled, and so has no eQTL."""
    made = lf.simulate_study(samples=600, variants=2_000, genes=300, egene_share=1)
    first, second = made.samples[:300], made.samples[300:]
    values = made.expression[list(second)].to_numpy(writable=True)
    values[::2] = np.random.default_rng(0).permuted(values[::2], axis=1)
    expression = made.expression[:, :4].hstack(pl.DataFrame(values, second, orient="row"))
    options = {"window": 100_000, "kinship": "none"}
    ours = lf.map_cis(made.study(samples=first), permutations=200, **options)
    return ours, lf.map_cis(
        made.study(phenotypes=expression), permutations=0, all_pairs=True, **options
    )


@pytest.fixture(scope="module")
def found(halves):
    return lf.replicate(*halves)


def test_pi1_and_signs(halves, found):
    leads = halves[0].genes.filter("significant")
    plain = leads.join(halves[1].pairs, ["phenotype_id", "variant_id"])
    assert found.run["num_pairs"] == len(plain) > 200
    assert found.pi1 == pytest.approx(1 - 2 * (plain["pval_nominal_right"] > 0.5).mean())
    assert found.pi1 == pytest.approx(0.5, abs=0.12)
    assert found.sign_agreement == (plain["slope"] * plain["slope_right"] > 0).mean()
    assert found.run["sign_agreement_nominal"] > 0.95


def test_other_layouts(halves, found):
    pairs = halves[1].pairs.reverse()
    place = pl.concat_str(
        "chrom", "pos", "effect_allele", "other_allele", pl.lit("b38"), separator="_"
    )
    gtex = pairs.select(
        "pval_nominal", "slope_se", gene_id="phenotype_id", variant_id=place, slope=-pl.col("slope")
    )
    assert_frame_equal(lf.replicate(halves[0], gtex).table, found.table)
    bare = lf.replicate(halves[0], pairs["phenotype_id", "variant_id", "slope", "pval_nominal"])
    assert (bare.pi1, bare.sign_agreement) == (found.pi1, None) and "no effect allele" in str(bare)


def test_significant_pairs_alone_give_no_pi1(halves):
    result = lf.replicate(halves[0], halves[1].pairs.filter(pl.col("pval_nominal") < 1e-4))
    assert result.pi1 is None and result.sign_agreement > 0.99


def test_refusals(halves):
    ours, theirs = halves
    for table, message in (
        (theirs.pairs.with_columns(pl.col("pos") + 35_123), "another genome build"),
        (theirs.pairs.with_columns(pl.col("phenotype_id") + "x"), "none of the"),
        (theirs.pairs.drop("phenotype_id"), "--column phenotype_id"),
        (pl.concat([theirs.pairs, theirs.pairs.with_columns(pl.col("slope") / 2)]), "tissues"),
        (ours, "--all-pairs"),
    ):
        with pytest.raises(lf.InputError, match=message):
            lf.replicate(ours, table)


def test_the_command(cli, halves, found, tmp_path):
    assert cli("replicate", halves[0].folder, halves[1].folder, "-o", tmp_path / "out").status == 0
    loaded = lf.load_replication(tmp_path / "out")
    assert_frame_equal(loaded.table, found.table)
    assert loaded.pi1 == found.pi1 and "report.html" in loaded.run["files"]
    assert cli("plot", tmp_path / "out", "-o", tmp_path / "figure.png").status == 0
