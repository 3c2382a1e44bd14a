import json

import numpy as np
import pytest

import locusfit as lf
from tests.regression.models import MODELS, TABLE


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore:se, lower and upper are withheld")
def test_a_loaded_model_predicts_the_same(tmp_path, name):
    formula, options = MODELS[name]
    model = lf.fit(formula, TABLE, **options)
    model.save(tmp_path / "model.json")
    loaded = lf.load_model(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict(TABLE), model.fitted, 1e-9)
    np.testing.assert_allclose(loaded.predict(TABLE[4]), model.fitted[4:5], 1e-9)
    interval = "prediction" if model.predictor.noise else "confidence"
    ours, theirs = (m.predict_table(TABLE, interval=interval) for m in (loaded, model))
    assert ours.columns == theirs.columns
    numbers = (table.drop("class", strict=False).to_numpy() for table in (ours, theirs))
    np.testing.assert_allclose(*numbers, 1e-12)
    assert loaded.results == model.to_dict()
    assert model.formula in repr(loaded)
    assert model.formula in repr(model)


def test_an_offset_given_as_an_array_is_asked_for_again():
    x, depth = TABLE["x"].to_numpy(), np.log(TABLE["dose"].to_numpy())
    model = lf.fit(x, TABLE["count"], family="poisson", offset=depth)
    np.testing.assert_allclose(model.predict(x, offset=depth), model.fitted)
    with pytest.raises(lf.InputError, match="Give offset="):
        model.predict(x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "not whole JSON"),
        (lambda text: "[]", "not a saved model"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 3'), "version 3"),
        (lambda text: json.dumps(json.loads(text) | {"coef": [1.0]}), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"design": None}), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"results": {}}), "damaged"),
    ],
)
def test_a_damaged_file_is_explained(tmp_path, change, message):
    path = tmp_path / "model.json"
    lf.fit("y ~ x", TABLE).save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(lf.InputError, match=message):
        lf.load_model(path)
