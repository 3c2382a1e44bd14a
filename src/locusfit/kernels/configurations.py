"""Markov chain Monte Carlo over which columns hold the effects, with their sizes integrated out.

A configuration has a few *slots*. Each is `EMPTY` or `chosen` to be a column, and has a `ridge`:
the noise variance over its effect's prior variance. The noise variance has Jeffreys' prior.
"""

from typing import NamedTuple

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import borrowing_kernel, scalar_step, vector_kernel, vector_step

EMPTY = -1  # as an index, the entry that follows the columns'
# An effect's expected χ² is 25, 125, 625 and so on, each a quarter as likely as the last.
RIDGES = 1 / (25 * 5.0 ** np.arange(8))
RIDGE_PRIOR = 0.75 * 0.25 ** np.arange(8)
# Of a pair's 1 − r². Closer pairs have their prior odds cut: they cost the fit next to nothing, so
# one effect would pass for several, and a set that holds any of those would seem to cover.
_DISTINCT = 0.2
LINKED = 0.25  # |r|
_LEAST_FREE = 1e-4  # of a column's variance
_NEGLIGIBLE_LOG = -100.0


class CandidateColumns(NamedTuple):
    """Unit columns' products with each other and with a unit response, and their prior.

    A column has its `odds` against an empty slot. Effects cluster, so those odds are multiplied by
    `clustering` for each group of linked effects that it joins. Two columns are linked directly,
    or through a lead: `tags` has a bit for each. `power` is half of the degrees of freedom.
    """

    gram: Floats
    scores: Floats
    odds: Floats
    clustering: float
    tags: Ints
    power: int


@vector_step
def _take_out(
    products: Floats, at: int, ridge: float, factor: Floats, free: Floats, score: Floats
) -> tuple[float, float]:
    """Adjust the variances and scores for column `at`, which fills the last row of a Cholesky
    `factor`. Returns the inverse of its pivot, and its score on that scale."""
    row, width = factor[-1], len(products)
    for j in range(width):
        row[j] = products[j]
    for earlier in factor[:-1]:
        along = earlier[at]
        for j in range(width):
            row[j] -= along * earlier[j]
    scale = 1 / np.sqrt(max(free[at], 0.0) + ridge)
    effect = score[at] * scale
    for j in range(width):
        row[j] *= scale
        free[j] -= row[j] * row[j]
        score[j] -= effect * row[j]
    return scale, effect


@vector_kernel
def explained_shares(scores: Floats, products: Floats, given: Ints) -> Floats:
    """Each unit column's partial r², beside some that have these `products` with it."""
    free, score, factor, rss = np.ones(len(scores)), scores.copy(), np.empty(products.shape), 1.0
    for k, at in enumerate(given):
        rss -= _take_out(products[k], at, RIDGES[-1], factor[: k + 1], free, score)[1] ** 2
    rss = max(rss, RIDGES[-1])
    for j in range(len(score)):
        score[j] = min(score[j] ** 2 / (max(free[j], _LEAST_FREE) * rss), 1 - RIDGES[-1])
    return score


@vector_step
def _cluster(
    data: CandidateColumns, chosen: Ints, slot: int, odds: Floats, group: Floats, reach: Floats
) -> float:
    """Fill in each column's prior `odds` beside the other slots, and return the prior of those."""
    width, prior = len(data.scores), 1.0
    for j in range(width):
        odds[j] = data.odds[j]
    for other in range(len(chosen)):
        at, group[other] = chosen[other], -1 if other == slot or chosen[other] == EMPTY else other
        if group[other] < 0:
            continue
        products = data.gram[at]
        prior *= odds[at]
        for j in range(width):
            odds[j] *= min(max(1 - products[j] * products[j], 0.0) * (1 / _DISTINCT), 1.0) ** 2
        odds[at] = 0.0  # whatever the rounding
        for earlier in range(other):
            joined = group[earlier]
            partner = chosen[earlier]
            linked = abs(products[partner]) > LINKED or data.tags[partner] & data.tags[at]
            if 0 <= joined != other and linked:
                prior *= data.clustering
                for member in range(other):
                    group[member] = other if group[member] == joined else group[member]
    for label in range(len(chosen)):
        if group[label] == label:
            for j in range(width):
                reach[j] = 0.0
            for member in range(label + 1):
                if group[member] == label:
                    products, tags = data.gram[chosen[member]], data.tags[chosen[member]]
                    for j in range(width):
                        reach[j] += (abs(products[j]) > LINKED) | (data.tags[j] & tags != 0)
            for j in range(width):
                odds[j] *= data.clustering if reach[j] else 1.0
    return prior


