"""A genome the size of one GTEx tissue, and how time and memory grow with the genome.

The genome repeats the real chromosome 22 with its samples shuffled (tools/tile_genome.py, beside
the public data). It needs about 2 GB of scratch space, and plink2.

    python -m benchmarks.genome [gtex | growth]
    python -m benchmarks.genome against SOURCE     beside another checkout's src folder
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import print_table
from benchmarks.peers import run_locusfit, run_tensorqtl

GTEX_TILES, SAMPLES, GENES_PER_TILE = 126, 205, 197
SMALL_TILES = 4


def tiled(folder, tiles):
    return inputs.tiled(folder, tiles, SAMPLES, GENES_PER_TILE)


def ours(study, genotypes="genotypes.bed", repeats=1, **environment):
    files = [study / genotypes, study / "expression.bed", "-c", study / "covariates.tsv"]
    with tempfile.TemporaryDirectory() as out:
        return run_locusfit("cis", *files, "-o", out, repeats=repeats, **environment)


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


def against(folder, source):
    small, dosages = tiled(folder, 1), inputs.tiled(folder, 2)
    cases = {
        f"{10 * SMALL_TILES} tiles": (tiled(folder, 10 * SMALL_TILES), "genotypes.bed"),
        "Imputed dosages, gzipped VCF": (dosages, inputs.imputed_vcf(dosages)),
    }
    rows = []
    for environment in ({}, {"PYTHONPATH": source}):  # compiles
        for genotypes in ("genotypes.bed", inputs.imputed_vcf(small)):
            ours(small, genotypes, **environment)
    for name, case in cases.items():
        this, other = ours(*case, 3), ours(*case, 3, PYTHONPATH=source)
        figures = (f"{run.seconds:.1f} s, {run.peak_mb:.0f} MB" for run in (this, other))
        rows.append((name, *figures, f"{other.seconds / this.seconds:.2f}"))
    print_table(("Study", "This", "The other", "Ratio"), rows)


if __name__ == "__main__" and sys.argv[1:2] == ["against"]:
    with tempfile.TemporaryDirectory() as scratch:
        against(Path(scratch), sys.argv[2])
elif __name__ == "__main__":
    for part in sys.argv[1:] or ["gtex", "growth"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"gtex": gtex, "growth": growth}[part](Path(scratch))
