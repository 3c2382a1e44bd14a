import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import locusfit as lf
from locusfit.io.genotypes.open import open_copy_numbers
from locusfit.io.table.tables import read_table
from locusfit.report.scan_comparisons import snps_and_cnvs

N = 160
SAMPLES = [f"s{k:03}" for k in range(N)]
GENES = ["snp", "cnv", "both", "none", "shadow", "twin", "no_cnv", "no_snp"]
SETTINGS = {"permutations": 300, "gene_alpha": 0.002, "transform": "none", "report": False}


def bed(ids, chrom, start, end, values, samples=SAMPLES):
    spans = pl.DataFrame({"#chr": chrom, "start": start, "end": end, "id": ids})
    return spans.hstack(pl.DataFrame(np.array(values, float), list(samples), orient="row"))


@pytest.fixture(scope="module")
def planted():
    """A gene, six SNPs and a CNV on each chromosome. In `shadow`, the CNV only follows a SNP."""
    rng = np.random.default_rng(1)
    snps = rng.binomial(2, 0.4, (8, 6, N))
    cnvs, age = 1 + rng.binomial(3, 0.4, (8, N)), rng.normal(size=N)
    cnvs[4], cnvs[5] = np.where(rng.random(N) < 0.3, cnvs[4], snps[4, 2] + 1), 2 - snps[5, 2]
    y = rng.normal(size=(8, N)) + age
    y += np.c_[[1, 0, 1, 0, 2, 0, 1, 0]] * snps[:, 2] + np.c_[[0, 1, 1, 0, 0, 1, 0, 1]] * cnvs
    y[2, :7] = np.nan
    chrom = [str(k + 1) for k in range(8)]
    sites = pl.DataFrame(
        [(f"{GENES[g]}{k}", chrom[g], 1000 * (k + 1)) for g in range(7) for k in range(6)],
        ["variant_id", "chrom", "pos"],
        orient="row",
    )
    inputs = {
        "genotypes": lf.ArrayGenotypes(sites, snps[:7].reshape(-1, N), SAMPLES),
        "phenotypes": bed(GENES, chrom, 2000, 2001, y),
        "covariates": pl.DataFrame({"sample": SAMPLES, "age": age}),
        "cnv": bed([f"c_{g}" for g in GENES], chrom, 100, 900, cnvs)
        .filter(pl.col("id") != "c_no_cnv")
        .drop(SAMPLES[-10:]),
    }
    return inputs, snps, cnvs, y, age


def summary(folder, inputs, **options):
    lf.map_cis(lf.read_study(**inputs), folder, **SETTINGS | options)
    return read_table(folder / "snp_and_cnv.tsv"), read_table(folder / "genes.tsv")


def test_planted_effects_and_full_fits(planted, tmp_path):
    inputs, snps, cnvs, y, age = planted
    table = summary(tmp_path, inputs)[0]
    rows = {row["phenotype_id"]: row for row in table.iter_rows(named=True)}
    assert list(table["effect"]) == ["snp", "cnv", "both", "none", "both", "both", "snp", "cnv"]
    assert list(table["cnv_survives"]) == [None, "true", "true", None, "false", "false", None, None]
    assert (rows["twin"]["tag_id"], rows["twin"]["tag_r2"]) == ("twin2", pytest.approx(1))
    assert rows["shadow"]["tag_r2"] == pytest.approx(
        np.corrcoef(snps[4, 2, :-10], cnvs[4, :-10])[0, 1] ** 2
    )

    def fit(*columns):
        return sm.OLS(y[2, 7:-10], np.column_stack([np.ones(N), age, *columns])[7:-10]).fit()

    both, joint = rows["both"], fit(snps[2, 2], cnvs[2])
    assert (both["snp_id"], both["cnv_id"], both["n"]) == ("both2", "c_both", N - 17)
    expected = [1 - each.ssr / fit().ssr for each in (fit(snps[2, 2]), fit(cnvs[2]), joint)]
    np.testing.assert_allclose([both[f"{k}_r2"] for k in ("snp", "cnv", "joint")], expected)
    given = [both["snp_pval_given_cnv"], both["cnv_pval_given_snp"]]
    np.testing.assert_allclose(given, joint.pvalues[2:])
    assert "2 genes with a SNP effect only" in (tmp_path / "run.json").read_text()


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ({"populations": dict(zip(SAMPLES, "A" * 2 + "BC" * 79, strict=True))}, {}),
        ({}, {"model": "dominant", "transform": "residual-normal"}),
        ({}, {"model": "genotypic"}),
        ({}, {"test": "spearman"}),
        ({"interaction": pl.DataFrame({"id": SAMPLES, "x": np.arange(N) % 2})}, {}),
    ],
)
def test_each_option_gives_the_r2_of_the_scan(planted, tmp_path, more, options):
    table, genes = summary(tmp_path, planted[0] | more, permutations=60, **options)
    assert len(table) * 2 == len(genes)
    for kind, gene in (("snp", "no_cnv"), ("cnv", "no_snp")):
        expected = genes.filter(variant_type=kind, phenotype_id=gene)["r2"]
        np.testing.assert_allclose(table.filter(phenotype_id=gene)[f"{kind}_r2"], expected)


