"""`--expression-pcs auto` says what it chose, and shows why."""

import numpy as np
import polars as pl
import pytest

import locusfit as lf
from locusfit.qtl.study.components import expression_components
from locusfit.report.factor_charts import factor_charts

SIM = lf.simulate_study(samples=60, variants=300, genes=12, chromosomes=1)


def with_factors(genes, samples, factors):
    rng = np.random.default_rng(1)
    hidden = rng.normal(size=(genes, factors)) @ rng.normal(size=(factors, samples))
    return hidden + rng.normal(size=(genes, samples))


@pytest.mark.parametrize(
    ("genes", "samples", "factors", "kept"), [(300, 60, 3, 3), (50, 200, 2, 2), (900, 16, 6, 4)]
)
def test_the_curve_is_that_of_the_singular_values(genes, samples, factors, kept):
    values = with_factors(genes, samples, factors)
    scores, choice = expression_components(values, "auto", ranked=False)
    assert scores.shape[1] == choice["count"] == kept
    standard = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True)
    squares = np.linalg.svd(standard, compute_uv=False) ** 2
    shares = np.array(choice["shares"])
    np.testing.assert_allclose(shares, squares[: len(shares)] / squares.sum(), atol=1e-8)
    assert np.sum(shares > choice["noise"]) == choice["above_noise"] >= kept


@pytest.mark.parametrize(("genes", "samples", "kept"), [(2000, 100, 15), (200, 400, 5)])
def test_strong_factors_hide_no_weak_ones_unless_genes_are_few(genes, samples, kept):
    rng, sizes = np.random.default_rng(0), [2.0] * 3 + [0.15] * 12
    hidden = (rng.normal(size=(genes, 15)) * sizes) @ rng.normal(size=(15, samples))
    choice = expression_components(hidden + rng.normal(size=hidden.shape), "auto", ranked=True)[1]
    assert kept <= choice["count"] <= 1.15 * kept


@pytest.mark.parametrize("command", [lf.map_cis, lf.map_trans, lf.train])
def test_the_summary_and_the_page_show_the_choice(command, tmp_path):
    result = command(SIM.study(), tmp_path, expression_pcs="auto")
    count = sum(name.startswith("expression_PC") for name in result.covariates.columns)
    assert any(f"auto chose {count} factor" in note for note in result.summary().notes)
    assert "Latent factors" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_each_population_has_a_curve_and_a_given_count_has_none():
    samples = list(SIM.study().samples)
    study = SIM.study(populations=pl.DataFrame({"sample": samples, "population": ["A", "B"] * 30}))
    quick = {"permutations": 0, "report": False}
    charts = factor_charts(lf.map_cis(study, expression_pcs="auto", **quick).run)
    assert [chart.title for chart in charts] == ["Latent factors in A", "Latent factors in B"]
    assert not factor_charts(lf.map_cis(study, expression_pcs=2, **quick).run)
