"""The table of genes and what it opens, in real browsers, against the result's own tables."""

import csv
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from locusfit.parallel import Workers
from locusfit.qtl.cis.run import map_cis
from locusfit.qtl.study.reading import read_study
from locusfit.qtl.trans.run import map_trans
from locusfit.report.scan_page import write_scan_page
from tests.report.scans import agrees, per_sample, scan, small, strong_study

LOCUS = ".detail .chart.wide"
NUMBERS = {"Gene p": "pval_beta", "q": "qval", "Lead p": "pval_nominal", "Position": "pos"}
NUMBERS |= {"AF": "af", "Slope": "slope", "r²": "r2", "Heterogeneity p": "heterogeneity_pval"}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """One gene's ID is inside another's, and one is constant."""
    study = small(genes=36, samples=150, egene_share=0.7).study()
    ids = study.phenotypes["phenotype_id"]
    study.values[5] = 1.0
    first = map_cis(study, permutations=0, window=100_000).genes.drop_nulls("r2").sort("r2")
    renamed = {first["phenotype_id"][-1]: "HMLALPHA2", first["phenotype_id"][0]: "PHA2"}
    renamed[first["phenotype_id"][-2]] = "ENSG00000000003.14"
    study = replace(study, phenotypes=study.phenotypes.with_columns(ids.replace(renamed)))
    return scan(study, tmp_path_factory.mktemp("scan"), independent=True, fine_map=True)


@pytest.fixture(scope="module")
def ranked(result):
    return result.genes.sort("mlog10p_beta", descending=True, nulls_last=True)


def check_rows(rows, genes):
    """Each number on screen is the table's own, rounded once."""
    assert rows
    for row in rows:
        keys = {"phenotype_id": "Gene", "population": "Population", "context": "Context"}
        own = genes.filter(**{name: row[title] for name, title in keys.items() if title in row})
        (gene,) = own.to_dicts()
        assert row["Lead variant"] == (gene["variant_id"] or "")
        assert (row["Result"] == "eGene") == gene["significant"]
        assert all(agrees(row[t], gene[name]) for t, name in NUMBERS.items() if t in row), row


def exported(tab):
    return list(csv.DictReader(tab.export().splitlines()))


def test_the_table_is_genes_tsv(tab, result, ranked):
    tab.open(result.folder)
    assert tab.listed() == ranked["phenotype_id"].head(10).to_list()
    for _ in range(4):
        check_rows(tab.table(), result.genes)
        tab.click("button", "Next")
    check_rows(rows := exported(tab), result.genes)
    assert len(rows) == 36
    for descending in (False, True):
        tab.click("th button", "Slope")
        assert agrees(
            tab.table()[0]["Slope"], ranked["slope"].drop_nulls().sort(descending=descending)[0]
        )


def test_a_gene_opens_with_its_own_plots(tab, result, ranked):
    gene = ranked.filter("significant").row(-1, named=True)
    tab.open(result.folder).search(gene["variant_id"])
    tab.click(".browser td", gene["phenotype_id"])
    assert tab.text(".detail h3") == gene["phenotype_id"]
    tab.hover(f"{LOCUS} .plot .points path")
    name, p = tab.text(".tip").split(", p = ")
    assert name == gene["variant_id"] and agrees(p, gene["pval_nominal"])
    ticks = tab.texts(".detail .chart:not(.wide) .plot text")
    sizes = [int(text[4:]) for text in ticks if text.startswith("n = ")]
    assert sum(sizes) + 4 * ticks.count("n < 5") >= gene["n"] >= sum(sizes)
    assert gene["n"] - sizes[0 if gene["af"] < 0.5 else -1] == gene["ma_samples"]


def test_other_genes_show_numbers_reasons_and_no_old_plots(tab, result, ranked):
    weak = ranked.filter(status="ok", significant=False).row(0, named=True)
    assert tab.open(result.folder).count(".detail .plot svg") == 2
    tab.search(weak["phenotype_id"])
    assert tab.count(".detail .plot") == 0
    assert f"{weak['variant_id']} has slope" in tab.text(".detail")
    assert tab.text(".detail .code") == f"locusfit plot . {weak['phenotype_id']} -o gene.png"
    tab.search(ranked.filter(status="constant")["phenotype_id"][0])
    assert "Not tested: it has the same value in every sample." in tab.text(".detail")
    tab.search("no such gene")
    assert (tab.text("[role=status]"), tab.text(".detail")) == ("No gene matches.", "")


