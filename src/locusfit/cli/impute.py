"""`locusfit impute`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.cli.study_options import Genotypes
from locusfit.parameters import documented
from locusfit.qtl.study.parameters import IMPUTE_PARAMETERS


@documented(
    IMPUTE_PARAMETERS,
    models="The folder that train wrote.",
    out="The .tsv, .csv or .parquet file to write: a row per gene and a column per sample.",
)
def impute(
    models: Path,
    genotypes: Genotypes,
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    variant_positions: Path | None = None,
    populations: Path | None = None,
    population_column: str = "population",
) -> None:
    """Predict expression in new people from the models that train wrote."""
    from locusfit.qtl.models import impute as imputing

    imputed = imputing.impute(
        models,
        genotypes,
        variant_positions=variant_positions,
        populations=populations,
        population_column=population_column,
    )
    coverage = imputed.save(out)
    beside = f", and each model's coverage to {coverage}" if coverage else ""
    print(f"{imputed}\n\nWrote {out}{beside}", file=sys.stderr)
