"""Motif counts by Biopython, which the tests and the benchmark compare with ours."""

import numpy as np
from Bio.motifs.matrix import FrequencyPositionMatrix


def biopython_counts(sequences, motifs, threshold=0.8):
    """All sequences go in one call, joined by N: much the quickest way to use Biopython."""
    shares = np.broadcast_to(threshold, len(motifs)).tolist()
    text = "N".join(sequences).upper()
    background = {base: text.count(base) for base in "ACGT"}
    starts = np.cumsum([len(sequence) + 1 for sequence in sequences])
    counts = np.zeros((len(sequences), len(motifs)), int)
    for j, motif in enumerate(motifs):
        values = dict(zip("ACGT", motif.frequencies.T.tolist(), strict=True))
        matrix = FrequencyPositionMatrix("ACGT", values).normalize(0.01).log_odds(background)
        hits = [position % len(text) for position, _ in matrix.search(text, shares[j] * matrix.max)]
        np.add.at(counts[:, j], np.searchsorted(starts, hits, side="right"), 1)
    return counts
