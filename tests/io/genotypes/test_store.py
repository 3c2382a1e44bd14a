"""Order, IDs, several files, and the life of the working copy."""

import gc
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from locusfit.errors import InputError
from locusfit.io.genotypes import index, store, text
from locusfit.io.genotypes.memory import ArrayGenotypes
from locusfit.io.genotypes.open import open_copy_numbers, open_genotypes
from locusfit.io.genotypes.source import BIN_BP
from tests.io.genotypes.studies import assert_same, by_id, random_study, whole, write_vcf


@pytest.fixture
def vcf(tmp_path):
    return write_vcf(tmp_path / "g.vcf", *random_study()[:2])


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(index, "PENDING_ROWS", 50)


def test_order_and_batching_change_nothing(tmp_path, request):
    records, samples, _ = random_study()
    records[7] = records[7].replace(" rs7 ", " rs290 ")
    records[40] = records[40].replace("0/0", "1")
    records[200] = " ".join([*records[200].split()[:6], "DS", *["0.5"] * 11])
    expected = open_genotypes(write_vcf(tmp_path / "sorted.vcf", records, samples))
    request.getfixturevalue("small_batches")
    assert_same(open_genotypes(tmp_path / "sorted.vcf"), expected)
    np.random.default_rng(1).shuffle(records)
    assert_same(open_genotypes(write_vcf(tmp_path / "g.vcf", records, samples)), expected)
    assert "rs290" not in by_id(expected, "2")


