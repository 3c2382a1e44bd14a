"""Measures, from genotypes alone, whether relatives or ancestry would bias a least-squares scan."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.study.markers import Markers

MOST_CONFOUNDING, _LEAST_Z = 0.02, 4.0
_FEWEST_MARKERS = 25  # in each half
_SMALLEST_HALF = 0.25  # of the markers
_END_SHARE, _UNLINKED_BP = 0.45, 1_000_000
# A locus or two say nothing about descent, and a kinship from them would absorb their eQTLs.
_LEAST_SPAN, _CONTIG_BP = 1_000_000, 50_000
_IDENTICAL, _SCREENED, _SCREENING_MARKERS = 0.95, 0.85, 400
_SAMPLES_AT_ONCE = 1024
_AXES, _AXIS_ROUNDS = 8, 3
_LEAST_AXIS_SHARE, _LEAST_AXIS_SAMPLES = 0.015, 4  # of the markers' variance
_LONG_LD, _LD_PAIRS, _WEAK_LD_PAIRS = 0.1, 300, 1200
DISTANT_BP, _FEWEST_LD_REGIONS = 5_000_000, 12
_LEAST_LINKED_CHI2 = 2.0  # what a marker that explains a gene wholly adds at a typical other


@dataclass(frozen=True, eq=False)
class Relatedness:
    """What the markers say about an analysis's samples.

    `confounding` is by how much χ² would be inflated for a wholly heritable gene, and `z` how
    sure that is. Both are None if the genotypes have no two unlinked parts. `donors` gives each
    sample the first that is the same person. With `has_long_ld`, as in a cross, variants a whole
    cis window apart are still linked, and with `has_distant_linkage` a local eQTL would show
    `DISTANT_BP` away. `ancestry` has orthonormal rows, with a value for each sample, if allele
    frequencies differ much along any.
    """

    confounding: float | None
    z: float | None
    donors: Ints
    has_long_ld: bool
    has_distant_linkage: bool
    ancestry: Floats | None = None

    @classmethod
    def measure(
        cls, markers: Markers, null_model: NullModel, known_donors: Ints, window: int
    ) -> Self:
        """Kinships from unlinked halves of the genome agree only through descent.

        So neither linkage nor a real eQTL can raise their agreement.
        """
        donors, long_ld = _first_of_each(known_donors), _linkage_across(markers, window) > _LONG_LD
        linkage, halves = (long_ld, _has_distant_linkage(markers)), _unlinked_halves(markers)
        if not halves or null_model.dof < 2 or min(_span(markers[h]) for h in halves) < _LEAST_SPAN:
            return cls(None, None, donors, *linkage)
        first, second = (markers[half].standardised() for half in halves)
        if min(len(first), len(second)) >= _SCREENING_MARKERS / 2:
            donors = _first_of_each(_identical(first, second)[donors])
        basis = null_model.basis.astype(np.float32)
        return cls(*_agreement(first, second, basis), donors, *linkage, _ancestry(first, second))

    @property
    def repeats(self) -> int:
        """The samples beyond the first of each donor."""
        return int(np.count_nonzero(self.donors != np.arange(len(self.donors))))

    @property
    def is_confounded(self) -> bool:
        return (self.confounding or 0) > MOST_CONFOUNDING and (self.z or 0) > _LEAST_Z


def _first_of_each(labels: Ints) -> Ints:
    _, first, place = np.unique(labels, return_index=True, return_inverse=True)
    return first[place]


def _linkage_across(markers: Markers, distance: int) -> float:
    """The mean r², beyond chance, of a marker and the first that lies so much further on."""
    first, further = _pairs_across(markers, distance, _LD_PAIRS)
    if not len(first):
        return 0.0
    return float(np.mean(_r2(markers, first, further))) - 1 / (markers.codes.shape[1] - 1)


def _has_distant_linkage(markers: Markers) -> bool:
    """Ancestry correlates all chromosomes alike, so weak linkage is set against other ones."""
    if _linkage_across(markers, DISTANT_BP) > _LONG_LD:
        return True
    first, further = _pairs_across(markers, DISTANT_BP, _WEAK_LD_PAIRS)
    other = (first + len(markers) // 2) % max(len(markers), 1)
    apart = markers.chromosome[other] != markers.chromosome[first]
    # The markers of a sampled region share their partner, and so count once.
    _, region, sizes = np.unique(further[apart], return_inverse=True, return_counts=True)
    if len(sizes) < _FEWEST_LD_REGIONS:
        return False
    excess = (_r2(markers, first, further) - _r2(markers, first, other))[apart]
    excess = np.bincount(region, excess) / sizes
    chance = _LEAST_Z * excess.std() / np.sqrt(len(excess))
    return bool(excess.mean() > max(chance, _LEAST_LINKED_CHI2 / markers.codes.shape[1]))


def _pairs_across(markers: Markers, distance: int, most: int) -> tuple[Ints, Ints]:
    place = (markers.chromosome.astype(np.int64) << 42) + markers.pos
    further = place.searchsorted(place + distance, side="right").clip(max=len(place) - 1)
    first = np.flatnonzero(
        (markers.chromosome[further] == markers.chromosome) & (place[further] > place + distance)
    )
    first = first[:: max(1, -(-len(first) // most))]
    return first, further[first]


def _r2(markers: Markers, first: Ints, second: Ints) -> Floats:
    return np.mean(markers[first].standardised() * markers[second].standardised(), axis=1) ** 2


def _unlinked_halves(markers: Markers) -> tuple[Bools, Bools] | None:
    """Two sets of chromosomes, or where one chromosome has most of the markers, its two ends."""
    if len(markers) < 2 * _FEWEST_MARKERS:
        return None
    sizes, totals = np.bincount(markers.chromosome), [0, 0]
    side = np.zeros(len(sizes), bool)
    for chromosome in np.argsort(-sizes, kind="stable"):
        side[chromosome] = totals[1] < totals[0]
        totals[int(side[chromosome])] += sizes[chromosome]
    if min(totals) >= max(_SMALLEST_HALF * len(markers), _FEWEST_MARKERS):
        return side[markers.chromosome], ~side[markers.chromosome]
    on_largest = markers.chromosome == sizes.argmax()
    left, right = np.quantile(markers.pos[on_largest], [_END_SHARE, 1 - _END_SHARE])
    margin = max(0, _UNLINKED_BP - (right - left)) / 2
    ends = on_largest & (markers.pos <= left - margin), on_largest & (markers.pos >= right + margin)
    return ends if min(end.sum() for end in ends) >= max(_FEWEST_MARKERS, sizes.max() / 5) else None


def _span(markers: Markers) -> int:
    """The bases that the markers cover. A gap, or a chromosome's start, counts for little."""
    gaps = np.where(np.diff(markers.chromosome) == 0, np.diff(markers.pos), _CONTIG_BP)
    return int(np.minimum(gaps, _CONTIG_BP).sum())


