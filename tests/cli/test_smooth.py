import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from locusfit import kernel_regression, loess


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    x, z = rng.lognormal(size=(2, 60))
    frame = pl.DataFrame({"HLA-DRB1": x, "z $1": z, "y": x * rng.lognormal(size=60), "g": "a"})
    frame[5, "y"] = None
    frame.write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv", frame.drop_nulls()


def test_formula_and_file_order(cli, table):
    path, frame = table
    got = json.loads(cli("smooth", path, "log(y) ~ log(HLA-DRB1)", "--span", 0.5, "--json").out)
    want = loess(frame["HLA-DRB1"].log(), frame["y"].log(), 0.5)
    assert got["n"] == 59
    for key in ("x", "fitted", "se"):
        np.testing.assert_allclose(got[key], getattr(want, key))


def test_kernel_at_negative_points(cli, table):
    path, frame = table
    run = cli("smooth", path, "y ~ log(HLA-DRB1)", "--method", "kernel", "--at", "-1,0.5", "--json")
    want = kernel_regression(frame["HLA-DRB1"].log(), frame["y"]).predict([-1, 0.5])
    np.testing.assert_allclose(json.loads(run.out)["fitted"], want.fitted, rtol=1e-6)


@pytest.mark.parametrize(("right", "at"), [("HLA-DRB1", "1,99"), ("HLA-DRB1 + `z $1`", "1:1,9:99")])
def test_summary_and_figure(cli, table, tmp_path, right, at):
    run = cli("smooth", table[0], f"y ~ {right}", "--at", at, "--plot", tmp_path / "fit.svg")
    assert "LOESS" in run.out and "outside the data" in run.out and "Left out 1 row" in run.out
    assert "Residuals" in (tmp_path / "fit.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["y ~ ."], "one or two predictors"),
        (["y ~ g"], "holds categories"),
        (["y ~ hla"], "no column"),
        (["y ~ HLA-DRB1", "--at", "1,x"], "--at takes"),
        (["y ~ HLA-DRB1", "--method", "kernel", "--robust"], "is for LOESS"),
        (["y ~ HLA-DRB1", "--method", "loess", "--bandwidth", "1"], "is for --method kernel"),
    ],
)
def test_refusals(cli, table, arguments, words):
    run = cli("smooth", table[0], *arguments)
    assert run.status == 2 and words in run.err


def test_correlate(cli, table):
    path, frame = table
    got = json.loads(cli("correlate", path, "z $1", "log(y)", "--json").out)
    want = stats.pearsonr(frame["z $1"], frame["y"].log())
    assert (got["n"], got["r"], got["pval"]) == pytest.approx((59, *want))
    assert "Spearman" in cli("correlate", path, "HLA-DRB1", "y", "--method", "spearman").out
