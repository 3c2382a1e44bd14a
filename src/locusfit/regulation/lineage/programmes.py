"""Each module's regulatory programme, with penalties judged on held-out cell types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.regression.penalised.tree import Tree
from locusfit.regression.penalised.tree_fused import TreeFit, tree_fused_lasso, tree_lambda_max

LAMBDAS = (0.05, 0.0125)  # shares of the smallest lambda that selects nothing
FUSIONS = (np.inf, 100.0, 30.0, 10.0)  # multiples of lambda
FOLDS = 5
TIE = 0.05  # of the variance; a mean over a few modules is uncertain by about 0.01
_TOLERANCE, _HELD_OUT_TOLERANCE = 1e-4, 1e-3


class Setting(NamedTuple):
    lam: float
    fusion: float


@dataclass(frozen=True, eq=False)
class Learner:
    """`activity` is nodes by regulators. `folds` is -1 at the nodes that were not measured."""

    activity: Floats
    tree: Tree
    folds: Ints

    @property
    def measured(self) -> Bools:
        return self.folds >= 0

    def fit(self, profile: Floats, setting: Setting) -> TreeFit:
        return self._fit(profile, setting, self.measured, None, _TOLERANCE)

    def held_out(self, profile: Floats, settings: Sequence[Setting]) -> dict[Setting, Floats]:
        """Each measured node's value, by the weights of its nearest training ancestor."""
        predicted = {setting: np.full(len(profile), np.nan) for setting in settings}
        for fold in range(self.folds.max() + 1):
            hidden, fit = self.folds == fold, None
            for setting in settings:
                fit = None if np.isinf(setting.fusion) else fit
                fit = self._fit(profile, setting, self.measured & ~hidden, fit, _HELD_OUT_TOLERANCE)
                predicted[setting][hidden] = fit.predict(self.activity)[hidden]
        return predicted

    def _fit(
        self, profile: Floats, setting: Setting, seen: Bools, start: TreeFit | None, gap: float
    ) -> TreeFit:
        largest = tree_lambda_max(self.activity, profile, self.tree, observed=seen)
        lam = setting.lam * (largest or 1.0)
        if start is None:
            empty = tree_fused_lasso(
                self.activity, profile, self.tree, 2 * largest + 1, np.inf, observed=seen
            )
            shared = _shared_weights(self.activity[seen], profile[seen], lam * len(profile))
            start = replace(empty, coef=np.broadcast_to(shared, self.activity.shape))
        return tree_fused_lasso(
            self.activity, profile, self.tree, lam, setting.fusion * lam,
            observed=seen, start=start, tolerance=gap,
        )  # fmt: skip


def _shared_weights(activity: Floats, profile: Floats, penalty: float) -> Floats:
    """Complete fusion of one tree is a small elastic net, solved here by Newton steps on its dual.

    It is only a start, which the tree solver certifies, but it saves thousands of descent steps.
    """

    def weights_at(residual: Floats) -> Floats:
        pull = residual @ activity / penalty
        return pull - pull.clip(-1, 1)

    def dual(residual: Floats) -> float:
        weights = weights_at(residual)
        return float(residual @ (residual / 2 - profile) + penalty * weights @ weights / 2)

    residual = np.zeros(len(profile))
    for _ in range(100):
        weights = weights_at(residual)
        slope = residual - profile + activity @ weights
        if np.abs(slope).max() < 1e-9:
            break
        used = activity[:, weights != 0]
        curvature = used.T @ used + penalty * np.eye(used.shape[1])
        step, before = slope - used @ np.linalg.solve(curvature, slope @ used), dual(residual)
        while dual(residual - step) > before - 1e-4 * (slope @ step) + 1e-12:
            step /= 2
        residual -= step
    return weights_at(residual)


def draw_folds(measured: Bools, seed: int) -> Ints:
    folds = np.full(len(measured), -1)
    folds[measured] = np.random.default_rng(seed).permutation(measured.sum()) % FOLDS
    return folds


def error(profile: Floats, predicted: Floats) -> float:
    """A share of the variance, since a profile is standardised."""
    return float(np.nanmean((profile - predicted) ** 2))


def beats(profile: Floats, predicted: Floats, rival: Floats) -> bool:
    """By more than the standard error of the difference, over cell types."""
    gains = (profile - rival) ** 2 - (profile - predicted) ** 2
    gains = gains[~np.isnan(gains)]
    margin = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(margin, 0.01 * error(profile, rival)))


def choose(errors: dict[Setting, float]) -> Setting:
    """The least fusion that ties with the best error, and then the best lambda.

    Where both predict as well, weights that may vary favour a lineage's own regulators over
    those that merely mirror it across the whole tree.
    """
    tied = [setting for setting, value in errors.items() if value <= min(errors.values()) + TIE]
    return min(tied, key=lambda setting: (setting.fusion, errors[setting]))
