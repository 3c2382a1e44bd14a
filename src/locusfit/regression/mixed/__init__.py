"""Random intercepts and slopes: their equations, their variances by REML, and prediction."""
