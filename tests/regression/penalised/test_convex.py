"""Every objective against cvxpy, on problems with p > n, duplicates and a constant column."""

import cvxpy as cp
import numpy as np
import pytest

from locusfit.regression.penalised import solver
from locusfit.regression.penalised.elastic_net import elastic_net
from locusfit.regression.penalised.group_lasso import group_lasso, population_lasso
from locusfit.regression.penalised.tree import Tree
from locusfit.regression.penalised.tree_fused import tree_fused_lasso, tree_lambda_max


def awkward(seed, n=30, p=42):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    X[:, 1], X[:, 7], X[:, 5] = X[:, 0], -X[:, 2], 3.0
    return rng, X, X[:, :4] @ [1, 0.5, -1, 0.7] + rng.normal(size=n)


def assert_minimal(objective, values):
    """Our point's objective, evaluated by cvxpy, is within 1e-6 of cvxpy's own minimum."""
    for variable, value in values:
        variable.value = value
    ours = objective.value
    best = cp.Problem(cp.Minimize(objective)).solve(
        cp.CLARABEL, tol_gap_rel=1e-9, tol_gap_abs=1e-10
    )
    assert ours == pytest.approx(best, rel=1e-6)


def response(family, rng, signal):
    if family == "gaussian":
        return signal
    if family == "poisson":
        return rng.poisson(np.exp(signal / 3)).astype(float)
    cuts = [0.5] if family == "binomial" else [0.3, 0.7]
    return np.digitize(signal, np.quantile(signal, cuts))


def row_losses(family, eta, y):
    if family == "multinomial":
        return cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], eta), axis=1)
    eta = eta[:, 0]
    if family == "gaussian":
        return cp.square(y - eta) / 2
    return (cp.logistic(eta) if family == "binomial" else cp.exp(eta) + 2) - cp.multiply(y, eta)


def variables(path, index):
    coef, intercept = np.atleast_2d(path.coef[index]).T, np.atleast_1d(path.intercept[index])[None]
    B, b = cp.Variable(coef.shape), cp.Variable(intercept.shape)
    return B, b, [(B, coef), (b, intercept)]


@pytest.fixture(params=["newton", "gradient"])
def method(request, monkeypatch):
    if request.param == "gradient":
        monkeypatch.setattr(solver, "MOST_NEWTON_COEFFICIENTS", 0)


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "poisson"])
def test_elastic_net(family, l1_ratio, method):
    rng, X, signal = awkward(1)
    y, w, offset = response(family, rng, signal), rng.uniform(0.2, 2, 30), rng.normal(size=30) / 4
    factors = np.r_[1, 1, 1, 0, rng.uniform(0.5, 2, 38)]
    path = elastic_net(X, y, l1_ratio, family, None, factors, weights=w, offset=offset, n_lambdas=8)
    w, v = w / w.sum(), factors / factors.mean()
    sds = np.sqrt(w @ (X - w @ X) ** 2)
    c = np.sqrt(np.cov(y - offset, aweights=w, ddof=0)) if family == "gaussian" else 1
    B, b, values = variables(path, -1)
    scaled = cp.multiply(sds[:, None], B)
    penalty = cp.sum(v @ (l1_ratio * cp.abs(scaled) + (1 - l1_ratio) / (2 * c) * scaled**2))
    loss = w @ row_losses(family, X @ B + np.ones((30, 1)) @ b + offset[:, None], y)
    assert_minimal(loss + path.lambdas[-1] * penalty, values)
    assert not path.coef[..., 5].any()
    assert not np.delete(path.coef[0], 3, axis=-1).any() or l1_ratio == 0


@pytest.mark.parametrize("sparsity", [0, 0.3])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "poisson"])
def test_groups_of_columns(family, sparsity, method):
    rng, X, signal = awkward(2)
    y, groups = response(family, rng, signal), rng.integers(12, size=42)
    path = group_lasso(X, y, groups, family=family, sparsity=sparsity, n_lambdas=8)
    B, b, values = variables(path, -1)
    scaled = cp.multiply(X.std(axis=0)[:, None], B)
    members = [np.flatnonzero(groups == g) for g in np.unique(groups)]
    norms = sum(np.sqrt(len(m)) * cp.norm(scaled[m], "fro") for m in members)
    penalty = (1 - sparsity) * norms + sparsity * cp.sum(cp.abs(scaled))
    loss = cp.sum(row_losses(family, X @ B + np.ones((30, 1)) @ b, y)) / 30
    assert_minimal(loss + path.lambdas[-1] * penalty, values)
    just_below = group_lasso(
        X, y, groups, family=family, sparsity=sparsity, lambdas=path.lambdas[0] * 0.999
    )
    assert not path.coef[0].any() and just_below.coef.any()


@pytest.mark.parametrize("seed", range(2))
def test_groups_of_responses(seed):
    rng, X, signal = awkward(seed)
    Y = signal[:, None] * [1, -2, 0] + rng.normal(size=(30, 3))
    path = group_lasso(X, Y, standardize=False, n_lambdas=8)
    B, b, values = variables(path, -1)
    loss = cp.sum_squares(Y - X @ B - np.ones((30, 1)) @ b) / 60
    assert_minimal(loss + path.lambdas[-1] * cp.sum(cp.norm(B, 2, axis=1)), values)


