"""What each format version wrote still opens whole. The files are from simulated data."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf
from locusfit.io.output.folder import FORMAT_VERSION
from locusfit.regression import saved

STORED = Path(__file__).with_name("stored")
LOADERS = {
    "cis": lf.load_result,
    "trans": lf.load_result,
    "train": lf.load_models,
    "motifs": lf.load_motifs,
    "lineage": lf.load_lineage,
}
LATER_LOADERS = {"coloc": lf.load_coloc, "twas": lf.load_twas, "replicate": lf.load_replication}


def name(path):
    return path.relative_to(STORED).as_posix()


def test_each_format_version_has_an_example_of_everything_that_it_wrote():
    versions = range(1, max(FORMAT_VERSION, saved.FORMAT_VERSION) + 1)
    assert {path.name for path in STORED.iterdir()} == set(map(str, versions))
    for version in versions:
        commands = LOADERS | LATER_LOADERS if version > 1 else LOADERS
        stored = STORED / str(version)
        assert {path.name for path in stored.iterdir()} == {*commands, "models"}
        for command in commands:
            record = json.loads((stored / command / "run.json").read_text())
            assert (record["command"], record["format_version"]) == (command, version)
        models = [json.loads(path.read_text()) for path in stored.glob("models/*.json")]
        assert {model["format_version"] for model in models} == {version}


@pytest.mark.parametrize("record", sorted(STORED.glob("*/*/run.json")), ids=name)
def test_a_result_folder_gives_every_table(record):
    folder = record.parent
    result = (LOADERS | LATER_LOADERS)[json.loads(record.read_text())["command"]](folder)
    assert result.summary().title
    attributes = {table.file: name for name, table in result._declared()}
    for path in folder.glob("*.tsv"):
        table = getattr(result, attributes.get(path.name, path.stem))
        written = pl.read_csv(path, separator="\t", null_values="NA", schema_overrides=table.schema)
        assert_frame_equal(table.select(written.columns), written)
    for path in [*folder.glob("*.parquet"), *folder.glob("pairs")]:
        written = pl.read_parquet(path)
        assert_frame_equal(getattr(result, path.stem).select(written.columns), written)


@pytest.mark.parametrize("command", LOADERS)
def test_options_that_a_folder_predates_take_their_defaults(command, tmp_path):
    folder = shutil.copytree(STORED / "1" / command, tmp_path / "old")
    record = json.loads((folder / "run.json").read_text())
    older = record | {"options": {}, "arguments": {}}
    (folder / "run.json").write_text(json.dumps(older))
    result = LOADERS[command](folder)
    assert result.summary().title and result.run["options"]["seed"] == 1
    assert result.run["options"].keys() >= record["options"].keys() - {"conditions"}


@pytest.mark.parametrize("command", LOADERS)
def test_a_table_without_rows_keeps_its_types(command, tmp_path):
    folder = shutil.copytree(STORED / "1" / command, tmp_path / "empty")
    for path in folder.glob("*.tsv"):
        path.write_text(path.read_text().splitlines(keepends=True)[0])
    whole, empty = LOADERS[command](STORED / "1" / command), LOADERS[command](folder)
    for path in folder.glob("*.tsv"):
        assert_frame_equal(getattr(empty, path.stem), getattr(whole, path.stem).clear())


@pytest.mark.parametrize("command", LOADERS)
def test_the_wrong_loader_names_the_right_one(command):
    wrong = lf.load_models if LOADERS[command] is lf.load_result else lf.load_result
    with pytest.raises(lf.InputError, match=f"locusfit.{LOADERS[command].__name__} opens it"):
        wrong(STORED / "1" / command)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/models/*.json")), ids=name)
def test_a_saved_model_predicts_as_it_did(path):
    predicted = lf.load_model(path).predict_table(pl.read_csv(path.with_name("rows.csv")))
    assert_frame_equal(predicted, pl.read_csv(path.with_suffix(".predicted.csv")), rel_tol=1e-10)
