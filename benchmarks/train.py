"""Training a GEUVADIS gene with nested cross-validation, beside cv.glmnet, on one thread.

Then across two arbitrary populations, as they are and with the effect reversed in one.
"""

import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import locusfit as lf
from benchmarks.harness import ONE_THREAD, best_seconds, print_table, run_process
from benchmarks.peers import GEUVADIS
from locusfit.qtl.models.nested import nested_fit
from locusfit.stats.basis import orthonormal_basis, residuals

GENES = range(40, 608, 110)
GLMNET = """
suppressMessages(library(glmnet))
a <- commandArgs(TRUE); n <- as.integer(a[2])
d <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), n); y <- d[, 1]; X <- d[, -1]
set.seed(1); outer <- sample(rep(1:5, length.out = n))
cat(system.time({
  for (k in 1:5) {
    fit <- cv.glmnet(X[outer != k, ], y[outer != k], alpha = 0.5)
    predict(fit, X[outer == k, ], "lambda.min")
  }
  cv.glmnet(X, y, alpha = 0.5)
})[["elapsed"]])
"""


def main(folder):
    study = lf.read_study(
        GEUVADIS / "genotypes.vcf.gz",
        GEUVADIS / "expression.int.bed.gz",
        GEUVADIS / "covariates.txt.gz",
    )
    n, basis = len(study.samples), orthonormal_basis(study.covariates)[0]
    (folder / "nested.R").write_text(GLMNET)
    rows, totals, halves = [], np.zeros(4), np.arange(n) % 2
    for gene in GENES:
        name, chrom, tss = study.phenotypes.row(gene)[:3]
        calls = study.genotypes.read(chrom, tss - 10**6, tss + 10**6, np.arange(n)).values
        X, y = np.ascontiguousarray(calls.T, float), residuals(study.values[gene], basis)
        np.c_[y, X].T.tofile(folder / "data")
        theirs = float(
            run_process(["Rscript", folder / "nested.R", folder / "data", n], **ONE_THREAD).output
        )
        with threadpool_limits(1):
            ours = best_seconds(lambda X=X, y=y: nested_fit(X, y, np.zeros(n, int), 0.5, 1), 2)
            across = [
                best_seconds(lambda X=X, y=each: nested_fit(X, y, halves, 0.5, 1), 2)
                for each in (y, y * (1 - 2 * halves))
            ]
        totals += theirs, ours, *across
        rows.append(
            (name, f"{X.shape[1]:,}", f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}")
        )
    rows.append(("All", "", f"{totals[0]:.2f}", f"{totals[1]:.2f}", f"{totals[0] / totals[1]:.1f}"))
    print_table(("Gene", "Variants", "cv.glmnet, s", "locusfit, s", "Ratio"), rows)
    cases = zip(("Equal", "Opposite"), totals[2:], strict=True)
    rows = [(name, f"{seconds:.2f}", f"{seconds / totals[1]:.1f}") for name, seconds in cases]
    print_table(("Effects in two populations", "locusfit, s", "Times pooled"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
