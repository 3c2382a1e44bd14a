"""Colocalisation against R's coloc, and against simulations with a known answer."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special

import locusfit as lf
from locusfit.io.genotypes.write import write_vcf
from locusfit.qtl.gwas.posteriors import (
    HYPOTHESES,
    Priors,
    log_bayes_factors,
    posteriors,
    under_other_priors,
)
from tests.qtl.gwas.studies import COHORT, layouts, turned, world

PRIORS = Priors(1e-4, 1e-4, 1e-5)


def reference(shared, name):
    return pl.read_csv(
        shared / "reference/coloc" / name,
        separator="\t",
        null_values="NA",
        infer_schema_length=None,
    )


@pytest.fixture(scope="module")
def scan():
    return lf.map_cis(world().study(), permutations=0)


@pytest.fixture(scope="module")
def found(scan):
    return lf.coloc(scan, world().gwas())


@pytest.fixture(scope="module")
def geuvadis(shared):
    data = shared / "data/geuvadis"
    study = lf.read_study(
        data / "genotypes.vcf.gz", data / "expression.int.bed.gz", data / "covariates.txt.gz"
    )
    return lf.map_cis(study, permutations=0, transform="none")


def h4(result, gene, method="abf"):
    return result.table.filter(phenotype_id=gene, method=method)["pp_h4"].max()


def test_the_same_statistics_give_the_posteriors_of_r(shared):
    genes = reference(shared, "abf_genes.tsv.gz")
    for (trait, gene), part in reference(shared, "abf_variants.tsv.gz").group_by("trait", "gene"):
        beta, se, p, maf, slope, slope_se = part[:, 3:9].to_numpy().T
        z, variance, share = beta / se, se**2, 5913 / 14742
        if trait == "t1d":
            z, variance = (
                special.ndtri(p / 2),
                1 / (2 * 14742 * maf * (1 - maf) * share * (1 - share)),
            )
        first = log_bayes_factors(z, variance, 0.15 if trait == "height" else 0.2)
        ours, shares = posteriors(
            first, log_bayes_factors(slope / slope_se, slope_se**2, 0.15), PRIORS
        )
        np.testing.assert_allclose(
            ours, genes.filter(trait=trait, gene=gene)[HYPOTHESES].row(0), atol=1e-6
        )
        np.testing.assert_allclose(shares, part["pp_h4"], atol=1e-6)


def test_pairs_of_signals_combine_as_in_r(shared):
    factors = reference(shared, "susie_log_bf.tsv.gz")
    for pair in reference(shared, "susie_pairs.tsv").to_dicts():
        own = factors.filter(trait=pair["trait"], gene=pair["gene"])
        sides = (own[f"{side}_{pair[f'{side}_effect']}"].to_numpy() for side in ("gwas", "eqtl"))
        ours = posteriors(*sides, Priors(1e-4, 1e-4, 5e-6))[0]
        np.testing.assert_allclose(ours, [pair[h] for h in HYPOTHESES], atol=1e-6)


@pytest.mark.parametrize(
    ("trait", "file", "options", "gene", "expected"),
    [
        (
            "t1d",
            "t1d_cooper.tsv.gz",
            {"samples_gwas": 14742, "cases": 5913},
            "ENSG00000100385.9",
            0.98,
        ),
        ("height", "height_ukb.fastGWA.gz", {}, "ENSG00000183741.7", 0.999),
        ("lupus", "lupus_ube2l3.tsv.gz", {}, "ENSG00000161180.6", 0.89),
    ],
)
def test_published_studies_end_to_end(shared, geuvadis, trait, file, options, gene, expected):
    result = lf.coloc(geuvadis, shared / "data/gwas_chr22" / file, pval=1, **options)
    theirs = reference(shared, "abf_genes.tsv.gz").filter(trait=trait)
    both = result.table.filter(method="abf", status="ok").join(
        theirs, left_on="phenotype_id", right_on="gene"
    )
    assert len(both) == len(theirs) and (both["num_var"] == both["variants"]).all()
    assert (both["pp_h4"] - both["pp_h4_right"]).abs().max() < 0.03
    assert h4(result, gene) == pytest.approx(expected, abs=0.01)


def test_lupus_signals_agree_with_susie_in_r(shared, geuvadis):
    gwas = shared / "data/gwas_chr22/lupus_ube2l3.tsv.gz"
    result = lf.coloc(geuvadis, gwas, p12=5e-6, genes=["ENSG00000161180", "ENSG00000100023.13"])
    assert h4(result, "ENSG00000161180.6", "susie") == pytest.approx(0.751, abs=0.1)
    assert result.table.filter(phenotype_id="ENSG00000100023.13")["pp_h3"].min() > 0.99


def test_a_strong_signal_without_a_pure_set_is_still_compared(shared, geuvadis):
    """Two variants with r = 0.4 vie to be CBX6's main eQTL."""
    gwas = shared / "data/gwas_chr22/height_ukb.fastGWA.gz"
    table = lf.coloc(geuvadis, gwas, genes=["ENSG00000183741"]).table
    assert table.filter(gwas_signal=1, eqtl_signal=1)["pp_h4"].item() > 0.99


