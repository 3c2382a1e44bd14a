"""How many planted factors `--expression-pcs auto` keeps."""

import sys

import numpy as np

from locusfit.qtl.study.components import expression_components

REPEATS = 10
# Genes, samples, and the SD of each factor's loadings in SDs of the noise.
CASES = {
    "No factor": (5000, 300, []),
    "3 very strong": (5000, 300, [2.0] * 3),
    "30 weak": (5000, 300, [0.12] * 30),
    "3 very strong and 27 weak": (5000, 300, [2.0] * 3 + [0.08] * 27),
    "30, from very strong to weak": (5000, 300, np.geomspace(2, 0.08, 30)),
    "10 such, in 500 genes": (500, 300, np.geomspace(2, 0.2, 10)),
}


def planted(rng, genes, samples, sizes):
    loadings = rng.normal(size=(genes, len(sizes))) * sizes
    return loadings @ rng.normal(size=(len(sizes), samples)) + rng.normal(size=(genes, samples))


if __name__ == "__main__":
    print("| Planted | Kept, fewest | Median | Most |\n|---|---|---|---|")
    rng, failed = np.random.default_rng(0), False
    for name, case in CASES.items():
        studies = (planted(rng, *case) for _ in range(REPEATS))
        kept = [expression_components(each, "auto", ranked=True)[0].shape[1] for each in studies]
        print(f"| {name} | {min(kept)} | {np.median(kept):.0f} | {max(kept)} |")
        failed |= abs(np.median(kept) - len(case[2])) > 2
    sys.exit(int(failed))
