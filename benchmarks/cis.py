"""GEUVADIS chromosome 22, whole process, beside tensorQTL and QTLtools.

python -m benchmarks.cis [--every K]     tensorQTL maps every K-th gene (19; 1 for all)
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.harness import print_table, run_process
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=19)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().every, Path(scratch))
