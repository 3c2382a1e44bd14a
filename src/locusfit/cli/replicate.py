"""`locusfit replicate`."""

from pathlib import Path

from locusfit.cli.study_options import NoReport, Out, Replace
from locusfit.cli.sumstat_options import SumstatLayout, announce, layout_arguments
from locusfit.parameters import documented
from locusfit.qtl.gwas.parameters import REPLICATE_PARAMETERS


@documented(REPLICATE_PARAMETERS)
def replicate(
    result: Path,
    table: Path,
    /,
    *,
    out: Out,
    layout: SumstatLayout | None = None,
    replace: Replace = False,
    no_report: NoReport = False,
) -> None:
    """Look up each eGene's lead variant in another study: π₁ and agreement in sign."""
    from locusfit.qtl.gwas.replicate import replicate as analyse

    found = analyse(
        result, table, out, report=not no_report, replace=replace, **layout_arguments(layout)
    )
    announce(found, out)
