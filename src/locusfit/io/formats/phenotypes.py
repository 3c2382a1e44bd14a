"""Molecular phenotypes, such as expression, with their places in the genome."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError, counted, listing
from locusfit.io.formats.positions import parse_spans, read_positions
from locusfit.io.output.atomic import replacing
from locusfit.io.table import columns as names
from locusfit.io.table.matrices import Matrix, collect_matrix
from locusfit.io.table.sheets import Source, open_sheet, refuse_repeats, source_name
from locusfit.io.table.text import rereadable

_CELLS_WRITTEN = 20_000  # BgzfWriter copies what is left of its input after each block
_CHROM = re.compile(r"(?i)(chr)?(\d+|[XY])")
_DECIMAL = re.compile(r"-?\d+[.,]\d+(?:[eE][-+]?\d+)?$")


@dataclass(frozen=True)
class Phenotypes:
    """`values` is phenotypes by samples, float64 with NaN for missing, in file order.

    `table` has `phenotype_id chrom start end`. The span is 1-based and inclusive; where a strand
    is given both ends are the TSS. The last three are null for a phenotype with no position.
    """

    table: pl.DataFrame
    samples: tuple[str, ...]
    values: Floats


@runtime_checkable
class HasExpression(Protocol):
    """What `prepare` and `impute` return."""

    @property
    def expression(self) -> pl.DataFrame: ...


def expression_table(source: Source) -> Source:
    # pandas shows a column called `expression` as an attribute too.
    is_result = isinstance(source, HasExpression) and not hasattr(source, "iloc")
    return rereadable(source.expression if is_result else source)


def read_phenotypes(
    source: Source, positions: Source | None = None, samples: Collection[str] | None = None
) -> Phenotypes:
    """Read a phenotype BED file, or any matrix with `positions` from a table, GTF or GFF3.

    `positions` replaces a BED file's own. `samples`, or else the IDs in `positions`, tell which
    way round a matrix lies.
    """
    with open_sheet(source) as sheet:
        header = sheet.header
        if sheet.columns is None:  # a frame has a header, even if its samples are 1, 2, 3
            _check_header(header, sheet.name)
        matrix = collect_matrix(sheet)
    is_bed = names.bed_offset(header) is not None
    if is_bed:
        _refuse_values_as_ids(header, matrix, sheet.name)
    else:
        matrix = matrix.facing(samples)
    spans = None
    if positions is not None:
        settled = is_bed or not set(matrix.columns).isdisjoint(() if samples is None else samples)
        turnable = () if settled else matrix.columns
        spans = read_positions(positions, matrix.rows, or_else=turnable)
        if len(spans) and spans["id"][0] not in matrix.rows:
            matrix = matrix.transposed()
    refuse_repeats(matrix.rows, "phenotype IDs", sheet.name)
    refuse_repeats(matrix.columns, "sample IDs", sheet.name)
    _refuse_infinities(matrix, sheet.name)
    if spans is None:
        spans = _own_spans(matrix, is_bed, sheet.name)
    table = anchor(matrix.rows, spans, source_name(positions))
    return Phenotypes(table, matrix.columns, matrix.values)


def _check_header(header: tuple[str, ...], name: str) -> None:
    if header[:2] == ("#CHROM", "POS") and "FORMAT" in header:
        raise InputError(f"{name} is a VCF file. Genotypes come first and phenotypes second.")
    if len(header) > 4 and (header[1] + header[2]).isdecimal() and _CHROM.fullmatch(header[0]):
        raise InputError(
            f"{name} has no header. Its first line must be #chr, start, end, "
            "phenotype_id and then the sample IDs."
        )


def _refuse_values_as_ids(header: tuple[str, ...], matrix: Matrix, name: str) -> None:
    """A BED file without IDs would lose its first sample to them."""
    if names.find_column(header, names.FEATURE) is None and all(map(_DECIMAL.match, matrix.rows)):
        raise InputError(
            f"{name} has numbers such as {matrix.rows[0]} in place of phenotype IDs. Its columns "
            "must be #chr, start, end, phenotype_id and then the samples."
        )


def anchor(ids: Collection[str], spans: pl.DataFrame, name: str) -> pl.DataFrame:
    """`phenotype_id chrom start end` for each ID: the TSS given a strand, else the span."""
    strand = pl.col("strand")
    anchors = spans.select(
        phenotype_id="id",
        chrom="chrom",
        start=pl.when(strand == "-").then("end").otherwise("start"),
        end=pl.when(strand == "+").then("start").otherwise("end"),
    )
    anchors = anchors.drop_nulls().unique(maintain_order=True)
    repeated = anchors["phenotype_id"].filter(anchors["phenotype_id"].is_duplicated())
    if len(repeated):
        raise InputError(
            f"{name} gives several positions for {listing(repeated.unique(maintain_order=True))}. "
            "Keep one for each."
        )
    table = pl.DataFrame({"phenotype_id": pl.Series(list(ids), dtype=pl.String)})
    return table.join(anchors, on="phenotype_id", how="left", maintain_order="left")


def _own_spans(matrix: Matrix, is_bed: bool, name: str) -> pl.DataFrame:
    """Positions from the columns ahead of the samples, if there are any."""
    labels = matrix.labels
    if labels is None or not (is_bed or names.has_positions(labels.columns)):
        text = dict.fromkeys(("id", "chrom", "strand"), pl.String)
        return pl.DataFrame(schema={**text, "start": pl.Int64, "end": pl.Int64})
    header = labels.columns
    if is_bed and len(header) == 6 and labels.to_series(5).is_in(["+", "-", "."]).all():
        header = [*header[:5], "strand"]
    if is_bed:
        header = [*header[:3], *("" if n.lower() == "tss" else n for n in header[3:])]
    spans, _ = parse_spans(
        header,
        labels.to_series,
        is_bed,
        name,
        lambda i, j: f"{name}, {header[j]} of {matrix.rows[i]}",
    )
    return spans.with_columns(id=pl.Series(matrix.rows))


def _refuse_infinities(matrix: Matrix, name: str) -> None:
    infinite = np.isinf(matrix.values)
    if infinite.any():
        row, column = np.unravel_index(infinite.argmax(), infinite.shape)
        raise InputError(
            f"{name}: {matrix.rows[row]} is infinite in sample {matrix.columns[column]} "
            f"({counted(int(infinite.sum()), 'such value')} in all). If it is the logarithm of "
            "zero, add a pseudocount first; if it is missing, write NA."
        )


def write_bed(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a phenotype BED table; with bgzip, which tabix can index, if the name ends in `.gz`."""
    from Bio.bgzf import BgzfWriter

    compressed = Path(path).suffix.lower() in (".gz", ".bgz")
    with replacing(path) as scratch, scratch.open("wb") as raw:
        file = BgzfWriter(fileobj=raw, compresslevel=1) if compressed else raw
        for i, rows in enumerate(table.iter_slices(max(1, _CELLS_WRITTEN // table.width))):
            file.write(rows.write_csv(separator="\t", include_header=not i).encode())
        file.close()
