"""Genotypes and copy numbers from plain matrices, PLINK's text exports and R/qtl's tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.errors import InputError, listing
from locusfit.io.chromosomes import BASE_PAIRS, CENTIMORGANS, NO_POSITIONS, require_base_pairs
from locusfit.io.formats.crosses import (
    coded_alleles,
    letter_codes,
    refuse_other_letters,
    split_cross,
)
from locusfit.io.formats.positions import Positions, parse_spans, position_unit
from locusfit.io.genotypes.reading import Reading, batch_rows, checked_dosages, without_sentinels
from locusfit.io.genotypes.source import VariantBlock
from locusfit.io.table import columns as names
from locusfit.io.table.cells import name_key
from locusfit.io.table.ids import lies_in_rows, respelt
from locusfit.io.table.matrices import Matrix, collect_matrix, iter_matrix, matrix_batches
from locusfit.io.table.sheets import Source, open_sheet, source_name

_ALLELES = ("effect_allele", "other_allele")
_TRAW, _RAW = "chr snp cm pos counted alt", "fid iid pat mat sex phenotype"
_RAW_NAME = r"^(?<variant_id>.*)_(?<counted>[^_(]+)(?:\(/(?<other>.*)\))?$"  # rs1_G or rs1_G(/A)
_LONGEST_MAP = 5000  # centimorgans


def genotype_matrices(
    tables: Sequence[Source], positions: Source | None, samples: Sequence[str] | None
) -> Iterator[tuple[object, Reading]]:
    known = None if positions is None else _Places(Positions.read(positions))
    for table in tables:
        yield source_name(table), _read_genotypes(table, known, samples or ())


class _Places:
    """A table of positions, sorted so that each batch finds its own rows quickly."""

    def __init__(self, positions: Positions) -> None:
        self.positions = positions
        self.match(None)

    def match(self, ids: Sequence[str] | None) -> None:
        """Look for these IDs in the table's other columns."""
        spans = self.positions.of(ids)
        places = spans.select("id", "chrom", "^.*_allele$", pos="start").unique().sort("id")
        self._table = places.with_columns(ambiguous=pl.col("id").is_duplicated())

    def among(self, ids: Sequence[str]) -> list[str]:
        return self._rows(ids).drop_nulls("pos")["id"].to_list()

    def sites(self, ids: Sequence[str]) -> pl.DataFrame:
        rows = self._rows(ids)
        if len(unclear := rows.filter("ambiguous")["id"]):
            raise InputError(
                f"{self.positions.name} gives several positions for {listing(unclear)}, or several "
                "alleles. Give each variant its own ID."
            )
        return rows.drop("ambiguous").rename({"id": "variant_id"})

    def _rows(self, ids: Sequence[str]) -> pl.DataFrame:
        """A row for each ID, null if it has none. A join would cost the whole table each time."""
        wanted = pl.DataFrame({"id": pl.Series(ids, dtype=pl.String)})
        places = self._table["id"].search_sorted(wanted["id"]).unique()
        near = self._table[places.filter(places < self._table.height)].unique("id")
        return wanted.join(near, on="id", how="left", maintain_order="left")


