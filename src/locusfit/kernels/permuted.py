"""Builds tables of permuted phenotypes. An order or a table is samples by permutations."""

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels.compiled import kernel

_NOTHING_LEFT = 1e-9


@kernel
def gather(values: Floats, order: Ints, table: Floats) -> None:
    for s in range(order.shape[0]):
        for k in range(order.shape[1]):
            table[s, k] = values[np.uint32(order[s, k])]


@kernel
def restrict(order: Ints, kept: Ints) -> Ints:
    """Permutations of the kept samples alone, by following each cycle past the others.

    They are uniform, and agree with the full permutations wherever those land on a kept sample.
    """
    place = np.full(len(order), -1, np.int32)
    for i, s in enumerate(kept):
        place[s] = i
    out = np.empty((len(kept), order.shape[1]), order.dtype)
    for i, s in enumerate(kept):
        for k in range(order.shape[1]):
            source = order[s, k]
            while place[source] < 0:
                source = order[source, k]
            out[i, k] = place[source]
    return out


@kernel
def unit_residuals(table: Floats, fitted: Floats) -> None:
    """Subtract `fitted` and give each column length 1, or 0 if the fit left nothing of it."""
    squares = np.zeros(table.shape[1])
    for s in range(table.shape[0]):
        for k in range(table.shape[1]):
            table[s, k] -= fitted[s, k]
            squares[k] += table[s, k] * table[s, k]
    scale = np.empty(table.shape[1], np.float32)
    for k in range(len(scale)):
        scale[k] = 1 / np.sqrt(squares[k]) if squares[k] > _NOTHING_LEFT else 0
    for s in range(table.shape[0]):
        for k in range(table.shape[1]):
            table[s, k] *= scale[k]
