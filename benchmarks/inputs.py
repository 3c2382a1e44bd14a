"""Inputs for the benchmarks: tiled genomes, and the untidy forms of them that labs have."""

import shutil
import subprocess
import sys

import numpy as np
import polars as pl
from xopen import xopen

from benchmarks.harness import SHARED

_SEGMENT = 100  # variants that share their imputation errors, as those on a haplotype do


def tiled(folder, tiles, samples=358, genes=608):
    """The real chromosome 22, repeated with its samples in new orders."""
    study = folder / f"tiles{tiles}x{samples}"
    if not (study / "expression.bed").exists():
        sizes = ["--tiles", tiles, "--samples", samples, "--genes", genes]
        tool = SHARED / "tools/tile_genome.py"
        subprocess.run([sys.executable, tool, study, *map(str, sizes)], check=True)
    return study


def imputed(calls, rng):
    """Dosages in which each sample is mixed with another, mostly a little and sometimes much."""
    dosages = np.empty(calls.shape, np.float32)
    for first in range(0, len(calls), _SEGMENT):
        part, samples = calls[first : first + _SEGMENT], calls.shape[1]
        doubt = rng.beta(0.15, rng.choice([1, 3, 10], p=[0.15, 0.35, 0.5]), samples)
        dosages[first : first + _SEGMENT] = part + doubt * (
            part[:, rng.permutation(samples)] - part
        )
    return np.clip(dosages + rng.exponential(0.002, calls.shape), 0, 2).round(3)


def imputed_vcf(study):
    """A tiled study's genotypes as an imputation server writes them: GT:DS, gzipped."""
    import locusfit as lf

    path, rng = study / "imputed.vcf.gz", np.random.default_rng(0)
    if path.exists():
        return path
    source = lf.read_study(study / "genotypes.bed", study / "expression.bed").genotypes.source
    thousandths = np.arange(2001)
    cells = np.array(
        [f"\t{('0|0', '0|1', '1|1')[round(k / 1000)]}:{k / 1000:.3f}" for k in thousandths], "S10"
    )
    with xopen(path, "wb", compresslevel=1) as file:
        header = "\t".join(
            ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *source.samples]
        )
        file.write(f"##fileformat=VCFv4.2\n{header}\n".encode())
        for chrom in source.variant_counts:
            block = source.read(chrom, 0, 10**10, np.arange(len(source.samples)))
            places = np.rint(imputed(block.values, rng) * 1000).astype(np.int16)
            sites = block.sites.select("pos", "variant_id", "other_allele", "effect_allele").rows()
            for (pos, name, ref, alt), row in zip(sites, places, strict=True):
                file.write(f"{chrom}\t{pos}\t{name}\t{ref}\t{alt}\t.\tPASS\t.\tGT:DS".encode())
                file.write(cells[row].tobytes() + b"\n")
    return path


def with_gaps(study, share):
    path = study / f"gaps{share}.bed"
    table = pl.read_csv(study / "expression.bed", separator="\t", infer_schema_length=None)
    values = table[:, 4:].to_numpy().astype(float)
    values[np.random.default_rng(0).random(values.shape) < share] = np.nan
    gaps = pl.DataFrame(values, table.columns[4:], orient="row", nan_to_null=True)
    table[:, :4].hstack(gaps).write_csv(path, separator="\t", null_value="NA")
    return path


def labels(study, name, levels):
    """A table that deals the samples into these levels."""
    samples = [line.split()[1] for line in (study / "genotypes.fam").read_text().splitlines()]
    path = study / f"{name}.tsv"
    table = pl.DataFrame({"sample": samples, name: np.resize(levels, len(samples))})
    table.write_csv(path, separator="\t")
    return path


def groups(study, size=4):
    """Neighbouring genes as groups, as the introns of a gene would be."""
    genes = pl.read_csv(study / "expression.bed", separator="\t", columns=["#chr", "phenotype_id"])
    number = pl.int_range(pl.len()).over("#chr") // size
    table = genes.select("phenotype_id", group_id=pl.format("{}_{}", "#chr", number))
    table.write_csv(study / "groups.tsv", separator="\t")
    return study / "groups.tsv"


def copy_numbers(study):
    """A copy-number variant at every other gene."""
    genes = pl.read_csv(study / "expression.bed", separator="\t", infer_schema_length=None)[::2]
    copies = np.random.default_rng(0).binomial(4, 0.5, (len(genes), genes.width - 4))
    spans = genes.select(
        "#chr", "start", end=pl.col("end") + 5000, id="cnv_" + pl.col("phenotype_id")
    )
    spans.hstack(pl.DataFrame(copies, genes.columns[4:], orient="row")).write_csv(
        study / "cnv.bed", separator="\t"
    )
    return study / "cnv.bed"


