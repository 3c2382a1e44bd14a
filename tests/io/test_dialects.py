"""Files as other tools write them give what the plain file gives, or a message with the cause."""

import gzip
import json
import sqlite3
import unicodedata
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

import locusfit as lf
from locusfit.errors import InputError
from locusfit.io.chromosomes import match_chromosomes
from locusfit.io.formats.covariates import read_covariates
from locusfit.io.formats.phenotypes import write_bed
from locusfit.io.genotypes.open import open_copy_numbers, open_genotypes
from locusfit.io.table.tables import read_table
from locusfit.qtl.models.impute import impute
from tests.io.phenotypes import read_phenotypes

NUMBERED = ["2", "3", "5"]
NAN = np.nan


@pytest.fixture
def save(tmp_path):
    def call(content, name="data.txt", encoding="utf-8"):
        (tmp_path / name).write_text(content.replace(" ", "\t").replace("~", " "), encoding)
        return tmp_path / name

    return call


def everything(source, chrom="1"):
    return source.read(chrom, 0, 10**9, np.arange(len(source.samples)))


def workbook(folder, *sheets):
    with xlsxwriter.Workbook(folder / "a.xlsx") as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    return folder / "a.xlsx"


def vcf(samples, *records):
    lines = [f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {samples}", *records]
    return "##fileformat=VCFv4.2\n" + "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        '"","mouse","g1","g2"\n"1",2,0.5,1.5\n"2",3,2.5,3.5\n"3",5,4.5,5.5\n',
        "id sample g1 g2\n1 2 0.5 1.5\n2 3 2.5 3.5\n3 5 4.5 5.5\n",
        "id mouse g1 g2\n1 2 0.5 1.5\n2 3 2.5 3.5\n3 5 4.5 5.5\n",
        "g1 g2 sample\n0.5 1.5 2\n2.5 3.5 3\n4.5 5.5 5\n",
        "FID IID PAT MAT g1 g2\n3 2 0 0 0.5 1.5\n5 3 0 0 2.5 3.5\n2 5 0 0 4.5 5.5\n",
        "ID_1~ID_2~missing~g1~g2\n0~0~0~P~P\n1~2~0~0.5~1.5\n1~3~0~2.5~3.5\n1~5~0~4.5~5.5\n",
        "sample g1 site g2 note\n2 0.5 Oslo 1.5 \n3 2.5 Oslo 3.5 late\n5 4.5 Oslo 5.5 \n",
        "gene 2 3 5 biotype\ng1 0.5 2.5 4.5 coding\ng2 1.5 3.5 5.5 coding\n",
        "2 3 5 gene_id\n0.5 2.5 4.5 g1\n1.5 3.5 5.5 g2\n",
        "5 3 2 phenotype_id end start #chr\n4.5 2.5 0.5 g1 9 8 1\n5.5 3.5 1.5 g2 19 18 1\n",
        "#1.3\n2 3 2 0\nid Name Description 2 3 5\n0 g1 A 0.5 2.5 4.5\n1 g2 B 1.5 3.5 5.5\n",
        "#1.3\n2 3 0 1\nid x y z\ndonor 2 3 5\ng1 0.5 2.5 4.5\ng2 1.5 3.5 5.5\n",
        '!Series_title "A~"bad"~quote"\n\n!Sample_title "2" "3" "5"\n!series_matrix_table_begin\n'
        '"ID_REF" "GSM1" "GSM2" "GSM3"\n"g1" 0.5 2.5 4.5\n"g2" 1.5 3.5 5.5\n'
        "!series_matrix_table_end\n",
        "g1,g2,id,m1,m2\n,,,1,X\n,,,0,2.5\n0.5,1.5,2,A,H\n2.5,3.5,3,B,-\n4.5,5.5,5,H,A\n",
    ],
)
def test_phenotypes_wherever_their_ids_stand(save, content):
    phenotypes = read_phenotypes(save(content), None, NUMBERED)
    columns = [phenotypes.samples.index(name) for name in NUMBERED]
    assert len(phenotypes.samples) == 3
    assert phenotypes.table["phenotype_id"].to_list() == ["g1", "g2"]
    assert_array_equal(phenotypes.values[:, columns], [[0.5, 2.5, 4.5], [1.5, 3.5, 5.5]])


