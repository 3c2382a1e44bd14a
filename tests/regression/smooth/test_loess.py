import numpy as np
import pytest

from locusfit import InputError, loess
from locusfit.regression.smooth import surface
from tests.regression.reference import case_names, load_case
from tests.regression.smooth.designs import AWKWARD, rough_response


def plain_fit(x, y, target, span, degree):
    distance = np.abs(x - target)
    radius = np.sort(distance)[int(span * len(x)) - 1]
    root = np.clip(1 - (distance / radius) ** 3, 0, None) ** 1.5
    return np.polyfit((x - target) / radius, y, degree, w=root)[-1]


@pytest.mark.parametrize("name", case_names("loess_"))
def test_matches_r(shared, name):
    case = load_case(shared, name)
    options, (response, terms) = case.options, case.formula.split(" ~ ")
    names = terms.split(" + ")
    robust = options["family"] == "symmetric"
    fit = loess(case.data[names], case.data[response], options["span"], options["degree"], robust)
    shown = ("n", "divisor", "fitted", "trace_hat", "one_delta", "two_delta")
    case.check_all(residual_scale=fit.sigma, **{name: getattr(fit, name) for name in shown})
    if robust:
        case.check_all(robust_weights=fit.robust_weights)
    curve = fit.predict(np.column_stack([options["newdata"][name] for name in names]))
    for got, key in ((curve.fitted, "fit"), (curve.se, "se"), (curve.df, "df")):
        case.check(got, case.expected["predict"][key], key)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_many_rows_match_plain_least_squares(degree):
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    y = np.sin(2 * x) + rng.normal(0, 0.3, len(x))
    fit = loess(x, y, 0.3, degree)
    rows = [*range(20), x.argmin(), x.argmax()]
    want = [plain_fit(x, y, target, 0.3, degree) for target in x[rows]]
    assert not fit.exact
    np.testing.assert_allclose(fit.fitted[rows], want, atol=1e-3 * y.std(), rtol=0)
    np.testing.assert_allclose(fit.predict(x[rows]).fitted, want, atol=1e-10)


@pytest.mark.parametrize(
    ("design", "span", "robust"),
    [*((design, 0.5, False) for design in AWKWARD), ("uniform", 0.2, True)],
)
def test_interpolation_keeps_its_promise(monkeypatch, design, span, robust):
    monkeypatch.setattr(surface, "_EXACT_PAIRS", 0)
    rng = np.random.default_rng(1)
    x = AWKWARD[design](rng, 3000)
    y = rough_response(rng, x)
    fast, exact = loess(x, y, span, 2, robust), loess(x, y, span, 2, robust, exact=True)
    assert exact.exact
    np.testing.assert_allclose(fast.fitted, exact.fitted, atol=1e-3 * y.std(), rtol=0)
    np.testing.assert_allclose(fast.se, exact.se, rtol=0.02)


@pytest.mark.parametrize("width", [1, 2])
def test_radii_are_the_kth_distances(width):
    rng = np.random.default_rng(7)
    x, targets = rng.normal(size=(width, 900)).round(1), rng.normal(0, 2, (width, 300))
    x = x[:, x[0].argsort()]
    distances = np.sort(np.linalg.norm(x[:, None] - targets[:, :, None], axis=0), axis=1)
    for k in (1, 200, 900):
        data = surface.Neighbourhoods(x, np.zeros(900), np.ones(900), k, 1.0, 2)
        np.testing.assert_allclose(data.radii(targets), distances[:, k - 1])


@pytest.mark.parametrize("design", [*list(AWKWARD)[:6], "genotypes"])
@pytest.mark.parametrize(("neighbours", "stretch", "degree"), [(500, 1, 2), (3000, 2, 1)])
def test_fits_by_blocks_equal_fits_by_rows(monkeypatch, design, neighbours, stretch, degree):
    monkeypatch.setattr(surface, "_MANY_NEIGHBOURS", 0)
    rng = np.random.default_rng(8)
    x = np.sort(AWKWARD[design](rng, 3000) if design in AWKWARD else rng.integers(3, size=3000))
    robust = rng.uniform(size=3000) * (np.abs(np.arange(3000) - 2000) > 400)
    y, x = rough_response(rng, x), x[None].astype(float)
    data = surface.Neighbourhoods(x, y, robust, neighbours, stretch, degree)
    targets = np.c_[x[:, ::150], x[:, -1:]]
    np.testing.assert_allclose(data.exact(targets), data.row_by_row(targets), rtol=1e-7)


def test_exact_fits_do_not_multiply_with_the_rows(monkeypatch):
    fits, exact = [], surface.Neighbourhoods.exact
    monkeypatch.setattr(
        surface.Neighbourhoods, "exact", lambda self, at: fits.append(at.size) or exact(self, at)
    )
    x, noise = np.random.default_rng(2).normal(size=(2, 100_000))
    y = np.sin(x) + noise
    fit = loess(x, y)
    assert sum(fits) < 500
    want = [plain_fit(x, y, target, 0.75, 2) for target in x[:5]]
    np.testing.assert_allclose(fit.fitted[:5], want, atol=1e-3 * y.std(), rtol=0)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_mostly_tied_x_gives_the_group_mean(degree):
    rng = np.random.default_rng(3)
    x, y = np.r_[np.zeros(82), rng.uniform(1, 5, 18)], rng.normal(size=100)
    fit = loess(x, y, degree=degree)
    np.testing.assert_allclose(fit.fitted[:82], y[:82].mean())
    np.testing.assert_allclose(fit.se[:82], fit.sigma / np.sqrt(82))
    assert fit.predict([0.1]).fitted == pytest.approx(y[:82].mean())
    assert np.isfinite(loess(x, y, degree=degree, robust=True).se).all()


def test_genotype_classes_give_their_means():
    rng = np.random.default_rng(4)
    x, y = rng.integers(3, size=90), rng.normal(size=90)
    means = np.bincount(x, y) / np.bincount(x)
    np.testing.assert_allclose(loess(x, y).fitted, means[x])


def test_units_and_offsets_do_not_matter():
    x, y = np.random.default_rng(5).integers(1000, size=(2, 80))
    np.testing.assert_allclose(loess(x + 1e12, y).fitted, loess(x * 1e-9, y).fitted)


def test_missing_rows_are_left_out():
    x, y = np.random.default_rng(6).normal(size=(2, 40))
    x[3] = y[7] = np.nan
    fit = loess(x, y)
    assert fit.n == 38 and not {3, 7} & set(fit.rows)
    assert "Left out 2 rows" in repr(fit)
    np.testing.assert_allclose(fit.predict(x).fitted[fit.rows], fit.fitted)
    assert np.isnan(fit.predict([np.nan]).fitted).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [({"span": 0}, "above 0"), ({"span": 0.1}, "Raise the span"), ({"degree": 3}, "0, 1 or 2")],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        loess(np.arange(20), np.arange(20) % 3, **options)


def test_a_point_too_far_to_tell_the_rows_apart_is_refused():
    with pytest.raises(InputError, match="too far outside"):
        loess(np.arange(20), np.arange(20) % 3).predict([3, 1e15])
