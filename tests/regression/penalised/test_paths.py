"""The fast Gaussian solvers, cross-validation, results and refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from benchmarks.penalised import worst_gap
from locusfit.errors import ConvergenceError, InputError
from locusfit.regression.penalised import gaussian, problem, solver, steps, tree_fused, tree_newton
from locusfit.regression.penalised.cross_validation import make_folds
from locusfit.regression.penalised.elastic_net import elastic_net, elastic_net_cv
from locusfit.regression.penalised.group_lasso import population_lasso, population_lasso_cv
from locusfit.regression.penalised.solver import GAP
from locusfit.regression.penalised.tree import Tree


def genotypes(n, p, seed=0):
    """Strong linkage, copies, flipped alleles, and a variant that one person carries."""
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, 0.3, size=(n, p)).astype(float)
    for j in range(1, p):
        X[:, j] = np.where(rng.random(n) < rng.choice([0, 0.9, 0.99, 1]), X[:, j - 1], X[:, j])
    X[:, 3], X[:, 4] = 2 - X[:, 2], np.arange(n) == 5
    return X, X[:, 2] - X[:, p // 2] + 2 * X[:, 4] + rng.normal(size=n)


@pytest.fixture(params=["wide", "tall"])
def layout(request, monkeypatch):
    if request.param == "tall":
        monkeypatch.setattr(problem, "MOST_WIDE_ROWS", 0)
        monkeypatch.setattr(problem, "MOST_WIDE_ENTRIES", 0)


@pytest.mark.parametrize("shape", [(40, 400), (300, 200)])
def test_certificate_is_the_true_gap(shape, layout):
    X, y = genotypes(*shape)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    path = elastic_net(X, y, 1, lambda_min_ratio=1e-4)
    assert path.certificate_kind == GAP
    assert path.certificate.max() <= 1e-6
    assert worst_gap(X, y, path.lambdas, path.coef) <= 1e-6
    cold = elastic_net(X, y, 1, lambdas=path.lambdas[-1:])
    assert worst_gap(X, y, cold.lambdas, cold.coef) <= 1e-6


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("shape", [(50, 300), (120, 40)])
def test_folds_equal_separate_fits(shape, l1_ratio, standardize, layout):
    X, y = genotypes(*shape)
    w = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"l1_ratio": l1_ratio, "standardize": standardize}
    cv = elastic_net_cv(X, y, folds=4, weights=w, n_lambdas=30, threads=1, **options)
    predicted = np.empty((30, len(y)))
    for out in cv.folds == np.arange(4)[:, None]:
        fit = elastic_net(X[~out], y[~out], lambdas=cv.path.lambdas, weights=w[~out], **options)
        predicted[:, out] = fit.predict(X[out])
    np.testing.assert_allclose(cv.mean_loss, (predicted - y) ** 2 @ w / w.sum(), rtol=1e-6)
    np.testing.assert_allclose(cv.held_out, predicted[cv.index_min], atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("convert", [sparse.csr_matrix, np.asfortranarray, pl.DataFrame])
def test_storage_does_not_matter(convert, family):
    X, y = genotypes(60, 80)
    X[:, 9], X[:, 10], y = 0, 0.1, y > np.median(y)
    options = {"family": family, "n_lambdas": 10, "folds": 3}
    plain, other = elastic_net_cv(X, y, **options), elastic_net_cv(convert(X), y, **options)
    np.testing.assert_allclose(other.path.coef, plain.path.coef, atol=1e-4)
    np.testing.assert_allclose(other.mean_loss, plain.mean_loss, rtol=1e-5)
    np.testing.assert_allclose(other.predict(convert(X)), plain.predict(X), atol=1e-5)


def test_units_and_origins_do_not_matter(layout):
    X, y = genotypes(60, 30)
    scales, origins = np.geomspace(1e-9, 1e9, 30), np.arange(30) % 2 * 1e7
    moved = (X + origins) * scales
    plain, other = elastic_net(X, y, n_lambdas=9), elastic_net(moved, y * 1e-8, n_lambdas=9)
    np.testing.assert_allclose(other.coef * scales * 1e8, plain.coef, atol=1e-5)
    np.testing.assert_allclose(other.predict(moved) * 1e8, plain.predict(X), atol=1e-5)


def test_copies_share_under_a_ridge_and_not_under_the_lasso():
    X, y = genotypes(80, 10, seed=1)
    X[:, :2] = np.random.default_rng(0).normal(size=(80, 2))
    net, lasso = (elastic_net(X, y, share, lambdas=[0.05]).coef[0] for share in (0.5, 1))
    assert net[2] == pytest.approx(-net[3]) and net[2] > 0
    assert lasso[2] > 0 and lasso[3] == 0


def test_lambda_zero_is_least_squares():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    path = elastic_net(X, y, 1, lambdas=[0, 0.1])
    expected = np.linalg.lstsq(np.column_stack([np.ones(30), X]), y)[0]
    np.testing.assert_allclose(np.r_[path.intercept[1], path.coef[1]], expected, atol=1e-8)


def test_a_full_workspace_hands_over_to_the_general_solver(monkeypatch, layout):
    X, y = genotypes(40, 300)
    plain = elastic_net(X, y, n_lambdas=40)
    monkeypatch.setattr(gaussian, "MOST_ACTIVE", 10)
    cramped = elastic_net(X, y, n_lambdas=40)
    assert cramped.certificate_kind.endswith(solver.VIOLATION)
    np.testing.assert_allclose(cramped.coef, plain.coef, atol=1e-5)


def test_unfinished_fits_are_not_returned(monkeypatch):
    X, y = genotypes(40, 30)
    monkeypatch.setattr(steps, "MOST_NEWTON_STEPS", 0)
    monkeypatch.setattr(tree_newton, "MOST_ROUNDS", 1)
    with pytest.raises(ConvergenceError, match="above the tolerance"):
        elastic_net(X, y > 0, family="binomial")
    with pytest.raises(ConvergenceError, match="above the tolerance"):
        tree_fused.tree_fused_lasso(X, y, [(0, 1)], 0.1, 1)


def test_separation_needs_a_penalty():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X[:, 0] > 0
    assert elastic_net(X, y, 1, "binomial").deviance_ratio[-1] > 0.99
    for options in ({"lambdas": [0]}, {"penalty_factors": [0, 1, 1]}):
        with pytest.raises(ConvergenceError, match="separate"):
            elastic_net(X, y, 1, "binomial", **options)


def test_stopping_early_and_threads_change_no_value(layout):
    X, y = genotypes(100, 300)
    full, short = elastic_net_cv(X, y, threads=1), elastic_net_cv(X, y, stop_early=True, threads=2)
    assert len(short.mean_loss) == len(short.path.lambdas) < 80
    np.testing.assert_allclose(short.mean_loss, full.mean_loss[: len(short.mean_loss)], rtol=1e-7)
    assert (short.index_min, short.index_1se) == (full.index_min, full.index_1se)


def test_folds_respect_strata_and_groups():
    classes, families = np.arange(60) < 10, np.arange(60) % 20
    assert np.bincount(make_folds(60, 5, strata=classes)[classes]).tolist() == [2] * 5
    folds = make_folds(60, 5, strata=classes, groups=families)
    assert len(set(zip(families, folds, strict=True))) == 20
    assert np.bincount(folds[classes]).tolist() == [2] * 5
    assert (make_folds(60, 5, seed=1) != make_folds(60, 5, seed=2)).any()


def test_populations_are_cross_validated_within_each():
    X, y = genotypes(60, 20)
    X += np.random.default_rng(0).normal(size=X.shape) / 4
    labels = np.repeat(["YRI", "CEU"], [40, 20])
    cv = population_lasso_cv(X, y, labels, folds=4, n_lambdas=8)
    assert cv.path.outputs == ("CEU", "YRI") and cv.coef.shape == (2, 20)
    assert np.bincount(cv.folds[40:]).tolist() == [5] * 4
    out = cv.folds == 0
    fit = population_lasso(X[~out], y[~out], labels[~out], lambdas=[cv.lambda_min])
    expected = fit.predict(X[out], cv.lambda_min, populations=labels[out])
    np.testing.assert_allclose(cv.held_out[out], expected, atol=1e-5)
    with pytest.raises(InputError, match="not JPT"):
        cv.predict(X[:1], populations=["JPT"])


def test_results_order_name_print_and_draw(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 4)), columns=["a", "$b$", "_c", "d"])
    y = 3 * X["_c"] + 2 * X["a"] + X["d"]
    cv = elastic_net_cv(X * [1, 1, 100, 1], y, 1, n_lambdas=4)
    assert cv.path.entry_order[:3].tolist() == [2, 0, 3]
    np.testing.assert_array_equal(cv.predict(X[X.columns[::-1]]), cv.predict(X))
    assert "one standard error" in repr(cv) and GAP in cv.path._repr_html_()
    legend = cv.path.plot(tmp_path / "path.svg").legends[0]
    assert [text.get_text() for text in legend.get_texts()][:3] == ["_c", "a", "d"]
    np.testing.assert_array_equal(cv.plot().axes[0].lines[0].get_ydata(), cv.mean_loss)
    with pytest.raises(InputError, match="not on this path"):
        cv.predict(X, 0.123)


X6, Y6 = np.arange(12.0).reshape(6, 2) ** 2, np.array([0.0, 1, 0, 1, 1, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.where(X6 == 25, np.nan, X6)}, "X has a missing .* position 2, column 1"),
        ({"X": sparse.csr_array(np.where(X6 == 25, np.inf, X6))}, "position 2, column 1"),
        ({"X": pl.DataFrame({"g": [1, None, 2, 3, 4, 5]})}, "position 1, column g"),
        ({"X": pl.DataFrame({"g": list("abcdef")})}, "only real numbers"),
        ({"X": np.ones((6, 2))}, "constant"),
        ({"y": np.r_[np.inf, Y6[1:]]}, "y has a missing or infinite"),
        ({"y": Y6[1:]}, "each of the 6 rows"),
        ({"y": np.full(6, 0.1)}, "y is constant"),
        ({"y": ["a"] * 6, "family": "binomial"}, "only one class"),
        ({"y": ["a", None, "b"] * 2, "family": "binomial"}, "missing labels"),
        ({"y": list("abcabc"), "family": "binomial"}, "multinomial"),
        ({"y": list("aabbbc"), "family": "multinomial"}, "holds every row of 'c'"),
        ({"family": "binomial", "folds": Y6}, "holds every row of"),
        ({"family": "binomial", "weights": Y6}, "positive weight has class 0"),
        ({"y": -Y6, "family": "poisson"}, "negative"),
        ({"y": 0 * Y6, "family": "poisson"}, "count above zero"),
        ({"weights": -Y6}, "must not be negative"),
        ({"offset": np.r_[np.nan, Y6[1:]]}, "offset has a missing"),
        ({"penalty_factors": [0, 0]}, "not all be zero"),
        ({"lambdas": [-1]}, "none negative"),
        ({"l1_ratio": 2}, "between 0 and 1"),
        ({"folds": 7}, "from 2 to"),
        ({"family": "gamma"}, "family must be"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        elastic_net_cv(**{"X": X6, "y": Y6, "folds": 3} | change)


def test_trees_name_their_faults():
    with pytest.raises(InputError, match=r"cycle: (\w -> ){3}\w"):
        Tree.from_edges(["ab", "bc", "ca"], "abc")
    with pytest.raises(InputError, match="lack: z"):
        Tree.from_edges(["az"], "abc")


def test_held_out_nodes_inherit_and_warm_starts_save_steps():
    X, y = genotypes(7, 12)
    tree, observed = Tree.from_edges(["ab", "bc", "cd", "ae", "ed"], "abcdefg"), np.ones(7, bool)
    observed[[2, 3, 6]] = False
    assert tree.nearest_ancestors(observed).tolist() == [0, 1, 1, 4, 4, 5, -1]
    fit = tree_fused.tree_fused_lasso(X, y, tree, 0.1, 0.1, observed=observed)
    assert fit.predict(X)[2] == pytest.approx(X[2] @ fit.coef[1])
    again = tree_fused.tree_fused_lasso(X, y, tree, 0.1, 0.1, observed=observed, start=fit)
    assert again.steps == 0 < fit.steps and "Tree-fused" in repr(fit)
    largest = tree_fused.tree_lambda_max(X, y, tree)
    assert not tree_fused.tree_fused_lasso(X, y, tree, largest, np.inf).coef.any()
    assert tree_fused.tree_fused_lasso(X, y, tree, 0.99 * largest, np.inf).coef.any()
