import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Lasso

import locusfit as lf
from tests.regression.models import TABLE

X = TABLE.select("x", "NKX2-1", "dose").to_numpy()


def test_lasso_against_scikit_learn():
    model = lf.fit("y ~ x + NKX2-1 + dose", TABLE, penalty="lasso", lambda_=0.15)
    peer = Lasso(0.15, tol=1e-12).fit(X / X.std(axis=0), TABLE["y"].to_numpy())
    np.testing.assert_allclose(model.coef, np.r_[peer.intercept_, peer.coef_ / X.std(axis=0)], 1e-5)
    assert model.to_dict()["lambda"] == 0.15
    assert model.to_dict()["certificate"] <= 1e-6
    assert model.to_dict()["coefficients"][1]["pval"] is None


def test_folds_from_a_column_which_the_dot_then_skips():
    folds = np.arange(90) % 3
    data = TABLE.select("y", "x", "NKX2-1", "dose").with_columns(fold=folds)
    model = lf.fit("y ~ .", data, penalty="elastic-net", l1_ratio=0.3, folds="fold", lambda_="1se")
    cv = lf.elastic_net_cv(X, TABLE["y"].to_numpy(), 0.3, folds)
    assert model.lambda_ == pytest.approx(cv.lambda_1se)
    np.testing.assert_allclose(model.predict(), cv.predict(X, cv.lambda_1se))


def test_counts_of_successes_equal_their_separate_rows():
    grouped = TABLE.group_by("dose", "group").agg(
        well=(pl.col("status") == "well").sum(), n=pl.len()
    )
    options = {"penalty": "ridge", "lambda_": 0.05}
    model = lf.fit("cbind(well, n - well) ~ dose + group", grouped, **options)
    np.testing.assert_allclose(
        model.coef, lf.fit("status ~ dose + group", TABLE, **options).coef, 1e-4
    )


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(40, 300))
    model = lf.fit(wide, 3 * wide[:, 17] + rng.normal(size=40), penalty="lasso", lambda_=0.8)
    assert np.abs(model.coef[1:]).argmax() == 17
    assert "coefficients of zero" in repr(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "scad"}, "no penalty"),
        ({"penalty": "lasso", "l1_ratio": 0.5}, "elastic-net"),
        ({"penalty": "lasso", "lambda_": -1}, "not negative"),
        ({"penalty": "lasso", "family": "gamma"}, "not gamma"),
        ({"penalty": "lasso", "lambda_": 1, "folds": 5}, "one of them"),
        ({"lambda_": 1}, "without --penalty"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(lf.InputError, match=message):
        lf.fit("y ~ x + dose", TABLE, **options)


def test_a_negative_seed_is_refused():
    with pytest.raises(lf.InputError, match="seed"):
        lf.fit(np.arange(20.0), np.arange(20) % 3, penalty="lasso", seed=-1)


def test_a_class_too_rare_to_cross_validate_is_named():
    y = ["well"] * 15 + ["ill"] * 15 + ["rare"]
    with pytest.raises(lf.InputError, match="every row of 'rare'"):
        lf.fit("y ~ x", {"y": y, "x": np.arange(31.0) % 7}, penalty="lasso")
