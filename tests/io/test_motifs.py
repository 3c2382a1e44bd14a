import numpy as np
import pytest
from Bio import motifs as bio

from locusfit import InputError
from locusfit.io.formats.fasta import iter_fasta
from locusfit.io.formats.motifs import read_motifs

COUNTS = np.array([[7, 1, 1, 1], [0, 8, 2, 0], [1, 0, 9, 0], [4, 0, 0, 6], [5, 5, 0, 0]])
MEME = "MEME version 4\n\nMOTIF m1 Abc\nletter-probability matrix: alength= 4 w= 2\n"


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("homer_denovo.motifs", "pfm-four-columns"),
        ("homer_known_Sp1.motif", "pfm-four-columns"),
        ("homer_minimal.motif", "pfm-four-columns"),
        ("jaspar_MA0056.1.transfac", "transfac"),
        ("jaspar_REB1.pfm", "pfm"),
        ("jaspar_SRF_bare.pfm", "pfm"),
        ("jaspar_multi.jaspar", "jaspar"),
        ("transfac.dat", "transfac"),
        ("transfac_multi.txt", "transfac"),
        ("yetfasco_YHR206W_380.pfm", "pfm-four-rows"),
        ("yetfasco_YHR206W_583.pfm", "pfm-four-rows"),
        ("yetfasco_YKL062W_518.pfm", "pfm-four-rows"),
    ],
)
def test_equal_to_biopython(shared, name, layout):
    path = shared / "data/formats/motifs" / name
    with path.open() as file:
        theirs = bio.parse(file, layout, strict=False)
    for ours, other in zip(read_motifs(path), theirs, strict=True):
        np.testing.assert_allclose(ours.frequencies.T, [other.pwm[base] for base in "ACGT"])


def test_meme_files(shared):
    folder = shared / "data/formats/motifs"
    full = read_motifs(folder / "meme_full_output.txt")
    assert [(m.name, len(m.frequencies)) for m in full] == [("1", 15), ("2", 29), ("3", 11)]
    np.testing.assert_allclose(full[0].frequencies[0], [0.64, 0.16, 0.2, 0])
    # Biopython rounds this format to whole counts, so the file's own numbers are the reference.
    lines = (folder / "meme_minimal.meme").read_text().splitlines()
    want = np.loadtxt([line for line in lines if line.strip()[:2] in ("0.", "1.")])
    minimal = read_motifs(folder / "meme_minimal.meme")
    assert (minimal[0].id, len(minimal[0].frequencies)) == ("KRP", 19)
    np.testing.assert_allclose(np.vstack([m.frequencies for m in minimal]), want, atol=1e-5)


def test_a_folder_equals_the_same_motifs_in_one_file(shared):
    folder = {m.id: m for m in read_motifs(shared / "data/yeast_motifs/yetfasco_pfm")}
    single = read_motifs(shared / "data/yeast_motifs/yetfasco.meme")
    assert len(single) == len(folder) == 245
    for motif in single:
        np.testing.assert_allclose(motif.frequencies, folder[motif.id].frequencies, atol=1e-5)
    assert "CACGTG" in folder["YFR034C_2222"].consensus


@pytest.mark.parametrize(
    "text",
    [
        "A\t7\t0\t1\t4\t5\r\nT\t1\t0\t0\t6\t0\r\nG\t1\t2\t9\t0\t0\r\nC\t1\t8\t0\t0\t5\r\n",
        "\ufeff>m\na [7 0 1 4 5]\nc [1 8 0 0 5]\n\ng [1 2 9 0 0]\nu [1 0 0 6 0]",
        "# note\n7 1 1 1\n0 8 2 0\n1 0 9 0\n4 0 0 6\n5 5 0 0\n",
        "Pos A C T G\n1 7 1 1 1\n2 0 8 0 2\n3 1 0 0 9\n4 4 0 6 0\n5 5 5 0 0\n",
        "PO A C T G\n01 7 1 1 1 A\n02 0 8 0 2 C\n03 1 0 0 9 G\n04 4 0 6 0 W\n05 5 5 0 0 M\n//",
        "7 0 1 4\n1 8 0 0\n1 2 9 0\n1 0 0 6",
        "7 1 1 1\n0 8 2 0\n1 0 9 0\n4 0 0 6",
    ],
)
def test_layouts(tmp_path, text):
    (tmp_path / "m.txt").write_text(text, encoding="utf-8")
    (motif,) = read_motifs(tmp_path / "m.txt")
    assert motif.id == "m" and motif.consensus[:4] == "ACGW"
    np.testing.assert_allclose(motif.frequencies, COUNTS[: len(motif.frequencies)] / 10)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MEME + "1 0 0 0\n", "motif m1 has 1 rows, but says w= 2"),
        (MEME + "1 0 0 0\n.5 .5 0\n", "line 6: motif m1 has 3 numbers"),
        (MEME + "1 0 0 0\n0.5 0 0 0\n", "line 6: motif m1 has probabilities that sum to 0.5"),
        ("MOTIF m1\nletter-probability matrix:\n1 0 0 0\nO 1 0 0\n", "line 4: motif m1 has 'O 1"),
        ("MOTIF m1\nletter-probability matrix:\n1 0 0 0\nNaN NaN NaN NaN\n", "missing value"),
        (">m1\nA 1 2\nC 1 x\nG 1 2\nT 1 2", "line 3: motif m1 has '1 x'"),
        (">m1\nA 1 2\nC 1 -2\nG 1 2\nT 1 2", "not log-odds"),
        (">m1\nA 1 2\nC 1 2\nG 1 2", "motif m1 has the letters A C G,"),
        (">m1\nA 1 0\nC 1 0\nG 1 0\nT 1 0", "only zeros at position 2"),
        (">m1\n1 0 0 0\n0 0 1 0\n0 0 0 1\n0 1 0 0", "either way"),
        (">m1\n>m2\n1 0 0 0", "motif m1 has no matrix"),
        ("ID m1\nP0 A C G T\n01 1 1 1 1\n03 1 1 1 1\n//", "position 03 out of turn"),
        ("", "no motifs"),
    ],
)
def test_malformed_motifs_are_named(tmp_path, text, words):
    (tmp_path / "bad").write_text(text)
    with pytest.raises(InputError, match=words):
        read_motifs(tmp_path / "bad")


def test_fasta(tmp_path):
    (tmp_path / "s.fa").write_text("\n>a first\r\nAC gt\r\n\r\nNR\r\n> b\r\nTT")
    assert list(iter_fasta(tmp_path / "s.fa")) == [("a", "ACgtNR"), ("b", "TT")]


@pytest.mark.parametrize(
    ("text", "words"),
    [("ACGT", "not FASTA"), (">a\nA\n>a\nC", "two sequences named a"), (">a\nMKL", "'L' at")],
)
def test_bad_fasta(tmp_path, text, words):
    (tmp_path / "s.fa").write_text(text)
    with pytest.raises(InputError, match=words):
        list(iter_fasta(tmp_path / "s.fa"))