def test_shared_distinct_and_second_signals(found):
    assert h4(found, "shared") > 0.9 and h4(found, "distinct") < 0.01 and h4(found, "none") < 0.5
    assert h4(found, "second") < 0.1 and h4(found, "second", "susie") > 0.9
    assert dict(found.shared["phenotype_id", "direction"].rows()) == {"shared": 1, "second": -1}
    assert not found.table["ld_mismatch"].any()


@pytest.mark.parametrize("name", ["saige", "metal", "regenie", "other strand", "every row twice"])
def test_another_layout_gives_the_same_result(scan, found, name):
    assert_frame_equal(lf.coloc(scan, layouts(world().gwas())[name]).table, found.table)


def test_the_units_of_either_study_hardly_matter(scan, found):
    in_grams = world().gwas().with_columns(pl.col("beta", "se") * 1000)
    assert h4(lf.coloc(scan, in_grams, sd_gwas=1000), "none") == pytest.approx(h4(found, "none"))
    assert h4(lf.coloc(scan, in_grams), "none") == pytest.approx(h4(found, "none"), abs=0.002)
    expression = world().expression.with_columns(pl.col("^S.*$") * 50)
    raw = lf.map_cis(world().study(expression=expression), permutations=0, transform="none")
    assert h4(lf.coloc(raw, world().gwas()), "none") == pytest.approx(h4(found, "none"), abs=0.01)


def test_p_values_alone(scan, found):
    table = world().gwas()
    table = table.select("chrom", "pos", p=2 * special.ndtr(-(table["beta"] / table["se"]).abs()))
    with pytest.raises(lf.InputError, match="--samples-gwas"):
        lf.coloc(scan, table)
    result = lf.coloc(scan, table, samples_gwas=4000)
    assert h4(result, "none") == pytest.approx(h4(found, "none"), abs=0.01)
    assert result.table["direction"].count() == 0 and "susie" not in result.table["method"]
    zero = table.with_columns(p=pl.when(pl.col("p") > 1e-15).then("p").otherwise(0))
    assert set(lf.coloc(scan, zero, samples_gwas=4000).table["status"]) == {"gwas_pval_is_zero"}


def test_a_wrong_allele_near_the_lead_makes_no_signal(scan, found):
    proxy = found.variants.filter(pl.col("ld_r2").is_between(0.4, 0.99), phenotype_id="shared")
    wrong = pl.col("variant_id") == proxy["variant_id"][0]
    gwas = world().gwas().with_columns(beta=pl.when(wrong).then(-pl.col("beta")).otherwise("beta"))
    result = lf.coloc(scan, gwas)
    assert "susie" not in result.table["method"] and result.table["ld_mismatch"].sum() == 3
    assert [each["kind"] for each in result.run["findings"]] == ["ld_mismatch"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pos": pl.col("pos") + 35_123}, "different genome builds"),
        ({"pos": pl.col("pos") - 1}, "off by one base"),
        ({"chrom": pl.lit("7")}, "covers no region"),
        ({"effect_allele": pl.lit("1"), "other_allele": pl.lit("2")}, "other alleles"),
    ],
)
def test_another_build_is_refused(scan, change, message):
    with pytest.raises(lf.InputError, match=message):
        lf.coloc(scan, world().gwas().with_columns(**change))


def test_several_traits_in_one_file_are_refused(scan):
    both = pl.concat([world().gwas(), world().gwas(world().trait(seed=1))])
    with pytest.raises(lf.InputError, match="several traits"):
        lf.coloc(scan, both)


def test_ids_bridge_builds(scan, found):
    moved = world().gwas().with_columns(pl.col("pos") + 35_123)
    assert_frame_equal(lf.coloc(scan, moved, by_id=True).table, found.table)


def test_other_ids_and_no_positions_are_refused(scan):
    with pytest.raises(lf.InputError, match="shares none with the genotypes: it has rs0, rs1"):
        lf.coloc(scan, pl.DataFrame({"SNP": ["rs0", "rs1"], "beta": 1.0, "se": 1.0}))


