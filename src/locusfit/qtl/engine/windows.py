"""Sets many phenotypes against their windows of one design, in one pass over its variants."""

from collections.abc import Sequence

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.kernels import variant_rows
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import Gram
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel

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
    rows), and the variants' variances where its null model is not the design's own.

    Either all of the phenotypes lack some of the design's samples, or none does.
    """
    if design.programs and all(y.null_model is design.null_model for y in phenotypes):
        found = design.programs.dots(np.array([y.residual for y in phenotypes]), windows, workers)
        return [(own[None], None) for own in found]
    wanted = np.zeros(len(design.sites), bool)
    for rows in windows:
        wanted[rows] = True
    place, terms = np.cumsum(wanted) - 1, design.gram.terms
    first, last = place[[[rows[0] for rows in windows], [rows[-1] for rows in windows]]]
    samples = len(design.null_model.columns)
    gapped = len(phenotypes[0].residual) < samples
    residuals = np.array([y.null_model.widened(y.residual, samples) for y in phenotypes])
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
        sums = _gapped_sums if gapped else _block_sums
        products, found = sums(design, rows, [models[k] for k in here], residuals[here])
        for own, (k, offset) in enumerate(zip(here.tolist(), first[here].tolist(), strict=True)):
            low, high = max(start, offset), min(stop, offset + sizes[k])
            source, target = slice(low - start, high - start), slice(low - offset, high - offset)
            dots[k][:, target] = products[:, own, source]
            if k in grams:
                grams[k].fill(target, found[own][source])

    workers.map(measure, design.blocks(np.flatnonzero(wanted), 4 if grams else 1))
    sums: list[Sums] = []
    for k, rows in enumerate(windows):
        kept = slice(None) if len(rows) == sizes[k] else place[rows] - first[k]
        sums.append((dots[k][:, kept], grams[k][kept] if k in grams else None))
    return sums


def _block_sums(
    design: VariantDesign, rows: Ints, models: Sequence[NullModel], residuals: Floats
) -> tuple[Floats, list[Gram]]:
    columns = design.columns(rows)
    products = np.array([residuals @ column.T for column in columns])
    if models[0] is design.null_model:
        return products, []
    distinct = list(dict.fromkeys(models))
    found = dict(zip(distinct, distinct[0].grams(distinct, columns), strict=True))
    return products, [found[model] for model in models]


def _gapped_sums(
    design: VariantDesign, rows: Ints, models: Sequence[NullModel], residuals: Floats
) -> tuple[Floats, list[Gram]]:
    """The products of some rows with phenotypes' residuals (0 in the gaps), and their variances.

    A variant that fails the filters in a phenotype's samples gets a variance of 0 there.
    """
    assert design.recoder is not None
    main, samples = design.coded.main, residuals.shape[1]
    gaps = ~np.array([model.observed(samples) for model in models])
    values = main.values[rows]
    classes, total = variant_rows.tally_without(np.ascontiguousarray(values.T), main.missing, gaps)
    called, passes = classes.sum(0), design.recoder.passes(classes, total)
    columns = [main.centred(rows)]
    if (samples - gaps.sum(1) > called.T).any():
        # A missing call takes the mean of the phenotype's own samples, which a second column adds.
        columns.append((np.isnan(values) | (values == main.missing)).astype(float))
    distinct = list(dict.fromkeys(models))
    found = dict(zip(distinct, distinct[0].grams(distinct, columns), strict=True))
    dots = residuals @ columns[0].T
    after = np.array([found[model].after for model in models])
    if len(columns) == 2:
        shift = total / np.maximum(called, 1) - main.mean[rows]
        dots += shift * (residuals @ columns[1].T)
        cross = np.array([found[model].cross for model in models])
        after = after[..., :1] + (shift * (2 * cross + shift * after[..., 1]))[..., None]
    after *= passes[..., None]
    before = found[models[0]].before[:, :1]
    return dots[None], [Gram(before, own, own[:, 0]) for own in after]
