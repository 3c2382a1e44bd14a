"""Do the structured penalties find more of the truth than plain lassos? By simulation."""

import argparse
import sys

import numpy as np

from benchmarks.harness import print_table
from locusfit.regression.penalised.elastic_net import elastic_net
from locusfit.regression.penalised.group_lasso import population_lasso
from locusfit.regression.penalised.tree import Tree
from locusfit.regression.penalised.tree_fused import tree_fused_lasso, tree_lambda_max

PEOPLE, POPULATIONS, VARIANTS, CAUSAL, FALSE_ALLOWED = 100, 3, 500, 10, 5
NODES, REGULATORS, SWITCHES = 127, 10, 4
# Effects of the causal variants, population by variant.
EFFECTS = {
    "Equal effects": lambda rng: np.ones((POPULATIONS, CAUSAL)),
    "Same sign, sizes differ": lambda rng: rng.exponential(size=(POPULATIONS, CAUSAL)),
    "Independent effects": lambda rng: rng.normal(size=(POPULATIONS, CAUSAL)),
    "Each in one population": lambda rng: np.eye(POPULATIONS)[np.arange(CAUSAL) % POPULATIONS].T,
}


def populations(rng, effects):
    """Unlinked variants with Fst 0.1 (Balding and Nichols), explaining 40% of a trait."""
    ancestral = rng.uniform(0.1, 0.9, VARIANTS)
    frequencies = rng.beta(9 * ancestral, 9 * (1 - ancestral), (POPULATIONS, VARIANTS))
    labels = np.repeat(np.arange(POPULATIONS), PEOPLE)
    X = rng.binomial(2, frequencies[labels]).astype(float)
    # Centring within populations spares the pooled lasso any confounding by ancestry.
    X -= X.reshape(POPULATIONS, PEOPLE, -1).mean(axis=1)[labels]
    signal = (X[:, :CAUSAL] * effects(rng)[labels]).sum(axis=1)
    return X, signal / signal.std() * 0.4**0.5 + rng.normal(size=len(X)) * 0.6**0.5, labels


def true_before_false(path):
    """Causal variants that enter before the first false one beyond the allowance."""
    is_true = path.entry_order < CAUSAL
    assert (~is_true).sum() > FALSE_ALLOWED, "the path is too short to compare"
    return int(is_true[np.cumsum(~is_true) <= FALSE_ALLOWED].sum())


def variants_found(rng, effects):
    X, y, labels = populations(rng, effects)
    grid = {"n_lambdas": 40, "lambda_min_ratio": 0.15}
    # With sparsity 1 the objective is a sum of separate lassos that share only lambda.
    joint, separate = (population_lasso(X, y, labels, sparsity=a, **grid) for a in (0, 1))
    return [true_before_false(path) for path in (joint, separate, elastic_net(X, y, 1, **grid))]


def switches_found(rng, noise):
    """On a binary tree, the share of true switches among as many of the largest fitted ones."""
    tree = Tree.from_edges([((t - 1) // 2, t) for t in range(1, NODES)], NODES)
    changes = np.zeros((NODES, REGULATORS))
    changes[0, :2] = 1, -1
    where = rng.choice(np.arange(1, 15), SWITCHES, replace=False)
    changes[where, rng.integers(4, size=SWITCHES)] = rng.choice([-1.5, 1.5], SWITCHES)
    weights = changes.copy()
    for parent, child in tree.edges:
        weights[child] += weights[parent]
    X = rng.normal(size=weights.shape)
    y = (X * weights).sum(axis=1) + noise * rng.normal(size=NODES)
    lam, results = 0.02 * tree_lambda_max(X, y, tree), []
    for fusion in (100 * lam, 0):
        fit = tree_fused_lasso(X, y, tree, lam, fusion)
        largest = np.argsort(-np.abs(fit.switches).ravel())[:SWITCHES]
        found = np.count_nonzero(changes[tree.edges[:, 1]].ravel()[largest]) / SWITCHES
        results += [found, ((fit.coef - weights) ** 2).sum() / (weights**2).sum()]
    return results


def with_error(values):
    return f"{values.mean():.2f} ± {values.std(ddof=1) / len(values) ** 0.5:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    found = {
        name: np.array([variants_found(rng, effects) for _ in range(runs)])
        for name, effects in EFFECTS.items()
    }
    print(f"True variants of {CAUSAL} found with {FALSE_ALLOWED} false ones; mean ± se\n")
    rows = [(name, *map(with_error, counts.T)) for name, counts in found.items()]
    print_table(["Effects", "Joint", "Separate", "Pooled"], rows)

    trees = {sd: np.array([switches_found(rng, sd) for _ in range(runs)]) for sd in (0.3, 1.0)}
    header = [
        "Noise sd",
        "Switches found, fused",
        "Error, fused",
        "Found, unfused",
        "Error, unfused",
    ]
    print_table(header, [(sd, *map(with_error, values.T)) for sd, values in trees.items()])

    joint, separate, pooled = found["Independent effects"].mean(axis=0)
    fused_wins = all(values[:, 0].mean() > values[:, 2].mean() for values in trees.values())
    if not (joint > max(separate, pooled) and fused_wins):
        sys.exit("A structured penalty lost where its assumptions hold.")


if __name__ == "__main__":
    main()
