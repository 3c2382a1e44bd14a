"""Writes each variant as a short sum of earlier variants, earlier differences and single samples.

The result is a program for `kernels.maxima`. Its terms point into a table whose first n rows
are the samples and whose next `SLOTS` rows hold recent results, then a zero and a spare row.
"""

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels.compiled import inlined, kernel
from locusfit.kernels.lanes import (
    SLOTS,
    WORD,
    count_overlap,
    lowest_bit,
    no_counts,
    store,
    unequal_bits,
)

ZERO, SPARE = SLOTS, SLOTS + 1
EXTRA_ROWS = SLOTS + 2
# The fields of one step: sum terms up to DIFFERENCE_END and keep that in DIFFERENCE_ROW; add the
# PARENT row and keep that in OWN_ROW; add terms up to REMAINDER_END, for values that are not whole.
DIFFERENCE_END, DIFFERENCE_ROW, PARENT, OWN_ROW, REMAINDER_END = range(5)

_VARIANT_SLOTS = 64  # the other slots hold differences
_REFERENCES = 4  # earlier results that one variant may use
_WORTH_KEEPING = 4  # a difference with fewer non-zeros is cheaper to repeat
_LARGEST = 8  # keeps sums of kept vectors inside int8
_ROUNDINGS = 2048  # a result that has gathered this many roundings is not built on
_UNUSABLE = 1 << 22
_BATCH = 127  # non-zeros whose overlap counts fit in a byte
_CURRENT, _DIFFERENCE = SLOTS + 1, SLOTS + 2  # working rows after the slots and the zero row


def rarer_first(density: Floats) -> Ints:
    """An order to encode in. Common variants are often sums of rarer ones nearby, so they wait."""
    wait = _VARIANT_SLOTS * np.minimum(density, 1)
    return np.argsort(np.arange(len(density)) + wait, kind="stable")


