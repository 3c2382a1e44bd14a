import gzip
from itertools import islice

import cyvcf2
import numpy as np
import pytest

from locusfit.errors import InputError
from locusfit.io.genotypes import text
from locusfit.io.genotypes.open import open_copy_numbers, open_genotypes
from tests.io.genotypes.studies import assert_same, by_id, random_study, run_tool, whole, write_vcf


@pytest.fixture
def read(tmp_path):
    return lambda *records, **more: open_genotypes(write_vcf(tmp_path / "g.vcf", records, **more))


def test_geuvadis_equals_htslib(shared):
    path = shared / "data/geuvadis/genotypes.vcf.gz"
    source, reader = open_genotypes(path), cyvcf2.VCF(str(path), gts012=True)
    expected = [(v.ID, v.POS, v.ALT[0], v.gt_types.copy()) for v in islice(reader, 0, 20_000, 50)]
    block = whole(source, "22")
    assert source.samples == tuple(reader.samples)
    assert block.values.shape == (85_485, 358)
    assert source.variant_counts["chr22"].sum() == 85_485
    sites = block.sites.select("variant_id", "pos", "effect_allele")[:20_000:50]
    assert sites.rows() == [row[:3] for row in expected]
    np.testing.assert_array_equal(block.values[:20_000:50], [row[3] for row in expected])


def test_each_alt_is_a_variant_and_half_missing_is_missing(read):
    source = read("1 5 rs1 A C,G . GT 1/2 2|2 0/1", "1 9 rs2 A T . GT:DP ./1:3 . 1|.")
    assert by_id(source) == {
        "rs1:1:5:A:C": [1, 0, 1],
        "rs1:1:5:A:G": [1, 2, 0],
        "rs2": [-1, -1, -1],
    }
    assert (source.description, source.ploidy) == ("VCF, hard calls", 2)


def test_dosages_come_first_and_calls_stand_in_for_them(read):
    source = read(
        "1 1 u A C . GT:DS 0/0:0.25 0/1 ./.:1.5e0",
        "1 2 v A C . DS 2.001 . 1",
        "1 3 w A C,G . GT:DS 0/0:0.5,0.125 1/2:. ./.:.,.",
        "1 4 x A C . GT 0/1 1/1 ./.",
    )
    expected = [
        [0.25, 1, 1.5],
        [2, np.nan, 1],
        [0.5, 1, np.nan],
        [0.125, 1, np.nan],
        [1, 2, np.nan],
    ]
    np.testing.assert_array_equal(whole(source).values, expected)
    assert source.description == "VCF, dosages"


def test_a_haploid_study_counts_one(read):
    source = read("1 1 u A C . GT 0 1 .")
    assert (source.ploidy, by_id(source), whole(source).haploid) == (1, {"u": [0, 1, -1]}, None)
    assert by_id(read("1 1 u A C . GT:DS 0:0.25 1:1 .:0.5")) == {"u": [0.25, 1, 0.5]}


def test_males_on_x_count_two(read):
    source = read("1 1 u A C . GT 0/1 1/1 .", "X 1 v A C . GT 1 0/1 0", "X 2 w A C . GT . 1/1 1")
    assert by_id(source, "X") == {"v": [2, 1, 0], "w": [-1, 2, 2]}
    block = source.read("chrX", 1, 2, np.array([2, 0]))
    assert block.haploid.tolist() == [[True, True], [True, False]]
    assert whole(source).haploid is None
    assert by_id(read("X 1 v A C . GT:DS 1:0.75 0/1:0.75 0:0"), "X") == {"v": [1.5, 0.75, 0]}


