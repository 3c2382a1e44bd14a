"""`read_study`: from files or frames to a study."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.errors import InputError
from locusfit.io.chromosomes import (
    require_base_pairs,
)
from locusfit.io.formats.contexts import has_context
from locusfit.io.formats.phenotypes import NO_POSITION, HasExpression
from locusfit.io.formats.prepared import prepared_names
from locusfit.io.genotypes.open import Genotypes, open_copy_numbers, open_genotypes
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.stamps import stamps_of, steady_inputs
from locusfit.io.table.text import rereadable
from locusfit.parameters import (
    FilePath,
    TableSource,
    Values,
    checked,
    documented,
)
from locusfit.qtl.options import KINSHIP_CHOICES
from locusfit.qtl.study.arguments import NOT_FILES, recorded
from locusfit.qtl.study.conflicts import refuse_conflicts
from locusfit.qtl.study.contexts import all_phenotypes, context_arguments, side_by_side
from locusfit.qtl.study.counts import given_sizes, prepared_scale
from locusfit.qtl.study.covariates import describe_covariates, encode_covariates, encode_variable
from locusfit.qtl.study.inputs import labelled_arrays, open_main_inputs, read_sample_tables
from locusfit.qtl.study.kinship import with_kinship
from locusfit.qtl.study.parameters import STUDY_PARAMETERS
from locusfit.qtl.study.phenotypes import arranged
from locusfit.qtl.study.regions import parse_region
from locusfit.qtl.study.study import POOLED, Study
from locusfit.qtl.study.variants import ABSENT, AlignedVariants


@checked
@documented(STUDY_PARAMETERS)
@steady_inputs
def read_study(
    genotypes: Genotypes,
    phenotypes: TableSource | HasExpression,
    covariates: TableSource | None = None,
    *,
    variant_positions: TableSource | None = None,
    phenotype_positions: TableSource | None = None,
    samples: TableSource | Values | None = None,
    sample_map: TableSource | None = None,
    region: str | int | None = None,
    populations: TableSource | None = None,
    population_column: str = "population",
    cnv: Genotypes | None = None,
    interaction: TableSource | None = None,
    groups: TableSource | None = None,
    kinship: TableSource | None = None,
    library_sizes: TableSource | None = None,
    scratch: FilePath | None = None,
) -> Study:
    """Read a study's inputs, and join them by sample ID. Genotypes stay on disk.

    Each input is a path, or a pandas or polars frame; phenotypes may be what `prepare` or
    `prepare_cells` returns.

    Beside `ArrayGenotypes`, NumPy arrays follow the order of its samples: phenotypes by samples,
    with rows as in `phenotype_positions`, and samples by covariates.
    """
    given = {name: value for name, value in locals().items() if name != "scratch"}
    if isinstance(kinship, str) and kinship.lower() in KINSHIP_CHOICES:
        raise InputError(f"read_study takes a kinship matrix. Give kinship={kinship!r} to map_cis.")
    refuse_conflicts(given)
    if any(map(has_context, given.values())):
        return _read_contexts(given, scratch)
    span, store = parse_region(region), Path(scratch).expanduser() if scratch else None
    phenotype_positions = rereadable(phenotype_positions)
    inputs = {"phenotypes": phenotypes, "covariates": covariates, "interaction": interaction}
    inputs = labelled_arrays(genotypes, phenotype_positions, inputs)

    def open_source(ids: list[str]) -> GenotypeSource:
        folder = store and store / "genotypes"
        return open_genotypes(
            genotypes, positions=variant_positions, samples=ids, scratch=folder, any_unit=True
        )

    source, measured, selection = open_main_inputs(
        open_source, inputs["phenotypes"], phenotype_positions, sample_map
    )
    files = {"covariate": inputs["covariates"], "interaction": inputs["interaction"]}
    files["library size"] = library_sizes
    tables = read_sample_tables(selection, samples, populations, population_column, **files)
    if "population" in tables and POOLED in tables["population"].to_series():
        raise InputError(f"{POOLED!r} names all populations together. Rename that population.")
    kept, donors = selection.samples, selection.donors

    table = arranged(measured.table, span, groups)
    if "gene_name" not in table.columns and (symbols := prepared_names(phenotypes)) is not None:
        table = table.join(symbols, "phenotype_id", "left", maintain_order="left")
    chromosomes = measured.table["chrom"].drop_nulls().unique().to_list()
    if chromosomes and measured.unit != source.unit:  # so no variant is known to be near a gene
        require_base_pairs(measured.unit, "the phenotypes")
        nowhere = pl.when(False).then(pl.col("chrom", "start", "end"))
        table, chromosomes = table.with_columns(nowhere, unplaced=pl.lit(NO_POSITION)), []
    copy_numbers = None
    if cnv is not None:
        cnv_source = open_copy_numbers(cnv, samples=donors, scratch=store and store / "cnv")
        copy_numbers = AlignedVariants.align(cnv_source, donors, chromosomes, "copy numbers")
        selection.note_absent(copy_numbers.columns == ABSENT, cnv_source.samples, "copy numbers")
    matrix, names = encode_covariates(tables.get("covariate", pl.DataFrame()))
    variable = encode_variable(tables["interaction"]) if interaction is not None else (None, None)
    arguments = {name: recorded(name, value) for name, value in given.items()}
    named = (value for name, value in arguments.items() if name not in NOT_FILES)
    paths = [*source.paths, *(copy_numbers.source.paths if copy_numbers else ())]
    paths += [Path(path) for path in named if isinstance(path, str) and os.path.isfile(path)]
    values = np.ascontiguousarray(measured.values)
    for axis, places in enumerate((table["row"].to_numpy(), selection.phenotype_columns)):
        if not np.array_equal(places, np.arange(values.shape[axis])):  # a copy is large and slow
            values = values.take(places, axis)
    if library_sizes is None:
        own_ids = [measured.samples[k] for k in selection.phenotype_columns]
        count_scale, sizes = prepared_scale(phenotypes, own_ids, values)
    else:
        count_scale, sizes = None, given_sizes(tables["library size"], kept)
    study = Study(
        samples=kept,
        genotypes=AlignedVariants.align(source, donors, chromosomes, "genotypes"),
        copy_numbers=copy_numbers,
        phenotypes=table.drop("row"),
        values=values,
        count_scale=count_scale,
        library_sizes=sizes,
        covariates=matrix.reshape(len(kept), len(names)),
        covariate_names=names,
        covariates_read=describe_covariates(tables.get("covariate", pl.DataFrame())),
        populations=tables["population"].to_series().to_numpy() if "population" in tables else None,
        variable=variable[0],
        variable_name=variable[1],
        samples_left_out=selection.left_out,
        arguments=arguments,
        paths=tuple(dict.fromkeys(path.resolve() for path in paths)),
        stamps={**stamps_of(paths), **source.stamps, **(cnv_source.stamps if copy_numbers else {})},
    )
    return study if kinship is None else with_kinship(study, kinship)[0]


def _read_contexts(given: Mapping[str, Any], scratch: FilePath | None) -> Study:
    """The genotypes are opened once, for the first context."""
    span, parts = parse_region(given["region"]), {}
    shared = {**given, "region": None, "groups": None, "kinship": None, "scratch": scratch}
    for name, own in context_arguments(given).items():
        try:
            parts[name] = read_study(**shared | own)
        except InputError as problem:
            raise InputError(f"Reading the context {name}: {problem}") from problem
        shared |= {"genotypes": parts[name].genotypes.source, "variant_positions": None}
    study = side_by_side(parts, arranged(all_phenotypes(parts), span, given["groups"]).drop("row"))
    arguments = {name: recorded(name, value) for name, value in given.items()}
    paths = [Path(path).resolve() for path in [arguments["groups"]] if isinstance(path, str)]
    paths = [path for path in paths if path.is_file()]
    stamps = {**study.stamps, **stamps_of(paths)}
    study = replace(study, arguments=arguments, paths=(*study.paths, *paths), stamps=stamps)
    return study if given["kinship"] is None else with_kinship(study, given["kinship"])[0]
