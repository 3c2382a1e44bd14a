"""One tiny study with something for every option of `cis` to find, and a plain twin of its fits."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy import linalg, optimize, stats

from locusfit.io.genotypes.write import write_vcf
from locusfit.qtl.engine.households import find_households
from tests.qtl import plain
from tests.qtl.cohorts import SPACING, Cohort, with_households

N, EFFECT = 200, 0.6
# Each gene's chromosome and place among its variants, from 0.
PLACES = {
    "two": (0, 10),
    "mate": (0, 11),
    "one": (0, 40),
    "copy": (1, 10),
    "treated": (2, 10),
    "none": (2, 40),
}
GROUP = ("two", "mate")
COPIES = {"c0": (0, 10), "c1": (1, 12), "c2": (2, 40)}
REGION = f"1:1-{11 * SPACING}"  # it cuts through the group

_rng = np.random.default_rng(0)
COHORT = Cohort.families(samples=N, chromosomes=8, variants=80)
SAMPLES, SIZES = np.array(COHORT.samples), np.rint(_rng.lognormal(14, 0.4, N))
AGE, TREATMENT = _rng.normal(size=N), _rng.permutation(N) % 2
POPULATION = np.array(["north", "south"])[np.arange(N) // 4 % 2]
CONTEXTS = {"liver": np.arange(N), "lung": np.arange(40, N)}
CNV_TYPED = np.arange(N) % 20 > 0
VARIANTS = dict(zip(COHORT.sites["variant_id"], np.concatenate(COHORT.calls) * 1.0, strict=True))
VARIANTS |= {name: 1.0 + _rng.binomial(2, 0.4, N) for name in COPIES}


def effects(gene, context=None):
    """By variant, in natural logarithms. That of `treated` is the mean of 0 and twice as much."""
    planted = {
        "two": {"v0_8": EFFECT, "v0_12": -EFFECT},
        "one": {} if context == "lung" else {"v0_40": -EFFECT},
        "copy": {"v1_10": EFFECT, "c1": EFFECT},
        "treated": {"v2_10": EFFECT},
    }
    return planted.get(gene, {})


def _measure(gene, context):
    """Log expression, which relatives share and which has gaps in one gene, and counts of it."""
    others = np.concatenate(np.delete(COHORT.calls, PLACES[gene][0], axis=0))
    shared = stats.zscore(_rng.normal(size=len(others)) @ others)
    genetic = sum(size * VARIANTS[name] for name, size in effects(gene, context).items())
    genetic = genetic * (2 * TREATMENT if gene == "treated" else 1)
    logs = genetic + 0.2 * (shared + AGE + TREATMENT + _rng.normal(size=N))
    logs += 0.3 * (POPULATION == "south")
    counts = _rng.poisson(SIZES * 5e-5 * np.exp(logs))
    gaps = (np.arange(N) % 33 == 1) & (gene == "two")
    return np.where(gaps, np.nan, [logs, counts])


MEASURED = {(gene, context): _measure(gene, context) for gene in PLACES for context in CONTEXTS}


def write_files(folder):
    """Without contexts, the liver is the study."""

    def bed(places, values, samples):
        chrom, place = np.array([*places.values()]).T
        end = SPACING * (place + 1)
        spans = pl.DataFrame({"#chr": chrom + 1, "start": end - 1, "end": end, "id": [*places]})
        columns = pl.DataFrame(np.array(values)[:, samples], [*SAMPLES[samples]], orient="row")
        return spans.hstack(columns.fill_nan(None))

    tables = {
        "covariates": COHORT.by_sample(age=AGE, treatment=TREATMENT, population=POPULATION),
        "populations": COHORT.by_sample(population=POPULATION),
        "interaction": COHORT.by_sample(treatment=TREATMENT),
        "library_sizes": COHORT.by_sample(size=SIZES),
        "groups": pl.DataFrame({"phenotype_id": GROUP, "group_id": "pair"}),
        "cnv": bed(COPIES, [VARIANTS[name] for name in COPIES], np.flatnonzero(CNV_TYPED)),
    }
    for context, samples in CONTEXTS.items():
        for k, scale in enumerate(("logs", "counts")):
            values = [MEASURED[gene, context][k] for gene in PLACES]
            tables[f"{scale}.{context}"] = bed(PLACES, values, samples)
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.tsv", separator="\t", null_value="NA")
    write_vcf(folder / "g.vcf", COHORT.sites, np.concatenate(COHORT.calls), COHORT.samples)


def window(gene, variant_type):
    chrom, place = PLACES[gene]
    if variant_type == "cnv":
        return [name for name, at in COPIES.items() if at[0] == chrom and abs(at[1] - place) <= 10]
    return [f"v{chrom}_{k}" for k in range(place - 5, place + 6)]


@dataclass(frozen=True)
class Twin:
    """One gene in one analysis, by generalised least squares on explicit matrices."""

    gene: str
    context: str | None
    population: str | None
    variant_type: str | None
    kinship: bool
    counts: bool
    interaction: bool
    transformed: bool = True

    @property
    def analysed(self):
        kept = np.isin(np.arange(N), CONTEXTS[self.context or "liver"])
        kept &= CNV_TYPED | (self.variant_type != "cnv")
        return kept & ((self.population == POPULATION) | (self.population in (None, "pooled")))

    @property
    def seen(self):
        return self.analysed & ~np.isnan(MEASURED[self.gene, "liver"][0])

    def fixed(self, samples, *variants):
        columns = AGE, TREATMENT, POPULATION == "south", *(VARIANTS[name] for name in variants)
        return linalg.orth(plain.with_intercept(*columns)[samples])

    @cache  # noqa: B019
    def test(self, variant, given=(), raw=False, h2=None):
        """The slope, its standard error and its p-value. `raw` asks for the untransformed
        phenotype, or for the full fit of counts in place of the score test."""
        y, whiten = self._whitened(given, raw, variant if raw and self.counts else None, h2)
        g = VARIANTS[variant][self.seen]
        tested = [g, g * TREATMENT[self.seen]] if self.interaction else [g]
        X = whiten @ np.column_stack([self.fixed(self.seen, *given), *tested])
        slopes, squares, rank, _ = np.linalg.lstsq(X, y)
        error = np.sqrt(squares[0] / (len(y) - rank) * np.linalg.inv(X.T @ X)[-1, -1])
        return slopes[-1], error, 2 * stats.t.sf(abs(slopes[-1] / error), len(y) - rank)

    @cache  # noqa: B019
    def _whitened(self, given, raw, in_full_fit, h2):
        y, roots = MEASURED[self.gene, self.context or "liver"][int(self.counts)][self.seen], 1
        tested = self._transformed(y) if self.transformed and not self.counts else y
        fixed = self.fixed(self.seen, *(given if self.counts else ()))
        if self.counts:
            X = np.c_[fixed, VARIANTS[in_full_fit][self.seen]] if in_full_fit else fixed
            tested, roots = _working_response(y, X, SIZES[self.seen])
        whiten = roots * np.eye(len(y))
        if self.kinship:
            judged = self._less_main_effect(tested, fixed) if self.interaction else tested
            fits = [(*_reml(whiten @ judged, whiten @ fixed, K), K) for K in self._kinships()]
            _, likeliest, K = min(fits, key=lambda fit: round(fit[0], 6))
            h2 = likeliest if h2 is None else h2
            root = np.linalg.cholesky(h2 * K + (1 - h2) * np.eye(len(y)))
            whiten = linalg.solve_triangular(root, whiten, lower=True)
        return whiten @ (y if raw and not self.counts else tested), whiten

    def _transformed(self, y):
        """Each population by itself where they are pooled, and in the units of the first ranks."""
        strata = POPULATION[self.seen] if self.population else np.zeros(len(y))
        if self.interaction:  # outliers are pulled in, and no more
            cells = np.char.add(strata.astype(str), TREATMENT[self.seen].astype(str))
            y = y.copy()
            for own in [cells == name for name in np.unique(cells)] * 5:
                y[own] = y[own].clip(*y[own].mean() + np.array([-4, 4]) * y[own].std())
            return y
        fixed, once, twice = self.fixed(self.seen), y.copy(), y.copy()
        for own in (strata == name for name in np.unique(strata)):
            once[own] = plain.normal_scores(y[own])
            twice[own] = plain.transformed(y[own], fixed[own])
        return twice * plain.residual(once, fixed).std() / plain.residual(twice, fixed).std()

    def _less_main_effect(self, y, fixed):
        variants = (VARIANTS[name][self.seen] for name in window(self.gene, self.variant_type))
        return min((plain.residual(y, np.c_[fixed, g]) for g in variants), key=np.linalg.norm)

    def _kinships(self):
        """From the other chromosomes, without and with households, and each with a mean variance
        of 1 beyond the fixed effects."""
        own = self.analysed
        cohort = COHORT.but(calls=COHORT.calls[..., own])
        home = find_households(cohort.kinship(), np.flatnonzero(own))
        K = cohort.kinship(without=PLACES[self.gene][0])
        free = np.eye(len(K)) if self.counts else linalg.null_space(self.fixed(own).T)
        for form in (K, with_households(K, home)):
            if self.counts:
                form = form - form.mean(0) - form.mean(1, keepdims=True) + form.mean()
            size = np.trace(free.T @ form @ free) / free.shape[1]
            yield form[np.ix_(self.seen[own], self.seen[own])] / size


def _reml(y, fixed, kinship):
    """The least deviance and its heritability, among those that the methods list."""
    free = linalg.null_space(fixed.T)
    values, axes = np.linalg.eigh(free.T @ kinship @ free)
    shares = np.r_[0, 0.001, 0.002, 0.005, 0.01, np.arange(1, 50) / 50]
    variances = shares[:, None] * (values - 1) + 1
    squares = ((y @ free @ axes) ** 2 / variances).sum(1)
    deviances = len(values) * np.log(squares) + np.log(variances).sum(1)
    return deviances.min(), shares[deviances.argmin()]


def _working_response(y, X, sizes):
    """That of a negative binomial fit with a Cox-Reid dispersion, and its weights' roots."""

    def fit(dispersion):
        linear = np.log((y + 0.5) / sizes)
        for _ in range(8):
            mean = sizes * np.exp(linear)
            working, roots = linear + y / mean - 1, np.sqrt(mean / (1 + dispersion * mean))
            linear = X @ np.linalg.lstsq(X * roots[:, None], working * roots)[0]
        return mean, working, roots

    def deviance(log_dispersion):
        (mean, _, roots), size = fit(np.exp(log_dispersion)), np.exp(-log_dispersion)
        penalty = np.linalg.slogdet(X.T * roots**2 @ X)[1] / 2
        return penalty - stats.nbinom.logpmf(y, size, size / (size + mean)).sum()

    best = optimize.minimize_scalar(deviance, bounds=(-5, 1), options={"xatol": 1e-3})
    return fit(np.exp(best.x))[1:]
