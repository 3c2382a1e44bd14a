"""The passes over the genome: the scan, and a second for genes whose threshold is looser."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.io.chromosomes import chromosome_key
from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.results import columns
from locusfit.qtl.runner.job import ChunkTables, combined
from locusfit.qtl.trans.genome import Spans
from locusfit.qtl.trans.null import Rises, Segments, group_rises
from locusfit.qtl.trans.null_groups import NullGroup
from locusfit.qtl.trans.phenotypes import PhenotypeBlock
from locusfit.qtl.trans.plan import PreparedAnalysis, TransChunk, TransPlan
from locusfit.qtl.trans.screen import Found, find_pairs
from locusfit.stats import tails

_FLOOR_SLACK = 1 - 1e-6  # the p-value itself then decides


@dataclass(frozen=True, eq=False)
class TransScan:
    """A `Job`. Its tables are `pairs`, and with `_analysis`: `leads`, `variants` (counts),
    `rises` (of the null maxima) and `joint` (the leads of joint permutations)."""

    plan: TransPlan

    @property
    def sizes(self) -> list[float]:
        return [chunk.size for chunk in self.plan.chunks]

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        chunk, parts = self.plan.chunks[index], [{"pairs": no_pairs(self.plan)}]
        for k, prepared in enumerate(self.plan.prepared(workers)):
            analysis = prepared.analysis
            if analysis.variant_type == chunk.variant_type and analysis.null_model is not None:
                tables = _ChunkScan(self.plan, prepared, chunk, workers).scan(analysis.null_model)
                parts.append(combined([tables], _analysis=k))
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
    names |= {"gene_name"} & set(plan.study.phenotypes.columns)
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
        analysis, self.offset = prepared.analysis, prepared.axis.offsets[chunk.chrom]
        self.chrom = chromosome_key(chunk.chrom)
        samples = analysis.variants.columns[analysis.samples]
        self.genotypes = analysis.variants.source.read(chunk.chrom, chunk.start, chunk.end, samples)
        self.sites = np.flatnonzero(self.genotypes.sites["pos"].to_numpy() >= chunk.start)

    def scan(self, everyone: NullModel) -> ChunkTables:
        blocks, groups = self.prepared.genes.blocks, defaultdict(list)
        for group in self.prepared.groups:
            groups[group.null_model.samples_key].append(group)
        whole = self._design(everyone)
        pvals = np.full(len(self.plan.study.phenotypes), self.plan.options.pval)

        def test(key: bytes) -> dict[str, pl.DataFrame]:
            design = whole if key == everyone.samples_key else self._design(blocks[key].null_model)
            if not len(design.tested):
                return {}
            tables = self._null(design, groups.get(key, ()), jointly=design is whole)
            if block := blocks.get(key):
                block = self._modelled(block)
                found = self._find(design, block, pvals)
                tables["leads"] = self._leads(design, block, found)
                tables["pairs"] = self._passing(design, block, found, pvals)
            return tables

        tables = combined(self.workers.map(test, dict.fromkeys([everyone.samples_key, *blocks])))
        if "pairs" in tables:
            tables["pairs"] = self._published([tables["pairs"]])
        return tables | {"variants": whole.verdict_counts()}

    def rescan(self, pvals: Floats) -> list[pl.DataFrame]:
        """`pvals` has a threshold for each row of the study, or 0 to skip it."""

        def test(block: PhenotypeBlock) -> list[pl.DataFrame]:
            design, block = self._design(block.null_model), self._modelled(block)
            if not len(design.tested):
                return []
            return [self._passing(design, block, self._find(design, block, pvals), pvals)]

        chosen = (
            [phenotype for phenotype in block.phenotypes if pvals[phenotype.row]]
            for block in self.prepared.genes.blocks.values()
        )
        found = self.workers.map(
            test, [PhenotypeBlock(phenotypes) for phenotypes in chosen if phenotypes]
        )
        return [self._published(table for part in found for table in part)] if any(found) else []

    def _modelled(self, block: PhenotypeBlock) -> PhenotypeBlock:
        analysis = self.prepared.analysis
        if analysis.kinship is None:
            return block
        return PhenotypeBlock(analysis.modelled(block.phenotypes, self.chrom))

    def _design(self, null_model: NullModel) -> VariantDesign:
        analysis, options = self.prepared.analysis, self.plan.options
        return VariantDesign.build(
            analysis, null_model, self.genotypes, self.sites, options, self.workers
        )

    def _null(
        self, design: VariantDesign, groups: Sequence[NullGroup], jointly: bool
    ) -> dict[str, pl.DataFrame]:
        prepared, workers = self.prepared, self.workers
        joint = prepared.joint if jointly else None
        if not groups and joint is None:
            return {}
        rows = prepared.genes.rows if joint else np.concatenate([each.rows for each in groups])
        bins = self.plan.binning.starts(self.offset, design.pos[design.tested]) * bool(joint)
        variants = Spans.of_tested(design, self.offset)
        segments = Segments(design, variants, prepared.cis[rows], bins, workers)
        found = workers.map(
            lambda group: group_rises(
                segments, group, prepared.cis, prepared.permutations, workers
            ),
            groups,
        )
        tables = {"rises": Rises.joined(found).table()}
        if joint:
            tables["joint"] = joint.leads(segments, prepared.cis, self.plan.options.pval, workers)
        return tables

    def _find(self, design: VariantDesign, block: PhenotypeBlock, pvals: Floats) -> Found:
        variants, cis = Spans.of_tested(design, self.offset), self.prepared.cis[block.rows]
        return find_pairs(design, variants, block, cis, _floors(design, block, pvals), self.workers)

    def _leads(self, design: VariantDesign, block: PhenotypeBlock, found: Found) -> pl.DataFrame:
        leads = found.leads(len(block.phenotypes))
        cis = self.prepared.cis[block.rows[leads.gene]]
        return self._table(design, block, leads).with_columns(
            num_var=Spans.of_tested(design, self.offset).count_outside(cis),
            _score=leads.score,
            _scale_dof=pl.lit(design.scale.dof, pl.Int64),
            _scale_terms=pl.lit(design.scale.terms, pl.Int64),
        )

    def _passing(
        self, design: VariantDesign, block: PhenotypeBlock, found: Found, pvals: Floats
    ) -> pl.DataFrame:
        strong = found[found.score >= _floors(design, block, pvals)[found.gene]]
        table = self._table(design, block, strong)
        return table.filter(table["pval_nominal"].to_numpy() <= pvals[block.rows[strong.gene]])

    def _table(self, design: VariantDesign, block: PhenotypeBlock, found: Found) -> pl.DataFrame:
        study = self.plan.study
        table = found.pairs(design, block).table(self.genotypes.sites, study.phenotypes)
        same_chromosome = pl.Series(
            self.prepared.chromosomes[block.rows[found.gene]] == self.offset
        )
        table = table.with_columns(pl.when(same_chromosome).then("start_distance"))
        return table if study.copy_numbers else table.drop("end")

    def _published(self, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
        table = pl.concat(parts).sort("_row", maintain_order=True)
        labels = self.prepared.analysis.labels(self.plan.study)
        wanted: dict[str, Any] = dict(no_pairs(self.plan).schema)
        return columns.arranged(table.lazy().with_columns(**labels), wanted).collect()


def _floors(design: VariantDesign, block: PhenotypeBlock, pvals: Floats) -> Floats:
    distinct, place = np.unique(pvals[block.rows], return_inverse=True)
    return tails.r2_of_p(distinct, *design.scale)[place] * _FLOOR_SLACK
