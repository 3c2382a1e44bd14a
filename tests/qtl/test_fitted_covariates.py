"""`covariates.tsv` repeats a run, and never takes the place of a user's file."""

import numpy as np
import polars as pl
import pytest

import locusfit as lf

SIM = lf.simulate_study(samples=60, variants=300, genes=12, chromosomes=1)
QUICK = {"permutations": 0, "report": False}


def test_the_file_repeats_the_run(tmp_path):
    given = SIM.covariates.with_columns(twice=2 * pl.col("age"))
    first = lf.map_cis(
        SIM.study(covariates=given), tmp_path, expression_pcs=2, genotype_pcs=1, **QUICK
    )
    names = "sample age sex=male batch=B batch=C genotype_PC1 expression_PC1 expression_PC2"
    assert lf.load_result(tmp_path).covariates.columns == names.split()
    for covariates in (tmp_path / "covariates.tsv", first.covariates):
        again = lf.map_cis(SIM.study(covariates=covariates), **QUICK)
        np.testing.assert_allclose(
            again.genes["slope", "slope_se"], first.genes["slope", "slope_se"]
        )


def test_each_context_has_its_own(tmp_path):
    for name, table in (("a", SIM.expression), ("b", SIM.expression[:, :50])):
        table.write_csv(tmp_path / f"{name}.bed", separator="\t")
    phenotypes, fitted = (
        tmp_path / "{context}.bed",
        tmp_path / "out/fitted_covariates/{context}.tsv",
    )
    first = lf.map_cis(
        SIM.study(phenotypes=phenotypes), tmp_path / "out", expression_pcs=2, **QUICK
    )
    again = lf.map_cis(SIM.study(phenotypes=phenotypes, covariates=fitted), **QUICK)
    np.testing.assert_allclose(again.genes["slope"], first.genes["slope"])


def test_no_covariates_give_no_file():
    assert lf.map_cis(SIM.study(covariates=None), **QUICK).covariates is None


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("is_input", [False, True])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_users_file_stays(tmp_path, after_a_run, is_input, replace):
    own = tmp_path / "covariates.tsv"
    if after_a_run:
        lf.map_cis(SIM.study(), tmp_path, **QUICK)
    SIM.covariates.write_csv(own, separator="\t")
    before, study = own.read_bytes(), SIM.study(covariates=own) if is_input else SIM.study()
    for _ in range(2):
        result = lf.map_cis(study, tmp_path, replace=replace, **QUICK)
        assert result.run["files"] == ["covariates_fitted.tsv", "genes.tsv"]
    assert own.read_bytes() == before and "covariates_fitted.tsv" in str(result)
    assert "sex=male" in result.covariates.columns


def test_a_run_may_read_the_file_of_the_run_that_it_replaces(tmp_path):
    lf.map_cis(SIM.study(), tmp_path, expression_pcs=1, **QUICK)
    before = (tmp_path / "covariates.tsv").read_bytes()
    study = SIM.study(covariates=tmp_path / "covariates.tsv")
    assert lf.map_cis(study, tmp_path, genotype_pcs=1, **QUICK).covariates.width == 7
    assert (tmp_path / "covariates.tsv").read_bytes() == before


def test_saving_beside_a_users_file(tmp_path):
    (tmp_path / "covariates.tsv").write_text("mine")
    saved = lf.map_cis(SIM.study(), **QUICK).save(tmp_path)
    assert (tmp_path / "covariates.tsv").read_text() == "mine" and saved.covariates.height == 60
    assert "covariates.tsv" in saved.save(tmp_path / "copy").run["files"]
