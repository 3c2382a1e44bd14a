"""Rough variances for a large mixed model, whose exact likelihood is slow to evaluate."""

import numpy as np
from scipy import sparse

from locusfit.arrays import Floats
from locusfit.regression.mixed.equations import EffectLayout

_SWEEPS = 12
_FACTORS = 0.05, 100.0  # a factor of zero is stationary, so no search could leave it


def rough_factors(
    layout: EffectLayout, gram: sparse.csr_array, products: Floats, squares: float, dof: int
) -> tuple[Floats, Floats]:
    """For each column of each term, its relative SD, and the criterion's bend in the log of that.

    `products` are Z'W times the residuals, whose weighted sum of `squares` is given. The columns'
    effects are taken as independent, fitted from the coarsest groups down, with MacKay's update.
    """
    places = layout.split(np.arange(len(products))[:, None])
    classes = [own for term in places for own in term[:, :, 0].T]
    rows, diagonal = [gram[own] for own in classes], gram.diagonal()
    modes, (variances, used, sums, bends) = np.zeros(len(products)), np.ones((4, len(classes)))
    for _ in range(_SWEEPS):
        for k, own in reversed([*enumerate(classes)]):  # or nested groups would take everything
            precision = diagonal[own] + 1 / variances[k]
            modes[own] += (products[own] - rows[k] @ modes - modes[own] / variances[k]) / precision
            shares = diagonal[own] / precision
            used[k], sums[k], bends[k] = shares.sum(), modes[own] @ modes[own], 4 * shares @ shares
        left = max(squares - modes @ (2 * products - gram @ modes), 1e-12 * squares)
        noise = left / max(dof - used.sum(), 1)
        variances = np.clip(sums / used / noise, *np.square(_FACTORS))
    return np.sqrt(variances), bends
