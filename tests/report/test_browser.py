"""The pages in headless Chromium."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from locusfit.io.genotypes.memory import ArrayGenotypes
from locusfit.qtl.trans.run import map_trans
from locusfit.regulation.lineage.run import explain_by_lineage
from locusfit.regulation.motifs.run import explain_by_motifs
from locusfit.report.regulation_pages import write_lineage_page, write_motif_page
from tests.report.scans import per_sample, scan, small, strong_study

MARKUP = '</script><img src=x onerror="document.title=1"><!--'
FORMULA = '=SUM(1,"2")'


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with api.sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-software-rasterizer"]
        with playwright.chromium.launch(executable_path=program, args=quiet) as browser:
            yield browser


@pytest.fixture(scope="module")
def tab(browser):
    tab = browser.new_page(reduced_motion="reduce")
    tab.problems = []
    tab.on("pageerror", lambda error: tab.problems.append(error))
    tab.on("console", lambda message: tab.problems.append(message.text))
    local = ("file:", "blob:", "data:")
    tab.on("request", lambda r: r.url.startswith(local) or tab.problems.append(r.url))
    return tab


@pytest.fixture
def show(tab):
    """Opens a folder's page. Any script error, complaint or network request fails the test."""

    def opened(folder, width=1280):
        tab.set_viewport_size({"width": width, "height": 400})
        tab.goto((folder / "report.html").as_uri())
        tab.locator(".plot:empty").first.wait_for(state="detached")
        return tab

    tab.problems.clear()
    yield opened
    assert tab.problems == []


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    study = small(genes=45, samples=150).study()
    return scan(study, tmp_path_factory.mktemp("scan"), independent=True, fine_map=True)


def first_cells(tab):
    return tab.locator(".browser tbody td:first-child").all_text_contents()


def test_search_sort_and_choose(show, result):
    tab, ranked = show(result.folder), result.genes.sort("mlog10p_beta", descending=True)
    assert first_cells(tab) == ranked["phenotype_id"].head(10).to_list()
    legend = tab.inner_text(".detail .legend >> nth=0")
    assert all(word in legend for word in ("Threshold", "LD r²", "Credible set 1", "Signal"))
    for direction in (False, True):
        tab.click("th >> text=Slope")
        slopes = ranked.filter(phenotype_id=first_cells(tab)[0])["slope"]
        assert slopes[0] == pytest.approx(ranked["slope"].sort(descending=direction)[0], rel=0.01)
    gene = ranked.filter(pl.col("phenotype_id").str.len_chars() == 6).row(12, named=True)
    tab.locator("input").press_sequentially(gene["phenotype_id"].upper())
    assert first_cells(tab) == [gene["phenotype_id"]]
    tab.click(".browser tbody tr")
    assert tab.inner_text(".detail h3") == gene["phenotype_id"]
    assert gene["variant_id"] in tab.inner_text(".detail .subtitle >> nth=0")
    tab.wait_for_selector(".detail .plot circle")
    tab.fill("input", "no such gene")
    assert tab.inner_text("[role=status]") == "No gene matches."
    tab.fill("input", "")
    tab.click("th >> text=Gene p", click_count=2)
    tab.click(".browser tbody tr")
    assert "locusfit plot" in tab.inner_text(".detail")


def test_a_phone_needs_no_sideways_scrolling(show, result):
    assert show(result.folder, 360).evaluate("() => document.documentElement.scrollWidth") <= 360


def test_the_summary_needs_no_script(browser, result):
    tab = browser.new_page(java_script_enabled=False)
    tab.goto((result.folder / "report.html").as_uri())
    assert tab.inner_text("h1") == result.summary().title
    assert "Phenotypes" in tab.inner_text("main")
    policy = tab.get_attribute("meta[http-equiv]", "content")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    tab.close()


def test_names_stay_text(show, tmp_path):
    _, values, build = strong_study()
    values[:, [0, 1]] = values[:, [1, 0]]
    study = build(values)
    ids = pl.col("phenotype_id").replace({"g0": MARKUP, "g1": FORMULA})
    phenotypes = study.phenotypes.with_columns(ids, selected=pl.lit(True))
    study = replace(study, samples=(MARKUP, FORMULA, *study.samples[2:]), phenotypes=phenotypes)
    tab = show(scan(study, tmp_path, permutations=0, window=0).folder)
    assert MARKUP in tab.inner_text("header .warning")
    with tab.expect_download() as download:
        tab.click("text=Export CSV")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        genes = [row[0] for row in csv.reader(file)]
    assert len(genes) == 121
    assert {MARKUP, "'" + FORMULA} <= set(genes)
    tab.fill("input", "<img")
    tab.click(".browser tbody tr")
    assert first_cells(tab) == [MARKUP] == [tab.text_content(".detail h3")]
    assert tab.locator("img").count() == 0


