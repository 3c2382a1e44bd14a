"""Every linear, generalised and stepwise fit against R, and least squares against NIST."""

import mpmath
import numpy as np
import polars as pl
import pytest
from scipy.special import digamma

import locusfit as lf
from locusfit.regression.glm.irls import theta_error
from tests.regression.reference import case_names, load_case


@pytest.mark.parametrize("name", case_names("lm_"))
def test_least_squares(shared, name):
    case = load_case(shared, name)
    want, weights = case.expected, case.options.get("weights")
    model = lf.fit(case.formula, case.data, weights=weights)
    assert list(model.terms) == want["terms"]
    assert sorted(set(range(case.data.height)) - set(model.rows)) == want["dropped_rows"]
    same = "n rank df_resid coef se se_hc3 sigma rss r2 adj_r2 loglik aic bic fitted"
    case.check_all(**{name: getattr(model, name) for name in same.split()})
    test = model.f_test
    case.check_all(t=model.statistic, conf_int=model.conf_int(), hat=model.leverage)
    case.check_all(cooks=model.cooks_distance, f=test.statistic, f_df=[test.df, test.df_resid])
    case.check_p(model.pval, want["p"])
    case.check_p(test.pval, want["f_p"])

    anova = model.anova()
    assert anova["term"].to_list() == want["anova"]["terms"]
    for ours, theirs in (("df", "df"), ("sum_sq", "sum_sq"), ("statistic", "f")):
        case.check(anova[ours].to_list(), want["anova"][theirs], ours)
    case.check_p(anova["pval"].to_list(), want["anova"]["p"])

    for interval in ("confidence", "prediction"):
        table = model.predict_table(case.options["newdata"], interval=interval)
        case.check(table["fit"], want["predict"]["fit"])
        case.check(table["se"], want["predict"]["se"])
        case.check(table.select("lower", "upper").to_numpy(), want["predict"][interval])
    if smaller := case.options.get("reduced_formula"):
        reduced = lf.fit(case.formula.split("~")[0] + smaller[1:], case.data)
        test, nested = model.compare(reduced), want["nested_f"]
        case.check(
            [test.df, test.change, test.statistic], [nested[k] for k in ("df", "sum_sq", "f")]
        )
        case.check_p(test.pval, nested["p"])


def covariance_of(case):
    data, options = case.data, case.options
    if options["covariance"] == "ar1":
        time = data[options["time"]].to_numpy()
        return options["rho"] ** np.abs(time[:, None] - time)
    if options["covariance"] == "exchangeable":
        group = data[options["group"]].to_numpy()
        return options["rho"] * (group[:, None] == group) + (1 - options["rho"]) * np.eye(
            len(group)
        )
    return data["Girth"].to_numpy() ** 2


@pytest.mark.parametrize("name", case_names("gls_"))
def test_generalised_least_squares(shared, name):
    case = load_case(shared, name)
    model = lf.fit(case.formula, case.data, covariance=covariance_of(case))
    known = lf.fit(case.formula, case.data, covariance=covariance_of(case), known_scale=True)
    assert list(model.terms) == case.expected["terms"]
    same = ["n", "df_resid", "coef", "se", "sigma", "loglik", "fitted"]
    case.check_all(
        t=model.statistic, se_known_scale=known.se, **{k: getattr(model, k) for k in same}
    )
    case.check_p(model.pval, case.expected["p"])


@pytest.mark.parametrize("name", case_names("step_"))
def test_stepwise(shared, name):
    case = load_case(shared, name)
    options, want = case.options, case.expected
    model = lf.fit(
        case.formula,
        case.data,
        select=options["criterion"],
        direction=options["direction"],
        start=options["start"],
    )
    steps = model.selection.steps
    assert [step.move for step in steps] == want["path"]["move"]
    for ours, theirs in (("df_resid", "df_resid"), ("deviance", "rss"), ("criterion", "criterion")):
        case.check([getattr(step, ours) for step in steps], want["path"][theirs])
    assert model.to_dict()["selected"] == want["selected"]
    assert list(model.terms) == want["terms"]
    case.check_all(coef=model.coef, aic=model.aic, bic=model.bic)


@pytest.mark.parametrize("name", case_names("glm_"))
def test_generalised_linear(shared, name):
    case = load_case(shared, name)
    options, want = case.options, case.expected
    link = f"power={options['power']}" if options["link"] == "power" else options["link"]
    family = options.get("family", "negbin")
    model = lf.fit(case.formula, case.data, family=family, link=link, offset=options.get("offset"))
    assert list(model.terms) == want["terms"]
    assert not model.firth
    numbers = want.keys() - {"terms", "statistic_type", "p", "predict", "se_theta"}
    case.check_all(**{name: getattr(model, name) for name in numbers})
    case.check_p(model.pval, want["p"])
    if family == "negbin":
        check_theta_error(case, model)
    on_link = model.predict_table(options["newdata"], scale="link")
    case.check(on_link["fit"], want["predict"]["link"])
    case.check(on_link["se"], want["predict"]["se_link"])
    case.check(model.predict(options["newdata"]), want["predict"]["response"])


def check_theta_error(case, model):
    """MASS takes the curvature one Newton step short of its theta, so it has about 5 digits."""
    assert model.se_theta == pytest.approx(case.expected["se_theta"], rel=1e-5)
    y, mu = model.problem.y, model.fitted
    theta, step = len(y) / np.sum((y / mu - 1) ** 2), np.inf
    while abs(step) > np.finfo(float).eps ** 0.25:  # the start and the stopping rule of MASS
        error = theta_error(y, mu, np.ones(len(y)), theta)
        score = digamma(theta + y) - digamma(theta) - np.log1p(mu / theta) + (mu - y) / (mu + theta)
        step = score.sum() * error**2
        theta += step
    case.check(error, case.expected["se_theta"])
    rows = list(zip(model.problem.y.tolist(), case.expected["fitted"], strict=True))

    def loglik(t):
        log, loggamma = mpmath.log, mpmath.loggamma
        return sum(
            loggamma(t + y) - loggamma(t) + t * log(t) - (t + y) * log(t + mu) for y, mu in rows
        )

    case.check(model.se_theta, float(-mpmath.diff(loglik, case.expected["theta"], 2)) ** -0.5)


@pytest.mark.parametrize("name", case_names("multinom_"))
def test_multinomial(shared, name):
    case = load_case(shared, name)
    model = lf.fit(case.formula, case.data, weights=case.options.get("weights"))
    assert (list(model.classes), list(model.terms)) == (
        case.expected["classes"],
        case.expected["terms"],
    )
    same = ["n", "coef", "se", "deviance", "loglik", "aic"]
    case.check_all(
        predict=model.predict(case.options["newdata"]), **{k: getattr(model, k) for k in same}
    )


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]


@pytest.mark.parametrize("name", NIST + [f"Wampler{k}" for k in range(1, 6)])
def test_seven_digits_on_nist(shared, name):
    folder = shared / "data" / "nist"
    about, certified = (
        pl.read_csv(folder / f"certified_{part}.tsv", separator="\t").filter(dataset=name)
        for part in ("fit", "coefficients")
    )
    about = about.row(0, named=True)
    powers = "".join(f" + I(x^{k})" for k in range(2, about["degree"] + 1))
    model = lf.fit(f"y ~ {about['intercept']} + .{powers}", folder / f"{name}.tsv")
    np.testing.assert_allclose(model.coef, certified["estimate"], rtol=1e-7)
    np.testing.assert_allclose(model.se, certified["std_error"], rtol=1e-6, atol=1e-14)
    assert model.r2 == pytest.approx(about["r_squared"], rel=1e-7)
