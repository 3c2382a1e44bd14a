"""`{context}`: one run is the separate runs, and comparisons allow for shared donors."""

import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import locusfit as lf
from locusfit.io.genotypes.memory import ArrayGenotypes
from tests.qtl.cells import TYPES, WINDOW, CellStudy
from tests.qtl.cohorts import Cohort

COHORT = Cohort.families(samples=120, genes=12, chromosomes=4, variants=120).with_effects(1)
QUICK = {"permutations": 200, "threads": 1}


def tsv(path):
    return pl.read_csv(path, separator="\t", null_values="NA", infer_schema_length=None)


@pytest.fixture
def tissues(tmp_path):
    """Other donors, genes, gaps and covariates in each."""
    rng = np.random.default_rng(1)
    for k, name in enumerate(("a", "b b", "c")):
        values = COHORT.values + rng.normal(size=COHORT.values.shape)
        values[2, 40 : 40 + 3 * k] = np.nan
        bed = COHORT.bed(values)[k:].drop(COHORT.samples[10 * k : 20 * k])
        bed.write_csv(tmp_path / f"{name}.tsv", separator="\t")
        factors = {f"{name}{j}": rng.normal(size=120) for j in range(k + 1)}
        COHORT.by_sample(**factors).write_csv(tmp_path / f"{name}.covariates.tsv", separator="\t")
    return lambda name="{context}", **more: lf.read_study(
        COHORT.genotypes, tmp_path / f"{name}.tsv", tmp_path / f"{name}.covariates.tsv", **more
    )


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ({}, {"kinship": "none", "expression_pcs": 2, "test": "spearman", "all_pairs": True}),
        ({"region": "2", "groups": {"g0003": "x", "g0004": "x"}}, {"kinship": "given"}),
    ],
)
def test_each_context_is_mapped_as_it_is_alone(tissues, inputs, options):
    if options["kinship"] == "given":
        matrix = pl.DataFrame(COHORT.kinship(), COHORT.samples, orient="row")
        options = {"kinship": COHORT.by_sample().hstack(matrix)}
    whole = lf.map_cis(tissues(**inputs), **QUICK, **options)
    assert whole.run["contexts"]["names"] == ["a", "b b", "c"]
    for name in whole.run["contexts"]["names"]:
        alone = lf.map_cis(tissues(name, **inputs), **QUICK, **options)
        for table in ("genes", "significant_pairs", "pairs"):
            if (expected := getattr(alone, table)) is not None:
                own = getattr(whole, table).filter(context=name).drop("context")
                own = own.filter(
                    pl.col("phenotype_id").is_in(alone.genes["phenotype_id"].implode())
                )
                assert_frame_equal(own.drop("^.*_overall$", strict=False), expected, rel_tol=1e-4)
    best = whole.genes.sort("pval_nominal", nulls_last=True).unique("phenotype_id", keep="first")
    same = whole.sharing.join(best, ["phenotype_id", "context", "variant_id"])
    assert len(same) == len(best) == len(whole.sharing) / 3
    np.testing.assert_allclose(same["slope"], same["slope_right"])
    if not inputs:
        assert whole.genes.filter(status="not_in_context")["context"].to_list() == ["b b", "c", "c"]
        assert whole.sharing["lfsr"].null_count() == 3


def test_the_genotypes_are_read_as_often_as_for_one_context(tissues, monkeypatch):
    monkeypatch.setattr("locusfit.qtl.results.scan_files.check_swaps", lambda *_: None)
    reads, read = [], ArrayGenotypes.read
    monkeypatch.setattr(ArrayGenotypes, "read", lambda *a: reads.append(a[1:4]) or read(*a))
    lf.map_cis(tissues("a"), permutations=0, window=10**5)
    alone = len(reads)
    lf.map_cis(tissues(), permutations=0, window=10**5)
    assert len(reads) - alone <= alone


