"""Term tests, pairwise comparisons and clustered errors against R and SciPy."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import locusfit as lf
from locusfit.stats.tails import log_p_of_t
from locusfit.stats.tukey import log_p_of_range
from tests.regression.reference import run_r

rng = np.random.default_rng(2)
a, b = rng.choice(3, 240, p=[0.5, 0.3, 0.2]), rng.choice(2, 240, p=[0.6, 0.4])
x, family = rng.normal(size=240), rng.integers(45, size=240)
eta = 0.3 * a + 0.3 * x * b + 0.5 * rng.normal(size=45)[family]
TABLE = pl.DataFrame(
    {
        "a": np.array(["a1", "a2", "a3"])[a],
        "b": np.array(["u", "v"])[b],
        "c": np.where((a == 2) & (b == 1), "a1", np.array(["a1", "a2", "a3"])[a]),  # an empty cell
        "x": x + 3,
        "w": rng.uniform(1, 3, 240),
        "family": family,
        "y": eta + rng.normal(size=240),
        "count": rng.poisson(np.exp(1 + eta)),
        "ill": (eta + rng.logistic(size=240) > 0) * 1,
        "kind": np.array(["B", "NK", "T"])[np.digitize(eta + rng.logistic(size=240), [-0.5, 1])],
    }
)
RIGHT = "a * b + b * x"
# Our formula and options, R's model, and the arguments of car::Anova.
MODELS = {
    "linear": (f"y ~ {RIGHT}", {"weights": "w"}, "lm(F, d, weights = w)", ""),
    "empty cell": ("y ~ c * b + x", {}, "lm(F, d)", ""),
    "no intercept": ("y ~ 0 + a + x", {}, "lm(F, d)", ""),
    "robust": (f"y ~ {RIGHT}", {"robust": True}, "lm(F, d)", "white.adjust = 'hc3'"),
    "logistic": (f"ill ~ {RIGHT}", {"family": "binomial"}, "glm(F, binomial, d)", ""),
    "poisson": ("count ~ c * b + x", {"family": "poisson"}, "glm(F, poisson, d)", ""),
    "quasi": (
        f"count ~ {RIGHT}",
        {"family": "quasipoisson"},
        "glm(F, quasipoisson, d)",
        "test = 'F'",
    ),
    "negbin": (f"count ~ {RIGHT}", {"family": "negbin"}, "MASS::glm.nb(F, d)", ""),
    "classes": (f"kind ~ {RIGHT}", {}, "nnet::multinom(F, d, reltol = 1e-14, maxit = 999)", ""),
}


@pytest.fixture(scope="module")
def in_r(tmp_path_factory):
    tests = ",".join(
        f"`{name}` = terms(Anova({model.replace('(F,', f'({formula},')}, {options}))"
        for name, (formula, _, model, options) in MODELS.items()
    )
    script = f"""
        terms <- function(t) {{
          t <- t[!is.na(t[[ncol(t)]]), ]
          cbind(t$Df, t[[grep("^F|Chisq$", names(t))]], t[[ncol(t)]])
        }}
        compared <- function(m) as.matrix(summary(pairs(emmeans(m, "a"), reverse = TRUE))[, -1])
        line <- lm(y ~ {RIGHT}, d, weights = w)
        counts <- glm(count ~ {RIGHT}, poisson, d, control = list(epsilon = 1e-14))
        list({tests}, pairs = list(compared(line), compared(counts)))"""
    return run_r(tmp_path_factory.mktemp("r"), TABLE, ["car", "emmeans"], script)


@pytest.mark.parametrize("name", MODELS)
def test_terms_are_tested_as_by_car(in_r, name):
    formula, options, *_ = MODELS[name]
    tests = lf.fit(formula, TABLE, **options).term_tests()
    assert_allclose(tests["df", "statistic", "pval"], in_r[name], 2e-4)


@pytest.mark.parametrize(
    ("place", "response", "options"),
    [(0, "y", {"weights": "w"}), (1, "count", {"family": "poisson"})],
)
def test_pairs_are_emmeans(in_r, place, response, options):
    pairs = lf.fit(f"{response} ~ {RIGHT}", TABLE, **options).pairwise("a")
    assert pairs["contrast"].to_list() == ["a2 - a1", "a3 - a1", "a3 - a2"]
    want = np.array(in_r["pairs"][place], float)[:, [0, 1, 3, 4]]
    assert_allclose(pairs["estimate", "se", "statistic", "pval"], want, 1e-5, 1e-9)


def test_the_command_agrees_with_scipy(tmp_path, cli):
    TABLE.write_csv(tmp_path / "t.csv")
    arguments = "fit", tmp_path / "t.csv", "y ~ a", "--anova", "--pairwise", "a"
    record = json.loads(cli(*arguments, "--json").out)
    groups = [TABLE.filter(a=level)["y"] for level in ("a1", "a2", "a3")]
    (term,), tukey = record["anova"], stats.tukey_hsd(*groups)
    assert (term["term"], term["df"]) == ("a", 2)
    assert_allclose([term["statistic"], term["pval"]], stats.f_oneway(*groups))
    pairs = [1, 2, 2], [0, 0, 1]
    assert_allclose([row["estimate"] for row in record["pairwise"]], tukey.statistic[pairs])
    assert_allclose([row["pval"] for row in record["pairwise"]], tukey.pvalue[pairs], 1e-6)
    assert "a3 - a2" in cli(*arguments).out


@pytest.mark.parametrize("means", [2, 3, 20, 200])
@pytest.mark.parametrize("dof", [1, 2.5, 30, 5000, None])
def test_tukeys_p_agrees_with_scipy(means, dof):
    t = np.array([0, 0.5, 2, 3.5, 5])
    log_p = log_p_of_range(t, means, dof and np.full(5, dof))
    want = stats.studentized_range.sf(t * 2**0.5, means, dof or np.inf)
    assert_allclose(np.exp(log_p), want, 1e-5, 1e-10)


def test_tukeys_p_reaches_bonferronis_far_in_the_tail():
    t, dof = np.array([60.0, 200.0]), np.full(2, 1e5)
    assert_allclose(log_p_of_range(t, 5, dof) - log_p_of_t(t, dof), np.log(10), 1e-6)


def test_firths_term_test_is_its_test_of_one_coefficient():
    model = lf.fit("I(x > 3) ~ x + b + a", TABLE, anova=True)
    assert model.firth and model.term_tests()["df"].to_list() == [1, 1, 2]
    assert_allclose(model.term_tests()["mlog10p"][:2], model.mlog10p[1:3], 1e-5)


def test_what_the_data_cannot_decide_has_no_test():
    pairs = lf.fit("y ~ c * b", TABLE).pairwise("c")
    assert pairs["pval"].is_null().to_list() == [False, True, True]
    assert lf.fit("y ~ x + I(2 * x) + a", TABLE).term_tests()["df"].to_list() == [0, 0, 2]
    assert lf.fit("y ~ x + I(2 * x)", TABLE, anova=True).tests["anova"]["pval"].null_count() == 2


def test_an_effect_that_rests_on_one_cluster_gets_no_error():
    model = lf.fit("y ~ x + factor(family)", TABLE, cluster="family", anova=True)
    assert np.flatnonzero(np.isfinite(model.se)).tolist() == [1]
    assert model.tests["anova"]["pval"].is_null().to_list() == [False, True]
    assert "rests on a single cluster" in " ".join(repr(model).split())
    assert model.predict_table(TABLE).columns == ["fit"]
    assert len(model.plot().axes) == 5


def batches(count, size=10):
    rng, batch = np.random.default_rng(1), np.repeat(np.arange(count), size)
    x, noise = rng.normal(size=(2, len(batch)))
    return {"batch": batch, "x": x, "y": rng.normal(size=count)[batch] + noise}


@pytest.mark.parametrize("codes", [(1, 0), (0, 1), (1, 2), (2019, 2020)])
@pytest.mark.parametrize("more", ["", " + factor(probe)"])
def test_one_treated_cluster_gets_no_error_however_it_is_coded(codes, more):
    data = batches(12, 600)
    data |= {"dose": np.where(data["batch"] == 0, *codes), "probe": np.arange(7200) % 600}
    model = lf.fit(f"y ~ dose + x{more}", data, cluster="batch")
    assert model.problem.X.is_sparse == bool(more)
    assert np.isnan(model.se[:2]).tolist() == [codes[1] != 0, True]
    assert np.isfinite(model.se[2:]).all()


@pytest.mark.parametrize(("count", "formula"), [(2, "y ~ batch"), (3, "y ~ poly(batch, 2)")])
def test_as_many_coefficients_as_clusters_are_refused(count, formula):
    with pytest.raises(lf.InputError, match="Every coefficient rests on a single cluster"):
        lf.fit(formula, batches(count), cluster="batch")
    assert np.isfinite(lf.fit(formula, batches(count + 1), cluster="batch").se).all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"pairwise": "x"}, r"factor\(x\)"),
        ("y ~ a", {"pairwise": "b"}, "Its factors are a"),
        ("kind ~ a", {"pairwise": "a"}, "multinomial"),
        ("y ~ a", {"anova": True, "select": "aic"}, "cannot be used together"),
        ("y ~ a", {"anova": True, "penalty": "lasso"}, "cannot be used together"),
        ("y ~ a", {"cluster": "a"}, "Every coefficient rests on a single cluster"),
        ("y ~ a", {"cluster": "famly"}, "Did you mean family"),
        ("kind ~ a", {"cluster": "family"}, "no robust errors"),
        ("cbind(w, x^2) ~ a", {}, r"cbind\(w, x\^2\) holds .* Several responses"),
        ("cbind(y, x) ~ a", {}, "Several responses"),
        ("cbind(y, x, w) ~ a", {}, "Several responses"),
    ],
)
def test_a_test_that_cannot_be_made_is_explained(formula, options, message):
    with pytest.raises(lf.InputError, match=message):
        lf.fit(formula, TABLE, **options)