def test_two_columns_that_match_alike_are_a_message(save):
    with pytest.raises(InputError, match="could both hold the IDs"):
        read_phenotypes(save("rna dna g1\na b 1\nb a 2\n"), None, ["a", "b"])


def test_a_column_of_failures_is_not_skipped_as_text(save):
    with pytest.raises(InputError, match="'#REF!' is not a number"):
        read_phenotypes(save("id a b\ng1 1 #REF!\ng2 2 #REF!\n"))


def test_header_in_another_letter_case(save):
    assert read_phenotypes(save("ID AB1 AB2\ng 1 2\n"), None, ["Ab1", "Ab2"]).samples[0] == "Ab1"
    covariates = read_covariates(save("ID AB1 AB2\nage 1 2\n"), ["Ab1", "Ab2"])
    assert covariates.rows() == [("Ab1", 1), ("Ab2", 2)]


def test_plinks_missing_phenotype(save):
    path = save("#IID scores deltas\na -9 -9\nb -1.2 -8.7\nc 0.3 1\n")
    assert_array_equal(read_phenotypes(path, None, "abc").values, [[NAN, -1.2, 0.3], [-9, -8.7, 1]])


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("1 2 0.5\n2 3 -9\n3 5 -1.5\n", [0.5, None, -1.5]),
        ("7 7 0.1\n2 2 0.5\n3 3 1.5\n5 5 2\n", [0.1, 0.5, 1.5, 2]),
        ("#FID IID site\n0 2 NONE\n0 3 a\n0 5 b\n", [None, "a", "b"]),
        ("#IID SEX\n2 1\n3 0\n5 2\n", [1, None, 2]),
        ("X sample age\n1 2 30\n2 3 31\n3 5 32\n", [30, 31, 32]),
        ("ID_1~ID_2~missing~site~y\n0~0~0~D~P\n2~2~0~1~9\n3~3~0~2~9\n5~5~0~3~9\n", ["1", "2", "3"]),
        ("2 3 5 name note\n30 31 32 age checked\n", [30, 31, 32]),
        ("sample batch_id\n2 1\n3 2\n5 4b\n", ["1", "2", "4b"]),
        (
            "sample chip\n2 12345678901234567\n3 12345678901234568\n5 NA\n",
            ["12345678901234567", "12345678901234568", None],
        ),
    ],
)
def test_the_one_covariate(save, content, rows):
    table = read_covariates(save(content), NUMBERED)
    assert table.width == 2
    assert table.to_series(1).to_list() == rows


def feature(chrom, kind, start, attributes):
    return f"{chrom} . {kind} {start} {start + 99} . + . {attributes.replace(' ', '~')}\n"


def test_genes_with_copies(save):
    exons = [
        ("chr1", 1_000, "long", "t1"),
        ("chr1", 900_000, "long", "t1"),
        ("chr1", 5_000, "twice", "t2"),
        ("chr1", 800_000, "twice", "t2_2"),
        ("chrY", 100, "par", "t3"),
        ("chrX", 200, "par", "t3"),
        ("chr6_GL000250v2_alt", 300, "hla", "t4"),
        ("chr6", 400, "hla", "t4"),
    ]
    gtf = "".join(
        feature(c, "exon", s, f'gene_id "{g}"; transcript_id "{t}";') for c, s, g, t in exons
    )
    matrix = save("id a\nlong 1\ntwice 2\npar 3\nhla 4\nlost 5\n")
    table = read_phenotypes(matrix, save(gtf, "a.gtf")).table
    assert table.select("chrom", "start", "unplaced").rows() == [
        ("chr1", 1000, None),
        (None, None, "several_positions"),
        ("chrX", 200, None),
        ("chr6", 400, None),
        (None, None, "no_position"),
    ]