def in_contigs(study, length=15_000):
    """The same study as a draft assembly: its genotypes and its expression."""
    draft = study / "draft"
    draft.mkdir(exist_ok=True)
    for ending in ("bed", "fam"):
        shutil.copyfile(study / f"genotypes.{ending}", draft / f"genotypes.{ending}")

    def contig(chrom, pos):
        return pl.format("{}_scaffold{}", chrom, pl.col(pos) // length).alias(chrom)

    sites = pl.read_csv(study / "genotypes.bim", separator="\t", has_header=False)
    chrom, _, _, pos, *_ = sites.columns
    sites = sites.with_columns(contig(chrom, pos), pl.col(pos) % length + 1)
    sites.write_csv(draft / "genotypes.bim", separator="\t", include_header=False)
    genes = pl.read_csv(study / "expression.bed", separator="\t", infer_schema_length=None)
    place = pl.col("end") % length
    genes = genes.with_columns(contig("#chr", "end"), start=place, end=place + 1)
    genes.write_csv(draft / "expression.bed", separator="\t")
    return draft / "genotypes.bed", draft / "expression.bed"


def _expression(study):
    table = pl.read_csv(study / "expression.bed", separator="\t", infer_schema_length=None)
    values = table[:, 4:].to_numpy().astype(float)
    spread = values.std(axis=1, keepdims=True)
    return table, (values - values.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1)


def counts(study):
    """Negative binomial reads whose logarithms follow the study's expression."""
    (table, values), rng = _expression(study), np.random.default_rng(0)
    depths = rng.lognormal(0, 0.3, values.shape[1]) * rng.lognormal(4, 1.5, (len(values), 1))
    reads = rng.negative_binomial(10, 10 / (10 + depths * np.exp(0.4 * values.clip(-4, 4))))
    own = table[:, :4].hstack(pl.DataFrame(reads, table.columns[4:], orient="row"))
    own.write_csv(study / "counts.bed", separator="\t")
    return study / "counts.bed"


def contexts(study, count):
    """The study's expression with noise added, and with other donors left out of each context."""
    (table, values), rng = _expression(study), np.random.default_rng(1)
    for k in range(count):
        noisy = (values + rng.normal(0, 0.5, values.shape)).round(4)
        donors = rng.permutation(table.columns[4:])[:-20].tolist()
        own = table[:, :4].hstack(pl.DataFrame(noisy, table.columns[4:], orient="row")[donors])
        own.write_csv(study / f"of{count}_tissue{k}.bed", separator="\t")
    return study / f"of{count}_{{context}}.bed"


def single_cells(folder, cells, genes=20_000, per_cell=100):
    """An .h5ad file with 1,000 cells for each donor, in ten types, and the genes' positions."""
    import anndata
    import h5py
    import pandas as pd

    path, rng = folder / f"cells{cells}.h5ad", np.random.default_rng(1)
    names = [f"g{k}" for k in range(genes)]
    places = pl.DataFrame({"id": names, "chrom": "1", "pos": range(1, genes + 1)})
    places.write_csv(folder / "genes.csv")
    kinds = {"donor": rng.integers(cells // 1000, size=cells), "type": rng.integers(10, size=cells)}
    obs = pd.DataFrame(kinds, np.arange(cells).astype(str)).astype("category")
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=names)).write_h5ad(path)
    with h5py.File(path, "a") as file:  # a block at a time, so that this process stays small too
        matrix = file.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        matrix.attrs["shape"] = cells, genes
        matrix["indptr"] = np.arange(cells + 1) * per_cell
        indices = matrix.create_dataset("indices", (cells * per_cell,), np.int32)
        data = matrix.create_dataset("data", (cells * per_cell,), np.float32)
        shape, width = (50_000, per_cell), genes // per_cell
        # One gene in each run of genes, mostly the first few: some are expressed, and most rare.
        chosen = np.arange(per_cell) * width + np.minimum(rng.geometric(0.05, shape), width) - 1
        values = rng.geometric(0.5, shape)
        for first in range(0, len(data), chosen.size):
            indices[first : first + chosen.size] = chosen.ravel()
            data[first : first + chosen.size] = values.ravel()
    return path, folder / "genes.csv"
