"""Summary statistics in every layout, against values read off the files."""

import math

import mpmath
import numpy as np
import polars as pl
import pytest

from locusfit import InputError
from locusfit.io.formats.sumstats import open_sumstats

# Each file's first row: position, effect allele, other allele and z; and whether it is a disease.
LAYOUTS = {
    "bolt.tsv": (2748, "T", "A", 0.485396 / 0.386711, False),
    "bolt_imputed.tsv": (20000475, "G", "C", 0.00147184 / 0.00196966, False),
    "fastgwa.tsv": (16871137, "A", "G", -0.0027253 / 0.00337976, False),
    "finngen.tsv": (13668, "A", "G", -0.379548 / 1.78372, False),
    "gwas_catalog_hm.tsv": (49413, "A", "G", -0.06619 / 0.04952, False),
    "gwas_ssf_harmonised.tsv": (1026830, "G", "A", 0.0337379 / 0.00989031, False),
    "gwas_ssf_spec.tsv": (869388, "A", "G", -0.016619 / 0.00806496, False),
    "gwas_vcf.vcf": (160956564, "A", "G", 0.135589 / 0.119256, False),
    "metal_samplesize.tbl": (44383092, "t", "c", 1.121, False),
    "metal_stderr.tbl": (None, "t", "c", 0.0122 / 0.0140, False),
    "pgc_odds_ratio.tsv": (85674576, "A", "C", math.log(0.98768) / 0.0112, True),
    "plink2.glm.linear": (21910280, "C", "T", -0.458373, False),
    "plink2.glm.logistic.hybrid": (21910280, "C", "T", -0.215855, True),
    "regenie.txt": (1, "1", "2", 0.0775674 / 0.230001, False),
    "saige.tsv": (4, "C", "A", -0.151416 / 0.780781, True),
    "saige_old.txt": (4, "C", "A", -0.0388830508797868 / 0.805205079616035, True),
}


def read(source, **columns):
    with open_sumstats(source, columns) as reader:
        return reader, pl.concat(list(reader))


@pytest.fixture
def written(tmp_path):
    def write(*lines, **columns):
        (tmp_path / "gwas.txt").write_text("\n".join(lines).replace(" ", "\t") + "\n")
        return read(tmp_path / "gwas.txt", **columns)

    return write


@pytest.mark.parametrize("name", LAYOUTS)
def test_published_layouts(shared, name):
    reader, table = read(shared / "data/sumstat_formats" / name)
    row, (pos, effect, other, z, disease) = table.row(0, named=True), LAYOUTS[name]
    assert (row.get("pos"), row["effect_allele"], row["other_allele"]) == (pos, effect, other)
    assert row["z"] == pytest.approx(z, rel=1e-4)
    assert reader.doubt is None and reader.is_case_control == disease
    assert len(table) == reader.rows - (name == "gwas_catalog_hm.tsv")


def test_plink_counts_a1_whichever_allele_it_is_and_covariates_are_left_out(written):
    reader, table = written(
        "#CHROM POS ID REF ALT A1 TEST BETA SE",
        "1 5 a T C C ADD 1 2",
        "1 5 a T C C age 9 1",
        "1 6 b A G A ADD 1 4",
    )
    assert table["effect_allele", "other_allele", "z"].rows() == [("C", "T", 0.5), ("A", "G", 0.25)]
    assert reader.dropped == {"not the variant's own test": 1}


def test_the_catalog_harmonised_columns_are_never_mixed_with_the_authors(written):
    _, table = written(
        "hm_chrom hm_pos hm_effect_allele hm_other_allele hm_beta chromosome base_pair_location "
        "effect_allele other_allele beta standard_error",
        "1 100 A G -1 1 7 G A 1 2",
    )
    assert table["pos", "effect_allele", "z"].rows() == [(100, "A", -0.5)]


@pytest.mark.parametrize(
    ("column", "cell"), [("P", "3.5e-500"), ("P", "3.5E-500"), ("LOG10P", "499.45593195565")]
)
def test_p_below_the_float_range(written, column, cell):
    _, table = written(f"CHR BP EA NEA BETA {column}", f"1 5 A G -2 {cell}")
    z = table["z"][0]
    assert z < 0 and table["se"][0] == pytest.approx(2 / -z)
    assert float(mpmath.erfc(-z / mpmath.sqrt(2)) / mpmath.mpf("3.5e-500")) == pytest.approx(1)


def test_each_row_uses_what_it_has(written):
    reader, table = written(
        "chr pos effect_allele other_allele odds_ratio se p ci_lower ci_upper",
        f"1 1 A G {math.e} 0.5 NA NA NA",
        "1 2 A G 0.5 #NA 0.05 NA NA",
        f"1 3 A G {math.e} NA NA 1 {math.e**2}",
        "1 4 A G 1 0 0.9 NA NA",
        "NA NA A G 2 1 NA NA NA",
    )
    np.testing.assert_allclose(table["z"], [2, -1.959964, 1.959964], rtol=1e-6)
    assert reader.dropped == {"no usable statistic": 1, "no position": 1}


def test_an_empty_effect_column_leaves_the_p_values(written):
    reader, table = written("chr pos effect_allele beta p", "1 1 A NA 0.05", "1 2 A NA 0")
    assert table["z"].to_list() == [pytest.approx(1.959964), math.inf] and not reader.is_signed


def test_whole_numbers_as_pandas_and_r_write_them(written):
    assert written("chr pos z", "22.0 1e+05 1")[1]["chrom", "pos"].rows() == [("22", 100_000)]


