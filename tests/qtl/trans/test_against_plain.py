"""The trans scan against least squares on every pair, and against shuffles done one by one."""

from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from locusfit import ArrayGenotypes
from locusfit.parallel import Workers
from locusfit.qtl.options import TransOptions
from locusfit.qtl.tools.simulate import simulate_study
from locusfit.qtl.trans import (
    gapped,
    null_groups,
    phenotypes,
    plan,
    projected,
    scan as scan_module,
)
from locusfit.qtl.trans.hotspots import JointPermutations
from locusfit.qtl.trans.plan import TransPlan
from locusfit.qtl.trans.projected import ProjectedSearch
from locusfit.qtl.trans.run import map_trans
from tests.qtl import plain

REACH, VARIANTS, PER_CHROMOSOME = 20_000, 200, 140
CHROM = np.where(np.arange(VARIANTS) < PER_CHROMOSOME, "1", "2")
POS = 1000 * (np.arange(VARIANTS) + 1)


@pytest.fixture(scope="module")
def toy():
    toy = plain.Toy.make(variants=VARIANTS, genes=14)
    toy.values[1] += 2 * toy.calls[toy.causal(12)]
    toy.calls[::7, 3] = np.nan
    return toy


def study_of(toy, **arguments):
    sites = toy.sites.with_columns(chrom=CHROM)
    return toy.study(genotypes=toy.genotypes(sites), **arguments)


def scan(toy, study=None, **options):
    defaults = {"exclude_cis": REACH, "permutations": 0, "pval": 0.02, "maf": 0}
    return map_trans(study or study_of(toy), **defaults | options)


def distant(toy, gene):
    return (CHROM != "1") | (np.abs(POS - toy.tss[gene]) > REACH)


def is_tested(g, model):
    g = g[~np.isnan(g)]
    minor = np.rint(2 - g if g.mean() > 1 else g).astype(int)
    if model in plain.CODES:
        return np.bincount(np.take(plain.CODES[model], minor), minlength=2).min() >= 5
    return np.sum(minor > 0) >= 5


def plain_pvalues(toy, ys, seen=slice(None), model="additive", test="pearson"):
    """Variants by columns of `ys`. 2 for a variant that is not tested."""
    return np.array(
        [
            plain.f_test(ys, plain.model_columns(g, model, test), toy.covariates[seen])
            if is_tested(g, model)
            else np.full(ys.shape[1], 2.0)
            for g in toy.calls[:, seen]
        ]
    )


def assert_gene_agrees(toy, result, gene, p):
    p = np.where(distant(toy, gene), p, 2)
    pairs, lead = (t.filter(phenotype_id=f"g{gene}") for t in (result.pairs, result.genes))
    assert pairs["variant_id"].to_list() == [f"v{k}" for k in np.flatnonzero(p <= 0.02)]
    np.testing.assert_allclose(pairs["pval_nominal"], p[p <= 0.02], rtol=1e-8)
    assert lead["variant_id"].item() == f"v{np.argmax(p <= p.min() * (1 + 1e-9))}"
    assert lead["pval_nominal"].item() == pytest.approx(p.min(), rel=1e-8)
    assert lead["num_var"].item() == np.sum(p <= 1)


@pytest.mark.parametrize(
    ("model", "test", "dosages"),
    [
        ("additive", "pearson", False),
        ("additive", "pearson", True),
        ("additive", "spearman", False),
        ("recessive", "pearson", False),
        ("genotypic", "pearson", False),
    ],
)
def test_pairs_and_leads(toy, model, test, dosages):
    if dosages:
        noise = np.random.default_rng(0).uniform(0, 0.1, toy.calls.shape)
        toy = toy.but(calls=np.abs(toy.calls - noise))
    result = scan(toy, model=model, test=test)
    ys = np.column_stack([plain.transformed(y, toy.covariates) for y in toy.values])
    if test == "spearman":
        ys = ys.argsort(0).argsort(0).astype(float)
    for gene, p in enumerate(plain_pvalues(toy, ys, model=model, test=test).T):
        assert_gene_agrees(toy, result, gene, p)
    assert (result.pairs["start_distance"].is_null() == (result.pairs["chrom"] == "2")).all()
    assert result.significant_pairs is None
    assert result.hotspots["pval"].is_null().all()


def test_the_null_leaves_out_each_genes_own_region(toy):
    genes = scan(toy, permutations=200, hotspot_permutations=0).genes
    scores = np.sort(plain.transformed(toy.values[0], toy.covariates))
    null = plain_pvalues(toy, scores[plain.orders(np.zeros(len(scores)))])
    expected = [
        plain.permutation_p(p, null[distant(toy, gene)].min(0))
        for gene, p in enumerate(genes["pval_nominal"])
    ]
    np.testing.assert_allclose(genes["pval_perm"], expected)


