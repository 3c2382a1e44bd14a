"""Long linkage and sparse markers: what counts as distant, and what as a hotspot."""

import numpy as np
import polars as pl
import pytest

import locusfit as lf
from locusfit.qtl.trans.genome import GenomeAxis
from locusfit.qtl.trans.hotspots import Binning, hotspot_table

ANIMALS, MARKERS = 200, 500
NAMES = [f"F{k}" for k in range(ANIMALS)]
CHROM, POS = np.arange(MARKERS) // 50 + 1, (np.arange(MARKERS) % 50 + 1) * 2_000_000
QUICK = {"permutations": 200, "hotspot_permutations": 99, "kinship": "none"}


def f2_calls(rng):
    chance = np.where(POS[0] == POS, 0.5, 0.02)[:, None]
    return ((rng.random((2, MARKERS, ANIMALS)) < chance).cumsum(1) % 2).sum(0)


def sixteen_founders(rng):
    """Each chromosome is a mosaic of theirs, so distant markers have a mean r² of only 0.05."""
    founders = rng.random((MARKERS, 16)) < 0.4
    starts = (rng.random((2, MARKERS, ANIMALS)) < 0.03) | (POS[0] == POS)[:, None]
    last = np.maximum.accumulate(starts * np.arange(MARKERS)[:, None], axis=1)
    origins = np.take_along_axis(rng.integers(16, size=starts.shape), last, 1)
    return np.take_along_axis(founders[None], origins, 2).sum(0)


def two_ancestries(rng):
    """Unlinked markers, with a mean r² of about 0.05 through their frequencies alone."""
    return rng.binomial(2, rng.uniform(0.1, 0.9, (MARKERS, 2)).repeat(ANIMALS // 2, axis=1))


def cross(causal, homes, pos=POS, breed=f2_calls):
    """Gene k lies at marker `homes[k]`, and has an eQTL at `causal[k]`."""
    rng = np.random.default_rng(0)
    calls = breed(rng).astype(np.int8)
    sites = pl.DataFrame(
        {"variant_id": [f"v{k}" for k in range(MARKERS)], "chrom": CHROM.astype(str), "pos": pos}
    ).with_columns(effect_allele=pl.lit("G"), other_allele=pl.lit("A"))
    genes = sites[homes].select(
        pl.col("chrom").alias("#chr"),
        start=pl.col("pos") - 1,
        end="pos",
        phenotype_id=pl.format("g{}", pl.int_range(pl.len())),
    )
    values = calls[causal] + rng.normal(size=(len(causal), ANIMALS))
    expression = genes.hstack(pl.DataFrame(values, NAMES, orient="row"))
    return lf.read_study(lf.ArrayGenotypes(sites, calls, NAMES), expression)


@pytest.mark.parametrize("breed", [f2_calls, sixteen_founders])
def test_local_eqtls_of_a_cross_are_not_distant(tmp_path, breed):
    homes = np.arange(5, MARKERS, 12)
    causal = np.where(np.arange(len(homes)) < 10, (homes + 250) % MARKERS, homes)
    study, distant = cross(causal, homes, breed=breed), {f"g{k}" for k in range(10)}
    result = lf.map_trans(study, tmp_path, **QUICK)
    found = set(result.genes.filter("significant")["phenotype_id"])
    assert distant <= found and len(found - distant) <= 2
    assert set(result.genes["num_var"]) == {MARKERS - 50}
    assert "whole chromosome" in " ".join(str(lf.load_result(tmp_path)).split())
    again = lf.map_trans(study, exclude_cis=result.run["options"]["exclude_cis"], **QUICK)
    assert again.genes.equals(result.genes)
    asked = lf.map_trans(study, exclude_cis=5_000_000, **QUICK)
    assert asked.genes["significant"].mean() > 0.6 and "within 5,000,000 bp" in str(asked)


@pytest.mark.parametrize("window", [1000, 1_000_000])
def test_an_outbred_study_loses_5_mb_whatever_the_window(window):
    study = lf.simulate_study(samples=90, variants=1200, genes=6, chromosomes=2).study()
    result = lf.map_trans(study, permutations=0, window=window)
    assert result.run["options"]["exclude_cis"] == 5_000_000


def test_ancestry_is_not_linkage():
    result = lf.map_trans(cross([0], [0], breed=two_ancestries), permutations=0)
    assert result.run["options"]["exclude_cis"] == 5_000_000


def test_unrelated_eqtls_that_meet_are_no_hotspot():
    causal = np.r_[np.random.default_rng(1).integers(MARKERS, size=100), [222] * 15]
    bins = lf.map_trans(cross(causal, (causal + 250) % MARKERS), **QUICK).hotspots
    assert (bins["num_genes"] >= 2).sum() > 20
    assert bins.filter(pl.col("pval") <= 0.05)["chrom", "end"].rows() == [("5", 50_000_000)]


def test_scattered_leads_give_calibrated_hotspots_on_an_uneven_map():
    rng, binning = np.random.default_rng(2), Binning(1_000_000, 999)
    pos = rng.exponential(500_000, (10, 50)).cumsum(1).astype(int).ravel() + 1
    axis = GenomeAxis(cross([0], [0], pos).genotypes)
    tested = [binning.starts(np.array([axis.offsets[str(name)] for name in CHROM]), pos)]
    gaps = np.diff(pos.reshape(10, 50))
    nearest = (np.pad(gaps, ((0, 0), (1, 0))) + np.pad(gaps, ((0, 0), (0, 1)))).ravel()
    smallest = []
    for drawn in rng.choice(MARKERS, (400, 300), p=nearest / nearest.sum()):
        leads = pl.DataFrame({"chrom": CHROM[drawn].astype(str), "pos": pos[drawn]})
        smallest.append(hotspot_table(leads, axis, binning, np.zeros(999), tested)["pval"].min())
    assert 0.005 <= np.mean(np.array(smallest) <= 0.05) <= 0.08
