"""The passes over the genome: the scan, and a second for genes whose threshold is looser."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.cis.scan import combined
from locusfit.qtl.engine.coding import Verdict
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.results import columns
from locusfit.qtl.runner.chunks import ChunkTables
from locusfit.qtl.trans.genome import Spans
from locusfit.qtl.trans.null import Rises, Segments, family_rises
from locusfit.qtl.trans.null_groups import NullGroup
from locusfit.qtl.trans.phenotypes import PhenotypeBlock, samples_key
from locusfit.qtl.trans.plan import PreparedAnalysis, TransChunk, TransPlan
from locusfit.qtl.trans.screen import Found, find_pairs
from locusfit.stats import tails

_FLOOR_SLACK = 1 - 1e-6  # the p-value itself then decides


@dataclass(frozen=True, eq=False)
class TransScan:
    """A `Job`. Its tables are `pairs`, and with `_analysis`: `leads`, `variants` (counts),
    `rises` (of the null maxima) and `joint` (the leads of joint shuffles)."""

    plan: TransPlan

    @property
    def sizes(self) -> list[float]:
        return [chunk.size for chunk in self.plan.chunks]

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        chunk, parts = self.plan.chunks[index], [{"pairs": no_pairs(self.plan)}]
        for k, prepared in enumerate(self.plan.prepared(workers)):
            analysis = prepared.analysis
            if analysis.variant_type == chunk.variant_type and analysis.cohort is not None:
                tables = _ChunkScan(self.plan, prepared, chunk, workers).scan(analysis.cohort)
                label = pl.lit(k, pl.Int64)
                parts.append({name: t.with_columns(_analysis=label) for name, t in tables.items()})
        tables = combined(parts)
        return tables | {"pairs": tables["pairs"].drop("_analysis", strict=False)}


@dataclass(frozen=True, eq=False)
class Rescan:
    """A `Job` whose `pairs` pass the `pval_nominal_threshold` of some `genes`."""

    plan: TransPlan
    genes: pl.DataFrame

    @property
    def sizes(self) -> list[float]:
        return TransScan(self.plan).sizes

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        chunk, parts = self.plan.chunks[index], [no_pairs(self.plan)]
        for k, prepared in enumerate(self.plan.prepared(workers)):
            own = self.genes.filter(_analysis=k)
            if prepared.analysis.variant_type == chunk.variant_type and len(own):
                pvals = np.zeros(len(self.plan.study.phenotypes))
                pvals[own["_row"].to_numpy()] = own["pval_nominal_threshold"].to_numpy()
                parts += _ChunkScan(self.plan, prepared, chunk, workers).rescan(pvals)
        return {"pairs": pl.concat(parts)}


def no_pairs(plan: TransPlan) -> pl.DataFrame:
    """The columns of this scan's pairs."""
    names = {"phenotype_id", *plan.analyses[0].labels(plan.study), *columns.PAIR}
    if plan.study.copy_numbers is not None:
        names.add("end")
    if plan.options.model == "genotypic":
        names |= {"slope_dominance", "slope_dominance_se"}
    return pl.DataFrame(schema={n: kind for n, kind in columns.TYPES.items() if n in names})


