"""Raw read counts, as a matrix or as featureCounts, htseq-count and STAR report them."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from locusfit.errors import InputError, listing
from locusfit.io.formats.positions import Positions
from locusfit.io.table.cells import looks_numeric, shape
from locusfit.io.table.columns import is_note
from locusfit.io.table.matrices import Matrix, collect_matrix, matrix_batches, no_header
from locusfit.io.table.sheets import Source, open_sheet

# Reads that were assigned to no gene. They are no part of a library's size.
_SUMMARY_ROW = re.compile(
    r"N_(unmapped|multimapping|noFeature|ambiguous)"
    r"|(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
)
_GENE_FACT = re.compile(
    r"(?i)(.*[\W_])?(gc[\W_]?(content|percent|pct)?|(gene|eff|mean)?length|len|(base|row)means?)"
    r"([\W_](%|bp|kb|percent|pct)\W?)?|total|sum|mean"
)
_ALIGNMENT_SUFFIX = re.compile(r"[._]?(Aligned(\.sortedByCoord)?\.out|sorted)?\.(bam|sam|cram)$")


def read_counts(source: Source) -> Matrix:
    """The matrix as it lies in the file, with sample names in place of alignment files' paths."""
    with open_sheet(source) as sheet:
        matrix = collect_matrix(matrix_batches(sheet, None, set(filter(is_note, sheet.header))))
    return replace(matrix, columns=_sample_names(matrix.columns))


def refuse_headless(matrix: Matrix, positions: Positions) -> None:
    """Samples may be called 1, 2, 3, but then the cell beside them does not name a gene."""
    first = "" if matrix.labels is None else matrix.labels.columns[0]
    if all(map(looks_numeric, matrix.columns)) and (
        any(positions.matches([first]))
        or (shape(first) != first and shape(first) in map(shape, matrix.rows))
        or not all(map(str.isdecimal, matrix.columns))
    ):
        raise no_header(matrix.name, first)


def _sample_names(columns: tuple[str, ...]) -> tuple[str, ...]:
    if not all(_ALIGNMENT_SUFFIX.search(column) for column in columns):
        return columns
    paths = [PurePosixPath(column) for column in columns]
    stems = tuple(_ALIGNMENT_SUFFIX.sub("", path.name) for path in paths)
    folders = tuple(path.parent.name for path in paths)
    return next(n for n in (stems, folders, columns) if all(n) and len(set(n)) == len(n))


def gene_counts(matrix: Matrix) -> tuple[Matrix, tuple[str, ...]]:
    """Genes by samples, checked to be counts, and the summary rows that were set aside."""
    name, notes = matrix.name, [c for c in matrix.columns if is_note(c) or _GENE_FACT.fullmatch(c)]
    matrix = matrix.without(notes).checked()
    is_gene = np.array([_SUMMARY_ROW.fullmatch(row) is None for row in matrix.rows])
    summary = tuple(row for row, kept in zip(matrix.rows, is_gene, strict=True) if not kept)
    if summary:
        genes = tuple(row for row in matrix.rows if row not in summary)
        labels = None if matrix.labels is None else matrix.labels.filter(is_gene)
        matrix = Matrix(name, genes, matrix.columns, matrix.values[is_gene], labels)
    fractional = (matrix.values[:1000] > np.floor(matrix.values[:1000])).mean(axis=0)
    odd = [column for column, share in zip(matrix.columns, fractional, strict=True) if share > 0.5]
    usual = {shape(column) for column in matrix.columns if column not in odd}
    if 0 < 2 * np.count_nonzero(fractional) < len(fractional) and set(map(shape, odd)) - usual:
        raise InputError(
            f"{name}: {listing(odd)} has decimals where the other columns have whole counts. If "
            "it describes the genes, remove it; if it is a sample, round it."
        )
    wrong = ~(np.isfinite(matrix.values) & (matrix.values >= 0))
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        value = matrix.values[row, column]
        raise InputError(
            f"{name}: the count of {matrix.rows[row]} in {matrix.columns[column]} is "
            f"{'missing' if np.isnan(value) else value}. Give raw read counts, with 0 for no "
            "reads. Normalised expression needs no preparing: map it as it is."
        )
    return matrix, summary
