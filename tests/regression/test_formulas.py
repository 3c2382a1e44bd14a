"""Formulas give R's columns, under R's names and in R's order, and nothing else is evaluated."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest

import locusfit as lf
from locusfit.regression.formula.columns import as_columns, collation_key
from locusfit.regression.formula.syntax import parse_expression
from locusfit.regression.problem import build_problem

rng = np.random.default_rng(1)
DATA = pl.DataFrame(
    {name: rng.uniform(1, 5, 60) for name in "yxzw"}
    | {"a": rng.choice(list("pqr"), 60), "b": rng.choice(["u", "v"], 60)}
    | {"c": rng.choice(list("klm"), 60), "k": rng.choice([2, 10, 33], 60)}
    | {"flag": rng.random(60) < 0.5}
)
SIDES = """
. ; . - x - a ; .^2 ; . + x:z ; x*a ; a*x ; a*b*c ; a:b ; a:x ; x + a:x ; b:a + a ; a/b ; a/(b + x)
(a + b)/c ; a + b %in% a ; (a + b + x)^2 ; (a + b + c + x)^3 - a:b ; (a + b)*(c + x)
(x + z):(a + w)
0 + a + b ; x + a - 1 ; -1 + x:a + b ; 0 + a*b ; a:b + a:c ; a:b:c + a ; x - 1 + 1 ; 1 ; x + 0 - 0
x:z + w + z ; x:x + x ; log(x)*factor(k) ; poly(x,3)*b ; poly(x, 1) ; poly(x,2,raw=TRUE):a
I(x^2)+I(x/z)+I(2*x-1)+I(-x^2)+I(x^-1)+I(2^x^0.5) ; I(x*100000)+I(x+0.00010)+I(1e3*z)+I((x+z)%%2)
log(x,2)+log(z,base=10)+log1p(w)+sqrt(x)+exp(-x) ; scale(x)+scale(z,scale=FALSE)+I(w-mean(w))
flag*x ; I(x>3)+I(a=='p')+I(x>2&!flag) ; 0 + flag ; (x > 3)*z ; I(a %in% c('p','q'))+ifelse(x>z,1,w)
relevel(factor(a),ref='q') ; factor(k,levels=c(33,2,10)) ; x + offset(log(z))
sin(2*pi*x)+pmax(x,3)
"""
FORMULAS = [f"y ~ {side.strip()}" for line in SIDES.split("\n") if line for side in line.split(";")]


@pytest.fixture(scope="module")
def from_r(tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    folder = tmp_path_factory.mktemp("formulas")
    DATA.with_columns(pl.col("flag").cast(str).str.to_uppercase()).write_csv(folder / "d.csv")
    (folder / "f.txt").write_text("\n".join(FORMULAS) + "\n")
    script = """d <- read.csv("d.csv")
    for (f in readLines("f.txt")) {
      m <- model.matrix(as.formula(f), d)
      cat(colnames(m), sep = "\\t"); cat("\\n[", paste(sprintf("%.17g", m), collapse = ","), "]\\n")
    }"""
    (folder / "s.R").write_text(script)
    run = subprocess.run(["Rscript", "s.R"], cwd=folder, capture_output=True, text=True, check=True)
    lines = run.stdout.splitlines()
    return dict(zip(FORMULAS, zip(lines[::2], lines[1::2], strict=True), strict=True))


@pytest.mark.parametrize("formula", FORMULAS)
def test_design_matrix_is_rs(from_r, formula):
    names, values = from_r[formula]
    problem = build_problem(formula, as_columns(DATA))
    assert list(problem.design.names) == names.split("\t")
    np.testing.assert_allclose(problem.X.dense().T.ravel(), json.loads(values), 1e-12, 1e-13)
    for node in problem.design.terms.variables:
        assert parse_expression(node.source) == node


def test_levels_sort_as_in_an_english_locale():
    levels = ["_x", "10", "2", "a", "A", "control", "é", "KO", "ko_2", "ko2", "Treated", "wt"]
    assert sorted(set(levels), key=collation_key) == levels


def test_every_kind_of_table_gives_the_same_fit(tmp_path):
    formula, frame = "y ~ x * a + flag", DATA.with_columns(pl.col("x").shift(1))
    want = lf.fit(formula, frame)
    frame.write_csv(tmp_path / "d.csv")
    pandas = frame.to_pandas()
    forms = [tmp_path / "d.csv", pandas, pandas.convert_dtypes(), dict(pandas), frame.to_dict()]
    for data in (*forms, frame.to_dict(as_series=False)):
        model = lf.fit(formula, data)
        assert (model.terms, model.n) == (want.terms, 59)
        np.testing.assert_allclose(model.coef, want.coef, 1e-12)
        np.testing.assert_allclose(want.predict(data), want.predict(), 1e-12)


def test_categorical_types_keep_their_order():
    frame = DATA.to_pandas().assign(a=lambda d: pd.Categorical(d.a, ["r", "unused", "p", "q"]))
    assert lf.fit("y ~ a", frame).terms == ("(Intercept)", "ap", "aq")
    assert lf.fit("y ~ k", frame.astype({"k": "category"})).terms[1:] == ("k10", "k33")


def test_row_names_are_not_part_of_the_dot(tmp_path):
    frame = DATA.select("y", "x").to_pandas().iloc[::2]
    frame.to_csv(tmp_path / "d.csv")
    for data in (frame, tmp_path / "d.csv"):
        assert lf.fit("y ~ .", data).terms == ("(Intercept)", "x")


def test_awkward_names():
    data = DATA.rename({"x": "body mass (g)", "z": "NKX2-1", "w": "7SK", "k": "gene.1"})
    model = lf.fit("y ~ `body mass (g)` + log(NKX2-1) + 7SK + gene.1 - 1", data)
    assert model.terms == ("body mass (g)", "log(NKX2-1)", "7SK", "gene.1")
    np.testing.assert_allclose(model.coef, lf.fit("y ~ 0 + x + log(z) + w + k", DATA).coef)


def test_new_rows_use_the_training_centre_and_basis():
    model = lf.fit("y ~ poly(x, 3) + scale(z) + I(w - mean(w)) + relevel(a, 'r')", DATA)
    for row in range(5):
        assert model.predict(DATA[row]) == pytest.approx(model.fitted[row])


def test_a_long_formula_is_not_a_deep_one():
    data = {f"g{j}": np.arange(3.0) for j in range(3000)}
    problem = build_problem("g0 ~ " + " + ".join(list(data)[1:]), as_columns(data))
    assert problem.X.width == 3000


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y x", "has no '~'"),
        ("~ x", "needs a response"),
        ("y ~ x +", "ends where"),
        ("y ~ (x", r"'\)'"),
        ("y ~ x z", "backticks"),
        ("y ~ x$z", "character 6"),
        ("y ~ X", "Did you mean x"),
        ("y ~ x - typo", "no column 'typo'"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ 2*x", "inside I"),
        ("y ~ x + 1 | a", "in parentheses"),
        ("y ~ y + x", "both sides"),
        ("y ~ 0", "no fixed terms"),
        ("y ~ log(a)", "found text"),
        ("y ~ log(k - 2)", r"undefined in row \d+ \(k = 2\)"),
        ("y ~ log(x, 2, 3)", "too many"),
        ("y ~ poly(k, 3)", "distinct values"),
        ("y ~ poly(x, z)", "single value"),
        ("y ~ factor(a, levels = c('p', 'q'))", "also hold r"),
        ("y ~ relevel(a, ref = 's')", "not among the levels"),
        ("y ~ I(x > 0)", "in every row"),
        ("y ~ I('x')", "not a column"),
        ("y ~ x:offset(z)", "stands alone"),
        ("y ~ np.log(x)", "not available"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nested more than"),
        ("y ~ I(" + "-" * 5000 + "x)", "nested more than"),
        ("y ~ " + "(" + "+".join(f"I(x + {j})" for j in range(700)) + ")^2", "limit of"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_formulas_are_explained(formula, message):
    with pytest.raises(lf.InputError, match=message):
        lf.fit(formula, DATA)


def test_an_identifier_as_a_factor_is_refused_before_the_matrix_is_built():
    data = {"y": np.arange(100_000.0), "sample": [f"s{i}" for i in range(100_000)]}
    with pytest.raises(lf.InputError, match="sample is a category with 100,000 levels"):
        lf.fit("y ~ .", data)


@pytest.mark.parametrize("as_file", [True, False])
def test_faults_matter_only_in_the_columns_used(tmp_path, as_file):
    data = {
        "y": [1.0, 3.5, 2.0, 5.5, 4.0, 7.0],
        "x": [1, 2, 3, 4, 5, 6],
        "dose": ["0.1", "0.2", "<LOD", "0.4", "0.5", "0.6"],
        "sex": ["male", "Male", "female", "female", "male", "female"],
    }
    want = np.polyfit(data["x"], data["y"], 1)[::-1]
    if as_file:
        pl.DataFrame(data).write_csv(tmp_path / "d.csv")
        data = tmp_path / "d.csv"
    for formula in ("y ~ x", "y ~ . - dose - sex"):
        model = lf.fit(formula, data, weights=np.ones(6))
        np.testing.assert_allclose(model.coef, want)
        np.testing.assert_allclose(model.predict(data), model.fitted)
    for formula, cause in (("y ~ dose", "<LOD"), ("y ~ x + sex", "Male"), ("y ~ .", "<LOD")):
        with pytest.raises(lf.InputError, match=cause):
            lf.fit(formula, data)


def test_an_identifier_is_named_even_beside_another():
    data = {"y": np.arange(9.0), "sample": list("abcdefghi"), "day": list("jklmnopqr")}
    with pytest.raises(lf.InputError, match="sample is a category with 9 levels"):
        lf.fit("y ~ . + poly(sin(y), 4)", data)