def test_an_exact_match_comes_first(tab, result):
    tab.open(result.folder, "#sort=phenotype_id").search("pha2")
    tab.press("Enter")
    assert (tab.listed(), tab.text(".detail h3")) == (["PHA2", "HMLALPHA2"], "PHA2")
    tab.search("ENSG00000000003.9")
    assert tab.listed() == ["ENSG00000000003.14"]


def test_search_by_place_and_by_list(tab, result, ranked):
    gene = ranked.row(3, named=True)
    tab.open(result.folder).search(f"{gene['chrom']}:{gene['pos']:,}")
    assert tab.table()[0]["Position"] == f"{gene['pos']:,}"
    low, high = gene["pos"] - 150_000, gene["pos"] + 150_000
    low, chrom = max(low, 0), gene["phenotype_chrom"]
    tab.search(f"{chrom}:{low:,} - {high:,}")
    inside = pl.col("pos").is_between(low, high) | pl.col("phenotype_start").is_between(low, high)
    expected = ranked.filter(inside, phenotype_chrom=chrom)["phenotype_id"].to_list()
    assert 1 < len(expected) < 18
    assert [row["Gene"] for row in exported(tab)] == expected
    tab.paste(f"PHA2\r\nENSG00000000003\nabsent,\t{gene['phenotype_id']}\n")
    assert tab.listed() == ["ENSG00000000003.14", gene["phenotype_id"], "PHA2"]
    assert tab.text(".browser .warning") == "Not found: absent."


def test_the_address_holds_the_gene_and_the_filters(tab, result):
    def state():
        values = tab.js("() => [...document.querySelectorAll('input, select')].map(e => e.value)")
        return values, tab.listed(), tab.text(".detail h3"), tab.fragment()

    tab.open(result.folder)
    states = [state()]
    for step in (
        lambda: tab.search("gene"),
        lambda: tab.pick("Result", "e"),
        lambda: tab.click("th button", "AF"),
        lambda: tab.click("button", "Next"),
        lambda: tab.click(".browser tbody tr:nth-child(2) td"),
    ):
        step()
        states.append(state())
        assert states[-1] != states[-2]
    tab.click("nav a", "Checks")
    tab.reload()
    assert state() == states[-1]
    for earlier in states[-2::-1]:
        tab.travel(-1)
        assert state() == earlier
    tab.open(result.folder, states[-1][-1])
    assert state() == states[-1]
    assert 0 <= tab.box(".detail h3")["top"] < 200
    tab.open(result.folder, "#gene=<nothing>&sort=x&page=99")
    assert tab.text(".detail") == "This page has no gene <nothing>."


def test_the_keyboard_alone(tab, result, ranked):
    tab.open(result.folder).focus("input")
    tab.press("ArrowDown", "ArrowDown", "ArrowDown", "Enter")
    assert tab.text(".detail h3") == ranked["phenotype_id"][2]
    tab.press("ArrowUp", " ")
    assert tab.text(".detail h3") == ranked["phenotype_id"][1]
    tab.press(*["Tab"] * 11, "ArrowRight")
    assert ranked["variant_id"][1] in tab.text(".tip")
    tab.press("Escape")
    assert tab.count(".tip[hidden]") == 1


def test_a_phone(tab, result):
    tab.open(result.folder, width=360)
    width = tab.js("() => document.documentElement.clientWidth")
    assert tab.js("() => document.documentElement.scrollWidth") <= width <= 520
    tab.hover(".browser tbody td:last-child")
    last = tab.box(".browser tbody td:last-child")
    on_top = "({x, y}) => document.elementFromPoint(x, y).matches('td:last-child')"
    assert last["right"] <= width and tab.js(on_top, last)
    tab.click(".browser tbody tr:nth-child(2) td")
    assert 0 <= tab.box(".detail h3")["top"] < 200
    tab.focus(f"{LOCUS} .plot")
    script = """() => Array.from({length: 200}, () => {
        document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
        const {left, right} = document.querySelector(".tip").getBoundingClientRect();
        return [left, right];
    })"""
    edges = np.array(tab.js(script))
    assert 0 < edges.min() < 60 and width - 60 < edges.max() < width


