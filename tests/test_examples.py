"""Every example in the manual runs, and gives what its text says."""

import re
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

import locusfit as lf
from tests.guides import BLOCK, PAGES, ROOT, Guide, examples

COVERED = set()
FEWER_PERMUTATIONS = {"cis": ["--permutations=1000"]}


def runs(page, public=False):
    """Gives a test the `guide` of a page's examples: those on the public data, or the others."""
    path = ROOT / page if page == "README.md" else ROOT / "docs/guides" / page
    COVERED.add((path, public))
    return pytest.mark.parametrize("guide", [(path, public)], indirect=True, ids=[page])


@pytest.fixture
def guide(request, cli, capsys, tmp_path, monkeypatch):
    page, public = request.param
    monkeypatch.chdir(tmp_path)
    guide = Guide(page, request.getfixturevalue("shared") / "data" if public else None, cli, capsys)
    yield guide
    assert guide.has_run


def table(path):
    return pl.read_csv(path, separator="\t", null_values="NA")


def with_truth(genes):
    return genes.join(table("truth.tsv"), "phenotype_id")


def test_every_example_has_a_test():
    found = {(page, public) for page in PAGES for public in (False, True) if examples(page, public)}
    assert found == COVERED


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_is_outside_a_fenced_block(page):
    assert not re.search(r"\n\n(    |\t)|```|~~~", BLOCK.sub("", page.read_text("utf-8")))


@runs("README.md")
def test_readme(guide):
    guide.run()
    assert Path("../report.html").exists()
    assert lf.load_result("results").genes.equals(lf.load_result("..").genes)


@runs("cis.md")
def test_cis(guide):
    assert guide.run(FEWER_PERMUTATIONS)["strongest"]["significant"].all()
    result = lf.load_result("results")
    planted = table("planted_eqtls.tsv")
    found = planted.join(result.credible_sets, ["phenotype_id", "variant_id"])
    assert len(found) > 0.8 * len(planted) and len(result.signals) > 0.8 * len(planted)
    assert Path("gene1.png").exists()


@runs("cis.md", public=True)
def test_cis_in_geuvadis(guide):
    guide.run({"cis": ["--no-report"]})
    genes = lf.load_result("geuvadis").genes
    assert f"It finds {genes['significant'].sum()} eGenes among {len(genes)}" in guide.text


@runs("relatives.md")
def test_from_the_counts_of_relatives_to_a_colocalised_gene(guide):
    guide.run()
    assert "A mixed model was fitted" in " ".join(guide.outcomes[1].err.split())
    called = with_truth(lf.load_result("eqtls").genes.filter("significant"))
    assert f"It finds {len(called)} eGenes" in guide.text
    assert (called["log_fold_change"] * called["log2_afc"] > 0).mean() > 0.9
    shared = lf.load_coloc("shared")
    assert shared.shared["phenotype_id"].to_list() == ["gene1"]
    assert shared.table.filter(phenotype_id="gene6")["pp_h3"].min() > 0.95


@pytest.mark.skipif(not find_spec("anndata"), reason="needs the h5ad extra")
@runs("single-cell.md")
def test_from_cells_to_sharing(guide):
    differing = with_truth(guide.run(FEWER_PERMUTATIONS)["differing"])
    private = differing.filter(acts_in="B")
    assert (len(private), len(differing)) == (18, 19)
    assert all("B" in contexts for contexts in private["context"])
    for folder in ("results", "negbin"):
        result = lf.load_result(folder)
        assert "Sharing between contexts" in Path(folder, "report.html").read_text("utf-8")
        everywhere = with_truth(result.genes).filter(acts_in="all")
        assert everywhere["log2_afc"].abs().mean() == pytest.approx(1, abs=0.15)
        assert (with_truth(result.sharing).filter(acts_in="all")["lfsr"] < 0.05).mean() > 0.9


@runs("cross.md")
def test_a_cross(guide):
    guide.run(FEWER_PERMUTATIONS | {"trans": ["--permutations=1000"]})
    distant = lf.load_result("distant")
    kinds = with_truth(distant.genes.filter("significant"))["kind"]
    assert (kinds == "hotspot").sum() >= 40 and kinds.is_in(["local", "none"]).sum() <= 5
    fullest = distant.hotspots.top_k(1, by="num_genes")
    assert fullest["chrom", "end"].row(0) == ("3", 50_000_000) and fullest["pval"].item() < 0.05
    local = with_truth(lf.load_result("local").genes)
    assert len(local.filter(kind="local", peak="local")) >= 45
    assert len(local.filter(kind="hotspot", peak="flank"))
    product = next(row for row in guide.outcomes[-1].out.splitlines() if row.startswith("var125:"))
    assert f"has p = {product.split()[-1]}" in guide.text


@runs("cross.md", public=True)
def test_the_yeast_cross(guide):
    guide.run({"trans": ["--no-report", "--permutations=200", "--hotspot-permutations=20"]})
    result = lf.load_result("yeast")
    assert result.genes["start_distance"].is_null().all()
    leads = [result.genes.filter(phenotype_id=gene) for gene in ("STE2", "STE3", "FUS1")]
    assert [lead["variant_id"].item() for lead in leads] == ["chr3:201166"] * 2 + ["chr8:111682"]
    assert all(lead["significant"].item() for lead in leads)
    assert leads[0]["slope"].item() * leads[1]["slope"].item() < 0
    fullest = result.hotspots.top_k(4, by="num_genes")
    assert set(fullest["chrom"]) == {"2", "14", "15"} and fullest["pval"].max() < 0.05
    everywhere = lf.load_result("everywhere").genes
    for gene in ("LEU2", "URA3", "AMN1"):
        assert abs(everywhere.filter(phenotype_id=gene)["start_distance"].item()) < 10_000


