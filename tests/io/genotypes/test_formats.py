"""The same study in every format gives the same blocks."""

import sys

import numpy as np
import pytest

from locusfit.errors import InputError
from locusfit.io.genotypes.open import open_genotypes
from tests.io.genotypes.studies import assert_same, by_id, random_study, run_tool, whole, write_vcf

EXPORTS = {
    "bed": ["--make-bed"],
    "pgen": ["--make-pgen", "vzs"],
    "bgen": ["--export", "bgen-1.2", "ref-first"],
}


def convert(vcf, kind, *options):
    out = vcf.with_suffix(f".{kind}")
    if kind == "bcf":
        run_tool("bcftools", "view", "-Ob", "-o", out, vcf)
    else:
        run_tool("plink2", "--vcf", vcf, *options, *EXPORTS[kind], "--out", vcf.with_suffix(""))
    return out


@pytest.fixture
def vcf(tmp_path):
    return write_vcf(tmp_path / "g.vcf", *random_study()[:2])


@pytest.mark.parametrize("kind", ["bcf", "bed", "pgen", "bgen"])
@pytest.mark.parametrize("phased", [False, True])
def test_hard_calls(vcf, kind, phased):
    if phased:
        vcf.write_text(vcf.read_text().replace("/", "|"))
    source = open_genotypes(convert(vcf, kind))
    assert_same(source, open_genotypes(vcf))
    values = np.vstack([whole(source, chrom).values for chrom in "12"])
    np.testing.assert_array_equal(values, random_study()[2])


@pytest.mark.parametrize("kind", ["bcf", "pgen", "bgen"])
def test_dosages(tmp_path, kind):
    records = ["1 1 u A C . GT:DS 0/0:0.123 1/1:1.9 ./.:.", "1 2 v G T . GT:DS 0/1:1 0/0:0 0/1:0.7"]
    vcf = write_vcf(tmp_path / "g.vcf", records)
    source = open_genotypes(convert(vcf, kind, "dosage=DS"))
    assert_same(source, open_genotypes(vcf), atol=0 if kind == "bcf" else 1e-4)


@pytest.mark.parametrize("kind", ["bcf", "pgen"])
@pytest.mark.parametrize("mark", "/|")
def test_several_alts(tmp_path, kind, mark):
    records = [
        "1 1 u A C . GT 0/0 0/1 1/1",
        "1 2 . A C,G,T . GT 1/2 3/3 ./.",
        "1 3 w A C,G . GT 0/2 1/1 0/1",
    ]
    vcf = write_vcf(tmp_path / "g.vcf", [record.replace("/", mark) for record in records])
    assert_same(open_genotypes(convert(vcf, kind)), open_genotypes(vcf))


@pytest.mark.parametrize("phased", [False, True])
def test_several_alts_in_bgen(tmp_path, phased):
    bgen = pytest.importorskip("bgen")
    chances = [[0, 1, 0, 0, 0, 1], [1, 0, 0, 0, 0, 1]] if phased else np.eye(6)[[4, 3]]
    with bgen.BgenWriter(tmp_path / "g.bgen", 2, samples=["a", "b"]) as writer:
        genotypes = np.array(chances, float)
        writer.add_variant("v", ".", "01", 5, ["A", "C", "G"], genotypes, phased=phased)
    assert list(by_id(open_genotypes(tmp_path / "g.bgen")).values()) == [[1, 0], [1, 1]]


@pytest.mark.parametrize("kind", ["bed", "pgen", "bgen"])
def test_males_are_haploid_on_x(tmp_path, kind):
    records = [
        "1 1 u A C . GT 1/1 0/1 0/0",
        "X 5000000 v A C . GT 1 1/1 0",
        "X 5000001 w A C . GT . 0/1 1",
    ]
    vcf = write_vcf(tmp_path / "g.vcf", records)
    (tmp_path / "sex.psam").write_text("#IID SEX\na 1\nb 2\nc 1\n")
    converted = convert(vcf, kind, "--psam", tmp_path / "sex.psam")
    assert_same(open_genotypes(converted), open_genotypes(vcf))


@pytest.mark.parametrize("kind", ["bed", "pgen", "bgen"])
def test_truncation_is_an_error(vcf, kind, capfd):
    path = convert(vcf, kind)
    content = path.read_bytes()
    for size in (len(content) - 1, len(content) - 3, len(content) // 2, 7):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="truncated"):
            open_genotypes(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("kind", "module"), [("pgen", "pgenlib"), ("bgen", "bgen")])
def test_a_missing_extra_is_named(vcf, kind, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '.\[{kind}\]'"):
        open_genotypes(convert(vcf, kind))
