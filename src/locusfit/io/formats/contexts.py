"""Paths with `{context}`, which stand for one file for each tissue, cell type or condition."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

CONTEXT = "{context}"
_Input = TypeVar("_Input")


class ByContext(Mapping[str, _Input]):
    """An input for each context that is held in memory, and so stands in for such a path."""


def has_context(source: object) -> bool:
    is_pattern = isinstance(source, str | os.PathLike) and CONTEXT in str(source)
    return is_pattern or isinstance(source, ByContext)


def context_files(pattern: str | os.PathLike[str]) -> dict[str, Path]:
    """The files that match, by the context that each one names, in order of name."""
    first, *rest = os.path.abspath(os.path.expanduser(pattern)).split(CONTEXT)
    if not rest:
        return {}
    exact = re.compile(re.escape(first) + "(.+)" + r"(?:\1)".join(map(re.escape, rest)))
    matches = map(exact.fullmatch, glob.glob("*".join(map(glob.escape, [first, *rest]))))
    return dict(sorted((m[1], Path(m[0])) for m in matches if m and os.path.isfile(m[0])))
