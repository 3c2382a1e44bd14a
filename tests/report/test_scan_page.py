"""What the page of a scan holds, read without a browser."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl

from locusfit.parallel import Workers
from locusfit.qtl.cis.run import map_cis
from locusfit.qtl.inspect.effects import effect_views
from locusfit.qtl.inspect.leads import Leads
from locusfit.report import scan_page
from locusfit.report.command import python_call, typed_command
from tests.report.scans import (
    browser_data,
    charts_of,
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


def test_points_do_not_depend_on_whose_they_are(tmp_path):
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
    first, second = ([charts_of(d)[1] for d in browser_data(p)["details"].values()] for p in pages)
    assert len(first) == 6
    assert first == second
    assert not any(name in pages[0].read_text(encoding="utf-8") for name in names)


def test_named_samples_are_not_among_the_points(tmp_path):
    _, values, study = strong_study()
    values[:, [4, 90]] = values[:, [90, 4]]
    values[:, 7] = 50 * (-1) ** np.arange(len(values))
    page = scan(study(values), tmp_path, permutations=0, window=0).folder / "report.html"
    text = page.read_text(encoding="utf-8")
    assert "Likely swap: in 2 samples" in text
    assert "fits the genotypes of S0091" in text
    assert "S0008</td>" in text
    for detail in browser_data(page)["details"].values():
        points = charts_of(detail)[1]["layers"][0]["y"]
        assert len(points) == 150 - 3 - 5
        assert charts_of(detail)[1]["caption"] == "8 samples not shown"


def test_genes_that_share_a_lead_tell_no_more_about_a_withheld_sample():
    """If the others left out varied, the mean of many genes' counts would give its genotype."""
    result = scan(small().study(), None, permutations=0, report=False)
    first, *others = result.genes.to_dicts()
    leads = [first | {"phenotype_id": lead["phenotype_id"]} for lead in (first, *others)]
    panels = effect_views(Leads(result, Workers(1)), leads, withheld=[0])
    (counts,) = {tuple(own[0].clouds[0].sizes) for own in panels}
    assert sum(counts) == 90 - 1 - 5


def test_the_command_does_not_give_away_local_folders(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    typed = "locusfit cis '/home/me/a b.vcf' /x/home/me/e.bed --out=/home/me/r"
    shown = "locusfit cis $HOME/'a b.vcf' /x/home/me/e.bed --out=$HOME/r"
    assert typed_command({"command_line": typed})[0].text == shown
    arguments = {"genotypes": ["/trial/g.vcf"], "phenotypes": "/trial/e.bed"}
    run = {"command_line": None, "command": "cis", "arguments": arguments, "options": {}}
    assert "(genotypes=['g.vcf'], phenotypes='e.bed')" in python_call(run)[0].text


def test_distances_stack_and_slopes_name_their_allele(tmp_path):
    result = scan(small(genes=12, egene_share=0.5).study(), tmp_path)
    page = tmp_path / "report.html"
    chart = next(block for block in embedded(page) if block.get("title") == "Distance to the TSS")
    assert [sum(bars["y"]) for bars in chart["layers"]] == [12, result.genes["significant"].sum()]
    lead = result.genes.sort("mlog10p_beta").row(-1, named=True)
    sentence = browser_data(page)["details"]["0"]["blocks"][0]["text"]
    assert f"{abs(lead['slope']):#.3g} for allele {lead['effect_allele']} " in sentence


def test_25000_genes_in_six_analyses_stay_under_15_mb(tmp_path):
    simulation = small(samples=1000, variants=1200, genes=40, chromosomes=1)
    study = simulation.study(populations=per_sample(simulation, "population", list("ABCDE")))
    result = scan(study, None, permutations=0, window=1_000_000, report=False)
    rng, n = np.random.default_rng(0), 6 * 25_000
    numbers = ("af", "slope", "r2", "mlog10p", "qval", "pval_beta", "pval_perm", "mlog10p_beta")
    filler = result.genes[np.arange(n) % len(result.genes)].with_columns(
        phenotype_id=pl.Series([f"ENSG{k // 6:011}.12" for k in range(n)]),
        variant_id=pl.Series([f"chr12_{100_000_000 + k}_A_G_b38" for k in range(n)]),
        pos=rng.integers(10**8, 2 * 10**8, n),
        **{name: rng.random(n) for name in numbers},
    )
    real = result.genes.with_columns(mlog10p_beta=pl.col("mlog10p") + 1)
    page = tmp_path / "report.html"
    scan_page.write_scan_page(
        replace(result, _tables={"genes.tsv": pl.concat([real, filler])}), page, Workers(1)
    )
    data = browser_data(page)
    assert page.stat().st_size < 15_000_000
    assert len(data["columns"][0]["levels"]) == 25_040
    assert len(data["details"]) == 80
