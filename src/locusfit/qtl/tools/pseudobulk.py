"""Single cells to expression by donor, for each cell type or other context."""

import re
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import require_base_pairs
from locusfit.io.formats.contexts import CONTEXT, ByContext
from locusfit.io.formats.positions import Positions
from locusfit.io.formats.single_cells import CellMatrix, Cells, open_cells, why_not_counts
from locusfit.io.output.atomic import write_tsv
from locusfit.io.stamps import steady_inputs
from locusfit.io.table.matrices import Matrix
from locusfit.io.table.sheets import refuse_repeats
from locusfit.parameters import AnnotatedData, FilePath, TableSource, checked, documented
from locusfit.qtl.study.parameters import PREPARE_PARAMETERS
from locusfit.qtl.tools.prepare import (
    KEPT,
    TOO_FEW_READS,
    PreparedExpression,
    Scale,
    check_bed_name,
    check_filters,
    normalised,
)

ALL_CELLS = "all"
TOO_FEW_CELLS, UNLABELLED, CONTEXT_LEFT_OUT = "too_few_cells", "unlabelled", "context_left_out"
_FEWEST_DONORS = 2
_HELD_BYTES = 900 << 20


class _Sums:
    """Groups of cells by genes, in a temporary file: a large atlas's sums exceed memory too."""

    def __init__(self, cells: Cells, matrix: CellMatrix, group: Ints) -> None:
        """Each cell's counts go to its `group`. One pass serves as many groups as fit in memory."""
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as this does)
        weakref.finalize(self, self._file.close)
        self._genes = genes = len(matrix.var)
        groups, step = int(group.max()) + 1, max(1, _HELD_BYTES // (8 * genes))
        for first in range(0, groups, step):
            held = min(step, groups - first)
            sums = np.zeros((held + 1) * genes)  # the last row takes the other passes' cells
            offset = (
                np.where((group >= first) & (group < first + held), group - first, held) * genes
            )
            for cell, gene, count in matrix.blocks():
                if not first and (problem := why_not_counts(count)):
                    key = next(key for key, each in cells.matrices.items() if each is matrix)
                    raise cells.refusal({key: problem})
                np.add.at(sums, offset[cell] + gene, count.astype(float))
            self._file.write(sums[: held * genes].data)
            del sums
        self._file.flush()

    def by_gene(self, groups: Ints) -> Floats:
        return np.array(np.memmap(self._file, float, "r").reshape(-1, self._genes)[groups]).T


@dataclass(frozen=True, repr=False, eq=False)
class PreparedCells(ByContext[PreparedExpression]):
    """Each context's `PreparedExpression`, by its name in file names. `read_study` takes all.

    `cells` has `context donor cells status` for every cell read. `left_out` says why a context
    has no expression, and `counts_from` which matrix was summed.
    """

    cells: pl.DataFrame
    left_out: Mapping[str, str]
    counts_from: str
    _unplaced: tuple[str, ...]
    _shapes: Mapping[str, tuple[int, int]]
    _summed: "_Summed"

    def __getitem__(self, context: str) -> PreparedExpression:
        if context not in self._shapes:
            raise KeyError(context)
        return self._summed.normalised(context)

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def summary(self) -> str:
        def total(**labels: str) -> int:
            return int(self.cells.filter(True, **labels)["cells"].sum())

        donors = counted(self.cells["donor"].drop_nulls().n_unique(), "donor")
        lines = [f"Read {counted(total(), 'cell')} of {donors}, with counts in {self.counts_from}."]
        if unlabelled := total(status=UNLABELLED):
            lines.append(f"Left out {counted(unlabelled, 'cell')} with no donor or context.")
        if self._unplaced:
            many = counted(len(self._unplaced), "expressed gene")
            lines.append(
                f"Left out {many} with no position, or several: {listing(self._unplaced)}."
            )
        for context, (genes, samples) in self._shapes.items():
            few = self.cells.filter(context=context, status=TOO_FEW_CELLS)["donor"]
            lines.append(
                f"{context}: {counted(total(context=context, status=KEPT), 'cell')}, "
                f"{counted(samples, 'donor')}, {counted(genes, 'gene')}."
                + f" Left out {counted(len(few), 'donor')} with too few cells."
                * bool(len(few))
            )
        lines += [f"Left out {context}. {why}" for context, why in self.left_out.items()]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()

    @checked
    def save(self, path: FilePath) -> list[Path]:
        """Write each context's BED file, its lists, and `cells`. `path` has `{context}` in it."""
        check_pattern(path, len(self) > 1)
        written = [Path(str(path).replace(CONTEXT, context)) for context in self]
        for context, target in zip(self, written, strict=True):
            prepared = self[context]
            prepared.save(target)
            prepared.save_lists(target)
        write_tsv(self.cells, cells_path(path))
        return written


def cells_path(pattern: FilePath) -> Path:
    return Path(f"{str(pattern).replace(CONTEXT, ALL_CELLS)}.cells.tsv")


def check_pattern(path: FilePath, several: bool) -> None:
    check_bed_name(path)
    if several and CONTEXT not in str(path):
        raise InputError(
            f"Each context gets its own file, so put {CONTEXT} in the name, as in "
            f"'expression/{CONTEXT}.bed.gz'."
        )


@dataclass(frozen=True)
class _Summed:
    """`groups` has the `context`, `donor` and row in `sums` of each group with enough cells."""

    sums: _Sums
    groups: pl.DataFrame
    genes: Matrix
    spans: pl.DataFrame
    positions_name: str
    filters: tuple[float, float, Scale]
    _factors: dict[str, Floats] = field(default_factory=dict)  # most of the work, and small to keep

    def normalised(self, context: str) -> PreparedExpression:
        own = self.groups.filter(context=context)
        if len(own) < _FEWEST_DONORS:
            few = f"Only {counted(len(own), 'donor')}" if len(own) else "No donor"
            raise InputError(f"{few} had enough cells (--min-cells).")
        sums = self.sums.by_gene(own["row"].to_numpy())
        matrix = replace(self.genes, name=context, columns=tuple(own["donor"]), values=sums)
        arguments = matrix, self.spans, context, self.positions_name, *self.filters
        prepared = normalised(*arguments, factors=self._factors.get(context))
        self._factors[context] = prepared.samples["tmm_factor"].to_numpy()
        return prepared


@checked
@documented(PREPARE_PARAMETERS, cells="An .h5ad file, which is read in parts, or an AnnData.")
@steady_inputs
def prepare_cells(
    cells: FilePath | AnnotatedData,
    genes: TableSource,
    *,
    donor: str,
    context: str | None = None,
    layer: str | None = None,
    min_cells: int = 10,
    min_count: float | None = None,
    min_fraction: float = 0.2,
    scale: Scale = "log2-cpm",
) -> PreparedCells:
    """Sum single cells' raw counts by donor and context, and normalise each context's sums."""
    filters = check_filters(min_count, min_fraction, scale), min_fraction, scale
    if min_cells < 1 or donor == context:
        raise InputError("--min-cells must be at least 1, and --context differ from --donor.")
    with open_cells(cells) as opened:
        table, group = _groups(opened, donor, context, min_cells)
        matrix = opened.counts(layer)
        positions = Positions.read(genes)
        require_base_pairs(positions.unit, positions.name)
        named = matrix.genes(positions)
        refuse_repeats(named.rows, "gene names", opened.name)
        spans = positions.of(named.rows)
        kept = table.filter(status=KEPT)
        sums = _Sums(opened, matrix, group)
    summed = _Summed(sums, kept, named, spans, positions.name, filters)
    shapes, left_out, unplaced = {}, {}, set()
    for name in table["context"].drop_nulls().unique(maintain_order=True):
        try:
            prepared = summed.normalised(name)
            shapes[name] = len(prepared.expression), prepared.samples["tmm_factor"].count()
            without = ~pl.col("status").is_in([KEPT, TOO_FEW_READS])
            unplaced |= set(prepared.genes.filter(without)["phenotype_id"])
        except InputError as problem:
            left_out[name] = str(problem)
    if not shapes:
        name, why = next(iter(left_out.items()))
        raise InputError(f"No context can be prepared. In {name}: {why.removeprefix(name + ': ')}")
    lost = pl.col("context").is_in(list(left_out)) & (pl.col("status") == KEPT)
    status = pl.when(lost).then(pl.lit(CONTEXT_LEFT_OUT)).otherwise("status").alias("status")
    table = table.select("context", "donor", "cells", status)
    return PreparedCells(table, left_out, matrix.name, tuple(sorted(unplaced)), shapes, summed)


def _groups(
    cells: Cells, donor: str, context: str | None, min_cells: int
) -> tuple[pl.DataFrame, Ints]:
    """A row for each donor in each context, and each cell's row of sums. Row 0 takes the rest."""
    labels = pl.DataFrame({"donor": cells.labels(donor, "--donor")})
    if context is None:
        labels = labels.with_columns(context=pl.lit(ALL_CELLS))
    else:
        labels = labels.with_columns(context=_file_names(cells.labels(context, "--context")))
    keys = ["context", "donor"]
    status = (
        pl.when(pl.any_horizontal(pl.col(keys).is_null()))
        .then(pl.lit(UNLABELLED))
        .when(pl.col("cells") < min_cells)
        .then(pl.lit(TOO_FEW_CELLS))
        .otherwise(pl.lit(KEPT))
    )
    kept = (pl.col("status") == KEPT).cast(pl.Int64)
    table = labels.group_by(keys).len("cells").sort(keys, nulls_last=True)
    table = table.with_columns(status=status).with_columns(row=kept.cum_sum() * kept)
    if not table["row"].sum():
        raise InputError(
            f"No donor has {counted(min_cells, 'cell')} in any context. Check that {donor!r} "
            "names donors, or lower --min-cells."
        )
    rows = labels.join(table, keys, "left", maintain_order="left")["row"]
    return table, rows.fill_null(0).to_numpy()


def _file_names(labels: pl.Series) -> pl.Series:
    """`CD4+ T/NK` becomes `CD4+_T_NK`. Names must differ beyond case, which some disks ignore."""
    names = {
        label: re.sub(r"[^\w+.-]+", "_", label).strip("._") or "_"
        for label in labels.drop_nulls().unique().sort()
    }
    uses = Counter(name.casefold() for name in names.values())
    if alike := [repr(label) for label, name in names.items() if uses[name.casefold()] > 1]:
        raise InputError(
            f"The contexts {listing(alike)} would share a file name. Merge or rename them."
        )
    return labels.replace(names)
