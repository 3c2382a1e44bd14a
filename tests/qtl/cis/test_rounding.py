"""Inputs on which permutations in int16 could go wrong, against plain ones in float64."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf
from locusfit.qtl.trans import null
from tests.qtl import plain
from tests.qtl.plain import Toy

COUNT, VARIANTS = 1000, 40


def assert_plain_null(calls, y, covariates, **options):
    toy = Toy(calls, y[None], covariates)
    fixed = {"transform": "none", "kinship": "none", "maf": 0, "window": 10**6, "gene_alpha": 0.6}
    result = toy.map(permutations=COUNT, all_pairs=True, **fixed, **options)
    tested = [plain.filled(calls[int(name[1:])]) for name in result.pairs["variant_id"]]
    ys = np.c_[y, np.sort(y)[plain.orders(np.zeros(len(y)), COUNT)]]
    gs, ys = (plain.residual(x, covariates) for x in (np.transpose(tested), ys))
    r2 = ((gs.T @ ys) ** 2 / np.outer((gs**2).sum(0), (ys**2).sum(0))).max(0)
    expected = np.mean(r2 >= r2[0] * (1 - 2e-5))
    assert expected > 0.01
    assert result.genes["pval_perm"][0] == pytest.approx(expected, abs=0.002)


def rare_calls(rng, samples, carriers):
    return np.array([rng.permutation(samples) < carriers for _ in range(VARIANTS)], float)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("carriers", "outlier"), [(1, 30), (5, 1e6)])
def test_an_outlier_ties_with_itself_on_other_carriers(carriers, outlier, seed):
    rng = np.random.default_rng(seed)
    calls, y = rare_calls(rng, 300, carriers), rng.normal(size=300)
    y[calls[0].argmax()] = outlier
    assert_plain_null(calls, y, np.empty((300, 0)), min_carriers=carriers)


def test_missing_calls_do_not_shift_the_null_of_tied_values():
    rng, samples = np.random.default_rng(0), 4000
    calls = rare_calls(rng, samples, 8)
    calls[rng.random(calls.shape) < 0.1] = np.nan
    y = np.maximum(rng.normal(size=samples), 0.8)
    assert_plain_null(calls, y, rng.normal(size=(samples, 1)))


def test_variants_that_a_covariate_nearly_explains():
    rng, samples = np.random.default_rng(0), 6000
    known = 2.0 * rng.integers(2, size=samples)
    calls = np.where(rare_calls(rng, samples, 1), 1, known)
    assert_plain_null(calls, rng.exponential(size=samples), known[:, None])


@pytest.mark.parametrize(("carriers", "outlier"), [(1, 30), (5, 1e6)])
def test_trans_keeps_those_ties_too(monkeypatch, carriers, outlier):
    rng = np.random.default_rng(0)
    calls = np.array([rng.permutation(300) < carriers for _ in range(1100)], float)
    calls[100:] = rng.binomial(2, 0.3, (1000, 300))
    values = rng.normal(size=(2, 300))
    values[:, calls[50].argmax()] = outlier
    study = Toy(calls, values, np.empty((300, 0))).study()
    options = {"transform": "none", "kinship": "none", "maf": 0, "min_carriers": carriers}
    found = lf.map_trans(study, exclude_cis=1000, **options).genes
    monkeypatch.setattr(null, "rounded", lambda table, _: table)
    assert_frame_equal(found, lf.map_trans(study, exclude_cis=1000, **options).genes, rel_tol=0.01)
