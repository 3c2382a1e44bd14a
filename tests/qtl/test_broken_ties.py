"""Zeros that only covariates tell apart: their ranks look normal, but their residuals do not."""

import numpy as np
import polars as pl
import pytest

import locusfit as lf
from locusfit.qtl.tools.simulate import simulate_study
from tests.qtl import plain

GENES, SAMPLES = 1500, 120


@pytest.mark.parametrize(
    ("scan", "options"),
    [(lf.map_cis, {}), (lf.map_trans, {"exclude_cis": 300_000, "hotspot_permutations": 0})],
)
def test_genes_that_are_mostly_zero_are_calibrated_with_covariates(scan, options):
    simulation, rng = simulate_study(SAMPLES, 1500, GENES, egene_share=0), np.random.default_rng(0)
    values = rng.lognormal(size=(GENES, SAMPLES)) * (rng.random((GENES, SAMPLES)) > 0.8)
    expression = simulation.expression[:, :4].hstack(pl.DataFrame(values, simulation.samples))
    p = scan(simulation.study(phenotypes=expression), permutations=1000, **options).genes[
        "pval_beta"
    ]
    assert 0.025 < (p <= 0.05).mean() < 0.075 and (p <= 0.01).mean() < 0.022


def test_their_nominal_tests_are_those_of_the_ranks():
    toy = plain.Toy.make()
    toy = toy.but(values=np.maximum(toy.values, np.quantile(toy.values, 0.7, 1, keepdims=True)))
    toy.values[1, ::11] = np.nan
    for lead in toy.map().genes.iter_rows(named=True):
        y, g = toy.values[int(lead["phenotype_id"][1:])], toy.calls[int(lead["variant_id"][1:])]
        seen = np.isfinite(y)
        ranks = plain.transformed(y[seen], toy.covariates[seen])
        expected = plain.f_test(ranks, g[seen, None], toy.covariates[seen])
        assert lead["pval_nominal"] == pytest.approx(expected, rel=1e-8)
