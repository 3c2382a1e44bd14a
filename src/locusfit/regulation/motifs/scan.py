"""Counting each motif's matches on both strands of each sequence."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.io.formats.motifs import Motif
from locusfit.kernels.motif_scan import UNKNOWN, WORD, count_hits
from locusfit.parallel import Workers

PSEUDO_FREQUENCY = 0.01
_MOTIFS_AT_ONCE = 128
_CODES = bytes(
    {"A": 0, "C": 1, "G": 2, "T": 3, "U": 3}.get(chr(byte).upper(), UNKNOWN) for byte in range(256)
)


def base_composition(sequences: Sequence[str]) -> Floats:
    return _composition(_encode(sequences))


def log_odds(motif: Motif, background: Floats) -> Floats:
    padded = (motif.frequencies + PSEUDO_FREQUENCY) / (1 + 4 * PSEUDO_FREQUENCY)
    return np.log2(padded / background)


def count_matches(
    sequences: Sequence[str],
    motifs: Sequence[Motif],
    threshold: float = 0.8,
    workers: Workers | None = None,
) -> Ints:
    """Sequence by motif: the windows that score `threshold` of the best possible log-odds.

    The background is the sequences' own composition. Each strand counts, so a palindrome counts
    twice. A window with any letter but A, C, G, T or U is no match.
    """
    codes = _encode(sequences)
    bounds = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
    background = _composition(codes)

    def scan(start: int) -> Ints:
        forward = [log_odds(m, background) for m in motifs[start : start + _MOTIFS_AT_ONCE]]
        both = [*forward, *(matrix[::-1, ::-1] for matrix in forward)]
        counts = _scan(codes, bounds, both, threshold)
        return counts[:, : len(forward)] + counts[:, len(forward) :]

    return np.hstack((workers or Workers(1)).map(scan, range(0, len(motifs), _MOTIFS_AT_ONCE)))


def _encode(sequences: Sequence[str]) -> Ints:
    text = "".join([*sequences, "N" * WORD])
    return np.frombuffer(text.encode("ascii", "replace").translate(_CODES), np.uint8)


def _composition(codes: Ints) -> Floats:
    counts = np.array([max(np.count_nonzero(codes == base), 1) for base in range(4)])
    return counts / counts.sum()


def _scan(codes: Ints, bounds: Ints, matrices: list[Floats], threshold: float) -> Ints:
    scores = np.full((len(matrices), max(map(len, matrices)), UNKNOWN + 1), -np.inf)
    layout, thresholds = np.empty((len(matrices), 2), np.int64), np.empty(len(matrices))
    allowed = []
    for m, matrix in enumerate(matrices):
        best = matrix.max(axis=1).sum()
        offset, words = _possible_words(matrix, (1 - threshold) * best)
        scores[m, : len(matrix), :UNKNOWN] = matrix
        layout[m], thresholds[m] = (len(matrix), offset), threshold * best
        allowed.append(np.flatnonzero(words).astype(np.uint16))
    flat = np.concatenate(allowed)
    owners = np.repeat(np.arange(len(matrices), dtype=np.int16), list(map(len, allowed)))
    candidates = owners[np.argsort(flat, kind="stable")]
    word_starts = np.r_[0, np.bincount(flat, minlength=4**WORD).cumsum()].astype(np.int32)
    counts = np.zeros((len(bounds) - 1, len(matrices)), np.int32)
    count_hits(codes, bounds, word_starts, candidates, scores, layout, thresholds, counts)
    return counts


def _possible_words(matrix: Floats, slack: float) -> tuple[int, Bools]:
    """The matrix's most selective stretch, and the words there that lose no more than `slack`."""
    losses = np.zeros((max(len(matrix), WORD), 4))
    losses[: len(matrix)] = matrix.max(axis=1, keepdims=True) - matrix
    leniency = np.log(np.exp(-2 * losses / max(slack, 1.0)).sum(axis=1))
    offset = int(np.convolve(leniency, np.ones(WORD), "valid").argmin())
    halves = (reduce(np.add.outer, half) for half in np.split(losses[offset : offset + WORD], 2))
    first, second = (half.ravel() for half in halves)
    return offset, (second <= (slack + 1e-4 - first)[:, None]).ravel()
