"""The kinship of an analysis's samples, without the chromosome that is being tested."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.qtl.engine.households import CLOSE_KIN, correlations, find_households
from locusfit.qtl.engine.mixed_model import Spectra, Spectrum
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.study.markers import Markers

WHOLE_GENOME = -1
_MOST_PARTS, _FEWEST_PARTS = 24, 4
_SPECTRA_BYTES = 1_000_000_000  # past this, chromosomes are left out a few at a time
_WORKING_BYTES, _BYTES_PER_PAIR = 4_000_000_000, 56  # of the eigendecompositions in progress
# A larger chromosome stays in: the few others would say too little about the rest of the genome.
_LARGEST_LEFT_OUT = 0.15  # of the markers
_MARKERS_AT_ONCE = 4096
_LARGEST_FAMILY = 0.1
_LITTERS_OF_A_COLONY = 30
_BETWEEN_HOUSEHOLDS, _SHARED_ENVIRONMENT = 0.6, 0.25  # of K there, and of its mean diagonal


class Kinship:
    """A given matrix, or one made of markers. Each part of the genome is left out of it in turn.

    It is small when pickled: each process makes the matrices that it needs, once.
    """

    def __init__(
        self,
        source: Markers | Floats,
        null_model: NullModel,
        donors: Ints,
        aliases: Mapping[str, str],
        expected: Sequence[str] = (),
        linked: bool = False,
    ) -> None:
        """`aliases` gives the markers' key of a chromosome that the phenotypes name otherwise.

        `expected` are the chromosomes that will be tested, in order. With `linked`, linkage
        reaches over megabases.
        """
        self.source, self.null_model, self.donors = source, null_model, donors
        self._aliases, self._expected, self._linked = aliases, expected, linked
        self.parts = _parts(source) if isinstance(source, Markers) else {}
        self._spectra: dict[int, Spectra] = {}
        self._locks = {part: threading.Lock() for part in (WHOLE_GENOME, *self.parts.values())}
        self._room = threading.Semaphore(
            max(1, _WORKING_BYTES // (_BYTES_PER_PAIR * len(donors) ** 2))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        rest = self._aliases, self._expected, self._linked
        return Kinship, (self.source, self.null_model, self.donors, *rest)

    def part_of(self, chrom: str | None) -> int:
        """The part that is left out when this chromosome, given by its key, is tested."""
        return self.parts.get(self._aliases.get(chrom or "", chrom or ""), WHOLE_GENOME)

    def spectra(self, part: int) -> Spectra:
        """A thread that would wait for another to make it makes one of the next ones meanwhile."""
        for other in () if part in self._spectra else (part, *map(self.part_of, self._expected)):
            if other not in self._spectra and self._make(other, wait=False):
                break
        if part not in self._spectra:
            self._make(part, wait=True)
        return self._spectra[part]

    def _make(self, part: int, wait: bool) -> bool:
        """False if another thread is making it."""
        if not self._locks[part].acquire(wait):
            return False
        try:
            if part not in self._spectra:
                with self._room:
                    self._spectra[part] = Spectra(
                        Spectrum(form, self.null_model, self.donors) for form in self._forms(part)
                    )
            return True
        finally:
            self._locks[part].release()

    def matrix(self, part: int = WHOLE_GENOME) -> Floats:
        """Up to a factor."""
        if not isinstance(self.source, Markers):
            return self.source
        left_out = [self.parts.get(name) == part for name in self.source.names]
        return self._total - _products(self.source[np.array(left_out)[self.source.chromosome]])

    def _forms(self, part: int) -> Iterator[Floats]:
        """K, and among close kin also a form in which households share more than their genes.

        Between households, K is largely chance. That predicts a genetic background but not a
        shared environment, for which REML would then settle on too low a resemblance of kin.
        """
        yield (kinship := self.matrix(part))
        if (labels := self.households) is not None:
            within = kinship + _SHARED_ENVIRONMENT * np.diag(kinship).mean()
            yield np.where(labels == labels[:, None], within, _BETWEEN_HOUSEHOLDS * kinship)

    @cached_property
    def households(self) -> Ints | None:
        """None without close kin, and for a given matrix, which is used as it is.

        A colony, whose many litters descend from a few founders, keeps the standard model too:
        its kinship between litters is descent and not chance.
        """
        if not isinstance(self.source, Markers):
            return None
        labels = find_households(self._total, self.donors)
        colony = self._linked and labels is not None and len(set(labels)) >= _LITTERS_OF_A_COLONY
        return None if colony else labels

    @cached_property
    def _total(self) -> Floats:
        assert isinstance(self.source, Markers)
        return _products(self.source)

    @cached_property
    def families(self) -> Ints:
        """A label for each sample. Close kin share one, as far as no family grows too large."""
        from scipy.sparse.csgraph import connected_components

        alike = correlations(self.matrix())
        same_donor = self.donors == self.donors[:, None]
        for least in np.arange(CLOSE_KIN, 1.05, 0.05):
            labels = connected_components((alike > least) | same_donor, directed=False)[1]
            if np.bincount(labels).max() <= _LARGEST_FAMILY * len(labels):
                break
        return labels


def _products(markers: Markers) -> Floats:
    total = np.zeros((markers.codes.shape[1],) * 2)
    for first in range(0, len(markers), _MARKERS_AT_ONCE):
        values = markers[first : first + _MARKERS_AT_ONCE].standardised()
        total += values.T @ values
    return total


def _parts(markers: Markers) -> dict[str, int]:
    """A part for each chromosome or, where they are many or the samples are, for a run of them."""
    sizes, samples = (
        np.bincount(markers.chromosome, minlength=len(markers.names)),
        markers.codes.shape[1],
    )
    most = min(max(_SPECTRA_BYTES // (8 * samples**2), _FEWEST_PARTS), _MOST_PARTS)
    part, named = np.arange(len(sizes)), np.flatnonzero(sizes)
    if len(named) > most:
        named = np.arange(len(sizes))
        part = (np.cumsum(sizes) - (sizes + 1) // 2) * most // (len(markers) + 1)
    return {
        markers.names[k]: int(part[k])
        for k in named
        if sizes[k] <= _LARGEST_LEFT_OUT * len(markers)
    }
