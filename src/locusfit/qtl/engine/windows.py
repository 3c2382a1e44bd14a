"""Sets many phenotypes against their windows of one design, in one pass over its variants."""

from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import Gram
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype

Sums = tuple[Floats, Gram | None]


def modelled_sums(
    analysis: Analysis,
    chrom: str,
    design: VariantDesign,
    phenotypes: Sequence[AdjustedPhenotype],
    windows: Sequence[Ints],
    workers: Workers,
) -> list[tuple[AdjustedPhenotype, Sums]]:
    """Each phenotype in the null model that tests it, with its `window_sums` there."""
    modelled = analysis.modelled(phenotypes, chrom)
    sums = window_sums(design, modelled, windows, workers)
    if analysis.kinship is not None and design.form is Form.PRODUCT:
        # A main effect would pass for variance between families, and so inflate tests within them.
        rests = {}
        for plain, own, rows, (dots, gram) in zip(phenotypes, modelled, windows, sums, strict=True):
            assert gram is not None
            lead = np.abs(dots[0] * gram.weights[:, 0]).argmax()
            slope = own.length * dots[0, lead] * gram.weights[lead, 0] ** 2
            rests[plain.row] = own.values - slope * design.columns(rows[[lead]])[0][0]
        judged_by = dict(
            zip(rests, design.null_model.residuals(np.array([*rests.values()])), strict=True)
        )
        modelled = analysis.modelled(phenotypes, chrom, judged_by)
        sums = window_sums(design, modelled, windows, workers)
    return list(zip(modelled, sums, strict=True))


def window_sums(
    design: VariantDesign,
    phenotypes: Sequence[AdjustedPhenotype],
    windows: Sequence[Ints],
    workers: Workers,
) -> list[Sums]:
    """For each phenotype and its ascending rows, none of them empty: the products (columns by
    rows), and the variants' variances where its null model is not the design's own."""
    wanted = np.zeros(len(design.sites), bool)
    for rows in windows:
        wanted[rows] = True
    place, terms = np.cumsum(wanted) - 1, design.gram.terms
    first, last = place[[[rows[0] for rows in windows], [rows[-1] for rows in windows]]]
    residuals = np.array([phenotype.residual for phenotype in phenotypes])
    models = [phenotype.null_model for phenotype in phenotypes]
    sizes = (last + 1 - first).tolist()
    dots = [np.empty((terms, size)) for size in sizes]
    grams = {
        k: Gram.zeros(size, terms)
        for k, size in enumerate(sizes)
        if models[k] is not design.null_model
    }

    def measure(rows: Ints) -> None:
        start, stop = int(place[rows[0]]), int(place[rows[-1]]) + 1
        here = np.flatnonzero((first < stop) & (last >= start))
        columns = design.columns(rows)
        products = np.array([residuals[here] @ column.T for column in columns])
        others = list(dict.fromkeys(models[k] for k in here.tolist() if k in grams))
        found = dict(zip(others, others[0].grams(others, columns), strict=True)) if others else {}
        for own, (k, offset) in enumerate(zip(here.tolist(), first[here].tolist(), strict=True)):
            low, high = max(start, offset), min(stop, offset + sizes[k])
            source, target = slice(low - start, high - start), slice(low - offset, high - offset)
            dots[k][:, target] = products[:, own, source]
            if k in grams:
                grams[k].fill(target, found[models[k]][source])

    workers.map(measure, design.blocks(np.flatnonzero(wanted)))
    sums: list[Sums] = []
    for k, rows in enumerate(windows):
        kept = slice(None) if len(rows) == sizes[k] else place[rows] - first[k]
        sums.append((dots[k][:, kept], grams[k][kept] if k in grams else None))
    return sums
