"""Regions of the genome: the one that `--region` names, and those whose genotypes fit in memory."""

import re
from collections.abc import Container, Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from locusfit.errors import InputError
from locusfit.io.chromosomes import chromosome_order
from locusfit.io.genotypes.source import BIN_BP, GenotypeSource

_MOST_CALLS = 1 << 25
_MOST_VARIANTS = 1 << 17


def variants_per_region(samples: int) -> int:
    return max(1, min(_MOST_VARIANTS, _MOST_CALLS // samples))


def variant_regions(source: GenotypeSource, samples: int) -> Iterator[tuple[str, int, int]]:
    """Chromosome, first and last base. Each variant starts in exactly one region."""
    for chrom in sorted(source.variant_counts, key=chromosome_order):
        counts = source.variant_counts[chrom]
        part = (np.cumsum(counts) - counts) // variants_per_region(samples)
        edges = np.r_[np.flatnonzero(np.diff(part, prepend=-1)), len(counts)].tolist()
        for first, after in pairwise(edges):
            if counts[first:after].any():
                yield chrom, first * BIN_BP, after * BIN_BP - 1


def sites_by_region(
    source: GenotypeSource, samples: int, chromosomes: Container[str] | None = None
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Every site once, with its chromosome, in the `variant_regions` for so many samples."""
    for chrom, start, end in variant_regions(source, samples):
        if chromosomes is None or chrom in chromosomes:
            sites = source.read(chrom, start, end, np.zeros(1, np.intp)).sites
            yield chrom, sites.filter(pl.col("pos") >= start)


def parse_region(region: str | int | None) -> tuple[str, int, int] | None:
    """The chromosome, and the first and last base."""
    if region is None:
        return None
    match = re.fullmatch(r"([^:]+)(?::(\d{1,15})-(\d{1,15}))?", re.sub(r"[,\s]", "", str(region)))
    if not match or (match[2] and int(match[2]) > int(match[3])):
        raise InputError(
            f"--region must look like chr22 or chr22:16000000-18000000, not {region!r}."
        )
    return match[1], int(match[2] or 0), int(match[3] or 10**15)