def test_records_that_give_no_variant_are_counted(read):
    source = read(
        "1 1 u N . . GT 0/0 0/1 1/1",
        "1 0 v A C . GT 0/0 0/1 1/1",
        "0 7 w A C . GT 0/0 0/1 1/1",
        "1 3 x A C,G . GT 0/0/1 0/1 1/1",
        "1 4 y A C . DP 3 4 5",
    )
    assert whole(source).sites.rows() == [("u", "1", 1, 1, None, "N")]
    assert source.skipped == {
        "no position": 2,
        "calls with more than two alleles": 1,
        "no GT or DS field": 1,
    }


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 1 u A C . GT 0/0 0/1", "line 8 .* 2 sample columns"),
        ("1 1 u A C . GT 0/0 0/1 0/1 0/1", "4 sample columns"),
        ("1 1 u v A C . GT 0/0 0/1 0/1", "4 sample columns"),
        ("1 1 u A C . GT", "fewer than ten"),
        ("1 1 u A C . GT 0/0 0/2 0/1", "sample b.*ALT does not list"),
        ("1 1 u A C . GT 0/0 0/0 A/C", "sample c.*not a genotype"),
        ("1 1 u A C . DS 0 0,5 1", "sample b.*wrong number"),
        ("1 1 u A C . DS 0 high 1", "not a number"),
        ("1 1 u A C . DS 0 2.4 1", "sample b has 2.4 copies"),
        ("1 1 u A C . DS 0 -1 1", "sample b has -1 copies"),
        ("X 1 u A C . GT:DS 0:0 1:2 0/1:1", "has 2 copies.*outside 0 to 1"),
        ("1 x u A C . GT 0/0 0/0 0/1", "POS"),
        ("1 99999999999 u A C . GT 0/0 0/0 0/1", "limit"),
        ("#CHROM POS ID REF ALT INFO FORMAT c b a", "header line among the records"),
        ("1 1 u A C . DP 1 2 3", "no usable variants.*no GT or DS"),
    ],
)
def test_bad_records_are_named(read, record, message):
    with pytest.raises(InputError, match=message):
        read(record)


def test_repeated_samples_are_named(read):
    with pytest.raises(InputError, match="repeats the sample ID a"):
        read("1 1 u A C . GT 0/0 0/1 1/1", samples="a b a")


def test_a_file_reads_the_same_however_it_was_saved(tmp_path, monkeypatch):
    records, samples, _ = random_study(40)
    clean = write_vcf(tmp_path / "clean.vcf", records, samples)
    expected, content = open_genotypes(clean), clean.read_bytes()
    monkeypatch.setattr(text, "BLOCK_BYTES", 900)
    for saved in (
        b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
        content.replace(b"\n", b"\r"),
        content.replace(b"\n", b"\t\n\n"),
        content.rstrip(),
        gzip.compress(content),
    ):
        (tmp_path / "saved").write_bytes(saved)
        assert_same(open_genotypes(tmp_path / "saved"), expected)


@pytest.mark.parametrize("kind", ["v", "z", "b", "u", "gzip"])
def test_truncation_is_an_error(tmp_path, kind, capfd):
    path = tmp_path / "cut.vcf"
    plain = write_vcf(tmp_path / "g.vcf", *random_study(3000)[:2])
    if kind == "gzip":
        content = gzip.compress(plain.read_bytes())
    else:
        run_tool("bcftools", "view", f"-O{kind}", "-o", tmp_path / "whole", plain)
        content = (tmp_path / "whole").read_bytes()
    for size in (len(content) - 3, len(content) - 28, len(content) // 2, 40, 10):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="truncated"):
            open_genotypes(path)
    assert capfd.readouterr().err == ""


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 300)
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 300)
    with pytest.raises(InputError, match="line over the limit"):
        read(f"1 1 u A C {'x' * 1000} GT 0/0 0/1 1/1")


def test_conformance_files_are_read_or_refused(shared):
    folder = shared / "data/formats/vcf_spec"
    reasons = "has no samples|no usable variants|outside 0 to"
    for path in sorted(folder.glob("*/passed/*.vcf")):
        try:
            assert open_genotypes(path).variant_counts
        except InputError as error:
            assert any(reason in str(error) for reason in reasons.split("|")), error
    for path in sorted(folder.glob("4.3/failed/*.vcf")):
        try:
            source = open_genotypes(path)
            assert all(len(whole(source, chrom).values) for chrom in source.variant_counts)
        except InputError as error:
            assert path.name in str(error)


def test_damaged_text_is_read_or_refused(tmp_path):
    records = [
        "1 5 . A C,<DEL> END=9 GT:DS 1/2:1,1 0|0:1e-3,. .",
        "X 7 v A <CN0> SVLEN=-4 GT:CN 1:0 0/1:1.5 ./.",
    ]
    path = write_vcf(tmp_path / "g.vcf", records)
    content = np.frombuffer(path.read_bytes(), np.uint8)
    alphabet = np.frombuffer(b'\t\n\r :,./|0129-e<>#"\0\xff', np.uint8)
    rng, outcomes = np.random.default_rng(0), set()
    for trial in range(120):
        damaged = content.copy()
        damaged[rng.integers(-120, 0, 2)] = rng.choice(alphabet, 2)
        path.write_bytes(damaged.tobytes())
        try:
            source = (open_genotypes, open_copy_numbers)[trial % 2](path)
        except InputError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            for chrom, counts in source.variant_counts.items():
                assert whole(source, chrom).values.shape == (counts.sum(), 3)
    assert outcomes == {"read", "refused"}
