import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import locusfit as lf
from locusfit.io.formats.names import read_names
from locusfit.io.table.tables import read_table
from locusfit.qtl.tools.extract import extract

VCF = """##fileformat=VCFv4.2
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT c a b
chr1 100 rs1001 A G . . . GT 1/1 0/0 0/1
chr1 200 rs2002 C T,G . . . GT 1/2 ./. 2/2
chr2 300 . G A . . . GT 0/1 0/1 0/0
""".replace(" ", "\t")
EXPRESSION = pl.DataFrame(
    {"probe": ["ENSG01.4", "p2", "p3"], "b": [2.0, 5, 8], "a": [1.0, None, 7], "c": [3.0, 6, 9]}
)
NAMES = pl.DataFrame(
    {"probe": ["ENSG01.4", "p2", "p3"], "symbol": ["OAS1", "TWO", "TWO"], "chrom": "1", "pos": 5}
)


@pytest.fixture
def vcf(tmp_path):
    (tmp_path / "g.vcf").write_text(VCF)
    return tmp_path / "g.vcf"


def test_values_are_joined_by_id_and_alleles_are_named(vcf):
    result = extract(
        vcf, EXPRESSION, variants="rs1001, 2:300 1:200", genes=["OAS1", "TWO", "ENSG01"],
        phenotype_positions=NAMES, populations={"a": "X", "b": "Y", "c": "X"},
        covariates=pl.DataFrame({"id": ["c", "b", "a"], "sex": ["f", "m", "f"], "p2": [3, 2, 1]}),
    )  # fmt: skip
    table = result.table.to_dict(as_series=False)
    assert table["sample"] == ["a", "b", "c"]
    assert table["OAS1"] == table["ENSG01"] == table["p2_"] == [1, 2, 3]
    assert (table["p2"], table["p3"]) == ([None, 5, 6], [7, 8, 9])
    assert (table["rs1001"], table["2:300"]) == ([0, 1, 2], [1, 0, 1])
    assert (table["sex"], table["population"]) == (["f", "m", "f"], ["X", "Y", "X"])
    split = result.columns.filter(other_allele="C").select("effect_allele", "column").rows()
    assert {allele: table[name] for allele, name in split} == {"T": [None, 0, 1], "G": [None, 2, 1]}
    assert "copies of G" in str(result)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"variants": "rs1002"}, r"rs1002 \(near matches: rs1001"),
        ({"variants": "1:190"}, r"near matches: rs2002"),
        ({"variants": "9:190"}, r"called 9:190\."),
        ({"genes": "oas1"}, r"near matches: OAS1"),
        ({"genes": " , "}, "names nothing"),
        ({}, "--variants, --genes"),
    ],
)
def test_unknown_names(vcf, asked, message):
    with pytest.raises(lf.InputError, match=message):
        extract(vcf, EXPRESSION, phenotype_positions=NAMES, **asked)


def test_plain_matrices_either_way_round_and_copy_numbers():
    calls = pd.DataFrame([[0, 1, 2], [2, 0.1, None]], ["m1", "m2"], ["x", "y", "z"])
    cnv = pl.DataFrame({"#chr": "1", "start": 1, "end": 9, "id": "del", "z": 4, "x": 3})
    for matrix in (calls, calls.T):
        table = extract(
            matrix,
            EXPRESSION,
            variants="m2 del",
            cnv=cnv,
            sample_map=dict(zip("abc", "xyz", strict=True)),
        ).table
        assert table.rows() == [("x", 2, 3), ("y", 0.1, None), ("z", None, 4)]


@pytest.mark.parametrize(
    "text",
    ["a\r\n\r\n1:2,000\r\n", "# mine\nsnp\na\n1:2000", "a, 1:2000", "p\tsnp\n1\ta\n2\t1:2000\n"],
)
def test_a_file_of_names(tmp_path, text):
    (tmp_path / "names").write_text(text)
    assert read_names(str(tmp_path / "names"), ["snp"], "--variants") == ["a", "1:2000"]


def test_formats_and_inputs_are_never_replaced(vcf, tmp_path):
    result = extract(vcf, EXPRESSION, variants="rs1001", genes="p2")
    for name in ("t.tsv.gz", "t.csv", "t.parquet"):
        result.save(tmp_path / name)
        assert read_table(tmp_path / name).rows() == result.table.rows()
    with pytest.raises(lf.InputError, match="is an input"):
        result.save(vcf)
    assert vcf.read_text() == VCF


def test_yeast_interaction_through_fit(shared, cli, tmp_path, monkeypatch):
    files = [shared / f"data/yeast_cross/{name}.tsv.gz" for name in ("genotypes", "expression")]
    monkeypatch.chdir(tmp_path)
    chosen = ["--variants", "chr3:177850", "chr8:111686", "--genes", "AGA2"]
    assert cli("extract", *files, *chosen, "-o", "aga2.tsv").status == 0
    g, e = (pd.read_csv(file, sep="\t", index_col=0).T for file in files)
    data = {"y": e["AGA2"], "a": g["chr3:177850"], "b": g["chr8:111686"]}
    expected = smf.ols("y ~ a * b", pd.DataFrame(data)).fit()
    table = read_table("aga2.tsv")
    model = lf.fit("AGA2 ~ `chr3:177850` * `chr8:111686`", table)
    np.testing.assert_allclose(model.predict(table), expected.fittedvalues, atol=1e-9)
