"""Covariates, and the other tables that are keyed by sample."""

import pandas as pd
import pytest

from locusfit.errors import InputError
from locusfit.io.formats.covariates import read_covariates
from locusfit.io.formats.samples import read_labels, read_sample_list, read_sample_map

IDS = ["001", "b", "c"]
EXPECTED = {"sample": IDS, "sex": ["M", "F", "M"], "age": [30.5, None, 41.0]}


@pytest.fixture
def save(tmp_path):
    def call(content):
        (tmp_path / "data.txt").write_text(content)
        return tmp_path / "data.txt"

    return call


@pytest.mark.parametrize(
    "content",
    [
        "id,sex,age\n001,M,30.5\nb,F,\nc,M,41\n",
        "sex;age;who\nM;30,5;001\nF;NA;b\nM;41;c\n",
        ",id,sex,age\n0,001,M,30.5\n1,b,F,\n2,c,M,41\n",
        '"","X","id","sex","age"\n"1",7,"001","M",30.5\n"2",2,"b","F",NA\n"3",4,"c","M",41\n',
        "Unnamed: 0.1,Unnamed: 0,id,sex,age\n5,9,001,M,30.5\n0,0,b,F,\n2,3,c,M,41\n",
        "No.,id,sex,age\n1,001,M,30.5\n2,b,F,\n3,c,M,41\n",
        "sample,sex,id,age\n001,M,1,30.5\nb,F,2,\nc,M,3,41\n",
        "FID,sample,sex,age\n1,001,M,30.5\n1,b,F,\n2,c,M,41\n",
        "id 001 b c\nsex M F M\nage 30.5 NA 41\n",
        '"001" "b" "c"\n"sex" "M" "F" "M"\n"age" "30.5" NA "41"\n',
        "Covariates\nid\t001\tb\tc\nsex\tM\tF\tM\nage\t30,5\t\t41\n",
        "#FID\tIID\tsex\tage\n001\t001\tM\t30.5\nb\tb\tF\t-9\nc\tc\tM\t41\n",
    ],
)
def test_covariate_forms(save, content):
    assert read_covariates(save(content), ["c", "001", "z"]).to_dict(as_series=False) == EXPECTED


def test_covariate_frames():
    frame = pd.DataFrame(EXPECTED)
    for source in (frame, frame.set_index("sample"), frame.set_index("sample").T):
        assert read_covariates(source, IDS).to_dict(as_series=False) == EXPECTED
    numbered = pd.DataFrame({"batch": pd.Categorical([1, 2])}, index=[101, 102])
    assert read_covariates(numbered, ["101", "102"]).rows() == [("101", "1"), ("102", "2")]


def test_covariates_without_a_header(save):
    table = read_covariates(save("001 001 0.5 -9\nb b 1.5 -2\n"), IDS)
    assert table.rows() == [("001", 0.5, None), ("b", 1.5, -2)]


@pytest.mark.parametrize(
    "content", ["001,b,c\n0.5,1.5,2\n3,4,5\n", "id,001,b,c\n,0.5,1.5,2\n,3,4,5\n"]
)
def test_covariates_without_row_names(save, content):
    assert read_covariates(save(content), IDS).rows() == [
        ("001", 0.5, 3),
        ("b", 1.5, 4),
        ("c", 2, 5),
    ]


def test_numbered_samples_are_not_confused_with_values(save):
    ids = ["1", "2", "3"]
    assert read_covariates(save("id,rank\n1,3\n2,2\n9,1\n"), ids)["rank"].to_list() == [3, 2, 1]
    with pytest.raises(InputError, match=r"1 \('who'\) and 2 \('rank'\) could both hold the IDs"):
        read_covariates(save("who,rank\n1,3\n2,2\n9,1\n"), ids)
    turned = read_covariates(save("id,1,2,3\nx,1,2,2\ny,2,3,1\nz,3,1,1\n"), ids)
    assert turned.columns == ["sample", "x", "y", "z"]


MICE = [str(k) for k in range(1, 8)]


@pytest.mark.parametrize("counter", ["id", "ID", "No.", "row"])
@pytest.mark.parametrize("heading", ["mouse", "Patient ID", "donor"])
def test_a_counter_does_not_beat_the_ids(save, counter, heading):
    mice = [4, 1, 9, 2, 7, 3]  # the counter matches more of the study's samples than these do
    rows = [f"{row},{mouse},{10 * mouse}" for row, mouse in enumerate(mice, 1)]
    path = save("\n".join([f"{counter},{heading},age", *rows]))
    assert read_covariates(path, MICE).rows() == [(str(k), 10 * k) for k in mice]
    assert read_sample_list(path, MICE) == list(map(str, mice))
    assert read_labels(path, "age", ["4", "1", "2", "3"])["4"] == "40"


@pytest.mark.parametrize(
    "content",
    [
        "id,tag,age\n1,4,40\n2,1,10\n3,9,90\n4,2,20\n",
        "n,tag,age\n1,4,40\n2,1,10\n3,9,90\n4,2,20\n",
        "id,donor,age\n1,4,40\n2,1,10\n5,9,90\n6,2,20\n",
    ],
)
def test_row_numbers_beside_other_likely_ids_are_a_message(save, content):
    with pytest.raises(InputError, match=r"columns 1 .* and 2 .* could both hold the IDs"):
        read_covariates(save(content), MICE)
    chosen = read_covariates(save("sample," + content.partition(",")[2]), ["1", "2", "3", "5"])
    assert chosen.select("sample", "age").row(0) == ("1", 40)


