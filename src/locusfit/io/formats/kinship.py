"""A kinship matrix: a square table with IDs, or PLINK 2's or GCTA's, beside its list of IDs."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import InputError, listing
from locusfit.io.table.cells import looks_numeric
from locusfit.io.table.matrices import read_matrix
from locusfit.io.table.sheets import Source, is_path, paths_of, refuse_repeats, source_name
from locusfit.io.table.text import existing_file, iter_lines

_BESIDE_IDS = re.compile(r"(.*\.(grm|rel|king))(\.(bin|gz|zst|sp|id))?")
_ASYMMETRY = 1e-4
_KING_SELF = 0.5


@dataclass(frozen=True)
class KinshipTable:
    """`values` is symmetric, with a row for each of the `ids`. `paths` were read for it."""

    ids: tuple[str, ...]
    values: Floats
    paths: tuple[Path, ...]


def read_kinship(source: Source) -> KinshipTable:
    """PLINK's and GCTA's files may be named by any of them, or by their common prefix."""
    name = source_name(source)
    files = _matrix_and_ids(os.path.expanduser(source)) if is_path(source) else None
    table = _beside_ids(*files) if files else _with_ids(source, name)
    values = table.values
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{name} has no kinship for {table.ids[row]} and {table.ids[column]}.")
    if np.abs(values - values.T).max() > _ASYMMETRY * np.abs(values).max():
        raise InputError(f"{name} is not symmetric, so it is no kinship matrix.")
    if np.diag(values).mean() <= values.mean():
        raise InputError(
            f"In {name}, samples are no more like themselves than like others. Give kinships, "
            "not distances."
        )
    return KinshipTable(table.ids, (values + values.T) / 2, table.paths)


def _with_ids(source: Source, name: str) -> KinshipTable:
    matrix = read_matrix(source)
    # R's read.table and data.frame make a syntactic name of each heading.
    spelt = {re.sub(r"\W", ".", re.sub(r"^(?=\d)", "X", id_)): id_ for id_ in matrix.rows}
    columns = matrix.columns
    if set(columns) != set(matrix.rows):
        columns = tuple(spelt.get(id_, id_) for id_ in columns)
    # Without IDs, the first row of a symmetric matrix passes for them, as it equals the column.
    no_ids = any("." in id_ and looks_numeric(id_) and abs(float(id_)) < 1 for id_ in columns)
    if no_ids or sorted(columns) != sorted(matrix.rows):
        raise InputError(
            f"{name} must have the same sample IDs along its top and down its side. It has "
            f"{listing(matrix.columns, 3)} and {listing(matrix.rows, 3)}. PLINK's and GCTA's "
            "matrices need their .id file beside them."
        )
    place = {id_: k for k, id_ in enumerate(columns)}
    values = matrix.values[:, [place[id_] for id_ in matrix.rows]]
    return KinshipTable(matrix.rows, values, paths_of(source))


def _matrix_and_ids(path: str) -> tuple[Path, Path] | None:
    if (found := _BESIDE_IDS.fullmatch(path)) and found[4] != "id" and os.path.exists(path):
        ids = Path(f"{found[1]}.id")
        return (Path(path), existing_file(ids)) if found[4] == "bin" or ids.exists() else None
    if os.path.exists(path) and not found:
        return None
    for stem in [found[1]] if found else [f"{path}.{kind}" for kind in ("grm", "rel", "king")]:
        for ending in (".bin", "", ".gz", ".zst", ".sp"):
            if os.path.isfile(stem + ending):
                return Path(stem + ending), existing_file(f"{stem}.id")
    return None


def _beside_ids(matrix: Path, id_file: Path) -> KinshipTable:
    rows = [line.split() for lines in iter_lines(id_file) for line in lines if line.strip()]
    # Without a header the columns are FID and IID, or IID alone.
    header = [name.lstrip("#") for name in rows.pop(0)] if rows and rows[0][0][0] == "#" else []
    column = header.index("IID") if "IID" in header else 1
    ids = tuple(row[min(column, len(row) - 1)] for row in rows)
    refuse_repeats(ids, "sample IDs", str(id_file))
    n, is_king = len(ids), id_file.name.endswith(".king.id")
    triangle = n * (n - 1) // 2 if is_king else n * (n + 1) // 2
    mismatch = InputError(f"{matrix} is not a matrix of the {n:,} samples in {id_file.name}.")
    if matrix.suffix == ".bin":
        widths = {size * width: width for size in (triangle, n * n) for width in (8, 4)}
        if matrix.stat().st_size not in widths or not n:
            raise mismatch
        numbers = np.fromfile(matrix, f"<f{widths[matrix.stat().st_size]}").astype(float)
    else:
        try:
            parts = [np.array(" ".join(lines).split(), float) for lines in iter_lines(matrix)]
        except ValueError as error:
            raise InputError(f"{matrix} must hold numbers alone: {error}") from error
        numbers = np.concatenate([np.empty(0), *parts])
    values = np.zeros((n, n))
    if matrix.suffix != ".bin" and id_file.name.endswith(".grm.id"):
        # A line for each pair: its two numbers, except in a sparse file a count, and the kinship.
        width = 3 if matrix.suffix == ".sp" else 4
        pairs = numbers[: len(numbers) // width * width].reshape(-1, width)
        places = pairs[:, :2].astype(np.intp) - (width == 4)
        complete = pairs.size == len(numbers) and (width == 3 or len(pairs) == triangle)
        if not (complete and len(pairs) and places.min() >= 0 and places.max() < n):
            raise mismatch
        values[places.max(1), places.min(1)] = pairs[:, -1]
    elif len(numbers) == n * n:
        values = numbers.reshape(n, n)
    elif len(numbers) == triangle:
        values[np.tril_indices(n, -is_king)] = numbers
    else:
        raise mismatch
    if not np.triu(values, 1).any():  # a triangle, perhaps padded to a square
        values += np.tril(values, -1).T
    if is_king:
        np.fill_diagonal(values, _KING_SELF)
    return KinshipTable(ids, values, (matrix, id_file))
