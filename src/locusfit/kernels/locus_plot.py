"""The few variants that a locus plot needs, and their LD with the lead."""

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels.compiled import kernel, vector_kernel
from locusfit.kernels.lanes import lowest_bit

COLUMNS, LEVELS = 256, 64  # a cell of this grid is smaller than a point on the page
OUTLINE_BINS = COLUMNS // 2
_VECTORS = 64
_LEAD = _LAST = (1 << 31) - 1  # above the bits of any score, and any place in a window


@kernel
def strongest_visible(
    scores: Floats, rows: Ints, edges: Ints, leads: Ints, pos: Ints, most: int
) -> tuple[Ints, Floats]:
    """For each window, the places of its points and the outline of the variants below them.

    Window k has the `scores` and `rows` from `edges[k]` to `edges[k + 1]`. `pos` rises by row.
    Each cell of the grid is stood for by its strongest variant. The points are the lead and then
    the `most` strongest of those, padded with -1. The outline is the best other score in each bin.
    """
    points = np.full((len(leads), most), -1, np.int64)
    outline = np.zeros((len(leads), OUTLINE_BINS))
    # A key orders by score, in single precision so that variants in perfect LD tie, then by place.
    keys = np.zeros(LEVELS, np.int64)
    cells = np.empty((3, LEVELS * COLUMNS), np.int64)  # each filled one's key, level and column
    for k in range(len(leads)):
        first, after, lead = edges[k], edges[k + 1], leads[k]
        rounded = np.empty(after - first, np.float32)
        for i in range(after - first):
            rounded[i] = scores[first + i] if scores[first + i] > 0 else 0
        bits, left = rounded.view(np.int32), pos[rows[first]]
        across = COLUMNS / (pos[rows[after - 1]] - left + 1)
        up = (LEVELS - 0.5) / max(scores[lead], 1e-300)
        count, per_level, levels, column = 0, np.zeros(LEVELS, np.int64), 0, 0
        for i in range(after - first + 1):
            here = int((pos[rows[first + i]] - left) * across) if first + i < after else -1
            while levels and here != column:
                level = lowest_bit(levels)
                cells[0, count], cells[1, count], cells[2, count] = keys[level], level, column
                per_level[level] += 1
                keys[level], levels, count = 0, levels & (levels - 1), count + 1
            if here >= 0:
                level, column = min(int(rounded[i] * up), LEVELS - 1), here
                key = (_LEAD if first + i == lead else np.int64(bits[i])) << 32 | _LAST - i
                keys[level], levels = max(keys[level], key), levels | 1 << level
        # The levels that fit whole are kept. Only the top one can hold more than there is room for.
        lowest, above, ends = LEVELS - 1, per_level[LEVELS - 1], np.zeros(LEVELS, np.int64)
        while lowest > 0 and above + per_level[lowest - 1] <= most:
            lowest -= 1
            ends[lowest], above = above, above + per_level[lowest]
        starts, kept = ends.copy(), np.empty(above, np.int64)
        for cell in range(count):
            level = cells[1, cell]
            if level >= lowest:
                place, ends[level] = ends[level], ends[level] + 1
                while place > starts[level] and cells[0, kept[place - 1]] < cells[0, cell]:
                    kept[place] = kept[place - 1]
                    place -= 1
                kept[place] = cell
        for place in range(min(above, most)):
            points[k, place] = first + _LAST - (cells[0, kept[place]] & _LAST)
            cells[0, kept[place]] = 0
        for cell in range(count):
            if cells[0, cell]:
                score = rounded[_LAST - (cells[0, cell] & _LAST)]
                column = cells[2, cell] * OUTLINE_BINS // COLUMNS
                outline[k, column] = max(outline[k, column], score)
    return points, outline


@vector_kernel
def linkage(values: Array, missing: float, rows: Ints, strata: Floats) -> Floats:
    """The r² within strata of each of `rows[k]` with `rows[k, 0]`, and 0 for a row of -1.

    `values` is variants by samples, and a gap is at its variant's mean. `strata` has an
    orthonormal row for each stratum.
    """
    samples = values.shape[1]
    padded = -(-samples // _VECTORS) * _VECTORS  # the sums then have no slow, scalar end
    buffers = np.zeros((3, padded))
    own, called, lead = buffers[0], buffers[1], buffers[2]
    r2 = np.zeros(rows.shape)
    for k in range(len(rows)):
        lead_squares = 0.0
        for j in range(rows.shape[1]):
            if rows[k, j] < 0:
                break
            row = values[rows[k, j]]
            for s in range(samples):
                own[s] = row[s]
                called[s] = 1.0
            total = count = squares = product = 0.0
            for s in range(padded):
                present = (own[s] == own[s]) & (own[s] != missing)
                own[s], called[s] = own[s] if present else 0.0, called[s] if present else 0.0
                total += own[s]
                count += called[s]
            mean = total / count
            for s in range(padded):
                own[s] -= mean * called[s]
            for stratum in range(len(strata) if len(strata) > 1 else 0):
                along = 0.0
                for s in range(samples):
                    along += own[s] * strata[stratum, s]
                for s in range(samples):
                    own[s] -= along * strata[stratum, s]
            for s in range(padded if j == 0 else 0):
                lead[s] = own[s]
            for s in range(padded):
                squares += own[s] * own[s]
                product += own[s] * lead[s]
            lead_squares = squares if j == 0 else lead_squares
            r2[k, j] = min(product * product / max(squares * lead_squares, 1e-300), 1.0)
    return r2