@kernel
def encode(
    values: Array,
    missing: float,
    rows: Ints,
    fill: Floats,
    origin: Floats,
    sign: Floats,
    terms_per_variant: int,
) -> tuple[Ints, Ints, Floats]:
    """Steps, term rows and term weights for `sign * (values - origin)` of the given rows.

    Missing values count as `fill`. No steps come back if the program would need more than
    `terms_per_variant` on average, where a dense product is faster.
    """
    n = values.shape[1]
    steps = np.empty((len(rows), 5), np.int32)
    term_row = np.empty((len(rows) + 16) * terms_per_variant + 2 * n + _REFERENCES, np.int32)
    term_weight = np.empty(len(term_row), np.float32)
    vectors = np.zeros((SLOTS + 3, -(-n // WORD) * WORD), np.int8)
    by_sample = np.zeros((n, SLOTS), np.int8)
    size = np.full(SLOTS, _UNUSABLE, np.int32)
    roundings = np.zeros(SLOTS + 1, np.int64)
    overlap, tally = np.empty((2, SLOTS), np.int32), np.empty((2, SLOTS), np.uint8)
    remainder, where = np.empty(n, np.float32), np.empty(n, np.int32)
    terms = differences_kept = 0
    for i, row in enumerate(rows):
        if terms > (min(i + 256, len(rows) + 16)) * terms_per_variant:
            return steps[:0], term_row[:0], term_weight[:0]
        own = i % _VARIANT_SLOTS
        whole = _split(values[row], missing, fill[row], origin[row], sign[row], vectors, remainder)
        _keep(vectors, by_sample, own, where)
        size[own] = _UNUSABLE
        parent, difference_size, gathered = ZERO, 0, 0
        count = own_size = _unequal(vectors, _CURRENT, ZERO, where)
        for reference in range(_REFERENCES):
            slot, direction = _nearest(vectors, by_sample, size, where, count, overlap, tally)
            if slot < 0 or (reference == 0 and direction < 0):
                break
            for s in range(vectors.shape[1]):
                vectors[_CURRENT, s] -= np.int8(direction) * vectors[slot, s]
            count = _unequal(vectors, _CURRENT, ZERO, where)
            if reference == 0:
                parent, difference_size = slot, count
                for s in range(vectors.shape[1]):
                    vectors[_DIFFERENCE, s] = vectors[_CURRENT, s]
            else:
                term_row[terms], term_weight[terms] = n + slot, direction
                terms += 1
                gathered += roundings[slot]
        for k in range(count):
            term_row[terms], term_weight[terms] = where[k], vectors[_CURRENT, where[k]]
            terms += 1
        gathered += count + 1
        roundings[own] = gathered + roundings[parent]
        size[own] = own_size if roundings[own] < _ROUNDINGS else _UNUSABLE
        kept = SPARE
        if difference_size >= _WORTH_KEEPING and gathered < _ROUNDINGS and _take_if_small(vectors):
            kept = _VARIANT_SLOTS + differences_kept % (SLOTS - _VARIANT_SLOTS)
            differences_kept += 1
            _keep(vectors, by_sample, kept, where)
            size[kept], roundings[kept] = difference_size, gathered
        step = steps[i]
        step[DIFFERENCE_END], step[DIFFERENCE_ROW] = terms, n + kept
        step[PARENT], step[OWN_ROW] = n + parent, n + own
        for s in range(0 if whole else n):
            term_row[terms], term_weight[terms] = s, remainder[s]
            terms += remainder[s] != 0
        step[REMAINDER_END] = terms
    return steps, term_row[:terms].copy(), term_weight[:terms].copy()


@kernel
def _split(
    values: Array,
    missing: float,
    fill: float,
    origin: float,
    sign: float,
    vectors: Ints,
    remainder: Floats,
) -> bool:
    """Put the whole part in the current row and the rest in `remainder`. Is the rest all zero?"""
    fractions = np.int32(0)
    for s in range(len(values)):
        value = np.float32(values[s])
        absent = (value != value) | (value == np.float32(missing))
        x = np.float32(sign) * ((np.float32(fill) if absent else value) - np.float32(origin))
        whole = np.rint(x) if abs(x) <= np.float32(_LARGEST) else np.float32(0)
        vectors[_CURRENT, s], remainder[s] = np.int8(np.int32(whole)), x - whole
        fractions = np.int32(fractions | np.int32(x != whole))
    return fractions == 0


@inlined
def _unequal(vectors: Ints, row: int, other: int, where: Ints) -> int:
    """List the samples at which two rows differ, and return their number."""
    words = vectors.shape[1] // WORD
    count = 0
    for word in range(words):
        bits = unequal_bits(vectors, row * words + word, other * words + word)
        while bits:
            where[np.uint64(count)] = word * WORD + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


@kernel
def _keep(vectors: Ints, by_sample: Ints, slot: int, where: Ints) -> None:
    for k in range(_unequal(vectors, _CURRENT, slot, where)):
        s = np.uint64(where[k])
        vectors[slot, s] = by_sample[s, slot] = vectors[_CURRENT, s]


@kernel
def _take_if_small(vectors: Ints) -> bool:
    """Make the difference the current row. Are its values small enough to keep?"""
    large = False
    for s in range(vectors.shape[1]):
        value = vectors[_CURRENT, s] = vectors[_DIFFERENCE, s]
        large |= (value > _LARGEST) | (value < -_LARGEST)
    return not large


@kernel
def _nearest(
    vectors: Ints, by_sample: Ints, size: Ints, where: Ints, count: int, overlap: Ints, tally: Ints
) -> tuple[int, int]:
    """The slot to subtract (1) or add (-1) that leaves the fewest non-zeros, if any is worth it."""
    if count < 2:
        return -1, 0
    for slot in range(SLOTS):
        overlap[0, slot] = overlap[1, slot] = 0
    for start in range(0, count, _BATCH):
        same, opposite = no_counts(), no_counts()
        for k in range(start, min(start + _BATCH, count)):
            s = np.uint64(where[np.uint64(k)])
            same = count_overlap(same, by_sample, s, vectors[_CURRENT, s])
            opposite = count_overlap(opposite, by_sample, s, -vectors[_CURRENT, s])
        store(tally, 0, same)
        store(tally, 1, opposite)
        for slot in range(SLOTS):
            overlap[0, slot] += tally[0, slot]
            overlap[1, slot] += tally[1, slot]
    best = np.int32(0)  # the change in non-zeros, above the direction and the slot
    for slot in range(SLOTS):
        subtracted = np.int32((size[slot] - overlap[0, slot]) * 2 * SLOTS + slot)
        added = np.int32((size[slot] - overlap[1, slot]) * 2 * SLOTS + SLOTS + slot)
        best = min(best, subtracted, added)
    if best // (2 * SLOTS) > -2:
        return -1, 0
    return int(best % SLOTS), -1 if best & SLOTS else 1
