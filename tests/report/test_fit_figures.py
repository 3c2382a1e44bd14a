import numpy as np
import pytest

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
