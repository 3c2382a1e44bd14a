"""`locusfit extract`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.cli.study_options import Genotypes
from locusfit.parameters import documented
from locusfit.qtl.study.parameters import EXTRACT_PARAMETERS

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@documented(EXTRACT_PARAMETERS)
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
    """Write chosen variants and genes as one table, for `fit`."""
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
