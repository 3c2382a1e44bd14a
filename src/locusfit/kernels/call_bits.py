"""Passes over variants by samples of hard calls, which take 64 calls at a time as bits."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import inlined, kernel, scalar_step
from locusfit.kernels.lanes import WORD, bits_above, count_bits

SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, for hashing


@inlined
def _flat(calls: Ints) -> Ints:
    """All rows end to end, and at least a word long."""
    if calls.size >= WORD:
        return np.ascontiguousarray(calls).reshape(-1)
    padded = np.zeros(WORD, np.int8)
    for k in range(calls.size):
        padded[k] = calls[k // calls.shape[1], k % calls.shape[1]]
    return padded


@scalar_step
def _bits(flat: Ints, samples: int, row: int, first: int) -> tuple[int, int, int]:
    """For a word of samples from `first`: which are called, at least 1, and 2."""
    start = row * samples + first
    at = min(start, len(flat) - WORD)
    shift, kept = start - at, -1 if samples - first >= WORD else ~(-1 << samples - first)
    return (
        bits_above(flat, at, -1) >> shift & kept,
        bits_above(flat, at, 0) >> shift & kept,
        bits_above(flat, at, 1) >> shift & kept,
    )


@kernel
def tally(calls: Ints) -> tuple[Ints, Floats]:
    """The number of 0s, 1s and 2s in each row, and the sum of those."""
    classes, total = np.empty((3, len(calls)), np.int64), np.empty(len(calls))
    flat, samples = _flat(calls), calls.shape[1]
    for i in range(len(calls)):
        called = some = two = 0
        for first in range(0, samples, WORD):
            a, b, c = _bits(flat, samples, i, first)
            called, some, two = called + count_bits(a), some + count_bits(b), two + count_bits(c)
        classes[0, i], classes[1, i], classes[2, i] = called - some, some - two, two
        total[i] = some + two
    return classes.T, total


@kernel
def signatures(calls: Ints, rows: Ints, origin: Floats) -> Ints:
    """A hash of each row's distances from its origin of 0 or 2."""
    out, flat, samples = np.empty(len(rows), np.uint64), _flat(calls), calls.shape[1]
    for i, row in enumerate(rows):
        hashed, flipped = SCATTER, -np.int64(origin[row] > 0)
        for first in range(0, samples, WORD):
            called, some, two = _bits(flat, samples, row, first)
            for bits in (some ^ two, two ^ flipped & (two ^ called ^ some), called):
                hashed = (hashed ^ np.uint64(bits)) * SCATTER
                hashed = (hashed ^ hashed >> np.uint64(32)) * SCATTER
                hashed ^= hashed >> np.uint64(29)
        out[i] = hashed
    return out


@kernel
def linkage(calls: Ints, rows: Ints) -> Floats:
    """As `locus_plot.linkage`, in one stratum."""
    r2, flat, samples = np.zeros(rows.shape), _flat(calls), calls.shape[1]
    for k in range(len(rows)):
        lead_mean = lead_squares = 0.0
        for j in range(rows.shape[1]):
            if rows[k, j] < 0:
                break
            count = some = two = both = own_sum = lead_sum = products = 0
            for first in range(0, samples, WORD):
                a, b, c = _bits(flat, samples, rows[k, j], first)
                x, y, z = _bits(flat, samples, rows[k, 0], first)
                count, some, two = count + count_bits(a), some + count_bits(b), two + count_bits(c)
                both += count_bits(a & x)
                own_sum += count_bits(b & x) + count_bits(c & x)
                lead_sum += count_bits(y & a) + count_bits(z & a)
                products += count_bits(b & y) + count_bits(c & y) + count_bits(b & z)
                products += count_bits(c & z)
            mean = (some + two) / count
            squares = some + 3 * two - mean * (some + two)
            if j == 0:
                lead_mean, lead_squares = mean, squares
            product = products - mean * lead_sum - lead_mean * (own_sum - mean * both)
            if squares > 0 and lead_squares > 0:
                r2[k, j] = min(product * product / (squares * lead_squares), 1.0)
    return r2
