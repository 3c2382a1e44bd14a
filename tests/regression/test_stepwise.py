"""The updated factorisation against refitting every candidate, and likelihood models against R."""

import itertools
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import locusfit as lf
from locusfit.regression.matrix import DesignMatrix
from locusfit.regression.stepwise import LinearModels, stepwise


def test_scores_equal_refits_through_any_moves():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 10)), rng.normal(size=40)
    X[:, 4], X[:, 7], X[:, 9] = X[:, 0] + X[:, 1], X[:, 2], 3.0
    edges = [1, 2, 3, 6, 7, 9, 10, 11]
    slices = [slice(a, b) for a, b in itertools.pairwise(edges)]
    models, inside = LinearModels(DesignMatrix(X, True), y, None, slices), set()
    dense = np.column_stack([np.ones(40), X])
    for move in rng.integers(0, 7, 60):
        for term, score in enumerate(models.neighbours(range(7))):
            Z = np.column_stack([dense[:, 0], *(dense[:, slices[t]] for t in inside ^ {term})])
            coef, _, rank, _ = np.linalg.lstsq(Z, y, 1e-10)
            assert (score.rank, score.deviance) == (
                rank,
                pytest.approx(np.sum((y - Z @ coef) ** 2)),
            )
        models.toggle(move)
        inside ^= {move}


def test_arrays_give_the_order_of_entry():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(80, 200))
    X[:, 150] = X[:, 7]
    y = 2 * X[:, 30] + 5 * X[:, 7] - X[:, 99] + rng.normal(0, 0.1, 80)
    result = stepwise(X, y, max_terms=3)
    assert result.selected == (7, 30, 99)
    np.testing.assert_allclose(result.predict(X), lf.fit(X[:, [7, 30, 99]], y).fitted)
    with pytest.raises(lf.InputError, match="max_terms"):
        stepwise(X, y)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    columns = {name: rng.normal(size=150) for name in "abcd"} | {"g": rng.choice(list("uvw"), 150)}
    eta = columns["a"] * 0.6 + 0.4 * columns["a"] * columns["b"] + (columns["g"] == "v")
    classes = np.digitize(eta + rng.logistic(size=150), [0, 1])
    return pl.DataFrame(
        columns | {"y": rng.poisson(np.exp(eta)), "kind": np.array(list("pqr"))[classes]}
    )


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_predictions_have_no_intervals(data, tmp_path, interval):
    model = lf.fit("y ~ a + b + c + d", data, select="bic")
    model.save(tmp_path / "model.json")
    for each in (model, lf.load_model(tmp_path / "model.json")):
        with pytest.warns(UserWarning, match="withheld"):
            table = each.predict_table(data, interval=interval)
        assert table.count().row(0) == (len(data), 0, 0, 0)
        np.testing.assert_allclose(table["fit"], lf.fit("y ~ a", data).predict())


def test_p_values_are_withheld_and_kept_terms_stay(data):
    model = lf.fit("y ~ a + b + c + d", data, select="bic", direction="both", keep="d")
    assert model.terms == ("(Intercept)", "d", "a")
    record = model.to_dict()
    assert all(row["pval"] is None and row["lower"] is None for row in record["coefficients"])
    assert "f_pval" not in record
    assert "p =" not in repr(model)


@pytest.mark.parametrize(("criterion", "direction"), [("aic", "backward"), ("bic", "forward")])
def test_multinomial_follows_a_plain_search_with_statsmodels(data, criterion, direction):
    from statsmodels.discrete.discrete_model import MNLogit

    blocks = {name: data[name].to_numpy() for name in "abcd"}
    blocks["g"] = data["g"].to_numpy()[:, None] == np.array(["v", "w"])
    y = np.unique(data["kind"].to_numpy(), return_inverse=True)[1]

    def score(terms):
        X = np.column_stack([np.ones(len(y)), *(blocks[term] for term in terms)])
        return getattr(MNLogit(y, X).fit(disp=False), criterion)

    chosen = set(blocks) if direction == "backward" else set()
    while True:
        moves = chosen if direction == "backward" else blocks.keys() - chosen
        best = min([chosen, *(chosen ^ {term} for term in moves)], key=score)
        if best == chosen:
            break
        chosen = best
    model = lf.fit("kind ~ a + b + c + d + g", data, select=criterion, direction=direction)
    assert set() < set(model.to_dict()["selected"]) == chosen < set(blocks)
    assert getattr(model, criterion) == pytest.approx(score(chosen), rel=1e-9)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
@pytest.mark.parametrize(
    ("formula", "family", "call"),
    [
        ("y ~ (a + b + c + g)^2", "poisson", "glm({}, poisson, d)"),
        ("y ~ 0 + g + a * b + c", None, "lm({}, d)"),
    ],
)
def test_other_models_follow_r(data, tmp_path, formula, family, call):
    data.write_csv(tmp_path / "d.csv")
    script = f"""d <- read.csv("d.csv")
    m <- step({call.format(formula)}, trace = 0)
    cat(AIC(m), attr(terms(m), "term.labels"))"""
    run = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True)
    assert not run.returncode, run.stderr
    aic, *terms = run.stdout.decode().split()
    model = lf.fit(formula, data, family=family, select="aic")
    assert model.to_dict()["selected"] == terms
    assert model.aic == pytest.approx(float(aic), rel=1e-6)
