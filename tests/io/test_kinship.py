"""Kinship matrices as PLINK 2 writes them, and as tables."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from locusfit.errors import InputError
from locusfit.io.formats.kinship import read_kinship

IDS = [f"{k}-x" for k in range(12)]
CALLS = np.random.default_rng(0).binomial(2, 0.4, (12, 300))


def standardised_products():
    p = CALLS.mean(0) / 2
    z = (CALLS - 2 * p) / np.sqrt(2 * p * (1 - p))
    return z @ z.T / 300


@pytest.fixture
def plink(tmp_path):
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not installed")
    to_bed(
        tmp_path / "g.bed",
        CALLS.astype("i1"),
        {"iid": IDS, "fid": ["F"] * 12, "chromosome": ["1"] * 300},
    )

    def run(options):
        command = f"plink2 --bfile g --bad-freqs --memory 640 --threads 1 --out k {options}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
        return tmp_path

    return run


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("--make-rel", "k.rel"),
        ("--make-rel square", "k.rel.id"),
        ("--make-rel square0", "k"),
        ("--make-rel bin", "k.rel.bin"),
        ("--make-rel triangle bin4", "k.rel"),
        ("--make-grm-bin", "k.grm.bin"),
        ("--make-grm-bin", "k"),
        ("--make-grm-list", "k.grm"),
    ],
)
def test_relationship_matrices(plink, options, name):
    table = read_kinship(plink(options) / name)
    assert list(table.ids) == IDS and len(table.paths) == 2
    np.testing.assert_allclose(table.values, standardised_products(), atol=1e-5)


@pytest.mark.parametrize("options", ["", "square", "triangle bin4"])
def test_king(plink, options):
    folder = plink(f"--make-king {options} --make-king-table")
    values = pd.DataFrame(read_kinship(folder / "k").values, IDS, IDS)
    for pair in pd.read_csv(folder / "k.kin0", sep="\t").itertuples():
        assert values.loc[pair.IID2, pair.IID1] == pytest.approx(pair.KINSHIP, abs=1e-5)
    assert (np.diag(values) == 0.5).all()


def test_a_truncated_matrix_is_refused(plink):
    path = plink("--make-grm-bin") / "k.grm.bin"
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="not a matrix of the 12 samples"):
        read_kinship(path)


def test_tables(tmp_path):
    values, path = standardised_products(), tmp_path / "k.csv"
    table = pd.DataFrame(values, IDS, IDS)
    for saved in (
        table,
        table[IDS[::-1]],
        table.rename(columns=lambda n: "X" + n.replace("-", ".")),
    ):
        saved.to_csv(path)
        np.testing.assert_allclose(read_kinship(path).values, values)
    wrong = {
        "not symmetric": np.tril(values),
        "not distances": 2 - values,
        "no kinship for": np.where(values < 0, np.nan, values),
    }
    for message, numbers in wrong.items():
        pd.DataFrame(numbers, IDS, IDS).to_csv(path)
        with pytest.raises(InputError, match=message):
            read_kinship(path)
    np.savetxt(path, values, delimiter=",")
    with pytest.raises(InputError):
        read_kinship(path)
