"""The error a user can mend, and helpers for wording it."""

import errno
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Input or options that the user can mend. The message names the cause and what to do."""


class ConvergenceError(InputError):
    """A fit did not reach its tolerance, so it is not returned."""


def is_out_of_space(error: BaseException) -> bool:
    """Whether a write met a full disk, a quota or a limit on the size of files."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def listing(names: Iterable[object], most: int = 5) -> str:
    """`a, b, c and 7 more`, for messages."""
    words = [str(name) for name in names]
    shown = ", ".join(words[:most])
    return shown if len(words) <= most else f"{shown} and {len(words) - most:,} more"


def counted(number: int, noun: str) -> str:
    """`1 gene` or `1,200 genes`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(label: str, width: int = 24) -> str:
    """The label, cut with `…` to fit a table or an axis."""
    return label if len(label) <= width else label[: width - 1] + "…"


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra. In the locusfit folder, run: "
            f"pip install '.[{extra}]'"
        ) from error