@pytest.fixture(scope="module")
def three_signals(tmp_path_factory):
    calls, values, build = strong_study(samples=300, genes=24)
    values[10] += 0.9 * calls[8] - 0.7 * calls[13]
    folder = tmp_path_factory.mktemp("signals")
    return scan(build(values), folder, window=10**8, independent=True, fine_map=True)


def check_signals(tab, result, gene):
    signals, sets = (t.filter(phenotype_id=gene) for t in (result.signals, result.credible_sets))
    rows = tab.open(result.folder, f"#gene={gene}").table(".signals")
    assert tab.texts(f"{LOCUS} .pin text") == signals.sort("pos")["rank"].cast(str).to_list()
    for row, signal in zip(rows, signals.to_dicts(), strict=False):
        assert (row["Signal"], row["Variant"]) == (str(signal["rank"]), signal["variant_id"])
        assert agrees(row["p"], signal["pval_nominal"]) and agrees(row["Slope"], signal["slope"])
        held = sets.filter(variant_id=signal["variant_id"])["cs_id"]
        assert row["Credible set"] == (str(held[0]) if len(held) else "none")
    assert tab.count(".signals details") == sets["cs_id"].n_unique()
    assert tab.count(f"{LOCUS} .plot circle[fill=none]") == len(sets)
    tab.click(".signals summary")
    members = sets.filter(cs_id=int(tab.text(".signals summary").split()[2].rstrip(":")))
    pips = dict(members["variant_id", "pip"].rows())
    assert all(agrees(row["PIP"], pips.pop(row["Variant"])) for row in tab.table("details[open]"))
    assert not pips
    tab.search(signals["variant_id"][-1])
    assert gene in tab.listed()


def test_each_signal_and_its_set(tab, three_signals):
    assert len(three_signals.signals.filter(phenotype_id="g10")) == 3
    check_signals(tab, three_signals, "g10")


@pytest.fixture(scope="module")
def geuvadis(shared, tmp_path_factory):
    data = shared / "data/geuvadis"
    study = read_study(
        data / "genotypes.vcf.gz",
        data / "expression.qtltools.bed.gz",
        covariates=data / "covariates.txt.gz",
        region="chr22:17,400,000-17,800,000",
    )
    folder = tmp_path_factory.mktemp("geuvadis")
    return scan(study, folder, window=10**6, permutations=1000, independent=True, fine_map=True)


def test_geuvadis(tab, geuvadis):
    check_rows(tab.open(geuvadis.folder).table(), geuvadis.genes)
    check_signals(tab, geuvadis, geuvadis.signals.sort("rank")["phenotype_id"][-1])


@pytest.fixture(scope="module")
def populations(tmp_path_factory):
    simulation = small(genes=12, samples=240)
    study = simulation.study(populations=per_sample(simulation, "population", ["A", "B"]))
    study.values[:4, study.populations == "B"] *= -1
    return scan(study, tmp_path_factory.mktemp("populations"))


def test_heterogeneity_sorts_and_filters(tab, populations):
    genes = populations.genes
    tab.open(populations.folder).click("th button", "Heterogeneity p")
    check_rows(tab.table(), genes)
    assert agrees(tab.table()[0]["Heterogeneity p"], genes["heterogeneity_pval"].min())
    tab.focus("select[aria-label='Heterogeneity p']")
    tab.press("ArrowDown")
    assert 0 < len(exported(tab)) == (genes["heterogeneity_pval"] <= 0.05).sum() < len(genes)


