"""Runs the code in a page of the docs."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


@dataclass
class Guide:
    name: str

    @property
    def text(self):
        """With its lines joined, so that a phrase is found wherever it wraps."""
        return " ".join((DOCS / self.name).read_text("utf-8").split())

    def blocks(self, language):
        page = (DOCS / self.name).read_text("utf-8")
        return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)

    def run_python(self, **names):
        exec("\n".join(self.blocks("python")), names)
        return names

    def run_commands(self, cli, data):
        """Each `locusfit` line of the shell blocks, with `$DATA` as the folder `data`."""
        lines = "\n".join(self.blocks("sh")).replace("\\\n", " ").splitlines()
        commands = [
            shlex.split(line, comments=True)[1:] for line in lines if line.startswith("locusfit ")
        ]
        outcomes = [
            cli(*(word.replace("$DATA", str(data)) for word in words)) for words in commands
        ]
        assert outcomes and all(outcome.status == 0 for outcome in outcomes), outcomes
        return outcomes
