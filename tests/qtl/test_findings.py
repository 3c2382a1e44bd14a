"""What a run says about its inputs, and the defaults that users publish."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import locusfit as lf
from locusfit.stats.fdr import storey
from tests.qtl import plain
from tests.qtl.cohorts import SPACING, Cohort, kinds
from tests.report.scans import scan, strong_study


def test_a_swap_is_a_finding_without_a_report():
    _, values, study = strong_study()
    values[:, [4, 90]] = values[:, [90, 4]]
    result = scan(study(values), None, permutations=0, window=0)
    first, second = (result.study.samples[k] for k in (4, 90))
    assert kinds(result) == ["swap"]
    assert f"{first} fits {second}" in str(result)


@pytest.mark.parametrize(("offsets", "found"), [(0, []), (2, ["genome_build"]), (None, [])])
def test_leads_that_share_an_offset_show_another_build(offsets, found):
    cohort = Cohort.families(size=1, genes=80)
    cohort = cohort.but(anchors=np.tile(np.arange(10, 140, 13), 8))
    offsets = np.random.default_rng(0).integers(-5, 6, 80) if offsets is None else offsets
    assert kinds(lf.map_cis(cohort.with_effects(1.5, offsets).study(), permutations=0)) == found


def test_the_flank_of_a_distant_qtl_is_no_egene():
    cohort = Cohort.cross(genes=48).but(anchors=np.full(48, 100))
    kind, away = np.arange(48) % 3, 20_000_000 // SPACING
    cohort = cohort.with_effects((kind != 1)[:, None]).with_effects(1.3 * (kind > 0)[:, None], away)
    result = lf.map_cis(
        cohort.study(), permutations=300, fine_map=True, independent=True, report=True
    )
    assert "report.html" in result.run["files"]
    genes = result.genes.sort("phenotype_id")
    assert (genes["significant"] == (genes["peak"] == "local")).all() and "flank" in kinds(result)
    near, distant, both = (genes["peak"].to_numpy()[kind == k] for k in range(3))
    assert set(near) == {"local"} and set(distant) == {"flank"}
    assert np.mean(both == "local") > 0.8  # two linked QTLs can pass for one between them
    assert str(result).startswith(f"Found {len(genes.filter(peak='local'))} eGenes")
    flanks = genes.filter(kind == 1)
    assert (flanks["peak_pos"] - SPACING * (101 + away)).abs().max() < 5_000_000
    for table in (result.credible_sets, result.signals, result.significant_pairs):
        assert set(table["phenotype_id"]) == set(genes.filter(peak="local")["phenotype_id"])


def test_flanks_do_not_loosen_the_false_discovery_rate():
    cohort = Cohort.cross(genes=60).but(anchors=np.full(60, 100))
    cohort = cohort.with_effects(1.3 * (np.arange(60) < 30)[:, None], 20_000_000 // SPACING)
    genes = lf.map_cis(cohort.study(), permutations=300, qvalue_lambda=0, kinship="none").genes
    others = genes.filter(pl.col("peak").ne_missing("flank"))
    assert len(others) <= 32 and genes["qval"].count() == len(others)
    np.testing.assert_allclose(others["qval"], stats.false_discovery_control(others["pval_beta"]))


def test_the_default_slope_is_on_the_scale_of_rank_normal():
    toy = plain.Toy.make(samples=400)
    default, once = (
        toy.map(permutations=0, all_pairs=True, **o).pairs
        for o in ({}, {"transform": "rank-normal"})
    )
    strong = (once["pval_nominal"] < 1e-4).to_numpy()
    assert np.median((default["slope"] / once["slope"]).to_numpy()[strong]) == pytest.approx(
        1, abs=0.05
    )


@pytest.mark.parametrize("fdr", [0.05, 0.4])
def test_significant_means_a_small_q_even_where_nearly_all_are_real(fdr):
    p = np.random.default_rng(0).beta(0.2, 2.5, 3000)
    found = storey(p, fdr, 0.85)
    assert np.mean(p > 0.85) < 0.005 and np.mean(p <= found.cutoff) > 0.85
    assert np.array_equal(found.qvalues <= fdr, p <= found.cutoff)
    assert found.cutoff <= max(fdr, 0.25)


def test_the_summary_gives_the_null_share():
    result = plain.Toy.make().map()
    assert f"no effect, is {result.run['analyses'][0]['pi0']:.2g}." in str(result)


def test_mostly_zero_genes_never_beat_their_own_permutations():
    toy, rng = plain.Toy.make(samples=200, genes=400, variants=400), np.random.default_rng(1)
    calls = rng.permuted(np.arange(200) < rng.integers(5, 11, (400, 1)), axis=1).astype(float)
    values = rng.random((400, 200)) * (rng.random((400, 200)) < 0.2)
    toy = toy.but(calls=calls, values=values, covariates=np.empty((200, 0)))
    result = toy.map(permutations=2000, gene_alpha=0.01)
    tail = result.genes.filter(pl.col("pval_perm").is_between(2 / 2001, 0.02))
    assert len(tail) > 3 and (tail["pval_beta"] >= tail["pval_perm"]).all()
    passing = result.genes.filter("significant")["phenotype_id"]
    assert set(result.significant_pairs["phenotype_id"]) == set(passing)


def test_an_interaction_has_the_sign_and_reference_of_fit():
    toy = plain.Toy.make()
    state = np.array(["control", "Treated"])[np.arange(80) % 2]
    result = toy.map(toy.study(interaction=toy.by_sample(state=state)), transform="none")
    row, c = result.genes.row(0, named=True), toy.covariates.T
    g = toy.calls[int(row["variant_id"][1:])]
    table = toy.by_sample(y=toy.values[0], g=g, state=state, a=c[0], b=c[1], c=c[2])
    assert row["slope"] == pytest.approx(lf.fit("y ~ a + b + c + g * state", table).coef[-1])
    assert result.run["interaction"] == "state=Treated (reference: control)"
