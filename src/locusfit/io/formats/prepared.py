"""The lists that `prepare` leaves beside its result, and values that need no preparing."""

from pathlib import Path

import numpy as np

from locusfit.arrays import Floats
from locusfit.errors import InputError
from locusfit.parameters import FilePath

LARGEST_LOG = 25


def list_paths(expression: FilePath) -> tuple[Path, Path]:
    """Those of the genes and of the samples.

    The whole name is kept, so that expression.bed.gz cannot claim someone's expression.genes.tsv.
    """
    return Path(f"{expression}.genes.tsv"), Path(f"{expression}.samples.tsv")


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
