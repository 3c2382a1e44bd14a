"""Mistakes on the command line that the parser would pass, or word poorly."""

import re
from inspect import signature
from typing import get_args

from cyclopts import (
    App,
    ArgumentCollection,
    CycloptsError,
    MissingArgumentError,
    UnusedCliTokensError,
)

from locusfit.errors import InputError, listing

_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_QUOTING = {
    "genotypes": " To give one file per chromosome, put the pattern in quotes: 'chr*.vcf.gz'.",
    "phenotypes": " For one per tissue or cell type, cis takes 'expression/{context}.bed.gz'.",
    "formula": " Put the formula in quotes: 'y ~ x + z'.",
}


def refuse_fractions(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """cyclopts rounds them, so a `--window 0.5` that was meant as megabases would be 0."""
    for argument in arguments:
        if int in (argument.hint, *get_args(argument.hint)):
            for token in argument.tokens:
                if _DECIMAL.fullmatch(token.value) and not float(token.value).is_integer():
                    raise InputError(f"{token.keyword} must be a whole number, not {token.value}.")


def explained(error: CycloptsError) -> str:
    command = " ".join(["locusfit", *(error.command_chain or ())])
    if isinstance(error, UnusedCliTokensError):
        takes = signature(error.target).parameters if error.target else ()
        hints = "".join(_QUOTING.get(name, "") for name in takes)
        cause = f"too many arguments: {listing(error.unused_tokens or ())}.{hints}"
    elif isinstance(error, MissingArgumentError) and error.argument and not error.keyword:
        cause = f"{error.argument.name} is required."
    else:
        return str(error)
    return f"{cause} See {command} --help."
