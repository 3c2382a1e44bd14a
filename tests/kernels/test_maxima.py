"""The permutation kernels against their plain NumPy twins."""

import numpy as np
import pytest

from locusfit.kernels import (
    call_bits,
    coarse,
    differences,
    excerpts,
    maxima,
    permuted,
    variant_rows,
)
from locusfit.kernels.lanes import LANES
from locusfit.parallel import Workers
from locusfit.qtl.engine import programs
from locusfit.qtl.engine.coding import Channel
from locusfit.qtl.tools.simulate import simulate_calls
from tests.qtl.plain import restricted


def unit_table(rng, n):
    table = rng.normal(size=(n, 2 * LANES))
    table -= table.mean(0)
    return (table / np.linalg.norm(table, axis=0)).astype(np.float32)


def encoded(calls, budget=None):
    """The program, and the values that it stands for."""
    calls = calls if calls.dtype == np.int8 else calls.astype(np.float32)
    missing = -1.0 if calls.dtype == np.int8 else np.nan
    values = np.where(calls == missing, np.nan, calls).astype(float)
    mean = np.nanmean(values, axis=1)
    origin, sign = np.where(mean > 1, 2.0, 0.0), np.where(mean > 1, -1.0, 1.0)
    program = differences.encode(
        calls, missing, np.arange(len(calls)), mean, origin, sign, budget or 2 * calls.shape[1]
    )
    return program, sign[:, None] * (
        np.where(np.isnan(values), mean[:, None], values) - origin[:, None]
    )


def plain_maxima(r2, segment):
    return np.array([r2[segment == s].max(0) for s in range(segment.max() + 1)])


