"""Single cells in an AnnData file: their annotation, and their raw counts a block at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Array, Ints
from locusfit.errors import InputError, counted, import_extra, listing
from locusfit.io.formats.positions import Positions
from locusfit.io.formats.prepared import LARGEST_LOG
from locusfit.io.table.cells import name_key, null_if_missing, refuse_two_spellings
from locusfit.io.table.columns import GENE_NAME
from locusfit.io.table.frames import as_text, columns_of
from locusfit.io.table.hdf5 import check_hdf5
from locusfit.io.table.matrices import Matrix
from locusfit.io.table.sheets import Source, file_format, is_path, source_name
from locusfit.io.table.text import existing_file

Entries = tuple[Ints, Ints, Array]  # the cell, the gene and the count of each stored value

_ENTRIES_AT_ONCE, _ENTRIES_JUDGED = 1 << 22, 1 << 18

_COUNT_LAYER = re.compile(r"(?i)(raw|umi|rna)?[_. ]?(counts?|umis?|raw)")
_DONOR = re.compile(r"(?i)donor|individual|\bind(iv)?(\b|_)|subject|patient|participant|mouse")
_SAMPLE = re.compile(r"(?i)sample|ident|line")
_SYMBOLS = (*GENE_NAME, "genesymbols", "featurename")  # as scanpy and CELLxGENE name them
_NO_SYMBOL = r"^(ENS[A-Z]*)?[\d.]+$"
_BARCODE = re.compile(r"[ACGT]{12}")
_CELLS_OF_A_DONOR, _MANY_CELLS, _SPARSE = 10, 500, 0.3


@dataclass(frozen=True)
class CellMatrix:
    """One of a file's matrices of cells by genes: dense, or compressed by cell or by gene.

    `var` is its pandas table of genes.
    """

    name: str
    stored: Any
    var: Any

    def genes(self, positions: Positions) -> Matrix:
        """The genes as rows without values, under whichever of their IDs has most positions.

        scanpy indexes them by symbol, which may repeat or be out of date, beside `gene_ids`.
        """
        index = pl.Series("index", [str(gene) for gene in self.var.index], pl.String)
        others = [
            pl.Series(str(name), column.astype("string").fillna("").to_list(), pl.String)
            for name, column in self.var.items()
            if column.dtype.kind == "O"
        ]
        distinct = [ids for ids in (index, *others) if ids.is_unique().all() and "" not in ids]
        best = max(distinct, key=lambda ids: max(positions.matches(ids.to_list())), default=index)
        if best is not index and not any(positions.matches(best.to_list())):
            best = index
        symbols = [column for column in others if name_key(column.name) in _SYMBOLS]
        symbols += [index] * (best is not index and not index.str.contains(_NO_SYMBOL).all())
        symbols = [column.alias("gene_name") for column in symbols if column is not best]
        labels = pl.DataFrame(symbols[:1]) if symbols else None
        return Matrix(self.name, tuple(best), (), np.empty((len(best), 0)), labels)

    def blocks(self, most: int = _ENTRIES_AT_ONCE) -> Iterator[Entries]:
        """About `most` values at a time."""
        stored = self.stored
        if hasattr(stored, "tocsr"):
            stored = stored.tocsr()
            parts, by_gene = (stored.indptr, stored.indices, stored.data), False
        elif hasattr(stored, "keys"):
            parts = stored["indptr"][:], stored["indices"], stored["data"]
            by_gene = "csc" in str(dict(stored.attrs).values())
        else:
            step = max(1, most // len(self.var))
            for first in range(0, len(stored), step):
                block = np.asarray(stored[first : first + step])
                cell, gene = np.nonzero(block)
                yield first + cell, gene, block[cell, gene]
            return
        starts, first = parts[0].astype(np.int64), 0
        while first < len(starts) - 1:
            after = max(first + 1, int(starts.searchsorted(starts[first] + most, "right")) - 1)
            span = slice(starts[first], starts[after])
            major = np.repeat(np.arange(first, after), np.diff(starts[first : after + 1]))
            minor, values = parts[1][span], parts[2][span]
            yield (minor, major, values) if by_gene else (major, minor, values)
            first = after

    def problem(self) -> str | None:
        """What the first values are, if they are not counts."""
        return why_not_counts(next(self.blocks(_ENTRIES_JUDGED), (np.zeros(0),) * 3)[2])


def why_not_counts(values: Array) -> str | None:
    if not np.isfinite(values).all():
        return "has missing or infinite values"
    if values.min(initial=0) < 0:
        return "is scaled: it has negative values"
    if values.dtype.kind != "f" or (values == np.rint(values)).all():
        return None
    kind = "log-normalised" if values.max() < LARGEST_LOG else "normalised"
    return f"is {kind}: it has values such as {values[values != np.rint(values)][0]:.4g}"


@dataclass(frozen=True)
class Cells:
    """An open AnnData. `obs` is its pandas table of cells, and `matrices` are X, raw and layers."""

    name: str
    obs: Any
    matrices: dict[str, CellMatrix]

    def labels(self, column: str, option: str) -> pl.Series:
        """Each cell's text in a column, or null."""
        if column not in self.obs.columns:
            raise InputError(
                f"{option}: {self.name} has no column {column!r}. It has "
                f"{listing(self.obs.columns, 30) or 'none'}."
            )
        kinds = self.obs[column].astype("category").cat
        text = as_text(columns_of({"label": kinds.categories.to_list()})[-1]).str.strip_chars()
        labels = null_if_missing(text).extend_constant(None, 1).gather(kinds.codes.to_numpy())
        refuse_two_spellings(labels.drop_nulls().unique().sort(), f"{self.name}, column {column!r}")
        return labels

    def counts(self, layer: str | None) -> CellMatrix:
        """The named matrix, or else the one that holds raw counts."""
        if layer is not None and layer not in self.matrices:
            raise InputError(
                f"--layer: {self.name} has no {layer!r}. It has {listing(self.matrices, 30)}."
            )
        problems = {n: m.problem() for n, m in self.matrices.items() if layer in (None, n)}
        whole = [name for name, problem in problems.items() if problem is None]
        if not whole:
            raise self.refusal(problems)
        named = [name for name in whole if name != "raw" and _COUNT_LAYER.fullmatch(name)]
        likeliest = named or [name for name in whole if name in ("X", "raw")][:1] or whole
        if len(likeliest) > 1:
            raise InputError(
                f"{self.name} has counts in {listing(likeliest, 30)}. Choose one with --layer."
            )
        return self.matrices[likeliest[0]]

    def refusal(self, problems: dict[str, str | None]) -> InputError:
        found = "; ".join(f"{self.matrices[n].name} {why}" for n, why in problems.items())
        return InputError(
            f"Cells are summed as raw counts, which are whole numbers. In {self.name}, "
            f"{found or 'there is no matrix'}. Give the counts from before normalising, rounded "
            "if they are estimates."
        )

    def refuse_as_samples(self) -> None:
        """Raise if the rows look like cells, naming the columns that could be their donors."""
        rows, levels = len(self.obs), self.obs.nunique()
        repeating = [n for n in self.obs.columns if 1 < levels[n] <= rows / _CELLS_OF_A_DONOR]
        donors = [name for name in repeating if _DONOR.search(str(name))]
        barcoded = any(_BARCODE.search(str(name)) for name in self.obs.index[:10])
        if not (barcoded or donors or (rows >= _MANY_CELLS and self._is_sparse())):
            return
        samples = [name for name in repeating if _SAMPLE.search(str(name))]
        others = sorted((n for n in repeating if self.obs[n].dtype.kind == "O"), key=levels.get)
        likely = dict.fromkeys([*donors, *samples, *others[::-1]])
        columns = listing((f"{name} ({levels[name]:,} values)" for name in likely), 8)
        raise InputError(
            f"{self.name} holds {counted(rows, 'cell')}, not samples. Sum them with prepare "
            "--donor COLUMN, and --context COLUMN for cell types. "
            + (f"Likely columns: {columns}." if likely else "No column of obs names donors.")
        )

    def _is_sparse(self) -> bool:
        for matrix in self.matrices.values():
            for cell, gene, _ in matrix.blocks(_ENTRIES_JUDGED):
                return len(cell) < _SPARSE * (cell.max(initial=0) + 1) * (gene.max(initial=0) + 1)
        return False


