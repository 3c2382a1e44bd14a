"""How often 95% credible sets hold a planted variant, on real genotypes.

python -m validation.credible_sets [--seed N] [--reach BP] [--windows N]
"""

import argparse
import itertools
import math
import sys
from collections import defaultdict

import numpy as np

from benchmarks.harness import SHARED
from locusfit import susie
from tests.regression.geuvadis_windows import Windows

REPEATS = 4
SHARES = (0.03, 0.2)  # of the noise variance, for each planted variant
LINKED = (0.3, 0.9)  # |r| with the first planted variant
PLANTED = {"0": 0, "1": 1, "2": 2, "3": 3, "2, linked": 2, "3, linked": 3}


def phenotype(rng, windows, X, planted, linked):
    """The causal columns and y, or None if the first has too few linked partners."""
    causal = rng.choice(X.shape[1], planted, replace=False)
    if linked:
        r = np.abs(X[:, causal[0]] @ X) / X.std(axis=0) / X[:, causal[0]].std() / len(X)
        partners = np.flatnonzero((r > LINKED[0]) & (r < LINKED[1]))
        if len(partners) < planted:
            return None
        causal[1:] = rng.choice(partners, planted - 1, replace=False)
    effects = np.sqrt(rng.uniform(*SHARES, planted)) * rng.choice([-1, 1], planted)
    y = X[:, causal] @ (effects / X[:, causal].std(axis=0))
    return set(causal), y + windows.adjusted(rng.normal(size=len(X)))


def figures(trials):
    """The sets, their coverage, the share of planted variants in a set, and the median size."""
    sets = [(not causal.isdisjoint(each), len(each)) for causal, own in trials for each in own]
    found = [variant in set().union(*own) for causal, own in trials for variant in causal]
    if not found:
        return len(sets), None, None, None
    hits, sizes = np.array(sets).T
    return len(sets), hits.mean(), np.mean(found), np.median(sizes)


def main(seed, reach, count):
    windows, trials = Windows(SHARED), defaultdict(list)
    genes = np.random.default_rng(seed).choice(list(windows.genes), count, replace=False)
    covariates = windows.basis.shape[1] - 1
    for number, gene in enumerate(genes):
        X, rng = windows.window(gene, reach)[1], np.random.default_rng([seed, number])
        for name, _ in itertools.product(PLANTED, range(REPEATS)):
            if made := phenotype(rng, windows, X, PLANTED[name], "linked" in name):
                for posterior in ("sampled", "variational"):
                    fit = susie(X, made[1], posterior=posterior, removed_dof=covariates)
                    sets = [set(found.columns) for found in fit.credible_sets]
                    trials[posterior, name].append((made[0], sets))
    print("| Posterior | Planted | Sets | Coverage | Planted variants found | Median size |")
    print("|---|---|---|---|---|---|")
    failed = False
    for (posterior, name), own in sorted(trials.items()):
        sets, coverage, power, size = figures(own)
        if coverage is None:
            print(f"| {posterior} | 0 | {sets} | | | |")
            failed |= sets > 0.05 * len(own)
            continue
        print(f"| {posterior} | {name} | {sets} | {coverage:.3f} | {power:.2f} | {size:.0f} |")
        failed |= posterior == "sampled" and coverage < 0.95 - 2.5 * math.sqrt(0.95 * 0.05 / sets)
    sys.exit(int(failed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=5)
    parser.add_argument("--reach", type=int, default=1_000_000)
    parser.add_argument("--windows", type=int, default=150)
    arguments = parser.parse_args()
    main(arguments.seed, arguments.reach, arguments.windows)
