"""A gene's name is in every table, and serves wherever its ID does."""

import numpy as np
import polars as pl
import pytest

import locusfit as lf

SIM = lf.simulate_study(samples=120, variants=400, genes=6, chromosomes=2, egene_share=1)
NAMES = {f"gene{k}": f"OAS{k}" if k > 1 else None for k in range(1, 7)}
POSITIONS = SIM.expression.select(
    id="phenotype_id", gene_name=pl.Series(list(NAMES.values())), chrom="#chr", pos="end"
)


def study(**inputs):
    return SIM.study(phenotypes=SIM.expression[:, 3:], phenotype_positions=POSITIONS, **inputs)


def assert_named(*tables):
    for table in tables:
        assert len(table) and table.columns[:2] == ["phenotype_id", "gene_name"]
        assert all(NAMES[id_] == name for id_, name in table[:, :2].unique().rows())


@pytest.fixture(scope="module")
def scan():
    populations = pl.DataFrame({"sample": SIM.samples, "population": ["a", "b"] * 60})
    copies = np.random.default_rng(0).integers(1, 4, (6, 120))
    cnv = SIM.expression[:, :4].hstack(pl.DataFrame(copies, SIM.samples, orient="row"))
    options = {"permutations": 100, "all_pairs": True, "independent": True, "fine_map": True}
    return lf.map_cis(study(populations=populations, cnv=cnv), **options)


def test_cis(scan):
    names = "genes pairs significant_pairs signals credible_sets population_effects snp_and_cnv"
    assert_named(*(getattr(scan, name) for name in names.split()))
    assert scan.plot("oas3").axes[0].get_title("left").startswith("OAS3, gene3")
    with pytest.raises(lf.InputError, match="closest are OAS"):
        scan.plot("OAS9")


def test_contexts(tmp_path):
    for name in "ab":
        SIM.expression[:, 3:].write_csv(tmp_path / f"{name}.tsv", separator="\t")
    paths = {"phenotypes": tmp_path / "{context}.tsv", "phenotype_positions": POSITIONS}
    assert_named(lf.map_cis(SIM.study(**paths), permutations=100).sharing)


def test_trans():
    result = lf.map_trans(study(), permutations=100, exclude_cis=0, pval=1e-3)
    assert_named(result.genes, result.pairs, result.significant_pairs)


def test_models_and_other_studies(scan):
    models = lf.train(study(region="chr1"))
    gwas = SIM.sites.with_columns(beta=np.random.default_rng(0).normal(size=400), se=1.0)
    found = lf.coloc(scan, gwas, genes="OAS2")
    coverage = lf.impute(models, lf.ArrayGenotypes(SIM.sites, SIM.calls, SIM.samples)).coverage
    assert_named(models.genes, models.weights, coverage, lf.twas(models, gwas).table)
    assert_named(found.table, found.variants, lf.replicate(scan, scan).table)
    assert set(found.table["phenotype_id"]) == {"gene2"}
    assert "gene2" in models.plot("OAS2").axes[0].get_title("left")
