"""Matrices, positions and annotations, which meet in the phenotype reader."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from locusfit.errors import InputError
from locusfit.io.formats.positions import read_genes_or_table, read_positions
from locusfit.io.table import text
from locusfit.io.table.matrices import iter_matrix, read_matrix
from tests.io.phenotypes import read_phenotypes

GENES, SAMPLES = ("ENSG01.5", "ENSG02.1"), ("001", "1e5", "s3")
VALUES = np.array([[1.5, np.nan, 3], [4, 5, -6.25]])
FRAME = pd.DataFrame(VALUES, index=GENES, columns=SAMPLES)
ANCHORS = [("ENSG01.5", "chr1", 101, 101), ("ENSG02.1", "chrX", 900, 900)]
HEADER, FIRST, SECOND = "001 1e5 s3\n", "1.5 NA 3\n", "4 5 -6.25\n"
MATRICES = {
    "plain": f"id {HEADER}ENSG01.5 {FIRST}ENSG02.1 {SECOND}",
    "R": f"{HEADER}ENSG01.5 {FIRST}ENSG02.1 {SECOND}",
    "symbols": f"id hgnc {HEADER}ENSG01.5 A {FIRST}ENSG02.1 B {SECOND}",
    "row numbers": f" id {HEADER}0 ENSG01.5 {FIRST}1 ENSG02.1 {SECOND}",
    "turned": "id ENSG01.5 ENSG02.1\n001 1.5 4\n1e5 NA 5\ns3 3 -6.25\n",
    "GCT 1.2": f"#1.2\n2 3\nName Description {HEADER}ENSG01.5 7 {FIRST}ENSG02.1 na {SECOND}",
    "GCT 1.3": f"#1.3\n2 3 0 1\nid {HEADER}sex m f m\nENSG01.5 {FIRST}ENSG02.1 {SECOND}",
}
POSITIONS = {
    "a.tsv": "symbol Chromosome Start End Strand gene\nB chrX 501 900 -1 ENSG02\n"
    "A chr1 101 200 1 ENSG01\nC chr2 5 6 1 ENSG03\n",
    "tss.tsv": "id chr start end TSS\nENSG01.4 chr1 1 2 101\nENSG02.1 chrX 1 2 9e2\n",
    "a.bed": "track\nchr1 100 200 ENSG01.5 0 +\nchrX 500 900 ENSG02.1 0 -\n",
    "five.bed": "chr1 100 200 ENSG01.5 +\nchrX 500 900 ENSG02.1 -\n",
    "shifted.bed": "chr1 100 200 ENSG01.5 + coding\nchrX 500 900 ENSG02.1 - coding\n",
    "seven.bed": "chr1 100 200 ENSG01.5 0 . +\nchrX 500 900 ENSG02.1 0 . -\n",
    "ncbi.tsv": "id chr start end Orientation\nENSG01 chr1 101 200 plus\n"
    "ENSG02 chrX 501 900 minus\n",
    "way.tsv": "id chr start end note way\nENSG01 chr1 101 200 - 1\nENSG02 chrX 501 900 - -1\n",
    "b.txt": "#chr start end id\nchr1 100 101 ENSG01.5\nchrX 899 900 ENSG02.1\n",
    "a.gtf": '#!build\nchr1 s gene 101 200 . + . gene_id~"ENSG01.5";~gene_name~"A";\n'
    'chr1 s exon 1 2 . + . gene_id~"ENSG01.5";\nchrX s gene 501 900 . - . gene_id~"ENSG02.1";\n'
    'chrY s gene 501 900 . - . gene_id~"ENSG02.1_PAR_Y";\n',
    "exons.gtf": 'chr1 s exon 150 200 . + . gene_id~"ENSG01";\n'
    'chr1 s exon 101 120 . + . gene_id~"ENSG01";\nchrX s exon 501 900 . - . gene_id~"ENSG02";\n',
    "a.gff3": "##gff-version~3\nchr1 s gene 101 200 . + . ID=gene:ENSG01;Name=A%2C1\n"
    "chrX s ncRNA_gene 501 900 . - . ID=ENSG02\n##FASTA\n>chr1\nACGT\n",
}


@pytest.fixture
def save(tmp_path):
    def call(content, name="data.txt"):
        (tmp_path / name).write_text(content.replace(" ", "\t").replace("~", " "))
        return tmp_path / name

    return call


def check(phenotypes):
    assert phenotypes.table[:, :4].rows() == ANCHORS
    assert phenotypes.samples == SAMPLES
    assert_array_equal(phenotypes.values, VALUES)


@pytest.mark.parametrize("form", MATRICES)
def test_matrix_forms(save, form):
    check(read_phenotypes(save(MATRICES[form]), save(POSITIONS["a.tsv"], "a.tsv"), SAMPLES))


@pytest.mark.parametrize("name", POSITIONS)
def test_position_forms(save, name):
    check(read_phenotypes(FRAME, save(POSITIONS[name], name)))


def test_binary_formats_and_frames(save, tmp_path):
    anndata = pytest.importorskip("anndata")
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_excel(tmp_path / "a.xlsx", engine="xlsxwriter")
    anndata.AnnData(FRAME.T).write_h5ad(tmp_path / "a.h5ad")
    shuffled = FRAME.reset_index().set_axis([7, 3])
    for source in (*tmp_path.iterdir(), FRAME.T, shuffled, pl.from_pandas(FRAME.reset_index())):
        check(read_phenotypes(source, save(POSITIONS["b.txt"]), SAMPLES))


def test_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.h5ad").write_bytes(b"\x89HDF\r\n\x1a\n")
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(InputError, match=r"pip install '.\[h5ad\]'"):
        read_matrix(tmp_path / "a.h5ad")


def test_bed_layouts(save):
    rows = f"chr1 100 200 ENSG01.5 {{}}{FIRST}chrX 500 900 ENSG02.1 {{}}{SECOND}"
    six = f"#Chr start end pid gid strand {HEADER}" + rows.format("9 + ", "9 - ")
    check(read_phenotypes(save(six)))
    check(read_phenotypes(save(six.replace("\n", " \n"))))
    for heading, plus, minus in (("orientation", "1 ", "-1 "), ("dir", "+ ", "- ")):
        five = f"#chr start end id {heading} {HEADER}" + rows.format(plus, minus)
        check(read_phenotypes(save(five)))
    four = read_phenotypes(save(f"#chr start end id {HEADER}" + rows.format("", "")))
    assert four.table.select("start", "end").rows() == [(101, 200), (501, 900)]


def test_phenotype_without_a_position_keeps_its_row(save):
    positions = save("id chrom pos\nENSG02 2 1.000\nENSG01 NA NA\n")
    expected = [("ENSG01.5", None, None, None), ("ENSG02.1", "2", 1000, 1000)]
    assert read_phenotypes(FRAME, positions).table[:, :4].rows() == expected
    assert read_phenotypes(FRAME).table["chrom"].null_count() == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id a b\ng 1 2\ng 3 4\n", "repeated phenotype IDs: g"),
        ("id a a\ng 1 2\n", "repeated IDs in the header: a"),
        ("id a b\ng 1 -Inf\n", "g is infinite in sample b"),
        ("id a b\ng oops 2\nh 1 2\n", "line 2, column 'a': 'oops'"),
        ("id a b\n", "no rows"),
        ("#1.2\n2 1\nName Description a\ng x 1\n", "promises 2"),
        ("chr1 5 6 g 1.5 2.5\nchr1 7 8 h 1 2\n", "has no header"),
        ("#chr start end a b\n1 5 6 0.5 1\n1 7 8 -1.5 2\n", "0.5 in place of phenotype IDs"),
        ("#chr start end id a\n1 9 5 g 1\n", "end of g: the end is before the start"),
    ],
)
def test_faults_in_phenotypes(save, content, message):
    with pytest.raises(InputError, match=message):
        read_phenotypes(save(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id chrom pos\nother 1 5\n", "It has other; the data have ENSG01.5"),
        ("id chrom pos\nENSG01 1 5\nENSG01 2 5\n", "several positions for ENSG01.5"),
        ("id chrom pos\nENSG01 1 50000.5\n", "line 2, column 'pos': '50000.5' is not a position"),
        ("id chrom pos\nENSG01 1 1.23E+08\n", "all its digits"),
        ("id chrom pos strand\nENSG01 1 5 up\n", "'up' is not a strand"),
        (
            "id chrom pos a b\nENSG01 1 5 + -\nENSG02 1 9 - +\n",
            "'a', 'b' could each hold the strand",
        ),
        ("id where\nENSG01 1\n", "Its columns are: id, where"),
        ("##gff-version~3\n1 s gene 5\n", "line 2: not a GTF or GFF3 feature"),
    ],
)
def test_faults_in_positions(save, content, message):
    with pytest.raises(InputError, match=message):
        read_phenotypes(FRAME, save(content))


def test_variant_positions_with_alleles(save):
    table = read_positions(save("#CHROM POS ID REF ALT\n1 1,234,567 rs1 A G\n1 2,500 rs2 C T\n"))
    assert table.row(0) == ("rs1", "1", 1234567, 1234567, None)
    assert table["start"][1] == 2500


def test_an_exponent_is_a_position_only_with_all_its_digits(save):
    assert read_positions(save("id chr pos\na 1 9.001E+03\n"))["start"][0] == 9001
    with pytest.raises(InputError, match="all its digits"):
        read_positions(save("id chr pos\na 1 9.001E+04\n"))


def test_gff3_names_are_unescaped(save):
    assert read_genes_or_table(save(POSITIONS["a.gff3"])).row(0) == (
        "ENSG01",
        "A,1",
        "chr1",
        101,
        200,
        "+",
    )


def test_numeric_ids_on_both_sides(save):
    path = save("id 1 2 3\n" + "".join(f"{i} 1 2 3\n" for i in range(1, 30)))
    assert read_matrix(path, columns_among=["1", "2", "3", "4"]).columns == ("1", "2", "3")


def test_batches_add_up_to_the_matrix(save, monkeypatch):
    path = save("snp note a b\n" + "".join(f". n{i} {i} {i},5\n" for i in range(100)))
    monkeypatch.setattr(text, "CHUNK", 100)
    batches = list(iter_matrix(path, leading=2))
    assert len(batches) > 5
    assert_array_equal(np.vstack([b.values for b in batches]), np.arange(100)[:, None] + [0, 0.5])
    assert batches[-1].labels.row(-1) == (".", "n99")


def test_geuvadis(shared):
    folder = shared / "data/geuvadis"
    six = read_phenotypes(folder / "expression.qtltools.bed.gz")
    raw = pd.read_csv(folder / "expression.qtltools.bed.gz", sep="\t", engine="pyarrow")
    assert_array_equal(six.values, raw.iloc[:, 6:])
    assert six.table["start"].to_list() == raw["end"].tolist()
    assert read_phenotypes(folder / "expression.int.bed.gz").table.equals(six.table)


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("hapmap/probes.tsv", 129, ("GI_12056480-A", "1", 7910915, 7910915, None)),
        ("hapmap/snps.tsv.gz", 110906, ("rs1982546", "3", 14217289, 14217289, None)),
        ("yeast_cross/markers.tsv", 3244, ("chr1:358", "1", 358, 358, None)),
        ("yeast_cross/genes.tsv.gz", 6216, ("YAL069W", "1", 335, 649, "+")),
        ("rnaseq_counts/genes.tsv.gz", 12575, ("ENSG00000000003", "X", 99883667, 99894988, None)),
    ],
)
def test_public_positions(shared, name, count, first):
    table = read_positions(shared / "data" / name)
    assert (len(table), table.row(0)) == (count, first)


def test_yeast_annotation_agrees_with_its_gene_table(shared):
    folder = shared / "data/yeast_motifs"
    table = read_positions(folder / "genes.tsv.gz")
    annotated = read_positions(folder / "annotation.gff3.gz", table["id"].to_list())
    assert annotated.sort("id").equals(table.sort("id"))
