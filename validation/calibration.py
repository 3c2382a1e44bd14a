"""Gene-level p-values of `cis` without true effects, and the FDR with planted ones."""

import gzip
import sys

import numpy as np
import polars as pl

import locusfit as lf
from benchmarks.harness import SHARED
from validation import nulls

GENES, PER_GENE = 6000, 50
GEUVADIS = SHARED / "data/geuvadis"


def simulated(rates, rng):
    def run(
        name, n, calls=None, shape=lambda y: y, covariates=5, strength=1.0, genes=GENES, **options
    ):
        calls = nulls.linked_calls(rng, genes, PER_GENE, n) if calls is None else calls
        c = rng.normal(size=(n, covariates))
        y = rng.normal(size=(genes, n)) + rng.normal(
            0, strength, (genes, covariates)
        ) @ c.T / np.sqrt(max(covariates, 1))
        study = nulls.study(calls, shape(y), PER_GENE, c if covariates else None)
        rates.uniform(name, nulls.pvalues(study, **options))

    def zeros(share):
        return lambda y: np.where(y > np.quantile(y, share, axis=1, keepdims=True), np.exp(y), 0)

    def gaps(y):
        return np.where(rng.random(y.shape) < 0.1, np.nan, y)

    def blurred(calls):
        return np.clip(calls + rng.normal(0, 0.2, calls.shape), 0, 2).astype(np.float32)

    rare = nulls.rare_calls(rng, GENES * PER_GENE, 200)
    run("200 samples, skewed values", 200, shape=np.exp)
    run("Half the values zero", 200, shape=zeros(0.5))
    run("Half zero, no covariates", 200, shape=zeros(0.5), covariates=0)
    run(
        "Counts near 1, no covariates",
        200,
        shape=lambda y: rng.poisson(np.exp(y / 2)) * 1.0,
        covariates=0,
        genes=2000,
    )
    run("5 to 10 carriers", 200, rare)
    run("5 to 10 carriers, half zero", 200, rare, zeros(0.5))
    run("5 to 10 carriers, 80% zero, no covariates", 200, rare, zeros(0.8), covariates=0)
    run("Dosages", 200, blurred(nulls.linked_calls(rng, GENES, PER_GENE, 200)))
    run("30 samples", 30, covariates=3)
    run("40 covariates that explain 90%", 200, covariates=40, strength=3)
    run("A tenth of values missing", 200, shape=gaps, genes=2000)


def confounded(rates, rng, n=300):
    """Ancestry moves both the allele frequencies and which samples are zero."""
    ancestry = rng.uniform(size=n)
    ends = rng.uniform(0.05, 0.6, (GENES * PER_GENE, 1)) + rng.normal(
        0, 0.15, (GENES * PER_GENE, 2)
    )
    frequency = np.clip(ends[:, :1] + (ends[:, 1:] - ends[:, :1]) * ancestry, 0.01, 0.99)
    calls = rng.binomial(2, frequency).astype(np.int8)
    c = np.c_[(ancestry - 0.5) / ancestry.std(), rng.normal(size=(n, 2))]
    y = rng.normal(size=(GENES, n)) + rng.normal(size=(GENES, 3)) @ c.T
    study = nulls.study(
        calls, np.where(y > np.median(y, axis=1, keepdims=True), np.exp(y), 0), PER_GENE, c
    )
    rates.show(
        "Half zero, ancestry confounding, 3 covariates", nulls.pvalues(study), "measured only"
    )


def real_phenotypes(rates, rng, repeats=60, per_gene=4000):
    if not GEUVADIS.exists():
        print("GEUVADIS is absent, so its rows are skipped.", file=sys.stderr)
        return
    values = pl.read_csv(
        GEUVADIS / "expression.qtltools.bed.gz", separator="\t", infer_schema_length=None
    )[:, 6:].to_numpy()
    with gzip.open(GEUVADIS / "covariates.txt.gz", "rt") as file:
        covariates = np.array([line.split()[1:] for line in file][1:], float).T

    def repeated(times, **options):
        found = []
        for seed in range(times):  # all genes meet one window's worth of variants
            calls = nulls.rare_calls(rng, per_gene, values.shape[1])
            study = nulls.study(calls, values, per_gene, covariates, np.zeros(len(values), int))
            found.append(nulls.pvalues(study, maf=0, seed=seed, **options))
        return np.concatenate(found)

    rates.at_most("GEUVADIS phenotypes, 5 to 10 carriers", repeated(repeats), (0.065, 0.015, 0.002))
    rates.show(
        "The same with `rank-normal`", repeated(6, transform="rank-normal"), "for comparison"
    )


def planted(rng, studies=40, genes=300, n=200):
    """A third of the genes have an eQTL, many of them too weak to be sure of."""
    false_shares, powers = [], []
    for seed in range(studies):
        calls, c = nulls.linked_calls(rng, genes, PER_GENE, n), rng.normal(size=(n, 5))
        y = rng.normal(size=(genes, n)) + rng.normal(0, 0.5, (genes, 5)) @ c.T
        real = np.arange(genes) < genes // 3
        for gene in np.flatnonzero(real):
            window = calls[gene * PER_GENE : (gene + 1) * PER_GENE]
            causal = window[rng.choice(np.flatnonzero(window.std(1) > 0.3))]
            y[gene] += rng.uniform(0.15, 0.45) * causal / causal.std()
        result = lf.map_cis(
            nulls.study(calls, np.exp(y), PER_GENE, c),
            window=nulls.WINDOW,
            permutations=2000,
            seed=seed,
        )
        called = result.genes["significant"].to_numpy()
        false_shares.append((called & ~real).sum() / max(called.sum(), 1))
        powers.append(called[real].mean())
    fdr, error = np.mean(false_shares), np.std(false_shares, ddof=1) / np.sqrt(studies)
    print(
        f"At a nominal 5%, over {studies} studies: FDR {fdr:.3f} ± {error:.3f}, "
        f"power {np.mean(powers):.2f}."
    )
    return fdr <= 0.05 + 2.5 * error


if __name__ == "__main__":
    rates = nulls.Rates()
    for seed, part in enumerate((simulated, confounded, real_phenotypes)):
        part(rates, np.random.default_rng(seed))
    print()
    if not planted(np.random.default_rng(9)):
        rates.failed.append("FDR")
    rates.finish()
