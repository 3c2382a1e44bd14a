"""A penalised problem: checked data, a loss and a penalty, and the choice of a solver for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.caching import cached_property
from locusfit.errors import InputError
from locusfit.regression.numeric import as_floats
from locusfit.regression.penalised import gaussian, inputs
from locusfit.regression.penalised.design import ScaledDesign
from locusfit.regression.penalised.losses import ByPopulation, GaussianLoss, Loss
from locusfit.regression.penalised.path import PenalisedPath
from locusfit.regression.penalised.penalties import Penalty, SparseGroup
from locusfit.regression.penalised.solver import PathSegment, Solver, WorkingSetSolver

MOST_FITTED_VALUES = 10_000_000  # held at once by one solver
# Up to either size, products from the data cost less than keeping a Gram matrix.
MOST_WIDE_ROWS = 1000
MOST_WIDE_ENTRIES = 500_000


@dataclass(frozen=True)
class Data:
    design: ScaledDesign
    loss: Loss
    offset: Floats
    has_offset: bool
    names: tuple[str, ...] | None
    outputs: tuple[Any, ...] | None


def read_data(X: Any, y: Any, family: str, weights: Any, offset: Any, standardize: bool) -> Data:
    matrix, names = inputs.as_matrix(X)
    n = matrix.shape[0]
    if n < 2:
        raise InputError(f"At least 2 rows are needed, but X has {n} (n_samples = {n}).")
    loss, outputs = inputs.as_response(y, family, n)
    design = ScaledDesign.of(
        matrix, inputs.as_weights(weights, "weights", n, "rows of X"), standardize
    )
    if not np.isfinite(design.sds).all():
        inputs.require_finite(matrix, "X", names)
        raise InputError("X has values too large to square. Rescale it first.")
    if design.is_dense and np.any(np.abs(design.means) * (design.factors > 0) > 1e4 * design.sds):
        design = design.recentred()
    shifts = inputs.as_offset(offset, loss.y.shape)
    unseen = loss.unseen(design.weights)
    if unseen is not None:
        cause = f"class {outputs[unseen]}" if outputs else "a count above zero"
        raise InputError(f"No row with a positive weight has {cause}.")
    return Data(design, loss, shifts, offset is not None, names, outputs)


@dataclass(frozen=True)
class PathProblem:
    data: Data
    penalty: Penalty
    title: str
    tolerance: float

    def __post_init__(self) -> None:
        if not 1e-12 <= self.tolerance < 1:
            raise InputError(f"tolerance must be between 1e-12 and 1, not {self.tolerance}.")

    @cached_property
    def whole(self) -> Solver:
        """The solver for all rows."""
        return self.solver(self.data.design.weights)

    @cached_property
    def distinct(self) -> gaussian.MergedColumns:
        assert isinstance(self.penalty, SparseGroup)
        return gaussian.MergedColumns.of(self.data.design, self.penalty.factors)

    @cached_property
    def redundant(self) -> Bools | None:
        """Copies of earlier columns, under a norm that gains nothing by sharing between them."""
        design, penalty = self.data.design, self.penalty
        columns = np.arange(len(design.means))
        if not (isinstance(penalty, SparseGroup) and design.is_dense):
            return None
        if penalty.ridge or len(penalty.factors) < len(columns):
            return None
        return design.representatives(penalty.factors[penalty.group])[0] != columns

    def prepare_for_folds(self) -> None:
        """Build what the folds share, before any thread needs it."""
        if isinstance(self.whole, gaussian.TallSolver):
            self.whole.prepare_for_folds()

    def solver(self, weights: Floats) -> Solver:
        """For the rows' own weights, or for a fold's: those with some set to zero, summing to 1."""
        design, loss, offset = self.data.design, self.data.loss, self.data.offset
        penalty, (n, p), is_whole = self.penalty, design.matrix.shape, weights is design.weights
        if type(loss) is GaussianLoss and loss.y.shape[1] == 1 and isinstance(penalty, SparseGroup):
            # glmnet scales y to unit variance, which divides the ridge term by its deviation.
            target = (loss.y - offset)[:, 0]
            spread = float(np.sqrt(weights @ (target - weights @ target) ** 2))
            penalty = replace(penalty, ridge=penalty.ridge / (spread or 1.0))
            parts = (design, weights, loss, offset, penalty, self.tolerance)
            if penalty.norm or len(penalty.factors) < p or not design.factors.any():
                pass
            elif (
                penalty.l1
                and design.is_dense
                and (n <= MOST_WIDE_ROWS or n * p <= MOST_WIDE_ENTRIES)
            ):
                return gaussian.WideSolver(*parts).use(self.distinct)
            elif penalty.l1:
                whole = None if is_whole else self.whole
                assert whole is None or isinstance(whole, gaussian.TallSolver)
                return gaussian.TallSolver(*parts).use(whole)
            elif design.is_dense and not penalty.free.any() and min(n, p) <= 5000:
                return gaussian.RidgeSolver(*parts)
        own = design if is_whole else design.reweighted(weights)
        return WorkingSetSolver(own, loss, offset, penalty, self.tolerance, self.redundant)

    def grid(self, lambdas: Any, count: int, min_ratio: float | None) -> Floats:
        """The given λ from the largest down, or a geometric sequence from λ_max."""
        design, loss = self.data.design, self.data.loss
        if lambdas is not None:
            given = as_floats(lambdas, "lambdas").ravel()
            if not len(given) or not np.isfinite(given).all() or given.min() < 0:
                raise InputError("lambdas must be one or more finite numbers, none negative.")
            if given.min() == 0 and np.count_nonzero(design.factors) >= len(design.weights):
                raise InputError("With more columns than rows, lambda must be above zero.")
            return np.sort(given)[::-1].copy()
        if min_ratio is None:
            min_ratio = 1e-4 if len(loss.y) > len(design.means) * loss.y.shape[1] else 0.01
        if count < 1 or not 0 < min_ratio < 1:
            raise InputError("n_lambdas must be at least 1, and lambda_min_ratio between 0 and 1.")
        used = (loss.y - self.data.offset)[design.weights > 0]
        used = used.sum(axis=1) if isinstance(loss, ByPopulation) else used
        if isinstance(loss, GaussianLoss) and (used == used[0]).all():
            raise InputError("y is constant, so there is nothing to explain.")
        if not design.factors[~self.penalty.free].any():
            raise InputError("Every penalised column of X is constant.")
        return (self.whole.lambda_max() or 1.0) * min_ratio ** np.linspace(0, 1, count)

    def segments(self, solver: Solver, lambdas: Floats, keep_coef: bool) -> Iterator[PathSegment]:
        size = max(1, MOST_FITTED_VALUES // self.data.offset.size)
        for start in range(0, len(lambdas), size):
            yield from solver.solve(lambdas[start : start + size], keep_coef)

    def path(self, lambdas: Floats) -> PenalisedPath:
        data, design, weights = self.data, self.data.design, self.data.design.weights
        coefs, centres, deviances, certificates, kinds = [], [], [], [], []
        for segment in self.segments(self.whole, lambdas, True):
            assert segment.coef is not None
            coefs.append(segment.coef.transpose(0, 2, 1))
            centres.append(weights @ (segment.eta - data.offset))
            deviances.append(data.loss.values(segment.eta) @ weights)
            certificates.append(segment.certificate)
            kinds.append(segment.kind)
        coef = coefs[0] if len(coefs) == 1 else np.concatenate(coefs)
        coef *= design.factors
        intercept = np.concatenate(centres) - coef @ (design.means + design.removed)
        if data.loss.name == "multinomial":
            intercept -= intercept.mean(axis=1, keepdims=True)
        by_population = isinstance(data.loss, ByPopulation)
        null, single = self._null_loss(), coef.shape[1] == 1 and not by_population
        return PenalisedPath(
            lambdas=lambdas,
            intercept=intercept[:, 0] if single else intercept,
            coef=coef[:, 0] if single else coef,
            deviance_ratio=1 - np.concatenate(deviances) / null if null else 0 * lambdas,
            null_deviance=2 * null * len(weights),
            certificate=np.concatenate(certificates),
            certificate_kind=", then ".join(dict.fromkeys(kinds)),
            family=data.loss.name,
            penalty=self.title,
            n=len(weights),
            column_sds=design.sds,
            names=data.names,
            outputs=data.outputs,
            has_offset=data.has_offset,
            by_population=by_population,
        )

    def _null_loss(self) -> float:
        """The mean loss with intercepts alone."""
        data, weights = self.data, self.data.design.weights
        eta: Floats = data.offset + data.loss.start(weights, data.offset)
        if data.has_offset and data.loss.name in ("binomial", "multinomial"):
            constant = ScaledDesign.of(np.zeros((len(weights), 1)), weights, True)
            penalty = SparseGroup.by_column(np.ones(1), 1, 0, 0)
            eta = WorkingSetSolver(constant, data.loss, data.offset, penalty, self.tolerance).eta
        return float(weights @ data.loss.values(eta))
