"""Molecular phenotypes, such as expression, with their places in the genome."""

import io
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import BASE_PAIRS
from locusfit.io.formats.crosses import split_cross
from locusfit.io.formats.positions import Positions, parse_spans, position_unit
from locusfit.io.output.atomic import replacing
from locusfit.io.table import columns as names
from locusfit.io.table.cells import is_plink_missing, name_key, null_if_missing
from locusfit.io.table.ids import respelt
from locusfit.io.table.matrices import Matrix, collect_matrix, matrix_batches
from locusfit.io.table.sheets import Source, open_sheet
from locusfit.io.table.text import rereadable

NO_POSITION, SEVERAL_POSITIONS = "no_position", "several_positions"
_ROWS_WRITTEN = 1000  # each slice of a table costs as much as its columns are many
_BGZF_BLOCK = 1 << 16  # BgzfWriter copies what is left of its input after each block
_X, _Y = r"(?i)^(chr)?X$|^NC_000023\.", r"(?i)^(chr)?Y$|^NC_000024\."
_PATCH = r"(?i)_(alt|fix|random|patch|hap\d+)$|^(chrUn|(CHR_)?HSCHR|CHR_H|N[TW]_)"
_CHROM = re.compile(r"(?i)(chr)?(\d+|[XY])")
_DECIMAL = re.compile(r"-?\d+[.,]\d+(?:[eE][-+]?\d+)?$")


@dataclass(frozen=True)
class Phenotypes:
    """`values` is phenotypes by samples, float64 with NaN for missing, in file order.

    `table` is as `anchor` gives it, and `unit` is that of its positions.
    """

    table: pl.DataFrame
    samples: tuple[str, ...]
    values: Floats
    unit: str = BASE_PAIRS


@runtime_checkable
class HasExpression(Protocol):
    """What `prepare` and `impute` return."""

    @property
    def expression(self) -> pl.DataFrame: ...


def expression_table(source: Source) -> Source:
    # pandas shows a column called `expression` as an attribute too.
    is_result = isinstance(source, HasExpression) and not hasattr(source, "iloc")
    return rereadable(source.expression if is_result else source)


def read_phenotype_matrix(source: Source) -> Matrix:
    """Read a phenotype BED file or any matrix, as it lies in the file."""
    with open_sheet(source) as sheet:
        if sheet.columns is None:  # a frame has a header, even if its samples are 1, 2, 3
            _check_header(sheet.header, sheet.name)
        sheet, markers = split_cross(sheet)
        skipped = () if markers is None else set(markers["id"])
        codes = None if markers is None else {"-": ""}
        matrix = collect_matrix(matrix_batches(sheet, None, skipped, codes))
    if names.bed_offset(sheet.header) is not None:
        _refuse_values_as_ids(sheet.header, matrix)
    if names.find_column(sheet.header[:3], ["iid"]) is not None:
        matrix.values[is_plink_missing(matrix.values.T).T] = np.nan
    return matrix


def is_bed_matrix(matrix: Matrix) -> bool:
    return matrix.labels is not None and names.bed_offset(matrix.labels.columns) is not None


def as_phenotypes(
    matrix: Matrix, positions: Positions | None, samples: Collection[str] | None
) -> Phenotypes:
    """The matrix as phenotypes by samples. `positions` replaces a BED file's own.

    `samples`, or else the IDs in `positions`, tell which way round the matrix lies.
    """
    is_bed = is_bed_matrix(matrix)
    if is_bed:
        matrix = replace(matrix, columns=respelt(matrix.columns, samples or ()))
    else:
        matrix = matrix.facing(samples)
    if positions is not None:
        settled = is_bed or not set(matrix.columns).isdisjoint(() if samples is None else samples)
        matrix = with_placed_rows(matrix, positions, turnable=not settled)
        spans = positions.of(matrix.rows)
    _refuse_infinities(matrix.checked("phenotype IDs", "sample IDs"))
    if positions is None:
        spans, unit = own_spans(matrix, is_bed)
    else:
        unit = positions.unit
    table = anchor(matrix.rows, spans, matrix.name if positions is None else positions.name)
    return Phenotypes(with_own_labels(table, matrix), matrix.columns, matrix.values, unit)


def with_placed_rows(matrix: Matrix, positions: Positions, *, turnable: bool) -> Matrix:
    """The matrix with the IDs that `positions` knows as its rows.

    They may be another column of labels or, if `turnable`, the header. The first column stands
    unless another does twice as well, or it holds symbols that repeat.
    """
    if matrix.labels is None:  # its rows were a header
        matrix = replace(
            matrix, rows=respelt(matrix.rows, set(positions.candidates[0].drop_nulls()))
        )
    labels = [] if matrix.labels is None else matrix.labels.get_columns()
    is_weak = len(set(matrix.rows)) < len(matrix.rows) and any(
        name_key(column.name) in names.GENE_NAME and tuple(column) == matrix.rows
        for column in labels
    )
    best, most = matrix, max(positions.matches(matrix.rows)) * (0 if is_weak else 2)
    if most >= len(matrix.rows) and not turnable:
        return matrix
    for column in labels:
        is_id = name_key(column.name) not in (*names.PLACE, *names.ROW_NUMBER)
        if (
            is_id
            and column.is_unique().all()
            and (found := max(positions.matches(column.to_list()))) > most
        ):
            best, most = replace(matrix, rows=tuple(column)), found
    is_turned = turnable and max(positions.matches(matrix.columns)) > most
    return matrix.transposed() if is_turned else best


