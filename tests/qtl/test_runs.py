"""Threads, a killed run and a cluster give the same bytes, and failures leave no result."""

import errno
import gc
import os
import signal
import subprocess
import sys
import tempfile
import time

import polars as pl
import pytest

import locusfit as lf
from locusfit.io.genotypes.write import write_vcf
from locusfit.io.output.atomic import write_tsv
from locusfit.qtl.cis.scan import CisScan
from locusfit.qtl.runner.chunks import ChunkStore

OPTIONS = {"permutations": 500, "independent": True, "window": 100_000}
TABLES = ("genes.tsv", "signals.tsv")
CHUNKS = 6
# Runs the command, and sends itself a signal once two chunks are stored.
INTERRUPTED = """
import os, sys
from locusfit.cli.main import main
from locusfit.qtl.runner.chunks import ChunkStore
put = ChunkStore.put
def put_then_signal(store, index, tables):
    put(store, index, tables)
    if index == 1:
        os.kill(os.getpid(), number)
ChunkStore.put = put_then_signal
number = int(sys.argv.pop(1))
main()
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    simulation = lf.simulate_study(samples=100, variants=1200, genes=30, chromosomes=CHUNKS)
    write_vcf(folder / "g.vcf.gz", simulation.sites, simulation.calls, simulation.samples)
    write_tsv(simulation.expression, folder / "e.bed")
    write_tsv(simulation.covariates, folder / "c.tsv")
    return [folder / name for name in ("g.vcf.gz", "e.bed", "c.tsv")]


@pytest.fixture(scope="module")
def expected(files, tmp_path_factory):
    return contents(
        lf.map_cis(
            lf.read_study(*files),
            tmp_path_factory.mktemp("one"),
            threads=1,
            report=False,
            **OPTIONS,
        ).folder
    )


def contents(folder):
    return [(folder / name).read_bytes() for name in TABLES]


def command(files, out, *more):
    options = ["--permutations", "500", "--independent", "--window", "100000", "--no-report"]
    return [str(word) for word in ("cis", *files[:2], "-c", files[2], "-o", out, *options, *more)]


def interrupt(files, out, how):
    arguments = [
        sys.executable,
        "-c",
        INTERRUPTED,
        str(int(how)),
        *command(files, out, "--threads", 1),
    ]
    environment = os.environ | {"TMPDIR": str(out.parent)}
    return subprocess.run(arguments, capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("threads", [2, 7])
def test_threads(cli, files, expected, tmp_path, threads):
    assert cli(*command(files, tmp_path, "--threads", threads)).status == 0
    assert contents(tmp_path) == expected
    assert {path.name for path in tmp_path.iterdir()} == {
        *TABLES,
        "covariates.tsv",
        "run.json",
        "significant_pairs.parquet",
    }


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_an_interrupted_run_carries_on(cli, files, expected, tmp_path, monkeypatch, how, status):
    stopped = interrupt(files, tmp_path / "out", how)
    assert stopped.returncode == status and "Traceback" not in stopped.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".locusfit"]
    assert how == signal.SIGKILL or [path.name for path in tmp_path.iterdir()] == ["out"]
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert "2 of" in cli(*command(files, tmp_path / "out")).err
    assert contents(tmp_path / "out") == expected
    gc.collect()
    assert not list(tmp_path.rglob("*locusfit*"))


@pytest.mark.parametrize("changed", ["option", "genotypes", "phenotypes"])
def test_a_change_reuses_nothing(cli, files, tmp_path, changed):
    own = [tmp_path / path.name.removesuffix(".gz") for path in files]
    simulation = lf.simulate_study(samples=100, variants=1200, genes=30, chromosomes=CHUNKS)
    write_vcf(own[0], simulation.sites, simulation.calls, simulation.samples)
    write_tsv(simulation.expression, own[1])
    own[2] = files[2]
    assert cli(*command(own, tmp_path / "out", "--shard", "1/1")).status == 0
    if changed == "genotypes":
        write_vcf(own[0], simulation.sites, 2 - simulation.calls, simulation.samples)
    elif changed == "phenotypes":
        write_tsv(simulation.expression.with_columns(pl.col("S0001") * 2), own[1])
    more = ["--seed", 2] if changed == "option" else []
    assert cli(*command(own, tmp_path / "out", *more)).status == 0
    found = lf.load_result(tmp_path / "out")
    assert found.run["chunks"]["reused"] == 0
    assert found.genes.equals(
        lf.map_cis(lf.read_study(*own), **OPTIONS, seed=2 if more else 1).genes
    )


def test_a_cluster_that_loses_a_worker(files, expected, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(**settings, local_directory=tmp_path) as cluster,
        distributed.Client(cluster) as client,
    ):
        doomed, put = [next(iter(client.run(os.getpid).values()))], ChunkStore.put

        def put_then_kill(store, index, tables):
            put(store, index, tables)
            if doomed:
                os.kill(doomed.pop(), signal.SIGKILL)
                time.sleep(0.1)

        monkeypatch.setattr(ChunkStore, "put", put_then_kill)
        monkeypatch.setattr(CisScan, "run", None)  # nothing may be computed in this process
        lf.map_cis(lf.read_study(*files), tmp_path / "out", client=client, report=False, **OPTIONS)
    assert not doomed and contents(tmp_path / "out") == expected


def test_a_full_disk_keeps_the_earlier_result(cli, files, expected, tmp_path, monkeypatch):
    assert cli(*command(files, tmp_path)).status == 0

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("locusfit.qtl.cis.run.write_tsv", full)
    outcome = cli(*command(files, tmp_path, "--seed", 5))
    assert outcome.status == 2 and "No space left" in outcome.err
    assert contents(tmp_path) == expected


@pytest.mark.parametrize(
    "more",
    [
        ["--fdr", "2"],
        ["--shard", "0/3"],
        ["--region", "99"],
        ["--expression-pcs", "90"],
        ["--thread", "0"],
        ["--samples", "absent.txt"],
    ],
    ids=str,
)
def test_bad_input_leaves_nothing(cli, files, tmp_path, more):
    outcome = cli(*command(files, tmp_path / "out", *more))
    assert outcome.status == 2 and outcome.err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_result_saves_and_loads_whole(files, tmp_path):
    result = lf.map_cis(lf.read_study(*files), all_pairs=True, **OPTIONS)
    result.save(tmp_path)
    loaded = lf.load_result(tmp_path)
    for name in ("genes", "significant_pairs", "pairs", "signals"):
        assert getattr(loaded, name).equals(getattr(result, name))
    assert str(loaded) == str(result) and loaded.study.samples == result.study.samples


def test_the_demo_recovers_its_eqtls(cli, tmp_path):
    outcome = cli("demo", "-o", tmp_path, "--no-report")
    called = set(lf.load_result(tmp_path).genes.filter("significant")["phenotype_id"])
    planted = set(pl.read_csv(tmp_path / "study/planted_eqtls.tsv", separator="\t")["phenotype_id"])
    assert f"Recovered {len(called & planted)} of {len(planted)}" in outcome.out
    assert len(called & planted) > 0.85 * len(planted)


def test_a_merge_mends_lost_chunks_and_spares_another_arrays_work(cli, files, expected, tmp_path):
    assert cli(*command(files, tmp_path, "--shard", "1/1")).status == 0
    next(tmp_path.rglob("genes/00001.parquet")).unlink()
    next(tmp_path.rglob("candidates/00002.parquet")).write_bytes(b"")
    assert "other inputs or options" in cli(*command(files, tmp_path, "--seed", 2)).err
    assert "4 of" in cli(*command(files, tmp_path)).err
    assert contents(tmp_path) == expected and not (tmp_path / ".locusfit").exists()


@pytest.mark.parametrize("other", ["trans", "train", "demo"])
def test_another_command_needs_replace(cli, files, expected, tmp_path, other):
    assert cli(*command(files, tmp_path)).status == 0
    inputs = {"trans": files[:2], "train": [*files[:2], "--region", 1], "demo": []}[other]
    refused = cli(other, *inputs, "-o", tmp_path, "--no-report")
    assert refused.status == 2 and "a result of `cis`" in refused.err
    assert contents(tmp_path) == expected
    for more in (["--replace"], ["--seed", 2]):
        assert cli(other, *inputs, "-o", tmp_path, "--no-report", *more).status == 0
    assert not (tmp_path / "signals.tsv").exists()


def test_without_flock_shards_started_together_convert_once(cli, files, expected, tmp_path):
    script = """
import errno, fcntl
from locusfit.cli.main import main
from locusfit.io.genotypes import store
def absent(*_):
    raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock = fcntl.lockf = absent
build = store._build
store._build = lambda *given: print("converting") or build(*given)
main()
"""
    start = [sys.executable, "-c", script]
    shards = [
        subprocess.Popen(
            [*start, *command(files, tmp_path, "--shard", share)], stdout=subprocess.PIPE
        )
        for share in ("1/2", "2/2")
    ]
    assert sorted(shard.communicate(timeout=120)[0] for shard in shards) == [b"", b"converting\n"]
    subprocess.run([*start, *command(files, tmp_path)], check=True, timeout=120)
    assert lf.load_result(tmp_path).run["chunks"]["reused"] == CHUNKS
    assert contents(tmp_path) == expected and not (tmp_path / ".locusfit").exists()
