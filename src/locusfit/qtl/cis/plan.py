"""Cuts a study's phenotypes into chunks, by the data alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.errors import InputError
from locusfit.io.chromosomes import CENTIMORGANS, require_base_pairs
from locusfit.io.genotypes.sites import MAX_POSITION
from locusfit.qtl.options import CisOptions
from locusfit.qtl.study.regions import variants_per_region
from locusfit.qtl.study.study import Study

_ENOUGH_GENES = 256
_LEAST_WINDOWS = 6  # neighbouring chunks share a window's worth of variants, so span several
_MOST_PAIRS = 4_000_000
_CONTEXTS_HELD = 4  # every context's pairs are held until they have been compared
_MOST_NULL_VALUES = 1 << 24
_MANY_CONTIGS = 64


@dataclass(frozen=True)
class CisChunk:
    """Rows of the study's phenotypes, on one chromosome or on small contigs, in whole groups.

    `earlier_end` is the last base of a phenotype in an earlier chunk. The variants within a
    window of it have been counted there.
    """

    rows: Ints
    earlier_end: int | None


def first_of_group(phenotypes: pl.DataFrame) -> Ints:
    """For each phenotype, the first row of its group."""
    if "group_id" not in phenotypes.columns:
        return np.arange(len(phenotypes))
    row = pl.int_range(pl.len())
    first = (
        pl.when(pl.col("group_id").is_null())
        .then("row")
        .otherwise(pl.col("row").min().over("group_id"))
    )
    return phenotypes.with_columns(row=row).select(first).to_series().to_numpy()


def plan_chunks(study: Study, options: CisOptions, most_genes: int = 2048) -> list[CisChunk]:
    unit, unplaced = study.genotypes.source.unit, study.phenotypes["chrom"].is_null().all()
    if unplaced or unit != CENTIMORGANS:  # genes and variants may share a genetic map
        require_base_pairs(unit, "the variants")
    if unplaced:
        raise InputError(
            "The phenotypes have no positions. Use a BED file, or give --phenotype-positions "
            "(a table, GTF or GFF3)."
        )
    study.genotypes.require_shared_chromosome("genotypes")
    if study.copy_numbers:
        study.copy_numbers.require_shared_chromosome("copy numbers")
    table = study.phenotypes.with_row_index("row").with_columns(
        group=first_of_group(study.phenotypes)
    )
    groups = (
        table.filter("selected")
        .drop_nulls("chrom")
        .group_by("group", maintain_order=True)
        .agg("row", pl.first("chrom"), pl.min("start"), pl.max("end"))
    )
    most_genes = max(1, min(most_genes, _MOST_NULL_VALUES // max(options.permutations, 1)))
    chrom, members = groups["chrom"].to_numpy(), groups["row"].to_list()
    spans = np.c_[groups["start"], groups["end"], groups["row"].list.len()].astype(np.int64)
    edges = (
        np.r_[0, np.flatnonzero(chrom[1:] != chrom[:-1]) + 1, len(groups)].tolist()
        if len(groups)
        else []
    )
    chunks: list[CisChunk] = []
    room = np.zeros(3)  # for more genes, variants and pairs in the last chunk
    limits = np.array(
        [min(most_genes, 4 * _ENOUGH_GENES), variants_per_region(len(study.samples)), _MOST_PAIRS]
    )
    for start, stop in pairwise(edges):
        own, earlier_end = spans[start:stop], None
        genes, variants = own[:, 2].sum(), int(study.genotypes.count(chrom[start], 0, MAX_POSITION))
        size = np.array([genes, variants, genes * variants])
        if len(edges) > _MANY_CONTIGS and (size <= limits).all():
            rows = np.concatenate(members[start:stop])
            if (size <= room).all():
                chunks[-1] = CisChunk(np.r_[chunks[-1].rows, np.sort(rows)], None)
            else:
                chunks.append(CisChunk(np.sort(rows), None))
                room = limits
            room = room - size
            continue
        room = 0 * room
        for first, after in _cuts(study, options, chrom[start], own, most_genes):
            rows = np.sort(np.concatenate(members[start + first : start + after]))
            chunks.append(CisChunk(rows, earlier_end))
            earlier_end = max(earlier_end or 0, int(own[first:after, 1].max()))
    return chunks


def _cuts(
    study: Study, options: CisOptions, chrom: str, spans: Ints, most_genes: int
) -> Iterator[tuple[int, int]]:
    """`spans` has each group's first and last base, and its number of phenotypes."""
    starts, ends, sizes = spans[:, 0] - options.window, spans[:, 1] + options.window, spans[:, 2]
    in_window = study.genotypes.count(chrom, starts, ends)
    most_variants = variants_per_region(len(study.genotypes.donors[0]))
    most_pairs = _MOST_PAIRS * min(1, _CONTEXTS_HELD / max(len(study.contexts), 1))
    first = 0
    while first < len(starts):
        ahead = slice(first, first + most_genes)
        variants = study.genotypes.count(
            chrom, starts[ahead][:1], np.maximum.accumulate(ends[ahead])
        )
        widest = np.maximum.accumulate(in_window[ahead])
        genes = np.cumsum(sizes[ahead])
        full = (
            (variants > np.maximum(most_variants, 2 * widest))
            | (np.cumsum(in_window[ahead] * sizes[ahead]) > most_pairs)
            | ((genes > _ENOUGH_GENES) & (variants >= _LEAST_WINDOWS * widest))
        )
        after = first + max(1, int(np.argmax(full)) if full.any() else len(full))
        yield first, after
        first = after
