"""Group lassos: over a partition of the columns, over responses, and over populations."""

from dataclasses import replace
from typing import Any

import numpy as np

from locusfit.arrays import Ints
from locusfit.errors import InputError
from locusfit.regression.penalised import inputs
from locusfit.regression.penalised.cross_validation import cross_validate
from locusfit.regression.penalised.losses import ByPopulation
from locusfit.regression.penalised.path import CrossValidation, Path
from locusfit.regression.penalised.penalties import SparseGroup
from locusfit.regression.penalised.problem import PathProblem, read_data

_GRID_OPTIONS = {"lambdas": None, "n_lambdas": 100, "lambda_min_ratio": None}


def group_lasso(X: Any, y: Any, groups: Any = None, **options: Any) -> Path:
    """For each λ, minimise Σ wᵢ lossᵢ + λ Σ_g v_g [(1 − a) √p_g ‖β_g‖₂ + a ‖β_g‖₁].

    `groups` labels each column; without it each column is a group. β_g holds the standardised
    coefficients of a group's p_g columns for all responses or classes. a is `sparsity`: at its
    default of 0 a group is in or out as a whole. `penalty_factors` v has one value per group, in
    the labels' sorted order. The other options are those of `elastic_net`: family, lambdas,
    weights, offset, standardize, n_lambdas, lambda_min_ratio and tolerance.
    """
    problem, lambdas = _with_grid(_group_problem, X, y, groups, **options)
    return problem.path(lambdas)


def group_lasso_cv(
    X: Any,
    y: Any,
    groups: Any = None,
    folds: Any = 10,
    *,
    strata: Any = None,
    fold_groups: Any = None,
    stop_early: bool = False,
    threads: int | None = None,
    seed: int = 1,
    **options: Any,
) -> CrossValidation:
    """`group_lasso`, cross-validated as in `elastic_net_cv`."""
    return cross_validate(
        *_with_grid(_group_problem, X, y, groups, **options),
        folds=folds,
        strata=strata,
        fold_groups=fold_groups,
        seed=seed,
        threads=threads,
        stop_early=stop_early,
    )


def population_lasso(X: Any, y: Any, populations: Any, **options: Any) -> Path:
    """For each λ, minimise Σ_c ‖y_c − b_c − X_c β_c‖² / 2n + λ Σⱼ [(1 − a) ‖βⱼ‖₂ + a ‖βⱼ‖₁].

    Each population c, a label per row, has its own intercept and coefficients; βⱼ holds column
    j's for all of them, times the column's overall standard deviation if `standardize`. a is
    `sparsity`: at its default of 0 a column is in or out for all populations together. `coef` is
    λ by population (`outputs`) by column. The other options are those of `elastic_net`: lambdas,
    penalty_factors, weights, offset, standardize, n_lambdas, lambda_min_ratio and tolerance.
    """
    problem, lambdas = _with_grid(_population_problem, X, y, populations, **options)
    return problem.path(lambdas)


def population_lasso_cv(
    X: Any,
    y: Any,
    populations: Any,
    folds: Any = 10,
    *,
    fold_groups: Any = None,
    stop_early: bool = False,
    threads: int | None = None,
    seed: int = 1,
    **options: Any,
) -> CrossValidation:
    """`population_lasso`, cross-validated as in `elastic_net_cv`, with each population divided
    evenly among the folds."""
    return cross_validate(
        *_with_grid(_population_problem, X, y, populations, **options),
        folds=folds,
        strata=None,
        fold_groups=fold_groups,
        seed=seed,
        threads=threads,
        stop_early=stop_early,
    )


def _with_grid(build: Any, *arguments: Any, **options: Any) -> tuple[PathProblem, Any]:
    grid = [options.pop(name, default) for name, default in _GRID_OPTIONS.items()]
    problem = build(*arguments, **options)
    return problem, problem.grid(*grid)


def _group_problem(
    X: Any,
    y: Any,
    groups: Any,
    *,
    family: str = "gaussian",
    sparsity: float = 0.0,
    penalty_factors: Any = None,
    weights: Any = None,
    offset: Any = None,
    standardize: bool = True,
    tolerance: float = 1e-6,
) -> PathProblem:
    data = read_data(X, y, family, weights, offset, standardize)
    count, share = len(data.design.means), inputs.as_share(sparsity, "sparsity")
    group: Ints = np.arange(count)
    if groups is not None:
        group = inputs.as_labels(groups, "groups", count, "columns of X")[1]
    widths = np.sqrt(np.bincount(group))
    factors = inputs.as_weights(penalty_factors, "penalty_factors", len(widths), "groups")
    penalty = SparseGroup(group, factors, widths, share, 1 - share, 0.0)
    return PathProblem(data, penalty, "Group lasso", tolerance)


def _population_problem(
    X: Any,
    y: Any,
    populations: Any,
    *,
    sparsity: float = 0.0,
    penalty_factors: Any = None,
    weights: Any = None,
    offset: Any = None,
    standardize: bool = True,
    tolerance: float = 1e-6,
) -> PathProblem:
    data = read_data(X, y, "gaussian", weights, offset, standardize)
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
