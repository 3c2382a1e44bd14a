"""The passes over the genome: the scan, and a second for genes whose threshold is looser."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.io.chromosomes import chromosome_key
from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.engine.coding import Recoder
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.null_model import NullModel
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.results import columns
from locusfit.qtl.runner.job import ChunkTables, combined
from locusfit.qtl.study.variants import joined
from locusfit.qtl.trans.gapped import find_gapped_pairs, with_candidates
from locusfit.qtl.trans.genome import Spans
from locusfit.qtl.trans.null import Rises, Segments, group_rises, structured_model
from locusfit.qtl.trans.null_groups import NullGroup
from locusfit.qtl.trans.own_samples import OwnSamples
from locusfit.qtl.trans.phenotypes import (
    GappedBlock,
    PhenotypeBlock,
    PreparedPhenotypes,
    UpdatedBlock,
)
from locusfit.qtl.trans.plan import PreparedAnalysis, TransChunk, TransPlan
from locusfit.qtl.trans.projected import ProjectedSearch, can_project
from locusfit.qtl.trans.screen import Found, find_pairs
from locusfit.stats import tails

Block = TypeVar("Block", bound=PhenotypeBlock)

_FLOOR_SLACK = 1 - 1e-6  # the p-value itself then decides
_VALUES_AT_ONCE = 1 << 21
_GENES_AT_ONCE = 256  # with gaps, where each has a model of its own


@dataclass(frozen=True, eq=False)
class TransScan:
    """A `Job`. Its tables are `pairs`, and with `_analysis`: `leads`, `variants` (counts),
    `rises` (of the null maxima), `joint` (the leads of joint permutations) and `bins` (those that
    have a tested variant)."""

    plan: TransPlan

    @property
    def sizes(self) -> list[float]:
        return [chunk.size for chunk in self.plan.chunks]

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        chunk, parts = self.plan.chunks[index], [{"pairs": no_pairs(self.plan)}]
        for k, prepared in enumerate(self.plan.prepared(workers)):
            analysis = prepared.analysis
            if analysis.variant_type == chunk.variant_type and analysis.null_model is not None:
                tables = _ChunkScan(self.plan, prepared, chunk, workers).scan()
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
                genes = prepared.genes.among(own["_row"].to_numpy())
                parts += _ChunkScan(self.plan, prepared, chunk, workers).rescan(genes, pvals)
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
        analysis = prepared.analysis
        assert analysis.null_model is not None
        self.everyone, self.chrom = analysis.null_model, chromosome_key(chunk.regions[0][0])
        samples = analysis.variants.columns[analysis.samples]
        blocks = [analysis.variants.source.read(*region, samples) for region in chunk.regions]
        places = [(prepared.axis.offsets[chrom], start) for chrom, start, _ in chunk.regions]
        offsets, starts = np.repeat(places, [len(block) for block in blocks], axis=0).T
        self.genotypes = joined(blocks)
        self.sites = np.flatnonzero(self.genotypes.pos >= starts)
        self.offsets = offsets[self.sites]
        self.recoder = Recoder(analysis.variants.source.ploidy, plan.options)
        self.own_samples = OwnSamples(analysis, plan.options, self.genotypes)

    def scan(self) -> ChunkTables:
        groups, whole = defaultdict(list), self._design(self.everyone)
        for group in self.prepared.groups:
            groups[group.null_model.samples_key].append(group)
        pvals = np.full(len(self.plan.study.phenotypes), self.plan.options.pval)
        gapped, blocks = self._with_gaps(self.prepared.genes, whole, pvals)
        models = {key: own[0].null_model for key, own in groups.items()}
        models |= {key: block.null_model for key, block in blocks.items()}

        def test(key: bytes) -> dict[str, pl.DataFrame]:
            design = whole if key == self.everyone.samples_key else self._design(models[key])
            if not len(design.tested):
                return {}
            tables = self._null(design, groups.get(key, ()), everyone=design is whole)
            return tables | (self._nominal(design, blocks[key], pvals) if key in blocks else {})

        parts = self.workers.map(test, dict.fromkeys([self.everyone.samples_key, *models]))
        tables = combined([*parts, *gapped])
        if "pairs" in tables:
            tables["pairs"] = self._published([tables["pairs"]])
        return tables | {"variants": whole.verdict_counts()}

    def rescan(self, genes: PreparedPhenotypes, pvals: Floats) -> list[pl.DataFrame]:
        """`pvals` has a threshold for each of these genes, by row of the study."""
        whole = self._design(self.everyone)
        gapped, blocks = self._with_gaps(genes, whole, pvals)

        def test(key: bytes) -> dict[str, pl.DataFrame]:
            block = blocks[key]
            design = whole if key == self.everyone.samples_key else self._design(block.null_model)
            return self._nominal(design, block, pvals)

        parts = [*self.workers.map(test, blocks), *gapped]
        return [self._published(part["pairs"] for part in parts if part)] if any(parts) else []

    def _with_gaps(
        self, genes: PreparedPhenotypes, whole: VariantDesign, pvals: Floats
    ) -> tuple[list[dict[str, pl.DataFrame]], dict[bytes, PhenotypeBlock]]:
        """The tables of genes with gaps that can use the `whole` design, and the other blocks."""
        analysis, parts, blocks = self.prepared.analysis, [], genes.blocks
        if whole.recoder is not None and analysis.kinship is None:
            updated, blocks = genes.by_update
            parts += self._updated(whole, updated, pvals) if updated.phenotypes else []
        if can_project(analysis, whole):
            projected, blocks = genes.by_projection(blocks)
            parts += self._projected(whole, projected, pvals) if projected.phenotypes else []
        return parts, blocks

    def _updated(
        self, whole: VariantDesign, block: UpdatedBlock, pvals: Floats
    ) -> list[dict[str, pl.DataFrame]]:
        design = with_candidates(whole, self.recoder, block.most_gaps, self.workers)
        if not len(design.tested):
            return []
        variants = Spans.of_tested(design, self.offsets)
        search = partial(find_gapped_pairs, design, variants, workers=self.workers)
        return [self._tables(design, block, pvals, search)]

    def _projected(
        self, whole: VariantDesign, block: GappedBlock, pvals: Floats
    ) -> list[dict[str, pl.DataFrame]]:
        design = with_candidates(whole, self.recoder, block.most_gaps, self.workers)
        if not len(design.tested):
            return []
        variants, analysis = Spans.of_tested(design, self.offsets), self.prepared.analysis
        spectra = analysis.spectra(self.chrom)
        search = ProjectedSearch(
            design, self.own_samples, variants, spectra, block.most_gaps, self.workers
        )

        def test(first: int) -> dict[str, pl.DataFrame]:
            own = analysis.modelled(block.phenotypes[first : first + _GENES_AT_ONCE], self.chrom)
            return self._tables(design, GappedBlock(own, block.samples), pvals, search.find)

        return self.workers.map(test, range(0, len(block.phenotypes), _GENES_AT_ONCE))

    def _nominal(
        self, design: VariantDesign, block: PhenotypeBlock, pvals: Floats
    ) -> dict[str, pl.DataFrame]:
        """The `_tables` of genes that have the design's samples, if there is anything to test."""
        if not len(design.tested):
            return {}
        variants, analysis = Spans.of_tested(design, self.offsets), self.prepared.analysis
        if analysis.kinship is not None:
            block = PhenotypeBlock(analysis.modelled(block.phenotypes, self.chrom))
        search = partial(find_pairs, design, variants, workers=self.workers)
        return self._tables(design, block, pvals, search)

    def _tables(
        self,
        design: VariantDesign,
        block: Block,
        pvals: Floats,
        search: Callable[[Block, Spans, Floats], tuple[Found, Ints]],
    ) -> dict[str, pl.DataFrame]:
        """The block's `leads` and `pairs`."""
        terms = design.scale.terms
        dof = block.dof - (design.dof - design.scale.dof)
        floors = _floors(pvals[block.rows], dof, terms)
        found, tested = search(block, self.prepared.cis[block.rows], floors)
        leads, strong = found.leads(len(dof)), found[found.score >= floors[found.gene]]
        pairs = self._table(design, block, strong)
        return {
            "leads": self._table(design, block, leads).with_columns(
                num_var=tested[leads.gene],
                _score=leads.score,
                _scale_dof=dof[leads.gene],
                _scale_terms=pl.lit(terms, pl.Int64),
            ),
            "pairs": pairs.filter(
                pairs["pval_nominal"].to_numpy() <= pvals[block.rows[strong.gene]]
            ),
        }

    def _design(self, null_model: NullModel) -> VariantDesign:
        analysis, options = self.prepared.analysis, self.plan.options
        return VariantDesign.build(
            analysis, null_model, self.genotypes, self.sites, options, self.workers
        )

    def _null(
        self, design: VariantDesign, groups: Sequence[NullGroup], everyone: bool
    ) -> dict[str, pl.DataFrame]:
        prepared, workers = self.prepared, self.workers
        joint = prepared.joint if everyone else None
        if not groups and joint is None:
            return {}
        rows = prepared.genes.rows if joint else np.concatenate([each.rows for each in groups])
        bins = self.plan.binning.starts(self.offsets, design.pos)[design.tested] * bool(joint)
        variants = Spans.of_tested(design, self.offsets).pooled(design.tested // prepared.null_run)
        if prepared.coarse_null:
            design = design.as_called(workers)
        mixed = structured_model(prepared.analysis.spectra(self.chrom)) if everyone else None
        coarse = prepared.coarse_null and not design.may_have_singletons(self.plan.options)
        segments = Segments(design, variants, prepared.cis[rows], bins, coarse, mixed, workers)
        found = workers.map(
            lambda group: group_rises(
                segments, group, prepared.cis, prepared.permutations, workers
            ),
            groups,
        )
        tables = {"rises": Rises.joined(found).table()}
        if joint:
            tables["joint"] = joint.leads(segments, prepared.cis, self.plan.options.pval, workers)
            tables["bins"] = pl.DataFrame({"bin": np.unique(bins)})
        return tables

    def _table(self, design: VariantDesign, block: PhenotypeBlock, found: Found) -> pl.DataFrame:
        study, size = self.plan.study, max(1, _VALUES_AT_ONCE // len(self.everyone.columns))
        pairs: Iterable[Pairs] = [found.pairs(design, block)]
        if isinstance(block, GappedBlock) and len(found.gene):  # each pair gets a row of calls
            places = np.split(np.arange(len(found.gene)), range(size, len(found.gene), size))
            pairs = (self.own_samples.pairs(found[own].pairs(design, block)) for own in places)
        table = pl.concat(each.table(self.genotypes.sites, study.phenotypes) for each in pairs)
        offsets = self.offsets[design.tested[found.variant]]
        same_chromosome = pl.Series(self.prepared.chromosomes[block.rows[found.gene]] == offsets)
        table = table.with_columns(pl.when(same_chromosome).then("start_distance"))
        return table if study.copy_numbers else table.drop("end")

    def _published(self, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
        table = pl.concat(parts).sort("_row", maintain_order=True)
        labels = self.prepared.analysis.labels(self.plan.study)
        wanted: dict[str, Any] = dict(no_pairs(self.plan).schema)
        return columns.arranged(table.lazy().with_columns(**labels), wanted).collect()


def _floors(pvals: Floats, dof: Ints, terms: int) -> Floats:
    distinct, place = np.unique(pvals + 1j * dof, return_inverse=True)
    return tails.r2_of_p(distinct.real, distinct.imag, terms)[place] * _FLOOR_SLACK
