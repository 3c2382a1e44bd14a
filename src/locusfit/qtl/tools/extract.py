"""Chosen variants and genes as one table, with a row for each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from locusfit.errors import InputError, counted, listing
from locusfit.io.formats.names import read_names
from locusfit.io.formats.phenotypes import HasExpression, Phenotypes, expression_table
from locusfit.io.formats.prepared import prepared_names
from locusfit.io.genotypes.open import Genotypes, open_copy_numbers, open_genotypes
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.genotypes.source import GenotypeSource
from locusfit.io.output.parts import write_parts
from locusfit.io.stamps import steady_inputs
from locusfit.io.table.sheets import paths_of
from locusfit.parameters import FilePath, TableSource, Values, checked, documented
from locusfit.qtl.study import lookup
from locusfit.qtl.study.inputs import open_main_inputs, read_sample_tables
from locusfit.qtl.study.parameters import EXTRACT_PARAMETERS
from locusfit.qtl.study.samples import SampleSelection
from locusfit.qtl.study.variants import ABSENT, AlignedVariants
from locusfit.regression.display import Summarised, Summary, Table

_LEGEND = ("column", "kind", "id", "effect_allele", "other_allele", "meaning")


@dataclass(frozen=True, repr=False, eq=False)
class Extract(Summarised):
    """`table` has `sample`, then the genes, variants, covariates and `population`.

    `columns` says what each gene's and variant's column holds, and which allele it counts.
    """

    table: pl.DataFrame
    columns: pl.DataFrame
    samples_left_out: dict[str, list[str]]
    paths: tuple[Path, ...]

    def summary(self) -> Summary:
        rows = self.columns.select("column", "id", "meaning").rows()
        notes = [f"Left out, {why}: {listing(who)}." for why, who in self.samples_left_out.items()]
        if awkward := [name for name in self.columns["column"] if not name.isidentifier()]:
            notes.append(f"In a formula, put such names in backticks: `{awkward[0]}`.")
        title = f"{counted(self.table.height, 'sample')}, {counted(self.table.width, 'column')}"
        return Summary(title, [Table(("column", "ID", "holds"), rows, labels=3)], notes)

    @checked
    def save(self, path: FilePath) -> None:
        """Tab-separated, unless the name ends in `.csv` or `.parquet`."""
        write_parts([self.table], path, self.paths)


class _Column(NamedTuple):
    name: str
    values: pl.Series
    legend: tuple[str | None, ...] = ()


@checked
@documented(EXTRACT_PARAMETERS)
@steady_inputs
def extract(
    genotypes: Genotypes,
    phenotypes: TableSource | HasExpression,
    *,
    variants: FilePath | Values | None = None,
    genes: FilePath | Values | None = None,
    covariates: TableSource | None = None,
    variant_positions: TableSource | None = None,
    phenotype_positions: TableSource | None = None,
    samples: TableSource | Values | None = None,
    sample_map: TableSource | None = None,
    populations: TableSource | None = None,
    population_column: str = "population",
    cnv: Genotypes | None = None,
) -> Extract:
    """Join variants (by ID or chrom:pos) and genes (by ID or another name) by sample.

    Inputs are as for `read_study`, but positions are not needed. Values are as in the files:
    nothing is filtered, transformed or imputed.
    """
    if variants is None and genes is None:
        raise InputError("Name what to extract with --variants, --genes or both.")

    other_names = prepared_names(phenotypes) if phenotype_positions is None else phenotype_positions
    phenotypes = expression_table(phenotypes)

    def open_source(ids: list[str]) -> GenotypeSource:
        return open_genotypes(genotypes, positions=variant_positions, samples=ids, any_unit=True)

    source, measured, selection = open_main_inputs(open_source, phenotypes, None, sample_map)
    tables = read_sample_tables(
        selection, samples, populations, population_column, covariate=covariates
    )

    sources = [
        source,
        *([] if cnv is None else [open_copy_numbers(cnv, samples=selection.donors)]),
    ]
    columns = [_Column("sample", pl.Series(selection.samples))]
    if genes is not None:
        columns += _gene_columns(genes, measured, selection, phenotypes, other_names)
    if variants is not None:
        columns += _variant_columns(variants, sources, selection)
    columns += [_Column(c.name, c) for table in tables.values() for c in table]
    files = (phenotypes, covariates, phenotype_positions, samples, sample_map, populations)
    lists = chain(*(each if isinstance(each, list) else [each] for each in (variants, genes)))
    paths = (*paths_of(*files, *lists), *(path for each in sources for path in each.paths))
    return Extract(*_tables(columns), selection.left_out, paths)


def _gene_columns(
    genes: Any, measured: Phenotypes, selection: SampleSelection, phenotypes: Any, positions: Any
) -> Iterator[_Column]:
    ids = measured.table["phenotype_id"].to_list()
    names = read_names(genes, lookup.GENE_HEADINGS, "--genes")
    row, columns = {id_: k for k, id_ in enumerate(ids)}, selection.phenotype_columns
    for name, found in lookup.find_genes(ids, names, phenotypes, positions).items():
        for id_ in found:
            values = pl.Series(measured.values[row[id_], columns], nan_to_null=True)
            meaning = "values as in the file" + (f", for {name}" if len(found) > 1 else "")
            yield _Column(
                id_ if len(found) > 1 else name, values, ("gene", id_, None, None, meaning)
            )


def _variant_columns(
    variants: Any, sources: Sequence[GenotypeSource], selection: SampleSelection
) -> Iterator[_Column]:
    names = read_names(variants, lookup.VARIANT_HEADINGS, "--variants")
    found = lookup.find_variants(sources, names)
    sites = pl.concat(
        part.with_columns(name=pl.lit(name) if len(part) == 1 else "variant_id")
        for name, part in found.items()
    )
    values = np.full((len(sites), len(selection.samples)), np.nan)
    for index in sites["source"].unique():
        aligned = AlignedVariants.align(sources[index], selection.donors, [], "variants")
        selection.note_absent(aligned.columns == ABSENT, sources[index].samples, "copy numbers")
        typed, rows = np.flatnonzero(aligned.columns != ABSENT), sites["source"] == index
        read = as_floats(aligned.read_sites(sites.filter(rows), typed).values)
        # By way of text, so that a single-precision 0.1 is not written as 0.10000000149.
        values[np.ix_(rows.to_numpy(), typed)] = read.astype(str).astype(float)
    for site, row in zip(sites.iter_rows(named=True), values, strict=True):
        series = pl.Series(row, nan_to_null=True)
        series = series if (row > np.floor(row)).any() else series.cast(pl.Int64)
        yield _Column(site["name"], series, _describe(site, sources[0].ploidy))


def _describe(site: dict[str, Any], ploidy: int) -> tuple[str | None, ...]:
    id_, counted_allele, other = site["variant_id"], site["effect_allele"], site["other_allele"]
    if site["source"]:
        return "cnv", id_, None, None, "copy number or log ratio, as in the file"
    if counted_allele is None:
        meaning = f"0 to {ploidy}, as in the file, which names no alleles"
    else:
        meaning = f"copies of {counted_allele} (0 to {ploidy}); the other allele is {other or 'NA'}"
    return "variant", id_, counted_allele, other, meaning


def _tables(columns: list[_Column]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A name that another column has taken gets an underscore."""
    named: dict[str, _Column] = {}
    for column in columns:
        name = column.name
        while name in named and not named[name].values.equals(column.values):
            name += "_"
        named.setdefault(name, column)
    legend = [(name, *column.legend) for name, column in named.items() if column.legend]
    return (
        pl.DataFrame({name: column.values for name, column in named.items()}),
        pl.DataFrame(legend, dict.fromkeys(_LEGEND, pl.String), orient="row"),
    )
