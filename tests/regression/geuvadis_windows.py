"""GEUVADIS cis windows with the covariates regressed out, read without locusfit's readers."""

import gzip

import numpy as np
import polars as pl


class Windows:
    def __init__(self, shared):
        folder = shared / "data" / "geuvadis"
        with gzip.open(folder / "genotypes.vcf.gz") as file:
            records = [line.rstrip().split(b"\t", 9) for line in file if not line.startswith(b"#")]
        self.positions = np.array([int(record[1]) for record in records])
        self.ids = np.array([record[2].decode() for record in records])
        self.calls = [record[9] for record in records]
        genes = pl.read_csv(folder / "expression.int.bed.gz", separator="\t")
        self.genes = {row[3]: (row[2], np.array(row[4:])) for row in genes.iter_rows()}
        covariates = pl.read_csv(folder / "covariates.txt.gz", separator=" ")[:, 1:].to_numpy().T
        self.basis = np.linalg.qr(np.c_[np.ones(len(covariates)), covariates])[0]

    def adjusted(self, values):
        return values - (values @ self.basis) @ self.basis.T

    def window(self, gene, reach=1_000_000):
        """Variant IDs, X as sample by variant, and y."""
        start, expression = self.genes[gene]
        near = np.flatnonzero(np.abs(self.positions - start) <= reach)
        text = np.frombuffer(b"".join(self.calls[i] for i in near), np.uint8).reshape(len(near), -1)
        counts = (text[:, 0::4] == ord("1")).astype(float) + (text[:, 2::4] == ord("1"))
        varies = np.ptp(counts, axis=1) > 0
        return self.ids[near[varies]], self.adjusted(counts[varies]).T, self.adjusted(expression)