@pytest.mark.parametrize("sparsity", [0, 0.5, 1])
@pytest.mark.parametrize("seed", range(2))
def test_populations(seed, sparsity):
    _, X, signal = awkward(seed, n=36)
    codes = np.repeat([0, 1, 2], [18, 12, 6])
    X[codes == 1, 3] = 0  # monomorphic in one population
    y, labels = signal * (1 + codes) + 5 * codes, np.array(["a", "b", "c"])[codes]
    path = population_lasso(X, y, labels, sparsity=sparsity, standardize=False, n_lambdas=8)
    B, b, values = variables(path, -1)
    fitted = cp.hstack([X[codes == c] @ B[:, c] + b[0, c] for c in range(3)])
    penalty = (1 - sparsity) * cp.sum(cp.norm(B, 2, axis=1)) + sparsity * cp.sum(cp.abs(B))
    assert_minimal(cp.sum_squares(y - fitted) / 72 + path.lambdas[-1] * penalty, values)
    predicted = path.predict(X, path.lambdas[-1], populations=labels)
    np.testing.assert_allclose(predicted, fitted.value, atol=1e-2)


def random_edges(rng, n, shape):
    edges = [(int(rng.integers(max(0, t - 4), t)), t) for t in range(1, n)]
    if shape == "forest":
        edges = [edge for edge in edges if edge[1] not in (3, 9, n - 1)]
    if shape == "two parents":
        edges += [(0, n - 1), (2, 11), (5, 12), (1, 12)]
    relabel = rng.permutation(n)
    return list(dict.fromkeys((relabel[a], relabel[b]) for a, b in edges))


@pytest.mark.parametrize("ridge", [0, 1])
@pytest.mark.parametrize("fusion", [0, 0.5, 5, np.inf])
@pytest.mark.parametrize("shape", ["tree", "forest", "two parents"])
def test_tree_fused(shape, fusion, ridge):
    rng, X, y = awkward(3, n=16, p=20)
    edges, observed = random_edges(rng, 16, shape), np.arange(16) % 5 != 2
    lam = 0.05 * tree_lambda_max(X, y, edges, observed=observed)
    hidden = np.where(observed, y, np.nan)
    fit = tree_fused_lasso(
        X, hidden, edges, lam, fusion * lam, ridge=ridge * lam, observed=observed
    )
    W, (parents, children) = cp.Variable(X.shape), np.array(edges).T
    errors = (y - cp.sum(cp.multiply(X, W), axis=1))[observed]
    objective = (cp.sum_squares(errors) + ridge * lam * cp.sum_squares(W)) / 2
    # An exact penalty: beyond a finite level, more fusion changes nothing.
    variation = min(fusion, 1e3) * cp.sum(cp.abs(W[parents] - W[children]))
    objective += lam * (cp.sum(cp.abs(W)) + variation)
    assert_minimal(objective, [(W, fit.coef)])
    assert fit.objective == pytest.approx(objective.value, rel=1e-6)
    assert fit.certificate <= 1e-6


def test_tree_fused_with_stiff_twigs():
    rng, X, y = awkward(3, n=16, p=20)
    edges = [(int(rng.integers(max(0, t - 4), t)), t) for t in range(1, 16)]
    sizes = np.ones(16)
    for parent, child in edges[::-1]:
        sizes[parent] += sizes[child]
    costs = np.where(np.minimum(sizes, 16 - sizes)[1:] < 3, 4.0, 1.0)
    lam = 0.05 * tree_lambda_max(X, y, edges)
    tree = Tree.from_edges(edges, 16).with_stiff_twigs(np.ones(16, bool), 3, 4.0)
    fit = tree_fused_lasso(X, y, tree, lam, lam / 2, ridge=0)
    W, (parents, children) = cp.Variable(X.shape), np.array(edges).T
    variation = cp.sum(costs @ cp.abs(W[parents] - W[children])) / 2
    objective = cp.sum_squares(y - cp.sum(cp.multiply(X, W), axis=1)) / 2
    objective += lam * (cp.sum(cp.abs(W)) + variation)
    assert_minimal(objective, [(W, fit.coef)])
    assert fit.objective == pytest.approx(objective.value, rel=1e-6)


@pytest.mark.parametrize("shape", ["tree", "forest", "two parents"])
def test_proximal_step_is_exact(shape):
    from locusfit.kernels.tree_prox import prox_rows

    rng = np.random.default_rng(4)
    tree = Tree.from_edges(random_edges(rng, 40, shape), 40)
    values = rng.normal(size=(6, 40)).round(1) * np.geomspace(0.1, 10, 6)[:, None]
    ours, flows = np.empty((6, 40)), np.zeros((6, len(tree.forest.extra)))
    ours[:, tree.order] = prox_rows(tree.forest, values[:, tree.order].copy(), 0.7, flows)
    W = cp.Variable(values.shape)
    variation = cp.sum(cp.abs(W[:, tree.edges[:, 0]] - W[:, tree.edges[:, 1]]))
    objective = cp.sum_squares(W - values) / 2 + 0.7 * variation
    best = cp.Problem(cp.Minimize(objective)).solve(
        cp.CLARABEL, tol_gap_rel=1e-12, tol_gap_abs=1e-12
    )
    W.value = ours
    assert objective.value <= best * (1 + 1e-11)
