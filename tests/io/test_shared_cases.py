"""Small inputs in the shape of published files and bug reports, each with a known answer."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

CLEAN = {"slope": 1.022308, "slope_se": 0.317503, "pval_nominal": 2.627439e-03, "n": 40}
POSITIONS = "--phenotype-positions pos.tsv"


@pytest.fixture
def run(shared, cli, tmp_path, monkeypatch):
    if not (shared / "cases").is_dir():
        pytest.skip("the shared folder has no cases")

    def call(folder, command, out="out"):
        monkeypatch.chdir(shared / "cases" / folder)
        is_study = command.startswith(("cis", "trans", "train"))
        options = ["--transform", "none", "--no-report"] * is_study
        options += ["--permutations", "100"] * command.startswith(("cis", "trans"))
        return cli(*command.split(), *options, "-o", tmp_path / out)

    return call


def table(path):
    return pl.read_csv(path, separator="\t", null_values="NA")


@pytest.mark.parametrize(
    ("folder", "command", "expected"),
    [
        ("row-numbers", f"cis g.vcf expr_R.csv {POSITIONS}", CLEAN),
        ("family-ids", "cis g.vcf e.bed -c plink.eigenvec", {"slope": 0.929869, "n": 40}),
        ("minus-nine", f"cis g.vcf pheno.txt {POSITIONS}", {"slope": 0.877752, "n": 38}),
        ("none-level", "cis g.vcf e.bed -c wc.cov", {"n": 56}),
        ("x-dosage", "cis dot_ds.vcf e.bed", {"af": 0.448}),
        ("x-dosage", "cis gt_ds.vcf e.bed", {"af": 0.448}),
        ("autosome-24", "cis g.bed e.bed", {"af": 0.45, "ma_count": 36}),
        ("roman-x", "cis worm.vcf worm.bed", CLEAN),
        ("eqtl-catalogue", "cis g.vcf expr.tsv --phenotype-positions meta.tsv", CLEAN),
        ("eqtl-catalogue", "cis dose.tsv e.bed", CLEAN | {"effect_allele": "G"}),
        ("geo-matrix", f"cis g.vcf series_matrix.txt {POSITIONS}", CLEAN),
        ("plink-text", "cis g.traw e.bed --sample-map map.tsv", CLEAN | {"effect_allele": "G"}),
        ("plink-text", "cis g.traw e.bed", CLEAN | {"other_allele": "A"}),
        ("rqtl", f"cis cross.csv expr.csv {POSITIONS}", CLEAN),
        ("rqtl", "trans geno.csv expr.csv --variant-positions pmap.csv", CLEAN),
        ("rqtl", "trans geno.csv expr.csv", CLEAN | {"effect_allele": "B"}),
        ("small", "cis g.vcf e.bed -c pheno.sample", {"slope": 0.861025}),
        ("coded-1-2", "trans g.tsv e.tsv --variant-positions pos.tsv --maf 0.05", {"af": 0.5}),
    ],
)
def test_every_gene_gets_the_known_result(run, tmp_path, folder, command, expected):
    outcome = run(folder, command)
    assert outcome.status == 0, outcome.err
    close = {
        name: value
        if isinstance(value, str)
        else pytest.approx(value, 2e-3 if name == "af" else 1e-5)
        for name, value in expected.items()
    }
    for row in table(tmp_path / "out/genes.tsv").select(*expected).iter_rows(named=True):
        assert row == close


@pytest.mark.parametrize(
    ("folder", "command", "message"),
    [
        ("excel-errors", "cis g.vcf e.xlsx --phenotype-positions gencode.gtf", "'#REF!' is not a"),
        ("x-dosage", "cis ds_only.vcf e.bed", "scale is ambiguous"),
        ("not-samples", "prepare no_header.tsv --genes pos.tsv", "has no header"),
        ("rqtl", f"cis geno.csv expr.csv --variant-positions pmap.csv {POSITIONS}", "Mb, kb or cM"),
    ],
)
def test_refusals(run, folder, command, message):
    outcome = run(folder, command)
    assert outcome.status == 2
    assert message in outcome.err


def test_genes_in_two_places(run, tmp_path):
    outcome = run("gene-copies", "cis g.vcf expr.tsv --phenotype-positions genes.gtf")
    assert "several positions: gene1" in outcome.err
    run("gene-in-two-places", "cis g.vcf expr.tsv --phenotype-positions gencode.gff3", "two")
    genes = table(tmp_path / "two/genes.tsv")
    assert genes["gene_name", "phenotype_chrom"].rows() == [("N11", "X"), ("N22", "X")]
    assert genes.select(*CLEAN).row(1, named=True) == pytest.approx(CLEAN, rel=1e-5)


def test_gtex_gct(run, tmp_path):
    run("gtex-gct", "cis g.vcf gtex.gct --phenotype-positions gencode.gtf")
    assert table(tmp_path / "out/genes.tsv")[:, :2].rows() == [
        ("ENSG00000000001.5", "GENEA"),
        ("ENSG00000182378.14", "PLCXD1"),
    ]


def test_minus_one_copies(run, tmp_path):
    run("copy-number-minus-one", "cis g.vcf e.bed --cnv delly.vcf")
    genes = table(tmp_path / "out/genes.tsv").filter(variant_id="DEL1")
    assert genes["slope"].to_list() == pytest.approx([-0.979], abs=1e-3)


def test_counts(run, tmp_path):
    run("not-samples", "prepare gc.tsv --genes pos.tsv", "a.bed")
    sizes = table(tmp_path / "a.bed.samples.tsv")["library_size"]
    assert sizes.to_list() == [2246, 3307, 4460, 5612]
    run("small", "prepare counts.csv --genes pos.tsv", "b.bed")
    assert len(table(tmp_path / "b.bed")) == 12


def test_third_allele(run, tmp_path):
    run("third-allele", "train train.vcf e.bed")
    run("third-allele", f"impute {tmp_path / 'out'} new.vcf", "new.tsv")
    weight = table(tmp_path / "out/weights.tsv")["weight"].item()
    assert table(tmp_path / "new.tsv").row(0)[1:] == pytest.approx((0, 2 * weight, weight, 0))


def test_repeated_rsid(run, tmp_path):
    run("repeated-rsid", "train g.vcf e.bed")
    with closing(sqlite3.connect(tmp_path / "out/predixcan.db")) as database:
        rows = database.execute("SELECT rsid, varID FROM weights").fetchall()
    assert ("rs1", "chr1_280000_A_G") in rows
    for names, file in zip(zip(*rows, strict=True), ("cov", "varID.cov"), strict=True):
        covariances = pl.read_csv(tmp_path / f"out/predixcan.{file}.txt.gz", separator=" ")
        assert set(covariances["RSID1"]) == set(names)
