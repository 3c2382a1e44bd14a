"""Genotypes from VCF and BCF: one variant for each ALT allele, from DS or else from GT."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.arrays import Array, Bools, Ints
from locusfit.errors import InputError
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
from locusfit.parallel import read_ahead

_X, _X_OR_Y = (rf"(?i)^(chr)?{name}$" for name in ("X", "[XY]"))
NO_GENOTYPES = "no GT or DS field"


def read_vcf(path: Path) -> Reading:
    name, samples, blocks = open_records(path, all_info=False)
    skipped: Counter[str] = Counter()

    def batches() -> Iterator[VariantBlock]:
        above_one: list[Ints] = []  # each sample's count of them, in batches of X that lack GT
        for records in blocks:
            table = records.table
            usable = (format_place(table, "GT") >= 0) | (format_place(table, "DS") >= 0)
            for rows in table.filter(~usable).iter_slices(batch_rows(len(samples))):
                records.numbers(rows, "DS")  # refuses a record whose columns have shifted
                skipped[NO_GENOTYPES] += rows.height
            variants = _with_labels(split_alleles(table.filter(usable), "alt"))
            for rows in variants.iter_slices(batch_rows(len(samples))):
                yield _batch(records, rows, skipped, above_one)
        if above_one:
            _check_x_scale(np.sum(above_one, axis=0), path)

    return Reading(name, samples, read_ahead(batches()), skipped)


def _with_labels(variants: pl.DataFrame) -> pl.DataFrame:
    symbolic = variants["effect_allele"].str.starts_with("<")
    if not symbolic.any():
        return variants
    label = pl.concat_str("other_allele", "effect_allele", structural_end(), separator=":")
    return variants.with_columns(label=pl.when(symbolic).then(label))


def _batch(
    records: Records, rows: pl.DataFrame, skipped: Counter[str], above_one: list[Ints]
) -> VariantBlock:
    allele, alleles = rows["allele"].to_numpy(), rows["alleles"].to_numpy()
    values, ploidy = records.calls(rows, allele, alleles)
    if ploidy.max() > 2:
        kept = ploidy.max(axis=1) <= 2
        skipped[POLYPLOID] += int((~kept & (allele == 1)).sum())
        rows, values, ploidy = rows.filter(kept), values[kept], ploidy[kept]
        allele, alleles = allele[kept], alleles[kept]
    haploid = ploidy == 1 if ploidy.min(initial=2) < 2 else None
    if haploid is not None:  # a lone `.` is a missing call of any ploidy
        is_sure = (haploid & is_called(values)).any(axis=1, keepdims=True)
    if has_dosages := (format_place(rows, "DS") >= 0).any():
        dosages = records.numbers(rows, "DS", allele, alleles)
        absent = np.isnan(dosages)
        values = np.where(absent, as_floats(values), dosages) if absent.any() else dosages
        unstated = rows["chrom"].str.contains(_X).to_numpy() & (ploidy.max(axis=1) < 2)
        if haploid is not None and (unstated := unstated & ~is_sure[:, 0]).any():
            above_one.append((dosages[unstated] > 1.005).sum(axis=0))
    if haploid is not None:
        haploid &= is_sure | _always_single(rows, ploidy) if has_dosages else is_sure
        haploid &= is_called(values)
        values[haploid] *= 2
        haploid = haploid if haploid.any() else None
    if has_dosages:
        values = checked_dosages(VariantBlock(rows, values, haploid), records.samples, records.path)
    return VariantBlock(rows, values, haploid)


def _always_single(rows: pl.DataFrame, ploidy: Array) -> Bools:
    """On X and Y, the samples whose GT is mostly a lone `.` where others have a pair: the males.

    PLINK 2 writes that for a haploid dosage that is too uncertain to call.
    """
    mixed = rows["chrom"].str.contains(_X_OR_Y).to_numpy() & (ploidy == 1).any(axis=1)
    mixed &= (ploidy == 2).any(axis=1)
    return np.outer(mixed, 2 * (ploidy[mixed] == 1).sum(axis=0) > mixed.sum())


def _check_x_scale(above_one: Ints, path: Path) -> None:
    """Males' dosages run to 1 or to 2, by the writer. Only the latter shows in every sample."""
    if np.mean(above_one <= np.quantile(above_one, 0.75) / 10) >= 0.05:
        raise InputError(
            f"{path} has dosages on X without GT, and some samples' seldom pass 1, so their scale "
            "is ambiguous: a male's may run to 1 or to 2. Write GT beside DS, with one allele for "
            "males. If every dosage runs to 2, you can instead rename the chromosome XY."
        )
