"""Tails, ranks, q-values and the Beta fit, against mpmath and SciPy."""

import mpmath
import numpy as np
import pytest
from scipy import optimize, special, stats

from locusfit.stats import tails
from locusfit.stats.beta_fit import fit_beta
from locusfit.stats.fdr import storey
from locusfit.stats.ranks import average_ranks, rank_normal


@pytest.mark.parametrize(
    ("r2", "dof", "terms"),
    [(0.01, 303, 1), (0.999, 303, 1), (0.5, 5000, 2), (0.03, 100_000, 1), (0.9, 900, 7)],
)
def test_beta_tail(r2, dof, terms):
    exact = float(mpmath.log(mpmath.betainc(dof / 2, terms / 2, 0, 1 - r2, regularized=True)))
    assert tails.log_p_of_r2(r2, dof, terms) == pytest.approx(exact, rel=1e-10)
    f = r2 / terms / ((1 - r2) / dof)
    assert tails.log_p_of_f(f, terms, dof) == pytest.approx(exact, rel=1e-10)
    if terms == 1:
        assert tails.log_p_of_t(-np.sqrt(f), dof) == pytest.approx(exact, rel=1e-10)


@pytest.mark.parametrize(("x", "dof"), [(3, 2), (4000, 1), (9000, 500)])
def test_chi_squared_tail(x, dof):
    exact = float(mpmath.log(mpmath.gammainc(dof / 2, x / 2, regularized=True)))
    assert tails.log_p_of_chi2(x, dof) == pytest.approx(exact, rel=1e-10)


def test_ranks():
    values = np.random.default_rng(0).integers(9, size=(5, 30)) / 10
    ranks = stats.rankdata(values, axis=1)
    np.testing.assert_array_equal(average_ranks(values), ranks)
    np.testing.assert_allclose(rank_normal(values), stats.norm.ppf(ranks / 31))
    assert average_ranks(np.array([0.1 + 0.2, 0.3, 1e-30, 2e-30])).tolist() == [3.5, 3.5, 1, 2]


def test_q_values():
    p = np.random.default_rng(1).random(200) ** 3
    np.testing.assert_allclose(storey(p, 0.05, 0).qvalues, stats.false_discovery_control(p))
    found = storey(p, 0.05, 0.85)
    assert found.pi0 == pytest.approx((1 + np.sum(p > 0.85)) / 30)
    np.testing.assert_array_equal(p <= found.cutoff, found.qvalues <= 0.05)
    strong = storey(np.r_[np.full(999, 1e-9), 0.6], 0.05, 0.85)
    assert strong.qvalues[-1] > 0.05 and strong.cutoff <= 0.25


@pytest.mark.parametrize("variants", [1, 3, 500])
@pytest.mark.parametrize("draws", [100, 10_000])
def test_the_beta_fit_from_nodes_equals_the_fit_from_every_maximum(variants, draws):
    smallest_p = np.random.default_rng(variants).beta(1, variants, draws)
    r2 = np.sort(tails.r2_of_p(smallest_p, 250)).astype(np.float32)

    def p_at(dof):
        return special.betainc(dof / 2, 0.5, 1 - r2.astype(float))

    def first_shape(dof):
        p = p_at(dof)
        return p.mean() * (p.mean() * (1 - p.mean()) / p.var() - 1)

    true_df = optimize.brentq(lambda dof: first_shape(dof) - 1, 20, 2000)
    a, b = stats.beta.fit(p_at(true_df), floc=0, fscale=1)[:2]
    fit = fit_beta(r2[None], np.array([300]), np.array([1]))
    np.testing.assert_allclose(
        np.r_[fit.true_df, fit.shape1, fit.shape2], [true_df, a, b], rtol=2e-3
    )