def test_a_group_has_both_effects_where_two_phenotypes_share_them(planted, tmp_path):
    inputs, snps, cnvs, _, age = planted
    y = np.random.default_rng(2).normal(size=(4, N)) + age
    y += [2 * snps[0, 2], 2 * cnvs[0], 2 * snps[0, 2], 2 * cnvs[0]]
    more = {"phenotypes": bed(list("abcd"), "1", 2000, 2001, y), "groups": {"a": "c", "b": "c"}}
    table = summary(tmp_path, inputs | more)[0]
    assert list(table["effect"]) == ["snp", "cnv", "snp", "cnv"]
    assert list(table["group_effect"]) == ["both", "both", "snp", "cnv"]
    assert list(table["cnv_survives"]) == [None, "true", None, "true"]
    assert lf.load_result(tmp_path).run["findings"][0]["message"] == (
        "1 group with a SNP effect only, 1 with a CNV effect only, 1 with both."
    )
    shown = snps_and_cnvs(lf.load_result(tmp_path))[0]
    assert [row[1] for row in shown.rows] == ["1", "1", "1", "0"]


def test_trans_fits_distant_leads_together(planted, tmp_path):
    inputs, _, _, y, _ = planted
    near = summary(tmp_path / "cis", inputs)[0].filter(pl.col("phenotype_id").is_in(GENES[:3]))
    moved = inputs | {"phenotypes": bed(GENES[:3], "9", [1, 2, 3], [2, 3, 4], y[:3])}
    far = lf.map_trans(lf.read_study(**moved), tmp_path / "trans", **SETTINGS).snp_and_cnv
    assert list(far["effect"]) == ["snp", "cnv", "both"]
    numbers = ["snp_r2", "cnv_r2", "joint_r2", "cnv_pval_given_snp", "tag_r2"]
    np.testing.assert_allclose(far[numbers].row(2), near[numbers].row(2))


def test_an_effect_planted_in_fractional_copy_numbers(shared):
    path = shared / "data/formats/vcf_sv/lumpy_ceph1463.vcf.gz"
    with gzip.open(path, "rt") as file:
        header, *records = (line.split() for line in file if not line.startswith("##"))
    copies = {
        record[2]: np.array(
            [float(call.split(":")[record[8].split(":").index("CN")]) for call in record[9:]]
        )
        for record in records[:2]  # two calls of one event, which differ in the fourth decimal
    }
    (chrom, pos, name), samples, rng = records[0][:3], header[9:], np.random.default_rng(0)
    y, pos = copies[name] / copies[name].std() + rng.normal(0, 0.1, len(samples)), int(pos)
    site = pl.DataFrame({"variant_id": ["rs1"], "chrom": chrom, "pos": pos})
    snps = lf.ArrayGenotypes(site, rng.binomial(2, 0.5, (1, len(samples))), samples)
    study = lf.read_study(snps, bed(["a"], chrom, pos, pos + 1, [y], samples), cnv=path)
    found = lf.map_cis(study, **SETTINGS)
    effect, lead = found.snp_and_cnv["effect", "cnv_id"].row(0)
    slope = found.genes.filter(variant_type="cnv")["slope"].item()
    assert (effect, slope) == ("cnv", pytest.approx(np.polyfit(copies[lead], y, 1)[0], rel=1e-5))


