"""Rows of `genes.tsv`, joined again to the study that they came from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.io.genotypes.source import VariantBlock
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import fit_rows
from locusfit.qtl.engine.coding import Verdict
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import AdjustedPhenotype
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.study.variants import ABSENT
from locusfit.stats.basis import residuals

Lead = dict[str, Any]  # a row of genes.tsv that has a variant


@dataclass(frozen=True)
class LeadFit:
    """A lead in one analysis. `samples` are indices in the study, and each array follows them.

    `genotype` counts the effect allele, with NaN for missing. `terms` are the model's centred
    columns times their coefficients; `explained` is their sum, less its covariates' part.
    `r2` is None, and the terms are 0, where too few carry the variant.
    """

    trait: AdjustedPhenotype
    samples: Ints
    genotype: Floats
    swapped: bool
    terms: Floats
    coefficients: Floats
    main: Floats
    explained: Floats
    r2: float | None
    mlog10p: float | None


class Leads:
    """Reads the variants of all of these leads in one pass, and fits them on request."""

    def __init__(self, result: ScanResult, leads: Sequence[Lead], workers: Workers) -> None:
        self.result, self.study, self.workers = result, result.study, workers
        self.options = result.options
        self.analyses = result.analyses
        self._leads = leads
        self._row = {name: row for row, name in enumerate(self.study.phenotypes["phenotype_id"])}

    def analysis_of(self, lead: Lead) -> Analysis:
        key = lead.get("population"), lead.get("variant_type", "snp")
        return next(each for each in self.analyses if (each.population, each.variant_type) == key)

    def by_analysis(self, leads: Sequence[Lead]) -> Iterator[tuple[Analysis, list[int]]]:
        places = defaultdict(list)
        for place, lead in enumerate(leads):
            places[self.analysis_of(lead)].append(place)
        yield from places.items()

    def traits(self, analysis: Analysis, leads: Sequence[Lead], **changes: Any) -> list[Any]:
        """Each lead's phenotype as it was tested in this analysis, or None if it was not."""
        options = replace(self.options, **changes)
        rows = [self._row[lead["phenotype_id"]] for lead in leads]
        found = analysis.traits(
            self.study.values, sorted(set(rows)), options.transform, options.test == "spearman"
        )[0]
        return [found.get(row) for row in rows]

    def fits(
        self, analysis: Analysis, leads: Sequence[Lead], swapped: Any = None, **changes: Any
    ) -> list[LeadFit | None]:
        """The run's own model, but for `changes` to its options. `swapped` is for each lead."""
        found: list[LeadFit | None] = [None] * len(leads)
        traits, by_cohort = self.traits(analysis, leads, **changes), defaultdict(list)
        for place, trait in enumerate(traits):
            if trait is not None:
                by_cohort[trait.cohort].append(place)
        if not by_cohort:
            return found
        block, options = self._block(analysis, leads), replace(self.options, maf=0, **changes)
        for cohort, places in by_cohort.items():
            flips = None if swapped is None else np.asarray(swapped)[places]
            design = VariantDesign.build(
                analysis, cohort, block, np.array(places), options, self.workers, flips
            )
            fits = _fitted(analysis, design, block, [traits[place] for place in places])
            for place, fit in zip(places, fits, strict=True):
                found[place] = fit
        return found

    @cached_property
    def _variants(self) -> dict[str, tuple[VariantBlock, Ints, dict[str, int]]]:
        """For each type: the leads' variants, the samples that have that type, and rows by ID."""
        read: dict[str, tuple[VariantBlock, Ints, dict[str, int]]] = {}
        for kind, variants in (("snp", self.study.genotypes), ("cnv", self.study.copy_numbers)):
            own = [lead for lead in self._leads if lead.get("variant_type", "snp") == kind]
            if own and variants is not None:
                wanted = {
                    key: [lead[key] for lead in own] for key in ("variant_id", "chrom", "pos")
                }
                samples = np.flatnonzero(variants.columns != ABSENT)
                rows = {name: row for row, name in enumerate(wanted["variant_id"])}
                read[kind] = variants.read_sites(pl.DataFrame(wanted), samples), samples, rows
        return read

    def _block(self, analysis: Analysis, leads: Sequence[Lead]) -> VariantBlock:
        block, samples, row_of = self._variants[analysis.variant_type]
        rows = np.array([row_of[lead["variant_id"]] for lead in leads])
        cells = np.ix_(rows, samples.searchsorted(analysis.samples))
        haploid = None if block.haploid is None else block.haploid[cells]
        return VariantBlock(block.sites[rows], np.ascontiguousarray(block.values[cells]), haploid)


def _fitted(
    analysis: Analysis,
    design: VariantDesign,
    block: VariantBlock,
    traits: Sequence[AdjustedPhenotype],
) -> Iterator[LeadFit]:
    cohort, columns = design.cohort, np.array(design.columns(np.arange(len(traits))))
    length = np.array([trait.length for trait in traits])
    fits = fit_rows(
        design.form, list(columns), np.array([t.residual for t in traits]), cohort.basis
    )
    tested, w = design.verdict == Verdict.TESTED, fits.weights.T
    coefficients = (fits.dots[0] * w[0] ** 2)[None]
    if len(columns) == 2:
        second = fits.dots[0] * w[1] + fits.dots[1] * w[2]
        coefficients = np.array([coefficients[0] + second * w[1], second * w[2]])
    coefficients = coefficients * length * tested
    terms = columns * coefficients[:, :, None]
    explained = residuals(terms.sum(0), cohort.basis)
    mlog10p = fits.statistics(length)["mlog10p"]
    calls = block.values[np.ix_(design.sites, cohort.columns)]
    genotypes = (
        np.where(calls < 0, np.nan, calls) if calls.dtype == np.int8 else calls.astype(float)
    )
    for k, trait in enumerate(traits):
        swapped = bool(design.coded.swapped[k])
        yield LeadFit(
            trait=trait,
            samples=analysis.samples[cohort.columns],
            genotype=2 - genotypes[k] if swapped else genotypes[k],
            swapped=swapped,
            terms=terms[:, k],
            coefficients=coefficients[:, k],
            main=columns[0, k],
            explained=explained[k],
            r2=float(fits.r2[k]) if tested[k] else None,
            mlog10p=float(mlog10p[k]) if tested[k] else None,
        )
