"""Decides which samples a study uses, and remembers why the others were left out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Ints
from locusfit.errors import InputError, listing


class SampleSelection:
    """`renamed` maps phenotype IDs to genotype IDs.

    Samples go by their genotype IDs or, where any donor has several, by their phenotype IDs.
    """

    def __init__(
        self, genotyped: Sequence[str], phenotyped: Sequence[str], renamed: Mapping[str, str]
    ) -> None:
        as_genotyped, typed = [renamed.get(name, name) for name in phenotyped], set(genotyped)
        names = as_genotyped if len(set(as_genotyped)) == len(phenotyped) else phenotyped
        self._donor = dict(zip(names, as_genotyped, strict=True))
        self._column = {name: index for index, name in enumerate(names)}
        self._of_phenotype_id = {id_: [name] for id_, name in zip(phenotyped, names, strict=True)}
        self._of_genotype_id: dict[str, list[str]] = {}
        for name, donor in self._donor.items():
            self._of_genotype_id.setdefault(donor, []).append(name)
        self._kept = {name for name, donor in self._donor.items() if donor in typed}
        if not self._kept:
            raise InputError(
                "The genotypes and the phenotypes have no sample in common. The genotypes have "
                f"{listing(genotyped)}; the phenotypes have {listing(as_genotyped)}. If these are "
                "the same people, give a --sample-map."
            )
        self.known_ids = sorted({*genotyped, *phenotyped})
        self.left_out: dict[str, list[str]] = {}
        self._note("no phenotypes", typed - set(as_genotyped))
        self._note("no genotypes", set(names) - self._kept)

    @property
    def samples(self) -> tuple[str, ...]:
        return tuple(sorted(self._kept))

    @property
    def donors(self) -> tuple[str, ...]:
        """Each sample's genotype ID."""
        return tuple(self._donor[name] for name in self.samples)

    @property
    def phenotype_columns(self) -> Ints:
        return np.array([self._column[name] for name in self.samples])

    def keep_listed(self, listed: Sequence[str]) -> None:
        self._note("in --samples but in no data file", set(listed) - set(self.known_ids))
        self._keep([*chain(*self._as_samples(listed))] or listed, "not in --samples", "--samples")

    def require(self, table: pl.DataFrame, what: str) -> pl.DataFrame:
        """Keep the samples that have a complete row, and return those rows."""
        ids = table["sample"].to_list()
        meant = self._as_samples(ids)
        table = table[[row for row, names in enumerate(meant) for _ in names]]
        table = table.with_columns(sample=pl.Series([*chain(*meant)], dtype=pl.String))
        self._keep([*chain(*meant)] or ids, f"no {what} given", f"The {what} file")
        table = table.filter(pl.col("sample").is_in(self.samples))
        if table["sample"].is_duplicated().any():
            twice = table.filter(pl.col("sample").is_duplicated())["sample"].unique().sort()
            raise InputError(f"The {what} file lists {listing(twice)} under both of its IDs.")
        complete = table.drop_nulls()
        gaps = sorted((c for c in table if c.null_count()), key=lambda c: -c.null_count())
        where = listing(column.name for column in gaps)
        if complete.is_empty():
            raise InputError(f"Every sample has a missing {what} value, in {where}.")
        if len(complete) <= table.width and 2 * len(complete) < len(table):
            raise InputError(
                f"All but {len(complete):,} of {len(table):,} samples have a missing {what} value, "
                f"in {where}. Fill those in, or remove the columns that are not {what}s."
            )
        reason = f"a missing {what} value" + f" ({where})" * (table.width > 2)
        self._keep(complete["sample"].to_list(), reason, f"The {what} file")
        return complete

    def in_order(self, table: pl.DataFrame) -> pl.DataFrame:
        """The rows of the samples in use, without their IDs."""
        return table.filter(pl.col("sample").is_in(self.samples)).sort("sample").drop("sample")

    def note_absent(self, absent: Bools, available: Sequence[str], what: str) -> None:
        """For data that only some analyses need."""
        if absent.all():
            self._refuse(f"The file of {what}", available)
        self._note(f"no {what} (kept for all else)", np.array(self.samples)[absent].tolist())

    def _as_samples(self, ids: Sequence[str]) -> list[list[str]]:
        """The samples that each ID means. A file may use either kind of ID, and is read by the
        kind that matches more of its IDs, and then more samples. A donor's row serves all of that
        donor's samples."""
        donors, own = self._of_genotype_id, self._of_phenotype_id
        readings = (
            [own.get(id_) or donors.get(id_, []) for id_ in ids],
            [donors.get(id_, []) for id_ in ids],
        )

        def matches(meant: list[list[str]]) -> tuple[int, int]:
            kept = {frozenset(self._kept.intersection(names)) for names in meant} - {frozenset()}
            return len(kept), len(set(chain(*kept)))

        return max(readings, key=matches)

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
