"""Genotypes from VCF and BCF: one variant for each ALT allele, from DS or else from GT."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.io.genotypes.reading import (
    POLYPLOID,
    Reading,
    as_floats,
    batch_rows,
    checked_dosages,
    is_called,
    split_alleles,
)
from locusfit.io.genotypes.source import VariantBlock
from locusfit.io.genotypes.vcf_records import Records, format_place, open_records, structural_end

NO_GENOTYPES = "no GT or DS field"


def read_vcf(path: Path) -> Reading:
    name, samples, blocks = open_records(path, all_info=False)
    skipped: Counter[str] = Counter()

    def batches() -> Iterator[VariantBlock]:
        for records in blocks:
            table = records.table
            usable = (format_place(table, "GT") >= 0) | (format_place(table, "DS") >= 0)
            for rows in table.filter(~usable).iter_slices(batch_rows(len(samples))):
                records.numbers(rows, "DS")  # refuses a record whose columns have shifted
                skipped[NO_GENOTYPES] += rows.height
            variants = _with_labels(split_alleles(table.filter(usable), "alt"))
            for rows in variants.iter_slices(batch_rows(len(samples))):
                yield _batch(records, rows, skipped)

    return Reading(name, samples, batches(), skipped)


def _with_labels(variants: pl.DataFrame) -> pl.DataFrame:
    symbolic = variants["effect_allele"].str.starts_with("<")
    if not symbolic.any():
        return variants
    label = pl.concat_str("other_allele", "effect_allele", structural_end(), separator=":")
    return variants.with_columns(label=pl.when(symbolic).then(label))


def _batch(records: Records, rows: pl.DataFrame, skipped: Counter[str]) -> VariantBlock:
    allele, alleles = rows["allele"].to_numpy(), rows["alleles"].to_numpy()
    values, ploidy = records.calls(rows, allele, alleles)
    if ploidy.max() > 2:
        kept = ploidy.max(axis=1) <= 2
        skipped[POLYPLOID] += int((~kept & (allele == 1)).sum())
        rows, values, ploidy = rows.filter(kept), values[kept], ploidy[kept]
        allele, alleles = allele[kept], alleles[kept]
    haploid = ploidy == 1 if ploidy.min(initial=2) < 2 else None
    if haploid is not None:  # a lone `.` is a missing call of any ploidy
        haploid &= (haploid & is_called(values)).any(axis=1, keepdims=True)
    if has_dosages := (format_place(rows, "DS") >= 0).any():
        dosages = records.numbers(rows, "DS", allele, alleles)
        values = np.where(np.isnan(dosages), as_floats(values), dosages)
    if haploid is not None:
        haploid &= is_called(values)
        values[haploid] *= 2
        haploid = haploid if haploid.any() else None
    if has_dosages:
        values = checked_dosages(VariantBlock(rows, values, haploid), records.samples, records.path)
    return VariantBlock(rows, values, haploid)
