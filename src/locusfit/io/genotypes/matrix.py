"""Genotypes and copy numbers from plain matrices."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.formats.positions import parse_spans, read_positions
from locusfit.io.genotypes.reading import Reading, batch_rows, checked_dosages
from locusfit.io.genotypes.source import VariantBlock
from locusfit.io.table import columns as names
from locusfit.io.table.matrices import Matrix, iter_matrix, lies_in_rows, read_matrix
from locusfit.io.table.sheets import Source, source_name
from locusfit.io.table.text import rereadable


def genotype_matrices(
    tables: Sequence[Source], positions: Source | None, samples: Sequence[str] | None
) -> Iterator[tuple[object, Reading]]:
    """Which allele a matrix counts is unknown, so none is named."""
    known = None if positions is None else _Positions(positions)
    for table in tables:
        yield source_name(table), _read_genotypes(table, known, samples or ())


class _Positions:
    def __init__(self, source: Source) -> None:
        self._source = rereadable(source)
        self._table = self._sorted(read_positions(self._source))

    @staticmethod
    def _sorted(spans: pl.DataFrame) -> pl.DataFrame:
        places = spans.select("id", "chrom", pos="start").unique().sort("id")
        return places.with_columns(ambiguous=pl.col("id").is_duplicated())

    def among(self, ids: Sequence[str]) -> list[str]:
        return self._rows(ids)["id"].drop_nulls().to_list()

    def match(self, ids: Sequence[str]) -> None:
        """Look for these IDs in the table's other columns."""
        self._table = self._sorted(read_positions(self._source, ids))

    def sites(self, ids: Sequence[str]) -> pl.DataFrame:
        rows = self._rows(ids)
        if len(unclear := rows.filter("ambiguous")["id"]):
            raise InputError(
                f"{source_name(self._source)} gives several positions for {listing(unclear)}. "
                "Give each variant its own ID."
            )
        return rows.select("chrom", "pos", variant_id=pl.Series(ids, dtype=pl.String))

    def _rows(self, ids: Sequence[str]) -> pl.DataFrame:
        """A row for each ID, null if it has none. A join would cost the whole table each time."""
        wanted = pl.DataFrame({"id": pl.Series(ids, dtype=pl.String)})
        places = self._table["id"].search_sorted(wanted["id"]).unique()
        near = self._table[places.filter(places < self._table.height)].unique("id")
        found = wanted.join(near, on="id", how="left", maintain_order="left", coalesce=False)
        return found.drop("id").rename({"id_right": "id"})


def _read_genotypes(table: Source, known: _Positions | None, samples: Sequence[str]) -> Reading:
    name = source_name(table)
    parts = iter_matrix(table, leading=None)
    first = next(parts)
    header = [] if first.labels is None else first.labels.columns
    if names.bed_offset(header) is not None and (known is None or _is_bed_file(table)):
        raise InputError(
            f"{name} is a BED table, as used for phenotypes, and not a PLINK .bed file. Genotypes "
            "come first and phenotypes second; a BED table of copy numbers goes with --cnv."
        )
    if known is None and not names.has_positions(header):
        raise InputError(
            f"{name} is not VCF, PLINK or BGEN. If it is a plain genotype matrix, give its "
            "variants' chromosomes and positions with --variant-positions."
        )
    if known is not None:
        if _samples_are_rows(first, known, samples):
            first, parts = read_matrix(table).transposed(), iter(())
        if not known.among(first.rows):
            rest = [] if first.labels is None else iter_matrix(table, leading=None)
            known.match([*first.rows, *(row for part in rest for row in part.rows)])

    def batches() -> Iterator[VariantBlock]:
        step = batch_rows(len(first.columns))
        for part in chain([first], parts):
            sites = _own_sites(part, name).drop("end") if known is None else known.sites(part.rows)
            for at in range(0, sites.height, step):
                batch = VariantBlock(sites.slice(at, step), part.values[at : at + step])
                dosages = checked_dosages(batch, first.columns, name)
                yield VariantBlock(batch.sites, dosages.astype(np.float32))

    return Reading("matrix", first.columns, batches(), states_ploidy=False)


def _is_bed_file(table: Source) -> bool:
    return isinstance(table, Path) and ".bed" in table.suffixes


def _samples_are_rows(first: Matrix, known: _Positions, samples: Sequence[str]) -> bool:
    """Either set of IDs can show it. Where they disagree, the usual layout stands."""
    variants = known.among([*first.rows, *first.columns])
    if lies_in_rows(first.rows, first.columns, variants):
        return False
    if lies_in_rows(first.columns, first.rows, samples):
        return False
    return lies_in_rows(first.rows, first.columns, samples) or lies_in_rows(
        first.columns, first.rows, variants
    )


def read_copy_number_matrix(table: Source, samples: Sequence[str] | None) -> Reading:
    name = source_name(table)
    parts = iter_matrix(table, leading=None)
    first = next(parts)
    assert first.labels is not None
    header = first.labels.columns
    if names.bed_offset(header) is None and not names.has_positions(header):
        raise InputError(
            f"{name} is neither VCF nor a BED matrix of copy numbers, whose header is "
            "#chr, start, end, id and then the sample IDs."
        )
    if names.bed_offset(header) == 0 and len(header) == 4 and _is_sample(first.labels, samples):
        parts = iter_matrix(table, leading=3)
        first = next(parts)

    def batches() -> Iterator[VariantBlock]:
        for part in chain([first], parts):
            sites = _own_sites(part, name)
            if (endless := abs(part.values) > np.finfo(np.float32).max).any():
                row, column = np.argwhere(endless)[0]
                raise InputError(
                    f"{name}: the value of sample {part.columns[column]} at "
                    f"{sites['chrom'][int(row)]}:{sites['pos'][int(row)]} is infinite. "
                    "Give a log ratio of no copies a finite floor, or write NA."
                )
            yield VariantBlock(sites.with_columns(label="end"), part.values.astype(np.float32))

    return Reading("BED matrix", first.columns, batches())


def _is_sample(labels: pl.DataFrame, samples: Sequence[str] | None) -> bool:
    """Whether a BED matrix's fourth column is its first sample, because it has no IDs."""
    column = labels.to_series(3)
    if column.name in (samples or ()):
        return True
    numbers = column.cast(pl.Float64, strict=False).drop_nulls()
    is_named = names.find_column([column.name], names.FEATURE) is not None
    return not is_named and bool(numbers.is_duplicated().any() or (numbers % 1 != 0).any())


def _own_sites(part: Matrix, name: str) -> pl.DataFrame:
    """Positions and IDs from the columns ahead of the samples."""
    labels = part.labels
    assert labels is not None
    offset = names.bed_offset(labels.columns)
    spans, used = parse_spans(
        labels.columns[: None if offset is None else offset + 3],
        labels.to_series,
        offset is not None,
        name,
        lambda _, column: f"{name}, column {labels.columns[column]}",
    )
    others = [column for column in range(offset or 0, labels.width) if column not in used]
    named = names.find_column(labels.columns, names.FEATURE)
    ids = pl.lit(None) if not others else labels.to_series(named if named in others else others[0])
    return spans.select("chrom", "end", pos="start", variant_id=ids)
