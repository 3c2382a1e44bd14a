"""Lineages with known regulators, for the tests and the validation."""

import numpy as np
import polars as pl


def simulated_lineage(types, regulators, modules, switching=True, seed=0):
    """The arguments of `explain_by_lineage`. Regulators drift along a random tree.

    Module m follows regulator m everywhere, and a second one in one branch or, without
    `switching`, everywhere too.
    """
    rng = np.random.default_rng(seed)
    parents = {k: int(rng.integers(max(k // 2 - 2, 0), (k + 1) // 2)) for k in range(1, types)}
    activity, within = np.zeros((types, regulators)), np.eye(types, dtype=bool)
    for child, parent in parents.items():
        activity[child] = 0.9 * activity[parent] + rng.normal(size=regulators)
        within[child] |= within[parent]
    activity += rng.normal(0, 0.5, activity.shape)
    activity = (activity - activity.mean(0)) / activity.std(0)
    branches = np.flatnonzero((within.mean(0) > 0.15) & (within.mean(0) < 0.6))
    genes = {f"tf{r}": activity[:, r] for r in range(regulators)}
    for m in range(modules):
        where = within[:, rng.choice(branches)] if switching else 0.5
        second = activity[:, rng.integers(regulators)] * rng.choice([-1.5, 1.5])
        mean = 0.7 * activity[:, m] + second * where
        genes |= {f"m{m}_{k}": mean + rng.normal(0, 0.3, types) for k in range(8)}
    expression = pl.DataFrame(
        np.array(list(genes.values())), [f"c{k}" for k in range(types)], orient="row"
    )
    return {
        "expression": expression.insert_column(0, pl.Series("gene", list(genes))),
        "tree": [(f"c{parent}", f"c{child}") for child, parent in parents.items()],
        "regulators": list(genes)[:regulators],
        "modules": {gene: gene.split("_")[0] for gene in list(genes)[regulators:]},
    }
