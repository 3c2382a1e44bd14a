"""Splits a study into the analyses that one scan serves, and chooses each one's null model."""

from dataclasses import dataclass, replace

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.errors import InputError, counted
from locusfit.io.chromosomes import chromosome_key
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.count_model import Unadjusted
from locusfit.qtl.engine.kinship import Kinship
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.engine.relatedness import Relatedness
from locusfit.qtl.options import PreparationOptions, ScanOptions, fits_counts
from locusfit.qtl.study.components import (
    FactorChoice,
    ancestry_markers,
    expression_components,
    principal_components,
)
from locusfit.qtl.study.markers import Markers
from locusfit.qtl.study.study import POOLED, Study
from locusfit.qtl.study.variants import ABSENT, AlignedVariants

MOST_MIXED_SAMPLES = 15_000
_CHECK_MARKERS, _FEWEST_CHECK_MARKERS, _CHECK_VALUES, _CHECK_REGIONS = 6_000, 2_500, 10**8, 48
_KINSHIP_MARKERS, _MARKERS_PER_SAMPLE, _KINSHIP_REGIONS = 40_000, 12, 1_000


def plan_scan(study: Study, options: ScanOptions, workers: Workers) -> list[Analysis]:
    if options.model != "additive" and study.genotypes.source.ploidy == 1:
        raise InputError(f"The genotypes are haploid, so --model {options.model} does not apply.")
    return plan_analyses(
        study, options, workers, 1 + (options.model == "genotypic" or study.variable is not None)
    )


def plan_analyses(
    study: Study, options: PreparationOptions, workers: Workers, terms: int = 1, fewest: int = 0
) -> list[Analysis]:
    """Each context; or each population and then all pooled, against SNPs and then CNVs."""
    chooser = _ModelChooser(study, options, workers)
    first, donor = study.genotypes.donors
    markers = ancestry_markers(study.genotypes, first) if options.genotype_pcs else None
    analyses, problems = [], []
    for name in study.contexts or [None]:
        part, samples = (study, np.arange(len(donor))) if name is None else study.in_context(name)
        own = None if markers is None else markers[:, donor[samples]]
        try:
            split = _split(part, options, own, terms, fewest)
        except InputError as problem:
            if name is None:
                raise
            problems.append(f"In the context {name}: {problem}")
            if len(problems) == len(study.contexts):
                raise InputError(problems[0]) from problem
            # An atlas nearly always has a rare cell type, which must not stop the others.
            split = _Planner(part, options, own, terms).unfitted(None, np.arange(len(samples)))
        for analysis in split:
            given = part.kinship
            given = None if given is None else given[np.ix_(analysis.samples, analysis.samples)]
            placed = samples[analysis.samples]
            analysis = replace(
                analysis,
                context=name,
                variants=analysis.variants if name is None else study.genotypes,
                samples=placed,
                negbin=fits_counts(options),
                count_scale=study.count_scale,
                library_sizes=None if study.library_sizes is None else study.library_sizes[placed],
            )
            analyses.append(chooser.chosen(analysis, given))
    return analyses


def _split(
    study: Study, options: PreparationOptions, markers: Floats | None, terms: int, fewest: int
) -> list[Analysis]:
    everyone = np.arange(len(study.samples))
    planner = _Planner(study, options, markers, terms)
    if study.populations is None:
        return planner.both_types(None, [planner.part(None, everyone)])
    analyses, pool, problems = [], [], []
    for name in np.unique(study.populations).tolist():
        members = np.flatnonzero(study.populations == name)
        try:
            if len(members) < fewest:
                raise InputError(f"It has fewer than {fewest} samples.")
            part = planner.part(name, members)
            analyses += planner.both_types(name, [part])
            pool.append(part)
        except InputError as problem:
            problems.append(f"{name}: {problem}")
            analyses += planner.unfitted(name, members)
    if not pool:
        raise InputError(f"No population is large enough to fit. {problems[0]}")
    return analyses + planner.both_types(POOLED, pool)


