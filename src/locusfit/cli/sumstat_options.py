"""The options that `coloc`, `twas` and `replicate` share, and how those commands end."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from locusfit.cli.study_options import INPUTS
from locusfit.errors import InputError
from locusfit.parameters import documented
from locusfit.qtl.gwas.parameters import SUMSTAT_PARAMETERS


@Parameter(name="*", group=INPUTS)
@documented(SUMSTAT_PARAMETERS)
@dataclass(frozen=True, kw_only=True)
class SumstatLayout:
    """How to read another study's file."""

    effect_allele: str | None = None
    column: list[str] | None = None
    by_id: bool = False


def layout_arguments(layout: SumstatLayout | None) -> dict[str, Any]:
    layout = layout or SumstatLayout()
    if wrong := [pair for pair in layout.column or () if "=" not in pair]:
        raise InputError(f"--column takes ROLE=NAME, such as se=SE_EUR, not {wrong[0]!r}.")
    columns = dict(pair.split("=", 1) for pair in layout.column or ())
    return {"effect_allele": layout.effect_allele, "columns": columns, "by_id": layout.by_id}


def announce(result: object, out: Path) -> None:
    print(f"{result}\n\nResults are in {out}", file=sys.stderr)
