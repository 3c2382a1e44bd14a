"""Clustered errors and their degrees of freedom against R's sandwich and clubSandwich."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import locusfit as lf
from locusfit.regression import cluster_leverage
from tests.regression.reference import run_r


def donors(count, seed=0):
    """From 1 to 12 rows of each, in no order. `arm` differs between donors, and `x` within."""
    rng = np.random.default_rng(seed)
    donor = rng.permutation(np.repeat(np.arange(count), np.arange(count) % 12 + 1))
    x, own = rng.normal(size=len(donor)), rng.normal(size=count)[donor]
    columns = {"donor": donor, "arm": np.array(["a", "b", "c"])[donor % 3], "x": x}
    columns |= {"w": rng.uniform(1, 3, len(x)), "count": rng.poisson(np.exp(1 + own / 2))}
    return pl.DataFrame(columns | {"y": rng.normal(x + own)})


TABLE = donors(14)
MODELS = {
    "plain": ("y ~ arm + x", {}),
    "weighted": ("y ~ arm + x", {"weights": "w"}),
    "counts": ("count ~ arm + x", {"family": "poisson"}),
}


@pytest.fixture(scope="module")
def in_r(tmp_path_factory):
    """Weights are precisions, so R is given the least-squares problem that they whiten."""
    script = """
        tested <- function(m) {
          root <- sqrt(if (is.null(m$weights)) 1 else m$weights)
          X <- model.matrix(m) * root
          white <- lm(X %*% coef(m) + residuals(m, "working") * root ~ 0 + X)
          V <- vcovCR(white, d$donor, "CR2")
          joint <- function(C) unlist(Wald_test(white, C, V)[c("Fstat", "df_denom", "p_val")])
          list(covariance = vcovCL(white, d$donor, type = "HC2"),
               each = as.matrix(as.data.frame(coef_test(white, V))[c("SE", "df_Satt", "p_Satt")]),
               arm = joint(diag(4)[2:3, ]), pair = joint(rbind(c(0, -1, 1, 0))))
        }
        within <- lm(y ~ x + factor(donor), d)
        list(plain = tested(lm(y ~ arm + x, d)), weighted = tested(lm(y ~ arm + x, d, weights = w)),
             counts = tested(glm(count ~ arm + x, poisson, d, control = list(epsilon = 1e-14))),
             within = unlist(coef_test(within, "CR2", cluster = d$donor)[2, c("SE", "df_Satt")]))"""
    return run_r(tmp_path_factory.mktemp("r"), TABLE, ["sandwich", "clubSandwich"], script)


@pytest.mark.parametrize("name", MODELS)
def test_errors_and_tests_are_those_of_r(in_r, name):
    (formula, options), want = MODELS[name], in_r[name]
    model = lf.fit(formula, TABLE, cluster="donor", **options)
    assert_allclose(model.covariance, want["covariance"], 1e-5)
    assert_allclose(model.coefficients["se", "df", "pval"], want["each"], 1e-5)
    se, df, _ = np.transpose(want["each"])
    assert_allclose(model.conf_int().T, stats.t.interval(0.95, df, model.coef, se), 1e-5)
    assert_allclose(model.term_tests()["statistic", "df_resid", "pval"].row(0), want["arm"], 1e-5)
    assert_allclose(model.pairwise("arm")["df"][2], want["pair"][1], 1e-5)


def test_a_slope_within_clusters_that_have_their_own_intercepts(in_r):
    model = lf.fit("y ~ x + factor(donor)", TABLE, cluster="donor")
    assert_allclose(model.coefficients["se", "df"].row(1), in_r["within"], 1e-6)


def test_one_value_for_each_cluster_gives_the_t_test_of_their_means():
    y = np.random.default_rng(0).normal(size=(6, 5))
    model = lf.fit("y ~ 1", {"y": y.ravel(), "donor": np.arange(30) // 5}, cluster="donor")
    assert_allclose(model.pval, stats.ttest_1samp(y.mean(1), 0).pvalue)


def test_the_weightiest_clusters_stand_for_the_others(monkeypatch):
    def dof():
        model = lf.fit("y ~ arm * x + I(donor < 9)", donors(300), cluster="donor")
        return np.r_[model.coefficients["df"], model.term_tests()["df_resid"]]

    approximate = dof()
    monkeypatch.setattr(cluster_leverage, "_MOST_PAIRED", 300)
    assert_allclose(approximate, dof(), 0.01)


def test_clusters_that_each_span_thousands_of_levels_are_refused(monkeypatch):
    monkeypatch.setattr(cluster_leverage, "_MOST_SPARSE_WORK", 1e8)
    rows = np.arange(7200)
    table = {"y": np.sin(rows), "probe": rows % 600, "batch": rows // 600}
    with pytest.raises(lf.InputError, match="random intercept"):
        lf.fit("y ~ factor(probe)", table, cluster="batch")
