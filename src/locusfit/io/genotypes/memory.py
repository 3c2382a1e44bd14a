"""Genotypes that are already in memory."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Array, Ints
from locusfit.errors import InputError, listing
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.genotypes import sites as rules
from locusfit.io.genotypes.reading import batch_rows, check_samples, checked_dosages
from locusfit.io.genotypes.source import BIN_BP, GenotypeSource, VariantBlock
from locusfit.io.table.frames import columns_of
from locusfit.parameters import Frame, Values, checked, documented

_WHERE = "The genotype array"


class ArrayGenotypes(GenotypeSource):
    """Genotypes in memory, for any `genotypes` or `cnv` argument."""

    @checked
    @documented(
        sites="`chrom` and `pos`, and optionally `variant_id end effect_allele other_allele`.",
        values="Variants by samples. Integers are hard calls, with -1 for missing. Floats, with "
        "NaN for missing, are dosages from 0 to `ploidy`; or, as `cnv`, copy numbers of any size.",
        samples="An ID for each column.",
        ploidy="1 or 2.",
    )
    def __init__(
        self,
        sites: Frame | Iterable[Any],
        values: Values,
        samples: Iterable[str | int],
        ploidy: int = 2,
    ) -> None:
        self.samples = tuple(str(name) for name in samples)
        self.ploidy, self.paths, self.stamps = ploidy, (), {}
        given: Any = sites  # polars alone would need pyarrow to convert a pandas frame
        is_pandas = hasattr(given, "iloc")
        sites = pl.DataFrame(columns_of(given.reset_index(drop=True)) if is_pandas else given)
        self._given_sites = sites
        if isinstance(values, np.ma.MaskedArray):
            missing = np.nan if values.dtype.kind == "f" else np.int8(-1)
            values = np.where(np.ma.getmaskarray(values), missing, values.data)
        self._values = _checked_values(sites, np.asarray(values), self.samples, ploidy)
        kind = "hard calls" if self._values.dtype == np.int8 else "dosages"
        self.description = f"array, {kind}{', haploid' if ploidy == 1 else ''}"

        placed = rules.placed_sites(sites, 0, _WHERE)
        by_name = np.argsort(self.samples)
        kept = rules.told_apart(
            placed, placed["variant_id"].is_duplicated(), lambda rows: self._take(rows, by_name)
        )
        lost = {rules.UNPLACED: len(sites) - len(placed), rules.DUPLICATE: len(placed) - len(kept)}
        self.skipped = {reason: number for reason, number in lost.items() if number}
        spellings = Counter(dict(placed["chrom"].value_counts().rows()))
        self._names = rules.chromosome_names(spellings)
        keys = {name: chromosome_key(name) for name in spellings}
        key = pl.col("chrom").replace_strict(keys, return_dtype=pl.String)
        keyed = kept.with_columns(key=key).sort(rules.SITE_ORDER)
        self._sites = {part["key"][0]: part for part in keyed.partition_by("key")}
        self._no_sites = keyed.clear()
        self.variant_counts = {
            name: np.bincount(self._sites[key]["pos"].to_numpy() // BIN_BP)
            for key, name in self._names.items()
        }

    def read(self, chrom: str, start: int, end: int, samples: Ints, step: int = 1) -> VariantBlock:
        key = chromosome_key(chrom)
        sites = rules.overlapping(self._sites.get(key, self._no_sites), start, end)[::step]
        values = self._take(sites["row"].to_numpy(), np.asarray(samples, np.intp))
        return VariantBlock(rules.block_sites(sites, self._names.get(key, chrom)), values)

    def check_dosages(self) -> None:
        """For use as genotypes. Until then, floats could be copy numbers or log ratios."""
        step = batch_rows(len(self.samples))
        for at in range(0, len(self._values), step) if self._values.dtype != np.int8 else ():
            batch = VariantBlock(self._given_sites.slice(at, step), self._values[at : at + step])
            checked_dosages(batch, self.samples, _WHERE, self.ploidy)

    def _take(self, rows: Ints, samples: Ints) -> Array:
        return self._values.take(rows, axis=0).take(samples, axis=1)

    def __repr__(self) -> str:
        return f"ArrayGenotypes({len(self._values):,} variants, {len(self.samples):,} samples)"


def _checked_values(
    sites: pl.DataFrame, values: Array, samples: tuple[str, ...], ploidy: int
) -> Array:
    check_samples(samples, _WHERE)
    if absent := {"chrom", "pos"} - set(sites.columns):
        raise InputError(f"The table of variants needs the column {listing(sorted(absent))}.")
    if values.shape != (sites.height, len(samples)):
        raise InputError(
            f"{_WHERE} has shape {values.shape}, but should have a row for each of "
            f"{sites.height:,} variants and a column for each of {len(samples):,} samples."
        )
    if ploidy not in (1, 2):
        raise InputError(f"Ploidy must be 1 or 2, not {ploidy}.")
    if values.dtype.kind == "f" and not np.isinf(values).any():
        return np.ascontiguousarray(values, np.promote_types(values.dtype, np.float32))
    if values.dtype.kind not in "iub":
        raise InputError(f"{_WHERE} must hold finite numbers. Missing is NaN, or -1 in integers.")
    if values.size and (values.min() < -1 or values.max() > ploidy):
        dosages = np.where(values == -1, np.nan, values)
        checked_dosages(VariantBlock(sites, dosages), samples, _WHERE, ploidy)
    return np.ascontiguousarray(values, np.int8)
