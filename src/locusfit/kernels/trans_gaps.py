"""The loops of a trans scan of phenotypes with missing values.

Gene k lacks the samples `gaps[starts[k] : starts[k + 1]]`. Genotypes are floats with NaN.
"""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import inlined, kernel, vector_kernel
from locusfit.kernels.lanes import LANES, add, filled, load, store

_FIELD = 21  # bits for each of three counts in one integer
_MASK = (1 << _FIELD) - 1


@inlined
def _sum_rows(table: Floats, first: int, gaps: Ints, start: int, stop: int, out: Floats) -> None:
    total = filled(0)
    for k in range(start, stop):
        total = add(total, load(table, first + gaps[k]))
    store(out, 0, total)


@vector_kernel
def within_reach(
    top: Floats,
    floors: Floats,
    shares: Floats,
    drifts: Floats,
    gaps: Ints,
    starts: Ints,
    stretch: Floats,
) -> tuple[Ints, Ints]:
    """The variants, and the gene for each, whose |r| in the gene's samples may reach its floor.

    `top` (cells by genes) bounds |r| on the variances of all samples, or is negative to skip a
    cell. The tables are cells by samples by lanes of variants. Summed over a gene's gaps, `shares`
    times its `stretch` bound the share of the variance that is lost, and `drifts`, if there are
    any, bound how far the variant moves as its missing calls take another mean.
    """
    samples, count = shares.shape[1], 0
    found = np.empty(top.size * LANES, np.int32)
    lost, drift = np.zeros(LANES, np.float32), np.zeros(LANES, np.float32)
    reached = np.empty(LANES, np.int32)
    for cell in range(len(top)):
        for gene in range(top.shape[1]):
            r, floor, factor = top[cell, gene], floors[gene], stretch[gene]
            if r < 0:
                continue
            _sum_rows(shares, cell * samples, gaps, starts[gene], starts[gene + 1], lost)
            if len(drifts):
                _sum_rows(drifts, cell * samples, gaps, starts[gene], starts[gene + 1], drift)
            some = np.int32(0)
            for lane in range(LANES):
                most = r + abs(drift[lane]) * (np.float32(1) + floor)
                reached[lane] = most * most >= floor * floor * (np.float32(1) - factor * lost[lane])
                some = np.int32(some | reached[lane])
            for lane in range(LANES if some else 0):
                found[count] = (cell * top.shape[1] + gene) * LANES + lane
                count += reached[lane]
    variants, genes = np.empty(count, np.int64), np.empty(count, np.int64)
    for k in range(count):
        cell, genes[k] = divmod(found[k] // LANES, top.shape[1])
        variants[k] = cell * LANES + found[k] % LANES
    return variants, genes


@vector_kernel
def bound_correlations(
    r: Floats,
    drift: Floats,
    variances: Floats,
    levels: Ints,
    losses: Floats,
    out: Floats,
    first: int,
) -> None:
    """The largest |r| in each gene's samples, as genes by variants, from column `first` of `out`.

    `r` and `drift` are variants by genes, and `variances` variants by levels. A gene's `losses`
    (blocks by variants by lanes) are in its own lane, modulo the width of `r`.
    """
    lost, bound = np.empty(LANES, np.float32), np.empty(r.shape, np.float32)
    count, width = r.shape
    for v in range(count):
        total = filled(0)
        for block in range(len(losses)):
            total = add(total, load(losses, block * count + v))
        store(lost, 0, total)
        for start in range(width, LANES, width):
            for gene in range(width):
                lost[gene] += lost[start + gene]
        for gene in range(len(levels)):
            lost[gene] -= variances[v, levels[gene]]
        for gene in range(width):
            size = np.sqrt(max(-lost[gene], np.float32(0))) - drift[v, gene]
            most = r[v, gene] + drift[v, gene]
            bound[v, gene] = most / max(size, most)
    for gene in range(len(out)):
        for v in range(count):
            out[gene, first + v] = bound[v, gene]


@kernel
def tally_gaps(
    values: Floats, rows: Ints, which: Ints, gaps: Ints, starts: Ints
) -> tuple[Ints, Floats]:
    """Classes by pairs, and the sum, of each variant's values in its gene's gaps."""
    classes, totals = np.empty((3, len(rows)), np.int64), np.empty(len(rows))
    for k in range(len(rows)):
        called = none = two = 0
        total = 0.0
        for place in range(starts[which[k]], starts[which[k] + 1]):
            value = values[rows[k], gaps[place]]
            called += value == value
            none += value <= 0.5
            two += value >= 1.5
            total += value if value == value else 0.0
        classes[0, k], classes[1, k], classes[2, k] = none, called - none - two, two
        totals[k] = total
    return classes, totals


@vector_kernel
def lost_to_gaps(
    rests: tuple[Floats, Floats],
    shift: Floats,
    rows: Ints,
    which: Ints,
    gaps: Ints,
    starts: Ints,
    updates: Floats,
    corners: Ints,
    harmless: Floats,
) -> Floats:
    """|U e[gaps]|² for each pair. e is the first residual plus `shift` times the second, and the
    gene's U lies row by row in `updates`, from its corner. 0 where |e[gaps]|² is `harmless`."""
    out, there = np.empty(len(rows)), np.empty(rests[0].shape[1])
    for k in range(len(rows)):
        first, size = starts[which[k]], starts[which[k] + 1] - starts[which[k]]
        squares = 0.0
        for j in range(size):
            sample = gaps[first + j]
            there[j] = rests[0][rows[k], sample] + shift[k] * rests[1][rows[k], sample]
            squares += there[j] * there[j]
        total = 0.0
        for i in range(0 if squares < harmless[k] else size):
            part, corner = 0.0, np.uint64(corners[which[k]] + i * size)
            for j in range(size):
                part += updates[corner + np.uint64(j)] * there[j]
            total += part * part
        out[k] = total
    return out


@kernel
def count_failing(
    by_sample: Floats,
    gaps: Ints,
    starts: Ints,
    filters: tuple[int, float, int],
    pos: Ints,
    first: Ints,
    last: Ints,
) -> Ints:
    """For each gene, how many variants outside its `first` to `last` fail in its samples.

    The `filters` are the ploidy, and the least frequency and carriers. The rule is that of
    `Recoder.passes`.
    """
    ploidy, maf, carriers = filters
    variants = by_sample.shape[1]
    codes, values = np.zeros(by_sample.shape, np.int64), np.zeros(by_sample.shape)
    all_codes, all_values = np.zeros(variants, np.int64), np.zeros(variants)
    for s in range(len(by_sample)):
        for v in range(variants):
            value = by_sample[s, v]
            if value == value:
                full = (value > 0.5) & ((value >= 1.5) == (ploidy == 2))
                codes[s, v] = (
                    1 + (np.int64(value <= 0.5) << _FIELD) + (np.int64(full) << 2 * _FIELD)
                )
                values[s, v] = value
                all_codes[v] += codes[s, v]
                all_values[v] += value
    failing = np.zeros(len(first), np.int64)
    code, total = np.empty(variants, np.int64), np.empty(variants)
    for gene in range(len(first)):
        for v in range(variants):
            code[v], total[v] = all_codes[v], all_values[v]
        for place in range(starts[gene], starts[gene + 1]):
            gap = np.uint64(gaps[place])
            for v in range(variants):
                code[v] -= codes[gap, v]
                total[v] -= values[gap, v]
        low, high, count = first[gene], last[gene], 0
        for v in range(variants):
            called = code[v] & _MASK
            af = total[v] / max(ploidy * called, 1)
            others = code[v] >> 2 * _FIELD if af > 0.5 else code[v] >> _FIELD & _MASK
            fails = (called - others < carriers) | (min(af, 1 - af) < maf - 1e-12)
            count += fails & ((pos[v] < low) | (pos[v] > high))
        failing[gene] = count
    return failing
