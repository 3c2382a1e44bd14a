"""Exact elastic-net paths for one Gaussian response, certified by the duality gap.

A fold is the whole design with some weights set to zero. It keeps the whole design's scale and
moves its own standardisation into the penalty, so folds share the columns and never copy them.
"""

from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.kernels.active_set import Quadratic, active_set_path, workspace
from locusfit.regression.penalised.design import ScaledDesign, moments
from locusfit.regression.penalised.losses import Loss
from locusfit.regression.penalised.penalties import SparseGroup
from locusfit.regression.penalised.solver import GAP, PathSegment, WorkingSetSolver
from locusfit.regression.penalised.steps import gram_quadratic

MOST_ACTIVE = 2500
MOST_ROW_ENTRIES = 100_000_000
LAMBDAS_PER_CHECK = 25
# A column this close to entering joins the working set along with those that must.
NEARLY_ENTERING = 0.85

Attempt = tuple[Floats, Floats, Floats]  # coefficients, residuals and gaps of the λ that succeeded


class GaussianSolver:
    """What the fast methods share. Any λ that they cannot certify goes to the general solver."""

    def __init__(
        self,
        design: ScaledDesign,
        weights: Floats,
        loss: Loss,
        offset: Floats,
        penalty: SparseGroup,
        tolerance: float,
    ) -> None:
        self.design, self.weights, self.loss, self.offset = design, weights, loss, offset
        self.penalty, self.tolerance = penalty, tolerance
        self.target = (loss.y - offset)[:, 0]
        self.target = self.target - self.target[weights.argmax()]
        self.target -= weights @ self.target
        self.total = float(weights @ self.target**2)
        self.coef = np.zeros(len(design.means))
        self.handed_over = False

    @cached_property
    def own_design(self) -> ScaledDesign:
        whole = self.weights is self.design.weights
        return self.design if whole else self.design.reweighted(self.weights)

    @cached_property
    def general(self) -> WorkingSetSolver:
        return WorkingSetSolver(
            self.own_design, self.loss, self.offset, self.penalty, self.tolerance
        )

    @cached_property
    def null_pull(self) -> Floats:
        if self.penalty.free.any():
            return -self.general.null_gradient[:, 0]
        return self.own_design.correlate((self.weights * self.target)[:, None])[:, 0]

    def lambda_max(self) -> float:
        return self.penalty.lambda_max(self.null_pull[:, None])

    def solve(self, lambdas: Floats, keep_coef: bool) -> list[PathSegment]:
        segments = []
        if not self.handed_over and lambdas[0] > 0:
            coef, residuals, gaps = self._attempt(lambdas[lambdas > 0], keep_coef)
            eta = np.subtract(self.loss.y, residuals[:, :, None])
            if len(gaps):
                segments = [PathSegment(eta, gaps, GAP, coef[:, :, None] if keep_coef else None)]
            lambdas = lambdas[len(gaps) :]
        if len(lambdas):
            if not self.handed_over:
                own = self.own_design.factors
                raw = self.coef * self.design.factors * (own > 0)
                self.general.start_from((raw / np.where(own > 0, own, 1))[:, None])
                self.handed_over = True
            segments += self.general.solve(lambdas, keep_coef)
        return segments

    def _attempt(self, lambdas: Floats, keep_coef: bool) -> Attempt:
        raise NotImplementedError

    def _levels(self, factors: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """l1 and l2 weights for columns with these variances here. Constants never enter."""
        units = np.sqrt(variances) if self.design.standardize else 1.0
        l1 = np.where(variances > 0, self.penalty.l1 * factors * units, np.inf)
        return l1, self.penalty.ridge * factors * units**2


@dataclass(frozen=True)
class MergedColumns:
    """The design with identical columns merged, laid out for the kernel."""

    kept: Ints
    copies: Ints  # how many columns each kept one stands for
    rows: Floats  # padded with zeros to a whole number of vector registers
    rough_rows: Floats
    row_length: float
    sharers: Ints  # every column, the place of its representative, and its sign
    places: Ints
    signs: Floats

    @classmethod
    def of(cls, design: ScaledDesign, factors: Floats) -> "MergedColumns":
        first, signs = design.representatives(factors)
        sharers = np.flatnonzero(design.factors > 0)
        kept, places, copies = np.unique(first[sharers], return_inverse=True, return_counts=True)
        rows = design.rows_of(kept, np.zeros((len(kept), -(-len(design.weights) // 32) * 32)))
        length = float(np.sqrt(np.einsum("ji,ji->j", rows, rows).max(initial=1e-300)))
        rough = np.multiply(rows, 1 / length, out=np.empty(rows.shape, np.float32))
        return cls(kept, copies, rows, rough, length, sharers, places, signs[sharers])


class WideSolver(GaussianSolver):
    """For few rows: the whole path in one compiled call, with products taken from the data."""

    def use(self, distinct: MergedColumns) -> "WideSolver":
        self.distinct = distinct
        weights, target = np.zeros((2, distinct.rows.shape[1]))
        weights[: len(self.target)], target[: len(self.target)] = self.weights, self.target
        means, variances = moments(distinct.rows.T, weights)
        self.l1, l2 = self._levels(self.penalty.factors[distinct.kept], variances)
        self.l2 = l2 / distinct.copies  # m copies of b / m pay 1 / m of the ridge
        rows = (distinct.rows, distinct.rough_rows, distinct.row_length)
        self.quadratic = Quadratic(*rows, target, weights, means, variances, self.total)
        self.beta = np.zeros(len(means))
        return self

    def _attempt(self, lambdas: Floats, keep_coef: bool) -> Attempt:
        n, p = len(self.target), len(self.beta)
        most = MOST_ACTIVE if self.penalty.ridge else n + 1 + int((self.l1 == 0).sum())
        betas = np.zeros((len(lambdas) * keep_coef, p))
        residuals, gaps = np.empty((len(lambdas), n)), np.empty(len(lambdas))
        work = workspace(self.quadratic, min(p, most))
        done = active_set_path(
            self.quadratic, work, self.l1, self.l2, lambdas, self.tolerance,
            self.beta, betas, residuals, gaps,
        )  # fmt: skip
        if done < len(lambdas):
            self.coef = self._spread(self.beta[None])[0]
        return self._spread(betas[:done]) if keep_coef else betas, residuals[:done], gaps[:done]

    def _spread(self, betas: Floats) -> Floats:
        """Copies share equally under a ridge. Under the lasso the first takes all, as in glmnet."""
        distinct, coef = self.distinct, np.zeros((len(betas), len(self.coef)))
        used = np.asarray(betas.any(axis=0))
        if self.penalty.ridge:
            shared = used[distinct.places]
            places = distinct.places[shared]
            shares = distinct.signs[shared] / distinct.copies[places]
            coef[:, distinct.sharers[shared]] = betas[:, places] * shares + 0.0
        else:
            coef[:, distinct.kept[used]] = betas[:, used]
        return coef


class TallSolver(GaussianSolver):
    """For many rows or sparse data: a run of λ is solved on the Gram matrix of a working set,
    then checked against every column with one matrix product."""

    def use(self, whole: "TallSolver | None") -> "TallSolver":
        """A fold starts from the working set of the `whole` fit, less its held-out rows."""
        own, factors = self.own_design, self.design.factors
        self.means = (own.means - self.design.means) * factors
        self.variances = (own.sds * factors * (own.factors > 0)) ** 2
        self.l1, self.l2 = self._levels(self.penalty.factors, self.variances)
        self.columns: Ints = np.empty(0, np.int64)
        self.chunks: list[Floats] = []
        self.gram: Floats = np.empty((0, 0))
        self.products: Floats = np.empty(0)
        self.foreseen = 0.0 if whole is None else whole.reached
        self.reached: float = np.inf
        self.history: list[tuple[float, Floats]] = []
        if whole is not None and whole.chunks:
            self._subtract_held_out(whole)
        elif whole is not None:
            self._extend(whole.columns)
        self._extend(np.setdiff1d(np.flatnonzero(self.l1 == 0), self.columns))
        return self

    def prepare_for_folds(self) -> None:
        """With most of the Gram matrix known, the rest is cheaper than each fold's additions."""
        if len(self.coef) / 2 < len(self.columns) and len(self.coef) <= self.most_columns:
            self._extend(np.setdiff1d(np.arange(len(self.coef)), self.columns))

    @property
    def most_columns(self) -> int:
        room = MOST_ROW_ENTRIES // len(self.target)
        return min(2 * MOST_ACTIVE, room) if self.design.is_dense else 2 * MOST_ACTIVE

    def _subtract_held_out(self, whole: "TallSolver") -> None:
        self.columns, self.chunks = whole.columns, list(whole.chunks)
        out = np.flatnonzero(self.weights == 0)
        held = np.vstack([chunk.take(out, axis=1) for chunk in self.chunks])
        kept_share = whole.weights[self.weights > 0].sum()
        # One product removes both the held-out rows and the shift of the means.
        shift = self.means[self.columns, None] * np.sqrt(kept_share)
        held = np.hstack([held * np.sqrt(whole.weights[out]), shift])
        self.gram = held @ held.T
        np.subtract(whole.gram, self.gram, out=self.gram)
        self.gram /= kept_share
        self.products = np.concatenate([c @ (self.weights * self.target) for c in self.chunks])

    def _extend(self, columns: Ints) -> None:
        if not len(columns):
            return
        if not self.design.is_dense:
            self._extend_sparse(columns)
            return
        rows = scaled = self.design.rows_of(columns)
        if self.weights is self.design.weights and np.ptp(self.weights) == 0:
            corner, share = rows @ rows.T, self.weights[0]
        else:
            scaled, roots, share = rows - self.means[columns, None], np.sqrt(self.weights), 1.0
            scaled *= roots
            corner = scaled @ scaled.T
            scaled *= roots
        side = np.vstack([np.empty((0, len(columns))), *(c @ scaled.T for c in self.chunks)])
        side *= share
        corner *= share
        self.gram = np.block([[self.gram, side], [side.T, corner]])
        self.products = np.concatenate([self.products, scaled @ self.target * share])
        self.columns = np.concatenate([self.columns, columns])
        self.chunks.append(rows)

    def _extend_sparse(self, columns: Ints) -> None:
        """Products are taken before centring, so no column is ever made dense."""
        old, self.columns = len(self.columns), np.concatenate([self.columns, columns])
        matrix, means, factors = self.design.matrix, self.own_design.means, self.design.factors
        weighted = matrix[:, columns] * self.weights[:, None]
        block = (matrix[:, self.columns].T @ weighted).toarray()
        block -= np.outer(means[self.columns], means[columns])
        block *= np.outer(factors[self.columns], factors[columns])
        self.gram = np.ascontiguousarray(np.block([[self.gram, block[:old]], [block.T]]))
        products = weighted.T @ self.target * factors[columns]
        self.products = np.concatenate([self.products, products])

    def _attempt(self, lambdas: Floats, keep_coef: bool) -> Attempt:
        coef = np.zeros((len(lambdas) * keep_coef, len(self.coef)))
        residuals, gaps = np.empty((len(lambdas), len(self.target))), np.empty(len(lambdas))
        done, failed = 0, False
        while done < len(lambdas) and len(self.columns) <= self.most_columns:
            foreseen = int((lambdas[done:] >= self.foreseen).sum()) if self.foreseen else 0
            run = lambdas[done : done + (foreseen or LAMBDAS_PER_CHECK)]
            if not failed and not foreseen and len(self.columns) < len(self.coef):
                self._admit(self._forecast(run[-1]))
            if len(self.columns) > len(self.coef) * 0.99:
                run = lambdas[done:]
            betas, run_residuals, run_gaps = self._solve_run(run)
            if not len(betas):
                break
            run = run[: len(betas)]
            pulls: Floats = np.zeros((len(run), len(self.coef)))
            if not self._gram_suffices(run, betas):
                pulls = self.design.correlate((run_residuals * self.weights).T).T
                run_gaps = self._gaps(run, betas, run_residuals, pulls)
            good = int(np.argmin(np.r_[run_gaps <= self.tolerance, False]))
            failed = good < len(run)
            if good:
                accepted = slice(done, done + good)
                residuals[accepted], gaps[accepted] = run_residuals[:good], run_gaps[:good]
                if keep_coef:
                    coef[accepted, self.columns] = betas[:good]
                self.coef[self.columns], self.reached = betas[good - 1], run[good - 1]
                self.history += [(run[i], pulls[i].copy()) for i in range(max(good - 2, 0), good)]
                done += good
            if failed and not self._admit(self._scores(pulls[good:], run[good:]).max(axis=0)):
                break
        return coef[:done], residuals[:done], gaps[:done]

    def _gram_suffices(self, run: Floats, betas: Floats) -> bool:
        """Whether the kernel's gaps cover every column, and the Gram matrix's rounding is too
        small to change them."""
        if len(self.columns) < len(self.coef):
            return False
        rounding = np.abs(self.gram.diagonal() - self.variances[self.columns]).max()
        error = (rounding + 1e-15 * self.variances.max()) * np.abs(betas).sum(axis=1).max()
        return error < 0.01 * self.tolerance * run[-1] * self.l1[self.l1 > 0].min()

    def _solve_run(self, run: Floats) -> Attempt:
        columns, betas = self.columns, np.zeros((len(run), len(self.columns)))
        gaps = np.zeros(len(run))
        if len(columns):
            model = gram_quadratic(self.gram, self.products, self.total)
            solved = active_set_path(
                model, workspace(model, len(columns)), self.l1[columns], self.l2[columns], run,
                0.1 * self.tolerance, self.coef[columns], betas, np.empty((0, 0)), gaps,
            )  # fmt: skip
            betas = betas[:solved]
        residuals, start = self.target + (betas @ self.means[columns])[:, None], 0
        if not self.design.is_dense:
            residuals -= self.design.subset(columns).times(betas.T).T
        for chunk in self.chunks:
            part = betas[:, start : start + len(chunk)]
            first = int(np.argmax(np.r_[part.any(axis=1), True]))
            residuals[first:] -= part[first:] @ chunk
            start += len(chunk)
        return betas, residuals, gaps[: len(betas)]

    def _scores(self, pulls: Floats, lambdas: Floats) -> Floats:
        """Each pull as a share of what holds its coefficient at zero."""
        return np.abs(pulls) / np.where(self.l1 > 0, self.l1, np.inf) / lambdas[:, None]

    def _forecast(self, lam: float) -> Floats:
        """Scores at a later λ: pulls are linear in λ until the active set changes."""
        if len(self.history) < 2 or self.history[-1][0] == self.history[-2][0]:
            return self._scores(self.null_pull[None], np.array([lam]))[0]
        (before, old), (last, new) = self.history = self.history[-2:]
        pull = new + (new - old) * (lam - last) / (last - before)
        return self._scores(pull[None], np.array([lam]))[0]

    def _admit(self, scores: Floats) -> bool:
        scores[self.columns] = 0
        candidates = np.flatnonzero(scores > NEARLY_ENTERING)
        room = max(128, len(self.columns))
        self._extend(np.sort(candidates[np.argsort(-scores[candidates], kind="stable")[:room]]))
        return len(candidates) > 0

    def _gaps(self, lambdas: Floats, betas: Floats, residuals: Floats, pulls: Floats) -> Floats:
        """The kernel's relative gap, from the true residuals and all the columns."""
        columns, net = self.columns, pulls.copy()
        ridge_pull = lambdas[:, None] * self.l2[columns] * betas
        net[:, columns] -= ridge_pull
        shrink = 1 / self._scores(net, lambdas).max(axis=1, initial=1)
        squares = residuals**2 @ self.weights + (ridge_pull * betas).sum(axis=1)
        penalty = lambdas * (np.abs(betas) @ np.nan_to_num(self.l1[columns], posinf=0))
        aligned = (net[:, columns] * betas).sum(axis=1)
        gap = 0.5 * (1 - shrink) ** 2 * squares + penalty - shrink * aligned
        return np.abs(gap) / (0.5 * squares + penalty + 1e-300)


class RidgeSolver(GaussianSolver):
    """Every λ from one eigendecomposition, of the smaller of the two Gram matrices."""

    @cached_property
    def decomposition(self) -> tuple[Floats, Floats, Floats, Floats]:
        rows = self.own_design.rows_of(np.arange(len(self.coef)))
        rows /= np.sqrt(self.penalty.factors)[:, None]
        scaled = rows * np.sqrt(self.weights)
        gram = scaled @ scaled.T if len(rows) <= len(self.target) else scaled.T @ scaled
        values, vectors = np.linalg.eigh(gram)
        return rows, scaled, np.maximum(values, 0), vectors

    def _attempt(self, lambdas: Floats, keep_coef: bool) -> Attempt:
        rows, scaled, values, vectors = self.decomposition
        ridge, target = self.penalty.ridge * lambdas[:, None], self.target * np.sqrt(self.weights)
        if len(rows) <= len(target):
            betas = (scaled @ target @ vectors / (values + ridge)) @ vectors.T
        else:
            betas = (target @ vectors / (values + ridge)) @ vectors.T @ scaled.T
        residuals = self.target - betas @ rows
        excess = (residuals * self.weights) @ rows.T - ridge * betas
        primal = residuals**2 @ self.weights + (ridge * betas**2).sum(axis=1)
        gaps = (excess**2 / ridge).sum(axis=1) / (primal + 1e-300)
        done = int(np.argmin(np.r_[gaps <= self.tolerance, False]))
        return betas[:done] / np.sqrt(self.penalty.factors), residuals[:done], gaps[:done]