def test_missing_values_and_ties_get_their_own_null(toy):
    toy = toy.but(values=toy.values.copy())
    toy.values[3, ::5] = np.nan
    toy.values[5] = np.maximum(toy.values[5], np.median(toy.values[5]))
    result = scan(toy, permutations=200, transform="rank-normal", hotspot_permutations=2)
    assert result.run["analyses"][0]["null_families"] == 3
    for gene in (3, 5):
        seen = ~np.isnan(toy.values[gene])
        y = plain.normal_scores(toy.values[gene, seen])
        order = plain.restricted(plain.orders(np.zeros(len(seen))), seen)
        p = plain_pvalues(toy, np.c_[y, np.sort(y)[order]], seen)
        assert_gene_agrees(toy, result, gene, p[:, 0])
        smallest = p[distant(toy, gene)].min(0)
        expected = plain.permutation_p(smallest[0], smallest[1:])
        assert result.genes["pval_perm"][gene] == pytest.approx(expected)


@pytest.mark.parametrize(("maf", "dosages"), [(0, False), (0.1, False), (0.1, True)])
def test_every_gene_has_its_own_gaps(toy, maf, dosages):
    rng = np.random.default_rng(5)
    calls = np.where(rng.random(toy.calls.shape) < 0.03, np.nan, toy.calls)
    calls[:70] = toy.calls[:70]
    for row in calls[3::4]:  # rare, so that gaps decide the filters and take much of the variance
        row[rng.permutation(80)[rng.integers(8, 30) :]] = 0
    if dosages:
        calls = np.abs(calls - rng.uniform(0, 0.1, calls.shape))
    values = np.where(rng.random(toy.values.shape) < 0.12, np.nan, toy.values)
    toy = toy.but(calls=calls, values=values)
    result = scan(toy, maf=maf, transform="rank-normal", kinship="none")
    for gene, y in enumerate(toy.values):
        seen = ~np.isnan(y)
        p = plain_pvalues(toy, plain.normal_scores(y[seen])[:, None], seen)[:, 0]
        af = np.nanmean(calls[:, seen], axis=1) / 2
        assert_gene_agrees(toy, result, gene, np.where(np.minimum(af, 1 - af) < maf - 1e-12, 2, p))


def test_updates_for_gaps_equal_a_design_for_each_pattern(monkeypatch):
    simulation, rng = simulate_study(120, 1500, 150), np.random.default_rng(0)
    values = simulation.expression[:, 4:].to_numpy()
    values = np.where(rng.random(values.shape) < 0.05, np.nan, values)
    expression = simulation.expression[:, :4].hstack(pl.DataFrame(values, simulation.samples))
    study = simulation.study(phenotypes=expression)
    options = {"pval": 1e-4, "exclude_cis": 20_000, "permutations": 128, "hotspot_permutations": 0}
    monkeypatch.setattr(gapped, "_TILE_VALUES", 1 << 15)
    updated = map_trans(study, **options)
    monkeypatch.setattr(phenotypes, "_WORTH_A_DESIGN", 1)
    monkeypatch.setattr(phenotypes, "_DIRECTIONS_PER_DESIGN", 0)
    apart = map_trans(study, **options)
    assert len(updated.significant_pairs)
    for name in ("genes", "pairs", "significant_pairs"):
        assert_frame_equal(getattr(updated, name), getattr(apart, name), rel_tol=1e-7)


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({"kinship": "always"}, "hard"),
        ({"kinship": "always", "model": "dominant"}, "dosages"),
        ({"model": "dominant"}, "hard"),
        ({"model": "recessive"}, "haploid"),
        ({"model": "genotypic"}, "hard"),
        ({"model": "genotypic"}, "dosages"),
        ({"test": "spearman"}, "hard"),
        ({"test": "spearman", "kinship": "always"}, "haploid"),
        ({}, "haploid"),
        ({}, "cnv"),
    ],
)
def test_projecting_gaps_equals_a_design_for_each_pattern(monkeypatch, options, calls):
    simulation, rng = simulate_study(120, 1500, 24, chromosomes=1), np.random.default_rng(0)
    values = simulation.expression[:, 4:].to_numpy() + simulation.calls[::9].mean(0) * 8
    values[rng.random(values.shape) < rng.choice([0.01, 0.1, 0.4], (24, 1))] = np.nan
    expression = simulation.expression[:, :4].hstack(pl.DataFrame(values, simulation.samples))
    counts, males = simulation.calls.astype(np.float32), np.arange(120) < 50
    if calls == "haploid":
        counts[:, males] = 2 * (counts[:, males] > 0)
    if calls == "dosages":
        counts = np.abs(counts - rng.uniform(0, 0.2, counts.shape).astype(np.float32))
    counts[::2][rng.random(counts[::2].shape) < 0.1] = np.nan
    if calls != "dosages":
        counts = np.nan_to_num(counts, nan=-1).astype(np.int8)
    source = ArrayGenotypes(simulation.sites, counts, simulation.samples)
    if calls == "haploid":
        read = source.read
        monkeypatch.setattr(
            type(source),
            "read",
            lambda _, *where: replace(b := read(*where), haploid=np.tile(males, (len(b), 1))),
        )
    cnv = None
    if calls == "cnv":
        numbers = np.where(counts[::5] < 0, np.nan, 2 + counts[::5] * rng.choice([1, 2], 120))
        spans = simulation.sites[::5].select(
            pl.col("chrom").alias("#chr"), start="pos", end=pl.col("pos") + 30_000, id="variant_id"
        )
        cnv = spans.hstack(pl.DataFrame(numbers, simulation.samples, orient="row"))
    study = simulation.study(genotypes=source, phenotypes=expression, cnv=cnv)
    options = {"kinship": "none", "maf": 0.08, "pval": 0.05, "exclude_cis": 20_000} | options
    monkeypatch.setattr(projected, "_MOST_DIRECTIONS", 512)
    with mock.patch.object(scan_module, "ProjectedSearch", wraps=ProjectedSearch) as search:
        together = map_trans(study, permutations=0, transform="none", **options)
    assert search.called
    monkeypatch.setattr(phenotypes, "_DIRECTIONS_PER_DESIGN", 0)
    apart = map_trans(study, permutations=0, transform="none", **options)
    if "test" not in options:  # the lead is fitted again, on the same values
        np.testing.assert_allclose(together.genes["slope_raw"], apart.genes["slope"], rtol=1e-7)
        np.testing.assert_allclose(together.genes["r2_raw"], apart.genes["r2"], rtol=1e-7)
    assert len(apart.pairs) > 300
    for name in ("genes", "pairs"):
        assert_frame_equal(getattr(together, name), getattr(apart, name), rel_tol=1e-7)


