"""Predictors that are hard on an interpolated smoother."""

import numpy as np

AWKWARD = {
    "uniform": lambda rng, n: rng.uniform(-3, 3, n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n),
    "many scales": lambda rng, n: rng.lognormal(0, 4, n),
    "tight clusters": lambda rng, n: rng.integers(3, size=n) + rng.normal(0, 1e-6, n),
    "gap": lambda rng, n: rng.uniform(size=n) + 50 * (rng.uniform(size=n) < 0.3),
    "mostly tied": lambda rng, n: rng.exponential(size=n) * (rng.uniform(size=n) < 0.3),
    "plane": lambda rng, n: rng.normal(size=(n, 2)),
    "stripes": lambda rng, n: np.c_[rng.normal(size=n), rng.integers(3, size=n)],
}


def rough_response(rng, x):
    """Waves and a step in the rank of the first predictor, with heavy-tailed noise."""
    rank = x.reshape(len(x), -1)[:, 0].argsort().argsort() / len(x)
    return np.sin(9 * rank) + (rank > 0.6) + 0.2 * rng.standard_t(3, len(x))
