"""Expression and a tree, matched by cell type and standardised."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit.arrays import Bools, Floats
from locusfit.caching import cached_property
from locusfit.errors import InputError, listing
from locusfit.io.formats.trees import read_tree
from locusfit.io.table.cells import level_key
from locusfit.io.table.matrices import read_matrix
from locusfit.io.table.sheets import source_name
from locusfit.regression.penalised.tree import Tree

FEWEST_CELL_TYPES = 6
MOST_CELL_TYPES = 2_000
_LARGEST_LOG = 50


@dataclass(frozen=True, eq=False)
class Atlas:
    """`values` is genes by the `measured` nodes. Both are sorted, so no file's order matters."""

    genes: tuple[str, ...]
    values: Floats
    tree: Tree
    measured: Bools
    logged: bool
    excluded: dict[str, list[str]]

    @cached_property
    def row(self) -> dict[str, int]:
        return {gene: index for index, gene in enumerate(self.genes)}

    def most_variable(self, count: int) -> list[str]:
        order = np.argsort(-self.values.var(1), kind="stable")
        return [self.genes[k] for k in np.sort(order[:count])]

    def profiles(self, genes: list[str]) -> Floats:
        return standardised(self.values[[self.row[gene] for gene in genes]])

    def activity(self, regulators: list[str], variable: list[str]) -> Floats:
        """Nodes by regulators: standardised, but shrunk if one varies less than all `variable`.

        Most transcription factors do. At full size their noise would compete with the others.
        """
        spread, floor = (
            self.values[[self.row[g] for g in x]].std(1) for x in (regulators, variable)
        )
        sizes = np.sqrt(np.minimum(spread / floor.min(), 1))
        return self.on_nodes(self.profiles(regulators), 0.0).T * sizes

    def on_nodes(self, rows: Floats, absent: float) -> Floats:
        full = np.full((len(rows), len(self.measured)), absent)
        full[:, self.measured] = rows
        return full


def standardised(rows: Floats) -> Floats:
    spread = rows.std(-1, keepdims=True)
    return (rows - rows.mean(-1, keepdims=True)) / np.where(spread > 1e-12, spread, np.inf)


def read_atlas(expression: Any, tree: Any, log: bool | None) -> Atlas:
    edges, nodes = read_tree(tree)
    if len(nodes) > MOST_CELL_TYPES:
        raise InputError(
            f"The tree has {len(nodes):,} cell types, past the limit of {MOST_CELL_TYPES:,}. "
            "Average single cells into types first."
        )
    lineage = Tree.from_edges(sorted(edges), sorted(nodes))
    table, name = read_matrix(expression, columns_among=nodes), source_name(expression)
    column = {cell_type: index for index, cell_type in enumerate(table.columns)}
    has_values = np.count_nonzero(~np.isnan(table.values), axis=0) > 0
    measured = np.array([node in column and has_values[column[node]] for node in lineage.nodes])
    used = [node for node, has in zip(lineage.nodes, measured, strict=True) if has]
    excluded = {
        "cell_types_not_in_the_tree": sorted(column.keys() - set(nodes)),
        "cell_types_without_expression": sorted(set(nodes) - set(used)),
    }
    _refuse_respelt(nodes, set(used))
    if len(used) < FEWEST_CELL_TYPES:
        in_table, in_tree = (listing(names) or "none" for names in excluded.values())
        raise InputError(
            f"{name} and the tree have {len(used)} cell types in common, and need "
            f"{FEWEST_CELL_TYPES}. Only in the table: {in_table}. Only in the tree: {in_tree}."
        )
    order = np.argsort(table.rows)
    genes = np.array(table.rows)[order]
    values = table.values.take(order, axis=0).take([column[node] for node in used], axis=1)
    complete = np.isfinite(values).all(1)
    excluded["genes_with_missing_values"] = genes[~complete].tolist()
    genes, values = genes[complete], values[complete]
    varies = np.ptp(values, axis=1) > 0
    excluded["constant_genes"] = genes[~varies].tolist()
    genes, values = genes[varies], values[varies]
    if len(genes) < 2:
        raise InputError(f"{name} needs genes that vary and have a value in every cell type.")
    if log is None:
        log = bool(values.min() >= 0 and values.max() > _LARGEST_LOG)
    if log and values.min() < 0:
        gene = genes[values.min(1).argmin()]
        raise InputError(f"{name}: {gene} is negative, so it has no logarithm. Use --no-log.")
    if log:  # a table with a floor of 1 has had its pseudocount
        values = np.log2(values + (values.min() < 1))
    return Atlas(tuple(genes.tolist()), values, lineage, measured, log, excluded)


def _refuse_respelt(nodes: list[str], measured: set[str]) -> None:
    """A misspelt parent would cut its branch off. Two names with expression each are two types."""
    first_spelling: dict[str, str] = {}
    for node in nodes:
        earlier = first_spelling.setdefault(level_key(node), node)
        if earlier != node and not {earlier, node} <= measured:
            raise InputError(
                f"The tree has both {earlier!r} and {node!r}. Spell them alike if they are one "
                "cell type, or rename one if they are two."
            )