@pytest.mark.parametrize("kinship", ["none", "always"])
def test_gaps_that_take_a_whole_population_or_leave_few_samples(monkeypatch, kinship):
    simulation, rng = simulate_study(90, 400, 8, chromosomes=1), np.random.default_rng(0)
    values = simulation.expression[:, 4:].to_numpy()
    values[0, :30] = values[1, :29] = values[2, 14:] = values[3, 0] = np.nan
    values[4:][rng.random((4, 90)) < 0.6] = np.nan
    expression = simulation.expression[:, :4].hstack(pl.DataFrame(values, simulation.samples))
    labels = pl.DataFrame({"sample": simulation.samples, "population": ["A"] * 30 + ["B"] * 60})
    study = simulation.study(phenotypes=expression, populations=labels)
    options = {"kinship": kinship, "pval": 0.05, "exclude_cis": 20_000, "permutations": 64}
    together = map_trans(study, hotspot_permutations=0, **options)
    monkeypatch.setattr(phenotypes, "_DIRECTIONS_PER_DESIGN", 0)
    apart = map_trans(study, hotspot_permutations=0, **options)
    for name in ("genes", "pairs"):
        assert_frame_equal(getattr(together, name), getattr(apart, name), rel_tol=1e-6)


@pytest.mark.parametrize(("kinship", "chunks"), [("none", 1), ("always", 25)])
def test_packing_small_contigs_changes_nothing(toy, monkeypatch, kinship, chunks):
    contigs = [f"scaffold{k // 3}" if k >= 20 else "1" for k in range(VARIANTS)]
    sites = toy.sites.with_columns(chrom=np.array(contigs), pos=POS[::-1].copy())
    study = toy.study(genotypes=toy.genotypes(sites))
    options = {"permutations": 128, "hotspot_permutations": 9, "exclude_cis": 100_000}
    packed = scan(toy, study, kinship=kinship, **options)
    monkeypatch.setattr(plan, "_MOST_SMALL_REGIONS", VARIANTS)
    apart = scan(toy, study, kinship=kinship, **options)
    assert packed.run["chunks"]["total"] <= chunks < 60 < apart.run["chunks"]["total"]
    for name in ("genes", "pairs", "hotspots"):
        assert_frame_equal(
            getattr(packed, name), getattr(apart, name), check_row_order=False, rel_tol=1e-3
        )


