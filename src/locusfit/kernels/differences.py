"""Writes each variant as a short sum of earlier variants, earlier differences and single samples.

The result is a program for `kernels.maxima`. Its terms point into a table whose first n rows
are the samples and whose next `SLOTS` rows hold recent results, then a zero and a spare row.
"""

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels.compiled import kernel, scalar_step
from locusfit.kernels.lanes import (
    SLOTS,
    WORD,
    bits_above,
    count_bits,
    count_unequal,
    least,
    load,
    lowest_bit,
)

ZERO, SPARE = SLOTS, SLOTS + 1
EXTRA_ROWS = SLOTS + 2
# The fields of one step: sum terms up to DIFFERENCE_END and keep that in DIFFERENCE_ROW; add the
# PARENT row and keep that in OWN_ROW; add terms up to REMAINDER_END, for values that are not whole.
DIFFERENCE_END, DIFFERENCE_ROW, PARENT, OWN_ROW, REMAINDER_END = range(5)

_VARIANT_SLOTS = 64  # the other slots hold differences
_REFERENCES = 6  # earlier results that one variant may use
_WORTH_KEEPING = 4  # a difference with fewer non-zeros is cheaper to repeat
_LARGEST = 2  # the search cannot tell larger values apart, so they count as remainders
_ROUNDINGS = 2048  # a result that has gathered this many roundings is not built on
_UNUSABLE = -1 << 15  # as an unsigned count, farther than any usable slot
_CURRENT = SLOTS  # the working row, after the slots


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
    words = -(-n // WORD)
    steps = np.empty((len(rows), 5), np.int32)
    term_row = np.empty((len(rows) + 16) * terms_per_variant + 2 * n + _REFERENCES, np.int32)
    term_weight = np.empty(len(term_row), np.float32)
    vectors = np.zeros((SLOTS + 1, words * WORD), np.int8)
    # The search reads values as two-bit codes: the current row's, and every slot's side by side.
    bits, codes = np.empty((2, words), np.int64), np.zeros((2, 4 * words, SLOTS), np.int16)
    code, barred = bits.view(np.int16), np.full(SLOTS, _UNUSABLE, np.int16)
    roundings, remainder = np.zeros(SLOTS + 1, np.int64), np.empty(n, np.float32)
    terms = differences_kept = 0
    for i, row in enumerate(rows):
        if terms > (min(i + 256, len(rows) + 16)) * terms_per_variant:
            return steps[:0], term_row[:0], term_weight[:0]
        own, kept = i % _VARIANT_SLOTS, SPARE
        whole = _split(values, row, missing, fill[row], origin[row], sign[row], vectors, remainder)
        count = _recode(vectors, bits)
        barred[own], parent, gathered = _UNUSABLE, ZERO, 0
        for reference in range(_REFERENCES):
            slot, direction = _nearest(codes, code, barred, n, count, reference > 0)
            if reference == 0:
                _keep(vectors, codes, code, own)
            if slot < 0:
                break
            for s in range(words * WORD):
                vectors[_CURRENT, s] -= np.int8(direction) * vectors[slot, s]
            count = _recode(vectors, bits)
            if reference:
                term_row[terms], term_weight[terms] = n + slot, direction
                terms += 1
                gathered += roundings[slot]
                continue
            parent = slot
            if count >= _WORTH_KEEPING and _is_small(vectors):
                kept = _VARIANT_SLOTS + differences_kept % (SLOTS - _VARIANT_SLOTS)
                barred[kept], differences_kept = _UNUSABLE, differences_kept + 1
                _keep(vectors, codes, code, kept)
        for word in range(words):
            left = bits[0, word] | bits[1, word]
            while left:
                at, sample = np.uint64(terms), np.uint64(word * WORD + lowest_bit(left))
                term_row[at], term_weight[at] = sample, vectors[_CURRENT, sample]
                left &= left - 1
                terms += 1
        gathered += count + 1
        roundings[own] = gathered + roundings[parent]
        barred[own] = 0 if roundings[own] < _ROUNDINGS else _UNUSABLE
        if kept != SPARE and gathered < _ROUNDINGS:
            barred[kept], roundings[kept] = 0, gathered
        steps[i, DIFFERENCE_END], steps[i, DIFFERENCE_ROW] = terms, n + kept
        steps[i, PARENT], steps[i, OWN_ROW] = n + parent, n + own
        for s in range(0 if whole else n):
            term_row[terms], term_weight[terms] = s, remainder[s]
            terms += remainder[s] != 0
        steps[i, REMAINDER_END] = terms
    return steps, term_row[:terms].copy(), term_weight[:terms].copy()


@scalar_step
def _split(
    values: Array,
    row: int,
    missing: float,
    fill: float,
    origin: float,
    sign: float,
    vectors: Ints,
    remainder: Floats,
) -> bool:
    """Put the whole part in the current row and the rest in `remainder`. Is the rest all zero?"""
    if values.itemsize == 1:  # complete hard calls need no arithmetic in floats
        seen = np.int8(0)
        for s in range(values.shape[1]):
            call = np.int8(values[row, s])
            vectors[_CURRENT, s] = np.int8(sign) * (call - np.int8(origin))
            seen = np.int8(seen | call)
        if 0 <= seen <= 3 and origin == np.int8(origin):
            return True
    fractions = np.int32(0)
    for s in range(values.shape[1]):
        value = np.float32(values[row, s])
        absent = (value != value) | (value == np.float32(missing))
        x = np.float32(sign) * ((np.float32(fill) if absent else value) - np.float32(origin))
        whole = np.rint(x) if abs(x) <= np.float32(_LARGEST) else np.float32(0)
        vectors[_CURRENT, s], remainder[s] = np.int8(np.int32(whole)), x - whole
        fractions = np.int32(fractions | np.int32(x != whole))
    return fractions == 0


@scalar_step
def _recode(vectors: Ints, bits: Ints) -> int:
    """Code the current row's 0, 1 and -1 as 00, 10 and 01, and else 11. Count its non-zeros."""
    words, count = bits.shape[1], 0
    for word in range(words):
        at = (_CURRENT * words + word) * WORD
        positive, negative = bits_above(vectors, at, 0), ~bits_above(vectors, at, -1)
        large = bits_above(vectors, at, 1) | ~bits_above(vectors, at, -2)
        bits[0, word], bits[1, word] = positive | large, negative | large
        count += count_bits(positive | negative)
    return count


@scalar_step
def _keep(vectors: Ints, codes: Ints, code: Ints, slot: int) -> None:
    for s in range(vectors.shape[1]):
        vectors[slot, s] = vectors[_CURRENT, s]
    for part in range(code.shape[1]):
        codes[0, part, slot], codes[1, part, slot] = code[0, part], code[1, part]


@scalar_step
def _is_small(vectors: Ints) -> bool:
    large = False
    for s in range(vectors.shape[1]):
        large |= (vectors[_CURRENT, s] > _LARGEST) | (vectors[_CURRENT, s] < -_LARGEST)
    return not large


@scalar_step
def _nearest(
    codes: Ints, code: Ints, barred: Ints, n: int, count: int, may_add: bool
) -> tuple[int, int]:
    """The slot to subtract (1) or add (-1) that leaves the fewest non-zeros, if any is worth it.

    The codes only guide the choice. Whatever slot they point to, the program is exact.
    """
    if count < 2:
        return -1, 0
    subtracted = added = load(barred, 0)
    for part in range(-(-n // 16)):
        lows, highs = load(codes, part), load(codes, code.shape[1] + part)
        subtracted = count_unequal(subtracted, lows, highs, code[0, part], code[1, part])
        if may_add:
            added = count_unequal(added, lows, highs, code[1, part], code[0, part])
    best, direction = least(subtracted), 1
    if may_add and least(added) // SLOTS < best // SLOTS:
        best, direction = least(added), -1
    usable = best // SLOTS <= count - 2 and not barred[best % SLOTS]
    return (best % SLOTS, direction) if usable else (-1, 0)
