import itertools

import numpy as np
import polars as pl
import pytest
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D
from scipy import stats

import locusfit as lf
from tests.regression.models import MODELS, TABLE


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_labelled_panels(name):
    formula, options = MODELS[name]
    panels = lf.fit(formula, TABLE, **options).plot().axes
    assert len(panels) >= 2
    assert all(axes.get_title("left") and axes.get_xlabel() and axes.has_data() for axes in panels)


def test_the_curve_is_the_fit_on_the_scale_of_its_term():
    model = lf.fit("log(y) ~ log(x)", TABLE)
    axes = model.plot().axes[0]
    x, y = axes.lines[1].get_data()
    np.testing.assert_allclose(y, model.coef[0] + model.coef[1] * x)
    assert axes.get_xlabel() == "log(x)"
    assert len(axes.collections) == 1


def test_dollar_signs_in_a_level_are_drawn_as_they_are(tmp_path):
    lf.fit("y ~ x + group", TABLE).plot(tmp_path / "fit.svg")
    assert "$\\het{$" in (tmp_path / "fit.svg").read_text()


def test_two_loci_are_drawn_by_genotype_with_covariates_taken_off():
    rng = np.random.default_rng(0)
    (a, b), age = rng.binomial(2, 0.5, (2, 300)), rng.normal(size=300)
    table = {"a": a, "b": b, "age": age, "y": a * (b == 2) + 5 * age + rng.normal(size=300)}
    model = lf.fit("y ~ factor(a) * factor(b) + age", table)
    axes, adjusted = model.plot().axes[0], table["y"] - model.coef[5] * (age - age.mean())
    assert (axes.get_xlabel(), axes.get_legend().get_title().get_text()) == ("a", "b")
    for genotype, (points, line) in enumerate(zip(axes.lines[::2], axes.lines[1::2], strict=True)):
        means = [adjusted[(a == k) & (b == genotype)].mean() for k in range(3)]
        np.testing.assert_allclose(line.get_ydata(), means)
        np.testing.assert_allclose(points.get_ydata(), adjusted[b == genotype])


def test_the_gaussian_beside_the_line_is_the_fitted_one():
    model = lf.fit("y ~ x", TABLE)
    x, density = model.plot().axes[1].lines[0].get_data()
    np.testing.assert_allclose(density, stats.norm.pdf(x, scale=model.sigma))


def test_the_choice_of_terms_is_printed_and_is_the_lowest_point_of_its_curve():
    model = lf.fit("y ~ x + NKX2-1 + dose + group", TABLE, select="bic")
    assert "BIC chose 2 of 4 terms: x, group." in repr(model)
    taken, declined, _ = (line.get_ydata() for line in model.plot().axes[-1].lines)
    assert list(taken) == [step.criterion for step in model.selection.steps]
    assert declined[1] > declined[0] == min(taken)


def crowded_fits():
    """Long names, many categories, wide numbers, and influential rows that coincide."""
    rng, long = np.random.default_rng(1), "a_rather_long_name_of_the_kind_that_people_use"
    x = np.r_[rng.normal(size=237), 6, 6, 6]
    table = {f"{long}_{k}": rng.normal(size=240) for k in range(18)}
    table |= {"y": 1e5 * (3 + np.r_[x[:-3], -6, -6, -6]), f"x_{long}": x, "tiny": x * 1e-4}
    for name, count in (("few", 4), ("some", 7), ("many", 20)):
        table[name] = [f"{k % count}{long}" for k in rng.permutation(240)]
    yield lf.fit(f"y ~ x_{long} * some", table)
    yield lf.fit("y ~ many", table)
    yield lf.fit("tiny ~ some * few + (1 | many)", table)
    yield lf.fit("y ~ . - some - many - few - tiny", table, select="bic")
    yield lf.fit("some ~ y", table)
    yield lf.fit("many ~ y", table)
    yield (lasso := lf.fit("y ~ .", table, penalty="lasso", folds=3))
    yield lasso.cv
    yield lf.fit("few ~ y + some", table, penalty="lasso", lambda_=0.01).path
    yield lf.loess(pl.Series(long * 2, x * 1e-4), pl.Series(long * 3, table["y"]))


def outline(text):
    """The corners of the text, turned as it is drawn."""
    box, angle = Text.get_window_extent(text), text.get_rotation()
    text.set_rotation(0)
    size = Text.get_window_extent(text).size
    text.set_rotation(angle)
    turn = Affine2D().scale(*size).rotate_deg(angle).translate(*box.get_points().mean(axis=0))
    return turn.transform_path(Path.unit_rectangle().transformed(Affine2D().translate(-0.5, -0.5)))


def test_no_labels_overlap_or_leave_the_figure(monkeypatch):
    drawn, draw = {}, Text.draw
    monkeypatch.setattr(Text, "draw", lambda text, to: (drawn.setdefault(text), draw(text, to)))
    for number, fit in enumerate(crowded_fits()):
        figure = fit.plot()
        drawn.clear()
        figure.draw_without_rendering()
        texts = [(t.get_text(), outline(t)) for t in drawn if t.get_visible() and t.get_text()]
        assert len(texts) > 10
        for label, path in texts:
            assert all(figure.bbox.padded(1).contains(*xy) for xy in path.vertices), (number, label)
        for (first, a), (second, b) in itertools.combinations(texts, 2):
            assert not a.intersects_path(b), (number, first, second)