def test_every_row_is_accounted_for(scan):
    gwas = turned(world().gwas(), pl.int_range(pl.len()) < 10)
    extra = gwas.tail(3).with_columns(pl.col("pos") + 1), gwas.head(2).with_columns(se=0.0)
    counts = lf.coloc(scan, pl.concat([gwas, *extra])).run["gwas"]["variants"]
    assert sum(counts.values()) == len(gwas) + 5 and counts["no usable statistic"] == 2


def test_a_null_gwas_tries_no_gene(scan, tmp_path):
    result = lf.coloc(scan, world().gwas(world().trait(effect=0)), tmp_path)
    assert lf.load_coloc(tmp_path).table.is_empty() and "Raise --pval" in str(result)
    assert "report_error" not in result.run


def test_other_priors_need_no_new_run(scan, found):
    before, after = (
        x.table[HYPOTHESES].row(0) for x in (found, lf.coloc(scan, world().gwas(), p12=1e-7))
    )
    np.testing.assert_allclose(
        under_other_priors(np.array(before), 1e-5, np.array([1e-7]))[0], after
    )


def test_statistics_are_those_of_the_scan_under_any_model():
    names = world().expression.columns[4:][:COHORT]
    expression = world().expression.with_columns(
        pl.lit(None, pl.Float64).alias(x) for x in names[:9]
    )
    populations = pl.DataFrame({"sample": names, "population": ["a", "b"] * (COHORT // 2)})
    study = world().study(expression=expression, populations=populations)
    scan = lf.map_cis(study, permutations=0, all_pairs=True, kinship="always")
    result = lf.coloc(scan, world().gwas())
    both = result.variants.join(scan.pairs, ["phenotype_id", "population", "variant_id"])
    assert len(both) == len(scan.pairs) and set(result.table["population"]) == {"a", "b", "pooled"}
    for name in ("slope", "slope_se", "mlog10p"):
        np.testing.assert_allclose(both[name], both[f"{name}_right"], rtol=1e-6, atol=1e-9)


def test_counts_in_contexts(tmp_path):
    made, rng = world(), np.random.default_rng(0)
    names = made.expression.columns[4:][:COHORT]
    effect = 0.5 * made.calls[made.causal["shared"], :COHORT]
    for context, active in (("on", 1), ("off", 0)):
        means = np.exp(3 + np.outer([active, 0, 0, 0], effect) + rng.normal(0, 0.3, (4, COHORT)))
        counts = pl.DataFrame(rng.poisson(means), names, orient="row")
        made.expression[:, :4].hstack(counts).write_csv(tmp_path / f"{context}.bed", separator="\t")
    sizes = pl.DataFrame({"sample": names, "size": 1e6})
    study = made.study(expression=tmp_path / "{context}.bed", library_sizes=sizes)
    result = lf.coloc(lf.map_cis(study, family="negbin", permutations=0), made.gwas())
    assert result.shared["phenotype_id", "context"].rows() == [("shared", "on")]
    assert result.table.filter(method="susie", context="on")["pp_h4"].max() > 0.9
    assert result.plot("shared", context="off").axes


def test_the_command_and_its_inputs(cli, tmp_path, found, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = world()
    write_vcf(
        tmp_path / "g.vcf.gz",
        made.sites,
        made.calls[:, :COHORT],
        made.expression.columns[4:][:COHORT],
    )
    made.expression[:, : 4 + COHORT].write_csv("e.bed", separator="\t")
    made.gwas().rename({"se": "noise"}).write_csv("gwas.csv")
    assert (
        cli("cis", "g.vcf.gz", "e.bed", "--permutations", 0, "--no-report", "-o", "cis").status == 0
    )
    command = "coloc", "cis", "gwas.csv", "--column", "se=noise", "-o", "out"
    assert "2 of 4 genes tried" in cli(*command).err
    loaded = lf.load_coloc("out")
    assert_frame_equal(loaded.table, found.table)
    assert "report.html" in loaded.run["files"]
    assert cli("plot", "out", "second").status == 0 and (tmp_path / "second.png").exists()
    assert "The closest are shared" in cli("plot", "out", "sharde").err
    (tmp_path / "moved").mkdir()
    (tmp_path / "e.bed").rename("moved/e.bed")
    assert (
        "moved or changed" in cli(*command).err and cli(*command, "--inputs", "moved").status == 0
    )
    assert "already holds a result of `cis`" in cli(*command[:-1], "cis").err


def test_sparse_markers_give_no_answer_and_not_a_negative_one(scan, found):
    sparse = lf.coloc(scan, world().gwas().gather_every(40), pval=1)
    assert set(sparse.table["status"]) == {"few_shared_variants"}
    assert str(sparse).startswith("There is no answer for the")
    assert "needs 50 variants" in str(sparse) and "needs 50 variants" not in str(found)