@pytest.mark.parametrize(("n", "variants"), [(7, 300), (64, 300), (358, 6000), (1500, 300)])
@pytest.mark.parametrize("kind", ["calls", "gaps", "dosages", "copy numbers"])
def test_single_maxima(n, variants, kind):
    rng = np.random.default_rng(n)
    calls = simulate_calls(rng, variants, n)
    if kind == "gaps":
        calls[:, 1:][rng.random((variants, n - 1)) < 0.05] = -1
    elif kind == "dosages":
        calls = np.where(rng.random(calls.shape) < 0.1, rng.uniform(0, 2, calls.shape), calls)
    elif kind == "copy numbers":
        calls = calls * rng.integers(1, 200, (variants, 1)).astype(float)
    program, values = encoded(calls)
    table, segment = unit_table(rng, n), rng.permutation(variants) % 40
    scale = 1 / np.maximum(values.var(1) * n, 1)
    best = maxima.aligned_zeros(2, 40, LANES)
    maxima.single_maxima(
        program, table, maxima.workspace(n), scale.astype(np.float32), segment, best
    )
    expected = plain_maxima((values @ table) ** 2 * scale[:, None], segment)
    np.testing.assert_allclose(np.sqrt(np.hstack(best)), np.sqrt(expected), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kind", ["calls", "gaps"])
def test_coarse_maxima_are_exact_to_a_step(kind):
    rng, n = np.random.default_rng(1), 358
    calls = simulate_calls(rng, 3000, n)
    calls[:, 1:][rng.random((3000, n - 1)) < 0.05 * (kind == "gaps")] = -1
    program, values = encoded(calls)
    table = np.hstack([unit_table(rng, n), unit_table(rng, n)])
    unit = np.abs(values @ table).max() / 30_000
    table = np.rint(table / unit).astype(np.int16)
    scale = (1 / np.maximum(values.var(1) * n, 1)).astype(np.float32)
    best, segment = maxima.aligned_zeros(4, 40, LANES), rng.permutation(3000) % 40
    sizes, work = best[:2].view(np.int16).copy(), maxima.workspace(n).view(np.int16)
    coarse.maxima(coarse.program(program), table, work, coarse.gains(scale, unit), segment, sizes)
    coarse.merge(sizes, best)
    expected = plain_maxima((values @ table * unit) ** 2 * scale[:, None], segment)
    error = np.sqrt(np.hstack(best)) - np.sqrt(expected)
    assert (
        np.abs(error).max() < (1e-3 if kind == "gaps" else 1 / 32767) and abs(error.mean()) < 1e-5
    )


@pytest.mark.parametrize("share", [1, 0.3, 0.01])
def test_an_excerpt_gives_its_variants_products(share):
    rng, n = np.random.default_rng(5), 120
    calls = simulate_calls(rng, 3000, n)
    calls[:, 1:][rng.random((3000, n - 1)) < 0.01] = -1
    program, values = encoded(calls)
    wanted = (np.arange(3000) // 1000 == 1) & (rng.random(3000) < share)
    steps, rows, weights, needed = excerpts.excerpt(program, n, wanted)
    assert needed[wanted].all() and len(rows) < len(program[1]) / 2
    table, best = unit_table(rng, n), maxima.aligned_zeros(2, needed.sum(), LANES)
    ones, each = np.ones(needed.sum(), np.float32), np.arange(needed.sum())
    cut = steps[needed], rows, weights
    maxima.single_maxima(cut, table, maxima.workspace(n), ones, each, best)
    found = np.sqrt(np.hstack(best))[wanted[needed]]
    np.testing.assert_allclose(found, np.abs(values[wanted] @ table), atol=1e-5)


@pytest.mark.parametrize("partial", [False, True])
def test_pair_maxima(partial):
    rng = np.random.default_rng(0)
    (first, a), (second, b) = (encoded(simulate_calls(rng, 400, 90)) for _ in range(2))
    tables, works = (
        (unit_table(rng, 90), unit_table(rng, 90)),
        (maxima.workspace(90), maxima.workspace(90)),
    )
    mix, segment = rng.normal(0, 0.03, (400, 4)).astype(np.float32), np.arange(400) // 100
    best = maxima.aligned_zeros(2, 4, LANES)
    maxima.pair_maxima((first, second), tables, works, mix, partial, segment, best)
    u, v = (mix[:, [k]] * (a @ tables[0]) + mix[:, [k + 1]] * (b @ tables[1]) for k in (0, 2))
    r2 = v**2 / (1 - u**2) if partial else u**2 + v**2
    np.testing.assert_allclose(np.hstack(best), plain_maxima(r2, segment), rtol=2e-5)


def test_dense_and_window_maxima():
    rng = np.random.default_rng(1)
    dots, scale, segment = unit_table(rng, 50), rng.random(50, np.float32), np.arange(50) % 5
    best, out = maxima.aligned_zeros(2, 5, LANES), np.empty((2, 2 * LANES), np.float32)
    maxima.dense_maxima(dots, scale, segment, best)
    holds = np.array([[1, 1, 0, 0, 1], [0, 0, 1, 0, 0]], bool)
    maxima.window_maxima(best, np.array([0, 3, 4]), np.array([0, 1, 4, 2]), out, 0)
    expected = plain_maxima(dots**2 * scale[:, None], segment)
    np.testing.assert_allclose(out, [expected[row].max(0) for row in holds], rtol=1e-6)


def test_linked_calls_need_few_terms_and_dense_dosages_are_declined():
    rng = np.random.default_rng(2)
    calls = simulate_calls(rng, 2000, 300)
    (steps, terms, _), values = encoded(calls, 75)
    assert len(steps) == 2000 and len(terms) < np.count_nonzero(values) / 3
    assert len(encoded(rng.uniform(0, 2, calls.shape), 75)[0][0]) == 0


def test_shuffle_tables():
    rng = np.random.default_rng(3)
    order = np.ascontiguousarray(
        rng.permuted(np.tile(np.arange(9, dtype=np.int32), (6000, 1)), axis=1).T
    )
    seen = np.arange(9) % 3 == 0
    kept = permuted.restrict(order, np.flatnonzero(seen))
    np.testing.assert_array_equal(kept, restricted(order, seen))
    assert np.abs(np.unique(kept, axis=1, return_counts=True)[1] - 1000).max() < 120
    values, table = rng.normal(size=9).astype(np.float32), np.empty(order.shape, np.float32)
    permuted.gather(values, order, table)
    np.testing.assert_array_equal(table, values[order])
    fitted = rng.normal(size=table.shape).astype(np.float32)
    fitted[:, 0] = table[:, 0]
    rest = table - fitted
    permuted.unit_residuals(table, fitted)
    np.testing.assert_allclose(
        table, rest / np.maximum(np.linalg.norm(rest, axis=0), 1e-30), atol=1e-6
    )


@pytest.mark.parametrize("n", [1, 5, 63, 64, 65, 205])
def test_passes_over_the_bits_of_calls(n):
    rng = np.random.default_rng(n)
    calls = rng.choice(np.array([-1, 0, 1, 2], np.int8), (9, n), p=[0.1, 0.4, 0.3, 0.2])
    calls[:, 0], calls[7] = 0, calls[2]
    calls[8] = np.where(calls[2] < 0, -1, 2 - calls[2])
    classes, total = call_bits.tally(calls)
    np.testing.assert_array_equal(classes.T, [(calls == k).sum(1) for k in range(3)])
    np.testing.assert_array_equal(total, calls.clip(0).sum(1))
    rows, origin = np.arange(9), np.r_[np.zeros(8), 2]
    keys, minor = call_bits.signatures(calls, rows, origin), calls[[*range(8), 2]]
    np.testing.assert_array_equal(keys[:, None] == keys, (minor[:, None] == minor).all(2))
    centred = np.where(calls < 0, 0, calls - (total / classes.sum(1))[:, None])
    squares = (centred**2).sum(1)
    expected = (centred @ centred[2]) ** 2 / np.maximum(squares * squares[2], 1e-9)
    found = call_bits.linkage(calls, np.array([[2, *rows, -1]]))[0]
    np.testing.assert_allclose(found[1:], [*expected, 0], atol=1e-12)


@pytest.mark.parametrize("missing", [0, 0.05])
def test_programs_give_exact_variances_and_products(monkeypatch, missing):
    monkeypatch.setattr(programs, "_PIECE", 300)
    rng, n = np.random.default_rng(6), 150
    calls = simulate_calls(rng, 2000, n)
    calls[rng.random(calls.shape) < missing] = -1
    calls[101], calls[103] = calls[100], np.where(calls[100] < 0, -1, 2 - calls[100])
    channel, rows = Channel.of_counts(calls, *call_bits.tally(calls)), np.arange(3, 2000)
    found = programs.CallPrograms.of(channel, rows, rows // 70, Workers(1))
    assert len(found.pieces) == 3 and found.twin[103] == found.twin[101] == found.twin[100]
    basis = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, 40))])[0]
    centred = np.where(calls < 0, 0, calls - channel.mean[:, None])
    rest = centred - centred @ basis @ basis.T
    after = found.gram(basis, Workers(1)).after[rows, 0]
    np.testing.assert_allclose(after, (rest[rows] ** 2).sum(1), rtol=1e-12, atol=1e-12)
    vectors, windows = rng.normal(size=(40, n)), [rows[k * 20 :: k + 1] for k in range(40)]
    every = found.dots(vectors, windows, Workers(1))
    for vector, own, dots in zip(vectors, windows, every, strict=True):
        np.testing.assert_allclose(dots, centred[own] @ vector, atol=1e-11)


def test_row_passes():
    rng = np.random.default_rng(4)
    calls, rows = rng.integers(-1, 3, (20, 70), np.int8), np.array([3, 3, 11])
    dosages = np.where(calls < 0, np.nan, calls + rng.uniform(-0.3, 0.3, calls.shape))
    for tally, values, missing in (
        (call_bits.tally, calls, -1.0),
        (variant_rows.tally_dosages, dosages, np.nan),
    ):
        floats = np.where(calls < 0, np.nan, values)
        classes, total = tally(values)
        np.testing.assert_array_equal(classes, np.array([(calls == k).sum(1) for k in range(3)]).T)
        np.testing.assert_allclose(total, np.nansum(floats, axis=1))
        mean, probe = np.nanmean(floats, axis=1), rng.random(70)
        centred = np.nan_to_num(floats - mean[:, None])[rows]
        np.testing.assert_allclose(variant_rows.centred(values, missing, rows, mean), centred)
        np.testing.assert_allclose(
            variant_rows.dots(values, missing, rows, mean, mean, probe), centred @ probe
        )
