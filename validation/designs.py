"""Gene-level p-values without true effects, for pooling, models, groups and interactions."""

import numpy as np

from validation import nulls

GENES, PER_GENE = 4000, 40


def populations(rates, rng, sizes=(60, 90, 150)):
    """They differ in allele frequency, mean, variance and the strength of their covariates."""
    label = np.repeat(np.arange(len(sizes)), sizes)
    shared = rng.uniform(0.05, 0.5, (GENES * PER_GENE, 1))
    frequency = rng.beta(shared * 5, (1 - shared) * 5, (len(shared), len(sizes)))
    calls = rng.binomial(2, frequency[:, label]).astype(np.int8)
    c = rng.normal(size=(len(label), 4))
    noise = rng.normal(size=(GENES, len(label))) * np.array([3, 1, 0.5])[label]
    y = (
        noise
        + rng.normal(size=(GENES, 4)) @ c.T * np.array([0.2, 2, 1])[label]
        + rng.normal(size=(GENES, 3))[:, label]
    )
    labels = dict(zip(nulls.sample_names(len(label)), map("ABC".__getitem__, label), strict=True))
    rates.uniform(
        "Three populations, pooled",
        nulls.pvalues(nulls.study(calls, y, PER_GENE, c, populations=labels)),
    )
    for name, covariates in (
        ("as one sample", c),
        ("with indicators as covariates", np.c_[c, label == 1, label == 2]),
    ):
        rates.uniform(
            f"The same {name}", nulls.pvalues(nulls.study(calls, y, PER_GENE, covariates))
        )


def models(rates, rng, n=200):
    c = rng.normal(size=(n, 10))
    for options in (
        *({"model": m} for m in ("dominant", "recessive", "overdominant", "genotypic")),
        {"test": "spearman"},
    ):
        y = np.exp(rng.standard_t(4, (GENES, n)) + rng.normal(0, 0.5, (GENES, 10)) @ c.T)
        study = nulls.study(nulls.linked_calls(rng, GENES, PER_GENE, n), y, PER_GENE, c)
        rates.uniform(
            "`--{} {}`".format(*next(iter(options.items()))), nulls.pvalues(study, **options)
        )


def groups(rates, rng, count=2000, size=3, n=150):
    for name, missing in (
        ("Groups of 3 correlated phenotypes", 0),
        ("The same, a tenth missing", 0.1),
    ):
        c = rng.normal(size=(n, 5))
        y = np.repeat(rng.normal(size=(count, n)), size, axis=0) + rng.normal(
            0, 0.5, (count * size, n)
        )
        y += rng.normal(0, 0.5, (len(y), 5)) @ c.T
        y[rng.random(y.shape) < missing] = np.nan
        member = np.arange(len(y)) // size
        labels = {f"gene{k:06}": f"group{group}" for k, group in enumerate(member)}
        calls = nulls.linked_calls(rng, count, PER_GENE, n)
        rates.uniform(
            name,
            nulls.pvalues(
                nulls.study(calls, y, PER_GENE, c, member, groups=labels), permutations=1000
            ),
        )


def interactions(rates, rng, genes=6000, n=300):
    """Every gene has a strong genotype main effect, the same at every value of the variable."""
    two_levels, numeric = (np.arange(n) < 0.4 * n) * 1.0, rng.normal(size=n)

    def run(name, variable, noise, shift=0.5, **arguments):
        calls, c = nulls.linked_calls(rng, genes, PER_GENE, n), rng.normal(size=(n, 5))
        windows = calls.reshape(genes, PER_GENE, n)
        causal = windows[np.arange(genes), windows.std(2).argmax(1)]
        y = 1.5 * causal + shift * variable + noise + rng.normal(0, 0.3, (genes, 5)) @ c.T
        study = nulls.study(
            calls, y, PER_GENE, c, interaction=nulls.by_sample(variable), **arguments
        )
        rates.uniform(f"Interaction, {name}", nulls.pvalues(study, permutations=1000))

    def normal():
        return rng.normal(size=(genes, n))

    run("equal spread", two_levels, normal())
    run("one group twice as spread and 3 SD higher", two_levels, normal() * (1 + two_levels), 3)
    run("numeric variable that sets the spread", numeric, normal() * np.exp(0.3 * numeric))
    run("skewed noise, unequal spread", two_levels, np.exp(0.7 * normal()) * (1 + two_levels))
    labels = dict(zip(nulls.sample_names(n), np.where(two_levels, "A", "B").tolist(), strict=True))
    run("with the population, pooled", two_levels, normal() * (1 + two_levels), populations=labels)


if __name__ == "__main__":
    rates = nulls.Rates()
    for seed, part in enumerate((populations, models, groups, interactions)):
        part(rates, np.random.default_rng(seed))
    rates.finish()
