"""`coloc`: does a GWAS signal share its causal variant with a gene's eQTL?"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from locusfit.arrays import Bools, Ints
from locusfit.errors import InputError, counted, listing
from locusfit.io.output.invocation import command_line
from locusfit.io.table.sheets import paths_of
from locusfit.parallel import Workers
from locusfit.parameters import FilePath, TableSource, checked, documented
from locusfit.qtl.cis.plan import plan_chunks
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.engine.planning import plan_scan
from locusfit.qtl.gwas.cohort import frequencies, meet, study_of
from locusfit.qtl.gwas.coloc_loci import BestLoci, RegionColocaliser, Row
from locusfit.qtl.gwas.parameters import COLOC_PARAMETERS, named_columns
from locusfit.qtl.gwas.posteriors import Priors
from locusfit.qtl.gwas.results import COLOC_COLUMNS, ColocResult, written_to
from locusfit.qtl.gwas.sumstats import Gwas
from locusfit.qtl.gwas.trait import Trait
from locusfit.qtl.options import CisOptions
from locusfit.qtl.results.findings import Finding, finding
from locusfit.qtl.results.names import rows_of_gene
from locusfit.qtl.results.scan_result import ScanResult, load_result
from locusfit.qtl.study.study import Study


@checked
@documented(COLOC_PARAMETERS)
def coloc(
    result: ScanResult | FilePath,
    gwas: TableSource,
    out: FilePath | None = None,
    *,
    samples_gwas: int | None = None,
    cases: int | None = None,
    sd_gwas: float | None = None,
    p1: float = 1e-4,
    p2: float = 1e-4,
    p12: float = 1e-5,
    pval: float = 1e-5,
    genes: Sequence[str] | None = None,
    effect_allele: str | None = None,
    columns: Mapping[str, str] | None = None,
    by_id: bool = False,
    inputs: Sequence[FilePath] | FilePath = (),
    report: bool = True,
    replace: bool = False,
    threads: int | None = None,
) -> ColocResult:
    """Weigh one shared causal variant against two, for each gene near a GWAS signal.

    The genes' statistics are computed again from the run's inputs, which must be unchanged.
    """
    options = {"samples_gwas": samples_gwas, "cases": cases, "sd_gwas": sd_gwas, "pval": pval}
    priors = Priors(p1, p2, p12)
    _check(options, priors)
    scan = result if isinstance(result, ScanResult) else load_result(result)
    if not isinstance(scan.options, CisOptions):
        raise InputError(f"coloc needs a result of `cis`, and {scan.folder} holds one of `trans`.")
    # A GWAS counts alleles, so the eQTL must too.
    settings = dataclasses.replace(scan.options, model="additive", test="pearson")
    with (
        written_to(ColocResult, out, report, replace, paths_of(gwas)) as finish,
        Workers(threads) as workers,
    ):
        genes = [genes] if isinstance(genes, str) else genes
        ids = [
            id_ for gene in genes or () for id_ in rows_of_gene(scan.genes, gene)["phenotype_id"]
        ]
        chromosomes = scan.genes["phenotype_chrom"].drop_nulls().unique().to_list()
        readers: list[Callable[[], Any]] = [
            partial(study_of, scan, inputs),
            partial(Gwas, gwas, named_columns(columns, effect_allele), chromosomes, by_id),
        ]
        study, found = workers.map(lambda read: read(), readers)
        ploidy = study.genotypes.source.ploidy
        sample = [
            found.at(chrom, block.sites, frequencies(block, ploidy), counting=False)
            for chrom, block in meet(found, study.genotypes)
        ]
        trait = Trait.of(found, sample, samples_gwas, cases, sd_gwas)
        tried = _named(study, ids) if ids else _reaching(study, found, settings.window, pval)
        analyses = [x for x in plan_scan(study, settings, workers) if x.variant_type == "snp"]
        best = BestLoci()

        def colocalise(task: tuple[int, Ints]) -> pl.DataFrame:
            region = CisRegion(study, settings, analyses[task[0]], task[1], workers)
            return _table(RegionColocaliser(region, task[0], found, trait, priors, best).rows())

        regions = list(_regions(study, settings, tried))
        tasks = [(k, rows) for k in range(len(analyses)) for rows in regions]
        parts = [_table([]), *workers.track("Colocalising", colocalise, tasks)]
        ordered = pl.concat(parts).sort("_row", "_analysis", maintain_order=True)
        tables = {"table": _labelled(ordered, study, analyses)}
        if loci := best.tables():
            tables["variants"] = _labelled(pl.concat(loci), study, analyses)
        record = {
            "command_line": command_line(),
            "options": options | priors._asdict() | {"genes": genes and list(genes)},
            "result": {"path": str(scan.folder), "digest": scan.run.get("digest")},
            **found.record("not among the genotypes", "not near a gene that was tried"),
            "trait": dataclasses.asdict(trait),
            "genes": {"read": int(study.phenotypes["selected"].sum()), "tried": int(tried.sum())},
            "findings": list(_findings(tables["table"], found, scan, settings)),
        }
        return finish(ColocResult.of(record, **tables))


def _check(options: Mapping[str, Any], priors: Priors) -> None:
    for name, value in (*priors._asdict().items(), ("pval", options["pval"])):
        if not (0 < value < 1 or (name == "pval" and value == 1)):
            raise InputError(f"--{name} must lie between 0 and 1, not {value}.")
    for name, value in options.items():
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
    if options["cases"] and options["sd_gwas"]:
        raise InputError("Give --cases for a disease or --sd-gwas for a measurement, not both.")


def _named(study: Study, ids: Sequence[str]) -> Bools:
    wanted = pl.col("phenotype_id").is_in(ids) & pl.col("chrom").is_not_null()
    return study.phenotypes.select(wanted).to_series().to_numpy()


def _reaching(study: Study, gwas: Gwas, window: int, pval: float) -> Bools:
    """The genes with a GWAS variant of at most this p-value in their window."""
    tried, least = np.zeros(len(study.phenotypes), bool), -special.ndtri(pval / 2)
    genes = study.phenotypes.with_row_index("_row").filter("selected")
    for chrom, table in gwas.tables.items():
        pos = table["pos"].to_numpy()[np.abs(table["z"].to_numpy()) >= least * (1 - 1e-12)]
        row, start, end = genes.filter(chrom=chrom).select("_row", "start", "end").to_numpy().T
        tried[row] = pos.searchsorted(end + window, "right") > pos.searchsorted(start - window)
    return tried


def _regions(study: Study, options: CisOptions, tried: Bools) -> Iterator[Ints]:
    """The scan's chunks of these genes, cut where their windows leave a gap."""
    chosen = dataclasses.replace(study, phenotypes=study.phenotypes.with_columns(selected=tried))
    starts, ends = (study.phenotypes[name].to_numpy() for name in ("start", "end"))
    for chunk in plan_chunks(chosen, options) if tried.any() else ():
        gaps = starts[chunk.rows[1:]] - np.maximum.accumulate(ends[chunk.rows])[:-1]
        chrom = chosen.phenotypes["chrom"].gather(chunk.rows).to_numpy()
        apart = (gaps > 2 * options.window) | (chrom[1:] != chrom[:-1])
        yield from np.split(chunk.rows, np.flatnonzero(apart) + 1)


