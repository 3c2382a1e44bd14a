"""The permutation kernel on one core, against what that core can do, and its share of a run.

NUMBA_CPU_NAME and NUMBA_CPU_FEATURES choose another instruction set, such as AVX2 on an AVX-512
machine: NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma python -m benchmarks.kernel
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import locusfit as lf
from benchmarks.harness import best_seconds, print_table
from benchmarks.peers import GEUVADIS
from locusfit.kernels import differences, maxima
from locusfit.kernels.compiled import kernel
from locusfit.kernels.lanes import LANES, add_scaled, filled, load, store
from locusfit.qtl.tools.simulate import simulate_calls

SHUFFLES = 2048


@kernel
def sum_rows(work, rows):
    """The kernel's loads and multiply-adds with nothing else: the limit that the caches set."""
    total = filled(0)
    for row in rows:
        total = add_scaled(total, 1, load(work, row))
    store(work, 0, total)


def measure(name, calls, peak):
    calls = np.where(calls.mean(1, keepdims=True) > 1, 2 - calls, calls).astype(np.int8)
    calls = calls[np.sort(np.unique(calls, axis=0, return_index=True)[1])]
    calls = calls[differences.rarer_first(calls.mean(1))]
    m, n = calls.shape
    program = differences.encode(calls, -1.0, np.arange(m), np.zeros(m), np.zeros(m), np.ones(m), n)
    table = np.random.default_rng(0).normal(size=(n, SHUFFLES)).astype(np.float32)
    scale, segment, blocks = np.ones(m, np.float32), np.arange(m) // 200, SHUFFLES // LANES
    best, work = maxima.aligned_zeros(blocks, m // 200 + 1, LANES), maxima.workspace(n)
    ours = best_seconds(lambda: maxima.single_maxima(program, table, work, scale, segment, best), 7)
    rows, zeros = np.tile(program[1], blocks), maxima.workspace(n)
    loads = best_seconds(lambda: sum_rows(zeros, rows), 7)
    dense = calls.astype(np.float32)
    blas = best_seconds(lambda: dense @ table)
    rate = len(program[1]) * SHUFFLES / ours
    shares = f"{loads / ours:.0%}", f"{rate / peak:.0%}"
    return (
        name,
        f"{len(program[1]) / m:.0f}",
        f"{4 * rate / 1e9:.0f}",
        *shares,
        f"{blas / ours:.1f}",
    )


def kernel_share(study, **options):
    spent, plain = [], maxima.single_maxima

    def timed(*arguments):
        start = time.perf_counter()
        plain(*arguments)
        spent.append(time.perf_counter() - start)

    maxima.single_maxima = timed
    whole = best_seconds(lambda: lf.map_cis(study, threads=1, **options), 1)
    maxima.single_maxima = plain
    return f"{sum(spent):.1f} s of {whole:.1f} s"


if __name__ == "__main__":
    threadpool_limits(1)
    square = np.ones((2000, 2000), np.float32)
    peak = 2000**3 / best_seconds(lambda: square @ square)
    files = ("genotypes.vcf.gz", "expression.int.bed.gz", "covariates.txt.gz")
    study = lf.read_study(*(GEUVADIS / name for name in files))
    real = study.genotypes.read("22", 25_000_000, 28_000_000, np.arange(358)).values
    large = simulate_calls(np.random.default_rng(0), 6000, 5000)
    rows = [
        measure("GEUVADIS, 358 samples", real, peak),
        measure("Simulated, 5,000 samples", large, peak),
    ]
    header = (
        "Terms per distinct variant",
        "GB/s",
        "Of the cache limit",
        "Of peak arithmetic",
        "Times BLAS",
    )
    print_table((f"{LANES} lanes", *header), rows)
    lf.map_cis(study, permutations=100)  # loads the kernels
    for transform in ("residual-normal", "rank-normal"):
        share = kernel_share(study, transform=transform)
        print(f"Kernel in map_cis, {transform}, one thread: {share}")
