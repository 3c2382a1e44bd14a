import itertools

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from locusfit import susie
from locusfit.kernels.configurations import EMPTY, LINKED, RIDGE_PRIOR, RIDGES, CandidateColumns
from locusfit.regression import credible_sets


def tagged_pair(seed, n=300, width=40):
    """Columns 0 and 1 are causal, and column 2 resembles their sum."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width))
    X[:, 2] = (X[:, 0] + X[:, 1] + 0.5 * X[:, 2]) / 1.5
    return X, 0.3 * (X[:, 0] + X[:, 1]) + rng.normal(size=n)


def test_the_chain_finds_the_posterior_that_enumeration_does(monkeypatch):
    X, y = tagged_pair(1, n=201, width=5)
    unit = np.c_[X, y] - np.c_[X, y].mean(axis=0)
    unit /= np.linalg.norm(unit, axis=0)
    X, y = unit[:, :5], unit[:, 5]
    odds, linked = np.linspace(0.01, 0.03, 5), np.abs(X.T @ X) > LINKED
    tags = np.array([0, 0, 1, 1, 2])
    linked |= tags & tags[:, None] > 0
    choices = [None, *itertools.product(range(5), range(3))]  # larger variances have no weight
    exact, total = np.zeros(5), 0.0
    for slots in itertools.product(choices, repeat=3):
        held, sizes = np.array([each for each in slots if each], int).reshape(-1, 2).T
        Z = X[:, held] / np.sqrt(RIDGES[sizes])
        inner = np.eye(len(held)) + Z.T @ Z
        rss = 1 - y @ Z @ np.linalg.solve(inner, Z.T @ y)
        groups = connected_components(linked[np.ix_(held, held)])[0]
        prior = np.prod(odds[held] * RIDGE_PRIOR[sizes]) * 3 ** (len(held) - groups)
        for pair in itertools.combinations(held, 2):
            prior *= min((1 - np.corrcoef(X[:, pair].T)[0, 1] ** 2) / 0.2, 1) ** 2
        weight = prior * np.linalg.det(inner) ** -0.5 * rss**-100
        exact[held] += weight
        total += weight
    monkeypatch.setattr(credible_sets, "_SWEEPS", 20_000)
    data = CandidateColumns(X.T @ X, X.T @ y, odds, 3.0, tags, 100)
    others, chances = credible_sets._run_chain(data, np.array([2]), np.array([30.0]), 3)
    assert 0.1 < exact[2] / total < 0.9 and (others == EMPTY).any()
    np.testing.assert_allclose(credible_sets._inclusion(others, chances), exact / total, atol=0.015)


def test_a_column_that_tags_two_effects_is_not_taken_for_one():
    def coverage(**options):
        fits = (susie(*tagged_pair(seed), **options) for seed in range(150))
        return np.mean([min(each.columns) < 2 for fit in fits for each in fit.credible_sets])

    assert coverage(posterior="variational") < 0.5
    assert coverage() > 0.75


@pytest.mark.parametrize("width", [1, 5, 60])
def test_noise_in_one_tight_block_gives_no_set(width):
    """The prior alone makes an effect in the block likely."""
    rng = np.random.default_rng(width)
    X = rng.normal(size=(100, 1)) + 0.2 * rng.normal(size=(100, width))
    assert sum(len(susie(X, y).credible_sets) for y in rng.normal(size=(100, 100))) <= 5


def test_sets_repeat_and_do_not_overlap():
    X, y = tagged_pair(3, n=3000)
    first, second = susie(X, y), susie(X, y)
    assert np.array_equal(first.pip, second.pip)
    assert sorted(each.columns.tolist() for each in first.credible_sets) == [[0], [1]]


@pytest.mark.parametrize(("n", "effects"), [(3, 10), (4, 1), (12, 2)])
def test_tiny_fits_have_probabilities(n, effects):
    X, _ = tagged_pair(0, n)
    pip = susie(X, X[:, 0] + X[:, 5], effects).pip
    assert ((pip >= 0) & (pip <= 1)).all()


def test_one_effect_among_a_few_tight_columns_gives_one_set():
    """As in a cross."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 0.07 * rng.normal(size=(200, 6))
    fits = [susie(X, X[:, k % 6] + rng.normal(size=200)).credible_sets for k in range(120)]
    assert all(fits) and sum(map(len, fits)) <= 126
    assert np.mean([k % 6 in each.columns for k, fit in enumerate(fits) for each in fit]) > 0.92
