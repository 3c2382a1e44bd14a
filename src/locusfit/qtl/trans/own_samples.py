"""What becomes of variants in the samples of a gene with gaps: their codes, filters and ranks."""

from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Bools, Floats, Ints
from locusfit.io.genotypes.source import VariantBlock
from locusfit.kernels import variant_rows
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.association import Gram
from locusfit.qtl.engine.coding import (
    CODES,
    code_copy_numbers,
    code_genotypes,
    is_too_rare,
    only,
    recode,
    tally,
)
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.options import ScanOptions

NOT_TESTED = -1  # as a bound on |r|


@dataclass(frozen=True)
class OwnSamples:
    """Codes the `genotypes` that a design of all samples was built on, in fewer samples."""

    analysis: Analysis
    options: ScanOptions
    genotypes: VariantBlock

    def design(self, whole: VariantDesign, rows: Ints, observed: Bools) -> VariantDesign:
        """As `VariantDesign.masked`, for any genetic model and for copy numbers."""
        sites, haploid = whole.sites[rows], self.genotypes.haploid
        values = only(self.genotypes.values[sites], observed)
        if self.analysis.variant_type == "cnv":
            coded = code_copy_numbers(values, self.options)
        else:
            haploid, ploidy = (
                None if haploid is None else haploid[sites],
                self.analysis.variants.source.ploidy,
            )
            coded = code_genotypes(values, haploid, ploidy, self.options)
        places = sites, whole.pos[rows], whole.end[rows]
        return VariantDesign(whole.null_model, coded, *places, Gram.zeros(0, 1))

    def pairs(self, pairs: Pairs) -> Pairs:
        """With each variant coded in its phenotype's samples."""
        return pairs.recoded(self.design)


class RankDrift:
    """The rank of a call is proportional to A + tH, where t follows from the counts of calls."""

    def __init__(self, design: VariantDesign) -> None:
        coded, rows = design.coded, design.tested
        assert coded.rank_weights is not None
        self.calls, self.missing = coded.main.values[rows], coded.main.missing
        classes, (of_count, of_hets) = (
            tally(self.calls)[0],
            coded.rank_weights[rows].T,
        )
        hets = np.sqrt(classes[:, 1] * (1 - classes[:, 1] / classes.sum(1)))
        self.t, self.size = of_hets / of_count, hets * of_count * design.gram.weights[rows, 0]

    def drifts(self, tile: slice, gaps: Bools) -> Floats:
        """Variants by genes: how far each column moves, over its adjusted length."""
        by_sample = np.ascontiguousarray(self.calls[tile].T)
        none, one, two = variant_rows.tally_without(by_sample, self.missing, gaps)[0]
        own_t = (none - two) / np.maximum(none + 2 * one + two, 1)
        return (np.abs(own_t - self.t[tile]) * self.size[tile]).T


class CopyNumberFilters:
    """Leaves to an exact fit each CNV that may have too few carriers in some gene's samples."""

    def __init__(
        self, design: VariantDesign, own_samples: OwnSamples, classes: Ints, most_gaps: int
    ) -> None:
        carriers = np.minimum(design.coded.ma_samples[design.tested], classes.sum(1) // 2)
        self.doubtful = carriers - most_gaps < own_samples.options.min_carriers

    def apply(self, bounds: Floats, observed: Bools) -> None:
        bounds[:, self.doubtful] = 1


class GenotypeFilters:
    """Which tested variants of a design pass in each gene's samples, as `code_genotypes` has it."""

    def __init__(
        self, design: VariantDesign, own_samples: OwnSamples, classes: Ints, most_gaps: int
    ) -> None:
        self.options, self.ploidy = own_samples.options, own_samples.analysis.variants.source.ploidy
        options, coded, rows = self.options, design.coded, design.tested
        called, minor, alleles = classes.sum(1), coded.ma_count[rows], coded.alleles[rows]
        self.doubtful = np.flatnonzero(
            (minor - 1 - self.ploidy * most_gaps < options.maf * alleles)
            | (called - classes.max(1) - most_gaps < options.min_carriers)
            | ((minor + 1 + most_gaps >= alleles / 2) & (options.model in CODES))
        )
        own = own_samples.genotypes[design.sites[rows[self.doubtful]]]
        self.swapped, self.missing = coded.swapped[rows[self.doubtful]], coded.unranked.missing
        tables = {"all": own.values}
        if own.haploid is not None:
            tables["haploid"] = only(own.values, own.haploid)
        for name in ("alt", "ref") if options.model in CODES else ():
            tables[name] = recode(own.values, options.model, np.full(len(own), name == "ref"))
        self.by_sample = {name: np.ascontiguousarray(table.T) for name, table in tables.items()}

    def apply(self, bounds: Floats, observed: Bools) -> None:
        ploidy, options = self.ploidy, self.options
        tallies = {
            name: variant_rows.tally_without(table, self.missing, ~observed)
            for name, table in self.by_sample.items()
        }
        classes, total = tallies["all"]
        called = classes.sum(0)
        alleles, own = ploidy * called, bounds[:, self.doubtful]
        if "haploid" in tallies:
            alleles, total = (
                alleles - tallies["haploid"][0].sum(0),
                total - tallies["haploid"][1] / 2,
            )
        af = total / np.maximum(alleles, 1)
        common = np.where(af > 0.5, classes[ploidy], classes[0])
        if options.model in CODES:
            common = np.where(af > 0.5, tallies["ref"][0].max(0), tallies["alt"][0].max(0))
            own[(af > 0.5) != self.swapped] = 1  # the screen saw the other allele's code
        fails = (called - common < options.min_carriers) | is_too_rare(af, options)
        bounds[:, self.doubtful] = np.where(fails, NOT_TESTED, own)
