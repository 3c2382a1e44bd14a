"""Files that would exhaust the machine, or crash a library, get one line that names the cause."""

import gzip
import subprocess
import sys
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from scipy import sparse

from locusfit.errors import InputError
from locusfit.io.table import hdf5
from locusfit.io.table.tables import read_table
from tests.io.phenotypes import read_phenotypes

CAPPED = """
import resource, sys
from locusfit.errors import InputError
from locusfit.io.table.matrices import read_matrix
from locusfit.io.table.tables import read_table
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for path in sys.argv[1:]:
    for read in (read_matrix, read_table):
        try:
            read(path)
        except InputError as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_small_files_that_expand_without_end_are_refused_under_a_cap(tmp_path):
    rows = {"narrow": b"g\t0\n", "wide": b"g" + b"\t0" * 500 + b"\n", "blank": b"\n", "line": b"0"}
    for name, row in rows.items():
        header = "\t".join(["id", *(f"s{k}" for k in range(row.count(b"\t")))]) + "\n"
        part = gzip.compress(row * (8_000_000 // len(row)))
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(header.encode()) + part * 1000)
    paths = [tmp_path / f"{name}.gz" for name in rows]
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("expands past the limit of 300 times its size") == 8


def test_workbooks_that_would_fill_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "id")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="reaches cell XFD1048576, past the limit"):
        read_table(tmp_path / "far.xlsx")
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 40_000_000)
    with pytest.raises(InputError, match="expands past the limit"):
        read_table(tmp_path / "big.xlsx")


def test_an_overlong_quoted_cell_is_called_that(tmp_path):
    (tmp_path / "a.csv").write_text(f'id,note\na,"{"x" * 140_000}"\nb,y\n')
    with pytest.raises(InputError, match="line 2: a cell is longer than the limit of 131,072"):
        read_table(tmp_path / "a.csv")


VALUES = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def h5ad(tmp_path):
    data = anndata.AnnData(
        sparse.csr_matrix(VALUES),
        pd.DataFrame(index=["a", "b", "c"]),
        pd.DataFrame({"gene_symbols": ["A", "B"]}, ["g1", "g2"]),
    )
    data.write_h5ad(tmp_path / "a.h5ad")
    return tmp_path / "a.h5ad"


def dense(values):
    def change(file):
        del file["X"]
        anndata.io.write_elem(file, "X", values)

    return change


@pytest.mark.parametrize(
    "change",
    [
        dense(VALUES.astype("f2")),
        dense(VALUES.astype(">f8")),
        dense(VALUES.astype("u1")),
        dense(sparse.csc_matrix(VALUES)),
        lambda file: file["uns"].create_group("new").attrs.update({"encoding-type": "later"}),
    ],
)
def test_unusual_h5ad(h5ad, change):
    with h5py.File(h5ad, "r+") as file:
        change(file)
    phenotypes = read_phenotypes(h5ad)
    np.testing.assert_array_equal(phenotypes.values, VALUES.T)
    assert phenotypes.table["gene_name"].to_list() == ["A", "B"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.pop("X"), "has no X"),
        (lambda file: file.pop("obs"), "no obs or no var"),
        (lambda file: file["X"].pop("indptr"), "not a complete AnnData"),
        (lambda file: file["X/indices"].write_direct(np.full(5, 10**9)), "not a complete AnnData"),
        (lambda file: file["X"].attrs.update(shape=(10**6, 30_000)), "sum those of each donor"),
        (dense(np.ones((4, 2))), "not a complete AnnData"),
        (dense(VALUES.astype(complex)), "in place of numbers"),
    ],
)
def test_damaged_h5ad(h5ad, change, message):
    with h5py.File(h5ad, "r+") as file:
        change(file)
    with pytest.raises(InputError, match=message):
        read_phenotypes(h5ad)


def test_truncated_h5ad(h5ad):
    h5ad.write_bytes(h5ad.read_bytes()[:3000])
    with pytest.raises(InputError, match="not a complete AnnData"):
        read_phenotypes(h5ad)


def test_h5ad_on_which_the_library_hangs(h5ad, monkeypatch):
    monkeypatch.setattr(hdf5, "PATIENCE_SECONDS", 1)
    content = bytearray(h5ad.read_bytes())
    heap = content.index(b"GCOL") + 16
    content[heap : heap + 512] = bytes(512)
    h5ad.write_bytes(content)
    with pytest.raises(InputError, match=r"hangs or crashes|not a complete AnnData"):
        read_phenotypes(h5ad)


def test_damaged_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column("A1", range(1000))
    content = bytearray((tmp_path / "a.xlsx").read_bytes())
    sheet = content.index(b"sheet1.xml") + 10
    content[sheet : sheet + 200] = b"\xff" * 200
    (tmp_path / "a.xlsx").write_bytes(content)
    with pytest.raises(InputError, match="not a readable Excel workbook"):
        read_table(tmp_path / "a.xlsx")
