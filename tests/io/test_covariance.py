import numpy as np
import pandas as pd
import polars as pl
import pytest

from locusfit.errors import InputError
from locusfit.io.formats.covariance import read_covariance

V = np.diag([1.0, 2, 3, 4]) + 0.5
NAMES = ["s1", "s2", "s3", "s4"]
TABLE = {"sample": pl.Series(["s3", "s1", "s4", "s2"]), "visit": pl.Series([2, 1, 3, 0])}
ORDER = [2, 0, 3, 1]


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [False, True])
def test_names_on_either_edge_are_joined(tmp_path, separator, header, index):
    frame = pd.DataFrame(V, NAMES, NAMES)
    frame.to_csv(tmp_path / "v", sep=separator, header=header, index=index, index_label="sample")
    want = V[np.ix_(ORDER, ORDER)] if header or index else V
    np.testing.assert_array_equal(read_covariance(tmp_path / "v", TABLE), want)


@pytest.mark.parametrize("index", [False, True])
def test_default_numbering_is_not_matched_to_a_measurement(tmp_path, index):
    pd.DataFrame(V).to_csv(tmp_path / "v", index=index)
    np.testing.assert_array_equal(read_covariance(tmp_path / "v", TABLE), V)


@pytest.mark.parametrize(
    "text", ["3\n1\n4\n2\n", "variance\n3\n1\n4\n2\n", "sample,v\ns1,1\ns2,2\ns3,3\ns4,4\n"]
)
def test_a_column_of_variances(tmp_path, text):
    (tmp_path / "v").write_text(text)
    assert read_covariance(tmp_path / "v", TABLE).tolist() == [3, 1, 4, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s1,s2,s3\n1,0,0\n0,1,0\n0,0,1\n", "also holds s4"),
        ("1,0,0\n0,x,0\n0,0,1\n", "line 2"),
        ("1.5,0,0,0,0\n0,1,0,0,0\n", "square matrix"),
        (",a,b\nb,1,0\na,0,1\n", "same order"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "v").write_text(text)
    with pytest.raises(InputError, match=message):
        read_covariance(tmp_path / "v", TABLE)