def _table(rows: list[Row]) -> pl.DataFrame:
    return pl.DataFrame(rows, {"_row": pl.Int64, "_analysis": pl.Int64, **COLOC_COLUMNS})


def _labelled(table: pl.DataFrame, study: Study, analyses: Sequence[Analysis]) -> pl.DataFrame:
    """With each row's gene and analysis named, in place of their numbers."""
    genes = study.phenotypes.select("^(phenotype_id|gene_name|group_id)$")[table["_row"]]
    labels = pl.concat(
        pl.DataFrame({"_analysis": [k]}).with_columns(**analysis.labels(study))
        for k, analysis in enumerate(analyses)
    )[table["_analysis"]]
    both = genes.hstack(labels).drop("_analysis", "variant_type", strict=False)
    return both.hstack(table.drop("_row", "_analysis"))


def _findings(
    table: pl.DataFrame, gwas: Gwas, scan: ScanResult, settings: CisOptions
) -> Iterator[Finding]:
    if len(genes := table.filter("ld_mismatch")["phenotype_id"].unique(maintain_order=True)):
        yield finding(
            "ld_mismatch",
            f"At {counted(len(genes), 'gene')} ({listing(genes, 3)}) the GWAS's z-scores disagree "
            "with the cohort's LD, as they do with another ancestry, wrong alleles or uneven "
            "sample sizes. That would make false signals, so those genes have no susie rows.",
        )
    if not gwas.reader.is_signed:
        message = f"SuSiE cannot tell several signals apart in the GWAS: {gwas.reader.doubt}."
        yield finding("unsigned", message)
    elif gwas.reader.doubt:
        yield finding("unsigned", f"No direction is given for the GWAS: {gwas.reader.doubt}.")
    if settings != scan.options:
        message = "The genes were tested with the additive model and Pearson's r, as the GWAS was."
        yield finding("model", message)
