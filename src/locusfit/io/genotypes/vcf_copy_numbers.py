"""Copy numbers from VCF and BCF: FORMAT/CN, or else what the alleles in GT add up to."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.arrays import Array
from locusfit.io.genotypes.reading import Reading, batch_rows, split_alleles, without_sentinels
from locusfit.io.genotypes.source import VariantBlock
from locusfit.io.genotypes.vcf_records import (
    Records,
    format_place,
    info_field,
    open_records,
    structural_end,
)

NOT_COPY_NUMBER = "not a copy-number variant"


def read_vcf_copy_numbers(path: Path) -> Reading:
    name, samples, blocks = open_records(path, all_info=True)
    skipped: Counter[str] = Counter()

    def batches() -> Iterator[VariantBlock]:
        for records in blocks:
            usable = _copy_number_records(records.table)
            skipped[NOT_COPY_NUMBER] += records.table.height - usable.height
            for rows in usable.iter_slices(batch_rows(len(samples))):
                values = without_sentinels(records.numbers(rows, "CN"), may_be_ratios=False)
                wanted = np.isnan(values).any(axis=1) & rows["countable"].to_numpy()
                if wanted.any():
                    given, counted = values[wanted], _from_alleles(records, rows.filter(wanted))
                    values[wanted] = np.where(np.isnan(given), counted, given)
                # No allele is counted, so none is named: a slope is for each extra copy.
                yield VariantBlock(
                    rows.select("variant_id", "chrom", "pos", "end", "label"), values
                )

    return Reading(name, samples, batches(), skipped)


def _copies(allele: str) -> int | None:
    """How many copies of the segment a haplotype with this allele has."""
    if stated := re.fullmatch(r"<CN=?(\d{1,6})>", allele):
        return int(stated[1])
    kind = re.match(r"<(DEL|DUP)[:>]", allele)
    return None if kind is None else {"DEL": 0, "DUP": 2}[kind[1]]


def _copy_number_records(table: pl.DataFrame) -> pl.DataFrame:
    alt, kind = pl.col("alt"), info_field("SVTYPE")
    spelt_out = alt.str.contains("^[ACGTNacgtn]+$") & kind.is_in(["DEL", "DUP"])
    table = table.with_columns(
        symbols=pl.when(spelt_out).then(pl.format("<{}>", kind)).otherwise(alt),
        end=structural_end(),
    )
    known = [s for s in table["symbols"].unique() if None not in map(_copies, s.split(","))]
    countable = table["symbols"].is_in(known).to_numpy() & (format_place(table, "GT") >= 0)
    breakend = table["alt"].str.contains(r"[\[\]]|^<BND").to_numpy()  # it has no span
    return table.with_columns(
        countable=countable, label=pl.concat_str("other_allele", "alt", "end", separator=":")
    ).filter(countable | ((format_place(table, "CN") >= 0) & ~breakend))


def _from_alleles(records: Records, rows: pl.DataFrame) -> Array:
    """The normal number of copies, plus each allele's gain or loss.

    Normal is the call's ploidy, or ECN where it is given: GATK-SV writes pairs even on Y.
    """
    split = split_alleles(rows, "symbols")
    allele = split["allele"].to_numpy()
    counts, ploidy = records.calls(split, allele, split["alleles"].to_numpy())
    gains = np.array([_copies(symbol) for symbol in split["effect_allele"]], np.float32) - 1
    firsts = np.flatnonzero(allele == 1)
    expected = records.numbers(rows, "ECN")
    normal = np.where(np.isnan(expected), ploidy[firsts], expected)
    total = normal + np.add.reduceat(counts * gains[:, None], firsts)
    return np.where((counts[firsts] < 0) | (ploidy[firsts] > 2), np.nan, total.clip(min=0))
