"""Groups of motifs so alike that expression can hardly tell them apart."""

from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.io.formats.motifs import Motif

ALIKE = 0.85


def group_motifs(motifs: Sequence[Motif], counts: Ints) -> Ints:
    """For each motif, the index of its group's first member.

    Every two members of a group are alike in their matrices or in their counts.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(motifs) == 1:
        return np.zeros(1, np.intp)
    centred = _unit_rows((counts - counts.mean(axis=0)).T)
    similarity = np.maximum(matrix_similarity(motifs), centred @ centred.T)
    distances = np.maximum(1 - similarity[np.triu_indices(len(motifs), 1)], 0)
    labels = fcluster(linkage(distances, "complete"), 1 - ALIKE, "distance")
    _, first, index = np.unique(labels, return_index=True, return_inverse=True)
    return first[index]


def matrix_similarity(motifs: Sequence[Motif]) -> Floats:
    """The cosine of (frequency − ¼) at the best offset and strand. Overhangs lower it."""
    width = max(len(motif.frequencies) for motif in motifs)
    forward = np.zeros((len(motifs), width, 4))
    for padded, motif in zip(forward, motifs, strict=True):
        padded[: len(motif.frequencies)] = motif.frequencies - 0.25
    flat = _unit_rows(forward.reshape(len(motifs), -1))
    best = np.zeros((len(motifs), len(motifs)))
    for other in (flat, flat[:, ::-1].copy()):  # reversing ACGT as well complements it
        for shift in range(0, 4 * width, 4):
            np.maximum(best, flat[:, shift:] @ other[:, : 4 * width - shift].T, out=best)
            np.maximum(best, flat[:, : 4 * width - shift] @ other[:, shift:].T, out=best)
    return best


def _unit_rows(values: Floats) -> Floats:
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
