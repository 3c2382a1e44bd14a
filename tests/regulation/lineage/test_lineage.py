import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from locusfit.errors import InputError
from locusfit.io.formats.trees import read_tree
from locusfit.regulation.lineage.data import read_atlas
from locusfit.regulation.lineage.programmes import choose_fusions
from locusfit.regulation.lineage.result import COLUMNS, LineageResult
from locusfit.regulation.lineage.run import explain_by_lineage
from tests.regulation.lineage.simulated import simulated_lineage

NODES = ["root", *(f"{branch}{k:02}" for branch in "AB" for k in range(16))]
EDGES = [
    (f"{b}{k // 2 - 1 + k % 2:02}" if k else "root", f"{b}{k:02}") for b in "AB" for k in range(16)
]
REGULATORS = [f"tf{k}" for k in range(5)]


def simulated():
    """`steady` genes follow tf0 everywhere. `flip` genes follow tf1 in A and oppose it in B."""
    rng = np.random.default_rng(0)
    activity = rng.normal(size=(5, len(NODES)))
    activity -= activity.mean(1, keepdims=True)
    sign = np.array([-1 if node[0] == "B" else 1 for node in NODES])
    means = {"steady": activity[0], "flip": sign * activity[1]}
    genes = {
        f"{name}{k}": mean + rng.normal(0, 0.2, len(NODES))
        for name, mean in means.items()
        for k in range(12)
    }
    return pd.DataFrame(dict(zip(REGULATORS, activity, strict=True)) | genes, NODES).T


MODULES = {gene: gene.rstrip("0123456789") for gene in simulated().index[5:]}


@pytest.fixture(scope="module")
def result():
    return explain_by_lineage(simulated(), EDGES, REGULATORS, modules=MODULES)


def test_a_planted_switch_is_found_and_no_other(result):
    assert dict(result.fit["module", "switches_supported"].rows()) == {
        "flip": True,
        "steady": False,
    }
    assert [result.strongest(gene)["regulator"][0] for gene in ("steady3", "flip3")] == [
        "tf0",
        "tf1",
    ]
    assert set(result.switches["module"]) == {"flip"}
    assert "B00" in result.switches.filter(regulator="tf1")["child"]
    weights = dict(
        result.weights.filter(module="flip", regulator="tf1")["cell_type", "weight"].rows()
    )
    assert weights["A05"] > 0.5 > -0.5 > weights["B05"]
    flip = result.fit.filter(module="flip").row(0, named=True)
    assert flip["error_chosen_fusion"] < min(flip["error_no_fusion"], flip["error_complete_fusion"])


def test_contributions_add_up_to_the_fit(result):
    sums = result.weights.group_by("module", "cell_type").agg(pl.col("contribution").sum())
    joined = sums.join(result.profiles, ["module", "cell_type"])
    np.testing.assert_allclose(
        joined["contribution"] + joined["baseline"], joined["fitted"], atol=1e-12
    )


def test_the_order_and_layout_of_inputs_do_not_matter(result):
    turned = simulated().iloc[::-1, ::-1].T
    in_capitals = pl.DataFrame({"family": "bHLH", "symbol": [*map(str.upper, REGULATORS[::-1])]})
    other = explain_by_lineage(turned, EDGES[::-1], in_capitals, modules=MODULES, threads=1)
    assert other.weights.equals(result.weights)


def test_the_command_writes_a_folder_that_loads(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = 2 ** (8 + simulated().rename({"flip0": "Cd19"}))
    table.assign(stray=1.0).drop(columns="A01").to_csv("expression.tsv.gz", sep="\t")
    pd.DataFrame(EDGES, columns=["parent", "child"]).to_csv("tree.tsv", sep="\t", index=False)
    Path("transcription_factors.tsv").write_text("\n".join([*REGULATORS, "absent"]))
    monkeypatch.setattr("sys.argv", ["locusfit", "lineage", str(Path.home() / "tree.tsv")])
    inputs = ("expression.tsv.gz", "tree.tsv", "--regulators", "transcription_factors.tsv")
    done = cli("lineage", *inputs, "--plot", "Cd19", "--modules", 6, "-o", "results")
    assert not done.out and all(name in done.err for name in ("stray", "A01", "absent"))
    loaded = LineageResult.load("results")
    flips = loaded.modules.filter(module=loaded.module_of("Cd19"), is_regulator=False)["gene"]
    assert set(flips) == {"Cd19", *(f"flip{k}" for k in range(1, 12))}
    assert loaded.profiles.filter(cell_type="A01")["expression"].is_null().all()
    assert f"{len(NODES) - 1} cell types" in done.err
    record = json.loads(Path("results/run.json").read_text())
    assert record["chosen"]["log"]
    assert f"figures/module_{loaded.module_of('Cd19')}.png" in record["files"]
    assert "report.html" in record["files"] and "report_error" not in record
    assert "locusfit lineage $HOME/tree.tsv" in Path("results/report.html").read_text("utf-8")


def test_a_failure_to_draw_keeps_the_tables(result, tmp_path, monkeypatch):
    def fail(*arguments):
        Path(arguments[-1]).write_text("half")
        raise ValueError("no ink")

    monkeypatch.setattr("locusfit.report.write_lineage_page", fail)
    monkeypatch.setattr("locusfit.report.plot_contributions", fail)
    monkeypatch.setattr("locusfit.report.plot_held_out_errors", fail)
    saved = result.save(tmp_path, plot="flip")
    loaded = LineageResult.load(tmp_path)
    assert all(getattr(loaded, name).equals(getattr(result, name)) for name in COLUMNS)
    assert str(loaded) == str(saved)
    assert "report.html, figures/module_flip.png: ValueError: no ink" in " ".join(
        str(saved).split()
    )
    assert {path.suffix for path in tmp_path.iterdir()} == {".tsv", ".json"}


@pytest.mark.parametrize("switching", [True, False])
def test_the_true_tree_beats_its_controls_only_if_weights_change_along_it(switching):
    result = explain_by_lineage(**simulated_lineage(40, 20, 6, switching), threads=1)
    tree, shuffled, none = result.held_out_r2.drop("module").mean().row(0)
    assert result.verdict().startswith("The tree helps") == switching
    assert tree > max(shuffled, none) + 0.05 if switching else abs(tree - none) < 0.01
    assert shuffled < none + 0.05
    assert not any("may be noise" in note for note in result.summary().notes)


def test_regulators_that_predict_nothing_are_called_noise():
    genes = [*REGULATORS, *(f"g{k}" for k in range(20))]
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(25, len(NODES))), genes, NODES)
    result = explain_by_lineage(noise, EDGES, REGULATORS, modules=3, threads=1)
    assert any("may be noise" in note for note in result.summary().notes)


