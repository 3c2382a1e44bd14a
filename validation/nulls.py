"""What the QTL simulations share: studies of independent genes, and the table of error rates."""

import sys

import numpy as np
import polars as pl
from scipy import stats

import locusfit as lf
from locusfit.qtl.tools.simulate import simulate_calls

LEVELS = (0.05, 0.01, 0.001)
WINDOW = 5000
CHANCE = 0.0005  # of one check failing although the test is exact


def study(calls, values, per_gene, covariates=None, gene_locus=None, **arguments):
    """Gene k has its own `per_gene` rows of `calls`, or those of locus `gene_locus[k]`."""
    samples = sample_names(calls.shape[1])
    locus, place = np.divmod(np.arange(len(calls)), per_gene)
    sites = pl.DataFrame({"chrom": ["1"] * len(calls), "pos": 3 * WINDOW * (locus + 1) + place})
    tss = 3 * WINDOW * ((np.arange(len(values)) if gene_locus is None else gene_locus) + 1)
    ids = [f"gene{k:06}" for k in range(len(values))]
    bed = pl.DataFrame(
        {"#chr": ["1"] * len(ids), "start": tss - 1, "end": tss, "phenotype_id": ids}
    )
    bed = bed.hstack(pl.DataFrame(values, samples, orient="row"))
    table = None if covariates is None else by_sample(covariates)
    return lf.read_study(lf.ArrayGenotypes(sites, calls, samples), bed, table, **arguments)


def sample_names(count):
    return [f"S{k:05}" for k in range(count)]


def by_sample(columns):
    columns = np.atleast_2d(columns.T).T
    return pl.DataFrame(columns, orient="row").insert_column(
        0, pl.Series("sample", sample_names(len(columns)))
    )


def linked_calls(rng, loci, per_gene, samples):
    """Variants in LD within each locus, from a stock whose samples are shuffled for each."""
    stock = simulate_calls(rng, 100 * per_gene, samples).reshape(100, per_gene, samples)
    return np.concatenate([stock[k % 100][:, rng.permutation(samples)] for k in range(loci)])


def rare_calls(rng, variants, samples):
    """Unlinked variants with 5 to 10 carriers."""
    calls = (np.arange(samples) < rng.integers(5, 11, (variants, 1))).astype(np.int8)
    return rng.permuted(calls, axis=1)


def pvalues(study, **options):
    genes = lf.map_cis(study, **{"window": WINDOW, "permutations": 2000} | options).genes
    if "population" in genes.columns:
        genes = genes.filter(population="pooled")
    return genes["pval_beta"].drop_nulls().to_numpy()


class Rates:
    """Prints a row of false-positive rates for each scenario."""

    def __init__(self):
        self.failed = []
        print("| Scenario | Tests | p ≤ 0.5 | 0.05 | 0.01 | 0.001 | |\n" + "| --- " * 7 + "|")

    def show(self, name, p, verdict=""):
        rates = " | ".join(
            f"{np.mean(p <= level):.{digits}f}"
            for level, digits in zip((0.5, *LEVELS), (2, 3, 3, 4), strict=True)
        )
        print(f"| {name} | {len(p):,} | {rates} | {verdict} |", flush=True)

    def check(self, name, p, passed, verdict):
        self.show(name, p, verdict if passed else f"**not {verdict}**")
        if not passed:
            self.failed.append(name)

    def uniform(self, name, p):
        """Within sampling error, and the tenth of each level that a Beta curve may be off by."""
        levels = np.array([0.5, *LEVELS])
        low, high = (
            stats.binom.ppf(CHANCE, len(p), 0.9 * levels),
            stats.binom.isf(CHANCE, len(p), 1.1 * levels),
        )
        counts = (p[:, None] <= levels).sum(0)
        self.check(name, p, ((low <= counts) & (counts <= high)).all(), "uniform")

    def at_most(self, name, p, limits):
        passed = all(
            np.mean(p <= level) <= limit for level, limit in zip(LEVELS, limits, strict=True)
        )
        self.check(name, p, passed, "within " + ", ".join(map(str, limits)))

    def finish(self):
        print()
        if self.failed:
            sys.exit(f"Failed: {'; '.join(self.failed)}")
