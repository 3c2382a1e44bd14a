import gzip

import numpy as np
import pytest

from locusfit.errors import InputError
from locusfit.io.genotypes.open import open_copy_numbers
from tests.io.genotypes.studies import by_id, whole, write_vcf


def plain_copy_number(alt, cell):
    if cell.get("CN", ".") != ".":
        return float(cell["CN"])
    alleles = cell["GT"].split("/")
    if "." in alleles or alt not in ("<DEL>", "<DUP>"):
        return np.nan
    change = alleles.count("1") * (1 if alt == "<DUP>" else -1)
    return max(0, int(cell.get("ECN", len(alleles))) + change)


def plain_parse(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        records = [line.split() for line in file if not line.startswith("#")]
    for chrom, pos, _, _, alt, _, _, info, layout, *cells in records:
        keys = layout.split(":")
        if "CN" in keys or alt in ("<DEL>", "<DUP>"):
            end = next(int(item[4:]) for item in info.split(";") if item.startswith("END="))
            fields = [dict(zip(keys, cell.split(":"), strict=False)) for cell in cells]
            values = np.float32([plain_copy_number(alt, cell) for cell in fields])
            yield chrom, int(pos), end, tuple(np.nan_to_num(values, nan=-1).tolist())


@pytest.mark.parametrize(
    ("name", "records", "others"),
    [
        ("gatk_gcnv_1kg_clustered.vcf.gz", 864, 0),
        ("gatk_sv_1kg_chr22_chrY.vcf.gz", 902, 384),
        ("lumpy_ceph1463.vcf.gz", 481, 0),
        ("spec_example_sv44.vcf", 2, 7),
    ],
)
def test_real_calls_equal_a_plain_parse(shared, name, records, others):
    path = shared / "data/formats/vcf_sv" / name
    source, found = open_copy_numbers(path), []
    for chrom in source.variant_counts:
        block = whole(source, chrom)
        values = np.nan_to_num(block.values, nan=-1).tolist()
        sites = block.sites.select("chrom", "pos", "end").rows()
        found += [(*site, tuple(row)) for site, row in zip(sites, values, strict=True)]
    assert set(found) == set(plain_parse(path))
    assert (len(found), sum(source.skipped.values())) == (records, others)


def test_alleles_add_up_to_copies(tmp_path):
    records = [
        "1 10 multi N <CN0>,<CN3> END=20 GT 1/2 2/2 0/1",
        "1 11 male N <DUP:TANDEM> SVLEN=9 GT 1 0/1 0",
        "1 12 spelt ACG A SVTYPE=DEL GT 0/0 0/1 1/1",
        "1 13 stated N <DEL> END=20 GT:CN ./.:0.5 0/1:. 0/0:7",
        "1 14 snp A C . GT 0/0 0/1 1/1",
    ]
    source = open_copy_numbers(write_vcf(tmp_path / "c.vcf", records))
    expected = {"multi": [3, 6, 1], "male": [2, 3, 1], "spelt": [2, 1, 0], "stated": [0.5, 1, 7]}
    assert by_id(source) == expected
    assert whole(source).sites["end"].to_list() == [20, 20, 14, 20]
    assert whole(source).values.dtype == np.float32
    assert source.skipped == {"not a copy-number variant": 1}


def test_a_variant_overlaps_by_its_whole_span(tmp_path):
    path = write_vcf(tmp_path / "c.vcf", ["1 100 v N <DEL> END=30000000 GT 0/0 0/1 1/1"])
    source = open_copy_numbers(path)
    stretches = [
        (1, 99),
        (1, 100),
        (20_000_000, 20_000_001),
        (30_000_000, 10**9),
        (30_000_001, 10**9),
    ]
    assert [len(source.read("1", *s, np.arange(3)).values) for s in stretches] == [0, 1, 1, 1, 0]


def test_a_file_of_snps_is_refused(tmp_path):
    with pytest.raises(InputError, match="no usable copy numbers"):
        open_copy_numbers(write_vcf(tmp_path / "c.vcf", ["1 14 snp A C . GT 0/0 0/1 1/1"]))
