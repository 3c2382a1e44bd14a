import numpy as np
import pandas as pd
import polars as pl
import pytest

from locusfit.errors import InputError
from locusfit.io.genotypes.open import open_copy_numbers, open_genotypes
from tests.io.genotypes.studies import assert_same, by_id, random_study, whole, write_vcf

ALLELES = ["effect_allele", "other_allele"]


def write(path, *lines):
    path.write_text("".join(line.replace(" ", "\t") + "\n" for line in lines))
    return path


def test_a_matrix_either_way_round_equals_the_vcf(tmp_path):
    records, samples, calls = random_study()
    expected = open_genotypes(write_vcf(tmp_path / "g.vcf", records, samples))
    places = pl.concat(whole(expected, chrom).sites for chrom in "12")
    frame = pd.DataFrame(calls, places["variant_id"].to_list(), samples.split()).replace(-1, np.nan)
    positions = places.select("variant_id", "chrom", "pos").reverse()
    positions.write_csv(tmp_path / "positions.csv")
    frame.to_csv(tmp_path / "rows.csv")
    frame.T.to_csv(tmp_path / "columns.csv")
    for source in (
        open_genotypes(tmp_path / "rows.csv", positions=tmp_path / "positions.csv"),
        open_genotypes(tmp_path / "columns.csv", positions=positions, scratch=tmp_path),
        open_genotypes(frame, positions=positions),
        open_genotypes(frame.T, positions=positions, samples=expected.samples),
    ):
        assert_same(source, expected, ignore=ALLELES)
        assert whole(source).sites["effect_allele"].is_null().all()


@pytest.mark.parametrize(
    ("folder", "places", "ploidy"),
    [("hapmap", "snps.tsv.gz", 2), ("yeast_cross", "markers.tsv", 1)],
)
def test_public_matrices(shared, folder, places, ploidy):
    matrix, places = (
        shared / "data" / folder / "genotypes.tsv.gz",
        shared / "data" / folder / places,
    )
    source = open_genotypes(matrix, positions=places)
    expected = pd.read_csv(matrix, sep="\t", index_col=0)
    assert (source.ploidy, source.samples) == (ploidy, tuple(expected.columns))
    assert ("haploid" in source.description) == (ploidy == 1)
    assert sum(bins.sum() for bins in source.variant_counts.values()) == len(expected)
    block = whole(source, "12")
    np.testing.assert_array_equal(block.values, expected.loc[block.sites["variant_id"]].fillna(-1))


def test_variants_without_a_position_are_counted(tmp_path):
    matrix = write(tmp_path / "g.tsv", "snp a b", "u 0 0.5", "v 1 1", "w 1 0")
    positions = write(tmp_path / "p.tsv", "id rsid chr pos", "p1 u 1 5", "p2 w 1 NA")
    source = open_genotypes(matrix, positions=positions)
    assert (by_id(source), source.skipped) == ({"u": [0, 0.5]}, {"no position": 2})
    assert source.description == "matrix, dosages, haploid"


def test_a_matrix_can_carry_its_own_positions(tmp_path):
    matrix = write(tmp_path / "g.tsv", "snp chrom pos a b", "u 1 9 0 2", "v 1 5 1 NA")
    assert list(by_id(open_genotypes(matrix)).items()) == [("v", [1, -1]), ("u", [0, 2])]


@pytest.mark.parametrize(
    ("matrix", "positions", "message"),
    [
        (["snp a b", "u 0 1"], None, "--variant-positions"),
        (["#chr start end id a b", "1 4 5 gene 0.2 1"], None, "not a PLINK .bed file"),
        *(
            (["snp a b", f"u 0 {code}"], ["u 1 5"], f"sample b has {code} copies.*as NA")
            for code in (-1, -9, 9)
        ),
        (["id u v", "a 0 1", "b -1 2"], ["u 1 5", "v 1 6"], "sample b has -1 copies"),
        (["snp a b", "u 0 1"], ["u 1 5", "u 2 5"], "several positions for u"),
        (["snp a b", "u 0 1"], ["v 1 5"], "none of the IDs"),
    ],
)
def test_bad_matrices(tmp_path, matrix, positions, message):
    positions = positions and write(tmp_path / "p.tsv", "snp chr pos", *positions)
    with pytest.raises(InputError, match=message):
        open_genotypes(write(tmp_path / "g.txt", *matrix), positions=positions)


def test_a_bed_matrix_of_log_ratios(tmp_path):
    lines = ["#chr start end id a b", "1 99 500 u -0.5 NA", "1 9 20 . 3 0", "1 9 30 . 1 0"]
    block = whole(open_copy_numbers(write(tmp_path / "c.bed", *lines)))
    sites = block.sites.select("variant_id", "pos", "end").rows()
    assert sites == [("1:10:20", 10, 20), ("1:10:30", 10, 30), ("u", 100, 500)]
    np.testing.assert_array_equal(block.values, [[3, 0], [1, 0], [-0.5, np.nan]])


def test_a_bed_matrix_without_ids_keeps_its_first_sample(tmp_path):
    path = write(tmp_path / "c.bed", "chrom start end a b", "1 9 20 2 1", "1 9 30 2 0")
    for samples in (None, ["a", "b"]):
        assert by_id(open_copy_numbers(path, samples=samples)) == {
            "1:10:20": [2, 1],
            "1:10:30": [2, 0],
        }
