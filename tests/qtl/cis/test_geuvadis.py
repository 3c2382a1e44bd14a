"""GEUVADIS chromosome 22 against tensorQTL, MatrixEQTL, PLINK 2 and R's qvalue."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import locusfit as lf
from locusfit.stats.fdr import storey

PAIR = ["phenotype_id", "variant_id"]


@pytest.fixture(scope="module")
def reference(shared):
    def read(name, **names):
        path = shared / f"reference/qtl/{name}.tsv.gz"
        return pl.read_csv(path, separator="\t", null_values="NA", infer_schema_length=None).rename(
            names
        )

    return read


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "data/geuvadis"


@pytest.fixture(scope="module")
def study(folder):
    return lf.read_study(
        folder / "genotypes.vcf.gz",
        folder / "expression.qtltools.bed.gz",
        folder / "covariates.txt.gz",
    )


@pytest.fixture(scope="module")
def result(study):
    return lf.map_cis(study, transform="rank-normal", all_pairs=True)


@pytest.fixture(scope="module")
def some_genes(study, folder):
    bed = pl.read_csv(folder / "expression.int.bed.gz", separator="\t", infer_schema_length=None)

    def read(ids, covariates=folder / "covariates.txt.gz", **arguments):
        kept = bed.filter(pl.col("phenotype_id").is_in(list(ids)))
        return lf.read_study(study.genotypes.source, kept, covariates, **arguments)

    return read


def beside(result, theirs):
    return result.scan("pairs/").join(theirs.lazy(), PAIR, suffix="_theirs").collect()


def test_pairs_equal_matrixeqtl_and_tensorqtl(result, reference):
    assert result.scan("pairs/").select(pl.len()).collect().item() == 2_742_112
    both = beside(
        result, reference("matrixeqtl.linear.sample", gene="phenotype_id", snps="variant_id")
    )
    assert len(both) == 20_000
    # The reference's phenotypes were written with 6 decimals.
    np.testing.assert_allclose(both["slope"], both["beta"], atol=1e-6)
    np.testing.assert_allclose(both["mlog10p"], -np.log10(both["pvalue"]), rtol=1e-5, atol=2e-5)
    both = beside(result, reference("tensorqtl.cis_nominal.sample"))
    for name in ("start_distance", "af", "ma_samples", "ma_count", "slope_se"):
        np.testing.assert_allclose(both[name], both[f"{name}_theirs"], rtol=1e-5)


def test_gene_level_p_values_match_tensorqtl(result, reference):
    both = result.genes.join(
        reference("tensorqtl.cis_perm.10000"), "phenotype_id", suffix="_theirs"
    )
    assert both["num_var"].equals(both["num_var_theirs"])
    weak = both.filter(pl.col("pval_beta_theirs") > 1e-4)
    gap = np.abs(np.log10(weak["pval_beta"] / weak["pval_beta_theirs"]).to_numpy())
    assert np.median(gap) < 0.02 and gap.max() < 0.2
    assert abs(both["significant"].sum() - 357) <= 6
    assert both["significant"].equals(both["r2"] >= both["r2_threshold"])
    assert set(result.significant_pairs["phenotype_id"]) == set(
        both.filter("significant")["phenotype_id"]
    )


def test_the_default_transform_costs_few_genes(study):
    assert abs(lf.map_cis(study).genes["significant"].sum() - 350) <= 6


def test_q_values_match_r(reference):
    table = reference("qvalue")
    p = table["p"].to_numpy()
    np.testing.assert_allclose(storey(p, 0.05, 0).qvalues, table["q_bh"], rtol=1e-6)
    above = np.sum(p > 0.85)  # ours adds one to this count
    np.testing.assert_allclose(
        storey(p, 0.05, 0.85).qvalues, table["q_lambda0.85"] * (above + 1) / above, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("model", "test", "test_if_alt_is_major"),
    [
        ("dominant", "DOM", "REC"),
        ("recessive", "REC", "DOM"),
        ("overdominant", "HET", "HET"),
        ("genotypic", "GENO_2DF", "GENO_2DF"),
    ],
)
def test_genetic_models_equal_plink(some_genes, reference, model, test, test_if_alt_is_major):
    plink = reference("plink2.glm", ID="variant_id").filter(ERRCODE=".")
    options = {"transform": "rank-normal", "permutations": 0, "all_pairs": True, "window": 100_000}
    both = beside(lf.map_cis(some_genes(plink["phenotype_id"]), model=model, **options), plink)
    counts_alt = pl.col("effect_allele") == pl.col("ALT")
    both = both.filter(
        pl.col("TEST")
        == pl.when(counts_alt).then(pl.lit(test)).otherwise(pl.lit(test_if_alt_is_major))
    )
    if model == "genotypic":
        # This PLINK version takes P from F on n degrees of freedom, not on the residual 302.
        both = both.drop_nulls("slope_dominance")
        both = both.with_columns(P=stats.f.sf(both["STAT"], 2, 302))
    else:
        sign = pl.when(counts_alt | (test == "HET")).then(1).otherwise(-1)
        np.testing.assert_allclose(
            both["slope"], both.select(sign * pl.col("BETA")).to_series(), rtol=1e-4, atol=2e-6
        )
    assert len(both) > 1000
    np.testing.assert_allclose(both["mlog10p"], -np.log10(both["P"]), rtol=1e-4, atol=2e-5)


def test_genotypic_model_equals_matrixeqtl_anova(some_genes, reference):
    anova = reference("matrixeqtl.anova.sample", gene="phenotype_id", snps="variant_id")[:4000]
    options = {"transform": "rank-normal", "permutations": 0, "all_pairs": True, "min_carriers": 1}
    both = beside(
        lf.map_cis(some_genes(anova["phenotype_id"]), model="genotypic", **options), anova
    )
    assert len(both) == 4000 and both["slope_dominance"].null_count() > 0
    # MatrixEQTL keeps two degrees of freedom where a class is empty, so compare what r² implies.
    p = stats.f.sf(both["r2"] / 2 / ((1 - both["r2"]) / 302), 2, 302)
    np.testing.assert_allclose(np.log10(p), np.log10(both["pvalue"]), rtol=1e-5, atol=2e-5)
    three = both.drop_nulls("slope_dominance")
    np.testing.assert_allclose(three["mlog10p"], -np.log10(three["pvalue"]), rtol=1e-5, atol=2e-5)


def test_interaction_equals_tensorqtl_with_the_variable_among_the_covariates(
    some_genes, study, reference
):
    theirs = reference("tensorqtl.interaction.sample")[:600]
    variable = pl.DataFrame({"sample": study.samples, "pc1": study.covariates[:, 0]})
    options = {"transform": "rank-normal", "permutations": 0, "all_pairs": True}
    both = beside(
        lf.map_cis(some_genes(theirs["phenotype_id"], interaction=variable), **options), theirs
    )
    assert len(both) == 600
    for ours, name in (("slope", "b_gi"), ("b_g", "b_g_theirs"), ("b_i", "b_i_theirs")):
        assert ((both[ours] - both[name]).abs() < 1e-3 * both[f"{ours}_se"]).all()
    np.testing.assert_allclose(both["slope_se"], both["b_gi_se"], rtol=1e-4)


def test_independent_signals_match_tensorqtl(study, reference):
    signals = lf.map_cis(
        study, transform="rank-normal", permutations=1000, independent=True
    ).signals
    assert abs(len(signals) - 550) <= 20 and abs(len(signals.filter(rank=2)) - 130) <= 10
    counts = [
        table.group_by("phenotype_id").len()
        for table in (signals, reference("tensorqtl.cis_independent"))
    ]
    both = counts[0].join(counts[1], "phenotype_id")
    assert (both["len"] == both["len_right"]).mean() > 0.8


def test_credible_sets_hold_most_of_tensorqtls(some_genes, reference):
    theirs = reference("tensorqtl.susie")
    options = {"transform": "rank-normal", "permutations": 200, "fine_map": True}
    ours = lf.map_cis(some_genes(theirs["phenotype_id"]), **options).credible_sets
    both = ours.join(theirs, PAIR)
    assert both.n_unique(["phenotype_id", "cs_id_right"]) >= 26  # of their 35
    # Its lone variant here stands for a pair that fits far better: χ² is 463 against 346.
    pair = ours.filter(phenotype_id="ENSG00000235231.3")["variant_id"]
    assert {"22_24399655", "22_24399549"} <= set(pair) and "22_24334948" not in pair
    assert np.corrcoef(both["pip"], both["pip_right"])[0, 1] > 0.8
