"""Genome-wide null maxima that leave out each gene's own cis region.

A gene's null is the larger of two running maxima: from the start of the genome up to its region,
and from the end back to it. A running maximum rises only about log(segments) times in each
permutation, so only the rises are kept. A rise has a `track` (twice the number of its permutation,
plus its side), a `value`, and a `key`: how many of the group's region edges it lies beyond.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.kernels.trans_scan import rises
from locusfit.parallel import Workers
from locusfit.qtl.engine.association import Scale
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.gene_level import gene_pvalues
from locusfit.qtl.engine.maxima import SegmentPlan
from locusfit.qtl.engine.mixed_model import MixedModel, Spectra
from locusfit.qtl.engine.permutations import Permutations, rounded
from locusfit.qtl.trans.genome import Spans
from locusfit.qtl.trans.null_groups import NullGroup

_NULL_VALUES = 1 << 19  # held at once for the Beta fit
_SHARED_R2 = 0.01  # between unlinked variants, through the samples' structure
_TYPICAL_HERITABILITY = 0.3  # the null changes little above 0.1


def structured_model(spectra: Spectra | None) -> MixedModel | None:
    """The mixed model to permute under, where that of least squares would be too low.

    Among a few families or crosses, even unlinked variants are correlated. A mixed model takes
    much of that away, and so leaves more independent tests.
    """
    spectrum = spectra[0] if spectra else None
    if spectrum is None or spectrum.eigenvalues.var() < _SHARED_R2 * len(spectrum.eigenvalues):
        return None
    level = int(np.abs(spectrum.h - _TYPICAL_HERITABILITY).argmin())
    return MixedModel(spectrum, level, spectrum.null_model, spectrum.axes[:0].T)


class Segments:
    """A design's tested variants, cut wherever a cis region or a bin starts or ends.

    `spans` has one variant of each segment, which is in the same regions as the others. With
    `coarse`, tables may be rounded to int16, which halves the kernel's time. With a `mixed` model,
    they are taken as its whitened residuals.
    """

    def __init__(
        self,
        design: VariantDesign,
        variants: Spans,
        cis: Spans,
        bins: Ints,
        coarse: bool,
        mixed: MixedModel | None,
        workers: Workers,
    ) -> None:
        opened = np.sort(cis.first).searchsorted(variants.last, side="right")
        closed = np.sort(cis.last).searchsorted(variants.first)
        # Variants are in order of position, so `closed` and the bins only ever rise.
        run = np.cumsum((np.diff(closed, prepend=0) != 0) | (np.diff(bins, prepend=0) != 0))
        _, first, segment = np.unique(
            run * (len(cis.first) + 1) + opened, return_index=True, return_inverse=True
        )
        self.design, self.spans, self.bins = design, variants[first], bins[first]
        self._plan = SegmentPlan(design, design.tested, segment, workers)
        self._coarse = coarse and design.suits_coarse_tables and mixed is None
        own, self._mixing = None, None
        if mixed is not None:
            own = design.weights_under([mixed], workers)[0]
            self._mixing = mixed.whiten_transposed(np.eye(len(mixed.columns))).T.astype(np.float32)
        self._weights = self._plan.weights(design, own)

    def maxima(self, table: Floats, precise: bool = False) -> Floats:
        if self._mixing is not None:
            table = self._mixing @ table
        if self._coarse and not precise:
            table = rounded(table, self.design.null_model)
        return self._plan.maxima(self.design, self._weights, table)


@dataclass(frozen=True)
class Rises:
    track: Ints
    key: Ints
    value: Floats

    def __getitem__(self, chosen: Ints | slice) -> "Rises":
        return Rises(self.track[chosen], self.key[chosen], self.value[chosen])

    @classmethod
    def joined(cls, parts: Iterable["Rises"]) -> Self:
        every = [Rises(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, "f4")), *parts]
        return cls(
            np.concatenate([part.track for part in every]),
            np.concatenate([part.key for part in every]),
            np.concatenate([part.value for part in every]),
        )

    @classmethod
    def of_table(cls, table: pl.DataFrame) -> Self:
        return cls(*(table[name].to_numpy() for name in ("track", "key", "value")))

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"track": self.track, "key": self.key, "value": self.value})

    def merged(self, other: "Rises") -> "Rises":
        """The rises of the larger of the two, in order of track and key."""
        both = Rises.joined([self, other])
        both = both[
            np.argsort(both.track * (both.key.max(initial=0) + 1) + both.key, kind="stable")
        ]
        # Positive floats sort as their bits do, so one running maximum serves every track.
        height = np.maximum.accumulate((both.track << 31) + both.value.view(np.int32))
        both = both[np.flatnonzero(np.diff(height, prepend=-1))]
        moves_on = (np.diff(both.track, append=-1) != 0) | (np.diff(both.key, append=-1) != 0)
        return both[np.flatnonzero(moves_on)]


def group_rises(
    segments: Segments, group: NullGroup, cis: Spans, permutations: Permutations, workers: Workers
) -> Rises:
    """`cis` has the region of every phenotype in the study."""
    own, walks = cis[group.rows], []
    for regions, spans in ((own, segments.spans), (own.mirrored, segments.spans.mirrored)):
        edges = np.unique(regions.first)
        keys = edges.searchsorted(spans.last, side="right")
        order = np.argsort(keys, kind="stable")[: np.count_nonzero(keys < len(edges))]
        walks.append((order, keys[order]))
    if not any(len(order) for order, _ in walks):
        return Rises.joined([])
    # Small groups take turns at the permutations, or the error of a few would move all their genes.
    skipped = group.first // permutations.width if group.permutations < permutations.count else 0

    def scan(batch: int) -> Rises:
        table = group.table(permutations, (skipped + batch) % len(permutations.batches))
        best, parts = segments.maxima(table, precise=group.is_lost_in_rounding), []
        for side, walk in enumerate(walks):
            column, key, value = rises(best, *walk)
            permutation = batch * permutations.width + column
            parts.append(
                Rises(2 * (group.first + permutation) + side, key, value)[
                    permutation < group.permutations
                ]
            )
        return Rises.joined(parts)

    return Rises.joined(workers.map(scan, range(-(-group.permutations // permutations.width))))


def _reaches(found: Rises, group: NullGroup, cis: Spans) -> Ints:
    """Sides by members: the largest key of a rise that is clear of the member's region, or -1."""
    own, reaches = cis[group.rows], []
    for side, regions in enumerate((own, own.mirrored)):
        keys = np.unique(np.r_[-1, found.key[found.track & 1 == side]])
        clear = np.unique(regions.first).searchsorted(regions.first)
        reaches.append(keys[keys.searchsorted(clear, side="right") - 1])
    return np.array(reaches)


