"""The first pass over a chunk: every pair, each gene's lead and its gene-level p-value."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.cis.locus import CisRegion, Locus, PhenotypeGroup, gathered
from locusfit.qtl.cis.permutation import permutation_tests
from locusfit.qtl.cis.plan import CisChunk, plan_chunks
from locusfit.qtl.engine.analysis import OK, Analysis
from locusfit.qtl.engine.coding import Form
from locusfit.qtl.engine.gene_level import loosest_cutoff, score_thresholds
from locusfit.qtl.engine.permutations import Permutations
from locusfit.qtl.options import CisOptions
from locusfit.qtl.results import columns
from locusfit.qtl.results.populations import population_effects
from locusfit.qtl.runner.chunks import ChunkTables
from locusfit.qtl.study.study import Study

NOT_GROUP_LEAD = "not_group_lead"
_THRESHOLD_SLACK = 1 - 1e-6
_UNITS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class CisScan:
    """A `Job`. Its tables are `genes`, `variants` (counts), `candidates`, `pairs` and `effects`.

    Which pairs are significant is known only after every chunk, so `candidates` holds all that
    the loosest possible cut-off would pass. Rows carry `_analysis`, an index in `analyses`, and
    `_row` and `_lead_row`: the phenotype and the strongest of its group.
    """

    study: Study
    options: CisOptions
    analyses: Sequence[Analysis]
    chunks: Sequence[CisChunk]
    draws: Sequence[Permutations]

    @classmethod
    def plan(cls, study: Study, options: CisOptions, analyses: Sequence[Analysis]) -> Self:
        draws = [Permutations.of(analysis, options) for analysis in analyses]
        return cls(study, options, analyses, plan_chunks(study, options), draws)

    @cached_property
    def sizes(self) -> list[float]:
        return [len(chunk.phenotypes) * len(self.analyses) for chunk in self.chunks]

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        parts = [
            self._analyse(self.chunks[index], k, workers, advance)
            for k in range(len(self.analyses))
        ]
        tables = combined(parts)
        if self.study.populations is not None and "_site" in tables["genes"].columns:
            leads = tables["genes"].drop_nulls("_site")
            tables["effects"] = population_effects(
                self.study, self.options, self.analyses, leads, workers
            )
        return tables

    def _analyse(
        self, chunk: CisChunk, k: int, workers: Workers, advance: Advance
    ) -> dict[str, pl.DataFrame]:
        analysis = self.analyses[k]
        stretch = CisRegion(self.study, self.options, analysis, chunk.phenotypes, workers)
        parts = stretch.map_units(lambda units: self._test(stretch, units, self.draws[k], advance))
        parts.append({"genes": stretch.untested()})
        if analysis.cohort is not None:
            parts.append({"variants": stretch.count_variants(chunk)})
        tables = {
            name: table.with_columns(_analysis=pl.lit(k, pl.Int64))
            for name, table in combined(parts).items()
        }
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
        self, stretch: CisRegion, units: list[PhenotypeGroup], draws: Permutations, advance: Advance
    ) -> dict[str, pl.DataFrame]:
        tables = {"genes": lead_rows(stretch, units)}
        if self.options.all_pairs:
            tables["pairs"] = _all_pairs(stretch, units)
        if draws.count:
            loosest = loosest_cutoff(self.options)
            tests = permutation_tests(units, draws, loosest, stretch.workers, advance)
            floors = np.minimum(score_thresholds(tests, loosest), 1) * _THRESHOLD_SLACK
            tables["candidates"] = _pairs_above(stretch, units, floors)
            tests = tests.with_columns(
                _row=pl.Series([_lead_row(unit) for unit in units], dtype=pl.Int64)
            )
            tables["genes"] = tables["genes"].join(tests, "_row", "left")
        return tables


def combined(parts: Iterable[ChunkTables]) -> dict[str, pl.DataFrame]:
    by_name = defaultdict(list)
    for part in parts:
        for name, table in part.items():
            by_name[name].append(table)
    return {name: pl.concat(tables, how="diagonal_relaxed") for name, tables in by_name.items()}


def lead_rows(
    stretch: CisRegion, units: Sequence[PhenotypeGroup], best_models: bool = True
) -> pl.DataFrame:
    """A row for each locus. In a group, only the strongest has the status `ok`."""
    loci = [
        (unit, locus, lead)
        for unit in units
        for locus, lead in zip(unit.loci, unit.leads, strict=True)
    ]
    options, parts = stretch.options, []
    for pairs, chosen in gathered((locus, np.array([lead])) for _, locus, lead in loci):
        own = [loci[k][:2] for k in chosen]
        extra = {
            "status": [
                OK if _lead_row(unit) == locus.trait.phenotype else NOT_GROUP_LEAD
                for unit, locus in own
            ],
            "num_var": [len(locus.rows) for _, locus in own],
            **pairs.untransformed(),
        }
        if "group_id" in stretch.study.phenotypes.columns:
            extra["group_size"] = [len(unit.loci) for unit, _ in own]
        diploid = (
            stretch.analysis.variant_type == "snp" and stretch.analysis.variants.source.ploidy == 2
        )
        if (
            best_models
            and diploid
            and options.model == "additive"
            and pairs.design.form is not Form.PRODUCT
        ):
            extra["best_model"] = pairs.best_models(options.min_carriers)
        parts.append(stretch.table(pairs).hstack(pl.DataFrame(extra)))
    return pl.concat(parts)


def _lead_row(unit: PhenotypeGroup) -> int:
    return unit.loci[unit.strongest].trait.phenotype


def _all_pairs(stretch: CisRegion, units: Sequence[PhenotypeGroup]) -> pl.DataFrame:
    """A few units at a time, because the working columns are several times the result."""

    def pairs(first: int) -> pl.DataFrame:
        some = units[first : first + _UNITS_AT_ONCE]
        table = _pairs_above(stretch, some, np.zeros(len(some)))
        return table.select(name for name in ("_row", *columns.TYPES) if name in table.columns)

    return pl.concat(stretch.workers.map(pairs, range(0, len(units), _UNITS_AT_ONCE)))


def _pairs_above(
    stretch: CisRegion, units: Sequence[PhenotypeGroup], floors: np.ndarray
) -> pl.DataFrame:
    choices: list[tuple[Locus, np.ndarray]] = []
    scores, lead_rows = [], []
    for unit, floor in zip(units, floors, strict=True):
        for locus, all_scores in zip(unit.loci, unit.scores, strict=True):
            places = np.flatnonzero(all_scores >= floor)
            choices.append((locus, places))
            scores.append(all_scores[places])
            lead_rows.append(_lead_row(unit))
    return pl.concat(
        stretch.table(pairs).with_columns(
            _score=np.concatenate([scores[k] for k in chosen]),
            _lead_row=np.array(lead_rows)[chosen][pairs.trait],
        )
        for pairs, chosen in gathered(choices)
    )