def _agreement(first: Floats, second: Floats, basis: Floats) -> tuple[float, float]:
    """The product of two kinships, each less the identity, among the m adjusted directions."""
    m = len(basis) - basis.shape[1]
    halves = [half - half @ basis @ basis.T for half in (first, second)]
    a, b = (half * np.sqrt(m / max(float(np.vdot(half, half)), 1e-12)) for half in halves)
    if len(basis) <= max(len(a), len(b)):
        a, b = a.T @ a, b.T @ b
        products = [np.sum(x * y, dtype=float) for x, y in ((a, b), (a, a), (b, b))]
    else:  # the same traces from the smaller side
        products = [np.sum((x @ y.T) ** 2, dtype=float) for x, y in ((a, b), (a, a), (b, b))]
    shared, own_a, own_b = (float(product) - m for product in products)
    return shared / m, shared * m / np.sqrt(2 * max(own_a * own_b, 1e-12))


def _ancestry(first: Floats, second: Floats) -> Floats | None:
    """The leading principal axes of one half that also carry much of the other half's variance."""
    axes = first[:: -(-len(first) // _AXES)].T
    for _ in range(_AXIS_ROUNDS):
        axes = np.linalg.qr(first.T @ (first @ axes))[0]
    along = second @ axes
    variances, turn = np.linalg.eigh(along.T @ along)
    shared = variances / second.size > max(_LEAST_AXIS_SHARE, _LEAST_AXIS_SAMPLES / len(axes))
    if not shared.any():
        return None
    axes = axes @ turn[:, shared]
    both = first.T @ (first @ axes) + second.T @ (second @ axes)
    return np.linalg.qr(both.astype(float))[0].T


def _identical(first: Floats, second: Floats) -> Ints:
    """For each sample, the first whose genotypes are its own but for errors, in both halves."""
    both = np.vstack([first, second])
    few, first, second = map(
        _unit_columns, (both[:: len(both) // _SCREENING_MARKERS], first, second)
    )
    same = np.arange(both.shape[1])
    for start in range(0, len(same), _SAMPLES_AT_ONCE):
        alike = few[:, start : start + _SAMPLES_AT_ONCE].T @ few > _SCREENED
        for later, earlier in zip(*np.nonzero(np.tril(alike, start - 1)), strict=True):
            later += start
            if same[later] == later and all(
                half[:, later] @ half[:, earlier] > _IDENTICAL for half in (first, second)
            ):
                same[later] = same[earlier]
    return same


def _unit_columns(values: Floats) -> Floats:
    return values / np.maximum(np.sqrt(np.einsum("ij,ij->j", values, values)), 1e-6)
