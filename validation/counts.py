"""The gene-level test of `--family negbin`: real counts with the donors shuffled, and simulated
counts of siblings and of repeated donors.

    python -m validation.counts [--shuffles N] [--genes N]
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
import polars as pl

import locusfit as lf
from benchmarks.harness import SHARED
from tests.qtl.cohorts import Cohort
from validation.contexts import at_most

DATA = SHARED / "data/onek1k_cd4"


def pvalues(study, **options):
    result = lf.map_cis(study, family="negbin", permutations=1000, threads=1, **options)
    return result.genes["pval_beta"].drop_nulls().to_numpy()


def shuffled(shuffles, rng):
    files = (DATA / name for name in ("genotypes.bed", "counts.bed.gz", "covariates.tsv"))
    study = lf.read_study(*files, region="22")
    found = {0: [], 5: []}
    for k in range(shuffles):
        genotypes = replace(study.genotypes, columns=rng.permutation(study.genotypes.columns))
        factors = 5 * (k % 2)
        own = replace(study, genotypes=genotypes)
        found[factors].append(pvalues(own, window=250_000, expression_pcs=factors, seed=k))
    for factors, parts in found.items():
        yield f"OneK1K, shuffled, {factors} factors", np.concatenate(parts), True


def related(genes, rng):
    siblings = Cohort.families(samples=160, genes=genes, size=8)
    donors = Cohort.families(samples=60, genes=genes, size=1)
    repeats = donors.but(
        calls=donors.calls.repeat(3, axis=2),
        values=donors.values.repeat(3, axis=1) + rng.normal(0, 0.5, (genes, 180)),
        covariates=donors.covariates.repeat(3, axis=0),
    )
    for name, cohort in (("Siblings", siblings), ("Repeated donors", repeats)):
        sizes = rng.lognormal(0, 0.6, cohort.values.shape[1])
        counts = rng.poisson(
            rng.lognormal(3, 1.5, (genes, 1)) * sizes * np.exp(0.4 * cohort.values)
        )
        given = pl.DataFrame({"sample": cohort.samples, "size": sizes})
        study = cohort.but(values=counts).study(library_sizes=given)
        yield name, pvalues(study), True
        yield f"{name}, --kinship none", pvalues(study, kinship="none"), False


def main(shuffles, genes):
    rng, failed = np.random.default_rng(1), False
    for cases in (shuffled(shuffles, rng), related(genes, rng)):
        for name, p, must_hold in cases:
            rates = {level: np.mean(p < level) for level in (0.05, 0.01)}
            wrong = must_hold and any(r > at_most(level, len(p))[1] for level, r in rates.items())
            failed |= wrong
            figures = "  ".join(f"p < {level}: {rate:.4f}" for level, rate in rates.items())
            print(f"{name:36}{len(p):6,} tests  {figures}{'  FAILED' * wrong}", flush=True)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shuffles", type=int, default=12)
    parser.add_argument("--genes", type=int, default=600)
    sys.exit(int(main(**vars(parser.parse_args()))))
