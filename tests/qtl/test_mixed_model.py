"""The mixed model against generalised least squares and REML, written the slow, obvious way."""

import pickle
import threading

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from scipy import linalg, optimize

import locusfit as lf
from locusfit.parallel import Workers
from locusfit.qtl.engine.households import find_households
from tests.qtl import plain
from tests.qtl.cohorts import Cohort, kinds, with_households

PLAIN = {"transform": "none", "permutations": 0}


def scaled(kinship, fixed):
    free = linalg.null_space(fixed.T)
    return kinship * free.shape[1] / np.trace(free.T @ kinship @ free)


def forms(cohort, chromosome):
    """The kinship, and its form with a household for each sibship of four."""
    K, home = cohort.kinship(chromosome), np.arange(len(cohort.samples)) // 4
    return K, with_households(K, home)


def likeliest(cohort, gene, chromosome):
    """Which of the forms REML prefers, and its heritability there."""
    y, fixed = cohort.values[gene], plain.with_intercept(cohort.covariates)
    fits = [reml(y, fixed, K) for K in forms(cohort, chromosome)]
    form = int(fits[1].fun < fits[0].fun)
    return form, fits[form].x


def covariance(cohort, chromosome, form, h2, *more):
    fixed = plain.with_intercept(cohort.covariates, *more)
    return h2 * scaled(forms(cohort, chromosome)[form], fixed) + (1 - h2) * np.eye(len(fixed))


def gls(y, V, *columns):
    seen = ~np.isnan(y)
    return sm.GLS(y[seen], plain.with_intercept(*columns)[seen], V[np.ix_(seen, seen)]).fit()


def reml(y, fixed, kinship):
    seen = ~np.isnan(y)
    free = linalg.null_space(fixed[seen].T)
    rest, K = y[seen] @ free, free.T @ scaled(kinship, fixed)[np.ix_(seen, seen)] @ free

    def deviance(h2):
        V = h2 * K + (1 - h2) * np.eye(len(K))
        return len(K) * np.log(rest @ np.linalg.solve(V, rest)) + np.linalg.slogdet(V)[1]

    return optimize.minimize_scalar(deviance, bounds=(0, 0.98))


@pytest.fixture(scope="module")
def cohort():
    families = Cohort.families().with_effects(0.6)
    families.values[::3] += np.random.default_rng(1).normal(size=(6, 40)).repeat(4, axis=1)
    families.values[1::4, ::9] = np.nan
    families.values[2, :50] = np.nan
    return families


def test_cis_pairs_are_gls_at_the_reml_heritability(cohort):
    result = lf.map_cis(cohort.study(), all_pairs=True, **PLAIN)
    assert kinds(result) == ["relatedness"]
    taken = set()
    for row in result.genes.iter_rows(named=True):
        gene = int(row["phenotype_id"][1:])
        y, home = cohort.values[gene], cohort.homes[gene]
        form, h2 = likeliest(cohort, gene, home)
        taken.add(form)
        assert row["h2"] == pytest.approx(h2, abs=0.011)
        V = covariance(cohort, home, form, row["h2"])
        for pair in result.pairs.filter(phenotype_id=row["phenotype_id"])[::3].iter_rows(
            named=True
        ):
            fit = gls(y, V, cohort.variant(pair["variant_id"]), cohort.covariates)
            got = pair["slope"], pair["slope_se"], pair["pval_nominal"]
            assert got == pytest.approx((fit.params[1], fit.bse[1], fit.pvalues[1]), rel=1e-3)
        assert (row["slope_raw"], row["slope_raw_se"]) == pytest.approx(
            (row["slope"], row["slope_se"])
        )
    assert taken == {0, 1}


@pytest.mark.parametrize("model", ["additive", "genotypic"])
def test_trans_finds_what_cis_fits(cohort, model):
    """With every pair kept, the screen must lose none, and must use each chromosome's own model."""
    near = lf.map_cis(cohort.study(), all_pairs=True, model=model, **PLAIN).pairs
    far = lf.map_trans(cohort.study(), pval=0.05, exclude_cis=0, model=model, **PLAIN)
    names = ["phenotype_id", "variant_id", "slope", "pval_nominal"]
    same = far.pairs.join(near, names[:2], "semi").select(names).sort(names[:2])
    assert_frame_equal(
        same, near.filter(pl.col("pval_nominal") <= 0.05).select(names).sort(names[:2])
    )
    for row in far.genes.iter_rows(named=True) if model == "additive" else ():
        gene, chromosome = int(row["phenotype_id"][1:]), int(row["chrom"]) - 1
        V = covariance(cohort, chromosome, likeliest(cohort, gene, chromosome)[0], row["h2"])
        y, g = cohort.values[gene], cohort.variant(row["variant_id"])
        assert row["slope"] == pytest.approx(gls(y, V, g, cohort.covariates).params[1], rel=1e-4)