def is_anndata(source: Source) -> bool:
    return file_format(source) == "AnnData" if is_path(source) else hasattr(source, "obs_names")


@contextmanager
def open_cells(source: Source) -> Iterator[Cells]:
    """An .h5ad file, whose matrices stay on disk, or an AnnData object."""
    name = source_name(source)
    if is_path(source):
        existing_file(source)
    if not is_anndata(source):
        raise InputError(f"Cells are read from AnnData (.h5ad), which {name} is not.")
    if not is_path(source) and not source.isbacked:
        raw = source.raw and (source.raw.X, source.raw.var)
        yield _cells(name, source.obs, source.var, source.X, raw, source.layers)
        return
    read = import_extra("anndata.io", "h5ad", f"Reading {name}").read_elem
    path = existing_file(source if is_path(source) else source.filename)
    check_hdf5(path)
    try:
        file = import_extra("h5py", "h5ad", f"Reading {name}").File(path, "r")
        raw = (file["raw/X"], read(file["raw/var"])) if "raw/X" in file else None
        obs, var = read(file["obs"]), read(file["var"])
        cells = _cells(name, obs, var, file.get("X"), raw, file.get("layers", {}))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # h5py and anndata have errors of many kinds
        raise InputError(f"{name} is not a complete AnnData (.h5ad) file ({error}).") from error
    with file:
        if not is_path(source) and source.is_view:
            raise InputError("This AnnData is a view of part of a file. Use its .to_memory().")
        yield cells if is_path(source) else Cells(name, source.obs, cells.matrices)


def _cells(name: str, obs: Any, var: Any, main: Any, raw: Any, layers: Any) -> Cells:
    matrices = {} if main is None else {"X": CellMatrix("X", main, var)}
    if raw is not None:
        matrices["raw"] = CellMatrix("raw", *raw)
    matrices |= {key: CellMatrix(f"the layer {key}", layers[key], var) for key in layers if key}
    return Cells(name, obs, matrices)
