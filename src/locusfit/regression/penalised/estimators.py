"""scikit-learn estimators, for pipelines and searches. They need the `sklearn` extra."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from locusfit.arrays import Array, Floats
from locusfit.errors import InputError, import_extra
from locusfit.regression.penalised.elastic_net import elastic_net, elastic_net_cv
from locusfit.regression.penalised.group_lasso import group_lasso, group_lasso_cv

base: Any = import_extra("sklearn.base", "sklearn", "A scikit-learn estimator")
validation = import_extra("sklearn.utils.validation", "sklearn", "A scikit-learn estimator")
multiclass = import_extra("sklearn.utils.multiclass", "sklearn", "A scikit-learn estimator")


@dataclass(repr=False, eq=False, kw_only=True)
class _Penalised(base.BaseEstimator):
    """With `lam=None`, λ is the one with the least held-out loss, and `cv_` holds the search.

    `cv` is a number of folds, a fold label per row, or (train, test) pairs that partition the rows.
    """

    _functions: ClassVar[tuple[Any, Any]]
    lam: float | None = field(default=None, kw_only=False)
    standardize: bool = True
    n_lambdas: int = 100
    tolerance: float = 1e-6
    cv: Any = 10
    seed: int = 1
    threads: int | None = 1

    def _fit(self, X: Any, y: Any, family: str, sample_weight: Any) -> Self:
        fit, cross_validate = self._functions
        options = self.get_params() | {"family": family, "weights": sample_weight}
        lam, cv, seed, jobs = map(options.pop, ("lam", "cv", "seed", "threads"))
        if lam is None:
            folds = _fold_labels(cv, X, y)
            self.cv_ = cross_validate(X, y, folds=folds, seed=seed, threads=jobs, **options)
            self.path_, index = self.cv_.path, self.cv_.index_min
        else:
            self.path_, index = fit(X, y, lambdas=[lam], **options), 0
        self.lam_ = float(self.path_.lambdas[index])
        self.coef_, self.intercept_ = self.path_.coef[index], self.path_.intercept[index]
        self.certificate_ = float(self.path_.certificate[index])
        return self

    def _predict(self, X: Any, link: bool = False) -> Floats:
        validation.check_is_fitted(self)
        X = validation.validate_data(self, X, accept_sparse="csc", reset=False)
        return self.path_.predict(X, self.lam_, link=link)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _fold_labels(cv: Any, X: Any, y: Any) -> Any:
    splits = list(cv.split(X, y)) if hasattr(cv, "split") else cv
    if not isinstance(splits, list) or not isinstance(splits[0], tuple):
        return splits
    tested = np.concatenate([test for _, test in splits])
    complete = all(len(train) + len(test) == len(y) for train, test in splits)
    if not (complete and np.array_equal(np.sort(tested), np.arange(len(y)))):
        raise InputError("cv must test each row once, and train on all the other rows.")
    return np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])[np.argsort(tested)]


@dataclass(repr=False, eq=False, kw_only=True)
class _Regressor(base.RegressorMixin, _Penalised):
    family: str = "gaussian"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validation.validate_data(
            self, X, y, accept_sparse="csc", y_numeric=True, multi_output=self.family == "gaussian"
        )
        return self._fit(X, y, self.family, sample_weight)

    def predict(self, X: Any) -> Floats:
        return self._predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.family == "gaussian"
        tags.target_tags.positive_only = self.family == "poisson"
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetRegressor(_Regressor):
    """`elastic_net` for Gaussian responses, one or several, or with family="poisson" for counts."""

    _functions = (elastic_net, elastic_net_cv)
    l1_ratio: float = 0.5
    penalty_factors: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class GroupLassoRegressor(_Regressor):
    """`group_lasso`, with a group label for each column."""

    _functions = (group_lasso, group_lasso_cv)
    groups: Any = None
    sparsity: float = 0.0


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetClassifier(base.ClassifierMixin, _Penalised):
    """`elastic_net` for two classes (binomial) or more (multinomial)."""

    _functions = (elastic_net, elastic_net_cv)
    l1_ratio: float = 0.5
    grouped: bool = False
    penalty_factors: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validation.validate_data(self, X, y, accept_sparse="csc")
        multiclass.check_classification_targets(y)
        self.classes_ = np.unique(y)
        self._fit(X, y, "multinomial" if len(self.classes_) > 2 else "binomial", sample_weight)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def decision_function(self, X: Any) -> Floats:
        return self._predict(X, link=True)

    def predict_proba(self, X: Any) -> Floats:
        shares = self._predict(X)
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
