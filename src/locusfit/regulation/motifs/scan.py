"""What each motif makes of each sequence, on both strands: its matches and its affinity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from locusfit.arrays import Array, Floats, Ints
from locusfit.io.formats.motifs import Motif
from locusfit.kernels.lanes import LANES
from locusfit.kernels.maxima import aligned_zeros
from locusfit.kernels.motif_scan import PIECE, UNKNOWN, WINDOWS, scan_windows
from locusfit.parallel import Workers
from locusfit.regulation.options import FeatureChoice

USUAL_SHARE = 0.8  # of the best score
MATCH_P = 1e-4  # the threshold falls until this share of random windows match
SATURATING_P = 1e-5  # a window this rare is a full site, or one site could outweigh all the rest
PSEUDO_FREQUENCY = 0.01
_MOTIFS_AT_ONCE = LANES // 2  # each has two strands
_ROUNDING = 1e-5  # times a width squared, it bounds the error of a score in single precision
_STEPS_PER_BIT = 100
_CODES = bytes(
    {"A": 0, "C": 1, "G": 2, "T": 3, "U": 3}.get(chr(byte).upper(), UNKNOWN) for byte in range(256)
)


class Feature(NamedTuple):
    """With a `reach`, a site's weight falls from 1 at the sequence's end to 0 that far upstream."""

    name: str
    reach: int | None


@dataclass(frozen=True)
class Sites:
    """`values` is feature by motif by sequence. `thresholds` are shares of each best score."""

    features: list[Feature]
    values: Floats
    thresholds: Floats
    background: Floats

    @property
    def counts(self) -> Ints:
        """Sequence by motif."""
        return self.values[0].T.astype(np.int32)

    @property
    def affinity(self) -> Floats:
        """Sequence by motif."""
        return self.values[self.features.index(Feature("affinity", None))].T


def log_odds(motif: Motif, background: Floats) -> Floats:
    padded = (motif.frequencies + PSEUDO_FREQUENCY) / (1 + 4 * PSEUDO_FREQUENCY)
    return np.log2(padded / background)


def rare_score(matrix: Floats, background: Floats, p: float) -> float:
    """The highest log-odds that at least p of random windows reach, but not a negative one.

    The distribution is exact for scores that are rounded to a hundredth of a bit.
    """
    best = matrix.max(axis=1, keepdims=True)
    losses = np.floor((best - matrix) * _STEPS_PER_BIT).astype(int)
    chances = np.zeros(int(max(best.sum(), 0) * _STEPS_PER_BIT) + 1)  # of each total loss
    chances[0] = 1
    for position in losses:
        before, chances = chances, np.zeros(len(chances))
        for loss, share in zip(position, background, strict=True):
            chances[loss:] += share * before[: max(len(before) - loss, 0)]
    steps = np.searchsorted(chances.cumsum(), p)
    # Rounding down lost under a step at each position.
    return max(float(best.sum() - (steps + len(matrix) * (steps > 0)) / _STEPS_PER_BIT), 0.0)


def find_sites(
    sequences: Sequence[str],
    motifs: Sequence[Motif],
    threshold: float | None = None,
    features: FeatureChoice = "all",
    workers: Workers | None = None,
) -> Sites:
    """Matches reach `threshold` of the best possible log-odds, or a share that suits the matrix.

    The background is the sequences' own composition. Each strand counts, so a palindrome counts
    twice. A window with any letter but A, C, G, T or U is no match, and has no affinity.
    """
    codes, lengths = _encode(sequences), list(map(len, sequences))
    bounds, background = np.cumsum([0, *lengths], dtype=np.int64), _composition(codes)
    usual = max(int(np.median(lengths)), 2)
    reaches = [None, usual, usual // 2] if features == "all" else [None]
    distances = np.arange(max(lengths) + 1)
    weights = np.column_stack([(1 - distances / (r or np.inf)).clip(0) for r in reaches])
    names = ["matches"] if features == "matches" else ["matches", "affinity"]
    values = np.empty((len(names), len(reaches), len(motifs), len(sequences)), np.float32)
    thresholds = np.empty(len(motifs))

    def scan(batch: Ints) -> None:
        forward = [log_odds(motifs[j], background) for j in batch]
        both = [*forward, *(matrix[::-1, ::-1] for matrix in forward)]
        thresholds[batch] = threshold or [_own_threshold(m, background) for m in forward]
        full = [rare_score(m, background, SATURATING_P) if names[1:] else 0 for m in forward]
        tables = _score_tables(both, np.tile(thresholds[batch], 2), np.tile(full, 2))
        totals = np.zeros((len(names), len(sequences), len(reaches), len(batch)))
        scan_windows(codes, bounds, *tables, weights, aligned_zeros(WINDOWS, LANES), totals)
        values[:, :, batch] = totals.transpose(0, 2, 3, 1)

    # A batch takes as long as its widest matrix.
    by_width = np.argsort([len(motif.frequencies) for motif in motifs], kind="stable")
    (workers or Workers(1)).map(scan, np.array_split(by_width, -(-len(motifs) // _MOTIFS_AT_ONCE)))
    kinds = [Feature(name, reach) for name in names for reach in reaches]
    return Sites(kinds, values.reshape(len(kinds), len(motifs), -1), thresholds, background)


def _own_threshold(matrix: Floats, background: Floats) -> float:
    """A long matrix has so many ways to fall short that almost nothing reaches the usual share."""
    best = matrix.max(axis=1).sum()
    share = rare_score(matrix, background, MATCH_P) / best if best > 0 else 1.0
    return min(round(float(share), 4), USUAL_SHARE)


def _score_tables(
    matrices: list[Floats], shares: Floats, full: Floats
) -> tuple[Array, Array, Floats, Floats]:
    """The arguments of `scan_windows` that describe the matrices. A `full` site scores 0."""
    count, width = len(matrices), -(-max(map(len, matrices)) // PIECE) * PIECE
    scores = np.zeros((LANES, width, UNKNOWN + 1))
    for m, matrix in enumerate(matrices):
        scores[m, : len(matrix)] = np.c_[matrix, np.full(len(matrix), -np.inf)]
    words = np.indices([UNKNOWN + 1] * PIECE).reshape(PIECE, -1)
    by_word = np.sum([scores[:, i::PIECE, words[i]] for i in range(PIECE)], axis=0)
    by_word[:count, 0] -= full[:, None]
    thresholds = shares * [matrix.max(axis=1).sum() for matrix in matrices]
    floors = thresholds - full - _ROUNDING * width**2
    rough = aligned_zeros(by_word[0].size, LANES)
    rough[:] = by_word.reshape(LANES, -1).T
    return rough, floors.astype(np.float32), scores, thresholds


def _encode(sequences: Sequence[str]) -> Ints:
    text = "".join(sequences)
    return np.frombuffer(text.encode("ascii", "replace").translate(_CODES), np.uint8)


def _composition(codes: Ints) -> Floats:
    counts = np.array([max(np.count_nonzero(codes == base), 1) for base in range(4)])
    return counts / counts.sum()
