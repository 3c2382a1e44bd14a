"""Fixtures that every test folder uses."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from locusfit.cli.main import run

SHARED = Path(os.environ.get("LOCUSFIT_SHARED", Path(__file__).resolve().parents[2] / "shared"))


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference results, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        pytest.skip("no public data: set LOCUSFIT_SHARED to the folder with data/ and reference/")
    return SHARED


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call
