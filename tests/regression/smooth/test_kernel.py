import numpy as np
import pytest

from locusfit import InputError, kernel_regression
from tests.regression.reference import case_names, load_case


def plain_smoother(x, at, bandwidth, leave_out=False):
    exponent = ((at[:, None] - x) / bandwidth) ** 2 / 2
    if leave_out:
        np.fill_diagonal(exponent, np.inf)
    weights = np.exp(exponent.min(axis=1, keepdims=True) - exponent)
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("name", case_names("kernel_"))
def test_matches_r(shared, name):
    case = load_case(shared, name)
    y, x = case.formula.split(" ~ ")
    fits = [kernel_regression(case.data[x], case.data[y], h) for h in case.options["bandwidths"]]
    case.check_all(
        n=fits[0].n,
        predict=[fit.predict(case.options["newdata"][x]).fitted for fit in fits],
        loo_mse=[fit.loo_mse for fit in fits],
    )


@pytest.mark.parametrize("bandwidth", [0.002, 0.05, 1, 50])
def test_series_equal_the_plain_sums(bandwidth):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=700), np.zeros(100), rng.standard_cauchy(200).round(1)]
    y = np.sin(3 * x) + rng.normal(size=len(x))
    fit = kernel_regression(x, y, bandwidth)
    smoother = plain_smoother(x, x, bandwidth)
    sigma = np.linalg.norm(y - smoother @ y) / np.linalg.norm(np.eye(len(x)) - smoother)
    assert fit.sigma == pytest.approx(sigma, rel=1e-10)
    left_out = plain_smoother(x, x, bandwidth, leave_out=True) @ y
    assert fit.loo_mse == pytest.approx(np.mean((y - left_out) ** 2), rel=1e-10)
    for curve in (fit, fit.predict(rng.uniform(-12, 12, 1000))):
        rows = plain_smoother(x, curve.x, bandwidth)
        np.testing.assert_allclose(curve.fitted, rows @ y, atol=1e-8)
        np.testing.assert_allclose(curve.se, sigma * np.linalg.norm(rows, axis=1), rtol=1e-7)


def test_automatic_bandwidth_has_the_least_error():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 200)
    y = np.sin(x) + rng.normal(0, 0.3, 200)
    errors = [
        np.mean((y - plain_smoother(x, x, h, leave_out=True) @ y) ** 2)
        for h in np.geomspace(0.02, 20, 150)
    ]
    fit = kernel_regression(x, y)
    assert fit.loo_mse <= min(errors) * (1 + 1e-8)
    assert kernel_regression(x * 1e9, y).bandwidth == pytest.approx(fit.bandwidth * 1e9, rel=1e-2)


def test_many_rows():
    rng = np.random.default_rng(2)
    x = rng.lognormal(size=200_000)
    y = np.log(x) + rng.normal(size=len(x))
    fit = kernel_regression(x, y, 0.3)
    np.testing.assert_allclose(fit.fitted[:10], plain_smoother(x, x[:10], 0.3) @ y, atol=1e-10)


@pytest.mark.parametrize("bandwidth", [0, -1, np.nan, np.inf])
def test_bad_bandwidth(bandwidth):
    with pytest.raises(InputError, match="bandwidth"):
        kernel_regression([1, 2, 3], [1, 3, 2], bandwidth)
