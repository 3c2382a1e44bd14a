"""The QTL guides run as written, and give what they say."""

import polars as pl
import pytest

import locusfit as lf
from tests.guides import Guide
from tests.qtl.plain import Toy


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_cis(cli, shared, tmp_path):
    guide = Guide("guides/cis.md")
    guide.run_commands(cli, shared / "data/geuvadis")
    found = lf.load_result("results")
    assert f"It finds {found.genes['significant'].sum()} eGenes" in guide.text
    assert "report.html" in found.run["files"] and (tmp_path / "gene.png").exists()
    assert len(lf.load_result("signals").credible_sets)
    assert guide.run_python(DATA=shared / "data/geuvadis")["strongest"]["significant"].all()


def test_populations(cli, shared):
    guide = Guide("guides/populations.md")
    guide.run_commands(cli, shared / "data/hapmap")
    genes = lf.load_result("hapmap").genes
    counts = genes.group_by("population", maintain_order=True).agg(pl.sum("significant"))
    assert (
        "{} are eGenes in CEU, {} in YRI and {} pooled".format(*counts["significant"]) in guide.text
    )
    oas1 = genes.filter(phenotype_id="GI_8051622-I")
    assert oas1["variant_id", "significant"].rows() == [("rs10774671", True)] * 3
    assert oas1["heterogeneity_pval"].max() < 0.001
    got = guide.run_python(DATA=shared / "data/hapmap")
    assert f"That is {got['differing']:.0%} of the probes" in guide.text
    assert "finds {}, {} and {} eGenes".format(*got["egenes"].values()) in guide.text


def test_expression_models(cli, shared):
    Guide("guides/expression-models.md").run_commands(cli, shared / "data/geuvadis")
    assert lf.load_models("models").genes["cv_r2"].max() > 0.1
    assert pl.read_csv("predicted.tsv", separator="\t").width == 359


def test_gwas(cli, shared, tmp_path):
    guide = Guide("guides/gwas.md")
    guide.run_commands(cli, shared / "data")
    for trait in ("lupus", "diabetes"):
        (best,) = lf.load_coloc(trait).shared.to_dicts()
        assert f"{best['phenotype_id']}) has H4 = {best['pp_h4']:.2f}" in guide.text
    row = lf.load_twas("lupus-twas").significant.row(0, named=True)
    assert f"z = −{-row['zscore']:.1f}" in guide.text and (tmp_path / "ccdc116.png").exists()


def test_coloc_input():
    result = Toy.make().map(out="out", report=False, all_pairs=True)
    table = Guide("guides/from-tensorqtl.md").run_python()["coloc_input"]("out", "g0")
    assert len(table) == result.genes["num_var"][0] and table["MAF"].max() <= 0.5