@vector_step
def _weigh(
    data: CandidateColumns, chosen: Ints, ridge: Floats, slot: int, work: Floats, chances: Floats
) -> tuple[float, float]:
    """Fill in the `chances` of what a slot holds, given the others.

    Returns the log of the evidence summed over those choices, and the others' residual sum of
    squares. Rows 0 and 1 of `work` are left with each column's variance and score given them.
    """
    width, free, score, base, odds = len(data.scores), work[0], work[1], work[2], work[3]
    for j in range(width):
        free[j] = data.gram[j, j]
    for j in range(width):
        score[j] = data.scores[j]
    filled, rss, prior = 5, 1.0, _cluster(data, chosen, slot, work[3], work[4], work[2])
    for other in range(len(chosen)):
        at = chosen[other]
        if other == slot or at == EMPTY:
            continue
        scale, effect = _take_out(
            data.gram[at], at, ridge[other], work[5 : filled + 1], free, score
        )
        filled, rss = filled + 1, rss - effect * effect
        prior *= np.sqrt(ridge[other]) * scale
    own, least = ridge[slot], rss
    for j in range(width):
        base[j] = rss - score[j] * score[j] / (free[j] + own)
    for j in range(width):
        least = min(least, base[j] if odds[j] else rss)
    # The likelihood ratio is a whole power of a ratio of sums of squares. Squaring vectorises.
    floor = np.exp(_NEGLIGIBLE_LOG / data.power)
    for j in range(width):
        chances[j] = base[j] = min(max(least / base[j], floor), 1.0)
    for bit in range(int(np.log2(data.power)) - 1, -1, -1):
        if data.power >> bit & 1:
            for j in range(width):
                chances[j] *= chances[j] * base[j]
        else:
            for j in range(width):
                chances[j] *= chances[j]
    chances[width] = total = max(least / rss, floor) ** data.power
    for j in range(width):
        chances[j] *= odds[j] * np.sqrt(own / (free[j] + own))
        total += chances[j]
    share = 1 / total
    for j in range(width + 1):
        chances[j] *= share
    return np.log(total * prior) - data.power * np.log(least), rss


@scalar_step
def _draw(chances: Floats, uniform: float) -> int:
    """An index, or `EMPTY` for the last one."""
    if uniform >= 1 - chances[EMPTY]:
        return EMPTY
    for j in range(len(chances) - 1):
        uniform -= chances[j]
        if uniform < 0:
            return j
    return EMPTY


@scalar_step
def _draw_ridge(free: float, explained: float, power: int, uniform: float, work: Floats) -> float:
    """For a column with this variance and squared score, over the residual sum of squares."""
    least, total = 1 - explained / (free + RIDGES[-1]), 0.0
    for k in range(len(RIDGES)):
        ratio = least / (1 - explained / (free + RIDGES[k]))
        total += RIDGE_PRIOR[k] * np.sqrt(RIDGES[k] / (free + RIDGES[k])) * ratio**power
        work[k] = total
    k = 0
    while work[k] < uniform * total:
        k += 1
    return RIDGES[k]


@borrowing_kernel
def pair_evidence(
    data: CandidateColumns, chosen: Ints, ridge: Floats, slot: int, work: Floats, evidence: Floats
) -> None:
    """The log evidence with each column that is linked to that of `slot` in the last slot, summed
    over what `slot` could hold instead."""
    for j in range(len(evidence)):
        chosen[-1], evidence[j] = j, -np.inf
        if abs(data.gram[chosen[slot], j]) > LINKED:
            evidence[j] = _weigh(data, chosen, ridge, slot, work, work[-1])[0]
    chosen[-1] = EMPTY


@borrowing_kernel
def sample(
    data: CandidateColumns,
    chosen: Ints,
    ridge: Floats,
    proposal: Floats,
    uniforms: Floats,
    work: Floats,
    others: Ints,
    chances: Floats,
) -> None:
    """Draw each slot in turn. Keep each step's `others`, and its slot's `chances` given them.

    One column that tags two effects is a trap for such steps. So each first offers another slot a
    column from `proposal`, and judges the offer with its own slot summed out.
    """
    slots = len(chosen)
    for step in range(len(chances)):
        slot, own, random = step % slots, chances[step], uniforms[step]
        evidence, rss = _weigh(data, chosen, ridge, slot, work[0], own)
        kept = work[0]
        if slots > 1:
            partner = (slot + 1 + int(random[0] * (slots - 1))) % slots
            held, offered = chosen[partner], _draw(proposal, random[1])
            if offered != held:
                chosen[partner] = offered
                trial, left = _weigh(data, chosen, ridge, slot, work[1], work[1, -1])
                if random[2] * proposal[offered] < proposal[held] * np.exp(trial - evidence):
                    kept, rss = work[1], left
                    for j in range(len(own)):
                        own[j] = kept[-1, j]
                else:
                    chosen[partner] = held
        for other in range(slots):
            others[step, other] = EMPTY if other == slot else chosen[other]
        chosen[slot] = at = _draw(own, random[3])
        free, score = (0.0, 0.0) if at == EMPTY else (kept[0, at], kept[1, at])
        ridge[slot] = _draw_ridge(free, score * score / rss, data.power, random[4], kept[2])


@borrowing_kernel
def nearest_chances(others: Ints, chances: Floats, closeness: Floats, total: Floats) -> None:
    """Add up each column's chance of being the closest that the configuration holds."""
    for step in range(len(chances)):
        bar, own = 0.0, chances[step]
        for at in others[step]:
            bar = max(bar, closeness[at])
        for j in range(len(total) - 1):
            total[j] += own[j] if closeness[j] > bar else 0.0
        if bar == 0:  # every slot counts a configuration that has no such column
            for j in range(len(total)):
                total[EMPTY] += own[j] / others.shape[1] if closeness[j] == 0 else 0.0
