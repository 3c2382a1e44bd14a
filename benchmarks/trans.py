"""The nominal trans scan beside tensorQTL: 20,000 phenotypes against GEUVADIS chromosome 22."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import print_table, run_process
from benchmarks.peers import GEUVADIS, geuvadis_plink, run_locusfit, tensorqtl_python
from locusfit.stats.ranks import rank_normal

TARGET = 20
COVARIATES = GEUVADIS / "covariates.txt.gz"
NOMINAL = "--permutations", 0, "--exclude-cis", 0, "--transform", "rank-normal"


def write_phenotypes(path, count):
    """Normal scores of noise, which neither program transforms further."""
    real = pl.read_csv(GEUVADIS / "expression.int.bed.gz", separator="\t")
    samples, rng = real.columns[4:], np.random.default_rng(1)
    end = np.sort(rng.integers(16_000_000, 51_000_000, count))
    ids = [f"p{k}" for k in range(count)]
    labels = pl.DataFrame({"#chr": real[0, 0], "start": end - 1, "end": end, "phenotype_id": ids})
    values = rank_normal(rng.normal(size=(count, len(samples)))).round(6)
    labels.hstack(pl.DataFrame(values, samples, orient="row")).write_csv(path, separator="\t")


def against(folder, source, repeats):
    """This checkout beside another, for the nominal scan and with the default options."""
    inputs = folder / "geuvadis.bed", folder / "phenotypes.bed", "-c", COVARIATES, "--no-report"
    rows = []
    for name, options in (("--permutations 0", NOMINAL), ("default options", ())):
        runs = []
        for label, environment in (("this", {}), ("other", {"PYTHONPATH": source})):
            command = "trans", *inputs, "-o", folder / label, *options
            run_locusfit(*command, "--region", "22:16000000-16500000", **environment)  # compiles
            runs.append(run_locusfit(*command, repeats=repeats if options else 1, **environment))
        this, other = runs
        figures = [f"{run.seconds:.1f} s, {run.peak_mb:,.0f} MB" for run in runs]
        rows.append((name, *figures, f"{other.seconds / this.seconds:.2f}"))
    print_table(["Trans, whole process", "This checkout", source, "Times as fast"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument(
        "--against", metavar="SOURCE", help="another checkout's src folder, in place of tensorQTL"
    )
    arguments = parser.parse_args()
    count, repeats = (200, 1) if arguments.quick else (20_000, 3)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prefix, phenotypes = geuvadis_plink(folder), folder / "phenotypes.bed"
        write_phenotypes(phenotypes, count)
        if arguments.against:
            against(folder, arguments.against, repeats)
            return
        inputs = f"{prefix}.bed", phenotypes, "-c", COVARIATES, "--no-report"
        ours = run_locusfit("trans", *inputs, "-o", folder / "ours", *NOMINAL, repeats=repeats)
        script, out = Path(__file__).with_name("tensorqtl_trans.py"), folder / "theirs.parquet"
        # Without -P, tensorQTL's `import trans` would find this file.
        theirs = run_process(
            [tensorqtl_python(), "-P", script, prefix, phenotypes, COVARIATES, out]
        )
        hits = pl.read_parquet(folder / "ours/pairs/*.parquet"), pl.read_parquet(out)
    print(f"Trans, {count:,} phenotypes, --permutations 0, whole process\n")
    print_table(
        ["Program", "Seconds", "Peak MB", "Pairs with p < 1e-5"],
        [
            (program, f"{run.seconds:.1f}", f"{run.peak_mb:,.0f}", f"{len(pairs):,}")
            for program, run, pairs in zip(
                ("locusfit", "tensorQTL"), (ours, theirs), hits, strict=True
            )
        ],
    )
    common = len(hits[0].join(hits[1], ["phenotype_id", "variant_id"]))
    ratio = theirs.seconds / ours.seconds
    print(f"{ratio:.1f} times as fast (target {TARGET}); {common:,} pairs in common.")


if __name__ == "__main__":
    main()