def test_what_does_not_go_with_contexts_is_refused(tissues, tmp_path):
    with pytest.raises(lf.InputError, match="--model dominant does not go with"):
        lf.map_cis(tissues(), model="dominant")
    for function in (lf.map_trans, lf.train):
        with pytest.raises(lf.InputError, match="Only cis"):
            function(tissues())
    with pytest.raises(lf.InputError, match="No file matches"):
        tissues("none/{context}")
    tsv(tmp_path / "a.tsv").with_columns(pl.col("end") + 1).write_csv(tmp_path / "a.tsv")
    with pytest.raises(lf.InputError, match="different positions"):
        tissues()
    (tmp_path / "c.covariates.tsv").unlink()
    with pytest.raises(lf.InputError, match="for the context c"):
        tissues()


def with_rare_contexts(folder, donors):
    """Effects in the first of two large contexts alone, and six covariates."""
    cohort, rng = Cohort.families(samples=120, size=1, genes=24), np.random.default_rng(3)
    covariates = cohort.by_sample(**{f"c{k}": rng.normal(size=120) for k in range(6)})
    for name, count in {"a": 120, "b": 110, **donors}.items():
        values = cohort.with_effects(3 * (name == "a")).values + rng.normal(size=(24, 120))
        cohort.bed(values)[:, : 4 + count].write_csv(folder / f"{name}.csv")
    return lf.read_study(cohort.genotypes, folder / "{context}.csv", covariates)


def test_a_context_too_small_to_fit_does_not_stop_the_others(tmp_path):
    options = {**QUICK, "kinship": "none", "fine_map": True}
    without = lf.map_cis(with_rare_contexts(tmp_path, {}), **options)
    study = with_rare_contexts(tmp_path, {"rare": 5})
    result = lf.map_cis(study, out=tmp_path / "out", **options)
    assert set(result.genes.filter(context="rare")["status"]) == {"too_few_samples"}
    assert "[rare] too few to fit the covariates\n" in str(result)
    assert len(result.run["covariates_read"]) == 6
    assert "The others show: a." in (tmp_path / "out/report.html").read_text("utf-8")
    assert_frame_equal(result.genes.filter(pl.col("context") != "rare"), without.genes)
    assert_frame_equal(
        result.sharing.filter(context="a")["slope", "pval_difference"],
        without.sharing.filter(context="a")["slope", "pval_difference"],
    )
    assert result.plot("g0001").axes
    with pytest.raises(lf.InputError, match="In the context a: --expression-pcs 200 is too many"):
        lf.map_cis(study, expression_pcs=200)


def test_every_categorical_covariate_is_listed(tissues, tmp_path):
    covariates = COHORT.by_sample(sex=["f", "m"] * 60, batch=["x", "y", "z"] * 40)
    study = lf.read_study(COHORT.genotypes, tmp_path / "a.tsv", covariates)
    summary = str(lf.map_cis(study, permutations=0, kinship="none"))
    assert "sex (2 levels: f, m); batch (3 levels: x, y, z)" in summary


def test_rare_contexts_do_not_hide_a_difference_between_the_others(tmp_path):
    study = with_rare_contexts(tmp_path, {"c": 9, "d": 10, "e": 10, "f": 11})
    sharing = lf.map_cis(study, permutations=0, kinship="none", min_carriers=1).sharing
    assert (sharing["pval_difference"].fill_null(1) < 1e-3).mean() > 0.9
    assert sharing.filter(context="f")["common_slope"].count() > 20


def test_the_same_donors_in_two_populations():
    """With every donor in both, the test is that of the paired differences."""
    cohort, rng = Cohort.families(size=1, genes=24).with_effects(1), np.random.default_rng(2)
    first, second = (cohort.values + 0.4 * rng.normal(size=cohort.values.shape) for _ in "ab")
    names = [f"{tissue}{name}" for tissue in "ab" for name in cohort.samples]
    study = cohort.study(
        phenotypes=cohort.bed(np.c_[first, second], names),
        covariates=None,
        sample_map=pl.DataFrame({"sample": names, "donor": cohort.samples * 2}),
        populations={name: name[0] for name in names},
    )
    genes = lf.map_cis(study, permutations=0).genes.filter(population="pooled")
    for gene, variant, pval in genes["phenotype_id", "variant_id", "heterogeneity_pval"].rows():
        paired = stats.linregress(cohort.variant(variant), (first - second)[int(gene[1:])])
        assert pval == pytest.approx(paired.pvalue, rel=1e-6)