def test_suffixes_of_gene_ids_and_gene_names(save):
    gff = "##gff-version~3\n" + "".join(
        feature(chrom, "gene", start, f"ID={id_};gene_id={id_[:7]};gene_name=N{start}")
        for chrom, start, id_ in [
            ("X", 1, "ENSG1.4"),
            ("Y", 2, "ENSG1.4_PAR_Y"),
            ("1", 3, "ENSG2.1"),
        ]
    )
    ids = ["ENSG1.5", "ENSG1.5_PAR_Y", "ENSG2.1|B", "ENSG2.7_B", "gene:ENSG2"]
    matrix = save("id a\n" + "".join(f"{id_} 1\n" for id_ in ids))
    table = read_phenotypes(matrix, save(gff, "a.gff3")).table
    assert table["gene_name"].to_list() == ["N1", "N2", "N3", "N3", "N3"]
    moved = save("symbol gene_id a\nY_RNA ENSG1 1\nY_RNA ENSG2 2\n")
    table = read_phenotypes(moved, save(gff, "a.gff3")).table
    assert table["phenotype_id", "gene_name"].rows() == [("ENSG1", "Y_RNA"), ("ENSG2", "Y_RNA")]


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("I V X", "1 5 X", "1 5 X"),
        ("I V X", "1 5 23", "1 5 23"),
        ("chrIX chrX", "9 10", "9 10"),
        ("groupless XVII XXI XL", "17 21 40", "17 21 40"),
    ],
)
def test_roman_numerals(ours, theirs, expected):
    found = match_chromosomes(ours.split(), theirs.split())
    assert [name for names in found.values() for name in names] == expected.split()


@pytest.mark.parametrize(
    ("content", "positions", "alleles"),
    [
        ("CHR SNP (C)M POS COUNTED ALT 0_a 0_b 0_c\n1 v 0.5 9000 G A 0 1 2\n", None, ("G", "A")),
        ("chrom pos ref alt a b c\n1 9000 A G 0 1 2\n", None, ("G", "A")),
        ("id a b c\nv 0 1 2\n", "id chr Mb REF ALT\nv 1 0.009 A G\n", ("G", "A")),
        ("marker,a,b,c\nv,A,H,B\n", "marker,chr,cM,bp\nv,1,0.5,9000\n", ("B", "A")),
        ("id,v\na,AA\nb,AB\nc,BB\n", "id chr kb\nv 1 9\n", ("B", "A")),
        ("id,v\na,BB\nb,RB\nc,RR\n", "id chr kb\nv 1 9\n", ("R", "B")),
        ("y,id,v\n,,1\n,,9000\n0.5,a,A\n-,b,H\n2,c,B\n", None, ("B", "A")),
        (
            "FID~IID~PAT~MAT~SEX~PHENOTYPE~v_A~v_HET\n1~a~0~0~1~-9~0~0\n1~b~0~0~2~-9~1~1\n"
            "1~c~0~0~2~-9~2~0\n",
            "id chr pos ref alt\nv 1 9000 A G\n",
            ("A", "G"),
        ),
    ],
)
def test_genotype_tables(save, content, positions, alleles):
    positions = positions and save(positions, "map.txt")
    source = open_genotypes(save(content), positions=positions, samples=["a", "b", "c"])
    block = everything(source)
    assert source.samples == ("a", "b", "c")
    assert block.sites["pos", "effect_allele", "other_allele"].rows() == [(9000, *alleles)]
    assert_array_equal(block.values, [[0, 1, 2]])


def test_letters_that_are_not_r_qtls_are_refused(save):
    with pytest.raises(InputError, match=r"no columns of numbers|not a number"):
        open_genotypes(save("id a b c\nv B D H\n"), positions=save("id chr pos\nv 1 5\n", "p"))


def test_two_classes_coded_one_and_two(save):
    source = open_genotypes(save("chr pos a b c\n1 5 1 2 NA\n1 6 2 1 1\n"))
    assert source.ploidy == 1
    assert_array_equal(everything(source).values, [[0, 1, -1], [1, 0, 0]])


def test_uncalled_males_on_x(save):
    records = [
        "X 1 a A G . . . GT:DS .:0.4 0/1:1 ./.:0.4",
        "1 1 b A G . . . GT:DS .:0.4 0/1:1 0/0:0",
    ]
    source = open_genotypes(save(vcf("m f g", *records), "a.vcf"))
    assert_allclose(everything(source, "X").values, [[0.8, 1, 0.4]])
    assert_allclose(everything(source).values, [[0.4, 1, 0]])


