import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import locusfit as lf
from locusfit.errors import InputError
from locusfit.io.output.atomic import refuse_overwriting, write_tsv
from locusfit.io.output.folder import ResultFolder, read_run


def write(path, *names, command="cis", text="", **options):
    with ResultFolder(path, command, names, **options) as folder:
        for name in names:
            folder.stage(name).write_text(name + text)
        folder.finish({})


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
    write(tmp_path / "out", "genes.tsv", replace=True)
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
    with ResultFolder(tmp_path, "cis"), pytest.raises(InputError, match="Another locusfit run"):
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


def test_another_commands_result_goes_only_when_told(tmp_path):
    write(tmp_path, "genes.tsv", "signals.tsv")
    with pytest.raises(InputError, match=r"a result of `cis`.*--replace"):
        write(tmp_path, "fit.tsv", command="motifs")
    assert listed(tmp_path) == ["genes.tsv", "run.json", "signals.tsv"]
    write(tmp_path, "fit.tsv", command="motifs", replace=True)
    assert listed(tmp_path) == ["fit.tsv", "run.json"]


@pytest.mark.parametrize("name", ["genes.tsv", "pairs/1.parquet", "run.json"])
def test_an_edited_file_goes_only_when_told(tmp_path, name):
    write(tmp_path, "genes.tsv", "pairs/1.parquet")
    edited = (tmp_path / name).read_text().replace('version": "', 'version": "x')
    edited = edited if name == "run.json" else edited.upper()
    (tmp_path / name).write_text(edited)
    with pytest.raises(InputError, match=f"{name}, edited"):
        write(tmp_path, "genes.tsv")
    assert (tmp_path / name).read_text() == edited
    write(tmp_path, "genes.tsv", replace=True)
    assert listed(tmp_path) == ["genes.tsv", "run.json"]


def test_an_edit_during_the_run_is_kept(tmp_path):
    write(tmp_path, "genes.tsv")
    with ResultFolder(tmp_path, "cis") as folder, pytest.raises(InputError, match="edited"):
        (tmp_path / "genes.tsv").write_text("mine")
        folder.finish({})
    assert (tmp_path / "genes.tsv").read_text() == "mine"


def test_a_copied_or_thinned_result_is_not_an_edited_one(tmp_path):
    write(tmp_path / "a", "genes.tsv", "report.html")
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    (tmp_path / "b/report.html").unlink()
    write(tmp_path / "b", "genes.tsv", text="new")
    assert (tmp_path / "b/genes.tsv").read_text() == "genes.tsvnew"


def test_a_result_without_checksums_is_set_aside_whole(tmp_path):
    stored = Path(__file__).parents[1] / "stored/1/trans"
    out = shutil.copytree(stored, tmp_path / "out")
    for _ in range(2):
        write(out, "genes.tsv", command="trans")
    assert {path.name for path in out.iterdir()} == {"earlier-result-1", "genes.tsv", "run.json"}
    assert listed(out / "earlier-result-1") == listed(stored)
    assert lf.load_result(out / "earlier-result-1").pairs.equals(lf.load_result(stored).pairs)


def test_an_input_outlives_even_replace(tmp_path):
    write(tmp_path, "genes.tsv", "populations.tsv")
    options = {"replace": True, "inputs": [tmp_path / "populations.tsv"]}
    write(tmp_path, "genes.tsv", "populations.tsv", **options)
    with pytest.raises(InputError, match=r"populations\.tsv is an input"):
        write(tmp_path, "genes.tsv", "populations.tsv", text="new", **options)
    write(tmp_path, "genes.tsv", **options)
    assert (tmp_path / "populations.tsv").read_text() == "populations.tsv"


@pytest.mark.parametrize("name", ["genes.tsv", "pairs/1.parquet", "run.json"])
def test_a_single_file_cannot_take_the_place_of_a_results_table(tmp_path, name):
    write(tmp_path, "genes.tsv", "pairs/1.parquet")
    with pytest.raises(InputError, match="part of the result"):
        write_tsv(pl.DataFrame({"x": [1]}), tmp_path / name)
    with pytest.raises(InputError, match="part of the result"):
        refuse_overwriting([], tmp_path / name)


def test_a_single_file_keeps_its_permissions_and_protection(tmp_path):
    (path := tmp_path / "t.tsv").touch(0o600)
    write_tsv(pl.DataFrame({"x": [1]}), path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o400)
    with pytest.raises(InputError, match="write-protected"):
        write_tsv(pl.DataFrame({"x": [2]}), path)
    assert path.read_text() == "x\n1\n"
