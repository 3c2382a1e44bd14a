"""Every kind of page, in real browsers."""

import csv
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import locusfit as lf
from locusfit.io.genotypes.memory import ArrayGenotypes
from locusfit.qtl.trans.run import map_trans
from locusfit.regulation.lineage.run import explain_by_lineage
from locusfit.regulation.motifs.run import explain_by_motifs
from locusfit.report.regulation_pages import write_lineage_page, write_motif_page
from tests.qtl.gwas.studies import world
from tests.report.scans import agrees, per_sample, scan, small, strong_study

MARKUP = '</script><img src=x onerror="document.title=1"><!--'
FORMULA = '=SUM(1,"2")'


def test_the_summary_needs_no_script(chromium, tmp_path):
    result = scan(small().study(), tmp_path)
    page = chromium.browser.new_page(java_script_enabled=False)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("h1") == result.summary().title
    assert "Phenotypes" in page.inner_text("main")
    policy = page.get_attribute("meta[http-equiv]", "content")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    page.close()


def test_names_stay_text(tab, tmp_path):
    _, values, build = strong_study()
    values[:, [0, 1]] = values[:, [1, 0]]
    study = build(values)
    ids = pl.col("phenotype_id").replace({"g0": MARKUP, "g1": FORMULA})
    phenotypes = study.phenotypes.with_columns(ids, selected=pl.lit(True))
    study = replace(study, samples=(MARKUP, FORMULA, *study.samples[2:]), phenotypes=phenotypes)
    tab.open(scan(study, tmp_path, permutations=0, window=0).folder)
    assert MARKUP in tab.text("header .warning")
    genes = [row[0] for row in csv.reader(tab.export().splitlines())]
    assert len(genes) == 121
    assert {MARKUP, "'" + FORMULA} <= set(genes)
    tab.search("<img")
    tab.click(".browser tbody td")
    tab.reload()
    assert tab.listed() == [MARKUP] == tab.texts(".detail h3")
    assert tab.count("img") == 0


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
        ("interaction", {}, {"gene_alpha": 0.99}, "dose > 3"),
        ("groups", {}, {"independent": True}, "(group chr"),
        ("haploid", {}, {}, "haploid"),
        ("dosages", {}, {"test": "spearman"}, "Rank fit"),
        ("nominal", {}, {"permutations": 0, "model": "genotypic"}, "Genotypic fit"),
        ("no eGenes", {"egene_share": 0}, {"fdr": 1e-6, "fine_map": True}, "Found 0 eGenes"),
        ("one gene", {"genes": 1}, {}, "Rows 1 to 1 of 1"),
        ("nothing tested", {}, {"min_carriers": 1000}, "No gene was tested."),
    ],
)
def test_every_kind_of_scan(chromium, tmp_path, case, sizes, options, expected):
    tab = chromium
    simulation = small(**{"genes": 3, "samples": 150} | sizes)
    tab.open(scan(simulation.study(**files_for(case, simulation)), tmp_path, **options).folder)
    text = tab.text("body")
    assert expected in text
    assert not any(word in text for word in ("NaN", "undefined", "(None", "null\t"))
    for row in range(1, len(tab.listed()) + 1):
        tab.click(f".browser tbody tr:nth-child({row}) td")
        assert not re.search(
            "NaN|undefined|null", tab.js("() => document.querySelector('.detail').innerHTML")
        )
    assert tab.problems() == []


@pytest.mark.parametrize("permutations", [0, 100])
def test_trans(tab, tmp_path, permutations):
    study = small(samples=150, genes=3).study()
    result = map_trans(
        study,
        tmp_path,
        permutations=permutations,
        gene_alpha=0.9 if permutations else None,
        exclude_cis=0,
        threads=1,
    )
    assert "report_error" not in result.run, result.run["report_error"]
    text = tab.open(tmp_path).text("body")
    assert "Variant's chromosome" in text
    assert "Additive fit" in text


@pytest.fixture(scope="module")
def motifs(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("motifs")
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
    return result, tmp_path


def check_the_width(tab):
    assert tab.js("() => document.body.scrollWidth <= document.documentElement.clientWidth")


@pytest.mark.parametrize("width", [1280, 360])
def test_motif_page(tab, motifs, width):
    result, folder = motifs
    fit = result.fit.row(0, named=True)
    check_the_width(tab.open(folder, width=width))
    assert f"{fit['cv_r2']:.1%} of held-out variance in heat" in tab.text("h1")
    assert agrees(tab.table()[0]["Held-out r²"], fit["cv_r2"])
    assert "GATA" in tab.texts(".detail .plot")[0]
    assert [len(text.split()) > 8 for text in tab.texts(".detail figcaption")] == [True, True]
    tab.search("flat")
    tab.press("Enter")
    tab.reload()
    assert (tab.text(".detail h3"), tab.count(".detail .plot")) == ("flat", 0)
    first = tab.table("section + section .browser")[0]
    coefficient = result.motifs.filter(motif=first["ID"], condition="heat")["coefficient"][0]
    assert agrees(first["Coefficient"], coefficient)


@pytest.fixture(scope="module")
def colocalised(tmp_path_factory):
    return lf.coloc(
        lf.map_cis(world().study(), permutations=0),
        world().gwas(),
        tmp_path_factory.mktemp("coloc"),
    )


@pytest.mark.parametrize("width", [1280, 360])
def test_coloc_page(tab, colocalised, width):
    best = colocalised.best.to_dicts()
    check_the_width(tab.open(colocalised.folder, width=width))
    for row, found in zip(tab.table(), best, strict=True):
        assert (row["Gene"], row["Variant"]) == (found["phenotype_id"], found["variant_id"] or "")
        assert agrees(row["H3"], found["pp_h3"]) and agrees(row["H4"], found["pp_h4"])
        assert (row["Result"] == "shared") == (found["pp_h4"] >= 0.8)
    tab.click(".browser td:first-child", best[1]["phenotype_id"])
    tab.press("ArrowDown", "Enter")
    assert tab.text(".detail h3") == best[2]["phenotype_id"]
    tab.travel(-1)
    tab.reload()
    assert (tab.text(".detail h3"), tab.count(".detail .plot svg")) == (best[1]["phenotype_id"], 4)


def test_lineage_page(tab, tmp_path):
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
    tab.open(tmp_path)
    assert tab.text(".detail h3") == "Module only"
    assert "tf1" in tab.texts(".detail .plot")[0]
