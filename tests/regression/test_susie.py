import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

from locusfit import InputError, susie
from tests.regression.geuvadis_windows import Windows

SUSIE_R = """
d <- as.matrix(read.table(commandArgs(TRUE)[1]))
fits <- lapply(c(em = "EM", optim = "optim"), function(method) {
  f <- susieR::susie(d[, -1], d[, 1], estimate_prior_method = method, max_iter = 500)
  list(pip = f$pip, coef = coef(f), sigma2 = f$sigma2, elbo = tail(f$elbo, 1),
       sets = lapply(unname(f$sets$cs), I), purity = I(f$sets$purity$min.abs.corr))
})
cat(jsonlite::toJSON(fits, digits = NA, auto_unbox = TRUE))
"""


def linked_data(seed=0, n=200, width=150):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width))
    for j in range(1, width):
        X[:, j] += 4 * (j % 15 > 0) * X[:, j - 1] / X[:, j - 1].std()
    X /= X.std(axis=0)
    return X, X[:, [20, 70, 130]] @ [0.8, -0.6, 0.5] + rng.normal(size=n) + 3


def test_matches_susier(tmp_path):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    X, y = linked_data()
    np.savetxt(tmp_path / "data", np.c_[y, X])
    (tmp_path / "fit.R").write_text(SUSIE_R)
    run = subprocess.run(["Rscript", "fit.R", "data"], cwd=tmp_path, capture_output=True, text=True)
    if "there is no package" in run.stderr:
        pytest.skip("susieR or jsonlite is not installed")
    for method, want in json.loads(run.stdout).items():
        fit = susie(X, y, prior_method=method, posterior="variational")
        np.testing.assert_allclose(fit.pip, want["pip"], atol=1e-4)
        np.testing.assert_allclose(np.r_[fit.intercept, fit.coef], want["coef"], atol=1e-4)
        assert (fit.residual_variance, fit.elbo[-1]) == pytest.approx(
            (want["sigma2"], want["elbo"]), rel=1e-5
        )
        sets = {frozenset(found.columns + 1): found.purity for found in fit.credible_sets}
        assert len(sets) == 3
        assert sets == pytest.approx(
            dict(zip(map(frozenset, want["sets"]), want["purity"], strict=True))
        )


def test_matches_tensorqtl_on_geuvadis(shared):
    windows = Windows(shared)
    reference = pl.read_csv(shared / "reference/qtl/tensorqtl.susie.tsv.gz", separator="\t")
    for (gene,), want in reference.group_by("phenotype_id"):
        ids, X, y = windows.window(gene)
        fit = susie(X, y, posterior="variational")
        place = {name: j for j, name in enumerate(ids)}
        pip = fit.pip[[place[name] for name in want["variant_id"]]]
        np.testing.assert_allclose(pip, want["pip"], atol=2e-3, err_msg=gene)
        assert [found.effect + 1 for found in fit.credible_sets] == sorted(set(want["cs_id"]))
        for found in fit.credible_sets:
            names = want.filter(pl.col("cs_id") == found.effect + 1)["variant_id"]
            theirs = [place[name] for name in names]
            assert set(theirs) <= set(found.columns)
            for extra in set(found.columns) - set(theirs):  # identical to one of theirs
                assert np.abs(np.corrcoef(X[:, [extra, *theirs]].T)[0, 1:]).max() > 1 - 1e-9


@pytest.mark.parametrize(("posterior", "error"), [("variational", 1e-5), ("sampled", 0.02)])
def test_copies_of_a_column_share_its_probability_and_its_set(posterior, error):
    X, y = linked_data()
    X = np.c_[X, np.tile(2 - 3 * X[:, [20]], 39), np.full(len(y), 0.1)]
    fit = susie(X, y, posterior=posterior)
    copies = [20, *range(150, 189)]
    assert np.ptp(fit.pip[copies]) == 0 and fit.pip[-1] == 0
    assert any(set(copies) <= set(found.columns) for found in fit.credible_sets)
    noise = 1e-7 * np.random.default_rng(1).normal(size=X.shape) * (X.std(0) > 0.1)
    nearly = susie(X + noise, y, posterior=posterior)
    np.testing.assert_allclose(fit.pip[copies], nearly.pip[copies], atol=error)
    np.testing.assert_allclose(fit.predict(X), nearly.predict(X), atol=1e-5)


def test_prior_weights_count_as_copies():
    X, y = linked_data()
    weights = np.r_[np.ones(21), 3, np.ones(128)]
    weighted, copied = susie(X, y, prior_weights=weights), susie(np.c_[X, X[:, [21, 21]]], y)
    np.testing.assert_allclose(weighted.alpha[:, 21], 3 * copied.alpha[:, 21])


def test_units_do_not_matter():
    X, y = linked_data()
    rescaled = susie(X * np.geomspace(1e-9, 1e9, 150), y * 1e-9)
    np.testing.assert_allclose(rescaled.pip, susie(X, y).pip, atol=1e-9)


def test_removed_covariates_do_not_shrink_the_noise():
    rng = np.random.default_rng(2)
    basis = np.linalg.qr(np.c_[np.ones(600), rng.normal(size=(600, 300))])[0]
    data = rng.normal(size=(600, 21))
    data -= basis @ (basis.T @ data)
    fit = susie(data[:, 1:], data[:, 1] + data[:, 0], removed_dof=300)
    assert fit.residual_variance == pytest.approx(data[:, 0] @ data[:, 0] / 300, rel=0.02)


@pytest.mark.parametrize("method", ["em", "optim"])
def test_noise_and_exact_fits(method):
    X, _ = linked_data()
    noise = susie(X, np.random.default_rng(3).normal(size=200), prior_method=method)
    assert noise.converged and "0 credible sets" in repr(noise)
    exact = susie(X, 2 * X[:, 5], prior_method=method)
    assert [list(found.columns) for found in exact.credible_sets] == [[5]]
    assert exact.coef[5] == pytest.approx(2)


@pytest.mark.parametrize(
    ("X", "y", "words"),
    [
        (np.eye(4), np.ones(4), "constant"),
        (np.ones((4, 2)), np.arange(4), "No column"),
        (np.eye(4), np.arange(3), "shapes"),
        (np.diag([1, np.nan, 1]), np.arange(3), "Column 2"),
        (np.ma.masked_equal(np.diag([1, -1, 1]), -1), np.arange(3), "Column 2"),
        (np.eye(4), np.ma.masked_equal([1, 2, -9, 4], -9), "none missing"),
    ],
)
def test_refusals(X, y, words):
    with pytest.raises(InputError, match=words):
        susie(X, y)
