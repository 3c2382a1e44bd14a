"""Coverage of 95% intervals for variances, groups and Firth's fit, and the dispersion test."""

import argparse
import sys

import numpy as np

import locusfit as lf
from benchmarks.harness import print_table


def covers(model, index, truth):
    if getattr(model, "firth", False):  # the test that the interval inverts, at one fit's cost
        return model.profile.likelihood_ratio(index, truth) <= 1.959964**2
    lower, upper = model.conf_int()[index]
    return lower <= truth <= upper


def unequal_variances(n, **options):
    def trial(rng):
        x = rng.normal(size=n)
        y = 1 + 0.5 * x + np.exp(0.6 * x) * rng.normal(size=n)
        return covers(lf.fit(x, y, **options), 1, 0.5)

    return trial


def rare_carriers(effect, **options):
    """6 carriers among 60 people, so that their outcomes are often all the same."""

    def trial(rng):
        carrier = (np.arange(60) < 6).astype(float)
        y = rng.logistic(size=60) < effect * carrier - 1
        return covers(lf.fit(carrier, y, **options), 1, effect)

    return trial


def steep_slope(rng):
    x = rng.normal(size=25)
    return covers(lf.fit(x, rng.logistic(size=25) < 4 * x, firth=True), 1, 4)


def poisson_passes(mean):
    def trial(rng):
        x = rng.normal(size=100)
        model = lf.fit(x, rng.poisson(mean * np.exp(0.3 * x)), family="poisson")
        return model.overdispersion_log_p > np.log(0.05)

    return trial


def overdispersed(family):
    def trial(rng):
        y = rng.negative_binomial(1, 1 / 21, 200)
        return covers(lf.fit(rng.normal(size=200), y, family=family), 1, 0)

    return trial


def repeated_measures(donors, formula, **options):
    """A predictor that differs between donors, each of whom has from 2 to 8 rows."""

    def trial(rng):
        donor = np.repeat(np.arange(donors), rng.integers(2, 9, donors))
        x, own = rng.normal(size=(2, donors))[:, donor]
        table = {"y": 0.5 * x + own + rng.normal(size=len(x)), "x": x, "donor": donor}
        return covers(lf.fit(formula, table, **options), 1, 0.5)

    return trial


def treated_donors(treated, donors, family):
    def trial(rng):
        donor = np.repeat(np.arange(donors), rng.integers(2, 9, donors))
        own = rng.normal(size=donors)[donor]
        y = rng.poisson(np.exp(2 + own / 2)) if family == "poisson" else rng.normal(own)
        table = {"y": y, "x": 1.0 * (donor < treated), "donor": donor}
        return covers(lf.fit("y ~ x", table, family=family, cluster="donor"), 1, 0)

    return trial


def grouped_donors(rng):
    donor = np.repeat(np.arange(12), rng.integers(2, 9, 12))
    table = {"y": rng.normal(rng.normal(size=12)[donor]), "group": donor % 3, "donor": donor}
    return lf.fit("y ~ factor(group)", table, cluster="donor").f_test.pval > 0.05


# Each has its number of runs, and the range that its rate must reach; None is shown for contrast.
SCENARIOS = [
    (
        "Unequal variances, n = 30, `variance`",
        unequal_variances(30, variance="x1"),
        600,
        (0.95, 0.95),
    ),
    (
        "Unequal variances, n = 200, `variance`",
        unequal_variances(200, variance="x1"),
        600,
        (0.95, 0.95),
    ),
    (
        "Unequal variances, n = 200, `robust`",
        unequal_variances(200, robust=True),
        600,
        (0.95, 0.95),
    ),
    ("Unequal variances, n = 200, ignored", unequal_variances(200), 400, None),
    ("Rare carriers, no effect, default", rare_carriers(0), 400, (0.95, 1)),
    ("Rare carriers, log odds ratio 3, default", rare_carriers(3), 400, (0.95, 1)),
    ("Rare carriers, log odds ratio 3, `firth`", rare_carriers(3, firth=True), 400, (0.95, 1)),
    ("Slope 4, n = 25, `firth`", steep_slope, 400, (0.95, 1)),
    ("Over-dispersed counts, `negbin`", overdispersed("negbin"), 400, (0.95, 0.95)),
    ("Over-dispersed counts, `poisson`", overdispersed("poisson"), 300, None),
    ("Poisson mean 0.3 passes the dispersion test", poisson_passes(0.3), 400, (0.95, 0.95)),
    ("Poisson mean 20 passes the dispersion test", poisson_passes(20), 400, (0.95, 0.95)),
    ("8 donors, random intercepts", repeated_measures(8, "y ~ x + (1|donor)"), 1000, (0.95, 0.95)),
    ("8 donors, `cluster`", repeated_measures(8, "y ~ x", cluster="donor"), 2000, (0.95, 1)),
    ("100 donors, `cluster`", repeated_measures(100, "y ~ x", cluster="donor"), 1000, (0.95, 0.95)),
    ("100 donors, ignored", repeated_measures(100, "y ~ x"), 1000, None),
    ("3 of 12 donors treated, `cluster`", treated_donors(3, 12, "gaussian"), 2000, (0.95, 1)),
    ("4 of 8 donors treated, counts, `cluster`", treated_donors(4, 8, "poisson"), 2000, (0.95, 1)),
    ("12 donors, the F test of 3 groups, `cluster`", grouped_donors, 2000, (0.95, 1)),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a twentieth of the runs")
    quick, rows = parser.parse_args().quick, []
    for seed, (title, trial, runs, bounds) in enumerate(SCENARIOS):
        rng, runs = np.random.default_rng(seed), runs // 20 if quick else runs
        rate, slack = np.mean([trial(rng) for _ in range(runs)]), 3 * np.sqrt(0.95 * 0.05 / runs)
        print(f"{title}: {rate:.3f}", file=sys.stderr)
        passed = bounds and bounds[0] - slack <= rate <= bounds[1] + slack
        rows.append(
            (title, runs, f"{rate:.3f}", "" if bounds is None else "ok" if passed else "FAIL")
        )
    print_table(["Scenario", "Runs", "Rate (nominal 0.95)", "Within 3 standard errors"], rows)
    sys.exit(any(row[-1] == "FAIL" for row in rows))


if __name__ == "__main__":
    main()
