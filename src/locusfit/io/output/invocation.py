"""How this process was started, for a run's record."""

import shlex
import sys
from pathlib import Path


def command_line() -> str | None:
    """The `locusfit` command that is running, or None for a call from Python."""
    program = Path(sys.argv[0])
    name = program.parent.name if program.stem == "__main__" else program.stem
    return shlex.join(["locusfit", *sys.argv[1:]]) if name == "locusfit" else None
