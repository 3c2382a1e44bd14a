"""Least squares beyond the reference fits: large inputs, robust errors, estimated variances."""

import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.stats.outliers_influence import variance_inflation_factor

import locusfit as lf


def sample(n=200, width=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width)) + rng.normal(size=(n, 1)) + 5
    return X, X @ rng.normal(size=width) + rng.normal(size=n) * np.exp(0.4 * (X[:, 0] - 5))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("overlap", [1, 1e-5], ids=["cholesky", "qr"])
def test_tall_data_by_either_route(order, overlap):
    X, y = sample(30_000, 12)
    X[:, 1] = X[:, 0] + overlap * X[:, 1]
    weights = np.random.default_rng(1).uniform(0.1, 2, len(y))
    model = lf.fit(np.asarray(X, order=order), y, weights=weights)
    assert model.influence.factorisation.by_cholesky == (overlap == 1)
    peer = sm.WLS(y, sm.add_constant(X), weights).fit()
    np.testing.assert_allclose(model.coef, peer.params, 1e-8, 1e-9)
    np.testing.assert_allclose(model.se, peer.bse, 1e-9)
    np.testing.assert_allclose(model.se_hc3, peer.HC3_se, 1e-6)
    np.testing.assert_allclose([model.r2, model.loglik], [peer.rsquared, peer.llf], 1e-10)


def test_an_array_is_not_copied_and_a_later_change_to_it_is_noticed():
    X, y = sample(40_000, 40)
    lf.fit(X[:100], y[:100])
    tracemalloc.start()
    model = lf.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    X *= 2
    with pytest.raises(lf.InputError, match="changed since"):
        _ = model.leverage


def test_arrays_with_names_missing_values_and_no_intercept():
    X, y = sample()
    X[3, 1] = y[8] = np.nan
    model = lf.fit(X, y, names=["a", "b c", "y"], intercept=False)
    assert (model.terms, model.n) == (("a", "b c", "y"), 198)
    np.testing.assert_allclose(model.coef, sm.OLS(y, X, missing="drop").fit().params)
    np.testing.assert_allclose(model.predict(X[:5]), X[:5] @ model.coef)
    assert "Left out 2 rows" in repr(model)


def test_robust_errors_reach_every_test():
    X, y = sample()
    model, peer = (
        lf.fit(X, y, robust=True),
        sm.OLS(y, sm.add_constant(X)).fit("pinv", "HC3", use_t=True),
    )
    np.testing.assert_allclose(model.pval, peer.pvalues, 1e-7)
    assert model.f_test.statistic == pytest.approx(peer.fvalue)
    nested = model.compare(lf.fit(X[:, :1], y))
    assert nested.statistic == pytest.approx(peer.f_test(np.eye(4)[2:]).fvalue)


def test_variance_inflation():
    X, y = sample()
    X[:, 2] = X[:, 1] + 0.1 * X[:, 2]
    model = lf.fit(X, y)
    want = [variance_inflation_factor(sm.add_constant(X), j) for j in (1, 2, 3)]
    np.testing.assert_allclose(list(model.vif.values()), want)
    assert "Collinear terms" in repr(model)


def test_estimated_variances_maximise_the_likelihood():
    X, y = sample()
    model = lf.fit(X, y, variance="~ x1")
    centred = sm.add_constant(X - 5)

    def misfit(b):
        return -stats.norm.logpdf(y, centred @ b[:4], np.exp(centred[:, :2] @ b[4:] / 2)).sum()

    best = optimize.minimize(misfit, np.zeros(6), method="BFGS", jac="3-point", tol=1e-9)
    assert model.loglik == pytest.approx(-best.fun, abs=1e-8)
    np.testing.assert_allclose(model.coef[1:], best.x[1:4], 1e-6)
    assert model.variance_model.coef[1] == pytest.approx(best.x[5], rel=1e-6)
    assert model.aic == pytest.approx(2 * best.fun + 12)
    table = model.predict_table([[3, 5, 5], [7, 5, 5]], interval="prediction")
    widths = table["upper"] - table["lower"]
    assert widths[1] / widths[0] == pytest.approx(np.exp(2 * best.x[5]), rel=0.1)


def test_a_variance_that_collapses_is_refused():
    data = {"y": sample(21)[1], "group": ["a", "b"] * 10 + ["alone"]}
    with pytest.raises(lf.InputError, match="did not settle"):
        lf.fit("y ~ group", data, variance="group")


def test_covariance_follows_the_rows_that_are_left():
    X, y = sample(40)
    V = 0.6 ** np.abs(np.subtract.outer(range(40), range(40)))
    y[5] = np.nan
    kept = ~np.isnan(y)
    model = lf.fit(X, y, covariance=V)
    peer, smaller = (
        sm.GLS(y[kept], sm.add_constant(Z[kept]), V[kept][:, kept]).fit() for Z in (X, X[:, :1])
    )
    np.testing.assert_allclose(model.se, peer.bse)
    assert model.r2 == pytest.approx(peer.rsquared)
    test = model.compare(lf.fit(X[:, :1], y, covariance=V))
    assert test.statistic == pytest.approx(peer.compare_f_test(smaller)[0])


def test_zero_weights_leave_rows_out():
    X, y = sample()
    model = lf.fit(X, y, weights=np.arange(200) >= 50)
    np.testing.assert_allclose(model.se, lf.fit(X[50:], y[50:]).se)


def test_an_exact_fit_has_no_p_values():
    X, _ = sample()
    model = lf.fit(X, 0.3 * X[:, 0] + 1)
    assert np.isnan(model.pval).all()
    assert "exact" in repr(model)


def test_no_prediction_where_an_aliased_effect_would_matter():
    X, y = sample()
    X[:, 2] = X[:, 0] + X[:, 1]
    with pytest.warns(UserWarning, match="effect of x3"):
        predicted = lf.fit(X, y).predict([[1, 2, 3], [1, 2, 4]])
    assert np.isnan(predicted).tolist() == [False, True]


def test_only_nested_models_of_the_same_rows_are_compared():
    X, y = sample()
    with pytest.raises(lf.InputError, match="not a smaller model nested"):
        lf.fit(X[:, :2], y).compare(lf.fit(X[:, 2], y))
    with pytest.raises(lf.InputError, match="differ in their rows"):
        lf.fit(X, y).compare(lf.fit(X[1:, 0], y[1:]))


def test_names_stay_text_in_a_notebook():
    X, y = sample()
    html = lf.fit(X, y, names=["<script>", "b", "c"])._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -np.ones(200)}, "cannot be negative"),
        ({"weights": np.ones(3)}, "3 values for 200 rows"),
        ({"covariance": np.ones((200, 200))}, "not positive definite"),
        ({"covariance": np.tri(200)}, "not symmetric"),
        ({"covariance": np.eye(3)}, "3 by 3"),
        ({"covariance": np.eye(200), "weights": "x1"}, "cannot be used together"),
        ({"variance": "x1", "link": "log"}, "needs the gaussian family"),
        ({"direction": "both"}, "without --select"),
        ({"family": "normal"}, "no family"),
        ({"link": "power=x"}, "no link"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(lf.InputError, match=message):
        lf.fit(*sample(), **options)
