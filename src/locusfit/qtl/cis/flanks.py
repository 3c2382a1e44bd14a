"""Tells a peak in a gene's window from the flank of a QTL further along its chromosome.

In a cross, one QTL is linked to variants tens of megabases away, and so makes eGenes there.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.io.genotypes.sites import MAX_POSITION
from locusfit.io.genotypes.source import VariantBlock
from locusfit.qtl.cis.locus import Locus, PhenotypeGroup
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.windows import window_sums
from locusfit.qtl.results import columns
from locusfit.qtl.results.columns import FLANK, LOCAL

_MARKERS = 4000  # on a chromosome
_LOD_DROP = 1.5  # the usual support interval of a QTL
_LINKED_R2 = 0.04
_OWN_SIGNAL_P = 1e-3


def peaks(region: CisRegion, groups: Sequence[PhenotypeGroup]) -> pl.DataFrame:
    """Each group's `peak`, and for a flank the distant variant that explains its lead."""
    analysis, workers = region.analysis, region.workers
    batches = defaultdict(list)
    rows: list[tuple[object, ...]] = []
    for group in groups:
        locus = group.lead_locus
        chrom = region.chrom_of[locus.phenotype.row]
        start, end = locus.start - region.offsets[chrom], locus.end - region.offsets[chrom]
        key = chrom, locus.phenotype.null_model.least_squares
        batches[key].append((replace(locus, start=start, end=end), group.leads[group.strongest]))

    @lru_cache(1)
    def markers(chrom: str) -> VariantBlock:
        step = max(1, int(analysis.variants.count(chrom, 0, MAX_POSITION)) // _MARKERS)
        return analysis.variants.read(chrom, 0, MAX_POSITION, analysis.samples, step)

    for (chrom, null_model), own in batches.items():
        block = markers(chrom)
        sites = np.arange(len(block.values))
        far = VariantDesign.build(analysis, null_model, block, sites, region.options, workers)
        phenotypes = [locus.phenotype for locus, _ in own]
        if not len(far.tested):
            rows += [(phenotype.row, LOCAL, None, None) for phenotype in phenotypes]
            continue
        sums = window_sums(far, phenotypes, [far.tested] * len(own), workers)
        for (locus, lead), (dots, gram) in zip(own, sums, strict=True):
            whole = Locus(locus.phenotype, far, 0, MAX_POSITION, far.tested, dots, gram)
            source = _distant_source(locus, lead, whole)
            place = (None, None) if source is None else block.sites["variant_id", "pos"].row(source)
            rows.append((locus.phenotype.row, LOCAL if source is None else FLANK, *place))
    return pl.DataFrame(rows, columns.typed("_row peak peak_variant_id peak_pos"), orient="row")


def _distant_source(locus: Locus, lead: int, chromosome: Locus) -> int | None:
    """A linked variant outside the window, so much stronger that the window lies outside its
    support interval, and beside which the lead has no effect of its own."""
    far, null_model = chromosome.design, locus.phenotype.null_model
    strength, own = _lod(chromosome, slice(None)), _lod(locus, np.array([lead]))
    pos = far.pos[chromosome.rows]
    stronger = np.flatnonzero(
        (strength > own + _LOD_DROP) & ((pos < locus.start) | (pos > locus.end))
    )
    if not len(stronger):
        return None
    rows, at_lead = chromosome.rows[stronger], locus.columns(np.array([lead]))
    unit = null_model.least_squares.unit_residuals(at_lead[0])[0]
    linked = (far.products(rows, unit)[0, 0] * far.gram.weights[rows, 0]) ** 2 > _LINKED_R2
    if not linked.any():
        return None
    source = rows[linked][strength[stronger[linked]].argmax()]
    given = locus.phenotype.under(null_model.given(far.columns_of(np.array([source]))))
    fits = given.null_model.fit(far.form, at_lead, given.residual[None])
    pval = fits.statistics(np.ones(1))["pval_nominal"][0] if fits.weights[0, 0] else 1
    return None if pval < _OWN_SIGNAL_P else int(source)


def _lod(locus: Locus, places: Ints | slice) -> Floats:
    return -locus.phenotype.null_model.dof / 2 * np.log10(1 - locus.fits(places).r2)
