"""Random intercepts and slopes against lme4, and against the dense formulas."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import locusfit as lf
from locusfit.regression.mixed.cholesky import FillPattern, SparseCholesky
from tests.regression.reference import run_r

REFERENCE = [
    "dyestuff",
    "dyestuff2",
    "sleep_intercept",
    "sleep_slope",
    "sleep_independent",
    "pastes_one",
    "pastes_nested",
    "penicillin",
    "mouse_family",
]
TSV = {"separator": "\t", "null_values": "NA", "infer_schema_length": None}


def simulate(n=400, seed=0):
    rng = np.random.default_rng(seed)
    donor, plate, x = rng.integers(60, size=n), rng.integers(9, size=n), rng.normal(size=n)
    dose, w = rng.integers(3, size=n), rng.uniform(0.5, 3, n)
    y = x + 0.3 * dose + rng.normal(size=n) / np.sqrt(w) + rng.normal(size=9)[plate]
    y += rng.normal(size=60)[donor] + 0.6 * x * rng.normal(size=60)[donor]
    y += rng.normal(size=12)[donor // 5]
    labels = {"donor": donor, "plate": plate, "site": donor // 5, "slot": donor % 5}
    labels |= {"dose": dose, "arm": donor % 4}
    text = {name: [f"{name[0]}{k}" for k in values] for name, values in labels.items()}
    return pl.DataFrame({"y": y, "x": x, "w": w} | text)


TABLE = simulate()


@pytest.mark.parametrize("name", REFERENCE)
def test_lme4s_reference_fits(shared, name):
    want = json.loads((shared / "reference/lme4/fits.json").read_text())[name]
    data = shared / f"data/repeated_measures/{want['data']}.tsv"
    if want["data"] == "mouse":
        data = pl.read_csv(shared / "data/mouse_hs/phenotypes.tsv", **TSV)
        data = data.with_columns(male=(pl.col("sex") == 1).cast(int))
    model = lf.fit(want["formula"], data)
    assert (model.n, model.singular) == (want["n"], want["singular"])
    assert_allclose(model.coef, [row["estimate"] for row in want["fixed"]], 1e-5)
    assert_allclose(model.se, [row["se"] for row in want["fixed"]], 1e-5)
    assert_allclose(
        [model.reml_criterion, model.ml_loglik], [want["reml_criterion"], want["ml_loglik"]], 1e-9
    )
    variances = [row for row in want["variances"] if "term2" not in row]
    assert model.variances["group"].to_list() == [r["group"].removesuffix(".1") for r in variances]
    assert_allclose(model.variances["variance"], [row["variance"] for row in variances], 1e-5)
    covariances = [row["variance"] for row in want["variances"] if "term2" in row]
    assert_allclose(model.covariances["covariance"], covariances, 1e-4)
    ours = {(g, term, level): rest for g, term, level, *rest in model.random_effects.rows()}
    for row in want["random_effects"]:
        key = row["group"], row["term"], row["level"]
        assert_allclose(ours[key], [row["mode"], row["sd"]], 1e-4, 1e-5)


def test_lme4s_eqtls_in_two_tissues(shared):
    folder = shared / "data/mouse_f2"
    mice = pl.read_csv(folder / "samples.tsv", **TSV).filter(concordant=1)
    files = ("genotypes", "expression_gastroc", "expression_islet")
    genotypes, *tissues = (pl.read_csv(folder / f"{name}.tsv.gz", **TSV) for name in files)

    def row(table, name):
        return table.filter(pl.nth(0) == name).select(mice["sample"].to_list()).to_numpy()[0]

    for want in pl.read_csv(shared / "reference/lme4/mouse_f2_two_tissues.tsv", **TSV).to_dicts():
        data = {
            "y": np.concatenate([row(tissue, want["probe"]) for tissue in tissues]),
            "g": np.tile(row(genotypes, want["marker"]), 2),
            "islet": np.repeat([0, 1], len(mice)),
            "male": np.tile((mice["sex"] == "Male").to_numpy() * 1, 2),
            "mouse": np.tile(mice["sample"].to_numpy(), 2),
        }
        model = lf.fit("y ~ islet + male + g + (1 | mouse)", data)
        crossed = lf.fit("y ~ islet * g + male + (1 | mouse)", data)
        got = [model.coef[3], model.se[3], *model.variances["variance"], model.reml_criterion]
        names = "beta se var_mouse var_residual reml_criterion interaction_beta interaction_se"
        expected = [want[name] for name in names.split()]
        assert_allclose([*got, crossed.coef[4], crossed.se[4]], expected, 1e-4, 1e-9)


def test_degrees_of_freedom_term_tests_and_pairs_agree_with_lmertest(tmp_path):
    formula = "y ~ x + arm + dose + (x | donor) + (1 | plate) + (1 | site)"
    want = run_r(tmp_path, TABLE, ["lmerTest", "emmeans"], f"""
        tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
        m <- lmer({formula}, d, weights = w, control = tight)
        smaller <- lmer(y ~ x + dose + (1 | donor), d, weights = w, control = tight)
        pairs <- summary(pairs(emmeans(m, "dose", lmer.df = "satterthwaite"), reverse = TRUE))
        list(coef = coef(summary(m)), terms = as.matrix(anova(m, type = 2))[, 3:6],
             pairs = as.matrix(pairs[, -1]), fitted = unname(fitted(m)), reml = REMLcrit(m),
             ratio = unlist(anova(smaller, m)[2, 6:8]))""")  # fmt: skip
    model = lf.fit(formula, TABLE, weights="w")
    columns = ["estimate", "se", "df", "statistic", "pval"]
    assert_allclose(model.reml_criterion, want["reml"], 1e-9)
    assert_allclose(model.coefficients[columns], want["coef"], 1e-3)
    assert_allclose(model.term_tests()[:, 1:5], want["terms"], 1e-3)
    assert_allclose(model.pairwise("dose")[columns], want["pairs"], 1e-3)
    assert_allclose(model.fitted, want["fitted"], atol=1e-5)
    test = model.compare(lf.fit("y ~ x + dose + (1 | donor)", TABLE, weights="w"))
    assert_allclose([test.statistic, test.df, test.pval], want["ratio"], 1e-4)


def test_predictions_and_their_errors_follow_the_dense_equations(tmp_path):
    model = lf.fit("y ~ x + (x || donor) + (1 | plate)", TABLE, weights="w")
    new = simulate(30, 1).with_columns(
        pl.col("donor").replace("d1", "new").shift(1, fill_value="new")
    )
    modes = model.random_effects
    variance = {(group, term): value for group, term, value in model.variances.rows()}
    prior = np.array([variance[key] for key in modes["group", "term"].rows()])

    def design(table):
        slope = {"(Intercept)": 1, "x": table["x"].to_numpy()}
        Z = [(table[g] == level).to_numpy() * slope[t] for g, t, level in modes[:, :3].rows()]
        return np.column_stack([np.ones(len(table)), table["x"], *Z])

    weighted = design(TABLE).T * TABLE["w"].to_numpy() / model.sigma**2
    covariance = np.linalg.inv(weighted @ design(TABLE) + np.diag([0, 0, *1 / prior]))
    fit = design(new) @ covariance @ weighted @ TABLE["y"].to_numpy()
    se = np.sqrt(np.sum(design(new) @ covariance * design(new), axis=1))
    unfitted = variance["donor", "(Intercept)"] + variance["donor", "x"] * new["x"] ** 2
    noise = model.sigma**2 / new["w"] + (new["donor"] == "new") * unfitted
    model.save(tmp_path / "model.json")
    for source in (model, lf.load_model(tmp_path / "model.json")):
        with pytest.warns(UserWarning, match="No fitted group of donor"):
            table = source.predict_table(new, interval="prediction")
        assert_allclose(table["fit", "se"], np.c_[fit, se], 1e-7)
        multiple = (table["upper"] - fit) / np.sqrt(se**2 + noise)
        assert_allclose(multiple, multiple[0], 1e-7)
    with pytest.warns(UserWarning, match="donor, plate"):
        assert_allclose(model.predict({"x": [2.0]}), model.coef @ [1, 2])


@pytest.mark.parametrize("density", [0.002, 0.01, 0.2])
def test_the_sparse_factor_agrees_with_the_dense_one(density):
    rng = np.random.default_rng(0)
    part = sparse.random_array((300, 300), density=density, random_state=rng)
    matrix = (part @ part.T + sparse.eye_array(300)).tocoo()
    pattern, dense = FillPattern.of(300, matrix.row, matrix.col), matrix.toarray()
    values, places = np.zeros(pattern.length), pattern.places(matrix.row, matrix.col)
    values[places] = matrix.data
    factor, right = SparseCholesky(pattern, values), rng.normal(size=(300, 2))
    assert_allclose(factor.log_determinant, np.linalg.slogdet(dense)[1])
    assert_allclose(factor.solve(right), linalg.solve(dense, right), atol=1e-12)
    assert_allclose(factor.inverse()[places], linalg.inv(dense)[matrix.coords], atol=1e-12)


def test_nesting_written_either_way_is_one_model():
    nested, listed = (
        lf.fit(f"y ~ x + {r}", TABLE) for r in ("(1|site/slot)", "(1|site) + (1|donor)")
    )
    assert nested.variances["group"].to_list() == ["slot:site", "site", "Residual"]
    assert_allclose(nested.variances["variance"], listed.variances["variance"], 1e-6)


def test_units_origins_and_the_scale_of_weights_do_not_matter():
    plain = lf.fit("y ~ x + (x | donor)", TABLE, weights="w")
    moved = TABLE.with_columns(pl.col("x") * 1e-3 + 2020, pl.col("y") * 1e6 + 1e9)
    other = lf.fit("y ~ x + (x | donor)", moved, weights="w * 1e8")
    assert_allclose([other.statistic[1], other.df[1]], [plain.statistic[1], plain.df[1]], 1e-5)


@pytest.mark.parametrize("spread", [0, 0.05, 1, 1000])
def test_a_balanced_layout_has_the_variances_of_the_analysis_of_variance(spread):
    rng = np.random.default_rng(3)
    y = rng.normal(size=(40, 4))
    y += spread * rng.normal(size=(40, 1)) - (spread == 0) * y.mean(axis=1, keepdims=True) / 2
    model = lf.fit("y ~ (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(40), 4)})
    within = y.var(axis=1, ddof=1).mean()
    between = y.mean(axis=1).var(ddof=1) - within / 4
    expected = [between, within] if between > 0 else [0, y.var(ddof=1)]
    assert_allclose(model.variances["variance"], expected, 1e-5)
    assert model.singular == (between <= 0) == ("variance is zero" in repr(model))
    assert_allclose(model.df, 39 if between > 0 else 159, 1e-3)


@pytest.mark.parametrize("spell", ["{}", "1234567890123456{:02}", "1.{}0", "{}b"])
def test_labels_in_a_file_are_taken_as_written(tmp_path, cli, spell):
    numbers = [int(label[1:]) for label in TABLE["donor"]]
    ids = [spell.format(k) if k % 9 == 1 or "b" not in spell else str(k) for k in numbers]
    TABLE.with_columns(donor=pl.Series(ids)).write_csv(tmp_path / "t.csv")
    run = cli(
        "fit", tmp_path / "t.csv", "y ~ x + (1|donor)", "--json", "--save", tmp_path / "m.json"
    )
    model = lf.fit("y ~ x + (1|donor)", TABLE)
    variances = json.loads(run.out)["variances"]
    assert [row["group"] for row in variances] == ["donor", "Residual"]
    assert_allclose([row["variance"] for row in variances], model.variances["variance"], 1e-6)
    run = cli("predict", tmp_path / "m.json", tmp_path / "t.csv", "--json")
    assert_allclose(json.loads(run.out)["fit"], model.fitted, atol=1e-6)


def test_a_dot_and_missing_labels_leave_the_groups_out():
    table = TABLE["y", "x", "donor"].with_columns(pl.col("donor").replace("d3", None))
    model = lf.fit("y ~ . + (1 | donor)", table)
    assert model.terms == ("(Intercept)", "x")
    assert model.n == len(table.drop_nulls()) and "no value for donor" in repr(model)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (1 | x)", {}, "400 random effects for 400 rows"),
        ("y ~ plate + (1 | plate)", {}, "either fixed or random"),
        ("y ~ (1 | donor) + (x | site:slot)", {}, "cannot be told apart"),
        ("y ~ (donor | plate)", {}, "the limit is 12"),
        ("y ~ (x + I(2 * x) | plate)", {}, "adds nothing"),
        ("y ~ x * (1 | plate)", {}, "added alone"),
        ("y ~ (1 | plate + site)", {}, "must be a column"),
        ("y ~ (0 | plate)", {}, "before the bar"),
        ("y ~ (1 | plat)", {}, "Did you mean plate"),
        ("y ~ (1 | plate)", {"select": "aic"}, "--select cannot"),
        ("y ~ (1 | plate)", {"penalty": "lasso"}, "--penalty cannot"),
        ("y ~ x", {"variance": "~ (1 | plate)"}, "added alone"),
        ("arm ~ (1 | plate)", {}, "gaussian family"),
        ("I(3 * (arm == 'a1')) ~ x + (1 | donor)", {}, "hardly varies within"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_explained(formula, options, message):
    with pytest.raises(lf.InputError, match=message):
        lf.fit(formula, TABLE, **options)


@pytest.mark.parametrize("frame", [dict, pl.DataFrame, pd.DataFrame])
def test_labels_in_a_frame_are_not_read_as_numbers(frame):
    litters = ["1.1", "1.10", "01.1", "2", "NA"] * 80
    model = lf.fit("y ~ (1 | litter)", frame({"y": TABLE["y"].to_list(), "litter": litters}))
    assert set(model.random_effects["level"]) == {"1.1", "1.10", "01.1", "2"}


@pytest.mark.parametrize(("formula", "cluster"), [("y ~ (1 | donor)", None), ("y ~ 1", "donor")])
def test_a_group_spelt_two_ways_is_not_two_groups(formula, cluster):
    data = {"y": np.arange(181.0) % 7, "donor": [*(f"D{k % 60}" for k in range(180)), "d0"]}
    with pytest.raises(lf.InputError, match="has both 'd0' and 'D0'"):
        lf.fit(formula, data, cluster=cluster)


@pytest.mark.parametrize(
    "terms",
    [
        "(1 | donor) + (1 | plate)",
        "(x | donor) + (1 | plate)",
        "(1 | donor) + (1 | site) + (1 | nothing)",
        "(x | nothing) + (1 | donor)",
    ],
)
def test_the_shorter_search_of_large_models_finds_the_same_fit(monkeypatch, terms):
    rng = np.random.default_rng(0)
    donor, plate, nothing = (rng.integers(count, size=2000) for count in (300, 40, 6))
    groups = {"donor": donor, "site": donor // 60, "plate": plate}
    x, z = rng.normal(size=2000), rng.normal(size=5)[donor // 60]
    y = sum(rng.normal(size=300)[own] for own in groups.values()) + rng.normal(size=2000)
    data = groups | {"nothing": nothing, "x": x, "z": z, "y": y + x * rng.normal(size=300)[donor]}
    plain = lf.fit(f"y ~ x + z + {terms}", data)
    monkeypatch.setattr("locusfit.regression.mixed.reml._MANY_EFFECTS", 0)
    short = lf.fit(f"y ~ x + z + {terms}", data)
    assert short.reml_criterion == pytest.approx(plain.reml_criterion, abs=1e-6)
    assert_allclose([short.coef, short.se], [plain.coef, plain.se], 1e-4)
    assert_allclose(short.df, plain.df, 1e-3)
    assert short.singular == plain.singular
