"""`locusfit extract`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.cli.study_options import Genotypes

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def extract(
    genotypes: Genotypes,
    phenotypes: Path,
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    variants: Names = None,
    genes: Names = None,
    covariates: Annotated[Path | None, Parameter(name=["--covariates", "-c"])] = None,
    variant_positions: Path | None = None,
    phenotype_positions: Path | None = None,
    samples: Path | None = None,
    sample_map: Path | None = None,
    populations: Path | None = None,
    population_column: str = "population",
    cnv: Path | None = None,
) -> None:
    """Write chosen variants and genes as one table, for `fit`.

    Parameters
    ----------
    phenotypes
        A phenotype BED file or a plain matrix.
    out
        The table to write: tab-separated, or .csv or .parquet.
    variants
        IDs or CHROM:POS, parted by commas or spaces, or a file of them.
    genes
        IDs or other names, parted by commas or spaces, or a file of them.
    covariates
        Add these as columns. Samples may be in rows or in columns.
    variant_positions
        Positions for a plain genotype matrix, to find its variants by CHROM:POS.
    phenotype_positions
        A table, GTF or GFF3 that has other names for the genes.
    samples
        Keep only the samples listed in this file.
    sample_map
        A table of phenotype sample IDs and their genotype IDs.
    populations
        A table of each sample's population, which is added as a column.
    population_column
        The column of --populations that holds the labels.
    cnv
        Also look for --variants among these copy numbers.
    """
    from locusfit.progress import progress_bar
    from locusfit.qtl.tools.extract import extract as extract_columns

    with progress_bar("Reading", None):
        result = extract_columns(
            genotypes, phenotypes, variants=variants, genes=genes, covariates=covariates,
            variant_positions=variant_positions, phenotype_positions=phenotype_positions,
            samples=samples, sample_map=sample_map, populations=populations,
            population_column=population_column, cnv=cnv,
        )  # fmt: skip
    result.save(out)
    print(result.summary(), f"Wrote {out}.", sep="\n", file=sys.stderr)
