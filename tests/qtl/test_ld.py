import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bed_reader import to_bed

import locusfit as lf
from locusfit.io.table.tables import read_table
from locusfit.qtl.ld import reference
from locusfit.qtl.ld.run import ld
from locusfit.qtl.study import regions
from locusfit.qtl.tools.simulate import simulate_calls

SAMPLES = [f"s{k:02}" for k in range(60)]
IDS, POS = [f"v{k}" for k in range(240)], 1000 * (1 + np.arange(240) % 120)
SITES = pl.DataFrame({"variant_id": IDS, "chrom": ["1"] * 120 + ["2"] * 120, "pos": POS})


def simulated(missing=0.0):
    rng = np.random.default_rng(3)
    calls = simulate_calls(rng, len(IDS), len(SAMPLES))
    calls[::2][rng.random(calls[::2].shape) < missing] = -1
    frame = pd.DataFrame(np.where(calls < 0, np.nan, calls).T, SAMPLES, IDS)
    return lf.ArrayGenotypes(SITES, calls, SAMPLES), frame


def by_pair(table):
    return {(a, b): r2 for a, b, r2 in table["variant_id_a", "variant_id_b", "r2"].rows()}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(reference, "_LARGEST_TILE", 23)
    monkeypatch.setattr(regions, "_MOST_VARIANTS", 40)


