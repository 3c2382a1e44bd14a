"""A study: genotypes, phenotypes and covariates, joined by sample ID."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Array, Floats, Ints
from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import (
    chromosome_key,
    chromosome_order,
    match_chromosomes,
    require_base_pairs,
)
from locusfit.io.formats.contexts import has_context
from locusfit.io.formats.kinship import read_kinship
from locusfit.io.formats.phenotypes import NO_POSITION, HasExpression
from locusfit.io.formats.samples import read_labels
from locusfit.io.genotypes.open import Genotypes, open_copy_numbers, open_genotypes
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.stamps import Stamps, stamps_of, steady_inputs
from locusfit.io.table.text import rereadable
from locusfit.parameters import (
    FilePath,
    TableSource,
    Values,
    checked,
    documented,
)
from locusfit.qtl.options import KINSHIP_CHOICES
from locusfit.qtl.study.contexts import all_phenotypes, context_arguments, side_by_side
from locusfit.qtl.study.counts import CountScale, given_sizes, prepared_scale
from locusfit.qtl.study.covariates import describe_covariates, encode_covariates, encode_variable
from locusfit.qtl.study.inputs import labelled_arrays, open_main_inputs, read_sample_tables
from locusfit.qtl.study.parameters import STUDY_PARAMETERS
from locusfit.qtl.study.regions import parse_region
from locusfit.qtl.study.variants import ABSENT, AlignedVariants

POOLED = "pooled"
_OWN_GROUPS, _NO_GROUPS = "gid", "none"


@dataclass(frozen=True, repr=False)
class Study:
    """Samples are sorted by ID and phenotypes by position, so no file's order can matter.

    `phenotypes` has `phenotype_id`, `chrom` (a chromosome key), `start` and `end` (1-based,
    inclusive), `unplaced` (why those are null), `selected` (inside the region asked for) and, where
    the inputs give them, `gene_name`, `group_id` and QTLtools' `gid`. `values`
    is phenotypes by samples, with NaN for missing. `arguments` would read the study again.
    Samples of one donor have the same column of `genotypes`.

    With a `count_scale`, the values and `library_sizes` lead back to read counts. With `contexts`,
    the samples are those of each in turn, and only `in_context` has covariates and a kinship.
    """

    samples: tuple[str, ...]
    genotypes: AlignedVariants
    copy_numbers: AlignedVariants | None
    phenotypes: pl.DataFrame
    values: Floats
    covariates: Floats
    covariate_names: tuple[str, ...]
    populations: Array | None
    variable: Floats | None
    variable_name: str | None
    samples_left_out: Mapping[str, list[str]]
    arguments: Mapping[str, Any]
    paths: tuple[Path, ...]
    stamps: Stamps  # of those files, as they were read
    kinship: Floats | None = None
    covariates_read: tuple[dict[str, Any], ...] = ()
    count_scale: CountScale | None = None
    library_sizes: Floats | None = None
    read_as_counts: bool = False
    contexts: Mapping[str, "Study"] = field(default_factory=dict)

    def in_context(self, name: str) -> tuple["Study", Ints]:
        """One context as a study of its own, with every phenotype, and its samples' places here."""
        sizes = [len(part.samples) for part in self.contexts.values()]
        samples = np.flatnonzero(np.repeat(list(self.contexts), sizes) == name)
        values = self.values[:, samples[0] : samples[-1] + 1]
        return replace(self.contexts[name], phenotypes=self.phenotypes, values=values), samples

    def __repr__(self) -> str:
        parts = [
            *([counted(len(self.contexts), "context")] if self.contexts else []),
            counted(len(self.samples), "sample"),
            counted(self.genotypes.total, "variant"),
            counted(int(self.phenotypes["selected"].sum()), "phenotype"),
            counted(len(self.covariate_names), "covariate"),
        ]
        return f"Study({', '.join(parts)})"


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

    Each input is a path, or a pandas or polars frame; phenotypes may be what `prepare` returns.
    Beside `ArrayGenotypes`, NumPy arrays follow the order of its samples: phenotypes by samples,
    with rows as in `phenotype_positions`, and samples by covariates.
    """
    given = {name: value for name, value in locals().items() if name != "scratch"}
    if isinstance(kinship, str) and kinship.lower() in KINSHIP_CHOICES:
        raise InputError(f"read_study takes a kinship matrix. Give kinship={kinship!r} to map_cis.")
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

    table = _arranged(measured.table, span, groups)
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
    arguments = {name: _argument(name, value) for name, value in given.items()}
    named = (value for name, value in arguments.items() if name not in _NOT_FILES)
    paths = [*source.paths, *(copy_numbers.source.paths if copy_numbers else ())]
    paths += [Path(path) for path in named if isinstance(path, str) and os.path.isfile(path)]
    values = measured.values[np.ix_(table["row"].to_numpy(), selection.phenotype_columns)]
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
    study = side_by_side(parts, _arranged(all_phenotypes(parts), span, given["groups"]).drop("row"))
    arguments = {name: _argument(name, value) for name, value in given.items()}
    paths = [Path(path).resolve() for path in [arguments["groups"]] if isinstance(path, str)]
    paths = [path for path in paths if path.is_file()]
    stamps = {**study.stamps, **stamps_of(paths)}
    study = replace(study, arguments=arguments, paths=(*study.paths, *paths), stamps=stamps)
    return study if given["kinship"] is None else with_kinship(study, given["kinship"])[0]


@steady_inputs
def with_kinship(study: Study, kinship: TableSource) -> tuple[Study, str]:
    """The study with any matrix that `--kinship` names, and which of its words then applies."""
    if isinstance(kinship, str) and kinship.lower() in KINSHIP_CHOICES:
        return study, kinship.lower()
    if (
        kinship is None
        or isinstance(kinship, bool)
        or (isinstance(kinship, str) and kinship.isalpha() and not glob(f"{kinship}*"))
    ):
        raise InputError(
            f"--kinship must be {', '.join(KINSHIP_CHOICES)} or a file, not {kinship!r}."
        )
    table = read_kinship(kinship)
    if isinstance(kinship, str | os.PathLike) and table.paths:
        kinship = table.paths[0]  # a prefix could not be followed to another folder
    place = {name: row for row, name in enumerate(table.ids)}

    def related(part: Study) -> Study:
        if part.contexts:
            return replace(part, contexts={k: related(each) for k, each in part.contexts.items()})
        donors = [part.genotypes.source.samples[column] for column in part.genotypes.columns]
        names = max(donors, list(part.samples), key=lambda ids: sum(name in place for name in ids))
        if absent := [name for name in dict.fromkeys(names) if name not in place]:
            raise InputError(
                f"The kinship matrix lacks {counted(len(absent), 'sample')} ({listing(absent)}); "
                f"it has {listing(table.ids, 3)}. Add them, or leave them out with --samples."
            )
        rows = [place[name] for name in names]
        return replace(part, kinship=table.values[np.ix_(rows, rows)])

    return replace(
        related(study),
        arguments={**study.arguments, "kinship": _argument("kinship", kinship)},
        paths=tuple(dict.fromkeys([*study.paths, *(path.resolve() for path in table.paths)])),
        stamps={**study.stamps, **stamps_of(table.paths)},
    ), "always"


def with_own_groups(study: Study) -> Study:
    """For `cis`: a QTLtools file's `gid` gives the groups, if any has several phenotypes."""
    table = study.phenotypes
    if "gid" not in table.columns or "group_id" in table.columns:
        return study
    table = _grouped(table, _OWN_GROUPS)
    if table["group_id"].drop_nulls().is_unique().all():
        return study
    return replace(study, phenotypes=table, arguments={**study.arguments, "groups": _OWN_GROUPS})


