"""Motif regression from files to a result."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import InputError, listing
from locusfit.io.formats.motifs import BASES, Motif, read_motifs
from locusfit.io.output.folder import fingerprint
from locusfit.io.output.invocation import command_line
from locusfit.io.stamps import steady_inputs
from locusfit.io.table.ids import lies_in_rows
from locusfit.io.table.matrices import Matrix, read_matrix
from locusfit.io.table.sheets import is_path, refuse_repeats, source_name
from locusfit.parallel import Workers, keeps_to_threads
from locusfit.parameters import FilePath, TableSource, checked, documented
from locusfit.progress import progress_bar
from locusfit.regulation.motifs import promoters, scan
from locusfit.regulation.motifs.models import fit_condition
from locusfit.regulation.motifs.result import MotifResult
from locusfit.regulation.motifs.tables import Condition, tabulate
from locusfit.regulation.options import FeatureChoice, Method, MotifOptions

FEWEST_GENES = 20
MAX_MOTIFS = 10_000
_STATUSES = {
    "too_few_genes": f"at least {FEWEST_GENES} genes, and one for each fold, are needed",
    "constant": "expression is the same for every gene",
    "no_matches": "no motif's sites differ between genes. Lower --threshold",
    "too_many_motifs": "least squares needs more genes than motifs. Use --method elastic-net",
}


@checked
@documented(MotifOptions)
@steady_inputs
@keeps_to_threads
def explain_by_motifs(
    sequences: promoters.Sequences,
    motifs: FilePath | Sequence[Motif],
    expression: TableSource,
    *,
    genes: TableSource | None = None,
    upstream: int | None = None,
    threshold: float | None = None,
    features: FeatureChoice = MotifOptions.features,
    conditions: Iterable[str] | None = None,
    method: Method = MotifOptions.method,
    l1_ratio: float = MotifOptions.l1_ratio,
    folds: int = MotifOptions.folds,
    seed: int = MotifOptions.seed,
    threads: int | None = None,
) -> MotifResult:
    """Regress each condition's expression on each motif's sites in the promoters.

    `cv_r2` is measured on genes that took no part in choosing features, motifs or penalty.

    Parameters
    ----------
    sequences
        A FASTA file or a mapping: a promoter for each gene, or with `genes` a genome.
    motifs
        A MEME, JASPAR, TRANSFAC, HOMER or YeTFaSCo file, or a folder of them.
    expression
        A file or data frame of genes by conditions, such as log ratios.
    genes
        GFF3, GTF, BED or a table with strands, for cutting promoters from the genome.
    conditions
        Fit only these columns.
    threads
        By default, all usable cores.
    """
    if genes is not None and upstream is None:
        upstream = promoters.DEFAULT_UPSTREAM
    options = MotifOptions(upstream, threshold, method, l1_ratio, folds, seed, features)
    library = _library(motifs)
    table = read_matrix(expression)
    ids = [*table.rows, *table.columns]
    if genes is None:
        found = promoters.given_promoters(sequences, ids, upstream)
    else:
        found = promoters.genome_promoters(sequences, genes, ids, upstream or 0)
    table = table.transposed() if lies_in_rows(table.columns, table.rows, found) else table
    table = _chosen_conditions(table, conditions, source_name(expression))
    # Sorted, so that the folds do not depend on the order of any file.
    used = sorted(gene for gene in table.rows if found.get(gene, "").upper().strip("NX.*-"))
    letters, place = [found[gene] for gene in used], {gene: i for i, gene in enumerate(table.rows)}
    values = table.values[[place[gene] for gene in used]]
    offered = slice(int(features == "affinity"), None)
    with Workers(threads) as workers:
        with progress_bar("Scanning promoters", None):
            sites = scan.find_sites(letters, library, threshold, features, workers)
        fitted = _fit_all(sites.values[offered], values, table.columns, options, workers)
    inputs = {"sequences": sequences, "motifs": motifs, "expression": expression, "genes": genes}
    record = {
        "command_line": command_line(),
        "options": asdict(options) | {"conditions": list(table.columns)},
        "inputs": {name: _fingerprints(path) for name, path in inputs.items() if is_path(path)},
        "background": dict(zip(BASES, sites.background.tolist(), strict=True)),
        "genes_used": len(used),
        "excluded": {
            "genes_without_a_promoter": sorted(place.keys() - set(used)),
            "sequences_without_expression": sorted(found.keys() - place.keys()),
            "motifs_without_a_match": [m.id for m in compress(library, sites.counts.sum(0) == 0)],
        },
    }
    return tabulate(used, library, sites, sites.features[offered], fitted, record)


def _library(motifs: FilePath | Sequence[Motif]) -> Sequence[Motif]:
    library = read_motifs(motifs) if isinstance(motifs, str | os.PathLike) else motifs
    if not all(isinstance(m, Motif) for m in library):
        raise InputError("motifs must be the path of a file or a folder of motifs.")
    if not 1 <= len(library) <= MAX_MOTIFS:
        raise InputError(f"There are {len(library):,} motifs. Give from 1 to {MAX_MOTIFS:,}.")
    refuse_repeats(["gene_id", *(motif.id for motif in library)], "IDs", "The motifs")
    return library


def _chosen_conditions(table: Matrix, names: Iterable[str] | None, source: str) -> Matrix:
    if names is not None:
        names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        absent = [repr(name) for name in names if name not in table.columns]
        if absent or not names:
            raise InputError(
                f"{source} has no condition {listing(absent)}. It has {listing(table.columns, 20)}."
            )
        columns = [table.columns.index(name) for name in names]
        table = Matrix(table.name, table.rows, tuple(names), table.values[:, columns])
    if len(infinite := np.argwhere(np.isinf(table.values))):
        gene, condition = table.rows[infinite[0, 0]], table.columns[infinite[0, 1]]
        raise InputError(f"{source}: {gene} is infinite in {condition}. Correct it, or write NA.")
    return table


def _fit_all(
    sites: Floats, values: Floats, names: Sequence[str], options: MotifOptions, workers: Workers
) -> list[Condition]:
    planned = [_plan(name, y, sites, options) for name, y in zip(names, values.T, strict=True)]
    if all(condition.status != "ok" for condition in planned):
        first = planned[0]
        raise InputError(
            f"No condition can be fitted. In {first.name}, with {len(first.y):,} genes and "
            f"{sites.shape[1]:,} motifs, {_STATUSES[first.status]}."
        )

    def fit(condition: Condition) -> Condition:
        if condition.status != "ok":
            return condition
        own = sites.compress(condition.observed, axis=2)
        return replace(condition, fit=fit_condition(own, condition.y, options, workers))

    return workers.track("Fitting conditions", fit, planned)


def _plan(name: str, values: Floats, sites: Floats, options: MotifOptions) -> Condition:
    observed = ~np.isnan(values)
    y = values[observed]
    if len(y) < max(FEWEST_GENES, options.folds):
        return Condition(name, observed, y, "too_few_genes")
    varying = np.count_nonzero(np.ptp(sites.compress(observed, axis=2), axis=2).any(axis=0))
    training = len(y) * (options.folds - 1) // options.folds
    faults = {
        "constant": np.ptp(y) == 0,
        "no_matches": varying == 0,
        "too_many_motifs": options.method == "ols" and varying > training - 2,
    }
    return Condition(name, observed, y, next((k for k, holds in faults.items() if holds), "ok"))


def _fingerprints(source: Any) -> list[dict[str, Any]]:
    path = Path(source).expanduser()
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [fingerprint(file) for file in files if file.is_file()]
