"""The first pass over a chunk: every pair, each gene's lead and its gene-level p-value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from locusfit.caching import cached_property
from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.cis.locus import Locus, PhenotypeGroup, gathered
from locusfit.qtl.cis.permutation import permutation_tests
from locusfit.qtl.cis.plan import CisChunk, plan_chunks
from locusfit.qtl.cis.region import CisRegion, chromosome_spans
from locusfit.qtl.cis.sketches import sketches
from locusfit.qtl.contexts.compare import ChunkComparison, WindowEffects
from locusfit.qtl.engine.analysis import OK, Analysis
from locusfit.qtl.engine.gene_level import loosest_cutoff, score_thresholds
from locusfit.qtl.engine.permutations import Permutations
from locusfit.qtl.options import CisOptions
from locusfit.qtl.results import columns
from locusfit.qtl.results.lead_effects import fold_changes
from locusfit.qtl.results.populations import population_effects
from locusfit.qtl.runner.job import ChunkTables, combined
from locusfit.qtl.study.study import Study
from locusfit.qtl.study.variants import joined

NOT_GROUP_LEAD = "not_group_lead"
_THRESHOLD_SLACK = 1 - 1e-6
_GROUPS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class CisScan:
    """A `Job`. Its tables are `genes`, `variants` (counts), `candidates`, `pairs` and `effects`,
    and with contexts `leads` and `random_pairs`.

    Which pairs are significant is known only after every chunk, so `candidates` holds all that
    the loosest possible cut-off would pass. Rows carry `_analysis`, an index in `analyses`, and
    `_row` and `_lead_row`: the phenotype and the strongest of its group.
    """

    study: Study
    options: CisOptions
    analyses: Sequence[Analysis]
    chunks: Sequence[CisChunk]
    permutations: Sequence[Permutations]
    report: bool = False  # whether chunks also give `sketches`

    @classmethod
    def plan(
        cls, study: Study, options: CisOptions, analyses: Sequence[Analysis], report: bool = False
    ) -> Self:
        permutations = [Permutations.of(analysis, options) for analysis in analyses]
        return cls(study, options, analyses, plan_chunks(study, options), permutations, report)

    @cached_property
    def sizes(self) -> list[float]:
        return [len(chunk.rows) * len(self.analyses) for chunk in self.chunks]

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        chunk, study, analyses = self.chunks[index], self.study, self.analyses
        spans, genotypes = chromosome_spans(study, chunk.rows, self.options.window), study.genotypes
        if len(analyses) > 1 or study.count_scale or study.contexts:
            genotypes = genotypes.holding(spans)
            analyses = [
                replace(each, variants=genotypes) if each.variant_type == "snp" else each
                for each in analyses
            ]
        windows: list[dict[int, WindowEffects]] = [{} for _ in analyses]
        tables = combined(
            self._analyse(chunk, k, analysis, windows[k], workers, advance)
            for k, analysis in enumerate(analyses)
        )
        if study.contexts:
            block = joined([genotypes.read(*span, genotypes.donors[0]) for span in spans])
            tables |= ChunkComparison(study, self.options, analyses, block, workers).tables(windows)
        if self.study.populations is not None and "_site" in tables["genes"].columns:
            leads = tables["genes"].drop_nulls("_site")
            tables["effects"] = population_effects(study, self.options, analyses, leads, workers)
        return tables

    def _analyse(
        self,
        chunk: CisChunk,
        k: int,
        analysis: Analysis,
        windows: dict[int, WindowEffects],
        workers: Workers,
        advance: Advance,
    ) -> dict[str, pl.DataFrame]:
        """With contexts, it fills `windows` with each phenotype's tests."""
        region = CisRegion(self.study, self.options, analysis, chunk.rows, workers)

        def test(groups: list[PhenotypeGroup]) -> dict[str, pl.DataFrame]:
            if self.study.contexts:
                for locus in (locus for group in groups for locus in group.loci):
                    windows[locus.phenotype.row] = _effects(locus)
            return self._test(region, groups, self.permutations[k], advance)

        parts = region.map_groups(test)
        parts.append({"genes": region.untested()})
        if analysis.null_model is not None:
            parts.append({"variants": region.count_variants(chunk)})
        tables = combined(parts, _analysis=k)
        if analysis.count_scale and "_site" in tables["genes"].columns:
            tables["genes"] = fold_changes(
                self.study, analysis, self.options, tables["genes"], workers
            )
        for name, kept in (("candidates", ["_analysis", "_lead_row", "_score"]), ("pairs", [])):
            if name in tables:
                table = tables[name].with_columns(**analysis.labels(self.study))
                if not table["_row"].is_sorted():
                    table = table.sort("_row", maintain_order=True)
                tables[name] = (
                    columns.arranged(table.lazy(), {})
                    .collect()
                    .with_columns(table[name] for name in kept)
                )
        return tables

    def _test(
        self,
        region: CisRegion,
        groups: list[PhenotypeGroup],
        permutations: Permutations,
        advance: Advance,
    ) -> dict[str, pl.DataFrame]:
        tables = {"genes": lead_rows(region, groups)}
        if self.options.all_pairs:
            tables["pairs"] = _all_pairs(region, groups)
        if permutations.count:
            loosest = loosest_cutoff(self.options)
            tests = permutation_tests(region, groups, permutations, loosest, advance)
            floors = np.minimum(score_thresholds(tests, loosest), 1) * _THRESHOLD_SLACK
            tables["candidates"] = _pairs_above(region, groups, floors)
            if self.report:
                tables |= sketches(region, groups, tests["pval_beta"].to_numpy())
            tests = tests.with_columns(
                _row=pl.Series([_lead_row(group) for group in groups], dtype=pl.Int64)
            )
            tables["genes"] = tables["genes"].join(tests, "_row", "left")
        return tables


