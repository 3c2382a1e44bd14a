"""A GWAS held compactly by chromosome, checked against our variants and aligned to them."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import chromosome_key, chromosome_order, match_chromosomes
from locusfit.io.formats.sumstats import SumstatReader, no_usable_rows, open_sumstats
from locusfit.io.output.folder import fingerprint
from locusfit.io.table.sheets import Source, paths_of
from locusfit.progress import progress_bar
from locusfit.qtl.study.alleles import (
    MATCH_WORDS,
    Match,
    SitePairs,
    Strand,
    align,
    coded_alleles,
    strand_of,
)

_BIN_BP = 50_000
_LEAST_OVERLAP = 0.04  # builds share the coordinates of a few regions
_TIMES_CHANCE = 3
_MOST_OTHER_ALLELES = 0.3
_LEAST_UNREPEATED = 0.25
_ENOUGH_TO_JUDGE = 20
# Of several rsIDs in one cell, the first. A hash takes a quarter of the memory of the text.
_ID_KEY = pl.col("variant_id").str.extract("^([^,;]*)").hash()
_ROUGH = ("af", "maf", "n", "cases")


@dataclass(frozen=True)
class Aligned:
    """The GWAS at each of our sites, NaN where it has none. `z` is for our effect allele where
    `signed`. `maf` is the GWAS's, or else ours."""

    z: Floats
    signed: Bools
    se: Floats
    maf: Floats
    n: Floats


