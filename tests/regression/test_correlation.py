import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from locusfit import InputError, correlate
from tests.regression.reference import case_names, load_case


@pytest.mark.parametrize("name", case_names("cor_"))
def test_matches_r(shared, name):
    case = load_case(shared, name)
    x, y, method = (
        case.data[case.options["x"]],
        case.data[case.options["y"]],
        case.options["method"],
    )
    test = correlate(x, y, method)
    case.check_all(n=test.n, estimate=test.r, t=test.statistic, df=test.df)
    case.check_p(test.pval, case.expected["p"])
    for side in ("greater", "less"):
        case.check_p(correlate(x, y, method, side).pval, case.expected[f"p_{side}"])
    if method == "pearson":
        case.check_all(conf_int=test.conf_int())


def test_worked_example():
    x, y = [3, 4, 1, 2, 5], [2, 5, 1, 3, 4]
    test = correlate(x, y, "spearman")
    assert (test.r, test.statistic, test.pval) == pytest.approx((0.8, 2.309, 0.104), abs=5e-4)
    assert correlate(x, y, "spearman", "greater").pval == pytest.approx(0.052, abs=5e-4)


@pytest.mark.parametrize("side", ["two-sided", "greater", "less"])
def test_intervals_match_scipy(side):
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    want = stats.pearsonr(x, y, alternative=side).confidence_interval(0.9)
    assert correlate(x, y, alternative=side).conf_int(0.9) == pytest.approx(tuple(want))


def test_p_value_past_underflow():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    test = correlate(x, x + 0.3 * noise)
    want = -mpmath.log10(mpmath.betainc(999, 0.5, 0, 1 - test.r**2, regularized=True))
    assert test.mlog10p == pytest.approx(float(want), rel=1e-9)
    assert f"e-{int(want) + 1}" in repr(test)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_scale_and_offset_do_not_matter(method):
    x, y = np.random.default_rng(1).integers(100, size=(2, 50))
    assert correlate(x + 1e15, y * 1e-200, method).r == pytest.approx(correlate(x, y, method).r)


def test_perfect_correlation():
    test = correlate([1, 2, 3, 4], [8, 4, 2, 1], "spearman")
    assert (test.r, test.conf_int()) == (-1, (-1, -1))
    assert test.pval < 1e-20


def test_pandas_missing_values_and_names():
    frame = pd.DataFrame({"a": [1, 2, None, 4, 5], "b": [2, 1, 9, 5, 7]}).convert_dtypes()
    test = correlate(frame["a"], frame["b"])
    assert (test.n, test.n_missing, test.x_name) == (4, 1, "a")


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        ([1, 1, 1], [1, 2, 3], "must vary"),
        ([1, 2, 3], [1, 2], "paired"),
        ([1, 2, None], [1, 2, 3], "At least 3"),
        ([1, 2, np.inf], [1, 2, 3], "infinite in row 3"),
        (["a", "b", "c"], [1, 2, 3], "numeric"),
    ],
)
def test_refusals(x, y, words):
    with pytest.raises(InputError, match=words):
        correlate(x, y)
