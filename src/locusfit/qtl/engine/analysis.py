"""Splits a study into the analyses that one scan serves: populations by variant types."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats, Ints
from locusfit.errors import InputError, counted
from locusfit.qtl.engine.null_model import AdjustedPhenotype, NullModel
from locusfit.qtl.engine.transform import transformed
from locusfit.qtl.options import PreparationOptions, ScanOptions
from locusfit.qtl.study.components import (
    ancestry_markers,
    expression_components,
    principal_components,
)
from locusfit.qtl.study.study import POOLED, Study
from locusfit.qtl.study.variants import ABSENT, AlignedVariants

VariantType = Literal["snp", "cnv"]

OK = "ok"
NO_POSITION = "no_position"
NO_VARIANTS = "no_variants_in_window"
CONSTANT = "constant"
TOO_FEW_SAMPLES = "too_few_samples"
EXPLAINED = "explained_by_covariates"
NOT_ESTIMABLE = "not_estimable"
SMALL_POPULATION = "population_too_small"


@dataclass(frozen=True, eq=False)
class Analysis:
    """One set of samples (indices in the study) against one kind of variant.

    `null_model` holds all of those samples, or is None where they are too few to fit `terms`
    columns for a variant beside the covariates.
    """

    population: str | None
    variant_type: VariantType
    variants: AlignedVariants
    samples: Ints
    null_model: NullModel | None
    covariate_names: tuple[str, ...]
    terms: int

    def adjust(
        self, study: Study, wanted: Iterable[int], options: ScanOptions
    ) -> tuple[dict[int, AdjustedPhenotype], dict[int, str]]:
        """These rows of a study's phenotypes, ready to test, and why the others cannot be."""
        values, ranked = study.values, options.test == "spearman"
        by_pattern = defaultdict(list)
        for row in wanted:
            by_pattern[np.isfinite(values[row, self.samples]).tobytes()].append(row)
        phenotypes: dict[int, AdjustedPhenotype] = {}
        reasons: dict[int, str] = {}
        for pattern, rows in by_pattern.items():
            observed = np.frombuffer(pattern, bool)
            if reason := self._why_untestable(observed):
                reasons.update(dict.fromkeys(rows, reason))
                continue
            assert self.null_model is not None
            null_model = self.null_model
            if not observed.all():
                null_model = null_model.subset(np.flatnonzero(observed))
            if null_model.dof < self.terms or -1 in null_model.redundant:
                reason = TOO_FEW_SAMPLES if null_model.dof < self.terms else NOT_ESTIMABLE
                reasons.update(dict.fromkeys(rows, reason))
                continue
            raw = values[np.ix_(rows, self.samples[observed])]
            tested = transformed(raw, null_model, options.transform, ranked)
            residual, length = null_model.unit_residuals(tested)
            left = (length > 0) & (null_model.unit_residuals(raw)[1] > 0)
            for i, (row, constant) in enumerate(zip(rows, is_constant(raw), strict=True)):
                if constant or not left[i]:
                    reasons[row] = CONSTANT if constant else EXPLAINED
                else:
                    phenotypes[row] = AdjustedPhenotype(
                        row, null_model, raw[i], tested[i], residual[i], length[i]
                    )
        return phenotypes, reasons

    def _why_untestable(self, observed: Bools) -> str | None:
        if self.null_model is None:
            return SMALL_POPULATION if self.population else TOO_FEW_SAMPLES
        return TOO_FEW_SAMPLES if np.count_nonzero(observed) < 2 + self.terms else None

    def describes_dominance(self, options: ScanOptions) -> bool:
        """Is there a `best_model` to give for a lead?"""
        diploid = self.variant_type == "snp" and self.variants.source.ploidy == 2
        return diploid and options.model == "additive" and self.terms == 1

    def labels(self, study: Study) -> dict[str, pl.Expr]:
        """The columns that tell this analysis's rows from the others', where there are others."""
        labels = {}
        if self.population is not None:
            labels["population"] = pl.lit(self.population)
        if study.copy_numbers is not None:
            labels["variant_type"] = pl.lit(self.variant_type)
        return labels


def is_constant(values: Floats) -> Bools:
    """For each row, are the values that are there equal within rounding?"""
    low, high = np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
    return high - low <= 1e-13 * np.abs(high)


def plan_scan(study: Study, options: ScanOptions) -> list[Analysis]:
    if options.model != "additive" and study.genotypes.source.ploidy == 1:
        raise InputError(f"The genotypes are haploid, so --model {options.model} does not apply.")
    if options.model == "genotypic" and study.variable is not None:
        raise InputError("--interaction needs one term per variant, so not --model genotypic.")
    return plan_analyses(
        study, options, 1 + (options.model == "genotypic" or study.variable is not None)
    )


def plan_analyses(
    study: Study, options: PreparationOptions, terms: int = 1, fewest: int = 0
) -> list[Analysis]:
    """Each population in order of name and then all pooled, each against SNPs and then CNVs."""
    everyone = np.arange(len(study.samples))
    markers = ancestry_markers(study.genotypes, everyone) if options.genotype_pcs else None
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
class _Part:
    name: str | None
    samples: Ints
    expression_pcs: Floats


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
            name, samples, expression_components(values, self.options.expression_pcs, ranked)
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
        analyses = [
            Analysis(population, "snp", study.genotypes, samples, null_model, names, self.terms)
        ]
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

    def unfitted(self, population: str, samples: Ints) -> list[Analysis]:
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
                principal_components(markers, count, "--genotype-pcs", "common variants")
            )
            names += [f"genotype_PC{k + 1}" for k in range(count)]
        for stratum, part in enumerate(parts):
            block = np.zeros((len(samples), part.expression_pcs.shape[1]))
            block[strata == stratum] = part.expression_pcs
            columns.append(block)
            suffix = f":{part.name}" if len(parts) > 1 else ""
            names += [f"expression_PC{k + 1}{suffix}" for k in range(block.shape[1])]
        return np.concatenate(columns, axis=1, dtype=float), tuple(names)
