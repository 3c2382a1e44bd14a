"""What each format version wrote still opens whole. The files are from simulated data."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import locusfit as lf
from locusfit.regulation.lineage.result import LineageResult
from locusfit.regulation.motifs.result import MotifResult

STORED = Path(__file__).with_name("stored")
LOADERS = {
    "cis": lf.load_result,
    "trans": lf.load_result,
    "train": lf.load_models,
    "motifs": MotifResult.load,
    "lineage": LineageResult.load,
}


def name(path):
    return path.relative_to(STORED).as_posix()


@pytest.mark.parametrize("record", sorted(STORED.glob("*/*/run.json")), ids=name)
def test_a_result_folder_gives_every_table(record):
    folder = record.parent
    result = LOADERS[json.loads(record.read_text())["command"]](folder)
    assert result.summary().title
    for path in folder.glob("*.tsv"):
        table = getattr(result, path.stem)
        written = pl.read_csv(path, separator="\t", null_values="NA", schema_overrides=table.schema)
        assert_frame_equal(table.select(written.columns), written)
    for path in [*folder.glob("*.parquet"), *folder.glob("pairs")]:
        written = pl.read_parquet(path)
        assert_frame_equal(getattr(result, path.stem).select(written.columns), written)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/models/*.json")), ids=name)
def test_a_saved_model_predicts_as_it_did(path):
    predicted = lf.load_model(path).predict_table(pl.read_csv(path.with_name("rows.csv")))
    assert_frame_equal(predicted, pl.read_csv(path.with_suffix(".predicted.csv")), rel_tol=1e-10)