def with_own_labels(table: pl.DataFrame, matrix: Matrix) -> pl.DataFrame:
    """Adds any `gene_name` and QTLtools' `gid` from beside the numbers."""
    labels = pl.DataFrame() if matrix.labels is None else matrix.labels
    is_gct = [name_key(name) for name in labels.columns[-2:]] == ["name", "description"]
    wanted = {"gene_name": names.GENE_NAME + ("description",) * is_gct, "gid": ("gid",)}
    for name, headings in wanted.items():
        if (j := names.find_column(labels.columns, headings)) is not None:
            own = null_if_missing(labels.to_series(j)).replace("na", None)
            if name in table.columns:
                own = table[name] if tuple(own) == matrix.rows else own.fill_null(table[name])
            table = table.with_columns(own.alias(name))
    return table.drop(n for n in wanted if n in table.columns and table[n].is_null().all())


def _check_header(header: tuple[str, ...], name: str) -> None:
    if header[:2] == ("#CHROM", "POS") and "FORMAT" in header:
        raise InputError(f"{name} is a VCF file. Genotypes come first and phenotypes second.")
    is_place = len(header) > 4 and (header[1] + header[2]).isdecimal()
    if (
        is_place
        and _CHROM.fullmatch(header[0])
        and names.find_column(header, names.FEATURE) is None
    ):
        raise InputError(
            f"{name} has no header. Its first line must be #chr, start, end, "
            "phenotype_id and then the sample IDs."
        )


def _refuse_values_as_ids(header: tuple[str, ...], matrix: Matrix) -> None:
    """A BED file without IDs would lose its first sample to them."""
    if names.find_column(header, names.FEATURE) is None and all(map(_DECIMAL.match, matrix.rows)):
        raise InputError(
            f"{matrix.name} has numbers such as {matrix.rows[0]} in place of phenotype IDs. Its "
            "columns must be #chr, start, end, phenotype_id and then the samples."
        )


def anchor(ids: Collection[str], spans: pl.DataFrame, name: str) -> pl.DataFrame:
    """`phenotype_id chrom start end` for each ID: the TSS given a strand, else the span.

    A gene takes its copy on X before that on Y, and one on a chromosome before one on a patch. If
    it still has several places, or has none, `unplaced` says which. Any `gene_name` is kept.
    """
    strand, chrom = pl.col("strand"), pl.col("chrom")
    anchors = spans.drop_nulls(["id", "chrom", "start"]).with_columns(
        start=pl.when(strand == "-").then("end").otherwise("start"),
        end=pl.when(strand == "+").then("start").otherwise("end"),
    )
    anchors = anchors.unique(["id", "chrom", "start", "end"], maintain_order=True)
    is_y = chrom.str.contains(_Y) & chrom.str.contains(_X).any().over("id")
    rank = 2 * chrom.str.contains(_PATCH).cast(int) + is_y.cast(int)
    anchors = anchors.with_columns(rank=rank).filter(pl.col("rank") == pl.min("rank").over("id"))
    several = pl.col("id").is_duplicated()
    if len(anchors) and anchors["id"].is_duplicated().all():
        repeated = anchors["id"].unique(maintain_order=True)
        raise InputError(
            f"{name} gives several positions for {listing(repeated)}. Keep one for each."
        )
    anchors = anchors.select(
        pl.when(~several).then(pl.col("chrom", "start", "end")),
        pl.col("^gene_name$"),
        unplaced=pl.when(several).then(pl.lit(SEVERAL_POSITIONS)),
        phenotype_id="id",
    ).unique("phenotype_id", keep="first")
    table = pl.DataFrame({"phenotype_id": pl.Series(list(ids), dtype=pl.String)})
    table = table.join(anchors, on="phenotype_id", how="left", maintain_order="left")
    return table.with_columns(
        pl.when(chrom.is_null()).then(pl.col("unplaced").fill_null(NO_POSITION))
    )


def own_spans(matrix: Matrix, is_bed: bool) -> tuple[pl.DataFrame, str]:
    """Positions from the columns beside the samples, if there are any, and their unit."""
    labels = matrix.labels
    if labels is None or not (is_bed or names.has_positions(labels.columns)):
        text = dict.fromkeys(("id", "chrom", "strand"), pl.String)
        return pl.DataFrame(schema={**text, "start": pl.Int64, "end": pl.Int64}), BASE_PAIRS
    header = labels.columns
    if is_bed:
        header = [*header[:3], *("" if n.lower() == "tss" else n for n in header[3:])]

    def place(row: int, column: int) -> str:
        return f"{matrix.name}, {header[column]} of {matrix.rows[row]}"

    unit = BASE_PAIRS if is_bed else position_unit(header, labels.to_series, "")
    spans, _ = parse_spans(header, labels.to_series, is_bed, matrix.name, place, unit)
    return spans.with_columns(id=pl.Series(matrix.rows)), unit


def _refuse_infinities(matrix: Matrix) -> None:
    infinite = np.isinf(matrix.values)
    if infinite.any():
        row, column = np.unravel_index(infinite.argmax(), infinite.shape)
        raise InputError(
            f"{matrix.name}: {matrix.rows[row]} is infinite in sample {matrix.columns[column]} "
            f"({counted(int(infinite.sum()), 'such value')} in all). If it is the logarithm of "
            "zero, add a pseudocount first; if it is missing, write NA."
        )


def write_bed(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a phenotype BED table; with bgzip, which tabix can index, if the name ends in `.gz`."""
    from Bio.bgzf import BgzfWriter

    compressed = Path(path).suffix.lower() in (".gz", ".bgz")
    with replacing(path) as scratch, scratch.open("wb") as raw:
        file = BgzfWriter(fileobj=raw, compresslevel=1) if compressed else raw
        for i, rows in enumerate(table.iter_slices(_ROWS_WRITTEN)):
            text = io.BytesIO()
            rows.write_csv(text, separator="\t", include_header=not i)
            text.seek(0)
            while block := text.read(_BGZF_BLOCK):
                file.write(block)
        file.close()
