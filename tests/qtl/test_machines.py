"""Inputs that change, disks that fill, clusters that vanish, and limits on threads."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from bed_reader import to_bed

import locusfit as lf
from locusfit.io.genotypes import store
from locusfit.io.genotypes.write import write_vcf
from locusfit.io.output.atomic import write_parquet, write_tsv
from locusfit.parallel import _POOL_SIZES
from locusfit.qtl.runner import cluster as clusters
from locusfit.qtl.runner.chunks import ChunkStore
from locusfit.qtl.study import reading as studies

OPTIONS = {"permutations": 100, "report": False, "threads": 1}


@pytest.fixture(scope="module")
def simulation():
    return lf.simulate_study(samples=60, variants=600, genes=9, chromosomes=3)


@pytest.fixture
def here(simulation, tmp_path, monkeypatch):
    """The working folder, with g.vcf, g.bed and e.bed."""
    monkeypatch.chdir(tmp_path)
    write_genotypes(simulation, tmp_path, simulation.calls)
    write_tsv(simulation.expression, tmp_path / "e.bed")
    return tmp_path


def write_genotypes(simulation, folder, calls):
    sites, samples = simulation.sites, simulation.samples
    write_vcf(folder / "g.vcf", sites, calls, samples)
    columns = {"sid": "variant_id", "chromosome": "chrom", "bp_position": "pos"}
    properties = {name: sites[column].to_list() for name, column in columns.items()}
    to_bed(folder / "g.bed", calls.T.astype(np.int8), properties | {"iid": list(samples)})


def after(monkeypatch, owner, name, action):
    """Do something once, as soon as a function has returned."""
    function, pending = getattr(owner, name), [action]

    def call(*arguments, **options):
        result = function(*arguments, **options)
        if pending:
            pending.pop()()
        return result

    monkeypatch.setattr(owner, name, call)


@pytest.mark.parametrize("keep_date", [False, True])
def test_a_bed_that_changes_stops_the_run(simulation, here, monkeypatch, keep_date):
    def change():
        status = os.stat("g.bed")
        write_genotypes(simulation, here, 2 - simulation.calls)
        if keep_date:
            os.utime("g.bed", ns=(status.st_atime_ns, status.st_mtime_ns))

    after(monkeypatch, ChunkStore, "put", change)
    with pytest.raises(lf.InputError, match=r"g\.bed changed while"):
        lf.map_cis(lf.read_study("g.bed", "e.bed"), "out", **OPTIONS)
    assert not (here / "out/run.json").exists()
    assert (
        lf.map_cis(lf.read_study("g.bed", "e.bed"), "out", **OPTIONS).run["chunks"]["reused"] == 0
    )


@pytest.mark.parametrize(
    ("name", "owner", "step"),
    [("g.vcf", store._Study, "add"), ("e.bed", studies, "open_main_inputs")],
)
@pytest.mark.parametrize("more", [[], ["--shard", "1/2"]], ids=str)
def test_a_file_that_changes_as_it_is_read(cli, here, monkeypatch, name, owner, step, more):
    after(monkeypatch, owner, step, lambda: (here / name).write_text("half of another"))
    outcome = cli("cis", "g.vcf", "e.bed", "-o", "out", *more)
    assert outcome.status == 2 and f"{name} changed while" in outcome.err


def test_old_genotypes_never_pass_for_the_new_file(simulation, here, monkeypatch):
    old = lf.read_study("g.vcf", "e.bed")
    expected = lf.map_cis(old, **OPTIONS).genes
    write_genotypes(simulation, here, 2 - simulation.calls)
    late = lf.map_cis(old, **OPTIONS)
    assert late.genes.equals(expected)
    table = hashlib.sha256((here / "e.bed").read_bytes()).hexdigest()
    assert [entry["sha256"] for entry in late.run["inputs"]] == [None, table]
    with pytest.raises(lf.InputError, match="changed while"):
        lf.map_cis(old, "out", shard="1/2", **OPTIONS)
    after(monkeypatch, ChunkStore, "put", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lf.map_cis(old, "out", **OPTIONS)
    assert (
        lf.map_cis(lf.read_study("g.vcf", "e.bed"), "out", **OPTIONS).run["chunks"]["reused"] == 0
    )


# Runs each command with ever more room until it succeeds, and reports what the failures said.
FILLING = """
import contextlib, gc, io, json, os, shutil, subprocess, sys, tempfile
from locusfit.cli.main import run
os.mkdir("disk")
subprocess.run("mount -t tmpfs -o size=8m tmpfs disk".split(), check=True)
def make_room(size):
    with open("disk/filler", "wb") as filler:
        filler.write(bytes(shutil.disk_usage("disk").free - size))
said = {}
for command in sys.argv[1:]:
    said[command], size = [], 0
    tempfile.tempdir = os.path.abspath("disk" if command.startswith("ld") else ".")
    while True:
        make_room(size)
        with contextlib.redirect_stderr(io.StringIO()) as err, contextlib.redirect_stdout(err):
            status = run(command.split())
        gc.collect(1)
        if status == 0:
            break
        assert not {"t.parquet", "t.tsv.gz", "f.png", "m.json"} & {*os.listdir("disk")}
        assert not os.path.exists("disk/out/run.json")
        shutil.rmtree("disk/out", ignore_errors=True)
        said[command].append(err.getvalue())
        size = max(size + 4096, int(size * 1.2))
    assert "failed" not in err.getvalue()
    shutil.rmtree("disk", ignore_errors=True)
    os.makedirs("disk", exist_ok=True)
