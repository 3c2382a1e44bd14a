"""The commands for counts, cells, contexts, GWAS and mixed models, at two sizes ten times apart.

    python -m benchmarks.commands [--only WORD ...] [--keep FOLDER] [--cpu]

The command's time is the whole process. Python's is the same work, files and report included, in
a process that has done it once at the smaller size. The inputs take 3 GB and a few minutes to make.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import locusfit as lf
from benchmarks import gwas, inputs, random_effects
from benchmarks.genome import GENES_PER_TILE, tiled
from benchmarks.harness import print_table, run_process
from benchmarks.peers import run_locusfit


@dataclass(frozen=True)
class Case:
    """`build(folder, size)` gives the arguments, in order, and the options, by Python's names."""

    command: str
    size: int
    unit: str
    build: Callable
    in_python: Callable


def study_files(study, phenotypes, **options):
    return [study / "genotypes.bed", phenotypes], {"covariates": study / "covariates.tsv"} | options


def expression(folder, genes):
    study = tiled(folder, genes // GENES_PER_TILE)
    return study_files(study, study / "expression.bed")


def counts(folder, genes):
    study = tiled(folder, genes // GENES_PER_TILE)
    return study_files(study, inputs.counts(study), family="negbin")


def contexts(folder, count):
    return study_files(study := tiled(folder, 1), inputs.contexts(study, count))


def genes_in_contexts(folder, genes):
    return study_files(study := tiled(folder, genes // GENES_PER_TILE), inputs.contexts(study, 3))


def map_cis(genotypes, phenotypes, covariates, **options):
    lf.map_cis(lf.read_study(genotypes, phenotypes, covariates), **options)


def cells(folder, count):
    path, genes = inputs.single_cells(folder, count)
    return [path], {"genes": genes, "donor": "donor", "context": "type"}


def prepare(path, out, **options):
    lf.prepare_cells(path, **options).save(out)


def with_gwas(folder, genes):
    study = tiled(folder, genes // GENES_PER_TILE)
    if not (study / "cis/run.json").exists():
        gwas.write_inputs(study)
    return study


def coloc(folder, genes):
    study = with_gwas(folder, genes)
    return [study / "cis", study / "gwas.tsv.gz"], {}


def twas(folder, models):
    study = with_gwas(folder, models // gwas.MODELS_PER_TILE * GENES_PER_TILE)
    covariance = study / "covariances.txt.gz"
    return [study / "models.db", study / "gwas.tsv.gz"], {"covariance": covariance}


def replicate(folder, genes):
    """The other study is a table of this one's pairs within 100 kb."""
    files, options = expression(folder, genes)
    study, command = files[0].parent, ["cis", *files, "-c", options["covariates"], "--no-report"]
    run_locusfit(*command, "--window", 100_000, "--all-pairs", "-o", study / "near")
    pl.scan_parquet(study / "near/pairs").sink_csv(study / "pairs.tsv", separator="\t")
    return [study / "near", study / "pairs.tsv"], {}


def mixed(terms):
    def build(folder, rows):
        random_effects.simulate(rows).write_csv(table := folder / f"rows{rows}.csv")
        return [table, random_effects.MIXED[terms]], {}

    return Case("fit", 100_000, "rows", build, lambda table, text: lf.fit(text, table).summary())


CASES = {
    "`cis`, for comparison": Case("cis", GENES_PER_TILE, "genes", expression, map_cis),
    "`cis --family negbin`": Case("cis", GENES_PER_TILE, "genes", counts, map_cis),
    "`cis`, more contexts": Case("cis", 2, "contexts", contexts, map_cis),
    "`cis`, three contexts": Case("cis", GENES_PER_TILE, "genes", genes_in_contexts, map_cis),
    "`prepare` from cells": Case("prepare", 100_000, "cells", cells, prepare),
    "`coloc`": Case("coloc", 4 * GENES_PER_TILE, "genes", coloc, lf.coloc),
    "`twas`": Case("twas", 4 * gwas.MODELS_PER_TILE, "models", twas, lf.twas),
    "`replicate`": Case("replicate", 4 * GENES_PER_TILE, "genes", replicate, lf.replicate),
    "`fit`, random slopes": mixed("Intercepts and slopes"),
    "`fit`, crossed groups": mixed("Crossed with plates"),
}


def arguments_of(name, folder, size, scratch):
    """Builds the inputs, unless the folder has them from an earlier run."""
    case, record = CASES[name], folder / f"{''.join(filter(str.isalpha, name))}{size}.json"
    if not record.exists():
        record.write_text(json.dumps(case.build(folder, size), default=str))
    arguments, options = json.loads(record.read_text())
    if case.command != "fit":
        out = Path(tempfile.mkdtemp(dir=scratch))
        options["out"] = str(out / "{context}.bed.gz" if case.command == "prepare" else out)
    return arguments, options


def through_command(case, arguments, options):
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    return run_locusfit(case.command, *arguments, *flags)


def through_python(name, runs):
    """Runs in a process of its own. Prints the seconds and CPU seconds of each run."""
    times = []
    for arguments, options in runs:
        start, cpu = time.perf_counter(), time.process_time()
        CASES[name].in_python(*arguments, **options)
        times.append((time.perf_counter() - start, time.process_time() - cpu))
    print(json.dumps(times))


def measure(name, folder, cpu):
    case = CASES[name]
    sizes = case.size, case.size, 10 * case.size  # the first run compiles and loads
    with tempfile.TemporaryDirectory() as scratch:
        runs = [arguments_of(name, folder, size, scratch) for size in (*sizes, *sizes[1:])]
        job = json.dumps([name, runs[:3]])
        child = run_process([sys.executable, "-m", "benchmarks.commands", "--python", job])
        python = [pair[cpu] for pair in json.loads(child.output)[1:]]
        processes = [through_command(case, *run) for run in runs[3:]]
    command = [run.cpu_seconds if cpu else run.seconds for run in processes]
    times = (f"{a:.1f}, {b:.1f} ({b / a:.1f})" for a, b in (command, python))
    return name, f"{case.size:,} {case.unit}", *times, f"{processes[1].peak_mb:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="cases with any of these words")
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs are kept")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    parser.add_argument("--python", type=json.loads, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.python:
        return through_python(*asked.python)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (asked.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        names = [name for name in CASES if any(word in name for word in asked.only)]
        rows = [measure(name, folder, asked.cpu) for name in names]
    unit = f"{'CPU ' * asked.cpu}s at 1× and 10× (ratio)"
    return print_table(("Run", "1×", f"Command, {unit}", f"Python, {unit}", "MB at 10×"), rows)


if __name__ == "__main__":
    main()
