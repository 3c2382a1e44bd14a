"""Whole runs: options together, unusual phenotypes, limits, and ways of sharing the work."""

import numpy as np
import polars as pl
import pytest

import locusfit as lf
from locusfit.qtl.study import regions
from locusfit.qtl.tools.simulate import simulate_study
from locusfit.qtl.trans import hotspots as hotspots_module, plan
from locusfit.qtl.trans.run import map_trans
from locusfit.qtl.trans.scan import TransScan

QUICK = {"permutations": 200, "exclude_cis": 100_000, "pval": 1e-3, "hotspot_permutations": 5}


@pytest.fixture(scope="module")
def simulation():
    return lf.simulate_study(samples=90, variants=1200, genes=30, chromosomes=3)


@pytest.fixture(scope="module")
def files(simulation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    calls = pl.DataFrame(simulation.calls, list(simulation.samples), orient="row")
    simulation.sites.select("variant_id").hstack(calls).write_csv(folder / "calls.csv")
    simulation.sites.select("variant_id", "chrom", "pos").write_csv(folder / "sites.csv")
    simulation.expression.write_csv(folder / "expression.bed", separator="\t")
    return folder


def read(files):
    return lf.read_study(
        files / "calls.csv", files / "expression.bed", variant_positions=files / "sites.csv"
    )


def tables(folder):
    paths = [*folder.glob("*.tsv"), *folder.glob("pairs/*")]
    return {path.name: path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def reference(files):
    map_trans(read(files), files / "reference", threads=1, report=False, **QUICK)
    return tables(files / "reference")


def test_the_command_on_two_threads(files, reference, tmp_path, cli):
    options = [
        word for key, value in QUICK.items() for word in ("--" + key.replace("_", "-"), value)
    ]
    inputs = (
        files / "calls.csv",
        files / "expression.bed",
        "--variant-positions",
        files / "sites.csv",
    )
    outcome = cli("trans", *inputs, "-o", tmp_path, "--threads", 2, "--no-report", *options)
    assert outcome.status == 0
    assert "The fullest bin of 20,000 bp" in outcome.err  # five shuffles cannot reach 0.05
    assert tables(tmp_path) == reference
    assert lf.load_result(tmp_path).run["hotspots"] == {"bin_size": 20_000, "permutations": 5}


def test_shards_and_resuming(files, reference, tmp_path, monkeypatch):
    map_trans(read(files), tmp_path, shard="1/3", report=False, **QUICK)
    run = TransScan.run

    def interrupted(job, index, *arguments):
        if index == 2:
            raise KeyboardInterrupt
        return run(job, index, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TransScan, "run", interrupted)
        map_trans(read(files), tmp_path, threads=1, report=False, **QUICK)
    result = map_trans(read(files), tmp_path, report=False, **QUICK)
    assert result.run["chunks"]["reused"] == 2
    assert tables(tmp_path) == reference


def test_dask(files, reference, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False, n_workers=1, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as client:
        map_trans(read(files), tmp_path, client=client, report=False, **QUICK)
    assert tables(tmp_path) == reference


def test_smaller_chunks_change_nothing_but_rounding(simulation, monkeypatch):
    whole = map_trans(simulation.study(), **QUICK)
    monkeypatch.setattr(regions, "_MOST_VARIANTS", 150)
    cut = map_trans(simulation.study(), **QUICK)
    assert cut.run["chunks"]["total"] >= 9
    exact = ["variant_id", "num_var", "pval_perm"]
    assert cut.genes[exact].equals(whole.genes[exact])
    assert cut.hotspots.equals(whole.hotspots)
    assert len(cut.pairs) == len(whole.pairs)


def test_populations_with_components_a_model_and_a_region(simulation):
    labels = pl.DataFrame(
        {"sample": simulation.samples, "population": ["A"] * 44 + ["B"] * 44 + ["C"] * 2}
    )
    study = simulation.study(populations=labels, region="chr1")
    result = map_trans(study, model="dominant", expression_pcs=2, genotype_pcs=1, **QUICK)
    genes = result.genes
    assert set(genes["phenotype_chrom"]) == {"1"}
    assert set(genes["chrom"].drop_nulls()) == {"chr1", "chr2", "chr3"}
    assert set(genes.filter(population="C")["status"]) == {"population_too_small"}
    pooled = genes.filter(population="pooled")
    assert set(pooled["n"]) == {88}
    assert pooled["heterogeneity_pval"].is_not_null().any()
    own = result.population_effects.filter(population="A", in_population="A")
    np.testing.assert_allclose(own["slope_raw"], genes.filter(population="A")["slope_raw"])
    assert set(result.pairs["population"]) == {"A", "B", "pooled"}


def test_phenotypes_without_a_position_meet_every_variant(simulation):
    bed = simulation.expression
    matrix = bed.drop("#chr", "start", "end")
    positions = bed.select("phenotype_id", chrom="#chr", pos="end")[1:]
    result = map_trans(simulation.study(phenotypes=matrix, phenotype_positions=positions), **QUICK)
    row = result.genes.row(by_predicate=pl.col("phenotype_id") == "gene1", named=True)
    assert (row["status"], row["start_distance"]) == ("ok", None)
    assert row["num_var"] == result.run["analyses"][0]["variants_tested"]
    assert result.run["phenotypes_without_position"] == ["gene1"]
    assert "every variant: " in str(result)
    unplaced = map_trans(simulation.study(phenotypes=matrix), **QUICK)
    everything = map_trans(simulation.study(), **QUICK | {"exclude_cis": 0})
    same = ["phenotype_id", "variant_id", "pval_perm"]
    assert unplaced.genes[same].sort(same).equals(everything.genes[same].sort(same))


def test_genes_on_a_chromosome_without_variants_meet_every_variant(simulation):
    moved = simulation.expression.with_columns(pl.col("#chr").replace("chr3", "chrX"))
    result = map_trans(simulation.study(phenotypes=moved), **QUICK)
    counts = result.genes.filter(phenotype_chrom="X")["num_var"]
    assert set(counts) == {result.run["analyses"][0]["variants_tested"]}


@pytest.mark.parametrize(
    ("genes", "pval", "hotspots"), [(1, 1, "0 hotspots"), (3, 1 / 21, "1 hotspot ")]
)
def test_a_hotspot_takes_more_than_one_gene(simulation, genes, pval, hotspots):
    causal = simulation.calls[simulation.calls.var(1).argmax()]
    values = causal + np.random.default_rng(0).normal(0, 0.2, (genes, len(causal)))
    matrix = pl.DataFrame({"gene": list("abc"[:genes])}).hstack(
        pl.DataFrame(values, list(simulation.samples), orient="row")
    )
    study = simulation.study(phenotypes=matrix)
    result = map_trans(study, permutations=0, pval=1e-9, hotspot_permutations=20)
    assert result.hotspots["num_genes", "pval"].rows() == [(genes, pytest.approx(pval))]
    assert hotspots in str(result)


def test_genes_with_no_distant_variant_are_reported():
    study = lf.simulate_study(samples=60, variants=100, genes=14, chromosomes=1).study()
    result = map_trans(study, permutations=100)
    assert set(result.genes["status"]) == {"no_variants_outside_cis"}
    assert result.pairs.is_empty() and result.significant_pairs.is_empty()
    assert result.hotspots.columns == ["chrom", "start", "end", "num_genes", "pval"]


def test_too_many_rows_are_refused_before_any_work(simulation, monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "MOST_ROWS", 1000)
    with pytest.raises(lf.InputError, match=r"about 18,000 of 36,000 pairs.*limit is 1,000"):
        map_trans(simulation.study(), tmp_path / "out", pval=0.5)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "value"), [("pval", 0), ("exclude_cis", -1), ("hotspot_bin", 0)])
def test_bad_options(simulation, name, value):
    with pytest.raises(lf.InputError, match="--" + name.replace("_", "-")):
        map_trans(simulation.study(), **{name: value})


def test_hits_equal_tensorqtl(shared):
    data = shared / "data/geuvadis"
    study = lf.read_study(
        data / "genotypes.vcf.gz", data / "expression.int.bed.gz", data / "covariates.txt.gz"
    )
    pairs = map_trans(study, transform="rank-normal", exclude_cis=0, permutations=0).pairs
    theirs = pl.read_csv(shared / "reference/qtl/tensorqtl.trans.tsv.gz", separator="\t")
    both = pairs.join(theirs, ["phenotype_id", "variant_id"])
    assert len(both) == len(pairs) == len(theirs) == 40_310
    np.testing.assert_allclose(both["mlog10p"], -np.log10(both["pval"]), rtol=1e-4)
    np.testing.assert_allclose(both["slope"], both["b"], rtol=1e-4)
    np.testing.assert_allclose(both["slope_se"], both["b_se"], rtol=1e-4)


def test_a_large_study_samples_genes_and_still_finds_a_hotspot(monkeypatch):
    monkeypatch.setattr(hotspots_module, "_BUDGET", 1)
    simulation = simulate_study(100, 300, 2100, egene_share=0)
    values = np.random.default_rng(0).normal(size=(2100, 100))
    causal = int(simulation.calls.std(1).argmax())
    values[:40] += 2 * simulation.calls[causal]
    expression = simulation.expression[:, :4].hstack(pl.DataFrame(values, simulation.samples))
    study = simulation.study(phenotypes=expression)
    result = map_trans(study, permutations=100, exclude_cis=0, pval=1e-4)
    assert result.run["hotspots"]["genes_per_permutation"] == 1024
    called = result.hotspots.filter(pl.col("pval") <= 0.05)
    site = simulation.sites.row(causal, named=True)  # its LD partners can lie in the next bin
    assert set(called["chrom"]) == {site["chrom"]}
    assert (called["start"] - site["pos"]).abs().max() < 100_000
    assert called["pval"].min() == 1 / 101
    assert called["num_genes"].sum() >= 30
    assert "sampled 1,024 genes" in str(result)