def test_small_null_groups_take_turns_at_the_permutations(toy, monkeypatch):
    monkeypatch.setattr(null_groups, "_FEWEST_PERMUTATIONS", 512)
    monkeypatch.setattr(null_groups, "_LARGE_GROUP", 0.5)
    toy = toy.but(values=toy.values.copy())
    for gene, share in ((3, 0.4), (5, 0.7)):
        toy.values[gene] = np.maximum(toy.values[gene], np.quantile(toy.values[gene], share))
    genes = scan(toy, permutations=1024, transform="rank-normal", hotspot_permutations=0).genes
    orders = np.hsplit(plain.orders(np.zeros(len(toy.samples)), 1024), 2)
    for gene, order in zip((3, 5), orders, strict=True):
        y = plain.normal_scores(toy.values[gene])
        smallest = plain_pvalues(toy, np.c_[y, np.sort(y)[order]])[distant(toy, gene)].min(0)
        expected = plain.permutation_p(smallest[0], smallest[1:])
        assert genes["pval_perm"][gene] == pytest.approx(expected)


@pytest.mark.parametrize("pval", [1e-12, 0.02])
def test_significant_pairs_do_not_depend_on_pval(toy, pval):
    result = scan(toy, permutations=200, pval=pval, hotspot_permutations=0)
    thresholds = result.genes.filter("significant").select("phenotype_id", "pval_nominal_threshold")
    expected = (
        scan(toy, pval=1)
        .pairs.join(thresholds, "phenotype_id")
        .filter(pl.col("pval_nominal") <= pl.col("pval_nominal_threshold"))
        .drop("pval_nominal_threshold")
    )
    assert "g1" in expected["phenotype_id"]
    order = ["phenotype_id", "variant_id"]
    assert result.significant_pairs.sort(order).equals(expected.sort(order))


def test_hotspots_against_joint_shuffles(toy):
    options = {"hotspot_bin": 50_000, "hotspot_permutations": 30, "pval": 0.02, "maf": 0}
    result = scan(toy, **options)
    planned = TransPlan.of(study_of(toy), TransOptions(**options), Workers(1))
    joint = planned.prepared(Workers(1))[0].joint
    assert isinstance(joint, JointPermutations)
    ys = np.column_stack([plain.transformed(y, toy.covariates) for y in toy.values])
    ys = plain.residual(ys, toy.covariates)
    p = plain_pvalues(toy, np.hstack([ys, *(ys[order] for order in joint.orders)]))
    allowed = np.column_stack([distant(toy, gene) for gene in range(len(toy.values))])
    bins = (POS - 1) // 50_000 + 10 * (CHROM == "2")
    counts = []
    for own in np.split(p, 31, axis=1):
        own = np.where(allowed, own, 2)
        leads = np.argmax(own <= own.min(0) * (1 + 1e-9), axis=0)
        counts.append(np.bincount(bins[leads[own.min(0) <= 0.02]], minlength=20))
    observed, fullest = counts[0][counts[0] > 0], np.max(counts[1:], axis=1)
    assert result.hotspots["num_genes"].to_list() == observed.tolist()
    assert result.hotspots["start"].to_list() == [
        k % 10 * 50_000 + 1 for k in counts[0].nonzero()[0]
    ]
    expected = [(1 + np.sum(fullest >= count)) / 31 for count in observed]
    places = len(np.unique(bins))  # evenly spaced, so equally likely
    scattered = np.minimum(places * stats.binom.sf(observed - 1, observed.sum(), 1 / places), 1)
    np.testing.assert_allclose(result.hotspots["pval"], np.maximum(expected, scattered))


def test_copy_numbers_are_excluded_by_their_whole_span(toy):
    rng = np.random.default_rng(3)
    starts = np.arange(30) * 6000
    ends = starts + rng.integers(1000, 60_000, 30)
    numbers = rng.integers(1, 5, (30, len(toy.samples))).astype(float)
    cnv = pl.DataFrame(
        {"#chr": "1", "start": starts, "end": ends, "id": [f"c{k}" for k in range(30)]}
    ).hstack(pl.DataFrame(numbers, toy.samples, orient="row"))
    result = scan(toy, study_of(toy, cnv=cnv), permutations=200, hotspot_permutations=2)
    genes = result.genes.filter(variant_type="cnv")
    ys = np.column_stack([plain.transformed(y, toy.covariates) for y in toy.values])
    ys = np.c_[ys, np.sort(ys[:, 0])[plain.orders(np.zeros(len(ys)))]]
    p = np.array([plain.f_test(ys, row[:, None], toy.covariates) for row in numbers])
    for gene, row in enumerate(genes.iter_rows(named=True)):
        outside = (ends < toy.tss[gene] - REACH) | (starts + 1 > toy.tss[gene] + REACH)
        smallest = p[outside].min(0)
        assert row["num_var"] == outside.sum()
        assert row["pval_nominal"] == pytest.approx(smallest[gene], rel=1e-8)
        assert row["pval_perm"] == pytest.approx(plain.permutation_p(smallest[gene], smallest[14:]))
    assert (
        set(result.pairs["variant_type"]) == set(result.hotspots["variant_type"]) == {"snp", "cnv"}
    )