print(json.dumps(said))
"""
WRITERS = [
    "cis g.vcf e.bed -o disk/out --all-pairs --permutations 100",
    "trans g.bed e.bed -o disk/out --pval 1 --permutations 100 --no-report",
    "train g.bed e.bed -o disk/out --region 1 --no-report",
    "cis g.vcf e.bed -o disk/out --shard 1/2 --permutations 100",
    "ld g.bed -o disk/t.parquet --min-r2 0.05",
    "ld g.bed -o disk/t.tsv.gz",
    "fit xy.csv y~x --plot disk/f.png",
    "fit xy.csv y~x --save disk/m.json",
]


def test_a_full_disk_is_one_line_wherever_it_is_met(here):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    trial = [*private, "mount", "-t", "tmpfs", "tmpfs", here]
    if not shutil.which("unshare") or subprocess.run(trial).returncode:
        pytest.skip("this user cannot mount a small disk in a namespace of its own")
    pl.DataFrame({"x": range(9), "y": [1, 3, 2, 5, 4, 7, 9, 8, 9]}).write_csv("xy.csv")
    command = [*private, sys.executable, "-c", FILLING, *WRITERS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert (done.returncode, done.stderr) == (0, "")
    for messages in json.loads(done.stdout).values():
        assert messages
        for message in messages:
            assert message.count("\n") == 1 and f"cannot write to {here}/disk" in message


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_parquet_fails_with_the_systems_own_error(lazy):
    table = pl.DataFrame({"x": np.random.default_rng(0).random(100_000)})
    with pytest.raises(OSError, match="No space left"):
        write_parquet(table.lazy() if lazy else table, Path("/dev/full"))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_standard_output_on_a_full_disk(here):
    (here / "xy.csv").write_text("x,y\n1,1\n2,3\n3,2\n4,5\n")
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "locusfit", "fit", "xy.csv", "y ~ x"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=60)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "No space" in done.stderr


@pytest.mark.parametrize("listening", [False, True])
def test_an_absent_scheduler(cli, here, monkeypatch, listening):
    pytest.importorskip("distributed")
    monkeypatch.setattr(clusters, "_ANSWER_SECONDS", 0.5)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        outcome = cli("cis", "g.vcf", "e.bed", "-o", "out", "--scheduler", address)
    assert outcome.status == 2 and outcome.err.count("\n") == 1
    assert "No Dask scheduler" in outcome.err and not (here / "out").exists()


# Runs the command, and signals a process once a chunk is stored.
LOSING = """
import os, sys
from locusfit.cli.main import main
from locusfit.qtl.runner import chunks, cluster
put, victims, how = chunks.ChunkStore.put, [int(sys.argv.pop(1))], int(sys.argv.pop(1))
def put_then_signal(store, index, tables):
    put(store, index, tables)
    if victims:
        os.kill(victims.pop(), how)
chunks.ChunkStore.put = put_then_signal
cluster._ANSWER_SECONDS = 2
main()
"""
SCHEDULER = """
import asyncio, distributed
async def serve():
    options = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"}
    async with distributed.Scheduler(**options) as it:
        print(it.address, flush=True)
        await it.finished()
asyncio.run(serve())
"""
WORKER = """
import asyncio, sys, time, distributed
from locusfit.qtl.cis.scan import CisScan
run, started = CisScan.run, []
def first_only(*arguments):
    time.sleep(600 * len(started))
    started.append(True)
    return run(*arguments)
CisScan.run = first_only
async def work():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": "."}
    async with distributed.Worker(sys.argv[1], nthreads=1, **options) as it:
        print(flush=True)
        await it.finished()
asyncio.run(work())
"""


@pytest.mark.parametrize(
    ("victim", "how", "cause"),
    [
        (1, signal.SIGKILL, "no workers"),
        (0, signal.SIGKILL, "Dask scheduler"),
        (0, signal.SIGSTOP, "no longer answers"),
    ],
    ids=["workers die", "scheduler dies", "scheduler freezes"],
)
def test_a_cluster_that_is_lost(cli, here, victim, how, cause):
    pytest.importorskip("distributed")
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    command = ["cis", "g.vcf", "e.bed", "-o", "out", "--permutations", "100", "--no-report"]
    processes = [subprocess.Popen([sys.executable, "-c", SCHEDULER], **quiet)]
    try:
        address = processes[0].stdout.readline().strip()
        processes.append(subprocess.Popen([sys.executable, "-c", WORKER, address], **quiet))
        processes[1].stdout.readline()
        start = [sys.executable, "-c", LOSING, str(processes[victim].pid), str(int(how))]
        done = subprocess.run(
            [*start, *command, "--scheduler", address],
            env=os.environ | {"DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT": "1s"},
            capture_output=True,
            text=True,
            timeout=120,
        )
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and cause in done.stderr
    assert "1 of" in cli(*command).err and not (here / "out/.locusfit").exists()


def in_fresh_process(script, *arguments):
    unlimited = {name: value for name, value in os.environ.items() if name not in _POOL_SIZES}
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=unlimited, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    "command",
    ["cis g.vcf e.bed -o out --threads 1", "fit e.bed S0001~S0002 --threads=1"],
)
def test_every_library_keeps_to_the_commands_threads(here, command):
    script = """
from locusfit.cli.main import main
try:
    main()
except SystemExit as end:
    import polars, scipy.linalg, threadpoolctl
    pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    print(end.code, pools, polars.thread_pool_size())
"""
    assert in_fresh_process(script, *command.split()) == "0 {1} 1"


def test_a_blas_that_loads_late_is_limited_and_then_freed():
    script = """
import numpy, threadpoolctl
from locusfit.parallel import keeps_to_threads
def pools():
    import scipy.linalg
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
before = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
print(keeps_to_threads(lambda threads: pools())(1), pools() == before)
"""
    assert in_fresh_process(script) == "{1} True"
