"""Awkward studies, and changes to a study that must not change its result."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf
from tests.qtl.plain import Toy


@pytest.fixture(scope="module")
def toy():
    base = Toy.make(genes=11)
    base.calls[np.random.default_rng(0).random(base.calls.shape) < 0.01] = np.nan
    return base


@pytest.fixture(scope="module")
def genes(toy):
    return toy.map().genes


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_samples_genes_and_variants_changes_nothing(toy, genes, seed):
    rng = np.random.default_rng(seed)
    variants, samples = rng.permutation(len(toy.calls)), rng.permutation(80)
    calls = np.nan_to_num(toy.calls, nan=-1).astype(np.int8)[np.ix_(variants, samples)]
    study = toy.study(
        genotypes=lf.ArrayGenotypes(toy.sites[variants], calls, np.array(toy.samples)[samples]),
        phenotypes=toy.bed[rng.permutation(11), [0, 1, 2, 3, *(4 + rng.permutation(80))]],
        covariates=toy.by_sample(**dict(zip("abc", toy.covariates.T, strict=True)))[
            rng.permutation(80)
        ],
    )
    assert toy.map(study).genes.equals(genes)


@pytest.mark.parametrize("seed", range(3))
def test_swapping_alleles_flips_only_signs_and_labels(toy, genes, seed):
    swap = np.random.default_rng(seed).random(len(toy.calls)) < 0.5
    sites = toy.sites.with_columns(
        effect_allele=np.where(swap, "A", "G"), other_allele=np.where(swap, "G", "A")
    )
    swapped = toy.but(calls=np.where(swap[:, None], 2 - toy.calls, toy.calls))
    found = toy.map(toy.study(genotypes=swapped.genotypes(sites))).genes
    flipped = pl.col("effect_allele") == "A"
    assert found.select(flipped.any()).item()
    restored = found.with_columns(
        pl.col("slope", "slope_raw") * pl.when(flipped).then(-1).otherwise(1),
        af=pl.when(flipped).then(1 - pl.col("af")).otherwise("af"),
        effect_allele=pl.lit("G"),
        other_allele=pl.lit("A"),
    )
    assert_frame_equal(restored, genes, rel_tol=1e-4, abs_tol=0)


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_units_change_nothing(toy, genes, scale):
    rescaled = toy.but(
        covariates=(toy.covariates + 5) * [scale, 1, 1 / scale], values=toy.values * scale
    )
    found = rescaled.map().genes.with_columns(pl.col("slope_raw", "slope_raw_se") / scale)
    assert_frame_equal(found, genes, rel_tol=1e-4, abs_tol=0)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("chr1", "1"), ("X", "23"), ("23", "chrX"), ("chrM", "MT"), ("chrIV", "4")]
)
def test_chromosome_names_are_reconciled(toy, genes, ours, theirs):
    genotypes = toy.genotypes(toy.sites.with_columns(chrom=pl.lit(theirs)))
    found = toy.map(
        toy.study(genotypes=genotypes, phenotypes=toy.bed.with_columns(pl.lit(ours).alias("#chr")))
    ).genes
    assert found.drop("chrom", "phenotype_chrom").equals(genes.drop("chrom", "phenotype_chrom"))


def test_every_gene_comes_out_and_leaves_the_others_alone(toy, genes):
    values = np.array([np.ones(80), np.full(80, np.nan), 3 * toy.covariates[:, 0], *toy.values[:3]])
    values[3, 4:] = np.nan
    odd = toy.but(values=values).bed.with_columns(
        pl.Series("#chr", ["1"] * 5 + ["2"]),
        phenotype_id=pl.Series(["constant", "empty", "covariate", "four", "far", "elsewhere"]),
        start=pl.Series([50_000] * 4 + [9_000_000, 5]),
        end=pl.Series([50_001] * 4 + [9_000_001, 6]),
    )
    result = toy.map(toy.study(phenotypes=pl.concat([toy.bed, odd])))
    assert dict(
        result.genes.filter(pl.col("status") != "ok").select("phenotype_id", "status").rows()
    ) == {
        "constant": "constant",
        "empty": "too_few_samples",
        "covariate": "explained_by_covariates",
        "four": "too_few_samples",
        "far": "no_variants_in_window",
        "elsewhere": "no_variants_in_window",
    }
    # BLAS rounds the last rows of a batch in another order, so one more gene can move a last bit.
    assert_frame_equal(result.genes.filter(status="ok"), genes, rel_tol=1e-13, abs_tol=0)
    assert "constant: constant" in str(result)


def test_variants_that_cannot_be_tested_are_counted(toy):
    calls = toy.calls.copy()
    calls[20], calls[21], calls[22] = 0, 1, np.nan
    calls[23] = np.arange(80) % 3
    result = toy.but(calls=calls, covariates=np.c_[toy.covariates, calls[23]]).map(
        all_pairs=True, min_carriers=0, maf=0
    )
    analysis = result.run["analyses"][0]
    assert analysis["variants_left_out"]["no_variation"] == 3 + np.sum(
        np.nanstd(toy.calls, axis=1)[np.r_[:20, 24:120]] == 0
    )
    assert analysis["variants_left_out"]["explained_by_covariates"] == 1
    assert analysis["variants_tested"] == result.pairs["variant_id"].n_unique()
    assert result.genes["pval_beta"].is_finite().all()


def test_text_and_redundant_covariates(toy):
    batch = np.array(["x", "y", "z"])[np.arange(80) % 3]
    indicators = {level: (batch == level) * 1 for level in "xyz"}
    text = toy.map(toy.study(covariates=toy.by_sample(batch=batch, c=toy.covariates[:, 0])))
    full = toy.map(
        toy.study(
            covariates=toy.by_sample(
                **indicators, c=toy.covariates[:, 0], again=toy.covariates[:, 0]
            )
        )
    )
    assert_frame_equal(text.genes, full.genes, rel_tol=1e-4, abs_tol=0)
    assert full.run["analyses"][0]["redundant_covariates"] == ["z", "again"]
    assert full.run["analyses"][0]["residual_dof"] == 80 - 5


def test_samples_that_are_left_out_are_named(toy):
    covariate = toy.covariates[:, 0].copy()
    covariate[5] = np.nan
    study = toy.study(
        phenotypes=toy.bed.rename({"s000": "stranger"}), covariates=toy.by_sample(c=covariate)[:79]
    )
    assert study.samples_left_out == {
        "no phenotypes": ["s000"],
        "no genotypes": ["stranger"],
        "no covariate given": ["s079"],
        "a missing covariate value": ["s005"],
    }
    assert toy.map(study).genes["n"].unique().to_list() == [77]


def test_the_covariate_with_the_gaps_is_named(toy):
    def with_notes(filled):
        notes = np.where(np.arange(80) < filled, np.arange(80) % 2, np.nan)
        return toy.study(covariates=toy.by_sample(c=toy.covariates[:, 0], notes=notes))

    assert list(with_notes(30).samples_left_out) == ["a missing covariate value (notes)"]
    with pytest.raises(lf.InputError, match=r"All but 2 of 80 samples .* value, in notes\."):
        with_notes(2)


def test_a_covariate_named_by_a_long_path_is_shown_by_its_end(toy):
    name = "/data/project/step4_correction/output/genes_1_1_svd_PC1"
    result = toy.map(toy.study(covariates=toy.by_sample(**{name: toy.covariates[:, 0]})))
    assert "…output/genes_1_1_svd_PC1" in str(result) and result.run["covariates"] == [name]


def test_sample_map_and_region(toy, genes):
    renamed = {name: f"rna_{name}" for name in toy.samples}
    sample_map = {new: old for old, new in renamed.items()}
    assert toy.map(
        toy.study(phenotypes=toy.bed.rename(renamed), sample_map=sample_map)
    ).genes.equals(genes)
    part = toy.map(toy.study(region="chr1:20,000-40000")).genes
    assert_frame_equal(
        part["phenotype_id", "pval_beta"],
        genes["phenotype_id", "pval_beta"][1:4],
        rel_tol=1e-4,
        abs_tol=0,
    )


def test_a_small_population_and_an_unlabelled_sample_stop_nothing(toy):
    labels = toy.by_sample(population=["big"] * 75 + ["tiny"] * 4 + [None])
    result = toy.map(toy.study(populations=labels))
    statuses = result.genes.group_by("population").agg(pl.col("status").unique())
    assert dict(statuses.rows()) == {
        "big": ["ok"],
        "pooled": ["ok"],
        "tiny": ["population_too_small"],
    }
    assert "tiny" in str(result) and "s079" in str(result)


def test_haploid_calls_count_once(toy):
    haploid = toy.but(calls=np.minimum(toy.calls, 1))
    result = toy.map(toy.study(genotypes=haploid.genotypes(ploidy=1)))
    lead = haploid.calls[int(result.genes["variant_id"][0][1:])]
    assert result.genes["af"][0] == pytest.approx(np.nanmean(lead))
    assert "haploid" in str(result)


@pytest.mark.parametrize(
    "options", [{}, {"gene_alpha": 0.3}, {"model": "genotypic"}, {"permutations": 40}], ids=str
)
@pytest.mark.parametrize("chosen", [[0], [1], [0, 2, 4], [1, 3, 5], list(range(11))], ids=str)
def test_a_gene_is_significant_exactly_when_its_lead_passes(toy, chosen, options):
    result = toy.map(toy.study(phenotypes=toy.bed[chosen]), all_pairs=True, **options)
    genes = result.genes
    assert genes["qval"].is_between(0, 1).all()
    assert genes["significant"].equals(genes["r2"] >= genes["r2_threshold"])
    assert genes["significant"].equals(genes["pval_nominal"] <= genes["pval_nominal_threshold"])
    passing = result.pairs.join(
        genes["phenotype_id", "pval_nominal_threshold"], "phenotype_id", maintain_order="left"
    )
    passing = passing.filter(pl.col("pval_nominal") <= pl.col("pval_nominal_threshold"))
    assert result.significant_pairs.equals(passing.drop("pval_nominal_threshold"))


def test_a_null_with_few_values_uses_the_shuffles_themselves():
    calls = np.array([[1.0] * 10 + [0.0] * 10] * 20)
    values = np.array([[1.0] * 8 + [0.0] * 10 + [1.0] * 2])
    gene = Toy(calls, values, np.empty((20, 0))).map(permutations=20_000).genes.row(0, named=True)
    assert gene["pval_method"] == "permutation" and gene["true_df"] is None
    assert (
        gene["pval_beta"] == gene["pval_perm"] == pytest.approx(0.0230, abs=0.004)
    )  # Fisher's exact test
    assert gene["variant_id"] == "v0"


def test_a_p_value_that_underflows_keeps_its_logarithm():
    toy = Toy.make(samples=400, genes=1, variants=20)
    exact = toy.but(values=toy.calls[[toy.causal(0)]] + 1e-3 * toy.values)
    gene = exact.map(transform="none").genes.row(0, named=True)
    assert gene["pval_nominal"] == 0 and gene["significant"]
    assert gene["mlog10p"] == pytest.approx(-395 / 2 * np.log10(1 - gene["r2"]), abs=2)
    assert 300 < gene["mlog10p_beta"] < np.inf


def test_principal_components_remove_hidden_factors():
    rng = np.random.default_rng(1)
    toy, hidden = Toy.make(samples=100, genes=300, variants=400), rng.normal(size=(2, 100))
    toy = toy.but(
        values=rng.normal(size=(300, 100)) + rng.normal(size=(300, 2)) @ hidden,
        covariates=np.empty((100, 0)),
    )
    standard = (toy.values - toy.values.mean(1, keepdims=True)) / toy.values.std(1, keepdims=True)
    given = toy.but(covariates=np.linalg.svd(standard)[2][:2].T).map(
        permutations=0, transform="none"
    )
    found = toy.map(permutations=0, transform="none", expression_pcs="auto")
    assert found.run["analyses"][0]["covariates"] == ["expression_PC1", "expression_PC2"]
    assert_frame_equal(found.genes, given.genes)


def test_genotype_components_remove_ancestry():
    rng, label = np.random.default_rng(2), np.arange(100) % 2
    calls = rng.binomial(2, rng.uniform(0.2, 0.8, (1500, 2))[:, label]).astype(float)
    toy = Toy(calls, rng.normal(size=(20, 100)) + 3 * label, np.empty((100, 0)))
    assert toy.map().genes["significant"].sum() >= 18
    assert toy.map(genotype_pcs=1).genes["significant"].sum() <= 1


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (
            lambda t: {"phenotypes": t.bed.rename({s: f"X{s}" for s in t.samples})},
            {},
            "s000.*Xs000",
        ),
        (
            lambda t: {"phenotypes": t.bed.with_columns(pl.lit("7").alias("#chr"))},
            {},
            "on 7; the genotypes are on 1",
        ),
        (lambda t: {"samples": t.samples[:5]}, {}, "5 samples cannot fit 3 covariates"),
        (
            lambda t: {"covariates": t.by_sample(id=[f"x{s}" for s in t.samples])},
            {},
            "'id' has 80 different",
        ),
        (lambda t: {"region": "2"}, {}, "No phenotype lies"),
        (lambda t: {"region": "1:9-3"}, {}, "--region must look like"),
        (lambda t: {"interaction": t.by_sample(e=list("abcd") * 20)}, {}, "4 levels"),
        (lambda t: {"interaction": t.by_sample(e=[1] * 80)}, {}, "in every sample"),
        (lambda t: {}, {"fdr": 5}, "--fdr must be above 0 and below 1"),
        (lambda t: {}, {"maf": float("nan")}, "--maf must be"),
        (lambda t: {}, {"window": -1}, "--window must be"),
        (lambda t: {}, {"permutations": 10**9}, "1,000,000"),
        (lambda t: {}, {"permutations": 0, "independent": True}, "--independent needs"),
        (lambda t: {}, {"expression_pcs": 11}, "too many"),
        (lambda t: {}, {"covariates": "file"}, "go to read_study"),
    ],
)
def test_bad_input_is_named(toy, inputs, options, message):
    with pytest.raises(lf.InputError, match=message):
        toy.map(toy.study(**inputs(toy)), **options)


@pytest.mark.parametrize("by_population", [False, True])
def test_an_equal_slope_is_no_interaction_whatever_the_groups_mean_and_spread(by_population):
    rng, group = np.random.default_rng(6), np.arange(4000) % 2
    calls = rng.binomial(2, 0.4, (20, 4000)).astype(float)
    toy = Toy(
        calls, 2 * calls[[9]] + 5 * group + rng.normal(size=4000) * (1 + group), np.empty((4000, 0))
    )
    toy.values[0, 0] = 1e4
    labels = toy.by_sample(population=np.array(["A", "B"])[group]) if by_population else None
    study = toy.study(interaction=toy.by_sample(x=group), populations=labels)
    pair = (
        toy.map(study, permutations=0, all_pairs=np.True_)
        .pairs.filter(variant_id="v9")
        .row(0, named=True)
    )
    assert (pair["slope"], pair["b_g"], pair["b_i"]) == pytest.approx((0, 2, 5), abs=0.25)
    assert pair["pval_nominal"] > 0.01


def test_a_lazy_table_outlives_its_result_and_a_gene_may_be_called_na(toy, tmp_path):
    study = toy.study(phenotypes=toy.bed[:1].with_columns(phenotype_id=pl.lit("NA")))
    pairs = toy.map(study, all_pairs=True).scan("pairs/")
    toy.map(study, out=tmp_path, report=False)
    assert (
        pairs.collect()["phenotype_id"][0]
        == lf.load_result(tmp_path).genes["phenotype_id"][0]
        == "NA"
    )


def test_numeric_gene_ids_are_not_taken_for_samples(toy):
    samples = [str(k) for k in range(80)]
    calls = np.nan_to_num(toy.calls, nan=-1).astype(np.int8)
    matrix = pl.DataFrame({"sample": samples, "7": toy.values[0], "9": toy.values[1]})
    study = lf.read_study(lf.ArrayGenotypes(toy.sites, calls, samples), matrix)
    assert len(study.samples) == 80 and study.phenotypes["phenotype_id"].to_list() == ["7", "9"]
