"""`--family negbin` and `log2_afc`, against R, statsmodels and a plain likelihood."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import locusfit as lf
from locusfit.io.genotypes.write import write_vcf
from locusfit.stats.basis import orthonormal_basis
from locusfit.stats.negative_binomial import fit_counts
from tests.qtl.cohorts import Cohort
from tests.qtl.plain import Toy

rng = np.random.default_rng(0)
COHORT = Cohort.families(samples=120, genes=8, chromosomes=4, variants=120)
SIZES = np.rint(rng.lognormal(13, 0.7, 120))
SHARES = COHORT.calls[COHORT.homes, COHORT.anchors] / 2
MEANS = SIZES * np.geomspace(3e-6, 1e-3, 8)[:, None] * np.exp(COHORT.values / 3) * (1 + 2 * SHARES)
COUNTS = rng.poisson(MEANS).astype(float)
SLOPE = ("slope", "slope_se")
DESIGN = np.c_[np.ones(120), COHORT.covariates]


def study(counts=COUNTS, **more):
    return COHORT.but(values=counts).study(library_sizes=COHORT.by_sample(size=SIZES), **more)


def negbin(given, **options):
    return lf.map_cis(
        given, **{"family": "negbin", "kinship": "none", "permutations": 200} | options
    )


def by_name(result):
    return result.genes.sort("phenotype_id")


def test_against_r(shared):
    data, reference = shared / "data/onek1k_cd4", shared / "reference/glm_nb"
    nulls, fits = (
        pl.read_csv(reference / f"{n}.tsv", separator="\t") for n in ("null_models", "variants")
    )
    covariates = pl.read_csv(data / "covariates.tsv", separator="\t")[:, :5]
    real = lf.read_study(data / "genotypes.bed", data / "counts.bed.gz", covariates, region="22")
    result = negbin(real, window=600_000, permutations=0, all_pairs=True, min_carriers=1)
    both = fits.join(
        result.pairs, left_on=["gene", "variant"], right_on=["phenotype_id", "variant_id"]
    )
    z = both["slope"].sign() * both["r2"].sqrt()
    assert len(both) == len(fits)
    assert np.corrcoef(z, both["beta"].sign() * both["score_chisq"].sqrt())[0, 1] > 0.98
    assert ((both["slope"] - both["beta"]).abs() / both["se"]).max() < 0.2
    assert (both["slope_se"] / both["se"]).median() == pytest.approx(1, abs=0.05)
    leads = fits.join(
        result.genes, left_on=["gene", "variant"], right_on=["phenotype_id", "variant_id"]
    )
    assert len(leads) > 2
    assert_allclose(leads["slope"], leads["beta"], rtol=0.03)
    nulls = nulls.filter(warned=0).drop_nulls()
    rows = [real.phenotypes["phenotype_id"].index_of(gene) for gene in nulls["gene"]]
    found = fit_counts(real.values[rows], orthonormal_basis(real.covariates)[0], real.values.sum(0))
    assert_allclose(found.dispersions, nulls["cox_reid_dispersion"], rtol=0.05, atol=2e-4)


def test_score_tests_and_full_fits_with_missing_counts():
    sm = pytest.importorskip("statsmodels.api")
    counts = COUNTS.copy()
    counts[1, :4] = counts[2, :70] = np.nan
    result = negbin(study(counts), all_pairs=True)
    genes = by_name(result).join(result.pairs, ["phenotype_id", "variant_id"], suffix="_pair")
    for y, gene in zip(counts, genes.sort("phenotype_id").to_dicts(), strict=True):
        seen = ~np.isnan(y)
        y, x, g, sizes = (
            y[seen],
            DESIGN[seen],
            COHORT.variant(gene["variant_id"])[seen],
            SIZES[seen],
        )
        basis = orthonormal_basis(x[:, 1:])[0]

        def glm(design, genotypes=None, y=y, basis=basis, sizes=sizes):
            alpha = fit_counts(y[None], basis, sizes, genotypes).dispersions[0]
            family = sm.families.NegativeBinomial(alpha=alpha)
            return sm.GLM(y, design, family, offset=np.log(sizes)).fit(scale="X2"), alpha

        (null, alpha), (full, other) = glm(x), glm(np.c_[x, g], g[None])
        step = sm.WLS(y / null.mu - 1, np.c_[x, g], null.mu / (1 + alpha * null.mu)).fit()
        ours = [stats.t.isf(gene["pval_nominal"] / 2, step.df_resid), *map(gene.get, SLOPE)]
        assert_allclose(ours, [abs(step.tvalues[-1]), full.params[-1], full.bse[-1]], 2e-3)
        of_pair = [gene[f"{name}_pair"] for name in SLOPE]
        assert_allclose(of_pair, ours[1:], atol=0.05 * gene["slope_se"])

        def deviance(b, y=y, x=x, g=g, sizes=sizes, size=1 / other):
            mean = sizes * np.exp(x @ b[:-1]) * (1 - g / 2 + g / 2 * 2 ** b[-1])
            return -stats.nbinom.logpmf(y, size, size / (size + mean)).sum()

        best = optimize.minimize(deviance, full.params)
        assert gene["log2_afc"] == pytest.approx(best.x[-1], abs=0.02)
        assert 0 < gene["pval_beta"] <= 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("effect", [-1.5, 2.0])
def test_every_table_has_the_log_fold_change_of_a_strong_effect(effect):
    sm = pytest.importorskip("statsmodels.api")
    toy, rng = Toy.make(samples=200, genes=3), np.random.default_rng(3)
    calls = toy.calls[[toy.causal(gene) for gene in range(3)]]
    means = np.array([[5], [50], [2000]]) * np.exp(effect * calls + 0.3 * toy.covariates[:, 0])
    toy = toy.but(values=rng.poisson(means * rng.gamma(8, 1 / 8, means.shape)))
    given = toy.study(library_sizes=toy.by_sample(size=np.full(200, 1e6)))
    result = toy.map(given, family="negbin", fine_map=True, all_pairs=True)
    place = {name: k for k, name in enumerate(toy.sites["variant_id"])}
    for table in (result.significant_pairs, result.credible_sets, result.pairs.gather_every(9)):
        assert len(table) >= 3
        for pair in table.to_dicts():
            design = np.c_[np.ones(200), toy.covariates, toy.calls[place[pair["variant_id"]]]]
            counts = toy.values[int(pair["phenotype_id"][1:])]
            start = np.r_[np.linalg.lstsq(design, np.log(counts + 0.5))[0], 0.5]
            fit = sm.NegativeBinomial(counts, design).fit(start, maxiter=500, disp=0)
            assert pair["slope"] == pytest.approx(fit.params[-2], abs=0.15 * fit.bse[-2])


def test_among_relatives_a_pair_has_the_slope_of_its_lead():
    result = negbin(study(), kinship="always", all_pairs=True)
    both = result.genes.join(result.pairs, ["phenotype_id", "variant_id"])
    assert both["h2"].max() > 0.2
    assert ((both["slope"] - both["slope_right"]).abs() / both["slope_se"]).max() < 0.3
    assert_allclose(both["slope_se_right"], both["slope_se"], 0.15)


def test_fine_mapping_ranks_the_residuals():
    """Strong alleles skew them. Under equal weights, their ranks are those of the counts."""
    toy, rng = Toy.make(samples=150, genes=12), np.random.default_rng(2)
    means = 20 * np.exp(1.3 * toy.calls[[toy.causal(gene) for gene in range(12)]])
    toy = toy.but(
        values=rng.poisson(means * rng.gamma(3, 1 / 3, means.shape)), covariates=means[:0].T
    )
    given = toy.study(library_sizes=toy.by_sample(size=np.full(150, 1e6)))
    found = toy.map(given, family="negbin", fine_map=True).credible_sets
    expected = toy.map(transform="rank-normal", fine_map=True).credible_sets
    assert found["phenotype_id"].n_unique() == 12
    assert_allclose(found["pos", "pip", "cs_log10_bf"], expected["pos", "pip", "cs_log10_bf"], 1e-3)


def test_only_the_additive_model_has_an_allelic_fold_change():
    assert "log2_afc" not in negbin(study(), model="dominant", expression_pcs=1).genes


def test_the_figure_names_the_scale_of_counts():
    labels = [axes.get_ylabel() for axes in negbin(study()).plot("g0007").axes]
    assert "Adjusted expression (counts / expected − 1)" in labels


def test_prepared_expression_leads_back_to_its_counts(tmp_path):
    counts = COHORT.bed(COUNTS)
    prepared = lf.prepare(counts[:, 3:], counts.select("id", chrom="#chr", pos="end"), min_count=0)
    prepared.save(path := tmp_path / "expression.bed")
    prepared.save_lists(path)
    sizes = tmp_path / "expression.bed.samples.tsv"
    expected = negbin(COHORT.but(values=COUNTS).study(library_sizes=sizes), window=0).genes
    for source in (prepared, path):
        genes = lf.map_cis(
            COHORT.study(phenotypes=source), window=0, kinship="none", permutations=0
        ).genes
        assert_allclose(genes["log2_afc", "log2_afc_se"], expected["log2_afc", "log2_afc_se"], 1e-6)
    COHORT.bed().write_csv(path, separator="\t")
    assert "log2_afc" not in lf.map_cis(COHORT.study(phenotypes=path), permutations=0).genes


@pytest.mark.parametrize("command", ["cis", "trans", "train"])
def test_prepared_counts_never_pass_for_normalised(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    counts = COHORT.bed(COUNTS)
    counts[:, 3:].write_csv("counts.csv")
    counts.select("id", chrom="#chr", pos="end").write_csv("genes.csv")
    write_vcf(tmp_path / "g.vcf", COHORT.sites, np.concatenate(COHORT.calls), COHORT.samples)
    assert (
        cli("prepare", "counts.csv", "--genes", "genes.csv", "--counts", "-o", "c.bed").status == 0
    )
    refused = cli(command, "g.vcf", "c.bed", "-o", "out")
    assert refused.status == 2 and "run prepare without --counts" in refused.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("depths", "named"), [(SIZES, True), (np.full(120, 1e5), False)])
def test_other_raw_counts_are_named(depths, named):
    cohort = Cohort.families(samples=120, genes=100, chromosomes=2, variants=20)
    counts = np.random.default_rng(1).poisson(depths * 1e-4, (100, 120))
    result = lf.map_cis(cohort.but(values=counts).study(), permutations=0)
    assert ("look like raw read counts" in str(result)) == named


def test_sparse_genes_and_refusals():
    counts = COUNTS.copy()
    counts[0], counts[1, 5:], counts[2] = 0, 0, COUNTS[2] * (SHARES[2] == 0)
    genes = by_name(negbin(study(counts)))
    assert genes["status"][:3].to_list() == ["constant", "too_few_counts", "ok"]
    assert genes["log2_afc"][2] == pytest.approx(-np.log2(100))
    for given, options, message in (
        (study(COUNTS / 3), {}, "takes raw counts"),
        (study(), {"family": "gaussian"}, "is for --family negbin"),
        (study(), {"model": "genotypic"}, "not go with --model genotypic"),
        (study(), {"transform": "rank-normal"}, "not go with --transform"),
        (COHORT.but(values=COUNTS * (np.arange(120) > 0)).study(), {}, "s0000 is not above 0"),
    ):
        with pytest.raises(lf.InputError, match=message):
            negbin(given, **options)
