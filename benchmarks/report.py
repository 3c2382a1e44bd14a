"""What the report adds to a run, how large it is, and how soon it answers in Chromium.

python -m benchmarks.report [geuvadis | yeast | genome]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
from playwright.sync_api import sync_playwright

from benchmarks.harness import SHARED, print_table, run_process
from benchmarks.inputs import tiled

OPENED_GENES = 20
DRAWN = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)));"
FIRST_SCREEN = f"async () => {{ {DRAWN} return performance.now(); }}"
OPEN_GENE = f"""async (gene) => {{
    const [start, input] = [performance.now(), document.querySelector("input")];
    input.value = gene;
    input.dispatchEvent(new Event("input"));
    input.dispatchEvent(new KeyboardEvent("keydown", {{key: "Enter"}}));
    {DRAWN}
    if (!document.querySelector(".detail .plot svg")) throw new Error(gene + " has no plot");
    return performance.now() - start;
}}"""


def geuvadis(folder):
    data = SHARED / "data/geuvadis"
    inputs = data / "genotypes.vcf.gz", data / "expression.qtltools.bed.gz"
    return ["cis", *inputs, "-c", data / "covariates.txt.gz"], 5


def yeast(folder):
    data = SHARED / "data/yeast_cross"
    places = ["--variant-positions", data / "markers.tsv"]
    places += ["--phenotype-positions", data / "genes.tsv.gz"]
    return ["trans", data / "genotypes.tsv.gz", data / "expression.tsv.gz", *places], 3


def genome(folder):
    study = tiled(folder, 126, samples=205, genes=197)
    inputs = study / "genotypes.bed", study / "expression.bed"
    return ["cis", *inputs, "-c", study / "covariates.tsv"], 2


def in_browser(out):
    """Milliseconds to the first screen with its table and plots, and for the slowest gene."""
    genes = pl.read_csv(
        out / "genes.tsv", separator="\t", null_values="NA", infer_schema_length=None
    )
    egenes = genes.filter("significant")["phenotype_id"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((out / "report.html").as_uri())
        first = page.evaluate(FIRST_SCREEN)
        some = egenes.gather_every(len(egenes) // OPENED_GENES + 1)
        return first, max(page.evaluate(OPEN_GENE, gene) for gene in some)


def measure(name, folder):
    arguments, repeats = {"geuvadis": geuvadis, "yeast": yeast, "genome": genome}[name](folder)
    command = [sys.executable, "-m", "locusfit", *arguments, "-o", folder / name]
    runs = [(run_process([*command, "--no-report"]), run_process(command)) for _ in range(repeats)]
    (plain, plain_cpu), (full, full_cpu) = (
        (min(run.seconds for run in own), min(run.cpu_seconds for run in own))
        for own in zip(*runs, strict=True)
    )
    size = (folder / name / "report.html").stat().st_size / 1e6
    added = f"{full / plain - 1:.0%}", f"{full_cpu / plain_cpu - 1:.0%}"
    return name, f"{plain:.2f}", *added, f"{size:.1f}", *map(round, in_browser(folder / name))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        names = sys.argv[1:] or ["geuvadis", "yeast", "genome"]
        header = ("Study", "Without report, s", "Time added", "CPU added", "MB")
        rows = [measure(name, Path(scratch)) for name in names]
        print_table((*header, "First screen, ms", "Open a gene, ms"), rows)
