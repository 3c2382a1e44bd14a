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


class Setting(NamedTuple):
    lam: float
    fusion: float


@dataclass(frozen=True, eq=False)
class Trial:
    """A setting's fit in each fold. `losses` are the squared errors of the measured nodes."""

    setting: Setting
    fits: Sequence[TreeFit]
    predicted: Floats
    losses: Floats

    @property
    def error(self) -> float:
        """A share of the variance, since a profile is standardised."""
        return float(self.losses.mean())

    def ties(self, best: "Trial") -> bool:
        """Within one standard error of the best error.

        The standard error of the difference would not do: it grows with a single gross error.
        """
        return self.error <= best.error + _standard_error(best.losses)

    def beats(self, rival: "Trial") -> bool:
        """By more than the standard error of the difference, and by 1%."""
        gains = rival.losses - self.losses
        return bool(gains.mean() > max(_standard_error(gains), 0.01 * rival.error))


@dataclass(frozen=True, eq=False)
class Programme:
    """`errors` are held-out: without fusion, with the chosen fusion, and with complete fusion."""

    profile: Floats
    fit: TreeFit
    setting: Setting
    held_out: Floats
    errors: Sequence[float]
    has_switches: bool


@dataclass(frozen=True, eq=False)
class Learner:
    """`activity` is nodes by regulators. `folds` is -1 at the nodes that were not measured."""

    activity: Floats
    tree: Tree
    folds: Ints

    @property
    def measured(self) -> Bools:
        return self.folds >= 0

    def programme(self, profile: Floats, lam: float, fusion: float | None) -> Programme:
        complete, chosen = self.choose(profile, lam, fusion)
        unfused = self._try(profile, Setting(lam, 0.0))
        fit = self._fit(profile, chosen.setting, self.measured, chosen.fits[0])
        errors = unfused.error, chosen.error, complete.error
        return Programme(
            profile, fit, chosen.setting, chosen.predicted, errors, chosen.beats(complete)
        )

    def choose(self, profile: Floats, lam: float, fusion: float | None) -> tuple[Trial, Trial]:
        """Complete fusion, and the given one or else the least that predicts as well as any.

        Where both predict as well, weights that may vary favour a lineage's own regulators over
        those that merely mirror it across the whole tree.
        """
        complete = best = chosen = self._try(profile, Setting(lam, FUSIONS[0]))
        if fusion is not None:
            return complete, self._try(profile, Setting(lam, fusion), complete)
        for looser in FUSIONS[1:]:
            trial = self._try(profile, Setting(lam, looser), chosen)
            if not trial.ties(best):
                break
            chosen, best = trial, trial if trial.error < best.error else best
        return complete, chosen

    def _try(self, profile: Floats, setting: Setting, start: Trial | None = None) -> Trial:
        """Predict each measured node by the weights of its nearest training ancestor."""
        predicted, fits = np.full(len(profile), np.nan), []
        for fold in range(FOLDS):
            hidden, near = self.folds == fold, start.fits[fold] if start else None
            fits.append(self._fit(profile, setting, self.measured & ~hidden, near))
            predicted[hidden] = fits[-1].predict(self.activity)[hidden]
        return Trial(setting, fits, predicted, (profile - predicted)[self.measured] ** 2)

    def _fit(
        self, profile: Floats, setting: Setting, seen: Bools, start: TreeFit | None
    ) -> TreeFit:
        problem = self.activity, profile, self.tree
        lam = setting.lam * (tree_lambda_max(*problem, observed=seen) or 1.0)
        return tree_fused_lasso(*problem, lam, setting.fusion * lam, observed=seen, start=start)


def draw_folds(measured: Bools, seed: int) -> Ints:
    folds = np.full(len(measured), -1)
    folds[measured] = np.random.default_rng(seed).permutation(measured.sum()) % FOLDS
    return folds


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))
