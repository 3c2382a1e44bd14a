"""Each gene's promoter: as given, or cut from a genome."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.chromosomes import match_chromosomes
from locusfit.io.formats.fasta import checked_dna, iter_fasta
from locusfit.io.formats.positions import read_positions
from locusfit.io.table.sheets import source_name
from locusfit.io.table.text import rereadable
from locusfit.regulation.spelling import respelling

Sequences = str | os.PathLike[str] | Mapping[str, Any]

DEFAULT_UPSTREAM = 600
_COMPLEMENT = str.maketrans("ACGTURYKMBDHVacgturykmbdhv", "TGCAAYRMKVHDBtgcaayrmkvhdb")


def given_promoters(
    sequences: Sequences, ids: Collection[str], upstream: int | None
) -> dict[str, str]:
    """The last `upstream` letters of each sequence, under the spelling that `ids` use for it."""
    found = {name: letters[-(upstream or 0) :] for name, letters in _records(sequences)}
    spelling = respelling(found, ids)
    promoters = {spelling.get(name, name): letters for name, letters in found.items()}
    if not promoters.keys() & set(ids):
        raise InputError(
            f"No gene has both a sequence and expression. The sequences are {listing(found, 3)}; "
            f"the expression table has {listing(ids, 3)}. Use the same IDs in both, or add "
            "--genes if the sequences are a genome."
        )
    return promoters


def genome_promoters(
    genome: Sequences, annotation: Any, ids: Collection[str], upstream: int
) -> dict[str, str]:
    """The `upstream` letters ahead of each gene of `ids` on its strand, up to a chromosome's end.

    A gene with no strand, or with several starts, has no one promoter and is left out.
    """
    name, genes = source_name(annotation), read_positions(annotation, ids)
    if genes["strand"].null_count() == len(genes):
        raise InputError(f"{name} gives no strands, so it does not say where the promoters are.")
    edge = pl.when(pl.col("strand") == "-").then("end").otherwise("start").alias("edge")
    genes = genes.drop_nulls("strand").select("id", "chrom", "strand", edge)
    genes = genes.unique(maintain_order=True).filter(pl.col("id").is_unique())
    if genes.is_empty():
        raise InputError(f"{name} gives every gene several starts. Keep one row for each gene.")
    wanted = genes["chrom"].unique(maintain_order=True).to_list()
    # Which spellings are the same chromosome depends on all the names, so those are read first.
    genome = rereadable(genome)
    present = [chrom for chrom, _ in _records(genome)]
    matches = match_chromosomes(present, wanted)
    if not any(matches.values()):
        raise InputError(
            f"The genome has the sequences {listing(present, 3)}, but {name} has the chromosomes "
            f"{listing(wanted, 3)}. Leave out --genes if the sequences are promoters."
        )
    promoters = {}
    for chrom, letters in _records(genome):
        here = genes.filter(pl.col("chrom").is_in(matches[chrom])) if matches[chrom] else genes[:0]
        for gene, _, strand, start in here.iter_rows():
            if start > len(letters):
                raise InputError(
                    f"{name} puts {gene} at {chrom}:{start:,}, but that sequence has only "
                    f"{len(letters):,} letters. Use the annotation of this genome build."
                )
            if strand == "+":
                promoters[gene] = letters[max(start - 1 - upstream, 0) : max(start - 1, 0)]
            else:
                promoters[gene] = letters[start : start + upstream].translate(_COMPLEMENT)[::-1]
    return promoters


def _records(sequences: Sequences) -> Iterator[tuple[str, str]]:
    if not isinstance(sequences, Mapping):
        return iter_fasta(sequences)
    return (
        (str(name), checked_dna(str(getattr(letters, "seq", letters)), f"Sequence {name}"))
        for name, letters in sequences.items()
    )
