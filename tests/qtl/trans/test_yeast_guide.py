"""The guide's commands run on the yeast cross, and give what its text says."""

import re
import shlex
from pathlib import Path

import polars as pl

import locusfit as lf

GUIDE = (Path(__file__).parents[3] / "docs/guides/yeast-cross.md").read_text(encoding="utf-8")
FEWER_SHUFFLES = ["--permutations", 200, "--hotspot-permutations", 20]


def commands(data):
    script = "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)).replace("\\\n", "")
    for line in script.splitlines():
        words = [word.replace("DATA", str(data)) for word in shlex.split(line)[1:]]
        if words[0] == "trans":
            words += ["--no-report", *([] if "--permutations" in words else FEWER_SHUFFLES)]
        yield words


def lead(result, gene):
    row = result.genes.row(by_predicate=pl.col("phenotype_id") == gene, named=True)
    assert f"| {gene} | {row['variant_id']} |" in GUIDE
    return row


def test_guide(shared, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    outcomes = [cli(*words) for words in commands(shared / "data/yeast_cross")]
    assert [outcome.status for outcome in outcomes] == [0] * 4

    distant = lf.load_result("distant")
    assert distant.genes["start_distance"].is_null().all()
    leads = [lead(distant, gene) for gene in ("STE2", "STE3", "FUS1")]
    assert all(row["significant"] for row in leads)
    assert leads[0]["slope"] * leads[1]["slope"] < 0
    equivalent = distant.pairs.filter(phenotype_id="FUS1", variant_id="chr8:111686")
    assert equivalent["mlog10p"].round(9).item() == round(leads[2]["mlog10p"], 9)
    for chrom, start, end, genes, pval in distant.hotspots.top_k(4, by="num_genes").rows():
        assert f"| {chrom} | {start} | {end} | {genes} |" in GUIDE
        assert pval < 0.05

    everywhere = lf.load_result("everywhere")
    for gene in ("LEU2", "URA3", "AMN1"):
        assert abs(lead(everywhere, gene)["start_distance"]) < 10_000

    for number in ("-2.054", "1.893", "7.3e-06"):
        assert number in GUIDE
        assert number in outcomes[-1].out
