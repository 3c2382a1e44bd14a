"""An eQTL cohort and a GWAS of other people from the same population, with a known answer."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

import locusfit as lf

COHORT, PEOPLE = 300, 4_300
COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))


@dataclass
class World:
    """`shared` acts through the trait's first variant, and `second` too, behind a stronger eQTL."""

    sites: pl.DataFrame
    calls: np.ndarray
    expression: pl.DataFrame
    causal: dict

    def study(self, people=slice(COHORT), expression=None, **inputs):
        names = self.expression.columns[4:][people]
        genotypes = lf.ArrayGenotypes(self.sites, self.calls[:, people], names)
        return lf.read_study(
            genotypes, self.expression if expression is None else expression, **inputs
        )

    def trait(self, seed=0, effect=0.17):
        noise = np.random.default_rng(seed).normal(size=PEOPLE - COHORT)
        return noise + effect * standard(self.calls[self.causal["shared"], COHORT:])

    def gwas(self, trait=None):
        y = standard(self.trait() if trait is None else trait)
        calls = self.calls[:, COHORT:]
        sd = calls.std(axis=1)
        r = calls @ y / len(y) / sd
        se = np.sqrt((1 - r * r) / (len(y) - 2)) / sd
        return self.sites.with_columns(beta=r / sd, se=se, eaf=calls.mean(axis=1) / 2, n=len(y))


def standard(values):
    return (values - values.mean()) / values.std()


@cache
def world():
    made = lf.simulate_study(samples=PEOPLE, variants=1_500, genes=1, chromosomes=1, seed=3)
    common = np.abs(made.calls.mean(axis=1) - 1) < 0.9
    sites, calls = made.sites.filter(common), made.calls[common]
    frequent = np.flatnonzero(np.abs(calls.mean(axis=1) - 1) < 0.5)
    causal = {"shared": frequent[len(frequent) // 2], "distinct": frequent[len(frequent) // 3]}
    shared, distinct = (standard(calls[row]) for row in causal.values())
    means = {
        "shared": 0.7 * shared,
        "distinct": 0.7 * distinct,
        "second": distinct - 0.55 * shared,
        "none": 0 * shared,
    }
    values = np.random.default_rng(1).normal(size=(4, PEOPLE)) + list(means.values())
    tss = sites["pos"][int(causal["shared"])]
    genes = pl.DataFrame(
        {"#chr": "chr1", "start": tss - 1, "end": tss, "phenotype_id": list(means)}
    )
    return World(
        sites, calls, genes.hstack(pl.DataFrame(values, made.samples, orient="row")), causal
    )


def turned(gwas, rows=True):
    """The same statistics for the other allele."""
    other = {
        "effect_allele": pl.col("other_allele"),
        "other_allele": pl.col("effect_allele"),
        "beta": -pl.col("beta"),
        "eaf": 1 - pl.col("eaf"),
    }
    return gwas.with_columns(
        pl.when(rows).then(new).otherwise(name).alias(name) for name, new in other.items()
    )


def other_strand(gwas, rows=True):
    return gwas.with_columns(
        pl.when(rows).then(pl.col(name).replace(COMPLEMENT)).otherwise(name).alias(name)
        for name in ("effect_allele", "other_allele")
    )


def layouts(gwas):
    """The same study as other programs would write it."""
    every_other = pl.int_range(pl.len()) % 2 == 0
    mixed = turned(gwas, every_other).reverse()
    alleles = pl.col("effect_allele"), pl.col("other_allele")
    effects = {"BETA": "beta", "SE": "se", "N": "n"}
    return {
        "saige": mixed.select(
            CHR="chrom",
            POS="pos",
            Allele1=alleles[1],
            Allele2=alleles[0],
            AF_Allele2="eaf",
            **effects,
        ),
        "metal": mixed.select(
            MarkerName="variant_id",
            Allele1=alleles[0].str.to_lowercase(),
            Allele2=alleles[1].str.to_lowercase(),
            Effect="beta",
            StdErr="se",
        ),
        "regenie": mixed.select(
            CHROM=pl.lit(1), GENPOS="pos", ALLELE0=alleles[1], ALLELE1=alleles[0], **effects
        ),
        "other strand": other_strand(mixed),
        "every row twice": pl.concat([gwas, mixed]),
    }
