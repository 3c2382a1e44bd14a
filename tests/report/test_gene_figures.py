"""`locusfit plot`, and a result's `.plot`."""

import shutil

import numpy as np
import pytest

from locusfit.io.genotypes.write import write_vcf
from locusfit.io.output.atomic import write_tsv
from locusfit.qtl.inspect.loci import LocusView, Marks
from locusfit.qtl.results.scan_result import load_result
from locusfit.qtl.study.reading import read_study
from locusfit.report import gene_figures
from locusfit.report.gene_charts import locus_chart
from tests.report.scans import per_sample, scan, small

GENE = r"$\bad{gene1$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("plot")
    simulation, data = small(samples=200, genes=2), tmp_path / "data"
    data.mkdir()
    write_vcf(data / "g.vcf.gz", simulation.sites, simulation.calls, simulation.samples)
    simulation.expression[0, "phenotype_id"] = GENE
    write_tsv(simulation.expression, data / "e.bed")
    write_tsv(per_sample(simulation, "population", ["A", "B"]), data / "p.tsv")
    study = read_study(data / "g.vcf.gz", data / "e.bed", populations=data / "p.tsv")
    return scan(study, tmp_path / "out", report=False, fine_map=True, independent=True).folder


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_formats(cli, folder, suffix, start, monkeypatch):
    charts = gene_figures.effect_charts  # one panel has a layout of its own, and is quicker
    monkeypatch.setattr(gene_figures, "effect_charts", lambda *given: charts(*given)[:1])
    path = folder.parent / f"figure.{suffix}"
    assert cli("plot", folder, GENE, "--out", path).status == 0
    assert path.read_bytes().startswith(start)


def test_the_figure_has_every_variant_and_sample(folder):
    result = load_result(folder)
    locus, *panels = result.plot(GENE, population="A").axes
    lead = result.genes.filter(phenotype_id=GENE, population="A").row(0, named=True)
    dots = [line.get_ydata() for line in locus.lines[:5]]
    assert len(np.concatenate(dots)) == lead["num_var"]
    assert np.concatenate(dots).max() == pytest.approx(lead["mlog10p"])
    sizes = {axes.get_title("left"): len(axes.lines[0].get_xdata()) for axes in panels}
    assert sizes == {"A": 100, "B": 100, "pooled": 200}
    assert [axes.get_legend() is not None for axes in panels] == [False, False, True]


def test_signals_that_would_overlap_share_a_label(folder):
    result = load_result(folder)
    lead = result.genes.row(0, named=True)
    pos, marks = np.array([0, 500, 505, 1000]), Marks({"d": 1, "c": 2, "b": 3}, {})
    view = LocusView(("1", 0, 1000), 4, list("abcd"), pos, pos, np.r_[0, 2, 2.1, 9], None, marks)
    assert locus_chart(result.run, lead, view).layers[-1].names == ["1", "2, 3"]


def test_moved_inputs(cli, folder, request):
    moved, path = shutil.move(folder.parent / "data", folder.parent / "moved"), folder / "f.svg"
    request.addfinalizer(lambda: shutil.move(moved, folder.parent / "data"))
    outcome = cli("plot", folder, "gene2", "-o", path)
    assert outcome.status == 0 and "--inputs" in outcome.err
    assert "Additive fit" not in path.read_text(encoding="utf-8")
    outcome = cli("plot", folder, "gene2", "-o", path, "--inputs", moved)
    assert outcome.status == 0 and "warning" not in outcome.err
    assert "Additive fit" in path.read_text(encoding="utf-8")
    populations = (moved / "p.tsv").read_text()
    request.addfinalizer(lambda: (moved / "p.tsv").write_text(populations))
    (moved / "p.tsv").write_text(populations.replace("\tA", "\tC"))
    outcome = cli("plot", folder, "gene2", "-o", path, "--inputs", moved)
    assert outcome.status == 2 and "p.tsv is not the file" in outcome.err


def test_mistakes(cli, folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "gene2.png").write_text("mine")
    for arguments, message in [
        (["gene2x"], "The closest are gene2"),
        (["gene2"], "gene2.png exists"),
        (["gene2", "-o", "f.txt"], ".png, .svg or .pdf"),
        (["gene2", "-o", "f.png", "--population", "Z"], "It has A, B, pooled"),
        (["gene2", "-o", "f.png", "--variant-type", "cnv"], "no variant type 'cnv'"),
    ]:
        outcome = cli("plot", folder, *arguments)
        assert outcome.status == 2 and message in outcome.err
