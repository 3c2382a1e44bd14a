"""A run's command, as a page that may be mailed shows it."""

import os
import shlex
from pathlib import Path
from typing import Any

from locusfit.io.output.result import Record
from locusfit.report.page import Text


def typed_command(run: Record) -> list[Text]:
    """Empty for a call from Python."""
    return [Text(without_home(typed), "code")] if (typed := run["command_line"]) else []


def python_call(run: Record) -> list[Text]:
    inputs = ", ".join(
        f"{name}={'...' if isinstance(value, dict) else repr(_file_names(value))}"
        for name, value in run["arguments"].items()
        if value is not None
    )
    options = ", ".join(f"{name}={value!r}" for name, value in run["options"].items())
    mapping = f"locusfit.map_{run['command']}(study, {options})"
    return [Text(f"study = locusfit.read_study({inputs})\n{mapping}", "code")]


def without_home(command_line: str) -> str:
    """The same command to a shell, but without the user's name, which a typed ~ expands to."""
    home, words = os.path.expanduser("~").rstrip(os.sep) + os.sep, []
    for word in shlex.split(command_line):
        before, found, after = word.partition(home)
        if found and home != os.sep and (not before or before.endswith("=")):
            words.append(f"{before and shlex.quote(before)}$HOME/{after and shlex.quote(after)}")
        else:
            words.append(shlex.quote(word))
    return " ".join(words)


def _file_names(argument: Any) -> Any:
    """A run records absolute paths, which a caller in Python may never have written."""
    if isinstance(argument, list):
        return [_file_names(item) for item in argument]
    absolute = isinstance(argument, str) and os.path.isabs(argument)
    return Path(argument).name if absolute else argument
