"""How often SuSiE's 95% credible sets hold a planted variant, on real genotypes."""

import math
import sys

import numpy as np

from benchmarks.harness import SHARED
from locusfit import susie
from tests.regression.geuvadis_windows import Windows

WINDOWS, REPEATS, REACH = 100, 4, 150_000
SHARES = (0.03, 0.2)  # of the noise variance, for each planted variant


def trial(rng, windows, X, planted, removed_dof):
    """The credible sets, as (holds a planted variant, size), and the planted variants found."""
    causal = rng.choice(X.shape[1], planted, replace=False)
    effects = np.sqrt(rng.uniform(*SHARES, planted)) * rng.choice([-1, 1], planted)
    y = X[:, causal] @ (effects / X[:, causal].std(axis=0))
    y += windows.adjusted(rng.normal(size=len(X)))
    sets = [set(found.columns) for found in susie(X, y, removed_dof=removed_dof).credible_sets]
    found = len(set(causal) & set().union(*sets))
    return [(not members.isdisjoint(causal), len(members)) for members in sets], found


def main():
    windows = Windows(SHARED)
    genes = np.random.default_rng(0).choice(list(windows.genes), WINDOWS, replace=False)
    covariates, trials = windows.basis.shape[1] - 1, WINDOWS * REPEATS
    settings = [(planted, dof) for dof in (covariates, 0) for planted in (0, 1, 2, 3)]
    outcomes = {setting: [] for setting in settings}
    for number, gene in enumerate(genes):
        X = windows.window(gene, REACH)[1]
        for planted, dof in settings:
            rng = np.random.default_rng([number, planted])
            outcomes[planted, dof] += [trial(rng, windows, X, planted, dof) for _ in range(REPEATS)]
    print("| `removed_dof` | Planted | Sets | Coverage | Planted variants found | Median size |")
    print("|---|---|---|---|---|---|")
    failed = False
    for (planted, dof), results in outcomes.items():
        sets = [one for found, _ in results for one in found]
        if not planted:
            print(f"| {dof} | 0 | {len(sets)} | | | |")
            failed |= len(sets) > 0.05 * trials
            continue
        coverage, size = np.mean([hit for hit, _ in sets]), np.median([size for _, size in sets])
        power = sum(found for _, found in results) / (planted * trials)
        print(f"| {dof} | {planted} | {len(sets)} | {coverage:.3f} | {power:.2f} | {size:.0f} |")
        # Linked causal variants can pass for one between them, so only one is held to 95%.
        if planted == 1:
            failed |= coverage < 0.95 - 3 * math.sqrt(0.95 * 0.05 / len(sets))
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