def test_a_gene_leads_to_its_other_populations(tab, populations):
    gene = populations.genes.filter("significant", population="pooled")["phenotype_id"][-1]
    tab.open(populations.folder, f"#gene={gene}&in=pooled")
    assert tab.texts(".detail .chart h4") == ["Locus", "A", "B"]
    effects = populations.population_effects.filter(phenotype_id=gene, population="pooled")
    for row, effect in zip(tab.table(".effects"), effects.to_dicts(), strict=True):
        assert agrees(row["Slope"], effect["slope_raw"]) and agrees(row["p"], effect["pval_raw"])
    check_rows([row | {"Gene": gene} for row in tab.table(".namesakes")], populations.genes)
    tab.click(".namesakes a", "B")
    assert (tab.text(".detail h3"), tab.fragment()) == (f"{gene} (B)", f"#gene={gene}&in=B")
    tab.travel(-1)
    assert tab.text(".detail h3") == f"{gene} (pooled)"


@pytest.fixture(scope="module")
def contexts(tmp_path_factory):
    """Named genes in three tissues. One has no eQTLs, and one lacks a gene."""
    folder, simulation = tmp_path_factory.mktemp("contexts"), small(genes=12, samples=150)
    rng, bed = np.random.default_rng(0), simulation.expression
    values = bed[:, 4:].to_numpy()
    tissues = {"blood": values, "fat pad": rng.permuted(values, axis=1)}
    tissues["skin"] = values * rng.lognormal(0, 0.1, values.shape)
    for name, own in tissues.items():
        table = bed[:, :4].hstack(pl.DataFrame(own, bed.columns[4:], orient="row"))
        table[int(name == "skin") :].write_csv(folder / f"{name}.bed", separator="\t")
    result = scan(simulation.study(phenotypes=folder / "{context}.bed"), folder / "out")
    named = result.genes.with_columns(gene_name="NAME-" + pl.col("phenotype_id").str.slice(4))
    result = replace(result, _tables={"genes.tsv": named})
    write_scan_page(result, result.folder / "report.html", Workers(1))
    return result


@pytest.mark.parametrize("width", [1280, 360])
def test_a_gene_is_found_by_name_and_leads_to_its_contexts(tab, contexts, width):
    genes = contexts.genes
    gene, name = genes.filter("significant", context="skin")["phenotype_id", "gene_name"].row(0)
    check_rows(tab.open(contexts.folder, width=width).table(), genes)
    tab.search(name.lower())
    tab.press("Enter")
    assert tab.listed()[:3] == [gene] * 3 and tab.count(".detail .plot svg") == 2
    check_rows([row | {"Gene": gene} for row in tab.table(".namesakes")], genes)
    tab.click(".namesakes a", "fat pad")
    tab.reload()
    assert tab.text(".detail h3") == f"{name} · {gene} (fat pad)"
    assert "--context='fat pad'" in tab.text(".detail .code")
    shared = contexts.sharing.filter(phenotype_id=gene).to_dicts()
    for row, own in zip(tab.table(".effects"), shared, strict=True):
        assert row["Context"] == own["context"] and agrees(row["Shrunk"], own["posterior_mean"])
    assert tab.js("() => document.body.scrollWidth <= document.documentElement.clientWidth")
    tab.open(contexts.folder, "#gene=NAME-1&in=skin")
    assert "Not tested: this context's file does not have it." in tab.text(".detail")


@pytest.fixture(scope="module")
def hotspot(tmp_path_factory):
    calls, values, build = strong_study(genes=60)
    values[20:45] = 1.5 * calls[3] + np.random.default_rng(0).normal(size=(25, 150))
    folder = tmp_path_factory.mktemp("trans")
    return map_trans(build(values), folder, permutations=200, exclude_cis=1, threads=1)


@pytest.mark.parametrize(
    "link", ["section td a", ".chart.wide .plot:has(.level + .rule) .points path"]
)
def test_a_hotspot_opens_its_genes(tab, hotspot, link):
    (spot,) = hotspot.hotspots.filter(pl.col("pval") <= 0.05).to_dicts()
    tab.open(hotspot.folder).click(link)
    assert tab.text("[role=status]") == f"Rows 1 to 10 of {spot['num_genes']}"
    assert 0 <= tab.box(".browser")["top"] < 200
    check_rows(rows := exported(tab), hotspot.genes)
    assert {row["Gene"] for row in rows} == {f"g{k}" for k in range(20, 45)}
    assert tab.count(".detail .plot svg") == 2
