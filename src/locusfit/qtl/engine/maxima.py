"""The largest score of each null permutation among a set of variants.

Variants are planned once, a piece at a time: as sparse differences where those are cheaper,
and otherwise for BLAS. The plan then serves every permutation.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.kernels import coarse, excerpts, maxima, variant_rows
from locusfit.kernels.lanes import LANES
from locusfit.parallel import Workers
from locusfit.qtl.engine import programs as sparse
from locusfit.qtl.engine.association import Scale
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.permutations import Permutations, Tables, coarse_unit

_DENSE_ROWS = 512
_BATCHES_AT_ONCE = 5  # a program's branches become predictable when it is run again at once


@dataclass(frozen=True)
class _Piece:
    """Either `programs` or dense `columns`: one for each channel that the score needs."""

    rows: Ints
    segment: Ints
    signature: Ints
    paired: bool
    programs: tuple[maxima.Program, ...] = ()
    columns: tuple[Floats, ...] = ()

    @cached_property
    def coarse_program(self) -> maxima.Program:
        return coarse.program(self.programs[0])

    def excerpt(self, segment: Ints, samples: int) -> "_Piece":
        """The variants outside segment 0, and those that they are built on."""
        cuts = [excerpts.excerpt(program, samples, segment > 0) for program in self.programs]
        kept = np.logical_or.reduce([segment > 0, *(cut[3] for cut in cuts)])
        programs = tuple((steps[kept], rows, weights) for steps, rows, weights, _ in cuts)
        columns = tuple(column[kept] for column in self.columns)
        labels = self.rows[kept], segment[kept], self.signature[kept]
        return _Piece(*labels, self.paired, programs, columns)


class SegmentPlan:
    """Maxima over each `segment` (numbered from 0) of some `rows` of a design."""

    def __init__(self, design: VariantDesign, rows: Ints, segment: Ints, workers: Workers) -> None:
        self._samples = len(design.null_model.columns)
        self._pieces = _known_pieces(design, rows, segment) or _new_pieces(
            design, rows, segment, workers
        )
        self.segments = max((int(piece.segment.max()) + 1 for piece in self._pieces), default=0)

    def excerpt(self, renumbered: Ints) -> Self:
        """Each segment gets a new number. 0 drops it, and the maxima of 0 mean nothing."""
        renumbered = np.append(renumbered, 0)  # for the variants that were not asked for
        pieces = [piece for piece in self._pieces if renumbered[piece.segment].any()]
        merged = np.concatenate([renumbered[piece.segment] for piece in pieces])
        signature = np.concatenate([piece.signature for piece in pieces])
        distinct = variant_rows.distinct(signature, merged)[0]
        segment = np.zeros_like(merged)
        segment[distinct] = merged[distinct]
        segments = np.split(segment, np.cumsum([len(piece.rows) for piece in pieces[:-1]]))
        part = copy.copy(self)
        part.segments = int(renumbered.max()) + 1
        part._pieces = [
            piece.excerpt(own, self._samples) for piece, own in zip(pieces, segments, strict=True)
        ]
        return part

    def weights(self, design: VariantDesign, own: Floats | None = None) -> list[Floats]:
        """What turns each piece's dot products into r², by the design's weights or `own`."""
        every = design.gram.weights if own is None else own
        return [_weights(design, every[piece.rows], piece) for piece in self._pieces]

    def maxima(
        self, design: VariantDesign, weights: Sequence[Floats], table: Floats, as_r2: bool = False
    ) -> Floats:
        """Blocks of lanes by segments by lanes, on the design's scale or as plain r²."""
        joint = design.form is Form.JOINT and not as_r2
        best = maxima.aligned_zeros(table.shape[1] // LANES, self.segments * (1 + joint), LANES)
        if table.dtype == np.int16:
            self._coarse_maxima(weights, table, coarse_unit(design.null_model), best)
            return best
        tables = table, table
        if (variable := design.null_model.variable) is not None:
            tables = table, table * _standardised(variable).astype(np.float32)[:, None]
        work = maxima.workspace(len(table))
        works = work, work if design.form is Form.SINGLE else maxima.workspace(len(table))
        partial = design.form is Form.PRODUCT
        for piece, weight in zip(self._pieces, weights, strict=True):
            segment = piece.segment
            if joint:  # tests of one term are kept apart, also where covariates took the second
                segment = segment + self.segments * (design.gram.weights[piece.rows, 2] == 0)
            if piece.columns:
                _dense_maxima(piece.columns, table, weight, partial, segment, best)
            elif piece.paired:
                maxima.pair_maxima(piece.programs, tables, works, weight, partial, segment, best)
            else:
                maxima.single_maxima(piece.programs[0], table, work, weight, segment, best)
        if not joint:
            return best
        two_terms, one_term = np.split(best, 2, axis=1)
        one_term = design.scale.approximate_score_of(one_term, Scale(design.dof, 1))
        return np.maximum(two_terms, one_term, dtype=np.float32, order="C")

    def _coarse_maxima(
        self, weights: Sequence[Floats], table: Floats, unit: float, best: Floats
    ) -> None:
        sizes = maxima.aligned_zeros(len(best) // 2, self.segments, LANES).view(np.int16)
        work = maxima.workspace(len(table)).view(np.int16)
        for piece, weight in zip(self._pieces, weights, strict=True):
            if piece.columns:
                scaled = table.astype(np.float32) * np.float32(unit)
                _dense_maxima(piece.columns, scaled, weight, False, piece.segment, best)
            else:
                gains = coarse.gains(weight, unit)
                coarse.maxima(piece.coarse_program, table, work, gains, piece.segment, sizes)
        coarse.merge(sizes, best)


class WindowPlan:
    """Maxima over regions that may overlap. The variants between two edges are scanned once."""

    def __init__(self, design: VariantDesign, windows: Ints, workers: Workers) -> None:
        starts, ends = windows.T
        rows = design.window(int(starts.min()), int(ends.max()))
        # Two variants are in the same windows if the same edges lie on each side of them.
        opened = np.sort(starts).searchsorted(design.end[rows], side="right")
        closed = np.sort(ends).searchsorted(design.pos[rows])
        rows, place = rows[opened > closed], (opened * (len(ends) + 1) + closed)[opened > closed]
        _, first, segment = np.unique(place, return_index=True, return_inverse=True)
        self._holds = design.overlaps(rows[first], starts, ends)
        self._plan = SegmentPlan(design, rows, segment, workers)

    def excerpt(self, windows: Sequence[int]) -> Self:
        """The plan of some of the windows."""
        holds = self._holds[windows]
        # Neighbouring segments merge where these windows do not tell them apart.
        begins = np.r_[True, (holds[:, 1:] != holds[:, :-1]).any(0)] & holds.any(0)
        part = copy.copy(self)
        part._holds = np.c_[np.zeros(len(holds), bool), holds[:, begins]].copy(order="C")
        part._plan = self._plan.excerpt(begins.cumsum() * holds.any(0))
        return part

    def maxima(
        self,
        design: VariantDesign,
        permutations: Permutations,
        tables: Tables,
        workers: Workers,
        batches: range | None = None,
        own_weights: Floats | None = None,
    ) -> Floats:
        """Windows by permutations, in all of their batches or in a run of them."""
        weights, width = self._plan.weights(design, own_weights), permutations.width
        batches = batches or permutations.batches
        out = np.empty((len(self._holds), len(batches) * width), np.float32)
        ends, segments = np.r_[0, self._holds.sum(1).cumsum()], self._holds.nonzero()[1].copy()

        def scan(place: int) -> None:
            table = np.hstack([tables(k) for k in batches[place : place + _BATCHES_AT_ONCE]])
            best = self._plan.maxima(design, weights, table)
            maxima.window_maxima(best, ends, segments, out, place * width // LANES)

        workers.map(scan, range(0, len(batches), _BATCHES_AT_ONCE))
        return out[:, : permutations.count - batches[0] * width]


def _known_pieces(design: VariantDesign, rows: Ints, segment: Ints) -> list[_Piece]:
    """From the design's own programs, unless those take twins in two segments for one.

    Their other variants are in one more segment.
    """
    known = design.programs
    if known is None:
        return []
    own = np.full(len(known.twin), segment.max(initial=-1) + 1)
    own[rows] = segment
    if (own != own[known.twin]).any():
        return []
    return [_Piece(x.rows, own[x.rows], x.signature, False, (x.program,)) for x in known.pieces]


def _new_pieces(design: VariantDesign, rows: Ints, segment: Ints, workers: Workers) -> list[_Piece]:
    """Identical variants in a segment have identical scores, so one stands for all."""
    main, signature = design.coded.main, sparse.signatures(design.coded.main, rows)
    distinct = variant_rows.distinct(signature, segment)[0]
    distinct = distinct[sparse.encoding_order(main, rows[distinct])]
    rows, segment, signature = rows[distinct], segment[distinct], signature[distinct]
    paired = np.full(len(rows), design.form is not Form.SINGLE)
    if design.coded.has_dominance is not None:
        paired = design.coded.has_dominance[rows]
    kind = paired.astype(int)
    if main.values.dtype != np.int8:  # mostly fractional variants go to BLAS, apart from the rest
        most = main.values.shape[1] // sparse.DENSE_ADVANTAGE
        kind += 2 * (variant_rows.count_fractions(main.values, rows) > most)

    def plan(part: Ints) -> _Piece:
        bare = _Piece(rows[part], segment[part], signature[part], bool(paired[part[0]]))
        return _planned(bare, design)

    parts = [part for k in range(4) for part in sparse.pieces_of(np.flatnonzero(kind == k))]
    return workers.map(plan, parts)


def _planned(piece: _Piece, design: VariantDesign) -> _Piece:
    coded, rows = design.coded, piece.rows
    programs = [sparse.encode(coded.main, rows)]
    if piece.paired:
        programs.append(
            programs[0] if coded.heterozygous is None else sparse.encode(coded.heterozygous, rows)
        )
    if all(len(steps) for steps, _, _ in programs):
        return replace(piece, programs=tuple(programs))
    terms = design.gram.terms if piece.paired else 1
    columns = np.empty((terms, len(rows), len(design.null_model.columns)), np.float32)
    for block in design.blocks(np.arange(len(rows))):
        for term, column in enumerate(design.columns(rows[block])[:terms]):
            columns[term, block] = column
    return replace(piece, columns=tuple(columns))


def _standardised(variable: Floats) -> Floats:
    return (variable - variable.mean()) / variable.std()


def _weights(design: VariantDesign, weights: Floats, piece: _Piece) -> Floats:
    coded = design.coded
    if max(len(piece.programs), len(piece.columns)) == 1:
        return (weights[:, 0] ** 2).astype(np.float32)
    mix = np.zeros((len(weights), 4))
    if coded.rank_weights is not None:
        mix[:, :2] = weights * coded.rank_weights[piece.rows]
    else:
        mix[:, [0, 2, 3]] = weights
    if piece.programs:
        mix[:, ::2] *= coded.main.sign[piece.rows, None]
        if design.null_model.variable is not None:
            mix[:, 3] *= coded.main.sign[piece.rows] * design.null_model.variable.std()
    return mix.astype(np.float32)


def _dense_maxima(
    columns: Sequence[Floats],
    table: Floats,
    weights: Floats,
    partial: bool,
    segment: Ints,
    best: Floats,
) -> None:
    for first in range(0, len(segment), _DENSE_ROWS):
        block = slice(first, first + _DENSE_ROWS)
        dots, scale = columns[0][block] @ table, weights[block]
        if len(columns) == 2:
            u, v = (
                dots * scale[:, :1],
                dots * scale[:, 2:3] + columns[1][block] @ table * scale[:, 3:],
            )
            dots = v / np.sqrt(np.maximum(1 - u * u, 1e-6)) if partial else np.sqrt(u * u + v * v)
            scale = np.ones(len(dots), np.float32)
        maxima.dense_maxima(dots, scale, segment[block], best)