@runs("populations.md", public=True)
def test_populations(guide):
    egenes = guide.run()["egenes"]
    genes = lf.load_result("hapmap").genes
    counts = genes.group_by("population", maintain_order=True).agg(pl.sum("significant"))
    assert (
        "{} are eGenes in CEU, {} in YRI and {} pooled".format(*counts["significant"]) in guide.text
    )
    oas1 = genes.filter(phenotype_id="GI_8051622-I")
    assert oas1["variant_id", "significant"].rows() == [("rs10774671", True)] * 3
    assert oas1["heterogeneity_pval"].max() < 0.001
    assert "finds {} and {} eGenes".format(*egenes) in guide.text


@runs("copy-number.md")
def test_copy_number(guide):
    guide.run(FEWER_PERMUTATIONS)
    effects = dict(lf.load_result("cnv").snp_and_cnv["phenotype_id", "effect"].rows())
    assert (effects["gene2"], effects["gene4"]) == ("cnv", "both")


@runs("gwas.md")
def test_gwas(guide):
    guide.run(FEWER_PERMUTATIONS)
    assert lf.load_coloc("shared").shared["phenotype_id"].to_list() == ["gene1"]
    assert lf.load_twas("twas").table.filter(phenotype_id="gene1")["zscore"].item() > 4
    assert lf.load_replication("replication").sign_agreement > 0.9


@runs("gwas.md", public=True)
def test_lupus_and_diabetes(guide):
    guide.run({"cis": ["--no-report"]})
    for trait in ("lupus", "diabetes"):
        (best,) = lf.load_coloc(trait).shared.to_dicts()
        assert f"{best['phenotype_id']}) has H4 = {best['pp_h4']:.2f}" in guide.text
    assert f"z = −{-lf.load_twas('lupus-twas').significant['zscore'][0]:.1f}" in guide.text


@runs("expression-models.md")
def test_expression_models(guide):
    guide.run({"demo": ["--no-report"]})
    assert lf.load_models("models").genes["cv_r2"].max() > 0.05
    assert table("predicted.tsv").width == 301 and len(table("predicted.tsv.coverage.tsv"))


@runs("variants.md")
def test_variants(guide):
    guide.run()
    assert len(table("frequencies.tsv")) == 6000 and len(table("tags.tsv")) == 2
    assert table("proxies.tsv")["r2"].min() >= 0.4 and table("ld.tsv.gz")["r2"].min() >= 0.2
    assert table("table.tsv").columns == ["sample", "gene1", "var31", "batch"]


@pytest.mark.skipif(not find_spec("dask_jobqueue"), reason="needs the dask extra")
@runs("large-studies.md")
def test_large_studies(guide, monkeypatch):
    from distributed import LocalCluster

    class Queue(LocalCluster):
        """Stands in for SLURM, with one worker in this process."""

        def __init__(self, **_job):
            local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
            super().__init__(n_workers=1, processes=False, **local)

        def scale(self, n=1, jobs=None):
            return super().scale(n)

    monkeypatch.setattr("dask_jobqueue.SLURMCluster", Queue)
    guide.run({"demo": ["--no-report"], "cis": ["--no-report"]}, SLURM_ARRAY_TASK_ID=1)
    assert lf.load_result("results").run["chunks"]["reused"]
    assert Path("results/genes.tsv").read_bytes() == Path("on-cluster/genes.tsv").read_bytes()


@runs("motifs.md", public=True)
def test_motifs(guide):
    guide.run({"motifs": ["--folds=3"]})
    for folder, factors, least in (("pho", {"PHO4"}, 0.01), ("heat", {"MSN2", "MSN4"}, 0.2)):
        result = lf.load_motifs(folder)
        first = result.motifs.filter(rank=1)
        assert first["name"].item() in factors and first["coefficient"].item() > 0
        assert result.fit["cv_r2"].item() > least and "report.html" in result.run["files"]


@runs("lineage.md", public=True)
def test_lineage(guide):
    guide.run({"lineage": ["--modules=3", "--fusion=inf", "--lambda=0.05"]})
    result = lf.load_lineage("immgen")
    assert f"figures/module_{result.module_of('Cd19')}.png" in result.run["files"]


@runs("regression.md")
def test_regression(guide):
    guide.run()
    assert table("predicted.tsv").columns == ["sample", "fit", "se", "lower", "upper"]
    assert {file.name for file in Path().glob("*.png")} == {"fit.png", "curve.png", "cv.png"}


@runs("regression.md", public=True)
def test_regression_on_real_data(guide):
    got = guide.run()
    heights, line, sleep = got["heights"], got["line"], got["sleep"]
    average = table(guide.data / "galton/galton_midparent.tsv")["child"].mean()
    for phrase in (
        f"slope of height is {heights.coef[1]:.2f}",
        f"only {got['tall']['fit'][0] - average:.1f} above",
        f"by {sleep.coef[1]:.1f} ms a day",
        f"has {sleep.df[1]:.0f} degrees",
        f"slope is {line.coef[1]:.2f}",
        f"predicts {line.predict({'mrna': [100]})[0]:.1f}",
        f"the curve {got['curve'].predict([2]).fitted[0]:.1f}",
        f"give {got['accuracy']:.0%}",
    ):
        assert phrase in guide.text
