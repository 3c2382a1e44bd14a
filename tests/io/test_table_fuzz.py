"""Whatever is written comes back, and whatever is damaged is read or refused, never a crash."""

import contextlib
import csv
import io
import os

import pytest
from hypothesis import given, settings, strategies as st

from locusfit.errors import InputError
from locusfit.io.formats.covariates import read_covariates
from locusfit.io.formats.positions import read_positions
from locusfit.io.formats.samples import read_labels, read_sample_list, read_sample_map
from locusfit.io.table.matrices import read_matrix
from locusfit.io.table.tables import read_table
from tests.io.phenotypes import read_phenotypes

EXAMPLES = int(os.environ.get("LOCUSFIT_FUZZ_EXAMPLES", 40))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=EXAMPLES)
NUMBERS = st.none() | st.floats(-1e9, 1e9) | st.integers(-99, 99).map(float)
WORDS = st.text('bcd ,;"é', max_size=5).map(lambda middle: f"q{middle}z")
SEEDS = [
    "#chr\tstart\tend\tid\tlen\tstrand\ta\tb\n1\t0\t5\tg1\t9\t+\t1.5\t2\n2\t3\t8\tg2\t9\t-\tNA\t4\n",
    "id,a,b\ng1,1,2\ng2,3.5,4\n",
    "#FID IID x sex\nf a 1.5 m\nf b 2 f\n",
    "#1.3\n1\t2\t1\t1\nid\tname\ta\tb\nsex\tna\tm\tf\ng1\tn\t1\t2\n",
    "gene;chrom;start;end;strand\ng1;1;5;9;+\ng2;X;7;8;-\n",
    '1\ts\tgene\t5\t9\t.\t+\t.\tgene_id "g1";\n1\ts\texon\t5\t9\t.\t-\t.\tID=g2\n',
    "a\nb\n",
]
PIECES = [*'\t\n,; "#-.0a', "", "NA", "inf", "1e999", "é", "\n\n", "9" * 30, "\x1a", "sample"]
READERS = [
    read_table,
    read_matrix,
    read_positions,
    read_sample_list,
    read_sample_map,
    lambda path: read_phenotypes(path, samples=["a", "b"]),
    lambda path: read_positions(path, ["g1", "g2"]),
    lambda path: read_covariates(path, ["a", "b"]),
    lambda path: read_labels(path, "sex", ["a", "b"]),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "table.txt"


@seeded
@given(data=st.data(), separator=st.sampled_from("\t,; "), comma=st.booleans())
def test_round_trip(path, data, separator, comma):
    kinds = data.draw(st.lists(st.sampled_from([NUMBERS, WORDS]), min_size=1, max_size=12))
    rows = data.draw(st.lists(st.tuples(WORDS, *kinds), min_size=1, max_size=6))

    def spell(cell):
        if isinstance(cell, float):
            return f"{cell:.17e}".replace(".", "," if comma else ".")
        return "NA" if cell is None else cell

    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator)
    writer.writerow(f"v{j}" for j in range(len(kinds) + 1))
    writer.writerows(map(spell, row) for row in rows)
    path.write_bytes(file.getvalue().encode())
    assert read_table(path).rows() == rows


@seeded
@given(
    content=st.sampled_from(SEEDS),
    edits=st.lists(
        st.tuples(st.integers(0, 99), st.sampled_from([0, 1, 3, 99]), st.sampled_from(PIECES)),
        max_size=4,
    ),
)
def test_damage_is_read_or_refused(path, content, edits):
    for at, length, piece in edits:
        at %= len(content) + 1
        content = content[:at] + piece + content[at + length :]
    path.write_bytes(content.encode())
    for reader in READERS:
        with contextlib.suppress(InputError):
            assert reader(path) is not None