def test_an_interaction_is_gls(cohort):
    age = np.random.default_rng(1).normal(40, 9, 160)
    genes = lf.map_cis(cohort.study(interaction=cohort.by_sample(age=age)), **PLAIN).genes
    for row in genes.iter_rows(named=True):
        gene, g = int(row["phenotype_id"][1:]), cohort.variant(row["variant_id"])
        both = (covariance(cohort, cohort.homes[gene], form, row["h2"], age) for form in (0, 1))
        fits = (gls(cohort.values[gene], V, g, age, g * age, cohort.covariates) for V in both)
        fit = min(fits, key=lambda fit: abs(fit.params[3] - row["slope"]))
        got = [row[name] for name in ("b_g", "b_i", "slope", "b_g_se", "b_i_se", "slope_se")]
        np.testing.assert_allclose(got, np.r_[fit.params[1:4], fit.bse[1:4]], rtol=1e-3)


def false_share(result):
    return (result.genes["pval_beta"] <= 0.05).mean()


def test_relatives_make_no_egenes_by_default():
    study = Cohort.families(genes=800, seed=1).study()
    ignored, default = (lf.map_cis(study, permutations=500, kinship=k) for k in ("none", "auto"))
    assert false_share(ignored) > 0.12
    assert "--kinship none ignores" in str(ignored)
    assert 0.03 < false_share(default) < 0.075
    assert default.genes["significant"].sum() <= 3


@pytest.mark.parametrize("kind", ["siblings", "trios"])
def test_a_shared_environment_makes_no_egenes(kind):
    """The markers' kinship alone gives about 0.13."""
    study = Cohort.households(kind, 1000, heritability=0.3, shared=0.5).study()
    assert 0.025 < false_share(lf.map_cis(study, permutations=500)) < 0.075


def test_households_are_found_inside_an_ancestry_and_not_among_strangers():
    home, everyone = np.arange(160) // 4, np.arange(160)
    second = (everyone < 48) - 0.3
    found = find_households(Cohort.families().kinship() + np.outer(second, second), everyone)
    assert np.array_equal(found == found[:, None], home == home[:, None])
    strangers = Cohort.families(size=1).kinship()
    assert find_households(strangers, everyone) is None
    assert find_households(strangers[np.ix_(home, home)], home) is None


def test_unrelated_people_keep_least_squares():
    study = Cohort.families(size=1).study()
    default, none, always = (
        lf.map_cis(study, kinship=k, **PLAIN) for k in ("auto", "none", "always")
    )
    assert kinds(default) == [] and "h2" not in default.genes.columns
    assert default.genes.equals(none.genes)
    assert kinds(always) == ["relatedness"] and "h2" in always.genes.columns


def test_one_chromosome_shows_its_relatives():
    cohort = Cohort.families(chromosomes=2, variants=1200, genes=4)
    alone = cohort.but(calls=cohort.calls[:1], homes=0 * cohort.homes)
    assert "every chromosome" in str(lf.map_cis(alone.study(), **PLAIN))


def test_a_region_or_threads_change_nothing(cohort):
    whole = lf.map_cis(cohort.study(), permutations=200, threads=2).genes
    part = lf.map_cis(cohort.study(region="3"), permutations=200, threads=1).genes
    names = ["phenotype_id", "variant_id", "h2", "pval_nominal", "pval_beta"]
    assert_frame_equal(part.select(names), whole.filter(chrom="3").select(names))


def repeated(cohort, times, noise=0.6):
    donors = np.repeat(np.arange(len(times)), times)
    rng = np.random.default_rng(2)
    values = cohort.values[:, donors] + noise * rng.normal(size=(len(cohort.values), len(donors)))
    return donors, values


def test_repeats_by_sample_map_or_by_genotypes_agree():
    cohort = Cohort.families(size=1, samples=80).with_effects(0.5)
    donors, values = repeated(cohort, np.arange(80) % 3 + 1)
    copied = cohort.but(
        calls=cohort.calls[..., donors], values=values, covariates=cohort.covariates[donors]
    )
    names = [f"rna{k:04}" for k in range(len(donors))]
    pairs = pl.DataFrame({"rna": names, "dna": np.array(cohort.samples)[donors]})
    mapped = cohort.study(
        phenotypes=cohort.bed(values, names), sample_map=pairs
    )  # covariates by donor
    by_map, by_calls = (lf.map_cis(study, permutations=200) for study in (mapped, copied.study()))
    assert mapped.samples == tuple(names)
    assert_frame_equal(by_map.genes, by_calls.genes)
    for result in (by_map, by_calls):
        assert "159 samples are from 80 donors" in result.run["findings"][0]["message"]


