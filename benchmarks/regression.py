"""Least squares, GLMs and stepwise selection beside statsmodels, glum and R, on one thread.

Each fit runs in its own process on the same stored arrays, after a warm-up on a few rows. Our
times include standard errors and p-values; glum's are for the coefficients alone. Stepwise
selection has 60 columns, so that the run takes about a minute; `--full` gives it 100, for which R
needs two more.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import ONE_THREAD, peer_python, print_table, run_process

CHILD = """
import json, sys, time, tracemalloc
import numpy as np
{imports}
folder, family, repeats = sys.argv[1], sys.argv[2], int(sys.argv[3])
X, y = np.load(folder + "/X.npy"), np.load(folder + "/y.npy")
def fit(X, y):
    {body}
fit(X[:3000], y[:3000])
times = []
for _ in range(repeats):
    start = time.perf_counter()
    coef = fit(X, y)
    times.append(time.perf_counter() - start)
if {trace}:
    tracemalloc.start()
    fit(X, y)
extra = tracemalloc.get_traced_memory()[1] / X.nbytes
print(json.dumps(dict(seconds=min(times), coef=list(coef), extra=extra)))
"""
FITS = {
    "locusfit": (
        "import locusfit as lf",
        "m = lf.fit(X, y, family=family); m.pval, m.conf_int(), m.aic; return m.coef",
    ),
    "locusfit step": (
        "import locusfit as lf",
        "m = lf.fit(X, y, select='aic', direction='backward'); return m.coef",
    ),
    "statsmodels": (
        "import statsmodels.api as sm",
        "m = sm.OLS(y, np.column_stack([np.ones(len(y)), X])).fit(); "
        "m.pvalues, m.conf_int(), m.aic; return m.params",
    ),
    "glum": (
        "from glum import GeneralizedLinearRegressor as G",
        "m = G(family=family, alpha=0).fit(X, y); return [m.intercept_, *m.coef_]",
    ),
}
R_STEP = """
a <- commandArgs(TRUE); n <- as.integer(a[2])
d <- as.data.frame(matrix(readBin(a[1], "double", file.size(a[1]) / 8), n, byrow = TRUE))
seconds <- system.time(m <- step(lm(V1 ~ ., d), direction = "backward", trace = 0))[["elapsed"]]
cat(sprintf("%.17g", c(seconds, coef(m))))
"""


def simulate(family, n, width, folder):
    """Columns with correlation 0.2, of which half have an effect."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, width))
    X += 0.5 * rng.standard_normal((n, 1))
    eta = 0.2 + X @ (rng.normal(0, 0.15, width) * (np.arange(width) % 2))
    if family == "gaussian":
        y = eta + rng.standard_normal(n)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.logistic(size=n) < eta
    np.save(folder / "X.npy", X)
    np.save(folder / "y.npy", y.astype(float))
    return X.nbytes / 2**20


def run_python(python, name, folder, family, repeats):
    imports, body = FITS[name]
    code = CHILD.format(imports=imports, body=body, trace=name.startswith("locusfit"))
    process = run_process([python, "-c", code, folder, family, repeats], **ONE_THREAD)
    return json.loads(process.output)


def run_r(folder):
    table = np.column_stack([np.load(folder / "y.npy"), np.load(folder / "X.npy")])
    table.tofile(folder / "table")
    (folder / "step.R").write_text(R_STEP)
    process = run_process(
        ["Rscript", folder / "step.R", folder / "table", len(table)], **ONE_THREAD
    )
    seconds, *coef = map(float, process.output.split())
    return {"seconds": seconds, "coef": coef}


def compare(title, family, shape, peer, target, folder):
    design_mb = simulate(family, *shape, folder)
    ours = run_python(
        sys.executable, "locusfit step" if peer == "R" else "locusfit", folder, family, 3
    )
    if peer == "R":
        theirs = run_r(folder)
    elif peer == "glum":
        theirs = run_python(peer_python("glum", ["glum"]), peer, folder, family, 3)
    else:
        theirs = run_python(sys.executable, peer, folder, family, 2)
    same_terms = len(ours["coef"]) == len(theirs["coef"])
    gap = np.abs(np.subtract(ours["coef"], theirs["coef"])).max() if same_terms else np.inf
    return (
        f"{title}, {shape[0]:,} x {shape[1]}",
        f"{ours['seconds']:.3f}",
        f"{peer} {theirs['seconds']:.3f}",
        f"{theirs['seconds'] / ours['seconds']:.1f} ({target})",
        f"{1 + ours['extra']:.2f} of {design_mb:.0f} MB",
        f"{gap:.0e}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--full", action="store_true", help="100 columns for stepwise selection")
    parser.add_argument("--peers", nargs="+", default=["statsmodels", "glum", "R"])
    options = parser.parse_args()
    workloads = [
        ("Least squares", "gaussian", (1_000_000, 50), "statsmodels", 10),
        ("Logistic", "binomial", (500_000, 50), "glum", 1.5),
        ("Poisson", "poisson", (500_000, 50), "glum", 1.5),
        ("Backward AIC", "gaussian", (5000, 100 if options.full else 60), "R", 100),
    ]
    rows = []
    for title, family, shape, peer, target in workloads:
        if peer == "R" and not shutil.which("Rscript"):
            print("R is not installed: skipping stepwise selection.", file=sys.stderr)
        elif peer in options.peers:
            with tempfile.TemporaryDirectory() as folder:
                shape = (4000, 8) if options.quick else shape
                rows.append(compare(title, family, shape, peer, target, Path(folder)))
    header = ["Workload", "locusfit s", "Peer s", "Times faster (target)"]
    header += ["Peak arrays / design", "Largest coefficient gap"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
