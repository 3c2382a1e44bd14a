"""LOESS with standard errors beside R's, and kernel regression, as the rows grow. One thread."""

import shutil
import sys
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import ONE_THREAD, best_seconds, print_table, run_process
from locusfit import kernel_regression, loess

# R builds an n by n matrix for its standard errors, so it is given the smallest size alone.
R_LOESS = """
x <- rnorm({n}); y <- sin(2 * x) + rnorm({n}, sd = 0.5)
cat(system.time(predict(loess(y ~ x), se = TRUE))[["elapsed"]])
"""


def data(n):
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    return x, np.sin(2 * x) + 0.5 * noise


def r_seconds(n):
    if not shutil.which("Rscript"):
        return "R is absent"
    return f"{float(run_process(['Rscript', '-e', R_LOESS.format(n=n)], **ONE_THREAD).output):.2f}"


def main():
    sizes = (300, 6_000) if "--quick" in sys.argv else (10_000, 100_000, 1_000_000)
    methods = {
        "LOESS with SEs": loess,
        "Robust LOESS with SEs": partial(loess, robust=True),
        "Kernel with SEs, given bandwidth": partial(kernel_regression, bandwidth=0.1),
        "Kernel with SEs, automatic bandwidth": kernel_regression,
    }
    rows = []
    with threadpool_limits(1):
        for name, method in methods.items():
            method(*data(100))  # loads the compiled code
            times = [best_seconds(partial(method, *data(n)), repeats=1) for n in sizes]
            rows.append([name, *(f"{seconds:.2f}" for seconds in times)])
    rows.append(["R's loess with SEs", r_seconds(sizes[0]), *["not run"] * (len(sizes) - 1)])
    print_table(["Seconds", *(f"{n:,} rows" for n in sizes)], rows)


if __name__ == "__main__":
    main()