def null_maxima(found: Rises, group: NullGroup, reach: Ints) -> Floats:
    """A row of permutations for each column of `reach`, from the group's merged rises."""
    permutation, side = (found.track >> 1) - group.first, found.track & 1
    for_all = found.key <= reach.min(1)[side]
    common = np.zeros(group.permutations, np.float32)
    np.maximum.at(common, permutation[for_all], found.value[for_all])
    null = np.tile(common, (reach.shape[1], 1))
    rest = np.flatnonzero((found.value > common[permutation]) & (found.key <= reach.max(1)[side]))
    member, which = np.nonzero(found.key[rest] <= reach[side[rest]].T)
    np.maximum.at(
        null.ravel(),
        member * group.permutations + permutation[rest][which],
        found.value[rest][which],
    )
    return null


def gene_tests(
    found: Rises,
    groups: Sequence[NullGroup],
    cis: Spans,
    leads: pl.DataFrame,
    loosest: float,
    workers: Workers,
) -> list[pl.DataFrame]:
    """The gene-level columns for the leads of one analysis, with their `_row`."""
    place = np.full(len(cis.first), -1)
    place[leads["_row"].to_numpy()] = np.arange(len(leads))
    score, dof, terms = (
        leads[name].to_numpy() for name in ("_score", "_scale_dof", "_scale_terms")
    )
    parts = []
    for group in groups:
        bounds = found.track.searchsorted([2 * group.first, 2 * (group.first + group.permutations)])
        its, tested = found[slice(*bounds)], place[group.rows] >= 0
        rows = group.rows[tested]
        # Genes that agree in all of these have the same null, which is fitted once.
        kinds = np.c_[_reaches(its, group, cis).T[tested], dof[place[rows]], terms[place[rows]]]
        kinds, which = np.unique(kinds, axis=0, return_inverse=True)
        size = max(1, _NULL_VALUES // group.permutations)
        for k in range(0, len(kinds), size):
            chosen = which // size == k // size
            parts.append((group, its, kinds[k : k + size], rows[chosen], which[chosen] - k))

    def test(part: tuple[NullGroup, Rises, Ints, Ints, Ints]) -> pl.DataFrame:
        group, its, kinds, rows, which = part
        null = null_maxima(its, group, kinds[:, :2].T)
        null[~null.any(1)] = 1  # no variant is left in the group's samples, so nothing is known
        scales = [Scale(*pair) for pair in kinds[:, 2:]]
        for k, scale in enumerate(scales):
            drawn_on = Scale(group.null_model.dof + 1 - scale.terms, scale.terms)
            null[k] = scale.with_equal_p(null[k], drawn_on)
        distrusted = np.full(len(null), group.lopsided)
        tests = gene_pvalues(null, score[place[rows]], scales, loosest, distrusted, which)
        return tests.with_columns(_row=rows)

    return workers.map(test, parts)
