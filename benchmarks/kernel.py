"""The permutation kernel on one core, against what that core can do.

NUMBA_CPU_NAME and NUMBA_CPU_FEATURES choose another instruction set, such as AVX2 on an AVX-512
machine: NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma python -m benchmarks.kernel
"""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import best_seconds, print_table
from benchmarks.peers import GEUVADIS
from locusfit.io.genotypes.open import open_genotypes
from locusfit.kernels import coarse, differences, maxima
from locusfit.kernels.compiled import kernel
from locusfit.kernels.lanes import LANES, add_scaled, filled_like, load, store
from locusfit.qtl.tools.simulate import simulate_calls

PERMUTATIONS = 2048


@kernel
def sum_rows(work, rows, weights, repeats):
    """The kernel's loads and multiply-adds with nothing else: the limit that the caches set."""
    for _ in range(repeats):
        total = filled_like(work, 0)
        for term in range(len(rows)):
            total = add_scaled(total, weights[term], load(work, rows[term]))
        store(work, 0, total)


def measure(name, calls):
    calls = np.where(calls.mean(1, keepdims=True) > 1, 2 - calls, calls).astype(np.int8)
    calls = calls[np.sort(np.unique(calls, axis=0, return_index=True)[1])]
    calls = calls[differences.rarer_first(calls.mean(1))]
    m, n = calls.shape
    exact = differences.encode(calls, -1.0, np.arange(m), np.zeros(m), np.zeros(m), np.ones(m), n)
    program, gains = coarse.program(exact), coarse.gains(np.ones(m, np.float32), 1e-4)
    table = np.random.default_rng(0).normal(size=(n, PERMUTATIONS)).astype(np.float32)
    steps, segment, blocks = coarse.in_steps(table, 0.1), np.arange(m) // 200, PERMUTATIONS // 128
    sizes = maxima.aligned_zeros(blocks, m // 200 + 1, LANES).view(np.int16)
    work, dense = maxima.workspace(n).view(np.int16), calls.astype(np.float32)
    ours = best_seconds(lambda: coarse.maxima(program, steps, work, gains, segment, sizes), 7)
    loads = best_seconds(lambda: sum_rows(work, *program[1:], blocks), 7)
    blas = best_seconds(lambda: dense @ table)
    return name, f"{len(program[1]) / m:.0f}", f"{loads / ours:.0%}", f"{blas / ours:.1f}"


if __name__ == "__main__":
    threadpool_limits(1)
    source = open_genotypes(GEUVADIS / "genotypes.vcf.gz")
    real = source.read("22", 25_000_000, 28_000_000, np.arange(358)).values
    rows = [
        measure("GEUVADIS, 358 samples", real),
        measure("Simulated, 5,000 samples", simulate_calls(np.random.default_rng(0), 6000, 5000)),
    ]
    print_table(("Study", "Terms per distinct variant", "Of the cache limit", "Times BLAS"), rows)
