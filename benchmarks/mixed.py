"""The mixed model beside GEMMA, on the same pairs of GEUVADIS chromosome 22.

GEMMA takes one gene in a run, so it maps a sample of them, each against its own window, and that
time is scaled up. It is given its kinship's eigenvectors, and does no permutations.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.harness import print_table, run_process
from benchmarks.peers import run_locusfit

EVERY, WINDOW = 150, 1_000_000


def main(folder):
    study = inputs.tiled(folder, 1)
    files = [study / "genotypes.bed", study / "expression.bed", "-c", study / "covariates.tsv"]
    ours = run_locusfit("cis", *files, "--kinship", "always", "-o", folder / "out", repeats=3)
    tested = pl.read_csv(folder / "out/genes.tsv", separator="\t", null_values="NA")[
        "num_var"
    ].sum()
    genes = pl.read_csv(study / "expression.bed", separator="\t", infer_schema_length=None)[::EVERY]
    covariates = pl.read_csv(study / "covariates.tsv", separator="\t")[:, 1:].to_numpy().T
    np.savetxt(folder / "covariates.txt", np.c_[np.ones(len(covariates)), covariates])
    np.savetxt(folder / "genes.txt", genes[:, 4:].to_numpy().T)
    gemma = ["gemma", "-p", folder / "genes.txt", "-outdir", folder, "-silence"]
    whole = [*gemma, "-bfile", study / "genotypes"]
    run_process([*whole, "-gk", 2, "-o", "k"])
    run_process([*whole, "-k", folder / "k.sXX.txt", "-eigen", "-o", "k"])
    seconds = pairs = 0
    for number, tss in enumerate(genes["end"], 1):
        window = (
            f"--chr 1 --from-bp {max(tss - WINDOW, 0)} --to-bp {tss + WINDOW} --make-bed --silent"
        )
        subprocess.run(
            ["plink2", "--bfile", study / "genotypes", *window.split(), "--out", folder / "w"],
            check=True,
        )
        model = [
            "-d",
            folder / "k.eigenD.txt",
            "-u",
            folder / "k.eigenU.txt",
            "-c",
            folder / "covariates.txt",
        ]
        seconds += run_process(
            [*gemma, "-bfile", folder / "w", *model, "-n", number, "-lmm", 3, "-o", "g"]
        ).seconds
        pairs += len((folder / "g.assoc.txt").read_text().splitlines()) - 1
    theirs = seconds * tested / pairs
    rows = [
        (f"GEMMA's score test, scaled from {pairs:,} pairs", f"{theirs:,.0f}", "1"),
        (
            "locusfit, with 10,000 permutations",
            f"{ours.seconds:.1f}",
            f"{theirs / ours.seconds:,.0f}",
        ),
    ]
    print_table((f"{tested:,} pairs", "Seconds", "Times GEMMA"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
