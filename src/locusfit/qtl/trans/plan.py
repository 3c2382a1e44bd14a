"""What a trans scan does, fixed by the data and the options alone."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from locusfit.errors import InputError, counted
from locusfit.io.chromosomes import chromosome_key
from locusfit.io.genotypes.source import BIN_BP
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis, VariantType
from locusfit.qtl.engine.kinship import Kinship
from locusfit.qtl.engine.permutations import Permutations
from locusfit.qtl.engine.planning import plan_scan
from locusfit.qtl.engine.relatedness import DISTANT_BP
from locusfit.qtl.engine.shapes import FEWEST_SAMPLES
from locusfit.qtl.options import WHOLE_CHROMOSOME, TransOptions
from locusfit.qtl.study.regions import variant_regions, variants_per_region
from locusfit.qtl.study.study import Study
from locusfit.qtl.trans.genome import GenomeAxis
from locusfit.qtl.trans.hotspots import Binning, JointPermutations
from locusfit.qtl.trans.null_groups import FEWEST_VARIANTS, plan_null_groups
from locusfit.qtl.trans.phenotypes import PreparedPhenotypes

MOST_ROWS = 10**9
_CALLS_PER_ROW = 64  # a row of results weighs on a chunk's size as this many genotypes do

# Where more regions than this are small, those are packed. Both sizes are shares of a full chunk.
_MOST_SMALL_REGIONS, _SMALL, _PACK = 50, 1 / 16, 1 / 4
_NULL_RUNS = 512  # a null then has at most 0.4% more variants than its gene


@dataclass(frozen=True)
class TransChunk:
    """The `size` variants of one kind that start in some `regions`: a part of one chromosome, or
    a run of small contigs. Each has the source's name, and its first and last base."""

    variant_type: VariantType
    regions: tuple[tuple[str, int, int], ...]
    size: int


class PreparedAnalysis:
    """What one analysis needs in every chunk. `cis` has a region for each row of the study.

    Nulls leave out whole runs of `null_run` variants. `coarse_null` allows them rounded values.
    """

    def __init__(self, plan: "TransPlan", analysis: Analysis, workers: Workers) -> None:
        study, options = plan.study, plan.options
        self.analysis, self.axis = analysis, GenomeAxis(analysis.variants)
        self.chromosomes = self.axis.chromosomes_of(study.phenotypes)
        self.cis = self.axis.regions(study.phenotypes, plan.cis_reach)
        self.genes = PreparedPhenotypes.prepare(study, options, analysis, workers)
        self.groups = plan_null_groups(analysis, self.genes, options)
        self.permutations = Permutations.of(analysis, options)
        self.null_run = max(1, self.axis.fewest_outside(self.cis[self.genes.rows]) // _NULL_RUNS)
        self.coarse_null = (
            analysis.variant_type == "snp"
            and len(analysis.samples) >= FEWEST_SAMPLES
            and analysis.variants.total >= FEWEST_VARIANTS
        )
        self.joint = None
        if analysis.null_model is not None and self.genes.phenotypes and plan.binning.permutations:
            self.joint = JointPermutations(
                self.genes, analysis, analysis.null_model, plan.binning, options.seed
            )


class TransPlan:
    """Small when pickled: each process prepares the phenotypes for itself, once.

    `cis_reach` is `--exclude-cis`, or what suits the study where that is not given.
    """

    def __init__(self, study: Study, options: TransOptions, analyses: Sequence[Analysis]) -> None:
        self.study, self.options, self.analyses = study, options, analyses
        linked = any(each.relatedness and each.relatedness.has_distant_linkage for each in analyses)
        suitable = WHOLE_CHROMOSOME if linked else DISTANT_BP
        self.cis_reach = suitable if options.exclude_cis is None else options.exclude_cis
        self.chunks = _chunks(study, options, analyses)
        self.binning = Binning.choose(study, options, len(self.chunks))
        self._prepared: list[PreparedAnalysis] = []
        self._lock = threading.Lock()

    @classmethod
    def of(cls, study: Study, options: TransOptions, workers: Workers) -> Self:
        analyses = plan_scan(study, options, workers)
        genes = int(study.phenotypes["selected"].sum())
        pairs = genes * sum(each.variants.total for each in analyses if each.null_model is not None)
        if pairs * options.pval > MOST_ROWS:
            raise InputError(
                f"--pval {options.pval:g} would write about {pairs * options.pval:,.0f} of "
                f"{counted(pairs, 'pair')} by chance alone, and the limit is {MOST_ROWS:,}. Lower "
                f"--pval below {MOST_ROWS / pairs:.2g}, or keep fewer phenotypes with --region."
            )
        return cls(study, options, analyses)

    def __reduce__(self) -> tuple[Any, ...]:
        return TransPlan, (self.study, self.options, self.analyses)

    def prepared(self, workers: Workers) -> list[PreparedAnalysis]:
        with self._lock:
            if not self._prepared:
                self._prepared = [
                    PreparedAnalysis(self, analysis, workers) for analysis in self.analyses
                ]
        return self._prepared


def _chunks(study: Study, options: TransOptions, analyses: Sequence[Analysis]) -> list[TransChunk]:
    rows_per_variant = options.pval * int(study.phenotypes["selected"].sum()) * len(analyses)
    load = max(len(study.samples), int(_CALLS_PER_ROW * rows_per_variant))
    chunks = []
    for kind, source in {each.variant_type: each.variants.source for each in analyses}.items():
        regions = {
            (chrom, start, end): int(
                source.variant_counts[chrom][start // BIN_BP : end // BIN_BP + 1].sum()
            )
            for chrom, start, end in variant_regions(source, load)
        }
        kinships = [each.kinship for each in analyses if each.variant_type == kind and each.kinship]
        chunks += _packed(kind, regions, variants_per_region(load), kinships)
    return chunks


def _packed(
    kind: VariantType, regions: dict[tuple[str, int, int], int], full: int, kinships: list[Kinship]
) -> list[TransChunk]:
    """The contigs of a pack leave the same part out of each kinship, and so share null models."""
    packing = sum(size <= _SMALL * full for size in regions.values()) > _MOST_SMALL_REGIONS
    packs: list[list[tuple[str, int, int]]] = []
    room, parts_before = 0.0, None
    for region, size in regions.items():
        parts = [kinship.part_of(chromosome_key(region[0])) for kinship in kinships]
        small = packing and size <= _SMALL * full
        if not small or size > room or parts != parts_before:
            packs.append([])
            room = _PACK * full * small
        packs[-1].append(region)
        room, parts_before = room - size, parts
    return [TransChunk(kind, tuple(pack), sum(regions[each] for each in pack)) for pack in packs]
