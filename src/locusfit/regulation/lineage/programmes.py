"""Each module's regulatory programme, with penalties judged on held-out cell types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.regression.penalised.tree import Tree
from locusfit.regression.penalised.tree_fused import TreeFit, tree_fused_lasso, tree_lambda_max

LAMBDAS = (0.05, 0.0125)  # shares of the smallest lambda that selects nothing
FUSIONS = (np.inf, 100.0, 30.0, 10.0)  # multiples of lambda
FOLDS = 5
_HELD_OUT_TOLERANCE = 1e-3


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
        complete = Setting(setting.lam, np.inf)
        start = self._fit(profile, complete, self.measured, None, _HELD_OUT_TOLERANCE)
        return self._fit(profile, setting, self.measured, start, 1e-6)

    def held_out(self, profile: Floats, settings: Sequence[Setting]) -> dict[Setting, Floats]:
        """Each measured node's value, by the weights of its nearest training ancestor."""
        predicted = {setting: np.full(len(profile), np.nan) for setting in settings}
        for fold in range(self.folds.max() + 1):
            hidden, fit = self.folds == fold, None
            for setting in settings:
                fit = self._fit(profile, setting, self.measured & ~hidden, fit, _HELD_OUT_TOLERANCE)
                predicted[setting][hidden] = fit.predict(self.activity)[hidden]
        return predicted

    def _fit(
        self, profile: Floats, setting: Setting, seen: Bools, start: TreeFit | None, gap: float
    ) -> TreeFit:
        largest = tree_lambda_max(self.activity, profile, self.tree, observed=seen)
        lam = setting.lam * (largest or 1.0)
        return tree_fused_lasso(
            self.activity, profile, self.tree, lam, setting.fusion * lam,
            observed=seen, start=start, tolerance=gap,
        )  # fmt: skip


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
