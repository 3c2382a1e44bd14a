"""Small simulated cohorts with relatives, repeated donors or a cross's long linkage."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

import locusfit as lf

SPACING = 200_000


@dataclass(frozen=True)
class Cohort:
    """`calls` is chromosomes by variants by samples. Genes lie at `anchors` of `homes`."""

    calls: np.ndarray
    values: np.ndarray
    homes: np.ndarray
    anchors: np.ndarray
    covariates: np.ndarray

    but = replace

    @classmethod
    def around(cls, calls, rng, genes, heritability=0.7):
        """Each gene's background comes from the other chromosomes."""
        chromosomes, variants, n = calls.shape
        homes = np.sort(np.arange(genes) % chromosomes)
        anchors = rng.integers(variants, size=genes)
        effects = rng.normal(size=(genes, chromosomes, variants))
        effects[np.arange(genes), homes] = 0
        background = np.tensordot(effects, calls, 2)
        background = (background - background.mean(1)[:, None]) / background.std(1)[:, None]
        covariates = rng.normal(size=(n, 2))
        values = heritability**0.5 * background + (1 - heritability) ** 0.5 * rng.normal(
            size=(genes, n)
        )
        return cls(calls, values + covariates[:, 0] / 2, homes, anchors, covariates)

    @classmethod
    def families(cls, samples=160, genes=16, size=4, chromosomes=8, variants=150, seed=0):
        """Sibships of `size`, with unlinked variants."""
        rng = np.random.default_rng(seed)
        frequency = rng.uniform(0.15, 0.5, (chromosomes, variants, 1))
        parents = rng.random((2, 2, chromosomes, variants, samples // size)) < frequency
        parents = np.repeat(parents, size, axis=-1)
        calls = np.where(rng.random(parents[:, 0].shape) < 0.5, parents[:, 0], parents[:, 1])
        return cls.around(calls.sum(0).astype(np.int8), rng, genes)

    @classmethod
    def households(cls, kind, genes, heritability, shared, chromosomes=10, variants=100, seed=0):
        """240 people in sibships of 4 or 30, trios, or pairs of twins of which half are identical.

        Each household's environment has the `shared` share of the variance.
        """
        rng, n = np.random.default_rng(seed), 240
        home = np.arange(n) // {"siblings": 4, "large sibships": 30, "trios": 3, "twins": 2}[kind]
        frequency = rng.uniform(0.15, 0.5, (chromosomes, variants, 1))
        parents = (rng.random((2, 2, chromosomes, variants, home[-1] + 1)) < frequency)[..., home]
        switches = rng.random(parents[:, 0].shape, np.float32) < 1.5 / variants
        switches[:, :, 0] = rng.random((2, chromosomes, n)) < 0.5
        passed_on = np.where(np.logical_xor.accumulate(switches, 2), parents[:, 0], parents[:, 1])
        calls = passed_on.sum(0, np.int8)
        if kind == "trios":
            calls[..., 0::3], calls[..., 1::3] = parents[..., ::3].sum(1)
        if kind == "twins":
            calls[..., 1 : n // 2 : 2] = calls[..., : n // 2 : 2]
        cohort = cls.around(calls, rng, genes, heritability / (1 - shared))
        environment = rng.normal(size=(genes, n))[:, home]
        return cohort.but(values=(1 - shared) ** 0.5 * cohort.values + shared**0.5 * environment)

    @classmethod
    def cross(cls, samples=300, genes=40, chromosomes=8, variants=400, seed=0):
        """An F2 with 0.5 cM in a megabase."""
        rng = np.random.default_rng(seed)
        switches = rng.random((2, chromosomes, variants, samples)) < SPACING * 5e-9
        switches[:, :, 0] = rng.random((2, chromosomes, samples)) < 0.5
        calls = (switches.cumsum(2) % 2).sum(0).astype(np.int8)
        return cls.around(calls, rng, genes, heritability=0)

    @property
    def samples(self):
        return [f"s{k:04}" for k in range(self.calls.shape[-1])]

    @property
    def sites(self):
        chrom, place = np.indices(self.calls.shape[:2]).reshape(2, -1)
        return pl.DataFrame(
            {
                "variant_id": [f"v{c}_{k}" for c, k in zip(chrom, place, strict=True)],
                "chrom": (chrom + 1).astype(str),
                "pos": SPACING * (place + 1),
                "effect_allele": "G",
                "other_allele": "A",
            }
        )

    @property
    def genotypes(self):
        return lf.ArrayGenotypes(self.sites, np.concatenate(self.calls), self.samples)

    def bed(self, values=None, names=None):
        end, ids = SPACING * (self.anchors + 1), [f"g{k:04}" for k in range(len(self.homes))]
        table = {"#chr": (self.homes + 1).astype(str), "start": end - 1, "end": end, "id": ids}
        values = self.values if values is None else values
        return pl.DataFrame(table).hstack(pl.DataFrame(values, names or self.samples, orient="row"))

    def by_sample(self, **columns):
        return pl.DataFrame({"sample": self.samples, **columns})

    def study(self, **arguments):
        covariates = self.by_sample(a=self.covariates[:, 0], b=self.covariates[:, 1])
        given = {"genotypes": self.genotypes, "phenotypes": self.bed(), "covariates": covariates}
        return lf.read_study(**given | arguments)

    def variant(self, name):
        return self.calls[tuple(map(int, name[1:].split("_")))].astype(float)

    def with_effects(self, size, offset=0):
        causal = self.calls[self.homes, self.anchors + offset]
        return self.but(values=self.values + size * causal)

    def kinship(self, without=None):
        calls = np.concatenate([c for k, c in enumerate(self.calls) if k != without]).astype(float)
        calls = calls[np.abs(calls.mean(1) - 1) <= 0.9]
        z = (calls - calls.mean(1, keepdims=True)) / calls.std(1, keepdims=True)
        return z.T @ z / len(z)


def with_households(kinship, home):
    within = kinship + 0.25 * kinship.diagonal().mean()
    return np.where(home == home[:, None], within, 0.6 * kinship)


def kinds(result):
    return [each["kind"] for each in result.run["findings"]]
