"""What the public functions that analyse a study share: their help, and their first checks."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

from locusfit.errors import InputError, listing
from locusfit.parameters import FilePath, Function, check_argument, documented
from locusfit.qtl.options import CisOptions, PreparationOptions
from locusfit.qtl.study.counts import refuse_prepared_counts
from locusfit.qtl.study.study import Study

_RUN_PARAMETERS = {
    "study": "What `read_study` returned.",
    "out": "The folder for the result, in which an interrupted run carries on. By default a "
    "temporary one.",
    "report": "Write report.html. By default, where `out` is given.",
    "replace": "Let the result take the place of another command's, or of edited files, in `out`.",
    "threads": "How many to run at once. The default is every usable core.",
    "shard": '`(I, N)` or `"I/N"`: do one job\'s share of an array of N, and return a note that '
    "has no tables. The same call without it then merges.",
    "client": "A `dask.distributed.Client` whose workers see the same files.",
}


def takes_study(options: type[PreparationOptions]) -> Callable[[Function], Function]:
    """Check the study and the options' names, and document them from the class of options."""

    def decorate(function: Function) -> Function:
        known = inspect.signature(function).parameters

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not isinstance(study := args[0] if args else kwargs.get("study"), Study):
                raise InputError(
                    f"{function.__name__} takes a study, not a {type(study).__name__}. Make one "
                    "with read_study(genotypes, phenotypes, covariates)."
                )
            if options is not CisOptions and (study.contexts or study.arguments["library_sizes"]):
                raise InputError(
                    "Only cis takes {context} and library sizes. Name one file of normalised "
                    "phenotypes."
                )
            if unknown := kwargs.keys() - known:
                raise InputError(
                    f"Unknown option {listing(sorted(unknown))}. The options are "
                    f"{', '.join([*known][1:])}; files such as covariates go to read_study."
                )
            if kwargs.get("family") != "negbin":
                refuse_prepared_counts(study)
            client = kwargs.get("client")
            if client is not None and not hasattr(client, "submit"):
                raise InputError(
                    f"client must be a dask.distributed.Client, not a {type(client).__name__}."
                )
            check_argument("out", args[1] if args[1:] else kwargs.get("out"), FilePath | None)
            return function(*args, **kwargs)

        return documented(_RUN_PARAMETERS, options)(cast(Function, call))

    return decorate