def copy_numbers(simulation):
    rng, bed = np.random.default_rng(0), simulation.expression
    values = bed[:, 4:].to_numpy()
    copies = np.argsort(np.argsort(values * rng.lognormal(0, 0.3, values.shape))) // 25
    sites = bed.select(
        "#chr", "start", end=pl.col("end") + 20_000, id="cnv_" + pl.col("phenotype_id")
    )
    return sites.hstack(pl.DataFrame(copies, list(simulation.samples), orient="row"))


def files_for(case, simulation):
    genes = simulation.expression["phenotype_id"]
    groups = pl.DataFrame({"phenotype_id": genes, "group_id": simulation.expression["#chr"]})
    populations = per_sample(simulation, "population", ["A", "B"])
    calls, sites, samples = simulation.calls, simulation.sites, simulation.samples
    dosages = np.clip(calls + np.random.default_rng(0).normal(0, 0.1, calls.shape), 0, 2)
    return {
        "populations": {"populations": populations},
        "cnv": {"cnv": copy_numbers(simulation), "populations": populations},
        "interaction": {"interaction": per_sample(simulation, "dose", np.arange(7.0))},
        "groups": {"groups": groups},
        "haploid": {"genotypes": ArrayGenotypes(sites, np.minimum(calls, 1), samples, ploidy=1)},
        "dosages": {"genotypes": ArrayGenotypes(sites, dosages, samples)},
    }.get(case, {})


@pytest.mark.parametrize(
    ("case", "sizes", "options", "expected"),
    [
        ("populations", {}, {"model": "recessive"}, "Recessive fit"),
        ("cnv", {}, {}, "The strongest CNV effects"),
        ("interaction", {}, {}, "dose > 3"),
        ("groups", {}, {"independent": True}, "(group chr"),
        ("haploid", {}, {}, "haploid"),
        ("dosages", {}, {"test": "spearman"}, "Rank fit"),
        ("nominal", {}, {"permutations": 0, "model": "genotypic"}, "Genotypic fit"),
        ("no eGenes", {"egene_share": 0}, {"fdr": 1e-6, "fine_map": True}, "Found 0 eGenes"),
        ("one gene", {"genes": 1}, {}, "Rows 1 to 1 of 1"),
        ("nothing tested", {}, {"min_carriers": 1000}, "No gene was tested."),
    ],
)
def test_every_kind_of_scan(show, tmp_path, case, sizes, options, expected):
    simulation = small(**{"genes": 3} | sizes)
    tab = show(scan(simulation.study(**files_for(case, simulation)), tmp_path, **options).folder)
    text = tab.inner_text("body")
    assert expected in text
    assert not any(word in text for word in ("NaN", "undefined", "(None", "null\t"))


@pytest.mark.parametrize("permutations", [0, 100])
def test_trans(show, tmp_path, permutations):
    study = small(samples=150, genes=3).study()
    result = map_trans(study, tmp_path, permutations=permutations, exclude_cis=0, threads=1)
    assert "report_error" not in result.run, result.run["report_error"]
    text = show(tmp_path).inner_text("body")
    assert "Variant's chromosome" in text
    assert "Additive fit" in text


def test_motif_page(show, tmp_path):
    rng, words = np.random.default_rng(0), ("GATA", "CCCT", "ACGA")
    sequences = {f"g{k}": "".join(rng.choice(list("ACGT"), 300)) for k in range(100)}
    library = tmp_path / "motifs.jaspar"
    rows = (
        f">{word} {word}\n"
        + "".join(
            f"{base} [ {' '.join(str(99 * (base == b)) for b in word)} ]\n" for base in "ACGT"
        )
        for word in words
    )
    library.write_text("".join(rows))
    heat = [text.count("GATA") + text.count("TATC") + rng.normal() for text in sequences.values()]
    expression = pl.DataFrame({"gene": list(sequences), "heat": heat, "flat": 1.0})
    result = explain_by_motifs(sequences, library, expression, folds=3, threads=1)
    write_motif_page(result, tmp_path / "report.html")
    tab = show(tmp_path)
    assert f"{result.fit['cv_r2'][0]:.1%} of held-out variance in heat" in tab.inner_text("h1")
    assert "GATA" in tab.text_content(".detail .plot >> nth=0")


def test_lineage_page(show, tmp_path):
    rng, cells = np.random.default_rng(0), [f"c{k}" for k in range(15)]
    tree = pl.DataFrame({"parent": [cells[k // 2] for k in range(14)], "child": cells[1:]})
    activity = rng.normal(size=(3, 15))
    values = np.r_[activity, activity[[1] * 6] + rng.normal(0, 0.2, (6, 15))]
    names = ["tf0", "tf1", "tf2", *(f"g{k}" for k in range(6))]
    expression = pl.DataFrame({"gene": names}).hstack(pl.DataFrame(values, cells, orient="row"))
    modules = dict.fromkeys(names[3:], "only")
    result = explain_by_lineage(
        expression, tree, names[:3], modules=modules, lam=0.1, fusion=1, threads=1
    )
    write_lineage_page(result, tmp_path / "report.html")
    tab = show(tmp_path)
    assert tab.inner_text(".detail h3") == "Module only"
    assert "tf1" in tab.text_content(".detail .plot >> nth=0")