def test_a_counter_is_no_side_of_a_sample_map(save):
    path = save("id,rna,dna\n1,3,a\n2,9,b\n3,1,c\n4,2,d\n")
    assert read_sample_map(path, MICE, "abcd") == {"3": "a", "9": "b", "1": "c", "2": "d"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,age\nx,1\ny,2\n", "Its rows are x, y and its columns age; the study has 001, b, c"),
        ("id,age\nb,1\nb,2\n", "repeated sample IDs: b"),
        ("id,b,c\nage,1,2\nage,3,4\n", "repeated covariates: age"),
        ("id,001,b,c\nage,30,old,41\n", "age of sample b: 'old' is not a number"),
        ("id,age\nb,inf\nc,2\n", "age of sample b: 'inf'"),
        ("id,sex\nb,M\nc,m\n", "both 'M' and 'm'"),
        ("id\nb\nc\n", "no covariates"),
    ],
)
def test_faults_in_covariates(save, content, message):
    with pytest.raises(InputError, match=message):
        read_covariates(save(content), IDS)


def test_geuvadis_covariates(shared):
    path = shared / "data/geuvadis/covariates.txt.gz"
    raw = pd.read_csv(path, sep=" ", index_col=0, engine="pyarrow")
    table = read_covariates(path, list(raw.columns))
    assert table.columns[1:] == list(raw.index)
    assert (table.drop("sample").to_numpy() == raw.T.to_numpy()).all()


@pytest.mark.parametrize(
    "content",
    [
        "001\nb\nc",
        "Sample ID\n001\nb\nc\n",
        "Kept\n\nsample\n001\nb\nc\n",
        '"","x"\n"1","001"\n"2","b"\n"3","c"\n',
        "#FID IID\nf 001\ng b\nh c\n",
        "0 001\n0 b\n0 c\n",
        "001,b,c\n",
    ],
)
def test_sample_lists(save, content):
    assert read_sample_list(save(content)) == IDS


@pytest.mark.parametrize(
    "content",
    [
        "Samples to keep\n001\nb\nc\nabsent\n",
        "# kept\n001\n#d\nb\n-----\nc\nNA\nabsent\n```\nExported on Monday\n",
        "f 001\n#g d\nh b\ni c\nj absent\n",
    ],
)
def test_notes_in_a_sample_list_are_not_samples(save, content):
    assert read_sample_list(save(content), [*IDS, "d"]) == [*IDS, "absent"]


def test_a_sample_with_a_note_is_not_lost(save):
    with pytest.raises(InputError, match="line 2: 'b outlier' holds more than a sample ID"):
        read_sample_list(save("001\nb outlier\nc\n"), IDS)


def test_sample_list_edges(save):
    assert read_sample_list(save("sample1\nsample2\n")) == ["sample1", "sample2"]
    assert read_sample_list(save("f 001\ng b\n"), IDS) == ["001", "b"]
    assert read_sample_list((1, "b")) == ["1", "b"]
    with pytest.raises(InputError, match="repeated sample IDs: b"):
        read_sample_list(["b", "b"])


@pytest.mark.parametrize(
    "content",
    [
        "r1\t001\nr2\tb\n",
        "rna_id,vcf_id\nr1,001\nr2,b\nr3,\n",
        "genotype phenotype\n001 r1\nb r2\n",
    ],
)
def test_sample_maps(save, content):
    assert read_sample_map(save(content)) == {"r1": "001", "r2": "b"}


def test_sample_map_edges(save):
    assert read_sample_map(save("001 r1\nb r2\n"), ["r1", "r2"], IDS) == {"r1": "001", "r2": "b"}
    assert read_sample_map({"r1": "b", "r2": "b"}) == {"r1": "b", "r2": "b"}


@pytest.mark.parametrize(
    "content",
    [
        "001 CEU\nb YRI\n",
        "who,where\n001,CEU\nb,YRI\nc,NA\n",
        "sex;Population;sample\nm;CEU;001\nf;YRI;b\nf;CHB;other\n",
    ],
)
def test_labels(save, content):
    expected = {"001": "CEU", "b": "YRI", "c": None}
    assert read_labels(save(content), "population", IDS) == expected
    assert read_labels(expected, "population", IDS) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,pop,sex\nb,CEU,m\n", "no column 'population'. Its columns are: id, pop, sex"),
        ("b,CEU\nb,YRI\n", "different labels: b"),
        ("b,CEU\nc,ceu\n", "both 'CEU' and 'ceu'"),
        ("id,pop\nx,CEU\n", "It has x; the study has 001"),
    ],
)
def test_faults_in_labels(save, content, message):
    with pytest.raises(InputError, match=message):
        read_labels(save(content), "population", IDS)


@pytest.mark.parametrize("values", [(0.5, 1.5, 2.5), (1, 2, 1)])
def test_a_measurement_called_x_is_a_covariate(save, values):
    rows = "".join(f"{value},{name}\n" for value, name in zip(values, IDS, strict=True))
    assert tuple(read_covariates(save("X,id\n" + rows), IDS)["X"]) == values
