"""Single passes over a variants-by-samples matrix, in which NaN or `missing` marks a gap."""

import numpy as np

from locusfit.arrays import Array, Bools, Floats, Ints
from locusfit.kernels.call_bits import SCATTER
from locusfit.kernels.compiled import inlined, kernel, vector_kernel


@inlined
def _present(value: float, missing: float) -> bool:
    return (value == value) & (value != missing)


@vector_kernel
def tally_dosages(dosages: Floats) -> tuple[Ints, Floats]:
    """As `call_bits.tally`, with each value in its nearest class."""
    classes, total = np.empty((len(dosages), 3), np.int64), np.empty(len(dosages))
    for i in range(len(dosages)):
        called = none = two = 0
        running = 0.0
        for s in range(dosages.shape[1]):
            value = dosages[i, s]
            called += value == value
            none += value <= 0.5
            two += value >= 1.5
            running += value if value == value else 0.0
        classes[i, 0], classes[i, 1], classes[i, 2] = none, called - none - two, two
        total[i] = running
    return classes, total


@vector_kernel
def centred(values: Array, missing: float, rows: Ints, mean: Floats) -> Floats:
    """The rows less their means, in float64, with 0 in the gaps."""
    out = np.empty((len(rows), values.shape[1]))
    for i, row in enumerate(rows):
        centre = mean[row]
        for s in range(values.shape[1]):
            value = np.float64(values[row, s])
            out[i, s] = value - centre if _present(value, missing) else 0.0
    return out


@vector_kernel
def dots(
    values: Array, missing: float, rows: Ints, origin: Floats, fill: Floats, probe: Floats
) -> Floats:
    """Each row less its origin, times `probe`. Equal rows give equal bits, unlike in BLAS."""
    out = np.empty(len(rows))
    for i, row in enumerate(rows):
        zero, gap, total = origin[row], fill[row], 0.0
        for s in range(values.shape[1]):
            value = np.float64(values[row, s])
            total += ((value if _present(value, missing) else gap) - zero) * probe[s]
        out[i] = total
    return out


@vector_kernel
def tally_without(by_sample: Array, missing: float, gaps: Bools) -> tuple[Ints, Floats]:
    """As `tally_dosages` for samples by variants, once without each row of `gaps`' samples.

    The results are classes by rows by variants, and rows by variants.
    """
    rows, variants = len(gaps), by_sample.shape[1]
    classes, total = np.zeros((3, rows + 1, variants), np.int32), np.zeros((rows + 1, variants))
    for row in range(rows, -1, -1):  # the last row is that of all samples
        none, one, two, sums = classes[0, row], classes[1, row], classes[2, row], total[row]
        sign = np.int32(1 if row == rows else -1)
        for v in range(variants if row < rows else 0):
            none[v], one[v], two[v] = classes[0, rows, v], classes[1, rows, v], classes[2, rows, v]
            sums[v] = total[rows, v]
        for s in range(len(by_sample)):
            if row == rows or gaps[row, s]:
                values = by_sample[s]
                for v in range(variants):
                    value = np.float32(values[v])
                    step = sign if _present(value, np.float32(missing)) else np.int32(0)
                    low, high = value <= np.float32(0.5), value >= np.float32(1.5)
                    none[v] += step if low else np.int32(0)
                    two[v] += step if high else np.int32(0)
                    one[v] += np.int32(0) if low | high else step
                    sums[v] += step * np.float64(values[v]) if step else 0.0
    return classes[:, :rows], total[:rows]


@vector_kernel
def nearest_calls(dosages: Floats, mean: Floats, largest_error: float) -> Floats:
    """Each row rounded, unless that changes it by more than this share of its variance."""
    out = np.empty(dosages.shape, np.float32)
    for i in range(len(dosages)):
        error = spread = np.float32(0)
        for s in range(dosages.shape[1]):
            value = np.float32(dosages[i, s])
            out[i, s] = np.rint(value)
            error += (out[i, s] - value) ** 2 if value == value else np.float32(0)
            spread += (value - np.float32(mean[i])) ** 2 if value == value else np.float32(0)
        for s in range(dosages.shape[1] if error > largest_error * spread else 0):
            out[i, s] = dosages[i, s]
    return out


@vector_kernel
def count_fractions(values: Floats, rows: Ints) -> Ints:
    """How many values of each of these rows are not whole numbers."""
    counts = np.zeros(len(rows), np.int32)
    for i, row in enumerate(rows):
        count = np.int32(0)
        for s in range(values.shape[1]):
            count = np.int32(count + (values[row, s] != np.rint(values[row, s])))
        counts[i] = count
    return counts


@kernel
def distinct(keys: Ints, segment: Ints) -> tuple[Ints, Ints]:
    """The first entry with each key and segment, in order, and each entry's place among those."""
    first, place = np.empty_like(segment), np.empty_like(segment)
    bits, count = 1, 0
    while 1 << bits < 2 * len(keys):
        bits += 1
    table = np.full(1 << bits, -1, np.int32)
    for i in range(len(keys)):
        at = np.int64((keys[i] + np.uint64(segment[i])) * SCATTER >> np.uint64(64 - bits))
        while table[at] >= 0:
            known = first[table[at]]
            if keys[known] == keys[i] and segment[known] == segment[i]:
                break
            at = (at + 1) & (len(table) - 1)
        if table[at] < 0:
            table[at], first[count] = count, i
            count += 1
        place[i] = table[at]
    return first[:count], place