@dataclass(frozen=True)
class _ModelChooser:
    """Markers are read only once some analysis needs them."""

    study: Study
    options: PreparationOptions
    workers: Workers

    @cached_property
    def donors(self) -> AlignedVariants:
        genotypes = self.study.genotypes
        return replace(genotypes, columns=genotypes.columns[genotypes.donors[0]])

    @cached_property
    def few(self) -> Markers:
        count = np.clip(
            _CHECK_VALUES // len(self.donors.columns), _FEWEST_CHECK_MARKERS, _CHECK_MARKERS
        )
        return Markers.sample(self.donors, int(count), _CHECK_REGIONS, self.workers)

    @cached_property
    def many(self) -> Markers:
        count = max(_KINSHIP_MARKERS, _MARKERS_PER_SAMPLE * len(self.donors.columns))
        return Markers.sample(self.donors, count, _KINSHIP_REGIONS, self.workers)

    def chosen(self, analysis: Analysis, given: Floats | None) -> Analysis:
        """`given` is any kinship matrix of its samples that the user gave."""
        study, samples, null_model = self.study, analysis.samples, analysis.null_model
        if null_model is None:
            return analysis
        donors = study.genotypes.donors[1][samples]
        found = Relatedness.measure(
            self.few.common_in(donors), null_model, donors, self.options.window
        )
        asked = self.options.kinship
        needed = given is not None or found.is_confounded or found.repeats
        if asked == "none" or (asked == "auto" and not needed):
            return replace(analysis, relatedness=found)
        if len(samples) > MOST_MIXED_SAMPLES:
            raise InputError(
                f"A mixed model is needed, but takes at most {MOST_MIXED_SAMPLES:,} samples, and "
                f"there are {len(samples):,}. Keep unrelated people with --samples and add "
                "--genotype-pcs, or accept the bias with --kinship none."
            )
        source = self.many.common_in(donors) if given is None else given
        if not len(source):
            raise InputError(
                "No autosomal variant is common enough to give a kinship. Give --kinship a file."
            )
        aliases = {key: chromosome_key(own[0]) for key, own in study.genotypes.names.items() if own}
        if analysis.negbin:
            null_model = Unadjusted(null_model)
        tested = study.phenotypes.filter("selected")["chrom"].unique(maintain_order=True)
        expected, linked = tested.drop_nulls().to_list(), found.has_distant_linkage
        kinship = Kinship(source, null_model, found.donors, aliases, expected, linked)
        return replace(analysis, relatedness=found, kinship=kinship)


@dataclass(frozen=True)
class _Part:
    name: str | None
    samples: Ints
    expression_pcs: Floats
    factor_choice: FactorChoice | None = None


@dataclass(frozen=True)
class _Planner:
    study: Study
    options: PreparationOptions
    markers: Floats | None
    terms: int

    def part(self, name: str | None, samples: Ints) -> _Part:
        if not self.options.expression_pcs:
            return _Part(name, samples, np.empty((len(samples), 0)))
        values, ranked = self.study.values[:, samples], self.options.transform != "none"
        return _Part(
            name, samples, *expression_components(values, self.options.expression_pcs, ranked)
        )

    def both_types(self, population: str | None, parts: list[_Part]) -> list[Analysis]:
        study = self.study
        samples = np.concatenate([part.samples for part in parts])
        strata = np.repeat(np.arange(len(parts)), [len(part.samples) for part in parts])
        covariates, names = self._covariates(parts, samples, strata)
        variable = None if study.variable is None else study.variable[samples]
        null_model = NullModel(np.arange(len(samples)), covariates, strata, variable)
        if null_model.dof < self.terms:
            raise InputError(
                f"{counted(len(samples), 'sample')} cannot fit {counted(len(names), 'covariate')}, "
                "an intercept and a variant: no degrees of freedom are left. At least "
                f"{len(names) + (variable is not None) + self.terms + 2:,} samples are needed, or "
                "fewer covariates."
            )
        snps = Analysis(population, "snp", study.genotypes, samples, null_model, names, self.terms)
        choice = None if population == POOLED else parts[0].factor_choice
        analyses = [replace(snps, factor_choice=choice)]
        if study.copy_numbers is not None:
            typed = study.copy_numbers.columns[samples] != ABSENT
            count, terms = np.count_nonzero(typed), 1 if variable is None else 2
            own = None if variable is None else variable[typed]
            fitted = None
            if count > 2:
                null_model = NullModel(np.arange(count), covariates[typed], strata[typed], own)
                fitted = null_model if null_model.dof >= terms else None
            analyses.append(
                Analysis(
                    population, "cnv", study.copy_numbers, samples[typed], fitted, names, terms
                )
            )
        return analyses

    def unfitted(self, population: str | None, samples: Ints) -> list[Analysis]:
        analyses = [Analysis(population, "snp", self.study.genotypes, samples, None, (), 1)]
        if self.study.copy_numbers is not None:
            analyses.append(
                Analysis(population, "cnv", self.study.copy_numbers, samples, None, (), 1)
            )
        return analyses

    def _covariates(
        self, parts: list[_Part], samples: Ints, strata: Ints
    ) -> tuple[Floats, tuple[str, ...]]:
        """Population indicators, the given covariates, genotype PCs, each part's expression PCs."""
        columns = [strata[:, None] == np.arange(1, len(parts)), self.study.covariates[samples]]
        names = [*(f"population={part.name}" for part in parts[1:]), *self.study.covariate_names]
        if self.markers is not None:
            count = self.options.genotype_pcs
            markers = self.markers[:, samples]
            columns.append(
                principal_components(markers, count, "--genotype-pcs", "common variants")[0]
            )
            names += [f"genotype_PC{k + 1}" for k in range(count)]
        for stratum, part in enumerate(parts):
            block = np.zeros((len(samples), part.expression_pcs.shape[1]))
            block[strata == stratum] = part.expression_pcs
            columns.append(block)
            suffix = f":{part.name}" if len(parts) > 1 else ""
            names += [f"expression_PC{k + 1}{suffix}" for k in range(block.shape[1])]
        return np.concatenate(columns, axis=1, dtype=float), tuple(names)
