"""Opens a study's files, each with the help of the sample IDs in the others."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import polars as pl

from locusfit.io.formats.covariates import read_covariates
from locusfit.io.formats.phenotypes import Phenotypes, read_phenotypes
from locusfit.io.formats.samples import read_labels, read_sample_list, read_sample_map
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.table.matrices import lies_in_rows
from locusfit.qtl.study.samples import SampleSelection


def open_main_inputs(
    open_source: Callable[[list[str]], GenotypeSource],
    phenotypes: Any,
    positions: Any,
    sample_map: Any,
) -> tuple[GenotypeSource, Phenotypes, SampleSelection]:
    """Each side's IDs tell which way round the other's matrix lies, so `open_source` gets them."""
    measured = read_phenotypes(phenotypes, positions)
    mapped = [] if sample_map is None else [*chain(*read_sample_map(sample_map).items())]
    source = open_source([*measured.samples, *measured.table["phenotype_id"], *mapped])
    known = {*source.samples, *mapped}
    if lies_in_rows(measured.table["phenotype_id"].to_list(), measured.samples, known):
        measured = read_phenotypes(phenotypes, positions, known)
    renamed = {}
    if sample_map is not None:
        renamed = read_sample_map(sample_map, measured.samples, source.samples)
    return source, measured, SampleSelection(source.samples, measured.samples, renamed)


def read_sample_tables(
    selection: SampleSelection, listed: Any, populations: Any, population_column: str, **files: Any
) -> dict[str, pl.DataFrame]:
    """Narrow the selection to the samples in every file, and give each file's rows in its order."""
    if listed is not None:
        selection.keep_listed(read_sample_list(listed, selection.known_ids))
    tables = {
        what: selection.require(read_covariates(file, selection.known_ids), what)
        for what, file in files.items()
        if file is not None
    }
    if populations is not None:
        labels = read_labels(populations, population_column, selection.known_ids)
        schema = {"sample": pl.String, "population": pl.String}
        labelled = pl.DataFrame(list(labels.items()), schema, orient="row").drop_nulls()
        tables["population"] = selection.require(labelled, "population")
    return {what: selection.in_order(table) for what, table in tables.items()}