def test_two_real_tissues_against_lme4(shared, tmp_path):
    data, fits = shared / "data/mouse_f2", tsv(shared / "reference/lme4/mouse_f2_two_tissues.tsv")
    fits = fits.with_columns(phenotype_id=pl.concat_str("probe", "marker", separator="@"))
    for tissue in ("gastroc", "islet"):
        values = tsv(data / f"expression_{tissue}.tsv.gz")
        values = fits[["phenotype_id", "probe"]].join(
            values, left_on="probe", right_on=values.columns[0]
        )
        values.drop("probe").write_csv(tmp_path / f"{tissue}.csv")
    mice = tsv(data / "samples.tsv").filter(concordant=1)
    study = lf.read_study(
        data / "genotypes.tsv.gz",
        tmp_path / "{context}.csv",
        mice["sample", "sex"],
        variant_positions=data / "markers.tsv",
        phenotype_positions=fits.join(tsv(data / "markers.tsv"), "marker")[
            "phenotype_id", "chrom", "pos"
        ],
    )
    sharing = lf.map_cis(study, window=0, permutations=0, kinship="none").sharing
    both = fits.join(sharing.filter(context="islet"), "phenotype_id").filter(
        marker=pl.col("variant_id")
    )
    ours = stats.t.isf(both["pval_difference"] / 2, 412)
    theirs = np.abs(both["interaction_beta"] / both["interaction_se"]).to_numpy()
    assert len(both) > 55 and np.corrcoef(ours, theirs)[0, 1] > 0.99
    assert np.median(np.abs(ours - theirs)) < 0.1


def test_shards_give_the_same_sharing(cli, tmp_path, monkeypatch):
    pytest.importorskip("anndata")
    monkeypatch.chdir(tmp_path)
    (data := tmp_path / "data").mkdir()
    simulated = CellStudy.make(genes=45, variants=20)
    simulated.write_vcf(data / "genotypes.vcf")
    simulated.prepare(data).parent.rename("expression")
    command = ["cis", data / "genotypes.vcf", "expression/{context}.bed", "--no-report"]
    command += ["--window", WINDOW, "--permutations", 100]
    for more in (["whole"], ["parts", "--shard", "1/2"], ["parts", "--shard", "2/2"], ["parts"]):
        assert cli(*command, "-o", *more).status == 0
    whole, parts = lf.load_result("whole"), lf.load_result("parts")
    assert parts.run["chunks"]["reused"] >= 20
    assert "; 3 contexts)" in str(whole) and whole.run["contexts"]["names"] == sorted(TYPES)
    assert_frame_equal(whole.sharing, parts.sharing)
    shutil.move("expression", "moved")
    assert len(whole.plot("g0001", context="B", inputs="moved").axes) == 5


def test_the_headline_holds_its_fdr_over_many_contexts(tmp_path):
    """Every context finds the same true genes, and false ones of its own."""
    cohort = Cohort.families(samples=100, genes=240, size=1, chromosomes=4, variants=60)
    rng, true = np.random.default_rng(0), np.arange(240) % 3 == 0
    for k in range(10):
        own = cohort.but(values=rng.normal(size=(240, 100))).with_effects(2 * true[:, None])
        own.bed().write_csv(tmp_path / f"t{k}.tsv", separator="\t")
    study = lf.read_study(cohort.genotypes, tmp_path / "{context}.tsv")
    result = lf.map_cis(study, window=0, kinship="none", qvalue_lambda=0, **QUICK)
    genes = result.genes.group_by("phenotype_id").agg(
        pl.col("significant").any(), pl.first("significant_overall", "qval_overall"), "pval_beta"
    )
    anywhere, overall, qvalues, pvalues = genes.sort("phenotype_id").drop("phenotype_id")
    assert np.mean(~true[anywhere]) > 0.15 and np.mean(~true[overall]) < 0.1
    assert overall.filter(true).all()
    simes = [stats.false_discovery_control(p).min() for p in pvalues]
    np.testing.assert_allclose(qvalues, stats.false_discovery_control(simes))
    assert str(result).startswith(f"Found {overall.sum()} eGenes at 5% FDR among 240 genes")
