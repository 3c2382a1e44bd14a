"""Cuts a genome into stretches whose genotypes fit in memory."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from locusfit.io.chromosomes import chromosome_order
from locusfit.io.genotypes.source import BIN_BP, GenotypeSource

_MOST_CALLS = 1 << 25
_MOST_VARIANTS = 1 << 17


def variants_per_stretch(samples: int) -> int:
    return max(1, min(_MOST_VARIANTS, _MOST_CALLS // samples))


def variant_stretches(source: GenotypeSource, samples: int) -> Iterator[tuple[str, int, int]]:
    """Chromosome, first and last base. Each variant starts in exactly one stretch."""
    for chrom in sorted(source.variant_counts, key=chromosome_order):
        counts = source.variant_counts[chrom]
        part = (np.cumsum(counts) - counts) // variants_per_stretch(samples)
        edges = np.r_[np.flatnonzero(np.diff(part, prepend=-1)), len(counts)].tolist()
        for first, after in pairwise(edges):
            if counts[first:after].any():
                yield chrom, first * BIN_BP, after * BIN_BP - 1
