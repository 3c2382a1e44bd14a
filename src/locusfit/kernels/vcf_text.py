"""Tokenising the body of a VCF file. Every read is checked against the end of its line.

A line is `text[start:stop]`. The parsers return a fault, with the row and sample it is at.
"""

import numpy as np

from locusfit.arrays import Array, Ints
from locusfit.kernels.compiled import borrowing_kernel, inlined, scalar_step

FINE, WRONG_WIDTH, BAD_CALL, NO_SUCH_ALLELE, BAD_NUMBER, WRONG_COUNT = range(6)
FIXED_COLUMNS = 9
_ALT, _INFO = 4, 7
_TAB, _NEWLINE, _SPACE, _COLON, _COMMA, _DOT, _SLASH, _BAR = b"\t\n :,./|"
_ZERO, _NINE, _PLUS, _MINUS, _ANGLE, _LOWER_E, _LOWER_N, _LOWER_A = b"09+-<ena"
_LOWER_CASE = 32


@borrowing_kernel
def copy_fixed_columns(text: Array, starts: Ints, stops: Ints, all_info: bool, out: Array) -> int:
    """Copy the nine columns before the samples to `out`, and return the bytes written.

    Each line then starts at its first sample and stops before any trailing white space. A
    blank line starts at -1, and one without samples at -2; neither is copied. INFO can be
    most of a file, so it is copied only for symbolic alleles, or with `all_info`.
    """
    size = 0
    for line in range(len(starts)):
        at, stop = starts[line], stops[line]
        while stop > at and text[stop - 1] <= _SPACE:
            stop -= 1
        column, first, wanted = 0, size, all_info
        while at < stop and column < FIXED_COLUMNS:
            byte = text[at]
            at += 1
            if column != _INFO or wanted or byte == _TAB:
                out[size] = byte
                size += 1
                wanted |= column == _ALT and byte == _ANGLE
                column += byte == _TAB
        if column == FIXED_COLUMNS:
            out[size - 1] = _NEWLINE
        else:
            at, size = -1 if stop == starts[line] else -2, first
        starts[line], stops[line] = at, stop
    return size


@borrowing_kernel
def count_alleles(text: Array, rows: Ints, counts: Array, ploidy: Array) -> tuple[int, int, int]:
    """Count one allele in each GT: -1 where any allele is missing. Ploidy stops at 3.

    A row is start, stop, GT's place in FORMAT (-1 if absent), the allele, and the last allele.
    """
    for row in range(len(rows)):
        at, stop, place = rows[row, 0], rows[row, 1], rows[row, 2]
        wanted, last = rows[row, 3], rows[row, 4]
        for sample in range(counts.shape[1]):
            if at > stop:
                return WRONG_WIDTH, row, sample
            if place == 0 and at + 3 < stop:  # nearly every call is like `0|1`
                here = np.uint64(at)  # unsigned, so that no index is tested for wrapping round
                left, mark = text[here] ^ _ZERO, text[here + np.uint64(1)]
                right, after = text[here + np.uint64(2)] ^ _ZERO, text[here + np.uint64(3)]
                ends = (after == _TAB) | (after == _COLON)
                if (left | right) <= 1 and ends and (mark == _BAR) | (mark == _SLASH):
                    counts[row, sample] = (left == wanted) + (right == wanted)
                    ploidy[row, sample] = 2
                    at = _next_tab(text, at + 3, stop) + 1
                    continue
            at = _field_start(text, at, stop, place)
            count, alleles, missing = 0, 0, False
            if at < stop and (text[at] == _BAR or text[at] == _SLASH):  # explicit phasing
                at += 1
            while not _ends_field(text, at, stop):
                if alleles:
                    if (text[at] != _BAR and text[at] != _SLASH) or at + 1 == stop:
                        return BAD_CALL, row, sample
                    at += 1
                alleles += 1
                if text[at] == _DOT:
                    missing = True
                    at += 1
                    continue
                allele, first = 0, at
                while at < stop and _ZERO <= text[at] <= _NINE:
                    allele = allele * 10 + (text[at] - _ZERO)
                    at += 1
                    if allele > last:
                        return NO_SUCH_ALLELE, row, sample
                if at == first:
                    return BAD_CALL, row, sample
                count += allele == wanted
            counts[row, sample] = -1 if missing or alleles == 0 else min(count, 3)
            ploidy[row, sample] = min(alleles, 3)
            at = _next_tab(text, at, stop) + 1
        if at <= stop:
            return WRONG_WIDTH, row, 0
    return FINE, 0, 0


