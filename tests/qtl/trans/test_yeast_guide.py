"""The guide's commands run on the yeast cross, and give what its text says."""

import polars as pl

import locusfit as lf
from tests.guides import Guide

GUIDE = Guide("guides/yeast-cross.md")
FEWER_SHUFFLES = ["--permutations", 200, "--hotspot-permutations", 20]


def lead(result, gene):
    row = result.genes.row(by_predicate=pl.col("phenotype_id") == gene, named=True)
    assert f"| {gene} | {row['variant_id']} |" in GUIDE.text
    return row


def test_guide(shared, tmp_path, monkeypatch, cli):
    def quickly(*words):
        if words[0] != "trans":
            return cli(*words)
        return cli(*words, "--no-report", *([] if "--permutations" in words else FEWER_SHUFFLES))

    monkeypatch.chdir(tmp_path)
    outcomes = GUIDE.run_commands(quickly, shared / "data/yeast_cross")

    distant = lf.load_result("distant")
    assert distant.genes["start_distance"].is_null().all()
    leads = [lead(distant, gene) for gene in ("STE2", "STE3", "FUS1")]
    assert all(row["significant"] for row in leads)
    assert leads[0]["slope"] * leads[1]["slope"] < 0
    equivalent = distant.pairs.filter(phenotype_id="FUS1", variant_id="chr8:111686")
    assert equivalent["mlog10p"].round(9).item() == round(leads[2]["mlog10p"], 9)
    for chrom, start, end, genes, pval in distant.hotspots.top_k(4, by="num_genes").rows():
        assert f"| {chrom} | {start} | {end} | {genes} |" in GUIDE.text
        assert pval < 0.05

    everywhere = lf.load_result("everywhere")
    for gene in ("LEU2", "URA3", "AMN1"):
        assert abs(lead(everywhere, gene)["start_distance"]) < 10_000

    for number in ("-2.054", "1.893", "7.3e-06"):
        assert number in GUIDE.text
        assert number in outcomes[-1].out
