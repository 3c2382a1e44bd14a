"""Generalised models against statsmodels, a general optimiser and linear programming."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import locusfit as lf
from locusfit.regression.glm import irls
from locusfit.regression.glm.links import Link


def sample(family, n=150, width=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width))
    mean = np.exp(0.5 + X @ rng.normal(0, 0.3, width))
    if family == "binomial":
        return X, (rng.random(n) < mean / (1 + mean)).astype(float)
    return X, rng.poisson(mean) if family == "poisson" else rng.gamma(3, mean / 3)


@pytest.mark.parametrize(
    ("family", "link", "peer"),
    [
        ("binomial", "logit", sm.families.Binomial()),
        ("binomial", "cloglog", sm.families.Binomial(sm.families.links.CLogLog())),
        ("poisson", "log", sm.families.Poisson()),
        ("gamma", "log", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_tall_data_need_one_full_information_matrix(monkeypatch, family, link, peer):
    X, y = sample(family, 30_000, 6)
    sizes, factorise = [], irls.factorise
    monkeypatch.setattr(
        irls, "factorise", lambda X, *a, **k: sizes.append(len(X)) or factorise(X, *a, **k)
    )
    model = lf.fit(X, y, family=family, link=link)
    want = sm.GLM(y, sm.add_constant(X), peer).fit(tol=1e-12, tol_criterion="params")
    assert sizes.count(len(X)) == 1
    assert np.abs((model.coef - want.params) / want.bse).max() < 1e-6
    np.testing.assert_allclose(model.se, want.bse, 1e-7)


def test_a_column_that_a_sample_of_rows_misses():
    X, y = sample("poisson", 30_000)
    X[3:, 2], y[:3] = 0, [1, 4, 2]
    want = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-12)
    np.testing.assert_allclose(lf.fit(X, y, family="poisson").coef, want.params, 1e-7)


def test_a_users_own_link(tmp_path):
    X, y = sample("binomial")
    link = Link("cauchit", stats.cauchy.ppf, stats.cauchy.cdf)
    model = lf.fit(X, y, family="binomial", link=link)
    family = sm.families.Binomial(sm.families.links.Cauchy())
    want = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-12, tol_criterion="params")
    np.testing.assert_allclose([model.coef, model.se], [want.params, want.bse], 1e-7)
    model.save(tmp_path / "m.json")
    with pytest.raises(lf.InputError, match="your own link 'cauchit'"):
        lf.load_model(tmp_path / "m.json")
    np.testing.assert_allclose(
        lf.load_model(tmp_path / "m.json", link=link).predict(X), model.fitted
    )


def test_a_gaussian_log_link_starts_despite_negative_responses():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 4, 60)
    y = np.exp(1 - x) + rng.normal(0, 0.3, 60)
    want = optimize.least_squares(
        lambda b: np.exp(b[0] + b[1] * x) - y, [1, -1], ftol=1e-15, xtol=1e-15
    )
    np.testing.assert_allclose(lf.fit(x, y, link="log").coef, want.x, 1e-6)


def test_a_maximum_on_the_links_edge_is_an_error():
    with pytest.raises(lf.InputError, match="Try --link log"):
        lf.fit(np.arange(8.0), [0, 0, 0, 0, 1, 3, 9, 20], family="poisson", link="identity")


def test_negative_binomial_without_overdispersion_is_poisson():
    X, _ = sample("poisson")
    y = np.random.default_rng(0).binomial(10, 0.6, len(X))
    model = lf.fit(X, y, family="negbin")
    assert model.theta == np.inf
    np.testing.assert_allclose(model.se, lf.fit(X, y, family="poisson").se)


def test_likelihood_ratio_between_nested_models():
    X, y = sample("poisson")
    full, small = (sm.GLM(y, sm.add_constant(Z), sm.families.Poisson()).fit() for Z in (X, X[:, 0]))
    test = lf.fit(X, y, family="poisson").compare(lf.fit(X[:, 0], y, family="poisson"))
    assert test.pval == pytest.approx(stats.chi2.sf(small.deviance - full.deviance, 2))


def is_separated(X, y):
    signed = sm.add_constant(X, has_constant="add") * (2 * y - 1)[:, None]
    best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1))
    return best.fun < -1e-7


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_separation_is_found_exactly_when_a_linear_program_finds_it(link):
    rng, outcomes = np.random.default_rng(3), []
    for trial in range(24):
        X = rng.integers(0, 3, (16, 2)).astype(float) if trial % 2 else rng.normal(1, 1, (16, 2))
        y = (2 * X[:, 0] - 2 * X[:, 1] + rng.logistic(size=16) > 0).astype(float)
        outcomes.append(is_separated(X, y))
        assert lf.fit(X, y, family="binomial", link=link).separated == outcomes[-1]
    assert 3 < sum(outcomes) < 21


def test_a_far_outlier_is_not_separation():
    X, y = sample("binomial", width=1)
    plain = lf.fit(X, y, family="binomial")
    model = lf.fit(np.append(X, 1e4 * np.sign(plain.coef[1])), np.append(y, 1), family="binomial")
    assert not model.firth
    np.testing.assert_allclose(model.coef, plain.coef, 1e-6)


def penalised_maximum(objective, size, fixed=None):
    """By a general optimiser, with one coefficient held at a value if `fixed` is (place, value)."""
    complete = (lambda b: np.insert(b, *fixed)) if fixed else (lambda b: b)
    start = np.zeros(size - bool(fixed))
    best = optimize.minimize(lambda b: -objective(complete(b)), start, jac="3-point", tol=1e-9)
    return best.x, -best.fun


def check_firth(model, objective):
    coef, top = penalised_maximum(objective, model.coef.size)
    np.testing.assert_allclose(model.coef.ravel(), coef, 1e-5, 1e-6)
    for j, (pval, limits) in enumerate(
        zip(model.pval.ravel(), model.conf_int().reshape(-1, 2), strict=True)
    ):
        falls = [
            2 * (top - penalised_maximum(objective, len(coef), (j, at))[1]) for at in (0, *limits)
        ]
        assert pval == pytest.approx(stats.chi2.sf(falls[0], 1), rel=1e-5)
        np.testing.assert_allclose(falls[1:], stats.chi2.isf(0.05, 1), 1e-5)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_firth_against_a_general_optimiser(link):
    rng = np.random.default_rng(2)
    X = np.column_stack([np.ones(40), rng.normal(size=40), np.arange(40) < 8])
    y = np.maximum(X[:, 2], rng.random(40) < special.expit(X[:, 1] - 1))
    log_cdf = special.log_expit if link == "logit" else special.log_ndtr

    def objective(b):
        eta = X @ b
        both = log_cdf(eta) + log_cdf(-eta)
        w = np.exp(both if link == "logit" else -(eta**2) - both)
        return log_cdf(eta * (2 * y - 1)).sum() + np.linalg.slogdet(X.T * w @ X)[1] / 2

    check_firth(lf.fit(X[:, 1:], y, family="binomial", link=link), objective)


def test_firth_multinomial_against_a_general_optimiser():
    x = np.linspace(-2, 2, 30)
    y, X = np.r_[[0] * 10, [1, 2, 1, 1] * 2, [2, 2, 1, 2] * 3], sm.add_constant(x)

    def objective(b):
        log_p = special.log_softmax(np.column_stack([np.zeros(30), X @ b.reshape(2, 2).T]), axis=1)
        p = np.exp(log_p[:, 1:])
        W = p[:, :, None] * (np.eye(2) - p[:, None, :])
        information = np.einsum("iab,ij,ik->ajbk", W, X, X).reshape(4, 4)
        return log_p[np.arange(30), y].sum() + np.linalg.slogdet(information)[1] / 2

    model = lf.fit(x, y, family="multinomial")
    assert model.separated
    check_firth(model, objective)


def test_firth_adds_a_half_to_each_cell_of_a_two_by_two_table():
    model = lf.fit("cbind(yes, no) ~ carrier", {"carrier": [0, 1], "yes": [4, 7], "no": [20, 0]})
    assert model.coef[1] == pytest.approx(np.log(7.5 / 0.5 * 20.5 / 4.5))


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negbin"])
def test_a_gene_that_is_silent_in_one_group(family):
    data = {"count": [31, 12, 55, 20, 0, 0, 0, 0], "group": list("aaaabbbb")}
    model = lf.fit("count ~ group", data, family=family)
    assert model.separated
    assert model.pval[1] < 0.01
    if family == "poisson":
        assert model.coef[1] == pytest.approx(np.log(0.5 / 118.5))


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        ([1, 2, 1, 2, 2], "binomial", "is 2 in row 2"),
        ([0.1, 0.5, 0.2, 1, 0], "binomial", "number of trials"),
        ([1, 2, -1, 2, 2], "negbin", "cannot be negative"),
        ([1, 2.5, 1, 2, 2], "poisson", "whole numbers"),
        ([1, 2, 0, 2, 2], "gamma", "positive"),
        (list("abcab"), "binomial", "--family multinomial"),
        (list("ababa"), "gaussian", "--family binomial"),
        (list("abcde"), None, "Classes must repeat"),
    ],
)
def test_impossible_responses_are_explained(y, family, message):
    with pytest.raises(lf.InputError, match=message):
        lf.fit(np.arange(5.0), y, family=family)
