"""Credible sets from the joint posterior of several effects, sampled among the likely columns.

SuSiE's variational fit treats its effects as independent and keeps one mode, so where a column
tags two effects it is sure of the wrong one. Sampling whole configurations weighs both readings.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from locusfit.arrays import Floats, Ints
from locusfit.kernels import configurations as chain
from locusfit.kernels.configurations import EMPTY, LINKED, RIDGE_PRIOR, RIDGES, CandidateColumns
from locusfit.regression.screening import ForwardSelection, chi2_given, log_bayes_factor
from locusfit.regression.single_effects import ColumnGroups

# The prior is generous to further effects, so that sets also cover where there are some.
_SPARE_SLOTS, _CLUSTER_ODDS, _LEAST_LINKED = 3, 1.5, 0.05
_LEAST_LOG_BF = np.log(3)  # of a set and of all the leads, so that none rests on that prior alone
_SWEEPS, _BURN_IN = 90, 10
_HALVES_AGREE = 0.1


@dataclass(frozen=True, eq=False)
class SampledSet:
    """`members` hold an effect with at least the sum of their `shares` as its probability.

    `log_bf` is the evidence for one effect beside those of the other sets. `converged` says that
    the two halves of the chain agree on the probability.
    """

    members: Ints
    shares: Floats
    purity: float
    converged: bool
    log_bf: float = np.nan


def sample_sets(
    columns: ColumnGroups,
    response: Floats,
    weights: Floats,
    dof: int,
    effects: int = 10,
    coverage: float = 0.95,
    min_purity: float = 0.5,
) -> tuple[Floats, list[SampledSet]]:
    """Each column's inclusion probability, and disjoint sets with the best supported first.

    The `response` is centred and of length 1, with `dof` degrees of freedom.
    """
    (prior, portions), pip = columns.prior(weights), np.zeros(len(weights))
    selection = ForwardSelection.of(columns, response, prior, dof, effects)
    if selection.log_bf < _LEAST_LOG_BF:  # there will be no set, so each column is judged alone
        pip[columns.kept] = _weak_inclusion(selection.chi2[0], prior)[columns.group] * portions
        return pip, []
    linked = np.abs(selection.products) > LINKED
    clustering = 1 + _CLUSTER_ODDS / max(float(np.mean(linked @ prior)), _LEAST_LINKED)
    beside_leads = np.where(linked.any(axis=0), clustering, 1)
    kept = selection.candidates(prior, np.log(beside_leads))
    rows, leads = columns.rows(kept), kept.searchsorted(selection.leads)
    tags = np.bitwise_or.reduce(linked[:, kept] << np.arange(len(leads))[:, None] % 63)
    priors = prior[kept], clustering, tags
    data = CandidateColumns(rows @ rows.T, rows @ response, *priors, max(dof // 2, 1))
    slots = min(len(leads) + _SPARE_SLOTS, effects)
    others, chances = _run_chain(data, leads, selection.chi2[:-1].max(axis=1), slots)
    inclusion = _weak_inclusion(selection.chi2[-1], (slots - len(leads)) * prior * beside_leads)
    inclusion[kept] = _inclusion(others, chances)
    found = _pure_sets(data.gram, inclusion[kept], others, chances, coverage, min_purity)
    pip[columns.kept], sets = inclusion[columns.group] * portions, []
    for each in _supported(found, data, leads, dof):
        shares = np.full(len(prior), -1.0)
        shares[kept[each.members]] = each.shares
        inside = np.flatnonzero(shares[columns.group] >= 0)  # identical columns stay together
        inside = inside[np.argsort(-pip[columns.kept[inside]], kind="stable")]
        own = shares[columns.group[inside]] * portions[inside]
        sets.append(replace(each, members=columns.kept[inside], shares=own))
    return pip, sets


def _run_chain(
    data: CandidateColumns, leads: Ints, strengths: Floats, slots: int
) -> tuple[Ints, Floats]:
    """For each step, the columns in the other slots and the chances of its own."""
    width, count = len(data.scores), len(leads)
    chosen, ridge = np.full(slots + 1, EMPTY), np.full(slots + 1, RIDGES[1])
    chosen[:count] = leads
    ridge[:count] = 1 / np.maximum(strengths, 1 / RIDGES[0])
    work = np.empty((2, slots + 7, max(width + 1, slots + 1, len(RIDGES))))
    # A column is offered as often as it belongs to a pair that could stand in for a lead.
    evidence = np.empty((count, width))
    for slot in range(count):
        chain.pair_evidence(data, chosen, ridge, slot, work[0], evidence[slot])
    offers = np.sqrt(special.softmax(evidence, axis=1).sum(axis=0))
    proposal = np.append(0.7 * offers / offers.sum() + 0.05 / width, 0.25)
    steps = (_SWEEPS + _BURN_IN) * slots
    others, chances = np.empty((steps, slots), np.intp), np.empty((steps, width + 1))
    uniforms = np.random.default_rng(0).random((steps, 5))
    chain.sample(data, chosen[:-1], ridge[:-1], proposal, uniforms, work, others, chances)
    return others[_BURN_IN * slots :], chances[_BURN_IN * slots :]


def _weak_inclusion(chi2: Floats, prior_odds: Floats) -> Floats:
    """For columns that the chain leaves out. Only the smallest prior variance suits them."""
    odds = RIDGE_PRIOR[0] * prior_odds * np.exp(log_bayes_factor(np.minimum(chi2, 100), RIDGES[0]))
    return odds / (1 + odds)


def _inclusion(others: Ints, chances: Floats) -> Floats:
    """From the odds of each column, in the steps where no other slot held it."""
    steps, slots = others.shape
    inside = chances.sum(axis=0)[:-1]
    outside = np.maximum(
        steps - np.bincount(others[others != EMPTY], None, len(inside)) - inside, 0
    )
    return 1 - outside / np.maximum(slots * inside + outside, 1e-300)


def _pure_sets(
    gram: Floats, pip: Floats, others: Ints, chances: Floats, coverage: float, min_purity: float
) -> list[SampledSet]:
    """Sets of candidates, each grown about an anchor.

    A column's share is its chance of being the effect that is most correlated with the anchor.
    Those events exclude each other, so shares add up.
    """
    least, unspent, free = min_purity - 1e-9, pip.copy(), np.ones(len(pip), bool)
    linked = (gram >= least) | (gram <= -least)
    sets, untried, middle = [], free.copy(), len(others) // 2
    while (anchors := untried & (np.einsum("ij,j", linked, unspent) >= 0.9 * coverage)).any():
        anchor = int(np.where(anchors, unspent, -1).argmax())
        closeness = np.append((np.abs(gram[anchor]) + 1e-9) * free, 0)
        halves = np.zeros((2, len(closeness)))
        for half, steps in zip(halves, (slice(middle), slice(middle, None)), strict=True):
            chain.nearest_chances(others[steps], chances[steps], closeness, half)
        shares = halves.sum(axis=0)[:-1] / halves.sum()
        members, reached, allowed = [], 0.0, free.copy()
        for column in np.argsort(-shares, kind="stable").tolist():
            if reached >= coverage:
                break
            if allowed[column]:
                members.append(column)
                reached += shares[column]
                allowed &= linked[column]
        if reached >= coverage:
            first, second = halves[:, members].sum(axis=1) / halves.sum(axis=1)
            purity = min(np.abs(gram[members][:, members]).min(), 1) if members[1:] else 1
            agree = bool(abs(first - second) < _HALVES_AGREE)
            sets.append(SampledSet(np.array(members), shares[members], float(purity), agree))
            free[members] = untried[members] = False
        unspent = np.maximum(unspent - shares, 0) * free
        untried[anchor] = False
    return sets


def _supported(
    sets: list[SampledSet], data: CandidateColumns, leads: Ints, dof: int
) -> list[SampledSet]:
    """With their Bayes factors, the largest first, once the unsupported have left one by one."""

    def log_bf(members: Ints, given: Ints) -> float:
        chi2 = chi2_given(data.scores, data.gram[given], given, dof)[members]
        terms = log_bayes_factor(chi2, RIDGES[:, None])
        largest = terms.max()
        return float(largest + np.log(RIDGE_PRIOR @ np.exp(terms - largest) @ data.odds[members]))

    while sets:
        tops, weighed = np.array([each.members[0] for each in sets]), []
        # A lead that has no set may be an effect that masks this one, or only its rival.
        without_set = np.delete(leads, np.abs(data.gram[tops][:, leads]).argmax(axis=1))
        for k, each in enumerate(sets):
            rest = np.delete(tops, k)
            readings = (rest, np.union1d(rest, without_set)) if len(without_set) else (rest,)
            weighed.append(replace(each, log_bf=max(log_bf(each.members, x) for x in readings)))
        sets = sorted(weighed, key=lambda each: -each.log_bf)
        if sets[-1].log_bf >= _LEAST_LOG_BF:
            break
        sets.pop()
    return sets
