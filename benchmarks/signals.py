"""`--independent` and `--fine-map` on the eGenes of GEUVADIS, beside tensorQTL.

Ours is the time that the option adds to a run. tensorQTL's is that of its mapping call alone.

    python -m benchmarks.signals [--every K]     tensorQTL maps every K-th eGene (7; 1 for all)
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.cis import COVARIATES, PHENOTYPES
from benchmarks.harness import print_table
from benchmarks.peers import geuvadis_plink, run_locusfit, run_tensorqtl

PERMUTATIONS = 1000


def main(every, folder):
    prefix, out = geuvadis_plink(folder), folder / "out"
    command = ["cis", prefix, PHENOTYPES, "-c", COVARIATES, "-o", out, "--no-report"]
    command += ["--transform", "rank-normal", "--permutations", PERMUTATIONS]
    plain = run_locusfit(*command, repeats=3)
    rows = []
    for option, mode in (("--independent", "independent"), ("--fine-map", "susie")):
        whole = run_locusfit(*command, option, repeats=3 if mode == "independent" else 1).seconds
        peer = run_tensorqtl(
            mode, prefix, PHENOTYPES, COVARIATES, every, PERMUTATIONS, out / "genes.tsv"
        )
        theirs, added = peer.seconds - peer.start_up, whole - plain.seconds
        figures = f"{theirs:.0f}", f"{added:.1f}", f"{theirs / added:.1f}", f"{whole:.1f}"
        rows.append((f"`{option}`", *figures, f"{peer.genes} of {peer.of_genes}"))
    header = (
        "Step",
        "tensorQTL, s",
        "locusfit, s",
        "Ratio",
        "Our whole run, s",
        "eGenes timed in tensorQTL",
    )
    print_table(header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=7)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().every, Path(scratch))
