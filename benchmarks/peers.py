"""The QTL mappers that locusfit is timed against, and GEUVADIS in the form they read."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import SHARED, peer_python, run_process

GEUVADIS = SHARED / "data/geuvadis"
LOCUSFIT = [sys.executable, "-m", "locusfit"]


def tensorqtl_python():
    packages = ["tensorqtl==1.0.10", "pandas-plink", "pandas<3", "numpy<2", "pyarrow==17.0.0"]
    return peer_python("tensorqtl", ["torch==2.13.0"], packages)


def geuvadis_plink(folder):
    """The prefix of a PLINK copy, made with plink2."""
    prefix = Path(folder) / "geuvadis"
    source = ["--vcf", GEUVADIS / "genotypes.vcf.gz", "--output-chr", "chrM"]
    subprocess.run(["plink2", *source, "--make-bed", "--out", prefix, "--silent"], check=True)
    return prefix


@dataclass
class Scaled:
    """A run on a sample of the genes. Only the time spent on those genes is scaled up."""

    start_up: float
    mapping: float
    genes: int
    of_genes: int
    peak_mb: float

    @property
    def seconds(self):
        return self.start_up + self.mapping * self.of_genes / self.genes

    def __str__(self):
        if self.genes == self.of_genes:
            return "all genes"
        sample = f"{self.genes} of {self.of_genes:,} genes"
        return f"{self.start_up:.1f} s start-up + {self.mapping:.1f} s for {sample}, scaled"


def run_tensorqtl(mode, prefix, phenotypes, covariates, every, permutations, leads=""):
    script = Path(__file__).with_name("tensorqtl_cis.py")
    arguments = [mode, prefix, phenotypes, covariates, every, permutations, leads]
    process = run_process([tensorqtl_python(), "-P", script, *arguments])
    timed = json.loads(process.output.splitlines()[-1])
    return Scaled(process.seconds - timed["mapping"], **timed, peak_mb=process.peak_mb)


def run_locusfit(*arguments, repeats=1, **environment):
    """The run with the median time."""
    runs = [run_process([*LOCUSFIT, *arguments], **environment) for _ in range(repeats)]
    return sorted(runs, key=lambda run: run.seconds)[repeats // 2]
