"""Simulated studies with linkage disequilibrium and known eQTLs."""

from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError
from locusfit.io.genotypes.memory import ArrayGenotypes
from locusfit.io.genotypes.open import Genotypes
from locusfit.parameters import FilePath, TableSource, Values, checked, documented
from locusfit.qtl.study.reading import read_study
from locusfit.qtl.study.study import Study

_FOUNDERS = 48
_VARIANTS_PER_TREE = 40
_SWITCH_CHANCE = 0.004  # that a haplotype moves to another founder between two variants
_SPACING_BP = 2_000
_CAUSAL_REACH_BP = 100_000
_CAUSAL_MAF = 0.1


class _StudyArguments(TypedDict, total=False):
    genotypes: Genotypes
    phenotypes: TableSource
    covariates: TableSource | None
    variant_positions: TableSource | None
    phenotype_positions: TableSource | None
    samples: TableSource | Values | None
    sample_map: TableSource | None
    region: str | int | None
    populations: TableSource | None
    population_column: str
    cnv: Genotypes | None
    interaction: TableSource | None
    groups: TableSource | None
    kinship: TableSource | None
    scratch: FilePath | None


@dataclass(frozen=True)
class Simulation:
    """`calls` is variants by samples. `expression` is a BED table; `truth` lists the eQTLs."""

    samples: tuple[str, ...]
    sites: pl.DataFrame
    calls: Ints
    expression: pl.DataFrame
    covariates: pl.DataFrame
    truth: pl.DataFrame

    def study(self, **arguments: Unpack[_StudyArguments]) -> Study:
        """Any argument of `read_study` replaces the simulated one."""
        inputs: dict[str, Any] = {
            "genotypes": ArrayGenotypes(self.sites, self.calls, self.samples),
            "phenotypes": self.expression,
            "covariates": self.covariates,
        }
        return read_study(**{**inputs, **arguments})


def simulate_calls(rng: np.random.Generator, variants: int, samples: int) -> Ints:
    """Each haplotype is a mosaic of founders, whose genealogy changes along the chromosome."""
    trees = -(-variants // _VARIANTS_PER_TREE)
    founders = np.concatenate([_mutations_on_a_tree(rng) for _ in range(trees)])[:variants]
    copied = rng.integers(_FOUNDERS, size=2 * samples)
    calls = np.empty((variants, samples), np.int8)
    for row, alleles in enumerate(founders):
        switching = rng.random(len(copied)) < _SWITCH_CHANCE
        copied[switching] = rng.integers(_FOUNDERS, size=np.count_nonzero(switching))
        calls[row] = alleles[copied[:samples]] + alleles[copied[samples:]]
    return calls


def _mutations_on_a_tree(rng: np.random.Generator) -> Ints:
    """Variants by founders, from mutations dropped on the branches of a coalescent tree."""
    lineages = [(tip, 0.0) for tip in np.eye(_FOUNDERS, dtype=np.int8)]
    clades, lengths, time = [], [], 0.0
    for count in range(_FOUNDERS, 1, -1):
        time += rng.exponential(2 / (count * (count - 1)))
        merged = [lineages.pop(int(rng.random() * len(lineages))) for _ in range(2)]
        clades += [clade for clade, _ in merged]
        lengths += [time - born for _, born in merged]
        lineages.append((merged[0][0] + merged[1][0], time))
    chosen = rng.choice(len(clades), _VARIANTS_PER_TREE, p=np.divide(lengths, sum(lengths)))
    return np.array(clades)[chosen]


@checked
@documented(
    samples="How many people.",
    variants="How many variants, in all.",
    genes="How many genes.",
    chromosomes="How many chromosomes share them.",
    egene_share="The share of genes that are given an eQTL.",
    seed="For every random choice.",
)
def simulate_study(
    samples: int = 300,
    variants: int = 20_000,
    genes: int = 200,
    chromosomes: int = 2,
    egene_share: float = 0.3,
    seed: int = 1,
) -> Simulation:
    """Log-normal expression with batch, age and sex effects.

    Each eQTL is a common variant near its gene that explains 5 to 30% of the remaining variance.
    """
    if min(samples, variants, genes, chromosomes, seed + 1) < 1 or not 0 <= egene_share <= 1:
        raise InputError("Sizes must be at least 1, seed at least 0, and egene_share from 0 to 1.")
    rng = np.random.default_rng(seed)
    names = tuple(f"S{k + 1:04}" for k in range(samples))
    chrom = np.arange(variants) * chromosomes // variants
    steps = rng.integers(1, 2 * _SPACING_BP, variants)
    pos = np.concatenate([np.cumsum(steps[chrom == k]) for k in range(chromosomes)]) + 1_000
    ref = rng.integers(4, size=variants)
    sites = pl.DataFrame(
        {
            "variant_id": [f"var{k + 1}" for k in range(variants)],
            "chrom": [f"chr{k + 1}" for k in chrom],
            "pos": pos,
            "effect_allele": np.array(list("ACGT"))[(ref + rng.integers(1, 4, variants)) % 4],
            "other_allele": np.array(list("ACGT"))[ref],
        }
    )
    calls = simulate_calls(rng, variants, samples)
    covariates, confounders = _covariates(rng, names)
    anchors = np.sort(rng.integers(variants, size=genes))
    ids = [f"gene{k + 1}" for k in range(genes)]
    values = rng.normal(size=(genes, samples))
    common = np.abs(calls.mean(1) / 2 - 0.5) <= 0.5 - _CAUSAL_MAF
    truth = []
    for gene in np.sort(rng.permutation(genes)[: round(genes * egene_share)]):
        near = (chrom == chrom[anchors[gene]]) & (
            np.abs(pos - pos[anchors[gene]]) <= _CAUSAL_REACH_BP
        )
        if (near & common).any():
            causal, share = rng.choice(np.flatnonzero(near & common)), rng.uniform(0.05, 0.3)
            slope = rng.choice([-1, 1]) * np.sqrt(share / (1 - share)) / calls[causal].std()
            values[gene] += slope * calls[causal]
            truth.append((ids[gene], sites["variant_id"][int(causal)], share))
    values += rng.normal(scale=0.5, size=(genes, len(confounders))) @ confounders
    positions = {"#chr": sites["chrom"][anchors], "start": pos[anchors] - 1, "end": pos[anchors]}
    expression = pl.DataFrame(positions | {"phenotype_id": ids}).hstack(
        pl.DataFrame(np.exp(values / 2 + rng.normal(3, 1, (genes, 1))), list(names), orient="row")
    )
    schema = {"phenotype_id": pl.String, "variant_id": pl.String, "r2": pl.Float64}
    return Simulation(
        names, sites, calls, expression, covariates, pl.DataFrame(truth, schema, orient="row")
    )


def _covariates(rng: np.random.Generator, names: tuple[str, ...]) -> tuple[pl.DataFrame, Floats]:
    n = len(names)
    age, sex, batch = rng.integers(20, 80, n), rng.integers(2, size=n), rng.integers(3, size=n)
    table = pl.DataFrame(
        {
            "sample": names,
            "age": age,
            "sex": np.array(["female", "male"])[sex],
            "batch": np.array(["A", "B", "C"])[batch],
        }
    )
    return table, np.array([(age - 50) / 17, sex, batch == 1, batch == 2])