def test_dosages_alone_on_x_pass_only_if_every_sample_reaches_two(save):
    rng = np.random.default_rng(1)
    females, males = rng.binomial(2, 0.4, (200, 5)), rng.binomial(1, 0.4, (200, 5))

    def opened(scale):
        rows = [" ".join(map(str, row)) for row in np.hstack([females, scale * males])]
        records = [f"X {k + 1} . A G . . . DS {row}" for k, row in enumerate(rows)]
        return open_genotypes(save(vcf(" ".join("abcdefghij"), *records), "a.vcf"))

    assert_array_equal(everything(opened(2), "X").values[:, 5:], 2 * males)
    with pytest.raises(InputError, match="scale is ambiguous"):
        opened(1)


def test_minus_one_is_missing_among_copy_numbers_but_not_among_ratios(save):
    record = "1 5 a N <DEL> . . END=9 GT:CN ./.:-1 ./.:2 0/1:-1"
    values = everything(open_copy_numbers(save(vcf("a b c", record), "a.vcf"))).values
    assert_array_equal(values, [[NAN, 2, 1]])
    bed = save("#chr start end id a b c\n1 1 9 copies -1 2 3\n1 20 29 ratios -1 0 0.5\n")
    assert_array_equal(everything(open_copy_numbers(bed)).values, [[NAN, 2, 3], [-1, 0, 0.5]])


@pytest.mark.parametrize(("call", "is_haploid"), [(0b11, True), (0b10, False)])
def test_plinks_24_is_y_unless_males_are_heterozygous(save, tmp_path, call, is_haploid):
    names = [f"Zoë{k}" for k in range(8)]
    save("".join(f"0 {name} 0 0 1 -9\n" for name in names), "g.fam", "cp1252")
    save("24 v 0 5 G A\n", "g.bim")
    (tmp_path / "g.bed").write_bytes(b"\x6c\x1b\x01" + bytes([call * 0b01010101, call * 0b010101]))
    source = open_genotypes(tmp_path / "g.bed")
    assert source.samples == tuple(names)
    assert (everything(source, "24").haploid is not None) == is_haploid


def test_workbook_with_notes_first_and_accents(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column("A1", ["Supplementary table 1", *["Ages in years"] * 5])
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["id", unicodedata.normalize("NFD", "Zoë"), "b", "c"])
        sheet.write_column("C2", ["age", 30])
        sheet.write_formula("C4", "=NA()", None, "#N/A")
        sheet.write("C5", 40)
    assert read_table(tmp_path / "a.xlsx").rows() == [("Zoë", 30), ("b", None), ("c", 40)]


@pytest.mark.parametrize(
    ("first", "result", "message"),
    [(1, "#DIV/0!", "'#DIV/0!' is not a number"), (1, "", "no result"), ("x", "#REF!", "#REF!")],
)
def test_workbook_errors_are_not_missing_values(tmp_path, first, result, message):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["id", "a", "b", "c"])
        sheet.write_column("C2", ["age", first, first])
        sheet.write_formula("C5", "=1/0", None, result)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    "content",
    ['id~"body~weight"\ng1|A~1.5\ng2|B~2.5\n', "id~x\ng1|A~1,5\ng2|B~2,5\n"],
)
def test_spaces_separate_although_every_row_has_another_mark(save, content):
    assert read_table(save(content)).rows() == [("g1|A", 1.5), ("g2|B", 2.5)]


COUNTS = "g1 10 20 30\ng2 30 50 90\ng3 15 25 35\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (COUNTS, "has no header"),
        ("TP53 0 0 7\n" + COUNTS, "has no header"),
        (
            "id score s1 s2 s3\n"
            + COUNTS.replace(" ", " 0.5 ", 1).replace("g2", "g2 1.5").replace("g3", "g3 2.5"),
            "score has decimals",
        ),
    ],
)
def test_counts_that_are_not_samples(save, content, message):
    with pytest.raises(InputError, match=message):
        lf.prepare(save(content), save("id chr pos\ng1 1 5\ng2 1 6\ng3 1 7\n", "genes"))


