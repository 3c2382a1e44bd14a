"""`locusfit twas`."""

from pathlib import Path

from locusfit.cli.study_options import NoReport, Out, Replace, Threads
from locusfit.cli.sumstat_options import SumstatLayout, announce, layout_arguments
from locusfit.parameters import documented
from locusfit.qtl.gwas.parameters import TWAS_PARAMETERS


@documented(TWAS_PARAMETERS)
def twas(
    models: Path,
    gwas: Path,
    /,
    *,
    out: Out,
    covariance: Path | None = None,
    impute: bool = False,
    min_coverage: float = 0.5,
    layout: SumstatLayout | None = None,
    inputs: list[Path] | None = None,
    threads: Threads = None,
    replace: Replace = False,
    no_report: NoReport = False,
) -> None:
    """Test each gene's predicted expression against the trait of a GWAS."""
    from locusfit.qtl.gwas.twas import twas as analyse

    found = analyse(
        models,
        gwas,
        out,
        covariance=covariance,
        impute=impute,
        min_coverage=min_coverage,
        inputs=inputs or (),
        threads=threads,
        report=not no_report,
        replace=replace,
        **layout_arguments(layout),
    )
    announce(found, out)
