"""The pairs of inputs and options that `cis` refuses, each with its reason and what to do."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from locusfit.errors import InputError
from locusfit.io.formats.contexts import CONTEXT, has_context
from locusfit.qtl.options import CisOptions

_COUNTS = "--family negbin"
_NORMALISED = "Run prepare without --counts, and map its result without --family."
_RECODED = [f"--model {name}" for name in ("dominant", "recessive", "overdominant", "genotypic")]
_ONE_CONTEXT = "Map one context at a time."

# No option of the first list goes with any of the second.
_CONFLICTS = [
    (
        ["--populations"],
        [CONTEXT],
        "effects are compared along one of the two. Give the population as a covariate, or map "
        "each with --samples.",
    ),
    (["--cnv"], [CONTEXT], f"sharing is estimated for SNPs. {_ONE_CONTEXT}"),
    (["--interaction"], [CONTEXT], f"sharing is estimated for main effects. {_ONE_CONTEXT}"),
    (
        _RECODED,
        [CONTEXT],
        f"sharing needs one effect that is coded alike in every context. {_ONE_CONTEXT}",
    ),
    (
        ["--independent", "--fine-map"],
        ["--interaction"],
        "it resolves main effects. Run it without --interaction, or give the variable's two "
        "levels as --populations to resolve each.",
    ),
    (
        ["--fine-map", "--interaction"],
        ["--model genotypic"],
        "it needs one term per variant. Choose another model.",
    ),
    (
        [_COUNTS],
        ["--interaction"],
        f"its weights leave out the variant's main effect. {_NORMALISED}",
    ),
    ([_COUNTS], ["--model genotypic"], f"its test has one term. {_NORMALISED}"),
    (
        [_COUNTS],
        ["--test spearman", "--transform rank-normal"],
        f"counts are not ranked. {_NORMALISED}",
    ),
]


def refuse_conflicts(arguments: Mapping[str, Any], options: CisOptions | None = None) -> None:
    """`arguments` are those of `read_study`, so this needs no file to have been read."""
    given = {_option(name) for name, value in arguments.items() if value is not None}
    if any(map(has_context, arguments.values())):
        given.add(CONTEXT)
    for name, value in vars(options).items() if options else ():
        given.add(_option(name) if value is True else f"{_option(name)} {value}")
    for firsts, seconds, reason in _CONFLICTS:
        for first, second in product(firsts, seconds):
            if {first, second} <= given:
                raise InputError(f"{first} does not go with {second}: {reason}")
    if options and "--library-sizes" in given and _COUNTS not in given:
        raise InputError(f"--library-sizes is for {_COUNTS}.")


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")
