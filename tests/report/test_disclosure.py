"""No two summaries on a page can be subtracted to give a few people's genotypes."""

import base64

import numpy as np
import polars as pl
import pytest

from locusfit.qtl.inspect.genotype_groups import GROUP
from tests.report.scans import browser_data, embedded, scan, strong_study

PEOPLE, GENES = 60, 40
NAMES = [f"S{k + 1:04}" for k in range(PEOPLE)]


def shown(result):
    """The page's rows that have plots, each with its `GROUP` records."""
    data = browser_data(result.folder / "report.html")
    columns = {
        c["name"]: [c["levels"][v] for v in c["values"]] if "levels" in c else c["values"]
        for c in data["columns"]
    }
    return [
        {"af": None}
        | {name: values[int(row)] for name, values in columns.items()}
        | {"groups": np.frombuffer(base64.b64decode(sketch[6]), GROUP)}
        for row, sketch in data["genes"]["sketches"].items()
    ]


def run(study, folder):
    return scan(study, folder / "out", permutations=0, window=0, min_carriers=1)


def in_contexts(folder, members, noise=0.5):
    _, values, study = strong_study(PEOPLE, GENES)
    whole = study(values)
    bed = whole.phenotypes.select(
        chr="chrom", start=pl.col("end") - 1, end="end", id="phenotype_id"
    )
    rng, spread = np.random.default_rng(0), noise * whole.values.std(axis=1, keepdims=True)
    for name, people in members.items():
        measured = whole.values + spread * rng.normal(size=whole.values.shape)
        own = pl.DataFrame(measured[:, people], [NAMES[k] for k in people], orient="row")
        bed.rename({"chr": "#chr"}).hstack(own).write_csv(folder / f"{name}.bed", separator="\t")
    return run(study(values, phenotypes=folder / "{context}.bed"), folder)


@pytest.mark.parametrize(
    "members",
    [
        {"a": range(60), "b": range(59)},
        {"a": range(1, 60), "b": range(59)},
        {"a": range(30), "b": range(30, 59), "c": range(60)},
    ],
)
def test_contexts_that_leave_a_donor_over_show_no_sums(tmp_path, members):
    rows = shown(in_contexts(tmp_path, members))
    assert all(len(row["groups"]) and not row["groups"]["people"].any() for row in rows)
    assert len({row["context"] for row in rows if row["af"] is not None}) == 1


@pytest.mark.parametrize(
    ("members", "kept"),
    [
        ({"a": range(60), "b": range(59)}, "a"),
        ({"a": range(30), "b": range(30, 59), "c": range(60)}, "ac"),
        ({"a": range(60), "b": range(50), "c": range(60)}, "abc"),
    ],
)
def test_the_same_measurements_less_a_donor_are_not_shown_twice(tmp_path, members, kept):
    result = in_contexts(tmp_path, members, noise=0)
    data = browser_data(result.folder / "report.html")
    assert {row["context"] for row in shown(result)} == set(kept)
    assert {len(column["values"]) for column in data["columns"]} == {GENES * len(kept)}
    assert ("contexts" in data["genes"]["related"]) == (len(kept) == len(members))


def test_one_more_donor_completes_no_box(tmp_path):
    rows = shown(in_contexts(tmp_path, {"a": range(60), "b": range(59)}))
    shapes = {
        (
            row["variant_id"],
            *row["groups"]["genotype"],
            np.isnan(row["groups"]["quantiles"]).tobytes(),
        )
        for row in rows
    }
    assert (len(rows), len(shapes)) == (2 * GENES, GENES)


@pytest.mark.parametrize("second", [60, 50])
def test_contexts_of_the_same_donors_or_of_many_others_show_sums(tmp_path, second):
    rows = shown(in_contexts(tmp_path, {"a": range(60), "b": range(second)}))
    assert all(row["af"] and row["groups"]["people"].min() >= 5 for row in rows)


@pytest.mark.parametrize(
    ("argument", "field"), [("populations", "population"), ("interaction", "half")]
)
def test_a_lone_member_of_a_population_or_level_leaves_no_trace(tmp_path, argument, field):
    _, values, study = strong_study(PEOPLE, GENES)
    lone = 1 if argument == "populations" else 4
    labels = pl.DataFrame({"sample": NAMES, "population": ["A"] * (PEOPLE - lone) + ["B"] * lone})
    result = run(study(values, **{argument: labels}), tmp_path)
    rows = shown(result)
    assert rows
    assert not any(row["groups"][field].any() or row["groups"]["people"].any() for row in rows)
    assert all(row["af"] is None for row in rows if row.get("population") == "A")
    related = browser_data(result.folder / "report.html")["genes"]["related"]
    assert not any(any(c["values"]) for c in related.get("populations", []) if c["name"] == "af")


def test_genes_with_one_lead_that_differ_by_a_missing_value_show_no_sums(tmp_path):
    calls, values, study = strong_study(PEOPLE, GENES)
    values[1] = values[0] = 3 * values[0] + 9 * calls[0]
    values[[1, 5], 0] = np.nan
    result = scan(study(values), tmp_path, permutations=0, window=10**8)
    rows = {row["phenotype_id"]: row for row in shown(result)}
    assert rows["g0"]["variant_id"] == rows["g1"]["variant_id"]
    assert not any(rows[gene]["groups"]["people"].any() for gene in ("g0", "g1"))
    assert rows["g1"]["af"] is None
    charts = {block.get("title"): block for block in embedded(tmp_path / "report.html")}
    assert "g1" not in charts["Effect size against allele frequency"]["layers"][0]["names"]
    assert rows["g5"]["af"] and rows["g5"]["groups"]["people"].all()
