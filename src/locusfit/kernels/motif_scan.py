"""Scanning sequences for motifs: their matches, and their affinity summed over every window.

Sequence s is codes[bounds[s]:bounds[s + 1]], and WORD more codes follow the last. A window that
starts d letters from its sequence's end adds weights[d] times its value to the sequence's totals,
which are sequence by weighting by matrix.
"""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import kernel

WORD = 8
PIECE = 4  # letters that one look-up scores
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
    weights: Floats,
    totals: Floats,
) -> None:
    """Add the windows that reach their matrix's threshold, scoring only those that an index allows.

    `scores` is matrix by position by code. A row of `layout` holds a matrix's width and where its
    indexed word starts. Word w is allowed by candidates[word_starts[w]:word_starts[w + 1]].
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
                if np.float32(total) >= np.float32(thresholds[matrix]):
                    for k in range(weights.shape[1]):
                        totals[s, k, matrix] += weights[end - start, k]


@kernel
def sum_affinity(
    codes: Ints, bounds: Ints, odds: Floats, scales: Floats, weights: Floats, totals: Floats
) -> None:
    """Add each window's odds times its matrix's scale, up to 1.

    `odds` is piece of the window by word by matrix. A word is PIECE codes in base UNKNOWN + 1.
    """
    pieces, window = len(odds), np.empty_like(scales)
    for s in range(len(bounds) - 1):
        begin, length = bounds[s], bounds[s + 1] - bounds[s]
        words = np.zeros(length + pieces * PIECE, np.int16)
        for place in range(len(words)):
            for i in range(place, place + PIECE):
                code = codes[begin + i] if i < length else UNKNOWN
                words[place] = words[place] * (UNKNOWN + 1) + code
        for start in range(length):
            for piece in range(pieces):
                factors = odds[piece, words[start + piece * PIECE]]
                if piece:
                    for m in range(len(window)):
                        window[m] *= factors[m]
                else:
                    for m in range(len(window)):
                        window[m] = scales[m] * factors[m]
            for k in range(weights.shape[1]):
                weight, total = weights[length - start, k], totals[s, k]
                if weight:
                    for m in range(len(window)):
                        total[m] += weight * min(window[m], 1.0)
