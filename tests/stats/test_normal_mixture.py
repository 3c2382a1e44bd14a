"""The mixture of normals against mashr, and against plain sums over its components."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from locusfit.stats.normal_mixture import NormalMixture, canonical_shapes, scale_grid


def read(path):
    return pl.read_csv(path, separator="\t", null_values=["-nan"], infer_schema_length=None)


def mashr_case(shared, name):
    """The estimates, their errors, mashr's posterior and its fitted prior."""
    posterior, weights, entries = (
        read(shared / f"reference/mashr/{name}.{part}.tsv.gz")
        for part in ("posterior", "weights", "covariances")
    )
    tissues, data = posterior["tissue"].unique(maintain_order=True), shared / "data/gtex_tissues"
    if name == "two_effects":
        pairs = posterior.select("pair").unique(maintain_order=True)
        key = pl.concat_str("gene_id", "variant_id", separator="_")
        tables = [read(data / f"{each}.fastqtl.tsv.gz").with_columns(pair=key) for each in tissues]
        tables = [pairs.join(table, "pair", maintain_order="left") for table in tables]
        estimates, se = (np.column_stack([t[c] for t in tables]) for c in ("slope", "slope_se"))
        errors = se[:, :, None] ** 2 * np.eye(2)
    else:
        estimates = read(data / "strong_z.tsv.gz").select(tissues.to_list()).to_numpy()
        r = 0.2 * (name == "eight_learned")
        errors = r + (1 - r) * np.eye(len(tissues))
    names = weights["component"][1:].unique(maintain_order=True).to_list()
    scales = weights["scale"][1:].unique().sort().to_numpy()
    shapes, table = np.zeros((len(names), *errors.shape[-2:])), np.zeros((len(names), len(scales)))
    for component, row, column, value in entries.rows():
        shapes[names.index(component), row - 1, column - 1] = value
    for component, scale, weight in weights[1:].rows():
        table[names.index(component), scales.searchsorted(scale)] = weight
    return estimates, errors, posterior, NormalMixture(shapes, scales, table, weights["weight"][0])


@pytest.mark.parametrize("name", ["eight_canonical", "eight_learned", "two_effects", "all_pca"])
def test_against_mashr(shared, name):
    estimates, errors, expected, theirs = mashr_case(shared, name)
    loglik = read(shared / "reference/mashr/fits.tsv").filter(fit=name)["loglik"].item()
    ours = NormalMixture.fit(estimates, errors, theirs.shapes, theirs.scales)
    found = ours.log_likelihood(estimates, errors)
    # Both favour the null by nine rows, so that is the sum to compare. Unfavoured, ours is higher.
    assert found + 9 * np.log(ours.null) >= loglik + 9 * np.log(theirs.null) - 1e-3
    assert found == pytest.approx(loglik, abs=0.1)
    if name.startswith("eight"):
        free = NormalMixture.fit(estimates, errors, theirs.shapes, theirs.scales, null_rows=0)
        assert free.log_likelihood(estimates, errors) > loglik
        posterior = theirs.posterior(estimates, errors)
        for column in posterior._fields:
            assert_allclose(getattr(posterior, column).ravel(), expected[column], atol=1e-5)
        assert_allclose(scale_grid(estimates, np.ones(1)), theirs.scales, rtol=1e-6)


def test_missing_estimates_are_integrated_out():
    rng = np.random.default_rng(0)
    errors, estimates = 0.4 + 0.6 * np.eye(3), 2 * rng.normal(size=(60, 3))
    estimates[:20, 1] = estimates[10:30, 2] = np.nan
    prior = NormalMixture.fit(estimates, errors, canonical_shapes(3), np.array([1.0, 3.0]))
    covariances = [0 * errors, *(u * scale**2 for u in prior.shapes for scale in prior.scales)]
    total, means = 0, []
    for row in estimates:
        seen = np.flatnonzero(~np.isnan(row))
        spreads = [(u + errors)[seen][:, seen] for u in covariances]
        share = np.r_[prior.null, prior.weights.ravel()]
        share *= [stats.multivariate_normal.pdf(row[seen], cov=spread) for spread in spreads]
        own = [
            u[:, seen] @ np.linalg.solve(s, row[seen])
            for u, s in zip(covariances, spreads, strict=True)
        ]
        total += np.log(share.sum())
        means.append(share @ own / share.sum())
    assert prior.log_likelihood(estimates, errors) == pytest.approx(total)
    assert_allclose(prior.posterior(estimates, errors).mean, means, atol=1e-10)
