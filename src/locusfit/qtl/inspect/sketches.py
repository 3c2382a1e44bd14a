"""Sketches of genes: a locus plot and expression by genotype, each in about a kilobyte.

A scan makes them from the windows that it has in hand, so that the page reads no genotype again.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.io.genotypes.reading import as_floats
from locusfit.io.genotypes.source import MISSING_CALL, VariantBlock
from locusfit.kernels import call_bits, locus_plot
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import Fits, Scale
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.inspect.genotype_groups import genotype_groups
from locusfit.qtl.study.study import Study
from locusfit.stats import tails

# `offset` is from the window's first variant, `height` is a share of the lead's -log10 p, and
# `ld` is r² in hundredths, rounded down.
POINT = np.dtype([("offset", "<u4"), ("height", "<u2"), ("ld", "u1")])
FULL_HEIGHT, FULL_OUTLINE = 65535, 255
POINTS_PER_NAME = 8
_POINTS_IN_ALL, _FEWEST_POINTS, _MOST_POINTS = 3_000_000, 96, 480
_PAIRS_AT_ONCE = 500_000
_CURVE_STEPS, _CURVE_END = 1024, 2.45  # the fourth root of -log(1 - r²) at the largest r²


class TestedWindow(NamedTuple):
    """A phenotype's `scores` at some `rows` of a design. `lead` is a place among those, and
    `lead_fit` the test there."""

    phenotype: AdjustedPhenotype
    design: VariantDesign
    rows: Ints
    scores: Floats
    scale: Scale
    lead: int
    lead_fit: Fits


def sketch_table(
    study: Study, analysis: Analysis, block: VariantBlock, windows: Sequence[TestedWindow]
) -> pl.DataFrame:
    """A row for each window, in order. The designs are of the variants in `block`.

    `points` has `POINT` records, the lead first and then by falling height. `names` has the IDs
    of the first few, and `ends` the last bases of CNVs. `outline` has the greatest height of the
    other variants in equal bins from `first` to `last`. `groups` has `GROUP` records.
    """
    alike = defaultdict(list)
    for place, window in enumerate(windows):
        alike[window.design].append(place)
    parts = []
    for places in map(np.array, alike.values()):
        batch = np.cumsum([len(windows[k].rows) for k in places]) // _PAIRS_AT_ONCE
        for some in np.split(places, np.flatnonzero(np.diff(batch)) + 1):
            own = [windows[k] for k in some]
            groups = pl.Series(_groups(study, analysis, block, own), dtype=pl.Binary)
            loci = _loci(analysis, block, own, _most_points(study))
            parts.append(loci.with_columns(groups=groups, _place=some))
    return pl.concat(parts).sort("_place").drop("_place")


def linkage(design: VariantDesign, block: VariantBlock, rows: Ints) -> Floats:
    """The r² of each of `rows[k]` with the first of them: of allele counts, within populations."""
    null_model, values = design.null_model, block.values
    sites = np.where(rows < 0, -1, design.sites[rows])
    if len(null_model.columns) < values.shape[1]:
        values = values[sites.ravel()].take(null_model.columns, axis=1)
        sites = np.where(rows < 0, -1, np.arange(rows.size).reshape(rows.shape))
    if values.dtype == np.int8 and len(null_model.stratum_members) == 1:
        return call_bits.linkage(values, sites)
    members = np.unique(null_model.strata)[:, None] == null_model.strata
    missing = float(MISSING_CALL) if values.dtype == np.int8 else np.nan
    return locus_plot.linkage(values, missing, sites, members / np.sqrt(members.sum(1))[:, None])


def _most_points(study: Study) -> int:
    genes = max(int(study.phenotypes["selected"].sum()), 1)
    return min(max(_POINTS_IN_ALL // genes, _FEWEST_POINTS), _MOST_POINTS)


def _loci(
    analysis: Analysis, block: VariantBlock, windows: Sequence[TestedWindow], most: int
) -> pl.DataFrame:
    design, scales = windows[0].design, [window.scale for window in windows]
    scores = np.concatenate([window.scores for window in windows])
    rows = np.concatenate([window.rows for window in windows])
    edges = np.cumsum([0, *(len(window.rows) for window in windows)])
    leads = edges[:-1] + [window.lead for window in windows]
    pos = block.pos[design.sites]  # a design of several contigs lays them end to end
    places, outline = locus_plot.strongest_visible(scores, rows, edges, leads, pos, most)
    count = (places >= 0).sum(1)
    places = places[:, : count.max()]
    shown = np.where(places < 0, -1, rows[places])
    first, last = pos[rows[edges[:-1]]], pos[rows[edges[1:] - 1]]
    heights = _mlog10p(scores[places], scales)
    top = np.maximum(heights[:, :1], 1e-300)
    points = np.zeros(places.shape, POINT)
    points["offset"] = pos[shown] - first[:, None]
    points["height"] = np.rint(np.minimum(heights / top, 1) * FULL_HEIGHT)
    points["ld"] = linkage(design, block, shown) * 100 + 1e-6
    outline = np.ceil(np.minimum(_mlog10p(outline, scales) / top, 1) * FULL_OUTLINE)
    named = design.sites[shown[:, : most // POINTS_PER_NAME]]
    table = {
        "_row": [window.phenotype.row for window in windows],
        "first": first,
        "last": last,
        "count": count,
        "points": [own[:n].tobytes() for own, n in zip(points, count.tolist(), strict=True)],
        "outline": [own.tobytes() for own in outline.astype(np.uint8)],
        "names": block.sites["variant_id"][named.ravel()].reshape(named.shape).arr.to_list(),
    }
    if analysis.variant_type == "cnv":
        table["ends"] = pl.Series(block.sites["end"].to_numpy()[design.sites[shown]]).arr.to_list()
    return pl.DataFrame(table)


def _mlog10p(scores: Floats, scales: Sequence[Scale]) -> Floats:
    """Each row from its scale's curve, since millions of exact tail areas would cost too much."""
    at = np.sqrt(np.sqrt(-np.log1p(-np.clip(scores, 0, 1 - 1e-15)))) * (_CURVE_STEPS / _CURVE_END)
    place = {scale: k for k, scale in enumerate(dict.fromkeys(scales))}
    curves = np.concatenate([_curve(scale) for scale in place])
    at += np.array([place[scale] for scale in scales])[:, None] * (_CURVE_STEPS + 1)
    below = at.astype(np.intp)
    return curves[below] + (at - below) * np.diff(curves)[below]


@lru_cache(1024)
def _curve(scale: Scale) -> Floats:
    r2 = -np.expm1(-(np.linspace(0, _CURVE_END, _CURVE_STEPS + 1) ** 4))
    return tails.mlog10(scale.log_p(r2))


def _groups(
    study: Study, analysis: Analysis, block: VariantBlock, windows: Sequence[TestedWindow]
) -> list[bytes]:
    leads = Pairs(
        windows[0].design,
        [window.phenotype for window in windows],
        np.arange(len(windows)),
        np.array([window.rows[window.lead] for window in windows]),
        Fits.joined([window.lead_fit for window in windows]),
    ).in_own_samples()
    design, rows = leads.design, leads.rows
    counts = as_floats(block.values[design.sites[rows]].take(design.null_model.columns, axis=1))
    genotype = np.where(design.coded.swapped[rows, None], 2 - counts, counts).astype(float)
    return genotype_groups(study, analysis, leads, genotype)