def test_a_sample_that_a_table_leaves_out_does_not_return_with_its_donor():
    cohort = Cohort.families(size=1, samples=20)
    names = [name + visit for name in cohort.samples for visit in ("", "_b")]
    pairs = pl.DataFrame({"rna": names, "dna": np.repeat(cohort.samples, 2)})
    bed = cohort.bed(np.repeat(cohort.values, 2, axis=1), names)
    twice = {"phenotypes": bed, "sample_map": pairs}
    assert cohort.study(**twice).samples == tuple(names)
    assert cohort.study(**twice, samples=names[:-1]).samples == tuple(names[:-1])
    by_sample = pl.DataFrame({"sample": names[:-1], "depth": np.arange(39.0)})
    study = cohort.study(**twice, covariates=by_sample)
    assert study.samples == tuple(names[:-1])
    assert np.corrcoef(study.covariates[:, 0], by_sample["depth"])[0, 1] == pytest.approx(1)


def test_a_dozen_repeated_donors_keep_their_level():
    parts = []
    for seed in range(4):
        calls = Cohort.families(10, size=1, seed=seed).calls.repeat(3, axis=2)
        study = Cohort.around(calls, np.random.default_rng(seed), 400).study()
        parts.append(lf.map_cis(study, permutations=500).genes["pval_perm"])
    assert 0.02 < (pl.concat(parts) <= 0.05).mean() < 0.07


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_ancestries_that_differ_in_spread_make_no_egenes(gaps):
    rng, second = np.random.default_rng(0), np.arange(200) < 50
    frequency = rng.uniform((0.02, 0.2), (0.15, 0.6), (8, 300, 2))[..., 1 * second]
    cohort = Cohort.around(rng.binomial(2, frequency).astype(np.int8), rng, 800, heritability=0)
    values = rng.normal(size=(800, 200)) * np.where(second, 4, 1)
    values[rng.random(values.shape) < gaps] = np.nan
    study = cohort.but(values=values, covariates=np.c_[second, rng.normal(size=200)]).study()
    result = lf.map_cis(study, permutations=300)
    tested = result.analyses[0].adjust(study, range(800), result.options)[0].values()
    scores = np.array([y.null_model.widened(y.scores, 200) for y in tested])
    assert scores[:, second].std() / scores[:, ~second].std() == pytest.approx(1, abs=0.1)
    assert 0.03 < false_share(result) < 0.07


def test_a_thread_that_would_wait_for_a_spectrum_makes_the_next(cohort, monkeypatch):
    both, made = threading.Barrier(2, timeout=30), []

    def spectra(*_):
        made.append(both.wait())
        return len(made)

    found = lf.map_cis(cohort.study(), permutations=0, kinship="always").analyses[0].kinship
    fresh = pickle.loads(pickle.dumps(found))
    monkeypatch.setattr("locusfit.qtl.engine.kinship.Spectra", spectra)
    first, second = Workers(2).map(fresh.spectra, [fresh.part_of("1")] * 2)
    assert first == second and len(made) == 2


def test_a_handful_of_donors_give_no_false_egenes():
    cohort = Cohort.families(size=1, samples=3, genes=200, variants=60, seed=3)
    donors, values = repeated(cohort, np.array([1, 2, 1]))
    study = cohort.but(calls=cohort.calls[..., donors], values=values, covariates=np.eye(4)).study(
        covariates=None
    )
    genes = lf.map_cis(study, kinship="always", min_carriers=1, permutations=200).genes
    assert genes["pval_beta"].count() > 100 and not genes["significant"].any()