def test_positions_and_alleles_from_ids(written):
    reader, table = written("variant_id slope slope_se", "chr1_13550_G_A_b38 1 2")
    assert table["chrom", "pos", "effect_allele", "other_allele"].rows() == [
        ("chr1", 13550, "A", "G")
    ]
    assert reader.doubt is None
    assert written("SNP beta se", "1:13550:G:A 1 2")[0].doubt


@pytest.mark.parametrize("header", ["a1 a2 z", "Allele1 Allele2 z"])
def test_numbered_alleles_of_no_known_program_are_in_doubt(written, header):
    lines = f"chr bp {header}", "1 5 A G 2"
    assert "--effect-allele" in written(*lines)[0].doubt
    reader, table = written(*lines, effect_allele=header.split()[1])
    assert reader.doubt is None and table["effect_allele", "other_allele"].rows() == [("G", "A")]


def test_vcf_records_may_order_their_fields_differently(written):
    reader, table = written(
        "##fileformat=VCFv4.2",
        "##SAMPLE=<ID=s,TotalCases=10,TotalControls=30,StudyType=CaseControl>",
        "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT s",
        "1 5 a A G . PASS . ES:SE 1:2",
        "1 6 b A G . PASS . AF:SE:ES 0.1:4:1",
    )
    assert table["z"].to_list() == [0.5, 0.25] and (reader.samples, reader.cases) == (40, 10)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["chr pos p", "1 5 0.1", "1 6 7.2"], r"line 3, column 'p': 7.2 cannot be.*mlog10p"),
        (["chr pos beta se", "1 5 0.1 0.2", "1 6 big 1"], "line 3, column 'beta': 'big'"),
        (["chr pos score", "1 5 2"], "no column for a standard error, z or p-value"),
        (["beta se", "1 2"], "no column for a chromosome and position"),
        (["chr pos beta se"], "no rows"),
        (["chr pos beta se", *["1 5 1.02 0.1", "1 6 0.97 0.1"] * 30], "--column odds_ratio=beta"),
        (["chr pos beta se p", *["1 5 -2 0.1 0.05"] * 60], "10 times the z of the p-value"),
    ],
)
def test_refusals(written, lines, message):
    with pytest.raises(InputError, match=message):
        written(*lines)


def test_the_authors_z_is_not_given_to_the_harmonised_allele(written):
    _, table = written(
        "hm_chrom hm_pos hm_effect_allele hm_other_allele hm_beta effect_allele other_allele "
        "beta standard_error z p_value",
        "1 100 A G -1 G A 1 NA 1.96 0.05",
    )
    assert table["effect_allele", "z"].row(0) == ("A", pytest.approx(-1.959964))


def test_n_miss_is_a_sample_size_for_plink_and_not_for_gemma(written):
    _, gemma = written("chr rs ps n_miss allele1 allele0 beta se p_wald", "1 a 5 3 A G 1 2 0.6")
    _, plink = written("CHR SNP BP NMISS A1 BETA SE P", "1 a 5 300 A 1 2 0.6")
    assert "n" not in gemma.columns and plink["n"].to_list() == [300]


def test_a_last_block_of_covariate_rows_is_left_out(written, monkeypatch):
    monkeypatch.setattr("locusfit.io.table.text.CHUNK", 100)
    covariates = [f"1 5 a C PC{k} 9 1" for k in range(40)]
    _, table = written("CHR BP SNP A1 TEST BETA SE", "1 5 a C ADD 1 2", *covariates)
    assert table["z"].to_list() == [0.5]


def test_an_odds_ratio_of_zero_gives_a_sign_and_no_effect(written):
    _, table = written("CHR BP EA NEA OR P", "1 5 A G 0 0.05")
    assert table["z", "beta", "se"].row(0) == (pytest.approx(-1.959964), None, None)


@pytest.mark.parametrize("statistics", [(3, 0.5), (9, 0.25)], ids=["|z|", "chi-square"])
def test_an_unsigned_statistic_takes_the_sign_of_the_effect(written, statistics):
    rows = "1 5 A G -0.3 {} 0.0027", "1 6 A G 0.1 {} 0.6171"
    _, table = written("CHR BP A1 A2 BETA STAT P", *map(str.format, rows, statistics))
    assert table["z"].to_list() == pytest.approx([-3, 0.5], abs=1e-3)


def test_a_chi_square_alone_has_no_sign(written):
    reader, table = written("CHR BP A1 A2 STAT P", "1 5 A G 9 0.0027")
    assert "no signs" in reader.doubt and table["z"][0] == pytest.approx(3, abs=1e-3)


def test_the_other_allele_is_found_in_any_letter_case(written):
    _, table = written("CHR BP REF ALT A1 BETA SE", "1 5 A G a 1 1", "1 6 A G g 1 1")
    assert table["other_allele"].to_list() == ["G", "A"]


def test_an_infinite_effect_is_not_an_infinite_z(tmp_path):
    rows = ["rsid ea or se p", "a A 0 0.5 0.05", "b A inf 0.5 NA", "c A 2 0.5 0.166"]
    (tmp_path / "gwas.txt").write_text("\n".join(rows))
    with open_sumstats(tmp_path / "gwas.txt") as reader:
        found = dict(pl.concat(reader).select("variant_id", "z").rows())
    assert found == pytest.approx({"a": -1.96, "c": np.log(2) / 0.5}, abs=1e-3)
