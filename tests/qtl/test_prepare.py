import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import locusfit as lf
from locusfit.errors import InputError
from locusfit.qtl.tools.prepare import prepare
from locusfit.stats.tmm import tmm_factors
from tests.io.phenotypes import read_phenotypes

GENES = pd.DataFrame(
    {
        "gene": ["g0", "g1", "g2", "g3"],
        "chrom": ["10", "2", "2", "2"],
        "start": [100, 300, 500, 700],
        "end": [200, 400, 600, 800],
        "strand": ["+", "-", ".", "+"],
    }
)
COUNTS = pd.DataFrame(
    [[50, 0, 0], [90, 200, 70], [30, 80, 20], [5, 5, 5], [60, 100, 90]],
    index=[f"g{i}" for i in range(5)],
    columns=["a", "b", "c"],
)


def edger(*paths):
    """For each table of counts, its TMM factors and the CPM of its third gene."""
    if not shutil.which("Rscript"):
        pytest.skip("needs R with edgeR")
    script = """if (!requireNamespace("edgeR", quietly = TRUE)) quit(status = 9)
    for (path in commandArgs(TRUE)) {
      y <- edgeR::calcNormFactors(edgeR::DGEList(as.matrix(read.delim(path, row.names = 1))))
      cat(sprintf("%.17g", c(y$samples$norm.factors, edgeR::cpm(y)[3, ])), "\\n", sep = " ") }"""
    done = subprocess.run(["Rscript", "-e", script, *paths], capture_output=True, text=True)
    if done.returncode == 9:
        pytest.skip("needs edgeR")
    assert done.returncode == 0, done.stderr
    return [np.array(line.split(), float).reshape(2, -1) for line in done.stdout.splitlines()]


def test_real_counts_equal_edger(shared):
    folder = shared / "data/rnaseq_counts"
    [(factors, cpm)] = edger(folder / "counts.tsv.gz")
    result = prepare(folder / "counts.tsv.gz", folder / "genes.tsv.gz", scale="cpm")
    assert_allclose(result.samples["tmm_factor"], factors, rtol=1e-12)
    gene = result.expression.filter(phenotype_id=result.genes["phenotype_id"][2])
    assert_allclose(gene.row(0)[4:], cpm, rtol=1e-12)


def test_tied_and_sparse_counts_equal_edger(tmp_path):
    rng = np.random.default_rng(1)
    tied = rng.poisson(rng.gamma(1, 3, (400, 1)) * [1, 1, 2, 5, 9])
    tables = [tied, np.vstack([tied * (rng.random(tied.shape) < 0.06), np.diag([1] * 5)])]
    for i, table in enumerate(tables):
        pd.DataFrame(table).to_csv(tmp_path / str(i), sep="\t")
    for table, (factors, _) in zip(tables, edger(tmp_path / "0", tmp_path / "1"), strict=True):
        assert_allclose(tmm_factors(table.astype(float)), factors, rtol=1e-12)


def test_command_accounts_for_every_gene(cli, tmp_path):
    COUNTS.assign(empty=0).to_csv(tmp_path / "counts.csv")
    GENES.to_csv(tmp_path / "genes.csv", index=False)
    output = tmp_path / "out.bed.gz"
    outcome = cli(
        "prepare", tmp_path / "counts.csv", "--genes", tmp_path / "genes.csv", "--out", output
    )
    assert outcome.status == 0
    for line in ("no position: g4", "6 reads in 1 sample: g3", "no reads: empty"):
        assert line in outcome.err
    assert output.read_bytes()[12:14] == b"BC"  # bgzip
    read = read_phenotypes(output)
    assert read.table[:, :4].rows() == [
        ("g1", "2", 400, 400),
        ("g2", "2", 500, 600),
        ("g0", "10", 100, 100),
    ]
    counts = COUNTS.to_numpy(float)
    cpm = counts / counts.sum(axis=0) / tmm_factors(counts) * 1e6
    assert_allclose(read.values, np.log2(cpm + 1)[[1, 2, 0]], rtol=1e-14)
    assert read.values[2, 1] == read.values[2, 2] == 0
    statuses = pd.read_csv(f"{output}.genes.tsv", sep="\t")["status"]
    assert statuses.tolist() == ["ok", "ok", "ok", "too_few_reads", "no_position"]


