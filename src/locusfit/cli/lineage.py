"""`locusfit lineage`."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from locusfit.cli.study_options import NoReport, Out, Replace, Threads
from locusfit.errors import InputError
from locusfit.regulation.options import LineageOptions


@dataclass(frozen=True)
class _LineageFlags(LineageOptions):
    lam: Annotated[float | None, Parameter(name="--lambda")] = None
    log: Annotated[bool | None, Parameter(negative="--no-log")] = None


def lineage(
    expression: Path,
    tree: Path,
    /,
    *,
    regulators: Path,
    out: Out,
    options: Annotated[_LineageFlags | None, Parameter(name="*")] = None,
    plot: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    threads: Threads = None,
    replace: Replace = False,
    no_report: NoReport = False,
) -> None:
    """Find which regulators drive which genes along a cell lineage.

    Parameters
    ----------
    expression
        A table of genes by cell types.
    tree
        A table of cell types with the columns parent and child.
    regulators
        The candidate regulators, such as transcription factors.
    plot
        Draw these modules, or the modules of these genes, or `all`. The default is the largest six.
    """
    from locusfit.io.formats.names import read_names
    from locusfit.regulation.lineage.result import LineageResult
    from locusfit.regulation.lineage.run import explain_by_lineage

    wanted = None if plot is None else read_names(plot, ("gene", "module"), "--plot")
    inputs = [expression, tree, regulators, Path(str((options or LineageOptions()).modules))]
    with LineageResult.destination(out, not no_report, replace, inputs) as folder:
        chosen = asdict(options or LineageOptions())
        result = explain_by_lineage(expression, tree, regulators, threads=threads, **chosen)
        drawn = []
        for name in result.fit["module"] if wanted == ["all"] else wanted or ():
            try:
                drawn.append(result.module_of(name))
            except InputError as error:  # a figure is not worth the loss of the whole run
                print(f"Not drawn: {error}", file=sys.stderr)
        result = result.write(folder, not no_report, result.drawings(drawn or None))
    print(result.summary(), f"\nResults are in {out}", sep="\n", file=sys.stderr)