def test_bgzip_of_a_table_longer_than_one_slice(tmp_path):
    table = pl.DataFrame(np.random.default_rng(1).random((2500, 10)))
    write_bed(table, tmp_path / "a.bed.gz")
    assert pl.read_csv(
        gzip.decompress((tmp_path / "a.bed.gz").read_bytes()), separator="\t"
    ).equals(table)


@pytest.fixture(scope="module")
def simulation():
    return lf.simulate_study(60, 40, 4, 1, egene_share=1)


def matrix_of(simulation):
    calls = pl.DataFrame(simulation.calls, list(simulation.samples), orient="row")
    return calls.insert_column(0, simulation.sites["variant_id"])


@pytest.mark.parametrize("heading", [None, "cM", "pos"])
def test_trans_needs_no_base_pairs_and_cis_says_that_it_does(simulation, heading):
    places = simulation.sites.select(
        "variant_id", "chrom", (pl.col("pos") / 7e3).alias(heading or "x")
    )
    study = simulation.study(genotypes=matrix_of(simulation), variant_positions=heading and places)
    genes = lf.map_trans(study, permutations=50).genes.sort("phenotype_id")
    plain = lf.map_trans(simulation.study(), permutations=50, exclude_cis=0).genes
    assert_allclose(genes["pval_nominal"], plain.sort("phenotype_id")["pval_nominal"])
    message = {None: "--variant-positions", "cM": "centimorgans", "pos": "Mb, kb or cM"}[heading]
    with pytest.raises(InputError, match=message):
        lf.map_cis(study)


def test_gid_gives_groups_in_cis_alone(simulation, tmp_path):
    bed = simulation.expression.rename({"phenotype_id": "pid"})
    bed = bed.insert_column(4, pl.Series("gid", ["a", "a", "b", "."]))
    bed.insert_column(5, pl.Series("strand", ["+"] * 4)).write_csv(
        tmp_path / "e.bed", separator="\t"
    )
    labels = {"gene1": "a", "gene2": "a", "gene3": "b"}

    def mapped(groups):
        study = simulation.study(phenotypes=tmp_path / "e.bed", groups=groups)
        return lf.map_cis(study, permutations=50).genes

    assert mapped(None).equals(mapped(labels))
    assert mapped(tmp_path / "e.bed").equals(mapped(labels))
    assert "group_id" not in mapped("none").columns
    assert (
        len(lf.map_trans(simulation.study(phenotypes=tmp_path / "e.bed"), permutations=0).genes)
        == 4
    )


def test_how_covariates_were_read_is_printed_and_kept(simulation, tmp_path):
    covariates = simulation.covariates.with_columns(plate=pl.int_range(60) % 4)
    result = lf.map_cis(simulation.study(covariates=covariates), tmp_path, permutations=0)
    for text in (str(result), (tmp_path / "report.html").read_text()):
        assert "age, plate (4 values)" in text
        assert "batch (3 levels: A, B, C)" in text
    read = json.loads((tmp_path / "run.json").read_text())["covariates_read"]
    assert read[1] == {"name": "sex", "type": "categorical", "levels": ["female", "male"]}


def test_predixcan_keys_and_a_third_allele(save, tmp_path):
    rng = np.random.default_rng(1)
    calls, samples = rng.binomial(2, 0.4, (2, 80)), [f"s{k}" for k in range(80)]
    sites = pl.DataFrame({"variant_id": "rs 1", "chrom": "1", "pos": [5, 9], "effect_allele": "G"})
    genotypes = lf.ArrayGenotypes(sites.with_columns(other_allele=pl.lit("A")), calls, samples)
    values = dict(
        zip(samples, (2 * calls[0] + calls[1] + rng.normal(0, 0.1, 80))[:, None], strict=True)
    )
    bed = pl.DataFrame(
        {"#chr": "1", "start": 1, "end": 2, "id": "my gene", "symbol": "MY", **values}
    )
    models = lf.train(lf.read_study(genotypes, bed), tmp_path / "m", report=False, transform="none")
    with closing(sqlite3.connect(tmp_path / "m/predixcan.db")) as database:
        rsids = [row[0] for row in database.execute("SELECT rsid FROM weights")]
        assert database.execute("SELECT gene, genename FROM extra").fetchall() == [
            ("my_gene", "MY")
        ]
    assert rsids == ["rs_1", "rs_1:1:9:A:G"]
    lines = (
        gzip.decompress((tmp_path / "m/predixcan.cov.txt.gz").read_bytes()).decode().splitlines()
    )
    assert lines[2].split()[:-1] == ["my_gene", *rsids]

    split = ["1 5 . G A . . . GT 0/0 0/0 0/1", "1 5 . G C . . . GT 0/0 0/1 0/1"]
    indel = "1 5 . G GT . . . GT 1/1 0/0 0/0"
    predicted = impute(models, save(vcf("GG GC AC", *split, indel), "a.vcf")).expression
    assert_allclose(predicted.row(0)[1:], models.weights["weight"][0] * np.array([2, 1, 0]))


