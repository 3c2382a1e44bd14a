"""Every mode of the scan against full least-squares fits, pair by pair and shuffle by shuffle."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import locusfit as lf
from locusfit.qtl.engine.permutations import Permutations
from tests.qtl import plain
from tests.qtl.plain import Toy


def awkward(kind):
    toy, rng = Toy.make(), np.random.default_rng(5)
    calls, values = toy.calls.copy(), toy.values.copy()
    if kind != "clean":
        calls[rng.random(calls.shape) < 0.03] = np.nan
        values[1] = np.maximum(values[1], 0)
        values[3, ::7] = np.nan
    if kind in ("few dosages", "dense dosages"):
        blurred = rng.random(calls.shape) < (0.03 if kind == "few dosages" else 1)
        calls = np.clip(calls + blurred * rng.normal(0, 0.1, calls.shape), 0, 2)
    return toy.but(calls=calls, values=values)


def variant_rows(pairs):
    return [int(name[1:]) for name in pairs["variant_id"]]


MODES = [
    *((kind, {}) for kind in ("clean", "gaps", "few dosages", "dense dosages")),
    *(("gaps", {"transform": name}) for name in ("rank-normal", "none")),
    *(("gaps", {"model": name}) for name in (*plain.CODES, "genotypic")),
    *(("dense dosages", {"model": name}) for name in ("dominant", "genotypic")),
    *((kind, {"test": "spearman"}) for kind in ("gaps", "dense dosages")),
]


@pytest.mark.parametrize(("kind", "options"), MODES, ids=str)
def test_pairs_and_shuffles(kind, options):
    toy = awkward(kind)
    result = toy.map(all_pairs=True, **options)
    coding = {name: options[name] for name in ("model", "test") if name in options}
    order = plain.orders(np.zeros(80))
    for gene, row in enumerate(result.genes.iter_rows(named=True)):
        seen = ~np.isnan(toy.values[gene])
        c, raw = toy.covariates[seen], toy.values[gene, seen]
        y = plain.transformed(raw, c, options.get("transform", "residual-normal"))
        y = stats.rankdata(y) / (len(y) + 1) if "test" in options else y
        pairs = result.pairs.filter(phenotype_id=f"g{gene}")
        if pairs.is_empty():
            assert row["status"] == "no_variants_in_window"
            continue
        columns = [plain.model_columns(toy.calls[v, seen], **coding) for v in variant_rows(pairs)]
        p = np.array([plain.f_test(y, x, c) for x in columns])
        np.testing.assert_allclose(pairs["pval_nominal"], p, rtol=1e-7)
        lead = int(np.argmax(p <= p.min() * (1 + 1e-9)))
        assert (row["variant_id"], row["n"], row["num_var"]) == (
            pairs["variant_id"][lead],
            seen.sum(),
            len(p),
        )
        fit = sm.OLS(y, plain.with_intercept(columns[lead], c)).fit()
        scale = 1 if {"transform", "test"} & set(options) else plain.slope_scale(raw, c)
        assert (row["slope"], row["slope_se"]) == pytest.approx(
            (scale * fit.params[1], scale * fit.bse[1]), rel=1e-9
        )
        counts = plain.model_columns(
            toy.calls[variant_rows(pairs)[lead], seen], options.get("model", "additive")
        )
        assert row["slope_raw"] == pytest.approx(
            sm.OLS(raw, plain.with_intercept(counts, c)).fit().params[1]
        )
        shuffled = np.sort(y)[plain.restricted(order, seen)]
        null = np.min([plain.f_test(shuffled, x, c) for x in columns], axis=0)
        assert row["pval_perm"] == pytest.approx(plain.permutation_p(p.min(), null))


def test_filters_and_allele_counts():
    toy = awkward("gaps")
    pairs = toy.map(all_pairs=True, permutations=0, maf=0.1, min_carriers=18).pairs.filter(
        phenotype_id="g0"
    )
    calls = toy.calls[toy.window(0)]
    af = np.nanmean(calls, axis=1) / 2
    minor = np.where(af[:, None] > 0.5, 2 - calls, calls)
    kept = (np.minimum(af, 1 - af) >= 0.1) & ((minor > 0).sum(1) >= 18)
    assert 0 < kept.sum() < len(kept)
    assert variant_rows(pairs) == toy.window(0)[kept].tolist()
    np.testing.assert_allclose(pairs["af"], af[kept])
    assert pairs["ma_samples"].to_list() == (minor > 0).sum(1)[kept].tolist()
    assert pairs["ma_count"].to_list() == np.nansum(minor, axis=1)[kept].tolist()
    assert (pairs["start_distance"] == pairs["pos"] - toy.tss[0]).all()


def test_spearman_without_covariates_is_the_textbook_test():
    toy = Toy.make().but(covariates=np.empty((80, 0)))
    pairs = toy.map(all_pairs=True, permutations=0, test="spearman").pairs.filter(phenotype_id="g0")
    expected = [stats.spearmanr(toy.calls[v], toy.values[0]).pvalue for v in variant_rows(pairs)]
    np.testing.assert_allclose(pairs["pval_nominal"], expected, rtol=1e-8)


@pytest.mark.parametrize("model", ["additive", *plain.CODES])
def test_best_model_is_the_planted_one(model):
    toy = Toy.make(samples=400, genes=1, variants=20)
    calls = np.random.default_rng(0).binomial(2, 0.65, toy.calls.shape).astype(float)
    values = plain.model_columns(calls[9], model).T + np.random.default_rng(1).normal(0, 0.7, 400)
    assert toy.but(calls=calls, values=values).map(permutations=0).genes["best_model"][0] == model


def test_pooled_populations_and_their_effects():
    toy, label = Toy.make(samples=120), np.arange(120) % 2
    toy = toy.but(values=toy.values * (1 + label) + 3 * label)
    result = toy.map(
        toy.study(populations=toy.by_sample(population=np.array(["A", "B"])[label])), all_pairs=True
    )
    by_population = np.argsort(label, kind="stable")
    parts = by_population.reshape(2, 60)
    c = np.c_[toy.covariates, label][by_population]
    for gene, row in enumerate(result.genes.filter(population="pooled").iter_rows(named=True)):
        within = [plain.transformed(toy.values[gene, part], toy.covariates[part]) for part in parts]
        pairs = result.pairs.filter(population="pooled", phenotype_id=f"g{gene}")
        columns = [toy.calls[v, by_population, None] for v in variant_rows(pairs)]
        p = np.array([plain.f_test(np.concatenate(within), x, c) for x in columns])
        np.testing.assert_allclose(pairs["pval_nominal"], p, rtol=1e-7)
        order = plain.orders(label[by_population])
        assert (order // 60 == label[by_population, None]).all()
        null = np.min([plain.f_test(np.sort(within).ravel()[order], x, c) for x in columns], axis=0)
        assert row["pval_perm"] == pytest.approx(plain.permutation_p(p.min(), null))
        if gene % 2 == 0:
            g = toy.calls[int(row["variant_id"][1:])]
            fits = [
                sm.OLS(toy.values[gene, part], plain.with_intercept(g, toy.covariates)[part]).fit()
                for part in parts
            ]
            effects = result.population_effects.filter(population="pooled", phenotype_id=f"g{gene}")
            np.testing.assert_allclose(effects["slope_raw"], [fit.params[1] for fit in fits])
            q = (fits[0].params[1] - fits[1].params[1]) ** 2 / sum(fit.bse[1] ** 2 for fit in fits)
            assert row["heterogeneity_pval"] == pytest.approx(stats.chi2.sf(q, 1))
    alone = toy.map(toy.study(samples=np.array(toy.samples)[parts[1]].tolist())).genes
    assert result.genes.filter(population="B")[alone.columns].equals(alone)


@pytest.mark.parametrize("kind", ["clean", "gaps", "dense dosages"])
@pytest.mark.parametrize("also_a_covariate", [False, True])
def test_interaction(kind, also_a_covariate):
    toy = awkward(kind)
    variable = np.random.default_rng(2).normal(40, 9, 80)
    given = toy.but(covariates=np.c_[toy.covariates, 2 * variable]) if also_a_covariate else toy
    result = toy.map(
        given.study(interaction=toy.by_sample(age=variable)), all_pairs=True, transform="none"
    )
    signs = Permutations(np.zeros(80), 200, 1).signs(0)[:, :200]
    for gene in (0, 1, 3):
        seen = ~np.isnan(toy.values[gene])
        y, i, c = toy.values[gene, seen], variable[seen], toy.covariates[seen]
        pairs = result.pairs.filter(phenotype_id=f"g{gene}")
        calls = [plain.filled(toy.calls[v, seen]) for v in variant_rows(pairs)]
        for g, row in zip(calls[:4], pairs.iter_rows(named=True), strict=False):
            model = sm.OLS(y, plain.with_intercept(g, i, g * i, c))
            fit = model.fit()
            got = [
                row[name]
                for name in (
                    "b_g",
                    "b_i",
                    "slope",
                    "b_g_se",
                    "b_i_se",
                    "slope_se",
                    "pval_g",
                    "pval_i",
                    "pval_nominal",
                )
            ]
            np.testing.assert_allclose(
                got, np.r_[fit.params[1:4], fit.bse[1:4], fit.pvalues[1:4]], rtol=1e-7
            )
            assert row["pval_robust"] == pytest.approx(
                model.fit(cov_type="HC3", use_t=True).pvalues[3]
            )
        main = min(calls, key=lambda g: plain.f_test(y, g[:, None], np.c_[c, i]))
        fit = sm.OLS(y, plain.with_intercept(main, i, c)).fit()
        noise = fit.resid / np.sqrt(1 - fit.get_influence().hat_matrix_diag)
        draws = fit.fittedvalues[:, None] + noise[:, None] * signs[seen]
        null = np.min(
            [plain.f_test(draws, (g * i)[:, None], np.c_[c, i, g]) for g in calls], axis=0
        )
        assert result.genes["pval_perm"][gene] == pytest.approx(
            plain.permutation_p(pairs["pval_nominal"].min(), null)
        )


def test_groups_are_shuffled_together_over_their_own_windows():
    toy = awkward("gaps")
    members = [5, 1, 3]
    result = toy.map(toy.study(groups={f"g{k}": "G" for k in members}), all_pairs=True)
    order, null = plain.orders(np.zeros(80)), []
    for gene in members:
        seen = ~np.isnan(toy.values[gene])
        y = plain.transformed(toy.values[gene, seen], toy.covariates[seen])[
            plain.restricted(order, seen)
        ]
        for v in variant_rows(result.pairs.filter(phenotype_id=f"g{gene}")):
            null.append(
                plain.f_test(y, plain.model_columns(toy.calls[v, seen]), toy.covariates[seen])
            )
    group = result.genes.filter(group_id="G").sort("pval_nominal")
    assert group["status"].to_list() == ["ok", "not_group_lead", "not_group_lead"]
    assert group["pval_perm"][0] == pytest.approx(
        plain.permutation_p(group["pval_nominal"][0], np.min(null, axis=0))
    )
    assert result.genes.filter(pl.col("group_id").is_null())["status"].to_list() == ["ok"] * 3


def two_signals():
    rng = np.random.default_rng(3)
    toy = Toy.make(samples=200, genes=3, variants=60)
    calls = rng.binomial(2, 0.4, toy.calls.shape).astype(float)
    values = rng.normal(size=(3, 200))
    values[0] += 1.2 * calls[4] - 0.9 * calls[15]
    values[2] += 1.2 * calls[50]
    calls[4, :9] = np.nan
    return toy.but(calls=calls, values=values)


def test_independent_signals_are_tested_given_each_other():
    toy = two_signals()
    signals = toy.map(independent=True, gene_alpha=0.01).signals
    assert signals.select("phenotype_id", "rank", "variant_id").rows() == [
        ("g0", 1, "v4"),
        ("g0", 2, "v15"),
        ("g2", 1, "v50"),
    ]
    y = plain.transformed(toy.values[0], toy.covariates)
    fit = sm.OLS(
        y, plain.with_intercept(plain.filled(toy.calls[4]), toy.calls[15], toy.covariates)
    ).fit()
    np.testing.assert_allclose(
        signals["slope"][:2], fit.params[1:3] * plain.slope_scale(toy.values[0], toy.covariates)
    )
    np.testing.assert_allclose(signals["pval_nominal"][:2], fit.pvalues[1:3], rtol=1e-7)


def test_credible_sets_hold_the_planted_variants():
    sets = two_signals().map(fine_map=True, gene_alpha=0.01).credible_sets
    assert sets.select("phenotype_id", "cs_id", "variant_id").rows() == [
        ("g0", 1, "v4"),
        ("g0", 2, "v15"),
        ("g2", 1, "v50"),
    ]
    assert (sets["pip"] > 0.99).all()


@pytest.mark.parametrize("mode", ["follow-up", "interaction"])
def test_a_gene_with_nothing_estimable_loses_no_other(mode):
    """The covariates fit the whole of g0's window, and g2's has one distinct variant."""
    rng, toy = np.random.default_rng(5), Toy.make(samples=200, genes=3, variants=200)
    calls, (fitted, only) = toy.calls.copy(), rng.binomial(2, 0.4, (2, 200))
    calls[toy.window(0)], calls[toy.window(2)] = fitted, only
    values = rng.normal(size=(3, 200)) + np.array([fitted, 2 * calls[toy.causal(1)], only])
    toy = toy.but(calls=calls, values=values, covariates=np.c_[toy.covariates, fitted])
    inputs, options = {}, {"independent": True, "fine_map": True}
    if mode == "interaction":
        inputs, options = {"interaction": toy.by_sample(dose=rng.normal(size=200))}, {}
    result, without = (
        lf.map_cis(
            toy.study(phenotypes=bed, **inputs),
            window=plain.WINDOW,
            permutations=200,
            gene_alpha=0.01,
            **options,
        )
        for bed in (toy.bed, toy.bed[1:])
    )
    assert result.genes["status"].to_list() == ["not_estimable", "ok", "ok"]
    np.testing.assert_allclose(result.genes["pval_beta"][1:], without.genes["pval_beta"], 1e-3)
    if mode == "follow-up":
        assert result.signals["phenotype_id"].to_list() == ["g1", "g2"]
        assert set(result.credible_sets["phenotype_id"]) == {"g1", "g2"}


def test_copy_numbers_count_by_their_whole_span():
    toy, rng = Toy.make(), np.random.default_rng(4)
    ratios = rng.normal(-1, 0.5, (3, 80))
    spans = {
        "#chr": "1",
        "start": [0, 20_000, 60_000],
        "end": [90_000, 21_000, 61_000],
        "id": ["long", "a", "b"],
    }
    cnv = pl.DataFrame(spans).hstack(pl.DataFrame(ratios, toy.samples, orient="row"))
    result = toy.map(toy.study(cnv=cnv), all_pairs=True, cnv_window=12_000)
    order = plain.orders(np.zeros(80))
    for gene, row in enumerate(result.genes.filter(variant_type="cnv").iter_rows(named=True)):
        near = (np.array(spans["start"]) + 1 <= toy.tss[gene] + 12_000) & (
            np.array(spans["end"]) >= toy.tss[gene] - 12_000
        )
        pairs = result.pairs.filter(variant_type="cnv", phenotype_id=f"g{gene}")
        assert pairs["variant_id"].to_list() == np.array(spans["id"])[near].tolist()
        if near.any():
            y = plain.transformed(toy.values[gene], toy.covariates)
            p = [plain.f_test(y, x[:, None], toy.covariates) for x in ratios[near]]
            np.testing.assert_allclose(pairs["pval_nominal"], p, rtol=1e-5)
            null = np.min(
                [plain.f_test(np.sort(y)[order], x[:, None], toy.covariates) for x in ratios[near]],
                axis=0,
            )
            assert row["pval_perm"] == pytest.approx(plain.permutation_p(min(p), null))


@pytest.mark.parametrize("model", ["additive", "genotypic"])
def test_tied_genes_share_a_chunk_of_sparse_and_dense_pieces(monkeypatch, model):
    monkeypatch.setattr("locusfit.qtl.engine.programs._PIECE", 16)
    toy, rng = Toy.make(genes=8, seed=1), np.random.default_rng(6)
    calls, values = toy.calls.copy(), rng.normal(size=toy.values.shape)
    calls[80:] = np.clip(calls[80:] + rng.normal(0, 0.1, calls[80:].shape), 0, 2)
    calls[30:36], calls[50:56] = calls[10:16], 2 - calls[24:30]
    for genes, ties in (([0, 1, 6], 20), ([2, 4], 30), ([5], 40)):
        values[genes] = np.maximum(values[genes], np.sort(values[genes])[:, [ties]])
    toy = toy.but(calls=calls, values=values)
    result, order = (
        toy.map(all_pairs=True, transform="rank-normal", model=model),
        plain.orders(np.zeros(80)),
    )
    for gene, row in enumerate(result.genes.iter_rows(named=True)):
        tested = variant_rows(result.pairs.filter(phenotype_id=f"g{gene}"))
        shuffled = np.sort(plain.normal_scores(values[gene]))[order]
        columns = [plain.model_columns(calls[v], model) for v in tested]
        null = np.min([plain.f_test(shuffled, x, toy.covariates) for x in columns], axis=0)
        assert row["pval_perm"] == pytest.approx(plain.permutation_p(row["pval_nominal"], null))


def test_a_dominance_term_that_the_covariates_hold_leaves_the_null_too():
    toy, rng = Toy.make(genes=1, variants=20), np.random.default_rng(7)
    heterozygous = np.arange(80) < 30
    calls = np.where(heterozygous, 1.0, 2 * rng.integers(2, size=toy.calls.shape))
    c, values = np.c_[toy.covariates, heterozygous], rng.normal(size=(1, 80))
    row = toy.but(calls=calls, values=values, covariates=c).map(model="genotypic").genes[0]
    y = plain.transformed(values[0], c)
    observed = min(plain.f_test(y, g[:, None], c) for g in calls)
    shuffled = np.sort(y)[plain.orders(np.zeros(80))]
    null = np.min([plain.f_test(shuffled, g[:, None], c) for g in calls], axis=0)
    assert row["pval_nominal"].item() == pytest.approx(observed)
    assert row["pval_perm"].item() == pytest.approx(plain.permutation_p(observed, null))


def test_a_large_group_does_not_hold_a_dense_window_for_each_member():
    rng = np.random.default_rng(8)
    toy = Toy(rng.uniform(0, 2, (400, 500)), rng.normal(size=(60, 500)), np.empty((500, 0)))
    study = toy.study(groups={f"g{k}": "G" for k in range(60)})
    toy.map(study, window=1_000, permutations=1)  # loads the kernels
    tracemalloc.start()
    toy.map(study, window=400_000, permutations=1, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * toy.calls.astype(np.float32).nbytes
