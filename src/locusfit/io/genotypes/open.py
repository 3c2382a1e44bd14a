"""Open genotypes or copy numbers, whatever their format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from locusfit.errors import InputError
from locusfit.io.chromosomes import BASE_PAIRS, require_base_pairs
from locusfit.io.genotypes.bgen import read_bgen
from locusfit.io.genotypes.files import find_files
from locusfit.io.genotypes.memory import ArrayGenotypes
from locusfit.io.genotypes.pgen import read_pgen
from locusfit.io.genotypes.plink import read_bed
from locusfit.io.genotypes.reading import Reading
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.genotypes.store import open_store
from locusfit.io.genotypes.stored import StoredGenotypes
from locusfit.io.genotypes.vcf import read_vcf
from locusfit.io.genotypes.vcf_copy_numbers import read_vcf_copy_numbers
from locusfit.io.table.sheets import paths_of
from locusfit.parameters import FilePath, Frame

Genotypes = FilePath | Iterable[FilePath] | Frame | ArrayGenotypes | StoredGenotypes
_READERS: dict[str, Callable[..., Reading]] = {
    "vcf": read_vcf,
    "bed": read_bed,
    "pgen": read_pgen,
    "bgen": read_bgen,
}


def open_genotypes(
    source: Any,
    *,
    positions: Any = None,
    samples: Sequence[str] | None = None,
    scratch: Path | None = None,
    any_unit: bool = False,
) -> GenotypeSource:
    """Read through the genotypes once, and return a source for any region of them.

    `source` is a path or PLINK prefix; a list of them, a glob pattern or a name with `{chrom}`;
    a pandas or polars frame; or a `GenotypeSource`. A plain matrix takes its `positions` from
    a table, and `samples` show which way round it lies. The working copy goes in a temporary
    folder, or in `scratch`, where other processes and later runs find it. With `any_unit`,
    a matrix may have a genetic map, or no positions.
    """
    if isinstance(source, ArrayGenotypes):
        source.check_dosages()
    if isinstance(source, GenotypeSource):
        return source
    sets = find_files(source)
    if all(files.kind == "table" for files in sets):
        from locusfit.io.genotypes.matrix import genotype_matrices

        tables = [files.paths[0] for files in sets] or [source]
        inputs = [*tables, *([] if positions is None else [positions])]
        paths = [path for path in paths_of(*inputs) if path.is_file()]  # a pipe has no fingerprint
        matrices, reusable = (
            genotype_matrices(tables, positions, samples),
            len(paths) == len(inputs),
        )
        store = open_store(matrices, paths, copy_numbers=False, scratch=scratch, reusable=reusable)
        require_base_pairs(BASE_PAIRS if any_unit else store.unit, "the variants")
        return store
    if tables := [files.paths[0] for files in sets if files.kind == "table"]:
        raise InputError(
            f"{tables[0]} is not in the same format as the other genotype files. "
            "Use a pattern that matches only the genotypes."
        )
    if positions is not None:
        raise InputError(
            f"{sets[0].paths[0]} has its own positions. --variant-positions is for plain matrices."
        )
    readings = ((files.paths[0], _READERS[files.kind](*files.paths)) for files in sets)
    paths = [path for files in sets for path in files.paths]
    return open_store(readings, paths, copy_numbers=False, scratch=scratch)


def open_copy_numbers(
    source: Any, *, samples: Sequence[str] | None = None, scratch: Path | None = None
) -> GenotypeSource:
    """As `open_genotypes`, for VCF, BCF or a BED matrix. Values are floats; variants have spans."""
    if isinstance(source, GenotypeSource):
        return source
    sets = find_files(source)

    def readings() -> Iterator[tuple[object, Reading]]:
        from locusfit.io.genotypes.matrix import read_copy_number_matrix

        if not sets:
            yield "the table of copy numbers", read_copy_number_matrix(source, samples)
        for files in sets:
            path = files.paths[0]
            if files.kind == "vcf":
                yield path, read_vcf_copy_numbers(path)
            elif files.kind == "table":
                yield path, read_copy_number_matrix(path, samples)
            else:
                raise InputError(
                    f"{path} holds genotypes. Give copy numbers as VCF, BCF or a BED matrix."
                )

    paths = [path for files in sets for path in files.paths]
    return open_store(readings(), paths, copy_numbers=True, scratch=scratch, reusable=bool(sets))
