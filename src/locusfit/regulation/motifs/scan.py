"""What each motif makes of each sequence, on both strands: its matches and its affinity."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.io.formats.motifs import Motif
from locusfit.kernels.motif_scan import PIECE, UNKNOWN, WORD, count_hits, sum_affinity
from locusfit.parallel import Workers
from locusfit.regulation.options import FeatureChoice

USUAL_SHARE = 0.8  # of the best score
MATCH_P = 1e-4  # the threshold falls until this share of random windows match
SATURATING_P = 1e-5  # a window this rare is a full site, or one site could outweigh all the rest
PSEUDO_FREQUENCY = 0.01
_MOTIFS_AT_ONCE = 64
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
        totals = np.zeros((len(names), len(sequences), len(reaches), len(both)))
        count_hits(codes, bounds, *_index(both, np.tile(thresholds[batch], 2)), weights, totals[0])
        if "affinity" in names:
            full = np.tile([rare_score(m, background, SATURATING_P) for m in forward], 2)
            sum_affinity(codes, bounds, _odds_of_words(both), 2**-full, weights, totals[1])
        values[:, :, batch] = np.add(*np.split(totals, 2, axis=3)).transpose(0, 2, 3, 1)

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


def _odds_of_words(matrices: list[Floats]) -> Floats:
    pieces = -(-max(map(len, matrices)) // PIECE)
    odds = np.ones((pieces * PIECE, UNKNOWN + 1, len(matrices)))
    for m, matrix in enumerate(matrices):
        odds[: len(matrix), :, m] = np.c_[2**matrix, np.zeros(len(matrix))]
    words = np.indices([UNKNOWN + 1] * PIECE).reshape(PIECE, -1)
    return np.ascontiguousarray(np.prod([odds[i::PIECE, words[i]] for i in range(PIECE)], axis=0))


def _encode(sequences: Sequence[str]) -> Ints:
    text = "".join([*sequences, "N" * WORD])
    return np.frombuffer(text.encode("ascii", "replace").translate(_CODES), np.uint8)


def _composition(codes: Ints) -> Floats:
    counts = np.array([max(np.count_nonzero(codes == base), 1) for base in range(4)])
    return counts / counts.sum()


def _index(matrices: list[Floats], shares: Floats) -> tuple[Ints, Ints, Floats, Ints, Floats]:
    """The arguments of `count_hits` that describe the matrices."""
    scores = np.full((len(matrices), max(map(len, matrices)), UNKNOWN + 1), -np.inf)
    layout, thresholds = np.empty((len(matrices), 2), np.int64), np.empty(len(matrices))
    allowed = []
    for m, (matrix, threshold) in enumerate(zip(matrices, shares, strict=True)):
        best = matrix.max(axis=1).sum()
        offset, words = _possible_words(matrix, (1 - threshold) * best)
        scores[m, : len(matrix), :UNKNOWN] = matrix
        layout[m], thresholds[m] = (len(matrix), offset), threshold * best
        allowed.append(np.flatnonzero(words).astype(np.uint16))
    flat = np.concatenate(allowed)
    owners = np.repeat(np.arange(len(matrices), dtype=np.int16), list(map(len, allowed)))
    candidates = owners[np.argsort(flat, kind="stable")]
    word_starts = np.r_[0, np.bincount(flat, minlength=4**WORD).cumsum()].astype(np.int32)
    return word_starts, candidates, scores, layout, thresholds


def _possible_words(matrix: Floats, slack: float) -> tuple[int, Bools]:
    """The matrix's most selective stretch, and the words there that lose no more than `slack`."""
    losses = np.zeros((max(len(matrix), WORD), 4))
    losses[: len(matrix)] = matrix.max(axis=1, keepdims=True) - matrix
    leniency = np.log(np.exp(-2 * losses / max(slack, 1.0)).sum(axis=1))
    offset = int(np.convolve(leniency, np.ones(WORD), "valid").argmin())
    halves = (reduce(np.add.outer, half) for half in np.split(losses[offset : offset + WORD], 2))
    first, second = (half.ravel() for half in halves)
    return offset, (second <= (slack + 1e-4 - first)[:, None]).ravel()