def test_stretches_and_counts_agree_with_the_whole(vcf, small_batches):
    source = open_genotypes(vcf)
    everything, samples = whole(source), np.array([5, 0, 9])
    positions = everything.sites["pos"].to_numpy()
    np.testing.assert_array_equal(source.variant_counts["1"], np.bincount(positions // BIN_BP))
    with ThreadPoolExecutor(3) as pool:
        firsts = range(0, 100, 9)
        blocks = pool.map(
            lambda i: source.read("1", positions[i], positions[i + 45], samples), firsts
        )
    for first, block in zip(firsts, blocks, strict=True):
        np.testing.assert_array_equal(block.values, everything.values[first : first + 46, samples])
    for chrom, start in (("1", positions[0] + 1), ("7", 1)):
        empty = source.read(chrom, start, start, samples)
        assert (empty.values.shape, empty.sites.schema) == ((0, 3), everything.sites.schema)


@pytest.mark.parametrize("step", [1, -1])
def test_ids_are_told_apart_whatever_the_order(tmp_path, step):
    records = [
        "1 1 . A C . GT 0/0 0/0 0/1",
        "1 2 rs1 A C . GT 0/0 0/1 0/0",
        "2 2 rs1 A C . GT 0/0 0/1 0/1",
        "1 3 . N <DEL> END=50 GT 0/1 0/0 0/0",
        "1 3 . N <DEL> SVLEN=-57 GT 0/1 0/0 0/1",
        "1 4 twin A C . GT 1/1 0/0 0/0",
        "1 4 twin A C . GT 1/1 0/0 0/0",
        "1 4 twin A C . GT 0/0 1/1 0/0",
        "chr1 5 rs2 A C . GT 1/1 1/1 0/0",
    ]
    source = open_genotypes(write_vcf(tmp_path / "g.vcf", records[::step]))
    assert list(by_id(source).items()) == [
        ("1:1:A:C", [0, 0, 1]),
        ("rs1:1:2:A:C", [0, 1, 0]),
        ("1:3:N:<DEL>:50", [1, 0, 0]),
        ("1:3:N:<DEL>:60", [1, 0, 1]),
        ("twin:1:4:A:C", [0, 2, 0]),
        ("twin:1:4:A:C#2", [2, 0, 0]),
        ("rs2", [2, 2, 0]),
    ]
    assert source.skipped == {"duplicate of another record": 1}
    assert {name: bins.sum() for name, bins in source.variant_counts.items()} == {"1": 7, "2": 1}


def test_one_file_for_each_chromosome(tmp_path, vcf):
    records, samples, _ = random_study()
    flipped = [" ".join(f[:7] + f[:6:-1]) for f in map(str.split, records[150:])]
    first = write_vcf(tmp_path / "chr1.vcf", records[:150], samples)
    second = write_vcf(tmp_path / "chr2.vcf", flipped, " ".join(samples.split()[::-1]))
    (tmp_path / "chr1.vcf.csi").write_text("an index")
    for source in ([first, second], tmp_path / "chr*", f"{tmp_path}/chr{{chrom}}.vcf"):
        assert_same(open_genotypes(source), open_genotypes(vcf))
    write_vcf(second, flipped, samples.replace("s3", "other"))
    with pytest.raises(InputError, match="different samples: other, s3"):
        open_genotypes([first, second])


@pytest.mark.parametrize("name", ["absent.vcf", "chr{chrom}.vcf", "file:///absent.vcf.gz"])
def test_a_missing_file_is_named(name):
    with pytest.raises(InputError, match="There is no file"):
        open_genotypes(name)


def test_the_temporary_copy_goes_with_its_owner(vcf, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    source = open_genotypes(vcf)
    assert_same(pickle.loads(pickle.dumps(source)), source)
    gc.collect()
    assert len(whole(source).values) == 150
    assert open_genotypes(source) is source
    del source
    with pytest.raises(InputError):
        open_genotypes(write_vcf(vcf, ["1 1 u A C . GT 0/0"]))
    assert not list(temporary.iterdir())


def test_scratch_is_built_once_until_the_input_changes(vcf, tmp_path, monkeypatch):
    builds, build, scratch = [], store._build, tmp_path / "scratch"
    monkeypatch.setattr(store, "_build", lambda *given: builds.append(1) or build(*given))
    with ThreadPoolExecutor(3) as pool:
        sources = list(pool.map(lambda _: open_genotypes(vcf, scratch=scratch), range(3)))
    assert len(builds) == 1
    assert_same(sources[0], sources[2])
    write_vcf(vcf, ["1 1 u A C . GT 0/0 0/1 1/1"])
    assert by_id(open_genotypes(vcf, scratch=scratch)) == {"u": [0, 1, 2]}
    assert len(whole(sources[0]).values) == 150  # a copy that is in use stays
    del sources
    vcf.write_text(vcf.read_text() + "\n")
    open_genotypes(vcf, scratch=scratch)
    (manifest,) = scratch.glob("*/store.json")
    manifest.unlink()
    assert by_id(open_genotypes(vcf, scratch=scratch)) == {"u": [0, 1, 2]}
    assert len(builds) == 4


def test_arrays_give_the_same_blocks_as_files(vcf):
    source, order = open_genotypes(vcf), np.random.default_rng(0).permutation(300)
    sites = pl.concat(whole(source, chrom).sites for chrom in "12").drop("end")
    calls = random_study()[2]
    assert_same(ArrayGenotypes(sites[order], calls[order], source.samples), source)
    with pytest.raises(InputError, match="a row for each of 300 variants"):
        ArrayGenotypes(sites, calls.T, source.samples)
    with pytest.raises(InputError, match="outside 0 to 1"):
        ArrayGenotypes(sites, calls, source.samples, ploidy=1)
    with pytest.raises(InputError, match="ArrayGenotypes"):
        open_genotypes(calls)


@pytest.mark.parametrize(("value", "ploidy"), [(-1.0, 2), (3.0, 2), (1.5, 1)])
def test_floats_out_of_range_are_copy_numbers_but_not_genotypes(value, ploidy):
    sites = pl.DataFrame({"chrom": ["1"], "pos": [5], "variant_id": ["u"]})
    source = ArrayGenotypes(sites, np.array([[0.5, value]]), ["a", "b"], ploidy)
    assert by_id(open_copy_numbers(source)) == {"u": [0.5, value]}
    with pytest.raises(InputError, match=f"sample b has {value:g} copies.*outside 0 to {ploidy}"):
        open_genotypes(source)


def test_a_lengthened_id_does_not_clash_with_one_in_the_file():
    ids = ["u", "u", "u:1:5", "v"]
    sites = pl.DataFrame({"chrom": "1", "pos": [5, 6, 7, 8], "variant_id": ids})
    source = ArrayGenotypes(sites, np.array([[0, 0], [0, 1], [1, 1], [1, 2]]), ["a", "b"])
    assert by_id(source) == {"u:1:5": [0, 0], "u:1:6": [0, 1], "u:1:5#2": [1, 1], "v": [1, 2]}


def test_an_array_gives_a_region():
    sites = pl.DataFrame({"chrom": ["1", "1"], "pos": [1000, 2000]})
    genotypes = ArrayGenotypes(sites, np.array([[0, 1, 2], [1, -1, 0]]), ["a", "b", "c"])
    assert genotypes.read("1", 1, 1500, np.arange(3)).values.tolist() == [[0, 1, 2]]