def test_a_kinship_named_by_its_prefix_is_found_after_a_move(cohort, tmp_path):
    (first := tmp_path / "first").mkdir()
    cohort.kinship().tofile(first / "k.rel.bin")
    (first / "k.rel.id").write_text("\n".join(cohort.samples))
    cohort.bed().write_csv(first / "genes.bed", separator="\t")
    sites = cohort.sites
    calls = pl.DataFrame(cohort.calls.reshape(len(sites), -1), cohort.samples)
    sites.select("variant_id").hstack(calls).write_csv(first / "calls.csv")
    sites.select("variant_id", "chrom", "pos").write_csv(first / "sites.csv")
    study = lf.read_study(
        first / "calls.csv", first / "genes.bed", variant_positions=first / "sites.csv"
    )
    lf.map_cis(study, tmp_path / "out", kinship=first / "k", permutations=0, report=False)
    moved = first.rename(tmp_path / "second")
    result = lf.load_result(tmp_path / "out")
    titles = [axes.get_title("left") for axes in result.plot("g0000", inputs=moved).axes]
    assert "By genotype" in titles


@pytest.mark.parametrize("size", [6, 7])
def test_train_predicts_a_population_that_is_one_family(size):
    cohort = Cohort.families(size=6, samples=96, genes=2, variants=60).with_effects(2)
    labels = cohort.by_sample(population=["A"] * 48 + ["B"] * (48 - size) + ["C"] * size)
    assert (lf.train(cohort.study(populations=labels)).genes["cv_r2"] > 0.2).all()


def test_a_main_effect_makes_no_interaction_within_donors():
    cohort = Cohort.families(size=1, samples=100, genes=600, seed=3).with_effects(1.5)
    donors, values = repeated(cohort, np.full(100, 2))
    twice = cohort.but(
        calls=cohort.calls[..., donors], values=values, covariates=cohort.covariates[donors]
    )
    study = twice.study(interaction=twice.by_sample(treated=np.arange(200) % 2))
    assert 0.02 < false_share(lf.map_cis(study, permutations=500, window=0)) < 0.08


def test_a_figure_names_the_levels_of_an_interaction(cohort):
    study = cohort.study(interaction=cohort.by_sample(arm=["control", "Treated"] * 80))
    figure = lf.map_cis(study, permutations=0).plot("g0000")
    labels = {label for axes in figure.axes for label in axes.get_legend_handles_labels()[1]}
    assert {"arm: control", "arm: Treated"} <= labels


def test_a_given_kinship_serves_every_chromosome(cohort):
    order = np.random.default_rng(0).permutation(160)
    ids = np.array(cohort.samples)[order].tolist()
    table = pl.DataFrame(7 * cohort.kinship()[np.ix_(order, order)], ids).insert_column(
        0, pl.Series("id", ids)
    )
    row = lf.map_cis(cohort.study(), kinship=table, **PLAIN).genes.row(0, named=True)
    y, g = cohort.values[int(row["phenotype_id"][1:])], cohort.variant(row["variant_id"])
    fit = gls(y, covariance(cohort, None, 0, row["h2"]), g, cohort.covariates)
    assert row["pval_nominal"] == pytest.approx(fit.pvalues[1])
    with pytest.raises(lf.InputError, match=f"lacks 1 sample \\({ids[0]}\\)"):
        lf.map_cis(cohort.study(), kinship=table[1:].drop(ids[0]))
    with pytest.raises(lf.InputError, match="auto, always, none or a file"):
        lf.map_cis(cohort.study(), kinship="sometimes")


def test_train_does_not_credit_variants_with_what_relatives_share():
    study = Cohort.families(genes=16, size=8, seed=4).study()
    ignored, default = (lf.train(study, kinship=k, window=10**7) for k in ("none", "auto"))
    assert ignored.genes["cv_r2"].mean() > 0.05
    assert default.genes["cv_r2"].mean() < 0.015
    assert kinds(default) == ["relatedness"]


def test_mice_against_gemma(shared):
    """Chromosome 17, with the kinship of the other chromosomes."""
    folder = shared / "data/mouse_hs"
    table = pl.read_csv(folder / "phenotypes.tsv", separator="\t", null_values="NA").drop_nulls(
        "cd8"
    )
    place = pl.DataFrame({"id": ["cd8"], "chrom": ["17"], "pos": [1]})
    inputs = folder / "genotypes.bed", table["sample", "cd8"], table["sample", "sex"]
    study = lf.read_study(*inputs, phenotype_positions=place)
    result = lf.map_cis(study, window=10**9, all_pairs=True, permutations=0)
    gemma = pl.read_csv(shared / "reference/gemma/mouse_cd8_loco17.tsv.gz", separator="\t")
    both = gemma.join(result.pairs, left_on="rs", right_on="variant_id")
    sign = 2 * (both["allele1"] == both["effect_allele"]).cast(int) - 1
    assert len(both) == len(gemma)
    assert (sign * both["beta"] / both["se"] - both["slope"] / both["slope_se"]).abs().max() < 0.4