@pytest.mark.parametrize("name", ["gatk_gcnv_1kg_clustered", "gatk_sv_1kg_chr22_chrY"])
def test_the_guide_on_effects_planted_in_real_calls(shared, cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("cnv.vcf.gz").symlink_to(shared / f"data/formats/vcf_sv/{name}.vcf.gz")
    source, rng = open_copy_numbers("cnv.vcf.gz"), np.random.default_rng(0)
    samples = source.samples
    block = source.read(next(iter(source.variant_counts)), 0, 10**9, np.arange(len(samples)))
    row = int(np.nan_to_num(block.values.var(1)).argmax())
    site, copies = block.sites.row(row, named=True), block.values[row]
    snps = rng.binomial(2, 0.3, (5, len(samples)))
    ids, pos = [f"rs{k}" for k in range(5)], site["pos"] + np.arange(5)
    genotypes = bed(ids, site["chrom"], pos, pos, snps, samples).drop("end")
    genotypes.select(
        "id", pl.col("#chr").alias("chrom"), pl.col("start").alias("pos"), *samples
    ).write_csv("snps.tsv", separator="\t")
    y = rng.normal(size=(3, len(samples))) + np.c_[[1, 1, 0]] * copies / copies.std()
    y[1] += 1.5 * snps[3]
    bed(["a", "b", "c"], site["chrom"], pos[0], pos[1], y, samples).write_csv(
        "expression.bed", separator="\t"
    )
    quickly = ("--permutations", 300, "--gene-alpha", 0.002, "--no-report")
    inputs = ("snps.tsv", "expression.bed", "--cnv", "cnv.vcf.gz")
    assert cli("cis", *inputs, "-o", "results", *quickly).status == 0
    table = read_table("results/snp_and_cnv.tsv")
    assert list(table["effect"]) == ["cnv", "both", "none"]
    assert list(table["cnv_survives"]) == ["true", "true", None]
    assert (table["cnv_id"][0], table["snp_id"][1]) == (site["variant_id"], "rs3")


def test_ancestry_does_not_tag_a_cnv(tmp_path):
    """The first SNP marks the population, and the second is linked to the CNV in both."""
    rng, second = np.random.default_rng(0), np.arange(N) % 2
    own = rng.binomial(2, 0.3, N)
    snps = np.array([rng.binomial(2, 0.04 + 0.92 * second), own])
    cnv = np.where(rng.random(N) < 0.3, rng.binomial(2, 0.3, N), own) + 3 * second
    sites = pl.DataFrame({"variant_id": ["marker", "linked"], "chrom": "1", "pos": [1000, 2000]})
    inputs = {
        "genotypes": lf.ArrayGenotypes(sites, snps, SAMPLES),
        "phenotypes": bed(["gene"], "1", 2000, 2001, [2 * cnv + rng.normal(size=N)]),
        "cnv": bed(["c"], "1", 100, 900, [cnv]),
        "populations": pl.DataFrame(
            {"sample": SAMPLES, "population": np.array(["A", "B"])[second]}
        ),
    }
    row = summary(tmp_path, inputs, gene_alpha=0.01)[0].filter(population="pooled").to_dicts()[0]
    within = [sm.OLS(x, sm.add_constant(second)).fit().resid for x in (own, cnv)]
    assert np.corrcoef(snps[0], cnv)[0, 1] ** 2 > 0.7
    assert (row["tag_id"], row["tag_r2"]) == (
        "linked",
        pytest.approx(np.corrcoef(within)[0, 1] ** 2),
    )
