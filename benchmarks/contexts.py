"""Counts beside the Gaussian run, ten contexts beside ten runs, and `prepare` on a million cells.

python -m benchmarks.contexts [counts | contexts | cells]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.cis import COVARIATES, PHENOTYPES, VCF
from benchmarks.harness import SHARED, print_table
from benchmarks.peers import run_locusfit

ONEK1K = SHARED / "data/onek1k_cd4"
GENES, DONORS, TYPES, CELLS_AT_ONCE = 20_000, 1000, 10, 50_000


def counts(folder):
    command = ["cis", ONEK1K / "genotypes.bed", ONEK1K / "counts.bed.gz", "-o", folder / "counts"]
    command += ["-c", ONEK1K / "covariates.tsv", "--region", "22"]
    for family in ("gaussian", "negbin"):
        yield f"OneK1K, `--family {family}`", run_locusfit(*command, "--family", family, repeats=3)


def contexts(folder):
    """GEUVADIS with noise added, and with other donors left out of each context."""
    table, rng = pl.read_csv(PHENOTYPES, separator="\t"), np.random.default_rng(1)
    for k in range(10):
        donors = rng.permutation(table.columns[4:])[:-20].tolist()
        values = table[donors].to_numpy() + rng.normal(0, 0.5, (len(table), len(donors)))
        own = table[:, :4].hstack(pl.DataFrame(values.round(4), donors, orient="row"))
        own.write_csv(folder / f"tissue{k}.bed", separator="\t")
    for name, repeats, label in (("0", 3, "One context alone"), ("{context}", 1, "Ten contexts")):
        command = ["cis", VCF, folder / f"tissue{name}.bed", "-c", COVARIATES]
        yield label, run_locusfit(*command, "-o", folder / f"out{repeats}", repeats=repeats)


def write_cells(path, cells, per_cell):
    """A block at a time, so that this process stays small too."""
    import anndata
    import h5py
    import pandas as pd

    rng, width = np.random.default_rng(1), GENES // per_cell
    labels = {"donor": rng.integers(DONORS, size=cells), "type": rng.integers(TYPES, size=cells)}
    obs = pd.DataFrame(labels, np.arange(cells).astype(str)).astype("category")
    var = pd.DataFrame(index=[f"g{k}" for k in range(GENES)])
    anndata.AnnData(obs=obs, var=var).write_h5ad(path)
    with h5py.File(path, "a") as file:
        matrix = file.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        matrix.attrs["shape"] = cells, GENES
        matrix["indptr"] = np.arange(cells + 1) * per_cell
        indices = matrix.create_dataset("indices", (cells * per_cell,), np.int32)
        data = matrix.create_dataset("data", (cells * per_cell,), np.float32)
        shape = CELLS_AT_ONCE, per_cell
        # One gene in each run of genes, mostly the first few: some are expressed, and most rare.
        genes = np.arange(per_cell) * width + np.minimum(rng.geometric(0.3, shape), width) - 1
        values = rng.geometric(0.5, shape)
        for first in range(0, len(data), genes.size):
            indices[first : first + genes.size] = genes.ravel()
            data[first : first + genes.size] = values.ravel()


def cells(folder):
    genes = {"id": [f"g{k}" for k in range(GENES)], "chrom": "1", "pos": range(1, GENES + 1)}
    pl.DataFrame(genes).write_csv(folder / "genes.csv")
    for per_cell in (50, 200):
        write_cells(folder / "cells.h5ad", 1_000_000, per_cell)
        command = ["prepare", folder / "cells.h5ad", "--genes", folder / "genes.csv"]
        command += ["--donor", "donor", "--context", "type", "-o", folder / "{context}.bed.gz"]
        yield f"A million cells, {per_cell} million counts", run_locusfit(*command)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (counts, contexts, cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=list(parts))
    chosen, rows = parser.parse_args().part, []
    for name in [chosen] if chosen else parts:
        with tempfile.TemporaryDirectory() as scratch:
            rows += [
                (label, f"{run.seconds:.1f}", f"{run.cpu_seconds:.1f}", f"{run.peak_mb:.0f}")
                for label, run in parts[name](Path(scratch))
            ]
    print_table(("Run", "Seconds", "CPU seconds", "Peak MB"), rows)
