"""Group lassos: over a partition of the columns, over responses, and over populations."""

from dataclasses import replace
from typing import Any

import numpy as np

from locusfit.arrays import Ints
from locusfit.errors import InputError
from locusfit.parallel import keeps_to_threads
from locusfit.parameters import Values, checked, documented
from locusfit.regression.penalised import inputs
from locusfit.regression.penalised.cross_validation import cross_validate
from locusfit.regression.penalised.losses import ByPopulation
from locusfit.regression.penalised.path import CrossValidation, PenalisedPath
from locusfit.regression.penalised.penalties import SparseGroup
from locusfit.regression.penalised.problem import Data, PathProblem, read_data


@checked
@documented(inputs.PATH_PARAMETERS)
def group_lasso(
    X: Values,
    y: Values,
    groups: Values | None = None,
    *,
    family: str = "gaussian",
    sparsity: float = 0.0,
    lambdas: float | Values | None = None,
    penalty_factors: Values | None = None,
    weights: Values | None = None,
    offset: Values | None = None,
    standardize: bool = True,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    tolerance: float = 1e-6,
) -> PenalisedPath:
    """For each λ, minimise Σ wᵢ lossᵢ + λ Σ_g v_g [(1 − a) √p_g ‖β_g‖₂ + a ‖β_g‖₁].

    β_g holds the standardised coefficients of a group's p_g columns for all responses or classes.
    a is `sparsity`, w the `weights` and v the `penalty_factors`.
    """
    data = read_data(X, y, family, weights, offset, standardize)
    problem = _group_problem(data, groups, sparsity, penalty_factors, tolerance)
    return problem.path(problem.grid(lambdas, n_lambdas, lambda_min_ratio))


@checked
@documented(inputs.PATH_PARAMETERS)
@keeps_to_threads
def group_lasso_cv(
    X: Values,
    y: Values,
    groups: Values | None = None,
    folds: int | Values = 10,
    *,
    family: str = "gaussian",
    sparsity: float = 0.0,
    lambdas: float | Values | None = None,
    penalty_factors: Values | None = None,
    weights: Values | None = None,
    offset: Values | None = None,
    standardize: bool = True,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    tolerance: float = 1e-6,
    strata: Values | None = None,
    fold_groups: Values | None = None,
    stop_early: bool = False,
    threads: int | None = None,
    seed: int = 1,
) -> CrossValidation:
    """Fit `group_lasso`, and score each λ on held-out rows."""
    data = read_data(X, y, family, weights, offset, standardize)
    problem = _group_problem(data, groups, sparsity, penalty_factors, tolerance)
    grid = problem.grid(lambdas, n_lambdas, lambda_min_ratio)
    return cross_validate(problem, grid, folds, strata, fold_groups, seed, threads, stop_early)


@checked
@documented(inputs.PATH_PARAMETERS)
def population_lasso(
    X: Values,
    y: Values,
    populations: Values,
    *,
    sparsity: float = 0.0,
    lambdas: float | Values | None = None,
    penalty_factors: Values | None = None,
    weights: Values | None = None,
    offset: Values | None = None,
    standardize: bool = True,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    tolerance: float = 1e-6,
) -> PenalisedPath:
    """For each λ, minimise Σ_c ‖y_c − b_c − X_c β_c‖² / 2n + λ Σⱼ [(1 − a) ‖βⱼ‖₂ + a ‖βⱼ‖₁].

    Each population c has its own intercept and coefficients; βⱼ holds column j's for all of them,
    times the column's overall standard deviation if `standardize`. a is `sparsity`: at 0 a column
    is in or out for all populations together. `coef` is λ by population (`outputs`) by column.
    """
    data = read_data(X, y, "gaussian", weights, offset, standardize)
    problem = _population_problem(data, populations, sparsity, penalty_factors, tolerance)
    return problem.path(problem.grid(lambdas, n_lambdas, lambda_min_ratio))


@checked
@documented(inputs.PATH_PARAMETERS)
@keeps_to_threads
def population_lasso_cv(
    X: Values,
    y: Values,
    populations: Values,
    folds: int | Values = 10,
    *,
    sparsity: float = 0.0,
    lambdas: float | Values | None = None,
    penalty_factors: Values | None = None,
    weights: Values | None = None,
    offset: Values | None = None,
    standardize: bool = True,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    tolerance: float = 1e-6,
    fold_groups: Values | None = None,
    stop_early: bool = False,
    threads: int | None = None,
    seed: int = 1,
) -> CrossValidation:
    """Cross-validate `population_lasso`, with each population divided evenly among the folds."""
    data = read_data(X, y, "gaussian", weights, offset, standardize)
    problem = _population_problem(data, populations, sparsity, penalty_factors, tolerance)
    grid = problem.grid(lambdas, n_lambdas, lambda_min_ratio)
    return cross_validate(problem, grid, folds, None, fold_groups, seed, threads, stop_early)


def _group_problem(
    data: Data, groups: Any, sparsity: float, penalty_factors: Any, tolerance: float
) -> PathProblem:
    count, share = len(data.design.means), inputs.as_share(sparsity, "sparsity")
    group: Ints = np.arange(count)
    if groups is not None:
        group = inputs.as_labels(groups, "groups", count, "columns of X")[1]
    widths = np.sqrt(np.bincount(group))
    factors = inputs.as_weights(penalty_factors, "penalty_factors", len(widths), "groups")
    penalty = SparseGroup(group, factors, widths, share, 1 - share, 0.0)
    return PathProblem(data, penalty, "Group lasso", tolerance)


def _population_problem(
    data: Data, populations: Any, sparsity: float, penalty_factors: Any, tolerance: float
) -> PathProblem:
    (n, count), share = data.design.matrix.shape, inputs.as_share(sparsity, "sparsity")
    if data.outputs:
        raise InputError("y must be one response, with one value for each row of X.")
    labels, codes = inputs.as_labels(populations, "populations", n, "rows of X")
    sizes = np.bincount(codes, data.design.weights > 0)
    if sizes.min() < 2:
        raise InputError(f"Population {labels[sizes.argmin()]} has fewer than 2 rows to fit.")
    member = np.eye(len(labels))[codes]
    data = replace(
        data,
        loss=ByPopulation(data.loss.y * member, member),
        offset=data.offset * member,
        outputs=tuple(labels.tolist()),
    )
    factors = inputs.as_weights(penalty_factors, "penalty_factors", count, "columns of X")
    penalty = SparseGroup.by_column(factors, share, 1 - share, 0.0)
    return PathProblem(data, penalty, "Multi-population group lasso", tolerance)
