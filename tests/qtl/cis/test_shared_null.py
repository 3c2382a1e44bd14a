"""The shortcuts for untidy genes keep nominal statistics exact, and nearly their own null."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf
from locusfit.qtl.cis import plan
from locusfit.qtl.engine import analysis
from tests.qtl import plain
from tests.qtl.cohorts import Cohort
from tests.qtl.plain import Toy

SAMPLES, COUNT = 200, 2000


def untidy(kind):
    toy, rng = Toy.make(samples=SAMPLES, genes=8, variants=200, seed=2), np.random.default_rng(3)
    calls, values = toy.calls.copy(), rng.normal(size=toy.values.shape) + toy.covariates[:, 0]
    values[::2] += 0.35 * calls[[toy.causal(gene) for gene in range(0, 8, 2)]]
    if "gaps" in kind:
        values[rng.random(values.shape) < 0.1] = np.nan
        calls[rng.random(calls.shape) < 0.02] = np.nan
    if "ties" in kind:
        floors = [np.quantile(row, gene / 10) for gene, row in enumerate(values)]
        values = np.maximum(values, np.array(floors)[:, None])
    if "dosages" in kind:
        calls = np.clip(calls + rng.normal(0, rng.choice([0.02, 0.3], (200, 1)), calls.shape), 0, 2)
    return toy.but(calls=calls, values=values)


@pytest.mark.parametrize("kind", ["gaps", "ties", "dosages", "gaps and dosages"])
def test_the_shared_null_is_near_each_genes_own(kind):
    toy, order = untidy(kind), plain.orders(np.zeros(SAMPLES), COUNT)
    result = toy.map(all_pairs=True, transform="rank-normal", permutations=COUNT)
    for gene, row in enumerate(result.genes.iter_rows(named=True)):
        seen = ~np.isnan(toy.values[gene])
        y, c = plain.normal_scores(toy.values[gene, seen]), toy.covariates[seen]
        pairs = result.pairs.filter(phenotype_id=f"g{gene}")
        ys = np.c_[y, np.sort(y)[plain.restricted(order, seen)]]
        tested = (toy.calls[int(name[1:]), seen] for name in pairs["variant_id"])
        p = np.array([plain.f_test(ys, plain.model_columns(g), c) for g in tested])
        np.testing.assert_allclose(pairs["pval_nominal"], p[:, 0], rtol=1e-7)
        own = plain.permutation_p(p[:, 0].min(), p[:, 1:].min(0))
        assert row["pval_perm"] == pytest.approx(own, abs=4 * np.sqrt(own / COUNT), rel=0.12)


@pytest.mark.parametrize(
    "options", [{}, {"maf": 0.12}, {"min_carriers": 30}, {"independent": True, "fine_map": True}]
)
@pytest.mark.parametrize("kind", ["gaps", "gaps and dosages"])
def test_an_update_for_gaps_equals_a_design_of_their_own(monkeypatch, kind, options):
    toy, common = untidy(kind), {"all_pairs": True, "gene_alpha": 0.2}
    updated = toy.map(**common, **options)
    monkeypatch.setattr(
        analysis, "without_gaps", lambda model, seen: model.subset(np.flatnonzero(seen))
    )
    copied = toy.map(**common, **options)
    for name in (
        "pairs",
        "genes",
        *(("signals", "credible_sets") if "fine_map" in options else ()),
    ):
        assert_frame_equal(getattr(updated, name), getattr(copied, name), rel_tol=1e-4)


def test_a_covariate_that_only_the_missing_samples_have():
    toy = untidy("")
    toy.values[0, :20] = np.nan
    toy = toy.but(covariates=np.c_[toy.covariates, np.arange(SAMPLES) < 20])
    row = toy.map(transform="none", permutations=0).genes.row(0, named=True)
    g = toy.calls[int(row["variant_id"][1:]), 20:, None]
    assert row["pval_nominal"] == pytest.approx(
        plain.f_test(toy.values[0, 20:], g, toy.covariates[20:])
    )


def test_an_own_null_stops_early_only_for_unremarkable_genes():
    toy = untidy("")
    toy.values[0] += 2 * toy.calls[toy.causal(0)]
    genes = toy.but(values=np.exp(toy.values)).map(transform="none", permutations=4096).genes
    p = genes.filter(pl.col("pval_perm") < 1)["pval_perm"].to_numpy()
    used_all = np.isclose(p * 4097, np.rint(p * 4097))
    assert used_all[p < 0.08].all() and not used_all[p > 0.3].any()
    assert (p > 0.3).any() and (p < 0.08).any()


def test_signals_under_the_genes_own_threshold():
    """With many variants, the null of the first scan serves the conditional ones."""
    rng = np.random.default_rng(4)
    calls = rng.binomial(2, 0.3, (400, SAMPLES)).astype(float)
    toy = Toy(calls, rng.normal(size=(2, SAMPLES)), rng.normal(size=(SAMPLES, 2)))
    toy.values[0] += 1.1 * calls[20] - 0.9 * calls[90] + 0.8 * calls[150]
    toy.values[0, ::11] = np.nan
    toy.values[1] += 1.1 * calls[300]
    signals = toy.map(window=400_000, independent=True, gene_alpha=0.01, permutations=COUNT).signals
    assert sorted(signals["variant_id"]) == ["v150", "v20", "v300", "v90"]
    own, seen = signals.filter(phenotype_id="g0"), ~np.isnan(toy.values[0])
    y, chosen = plain.transformed(toy.values[0, seen], toy.covariates[seen]), calls[:, seen]
    places = [int(name[1:]) for name in own["variant_id"]]
    for place, row in zip(places, own.iter_rows(named=True), strict=True):
        others = np.c_[toy.covariates[seen], chosen[[k for k in places if k != place]].T]
        assert row["pval_nominal"] == pytest.approx(plain.f_test(y, chosen[place, :, None], others))
    # Unlinked variants: the gene-level p-value is about Bonferroni's.
    ratio = own.select(pl.col("pval_beta") / pl.col("pval_nominal") / pl.col("num_var")).to_series()
    assert ratio.is_between(0.2, 5).all()


@pytest.mark.parametrize(
    "options", [{"independent": True, "fine_map": True}, {"kinship": "always"}]
)
def test_small_contigs_in_one_chunk_stay_apart(monkeypatch, options):
    cohort = Cohort.families(size=1, chromosomes=70, variants=8, genes=90).with_effects(0.8)
    cohort.values[::7, ::9] = np.nan
    common = {"window": 10**12, "permutations": 200, "all_pairs": True, **options}
    packed = lf.map_cis(cohort.study(), **common)
    monkeypatch.setattr(plan, "_MANY_CONTIGS", 100)
    alone = lf.map_cis(cohort.study(), **common)
    assert packed.run["chunks"]["total"] <= 2 and alone.run["chunks"]["total"] >= 70
    assert (
        packed.run["analyses"][0]["variants_tested"] == alone.run["analyses"][0]["variants_tested"]
    )
    for name in (
        "genes",
        "pairs",
        *(("signals", "credible_sets") if "fine_map" in options else ()),
    ):
        assert_frame_equal(getattr(packed, name), getattr(alone, name), rel_tol=1e-3)


def test_noise_of_each_variants_own_stays_in_the_null():
    """Copies of a variant with independent errors are more tests than one."""
    toy, rng = untidy(""), np.random.default_rng(2)
    copies = np.repeat(rng.binomial(2, 0.4, (10, SAMPLES)), 20, axis=0)
    noisy = np.clip(copies + rng.normal(0, 0.12, copies.shape), 0, 2)
    toy = toy.but(calls=noisy)
    result = toy.map(all_pairs=True, transform="rank-normal", permutations=COUNT)
    tested = [noisy[int(name[1:])] for name in result.pairs.filter(phenotype_id="g0")["variant_id"]]
    y = plain.normal_scores(toy.values[0])
    ys = np.c_[y, np.sort(y)[plain.orders(np.zeros(SAMPLES), COUNT)]]
    p = np.array([plain.f_test(ys, plain.model_columns(g), toy.covariates) for g in tested])
    own = plain.permutation_p(p[:, 0].min(), p[:, 1:].min(0))
    assert result.genes["pval_perm"][0] == pytest.approx(own, rel=0.02)
