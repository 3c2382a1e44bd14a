"""Inputs on which common tools go wrong under their defaults."""

import json

import mpmath
import numpy as np
import pytest

import locusfit as lf


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def test_degree_ten_polynomial(rng):
    x = rng.uniform(-9, -3, 80)
    X, y = x[:, None] ** np.arange(11), np.sin(x) + rng.normal(0, 0.01, 80)
    with mpmath.workdps(60):
        exact = mpmath.qr_solve(mpmath.matrix(X.tolist()), mpmath.matrix(y.tolist()))[0]
    model = lf.fit("y ~ poly(x, 10, raw = TRUE)", {"x": x, "y": y})
    np.testing.assert_allclose(model.coef, [float(b) for b in exact], 1e-11)


@pytest.mark.parametrize("n", [50, 30_000])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_columns_on_far_apart_scales(rng, family, n):
    X = rng.normal(size=(n, 2))
    y = (X.sum(axis=1) + 2 * rng.normal(size=n) > 0).astype(float)
    plain, scaled = (lf.fit(X * units, y, family=family) for units in (1, [1e-9, 1e9]))
    np.testing.assert_allclose(scaled.coef * [1, 1e-9, 1e9], plain.coef, 1e-8)
    np.testing.assert_allclose(scaled.statistic, plain.statistic, 1e-7)


@pytest.mark.parametrize("family", ["gaussian", "negbin", "multinomial"])
@pytest.mark.parametrize("origin", [0, 1e9])
def test_the_later_collinear_column_is_named(rng, family, origin):
    a, gap = origin + rng.normal(size=90), rng.normal(size=90)
    data = {"a": a, "b": a + gap, "gap": gap, "y": rng.integers(0, 3, 90) ** 3}
    model, smaller = (lf.fit(f, data, family=family) for f in ("y ~ a + b + gap", "y ~ a + b"))
    assert model.aliased == ("gap",)
    assert "Aliased, and so not estimated: gap" in repr(model)
    assert model.to_dict()["coefficients"][3]["estimate"] is None
    np.testing.assert_allclose(model.pval[..., :3], smaller.pval, 1e-4)


@pytest.mark.parametrize("tied", [False, True], ids=["perfect", "quasi"])
def test_separation_gets_firths_fit(tied):
    x = np.arange(20.0)
    x[10] -= tied
    model = lf.fit("y ~ x", {"x": x, "y": ["no"] * 10 + ["yes"] * 10})
    assert model.separated
    assert model.pval[1] < 1e-4
    assert 0 < model.conf_int()[1, 0] < model.coef[1] < 2
    assert "Firth" in repr(model)
    assert "penalised likelihood ratio" in model.to_dict()["notes"][0]
    assert model.to_dict()["method"] == "firth"


@pytest.mark.parametrize("options", [{}, {"select": "aic"}, {"family": "binomial"}])
@pytest.mark.parametrize("width", [9, 30])
def test_more_columns_than_rows(rng, width, options):
    with pytest.raises(lf.InputError, match="--penalty"):
        lf.fit(rng.normal(size=(10, width)), np.arange(10) % 2, **options)


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (0.1, {}),
        ("case", {}),
        (0, {"family": "poisson"}),
        (1, {"family": "binomial"}),
        (3, {"penalty": "lasso"}),
    ],
)
def test_constant_response(rng, value, options):
    with pytest.raises(lf.InputError, match="constant"):
        lf.fit("y ~ x", {"x": rng.normal(size=30), "y": [value] * 30}, **options)


def test_p_values_far_below_the_smallest_float(rng):
    x = rng.normal(size=1000)
    model = lf.fit(x, x + rng.normal(0, 0.18, 1000))
    t, dof = mpmath.mpf(model.statistic[1]), 998
    exact = -float(mpmath.log10(mpmath.betainc(dof / 2, 0.5, 0, dof / (dof + t**2), True)))
    assert exact > 700
    assert model.to_dict()["coefficients"][1]["mlog10p"] == pytest.approx(exact, rel=1e-10)
    assert f"e-{int(exact) + 1}" in repr(model)


def test_overdispersed_counts_as_poisson(rng, cli):
    x = rng.normal(size=200)
    wide = lf.fit(x, rng.negative_binomial(1, 0.1, 200), family="poisson")
    assert wide.to_dict()["overdispersion_pval"] < 1e-10
    assert "--family negbin" in " ".join(repr(wide).split())
    narrow = lf.fit(x, rng.poisson(9, 200), family="poisson")
    assert "for over-dispersion" in repr(narrow)
    assert "Warning" not in repr(narrow)
    text = cli("fit", "--help").out
    assert text.index("negbin") < text.index("poisson")


def test_lasso_with_a_column_in_other_units(rng):
    X = rng.normal(size=(80, 4))
    y, units = X[:, 0] + X[:, 1] + rng.normal(size=80), np.array([1e-6, 1, 1, 1])
    plain, scaled = (lf.fit(values, y, penalty="lasso", lambda_=0.1) for values in (X, X * units))
    assert scaled.coef[1] > 0
    np.testing.assert_allclose(scaled.coef[1:] * units, plain.coef[1:], 1e-6)


def test_a_hyphenated_gene_is_one_column(rng):
    data = {name: rng.normal(size=30) for name in ("y", "HLA", "DRB1", "HLA-DRB1")}
    model = lf.fit("y ~ HLA-DRB1", data)
    assert model.terms == ("(Intercept)", "HLA-DRB1")
    assert model.coef[1] == pytest.approx(np.polyfit(data["HLA-DRB1"], data["y"], 1)[0])
    assert lf.fit("y ~ HLA - DRB1", data).terms == ("(Intercept)", "HLA")


def test_a_category_unseen_in_training(rng):
    model = lf.fit("y ~ tissue", {"y": rng.normal(size=20), "tissue": ["liver", "lung"] * 10})
    with pytest.raises(lf.InputError, match="tissue has the category 'brain'"):
        model.predict({"tissue": ["liver", "brain"]})


@pytest.mark.parametrize(
    "code", ["open('ran', 'w')", "I(x.tofile('ran'))", "__import__('os').mkdir('ran')"]
)
def test_a_stored_formula_runs_no_code(rng, tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "model.json"
    lf.fit("y ~ x", {"x": rng.normal(size=9), "y": rng.normal(size=9)}).save(path)
    record = json.loads(path.read_text())
    record["design"]["variables"][0]["expression"] = code
    path.write_text(json.dumps(record))
    with pytest.raises(lf.InputError, match=r"not available|Cannot read"):
        lf.load_model(path)
    assert not (tmp_path / "ran").exists()
