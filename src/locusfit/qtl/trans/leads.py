"""Joins the chunks into one row for each gene, holding one chunk at a time."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from locusfit.arrays import Ints
from locusfit.io.chromosomes import chromosome_key
from locusfit.parallel import Workers
from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.engine.design import VariantDesign
from locusfit.qtl.engine.gene_level import loosest_cutoff
from locusfit.qtl.engine.pairs import Pairs
from locusfit.qtl.runner.chunks import ChunkStore
from locusfit.qtl.trans.null import Rises, gene_tests
from locusfit.qtl.trans.own_samples import OwnSamples
from locusfit.qtl.trans.plan import PreparedAnalysis, TransPlan
from locusfit.qtl.trans.screen import TIED

NO_DISTANT_VARIANTS = "no_variants_outside_cis"
_VALUES_PER_BATCH, _VALUES_PER_FIT = 1 << 20, 1 << 16  # what is read at once, and what fits a cache


def chunk_tables(store: ChunkStore, name: str, analysis: int) -> Iterator[pl.DataFrame]:
    for path in store.paths(name):
        table = pl.read_parquet(path, glob=False, hive_partitioning=False)
        if len(own := table.filter(_analysis=analysis)):
            yield own


def gene_rows(plan: TransPlan, store: ChunkStore, k: int, workers: Workers) -> pl.DataFrame:
    """Every selected phenotype of analysis `k`: its status, its lead and its gene-level test."""
    prepared = plan.prepared(workers)[k]
    status = dict.fromkeys(prepared.genes.phenotypes, NO_DISTANT_VARIANTS) | prepared.genes.reasons
    leads = _strongest(chunk_tables(store, "leads", k), len(plan.study.phenotypes))
    if leads is not None:
        status |= dict.fromkeys(leads["_row"], OK)
    rows = pl.DataFrame(
        {"_row": list(status), "status": list(status.values()), "_analysis": [k] * len(status)}
    )
    if leads is None:
        return rows
    leads = leads.join(_described(plan, prepared, leads, workers), "_row", maintain_order="left")
    if plan.options.permutations:
        rises = Rises.joined([])
        for table in chunk_tables(store, "rises", k):
            rises = rises.merged(Rises.of_table(table))
        loosest = loosest_cutoff(plan.options)
        tests = gene_tests(rises, prepared.groups, prepared.cis, leads, loosest, workers)
        leads = leads.drop("_score", "_scale_dof", "_scale_terms").join(pl.concat(tests), "_row")
    return rows.join(leads.drop("_analysis"), "_row", "left").sort("_row")


def _strongest(chunks: Iterator[pl.DataFrame], phenotypes: int) -> pl.DataFrame | None:
    """The leads in the genome's order. The earlier chunk wins a tie."""
    top, tested = np.full(phenotypes, -1.0), np.zeros(phenotypes, np.int64)
    leads = None
    for chunk in chunks:
        row, score = chunk["_row"].to_numpy(), chunk["_score"].to_numpy()
        tested[row] += chunk["num_var"].to_numpy()
        wins = score > top[row] * (1 + TIED)
        top[row[wins]] = score[wins]
        parts = [chunk.filter(wins).sort("_site", "_row")]
        if leads is not None:
            parts.insert(0, leads.filter(~np.isin(leads["_row"].to_numpy(), row[wins])))
        leads = pl.concat(parts, rechunk=True)
    return None if leads is None else leads.with_columns(num_var=tested[leads["_row"].to_numpy()])


def _described(
    plan: TransPlan, prepared: PreparedAnalysis, leads: pl.DataFrame, workers: Workers
) -> pl.DataFrame:
    """Each lead's fit on untransformed values, and the genetic model that suits it best."""
    analysis, options, phenotypes = prepared.analysis, plan.options, prepared.genes.phenotypes
    carriers, samples = analysis.carriers_for_best_model(options), len(analysis.samples)

    def in_batches(batch: pl.DataFrame) -> Iterator[tuple[Ints, Pairs]]:
        own, each = [phenotypes[row] for row in batch["_row"]], np.arange(len(batch))
        complete = all(len(y.raw) == samples for y in own)
        assert analysis.null_model is not None
        block = analysis.variants.read_sites(batch, analysis.samples)
        design = VariantDesign.build(analysis, analysis.null_model, block, each, options, workers)
        size = max(1, _VALUES_PER_FIT // samples)
        for chrom, places in _runs(batch["chrom"]) if analysis.kinship else [(None, each)]:
            for rows in np.array_split(places, -(-len(places) // size)):
                fitted = analysis.modelled([own[k] for k in rows], chrom)
                unused = design.fits(rows, np.zeros((design.gram.terms, len(rows))))
                pairs = Pairs(design, fitted, np.arange(len(rows)), rows, unused)
                yield rows, pairs if complete else OwnSamples(analysis, options, block).pairs(pairs)

    def describe(batch: pl.DataFrame) -> pl.DataFrame:
        parts = [(places, pairs.described(carriers)) for places, pairs in in_batches(batch)]
        rows = batch.select("_row")[np.concatenate([places for places, _ in parts])]
        return rows.hstack(pl.concat(numbers for _, numbers in parts))

    size = max(16, _VALUES_PER_BATCH // samples)
    return pl.concat(workers.map(describe, leads.iter_slices(size)))


def _runs(chromosomes: pl.Series) -> Iterator[tuple[str, Ints]]:
    """Each chromosome's key and places."""
    for name, places in chromosomes.to_frame().with_row_index().group_by("chrom").all().rows():
        yield chromosome_key(name), np.array(places)
