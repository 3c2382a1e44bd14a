"""Lasso, ridge and elastic net, with glmnet's objective and scaling."""

from typing import Any

from locusfit.regression.penalised import inputs
from locusfit.regression.penalised.cross_validation import cross_validate
from locusfit.regression.penalised.path import CrossValidation, Path
from locusfit.regression.penalised.penalties import SparseGroup
from locusfit.regression.penalised.problem import Data, PathProblem, read_data


def elastic_net(
    X: Any,
    y: Any,
    l1_ratio: float = 0.5,
    family: str = "gaussian",
    lambdas: Any = None,
    penalty_factors: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    standardize: bool = True,
    grouped: bool | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    tolerance: float = 1e-6,
) -> Path:
    """For each λ, minimise Σ wᵢ lossᵢ + λ Σ vⱼ (a |sⱼβⱼ| + (1 − a) (sⱼβⱼ)² / 2c).

    a is `l1_ratio`: 1 for the lasso, 0 for ridge. The `weights` w are scaled to sum to 1, and the
    `penalty_factors` v to a mean of 1; a factor of 0 leaves a column unpenalised. sⱼ is the
    column's standard deviation, or 1 without `standardize`. c is the standard deviation of one
    Gaussian response, and otherwise 1. The intercept is never penalised.

    X is an array, a frame or a SciPy sparse matrix. `family` is gaussian, binomial, multinomial or
    poisson. With `grouped`, a column is in or out for all outputs together: the default for
    several Gaussian responses, but not for classes.

    Without `lambdas`, there are `n_lambdas` from the first that selects nothing down to
    `lambda_min_ratio` of it: 0.01, or 0.0001 with more rows than coefficients. Every fit has a
    certificate of at most `tolerance`, or ConvergenceError is raised.
    """
    data = read_data(X, y, family, weights, offset, standardize)
    problem = _problem(data, l1_ratio, penalty_factors, grouped, tolerance)
    return problem.path(problem.grid(lambdas, n_lambdas, lambda_min_ratio))


def elastic_net_cv(
    X: Any,
    y: Any,
    l1_ratio: float = 0.5,
    folds: Any = 10,
    *,
    family: str = "gaussian",
    lambdas: Any = None,
    penalty_factors: Any = None,
    weights: Any = None,
    offset: Any = None,
    standardize: bool = True,
    grouped: bool | None = None,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    tolerance: float = 1e-6,
    strata: Any = None,
    fold_groups: Any = None,
    stop_early: bool = False,
    threads: int | None = None,
    seed: int = 1,
) -> CrossValidation:
    """`elastic_net`, with each λ scored on held-out rows.

    `folds` is a count or a label per row. Random folds each get their share of the `strata` (by
    default the classes), and keep each of the `fold_groups`, such as a family, together. Each fold
    standardises on its own training rows. With `stop_early`, the path ends once the held-out loss
    is clearly past its minimum. Folds run on `threads` cores, by default all.
    """
    data = read_data(X, y, family, weights, offset, standardize)
    problem = _problem(data, l1_ratio, penalty_factors, grouped, tolerance)
    return cross_validate(
        problem,
        problem.grid(lambdas, n_lambdas, lambda_min_ratio),
        folds=folds,
        strata=strata,
        fold_groups=fold_groups,
        seed=seed,
        threads=threads,
        stop_early=stop_early,
    )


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
