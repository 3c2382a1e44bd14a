"""Opens a study's files, each with the help of the sample IDs in the others."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from locusfit.errors import InputError
from locusfit.io.formats.covariates import read_covariates
from locusfit.io.formats.phenotypes import (
    Phenotypes,
    as_phenotypes,
    expression_table,
    read_phenotype_matrix,
)
from locusfit.io.formats.positions import Positions, read_positions
from locusfit.io.formats.samples import read_labels, read_sample_list, read_sample_map
from locusfit.io.genotypes.memory import ArrayGenotypes
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.table.columns import SAMPLE, find_column
from locusfit.io.table.frames import as_text, columns_of, has_default_index
from locusfit.io.table.ids import lies_in_rows
from locusfit.io.table.text import rereadable
from locusfit.qtl.study.samples import SampleSelection


def open_main_inputs(
    open_source: Callable[[list[str]], GenotypeSource],
    phenotypes: Any,
    positions: Any,
    sample_map: Any,
) -> tuple[GenotypeSource, Phenotypes, SampleSelection]:
    """Each side's IDs tell which way round the other's matrix lies, so `open_source` gets them."""
    phenotypes = expression_table(phenotypes)
    sample_map = rereadable(sample_map)
    # Where a pandas frame starts with measurements, only its index 0, 1, 2 can be its IDs.
    numbers = _row_numbers(phenotypes)
    if by_index := bool(numbers) and _starts_with_fractions(phenotypes):
        phenotypes = phenotypes.rename_axis("id")
    matrix = read_phenotype_matrix(phenotypes)
    places = None if positions is None else Positions.read(positions)
    mapped = [] if sample_map is None else [*chain(*read_sample_map(sample_map).items())]
    source = open_source([*matrix.possible_ids(), *mapped])
    known = {*source.samples, *mapped}
    measured = as_phenotypes(matrix, places, known)
    if by_index and list(measured.samples) == numbers and not known.issuperset(numbers):
        raise InputError("The phenotypes' rows are only numbered. Put the sample IDs in the index.")
    renamed = {}
    if sample_map is not None:
        renamed = read_sample_map(sample_map, measured.samples, source.samples)
    return source, measured, SampleSelection(source.samples, measured.samples, renamed)


def read_sample_tables(
    selection: SampleSelection, listed: Any, populations: Any, population_column: str, **files: Any
) -> dict[str, pl.DataFrame]:
    """Narrow the selection to the samples in every file, and give each file's rows in its order."""
    known = selection.known_ids
    if listed is not None:
        selection.keep_listed(read_sample_list(listed, known))
    tables = {
        what: selection.require(read_covariates(_indexed(file, known), known), what)
        for what, file in files.items()
        if file is not None
    }
    if populations is not None:
        labels = read_labels(_indexed(populations, known), population_column, known)
        schema = {"sample": pl.String, "population": pl.String}
        labelled = pl.DataFrame(list(labels.items()), schema, orient="row").drop_nulls()
        tables["population"] = selection.require(labelled, "population")
    return {what: selection.in_order(table) for what, table in tables.items()}


def _row_numbers(table: Any) -> list[str]:
    """A pandas table's default index, which readers leave out; nothing for other tables."""
    return [str(row) for row in range(len(table))] if has_default_index(table) else []


def _starts_with_fractions(frame: Any) -> bool:
    first = np.asarray(frame.iloc[:, :1] if frame.ndim == 2 else frame)
    return first.dtype.kind == "f" and bool((first > np.floor(first)).any())


def _indexed(table: Any, samples: list[str]) -> Any:
    """Where samples are called 0, 1, 2, a default index names them, unless something else does."""
    numbers, known = _row_numbers(table), set(samples)
    if not numbers or not known.issuperset(numbers):
        return table
    columns = columns_of(table)
    header = [column.name for column in columns]
    has_ids = find_column(header, SAMPLE) is not None or any(
        column.is_unique().all() and known.issuperset(as_text(column)) for column in columns
    )
    is_turned = not lies_in_rows(numbers, header, known)
    return table if has_ids or is_turned else table.rename_axis("sample")


def labelled_arrays(genotypes: Any, positions: Any, tables: dict[str, Any]) -> dict[str, Any]:
    """Give IDs to NumPy arrays: those of `ArrayGenotypes`, and of the phenotypes' positions."""
    labelled = dict(tables)
    for what, values in tables.items():
        if not isinstance(values, np.ndarray):
            continue
        if not isinstance(genotypes, ArrayGenotypes) or (
            positions is None and what == "phenotypes"
        ):
            raise InputError(
                f"The array of {what} has no IDs. Give pandas.DataFrame(array, index=row_ids, "
                "columns=column_ids). Or give ArrayGenotypes, whose samples then name an array's, "
                "with phenotype_positions that have a row for each phenotype, in order."
            )
        samples, rows = genotypes.samples, np.atleast_2d(values)
        if what == "phenotypes":
            ids = read_positions(positions)["id"].to_list()
        else:
            rows = np.atleast_2d(values.T)
            ids = [f"{what}_{k + 1}" for k in range(len(rows))]
        if rows.shape != (len(ids), len(samples)):
            layout = f"{len(ids):,} phenotypes with a position by " * (what == "phenotypes")
            raise InputError(
                f"The array of {what} has the shape {values.shape}, but should be {layout}"
                f"{len(samples):,} samples{'' if layout else ' by variables'}."
            )
        labelled[what] = {"": ids, **dict(zip(samples, rows.T, strict=True))}
    return labelled