def test_a_no_break_space_in_an_annotation_loses_no_gene(save):
    gtf = feature("1", "gene", 100, 'gene_id "a";') + feature("1", "gene", 900, 'gene_id\xa0"b";')
    table = read_phenotypes(save("id s\na 1\nb 2\n"), save(gtf, "a.gtf")).table
    assert table["start"].to_list() == [100, 900]


@pytest.mark.parametrize(
    "rows",
    [
        [["animal", "site"], *([name, "New York City"] for name in "abcd")],
        [["Sample ID", "title"], *([name, f"Liver of mouse {name}"] for name in "abcd")],
        [["", *"abcdefgh"], ["sex", *"MFMFMFMF"]],
        [["cell type", "share"], ["Naive B cells", 0.2], ["CD4 T cells", 0.5]],
        [["id", "a", "b"], ["year", 2020, 2021], ["total", 5, 7], ["date", 3, 4]],
        [["variable", "value"], ["age", 30], ["age", 40]],
        [["dose", "effect"], [1, "none"], [2, "mild"]],
    ],
)
def test_a_first_sheet_of_data_is_not_passed_over_as_notes(tmp_path, rows):
    path = workbook(tmp_path, rows, [["id", "age"], ["a", 1], ["b", 2]])
    assert read_table(path).rows() == [tuple(row) for row in rows[1:]]


def test_a_data_dictionary_does_not_hide_the_data(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        notes, sheet = book.add_worksheet("Data dictionary"), book.add_worksheet()
        notes.write_column("A1", ["column", "id", "age", "sex"])
        notes.write_column("B1", ["unit", "none", "years", "M/F"])
        sheet.write_column("A1", ["id", "a", "b"])
        sheet.write_column("B1", ["age", 30, 40])
    assert read_table(tmp_path / "a.xlsx").rows() == [("a", 30), ("b", 40)]


@pytest.mark.parametrize(
    "notes",
    [
        [["Samples", 358], ["Genes", 20_000], ["Version", 2]],
        [["About this file"], ["Author", "the lab"], ["Year", 2024], ["Read length:", 75]],
        [["Read length", 75], ["Median depth", 31.5], ["Mapping rate", 0.9]],
        [["Item", "Value"], ["Depth", 31.5], ["Lanes", 4]],
        [["Variable", "Unit", "Min", "Max"], ["age", "years", 30, 40], ["bmi", "kg/m2", 18, 33]],
        [[1, "Ages are in years"], [2, "Two mice were lost"], [3, "See the next sheet"]],
    ],
)
def test_notes_with_numbers_do_not_hide_the_data(tmp_path, notes):
    path = workbook(tmp_path, notes, [["id", "age"], ["a", 30], ["b", 40]])
    assert read_table(path).rows() == [("a", 30), ("b", 40)]


@pytest.mark.parametrize("codes", [("BY", "RM"), ("B", "R"), ("AA", "AG", "GG"), ("A/A", "C/T")])
def test_genotypes_in_an_unknown_code_are_told_the_known_ones(save, codes):
    rows = [f"v{k} " + " ".join(np.resize(codes, 30)) for k in range(10)]
    text = "\n".join(["marker " + " ".join(f"s{k}" for k in range(30)), *rows])
    with pytest.raises(InputError, match=f"genotypes such as {codes[0]}.*0, 1 and 2"):
        open_genotypes(save(text), any_unit=True)