def test_other_layouts_give_the_same_result(tmp_path):
    summary = pd.DataFrame(9999, index=["N_unmapped", "__no_feature"], columns=COUNTS.columns)
    notes = pd.DataFrame(
        {"Chr": "1;1", "Start": "1;5", "End": "3;9", "Strand": "+;+", "Length": 8}, COUNTS.index
    )
    featurecounts = notes.join(COUNTS.rename(columns="bam/{}.bam".format)).rename_axis("Geneid")
    path = tmp_path / "counts.txt"
    path.write_text('# Program:featureCounts; Command:"a" "b"\n' + featurecounts.to_csv(sep="\t"))
    expected = prepare(COUNTS, GENES).expression
    for source in (COUNTS.T, pd.concat([summary, COUNTS]), path):
        assert prepare(source, GENES).expression.equals(expected)


def test_annotation_is_no_sample_wherever_it_stands(tmp_path):
    lengths = [900, 2100, 450, 7000, 1300]
    after = COUNTS.rename(columns="{}.bam".format).assign(Length=lengths, gene_name=list("VWXYZ"))
    after.to_csv(tmp_path / "counts.csv")
    among = COUNTS.assign(gene_length=lengths)[["a", "gene_length", "b", "c"]]
    for source in (tmp_path / "counts.csv", after, among, among.T):
        result = prepare(source, GENES)
        assert result.samples["sample", "library_size"].rows() == list(COUNTS.sum().items())
        assert result.expression.equals(prepare(COUNTS, GENES).expression)
    (tmp_path / "counts.csv").write_text("gene,a,Length,b\ng0,1,900,2\ng1,3,800,x\n")
    with pytest.raises(InputError, match="line 3, column 'b'"):
        prepare(tmp_path / "counts.csv", GENES)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (COUNTS - 1, "count of g0 in b is -1"),
        (COUNTS.where(COUNTS > 0), "count of g0 in b is missing"),
        (COUNTS * 0, "no reads"),
        (COUNTS / 1000, "not counts, but look like logarithms"),
        (COUNTS // 40, "no gene with a position has 6 reads"),
    ],
)
def test_what_cannot_be_counts(counts, message):
    with pytest.raises(InputError, match=message):
        prepare(counts, GENES)


def test_bed_text_is_not_saved_under_another_formats_name(tmp_path):
    with pytest.raises(InputError, match="is a BED file"):
        prepare(COUNTS, GENES).save(tmp_path / "expression.parquet")


def test_input_is_never_overwritten(cli, tmp_path):
    path = tmp_path / "counts.csv"
    COUNTS.to_csv(path)
    outcome = cli("prepare", path, "--genes", path, "-o", path)
    assert (outcome.status, path.read_text()) == (2, COUNTS.to_csv())
    assert "is an input" in outcome.err


def test_real_counts(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = shared / "data/rnaseq_counts"
    result = prepare(data / "counts.tsv.gz", data / "genes.tsv.gz")
    result.save("expression.bed.gz")
    assert "TMM factors run from 0.707 to 1.187." in str(result) and len(result.expression) == 6911
    assert len(read_phenotypes("expression.bed.gz").samples) == 129


def test_counts_in_a_bed_file_need_no_other_positions(tmp_path):
    counts = COUNTS[:4].reset_index(drop=True)
    places = GENES.assign(start=GENES["start"] - 1, gid=GENES["gene"])
    bed = places[["chrom", "start", "end", "gene", "gid", "strand"]].join(counts)
    bed.rename(columns={"chrom": "#chr", "gene": "pid"}).to_csv(
        tmp_path / "counts.bed", sep="\t", index=False
    )
    assert prepare(tmp_path / "counts.bed").expression.equals(prepare(COUNTS[:4], GENES).expression)
    with pytest.raises(InputError, match=r"not a BED file.*--genes"):
        prepare(COUNTS)


@pytest.mark.parametrize("named_by", ["positions", "counts"])
def test_gene_names_reach_the_study_but_stay_out_of_the_bed_file(tmp_path, named_by):
    symbols = ["ABC1", "001", None, "ABC4"]
    counts, genes = COUNTS[:4].rename_axis("gene").reset_index(), GENES.copy()
    (genes if named_by == "positions" else counts).insert(1, "symbol", symbols)
    prepared, path = prepare(counts, genes, min_count=0), tmp_path / "e.bed"
    prepared.save(path)
    prepared.save_lists(path)
    assert prepared.expression.columns == ["#chr", "start", "end", "phenotype_id", "a", "b", "c"]
    calls = pd.DataFrame({"id": ["v"], "chrom": "2", "pos": 1, "a": 0, "b": 1, "c": 2})
    for source in (prepared, path):
        table = lf.read_study(calls, source).phenotypes.sort("phenotype_id")
        assert table["gene_name"].to_list() == symbols
        found = lf.extract(calls, source, genes=["ABC4"]).table["ABC4"]
        assert_allclose(found, prepared.expression.filter(phenotype_id="g3").row(0)[4:])
