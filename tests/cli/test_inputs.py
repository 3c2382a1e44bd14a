"""`cis` on files as people have them: every form of one study gives one result."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from locusfit.cli.main import run
from tests.io.genotypes.studies import run_tool, write_vcf

SAMPLES = [f"s{i:02}" for i in range(40)]
RNG = np.random.default_rng(0)
CALLS = RNG.choice([-1, 0, 1, 2], (12, 40), p=[0.04, 0.36, 0.4, 0.2])
SITES = pl.DataFrame(
    {
        "id": [f"rs{i}" for i in range(12)],
        "chrom": list("111111222222"),
        "pos": range(100, 1300, 100),
    }
)
GENES = pl.DataFrame({"id": ["g1", "g2"], "chrom": ["chr1", "chr2"], "tss": [300, 900]})
LEADS = [2, 9]
VALUES = RNG.normal(size=(2, 40)) + 2 * CALLS[LEADS].clip(0)
CALL_TEXT = np.array(["0/0", "0/1", "1/1", "./."])


def records(calls=CALLS, alleles="A G"):
    return [
        f"{chrom} {pos} {name} {alleles} . GT {' '.join(CALL_TEXT[row])}"
        for (name, chrom, pos), row in zip(SITES.rows(), calls, strict=True)
    ]


def vcf(path, lines):
    return write_vcf(path, lines, " ".join(SAMPLES))


def bed(path, genes=GENES, values=VALUES):
    places = genes.select(
        pl.col("chrom").alias("#chr"), start=pl.col("tss") - 1, end="tss", phenotype_id="id"
    )
    places.hstack(pl.DataFrame(values, SAMPLES, orient="row")).write_csv(path, separator="\t")
    return path


def plink(source, *options):
    run_tool("plink2", "--vcf", source, *options, "--out", source.with_suffix(""))
    return source.with_suffix("")


def cis(folder, *arguments):
    quick = ["--permutations", 100, "--no-report", "--threads", 1, "-o", folder / "out"]
    assert run(list(map(str, ["cis", *arguments, *quick]))) == 0
    return pl.read_csv(folder / "out/genes.tsv", separator="\t", null_values="NA")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return vcf(folder / "g.vcf", records()), bed(folder / "e.bed")


@pytest.fixture(scope="module")
def expected(study):
    return cis(study[0].parent, *study)


def assert_fit(row, x, y, af):
    x = np.where(x < 0, x[x >= 0].mean(), x)
    assert (row["slope_raw"], row["af"]) == pytest.approx((np.polyfit(x, y, 1)[0], af), rel=1e-5)


def test_the_result_is_a_plain_fit_with_missing_calls_at_the_mean(expected):
    assert expected["variant_id"].to_list() == ["rs2", "rs9"]
    for row, x, y in zip(expected.iter_rows(named=True), CALLS[LEADS], VALUES, strict=True):
        assert_fit(row, x, y, x[x >= 0].mean() / 2)


def genotypes_as(form, folder):
    source = vcf(folder / "g.vcf", records())
    if form == "shuffled":
        lines = [line.split() for line in records()[::-1]]
        lines = [" ".join([*fields[:7], *fields[:6:-1]]) for fields in lines]
        return [write_vcf(source, lines, " ".join(SAMPLES[::-1]))]
    if form == "per chromosome":
        vcf(folder / "chr1.vcf", records()[:6]), vcf(folder / "chr2.vcf", records()[6:])
        return [folder / "chr{chrom}.vcf"]
    if form == "bcf":
        run_tool("bcftools", "view", "-Ob", "-o", folder / "g.bcf", source)
        return [folder / "g.bcf"]
    if form == "bgen":
        pytest.importorskip("bgen")
        return [plink(source, "--export", "bgen-1.2", "ref-first").with_suffix(".bgen")]
    if form == "matrix":
        matrix = pd.DataFrame(CALLS, SITES["id"].to_list(), SAMPLES).replace(-1, np.nan)
        matrix.T.to_csv(folder / "g.csv.gz")
        SITES.write_csv(folder / "sites.csv")
        return [folder / "g.csv.gz", "--variant-positions", folder / "sites.csv"]
    if form == "pgen":
        pytest.importorskip("pgenlib")
    return [plink(source, f"--make-{form}")]


@pytest.mark.parametrize(
    "form", ["shuffled", "per chromosome", "bcf", "bed", "pgen", "bgen", "matrix"]
)
def test_every_form_of_genotypes(study, expected, tmp_path, form):
    genotypes, *options = genotypes_as(form, tmp_path)
    genes = cis(tmp_path, genotypes, study[1], *options)
    alleles = ["effect_allele", "other_allele"] if form == "matrix" else []
    assert_frame_equal(genes.drop(alleles), expected.drop(alleles), check_exact=True)
    assert all(genes[name].is_null().all() for name in alleles)


def phenotypes_as(form, path):
    matrix = pd.DataFrame(VALUES, GENES["id"].to_list(), SAMPLES).iloc[::-1, ::-1]
    if form == "gct":
        matrix.insert(0, "Description", ["TP53", "MARCH1"])
        path.write_text("#1.2\n2\t40\n" + matrix.to_csv(sep="\t", index_label="Name"))
    elif form == "csv":
        matrix.T.to_csv(path, sep=";", decimal=",", encoding="utf-16")
    elif form == "h5ad":
        pytest.importorskip("anndata").AnnData(matrix.T).write_h5ad(path)
    elif form == "xlsx":
        matrix.to_excel(path, engine="xlsxwriter")
    else:
        matrix.to_parquet(path)
    return path


POSITIONS = {
    "table": GENES.write_csv(),
    "gtf": 'chr1\t.\tgene\t300\t500\t.\t+\t.\tgene_id "g1";\n'
    'chr2\t.\tgene\t700\t900\t.\t-\t.\tgene_id "g2";\n',
    "gff3": "##gff-version 3\n1\t.\tgene\t300\t500\t.\t+\t.\tID=g1\n"
    "2\t.\tgene\t700\t900\t.\t-\t.\tID=g2\n",
}


@pytest.mark.parametrize(
    ("form", "places"),
    [("gct", "gtf"), ("parquet", "gff3"), ("csv", "table"), ("xlsx", "table"), ("h5ad", "table")],
)
def test_every_form_of_phenotypes(study, expected, tmp_path, form, places):
    (tmp_path / "places").write_text(POSITIONS[places])
    phenotypes = phenotypes_as(form, tmp_path / f"e.{form}")
    genes = cis(tmp_path, study[0], phenotypes, "--phenotype-positions", tmp_path / "places")
    assert ("gene_name" in genes.columns) == (form == "gct")
    genes = genes.drop("gene_name", strict=False)
    assert_frame_equal(genes, expected, check_exact=form != "xlsx")  # Excel keeps 16 digits


def test_swapped_alleles_in_plink(study, expected, tmp_path):
    swapped = vcf(tmp_path / "g.vcf", records(np.where(CALLS < 0, -1, 2 - CALLS), "G A"))
    flipped = expected.with_columns(
        -pl.col("slope", "slope_raw"),
        af=1 - pl.col("af"),
        effect_allele="other_allele",
        other_allele="effect_allele",
    )
    assert_frame_equal(cis(tmp_path, plink(swapped, "--make-bed"), study[1]), flipped)


def test_each_alt_allele_is_tested(tmp_path):
    alleles = np.random.default_rng(1).integers(0, 3, (40, 2))
    x = (alleles == 2).sum(axis=1)
    source = vcf(
        tmp_path / "g.vcf", ["1 100 rs0 A C,T . GT " + " ".join(f"{a}/{b}" for a, b in alleles)]
    )
    y = VALUES[:1] + 9 * x
    row = cis(tmp_path, source, bed(tmp_path / "e.bed", GENES[:1], y)).row(0, named=True)
    assert (row["num_var"], row["variant_id"], row["effect_allele"]) == (2, "rs0:1:100:A:T", "T")
    assert_fit(row, x, y[0], x.mean() / 2)


@pytest.mark.parametrize("form", ["vcf", "bed"])
def test_males_on_x_count_twice_in_the_slope_and_once_in_the_frequency(tmp_path, form):
    males, females = np.arange(20) % 5 == 0, np.arange(20) % 3
    calls = " ".join([*map(str, males.astype(int)), *CALL_TEXT[females]])
    source = vcf(tmp_path / "g.vcf", [f"X 5000000 rs0 A G . GT {calls}"])
    if form == "bed":
        sexes = "".join(f"{name} {1 + i // 20}\n" for i, name in enumerate(SAMPLES))
        (tmp_path / "sex").write_text("#IID SEX\n" + sexes)
        source = plink(source, "--psam", tmp_path / "sex", "--make-bed", "--output-chr", "26")
    gene = pl.DataFrame({"id": ["g"], "chrom": ["chrX"], "tss": [5_000_000]})
    row = cis(tmp_path, source, bed(tmp_path / "e.bed", gene, VALUES[:1])).row(0, named=True)
    assert_fit(row, np.r_[2 * males, females], VALUES[0], (males.sum() + females.sum()) / 60)


def test_a_matrix_of_zeros_and_ones_is_haploid_and_says_so(study, tmp_path, capsys):
    calls = (CALLS > 0).astype(int)
    SITES.hstack(pl.DataFrame(calls, SAMPLES, orient="row")).write_csv(tmp_path / "g.csv")
    row = cis(tmp_path, tmp_path / "g.csv", study[1]).row(0, named=True)
    assert "haploid" in capsys.readouterr().err
    assert_fit(row, calls[2], VALUES[0], calls[2].mean())


def refusal(cli, folder, *arguments):
    outcome = cli("cis", *arguments, "-o", folder / "out")
    assert outcome.status == 2 and not (folder / "out").exists()
    return outcome.err


def test_a_missing_extra_is_named_with_its_command(cli, study, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    (tmp_path / "e.h5ad").write_bytes(b"\x89HDF\r\n\x1a\n")
    assert "pip install '.[h5ad]'" in refusal(cli, tmp_path, study[0], tmp_path / "e.h5ad")


def test_the_two_inputs_the_wrong_way_round(cli, study, tmp_path):
    assert "Genotypes come first" in refusal(cli, tmp_path, *study[::-1])


def test_samples_in_rows_that_match_nobody(cli, study, tmp_path):
    (tmp_path / "e.csv").write_text("sample,g1,g2\nann,1,2\nbob,3,4\n")
    GENES.write_csv(tmp_path / "places")
    files = [study[0], tmp_path / "e.csv", "--phenotype-positions", tmp_path / "places"]
    assert "the phenotypes have ann, bob" in refusal(cli, tmp_path, *files)


@pytest.mark.parametrize("which", [0, 1])
def test_a_truncated_file_gives_no_result(cli, study, tmp_path, which):
    files = list(study)
    files[which] = tmp_path / f"{study[which].name}.gz"
    files[which].write_bytes(gzip.compress(study[which].read_bytes())[:-20])
    assert f"{files[which]} is truncated" in refusal(cli, tmp_path, *files)


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from locusfit.cli.main import run
for command in sys.argv[1:]:
    assert run(command.split("|")) == 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
def test_limits_refuse_under_a_cap_on_memory_and_time(study, tmp_path, monkeypatch):
    endless = gzip.compress(b"1" * (1 << 20)) * 4096  # one line of 4 GB
    (tmp_path / "e.gz").write_bytes(gzip.compress(b"1" * (1 << 20), 0) + endless)
    (tmp_path / "g.vcf.gz").write_bytes(gzip.compress(study[0].read_bytes()) + endless)
    rows = "".join(f"s{i},{i % 7}\n" for i in range(50_000))
    (tmp_path / "t.csv").write_text("sample,y\n" + rows)
    commands = {
        f"cis|{study[0]}|e.gz|-o|out": "limit of 50,000,000 characters",
        f"cis|g.vcf.gz|{study[1]}|-o|out": "limit of 256 MB",
        f"fit|t.csv|y ~ {'(' * 5000}y{')' * 5000}": "nested more than 30 deep",
        "fit|t.csv|y ~ sample": "sample is a category with 50,000 levels",
    }
    for name in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):  # each thread reserves memory
        monkeypatch.setenv(name, "1")
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *commands], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    messages = done.stderr.split("locusfit: error:")[1:]
    for message, words in zip(messages, commands.values(), strict=True):
        assert words in message