def _effects(locus: Locus) -> WindowEffects:
    fits, length = locus.fits(), np.array(locus.phenotype.length)
    found = fits.effects(length)
    # Bartlett's approximation to the normal score that has the same p-value.
    z = np.sign(found["slope"]) * np.sqrt((0.5 - fits.dof) * np.log1p(-fits.r2))
    sites = locus.design.sites[locus.rows].astype(np.int32)
    return WindowEffects(sites, found["slope"], found["slope_se"], z.astype(np.float32))


def lead_rows(
    region: CisRegion, groups: Sequence[PhenotypeGroup], best_models: bool = True
) -> pl.DataFrame:
    """A row for each locus, in order. In a group, only the strongest has the status `ok`."""
    loci = [
        (group, locus, lead)
        for group in groups
        for locus, lead in zip(group.loci, group.leads, strict=True)
    ]
    parts = []
    for pairs, chosen in gathered((locus, np.array([lead])) for _, locus, lead in loci):
        own = [loci[k][:2] for k in chosen]
        extra = {
            "status": [
                OK if _lead_row(group) == locus.phenotype.row else NOT_GROUP_LEAD
                for group, locus in own
            ],
            "num_var": [len(locus.rows) for _, locus in own],
            "_place": chosen,
        }
        if "group_id" in region.study.phenotypes.columns:
            extra["group_size"] = [len(group.loci) for group, _ in own]
        carriers = region.analysis.carriers_for_best_model(region.options) if best_models else None
        table = region.table(pairs, leads=True).hstack(pl.DataFrame(extra))
        parts.append(table.hstack(pairs.described(carriers)))
    return pl.concat(parts).sort("_place").drop("_place")


def _lead_row(group: PhenotypeGroup) -> int:
    return group.lead_locus.phenotype.row


def _all_pairs(region: CisRegion, groups: Sequence[PhenotypeGroup]) -> pl.DataFrame:
    """A few groups at a time, because the working columns are several times the result."""

    def pairs(first: int) -> pl.DataFrame:
        some = groups[first : first + _GROUPS_AT_ONCE]
        table = _pairs_above(region, some, np.zeros(len(some)))
        return table.select(name for name in ("_row", *columns.TYPES) if name in table.columns)

    return pl.concat(region.workers.map(pairs, range(0, len(groups), _GROUPS_AT_ONCE)))


def _pairs_above(
    region: CisRegion, groups: Sequence[PhenotypeGroup], floors: np.ndarray
) -> pl.DataFrame:
    choices: list[tuple[Locus, np.ndarray]] = []
    scores, lead_rows = [], []
    for group, floor in zip(groups, floors, strict=True):
        for locus, all_scores in zip(group.loci, group.scores, strict=True):
            places = np.flatnonzero(all_scores >= floor)
            choices.append((locus, places))
            scores.append(all_scores[places])
            lead_rows.append(_lead_row(group))
    return pl.concat(
        region.table(pairs).with_columns(
            _score=np.concatenate([scores[k] for k in chosen]),
            _lead_row=np.array(lead_rows)[chosen][pairs.which],
        )
        for pairs, chosen in gathered(choices)
    )