class _ChunkScan:
    """One chunk's variants in one analysis."""

    def __init__(
        self, plan: TransPlan, prepared: PreparedAnalysis, chunk: TransChunk, workers: Workers
    ) -> None:
        self.plan, self.prepared, self.workers = plan, prepared, workers
        analysis, self.offset = prepared.analysis, prepared.line.offsets[chunk.chrom]
        samples = analysis.variants.columns[analysis.samples]
        self.block = analysis.variants.source.read(chunk.chrom, chunk.start, chunk.end, samples)
        self.sites = np.flatnonzero(self.block.sites["pos"].to_numpy() >= chunk.start)

    def scan(self, everyone: NullModel) -> ChunkTables:
        panels, families = self.prepared.genes.panels, defaultdict(list)
        for family in self.prepared.families:
            families[samples_key(family.cohort)].append(family)
        whole = self._design(everyone)
        counts = np.bincount(whole.verdict, minlength=len(Verdict))
        pvals = np.full(len(self.plan.study.phenotypes), self.plan.options.pval)

        def test(key: bytes) -> dict[str, pl.DataFrame]:
            design = whole if key == samples_key(everyone) else self._design(panels[key].cohort)
            if not len(design.tested):
                return {}
            tables = self._null(design, families.get(key, ()), jointly=design is whole)
            if panel := panels.get(key):
                found = self._find(design, panel, pvals)
                tables["leads"] = self._leads(design, panel, found)
                tables["pairs"] = self._passing(design, panel, found, pvals)
            return tables

        tables = combined(self.workers.map(test, dict.fromkeys([samples_key(everyone), *panels])))
        if "pairs" in tables:
            tables["pairs"] = self._published([tables["pairs"]])
        verdicts = {verdict.name.lower(): [counts[verdict]] for verdict in Verdict}
        return tables | {"variants": pl.DataFrame(verdicts)}

    def rescan(self, pvals: Floats) -> list[pl.DataFrame]:
        """`pvals` has a threshold for each row of the study, or 0 to skip it."""

        def test(panel: PhenotypeBlock) -> list[pl.DataFrame]:
            design = self._design(panel.cohort)
            if not len(design.tested):
                return []
            return [self._passing(design, panel, self._find(design, panel, pvals), pvals)]

        chosen = (
            [trait for trait in panel.traits if pvals[trait.phenotype]]
            for panel in self.prepared.genes.panels.values()
        )
        found = self.workers.map(test, [PhenotypeBlock(traits) for traits in chosen if traits])
        return [self._published(table for part in found for table in part)] if any(found) else []

    def _design(self, cohort: NullModel) -> VariantDesign:
        analysis, options = self.prepared.analysis, self.plan.options
        return VariantDesign.build(analysis, cohort, self.block, self.sites, options, self.workers)

    def _null(
        self, design: VariantDesign, families: Sequence[NullGroup], jointly: bool
    ) -> dict[str, pl.DataFrame]:
        prepared, workers = self.prepared, self.workers
        joint = prepared.joint if jointly else None
        if not families and joint is None:
            return {}
        rows = prepared.genes.rows if joint else np.concatenate([each.rows for each in families])
        bins = self.plan.binning.starts(self.offset, design.pos[design.tested]) * bool(joint)
        variants = Spans.of_tested(design, self.offset)
        segments = Segments(design, variants, prepared.cis[rows], bins, workers)
        found = workers.map(
            lambda family: family_rises(segments, family, prepared.cis, prepared.draws, workers),
            families,
        )
        tables = {"rises": Rises.joined(found).table()}
        if joint:
            tables["joint"] = joint.leads(segments, prepared.cis, self.plan.options.pval, workers)
        return tables

    def _find(self, design: VariantDesign, panel: PhenotypeBlock, pvals: Floats) -> Found:
        variants, cis = Spans.of_tested(design, self.offset), self.prepared.cis[panel.rows]
        return find_pairs(design, variants, panel, cis, _floors(design, panel, pvals), self.workers)

    def _leads(self, design: VariantDesign, panel: PhenotypeBlock, found: Found) -> pl.DataFrame:
        leads = found.leads(len(panel.traits))
        cis = self.prepared.cis[panel.rows[leads.gene]]
        return self._table(design, panel, leads).with_columns(
            num_var=Spans.of_tested(design, self.offset).count_outside(cis),
            _score=leads.score,
            _scale_dof=pl.lit(design.scale.dof, pl.Int64),
            _scale_terms=pl.lit(design.scale.terms, pl.Int64),
        )

    def _passing(
        self, design: VariantDesign, panel: PhenotypeBlock, found: Found, pvals: Floats
    ) -> pl.DataFrame:
        strong = found[found.score >= _floors(design, panel, pvals)[found.gene]]
        table = self._table(design, panel, strong)
        return table.filter(table["pval_nominal"].to_numpy() <= pvals[panel.rows[strong.gene]])

    def _table(self, design: VariantDesign, panel: PhenotypeBlock, found: Found) -> pl.DataFrame:
        study = self.plan.study
        table = found.pairs(design, panel).table(self.block.sites, study.phenotypes)
        same_chromosome = pl.Series(
            self.prepared.chromosomes[panel.rows[found.gene]] == self.offset
        )
        table = table.with_columns(pl.when(same_chromosome).then("start_distance"))
        return table if study.copy_numbers else table.drop("end")

    def _published(self, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
        table = pl.concat(parts).sort("_row", maintain_order=True)
        labels = self.prepared.analysis.labels(self.plan.study)
        wanted: dict[str, Any] = dict(no_pairs(self.plan).schema)
        return columns.arranged(table.lazy().with_columns(**labels), wanted).collect()


def _floors(design: VariantDesign, panel: PhenotypeBlock, pvals: Floats) -> Floats:
    distinct, place = np.unique(pvals[panel.rows], return_inverse=True)
    return tails.r2_of_p(distinct, *design.scale)[place] * _FLOOR_SLACK