class _Table:
    """A genotype table's batches, and what its dialect says beside them."""

    def __init__(self, source: Source) -> None:
        self.parts = self._parts(source)
        self.first = next(self.parts)

    def _parts(self, source: Source) -> Iterator[Matrix]:
        with open_sheet(source) as sheet:
            sheet, self.markers = split_cross(sheet)
            header, self.separator = sheet.header, sheet.separator
            if len(header) > 3 and header[0] and not any(header[1:3]):
                raise InputError(
                    f"{sheet.name}: its second and third columns have no names. In R/qtl's rotated "
                    "layout, name them chrom and cM, and keep only the rows of markers."
                )
            self.plink = " ".join(map(name_key, header[:6]))
            skipped = {name for name in header if self.plink == _RAW and name.endswith("_HET")}
            if self.markers is not None:
                skipped = set(header) - set(self.markers["id"])
            if sheet.columns is None:
                sheet, cells = sheet.peek(5 + 20_000 // len(header))
                last = cells.filter(np.arange(len(cells)) % len(header) >= len(header) // 2)
            else:
                last = pl.concat(
                    c.head(200).cast(pl.String) for c in sheet.columns[1:][-20:] or sheet.columns
                )
            is_plink = self.plink in (_RAW, _TRAW)
            self.codes = {} if is_plink else letter_codes(last.to_list())
            refuse_other_letters(last.drop_nulls().to_list(), self.codes, sheet.name)
            codes = self.codes or (None if self.markers is None else {"-": ""})
            yield from matrix_batches(sheet, 6 if is_plink else None, skipped, codes)


def _read_genotypes(source: Source, known: _Places | None, samples: Sequence[str]) -> Reading:
    table, name = _Table(source), source_name(source)
    first, parts, males = table.first, table.parts, None
    header = [] if first.labels is None else first.labels.columns
    if names.bed_offset(header) is not None and (known is None or _is_bed_file(source)):
        raise InputError(
            f"{name} is a BED table, as used for phenotypes, and not a PLINK .bed file. Genotypes "
            "come first and phenotypes second; a BED table of copy numbers goes with --cnv."
        )
    if known is None and table.markers is not None:
        known = _Places(_cross_map(table.markers, name))
    has_own = known is None and names.has_positions(header)
    is_turned = table.plink == _RAW or table.markers is not None
    if is_turned or (not has_own and _samples_are_rows(first, known, samples)):
        whole = collect_matrix(chain([first], parts))
        if table.plink == _RAW and whole.labels is not None:
            males = whole.labels.filter(pl.nth(4) == "1").to_series(1).to_list()
        first = whole.facing(samples)
        first = (first if first.labels is None else first.transposed()).checked()
    counted = None
    if table.plink == _RAW:
        counted = pl.Series(first.rows).str.extract_groups(_RAW_NAME).struct.unnest()
        first = replace(first, rows=tuple(counted["variant_id"].fill_null(pl.Series(first.rows))))
    if known is not None and not known.among(first.rows):
        rest = [] if first.labels is None else _Table(source).parts
        known.match([*first.rows, *(row for part in rest for row in part.rows)])
    unit = NO_POSITIONS if known is None else known.positions.unit
    if has_own and first.labels is not None:
        unit = position_unit(header, first.labels.to_series, table.separator)
    columns = respelt(first.columns, samples)
    columns = _without_families(columns, samples) if table.plink == _TRAW else columns

    def batches() -> Iterator[VariantBlock]:
        step, before = batch_rows(len(columns)), 0
        for part in chain([first], parts):
            if known is not None:
                sites = known.sites(part.rows)
            else:
                sites = _own_sites(part, unit).drop("end") if has_own else _stand_ins(part, before)
            before += len(sites)
            if table.codes:
                effect, other = map(pl.lit, coded_alleles(table.codes))
                sites = sites.with_columns(effect_allele=effect, other_allele=other)
            sites = sites if counted is None else _with_counted_alleles(sites, counted)
            for at in range(0, sites.height, step):
                batch = VariantBlock(sites.slice(at, step), part.values[at : at + step])
                yield replace(
                    batch, values=checked_dosages(batch, columns, name).astype(np.float32)
                )

    is_plink = table.plink in (_RAW, _TRAW)
    return Reading("matrix", columns, batches(), males=males, states_ploidy=is_plink, unit=unit)


def _is_bed_file(table: Source) -> bool:
    return isinstance(table, Path) and ".bed" in table.suffixes


def _cross_map(markers: pl.DataFrame, name: str) -> Positions:
    """R/qtl's positions are centimorgans, unless no chromosome is that long."""
    if "pos" not in markers.columns:
        markers = markers.with_columns(pos=pl.int_range(1, pl.len() + 1).over("chrom"))
        return replace(Positions.read(markers), name=name, unit=NO_POSITIONS)
    numbers = markers["pos"].str.replace(",", ".").cast(pl.Float64, strict=False)
    unit = BASE_PAIRS if (numbers > _LONGEST_MAP).any() else CENTIMORGANS
    return replace(Positions.read(markers.rename({"pos": unit})), name=name)


def _samples_are_rows(first: Matrix, known: _Places | None, samples: Sequence[str]) -> bool:
    """Either set of IDs can show it. Where they disagree, the usual layout stands."""
    variants = [] if known is None else known.among([*first.rows, *first.columns])
    if lies_in_rows(first.rows, first.columns, variants):
        return False
    if lies_in_rows(first.columns, first.rows, samples):
        return False
    return lies_in_rows(first.columns, first.rows, variants) or first.facing(samples).labels is None


def _without_families(columns: Sequence[str], samples: Sequence[str]) -> tuple[str, ...]:
    """PLINK heads a .traw file's columns FID_IID. They stay so if other files name them so."""
    known = set(samples)
    if not known.isdisjoint(columns):
        return tuple(columns)
    tails = ([name[mark.end() :] for mark in re.finditer("_", name)] for name in columns)
    return tuple(
        next(filter(known.__contains__, own), name)
        for name, own in zip(columns, tails, strict=True)
    )


def _with_counted_alleles(sites: pl.DataFrame, counted: pl.DataFrame) -> pl.DataFrame:
    """A .raw file's header names the counted allele, which may be either of a table's two."""
    listed = [pl.col(name) for name in _ALLELES if name in sites.columns]
    others = [pl.when(allele != counted["counted"]).then(allele) for allele in listed]
    other = pl.coalesce(counted["other"], *others)
    return sites.with_columns(effect_allele=counted["counted"], other_allele=other)


def _stand_ins(part: Matrix, rows_before: int) -> pl.DataFrame:
    """For markers without positions: what an ID such as chr3:177850 says, or else their order."""
    ids = pl.col("variant_id")
    chrom, pos = (ids.str.extract(r"^([^:]+):([1-9]\d{0,8})\b", k) for k in (1, 2))
    return pl.DataFrame({"variant_id": part.rows}).with_columns(
        chrom=chrom.replace("0", None).fill_null("unplaced"),
        pos=pos.cast(pl.Int64).fill_null(pl.int_range(pl.len()) + rows_before + 1),
    )


def read_copy_number_matrix(table: Source, samples: Sequence[str] | None) -> Reading:
    name = source_name(table)
    parts = iter_matrix(table)
    first = next(parts)
    assert first.labels is not None
    header = first.labels.columns
    if names.bed_offset(header) is None and not names.has_positions(header):
        raise InputError(
            f"{name} is neither VCF nor a BED matrix of copy numbers, whose header is "
            "#chr, start, end, id and then the sample IDs."
        )
    require_base_pairs(position_unit(header, first.labels.to_series, ""), name)
    if names.bed_offset(header) == 0 and len(header) == 4 and _is_sample(first.labels, samples):
        parts = iter_matrix(table, leading=3)
        first = next(parts)

    def batches() -> Iterator[VariantBlock]:
        for part in chain([first], parts):
            sites = _own_sites(part, BASE_PAIRS).drop(_ALLELES, strict=False)
            if (endless := abs(part.values) > np.finfo(np.float32).max).any():
                row, column = np.argwhere(endless)[0]
                raise InputError(
                    f"{name}: the value of sample {part.columns[column]} at "
                    f"{sites['chrom'][int(row)]}:{sites['pos'][int(row)]} is infinite. "
                    "Give a log ratio of no copies a finite floor, or write NA."
                )
            values = without_sentinels(part.values.astype(np.float32), may_be_ratios=True)
            yield VariantBlock(sites.with_columns(label="end"), values)

    return Reading("BED matrix", respelt(first.columns, samples or ()), batches())


def _is_sample(labels: pl.DataFrame, samples: Sequence[str] | None) -> bool:
    """Whether a BED matrix's fourth column is its first sample, because it has no IDs."""
    column = labels.to_series(3)
    if column.name in (samples or ()):
        return True
    numbers = column.cast(pl.Float64, strict=False).drop_nulls()
    is_named = names.find_column([column.name], names.FEATURE) is not None
    return not is_named and bool(numbers.is_duplicated().any() or (numbers % 1 != 0).any())


def _own_sites(part: Matrix, unit: str) -> pl.DataFrame:
    """Positions, alleles and IDs from the columns beside the samples."""
    labels = part.labels
    assert labels is not None
    offset = names.bed_offset(labels.columns)
    spans, used = parse_spans(
        labels.columns[: None if offset is None else offset + 3],
        labels.to_series,
        offset is not None,
        part.name,
        lambda _, column: f"{part.name}, column {labels.columns[column]}",
        unit,
    )
    others = [column for column in range(offset or 0, labels.width) if column not in used]
    named = names.find_column(labels.columns, names.FEATURE)
    ids = pl.lit(None) if not others else labels.to_series(named if named in others else others[0])
    return spans.select("chrom", "end", "^.*_allele$", pos="start", variant_id=ids)
