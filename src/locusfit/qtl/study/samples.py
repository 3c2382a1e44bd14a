"""Decides which samples a study uses, and remembers why the others were left out."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Ints
from locusfit.errors import InputError, listing


class SampleSelection:
    """Samples go by their genotype IDs. `renamed` maps phenotype IDs to those."""

    def __init__(
        self, genotyped: Sequence[str], phenotyped: Sequence[str], renamed: Mapping[str, str]
    ) -> None:
        as_genotyped = [renamed.get(name, name) for name in phenotyped]
        if repeated := [name for name, times in Counter(as_genotyped).items() if times > 1]:
            raise InputError(
                f"The sample map gives {listing(repeated)} more than one column of phenotypes. "
                "Keep one column for each person."
            )
        self._renamed = renamed
        self._column = {name: index for index, name in enumerate(as_genotyped)}
        self._kept = set(genotyped) & set(as_genotyped)
        if not self._kept:
            raise InputError(
                "The genotypes and the phenotypes have no sample in common. The genotypes have "
                f"{listing(genotyped)}; the phenotypes have {listing(as_genotyped)}. If these are "
                "the same people, give a --sample-map."
            )
        self.known_ids = sorted({*genotyped, *phenotyped})
        self.left_out: dict[str, list[str]] = {}
        self._note("no phenotypes", set(genotyped) - self._kept)
        self._note("no genotypes", set(as_genotyped) - self._kept)

    @property
    def samples(self) -> tuple[str, ...]:
        return tuple(sorted(self._kept))

    @property
    def phenotype_columns(self) -> Ints:
        return np.array([self._column[name] for name in self.samples])

    def keep_listed(self, listed: Sequence[str]) -> None:
        self._note("in --samples but in no data file", set(listed) - set(self.known_ids))
        self._keep(self._as_genotyped(listed), "not in --samples", "--samples")

    def require(self, table: pl.DataFrame, what: str) -> pl.DataFrame:
        """Keep the samples that have a complete row, and return those rows."""
        names = self._as_genotyped(table["sample"].to_list())
        table = table.with_columns(sample=pl.Series(names, dtype=pl.String))
        self._keep(names, f"no {what} given", f"The {what} file")
        table = table.filter(pl.col("sample").is_in(self.samples))
        if table["sample"].is_duplicated().any():
            twice = table.filter(pl.col("sample").is_duplicated())["sample"].unique().sort()
            raise InputError(f"The {what} file lists {listing(twice)} under both of its IDs.")
        complete = table.drop_nulls()
        if complete.is_empty():
            gaps = [column.name for column in table.iter_columns() if column.null_count()]
            raise InputError(f"Every sample has a missing {what} value, in {listing(gaps)}.")
        self._keep(complete["sample"].to_list(), f"a missing {what} value", f"The {what} file")
        return complete

    def in_order(self, table: pl.DataFrame) -> pl.DataFrame:
        """The rows of the samples in use, without their IDs."""
        return table.filter(pl.col("sample").is_in(self.samples)).sort("sample").drop("sample")

    def note_absent(self, absent: Bools, available: Sequence[str], what: str) -> None:
        """For data that only some analyses need."""
        if absent.all():
            self._refuse(f"The file of {what}", available)
        self._note(f"no {what} (kept for all else)", np.array(self.samples)[absent].tolist())

    def _as_genotyped(self, names: Sequence[str]) -> list[str]:
        """A file may use either kind of ID. It is read by the kind that matches more samples."""
        mapped = [self._renamed.get(name, name) for name in names]
        return max(mapped, list(names), key=lambda ids: len(self._kept.intersection(ids)))

    def _keep(self, names: Collection[str], reason: str, where: str) -> None:
        if self._kept.isdisjoint(names):
            self._refuse(where, names)
        self._note(reason, self._kept.difference(names))
        self._kept.intersection_update(names)

    def _refuse(self, where: str, names: Iterable[str]) -> None:
        raise InputError(
            f"{where} has none of the study's samples. It has {listing(names) or 'no IDs'}; the "
            f"study has {listing(self.samples)}."
        )

    def _note(self, reason: str, names: Collection[str]) -> None:
        if names:
            self.left_out[reason] = sorted(names)
