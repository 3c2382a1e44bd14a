"""The loops of a trans scan. `best` is blocks of lanes by segments by lanes, as in `maxima`."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import kernel, vector_kernel

_CLEARLY_LARGER = 1 + 2e-5  # float32 scores that are closer than this are tied


@vector_kernel
def pair_dots(columns: Floats, rows: Ints, vectors: Floats, which: Ints) -> Floats:
    """`columns[rows[k]]` times `vectors[which[k]]`. Its bits depend on no other pair."""
    out = np.empty(len(rows))
    for k in range(len(rows)):
        column, vector, total = columns[rows[k]], vectors[which[k]], 0.0
        for s in range(len(column)):
            total += column[s] * vector[s]
        out[k] = total
    return out


@kernel
def rises(best: Floats, order: Ints, keys: Ints) -> tuple[Ints, Ints, Floats]:
    """The column, key and value wherever a column's running maximum has risen.

    Segments are visited in `order`. `keys` do not fall, and each is reported at most once.
    """
    blocks, lanes = best.shape[0], best.shape[2]
    most = blocks * lanes * len(order)
    column, key = np.empty(most, np.int64), np.empty(most, np.int64)
    value = np.empty(most, np.float32)
    count = 0
    for block in range(blocks):
        running, reported = np.zeros(lanes, np.float32), np.zeros(lanes, np.float32)
        for i in range(len(order)):
            scores = best[block, order[i]]
            for lane in range(lanes):
                running[lane] = max(running[lane], scores[lane])
            if i + 1 < len(order) and keys[i + 1] == keys[i]:
                continue
            for lane in range(lanes):
                if running[lane] > reported[lane]:
                    column[count], key[count] = block * lanes + lane, keys[i]
                    value[count] = reported[lane] = running[lane]
                    count += 1
    return column[:count].copy(), key[:count].copy(), value[:count].copy()


@kernel
def best_outside(
    best: Floats, pos: Ints, end: Ints, first: Ints, last: Ints
) -> tuple[Floats, Ints]:
    """Each column's top score and its segment, among those clear of its `first` to `last`."""
    lanes = best.shape[2]
    top, where = np.zeros(len(first), np.float32), np.zeros(len(first), np.int64)
    for block in range(len(best)):
        own = slice(block * lanes, (block + 1) * lanes)
        tops, wheres, firsts, lasts = top[own], where[own], first[own], last[own]
        for segment in range(len(pos)):
            scores, low, high = best[block, segment], pos[segment], end[segment]
            for lane in range(len(tops)):
                outside = (high < firsts[lane]) | (low > lasts[lane])
                wins = outside & (scores[lane] > tops[lane] * np.float32(_CLEARLY_LARGER))
                tops[lane] = scores[lane] if wins else tops[lane]
                wheres[lane] = segment if wins else wheres[lane]
    return top, where