@pytest.mark.parametrize("missing", [0, 0.15])
def test_r2_equals_plink(tmp_path, missing):
    if not shutil.which("plink1.9"):
        pytest.skip("needs plink1.9")
    properties = {
        "iid": SAMPLES,
        "sid": IDS,
        "chromosome": list(SITES["chrom"]),
        "bp_position": POS,
    }
    to_bed(tmp_path / "g.bed", simulated(missing)[1].to_numpy(copy=True), properties)
    command = (
        "plink1.9 --bfile g --maf 0.05 --r2 --ld-window 9999 --ld-window-kb 50 "
        "--ld-window-r2 0.1234 --memory 256 --threads 1"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    plink = pd.read_csv(tmp_path / "plink.ld", sep=r"\s+").set_index(["SNP_A", "SNP_B"])["R2"]
    ours = by_pair(ld(tmp_path / "g.bed", window=50_000, maf=0.05, min_r2=0.1234).table)
    assert len(ours) > 200
    assert list(ours) == list(plink.index)
    np.testing.assert_allclose(list(ours.values()), plink, rtol=1e-5)


def test_samples_region_and_maf_against_pandas():
    source, frame = simulated(0.1)
    options = {"samples": SAMPLES[:40], "region": "chr2:11,000-90,000", "maf": 0.1}
    frame = frame.iloc[:40, 130:210]
    frame = frame.loc[:, (frame.mean() / 2).between(0.1 - 1e-12, 0.9 + 1e-12)]
    table = ld(source, frequencies=True, **options).table
    assert list(table["variant_id"]) == list(frame.columns)
    np.testing.assert_allclose(table["af"], frame.mean() / 2)
    assert list(table["n"]) == list(frame.count())
    r = frame.corr()
    pairs = ld(source, min_r2=0, threads=3, **options).table
    assert len(pairs) == np.isfinite(r.to_numpy()[np.triu_indices(len(r), 1)]).sum()
    expected = [r.at[a, b] for a, b in by_pair(pairs)]
    np.testing.assert_allclose(pairs["r"], expected, atol=1e-12)
    assert pairs.equals(ld(source, min_r2=0, threads=1, **options).table)


def test_proxies_are_the_pairs_of_one_variant():
    source = simulated(0.1)[0]
    pairs = by_pair(ld(source, window=30_000).table)
    name = pd.Series([id_ for pair in pairs for id_ in pair]).mode()[0]
    found = ld(source, proxies=name, window=30_000).table
    expected = {b if a == name else a: r2 for (a, b), r2 in pairs.items() if name in (a, b)}
    assert dict(found["variant_id_b", "r2"].rows()) == pytest.approx(expected)
    assert found["r2"].round(10).is_sorted(descending=True)
    assert "v1 (outside --region)" in str(ld(source, proxies="v1", region="2"))


def copy_numbers(frame):
    common = frame.iloc[:, 40:60].var().idxmax()
    noise = np.random.default_rng(0).normal(size=60)
    values = pd.DataFrame([2 - frame[common].to_numpy(), noise, noise * 0, noise], columns=SAMPLES)
    spans = {"#chr": ["chr1", "chr2", "chr2", "chr3"], "start": 40_000, "end": 60_000}
    return pd.DataFrame(spans | {"id": ["del", "noise", "flat", "far"]}).join(values), noise


def test_tags_against_pandas():
    source, frame = simulated(0.1)
    cnv, noise = copy_numbers(frame)
    result = ld(source, cnv=cnv, window=10_000, maf=0)
    rows = {row["cnv_id"]: row for row in result.table.iter_rows(named=True)}
    assert result.table.columns[:3] == ["cnv_id", "tag_id", "r2"]
    near = frame.iloc[:, 150:190]
    r2 = near.loc[:, near.var() > 0].corrwith(pd.Series(noise, SAMPLES)).round(10) ** 2
    assert (rows["noise"]["tag_id"], rows["noise"]["r2"]) == (
        r2.idxmax(),
        pytest.approx(r2.max(), 1e-5),
    )
    assert rows["del"]["r2"] == pytest.approx(1)
    assert (rows["flat"]["status"], rows["far"]["status"]) == ("no_variation", "no_snp_in_window")
    assert result.share_tagged == pytest.approx(1 / 3)
    assert list(ld(source, cnv=cnv, region="1:59000-70000").table["cnv_id"]) == ["del"]


@pytest.mark.parametrize("alleles", ["A <DEL>", "A" * 60 + " A"])
def test_a_deletion_in_the_genotypes_does_not_tag_itself(tmp_path, alleles):
    vcf = tmp_path / "both.vcf"
    vcf.write_text(
        f"""##fileformat=VCFv4.2
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c d
1 100 del {alleles} . . SVTYPE=DEL;END=159 GT 0/0 0/1 1/1 0/1
1 900 snp A G . . . GT 0/0 0/1 0/1 0/0
""".replace(" ", "\t")
    )
    assert ld(vcf, cnv=vcf).table["cnv_id", "tag_id", "r2"].rows() == [
        ("del", "snp", pytest.approx(0.5))
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rows": 10}, "limit of 10 rows"),
        ({"region": "7"}, "They are on 1, 2"),
        ({"region": "1:1-2"}, "No variant passes"),
        ({"samples": ["who"]}, "no sample in common"),
        ({"proxies": "v2400"}, "near matches"),
        ({"proxies": "v1", "frequencies": True}, "Choose one"),
        ({"min_r2": 80}, "--min-r2"),
    ],
)
def test_a_refusal_leaves_no_file(tmp_path, options, message):
    with pytest.raises(lf.InputError, match=message):
        ld(simulated()[0], tmp_path / "ld.tsv", **options)
    assert not list(tmp_path.iterdir())


def test_the_command_writes_each_table(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = simulated()[1]
    ids = ["rs123", *IDS[1:]]
    properties = {"iid": SAMPLES, "sid": ids, "chromosome": ["1"] * 240, "bp_position": POS}
    to_bed("study.bed", frame.to_numpy(copy=True), properties)
    copy_numbers(frame)[0].to_csv("cnv.bed", sep="\t", index=False)
    Path("europeans.txt").write_text("\n".join(SAMPLES[:50]))
    for options in (
        "--window 500000 -o ld.tsv.gz",
        "--frequencies --samples europeans.txt -o frequencies.tsv",
        "--proxies rs123 --min-r2 0.8 -o proxies.tsv",
        "--cnv cnv.bed -o tags.tsv",
    ):
        assert cli("ld", "study.bed", *options.split()).status == 0
    assert by_pair(read_table("ld.tsv.gz")) == pytest.approx(
        by_pair(ld("study.bed", window=500_000).table)
    )
