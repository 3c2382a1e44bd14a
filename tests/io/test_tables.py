import gzip
import lzma
import os
import shutil
import subprocess
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from Bio import bgzf
from polars.testing import assert_frame_equal

from locusfit.errors import InputError
from locusfit.io.table import text
from locusfit.io.table.tables import hold_table, read_table

CLEAN = pl.DataFrame(
    {
        "id": ["001", "1e5", "MARCH1", "Zoë"],
        "age": [31, 45, None, 52],
        "weight": [70.5, -0.1234567890123, 1.5e-12, None],
        "drug": ["None", "a, b", None, "None"],
    }
)
TSV = CLEAN.write_csv(separator="\t", null_value="NA")


@pytest.fixture
def read(tmp_path):
    def call(content, name="table.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return call


SAVED = {
    "tab": TSV,
    "comma": CLEAN.write_csv(),
    "semicolon": CLEAN.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": CLEAN.write_csv(decimal_comma=True),
    "space": CLEAN.write_csv(separator=" ", null_value="NA"),
    "aligned": "  " + CLEAN.write_csv(separator=" ", null_value=".").replace('" ', '"   '),
    "all quoted": CLEAN.write_csv(quote_style="always"),
    "crlf": TSV.replace("\n", "\r\n"),
    "cr": TSV.replace("\n", "\r"),
    "utf-8 with a mark": TSV.encode("utf-8-sig"),
    "utf-16": TSV.encode("utf-16"),
    "windows": TSV.encode("cp1252"),
    "decomposed accent": TSV.replace("ë", "e\u0308"),
    "gzip": gzip.compress(TSV.encode()),
    "xz": lzma.compress(TSV.encode()),
    "title": "Trial, second visit\n\n" + TSV,
    "padded title": "Trial\t\t\t\nExported\t2020\t\t\n\t\t\t\n" + TSV,
    "title with commas": "Trial, second visit, raw\n" + CLEAN.write_csv(),
    "comments": "# note\n" * 300 + TSV + "# end\n",
    "sep line": "sep=;\n" + CLEAN.write_csv(separator=";"),
    "empty rows": TSV.replace("\n", "\n\n\t\t\t\n"),
    "trailing separators": TSV.replace("\n", "\t\n"),
    "empty margin": "".join(f"\t{line}\n" for line in TSV.splitlines()),
    "padded cells": TSV.replace("\t", " \t "),
    "row names of R": TSV.removeprefix("id\t"),
    "index of pandas": TSV.removeprefix("id"),
    "header again": TSV.replace("MARCH1", TSV.splitlines()[0] + "\nMARCH1"),
    "true minus": TSV.replace("-0", "−0"),
    **{f"missing as {w}": TSV.replace("NA", w) for w in ("", "NaN", "N/A", "#N/A", ".")},
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_equal_the_clean_table(read, form):
    assert_frame_equal(read(SAVED[form]), CLEAN, check_exact=True)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_tables_written_by_r(tmp_path):
    (tmp_path / "in.tsv").write_text(TSV.replace("ë", "e"))
    script = """x <- read.delim("in.tsv", row.names = 1)
    write.table(x, "a.out"); write.csv(x, "b.out"); write.csv2(x, "c.out")
    write.table(x, "d.out", sep = "\\t", dec = ",", quote = FALSE)"""
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    for name in "abcd":
        table = read_table(tmp_path / f"{name}.out")
        assert_frame_equal(table, CLEAN.with_columns(pl.col("id").str.replace("ë", "e")))


def test_workbook_keeps_every_digit_and_skips_its_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet()
        sheet.write(0, 0, "Trial")
        for i, row in enumerate([CLEAN.columns, *CLEAN.rows()]):
            sheet.write_row(i + 2, 1, row)
    assert_frame_equal(read_table(tmp_path / "a.xlsx"), CLEAN, check_exact=True)


def test_frames_and_parquet(tmp_path):
    frame = pd.DataFrame(CLEAN.to_dict(as_series=False)).astype({"age": "Int64"})
    indexed = frame.set_index("id")
    indexed.to_parquet(tmp_path / "a.parquet")
    CLEAN.write_parquet(tmp_path / "b[1].parquet")
    unnamed = indexed.rename_axis(None).astype({"drug": "category"})
    for source in (CLEAN, CLEAN.lazy(), frame, indexed, unnamed, *tmp_path.iterdir()):
        assert_frame_equal(read_table(source), CLEAN, check_exact=True)


def test_a_filtered_frame_gains_no_column(tmp_path):
    frame = pd.DataFrame({"id": ["a", "b", "c"], "x": [1.5, 2.5, 3.5]}).iloc[[2, 0]]
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        assert read_table(source).to_dict(as_series=False) == {"id": ["c", "a"], "x": [3.5, 1.5]}
    assert read_table(frame.rename_axis("row"))["row"].to_list() == [2, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["°C", "±", "Zoë", "µg/l", "€"])
def test_symbols_do_not_mislead_about_the_encoding(read, word, encoding):
    table = read(f"{word}\tx\n{word}\t1.5\n".encode(encoding))
    assert table.to_dict(as_series=False) == {word: [word], "x": [1.5]}


def test_the_sniffed_bytes_may_end_inside_a_character(read, monkeypatch):
    monkeypatch.setattr(text, "_SNIFFED_BYTES", 4098)
    assert read("name\n" + "é\n" * 3000)["name"].unique().to_list() == ["é"]


def test_categories_and_chosen_columns_stay_text(read):
    frame = pd.DataFrame({"batch": pd.Categorical([1, 2]), "code": [7.0, np.nan]})
    assert read_table(frame, text_columns=["code"]).rows() == [("1", "7"), ("2", None)]
    table = read("a,b,c\n1e5,1.50,3\n2,2,4\n", text_columns=[0, "b", "absent"])
    assert table.rows() == [("1e5", "1.50", 3), ("2", "2", 4)]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x\n1,5\n2\n", [1.5, 2]),
        ("g;x\na;1,234\nb;2,345\n", [1.234, 2.345]),
        ("g\tx\na\t1,234\nb\t0,5\n", [1.234, 0.5]),
        ("g\tx\na\t1,234\nb\t1,234,567.5\n", [1234, 1234567.5]),
        ("g;x\na;1.234\nb;1.234,5\n", [1234, 1234.5]),
        ("g;x\na;1 234,5\nb;2\n", [1234.5, 2]),
        ("g x\na 1,5\nb 2,25\nc 3,5\n", [1.5, 2.25, 3.5]),
        ("x a b c d e f g h i j\n" + ("1,5 NA " + "2,5 " * 9 + "\n") * 2, [1.5, 1.5]),
        ("g,x\na,None\nb,2\n", [None, 2]),
        ("Title\ng,x\na,1\nb,2\n", [1, 2]),
        ("chr,x\n1,1\n2,2\nX,3\n", [1, 2, 3]),
        ("# g x\na 1\nb 2\n", [1, 2]),
        ('g\tx\n5" UTR\t1\n"two\nlines"\t2\n', [1, 2]),
    ],
)
def test_numbers(read, content, values):
    assert read(content)["x"].to_list() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g,x\na,1\n\nb,oops\nc,3\n", "line 4, column 'x': 'oops' is not a number"),
        ("g,x\na,<LOD\nb,<LOD\nc,0.3\n", "line 2, column 'x': '<LOD'"),
        ("g\tx\na\t1,234\nb\t2,345\n", "'1,234' is ambiguous"),
        ("g;x\na;1.234\nb;2.345\n", "'1.234' is ambiguous"),
        ("g\tx\na\t0.5\nb\t2.5\nc\t1,234\n", "'1,234' is ambiguous"),
        ("x;y\n1.200,5;0.5\n3.400,0;0.1\n5;0.2\n6.700,1;0.3\n7;0.4\n", "'1.200,5' is ambiguous"),
        ("g,x\na,(0.5)\nb,(0.7)\nc,0.2\n", r"'\(0.5\)' is not a number"),
        ("g,x\na,0.5-\nb,0.7-\nc,0.2\n", "'0.5-' is not a number"),
        ("g,x\na,5%\nb,7%\n", "'5%' is not a number"),
        ("g,x,x\na,1,2\n", "repeated column names: x"),
        ("g,x,y\na,1,2\nb,3,4\nc,5", "line 4: 2 fields where the header has 3"),
        ("g,x\na,1\nb,3,4\nc,5\n", "line 3: 3 fields"),
        ("g,x,y\na,1,2,3,4\nb,1,2,3,4\n", "header has 3 fields"),
        ('g,x\na,"1\nb,2\nc,3\n', "line 2: a quotation mark"),
        ("g,x\na,1\nb,2\nTotal,3\n", "is a total"),
        ("sex,x\nmale,1\nMale,2\n", "both 'male' and 'Male'"),
        ("\n\n", "is empty"),
        (b"\x00\x01\x02", "not a text file"),
        (b"x\n\x81\x8d\n", "Save it as UTF-8"),
        (b"PK\x03\x04 and no more", "not a readable Excel workbook"),
        (b"PAR1\x15 and no more", "damaged Parquet"),
        (gzip.compress(TSV.encode())[:-6], "truncated"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(content)
    assert "table.txt" in str(error.value)


def test_ids_that_look_like_numbers(read):
    assert read("sample_id,LIPID\n1e5,1e5\n1.10,2\n").rows() == [("1e5", 100000), ("1.10", 2)]


def test_genotypes_may_differ_by_case(read):
    assert read("g,x\nAA,1\nAa,2\naa,3\n")["g"].to_list() == ["AA", "Aa", "aa"]


def test_stray_word_in_a_frame():
    with pytest.raises(InputError, match="row 2, column 'x': 'oops'"):
        read_table(pd.DataFrame({"x": [1.5, "oops", 2]}))


def test_bgzip_cut_between_blocks(tmp_path, read):
    with bgzf.BgzfWriter(tmp_path / "whole.gz") as file:
        file.write(TSV.encode())
    assert_frame_equal(read_table(tmp_path / "whole.gz"), CLEAN)
    with pytest.raises(InputError, match="truncated"):
        read((tmp_path / "whole.gz").read_bytes()[:-28])


def test_line_limit(read, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 50)
    monkeypatch.setattr(text, "MAX_LINE", 100)
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        read("x\n" + "1" * 500)


def test_chunk_boundaries_change_nothing(read, monkeypatch):
    content = "g,x\n" + "a,1\n" * 9 + '"b\n\n\nc",2.5\n' * 5
    whole = read(content)
    monkeypatch.setattr(text, "CHUNK", 3)
    assert_frame_equal(read(content), whole)
    with pytest.raises(InputError, match="line 31"):
        read(content + "d,oops\n")


def test_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[SAVED["gzip"]]).start()
    assert_frame_equal(read_table(tmp_path / "pipe"), CLEAN)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "absent")
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)


@pytest.mark.parametrize("name", ["galton/galton_families.tsv", "mrna_protein/abundance.tsv.gz"])
def test_public_tables_equal_polars(shared, name):
    path = shared / "data" / name
    expected = pl.read_csv(path, separator="\t", null_values="NA", infer_schema_length=None)
    assert_frame_equal(read_table(path), expected, check_exact=True)


def test_only_the_named_columns_are_typed_and_checked(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text(
        "y\tage\tsex\tz\n1,234\t30\tmale\t0,5\n2,345\told\tMale\t1,5\n3,456\t41\tNA\t2\n"
    )
    frame = {"y": [1.234, 2.345, 3.456], "age": ["30", "old", "41"], "sex": ["male", "Male", None]}
    for source in (path, frame):
        table = hold_table(source).typed(columns=["y", "absent"])
        assert table.select(*frame).to_dict(as_series=False) == frame
        with pytest.raises(InputError, match="'old' is not a number"):
            hold_table(source).typed(columns=["y", "age"])
