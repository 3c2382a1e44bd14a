"""Groups of motifs that bind the same sites, so that expression can hardly tell them apart."""

from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.io.formats.motifs import Motif

SHARED = 0.5
ALIKE = 0.75


def group_motifs(motifs: Sequence[Motif], counts: Ints, affinity: Floats | None = None) -> Ints:
    """For each motif, the index of its group's first member.

    The correlation of two motifs' counts is about the share of their sites that coincide, and
    must reach SHARED for every two members. Affinity rises with base composition too, so there
    its square must. Their matrices must also be ALIKE, which rules out chance in a few promoters.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(motifs) == 1:
        return np.zeros(1, np.intp)
    shared = _correlations(counts)
    if affinity is not None:
        shared = np.maximum(shared, _correlations(affinity).clip(0) ** 2)
    shared *= matrix_similarity(motifs) >= ALIKE
    distances = np.maximum(1 - shared[np.triu_indices(len(motifs), 1)], 0)
    labels = fcluster(linkage(distances, "complete"), 1 - SHARED, "distance")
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


def _correlations(columns: Floats | Ints) -> Floats:
    centred = _unit_rows((columns - columns.mean(axis=0, dtype=float)).T)
    return centred @ centred.T


def _unit_rows(values: Floats) -> Floats:
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
