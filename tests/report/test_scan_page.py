"""What the page of a scan holds, read without a browser."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from locusfit.parallel import Workers
from locusfit.qtl.cis.run import map_cis
from locusfit.qtl.inspect.leads import Leads
from locusfit.qtl.inspect.loci import sketches_of
from locusfit.qtl.inspect.sketches import POINT
from locusfit.report import scan_page
from locusfit.report.command import python_call, typed_command
from tests.report.scans import (
    browser_data,
    embedded,
    per_sample,
    scan,
    small,
    strong_study,
)


def test_the_page_imports_nothing_heavy():
    code = (
        "import sys, locusfit.report.scan_page\n"
        "assert not {'matplotlib', 'pandas', 'scipy.stats', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_failure_to_draw_keeps_the_tables(tmp_path, monkeypatch):
    def fail(result, path, workers):
        path.write_text("half a page")
        raise RuntimeError("no ink")

    monkeypatch.setattr("locusfit.report.write_scan_page", fail)
    result = map_cis(small().study(), tmp_path, permutations=0)
    assert len(pl.read_csv(tmp_path / "genes.tsv", separator="\t")) == 6
    assert not (tmp_path / "report.html").exists()
    assert "no ink" in str(result)


def test_plots_do_not_depend_on_who_is_who(tmp_path):
    """The page is the same when people trade IDs, so it cannot tell who is who in any gene."""
    simulation = small()
    names = list(simulation.samples)
    trade = dict(zip(names, np.random.default_rng(0).permutation(names).tolist(), strict=True))
    traded = replace(
        simulation,
        samples=tuple(trade.values()),
        expression=simulation.expression.rename(trade),
        covariates=simulation.covariates.with_columns(pl.col("sample").replace(trade)),
    )
    pages = [
        scan(each.study(), tmp_path / name, permutations=0).folder / "report.html"
        for name, each in (("a", simulation), ("b", traded))
    ]
    first, second = (browser_data(page)["genes"]["sketches"] for page in pages)
    assert len(first) == 6
    assert first == second
    assert not any(name in pages[0].read_text(encoding="utf-8") for name in names)


def test_swapped_and_outlying_samples_are_named(tmp_path):
    _, values, study = strong_study()
    values[:, [4, 90]] = values[:, [90, 4]]
    values[:, 7] = 50 * (-1) ** np.arange(len(values))
    page = scan(study(values), tmp_path, permutations=0, window=0).folder / "report.html"
    text = page.read_text(encoding="utf-8")
    assert "Likely swap: in 2 samples" in text
    assert "fits the genotypes of S0091" in text
    assert "S0008</td>" in text


def test_the_command_does_not_give_away_local_folders(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    typed = "locusfit cis '/home/me/a b.vcf' /x/home/me/e.bed --out=/home/me/r"
    shown = "locusfit cis $HOME/'a b.vcf' /x/home/me/e.bed --out=$HOME/r"
    assert typed_command({"command_line": typed})[0].text == shown
    arguments = {"genotypes": ["/trial/g.vcf"], "phenotypes": "/trial/e.bed"}
    run = {"command_line": None, "command": "cis", "arguments": arguments, "options": {}}
    assert "(genotypes=['g.vcf'], phenotypes='e.bed')" in python_call(run)[0].text


def test_distances_stack(tmp_path):
    result = scan(small(genes=12, egene_share=0.5).study(), tmp_path)
    page = tmp_path / "report.html"
    chart = next(block for block in embedded(page) if block.get("title") == "Distance to the TSS")
    assert [sum(bars["y"]) for bars in chart["layers"]] == [12, result.genes["significant"].sum()]


@pytest.mark.parametrize(("analyses", "egenes"), [(1, 25_000), (6, 14_000)])
def test_25000_genes_stay_under_25_mb_and_each_egene_has_plots(tmp_path, analyses, egenes):
    simulation = small(samples=300, variants=1500, genes=4, chromosomes=1)
    labels = per_sample(simulation, "population", list("ABCDE")) if analyses > 1 else None
    result = scan(simulation.study(populations=labels), None, window=10**6, report=False)
    leads = result.genes.filter(pl.col("phenotype_id") == result.genes["phenotype_id"][0])
    made = sketches_of(Leads(result, Workers(1)), leads.to_dicts())
    rng, n = np.random.default_rng(0), analyses * 25_000
    numbers = ("af", "slope", "r2", "mlog10p", "qval", "pval_beta", "pval_perm", "mlog10p_beta")
    genes = leads[np.arange(n) % analyses].with_columns(
        phenotype_id=pl.Series([f"ENSG{k // analyses:011}.12" for k in range(n)]),
        variant_id=pl.Series([f"chr12_{100_000_000 + k}_A_G_b38" for k in range(n)]),
        pos=rng.integers(10**8, 2 * 10**8, n),
        phenotype_start=rng.integers(10**8, 2 * 10**8, n),
        phenotype_end=rng.integers(10**8, 2 * 10**8, n),
        significant=np.arange(n) // analyses < egenes,
        **{name: rng.random(n) for name in numbers},
    )
    if analyses > 1:  # the pooled row, which has the most groups, is each gene's strongest
        genes = genes.with_columns(pl.col("mlog10p_beta") + (pl.col("population") == "pooled"))
    made = made.with_columns(
        pl.col("points").bin.head(120 * POINT.itemsize),
        pl.col("count").clip(upper_bound=120),
        pl.col("names").list.head(15).list.eval("chr12_100000_" + pl.element()),
    )
    sketches = made[np.arange(n) % analyses].hstack(genes.select("^(phenotype_id|population)$"))
    page = tmp_path / "report.html"
    large = replace(result, _tables={"genes.tsv": genes}, _sketches=sketches)
    scan_page.write_scan_page(large, page, Workers(1))
    data = browser_data(page)
    assert page.stat().st_size < 25_000_000
    plotted = {data["columns"][0]["values"][int(row)] for row in data["genes"]["sketches"]}
    assert (len(plotted), len(data["columns"][0]["levels"])) == (egenes, 25_000)