@borrowing_kernel
def parse_numbers(text: Array, rows: Ints, numbers: Array) -> tuple[int, int, int]:
    """Read one item of a numeric field: NaN where it is missing.

    A row is start, stop, the field's place in FORMAT (-1 if absent), the item (from 1), and
    the number of items.
    """
    for row in range(len(rows)):
        at, stop, place = rows[row, 0], rows[row, 1], rows[row, 2]
        for sample in range(numbers.shape[1]):
            if at > stop:
                return WRONG_WIDTH, row, sample
            at = _field_start(text, at, stop, place)
            if at + 5 < stop and rows[row, 3] == rows[row, 4] == 1:
                value = _thousandths(text, np.uint64(at))
                if value >= 0:
                    numbers[row, sample] = value / 1000
                    at = _next_tab(text, at + 5, stop) + 1
                    continue
            numbers[row, sample] = np.nan
            items = 0
            while not _ends_field(text, at, stop):
                if items:
                    if text[at] != _COMMA:
                        return BAD_NUMBER, row, sample
                    at += 1
                value, at = _number(text, at, stop)
                if abs(value) > 1e38:
                    return BAD_NUMBER, row, sample
                items += 1
                if items == rows[row, 3]:
                    numbers[row, sample] = value
            if items != rows[row, 4]:
                if items > 1:
                    return WRONG_COUNT, row, sample
                numbers[row, sample] = np.nan  # one value cannot be shared out among alleles
            at = _next_tab(text, at, stop) + 1
        if at <= stop:
            return WRONG_WIDTH, row, 0
    return FINE, 0, 0


@inlined
def _thousandths(text: Array, at: int) -> float:
    """A field like `0.123`, as imputation servers write nearly all, times 1000. Otherwise -1."""
    units, point = text[at] ^ _ZERO, text[at + np.uint64(1)]
    tenths, hundredths = text[at + np.uint64(2)] ^ _ZERO, text[at + np.uint64(3)] ^ _ZERO
    last, after = text[at + np.uint64(4)] ^ _ZERO, text[at + np.uint64(5)]
    digits = max(units, tenths, hundredths, last) <= 9
    if digits & (point == _DOT) & ((after == _TAB) | (after == _COLON)):
        return float(1000 * units + 100 * tenths + 10 * hundredths + last)
    return -1.0


@inlined
def _next_tab(text: Array, at: int, stop: int) -> int:
    while at < stop and text[np.uint64(at)] != _TAB:
        at += 1
    return at


@inlined
def _ends_field(text: Array, at: int, stop: int) -> bool:
    return at >= stop or text[np.uint64(at)] == _TAB or text[np.uint64(at)] == _COLON


@inlined
def _field_start(text: Array, at: int, stop: int, place: int) -> int:
    """Where a sample's field begins, or the end of its column if it has no such field."""
    while place != 0 and at < stop and text[np.uint64(at)] != _TAB:
        place -= text[np.uint64(at)] == _COLON
        at += 1
    return at


@scalar_step
def _number(text: Array, at: int, stop: int) -> tuple[float, int]:
    """A decimal number and where it stops. `.`, `NA` and `nan` are NaN; nonsense is infinite."""
    sign = -1.0 if at < stop and text[at] == _MINUS else 1.0
    at += at < stop and (text[at] == _MINUS or text[at] == _PLUS)
    if at + 1 < stop and text[at] | _LOWER_CASE == _LOWER_N:
        if text[at + 1] | _LOWER_CASE != _LOWER_A:
            return np.inf, at
        return np.nan, at + 2 + (at + 2 < stop and text[at + 2] | _LOWER_CASE == _LOWER_N)
    value, scale, digits, point = 0.0, 1.0, 0, False
    while at < stop:
        if _ZERO <= text[at] <= _NINE:
            digits += 1
            if scale < 1e100:
                value = value * 10 + (text[at] - _ZERO)
                scale *= 10 if point else 1
        elif text[at] == _DOT and not point:
            point = True
        else:
            break
        at += 1
    if digits == 0:
        return np.nan if point else np.inf, at
    if at + 1 < stop and text[at] | _LOWER_CASE == _LOWER_E:
        negative = text[at + 1] == _MINUS
        at += 1 + (negative or text[at + 1] == _PLUS)
        exponent, first = 0.0, at
        while at < stop and _ZERO <= text[at] <= _NINE:
            exponent = min(exponent * 10 + (text[at] - _ZERO), 200.0)
            at += 1
        if at == first:
            return np.inf, at
        scale *= 10.0 ** (exponent if negative else -exponent)
    return sign * value / scale, at
