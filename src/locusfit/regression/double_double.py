"""Residuals in twice the working precision, from error-free sums and products (Dekker 1971)."""

import numpy as np

from locusfit.arrays import Floats
from locusfit.regression.matrix import DesignMatrix

Pair = tuple[Floats, Floats]  # a value, and the error of its rounding


def residuals_and_gradient(
    X: DesignMatrix, y: Floats, weights: Floats | None, coef: Floats
) -> tuple[Floats, Floats]:
    """e = y - X coef and X'We, each rounded only at the end."""
    residuals = np.empty(len(X))
    gradient: Floats = np.zeros(X.width)
    gradient_error = np.zeros(X.width)
    for rows in X.blocks(12_000):
        block = X[rows].dense()
        halves = _split(block)
        fitted, fitted_error = _total(*(part.T for part in _product(block, halves, coef)))
        high, low = _sum(y[rows], -fitted)
        high, low = _sum(high, low - fitted_error)
        residuals[rows] = high
        if weights is not None:
            high, error = _product(high, _split(high), weights[rows])
            low = low * weights[rows] + error
        products, errors = _product(block, halves, high[:, None])
        total, total_error = _total(products, errors)
        gradient, error = _sum(gradient, total)
        gradient_error += error + total_error + low @ block
    return residuals, gradient + gradient_error


def _sum(a: Floats, b: Floats) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _split(a: Floats) -> Pair:
    scaled = (2.0**27 + 1) * a
    high = scaled - (scaled - a)
    return high, a - high


def _product(a: Floats, halves: Pair, b: Floats) -> Pair:
    (a_high, a_low), (b_high, b_low) = halves, _split(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _total(values: Floats, errors: Floats) -> Pair:
    """Column sums. Adding a large power of two splits off leading parts that sum exactly."""
    ceiling = np.ldexp(1.0, np.frexp(np.abs(values).max(axis=0) * (len(values) + 2))[1])
    leading = (values + ceiling) - ceiling
    return _sum(leading.sum(axis=0), ((values - leading) + errors).sum(axis=0))
