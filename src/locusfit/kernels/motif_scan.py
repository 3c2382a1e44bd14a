"""Scanning sequences for `LANES` matrices at once: their matches, and their summed affinity."""

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels.compiled import kernel, scalar_step, vector_step
from locusfit.kernels.lanes import LANES, add, add_scaled, filled, larger, load, store

PIECE = 4  # letters that one look-up scores
UNKNOWN = 4  # the code of every letter but A, C, G and T
WORDS = (UNKNOWN + 1) ** PIECE
WINDOWS = 48  # scored together, within the first-level cache
_LEAST_POWER = np.float32(-100)  # anything smaller is 0, well clear of slow subnormal numbers
# 2^x for |x| ≤ ½, to single precision, with the highest power first.
_SERIES = tuple(np.float32(np.log(2) ** k / np.prod(range(1, k + 1))) for k in range(6, -1, -1))


@kernel
def scan_windows(
    codes: Ints,
    bounds: Ints,
    word_scores: Array,
    floors: Array,
    scores: Floats,
    thresholds: Floats,
    weights: Floats,
    rough: Array,
    totals: Floats,
) -> None:
    """Add to `totals`, which is matches and any affinity, by sequence, weighting and motif.

    The matrices are the motifs, and then their other strands. Sequence s is
    codes[bounds[s]:bounds[s + 1]], and a window that starts d letters from its end counts
    weights[d] times. Its rough score is the sum, over its pieces, of the rows piece * WORDS + word
    of `word_scores`, and its affinity is 2 to that power, up to 1. Where that score reaches
    `floors`, the exact `scores` (matrix by position by code) decide a match. `rough` is scratch.
    """
    pieces, motifs = len(word_scores) // WORDS, totals.shape[3]
    row = np.empty((1, LANES), np.float32)
    for s in range(len(bounds) - 1):
        begin, length = bounds[s], bounds[s + 1] - bounds[s]
        words, word = np.empty(length + pieces * PIECE, np.int16), WORDS - 1
        for place in range(len(words) - 1, -1, -1):
            code = codes[begin + place] if place < length else UNKNOWN
            words[place] = word = (word + code * WORDS) // (UNKNOWN + 1)
        for first in range(0, length, WINDOWS):
            count, best = min(WINDOWS, length - first), filled(np.float32(-np.inf))
            for i in range(count):
                score = load(word_scores, words[first + i])
                for piece in range(1, pieces):
                    at = piece * WORDS + words[first + i + piece * PIECE]
                    score = add(score, load(word_scores, at))
                store(rough, i, score)
                best = larger(best, score)
            store(row, 0, best)
            for m in range(2 * motifs):
                if row[0, m] < floors[m]:
                    continue
                for i in range(count):
                    if rough[i, m] >= floors[m] and _is_match(
                        words, first + i, m, scores, thresholds
                    ):
                        for k in range(weights.shape[1]):
                            totals[0, s, k, m % motifs] += weights[length - first - i, k]
            if len(totals) > 1:
                _to_affinity(rough.reshape(-1), count * LANES)
                for k in range(weights.shape[1]):
                    total = filled(np.float32(0))
                    for i in range(count):
                        weight = np.float32(weights[length - first - i, k])
                        total = add_scaled(total, weight, load(rough, i))
                    store(row, 0, total)
                    for m in range(motifs):
                        totals[1, s, k, m] += row[0, m] + row[0, motifs + m]


@scalar_step
def _is_match(words: Ints, start: int, matrix: int, scores: Floats, thresholds: Floats) -> bool:
    total = 0.0
    for i in range(scores.shape[1]):
        total += scores[matrix, i, words[start + i] // (WORDS // (UNKNOWN + 1))]
    # Single precision keeps a score that equals the threshold but for rounding.
    return bool(np.float32(total) >= np.float32(thresholds[matrix]))


@vector_step
def _to_affinity(values: Array, count: int) -> None:
    """min(2^x, 1) in place. The library's exp2 is not vectorised, and takes ten times as long."""
    for i in range(count):
        power = min(max(values[i], _LEAST_POWER), np.float32(0))
        whole = np.rint(power)
        rest, fraction = power - whole, _SERIES[0]
        for term in _SERIES[1:]:
            fraction = fraction * rest + term
        scale = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        values[i] = fraction * scale if power > _LEAST_POWER else np.float32(0)
