"""Simulated single cells of several types, with eQTLs that are shared, private or absent."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

import locusfit as lf

SPACING, WINDOW = 10**7, 50_000
TYPES = {"T": 50, "B": 25, "NK": 12}  # cells in a typical donor


def linked_calls(rng, genes, variants, donors):
    """Genes by variants by donors. A haplotype keeps its rank along a run of variants."""
    frequency = np.clip(
        rng.uniform(0.15, 0.5, (genes, 1)) + rng.normal(0, 0.05, (genes, variants)), 0.05, 1
    )
    rank, calls = rng.random((2, genes, donors)), np.empty((genes, variants, donors), np.int8)
    for k in range(variants):
        renewed = rng.random(rank.shape) < rng.choice([0.01, 0.6], (genes, 1), p=[0.8, 0.2])
        rank = np.where(renewed, rng.random(rank.shape), rank)
        calls[:, k] = (rank < frequency[:, k, None]).sum(0)
    return calls


@dataclass(frozen=True)
class CellStudy:
    """`truth` has each gene's `kind`, `causal` variant, `true_afc`, and `home` if private."""

    sites: pl.DataFrame
    calls: np.ndarray
    donors: list
    positions: pl.DataFrame
    truth: pl.DataFrame
    cells: object

    @classmethod
    def make(cls, donors=150, genes=90, variants=40, log2_afc=1.0, seed=0):
        """A donor's level of a gene is correlated between cell types, and some lack a type."""
        import anndata
        import pandas as pd

        rng = np.random.default_rng(seed)
        names, ids = [f"d{k:03}" for k in range(donors)], [f"g{k:04}" for k in range(genes)]
        calls, causal = (
            linked_calls(rng, genes, variants, donors),
            rng.integers(variants, size=genes),
        )
        kind = np.resize(["null", "shared", "private"], genes)
        home = rng.choice(list(TYPES), genes)
        effect = rng.choice([-log2_afc, log2_afc], genes) * (kind != "null")
        share, own = calls[np.arange(genes), causal].T / 2, rng.normal(0, 0.2, (donors, genes))
        level, blocks, labels = rng.lognormal(0, 0.6, genes), [], []
        for name, typical in TYPES.items():
            active = effect * ((kind == "shared") | (home == name))
            rate = level * rng.lognormal(0, 0.4, genes) * (1 - share + share * 2**active)
            rate *= np.exp(own + rng.normal(0, 0.15, own.shape))
            donor = np.repeat(
                np.arange(donors), rng.poisson(typical * rng.gamma(6, 1 / 6, donors)) + 3
            )
            counts = rng.poisson(rate[donor] * rng.lognormal(0, 0.3, (len(donor), 1)))
            blocks.append(sparse.csr_matrix(counts, dtype=np.float32))
            labels += [(names[k], name) for k in donor]
        obs = pd.DataFrame(labels, [f"c{k}" for k in range(len(labels))], ["donor", "cell_type"])
        gene, place = np.indices((genes, variants)).reshape(2, -1)
        chrom, start = np.arange(genes) * 20 // genes + 1, SPACING * (np.arange(genes) % 200 + 1)
        sites = pl.DataFrame(
            {
                "variant_id": [f"v{g}_{k}" for g, k in zip(gene, place, strict=True)],
                "chrom": chrom[gene].astype(str),
                "pos": start[gene] + place * (WINDOW // variants),
                "effect_allele": "G",
                "other_allele": "A",
            }
        )
        truth = {"phenotype_id": ids, "kind": kind, "home": home, "true_afc": effect}
        truth["causal"] = [f"v{g}_{k}" for g, k in enumerate(causal)]
        return cls(
            sites,
            calls.reshape(-1, donors),
            names,
            pl.DataFrame({"id": ids, "chrom": chrom.astype(str), "pos": start}),
            pl.DataFrame(truth),
            anndata.AnnData(sparse.vstack(blocks).tocsr(), obs, pd.DataFrame(index=ids)),
        )

    @property
    def genotypes(self):
        return lf.ArrayGenotypes(self.sites, self.calls, self.donors)

    def prepare(self, folder, scale="log2-cpm"):
        pattern = folder / scale / "{context}.bed"
        columns = {"donor": "donor", "context": "cell_type"}
        lf.prepare_cells(self.cells, self.positions, **columns, scale=scale).save(pattern)
        return pattern

    def write_vcf(self, path):
        with open(path, "w") as file:
            fixed = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".split()  # noqa: SIM905
            print("##fileformat=VCFv4.2", "\t".join([*fixed, *self.donors]), sep="\n", file=file)
            sites = self.sites.select("chrom", "pos", "variant_id").rows()
            for site, row in zip(sites, np.array(["0/0", "0/1", "1/1"])[self.calls], strict=True):
                print(*site, "A", "G", ".", ".", ".", "GT", *row, sep="\t", file=file)
        return path
