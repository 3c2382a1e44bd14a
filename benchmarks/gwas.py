"""`coloc` and `twas` with a GWAS of 10.8 million rows, on a genome the size of one GTEx tissue.

The GWAS is simulated from that genome's LD, with 378 loci. R's coloc is timed on a sample of the
same genes. It needs 3 GB of scratch space, and R with coloc: set RSCRIPT if that is not `Rscript`.

    python -m benchmarks.gwas [FOLDER]

A FOLDER keeps the inputs, which take a few minutes to make, for the next run.
"""

import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

import locusfit as lf
from benchmarks.genome import GTEX_TILES, SAMPLES, tiled
from benchmarks.harness import best_seconds, print_table, run_process
from benchmarks.peers import run_locusfit
from locusfit.io.genotypes.open import open_genotypes
from locusfit.io.output.atomic import write_text
from locusfit.qtl.gwas.posteriors import Priors, log_bayes_factors, posteriors

TILE_BP, LOCI_PER_TILE, GWAS_SAMPLES = 38_000_000, 3, 100_000
MODELS_PER_TILE, WEIGHTS = 100, 30
PEER_GENES, PEER_SUSIE_GENES = 20, 1
R_SCRIPT = """
suppressMessages(library(coloc)); folder <- commandArgs(TRUE)[1]
seconds <- function(work) system.time(capture.output(suppressWarnings(suppressMessages(work))))[[3]]
abf <- susie <- c()
for (file in list.files(folder, "^gene", full.names = TRUE)) {
  d <- read.delim(file); calls <- sub("gene(\\\\d+)$", "calls\\\\1", file)
  gwas <- list(snp = d$variant_id, beta = d$beta, varbeta = d$se^2, type = "quant", sdY = 1,
               N = 1e5)
  eqtl <- list(snp = d$variant_id, beta = d$slope, varbeta = d$slope_se^2, type = "quant", sdY = 1,
               N = 205)
  abf <- c(abf, seconds(coloc.abf(gwas, eqtl)))
  if (file.exists(calls)) {
    X <- t(as.matrix(read.delim(calls))); colnames(X) <- d$variant_id
    susie <- c(susie, seconds({
      gwas$LD <- eqtl$LD <- cor(X)
      coloc.susie(runsusie(gwas, L = 5, maxit = 200), runsusie(eqtl, L = 5, maxit = 200))
    }))
  }
}
cat(median(abf), mean(susie))
"""


def tiles(study):
    source = open_genotypes(study / "genotypes.bed")
    for chrom in source.variant_counts:
        for start in range(0, 6 * TILE_BP, TILE_BP):
            if len(block := source.read(chrom, start, start + TILE_BP - 1, np.arange(SAMPLES))):
                centred = block.values - block.values.mean(1, keepdims=True, dtype=np.float32)
                yield block.sites, centred, block.values.mean(1) / 2


def write_inputs(study):
    """A GWAS in the GWAS Catalog's layout, and models of variants picked at random."""
    rng, weights, covariances = np.random.default_rng(0), [], []

    def parts():
        for sites, centred, af in tiles(study):
            unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
            z = unit @ rng.normal(size=SAMPLES).astype(np.float32)
            for causal in rng.integers(len(z), size=LOCI_PER_TILE):
                near = slice(max(causal - 1000, 0), causal + 1000)
                z[near] += 8 * (unit[near] @ unit[causal])
            for first in rng.integers(len(z) - 2000, size=MODELS_PER_TILE):
                rows = first + np.sort(rng.choice(2000, WEIGHTS, replace=False))
                gene, (i, j) = pl.lit(f"gene{len(weights)}"), np.triu_indices(WEIGHTS)
                own, ids = sites[rows], sites["variant_id"][rows]
                weights.append(own.with_columns(phenotype_id=gene, weight=rng.normal(size=WEIGHTS)))
                pairs = {"RSID1": ids[i], "RSID2": ids[j], "VALUE": np.cov(centred[rows])[i, j]}
                covariances.append(pl.DataFrame(pairs).with_columns(phenotype_id=gene))
            se = (2 * af * (1 - af) * GWAS_SAMPLES) ** -0.5
            numbers = {"beta": z * se, "standard_error": se, "effect_allele_frequency": af}
            numbers["p_value"] = 2 * special.ndtr(-np.abs(z))
            yield sites.select(
                "effect_allele", "other_allele", chromosome="chrom", base_pair_location="pos"
            ).with_columns(
                pl.DataFrame(numbers).cast(pl.Float32), rsid=sites["variant_id"], n=GWAS_SAMPLES
            )

    write_text(parts(), study / "gwas.tsv.gz")
    write_models(study, pl.concat(weights), covariances)
    files = [study / "genotypes.bed", study / "expression.bed", "-c", study / "covariates.tsv"]
    run_locusfit("cis", *files, "--permutations", 0, "--no-report", "-o", study / "cis")


