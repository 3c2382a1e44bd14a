"""The engine's statistics written the slow, obvious way, and a small study to try them on."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import stats

import locusfit as lf
from locusfit.qtl.engine.permutations import Permutations
from locusfit.qtl.tools.simulate import simulate_calls

WINDOW = 15_000
CODES = {"dominant": [0, 1, 1], "recessive": [0, 0, 1], "overdominant": [0, 1, 0]}


@dataclass(frozen=True)
class Toy:
    """`calls` has NaN for missing. Variants are 1 kb apart, and windows overlap."""

    calls: np.ndarray
    values: np.ndarray
    covariates: np.ndarray

    @classmethod
    def make(cls, samples=80, variants=120, genes=6, seed=0):
        rng = np.random.default_rng(seed)
        calls, c = (
            simulate_calls(rng, variants, samples).astype(float),
            rng.normal(size=(samples, 3)),
        )
        toy = cls(calls, rng.normal(size=(genes, samples)) + rng.normal(size=(genes, 3)) @ c.T, c)
        for gene in range(0, genes, 2):
            toy.values[gene] += 1.5 * calls[toy.causal(gene)]
        return toy

    but = replace

    @property
    def samples(self):
        digits = 3 + (self.calls.shape[1] > 1000)  # so that they are in sorted order
        return [f"s{k:0{digits}}" for k in range(self.calls.shape[1])]

    @property
    def tss(self):
        return np.linspace(10, len(self.calls) - 10, len(self.values)).astype(int) * 1000

    @property
    def sites(self):
        rows = range(len(self.calls))
        return pl.DataFrame(
            {
                "variant_id": [f"v{k}" for k in rows],
                "chrom": "1",
                "pos": [1000 * (k + 1) for k in rows],
                "effect_allele": "G",
                "other_allele": "A",
            }
        )

    @property
    def bed(self):
        ids = [f"g{k}" for k in range(len(self.values))]
        table = pl.DataFrame(
            {"#chr": "1", "start": self.tss - 1, "end": self.tss, "phenotype_id": ids}
        )
        return table.hstack(pl.DataFrame(self.values, self.samples, orient="row"))

    def by_sample(self, **columns):
        return pl.DataFrame({"sample": self.samples, **columns})

    def window(self, gene):
        return np.flatnonzero(
            np.abs(1000 * (np.arange(len(self.calls)) + 1) - self.tss[gene]) <= WINDOW
        )

    def causal(self, gene):
        return self.window(gene)[np.nanstd(self.calls[self.window(gene)], axis=1).argmax()]

    def genotypes(self, sites=None, ploidy=2):
        whole = np.array_equal(self.calls, np.rint(self.calls), equal_nan=True)
        calls = np.nan_to_num(self.calls, nan=-1).astype(np.int8) if whole else self.calls
        return lf.ArrayGenotypes(
            self.sites if sites is None else sites, calls, self.samples, ploidy
        )

    def study(self, **arguments):
        columns = {f"c{k}": column for k, column in enumerate(self.covariates.T)}
        covariates = self.by_sample(**columns) if columns else None
        return lf.read_study(
            **{"genotypes": self.genotypes(), "phenotypes": self.bed, "covariates": covariates}
            | arguments
        )

    def map(self, study=None, **options):
        return lf.map_cis(
            study or self.study(), **{"window": WINDOW, "permutations": 200} | options
        )


def normal_scores(y):
    return stats.norm.ppf(stats.rankdata(y) / (len(y) + 1))


def with_intercept(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def residual(y, covariates):
    X = with_intercept(covariates)
    return y - X @ np.linalg.lstsq(X, y, rcond=None)[0]


def transformed(y, covariates, transform="residual-normal"):
    y = y if transform == "none" else normal_scores(y)
    return normal_scores(residual(y, covariates).round(9)) if transform == "residual-normal" else y


def slope_scale(y, covariates):
    """What the second transform stretched the residuals by, undone."""
    once, twice = normal_scores(y), transformed(y, covariates)
    return residual(once, covariates).std() / residual(twice, covariates).std()


def filled(g):
    return np.where(np.isnan(g), np.nanmean(g), g)


def model_columns(g, model="additive", test="pearson", min_carriers=5):
    """Samples by terms, with gaps at the mean."""
    if model == "genotypic":
        classes = [np.sum(np.rint(g) == k) for k in range(3)]
        return np.column_stack(
            [filled(g), filled(1 - np.abs(g - 1))][: 1 + (min(classes) >= min_carriers)]
        )
    if model in CODES:
        g = np.interp(2 - g if np.nanmean(g) > 1 else g, [0, 1, 2], CODES[model])
    if test == "spearman":
        g = stats.rankdata(g, nan_policy="omit") / (np.sum(~np.isnan(g)) + 1)
    return filled(g)[:, None]


def f_test(y, tested, covariates):
    """The p-value for each column of y."""
    before, after = (
        np.sum(residual(y, c) ** 2, axis=0) for c in (covariates, np.c_[covariates, tested])
    )
    terms = tested.shape[1]
    dof = len(y) - np.linalg.matrix_rank(with_intercept(covariates)) - terms
    return stats.f.sf((before - after) / terms / (after / dof), terms, dof)


def orders(strata, count=200, seed=1):
    """The engine's own shuffles: samples by draws."""
    draws = Permutations(np.asarray(strata), count, seed)
    return np.hstack([draws.order(batch) for batch in draws.batches])[:, :count]


def restricted(order, seen):
    """Follow each shuffle's cycles past the samples that are not seen."""
    source = order[seen]
    while not seen[source].all():
        source = np.where(seen[source], source, np.take_along_axis(order, source, 0))
    return (np.cumsum(seen) - 1)[source]


def permutation_p(observed_p, null_p):
    return (1 + np.sum(null_p <= observed_p * (1 + 1e-9))) / (1 + len(null_p))
