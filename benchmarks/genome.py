"""A genome the size of one GTEx tissue, and how time and memory grow with the genome.

The genome repeats the real chromosome 22 with its samples shuffled (tools/tile_genome.py, beside
the public data). It needs about 2 GB of scratch space, and plink2.

    python -m benchmarks.genome [gtex | growth]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import SHARED, print_table
from benchmarks.peers import run_locusfit, run_tensorqtl

GTEX_TILES, SAMPLES, GENES_PER_TILE = 126, 205, 197
SMALL_TILES = 4


def tiled(folder, tiles):
    study = folder / f"tiles{tiles}"
    sizes = ["--tiles", tiles, "--samples", SAMPLES, "--genes", GENES_PER_TILE]
    subprocess.run(
        [sys.executable, SHARED / "tools/tile_genome.py", study, *map(str, sizes)], check=True
    )
    return study


def ours(study, genotypes="genotypes.bed"):
    inputs = [study / genotypes, study / "expression.bed", "-c", study / "covariates.tsv"]
    return run_locusfit("cis", *inputs, "-o", study / "out")


def gtex(folder):
    one = tiled(folder, 1)
    ours(one)  # compiles
    run = ours(tiled(folder, GTEX_TILES))
    peer = run_tensorqtl(
        "cis", one / "genotypes", one / "expression.bed", one / "covariates.tsv", 5, 10_000
    )
    theirs = peer.mapping / peer.genes * GENES_PER_TILE * GTEX_TILES
    rows = [
        (f"tensorQTL, scaled from {peer.genes} genes, without reading", f"{theirs:,.0f}", "1", ""),
        (
            "locusfit, whole process",
            f"{run.seconds:.0f}",
            f"{theirs / run.seconds:.0f}",
            f"{run.peak_mb:.0f}",
        ),
    ]
    print_table(
        (f"{GENES_PER_TILE * GTEX_TILES:,} genes", "Seconds", "Times tensorQTL", "Peak MB"), rows
    )


def growth(folder):
    studies = [tiled(folder, tiles) for tiles in (SMALL_TILES, 10 * SMALL_TILES)]
    for study in studies:
        export = [
            "--export",
            "vcf",
            "bgz",
            "id-paste=iid",
            "--silent",
            "--out",
            study / "genotypes",
        ]
        subprocess.run(["plink2", "--bfile", study / "genotypes", *export], check=True)
    rows = []
    for name, genotypes in (("PLINK", "genotypes.bed"), ("VCF", "genotypes.vcf.gz")):
        ours(studies[0], genotypes)  # compiles
        small, large = (ours(study, genotypes) for study in studies)
        times = (
            f"{small.seconds:.1f}",
            f"{large.seconds:.1f}",
            f"{large.seconds / small.seconds:.1f}",
        )
        rows.append((name, *times, f"{small.peak_mb:.0f}", f"{large.peak_mb:.0f}"))
    small, large = f"{SMALL_TILES} tiles", f"{10 * SMALL_TILES} tiles"
    print_table(
        ("From", f"{small}, s", f"{large}, s", "Ratio", f"{small}, MB", f"{large}, MB"), rows
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["gtex", "growth"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"gtex": gtex, "growth": growth}[part](Path(scratch))