def write_models(study, weights, covariances):
    alleles = "other_allele", "effect_allele"
    place = pl.concat_str("chrom", "pos", *alleles, separator="_")
    rows = weights.select("phenotype_id", "variant_id", place, *alleles, "weight").rows()
    with closing(sqlite3.connect(study / "models.db")) as database, database:
        database.execute("CREATE TABLE weights (gene, rsid, varID, ref_allele, eff_allele, weight)")
        database.executemany("INSERT INTO weights VALUES (?, ?, ?, ?, ?, ?)", rows)
        database.execute("CREATE TABLE extra AS SELECT DISTINCT gene FROM weights")
    table = pl.concat(covariances).select(
        GENE="phenotype_id", RSID1="RSID1", RSID2="RSID2", VALUE="VALUE"
    )
    write_text([table], study / "covariances.txt.gz", " ")


def peer_seconds(study, result, folder):
    """R's time for the genes tried, given each one's statistics already matched and in memory."""
    source, sampled = open_genotypes(study / "genotypes.bed"), 0
    resolved = result.table.filter(pl.col("ld_mismatch").is_not_null())["phenotype_id"]
    paired = result.table.filter(method="susie")["phenotype_id"].to_list()
    loci = result.variants.partition_by("phenotype_id")
    loci.sort(key=lambda table: table["phenotype_id"][0] not in paired)
    for k, table in enumerate(loci[:PEER_GENES]):
        se = (0.4 * GWAS_SAMPLES) ** -0.5
        table = table.drop_nulls("gwas_z").with_columns(beta=pl.col("gwas_z") * se, se=se)
        table.write_csv(folder / f"gene{k}", separator="\t")
        if sampled < PEER_SUSIE_GENES:
            block = source.read(table["chrom"][0], *table["pos"][[0, -1]], np.arange(SAMPLES))
            calls = block.values[block.sites["variant_id"].is_in(table["variant_id"].implode())]
            pl.DataFrame(calls, orient="row").write_csv(folder / f"calls{k}", separator="\t")
            sampled += 1
    (folder / "peer.R").write_text(R_SCRIPT)
    peer = run_process([os.environ.get("RSCRIPT", "Rscript"), folder / "peer.R", folder])
    abf, susie = map(float, peer.output.split())
    return abf * result.run["genes"]["tried"], susie * len(resolved), len(resolved)


def arithmetic_seconds(result):
    """Our time for what coloc.abf does, on the same statistics."""
    columns = "gwas_z", "slope", "slope_se"
    loci = [part[columns].to_numpy().T for part in result.variants.partition_by("phenotype_id")]

    def work():
        for z, slope, se in loci:
            trait = log_bayes_factors(z, np.full(len(z), 1 / (0.4 * GWAS_SAMPLES)), 0.15)
            posteriors(trait, log_bayes_factors(slope / se, se**2, 0.15), Priors(1e-4, 1e-4, 1e-5))

    return best_seconds(work) / len(loci) * result.run["genes"]["tried"]


def main(folder, scratch):
    study = next((made.parents[1] for made in folder.glob("*/cis/run.json")), None)
    if study is None:
        write_inputs(study := tiled(folder, GTEX_TILES))
    gwas, covariance = study / "gwas.tsv.gz", ["--covariance", study / "covariances.txt.gz"]
    coloc = run_locusfit("coloc", study / "cis", gwas, "-o", scratch / "coloc")
    every = run_locusfit("coloc", study / "cis", gwas, "--pval", 1, "-o", scratch / "every")
    twas = run_locusfit("twas", study / "models.db", gwas, *covariance, "-o", scratch / "twas")
    result = lf.load_coloc(scratch / "coloc")
    abf, susie, resolved = peer_seconds(study, result, scratch)
    runs = {
        f"coloc, {result.run['genes']['tried']:,} genes near a locus": coloc,
        f"coloc --pval 1, all {result.run['genes']['read']:,} genes": every,
        f"twas, {GTEX_TILES * MODELS_PER_TILE:,} models": twas,
    }
    rows = [
        (name, f"{x.seconds:.0f}", f"{x.cpu_seconds:.0f}", f"{x.peak_mb:.0f}")
        for name, x in runs.items()
    ]
    print_table(
        ("Whole process (target: 60 s, 2,000 MB)", "Seconds", "CPU seconds", "Peak MB"), rows
    )
    peers = {
        "coloc.abf, against our arithmetic alone": (abf, arithmetic_seconds(result)),
        "coloc.abf, against our whole process": (abf, coloc.seconds),
        f"With coloc.susie on the same {resolved:,} genes": (abf + susie, coloc.seconds),
    }
    rows = [(name, f"{r:,.0f}", f"{r / ours:.1f}") for name, (r, ours) in peers.items()]
    print_table(("R, scaled, given matched statistics", "Seconds", "Times ours (target: 50)"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary), Path(temporary))
