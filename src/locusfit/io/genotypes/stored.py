"""The `GenotypeSource` behind every file format."""

import json
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from locusfit.arrays import Array, Bools, Ints
from locusfit.errors import InputError
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.genotypes import sites as rules
from locusfit.io.genotypes.index import Piece, read_pieces
from locusfit.io.genotypes.reading import is_called
from locusfit.io.genotypes.rows import Rows, Segment
from locusfit.io.genotypes.source import SITE_SCHEMA, GenotypeSource, VariantBlock
from locusfit.io.output.leases import Lease
from locusfit.io.stamps import stamps_of

MANIFEST = "store.json"
SITES = "sites.bin"
_SEX_CODES = {"23": "X", "24": "Y", "26": "MT"}
_PSEUDOAUTOSOMAL = r"(?i)(XY|PAR[12])$"


class StoredGenotypes(GenotypeSource):
    """Reads a finished store. Its `lease` ends with this object, never with a copy of it."""

    def __init__(self, folder: Path, paths: Sequence[Path], lease: Lease) -> None:
        weakref.finalize(self, lease.__exit__)
        self.stamps = stamps_of(paths)
        facts = json.loads((folder / MANIFEST).read_text())
        self.paths = tuple(paths)
        self.description = facts["description"]
        self.samples = tuple(facts["samples"])
        self.ploidy = facts["ploidy"]
        self.skipped = facts["skipped"]
        self._names: dict[str, str] = facts["names"]
        self.variant_counts = {
            name: np.array(facts["counts"][key]) for key, name in self._names.items()
        }
        self._folder = folder
        self._pieces = {key: [Piece(*p) for p in found] for key, found in facts["pieces"].items()}
        self._rows = Rows(folder, [Segment(*s) for s in facts["segments"]], facts["orders"])
        self._halved = facts["halved"]
        self._males = None if facts["males"] is None else np.array(facts["males"])
        self.unit = facts["unit"]
        self._sex_codes = _SEX_CODES if self._has_sex_codes() else {}

    def read(self, chrom: str, start: int, end: int, samples: Ints, step: int = 1) -> VariantBlock:
        key, samples = chromosome_key(chrom), np.asarray(samples, np.intp)
        try:
            sites = self._sites(key, start, end)[::step]
            values, haploid = self._rows.fetch(sites["row"].to_numpy(), samples)
        except FileNotFoundError as error:
            raise InputError(
                f"{error.filename} is gone, or cannot be seen from this machine. The genotypes "
                "and their working copy must stay in place, on storage that every worker shares."
            ) from error
        if self._halved:  # rounding down makes 1 and 2 into 0 and 1, and keeps a missing -1
            values = values // 2 if self._rows.are_calls else values / 2
        elif self._males is not None:
            haploid = self._haploid_by_sex(key, sites, values, self._males[samples])
        if self.ploidy == 1 or (haploid is not None and not haploid.any()):
            haploid = None
        return VariantBlock(rules.block_sites(sites, self._names.get(key, chrom)), values, haploid)

    def _sites(self, key: str, start: int, end: int) -> pl.DataFrame:
        pieces = [p for p in self._pieces.get(key, ()) if p.start <= end and p.end >= start]
        if not pieces:
            return pl.DataFrame(schema={**SITE_SCHEMA, "row": pl.Int64})
        with (self._folder / SITES).open("rb") as file:
            return rules.overlapping(read_pieces(file, pieces), start, end)

    def _has_sex_codes(self) -> bool:
        """Whether PLINK's 23, 24 and 26 are a human's X, Y and MT, or autosomes, as in cotton."""
        others = (key in ("X", "Y") or (key.isdecimal() and int(key) > 26) for key in self._names)
        if self._males is None or not self._males.any() or any(others):
            return False
        mixed = minor = 0  # males' calls that are heterozygous, and of the minor allele alone
        for key in _SEX_CODES.keys() & self._pieces.keys():
            middle = self._pieces[key][len(self._pieces[key]) // 2]  # X's ends are like autosomes
            rows = self._sites(key, middle.start, middle.end)["row"].head(1000).to_numpy()
            values = self._rows.fetch(rows, np.flatnonzero(self._males))[0]
            mixed += (values == 1).sum()
            minor += np.minimum((values == 0).sum(axis=1), (values == 2).sum(axis=1)).sum()
        return bool(mixed <= max(5, minor / 2))

    def _haploid_by_sex(
        self, key: str, sites: pl.DataFrame, values: Array, males: Bools
    ) -> Bools | None:
        """PLINK stores every call as a pair; chromosome and sex say which are single."""
        key = self._sex_codes.get(key, key)
        if key not in ("X", "Y", "MT"):
            return None
        haploid = is_called(values) & (males if key == "X" else True)
        haploid[sites["chrom"].str.contains(_PSEUDOAUTOSOMAL).to_numpy()] = False
        return haploid & (values != 1)

    def __repr__(self) -> str:
        sizes = f"{self.total:,} variants, {len(self.samples):,} samples"
        return f"Genotypes({self.description}; {sizes})"
