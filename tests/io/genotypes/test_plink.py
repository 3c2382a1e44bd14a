import numpy as np
import pytest
from bed_reader import to_bed

from locusfit.errors import InputError
from locusfit.io.genotypes.open import open_genotypes
from tests.io.genotypes.studies import assert_same, whole


def write_bed(path, calls, chromosomes=None, sex=None):
    variants, samples = calls.shape
    properties = {
        "iid": [f"s{number}" for number in range(samples)],
        "sex": sex or [0] * samples,
        "sid": [f"v{number}" for number in range(variants)],
        "chromosome": chromosomes or ["1"] * variants,
        "bp_position": np.arange(1, variants + 1) * 100_000,
        "allele_1": ["T"] * variants,
        "allele_2": ["C"] * variants,
    }
    to_bed(path, np.where(calls < 0, np.nan, calls).T, properties=properties, count_A1=True)
    return path


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "g.1.bed", np.random.default_rng(0).integers(-1, 3, (20, 7)))


@pytest.mark.parametrize("samples", [1, 4, 6, 67])
def test_a1_is_counted_for_the_chosen_samples(tmp_path, samples):
    rng = np.random.default_rng(samples)
    calls, chosen = rng.integers(-1, 3, (20, samples)), rng.integers(samples, size=9)
    block = open_genotypes(write_bed(tmp_path / "g.bed", calls)).read("1", 300_000, 900_000, chosen)
    np.testing.assert_array_equal(block.values, calls[2:9, chosen])
    assert block.sites.row(0) == ("v2", "1", 300_000, 300_000, "T", "C")


def test_any_member_or_the_prefix_names_the_set(bed):
    for suffix in ("", ".bed", ".bim", ".fam"):
        paths = open_genotypes(bed.with_suffix(suffix)).paths
        assert [path.name for path in paths] == ["g.1.bed", "g.1.bim", "g.1.fam"]


def test_a_bim_file_reads_the_same_however_it_was_saved(bed):
    expected, bim = open_genotypes(bed), bed.with_suffix(".bim")
    text = bim.read_text()
    for saved in (
        text.replace("\t", " "),
        text.replace("\n", "\r"),
        "\n  " + text.replace("\t", "   ").replace("\n", " \r\n\r\n"),
        text.replace("\t100000\t", "\t1e+05\t").rstrip(),
        text.replace("1\tv", "1.0\tv"),
    ):
        bim.write_text(saved, newline="")
        assert_same(open_genotypes(bed), expected)


@pytest.mark.parametrize(
    ("suffix", "cut"), [(".bim", "line"), (".bim", 5), (".fam", "line"), (".fam", 9)]
)
def test_a_truncated_list_is_an_error(bed, suffix, cut):
    path = bed.with_suffix(suffix)
    text = path.read_text()
    path.write_text("".join(text.splitlines(True)[:-1]) if cut == "line" else text[:-cut])
    with pytest.raises(InputError, match="truncated"):
        open_genotypes(bed)


def test_columns_never_shift(bed):
    bim = bed.with_suffix(".bim")
    text = bim.read_text()
    bim.write_text(text.replace("\tv0\t", "\t\t"))
    assert whole(open_genotypes(bed)).sites["variant_id"][:2].to_list() == ["1:100000:C:T", "v1"]
    bim.write_text(text.replace("v3", "v 3"))
    with pytest.raises(InputError, match="line 4: the wrong number of columns"):
        open_genotypes(bed)


def test_a_missing_member_is_named(bed):
    bed.with_suffix(".fam").unlink()
    with pytest.raises(InputError, match=r"needs g\.1\.fam"):
        open_genotypes(bed)


def test_sex_decides_ploidy_outside_the_pseudoautosomal_region(tmp_path):
    calls = np.array([[2, 1, 2]] * 4)

    def haploid(chromosomes, chrom):
        source = open_genotypes(write_bed(tmp_path / "g.bed", calls, chromosomes, [1, 1, 2]))
        mask = whole(source, chrom).haploid
        return mask if mask is None else mask.astype(int).tolist()

    assert haploid(["XY", "X", "X", "1"], "X") == [[0, 0, 0], [1, 0, 0], [1, 0, 0]]
    assert haploid(["1", "23", "25", "26"], "23") == [[1, 0, 0]]
    assert haploid(["1", "23", "25", "26"], "25") is None
    assert haploid(["1", "23", "25", "26"], "26") == [[1, 0, 1]]
    assert haploid(["1", "23", "29", "30"], "23") is None  # cattle