class Gwas:
    """Read it, `place` it if it goes by ID, `check` it against some of our variants, then `at`.

    `tables` has each chromosome's rows in order of position, under our name for it.
    """

    def __init__(
        self,
        source: Source,
        columns: Mapping[str, str],
        chromosomes: Sequence[str],
        by_id: bool = False,
        needs_sign: str | None = None,
    ) -> None:
        """`needs_sign` names the analysis, if it cannot do without the effects' direction."""
        self.paths: tuple[Path, ...] = paths_of(source)
        self.strand: Strand = "same"
        self._lock = threading.Lock()
        parts = defaultdict(list)
        with open_sumstats(source, columns) as reader, progress_bar("Reading the GWAS", None):
            self.reader: SumstatReader = reader
            self.by_id = by_id or not reader.has_positions
            if needs_sign and reader.doubt:
                raise InputError(
                    f"{needs_sign} needs the direction of each effect, which {reader.name} does "
                    f"not give: {reader.doubt}."
                )
            if self.by_id and "variant_id" not in reader.columns:
                raise InputError(f"{reader.name} has no variant IDs to match by.")
            for frame in reader:
                for chrom, part in self._compact(frame).items():
                    parts[chrom].append(part)
        if reader.rows == reader.dropped.total():
            raise no_usable_rows(reader)
        self.dropped = Counter(reader.dropped)
        self._names = sorted(parts, key=chromosome_order)
        if self.by_id:
            self._unplaced = pl.concat(parts.pop(""))
        self.tables: dict[str, pl.DataFrame] = {}
        self._outcomes: dict[str, Ints] = {}
        for chrom, theirs in match_chromosomes(chromosomes, list(parts)).items():
            self._hold(chrom, [part for name in theirs for part in parts.pop(name, [])])
        self._elsewhere = sum(len(part) for rest in parts.values() for part in rest)

    def _compact(self, frame: pl.DataFrame) -> dict[str, pl.DataFrame]:
        kept = [
            *coded_alleles(frame),
            *(pl.col(name) for name in ("z", "se") if name in frame.columns),
            *(pl.col(name).cast(pl.Float32) for name in _ROUGH if name in frame.columns),
        ]
        if self.by_id:
            self._examples = frame["variant_id"].head(3).to_list()
            return {"": frame.select(_ID_KEY, *kept)}
        parts = frame.select("chrom", "pos", *kept).partition_by(
            "chrom", as_dict=True, include_key=False
        )
        return {chrom: part for (chrom,), part in parts.items()}

    def _hold(self, chrom: str, parts: list[pl.DataFrame]) -> None:
        if parts:
            table = pl.concat(parts).sort("pos").with_columns(cs.float().fill_null(np.nan))
            table = table.rechunk()
            self.tables[chrom], self._outcomes[chrom] = table, np.zeros(len(table), np.int8)

    def place(self, sites: Iterable[pl.DataFrame], ours: str) -> None:
        """Give each row the `chrom` and `pos` of our variant with its `variant_id`."""
        parts = []
        for part in sites:
            examples = part["variant_id"].head(3)
            parts.append(part.select(_ID_KEY, "pos", pl.col("chrom").cast(pl.Categorical)))
        known = pl.concat(parts).unique("variant_id", keep="first")
        placed = self._unplaced.join(known, "variant_id").drop("variant_id")
        if placed.is_empty():
            raise InputError(
                f"{self.reader.name} is matched by variant ID, and shares none with {ours}: it has "
                f"{listing(self._examples)}, and they have "
                f"{listing(examples)}. Give it chromosomes and "
                "positions, or the same IDs."
            )
        self._elsewhere = max(len(self._unplaced) - len(placed), 0)
        del self._unplaced
        for (chrom,), part in placed.partition_by("chrom", as_dict=True, include_key=False).items():
            self._hold(chrom, [part])

    def check(self, sample: Sequence[tuple[str, pl.DataFrame]], ours: str) -> None:
        """Refuse another genome build, and learn the strand, from regions of our sites."""
        pairs = [(sites, self.tables[chrom]) for chrom, sites in sample if chrom in self.tables]
        found = [SitePairs.of(*pair) for pair in pairs]
        if not self.by_id:
            self._check_positions(pairs, ours)
        shared = sum(len(np.unique(each.site)) for each in found)
        fitting = sum(len(np.unique(each.site[each.fits])) for each in found)
        enough = shared >= _ENOUGH_TO_JUDGE or not fitting
        if enough and fitting < (1 - _MOST_OTHER_ALLELES) * shared:
            raise InputError(
                f"{self.reader.name} has other alleles than {ours} at {shared - fitting:,} of "
                f"{counted(shared, 'shared variant')}. It may be on another genome build, or code "
                "its alleles as numbers."
            )
        self.strand = strand_of(found)
        usable = sum(
            (align(own, np.zeros(len(own)), table[_span(table, own)], self.strand).row >= 0).sum()
            for own, table in pairs
            if len(own)
        )
        if fitting >= _ENOUGH_TO_JUDGE and usable < _LEAST_UNREPEATED * fitting:
            raise InputError(
                f"{self.reader.name} repeats {fitting - usable:,} of "
                f"{counted(fitting, 'shared variant')} with other statistics, as if it held "
                "several traits or tests. Keep the rows of one."
            )

    def _check_positions(self, pairs: list[tuple[pl.DataFrame, pl.DataFrame]], ours: str) -> None:
        possible, chance, shared = 0, 0.0, dict.fromkeys((0, 1, -1), 0)
        for sites, table in pairs:
            own, theirs = np.unique(sites["pos"].to_numpy()), table["pos"].to_numpy()
            bins, counts = np.unique(own // _BIN_BP, return_counts=True)
            near = theirs.searchsorted((bins + 1) * _BIN_BP) - theirs.searchsorted(bins * _BIN_BP)
            possible += int(np.minimum(counts, near).sum())
            chance += float(counts @ near) / _BIN_BP
            for shift in shared:
                at = theirs.take(theirs.searchsorted(own + shift), mode="clip")
                shared[shift] += int(np.count_nonzero(at == own + shift))
        name = self.reader.name
        if not possible:
            raise InputError(
                f"{name} covers no region that {ours} do. It is on chromosome "
                f"{listing(map(chromosome_key, self._names), 8)}. Check the chromosomes, and that "
                "both are on one genome build."
            )
        least = max(_LEAST_OVERLAP * possible, min(_TIMES_CHANCE * chance, possible / 2))
        if shared[0] < least:
            cause = "The two seem to be on different genome builds, such as GRCh37 and GRCh38"
            if max(shared[1], shared[-1]) > max(least, 2 * shared[0]):
                cause = "The positions are off by one base, as if one file counted from 0"
            raise InputError(
                f"Only {shared[0]:,} of {counted(possible, 'variant')} that {name} could share "
                f"with {ours} are at the same position, where chance gives {chance:,.0f}. {cause}. "
                "Put both on one genome build, or if both have rsIDs, give --by-id."
            )

    def at(self, chrom: str, sites: pl.DataFrame, af: Floats, counting: bool = True) -> Aligned:
        """The statistics at these sites, `counting` what became of the rows among them."""
        nothing = np.full(len(sites), np.nan)
        if chrom not in self.tables or sites.is_empty():
            return Aligned(nothing, np.zeros(len(sites), bool), nothing, nothing, nothing)
        span = _span(self.tables[chrom], sites)
        theirs = self.tables[chrom][span]
        found = align(sites, af, theirs, self.strand)
        if counting:
            with self._lock:
                seen = self._outcomes[chrom][span]
                np.maximum(seen, found.outcome, out=seen)

        def column(name: str) -> Floats:
            if name not in theirs.columns:
                return nothing
            return np.append(theirs[name].to_numpy(), np.nan)[found.row]

        frequency = af
        for given in map(column, ("maf", "af")):
            frequency = np.where((given > 0) & (given < 1), given, frequency)
        signed = (found.sign != 0) & self.reader.is_signed
        z, maf = column("z") * np.where(signed, found.sign, 1), np.minimum(frequency, 1 - frequency)
        return Aligned(z, signed, column("se"), maf, column("n"))

    def signed_z(self, chrom: str, sites: pl.DataFrame, af: Floats) -> Floats:
        found = self.at(chrom, sites, af)
        return np.where(found.signed, found.z, np.nan)

    def typical(self, name: str) -> float | None:
        """The median of a column, over the chromosomes' medians."""
        columns = (table[name] for table in self.tables.values() if name in table.columns)
        medians = [m for column in columns if (m := column.drop_nans().median()) is not None]
        return float(np.median(np.array(medians))) if medians else None

    @property
    def lacks_alleles(self) -> bool:
        """Whether variants have been matched, but all of them by position alone."""
        totals = self._totals()
        return bool(totals[Match.POSITION] and not totals[Match.STRAND :].any())

    def _totals(self) -> Ints:
        counts = (np.bincount(each, minlength=len(Match)) for each in self._outcomes.values())
        return sum(counts, np.zeros(len(Match), np.int64))

    def record(self, absent: str, unseen: str) -> dict[str, Any]:
        """What `run.json` says of the file, given words for the rows that met no variant."""
        totals = self._totals()
        totals[Match.ABSENT if self.by_id else Match.UNSEEN] += self._elsewhere
        counts = Counter[str]()
        for kind, words in (MATCH_WORDS | {Match.ABSENT: absent, Match.UNSEEN: unseen}).items():
            counts[words] += int(totals[kind])
        facts = file_facts(self.reader) | {
            "matched": int(totals[Match.AMBIGUOUS :].sum()),
            "matched_by": "ID" if self.by_id else "position",
            "strand": self.strand,
            "variants": dict(counts + self.dropped),
        }
        return {"inputs": fingerprints(self.paths), "gwas": facts}


def _span(table: pl.DataFrame, sites: pl.DataFrame) -> slice:
    """The rows of a table, in order of position, that lie within the span of these sites."""
    pos = sites["pos"].to_numpy()
    return slice(*table["pos"].to_numpy().searchsorted([pos.min(), pos.max() + 1]).tolist())


def file_facts(reader: SumstatReader) -> dict[str, Any]:
    return {
        "name": Path(reader.name).name,
        "columns": reader.columns,
        "rows": reader.rows,
        "direction_unknown": reader.doubt,
    }


def fingerprints(paths: Iterable[Path]) -> list[dict[str, Any]]:
    return [fingerprint(path) for path in paths if path.is_file()]
