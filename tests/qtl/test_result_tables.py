"""A loaded result has the fresh one's tables, and every column has its declared type."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf
from locusfit.qtl.results.columns import ALL
from tests.report.scans import per_sample, small

SCAN = {"permutations": 100, "report": False, "threads": 1}


def study_of(simulation, cnv):
    """`NA` names a population, as for North America."""
    spans = simulation.expression[:, :4].clone()
    spans[0, spans.columns[3]] = "first"
    copies = np.random.default_rng(0).integers(0, 4, (len(spans), len(simulation.samples)))
    cnvs = spans.hstack(pl.DataFrame(copies, list(simulation.samples), orient="row"))
    labels = per_sample(simulation, "population", ["NA", "EU"])
    return simulation.study(populations=labels, cnv=cnvs if cnv else None)


@pytest.mark.parametrize(
    ("analyse", "load", "options"),
    [
        (lf.map_cis, lf.load_result, SCAN | {"independent": True, "fine_map": True}),
        (lf.map_cis, lf.load_result, SCAN | {"fine_map": True, "min_carriers": 1000}),
        (lf.map_trans, lf.load_result, SCAN | {"exclude_cis": 0}),
        (lf.map_trans, lf.load_result, SCAN | {"pval": 1e-300, "permutations": 0}),
        (lf.train, lf.load_models, {"report": False, "threads": 1}),
    ],
)
def test_loaded_equals_fresh(tmp_path, analyse, load, options):
    study = study_of(small(samples=120, genes=3), cnv=analyse is lf.map_cis)
    fresh, loaded = analyse(study, tmp_path, **options), load(tmp_path)
    assert loaded.run == fresh.run
    for path in [*tmp_path.glob("*.tsv"), *tmp_path.glob("*.parquet")]:
        table = getattr(loaded, path.stem)
        assert_frame_equal(table, getattr(fresh, path.stem), check_exact=True)
        for name, kind in table.schema.items():
            declared = ALL.get("cv_r2*" if name.startswith("cv_r2") else name)
            if path.name == "covariates.tsv":
                declared = pl.String if name == "sample" else pl.Float64
            assert kind == declared, (path.name, name)
        if "population" in table.columns:
            assert not table["population"].has_nulls()


def test_a_gene_is_drawn_from_a_folder_that_predates_its_options(tmp_path):
    study = small().study()
    gene = lf.map_cis(study, tmp_path, **SCAN).genes["phenotype_id"][0]
    record = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"options": {}}))
    assert len(lf.load_result(tmp_path, study).plot(gene).axes) == 2
