"""Fits lead variants again: on other values, in other samples, or to look at their residuals."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.genotypes.reading import as_floats
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.coding import Verdict
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.options import ScanOptions
from locusfit.qtl.study.study import Study


@dataclass(frozen=True)
class LeadFit:
    """One lead's fit, sample by sample. `samples` are indices in the study.

    `genotype` counts the effect allele, with NaN for missing. `terms` are the model's centred
    `columns` times their coefficients; `explained` is their sum and `adjusted` the phenotype, each
    less its covariates' part. `r2` is None, and the terms are 0, where too few carry the variant.
    """

    phenotype: AdjustedPhenotype
    samples: Ints
    genotype: Floats
    swapped: bool
    terms: Floats
    coefficients: Floats
    columns: Floats
    adjusted: Floats
    explained: Floats
    r2: float | None
    mlog10p: float | None


@dataclass(frozen=True)
class Refit:
    """The `pairs` at these `places` among the leads, with their `genotypes` as they were read."""

    places: Ints
    pairs: Pairs
    samples: Ints
    genotypes: Floats

    def by_sample(self) -> Iterator[LeadFit]:
        design, fits, length = self.pairs.design, self.pairs.fits, self.pairs.lengths
        columns, tested = (
            np.array(design.columns(self.pairs.rows)),
            design.verdict == Verdict.TESTED,
        )
        coefficients = fits.coefficients * length * tested
        terms = columns * coefficients[:, :, None]
        explained = design.null_model.residuals(terms.sum(0))
        adjusted = design.null_model.residuals(np.array([y.values for y in self.pairs.phenotypes]))
        mlog10p, genotypes = fits.statistics(length)["mlog10p"], as_floats(self.genotypes)
        for k, swapped in enumerate(design.coded.swapped.tolist()):
            yield LeadFit(
                phenotype=self.pairs.phenotypes[k],
                samples=self.samples,
                genotype=(2 - genotypes[k] if swapped else genotypes[k]).astype(float),
                swapped=swapped,
                terms=terms[:, k],
                coefficients=coefficients[:, k],
                columns=columns[:, k],
                adjusted=adjusted[k],
                explained=explained[k],
                r2=float(fits.r2[k]) if tested[k] else None,
                mlog10p=float(mlog10p[k]) if tested[k] else None,
            )


def refit_leads(
    analysis: Analysis,
    options: ScanOptions,
    leads: pl.DataFrame,
    phenotypes: Mapping[int, AdjustedPhenotype],
    workers: Workers,
) -> Iterator[Refit]:
    """Each lead whose `_row` is among the `phenotypes`, in batches that share their samples.

    Leads have `variant_id`, `chrom` and `pos`. A `_swapped` column fixes the counted allele.
    """
    by_part, by_samples = defaultdict(list), defaultdict(list)
    for place, (row, chrom) in enumerate(leads.select("_row", "chrom").rows()):
        if row in phenotypes:
            by_samples[phenotypes[row].null_model.samples_key].append(place)
            by_part[chromosome_key(chrom) if analysis.kinship else None].append((place, row))
    if not by_samples:
        return
    block = analysis.variants.read_sites(leads, analysis.samples, workers)
    modelled: dict[int, AdjustedPhenotype] = {}
    for chrom, members in by_part.items():
        found = analysis.modelled([phenotypes[row] for _, row in members], chrom)
        modelled.update(zip((place for place, _ in members), found, strict=True))
    for places in map(np.array, by_samples.values()):
        own = [modelled[place] for place in places]
        null_model = own[0].null_model.least_squares
        swapped = leads["_swapped"].to_numpy()[places] if "_swapped" in leads.columns else None
        design = VariantDesign.build(analysis, null_model, block, places, options, workers, swapped)
        genotypes = block.values[np.ix_(places, null_model.columns)]
        samples = analysis.samples[null_model.columns]
        yield Refit(places, Pairs.matched(design, own), samples, genotypes)


def fits_by_sample(
    study: Study, analysis: Analysis, options: ScanOptions, leads: pl.DataFrame, workers: Workers
) -> dict[int, LeadFit]:
    """By place among the leads, whatever their allele frequency in this analysis."""
    phenotypes = analysis.adjust(study, leads["_row"].unique().sort(), options)[0]
    refits = refit_leads(analysis, replace(options, maf=0), leads, phenotypes, workers)
    return {
        place: fit
        for refit in refits
        for place, fit in zip(refit.places.tolist(), refit.by_sample(), strict=True)
    }
