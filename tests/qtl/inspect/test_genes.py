"""A gene's locus and points, against the scan's own pairs and plain least squares."""

import numpy as np
import pytest

from locusfit.parallel import Workers
from locusfit.qtl.inspect.effects import effect_views
from locusfit.qtl.inspect.leads import Leads
from locusfit.qtl.inspect.loci import locus_views
from tests.report.scans import per_sample, scan, small

CODES = {"dominant": [0, 1, 1], "recessive": [0, 0, 1], "overdominant": [0, 1, 0]}


def inspected(study, **options):
    result = scan(study, None, permutations=0, all_pairs=True, **options)
    leads = result.genes.filter(status="ok").to_dicts()
    return result, leads, Leads(result, Workers(1))


@pytest.mark.parametrize(
    "options",
    [{}, {"test": "spearman"}, {"interaction": 1}, {"populations": 1}]
    + [{"model": model} for model in (*CODES, "genotypic")],
    ids=str,
)
def test_locus_and_panels_repeat_the_scan(options):
    simulation, options = small(genes=3), dict(options)
    simulation.calls[::7, 3] = -1
    files = {}
    if options.pop("interaction", None):
        files["interaction"] = per_sample(simulation, "dose", np.arange(11.0))
    if options.pop("populations", None):
        files["populations"] = per_sample(simulation, "population", ["A", "B"])
    result, leads, context = inspected(simulation.study(**files), **options)
    views, panels = locus_views(context, leads), effect_views(context, leads)
    assert len(leads) >= 3
    for lead, view, own in zip(leads, views, panels, strict=True):
        labels = {key: lead[key] for key in ("phenotype_id", "population") if key in lead}
        pairs = result.pairs.filter(**labels)
        assert view.variant_id == pairs["variant_id"].to_list()
        np.testing.assert_allclose(view.mlog10p, pairs["mlog10p"], rtol=1e-7, atol=1e-9)
        panel = next(panel for panel in own if panel.population == lead.get("population"))
        assert (panel.r2, panel.mlog10p) == pytest.approx((lead["r2"], lead["mlog10p"]))
        if options.get("model") in CODES and len(panel.clouds[0].levels) == 3:
            steps = np.diff(CODES[options["model"]]) * lead["slope"]
            np.testing.assert_allclose(np.diff(panel.clouds[0].fit), steps, atol=1e-9)


@pytest.mark.parametrize("model", ["additive", "dominant"])
def test_ld_is_the_squared_correlation_of_allele_counts(model):
    simulation = small(genes=2)
    _, leads, context = inspected(simulation.study(), model=model)
    view, row = locus_views(context, leads)[0], simulation.sites["variant_id"].to_list().index
    calls = simulation.calls[[row(name) for name in [leads[0]["variant_id"], *view.variant_id]]]
    np.testing.assert_allclose(view.ld, np.corrcoef(calls)[0, 1:] ** 2, atol=1e-9)


def test_points_are_partial_residuals():
    simulation = small(genes=2)
    study = simulation.study()
    _, leads, context = inspected(study, transform="none")
    lead, (cloud,) = leads[0], effect_views(context, leads)[0][0].clouds
    g = simulation.calls[simulation.sites["variant_id"].to_list().index(lead["variant_id"])]
    y = study.values[study.phenotypes["phenotype_id"].to_list().index(lead["phenotype_id"])]
    covariates = study.covariates - study.covariates.mean(0)
    b = np.linalg.lstsq(np.c_[np.ones(len(g)), g, covariates], y)[0]
    adjusted = y - covariates @ b[2:]
    np.testing.assert_allclose(cloud.value, adjusted[np.lexsort((adjusted, g))])
    np.testing.assert_allclose(cloud.fit, b[0] + b[1] * cloud.levels)
    np.testing.assert_allclose(cloud.means, [adjusted[g == k].mean() for k in cloud.classes])


def test_interaction_lines_differ_by_the_slope():
    simulation = small(genes=2)
    study = simulation.study(interaction=per_sample(simulation, "treated", [0, 1]))
    _, leads, context = inspected(study)
    low, high = (
        np.polyfit(cloud.levels, cloud.fit, 1)[0]
        for cloud in effect_views(context, leads)[0][0].clouds
    )
    assert (low, high - low) == pytest.approx((leads[0]["b_g"], leads[0]["slope"]))
