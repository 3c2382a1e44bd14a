"""A lineage of cell types, from a table of parents and children."""

from collections.abc import Iterable
from typing import Any

from locusfit.errors import InputError, listing
from locusfit.io.table.cells import MISSING
from locusfit.io.table.columns import find_column
from locusfit.io.table.sheets import is_path
from locusfit.io.table.tables import read_text

_PARENT = ("parent", "parents", "parentid", "ancestor", "precursor", "from", "source")
_CHILD = ("child", "children", "childid", "descendant", "to", "target", "celltype", "node")


def read_tree(source: Any) -> tuple[list[tuple[str, str]], list[str]]:
    """The distinct (parent, child) edges, and every cell type, from a table or from pairs.

    Without a header the parent comes first. A row with no parent names a root.
    """
    if is_path(source) or hasattr(source, "columns"):
        name, pairs = _from_table(source)
    else:
        listed = (pair if isinstance(pair, Iterable) else [pair] for pair in source)
        name, pairs = "the tree", [tuple(map(str, pair)) for pair in listed]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError("Each edge of the tree must be a (parent, child) pair.")
    edges = list(dict.fromkeys((a, b) for a, b in pairs if a not in MISSING and b not in MISSING))
    if not edges:
        raise InputError(f"{name} has no edges. Give a parent and a child on each line.")
    return edges, list(dict.fromkeys(n for pair in pairs for n in pair if n not in MISSING))


def _from_table(source: Any) -> tuple[str, list[tuple[str, ...]]]:
    table = read_text(source)
    name, header = table.sheet.name, table.sheet.header
    if header[0].startswith("("):
        raise InputError(f"{name} looks like Newick. Give a table of two columns: parent, child.")
    parent, child = find_column(header, _PARENT), find_column(header, _CHILD)
    if parent is None and child is None and table.sheet.columns is None:
        table = table.with_header_as_row()
    if parent is None or child is None:
        if len(header) != 2:
            raise InputError(
                f"{name} needs the columns parent and child. It has {listing(header, 8)}."
            )
        parent, child = (1, 0) if parent == 1 or child == 0 else (0, 1)
    return name, list(zip(table.column(parent), table.column(child), strict=True))
