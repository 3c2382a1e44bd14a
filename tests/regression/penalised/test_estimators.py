import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import check_estimator

from locusfit.regression.penalised.estimators import (
    ElasticNetClassifier,
    ElasticNetRegressor,
    GroupLassoRegressor,
)


@pytest.mark.parametrize(
    "estimator",
    [
        ElasticNetRegressor(cv=3, n_lambdas=5),
        ElasticNetRegressor(0.01, family="poisson"),
        ElasticNetClassifier(0.01),
        GroupLassoRegressor(0.01),
    ],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_matches_scikit_learn_at_the_chosen_lambda():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 8))
    y = X[:, 0] + rng.normal(size=60)
    ours = ElasticNetRegressor(l1_ratio=1, standardize=False, cv=KFold(4)).fit(X, y)
    np.testing.assert_array_equal(ours.cv_.folds, np.arange(60) // 15)
    np.testing.assert_allclose(ours.coef_, Lasso(ours.lam_, tol=1e-12).fit(X, y).coef_, atol=1e-8)
