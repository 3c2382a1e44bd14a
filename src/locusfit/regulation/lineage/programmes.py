"""Each module's regulatory programme, with penalties judged on held-out cell types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.caching import cached_property
from locusfit.parallel import Workers
from locusfit.regression.penalised.tree import Tree
from locusfit.regression.penalised.tree_fused import TreeFit, tree_fused_lasso, tree_lambda_max

LAMBDAS = (0.05, 0.0125)  # shares of the smallest lambda that selects nothing
FUSIONS = (np.inf, 100.0, 40.0, 15.0)  # multiples of lambda
FOLDS = 5
BASELINE = 2.0  # the activity of a constant regulator, which lets a branch have its own level
_FEWEST_IN_BRANCH, _TWIG_COST = 4, 100.0
_FAR_WORSE = 2  # a ratio of errors
_FOLD_TOLERANCE = 1e-4  # far below the noise of a held-out error


@dataclass(frozen=True, eq=False)
class Programme:
    """`losses` are each measured node's squared error when held out, by column of `fit.tsv`.

    Their mean is a share of the variance, since a profile is standardised.
    """

    profile: Floats
    fit: TreeFit
    lam: float
    fusion: float
    held_out: Floats
    losses: dict[str, Floats]
    has_switches: bool


@dataclass(frozen=True, eq=False)
class Learner:
    """`activity` is nodes by regulators, then BASELINE. `folds` is -1 at unmeasured nodes."""

    activity: Floats
    tree: Tree
    folds: Ints

    @property
    def measured(self) -> Bools:
        return self.folds >= 0

    @cached_property
    def _stiffened(self) -> Tree:
        """Twigs keep their parent's weights, or each would find a regulator to fit its noise."""
        return self.tree.with_stiff_twigs(self.measured, _FEWEST_IN_BRANCH, _TWIG_COST)

    def without_tree(self) -> "Learner":
        """Under complete fusion it has one set of weights, however many roots the tree has."""
        count = len(self.folds)
        return replace(self, tree=Tree.from_edges(pairwise(range(count)), count))

    def shuffled(self, rng: np.random.Generator) -> "Learner":
        """With a tree of the same shape, whose measured cell types have changed places."""
        place = np.arange(len(self.folds))
        place[self.measured] = rng.permutation(place[self.measured])
        return replace(self, tree=Tree.from_edges(place[self.tree.edges].tolist(), len(place)))

    def predict(self, profile: Floats, lam: float, fusions: Sequence[float]) -> Floats:
        """Fusion by node: each, held out, by the weights that its neighbours give it.

        Once the error has become far worse, less fusion is not tried, and takes those predictions.
        """
        predicted = np.full((len(fusions), len(profile)), np.nan)
        fits: dict[int, TreeFit] = {}
        for k, fusion in enumerate(fusions):
            for fold in range(FOLDS):
                hidden = self.folds == fold
                fit = fits[fold] = self.fit(profile, lam, fusion, hidden, fits.get(fold))
                # So little fusion gives a hidden node no weights, so it takes its ancestor's.
                values = fit.fitted if fusion > 1 else fit.predict(self.activity)
                predicted[k:, hidden] = values[hidden]
            errors = self.losses(profile, predicted).mean(axis=1)
            if errors[k] > _FAR_WORSE * errors.min():
                break
        return predicted

    def losses(self, profiles: Floats, predicted: Floats) -> Floats:
        return (profiles - predicted)[..., self.measured] ** 2

    def fit(
        self,
        profile: Floats,
        lam: float,
        fusion: float,
        hidden: Bools | None = None,
        start: TreeFit | None = None,
    ) -> TreeFit:
        problem = self.activity, profile, self._stiffened
        seen = self.measured if hidden is None else self.measured & ~hidden
        lam *= tree_lambda_max(*problem, observed=seen) or 1.0
        tolerance = 1e-6 if hidden is None else _FOLD_TOLERANCE
        return tree_fused_lasso(
            *problem, lam, fusion * lam, observed=seen, start=start, tolerance=tolerance
        )


def fit_programmes(
    learner: Learner,
    profiles: Floats,
    lam: float,
    fusion: float | None,
    seed: int,
    workers: Workers,
) -> list[Programme]:
    """Fit each row of `profiles` along the tree, and score it beside the controls."""
    fusions = FUSIONS if fusion is None else (np.inf, fusion)
    modules, treeless = range(len(profiles)), learner.without_tree()

    def trials(m: int) -> tuple[Floats, Floats]:
        # A shuffle for each module, so that their mean does not rest on one.
        shuffled = learner.shuffled(np.random.default_rng([seed, m]))
        true, control = (each.predict(profiles[m], lam, fusions) for each in (learner, shuffled))
        return true, control

    def choose(predicted: Floats, nodes: Bools) -> Ints:
        losses = learner.losses(profiles[:, None], predicted)[..., nodes[learner.measured]]
        return choose_fusions(losses) if fusion is None else np.ones(len(profiles), int)

    def held_out(predicted: Floats) -> Floats:
        """The other folds choose each fold's fusion. Its own would flatter even a random tree."""
        chosen = np.full(profiles.shape, np.nan)
        for fold in range(FOLDS):
            hidden = learner.folds == fold
            chosen[:, hidden] = predicted[modules, choose(predicted, ~hidden)][:, hidden]
        return chosen

    true, control = np.swapaxes(workers.track("Trying fusions", trials, modules), 0, 1)
    choices, by_tree, by_shuffle = choose(true, learner.measured), held_out(true), held_out(control)

    def programme(m: int) -> Programme:
        profile, chosen = profiles[m], fusions[choices[m]]
        predicted = {
            "error_no_fusion": learner.predict(profile, lam, [0.0])[0],
            "error_chosen_fusion": by_tree[m],
            "error_complete_fusion": true[m, 0],
            "error_shuffled_tree": by_shuffle[m],
            "error_no_tree": treeless.predict(profile, lam, [np.inf])[0],
        }
        losses = {name: learner.losses(profile, each) for name, each in predicted.items()}
        own, complete = learner.losses(profile, true[m, [choices[m], 0]])
        fit = learner.fit(profile, lam, chosen)
        return Programme(profile, fit, lam, chosen, by_tree[m], losses, beats(own, complete))

    return workers.track("Fitting modules", programme, modules)


def choose_fusions(losses: Floats) -> Ints:
    """The fusion that suits all modules, unless a module's own best is a standard error better.

    `losses` is module by falling fusion by node. One module's few nodes would choose by chance.
    A module confined to a few leaves fails in just those, so far worse is enough there.
    """
    errors = losses.mean(axis=2)
    shared, choices = int(errors.mean(axis=0).argmin()), errors.argmin(axis=1)
    for m, best in enumerate(choices):
        safer = best < shared and errors[m, shared] > _FAR_WORSE * errors[m, best]
        if not safer and not beats(losses[m, best], losses[m, shared], errors=1):
            choices[m] = shared
    return choices


def beats(losses: Floats, rival: Floats, errors: float = 2) -> bool:
    """By more than this many standard errors of the difference over cell types, and by 1%."""
    gains = rival - losses
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(errors * error, 0.01 * rival.mean()))


def draw_folds(measured: Bools, seed: int) -> Ints:
    folds = np.full(len(measured), -1)
    folds[measured] = np.random.default_rng(seed).permutation(measured.sum()) % FOLDS
    return folds
