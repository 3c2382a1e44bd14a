"""TWAS against S-PrediXcan, and against the individuals behind the statistics."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf
from locusfit.qtl.gwas.twas_scores import imputed_score, score_within_model
from tests.qtl.gwas.studies import COHORT, layouts, other_strand, standard, turned, world


@pytest.fixture(scope="module")
def models():
    return lf.train(world().study())


@pytest.fixture(scope="module")
def found(models):
    return lf.twas(models, world().gwas())


def individual_z(models, trait):
    made = world()
    people = lf.ArrayGenotypes(
        made.sites, made.calls[:, COHORT:], made.expression.columns[4 + COHORT :]
    )
    predicted = lf.impute(models, people).expression
    r = np.array([standard(row) @ standard(trait) for row in predicted[:, 1:].to_numpy()]) / len(
        trait
    )
    return dict(
        zip(predicted["phenotype_id"], r * np.sqrt((len(trait) - 2) / (1 - r * r)), strict=True)
    )


def database(path, weights):
    with closing(sqlite3.connect(path)) as file, file:
        file.execute(f"CREATE TABLE weights ({', '.join(weights.columns)})")
        file.executemany(
            f"INSERT INTO weights VALUES ({', '.join('?' * weights.width)})", weights.rows()
        )
        file.execute(
            "CREATE TABLE extra AS SELECT DISTINCT gene, 'N' || gene AS genename FROM weights"
        )
    return path


@pytest.mark.parametrize("gwas", ["lupus_ube2l3.tsv.gz", "height_ukb.fastGWA.gz"])
def test_z_is_that_of_spredixcan(shared, tmp_path, gwas):
    folder = shared / "reference/spredixcan"
    path = database(tmp_path / "models.db", pl.read_csv(folder / "weights.tsv", separator="\t"))
    arguments = {
        "gwas": shared / "data/gwas_chr22" / gwas,
        "covariance": folder / "covariance.txt.gz",
    }
    ours = lf.twas(path, min_coverage=0, **arguments).table.drop_nulls("zscore")
    theirs = pl.read_csv(folder / f"{gwas.split('_')[0]}.csv")
    both = ours.join(theirs, left_on="phenotype_id", right_on="gene")
    assert len(both) == len(theirs) == len(ours) and (both["num_used"] == both["n_snps_used"]).all()
    np.testing.assert_allclose(both["zscore"], both["zscore_right"], atol=1e-6)
    guarded = lf.twas(path, **arguments).table
    assert (guarded["zscore"].is_null() == (guarded["coverage"] < 0.5)).all()


def test_z_is_that_of_the_individuals(models):
    trait = world().trait(effect=0.06)
    ours, expected = lf.twas(models, world().gwas(trait)).table, individual_z(models, trait)
    assert dict(ours["phenotype_id", "zscore"].rows()) == pytest.approx(expected, abs=0.25)
    np.testing.assert_allclose(ours["coverage"], 1)


def test_z_is_exactly_that_of_the_people_who_give_the_ld(models):
    made, trait = world(), np.random.default_rng(0).normal(size=COHORT)
    calls = made.calls[:, :COHORT]
    gwas = made.sites.with_columns(
        z=np.array([standard(row) @ trait for row in calls]) / COHORT**0.5
    )
    people = lf.ArrayGenotypes(made.sites, calls, made.expression.columns[4 : 4 + COHORT])
    predicted = lf.impute(models, people).expression.rows()
    expected = {gene: standard(np.array(row)) @ trait / COHORT**0.5 for gene, *row in predicted}
    ours = lf.twas(models, gwas).table["phenotype_id", "zscore"]
    assert dict(ours.rows()) == pytest.approx(expected, abs=1e-5)


def test_sizes_without_signs_are_refused_unless_the_allele_is_vouched_for(models, found):
    gwas = world().gwas()
    for sizes in (
        gwas.with_columns(pl.col("beta").abs()),
        gwas.with_columns(z=pl.col("beta").abs() / pl.col("se")).drop("beta", "se"),
    ):
        with pytest.raises(lf.InputError, match="absolute values"):
            lf.twas(models, sizes)
    raising = turned(gwas, pl.col("beta") < 0)
    assert_frame_equal(lf.twas(models, raising, effect_allele="effect_allele").table, found.table)


def test_an_association_of_a_poor_model_is_flagged(models, found):
    assert not found.run["findings"]
    lead = models.weights.filter(phenotype_id="none").sort(pl.col("weight").abs())["variant_id"][-1]
    calls = world().calls[world().sites["variant_id"].index_of(lead), COHORT:]
    result = lf.twas(models, world().gwas(world().trait(effect=0) + standard(calls)))
    assert "1 associated gene (none)" in " ".join(str(result).split())


@pytest.mark.parametrize("name", ["saige", "metal", "regenie", "other strand", "every row twice"])
def test_another_layout_gives_the_same_result(models, found, name):
    assert_frame_equal(lf.twas(models, layouts(world().gwas())[name]).table, found.table)


def test_mixed_strands_never_turn_a_sign(models, found):
    gwas = other_strand(world().gwas(), pl.int_range(pl.len()) % 2 == 0)
    result = lf.twas(models, gwas, impute=True)
    assert result.run["gwas"]["strand"] == "mixed"
    np.testing.assert_allclose(result.table["zscore"], found.table["zscore"], atol=0.5)


def test_imputing_recovers_what_the_gwas_lacks(models, found):
    needed = models.weights.filter(phenotype_id="shared")["variant_id"].to_list()
    gwas = world().gwas().filter(~pl.col("variant_id").is_in(needed))
    plain, imputed, whole = (
        x.table.filter(phenotype_id="shared").row(0, named=True)
        for x in (lf.twas(models, gwas), lf.twas(models, gwas, impute=True), found)
    )
    assert (plain["zscore"], plain["status"]) == (None, "no_shared_variants")
    assert imputed["num_imputed"] == len(needed) and imputed["coverage"] > 0.7
    assert imputed["zscore"] == pytest.approx(whole["zscore"] * imputed["coverage"] ** 0.5, abs=1.5)


@pytest.mark.parametrize("reference", ["few variants", "many variants", "the model's own"])
def test_imputing_is_calibrated_on_null_traits(reference):
    """z is linear in the GWAS's, so its null variance follows from the other people's LD."""
    rng, calls, variances = np.random.default_rng(0), world().calls.astype(float), []
    people = 100 if reference == "many variants" else COHORT
    ours = calls[:, :people] - calls[:, :people].mean(axis=1, keepdims=True)
    for first in range(0, 600, 60):
        own, weights = first + rng.choice(300, 20, replace=False), rng.normal(size=20)
        typed = np.union1d(own[:5], np.arange(first, first + 300, 2 if people == 100 else 8))
        effects = []
        for variant in typed:
            z = np.where(np.isin(np.arange(len(calls)), typed), 0.0, np.nan)
            z[variant] = 1
            if reference == "the model's own":
                effects.append(score_within_model(weights, np.cov(ours[own]), z[own]).z)
            else:
                effects.append(imputed_score(weights, ours[own], z[own], ours[typed], z[typed]).z)
        variances.append(effects @ np.corrcoef(calls[typed, COHORT:]) @ effects)
    assert np.mean(variances) == pytest.approx(1, abs=0.1)


def test_a_database_imputes_within_each_model(models):
    covariance, gwas = models.folder / "predixcan.cov.txt.gz", world().gwas()[::3]
    plain, imputed = (
        lf.twas(models.folder / "predixcan.db", gwas, covariance=covariance, impute=impute).table
        for impute in (False, True)
    )
    assert imputed["coverage"].mean() > plain["coverage"].mean() and imputed["num_imputed"].sum()


def test_a_database_without_positions_goes_by_id(models, found, tmp_path):
    names = {
        "phenotype_id": "gene",
        "variant_id": "rsid",
        "effect_allele": "eff_allele",
        "other_allele": "ref_allele",
    }
    path = database(tmp_path / "m.db", models.weights.select(*names, "weight").rename(names))
    with pytest.raises(lf.InputError, match="--covariance"):
        lf.twas(path, world().gwas())
    covariance = models.folder / "predixcan.cov.txt.gz"
    result = lf.twas(path, world().gwas(), tmp_path / "out", covariance=covariance)
    np.testing.assert_allclose(result.table["zscore"], found.table.sort("phenotype_id")["zscore"])
    assert "Nshared" in result.table["gene_name"] and "report_error" not in result.run
    with pytest.raises(lf.InputError, match="not a PrediXcan database"):
        lf.twas(covariance, world().gwas(), covariance=covariance)


def test_what_cannot_be_known_is_refused(models):
    gwas = world().gwas()
    bare = gwas.select(
        "chrom", "pos", a1="other_allele", a2="effect_allele", z=pl.col("beta") / pl.col("se")
    )
    for table, message in (
        (bare, "whether a1 or a2 is the effect allele"),
        (bare.drop("a1", "a2"), "names no effect allele"),
        (gwas.with_columns(effect_allele=None, other_allele=None), "both name an effect allele"),
        (gwas.with_columns(pl.col("pos") + 35_123), "genome build"),
    ):
        with pytest.raises(lf.InputError, match=message):
            lf.twas(models, table)
    assert (
        lf.twas(models, bare, effect_allele="a2").table.filter(phenotype_id="shared")["zscore"][0]
        > 5
    )


def test_the_command(cli, models, found, tmp_path):
    world().gwas().write_csv(tmp_path / "gwas.csv")
    assert cli("twas", models.folder, tmp_path / "gwas.csv", "-o", tmp_path / "out").status == 0
    loaded = lf.load_twas(tmp_path / "out")
    assert_frame_equal(loaded.table, found.table)
    assert "report.html" in loaded.run["files"]
    assert cli("plot", tmp_path / "out", "-o", tmp_path / "manhattan.svg").status == 0
