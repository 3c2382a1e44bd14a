"""Numbers are rounded once, and stay on their own side of a limit."""

import numpy as np
import polars as pl

from locusfit.report.page import Browser, Column, write_page
from tests.report.scans import agrees


def test_what_is_shown_and_exported(tab, tmp_path):
    rng = np.random.default_rng(0)
    edges = [0.05, 0.0504, 0.0500001, 0.04996, 0.01254, 0.012496, 0.001, 0.00099951, 1, 0.9951, 0]
    p = np.r_[edges, 10 ** -rng.uniform(0, 3, 3000), 10 ** -rng.uniform(3, 300, 1000)]
    x = rng.normal(size=len(p)) * 10.0 ** rng.integers(-9, 9, len(p))
    x[:3] = 0.79996, 0.8, 0.8004
    table = pl.DataFrame({"id": np.arange(len(p)).astype(str), "p": p, "x": x})
    columns = [
        Column("id", "ID"),
        Column("p", "p", "pvalue", (0.05, 0.0125)),
        Column("x", "x", "number", (0.8,)),
    ]
    browser = Browser("row", table.with_columns(-pl.col("p").log10()), columns)
    write_page(tmp_path / "report.html", "test", "Numbers", {}, {"Rows": [browser]})
    shown = pl.read_csv(tab.open(tmp_path).export().encode(), infer_schema=False)
    assert [row["p"] for row in tab.table()] == shown["p"].head(10).to_list()
    assert all(map(agrees, shown["p"], p))
    assert shown["x"].cast(float).to_list() == [*x[:3], *(float(f"{v:.3g}") for v in x[3:])]
    assert [row["x"] for row in tab.table()[:3]] == ["0.79996", "0.800", "0.8004"]
    for limit in (0.05, 0.0125):
        assert np.array_equal(shown["p"].cast(float) <= limit, p <= limit)
