"""Paths and cross-validation against glmnet's."""

import numpy as np
import polars as pl
import pytest
from formulaic import model_matrix

from locusfit.regression.penalised.elastic_net import elastic_net, elastic_net_cv
from tests.regression.reference import case_names, load_case


def arguments(case):
    data, options = case.data, case.options
    response, terms = (side.strip() for side in case.formula.split("~"))
    frame = data.to_pandas()
    for name, levels in case.factors.items():
        frame[name] = frame[name].cat.reorder_categories(levels)
    X = np.asarray(model_matrix(terms.replace("^", "**"), frame))[:, 1:]
    if response.startswith("cbind"):
        y = data.select(response[6:-1].split(", "))
    else:
        y = data[response].to_physical() if data[response].dtype == pl.Enum else data[response]
    columns = {"log": np.log} | {name: frame[name] for name in frame}
    return {
        "X": X,
        "y": y,
        "l1_ratio": options["alpha"],
        "family": options["family"].replace("mgaussian", "gaussian"),
        "standardize": options["standardize"],
        "penalty_factors": options.get("penalty_factor"),
        "grouped": options.get("grouped"),
    } | {name: eval(options[name], columns) for name in ("weights", "offset") if name in options}


def with_intercept(path):
    coef = np.concatenate([path.intercept[..., None], path.coef], axis=-1)
    return coef if coef.ndim == 2 else coef.transpose(1, 0, 2)


@pytest.mark.parametrize("name", case_names("glmnet_"))
def test_path(shared, name):
    case = load_case(shared, name)
    given = arguments(case)
    path = elastic_net(**given, lambdas=case.options["lambda"])
    case.check_all(
        coef=with_intercept(path),
        dev_ratio=path.deviance_ratio,
        null_deviance=path.null_deviance * np.mean(given.get("weights", 1)),
        lambda_max=elastic_net(**given, n_lambdas=1).lambdas[0],
    )
    assert path.certificate.max() <= 1e-6


@pytest.mark.parametrize("name", case_names("cv_"))
def test_cross_validation(shared, name):
    case = load_case(shared, name)
    options = case.options
    cv = elastic_net_cv(**arguments(case), lambdas=options["lambda"], folds=options["foldid"])
    case.check_all(
        cvm=cv.mean_loss,
        cvsd=cv.se_loss,
        index_min=cv.index_min,
        index_1se=cv.index_1se,
        lambda_min=cv.lambda_min,
        lambda_1se=cv.lambda_1se,
        coef_min=with_intercept(cv.path)[cv.index_min],
        coef_1se=with_intercept(cv.path)[cv.index_1se],
    )
    assert cv.certificate <= 1e-6
