"""The lists that `prepare` leaves beside its result, and values that need no preparing."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.io.table.cells import null_if_missing
from locusfit.parameters import FilePath

LARGEST_LOG = 25


def list_paths(expression: FilePath) -> tuple[Path, Path]:
    """Those of the genes and of the samples.

    The whole name is kept, so that expression.bed.gz cannot claim someone's expression.genes.tsv.
    """
    return Path(f"{expression}.genes.tsv"), Path(f"{expression}.samples.tsv")


def prepared_names(expression: Any) -> pl.DataFrame | None:
    """The `phenotype_id` and `gene_name` of what `prepare` made, if it knew any names.

    They are not in the BED file, where other programs would take them for a sample.
    """
    with suppress(OSError, pl.exceptions.PolarsError):
        genes = getattr(expression, "genes", None)
        if isinstance(expression, str | os.PathLike):
            text = list_paths(Path(expression).expanduser())[0].read_bytes()
            genes = pl.read_csv(text, separator="\t", infer_schema=False)
        if not isinstance(genes, pl.DataFrame):
            return None
        names = genes.select("phenotype_id", null_if_missing(genes["gene_name"]))
        return names.drop_nulls().unique("phenotype_id", keep="none", maintain_order=True)
    return None


def refuse_normalised(values: Floats, name: str) -> None:
    """Estimated counts have fractions too, but they run far higher, and their totals differ."""
    totals = values.sum(axis=0)
    if values.max() < LARGEST_LOG:
        kind = f"logarithms: none is above {values.max():.3g}"
    elif len(totals) > 2 and np.ptp(totals) < 1e-4 * totals.max():
        kind = f"TPM or CPM: every sample sums to {totals.max():,.0f}"
    else:
        return
    if (values != np.rint(values)).any():
        raise InputError(
            f"The values in {name} are not counts, but look like {kind}. Give raw read counts. "
            "Normalised expression needs no preparing: map it as it is."
        )
