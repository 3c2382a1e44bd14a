"""The shortcuts of the trans null, against the null without them."""

import numpy as np
import polars as pl
import pytest

import locusfit as lf
from locusfit.kernels.coarse import in_steps
from locusfit.qtl.tools.simulate import simulate_study
from locusfit.qtl.trans import null_groups, plan
from locusfit.qtl.trans.run import map_trans

SAMPLES = 120
OPTIONS = {"kinship": "none", "exclude_cis": 100_000, "hotspot_permutations": 0}


def study_with(values, variants=1200):
    simulation = simulate_study(SAMPLES, variants, len(values), egene_share=0)
    table = simulation.expression[:, :4].hstack(
        pl.DataFrame(values, simulation.samples, orient="row")
    )
    return simulation.study(phenotypes=table, covariates=None)


def test_rounded_tables_in_runs_of_variants_keep_the_null(monkeypatch):
    study = study_with(np.random.default_rng(0).normal(size=(200, SAMPLES)), 6000)
    options = OPTIONS | {"permutations": 1000, "hotspot_permutations": 99, "pval": 1e-4}
    quick = map_trans(study, **options)
    monkeypatch.setattr(plan, "_NULL_RUNS", 10**6)
    monkeypatch.setattr(plan, "FEWEST_SAMPLES", 10**6)
    exact = map_trans(study, **options)
    ratio = (quick.genes["pval_beta"] / exact.genes["pval_beta"]).to_numpy()
    assert 0 < np.abs(ratio - 1).max() < 0.03
    np.testing.assert_allclose(quick.genes["pval_perm"], exact.genes["pval_perm"], atol=0.006)
    np.testing.assert_allclose(quick.hotspots["pval"], exact.hotspots["pval"], atol=0.021)


def test_rounding_keeps_the_sum_of_tied_values():
    column = np.r_[np.full(1990, -0.0013), np.full(10, 0.2587)].astype(np.float32)
    steps = in_steps(column[:, None], 1e-3)[:, 0]
    assert steps.sum() == 0
    assert np.abs(steps - column / 1e-3).max() <= 1


@pytest.mark.parametrize("most_groups", [1, 8])
def test_a_wide_group_is_calibrated_as_a_whole(monkeypatch, most_groups):
    monkeypatch.setattr(null_groups, "_MOST_GROUPS", most_groups)
    rng = np.random.default_rng(1)
    values = rng.lognormal(sigma=rng.uniform(0.5, 2, (2000, 1)), size=(2000, SAMPLES))
    result = map_trans(study_with(values), transform="none", permutations=4000, **OPTIONS)
    assert result.run["analyses"][0]["null_families"] <= most_groups + 3
    pvals = result.genes["pval_perm"].to_numpy()
    for level in (0.5, 0.1, 0.02):
        assert np.mean(pvals <= level) == pytest.approx(level, abs=0.09 * np.sqrt(level))


def test_skewed_genes_with_gaps_match_permutations_in_their_own_samples(monkeypatch):
    rng = np.random.default_rng(2)
    values = rng.lognormal(sigma=1.2, size=(40, SAMPLES))
    values[rng.random(values.shape).argsort(1) < 24] = np.nan
    study, options = study_with(values), OPTIONS | {"transform": "none", "permutations": 1000}
    shared = map_trans(study, **options).genes["pval_perm"].to_numpy()
    monkeypatch.setattr(null_groups, "_LEAST_MEASURED", 1)
    own = map_trans(study, **options).genes["pval_perm"].to_numpy()
    assert 0.97 < np.mean(shared) / np.mean(own) < 1.15
    assert not np.array_equal(shared, own)


def test_lines_from_a_few_crosses_are_permuted_under_a_mixed_model():
    rng, cross = np.random.default_rng(3), np.arange(SAMPLES) % 3
    segregating, fixed = rng.random((2, 1500, 3)) < [[[0.15]], [[0.5]]]
    calls = 2 * np.where(segregating[:, cross], rng.random((1500, SAMPLES)) < 0.5, fixed[:, cross])
    calls = calls[calls.std(1) > 0].astype(np.int8)
    varying = (calls - calls.mean(1, keepdims=True)) / calls.std(1, keepdims=True)
    # Exactly the model's errors, with a given kinship, so that only the null is on trial.
    kinship = varying.T @ varying / len(calls)
    values = rng.multivariate_normal(np.zeros(SAMPLES), kinship + np.eye(SAMPLES), 1500)
    simulation = simulate_study(SAMPLES, len(calls), len(values), egene_share=0)
    samples = list(simulation.samples)
    study = simulation.study(
        genotypes=lf.ArrayGenotypes(simulation.sites, calls, samples),
        phenotypes=simulation.expression[:, :4].hstack(pl.DataFrame(values, samples, orient="row")),
        covariates=None,
    )
    table = pl.DataFrame({"sample": samples}).hstack(pl.DataFrame(kinship, samples))
    options = OPTIONS | {"kinship": table, "permutations": 2000, "transform": "none"}
    pvals = map_trans(study, **options).genes["pval_beta"]
    for level in (0.5, 0.2, 0.05):  # least squares' null gives 0.85, 0.41 and 0.085
        assert (pvals <= level).mean() == pytest.approx(level, abs=0.08 * np.sqrt(level))
