"""The options that `cis`, `trans` and `train` share, and how those commands start and end."""

import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from locusfit.errors import InputError
from locusfit.parameters import documented
from locusfit.progress import progress_bar
from locusfit.qtl.options import PreparationOptions
from locusfit.qtl.study.parameters import STUDY_PARAMETERS

INPUTS, STATISTICS, RUNNING = map(Group.create_ordered, ("Inputs", "Statistics", "Running"))
Out = Annotated[Path, Parameter(name=["--out", "-o"], help="The folder for the results.")]
Genotypes = Annotated[str, Parameter(help=STUDY_PARAMETERS["genotypes"])]
Phenotypes = Annotated[
    Path, Parameter(help="A phenotype BED file, or a matrix with --phenotype-positions.")
]
NoReport = Annotated[bool, Parameter(group=RUNNING, help="Do not write report.html.")]
Threads = Annotated[
    int | None, Parameter(group=RUNNING, help="How many to run at once. By default, every core.")
]
Replace = Annotated[
    bool,
    Parameter(
        group=RUNNING,
        help="Let the result take the place of another command's, or of edited files.",
    ),
]
CopyNumbers = Annotated[
    Path | None,
    Parameter(group=INPUTS, help="Also test these copy numbers or log ratios (VCF or BED matrix)."),
]


@Parameter(name="*", group=INPUTS)
@documented(STUDY_PARAMETERS)
@dataclass(frozen=True, kw_only=True)
class StudyFiles:
    """Arguments of `read_study`."""

    covariates: Annotated[Path | None, Parameter(name=["--covariates", "-c"])] = None
    variant_positions: Path | None = None
    phenotype_positions: Path | None = None
    samples: Path | None = None
    sample_map: Path | None = None
    region: str | None = None
    populations: Path | None = None
    population_column: str = "population"


@Parameter(name="*", group=RUNNING)
@dataclass(frozen=True, kw_only=True)
class Execution:
    """Where the work is done and written. None of this changes a result.

    Parameters
    ----------
    shard
        I/N: do one job's share of an array of N, from 1. The same command without it then merges.
    scheduler
        The address of a Dask scheduler whose workers see the same files.
    """

    threads: Threads = None
    shard: str | None = None
    scheduler: str | None = None
    replace: Replace = False
    no_report: NoReport = False


def run_on_study(
    analyse: Callable[..., Any],
    genotypes: str,
    phenotypes: Path,
    out: Path,
    files: StudyFiles | None,
    options: PreparationOptions | None,
    execution: Execution | None,
    **inputs: Any,
) -> None:
    """Read the study, call `analyse(study, out, ...)`, and print its summary."""
    from locusfit.io.output.folder import ResultFolder
    from locusfit.io.output.ownership import own_record
    from locusfit.qtl.runner.chunks import Shard
    from locusfit.qtl.runner.cluster import connected
    from locusfit.qtl.study.reading import read_study

    execution, files = execution or Execution(), files or StudyFiles()
    folder = ResultFolder(out, analyse.__name__.removeprefix("map_"), replace=execution.replace)
    folder.check()
    if execution.shard is not None:
        Shard.parse(execution.shard)
    # Other machines need converted genotypes where they can see them, and convert them once.
    converted = folder.work / "converted"
    shared = bool(execution.shard or execution.scheduler) or converted.exists()
    created, earlier = not folder.path.exists(), own_record(folder.path)
    inputs |= asdict(files) | {"scratch": converted if shared else None}
    settings = (vars(options) if options else {}) | {"report": not execution.no_report}
    with connected(execution.scheduler) as client:
        try:
            with progress_bar("Reading", None):
                study = read_study(genotypes, phenotypes, **inputs)
            where = {"threads": execution.threads, "shard": execution.shard, "client": client}
            result = analyse(study, out, replace=execution.replace, **where, **settings)
        except InputError:
            if shared and created and not execution.shard:
                _tidy(converted)
            raise
    print(result, file=sys.stderr)
    if not execution.shard:
        _tidy(converted)
        instead = ", in place of the earlier ones" if earlier else ""
        print(f"\nResults are in {out}{instead}", file=sys.stderr)


def _tidy(converted: Path) -> None:
    from locusfit.io.output.leases import in_use

    # Other shards may still need it.
    if not converted.with_name("chunks").exists() and not in_use(converted, by_others=True):
        shutil.rmtree(converted, ignore_errors=True)
    with suppress(OSError):
        converted.parent.rmdir()
