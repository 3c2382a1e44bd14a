"""Loading the fits computed with R, and comparing results with them."""

import json
import shutil
import subprocess
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from tests.conftest import SHARED

FOLDER = SHARED / "reference" / "regression"


def case_names(*prefixes):
    """Parameters for a test, such as `case_names("lm_")`: one visible skip without the data."""
    names = sorted(path.stem for prefix in prefixes for path in FOLDER.glob(f"{prefix}*.json"))
    return names or [pytest.param("absent", marks=pytest.mark.skip(reason="no reference fits"))]


@dataclass(frozen=True)
class Case:
    formula: str
    options: dict
    expected: dict
    tolerance: dict
    factors: dict
    path: object  # of the table

    @property
    def data(self):
        """The table, with its factors as enums whose levels are in R's order."""
        return pl.read_csv(
            self.path,
            separator="\t",
            null_values="NA",
            infer_schema_length=None,
            schema_overrides={name: pl.Enum(levels) for name, levels in self.factors.items()},
        )

    def check(self, got, want, label=""):
        self._compare(got, want, self.tolerance["atol"], label)

    def check_p(self, got, want, label=""):
        self._compare(got, want, 0, label)

    def check_all(self, **results):
        """Compare each result with the expected value of the same name."""
        for name, got in results.items():
            self.check(got, self.expected[name], name)

    def _compare(self, got, want, atol, label):
        got, want = np.array(got, float), np.array(want, float)  # None becomes NaN
        assert got.shape == want.shape, label
        np.testing.assert_allclose(got, want, self.tolerance["rtol"], atol, err_msg=label)


def load_case(shared, name):
    folder = shared / "reference" / "regression"
    record = json.loads((folder / f"{name}.json").read_text())
    return Case(
        record.get("formula"),
        record["options"],
        record["expected"],
        record["tolerance"],
        record["factors"] or {},
        folder / record["data"],
    )


def run_r(folder, table, packages, script):
    """The value of `script` as JSON, with `table` as `d`. It skips without R or its packages."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    table.write_csv(folder / "d.csv")
    (folder / "s.R").write_text(
        f"for (p in c('jsonlite', {str(packages)[1:-1]}))\n"
        "  if (!require(p, character.only = TRUE)) quit(status = 77)\n"
        "d <- read.csv('d.csv', stringsAsFactors = TRUE)\n"
        f"write_json({{{script}}}, 'out.json', digits = NA, na = 'null', auto_unbox = FALSE)"
    )
    run = subprocess.run(["Rscript", "s.R"], cwd=folder, capture_output=True, text=True)
    if run.returncode == 77:
        pytest.skip(f"R lacks one of {packages}")
    assert run.returncode == 0, run.stderr
    return json.loads((folder / "out.json").read_text())
