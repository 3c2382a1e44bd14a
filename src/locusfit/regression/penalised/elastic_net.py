"""Lasso, ridge and elastic net, with glmnet's objective and scaling."""

from typing import Any

from locusfit.parallel import keeps_to_threads
from locusfit.parameters import Values, checked, documented
from locusfit.regression.penalised import inputs
from locusfit.regression.penalised.cross_validation import cross_validate
from locusfit.regression.penalised.path import CrossValidation, PenalisedPath
from locusfit.regression.penalised.penalties import SparseGroup
from locusfit.regression.penalised.problem import Data, PathProblem, read_data


@checked
@documented(inputs.PATH_PARAMETERS)
def elastic_net(
    X: Values,
    y: Values,
    l1_ratio: float = 0.5,
    family: str = "gaussian",
    lambdas: float | Values | None = None,
    penalty_factors: Values | None = None,
    *,
    weights: Values | None = None,
    offset: Values | None = None,
    standardize: bool = True,
    grouped: bool | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    tolerance: float = 1e-6,
) -> PenalisedPath:
    """For each λ, minimise Σ wᵢ lossᵢ + λ Σ vⱼ (a |sⱼβⱼ| + (1 − a) (sⱼβⱼ)² / 2c).

    a is `l1_ratio`, w the `weights` and v the `penalty_factors`. sⱼ is the column's standard
    deviation, or 1 without `standardize`. c is the standard deviation of one Gaussian response,
    and otherwise 1. The intercept is never penalised.
    """
    data = read_data(X, y, family, weights, offset, standardize)
    problem = _problem(data, l1_ratio, penalty_factors, grouped, tolerance)
    return problem.path(problem.grid(lambdas, n_lambdas, lambda_min_ratio))


@checked
@documented(inputs.PATH_PARAMETERS)
@keeps_to_threads
def elastic_net_cv(
    X: Values,
    y: Values,
    l1_ratio: float = 0.5,
    folds: int | Values = 10,
    *,
    family: str = "gaussian",
    lambdas: float | Values | None = None,
    penalty_factors: Values | None = None,
    weights: Values | None = None,
    offset: Values | None = None,
    standardize: bool = True,
    grouped: bool | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    tolerance: float = 1e-6,
    strata: Values | None = None,
    fold_groups: Values | None = None,
    stop_early: bool = False,
    threads: int | None = None,
    seed: int = 1,
) -> CrossValidation:
    """Fit `elastic_net`, and score each λ on held-out rows."""
    data = read_data(X, y, family, weights, offset, standardize)
    problem = _problem(data, l1_ratio, penalty_factors, grouped, tolerance)
    grid = problem.grid(lambdas, n_lambdas, lambda_min_ratio)
    return cross_validate(problem, grid, folds, strata, fold_groups, seed, threads, stop_early)


def _problem(
    data: Data, l1_ratio: float, penalty_factors: Any, grouped: bool | None, tolerance: float
) -> PathProblem:
    share = inputs.as_share(l1_ratio, "l1_ratio")
    count = len(data.design.means)
    factors = inputs.as_weights(penalty_factors, "penalty_factors", count, "columns of X")
    joint = data.loss.y.shape[1] > 1 and (
        data.loss.name == "gaussian" if grouped is None else grouped
    )
    penalty = SparseGroup.by_column(factors, 0.0 if joint else share, share * joint, 1 - share)
    title = {0.0: "Ridge", 1.0: "Lasso"}.get(share, f"Elastic net (l1_ratio {share:g})")
    return PathProblem(
        data, penalty, title + (", grouped over outputs" if joint else ""), tolerance
    )
