"""Counting motif matches, scoring only where an index of words says that a match is possible."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import kernel

WORD = 8
UNKNOWN = 4  # the code of every letter but A, C, G and T


@kernel
def count_hits(
    codes: Ints,
    bounds: Ints,
    word_starts: Ints,
    candidates: Ints,
    scores: Floats,
    layout: Ints,
    thresholds: Floats,
    counts: Ints,
) -> None:
    """Add to `counts`, sequence by matrix, the windows that reach their matrix's threshold.

    Sequence s is codes[bounds[s]:bounds[s + 1]], and WORD more codes follow the last. `scores` is
    matrix by position by code. A row of `layout` holds a matrix's width and where its indexed
    word starts. The matrices that allow word w are candidates[word_starts[w]:word_starts[w + 1]].
    """
    for s in range(len(bounds) - 1):
        begin, end = bounds[s], bounds[s + 1]
        word = 0
        for i in range(WORD - 1):
            word = word << 2 | codes[begin + i] & 3
        for place in range(begin, end):
            word = (word << 2 | codes[place + WORD - 1] & 3) & (4**WORD - 1)
            for c in range(word_starts[word], word_starts[word + 1]):
                matrix = candidates[c]
                width, start = layout[matrix, 0], place - layout[matrix, 1]
                if start < begin or start + width > end:
                    continue
                total = 0.0
                for i in range(width):
                    total += scores[matrix, i, codes[start + i]]
                # Single precision keeps a score that equals the threshold but for rounding.
                counts[s, matrix] += np.float32(total) >= np.float32(thresholds[matrix])
