"""The main effects and the robust test that go with an interaction's product term."""

from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.qtl.engine.association import Fits
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel, by_null_model
from locusfit.stats import tails
from locusfit.stats.basis import row_dots

_COLUMNS = ("b_g", "b_g_se", "pval_g", "b_i", "b_i_se", "pval_i", "pval_robust")


def full_model(
    design: VariantDesign,
    rows: Ints,
    fits: Fits,
    phenotypes: Sequence[AdjustedPhenotype],
    which: Ints,
) -> dict[str, Floats]:
    """For y ~ covariates + g + i + g:i, with g and i uncentred. `pval_robust` uses HC3 errors."""
    out = np.empty((len(_COLUMNS), len(rows)))
    for null_model, places in by_null_model(phenotypes, which).items():
        own, gene = np.unique(which[places], return_inverse=True)
        values = np.array([phenotypes[k].values for k in own])
        adjusted, effect = null_model.residuals(values), values @ null_model.variable_weights[0]
        for block in design.blocks(np.argsort(rows[places], kind="stable")):
            pairs, genes = places[block], gene[block]
            out[:, pairs] = _fit(
                design, null_model, rows[pairs], fits.weights[pairs], adjusted[genes], effect[genes]
            )
    return dict(zip(_COLUMNS, out, strict=True))


def _fit(
    design: VariantDesign,
    null_model: NullModel,
    rows: Ints,
    weights: Floats,
    y: Floats,
    plain_effect: Floats,
) -> list[Floats]:
    """Each coefficient is a weighted sum of y, and its standard error follows from the weights."""
    assert null_model.variable is not None
    dof, (of_variable, plain_variance) = null_model.dof - 1, null_model.variable_weights
    variants, first, back = np.unique(rows, return_index=True, return_inverse=True)
    g, product = design.columns(variants)
    w = weights[first].T
    g_rest, product_rest = null_model.residuals(g), null_model.residuals(product)
    u = g_rest * w[0, :, None]
    v = g_rest * w[1, :, None] + product_rest * w[2, :, None]

    # Coefficients as multiples of u·y and v·y, first for centred g and i, then as they are.
    of_product = np.array([0 * w[2], w[2]])
    of_g = w[:2]
    of_i = -of_g * (g @ of_variable) - of_product * (product @ of_variable)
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
    b_i_se = np.sqrt(variance * ((of_i**2).sum(0) + plain_variance))
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
        t = b_g / b_g_se, b_i / b_i_se, along[1] / np.linalg.norm(influence * error, axis=1)
    pval_g, pval_i, pval_robust = np.exp(tails.log_p_of_t(np.array(t), dof))
    return [b_g, b_g_se, pval_g, b_i, b_i_se, pval_i, pval_robust]
