"""Writes the simulated studies that the guides use, each with its planted effects in truth.tsv.

Run `python examples/simulate.py STUDY`, where STUDY is families, cells or cross. The files go to
a new folder of that name.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse, stats

from locusfit.io.genotypes.write import write_vcf

CHROMOSOMES = 10


class Genome:
    """Evenly spaced variants and genes. Each gene's `causal` variant is the one at its start."""

    def __init__(self, rng, variants, spacing, genes):
        self.rng = rng
        self.chrom = np.repeat(np.arange(1, CHROMOSOMES + 1), variants // CHROMOSOMES)
        self.pos = (np.arange(variants) % (variants // CHROMOSOMES) + 1) * spacing
        self.frequency = rng.uniform(0.2, 0.5, variants)
        self.causal = ((np.arange(genes) + 0.5) * variants / genes).astype(int)
        self.genes = np.array([f"gene{k + 1}" for k in range(genes)])
        self.sites = pl.DataFrame(
            {
                "variant_id": [f"var{k + 1}" for k in range(variants)],
                "chrom": self.chrom.astype(str),
                "pos": self.pos,
                "effect_allele": "G",
                "other_allele": "A",
            }
        )

    def haplotypes(self, count, variants=None):
        """Variants by haplotypes, with LD that fades over some tens of variants."""
        latent = self.rng.standard_normal((variants or len(self.pos), count), np.float32)
        for k in range(1, len(latent)):
            if self.chrom[k] == self.chrom[k - 1]:
                latent[k] = 0.96 * latent[k - 1] + 0.28 * latent[k]
        return (latent < stats.norm.ppf(self.frequency[: len(latent), None])).astype(np.int8)

    def people(self, count, variants=None):
        return self.haplotypes(count, variants) + self.haplotypes(count, variants)

    def write_genes(self, folder, **truth):
        places = self.sites[self.causal].select(gene_id=pl.Series(self.genes), chrom="chrom")
        write(places.with_columns(tss=self.pos[self.causal]), folder / "genes.tsv")
        write(pl.DataFrame({"phenotype_id": self.genes, **truth}), folder / "truth.tsv")


def write(table, path):
    table.write_csv(path, separator="\t")


def matrix(labels, values, samples):
    return pl.DataFrame(labels).hstack(pl.DataFrame(values, samples, orient="row"))


def associations(calls, trait):
    """The effect of each variant alone, as summary statistics."""
    centred, y = calls - calls.mean(1, keepdims=True), trait - trait.mean()
    squares = (centred**2).sum(1)
    beta = centred @ y / squares
    se = np.sqrt((y @ y / squares - beta**2) / (len(y) - 2))
    return {"beta": beta, "se": se, "p": 2 * stats.t.sf(np.abs(beta / se), len(y) - 2)}


def families(folder, rng):
    """Read counts in 60 sets of four siblings, copy numbers, a GWAS and a second eQTL study."""
    genome, n = Genome(rng, variants=6000, spacing=10_000, genes=100), 240
    samples, family = [f"S{k + 1:03}" for k in range(n)], np.arange(n) // 4
    calls = np.zeros((len(genome.pos), n), np.int8)
    for _parent in range(2):
        passed_on = 2 * family + rng.integers(2, size=(CHROMOSOMES, n))
        calls += np.take_along_axis(genome.haplotypes(n // 2), passed_on[genome.chrom - 1], 1)
    write_vcf(folder / "genotypes.vcf.gz", genome.sites, calls, samples)

    effect = np.resize([0.4, 0, 0, -0.4, 0], 100)
    copies, batch = 2 - rng.binomial(2, 0.2, (2, n)), rng.integers(2, size=n)
    level = effect[:, None] * calls[genome.causal] + rng.normal(5, 1, (100, 1))
    # Every gene is heritable, through small effects on all the other chromosomes.
    distant = genome.chrom[genome.causal, None] != genome.chrom
    level += (rng.normal(0, 0.005, distant.shape) * distant) @ (calls - calls.mean(1)[:, None])
    level += rng.normal(0, 0.2, (100, 1)) * batch
    level[[1, 3]] += 0.5 * copies
    counts = rng.poisson(np.exp(level + rng.normal(0, 0.25, level.shape) + rng.normal(0, 0.3, n)))
    write(matrix({"gene_id": genome.genes}, counts, samples), folder / "counts.tsv")
    covariates = {"sample": samples, "batch": np.array(["A", "B"])[batch]}
    write(pl.DataFrame(covariates), folder / "covariates.tsv")
    start = genome.pos[genome.causal[[1, 3]]]
    spans = {"#chr": "1", "start": start, "end": start + 20_000, "id": ["cnv1", "cnv2"]}
    write(matrix(spans, copies, samples), folder / "cnv.bed")
    genome.write_genes(folder, log_fold_change=effect)

    # On chromosome 1, the trait shares gene1's variant, and has another 400 kb from gene6's.
    others = genome.people(5000, variants=600)
    trait = 0.2 * others[[genome.causal[0], genome.causal[5] + 40]].sum(0) + rng.normal(size=5000)
    gwas = genome.sites[:600].with_columns(**associations(others, trait), n=5000)
    write(gwas, folder / "gwas.tsv")

    others, pairs = genome.people(150), []
    for gene, causal, size in zip(genome.genes, genome.causal, effect, strict=True):
        near = slice(causal - 25, causal + 25)
        found = associations(others[near], size * others[causal] + rng.normal(0, 0.5, 150))
        pairs.append(genome.sites[near].with_columns(gene_id=pl.lit(gene), **found))
    write(pl.concat(pairs), folder / "other_study.tsv")


def cells(folder, rng):
    """Three cell types of 120 donors. A gene's eQTL acts in all of them, in B cells, or in none."""
    import anndata
    import pandas as pd

    genome, n = Genome(rng, variants=3000, spacing=40_000, genes=90), 120
    donors, calls = np.array([f"D{k + 1:03}" for k in range(n)]), genome.people(n)
    write_vcf(folder / "genotypes.vcf.gz", genome.sites, calls, list(donors))
    acts_in = np.resize(["B", "all", "none", "none", "none"], 90)
    fold = 1 + (rng.choice([0.5, 2], 90) - 1) * calls[genome.causal].T / 2
    level = rng.normal(0, 0.6, 90) + rng.normal(0, 0.15, (n, 90))
    blocks, labels = [], []
    for cell_type, typical in {"T": 50, "B": 30, "NK": 16}.items():
        rate = np.exp(level + rng.normal(0, 0.4, 90) + rng.normal(0, 0.1, level.shape))
        rate *= np.where(np.isin(acts_in, ["all", cell_type]), fold, 1)
        donor = np.repeat(np.arange(n), rng.poisson(typical, n))
        blocks.append(sparse.csr_matrix(rng.poisson(rate[donor]), dtype=np.float32))
        labels += [(name, cell_type) for name in donors[donor]]
    obs = pd.DataFrame(labels, [f"c{k}" for k in range(len(labels))], ["donor", "cell_type"])
    data = anndata.AnnData(sparse.vstack(blocks).tocsr(), obs, pd.DataFrame(index=genome.genes))
    data.write_h5ad(folder / "cells.h5ad")
    genome.write_genes(folder, acts_in=acts_in)


def cross(folder, rng):
    """An F2 of 200 animals with local eQTLs, one hotspot, and a gene that two loci set together."""
    genome, n = Genome(rng, variants=500, spacing=2_000_000, genes=250), 200
    samples = [f"F{k + 1:03}" for k in range(n)]
    crossover = rng.random((2, 500, n)) < np.where(genome.pos == genome.pos[0], 0.5, 0.01)[:, None]
    calls = (crossover.cumsum(1) % 2).sum(0)
    write(matrix(genome.sites.select("variant_id"), calls, samples), folder / "genotypes.tsv")
    write(genome.sites.select("variant_id", "chrom", "pos"), folder / "markers.tsv")

    kind = np.resize(["none", "local", "none", "hotspot", "none"], 250).astype(object)
    kind[0], hotspot, partner = "two loci", 124, 324
    values = rng.normal(size=(250, n))
    values[kind == "local"] += calls[genome.causal[kind == "local"]]
    values[kind == "hotspot"] += rng.choice([-0.9, 0.9], (50, 1)) * calls[hotspot]
    values[0] += 0.8 * calls[hotspot] * calls[partner]
    write(matrix({"gene_id": genome.genes}, values.round(3), samples), folder / "expression.tsv")
    genome.write_genes(folder, kind=list(kind))


STUDIES = {"families": families, "cells": cells, "cross": cross}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    folder = Path(parser.parse_args().study)
    if folder.exists():
        parser.error(f"{folder} exists already. Use it as it is, or remove it first.")
    if folder.name == "cells" and not find_spec("anndata"):
        parser.error("cells needs the h5ad extra. Run: pip install '.[h5ad]'")
    folder.mkdir()
    STUDIES[folder.name](folder, np.random.default_rng(1))
