"""`train` and `impute`."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet

import locusfit as lf
from locusfit.io.genotypes.write import write_vcf
from locusfit.io.output.atomic import write_tsv
from locusfit.qtl.models.nested import fit_weights
from tests.qtl import plain
from tests.qtl.plain import WINDOW, Toy


@pytest.fixture(scope="module")
def toy():
    return Toy.make(samples=300, genes=4)


@pytest.fixture(scope="module")
def models(toy, tmp_path_factory):
    return lf.train(
        toy.study(samples=toy.samples[:150]), tmp_path_factory.mktemp("models"), window=WINDOW
    )


def calls_of(toy, weights):
    return toy.calls[[int(name[1:]) for name in weights["variant_id"]]]


def test_weights_are_an_elastic_net_at_the_cross_validated_lambda(toy):
    X, y = toy.calls[toy.window(0)].T, toy.values[0]
    X = X[:, X.std(0) > 0]
    lam = lf.elastic_net_cv(X, y, seed=3).lambda_min
    l1, l2 = lam / 2, lam / 2 / y.std()
    oracle = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-12, max_iter=10**6).fit(
        X / X.std(0), y
    )
    np.testing.assert_allclose(
        fit_weights(X, y, np.zeros(300, int), 0.5, 3)[0], oracle.coef_ / X.std(0), atol=1e-5
    )


def test_new_people_are_predicted_as_well_as_claimed(toy, models):
    predicted = lf.impute(models, toy.genotypes()).expression
    assert predicted.columns == ["phenotype_id", *toy.samples]
    for gene in (0, 2):
        weights = models.weights.filter(phenotype_id=f"g{gene}")
        values = predicted.filter(phenotype_id=f"g{gene}").row(0)[1:]
        np.testing.assert_allclose(values, weights["weight"].to_numpy() @ calls_of(toy, weights))
        r2 = (
            np.corrcoef(values[150:], plain.residual(toy.values[gene], toy.covariates)[150:])[0, 1]
            ** 2
        )
        assert models.genes["cv_r2"][gene] == pytest.approx(r2, abs=0.15)
    assert models.genes["cv_r2"][1::2].max() < 0.05
    assert "report.html" in models.run["files"]


def test_variants_are_matched_by_position_and_alleles(toy, models, tmp_path):
    expected = lf.impute(models, toy.genotypes()).expression
    renamed = toy.sites.with_columns(
        variant_id="x" + pl.col("variant_id"),
        chrom=pl.lit("chr1"),
        effect_allele=pl.lit("a"),
        other_allele=pl.lit("g"),
    )
    swapped = lf.impute(models.folder, toy.but(calls=2 - toy.calls).genotypes(renamed))
    assert swapped.expression.equals(expected) and list(swapped.matches) == [
        "found with alleles swapped"
    ]
    other_allele = toy.sites.with_columns(
        effect_allele=pl.when(pl.col("pos") < 50_000).then(pl.lit("T")).otherwise("effect_allele")
    )
    part = lf.impute(models, toy.genotypes(other_allele))
    assert part.coverage.filter(phenotype_id="g0")["share_found"][0] == 0
    assert part.expression.filter(phenotype_id="g0")["s000"][0] is None
    part.save(tmp_path / "p.csv")
    assert pl.read_csv(tmp_path / "p.csv", null_values="NA").equals(part.expression)
    assert part.expression.filter(phenotype_id="g2").equals(expected.filter(phenotype_id="g2"))
    kept = pl.col("variant_id") == models.weights["variant_id"][0]
    one = toy.sites.with_columns(
        effect_allele=pl.when(kept).then(pl.lit("G")).otherwise(pl.lit("T"))
    )
    assert "build" in str(lf.impute(models, toy.genotypes(one))) and "build" not in str(swapped)
    with pytest.raises(lf.InputError, match="genome build"):
        lf.impute(models, toy.genotypes(toy.sites.with_columns(pl.col("pos") + 7)))


@pytest.fixture(scope="module")
def lettered():
    """A third of the variants are A/T, and the genes have many weights."""
    toy = Toy.make(samples=200, genes=8)
    toy = toy.but(values=toy.values + [toy.calls[toy.window(k)].sum(0) for k in range(8)])
    sites = toy.sites.with_columns(effect_allele=np.resize(["G", "C", "T"], len(toy.calls)))
    models = lf.train(toy.study(genotypes=toy.genotypes(sites)), window=WINDOW)
    return toy, sites, models


def summed(toy, weights):
    copies = {f"v{k}": calls for k, calls in enumerate(toy.calls)}
    genes = weights.partition_by("phenotype_id")
    return [sum(w * copies[v] for v, w in own["variant_id", "weight"].rows()) for own in genes]


@pytest.mark.parametrize("share", [1, 0.5])
def test_genotypes_on_the_other_strand(lettered, share):
    toy, sites, models = lettered
    rng = np.random.default_rng(0)
    flipped, swapped = rng.random((2, len(sites))) < [[share], [0.5]]
    alleles = sites["effect_allele", "other_allele"].to_numpy()
    alleles[flipped] = np.vectorize(dict(zip("ACGT", "TGCA", strict=True)).get)(alleles[flipped])
    alleles[swapped] = alleles[swapped, ::-1]
    theirs = sites.with_columns(
        effect_allele=alleles[:, 0].astype(str), other_allele=alleles[:, 1].astype(str)
    )
    calls = np.where(swapped[:, None], 2 - toy.calls, toy.calls)
    found = lf.impute(models, toy.but(calls=calls).genotypes(theirs))
    unclear = (pl.col("effect_allele") == "T") & pl.col("af").is_between(0.4, 0.6) & (share < 1)
    assert len(models.weights.filter(~unclear, effect_allele="T")) > 5
    assert_allclose(found.expression[:, 1:], summed(toy, models.weights.filter(~unclear)))


def test_without_alleles_frequencies_check_the_coding(lettered):
    toy, sites, models = lettered
    bare = sites.select("variant_id", "chrom", "pos")

    def predicted(turned, samples=slice(None)):
        calls = np.where(turned[:, None], 2 - toy.calls, toy.calls)[:, samples]
        return lf.impute(models, toy.but(calls=calls).genotypes(bare)).expression[:, 1:]

    place = np.arange(len(bare))
    assert_allclose(predicted(place < 0), summed(toy, models.weights))
    assert_allclose(predicted(place < 0, slice(1)), np.array(summed(toy, models.weights))[:, :1])
    rare = models.weights.sort("af")["variant_id"][0]
    others = models.weights.filter(pl.col("variant_id") != rare)
    assert_allclose(predicted(place == int(rare[1:])), summed(toy, others))
    for turned, samples in ((place % 3 == 0, slice(None)), (place >= 0, slice(3))):
        with pytest.raises(lf.InputError, match="count the other allele"):
            predicted(turned, samples)


def test_predixcan_files(toy, models):
    with closing(sqlite3.connect(models.folder / "predixcan.db")) as database:
        weights = database.execute(
            "SELECT gene, rsid, eff_allele, ref_allele, weight FROM weights"
        ).fetchall()
        extra = database.execute(
            'SELECT gene, "n.snps.in.model", "pred.perf.R2" FROM extra'
        ).fetchall()
    assert weights == models.weights[:, :5].rows()
    assert (
        extra
        == models.genes.filter(pl.col("num_weights") > 0)[
            "phenotype_id", "num_weights", "cv_r2"
        ].rows()
    )
    table = pl.read_csv(models.folder / "predixcan.cov.txt.gz", separator=" ").filter(GENE="g0")
    covariance = np.atleast_2d(
        np.cov(calls_of(toy, models.weights.filter(phenotype_id="g0"))[:, :150])
    )
    np.testing.assert_allclose(
        table["VALUE"], covariance[np.triu_indices(len(covariance))], atol=1e-12
    )


def test_populations_given_or_inferred_get_their_own_weights(tmp_path):
    rng, label = np.random.default_rng(0), (np.arange(160) >= 90) * 1
    frequency = rng.uniform(0.1, 0.9, (400, 2))
    frequency[9] = 0.5
    calls = rng.binomial(2, frequency[:, label]).astype(float)
    toy = Toy(calls, calls[[9]] * (1 - 2 * label) * 2 + rng.normal(size=160), np.empty((160, 0)))
    names = np.array(["pop1", "pop2"])[label]
    given = lf.train(toy.study(populations=toy.by_sample(population=names)), window=WINDOW)
    inferred = lf.train(toy.study(), tmp_path, window=WINDOW, infer_populations=2)
    assert inferred.weights.equals(given.weights)
    assert (
        pl.read_csv(tmp_path / "populations.tsv", separator="\t")["population"].to_list()
        == names.tolist()
    )
    assert np.sign(given.weights.filter(variant_id="v9")["weight"]).to_list() == [1, -1]
    assert given.genes["cv_r2_pop2"][0] > 0.4 and "pop2" in str(given)
    own = lf.impute(given, toy.genotypes(), populations=toy.by_sample(population=names)).expression
    assert np.corrcoef(own.row(0)[1:], toy.values[0])[0, 1] > 0.8
    with closing(sqlite3.connect(tmp_path / "predixcan.db")) as database:
        pooled = pl.read_database("SELECT rsid AS variant_id, weight FROM weights", database)
    unlabelled = lf.impute(given, toy.genotypes())
    np.testing.assert_allclose(
        unlabelled.expression.row(0)[1:],
        pooled["weight"].to_numpy() @ calls_of(toy, pooled),
        atol=1e-12,
    )
    assert "160 samples" in str(unlabelled)


@pytest.mark.parametrize("second", [1, 0])
def test_cross_validation_pools_equal_effects_and_parts_unequal_ones(second):
    rng, label = np.random.default_rng(1), np.arange(300) % 2
    X = rng.binomial(2, rng.uniform(0.2, 0.8, (2, 60))[label]).astype(float)
    X[:, 1] = 0.1 + 0.6 * label  # a fixed difference, which says nothing within a population
    y = X[:, 0] * np.array([1, second])[label] + 5 * label + rng.normal(0, 0.7, 300)
    weights = fit_weights(X, y, label, 0.5, 1)
    np.testing.assert_allclose(weights[:, :2], [[1, 0], [second, 0]], atol=0.3)
    assert (weights[0] == weights[1]).all() == (second == 1)


def test_a_population_without_values_for_a_gene_borrows_its_weights():
    toy = Toy.make(samples=80, genes=1)
    toy.values[0, 50:] = np.nan
    labels = toy.by_sample(population=["A"] * 50 + ["B"] * 30)
    models = lf.train(toy.study(populations=labels), window=WINDOW)
    predicted = lf.impute(models, toy.genotypes(), populations=labels).expression.row(0)[1:]
    expected = models.weights["weight"].to_numpy() @ calls_of(toy, models.weights)
    assert set(models.weights["population"]) == {"A"} and np.ptp(expected[50:]) > 0
    np.testing.assert_allclose(predicted, expected, atol=1e-12)


def test_commands_with_shards_and_awkward_genes(cli, toy, models, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["locusfit", "train", str(Path.home() / "g.vcf")])
    write_vcf(tmp_path / "g.vcf", toy.sites, toy.calls.astype(np.int8), toy.samples)
    values = toy.values.copy()
    values[1], values[3, 15:] = 1, np.nan
    write_tsv(toy.but(values=values).bed, tmp_path / "e.bed")
    command = [
        "train",
        tmp_path / "g.vcf",
        tmp_path / "e.bed",
        "--window",
        WINDOW,
        "-o",
        tmp_path / "m",
    ]
    assert cli(*command, "--shard", "1/2").status == cli(*command).status == 0
    trained = lf.load_models(tmp_path / "m")
    assert trained.genes["status"].to_list() == ["ok", "constant", "ok", "too_few_samples"]
    assert trained.run["chunks"]["reused"] == 1
    assert "locusfit train $HOME/g.vcf" in (tmp_path / "m/report.html").read_text("utf-8")
    assert cli("impute", tmp_path / "m", tmp_path / "g.vcf", "-o", tmp_path / "p.tsv").status == 0
    assert pl.read_csv(tmp_path / "p.tsv", separator="\t").shape == (2, 301)
    for name in ("g.vcf", "m/weights.tsv"):
        before = (tmp_path / name).read_bytes()
        done = cli("impute", tmp_path / "m", tmp_path / "g.vcf", "-o", tmp_path / name)
        assert "is an input" in done.err and (tmp_path / name).read_bytes() == before
    assert (
        "not a finished"
        in cli("impute", tmp_path, tmp_path / "g.vcf", "-o", tmp_path / "q.tsv").err
    )
    assert len(models.plot().axes) == 2 and "g0" in models.plot("g0").axes[0].get_title("left")
