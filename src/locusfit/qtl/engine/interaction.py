"""The main effects and the robust test that go with an interaction's product term."""

from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.stats import tails
from locusfit.stats.basis import row_dots

_COLUMNS = ("b_g", "b_g_se", "pval_g", "b_i", "b_i_se", "pval_i", "pval_robust")


def full_model(
    design: VariantDesign, rows: Ints, phenotypes: Sequence[AdjustedPhenotype], which: Ints
) -> dict[str, Floats]:
    """For y ~ covariates + g + i + g:i, with g and i uncentred. `pval_robust` uses HC3 errors."""
    out = np.empty((len(_COLUMNS), len(rows)))
    adjusted = design.null_model.residuals(np.array([each.values for each in phenotypes]))
    plain_effect = np.array(
        [each.values @ design.null_model.variable_weights for each in phenotypes]
    )
    for block in design.blocks(np.argsort(rows, kind="stable")):
        out[:, block] = _fit(
            design, rows[block], adjusted[which[block]], plain_effect[which[block]]
        )
    return dict(zip(_COLUMNS, out, strict=True))


def _fit(design: VariantDesign, rows: Ints, y: Floats, plain_effect: Floats) -> list[Floats]:
    """Each coefficient is a weighted sum of y, and its standard error follows from the weights."""
    null_model, dof = design.null_model, design.dof - 1
    assert null_model.variable is not None
    variants, back = np.unique(rows, return_inverse=True)
    g, product = design.columns(variants)
    w = design.gram.weights[variants].T
    g_rest, product_rest = null_model.residuals(g), null_model.residuals(product)
    u = g_rest * w[0, :, None]
    v = g_rest * w[1, :, None] + product_rest * w[2, :, None]

    # Coefficients as multiples of u·y and v·y, first for centred g and i, then as they are.
    of_product = np.array([0 * w[2], w[2]])
    of_g = w[:2]
    of_i = -of_g * (g @ null_model.variable_weights) - of_product * (
        product @ null_model.variable_weights
    )
    of_i = (of_i - of_product * design.coded.main.mean[variants])[:, back]
    of_g = (of_g - of_product * null_model.variable.mean())[:, back]

    leverage = null_model.leverage + u * u + v * v
    influence = (v / np.maximum(1 - leverage, 1e-12))[back]
    u, v = u[back], v[back]
    along = np.array([row_dots(u, y), row_dots(v, y)])
    error = y - u * along[0, :, None] - v * along[1, :, None]
    variance = row_dots(error, error) / dof
    b_g, b_g_se = (of_g * along).sum(0), np.sqrt(variance * (of_g**2).sum(0))
    b_i = plain_effect + (of_i * along).sum(0)
    b_i_se = np.sqrt(
        variance * ((of_i**2).sum(0) + null_model.variable_weights @ null_model.variable_weights)
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
        t = b_g / b_g_se, b_i / b_i_se, along[1] / np.linalg.norm(influence * error, axis=1)
    pval_g, pval_i, pval_robust = np.exp(tails.log_p_of_t(np.array(t), dof))
    return [b_g, b_g_se, pval_g, b_i, b_i_se, pval_i, pval_robust]
