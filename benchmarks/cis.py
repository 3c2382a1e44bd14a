"""GEUVADIS chromosome 22, whole process, beside tensorQTL and QTLtools.

python -m benchmarks.cis [--every K]     tensorQTL maps every K-th gene (19; 1 for all)
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import best_seconds, print_table, run_process
from benchmarks.peers import GEUVADIS, geuvadis_plink, run_locusfit, run_tensorqtl

PHENOTYPES, COVARIATES = GEUVADIS / "expression.int.bed.gz", GEUVADIS / "covariates.txt.gz"
VCF, PUBLISHED = GEUVADIS / "genotypes.vcf.gz", GEUVADIS / "expression.qtltools.bed.gz"


def main(every, folder):
    prefix = geuvadis_plink(folder)

    def ours(genotypes, *options, phenotypes=PHENOTYPES, repeats=5):
        command = ["cis", genotypes, phenotypes, "-c", COVARIATES, "-o", folder / "out", *options]
        return run_locusfit(*command, repeats=repeats, NUMBA_CACHE_DIR=str(folder / "compiled"))

    runs = {
        "first run, which compiles": ours(prefix, repeats=1),
        "default": ours(prefix),
        "`--no-report`": ours(prefix, "--no-report"),
        "`--transform rank-normal`": ours(prefix, "--transform", "rank-normal", repeats=3),
        "default, from VCF": ours(VCF, repeats=3),
    }
    peer = run_tensorqtl("cis", prefix, PHENOTYPES, COVARIATES, every, 10_000)
    rows = [(f"tensorQTL ({peer})", f"{peer.seconds:.0f}", "1", f"{peer.peak_mb:.0f}")]
    rows += [
        (
            f"locusfit, {name}",
            f"{run.seconds:.2f}",
            f"{peer.seconds / run.seconds:.0f}",
            f"{run.peak_mb:.0f}",
        )
        for name, run in runs.items()
    ]
    print_table(("10,000 permutations", "Seconds", "Times tensorQTL", "Peak MB"), rows)

    inputs = ["--vcf", VCF, "--bed", PUBLISHED, "--cov", COVARIATES]
    qtltools = run_process(
        ["QTLtools", "cis", *inputs, "--nominal", 1, "--out", folder / "pairs.txt"]
    )
    options = ["--all-pairs", "--permutations", 0]
    nominal = ours(VCF, *options, phenotypes=PUBLISHED, repeats=3)
    rows = [
        (name, f"{run.seconds:.2f}", f"{qtltools.seconds / run.seconds:.1f}", f"{run.peak_mb:.0f}")
        for name, run in (("QTLtools `--nominal 1`", qtltools), ("locusfit", nominal))
    ]
    print_table(("All pairs, from VCF", "Seconds", "Times QTLtools", "Peak MB"), rows)


def harder_inputs():
    """`map_cis` alone. Imported late, since a child's peak memory starts from this process's."""
    import numpy as np
    import polars as pl

    import locusfit as lf

    rng, plain = np.random.default_rng(0), lf.read_study(VCF, PHENOTYPES, COVARIATES)
    block = plain.genotypes.read("22", 1, 10**9, np.arange(len(plain.samples)))
    blurred = np.clip(block.values + rng.normal(0, 0.05, block.values.shape), 0, 2)
    dosages = lf.ArrayGenotypes(block.sites, blurred.astype(np.float32), plain.samples)
    table = pl.read_csv(PHENOTYPES, separator="\t")
    values = np.where(rng.random(table[:, 4:].shape) < 0.02, np.nan, table[:, 4:].to_numpy())
    gaps = table[:, :4].hstack(pl.DataFrame(values, table.columns[4:], orient="row"))
    rows = []
    for name, study in {
        "Hard calls": plain,
        "Dosages that are all fractional": lf.read_study(dosages, PHENOTYPES, COVARIATES),
        "2% of expression values missing": lf.read_study(VCF, gaps, COVARIATES),
    }.items():
        lf.map_cis(study, permutations=10)  # compiles
        rows.append((name, f"{best_seconds(partial(lf.map_cis, study), 1):.1f}"))
    print_table(("`map_cis`", "Seconds"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=19)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().every, Path(scratch))
    harder_inputs()
