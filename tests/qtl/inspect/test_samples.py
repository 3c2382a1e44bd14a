"""The checks of samples find what is planted, and nothing else."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from locusfit.qtl.inspect.samples import check_samples
from locusfit.qtl.results.swaps import SwapCheck
from locusfit.qtl.study.reading import read_study
from tests.report.scans import scan, strong_study


def checked(study, **options):
    result = scan(study, None, **{"permutations": 0, "window": 0} | options)
    return SwapCheck.of_record(result.run), check_samples(study, result.analyses[-1])


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_study_is_quiet(seed):
    _, values, study = strong_study(seed=seed)
    swaps, samples = checked(study(values))
    assert swaps.power > 0.9
    assert not (swaps.suspect | samples.outlying | samples.influential).any()


def test_a_swap_is_found_with_its_partner_and_a_stranger_without_one():
    calls, values, study = strong_study()
    rng = np.random.default_rng(0)
    values[:, [4, 90]] = values[:, [90, 4]]
    values[:, 20] = 1.2 * rng.binomial(2, 0.4, len(calls)) + rng.normal(size=len(calls))
    values[::9, 30] = np.nan
    swaps, _ = checked(study(values))
    assert np.flatnonzero(swaps.suspect).tolist() == [4, 20, 90]
    assert swaps.matches == {4: 90, 90: 4}


def test_a_noisy_sample_is_an_outlier_and_no_swap():
    _, values, study = strong_study()
    values[:, 7] += np.random.default_rng(0).normal(0, 4, len(values))
    swaps, samples = checked(study(values))
    assert np.flatnonzero(samples.outlying).tolist() == [7]
    assert not swaps.suspect.any()


def test_leverage_is_the_hat_diagonal():
    _, values, study = strong_study(genes=25)
    age = np.r_[400.0, np.arange(149) % 40]
    covariates = pl.DataFrame({"sample": study(values).samples, "age": age})
    _, samples = checked(study(values, covariates=covariates))
    x = np.c_[np.ones(150), age]
    np.testing.assert_allclose(samples.leverage, np.diag(x @ np.linalg.pinv(x)))
    assert np.flatnonzero(samples.influential).tolist() == [0]


def test_without_eqtls_there_is_no_verdict():
    calls, values, study = strong_study(genes=25)
    assert checked(study(values - 1.2 * calls))[0] is None


def test_geuvadis(shared):
    names = ("genotypes.vcf.gz", "expression.qtltools.bed.gz", "covariates.txt.gz")
    study = read_study(*(shared / "data/geuvadis" / name for name in names))
    assert not checked(study, window=50_000)[0].suspect.any()
    # The expression PCs move with the expression; the three genotype PCs do not.
    values, covariates = study.values.copy(), study.covariates.copy()
    values[:, [10, 200]] = values[:, [200, 10]]
    covariates[[10, 200], 3:] = covariates[[200, 10], 3:]
    swaps, _ = checked(replace(study, values=values, covariates=covariates), window=50_000)
    assert np.flatnonzero(swaps.suspect).tolist() == [10, 200]
    assert swaps.matches == {10: 200, 200: 10}
