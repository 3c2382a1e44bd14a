"""Factors with many levels are kept sparse, and give what the dense design gives."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import locusfit as lf
from locusfit.regression.formula import design

rng = np.random.default_rng(4)
level, x = rng.permutation(np.arange(1500) % 125), rng.normal(size=1500)
eta = 0.3 * x + 0.3 * rng.normal(size=125)[level]
TABLE = pl.DataFrame(
    {
        "g": [f"g{k}" for k in level],
        "batch": [f"b{k % 7}" for k in level],
        "sex": rng.choice(["F", "M"], 1500),
        "family": rng.integers(300, size=1500),
        "x": x,
        "year": 2000 + rng.uniform(size=1500),
        "y": eta + rng.normal(size=1500),
        "count": rng.negative_binomial(5, 5 / (5 + np.exp(1.5 + eta))),
    }
)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ year + g + poly(x, 2):sex", {"weights": "exp(x)", "anova": True}),
        ("y ~ 0 + g + x", {"robust": True}),
        ("y ~ batch + g + x + I(2 * x + 1)", {"anova": True}),
        ("y ~ g + poly(year - 1900, 3, raw = TRUE)", {}),
        ("y ~ g + x", {"cluster": "family"}),
        ("y ~ g + x + (1 | family)", {}),
        ("y ~ g + x + sex", {"select": "aic"}),
        ("y ~ g + x", {"penalty": "lasso", "lambda_": 0.02}),
        ("count ~ year + g * x", {"family": "poisson"}),
        ("count ~ g + batch + x", {"family": "negbin", "anova": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:se, lower and upper are withheld")
def test_the_sparse_design_gives_the_dense_ones_fit(monkeypatch, formula, options):
    sparse = lf.fit(formula, TABLE, **options)
    monkeypatch.setattr(design, "_SPARSE_WIDTH", np.inf)
    dense = lf.fit(formula, TABLE, **options)
    assert sparse.problem.X.is_sparse and not dense.problem.X.is_sparse
    assert np.array_equal(sparse.problem.X.dense(), dense.problem.X.dense())
    for name in ("coef", "se", "fitted", "loglik", "leverage"):
        assert_allclose(getattr(sparse, name, 0), getattr(dense, name, 0), 1e-6, 1e-9, err_msg=name)
    assert_allclose(sparse.predict_table(TABLE[:50]), dense.predict_table(TABLE[:50]), 1e-6)
    for name, tests in sparse.tests.items():
        assert_allclose(tests[:, 1:], dense.tests[name][:, 1:], 1e-6)


def test_the_inflation_of_a_wide_factor_is_fox_and_monettes():
    model = lf.fit("y ~ g + x + sex", TABLE)
    r = np.corrcoef(model.problem.X.dense()[:, 1:].T)
    logs = [np.linalg.slogdet(part)[1] for part in (r[:-2, :-2], r[-2:, -2:], r)]
    assert_allclose(model.vif["g"], np.exp(logs[0] + logs[1] - logs[2]))


def test_levels_without_counts_are_left_out_of_a_model_too_large_for_firth():
    g, z = np.arange(3000) // 6, rng.normal(size=3000)
    table = pl.DataFrame({"g": g, "z": z, "y": (1 + rng.poisson(np.exp(z))) * (g % 50 > 0)})
    model = lf.fit("y ~ z + factor(g)", table, family="poisson")
    without = lf.fit("y ~ z + factor(g)", table.filter(g % 50 > 0), family="poisson")
    assert_allclose(model.coef, without.coef)
    assert "60 rows in 10 levels" in repr(model)


def test_a_sparse_multinomial_is_the_dense_one(monkeypatch):
    g, z = np.arange(4400) // 40, rng.normal(5, 1, 4400)
    table = {
        "g": g,
        "z": z,
        "y": np.array([*"abc"])[np.digitize(z + rng.logistic(size=4400), [4, 6])],
    }
    sparse = lf.fit("y ~ z + factor(g)", table)
    monkeypatch.setattr(design, "_SPARSE_WIDTH", np.inf)
    dense = lf.fit("y ~ z + factor(g)", table)
    assert_allclose([sparse.coef, sparse.se], [dense.coef, dense.se], 1e-7, 1e-9)
