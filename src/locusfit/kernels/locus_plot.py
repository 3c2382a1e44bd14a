"""The few variants that a locus plot needs, and their LD with the lead."""

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.kernels.compiled import kernel, vector_kernel

COLUMNS, LEVELS = 256, 64  # a cell of this grid is smaller than a point on the page
OUTLINE_BINS = COLUMNS // 2
_VECTORS = 64


@kernel
def strongest_visible(
    scores: Floats, rows: Ints, edges: Ints, leads: Ints, pos: Ints, most: int
) -> tuple[Ints, Floats]:
    """For each window, the places of its points and the outline of the variants below them.

    Window k has the `scores` and `rows` from `edges[k]` to `edges[k + 1]`, and `pos` is by row.
    Each cell of the grid is stood for by its strongest variant. The points are the lead and then
    the `most` strongest of those, padded with -1. The outline is the best other score in each bin.
    """
    points = np.full((len(leads), most), -1, np.int64)
    outline = np.zeros((len(leads), OUTLINE_BINS))
    best, best_score = np.empty(LEVELS * COLUMNS, np.int32), np.empty(LEVELS * COLUMNS)
    filled = np.empty(LEVELS * COLUMNS, np.int32)
    best_score[:] = -1
    for k in range(len(leads)):
        first, after, lead = edges[k], edges[k + 1], leads[k]
        left = pos[rows[first]]
        across = COLUMNS / (pos[rows[after - 1]] - left + 1)
        up = (LEVELS - 0.5) / max(scores[lead], 1e-300)
        count, per_level = 0, np.zeros(LEVELS, np.int64)
        for i in range(first, after):
            # In single precision, variants in perfect LD tie, and the first of them wins.
            score = np.float64(np.float32(scores[i])) if scores[i] > 0 else 0.0
            level = min(int(score * up), LEVELS - 1)
            cell = level * COLUMNS + int((pos[rows[i]] - left) * across)
            if best_score[cell] < 0:
                filled[count] = cell
                per_level[level] += 1
                count += 1
            if i == lead:
                score = np.inf
            if score > best_score[cell]:
                best[cell], best_score[cell] = i, score
        lowest, above = LEVELS - 1, per_level[LEVELS - 1]
        while lowest > 0 and above + per_level[lowest - 1] <= most:
            lowest -= 1
            above += per_level[lowest]
        # The levels that fit whole are kept. Only the top one can hold more than there is room for.
        kept, size = np.empty(above, np.int32), 0
        for cell in filled[:count]:
            if cell // COLUMNS >= lowest:
                place = size
                while place and best_score[kept[place - 1]] < best_score[cell]:
                    kept[place] = kept[place - 1]
                    place -= 1
                kept[place] = cell
                size += 1
        for place in range(min(size, most)):
            points[k, place], best_score[kept[place]] = best[kept[place]], -1
        for cell in filled[:count]:
            column = cell % COLUMNS * OUTLINE_BINS // COLUMNS
            outline[k, column] = max(outline[k, column], best_score[cell])
            best_score[cell] = -1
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
