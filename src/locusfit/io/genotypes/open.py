"""Open genotypes or copy numbers, whatever their format."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from locusfit.io.genotypes.files import FileSet, find_files
from locusfit.io.genotypes.plink import read_bed
from locusfit.io.genotypes.reading import Reading
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.genotypes.store import open_store
from locusfit.io.genotypes.vcf import read_vcf


def open_genotypes(
    source: Any,
    *,
    positions: Any = None,
    samples: Sequence[str] | None = None,
    scratch: Path | None = None,
) -> GenotypeSource:
    if hasattr(source, "variant_counts"):
        return source
    sets = find_files(source)

    def readings() -> Iterator[tuple[object, Reading]]:
        for files in sets:
            yield files.paths[0], {"vcf": read_vcf, "bed": read_bed}[files.kind](*files.paths)

    return open_store(
        readings, [p for s in sets for p in s.paths], copy_numbers=False, scratch=scratch
    )
