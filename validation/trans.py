"""False-positive rates of trans gene-level and hotspot p-values, where no variant has an effect.

So few variants can pass for relatedness, so the mixed model is turned off.
"""

import argparse
import sys
from unittest import mock

import numpy as np
import polars as pl
from scipy import stats

from locusfit.qtl.tools.simulate import simulate_study
from locusfit.qtl.trans.hotspots import Binning
from locusfit.qtl.trans.run import map_trans

SAMPLES, LEVELS = 100, (0.05, 0.01, 0.001)
CHANCE = 0.001  # that a calibrated test fails one check


def normal(rng, shape):
    return rng.normal(size=shape)


def rounded(rng, shape):
    return normal(rng, shape).round(1)


def mostly_zero(rng, shape):
    return rng.lognormal(size=shape) * (rng.random(shape) > rng.uniform(0.3, 0.9, (shape[0], 1)))


def counts(rng, shape):
    return rng.poisson(rng.uniform(0.2, 3, (shape[0], 1)), shape).astype(float)


def skewed(rng, shape):
    return rng.lognormal(sigma=0.5, size=shape)


def with_gaps(rng, shape):
    patterns = rng.random((40, shape[1])) < rng.uniform(0.02, 0.15, (40, 1))
    return np.where(patterns[rng.integers(40, size=shape[0])], np.nan, normal(rng, shape))


def unevenly_skewed(rng, shape):
    return rng.lognormal(sigma=rng.uniform(0.2, 2, (shape[0], 1)), size=shape)


def skewed_with_gaps(rng, shape):
    gaps = rng.random(shape) < rng.uniform(0.02, 0.2, (shape[0], 1))
    return np.where(gaps, np.nan, unevenly_skewed(rng, shape))


def coexpressed(rng, shape):
    """Four modules, each with half of its genes' variance in common."""
    return normal(rng, shape) + normal(rng, (4, shape[1]))[rng.integers(4, size=shape[0])]


# The values, whether covariates are fitted (which breaks ties), and the options.
GENE_CASES = {
    "No ties": (normal, True, {}),
    "Genotypic model": (normal, True, {"model": "genotypic"}),
    "Rounded to 0.1 SD": (rounded, False, {}),
    "30 to 90% zeros": (mostly_zero, False, {}),
    "Counts with means of 0.2 to 3": (counts, False, {}),
    "Log-normal, `--transform none`": (skewed, False, {"transform": "none"}),
    "2 to 15% missing": (with_gaps, True, {}),
    "Log-normal with σ of 0.2 to 2, `--transform none`": (
        unevenly_skewed,
        False,
        {"transform": "none"},
    ),
    "The same, 2 to 20% missing": (skewed_with_gaps, False, {"transform": "none"}),
}


def null_study(simulation, make, rng, covariates):
    labels = simulation.expression[:, :4]
    values = pl.DataFrame(make(rng, (len(labels), SAMPLES)), simulation.samples, orient="row")
    table = simulation.covariates if covariates else None
    return simulation.study(phenotypes=labels.hstack(values), covariates=table)


def report(name, pvalues, levels, slack):
    """Print the rates. Are they at most `slack` times their level, within chance?"""
    rejected = [np.sum(pvalues <= level) for level in levels]
    limits = stats.binom.isf(CHANCE, len(pvalues), np.multiply(levels, slack))
    passed = bool((rejected <= limits).all())
    rates = " | ".join(f"{count / len(pvalues):.4f}" for count in rejected)
    print(f"| {name} | {len(pvalues):,} | {rates} |{'' if passed else ' FAILED'}", flush=True)
    return passed


def gene_level(genes):
    print("| Phenotypes | Genes | 0.05 | 0.01 | 0.001 |\n|---|---|---|---|---|")
    simulation = simulate_study(SAMPLES, 1500, genes, egene_share=0)
    for seed, (name, (make, covariates, options)) in enumerate(GENE_CASES.items()):
        study = null_study(simulation, make, np.random.default_rng(seed), covariates)
        result = map_trans(
            study, kinship="none", exclude_cis=300_000, hotspot_permutations=0, seed=seed, **options
        )
        # Genes share their shuffles, whose sampling error moves all their p-values together.
        yield report(name, result.genes["pval_beta"].drop_nulls().to_numpy(), LEVELS, 1.1)


def hotspots(studies):
    print("\n| Test of the fullest bin | Studies | 0.2 | 0.1 | 0.05 |\n|---|---|---|---|---|")
    simulation = simulate_study(SAMPLES, 300, 128, egene_share=0)
    options = {"exclude_cis": 50_000, "pval": 2e-3, "permutations": 0, "hotspot_permutations": 39}
    joint, poisson = np.ones(studies), np.ones(studies)
    for seed in range(studies):
        study = null_study(simulation, coexpressed, np.random.default_rng(seed), True)
        result = map_trans(study, kinship="none", seed=seed, **options)
        if len(found := result.hotspots):
            width = result.run["hotspots"]["bin_size"]
            bins = simulation.sites.select("chrom", pl.col("pos") // width).n_unique()
            joint[seed], leads = found["pval"].min(), found["num_genes"]
            poisson[seed] = bins * stats.poisson.sf(leads.max() - 1, leads.sum() / bins)
    yield report("Joint shuffles", joint, (0.2, 0.1, 0.05), 1)
    naive = " | ".join(f"{np.mean(poisson <= level):.4f}" for level in (0.2, 0.1, 0.05))
    print(f"| Poisson counts with Bonferroni, for comparison | {studies:,} | {naive} |")


def sampled_hotspots(studies):
    """As in a large study, where each joint permutation scans a sample of the genes."""
    simulation = simulate_study(SAMPLES, 300, 2048, egene_share=0)
    options = {"exclude_cis": 50_000, "pval": 2e-3, "permutations": 0}
    smallest = np.ones(studies)
    with mock.patch.object(Binning, "choose", return_value=Binning(20_000, 39, genes=512)):
        for seed in range(studies):
            study = null_study(simulation, coexpressed, np.random.default_rng(seed), True)
            smallest[seed] = (
                map_trans(study, kinship="none", seed=seed, **options).hotspots["pval"].min() or 1
            )
    yield report("Joint permutations of a quarter of 2,048 genes", smallest, (0.2, 0.1, 0.05), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    quick = parser.parse_args().quick
    passed = [*gene_level(50 if quick else 3000), *hotspots(3 if quick else 200)]
    passed += sampled_hotspots(1 if quick else 100)
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
