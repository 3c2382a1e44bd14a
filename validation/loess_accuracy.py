"""Interpolated LOESS against the exact fit, on designs chosen to be awkward."""

import sys

import numpy as np

from locusfit import loess
from tests.regression.smooth.designs import AWKWARD, rough_response

ROWS, CHECKED = 12_000, 4_000
PROMISE, SE_PROMISE = 1e-3, 0.02


def worst_errors(design, span, degree):
    rng = np.random.default_rng(0)
    x = AWKWARD[design](rng, ROWS)
    y = rough_response(rng, x)
    fit = loess(x, y, span, degree)
    order = x.reshape(ROWS, -1)[:, 0].argsort()
    rows = np.r_[order[:500], order[-500:], : CHECKED - 1000]
    parts = [fit.predict(x[part]) for part in np.array_split(rows, 4)]  # few enough to be exact
    fitted, se = (np.concatenate([getattr(p, name) for p in parts]) for name in ("fitted", "se"))
    return np.abs(fit.fitted[rows] - fitted).max() / y.std(), np.abs(fit.se[rows] / se - 1).max()


def main():
    print("| Design | Largest error of the fit, in SDs of y | Largest relative error of its SE |")
    print("|---|---|---|")
    failed = False
    for design in AWKWARD:
        errors = [worst_errors(design, *fit) for fit in ((0.75, 2), (0.3, 1), (0.1, 2))]
        fit, se = np.max(errors, axis=0)
        failed |= not (fit <= PROMISE and se <= SE_PROMISE)
        print(f"| {design} | {fit:.1e} | {se:.1e} |", flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
