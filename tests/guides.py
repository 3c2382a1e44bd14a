"""Reads the pages of the manual, and runs their examples as a reader would."""

import os
import re
import runpy
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from unittest.mock import patch

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(?ms)^ *```([^\n]*)\n(.*?)^ *```$")


def examples(page, public):
    """A page's blocks as (language, code). A section is public if any of its code reads DATA."""
    sections = [BLOCK.findall(text) for text in page.read_text("utf-8").split("\n## ")]
    chosen = [found for found in sections if any("DATA" in code for _, code in found) == public]
    return [block for found in chosen for block in found]


@dataclass
class Guide:
    """`data` is the public data folder, or None for the examples that need only the clone."""

    page: Path
    data: Path | None
    cli: object
    capsys: object
    outcomes: list = field(default_factory=list)
    names: dict = field(default_factory=dict)
    has_run: bool = False

    @property
    def text(self):
        """With its lines joined, so that a phrase is found wherever it wraps."""
        return " ".join(self.page.read_text("utf-8").split())

    def run(self, quickly=None, **variables):
        """Runs each block in order. `quickly` gives options to add to each kind of command."""
        self.names["DATA"] = variables["DATA"] = self.data
        printed = None
        for language, code in examples(self.page, public=self.data is not None):
            if language == "python":
                self.capsys.readouterr()
                exec(code, self.names)
                printed = self.capsys.readouterr().out
            elif language == "text":
                assert code == printed
            else:
                assert language == "sh", f"a block of {language!r} cannot be run"
                for line in code.replace("\\\n", " ").splitlines():
                    self._run_line(line, variables, quickly or {})
        self.has_run = True
        return self.names

    def _run_line(self, line, variables, quickly):
        match [Template(word).substitute(variables) for word in shlex.split(line, comments=True)]:
            case ["locusfit", command, *words]:
                added = [new for new in quickly.get(command, ()) if new.split("=")[0] not in words]
                outcome = self.cli(command, *words, *added)
                assert outcome.status == 0, (line, outcome.err)
                self.outcomes.append(outcome)
            case ["cd", folder]:
                os.chdir(folder)
            case ["python", script, *words]:
                with patch("sys.argv", [script, *words]):
                    runpy.run_path(str(ROOT / script), run_name="__main__")
            case ["make", target]:
                # Its last step, without the installing, and unless that is this suite.
                plan = subprocess.check_output(["make", "-sn", target], cwd=ROOT, text=True)
                step = plan.splitlines()[-1].removeprefix(".venv/bin/")
                if not step.startswith("pytest"):
                    self._run_line(step, variables, quickly)
            case [assignment] if "=" in assignment:
                variables.update([assignment.split("=", 1)])
            case _:
                raise AssertionError(f"{line!r} cannot be run")
