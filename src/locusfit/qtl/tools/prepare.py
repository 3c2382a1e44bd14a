"""Raw RNA-seq counts to normalised expression with positions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError, counted, listing
from locusfit.io.chromosomes import chromosome_order, require_base_pairs
from locusfit.io.formats.counts import gene_counts, read_counts, refuse_headless
from locusfit.io.formats.phenotypes import (
    NO_POSITION,
    SEVERAL_POSITIONS,
    anchor,
    is_bed_matrix,
    own_spans,
    with_own_labels,
    with_placed_rows,
    write_bed,
)
from locusfit.io.formats.positions import Positions
from locusfit.io.formats.prepared import list_paths, refuse_normalised
from locusfit.io.formats.single_cells import is_anndata, open_cells
from locusfit.io.output.atomic import write_tsv
from locusfit.io.stamps import steady_inputs
from locusfit.io.table.matrices import Matrix
from locusfit.io.table.sheets import source_name
from locusfit.parameters import FilePath, TableSource, checked, documented
from locusfit.qtl.study.parameters import PREPARE_PARAMETERS
from locusfit.stats.tmm import tmm_factors

Scale = Literal["log2-cpm", "cpm", "counts"]
_SCALE_NAMES = {"log2-cpm": "log2(CPM + 1)", "cpm": "CPM", "counts": "raw counts"}
KEPT, TOO_FEW_READS = "ok", "too_few_reads"
GENES_NEEDED = "give the genes' positions with --genes: GTF, GFF3, BED or a table."
_BED_COLUMNS = ("#chr", "start", "end", "phenotype_id")


@dataclass(frozen=True)
class PreparedExpression:
    """Normalised counts, which `read_study` takes as they are. `expression` is a BED table.

    `genes` has `phenotype_id`, any `gene_name` and `status` for every gene counted. `samples` has
    `sample library_size tmm_factor`, with no factor for a sample that was left out.
    """

    expression: pl.DataFrame
    genes: pl.DataFrame
    samples: pl.DataFrame
    summary_rows: tuple[str, ...]
    scale: Scale
    min_count: float
    min_samples: int

    def summary(self) -> str:
        factors = self.samples["tmm_factor"].drop_nulls().to_numpy()
        empty = self.samples.filter(pl.col("tmm_factor").is_null())["sample"]
        rare, unplaced, ambiguous = (
            self.genes.filter(pl.col("status") == status)["phenotype_id"]
            for status in (TOO_FEW_READS, NO_POSITION, SEVERAL_POSITIONS)
        )
        enough = f"{self.min_count:g} reads in {counted(self.min_samples, 'sample')}"
        left_out = (
            (self.summary_rows, "row", "of unassigned reads"),
            (empty, "sample", "with no reads"),
            (rare, "gene", f"without {enough}"),
            (unplaced, "gene", "with no position"),
            (ambiguous, "gene", "with several positions"),
        )
        return "\n".join(
            [
                f"Read {counted(len(self.genes), 'gene')} in "
                f"{counted(len(self.samples), 'sample')}.",
                *(
                    f"Left out {counted(len(names), noun)} {why}: {listing(names)}."
                    for names, noun, why in left_out
                    if len(names)
                ),
                f"TMM factors run from {factors.min():.3f} to {factors.max():.3f}.",
                f"Kept {counted(len(self.expression), 'gene')}, as {_SCALE_NAMES[self.scale]}.",
            ]
        )

    def __repr__(self) -> str:
        return self.summary()

    @checked
    def save(self, path: FilePath) -> None:
        """Write the BED file, with bgzip if its name ends in `.gz`."""
        check_bed_name(path)
        write_bed(self.expression, path)

    @checked
    def save_lists(self, path: FilePath) -> None:
        """Write `genes` and `samples` beside the BED file at `path`, where `cis` looks for them."""
        statuses, factors = list_paths(path)
        write_tsv(self.genes, statuses)
        write_tsv(self.samples.with_columns(scale=pl.lit(self.scale)), factors)


def check_bed_name(path: FilePath) -> None:
    if str(path).lower().endswith((".csv", ".csv.gz", ".parquet", ".xlsx")):
        raise InputError(f"{path}: the result is a BED file, so name it .bed or .bed.gz.")


def check_filters(min_count: float | None, min_fraction: float, scale: Scale) -> float:
    """The least count. Raw counts keep every gene by default, as their sum is the library size."""
    if not 0 <= min_fraction <= 1 or not (min_count or 0) >= 0:
        raise InputError("--min-fraction must be from 0 to 1, and --min-count at least 0.")
    return (0 if scale == "counts" else 6) if min_count is None else min_count


@checked
@documented(PREPARE_PARAMETERS)
@steady_inputs
def prepare(
    counts: TableSource,
    genes: TableSource | None = None,
    *,
    min_count: float | None = None,
    min_fraction: float = 0.2,
    scale: Scale = "log2-cpm",
) -> PreparedExpression:
    """Normalise read counts by TMM, and keep the expressed genes that have a position.

    The factors come from all genes. In `log2-cpm` the pseudocount is added after scaling, so that
    zero counts stay tied.
    """
    min_count = check_filters(min_count, min_fraction, scale)
    if is_anndata(counts):
        with open_cells(counts) as cells:
            cells.refuse_as_samples()
    name, matrix = source_name(counts), read_counts(counts)
    if genes is not None:
        positions = Positions.read(genes)
        require_base_pairs(positions.unit, positions.name)
        refuse_headless(matrix, positions)
        matrix = with_placed_rows(matrix, positions, turnable=True)
        spans, placed_by = positions.of(matrix.rows), positions.name
    elif is_bed_matrix(matrix):
        spans, placed_by = own_spans(matrix, is_bed=True)[0], name
    else:
        raise InputError(f"{name} is not a BED file, so {GENES_NEEDED}")
    matrix, summary_rows = gene_counts(matrix)
    refuse_normalised(matrix.values, name)
    filters = min_count, min_fraction, scale
    return normalised(matrix, spans, name, placed_by, *filters, summary_rows)


def normalised(
    matrix: Matrix,
    spans: pl.DataFrame,
    name: str,
    positions_name: str,
    min_count: float,
    min_fraction: float,
    scale: Scale,
    summary_rows: tuple[str, ...] = (),
    factors: Floats | None = None,
) -> PreparedExpression:
    """From checked counts of genes by samples, and their TMM `factors` if those are known.

    The names are those of the files, for messages.
    """
    totals = matrix.values.sum(axis=0)
    used = totals > 0
    if not used.any():
        raise InputError(f"{name} has no reads in any gene.")
    values = matrix.values if used.all() else matrix.values[:, used]
    if factors is None:
        factors = np.full(len(totals), np.nan)
        factors[used] = tmm_factors(values)

    min_samples = int(np.ceil(round(min_fraction * used.sum(), 9)))
    expressed = (values >= min_count).sum(axis=1) >= min_samples
    named = with_own_labels(_named(matrix.rows, spans), matrix).select("^(phenotype_id|gene_name)$")
    spans = spans.filter(pl.col("id").is_in(pl.Series(matrix.rows).filter(expressed).implode()))
    table = anchor(matrix.rows, spans, positions_name)
    kept = expressed & table["chrom"].is_not_null().to_numpy()
    if not kept.any():
        raise InputError(
            f"{name}: no gene with a position has {min_count:g} reads in "
            f"{counted(min_samples, 'sample')}. Check that these are raw counts, or lower "
            "--min-count or --min-fraction."
        )
    scaled = values[kept] / (1 if scale == "counts" else (totals * factors)[used] / 1e6)
    samples = pl.DataFrame(
        {"sample": matrix.columns, "library_size": totals, "tmm_factor": factors}, nan_to_null=True
    )
    status = np.where(kept, KEPT, np.where(expressed, table["unplaced"], TOO_FEW_READS))
    return PreparedExpression(
        _bed(table.filter(kept), samples["sample"].filter(used).to_list(), scaled, scale),
        named.with_columns(status=status),
        samples,
        summary_rows,
        scale,
        min_count,
        min_samples,
    )


def _named(ids: tuple[str, ...], spans: pl.DataFrame) -> pl.DataFrame:
    names = spans.select(pl.col("^gene_name$"), phenotype_id="id").drop_nulls()
    names = names.unique("phenotype_id", keep="first")
    return pl.DataFrame({"phenotype_id": ids}).join(
        names, "phenotype_id", "left", maintain_order="left"
    )


def _bed(table: pl.DataFrame, samples: list[str], scaled: Floats, scale: Scale) -> pl.DataFrame:
    if reserved := set(samples).intersection(_BED_COLUMNS):
        raise InputError(f"A sample cannot be called {listing(reserved)} in a BED file. Rename it.")
    chroms = pl.Enum(sorted(set(table["chrom"]), key=lambda c: (chromosome_order(c), c)))
    if scale == "counts" and (scaled == np.rint(scaled)).all():
        scaled = scaled.astype(np.int64)
    logged = np.log2(scaled + 1) if scale == "log2-cpm" else scaled
    values = pl.from_numpy(logged, samples, orient="row")
    spans = table.select(
        pl.col("chrom").alias("#chr"), (pl.col("start") - 1).clip(0), "end", "phenotype_id"
    )
    return spans.hstack(values).sort(pl.col("#chr").cast(chroms), *_BED_COLUMNS[1:])