def _arranged(
    table: pl.DataFrame, region: tuple[str, int, int] | None, groups: Any
) -> pl.DataFrame:
    names = table["chrom"].drop_nulls().unique().to_list()
    keys = {name: chromosome_key(name) for name in names}
    ordered = sorted(set(keys.values()), key=chromosome_order)
    selected = pl.lit(True)
    if region:
        there = [keys[name] for name in match_chromosomes([region[0]], names)[region[0]]]
        overlaps = (pl.col("end") >= region[1]) & (pl.col("start") <= region[2])
        selected = (pl.col("chrom").is_in(there) & overlaps).fill_null(False)
    table = (
        table.with_columns(pl.col("chrom").replace(keys))
        .with_row_index("row")
        .with_columns(selected=selected)
        .sort(
            pl.col("chrom").cast(pl.Enum(ordered)), "start", "end", "phenotype_id", nulls_last=True
        )
    )
    if not table["selected"].any():
        raise InputError(
            f"No phenotype lies in the --region. The phenotypes are on {listing(ordered, 8)}."
        )
    if groups is not None and str(groups) == _NO_GROUPS:
        return table.drop("gid", strict=False)
    return table if groups is None else _grouped(table, groups)


def _grouped(table: pl.DataFrame, groups: Any) -> pl.DataFrame:
    """A phenotype that the file leaves out is a group of its own, with no `group_id`."""
    ids = table["phenotype_id"].to_list()
    if "gid" in table.columns and str(groups) == _OWN_GROUPS:
        # A name that several chromosomes share is no one gene's, and must not stop a run.
        is_gene = pl.col("chrom").drop_nulls().n_unique().over("gid") < 2
        table = table.with_columns(group_id=pl.when(is_gene).then("gid"))
    else:
        labels = read_labels(groups, "group_id", ids)
        table = table.with_columns(
            group_id=pl.Series([labels[id_] for id_ in ids], dtype=pl.String)
        )
        if table["group_id"].is_null().all():
            raise InputError(f"The groups name none of the phenotypes, which are {listing(ids)}.")
    split = table.drop_nulls(["group_id", "chrom"]).filter(
        pl.col("chrom").n_unique().over("group_id") > 1
    )
    if len(split):
        raise InputError(
            f"The group {listing(split['group_id'].unique(maintain_order=True))} has phenotypes on "
            "several chromosomes. A group is tested against one region of variants."
        )
    whole_groups = pl.col("selected").any().over("group_id") & pl.col("group_id").is_not_null()
    return table.with_columns(pl.col("selected") | whole_groups)


IN_MEMORY = {"in_memory": True}
_NOT_FILES = ("region", "population_column")


def _argument(name: str, value: Any) -> Any:
    """As `run.json` stores it."""
    if name == "groups" and str(value) in (_OWN_GROUPS, _NO_GROUPS):
        return _OWN_GROUPS if str(value) == _OWN_GROUPS else None
    if value is None or name in _NOT_FILES:
        return value if value is None else str(value)
    if isinstance(value, str | os.PathLike):
        path = os.path.abspath(os.path.expanduser(value))
        # Piped positions have no fingerprint, so a run must not resume on their name alone.
        return IN_MEMORY if name == "variant_positions" and not os.path.isfile(path) else path
    if isinstance(value, list | tuple):
        return [str(item) if name == "samples" else _argument(name, item) for item in value]
    return IN_MEMORY
