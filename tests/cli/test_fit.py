"""`locusfit fit` and `locusfit predict`."""

import io
import json
import os
import threading

import numpy as np
import polars as pl
import pytest

import locusfit as lf
from tests.regression.models import TABLE


@pytest.fixture
def table(tmp_path):
    TABLE.write_csv(tmp_path / "table.tsv", separator="\t")
    return tmp_path / "table.tsv"


def test_json_has_full_precision(cli, table):
    record = json.loads(cli("fit", table, "y ~ x", "--json").out)
    slope, intercept = np.polyfit(TABLE["x"], TABLE["y"], 1)
    assert [row["estimate"] for row in record["coefficients"]] == pytest.approx(
        [intercept, slope], 1e-12
    )
    assert record.keys() >= {"n", "r2", "sigma", "rss", "loglik", "aic", "bic", "deviance"}
    assert record["coefficients"][0].keys() >= {"term", "se", "statistic", "pval", "mlog10p"}


@pytest.mark.parametrize(
    ("formula", "arguments", "options"),
    [
        ("kind ~ x", "", {}),
        (
            "count ~ x",
            "--family negbin --offset -log(dose)",
            {"family": "negbin", "offset": "-log(dose)"},
        ),
        ("y ~ x", "--link power=2 --weights dose", {"link": "power=2", "weights": "dose"}),
        ("y ~ x", "--variance ~x --robust", {"variance": "~x", "robust": True}),
        ("y ~ x * dose", "--select aic --direction both", {"select": "aic", "direction": "both"}),
        ("y ~ x + dose", "--penalty lasso --lambda 0.1", {"penalty": "lasso", "lambda_": 0.1}),
        ("y ~ x + dose", "--penalty ridge --folds 3", {"penalty": "ridge", "folds": 3}),
    ],
)
def test_options_reach_the_model(cli, table, formula, arguments, options):
    outcome = cli("fit", table, formula, *arguments.split(), "--json")
    assert json.loads(outcome.out) == lf.fit(formula, TABLE, **options).to_dict()


def test_covariance_from_a_file(cli, table, tmp_path):
    V = 0.5 ** np.abs(np.subtract.outer(range(90), range(90)))
    np.savetxt(tmp_path / "v.txt", V)
    record = json.loads(
        cli("fit", table, "y ~ x", "--covariance", tmp_path / "v.txt", "--json").out
    )
    assert record["loglik"] == pytest.approx(lf.fit("y ~ x", TABLE, covariance=V).loglik)


def test_save_plot_and_predict(cli, table, tmp_path):
    model, figure, new = (tmp_path / name for name in ("m.json", "fit.png", "new.csv"))
    outcome = cli("fit", table, "status ~ x + group", "--save", model, "--plot", figure)
    assert "probability of well" in outcome.out
    assert figure.read_bytes().startswith(b"\x89PNG")
    new.write_text("sample,group,x\n001,wt,1\n002,KO,NA\n003,KO,5\n")
    outcome = cli("predict", model, new, "--copy", "sample")
    result = pl.read_csv(
        io.StringIO(outcome.out),
        separator="\t",
        null_values="NA",
        schema_overrides={"sample": pl.String},
    )
    assert result["sample"].to_list() == ["001", "002", "003"]
    assert result["class"].to_list() == ["well", None, "ill"]
    np.testing.assert_allclose(result["fit"], lf.fit("status ~ x + group", TABLE).predict(new))
    assert "1 row could not be predicted" in outcome.err
    for name, read in (("p.csv", pl.read_csv), ("p.parquet", pl.read_parquet)):
        cli("predict", model, new, "-o", tmp_path / name)
        assert read(tmp_path / name).columns == result.columns[1:]


def test_copied_labels_keep_their_spelling(cli, tmp_path):
    model, new = tmp_path / "m.json", tmp_path / "new.csv"
    fitted = lf.fit("y ~ x", TABLE, weights="dose")
    fitted.save(model)
    new.write_text("patient,x,dose\n1.10,1,2\n1.1,2,1\n1e5,3,4\n")
    asked = ("--copy", "patient,x,dose", "--interval", "prediction", "--json")
    result = json.loads(cli("predict", model, new, *asked).out)
    assert (result["patient"], result["x"]) == (["1.10", "1.1", "1e5"], [1, 2, 3])
    expected = fitted.predict_table({"x": [1, 2, 3], "dose": [2, 1, 4]}, interval="prediction")
    assert result["upper"] == pytest.approx(expected["upper"].to_list())


def test_a_pipe_is_checked_only_in_the_columns_used(cli, tmp_path):
    def piped(formula):
        text = "x,y,dose\n1,2,0.5\n2,3,<LOD\n3,7,1.5\n4,8,2.5\n"
        threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
        return cli("fit", pipe, formula, "--json")

    os.mkfifo(pipe := tmp_path / "pipe")
    estimates = [row["estimate"] for row in json.loads(piped("y ~ x").out)["coefficients"]]
    assert estimates == pytest.approx(np.polyfit([1, 2, 3, 4], [2, 3, 7, 8], 1)[::-1])
    assert "line 3, column 'dose': '<LOD' is not a number" in piped("y ~ dose").err


def test_mistakes_get_one_message_and_lose_nothing(cli, table, tmp_path):
    before = table.read_bytes()
    for arguments, message in (
        (["fit", table, "y ~ dosage"], "Did you mean dose"),
        (["fit", table, "y ~ x", "--save", table], "overwritten"),
        (["fit", table, "y ~ x", "--plot", tmp_path / "fit.doc"], ".png"),
        (["predict", table, table], "not a saved model"),
        (["predict", tmp_path / "absent.json", table], "absent.json"),
    ):
        outcome = cli(*arguments)
        assert (outcome.status, outcome.out) == (2, "")
        assert message in outcome.err
    assert table.read_bytes() == before
