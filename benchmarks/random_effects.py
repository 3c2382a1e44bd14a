"""Random effects beside lme4, and a fixed factor with 2,000 levels, on one thread.

Each side reads the table first and warms up on a few rows. Our times include Satterthwaite's
degrees of freedom and p-values; lme4's are for `lmer` with its defaults and `vcov`.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import ONE_THREAD, print_table, run_process

OURS = """
import json, sys, time
import polars as pl
import locusfit as lf
table, formula, family = pl.read_csv(sys.argv[1]), sys.argv[2], sys.argv[3]
lf.fit("y ~ x + (1 | plate)", table[:3000])
start = time.{clock}()
model = lf.fit(formula, table, family=family)
model.summary()
seconds = time.{clock}() - start
variances = model.variances["variance"] if model.problem.random else []
print(json.dumps([seconds, *model.coef, *model.se, *variances]))
"""
LME4 = """
suppressMessages(library(lme4))
a <- commandArgs(TRUE); d <- read.csv(a[1], stringsAsFactors = TRUE)
warm <- lmer(y ~ x + (1 | plate), d[1:3000, ])
time <- system.time({{ m <- lmer(as.formula(a[2]), d); se <- sqrt(diag(vcov(m))) }})
v <- as.data.frame(VarCorr(m))
cat(sprintf("%.17g", c({clock}, fixef(m), se, v$vcov[is.na(v$var2)])))
"""
MIXED = {
    "Intercepts": "y ~ x + (1 | donor)",
    "Intercepts and slopes": "y ~ x + (x | donor)",
    "Nested in sites": "y ~ x + (1 | donor) + (1 | site)",
    "Crossed with plates": "y ~ x + (1 | donor) + (1 | plate)",
}
WIDE = {"gaussian": "y ~ x + site", "poisson": "count ~ x + site", "negbin": "count ~ x + site"}


def simulate(n):
    """Ten rows to a donor, five donors to a site, and 200 rows to a plate."""
    rng = np.random.default_rng(0)
    donor, plate, x = (
        rng.integers(n // 10, size=n),
        rng.integers(n // 200, size=n),
        rng.normal(size=n),
    )
    groups = {"donor": donor, "site": donor // 5, "plate": plate}
    eta = sum(0.7 * rng.normal(size=n)[own] for own in groups.values())
    eta += x * (0.5 + 0.4 * rng.normal(size=n)[donor])
    columns = {name: np.char.add(name[0], own.astype(str)) for name, own in groups.items()}
    responses = {"y": eta + rng.normal(size=n), "count": rng.poisson(np.exp(1 + eta / 2))}
    return pl.DataFrame(columns | responses | {"x": x})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table, script = Path(folder, "table.csv"), Path(folder, "lme4.R")
        simulate(options.rows).write_csv(table)
        script.write_text(LME4.format(clock="time[1] + time[2]" if options.cpu else "time[3]"))
        code = OURS.format(clock="process_time" if options.cpu else "perf_counter")

        def ours(formula, family="gaussian"):
            command = [sys.executable, "-c", code, table, formula, family]
            return json.loads(run_process(command, **ONE_THREAD).output)

        rows = []
        for title, formula in MIXED.items():
            seconds, *values = ours(formula)
            output = run_process(["Rscript", script, table, formula], **ONE_THREAD).output
            peer, *theirs = map(float, output.split())
            gap = np.abs(np.divide(values, theirs) - 1).max()
            rows.append(
                (title, f"{seconds:.2f}", f"{peer:.2f}", f"{peer / seconds:.1f}", f"{gap:.0e}")
            )
        size = f"{options.rows:,} rows, {options.rows // 10:,} groups"
        print_table([size, "locusfit s", "lme4 s", "Times faster (target 2)", "Relative gap"], rows)
        rows = [(family, f"{ours(formula, family)[0]:.2f}") for family, formula in WIDE.items()]
        print_table([f"A fixed factor of {options.rows // 50:,} levels", "locusfit s"], rows)


if __name__ == "__main__":
    main()