def test_no_tree_means_one_set_of_weights_even_with_several_roots():
    apart = [edge for edge in EDGES if edge != ("root", "B00")]
    fit = explain_by_lineage(simulated(), apart, REGULATORS, modules=MODULES, lam=0.05).fit
    flip = fit.filter(module="flip").row(0, named=True)
    assert flip["error_complete_fusion"] < 0.2 and flip["error_no_tree"] > 0.8


def test_a_regulator_that_varies_little_is_still_a_candidate():
    table = simulated()
    table.loc[REGULATORS] *= 0.2
    result = explain_by_lineage(table, EDGES, REGULATORS, genes=24, modules=2, lam=0.05)
    first = result.strongest("steady0").row(0, named=True)
    assert result.run["candidates"] == REGULATORS and first["regulator"] == "tf0"
    assert first["mean_weight"] == pytest.approx(1, abs=0.25)  # per standard deviation


def test_a_module_leaves_the_shared_fusion_only_for_a_clear_gain():
    losses = np.tile(np.array([1.0, 0.5, 0.8])[:, None], (30, 1, 40))
    losses[0, 2] = 0.3  # better in every cell type
    losses[1, 2] = np.resize([0, 0.9], 40)  # better on average, by chance
    losses[2, :2], losses[2, 1, 0] = 0.1, 30  # far worse in a single leaf
    assert choose_fusions(losses)[:4].tolist() == [2, 1, 0, 1]


@pytest.mark.parametrize(
    "text",
    ["a\tb\na\tc\n", "Child,Parent\r\na,\r\nb,a\r\nc,a\r\n", "n;parent;child\n1;a;b\n2;a;c\n3;a;c"],
)
def test_trees_as_people_save_them(tmp_path, text):
    (tmp_path / "tree.txt").write_text(text)
    assert read_tree(tmp_path / "tree.txt") == ([("a", "b"), ("a", "c")], ["a", "b", "c"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tree": [*EDGES, ("A00", "root")]}, "cycle.*A00"),
        ({"tree": [*EDGES[:-1], ("b07", "B15")]}, "both 'B07' and 'b07'"),
        ({"tree": [("x", "y")]}, "Only in the table: A00.*Only in the tree: x, y"),
        ({"regulators": ["ENSG1"]}, "ENSG1.*flip0"),
        ({"modules": {"who": 1}}, "who"),
        ({"modules": 30}, "29 genes cannot form 30"),
        ({"modules": {"tf0": 1}}, "not regulators"),
        ({"log": True}, "--no-log"),
        ({"lam": 5}, "--lambda"),
        ({"fusion": -1}, "--fusion"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        explain_by_lineage(
            **{"expression": simulated(), "tree": EDGES, "regulators": REGULATORS} | change
        )


def test_immgen_as_the_files_are(shared):
    folder = shared / "data/lineage"
    atlas = read_atlas(folder / "expression.tsv.gz", folder / "tree_published.tsv", None)
    assert atlas.logged
    assert len(atlas.excluded["cell_types_not_in_the_tree"]) == 7
    assert "preB.FrD.BM" in atlas.excluded["cell_types_without_expression"]


def test_a_folder_from_before_the_controls_still_draws(tmp_path):
    result = LineageResult.load(Path(__file__).parents[2] / "stored/1/lineage")
    assert "no controls" in result.verdict()
    assert result.held_out_r2["no_tree"].equals(1 - result.fit["error_complete_fusion"])
    assert "report_error" not in result.save(tmp_path, plot=[]).run
