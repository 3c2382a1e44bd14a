"""Lasso paths and 10-fold cross-validation beside glmnet, adelie and scikit-learn, on one thread.

Every solver gets the same standardised data and 100 lambdas, and its own default tolerance. Each
gap is computed here, from the coefficients that the solver returned. So that the run takes about a
minute, scikit-learn joins only with `--full`.
"""

import argparse
import json
import shutil
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.harness import ONE_THREAD, ROOT, SHARED, peer_python, print_table, run_process

GLMNET = """
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1)
a <- commandArgs(TRUE); at <- function(name) file.path(a[1], name)
get <- function(name) readBin(at(name), "double", file.size(at(name)) / 8)
y <- get("y"); X <- matrix(get("X"), length(y), byrow = TRUE); l <- get("lambdas")
best <- function(f, times) min(replicate(times, system.time(f())[["elapsed"]]))
path <- function() glmnet(X, y, lambda = l, standardize = FALSE)
cv <- function() cv.glmnet(X, y, lambda = l, standardize = FALSE, foldid = get("folds") + 1)
writeBin(as.vector(as.matrix(path()$beta)), at("coef"))
cat("[", best(path, as.integer(a[2])), ",", best(cv, 1), "]")
"""


def genotypes(count):
    """Consecutive variants from the middle of the arm, and a trait that ten of them affect."""
    from cyvcf2 import VCF

    variants = VCF(str(SHARED / "data/geuvadis/genotypes.vcf.gz"), gts012=True)
    X = np.array([v.gt_types.copy() for v in islice(variants, 20_000, 20_000 + count)], float).T
    return with_trait(X, 10, 0.3)


def dense(n, p, explained):
    rng = np.random.default_rng(0)
    return with_trait(rng.normal(size=(n, p)) + rng.normal(size=(n, 1)), p // 20, explained)


def with_trait(X, causal, explained):
    rng = np.random.default_rng(1)
    X = np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))
    signal = X[:, rng.choice(X.shape[1], causal, replace=False)] @ rng.normal(size=causal)
    y = signal / signal.std() * explained**0.5 + rng.normal(size=len(X)) * (1 - explained) ** 0.5
    return X, (y - y.mean()) / y.std()


def worst_gap(X, y, lambdas, coef):
    """The largest (primal − dual) / primal, with the scaled residual as the dual point."""
    residuals, n = y - coef @ X.T, len(y)
    primal = (residuals**2).sum(axis=1) / (2 * n) + lambdas * np.abs(coef).sum(axis=1)
    duals = residuals / np.maximum(np.abs(residuals @ X).max(axis=1) / (n * lambdas), 1)[:, None]
    return np.max(1 - (y @ y - ((y - duals) ** 2).sum(axis=1)) / (2 * n) / primal)


def locusfit(X, y, lambdas, folds):
    from locusfit import elastic_net, elastic_net_cv

    options = {"l1_ratio": 1, "lambdas": lambdas, "standardize": False}
    return (
        lambda: elastic_net(X, y, **options).coef,
        lambda: elastic_net_cv(X, y, folds=folds, threads=1, **options),
    )


def adelie(X, y, lambdas, folds):
    import adelie as ad

    X = np.asfortranarray(X)
    options = {"early_exit": False, "progress_bar": False, "n_threads": 1}

    def cv():  # it draws its own folds, and does not refit to all rows as the others do
        ad.cv_grpnet(X, ad.glm.gaussian(y), n_folds=10, min_ratio=0.01, seed=0, **options)

    return lambda: ad.grpnet(
        X, ad.glm.gaussian(y), lmda_path=lambdas, **options
    ).betas.toarray(), cv


def sklearn(X, y, lambdas, folds):
    from sklearn.linear_model import lasso_path

    X = np.asfortranarray(X)
    return lambda: lasso_path(X, y, alphas=lambdas)[1].T, None


def measure(solver, folder, repeats):
    """Runs in a process of its own."""
    from benchmarks.harness import best_seconds

    y, X, lambdas, folds = (np.fromfile(folder / name) for name in ("y", "X", "lambdas", "folds"))
    path, cv = globals()[solver](X.reshape(len(y), -1), y, lambdas, folds.astype(int))
    first = best_seconds(lambda: np.asarray(path(), float).tofile(folder / "coef"), 1)
    if solver == "sklearn":  # too slow to repeat, and has nothing to compile
        print(json.dumps([first, None]))
    else:
        cv_repeats = 2 if solver == "locusfit" else 1  # our first may compile
        print(json.dumps([best_seconds(path, repeats), best_seconds(cv, cv_repeats)]))


def commands(folder, repeats, full):
    module = ["-m", "benchmarks.penalised", "--folder", folder, "--repeats", repeats]
    yield "locusfit", [sys.executable, *module, "--solver", "locusfit"]
    if shutil.which("Rscript"):
        yield "glmnet", ["Rscript", "-e", GLMNET.strip().replace("\n", "; "), folder, repeats]
    yield "adelie", [peer_python("adelie", ["adelie"]), *module, "--solver", "adelie"]
    if full:
        yield "scikit-learn", [sys.executable, *module, "--solver", "sklearn"]


def compare(name, X, y, repeats, full):
    lambdas = np.abs(y @ X).max() / len(y) * np.geomspace(1, 0.01, 100)
    folds = np.random.default_rng(2).permutation(len(y)) % 10
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for key, array in {"X": X, "y": y, "lambdas": lambdas, "folds": folds}.items():
            array.astype(float).tofile(folder / key)
        for solver, command in commands(folder, repeats, full):
            output = run_process(command, PYTHONPATH=str(ROOT), **ONE_THREAD).output
            path, cv = json.loads(output.splitlines()[-1])
            coef = np.fromfile(folder / "coef").reshape(-1, X.shape[1])
            gap = worst_gap(X, y, lambdas[: len(coef)], coef)
            workload = f"{name}, {len(X):,} x {X.shape[1]:,}"
            times = f"{path:.3f}", "not run" if cv is None else f"{cv:.2f}"
            yield workload, solver, *times, f"{gap:.0e}", len(coef), np.count_nonzero(coef[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--full", action="store_true", help="add scikit-learn's slow path")
    parser.add_argument(
        "--explained", type=float, default=0.5, help="the dense trait's r²: more means sparser fits"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--solver", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.solver:
        return measure(options.solver, options.folder, options.repeats)
    workloads = {
        "GEUVADIS genotypes": genotypes(40 if options.quick else 5000),
        "Correlation 0.5": dense(
            *((200, 40) if options.quick else (5000, 2000)), options.explained
        ),
    }
    rows = [
        row
        for name, (X, y) in workloads.items()
        for row in compare(name, X, y, options.repeats, options.full or options.quick)
    ]
    header = ["Workload", "Solver", "Path (s)", "10-fold (s)", "Worst gap", "Lambdas", "Non-zero"]
    return print_table(header, rows)


if __name__ == "__main__":
    main()
