import json
from pathlib import Path

import polars as pl
import pytest

from locusfit.errors import InputError
from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.folder import ResultFolder, read_run


def write(path, *names):
    with ResultFolder(path, names) as folder:
        for name in names:
            folder.stage(name).write_text(name)
        folder.finish("cis", {})


def listed(path):
    return sorted(str(file.relative_to(path)) for file in path.rglob("*"))


def test_a_new_result_replaces_the_old_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, "genes.tsv", "pairs/1.parquet")
    write(tmp_path, "genes.tsv")
    assert listed(tmp_path) == ["genes.tsv", "notes.txt", "run.json"]


@pytest.mark.parametrize("name", ["genes.tsv", "run.json"])
def test_another_programs_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"already holds {name}"):
        write(tmp_path, "genes.tsv")
    assert listed(tmp_path) == [name]


def test_a_record_cannot_claim_files_outside_its_folder(tmp_path):
    (tmp_path / "outside").touch()
    write(tmp_path / "out", "genes.tsv")
    record = read_run(tmp_path / "out") | {"files": ["genes.tsv", "../outside"]}
    (tmp_path / "out/run.json").write_text(json.dumps(record))
    write(tmp_path / "out", "genes.tsv")
    assert (tmp_path / "outside").exists()


def test_an_interrupted_move_looks_unfinished_and_is_mended(tmp_path, monkeypatch):
    write(tmp_path, "old.tsv")
    replace = Path.replace

    def fail_on_second(source, target):
        if Path(target).name == "b.tsv":
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", fail_on_second)
        write(tmp_path, "a.tsv", "b.tsv")
    with pytest.raises(InputError, match="not a finished"):
        read_run(tmp_path)
    write(tmp_path, "b.tsv")
    assert listed(tmp_path) == ["b.tsv", "run.json"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with ResultFolder(tmp_path), pytest.raises(InputError, match="Another locusfit run"):
        write(tmp_path, "genes.tsv")


def test_a_newer_format_is_refused(tmp_path):
    write(tmp_path, "genes.tsv")
    (tmp_path / "run.json").write_text(json.dumps(read_run(tmp_path) | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        read_run(tmp_path)


def test_tables_are_compressed_as_their_name_says(tmp_path):
    table = pl.DataFrame({"id": ["a", "b"], "x": [0.1 + 0.2, float("nan")]})
    write_tsv(table, tmp_path / "t.tsv.gz")
    assert (tmp_path / "t.tsv.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert pl.read_csv(tmp_path / "t.tsv.gz", separator="\t", null_values="NA").equals(
        table.fill_nan(None)
    )


def test_a_file_in_the_way_of_a_subfolder_loses_nothing(tmp_path):
    write(tmp_path, "genes.tsv")
    (tmp_path / "pairs").write_text("mine")
    with pytest.raises(InputError, match="already holds pairs"):
        write(tmp_path, "genes.tsv", "pairs/1.parquet")
    assert listed(tmp_path) == ["genes.tsv", "pairs", "run.json"]


def test_a_leading_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("~/out", "genes.tsv")
    assert read_run("~/out")["files"] == ["genes.tsv"] == listed(tmp_path / "out")[:1]
