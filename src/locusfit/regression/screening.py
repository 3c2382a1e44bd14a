"""Forward selection, and from it the few hundred columns among which effects are sampled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.configurations import RIDGES, explained_shares
from locusfit.regression.single_effects import ColumnGroups

_RANKED, _RANKED_PER_LEAD, _MOST_RIVALS = 150, 24, 2048
_RIVAL_GAP, _LEAST_CHI2 = 14.0, 10.0
_LEAST_LEAD = -3.0  # the log of a column's prior times its Bayes factor


@dataclass(frozen=True, eq=False)
class ForwardSelection:
    """The `leads`, every column's `products` with each, and the best `log_bf` along the way.

    `chi2` has a row for the columns in place of each lead, and a last for them beside all leads.
    """

    leads: Ints
    products: Floats
    chi2: Floats
    log_bf: float

    @classmethod
    def of(
        cls, columns: ColumnGroups, response: Floats, prior: Floats, dof: int, most: int
    ) -> Self:
        scores, log_prior, log_bfs = columns.scores(response), np.log(prior), [0.0]
        leads, products, steps = np.empty(0, np.intp), np.empty((0, len(prior))), []
        while True:
            steps.append(chi2 := chi2_given(scores, products, leads, dof))
            evidence = log_bayes_factor(chi2, RIDGES[0]) + log_prior
            evidence[leads] = -np.inf
            best = evidence.argmax()
            weak = evidence[best] < _LEAST_LEAD or chi2[best] < _LEAST_CHI2
            if len(leads) and (weak or len(leads) >= min(most, dof // 4)):
                break
            gain = evidence[best] + np.log(np.exp(evidence - evidence[best]).sum())
            log_bfs.append(log_bfs[-1] + gain)
            leads = np.append(leads, best)
            products = np.vstack([products, columns.scores(columns.rows(leads[-1:])[0])])
        rests = ~np.eye(len(leads), dtype=bool)[:-1]
        instead = [chi2_given(scores, products[rest], leads[rest], dof) for rest in rests]
        return cls(leads, products, np.array([*instead, *steps[-2:]]), max(log_bfs[1:]))

    def candidates(self, prior: Floats, bonus: Floats) -> Ints:
        """Every close rival of a lead, and the others that rank highest with their `bonus`."""
        chi2, width = self.chi2 + 2 * np.log(prior * len(prior)), len(prior)
        gaps = chi2[:-1].max(axis=1, keepdims=True) - chi2[:-1]
        gap = np.where(chi2[:-1] >= _LEAST_CHI2, gaps, np.inf).min(axis=0)
        rivals = np.flatnonzero(gap <= _RIVAL_GAP)
        rivals = rivals[np.argsort(gap[rivals])[:_MOST_RIVALS]]
        rank, ranked = np.full(width, width), _RANKED + _RANKED_PER_LEAD * len(self.leads)
        for row in chi2 + bonus:
            row[rivals] = -np.inf
            top = np.argpartition(-row, min(ranked, width - 1))[:ranked]
            top = top[np.argsort(-row[top])]
            rank[top] = np.minimum(rank[top], np.arange(len(top)))
        listed = np.flatnonzero(rank < width)
        listed = listed[np.argsort(rank[listed], kind="stable")[:ranked]]
        return np.unique(np.concatenate([self.leads, rivals, listed]))


def chi2_given(scores: Floats, products: Floats, given: Ints, dof: int) -> Floats:
    """Each column's likelihood-ratio statistic beside some, which have these `products` with it."""
    return -dof * np.log1p(-explained_shares(scores, products, given))


def log_bayes_factor(chi2: Floats, ridge: Floats | float) -> Floats:
    """Wakefield's, for a column that the others leave whole."""
    return chi2 / (2 + 2 * ridge) - np.log1p(1 / ridge) / 2
