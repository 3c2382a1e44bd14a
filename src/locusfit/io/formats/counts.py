"""Raw read counts, as a matrix or as featureCounts, htseq-count and STAR report them."""

import re
from itertools import compress
from pathlib import PurePosixPath

import numpy as np

from locusfit.errors import InputError
from locusfit.io.table.columns import is_note
from locusfit.io.table.matrices import Matrix, collect_matrix
from locusfit.io.table.sheets import Source, open_sheet, refuse_repeats

# Reads that were assigned to no gene. They are no part of a library's size.
_SUMMARY_ROW = re.compile(
    r"N_(unmapped|multimapping|noFeature|ambiguous)"
    r"|(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
)
_ALIGNMENT_SUFFIX = re.compile(r"[._]?(Aligned(\.sortedByCoord)?\.out|sorted)?\.(bam|sam|cram)$")


def read_counts(source: Source) -> Matrix:
    """The matrix as it lies in the file, with sample names in place of alignment files' paths."""
    with open_sheet(source) as sheet:
        matrix = collect_matrix(sheet, set(filter(is_note, sheet.header)))
    refuse_repeats(matrix.rows, "IDs", sheet.name)
    return Matrix(matrix.rows, _sample_names(matrix.columns), matrix.values)


def _sample_names(columns: tuple[str, ...]) -> tuple[str, ...]:
    if not all(_ALIGNMENT_SUFFIX.search(column) for column in columns):
        return columns
    paths = [PurePosixPath(column) for column in columns]
    stems = tuple(_ALIGNMENT_SUFFIX.sub("", path.name) for path in paths)
    folders = tuple(path.parent.name for path in paths)
    return next(n for n in (stems, folders, columns) if all(n) and len(set(n)) == len(n))


def gene_counts(matrix: Matrix, name: str) -> tuple[Matrix, tuple[str, ...]]:
    """Genes by samples, checked to be counts, and the summary rows that were set aside."""
    is_sample = [not is_note(column) for column in matrix.columns]
    if not all(is_sample):  # a matrix that was turned round had them as rows
        samples = tuple(compress(matrix.columns, is_sample))
        matrix = Matrix(matrix.rows, samples, matrix.values[:, is_sample])
    is_gene = np.array([_SUMMARY_ROW.fullmatch(row) is None for row in matrix.rows])
    summary = tuple(row for row, kept in zip(matrix.rows, is_gene, strict=True) if not kept)
    if summary:
        genes = tuple(row for row in matrix.rows if row not in summary)
        matrix = Matrix(genes, matrix.columns, matrix.values[is_gene])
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
