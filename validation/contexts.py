"""From simulated cells of 150 donors and three types to eQTLs, fold changes and sharing.

python -m validation.contexts [--genes N] [--seed N] [--log2-afc X]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import locusfit as lf
from tests.qtl.cells import WINDOW, CellStudy

col = pl.col


def at_most(level, count):
    """A level, and three standard errors of a rate among so many."""
    return 0, level + 3 * np.sqrt(level * (1 - level) / count)


def measures(result, truth):
    """Each one's name, value, and the range that it must lie in."""
    genes = result.genes.filter(status="ok").join(truth, "phenotype_id")
    sharing = result.sharing.join(truth, "phenotype_id")
    active = (col("kind") == "shared") | (
        (col("kind") == "private") & (col("home") == col("context"))
    )
    null = genes.filter(~active)["pval_beta"]
    for level in (0.05, 0.01):
        yield f"Null genes with p < {level}", (null < level).mean(), at_most(level, len(null))
    aligned = genes.filter(active, variant_id=col("causal"))
    ratio = (genes.filter(active)["log2_afc"].abs() / genes.filter(active)["true_afc"].abs()).mean()
    yield "log2_afc at the lead over the truth", ratio, (0.85, 1.15)
    covered = (aligned["log2_afc"] - aligned["true_afc"]).abs() < 1.96 * aligned["log2_afc_se"]
    yield "95% intervals that cover it, at causal leads", covered.mean(), (0.9, 1)
    each = sharing.group_by("phenotype_id", "kind").agg(
        everywhere=(col("lfsr") < 0.05).all(), differs=col("pval_difference").first() < 0.05
    )
    shared, private, none = (each.filter(kind=kind) for kind in ("shared", "private", "null"))
    yield "Shared effects found in all types", shared["everywhere"].mean(), (0.8, 1)
    elsewhere = sharing.filter(~active, kind="private")["lfsr"]
    yield "Private effects found in another type", (elsewhere < 0.05).mean(), (0, 0.06)
    yield "Equal effects that differ", shared["differs"].mean(), at_most(0.05, len(shared))
    yield "Absent effects that differ", none["differs"].mean(), at_most(0.05, len(none))
    yield "Private effects that differ", private["differs"].mean(), (0.7, 1)


def main(genes, seed, log2_afc, folder):
    simulated, failed = CellStudy.make(genes=genes, log2_afc=log2_afc, seed=seed), False
    for family, scale in (("gaussian", "log2-cpm"), ("negbin", "counts")):
        study = lf.read_study(simulated.genotypes, simulated.prepare(folder, scale))
        result = lf.map_cis(study, family=family, window=WINDOW, permutations=1000, threads=1)
        for name, value, (low, high) in measures(result, simulated.truth):
            failed |= not (passed := low <= value <= high)
            print(f"{family:9}{name:48}{value:.3f}{'' if passed else '  FAILED'}", flush=True)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--log2-afc", type=float, default=1.0)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(int(main(**vars(parser.parse_args()), folder=Path(scratch))))
