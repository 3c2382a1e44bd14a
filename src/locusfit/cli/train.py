"""`locusfit train`."""

from typing import Annotated

from cyclopts import Parameter

from locusfit.cli import study_options as shared
from locusfit.qtl.models.options import TrainOptions


def train(
    genotypes: shared.Genotypes,
    phenotypes: shared.Phenotypes,
    /,
    *,
    out: shared.Out,
    files: shared.StudyFiles | None = None,
    options: Annotated[TrainOptions | None, Parameter(name="*", group=shared.STATISTICS)] = None,
    execution: shared.Execution | None = None,
) -> None:
    """Fit a sparse model of each gene's expression to its cis variants, for impute or PrediXcan."""
    from locusfit.qtl.models import train as training

    shared.run_on_study(training.train, genotypes, phenotypes, out, files, options, execution)
